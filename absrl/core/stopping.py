"""Stopping criteria of a run. They use the learner's own episodes, and never an evaluation."""

import numpy as np
from numpy.typing import NDArray

from absrl.core.episode_logger import EpisodeLogger
from absrl.core.learner import Learner
from absrl.settings import Settings
from absrl.worlds.base import TaskInfo

FIRST_CONVERGENCE_CHECK_EPISODE = 500
CONVERGENCE_CHECK_GROWTH = 1.5
# If episodes are short, the step limit alone would allow millions of them.
MAX_LEARNING_EPISODES = 200_000

RECENT_EPISODE_COUNT = 100
CONVERGED_SUCCESS_RATE = 0.95
PLATEAU_EPISODES = 1000
LOW_SUCCESS_RATE = 0.5
LOW_SUCCESS_PLATEAU_EPISODES = 10_000
RETURN_PLATEAU_STEPS = 20_000  # In fewer steps, the noise of short episodes hides a slow increase.
MIN_RELATIVE_IMPROVEMENT = 0.01


class StoppingCriterion:
    """Ends a run at its step limit, after `settings.episodes`, or when the learner has converged.

    Convergence is checked at geometrically growing episode counts. `stop_step` lowers the step
    limit without changing the settings that the method sees.
    """

    def __init__(
        self, settings: Settings, episode_logger: EpisodeLogger, stop_step: int | None = None
    ) -> None:
        self.max_step_count = (
            settings.step_limit if stop_step is None else min(settings.step_limit, stop_step)
        )
        self._episode_logger = episode_logger
        self._episode_budget = settings.episodes
        self._next_check_episode = settings.episodes or FIRST_CONVERGENCE_CHECK_EPISODE
        self._should_stop = False

    @property
    def is_finished(self) -> bool:
        return self._should_stop or self._episode_logger.step_count >= self.max_step_count

    @property
    def episodes_until_check(self) -> int:
        """The number of learning episodes until the next convergence check."""
        return self._next_check_episode - self._episode_logger.learning_episode_count

    @property
    def progress_fraction(self) -> float | None:
        """The fraction of `settings.episodes` completed; None if it is unset or none has ended."""
        count = self._episode_logger.learning_episode_count
        return count / self._episode_budget if self._episode_budget and count else None

    def check_convergence(self, learner: Learner | None) -> None:
        """If a check is due, update `is_finished` and schedule the next check."""
        if self.episodes_until_check > 0:
            return
        count = self._episode_logger.learning_episode_count
        self._next_check_episode = int(count * CONVERGENCE_CHECK_GROWTH)
        self._should_stop = self._episode_budget is not None or count >= MAX_LEARNING_EPISODES
        if learner is not None and not self._should_stop:
            episodes = self._episode_logger.episode_table.rows
            self._should_stop = learner.has_converged(episodes[episodes["phase"] == "learn"])


def has_converged(episodes: NDArray[np.void], task: TaskInfo | None = None) -> bool:
    """Return whether `episodes` succeed, and their last third is no better than their middle third.

    If `task` does not define success and no episode succeeded, only the returns are compared.
    """
    _, middle, last = np.array_split(episodes, 3)
    if task is not None and not task.has_success and not episodes["success"].any():
        has_enough_steps = last["steps"].sum() >= RETURN_PLATEAU_STEPS
        return bool(has_enough_steps) and not _has_increased(middle["return"], last["return"])

    success_rate = last["success"].mean()
    recent_success_rate = last["success"][-RECENT_EPISODE_COUNT:].mean()
    # In some worlds the best success rate is low, which only a long plateau can establish.
    plateau_length = (
        PLATEAU_EPISODES if success_rate >= LOW_SUCCESS_RATE else LOW_SUCCESS_PLATEAU_EPISODES
    )
    is_plateau = recent_success_rate >= success_rate > 0 and len(last) >= plateau_length
    is_improving = _has_increased(middle["success"], last["success"]) or _has_increased(
        -middle["steps"], -last["steps"]
    )
    return (recent_success_rate >= CONVERGED_SUCCESS_RATE or is_plateau) and not is_improving


def _has_increased(before: NDArray[np.number], after: NDArray[np.number]) -> bool:
    """Return whether the mean rose by over 1% and by over the difference's standard error."""
    standard_error = np.sqrt(2 * after.var() / len(after))
    min_increase = max(MIN_RELATIVE_IMPROVEMENT * abs(before.mean()), standard_error)
    return bool(after.mean() - before.mean() > min_increase)
