"""A finite MDP as arrays: the dynamics of every grid task, and the input of the exact solver."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class TabularMdp(NamedTuple):
    """A finite MDP that implements `Dynamics`.

    Each action has a few branches. A step samples a branch from `probability`, maps it to an
    outcome through `outcome_index`, and looks up the result of that outcome in the current state.
    On a grid the outcomes are the moves, which the actions share, so slip needs no extra memory.
    """

    next_state: NDArray[np.int32]  # [state, outcome]
    reward: NDArray[np.float64]  # [state, outcome]
    outcome_flags: NDArray[np.uint8]  # [state, outcome], bits of TERMINATED and SUCCESS
    outcome_index: NDArray[np.int32]  # [action, branch]
    probability: NDArray[np.float64]  # [state, action, branch], one row if equal in all states
    action_mask: NDArray[np.bool_]  # [state, action], all False in a terminal state
    start_states: NDArray[np.int32]  # [start], sampled uniformly
    coordinates: NDArray[np.int32]  # [state, variable]

    def reset(self, rng: np.random.Generator) -> int:
        """Sample an initial state."""
        return self.start_states[int(rng.random() * len(self.start_states))]

    def step(self, state: int, action: int, rng: np.random.Generator) -> tuple[int, float, int]:
        """Sample a transition, and return the next state, reward and outcome flags.

        A deterministic MDP, which has one branch, does not draw from `rng`.
        """
        branch = 0
        last_branch = self.outcome_index.shape[1] - 1
        if last_branch > 0:
            row = state if len(self.probability) > 1 else 0
            sample = rng.random()
            while branch < last_branch and sample >= self.probability[row, action, branch]:
                sample -= self.probability[row, action, branch]
                branch += 1
        outcome = self.outcome_index[action, branch]
        return (
            self.next_state[state, outcome],
            self.reward[state, outcome],
            self.outcome_flags[state, outcome],
        )

    def observe(self, state: int, variable: int) -> float:
        """Return the value in `state` of the state variable with index `variable`."""
        return float(self.coordinates[state, variable])

    def is_open(self, state: int, action: int) -> bool:
        """Return whether `action` is valid in `state`."""
        return self.action_mask[state, action]
