"""The state of a run at a playhead position."""

import bisect
import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from absrl.record.events import CompileEvent, FinalPolicyEvent, StageEvent, TdUpdate
from absrl.record.format import Arrays, EventHeader
from absrl.record.schema import Event
from absrl_tui.playback.playback_run import Keyframe, PlaybackRun

MAX_TRAJECTORY_LENGTH = 40


class Playhead(NamedTuple):
    """A playback position. Positions compare in playback order."""

    step: int = 0
    keyframe_count: int = 0
    """How many of the keyframes at `step` have been reached."""


class RunSnapshot:
    """A read-only view of `run` at `playhead`.

    The event methods and `training_episodes` exclude everything after the playhead. `reader` and
    `run` cover the whole run, `solved_step` comes from its summary, and `get_optimal_metric` from
    the exact solver.
    """

    def __init__(
        self, run: PlaybackRun, playhead: Playhead, manual_trajectory: Arrays | None = None
    ) -> None:
        self.manual_trajectory = manual_trajectory
        """Steps taken by the user, which are displayed instead of the agent's."""
        self.run, self.reader, self.world_spec = run, run.reader, run.world_spec
        self.step = min(playhead.step, run.last_step)
        keyframes = run.keyframes.get(self.step, [])
        reached_count = len(keyframes)
        if playhead.step == self.step:
            reached_count = min(playhead.keyframe_count, reached_count)
        self.keyframe: Keyframe | None = keyframes[reached_count - 1] if reached_count else None
        """The keyframe at the playhead, or None if the playhead is on an environment step."""
        self.is_at_last_position = self.step == run.last_step and reached_count == len(keyframes)
        events = self.reader.events
        if self.is_at_last_position and not run.is_live:
            self._event_count = len(events)
        elif keyframes and not self.is_at_last_position:
            self._event_count = (
                self.keyframe.event.index + 1 if self.keyframe else keyframes[0].event.index
            )
        else:
            self._event_count = bisect.bisect(events, self.step, key=lambda header: header.step)

    def count_events(self, event_type: type[Event]) -> int:
        """Return the length of the prefix of `reader.get_event_headers` up to the playhead."""
        headers = self.reader.get_event_headers(event_type)
        return bisect.bisect_left(headers, self._event_count, key=lambda header: header.index)

    def find_latest_header(self, event_type: type[Event]) -> EventHeader | None:
        """Return the header of the last event of `event_type` up to the playhead, if any."""
        count = self.count_events(event_type)
        return self.reader.get_event_headers(event_type)[count - 1] if count else None

    def read_latest_event[EventType: Event](self, event_type: type[EventType]) -> EventType | None:
        """Return the last event of `event_type` up to the playhead; None if absent or corrupt."""
        return self.reader.read_event(event_type, self.find_latest_header(event_type))

    def get_frame_index(self, event_type: type[Event]) -> int:
        """Return the current frame of an event of `event_type`, or -1 (the last) if none plays."""
        keyframe = self.keyframe
        return keyframe.frame_index if keyframe and keyframe.event.kind == event_type.kind else -1

    @property
    def stage(self) -> str:
        """The current stage: `load`, one of the method's stages, or `done`."""
        if self.count_events(FinalPolicyEvent):
            return "done"
        started_stages = self.run.stages[: self.count_events(StageEvent)]
        return started_stages[-1][0] if started_stages else "load"

    @property
    def solved_step(self) -> int | None:
        """The step at which the world was solved, or None if the playhead has not reached it."""
        step = self.reader.summary.steps_to_solve if self.reader.summary else None
        return step if step is not None and step <= self.step else None

    @property
    def is_compiling(self) -> bool:
        """Whether playback is waiting for the run process to compile a kernel."""
        event = self.reader.read_latest_event(CompileEvent)
        return bool(self.is_at_last_position and self.run.is_live and event and event.active)

    @property
    def episode(self) -> int:
        """The 1-based number of the episode that contains `step`, counted over all phases."""
        return int(self.run.episode_end_steps.searchsorted(self.step)) + 1

    @property
    def is_exploration_episode(self) -> bool:
        """Whether `episode` explores. Until it ends and is recorded, this is inferred."""
        phases = self.reader.episodes["phase"]
        if self.episode > len(phases) and (self.stage == "explore" or not len(phases)):
            return self.stage == "explore"
        return bool(phases[min(self.episode, len(phases)) - 1] == "explore")

    @property
    def phase_episode_number(self) -> int:
        """The 1-based number of `episode` among the exploration or the training episodes."""
        training_count = int(self.run.training_episodes["episode"].searchsorted(self.episode))
        return self.episode - training_count if self.is_exploration_episode else training_count + 1

    @functools.cached_property
    def training_episodes(self) -> Arrays:
        """The columns of the training episodes that have ended by `step`."""
        columns = self.run.training_episodes
        count = np.searchsorted(columns["total_steps"], self.step, side="right")
        return {name: column[:count] for name, column in columns.items()}

    @property
    def exploration_step_count(self) -> int:
        """The number of steps up to the playhead that belong to exploration episodes."""
        training = self.training_episodes
        if self.is_exploration_episode or self.step in training["total_steps"][-1:]:
            step_count = self.step
        else:  # Exclude the training episode in progress.
            end_steps = self.run.episode_end_steps
            step_count = int(end_steps[self.episode - 2]) if self.episode > 1 else 0
        return step_count - int(training["steps"].sum())

    @functools.cached_property
    def trajectory(self) -> Arrays:
        """The episode's latest steps: state, action, reward, outcome and optionally point."""
        if self.manual_trajectory is not None:
            return self.manual_trajectory
        step, keyframe = self.step, self.keyframe
        if keyframe and self.is_replaying_final_steps:
            step -= keyframe.frame_count - 1 - keyframe.frame_index
        return self.run.read_trajectory(max(step, 0), MAX_TRAJECTORY_LENGTH)

    @property
    def update(self) -> TdUpdate | None:
        """The learner's TD update at exactly this step, if one was made and recorded."""
        updates = self.trajectory.get("update")
        if updates is None or np.isnan(updates[-1, 0]):
            return None
        return TdUpdate(*updates[-1].tolist())

    @property
    def is_agent_visible(self) -> bool:
        """Whether to draw the agent, which is hidden during keyframes unless the user steers it."""
        return self.keyframe is None or self.manual_trajectory is not None

    @property
    def is_replaying_final_steps(self) -> bool:
        """Whether the final keyframes replay the last steps, for lack of a maze to draw on."""
        return self.world_spec.maze is None and self.get_frame_index(FinalPolicyEvent) >= 0

    @property
    def state(self) -> int | None:
        """The agent's state, or None if this step was not recorded."""
        return int(self.trajectory["state"][-1]) if self.trajectory else None

    @property
    def trajectory_features(self) -> NDArray[Any]:
        """The variables' values along `trajectory`, shape (length, variable_count)."""
        if not self.trajectory:
            return np.zeros((0, len(self.world_spec.variables)))
        if "point" in self.trajectory:
            return self.trajectory["point"]
        coordinates = self.reader.coordinates
        return np.zeros((0, 0)) if coordinates is None else coordinates[self.trajectory["state"]]

    def get_optimal_metric(self, metric: str) -> float | None:
        """Return the optimal policy's `steps`, `return` or `success`, or None if unknown."""
        return getattr(self.run.exact_solution, f"optimal_{metric}", None)
