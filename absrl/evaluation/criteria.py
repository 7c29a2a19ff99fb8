"""The thresholds at which a policy solves its task. The app imports them, so there is no numba."""

import numpy as np
from numpy.typing import NDArray

MIN_SUCCESS_RATIO = 0.95
"""The lowest passing ratio of a policy's success rate to the optimal policy's."""
MAX_STEP_RATIO = 1.10
"""The highest passing ratio of a policy's expected steps to the optimal policy's."""
TRAP_STEP_ALLOWANCE = 0.05
"""The additional expected steps onto traps per episode that pass in a stochastic world."""
REQUIRED_SUCCESS_RATE = 0.9
"""The lowest passing success rate in a world with no transition table."""
EPISODE_WINDOW = 100
"""The number of episodes in a success rate, and in a final evaluation by rollouts."""


def compute_steps_to_succeed(episodes: NDArray[np.void]) -> int | None:
    """Return the step count when 90 of 100 consecutive episodes first succeeded, or None.

    This is the CAT+RL paper's measure. `episodes` has the columns of episodes.csv. Exploration
    episodes are excluded from the window, but their steps are counted.
    """
    episodes = episodes[episodes["phase"] != "explore"]
    cumulative_successes = np.append(0, episodes["success"].cumsum())
    success_counts = cumulative_successes[EPISODE_WINDOW:] - cumulative_successes[:-EPISODE_WINDOW]
    window_starts = np.flatnonzero(success_counts >= round(REQUIRED_SUCCESS_RATE * EPISODE_WINDOW))
    if len(window_starts) == 0:
        return None
    return int(episodes["total_steps"][window_starts[0] + EPISODE_WINDOW - 1])
