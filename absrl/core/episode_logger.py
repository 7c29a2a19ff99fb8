"""Step and episode counts of a run, and conversion of the kernels' log to recorded data."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from absrl.core.learner import Learner
from absrl.core.state_indexer import StateIndexer
from absrl.kernels.stepping import (
    CURSOR_DTYPE,
    EPISODE_SUMMARY_DTYPE,
    MAX_ROWS_PER_STEP,
    NO_ACTION,
    StepLog,
    end_episode,
)
from absrl.record.events import TdUpdate, VisitedStatesEvent
from absrl.record.format import EPISODE_DTYPE, EpisodeTable
from absrl.record.recorder import Recorder
from absrl.worlds.base import SUCCESS, TRUNCATED, WorldSpec

# The rows of the trajectory buffer, for compiled dynamics and for dynamics in Python.
COMPILED_TRAJECTORY_CAPACITY = 2**17
PYTHON_TRAJECTORY_CAPACITY = 2**13
EPISODE_SUMMARY_CAPACITY = 2**14
TRAJECTORY_COLUMNS = ("state", "action", "reward", "outcome", "point", "update")


class EpisodeLogger:
    """Owns the `StepLog` that kernels write, and drains it to `episode_table` and the recorder."""

    def __init__(self, spec: WorldSpec, recorder: Recorder, is_tabular: bool) -> None:
        capacity = COMPILED_TRAJECTORY_CAPACITY if spec.compiled else PYTHON_TRAJECTORY_CAPACITY
        logged_variable_count = len(spec.variables) if spec.state_count is None else 0
        self.log = StepLog(
            cursor=np.zeros(1, CURSOR_DTYPE),
            episode_summaries=np.zeros(EPISODE_SUMMARY_CAPACITY, EPISODE_SUMMARY_DTYPE),
            state=np.zeros(capacity, np.int32),
            action=np.zeros(capacity, np.int32),
            reward=np.zeros(capacity, np.float32),
            outcome=np.zeros(capacity, np.uint8),
            point=np.zeros((capacity, logged_variable_count), np.float32),
            update=np.zeros((capacity, len(TdUpdate._fields)), np.float32),
        )
        self.cursor: Any = self.log.cursor[0]
        self.state_indexer = StateIndexer(spec, self.cursor, is_tabular)
        self.episode_table = EpisodeTable()
        self.phase = "learn"
        self.abstract_state_count = 0
        self.peak_abstract_state_count = 0
        self.learning_episode_count = 0
        self.exploration_step_count = 0
        self.has_succeeded = False
        self._spec = spec
        self._recorder = recorder
        self._flag_variables = [mark.variable for mark in spec.marks if mark.symbol == "F"]
        self._recorded_state_count = 0
        self._collected_step_count = 0

    @property
    def step_count(self) -> int:
        return int(self.cursor["step_count"])

    @property
    def is_full(self) -> bool:
        """Whether the trajectory buffer must be flushed before the next step."""
        return bool(self.cursor["row_count"] + MAX_ROWS_PER_STEP > len(self.log.state))

    def enter_phase(self, phase: str, learner: Learner | None) -> None:
        """Set the phase and the abstract state count that the following episodes are logged with.

        An episode has one phase, so a change of phase truncates the episode in progress.
        """
        if phase != self.phase:
            self.truncate_episode()
        self.phase = phase
        if learner is not None:
            self.abstract_state_count = learner.abstract_state_count
            self.peak_abstract_state_count = max(
                self.peak_abstract_state_count, learner.peak_abstract_state_count
            )

    def truncate_episode(self) -> bool:
        """Truncate the episode in progress, and return whether there was one."""
        if was_in_episode := bool(self.cursor["is_in_episode"]):
            self.log.outcome[self.cursor["row_count"] - 1] |= TRUNCATED
            end_episode(self.log, TRUNCATED)
            self.collect_episodes()
        return was_in_episode

    def collect_episodes(self) -> int:
        """Move finished episodes from the log to `episode_table`, and return their number."""
        if self.phase == "explore":
            self.exploration_step_count += self.step_count - self._collected_step_count
        self._collected_step_count = self.step_count
        summaries = self.log.episode_summaries[: self.cursor["episode_count"]]
        if len(summaries) == 0:
            return 0
        self.cursor["episode_count"] = 0

        previous_rows = self.episode_table.rows
        first_episode = len(previous_rows) + 1
        previous_step_count = previous_rows["total_steps"][-1:].sum()
        rows = np.zeros(len(summaries), EPISODE_DTYPE)
        rows["episode"] = np.arange(first_episode, first_episode + len(rows))
        rows["phase"] = self.phase
        rows["steps"] = summaries["step_count"]
        rows["return"] = summaries["return"]
        rows["success"] = summaries["outcome"] & SUCCESS > 0
        rows["truncated"] = summaries["outcome"] & TRUNCATED > 0
        rows["total_steps"] = summaries["step_count"].cumsum() + previous_step_count
        rows["abstract_states"] = self.abstract_state_count
        if self._flag_variables and self._spec.coordinates is not None:
            final_features = self._spec.coordinates[summaries["final_world_state"]]
            rows["flags"] = final_features[:, self._flag_variables].sum(axis=1)
        self.episode_table.extend(rows)
        self.has_succeeded |= bool(rows["success"].any())
        if self.phase == "learn":
            self.learning_episode_count += len(rows)
        return len(rows)

    def append_cached_episodes(self, episodes: NDArray[np.void]) -> None:
        """Count the exploration `episodes` of another run, and their steps, as this run's."""
        self.episode_table.extend(episodes)
        self.cursor["step_count"] += episodes["steps"].sum()
        self.exploration_step_count = self._collected_step_count = self.step_count
        self.has_succeeded |= bool(episodes["success"].any())

    def record_new_states(self) -> None:
        """Record the states first visited since the last call, if the world enumerates none."""
        indexer = self.state_indexer
        if indexer.states_by_key is not None and self._recorded_state_count < len(indexer):
            features = indexer.visited.features[self._recorded_state_count : len(indexer)]
            self._recorder.record_event(VisitedStatesEvent(points=features), self.step_count)
            self._recorded_state_count = len(indexer)

    def flush_trajectory(self, is_last: bool) -> None:
        """Pass the trajectory to the recorder, and restart the buffer at the agent's current state.

        `is_last` marks the last flush of a stage, whose final rows are always recorded.
        """
        self.record_new_states()
        row_count = self.cursor["row_count"]
        trajectory = {name: getattr(self.log, name)[:row_count] for name in TRAJECTORY_COLUMNS}
        self._recorder.record_steps(
            self.step_count, self.episode_table.rows, dict(trajectory), is_last
        )
        for column in trajectory.values():
            column[:1] = column[-1:]
        self.log.action[0] = NO_ACTION
        self.cursor["row_count"] = 1 if self.cursor["is_in_episode"] else 0
