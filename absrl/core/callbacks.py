"""Observation of training that does not affect it: evaluation, snapshots and progress reports."""

import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from absrl.core.episode_logger import EpisodeLogger
from absrl.core.evaluation_callback import EvaluationCallback
from absrl.core.learner import Learner
from absrl.core.stage_timer import StageTimer
from absrl.record.recorder import Recorder
from absrl.record.schema import Event

FLUSH_INTERVAL_SECONDS = 0.25
UNREACHABLE_STEP = 2**62


@dataclass(frozen=True)
class Progress:
    """The argument of a run's `on_progress` callback."""

    stage: str
    fraction: float | None
    """The completed fraction of the stage, if it is known."""
    step_count: int
    episode_count: int
    """Learning episodes only."""
    solved_step: int | None
    """The step from which the policy has met the criterion; None if it currently does not."""


class CallbackList:
    """Runs evaluation, recording and progress reporting between two calls of a kernel."""

    def __init__(
        self,
        episode_logger: EpisodeLogger,
        recorder: Recorder,
        on_progress: Callable[[Progress], None] | None = None,
    ) -> None:
        self.stage_timer = StageTimer()
        self.recorder = recorder
        self.evaluation_callback: EvaluationCallback | None = None
        """None in a run that is only repeated to recompute its checkpoint."""
        self._episode_logger = episode_logger
        self._on_progress = on_progress
        self._last_flush_time = time.monotonic()

    @property
    def next_evaluation_step(self) -> int:
        if self.evaluation_callback is None:
            return UNREACHABLE_STEP
        return self.evaluation_callback.schedule.next_step

    @property
    def _learning_step_count(self) -> int:
        return self._episode_logger.step_count - self._episode_logger.exploration_step_count

    def record_event(self, event: Event, features: NDArray[Any] | None = None) -> None:
        """Record a method's `event`, whose states are learner states or rows of `features`."""
        logger = self._episode_logger
        logger.record_new_states()
        translated_event = logger.state_indexer.translate_event(event, features)
        self.recorder.record_event(translated_event, logger.step_count)

    def report_progress(self, fraction: float | None = None) -> None:
        """Call `on_progress`, if there is one, with `fraction` of the stage completed."""
        if self._on_progress is None:
            return
        evaluation = self.evaluation_callback
        progress = Progress(
            stage=self.stage_timer.reported_stage,
            fraction=fraction,
            step_count=self._episode_logger.step_count,
            episode_count=self._episode_logger.learning_episode_count,
            solved_step=evaluation.schedule.solved_step if evaluation else None,
        )
        self._on_progress(progress)

    def flush_if_due(self, is_last: bool = False, fraction: float | None = None) -> None:
        """Flush the trajectory and report progress, if the interval has passed or the log is full.

        `is_last` forces the flush, at the end of a stage.
        """
        is_due = time.monotonic() > self._last_flush_time + FLUSH_INTERVAL_SECONDS
        if is_last or self._episode_logger.is_full or is_due:
            self._episode_logger.flush_trajectory(is_last)
            self._last_flush_time = time.monotonic()
            self.report_progress(fraction)

    def evaluate_if_due(self, learner: Learner) -> None:
        """At an evaluation step, evaluate `learner`, and record a snapshot if one is due.

        A policy that newly meets the criterion also gets a snapshot, if the disk budget allows.
        """
        evaluation = self.evaluation_callback
        if evaluation is None or self._episode_logger.step_count < self.next_evaluation_step:
            return
        was_solved = evaluation.schedule.solved_step is not None
        with self.stage_timer.time_stage("score"):
            evaluation.evaluate_learner(learner)
        is_solved = evaluation.schedule.solved_step is not None
        if is_solved != was_solved:
            self.report_progress()
        shows_solution = is_solved and not was_solved and self.recorder.has_snapshot_budget
        if shows_solution or self.recorder.is_snapshot_due(self._learning_step_count):
            self.record_snapshot(learner)

    def record_snapshot(self, learner: Learner) -> None:
        """Record the events of `learner.snapshot()`, and charge them to the snapshot budget."""
        evaluation = self.evaluation_callback
        with self.recorder.track_snapshot(self._learning_step_count):
            policy_events = evaluation.create_snapshot_events(learner) if evaluation else []
            for event in itertools.chain(learner.snapshot(), policy_events):
                self.record_event(event)
