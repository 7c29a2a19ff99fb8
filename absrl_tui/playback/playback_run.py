"""A run prepared for playback: its keyframes, its trajectories and a cache of derived data."""

import bisect
import functools
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from absrl.abstractions.slices import Slices
from absrl.record.events import ExactSolutionEvent, FinalPolicyEvent, StageEvent, TrajectoryEvent
from absrl.record.format import EPISODE_DTYPE, Arrays, EventHeader
from absrl.record.reader import RunReader
from absrl.worlds.base import FeatureIndex, WorldSpec

type FrameDurationFunction = Callable[[RunReader, EventHeader], Sequence[float]]
"""Returns the display time in seconds of each frame of an event that takes no environment steps."""

MAX_CACHE_SIZE = 48


class Keyframe(NamedTuple):
    """A playhead position between two steps, such as an embedding round, a sweep or a split."""

    event: EventHeader
    frame_index: int
    frame_count: int
    duration: float
    """In seconds. A keyframe with duration 0 is only reached by single-stepping."""


def _discard_mismatched_spec(reader: RunReader) -> None:
    """Mark the run as corrupt if its state array has a different width than its variables."""
    spec = reader.view
    if spec and spec.coordinates is not None and spec.coordinates.shape[1] != len(spec.variables):
        reader.view = None
        reader.corruption_error = (
            "The run is damaged: its arrays and its events are of different worlds."
        )


