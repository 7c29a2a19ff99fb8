"""The default mapping between playhead positions and playback time, which scales the timeline.

Each segment of steps starts slowly enough to follow the agent, and then accelerates, because most
learning happens early and step counts vary by a factor of a thousand between runs.
"""

import bisect
import itertools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from absrl_tui.playback.playback_run import PlaybackRun
from absrl_tui.playback.run_snapshot import Playhead

type Knots = tuple[list[float], list[float]]
"""The steps and the times in seconds of a piecewise linear, increasing function."""

TASK_DESCRIPTION_SECONDS = 5.0
EXPLORATION_SECONDS = 15.0
LEARNING_SECONDS = 36.0
EXTRA_LEARNING_SECONDS = 12  # Added if no run has an exploration stage.
POST_SOLVE_SECONDS = 8.0  # For the learning that continues after the world is solved.
MIN_SPEED = 6.0  # Steps per second.
MAX_INITIAL_SPEED = 25.0  # Steps per second, at the start of a long segment.
MILESTONE_SECONDS = 7.0  # In a race of mixed presets, from one run's milestone to the next.
MIXED_RACE_KEYFRAME_SCALE = 0.2  # Such a race shows no stage captions, so needs no reading time.
FIRST_EPISODE_FRACTION = 0.25  # Of LEARNING_SECONDS, if learning is scheduled by episodes.
KNOTS_PER_SEGMENT, KNOTS_PER_MILESTONE = 64, 32


def has_mixed_presets(runs: Sequence[PlaybackRun]) -> bool:
    """Return whether `runs` differ in preset, so that their step counts can differ 100-fold."""
    return len({run.reader.header.preset for run in runs}) > 1


class PlaybackSchedule:
    """The timing of what `runs` have recorded so far. Times exclude `intro_seconds`."""

    def __init__(self, runs: Sequence[PlaybackRun]) -> None:
        self.intro_seconds = TASK_DESCRIPTION_SECONDS * all(map(_needs_task_description, runs))
        """How long the task description is displayed before the first step."""
        self.keyframe_durations: dict[int, list[float]] = {}
        """The seconds of each keyframe, by step. The runs play their keyframes concurrently."""
        is_mixed = has_mixed_presets(runs)
        scale = MIXED_RACE_KEYFRAME_SCALE if is_mixed else 1.0
        for run in runs:
            for step, keyframes in run.keyframes.items():
                durations = (keyframe.duration * scale for keyframe in keyframes)
                previous_durations = self.keyframe_durations.get(step, ())
                pairs = itertools.zip_longest(previous_durations, durations, fillvalue=0.0)
                self.keyframe_durations[step] = [max(pair) for pair in pairs]
        self.keyframe_steps = sorted(self.keyframe_durations)
        step_totals = (sum(self.keyframe_durations[step]) for step in self.keyframe_steps)
        self._cumulative_keyframe_seconds = [0.0, *itertools.accumulate(step_totals)]
        # Playback waits for the slowest live run, so that all runs show the same step.
        live_steps = [run.last_step for run in runs if run.is_live]
        last_step = min(live_steps) if live_steps else max(run.last_step for run in runs)
        self.last_position = Playhead(last_step, len(self.keyframe_durations.get(last_step, ())))
        compute_knots = _compute_milestone_knots if is_mixed else _compute_stage_knots
        self._knot_steps, self._knot_times = compute_knots(runs, last_step)

    def get_stepping_time(self, step: float) -> float:
        """Return the seconds needed to play up to `step`, excluding keyframes."""
        return float(np.interp(step, self._knot_steps, self._knot_times))

    def get_step_at(self, stepping_time: float) -> float:
        """Return the fractional step at `stepping_time`: the inverse of `get_stepping_time`."""
        return float(np.interp(stepping_time, self._knot_times, self._knot_steps))

    def get_time(self, playhead: Playhead) -> float:
        """Return the seconds needed to play up to `playhead`, including keyframes."""
        index = bisect.bisect_left(self.keyframe_steps, playhead.step)
        durations = self.keyframe_durations.get(playhead.step, [])[: playhead.keyframe_count]
        stepping_time = self.get_stepping_time(playhead.step)
        return stepping_time + self._cumulative_keyframe_seconds[index] + sum(durations)

    def find_playhead(self, seconds: float) -> Playhead:
        """Return the position reached after `seconds`: the inverse of `get_time`."""
        reached_count = bisect.bisect(
            self.keyframe_steps, seconds, key=lambda step: self.get_time(Playhead(step))
        )
        if reached_count:
            step = self.keyframe_steps[reached_count - 1]
            start_time = self.get_time(Playhead(step))
            times = list(itertools.accumulate(self.keyframe_durations[step], initial=start_time))
            if seconds <= times[-1]:
                return min(Playhead(step, bisect.bisect_left(times, seconds)), self.last_position)
        step = round(self.get_step_at(seconds - self._cumulative_keyframe_seconds[reached_count]))
        is_after_keyframes = reached_count and step == self.keyframe_steps[reached_count - 1]
        keyframe_count = len(self.keyframe_durations[step]) if is_after_keyframes else 0
        return min(Playhead(step, keyframe_count), self.last_position)


def _needs_task_description(run: PlaybackRun) -> bool:
    """Return whether to describe the task, which is known after editing a maze or abstraction."""
    header = run.reader.header
    return bool(run.world_spec.description) and not header.started_from and not header.abstraction


