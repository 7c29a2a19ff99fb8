"""The playback controls: one playhead, in environment steps, shared by any number of runs."""

import bisect
import math
from collections.abc import Iterable, Sequence

import numpy as np

from absrl.record.events import FinalPolicyEvent
from absrl_tui.playback.playback_run import PlaybackRun
from absrl_tui.playback.run_snapshot import Playhead, RunSnapshot
from absrl_tui.playback.schedule import PlaybackSchedule

SPEEDS = (1, 3, 10, 30, 100, 300, 1e3, 3e3, 1e4, 3e4, 1e5, 3e5, 1e6, math.inf)  # Steps per second.
NORMAL_KEYFRAME_SPEED = 100  # The speed at which keyframes have their scheduled duration.
MIN_KEYFRAME_RATE, MAX_KEYFRAME_RATE = 0.5, 50
SPEED_SAMPLE_SECONDS = 0.01


class Player:
    """Moves a playhead through `runs`. A `direction` is 1 for forward and -1 for backward."""

    def __init__(self, runs: Sequence[PlaybackRun]) -> None:
        self.runs = list(runs)
        self.schedule = PlaybackSchedule(runs)
        self.playhead = Playhead()
        self.is_playing = True
        self.speed: float | None = None
        """Steps per second, or None to follow `schedule`."""
        self.pause_at_step: int | None = None
        """A step to seek to and pause at, as soon as it has been recorded."""
        self._step_fraction = 0.0
        self._seconds_at_position = 0.0

    @property
    def is_at_start(self) -> bool:
        """Whether the playhead is at the first position, where the task is described."""
        return self.playhead == Playhead()

    @property
    def is_live(self) -> bool:
        """Whether any run is still being written."""
        return any(run.is_live for run in self.runs)

    @property
    def is_at_last_position(self) -> bool:
        """Whether the playhead is at the end of what has been recorded so far."""
        return self.playhead >= self.schedule.last_position

    @property
    def has_ended(self) -> bool:
        """Whether the playhead is at the last position, and no run can add more."""
        return self.is_at_last_position and not self.is_live

    @property
    def effective_speed(self) -> float:
        """`speed` if it is set, and otherwise the schedule's steps per second at the playhead."""
        if self.speed is not None:
            return self.speed
        schedule, interval = self.schedule, SPEED_SAMPLE_SECONDS
        start = max(schedule.get_stepping_time(self.playhead.step) - interval, 0)
        return (schedule.get_step_at(start + interval) - schedule.get_step_at(start)) / interval

    def get_snapshots(self) -> list[RunSnapshot]:
        """Return a snapshot of each run at the playhead."""
        return [RunSnapshot(run, self.playhead) for run in self.runs]

    def poll_runs(self) -> bool:
        """Read what has been appended to every run, and return whether anything changed."""
        changes = [run.poll_reader() for run in self.runs]
        if any(changes):
            self.schedule = PlaybackSchedule(self.runs)
        return any(changes)

    def advance_time(self, seconds: float) -> None:
        """Play for `seconds` unless paused. A pending `pause_at_step` is handled instead."""
        if self.pause_at_step is not None:
            step = self.pause_at_step
            self.seek(Playhead(step))
            self.is_playing = self.is_live and self.playhead.step < step
            self.pause_at_step = step if self.is_playing else None
            return
        if self.is_playing and self.is_at_start and self.is_at_last_position:
            # The time in which the run process starts counts toward the task description.
            self._seconds_at_position += seconds
        if self.is_playing and self.speed == math.inf:
            self.seek(self.schedule.last_position)
        while self.is_playing and seconds > 0 and not self.is_at_last_position:
            remaining_seconds = self._get_position_duration() - self._seconds_at_position
            if remaining_seconds > seconds:
                self._seconds_at_position += seconds
                return
            seconds -= max(remaining_seconds, 0)
            step, keyframe_count = self.playhead
            if keyframe_count < self._count_keyframes(step):
                self.seek(Playhead(step, keyframe_count + 1))
            else:
                self._seconds_at_position += max(remaining_seconds, 0)
                seconds = self._advance_steps(seconds)

    def _count_keyframes(self, step: int) -> int:
        return len(self.schedule.keyframe_durations.get(step, ()))

    def _get_position_duration(self) -> float:
        """Return the seconds for which the playhead stays at its position; 0 on a plain step."""
        step, keyframe_count = self.playhead
        durations = self.schedule.keyframe_durations.get(step, [])
        duration = durations[keyframe_count - 1] if 0 < keyframe_count <= len(durations) else 0
        if self.speed is None:
            return self.schedule.intro_seconds if self.is_at_start else duration
        # Keyframes follow the selected speed sublinearly and within limits, to remain readable.
        rate = (self.speed / NORMAL_KEYFRAME_SPEED) ** 0.5
        return duration / min(max(rate, MIN_KEYFRAME_RATE), MAX_KEYFRAME_RATE)

    def _advance_steps(self, seconds: float) -> float:
        """Play steps for `seconds` or until the next keyframe, and return the unused seconds."""
        schedule, current_step = self.schedule, self.playhead.step + self._step_fraction
        index = bisect.bisect(schedule.keyframe_steps, self.playhead.step)
        stop_step = min([*schedule.keyframe_steps[index : index + 1], schedule.last_position.step])
        if self.speed is None:
            current_time = schedule.get_stepping_time(current_step)
            seconds_to_stop = schedule.get_stepping_time(stop_step) - current_time
            target_step = schedule.get_step_at(current_time + seconds)
        else:
            seconds_to_stop = (stop_step - current_step) / self.speed
            target_step = current_step + seconds * self.speed
        if seconds_to_stop <= seconds:
            self.seek(Playhead(stop_step))
            return seconds - seconds_to_stop
        if int(target_step) > self.playhead.step:
            self.seek(Playhead(int(target_step)))
        self._step_fraction = max(target_step - self.playhead.step, 0)
        return 0.0

    def seek(self, playhead: Playhead) -> None:
        """Move to `playhead`, clamped to the recorded range, and cancel `pause_at_step`."""
        self.playhead = max(min(playhead, self.schedule.last_position), Playhead())
        self._step_fraction = self._seconds_at_position = 0.0
        self.pause_at_step = None

    def toggle_pause(self) -> None:
        """Pause or resume. If playback has ended, restart it."""
        self.pause_at_step = None
        if self.has_ended:
            self.seek(Playhead())
            self.is_playing = True
            if self.speed == math.inf:  # Playback would end again within one frame.
                self.speed = None
        else:
            self.is_playing = not self.is_playing

    def step_once(self, direction: int) -> None:
        """Pause, and move by one step or one keyframe."""
        self.is_playing = False
        step, keyframe_count = self.playhead
        if 0 <= keyframe_count + direction <= self._count_keyframes(step):
            self.seek(Playhead(step, keyframe_count + direction))
        elif direction > 0:
            self.seek(Playhead(step + 1))
        else:
            self.seek(Playhead(step - 1, self._count_keyframes(step - 1)))

    def change_speed(self, direction: int) -> None:
        """Select the next faster (`direction` 1) or slower (-1) entry of `SPEEDS`."""
        current = self.effective_speed
        faster = next((speed for speed in SPEEDS if speed > current * 1.01), SPEEDS[-1])
        slower = next((speed for speed in SPEEDS[::-1] if speed < current * 0.99), SPEEDS[0])
        self.speed = faster if direction > 0 else slower

    @property
    def progress(self) -> float:
        """The playhead's position on the timeline, in [0, 1]."""
        return self.get_progress(self.playhead)

    def get_progress(self, playhead: Playhead) -> float:
        """Return the position of `playhead` on the timeline, in [0, 1]."""
        total_seconds = self.schedule.get_time(self.schedule.last_position)
        return min(self.schedule.get_time(playhead) / total_seconds, 1.0) if total_seconds else 0.0

    def seek_to_progress(self, progress: float) -> None:
        """Seek to the position `progress` on the timeline, in [0, 1]."""
        schedule = self.schedule
        if progress >= 1:
            self.seek(schedule.last_position)
        else:
            self.seek(schedule.find_playhead(progress * schedule.get_time(schedule.last_position)))

    def jump_to_nearest(self, positions: Iterable[Playhead], direction: int) -> None:
        """Seek to the nearest of `positions` in `direction`, or else to that end of the run."""
        if direction > 0:
            later = (position for position in positions if position > self.playhead)
            self.seek(min(later, default=self.schedule.last_position))
        else:
            previous = (position for position in positions if position < self.playhead)
            self.seek(max(previous, default=Playhead()))

    def find_stage_starts(self) -> dict[str, Playhead]:
        """Return the first position that shows each stage, in the run with the most stages."""
        run = max(self.runs, key=lambda run: len(run.reader.header.stages))
        final_headers = run.reader.get_event_headers(FinalPolicyEvent)
        starts = {}
        for name, header in (*run.stages, *(("done", header) for header in final_headers)):
            keyframes = run.keyframes.get(header.step, [])
            preceding_count = sum(keyframe.event.index < header.index for keyframe in keyframes)
            if not keyframes:
                starts[name] = Playhead(header.step)
            elif preceding_count < len(keyframes):
                starts[name] = Playhead(header.step, preceding_count + 1)
            else:
                starts[name] = Playhead(header.step + 1)
        return starts

    def seek_to_episode(self, episode_number: int, run: PlaybackRun) -> None:
        """Seek to the first step of an episode of `run`. The 1-based number is clamped."""
        offsets = np.append(0, run.episode_end_steps if run.is_live else run.episode_end_steps[:-1])
        self.seek(Playhead(int(offsets[min(max(episode_number, 1), len(offsets)) - 1]) + 1))