class PlaybackRun:
    """An incrementally updated index of one run's record.

    `duration_functions` maps each kind of event that has keyframes to their durations.
    """

    def __init__(
        self, reader: RunReader, duration_functions: Mapping[str, FrameDurationFunction]
    ) -> None:
        self.reader = reader
        _discard_mismatched_spec(reader)
        self.keyframes: dict[int, list[Keyframe]] = {}
        """The keyframes at each step that has any."""
        self.episode_end_steps = np.zeros(0, np.int64)
        """A contiguous copy of the `total_steps` column, which each search would otherwise copy."""
        columns = [name for name in EPISODE_DTYPE.names or () if name != "phase"]
        self.training_episodes: Arrays = {
            name: np.zeros(0, EPISODE_DTYPE[name]) for name in columns
        }
        """The columns of the episode table, without the exploration episodes."""
        self.stages: list[tuple[str, EventHeader]] = []
        """The name and the start event of each stage."""
        self.exact_solution: ExactSolutionEvent | None = None
        """Read only once, because every frame needs the optimal values."""
        self._duration_functions = duration_functions
        self._indexed_event_count = 0
        self._cache: OrderedDict[Hashable, Any] = OrderedDict()
        self._index_new_events()
        self._index_new_episodes()

    @functools.cached_property
    def world_spec(self) -> WorldSpec:
        """The recorded spec, or an empty one if it is lost, so that episodes can be charted."""
        name = Path(self.reader.header.world).stem
        return self.reader.view or WorldSpec(name, "", (), (), 0, 1.0, False)

    @functools.cached_property
    def slices(self) -> Slices | None:
        """The states grouped into 2D slices, or None unless the world is an enumerated maze."""
        has_grid = self.world_spec.maze is not None and self.world_spec.coordinates is not None
        return Slices(self.world_spec) if has_grid else None

    @property
    def paths(self) -> Arrays:
        """The states on the `optimal` and on the `learned` path, for those that are recorded."""
        events = {
            "optimal": self.exact_solution,
            "learned": self.reader.read_latest_event(FinalPolicyEvent),
        }
        paths = {name: event.route for name, event in events.items() if event}
        return {name: path for name, path in paths.items() if path is not None and len(path)}

    @property
    def state_count(self) -> int:
        """The number of enumerated states, or else of visited ones; 0 in a continuous world."""
        coordinates = self.reader.coordinates
        return 0 if coordinates is None else len(coordinates)

    @property
    def state_lookup(self) -> Callable[[NDArray[Any]], NDArray[np.int32]] | None:
        """A function from rows of features to states, or -1. None in a continuous world."""
        if (coordinates := self.reader.coordinates) is None:
            return None
        return self.get_or_compute(
            "index", len(coordinates), lambda: FeatureIndex(coordinates).find_rows
        )

    @property
    def has_recorded_updates(self) -> bool:
        """Whether the learner records TD updates.

        The first training episode decides this, because its trajectory is always stored.
        """
        if not len(end_steps := self.training_episodes["total_steps"]):
            return False
        return self.get_or_compute(
            "updates", None, lambda: "update" in self.read_trajectory(int(end_steps[0]), 1)
        )

    @property
    def is_live(self) -> bool:
        """Whether a process is still writing the run."""
        return self.reader.status == "running"

    @property
    def last_step(self) -> int:
        """The last step that can be displayed."""
        if self.is_live:
            return self.reader.step_count
        last_episode_end = self.reader.episodes["total_steps"][-1:].tolist()
        return max(self.reader.step_count, *last_episode_end, *self.keyframes, 0)

    @property
    def exploration_counts(self) -> tuple[int, int]:
        """The numbers of episodes and steps recorded before the first training episode."""
        episodes = self.training_episodes
        if len(episodes["steps"]):
            step_count = episodes["total_steps"][0] - episodes["steps"][0]
            return int(episodes["episode"][0] - 1), int(step_count)
        return len(self.episode_end_steps), int(self.episode_end_steps[-1:].sum())

    @property
    def custom_stages_label(self) -> str:
        """What user functions computed: "embedding", "partition", both joined by "and", or ""."""
        labels = {"embed_with": "embedding", "partition_with": "partition"}
        return " and ".join(labels[key] for key in labels if key in self.reader.header.given)

    def poll_reader(self) -> bool:
        """Index what has been appended to the record, and return whether anything changed."""
        has_changed = self.reader.poll_files()
        if has_changed:
            self._index_new_events()
            self._index_new_episodes()
        return has_changed

    def get_or_compute[Value](
        self, key: Hashable, version: Hashable, compute: Callable[[], Value]
    ) -> Value:
        """Return the value for `key` from an LRU cache, calling `compute` if `version` changed."""
        if key not in self._cache or self._cache[key][0] != version:
            self._cache[key] = (version, compute())
        self._cache.move_to_end(key)
        if len(self._cache) > MAX_CACHE_SIZE:
            self._cache.popitem(last=False)
        return self._cache[key][1]

    def read_trajectory(self, step: int, max_length: int) -> Arrays:
        """Return the columns of up to `max_length` rows of one episode, ending at `step`.

        The result is empty if `step` was not recorded, since long runs store only some steps.
        """
        headers = self.reader.get_event_headers(TrajectoryEvent)
        index = bisect.bisect_left(headers, step, key=lambda header: header.step)
        if index == len(headers):
            return {}
        arrays, step_rows = self._read_trajectory_event(headers[index])
        if not 0 <= (steps_before_end := headers[index].step - step) < len(step_rows):
            return {}
        end = step_rows[-1 - steps_before_end] + 1
        start = max(end - max_length, 0)
        start += int(np.flatnonzero(arrays["action"][start:end] < 0).max(initial=0))
        trajectory = {name: column[start:end] for name, column in arrays.items()}
        # The writer flushes on a timer, so an episode can begin in the previous event.
        first_step = headers[index].step - (len(step_rows) - 1)
        is_contiguous = index > 0 and headers[index - 1].step == first_step
        needs_more_rows = start == 0 and end < max_length
        if needs_more_rows and is_contiguous and first_step not in self.episode_end_steps:
            prefix = self.read_trajectory(first_step, max_length - end + 1)
            if prefix.keys() == trajectory.keys():
                return {
                    name: np.concatenate([prefix[name], column[1:]])
                    for name, column in trajectory.items()
                }
        return trajectory

    def read_visited_states(self, after_step: int, until_step: int) -> NDArray[Any]:
        """Return the state reached by each recorded step in (`after_step`, `until_step`]."""
        chunks = [np.zeros(0, np.int32)]
        for header in self.reader.get_event_headers(TrajectoryEvent):
            if header.step > after_step:
                arrays, step_rows = self._read_trajectory_event(header)
                first_step = header.step + 1 - len(step_rows)
                start = max(after_step - first_step, 0) + 1
                stop = max(until_step - first_step + 1, 0)
                if len(rows := step_rows[start:stop]):
                    chunks.append(arrays["state"][rows])
                if header.step >= until_step:
                    break
        return np.concatenate(chunks)

    def _read_trajectory_event(self, header: EventHeader) -> tuple[Arrays, NDArray[np.intp]]:
        """Return an event's arrays, and row 0 followed by the row at which each step ends.

        Both are empty if the event is corrupt.
        """
        if (event := self.reader.read_event(TrajectoryEvent, header)) is None:
            return {}, np.arange(0)

        def index_rows() -> tuple[Arrays, NDArray[np.intp]]:
            return event.to_parts()[1], np.append(0, np.flatnonzero(event.action[1:] >= 0) + 1)

        return self.get_or_compute("trail", header.index, index_rows)

    def _index_new_events(self) -> None:
        """Update `stages`, `exact_solution` and `keyframes` from the events not yet indexed."""
        for header in self.reader.events[self._indexed_event_count :]:
            if header.kind == StageEvent.kind:
                stage = self.reader.read_event(StageEvent, header)
                self.stages.append((stage.name if stage else "load", header))
            elif header.kind == ExactSolutionEvent.kind:
                self.exact_solution = self.reader.read_event(ExactSolutionEvent, header)
            compute_durations = self._duration_functions.get(header.kind)
            durations = compute_durations(self.reader, header) if compute_durations else ()
            for frame_index, duration in enumerate(durations):
                keyframe = Keyframe(header, frame_index, len(durations), duration)
                self.keyframes.setdefault(header.step, []).append(keyframe)
        self._indexed_event_count = len(self.reader.events)

    def _index_new_episodes(self) -> None:
        """Update `episode_end_steps` and `training_episodes` from the episodes not yet indexed."""
        if len(rows := self.reader.episodes[len(self.episode_end_steps) :]):
            is_training = rows["phase"] != "explore"
            self.episode_end_steps = np.append(self.episode_end_steps, rows["total_steps"])
            self.training_episodes = {
                name: np.append(column, rows[name][is_training])
                for name, column in self.training_episodes.items()
            }
        if self._is_last_episode_interrupted():  # Its result does not measure the learner.
            is_complete = self.training_episodes["total_steps"] < self.episode_end_steps[-1]
            self.training_episodes = {
                name: column[is_complete] for name, column in self.training_episodes.items()
            }

    def _is_last_episode_interrupted(self) -> bool:
        """Return whether the run ended in mid-episode. For format 1 this has to be inferred."""
        summary, episodes = self.reader.summary, self.reader.episodes
        if summary is None or not len(episodes):
            return False
        is_short = episodes[-1]["truncated"] and episodes[-1]["steps"] < self.world_spec.max_steps
        return summary.cut_off or (summary.judged_by == "earlier" and bool(is_short))
