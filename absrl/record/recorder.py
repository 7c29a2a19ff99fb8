"""The disk budget of a run: all episodes are stored, and trajectories and snapshots are sampled."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from absrl.record.events import ClockEvent, StageEvent, TrajectoryEvent
from absrl.record.schema import Arrays, Event
from absrl.record.writer import RunWriter

# Beyond this size, the stored fraction decays with an exponent that keeps the total under three
# times this size.
FULL_TRAJECTORY_BYTES = 4_000_000
TRAJECTORY_DECAY_EXPONENT = 1.5
MIN_WINDOW_ROWS = 8192
LEARNING_START_BYTES = 13 * 2**17  # Users replay the first learning episodes step by step.
UPDATE_BUDGET_BYTES = 4_000_000

SNAPSHOT_BUDGET_BYTES = 9_000_000
# The step count grows between snapshots by SNAPSHOT_GROWTH_SCALE divided by the number that still
# fit in the budget, and by at least MIN_SNAPSHOT_GROWTH.
MIN_SNAPSHOT_GROWTH = 0.08
SNAPSHOT_GROWTH_SCALE = 6
RESERVED_SNAPSHOT_COUNT = 2
MAX_SNAPSHOT_BYTES_PER_STEP = 50


class Recorder:
    """Keeps the latest event of each kind for the result, and passes events to `writer` if any."""

    def __init__(self, writer: RunWriter | None = None) -> None:
        self._writer = writer
        self.latest_events: dict[str, Event] = {}
        self.step_count = 0
        self._written_episode_count = 0
        self._row_budget = 0.0  # The trajectory rows that may be written now.
        self._pending_bonus_bytes = 0
        self._update_bytes = 0
        self._event_bytes = 0
        self._snapshot_bytes = 0
        self._next_snapshot_step = 0.0

    @property
    def is_writing(self) -> bool:
        """Whether the run is written to disk. If not, events for playback can be skipped."""
        return self._writer is not None

    @property
    def has_snapshot_budget(self) -> bool:
        """Whether an unscheduled snapshot is allowed. Those may use twice the budget."""
        return self.is_writing and self._snapshot_bytes < 2 * SNAPSHOT_BUDGET_BYTES

    def record_event(self, event: Event, step: int) -> None:
        """Keep `event` as the latest of its kind, and write it at `step`."""
        self.latest_events[event.kind] = event
        if isinstance(event, StageEvent) and event.name == "learn":
            self._pending_bonus_bytes = LEARNING_START_BYTES
        if self._writer is not None:
            self._event_bytes += self._writer.write_event(event.kind, step, *event.to_parts())

    def record_steps(
        self, step: int, episodes: NDArray[np.void], trajectory: Arrays, is_last: bool
    ) -> None:
        """Write the new episodes, and then a trajectory window or a clock event at `step`.

        Args:
            step: The run's step count.
            episodes: All finished episodes, including those already written.
            trajectory: `TrajectoryEvent`'s columns since the last call. Its "update" is removed.
            is_last: Whether a stage ends. Its last rows are written regardless of the budget.
        """
        self.step_count = step
        if self._writer is None:
            return
        self._writer.write_episodes(episodes[self._written_episode_count :])
        self._written_episode_count = len(episodes)

        updates = trajectory.pop("update")
        row_count = len(trajectory["state"])
        row_bytes = sum(column[:1].nbytes for column in trajectory.values())
        if row_count:
            self._row_budget += self._pending_bonus_bytes / row_bytes
            self._pending_bonus_bytes = 0
        size_ratio = min(1.0, FULL_TRAJECTORY_BYTES / (row_bytes * step + 1))
        self._row_budget += row_count * size_ratio**TRAJECTORY_DECAY_EXPONENT
        window_rows = min(row_count, max(int(self._row_budget), MIN_WINDOW_ROWS if is_last else 0))
        if window_rows <= 1 or window_rows < min(row_count, MIN_WINDOW_ROWS):
            self._writer.write_event(ClockEvent.kind, step, {})
            return

        self._row_budget -= window_rows
        window = {name: column[-window_rows:] for name, column in trajectory.items() if column.size}
        if window["action"].max() <= np.iinfo(np.int8).max:
            window["action"] = window["action"].astype(np.int8)
        updates = updates[-window_rows:]
        is_missing = np.isnan(updates[:, :1])
        fits_budget = self._update_bytes < UPDATE_BUDGET_BYTES or window_rows <= MIN_WINDOW_ROWS
        if fits_budget and not is_missing.all():
            window["update"] = np.where(is_missing, np.nan, updates)
            self._update_bytes += window["update"].nbytes
        window_steps = int(np.count_nonzero(window["action"][1:] >= 0))
        event = TrajectoryEvent(first_step=step - window_steps, **window)
        self._writer.write_event(event.kind, step, *event.to_parts())

    def is_snapshot_due(self, learning_step_count: int) -> bool:
        return self.is_writing and learning_step_count >= self._next_snapshot_step

    @contextmanager
    def track_snapshot(self, learning_step_count: int) -> Iterator[None]:
        """Charge the block's events to the snapshot budget, and schedule the next snapshot.

        The interval grows as the budget is used up.
        """
        previous_bytes = self._event_bytes
        yield
        size = self._event_bytes - previous_bytes
        self._snapshot_bytes += size
        remaining_count = (SNAPSHOT_BUDGET_BYTES - self._snapshot_bytes) / max(size, 1)
        growth = np.inf
        if remaining_count > RESERVED_SNAPSHOT_COUNT:
            growth = max(MIN_SNAPSHOT_GROWTH, SNAPSHOT_GROWTH_SCALE / remaining_count)
        self._next_snapshot_step = max(
            learning_step_count * (1 + growth),
            learning_step_count + size / MAX_SNAPSHOT_BYTES_PER_STEP,
            1,
        )