def _list_learning_start_steps(runs: Sequence[PlaybackRun]) -> list[int]:
    return [header.step for run in runs for name, header in run.stages if name == "learn"]


def _compute_milestone_knots(runs: Sequence[PlaybackRun], last_step: int) -> Knots:
    """Give equal time to each interval between milestones, with steps growing geometrically.

    A run's milestones are the start of its learning, and the step at which it solved or ended.
    """
    milestones = set(_list_learning_start_steps(runs))
    for summary in filter(None, (run.reader.summary for run in runs)):
        milestones.add(summary.steps_to_solve or summary.steps_total)
    is_live = any(run.is_live for run in runs)
    steps, times = [0.0], [0.0]
    for end in sorted(step for step in {*milestones, last_step} if 0 < step <= last_step):
        duration = MILESTONE_SECONDS if end in milestones or is_live else MILESTONE_SECONDS / 4
        duration = min(duration, (end - steps[-1]) / MIN_SPEED)
        offset = MAX_INITIAL_SPEED  # Makes the series geometric from step 0 too.
        knot_count = KNOTS_PER_MILESTONE + 1
        steps.extend(np.geomspace(steps[-1] + offset, end + offset, knot_count)[1:] - offset)
        times.extend(np.linspace(times[-1], times[-1] + duration, knot_count)[1:])
    return steps, times


def _is_scheduled_by_episodes(runs: Sequence[PlaybackRun]) -> bool:
    """Return whether a single shaped paper run anneals ε, so that early episodes are longest."""
    header = runs[0].reader.header
    settings = header.settings
    is_annealed = settings.get("epsilon_start", 0) > settings.get("epsilon_end", 0)
    return len(runs) == 1 and is_annealed and "solve" in header.stages and header.preset == "paper"


def _compute_stage_knots(runs: Sequence[PlaybackRun], last_step: int) -> Knots:
    """Give a fixed time each to exploration, to learning until solved, and to the remainder."""
    has_exploration = any("explore" in run.reader.header.stages for run in runs)
    learning_start = max(_list_learning_start_steps(runs), default=0)
    learning_start = min(learning_start or (last_step if has_exploration else 0), last_step)
    summaries = filter(None, (run.reader.summary for run in runs))
    solved_step = max((summary.steps_to_solve or 0 for summary in summaries), default=0)
    learning_end = min(solved_step, last_step) if solved_step > learning_start else last_step
    steps, times = [0.0], [0.0]

    def add_segment(end: int, duration: float, initial_speed: float, exponent: float) -> None:
        """Extend to step `end`, starting at `initial_speed` if there are enough steps for it."""
        if (length := end - steps[-1]) > 0:
            duration = min(duration, length / MIN_SPEED)
            linear_length = min(initial_speed * duration, length)
            fractions = np.linspace(0, 1, KNOTS_PER_SEGMENT + 1)[1:]
            accelerating = (length - linear_length) * fractions**exponent
            steps.extend(steps[-1] + linear_length * fractions + accelerating)
            times.extend(times[-1] + duration * fractions)

    def add_stage(end: int, duration: float) -> None:
        """Add a segment whose initial speed and acceleration grow with its length."""
        length = end - steps[-1]
        initial_speed = min(max(length / 1000, MIN_SPEED), MAX_INITIAL_SPEED)
        exponent = min(max(math.log10(length + 1) - 2.5, 2.5), 5)
        add_segment(end, duration, initial_speed, exponent)

    def add_episodes(end_steps: NDArray[np.int64], duration: float) -> None:
        """Give the same time to each of the episodes that end at `end_steps`."""
        if end_steps[-1] > steps[-1]:
            duration = min(duration, (end_steps[-1] - steps[-1]) / MIN_SPEED)
            samples = np.linspace(1, len(end_steps), KNOTS_PER_SEGMENT + 1)
            episode_counts = np.unique(samples.round().astype(int))
            steps.extend(end_steps[episode_counts - 1].tolist())
            times.extend(times[-1] + duration * episode_counts / len(end_steps))

    add_stage(learning_start, EXPLORATION_SECONDS)
    episode_ends = runs[0].training_episodes["total_steps"]
    has_first_episode = len(episode_ends) and learning_start < episode_ends[0] < learning_end
    if _is_scheduled_by_episodes(runs) and has_first_episode:
        add_stage(int(episode_ends[0]), FIRST_EPISODE_FRACTION * LEARNING_SECONDS)
        min_episodes = runs[0].reader.header.settings.get("min_episodes") or len(episode_ends) + 1
        min_episodes_end = episode_ends[min_episodes - 1 : min_episodes].tolist()
        duration = LEARNING_SECONDS / 2
        for end in sorted({learning_end, last_step, *min_episodes_end}):
            if end <= last_step:
                inner_ends = episode_ends[(steps[-1] < episode_ends) & (episode_ends < end)]
                add_episodes(np.append(inner_ends, end), duration)
                duration = POST_SOLVE_SECONDS
        return steps, times
    add_stage(learning_end, LEARNING_SECONDS + (0 if has_exploration else EXTRA_LEARNING_SECONDS))
    final_speed = (steps[-1] - steps[-2]) / (times[-1] - times[-2]) if learning_end else MIN_SPEED
    add_segment(last_step, POST_SOLVE_SECONDS, final_speed, exponent=3)
    return steps, times
