"""The playback frames of a refinement round, and their durations.

The first few splits and merges of a run are lessons: playback pauses on each of their phases.
"""

import bisect
import functools
from enum import IntEnum
from typing import NamedTuple

from absrl.cat.events import RefinementEvent
from absrl.cat.tree import MERGE
from absrl.record.format import EventHeader
from absrl.record.reader import RunReader
from absrl_tui.playback.playback_run import PlaybackRun
from absrl_tui.playback.run_snapshot import Playhead


class FramePhase(IntEnum):
    """The part of a round or an edit that a frame shows, in playback order."""

    ROUND_START = 0  # The round's ranking or candidate evaluation, before any edit.
    TD_ERRORS = 1  # One leaf's TD errors. Only lessons have this frame.
    EVIDENCE = 2  # The evidence for a split or a merge.
    APPLIED = 3  # The tree after the edit.


# The seconds for the phases TD_ERRORS, EVIDENCE and APPLIED of each lesson.
SPLIT_LESSONS = ((7.0, 6.0, 5.0), (6.0, 4.0, 5.0), (5.0, 3.0, 3.0))
MERGE_LESSONS = ((0.0, 6.0, 4.0), (0.0, 3.0, 2.0))
LESSON_ROUND_COUNT = 12  # Only this many rounds at the start of a run can have lessons.
NARRATED_EVALUATION_COUNT = 6  # Playback pauses on the evaluations of this many rounds.
OPENING_SECONDS = 5.0
EVALUATION_SECONDS = 3.0
EDIT_SECONDS = 0.6
BRIEF_EDIT_COUNT = 6  # At most this many edits of a narrated round are shown for EDIT_SECONDS.


class RefinementFrame(NamedTuple):
    """One playback position within a refinement round."""

    phase: FramePhase
    edit_index: int
    """The index of the frame's edit within its round."""
    seconds: float
    lesson_number: int = 0
    """The 1-based number among the split lessons or the merge lessons, or 0 for no lesson."""
    is_merge: bool = False


@functools.lru_cache(maxsize=256)
def _build_round_frames(reader: RunReader, round_index: int) -> tuple[RefinementFrame, ...]:
    """Build the frames of one round. An unreadable round has one frame of zero duration."""
    event_headers = reader.get_event_headers(RefinementEvent)
    if (event := reader.read_event(RefinementEvent, event_headers[round_index])) is None:
        return (RefinementFrame(FramePhase.ROUND_START, 0, 0.0),)
    merge_flags = (event.splits["variable"] == MERGE).tolist()
    edit_count = len(merge_flags)
    if event.initial and edit_count:
        last_seconds = EDIT_SECONDS if reader.header.started_from else OPENING_SECONDS
        return tuple(
            RefinementFrame(FramePhase.APPLIED, index, last_seconds * (index == edit_count - 1))
            for index in range(edit_count)
        )

    is_early = round_index < LESSON_ROUND_COUNT
    lesson_counts = _count_previous_lessons(reader, round_index if is_early else 0)
    is_narrated = bool(event.trial and round_index < NARRATED_EVALUATION_COUNT)
    is_first_lesson = is_early and not any(lesson_counts.values())
    start_seconds = OPENING_SECONDS if is_first_lesson else EVALUATION_SECONDS * is_narrated
    frames = [RefinementFrame(FramePhase.ROUND_START, 0, start_seconds)]

    stride = 1 + edit_count // BRIEF_EDIT_COUNT
    nodes = event.splits["node"].tolist()
    unstable_nodes = {row[0] for row in event.unstable.tolist()}
    for index, is_merge in enumerate(merge_flags):
        brief_seconds = EDIT_SECONDS * (is_narrated and (edit_count - index - 1) % stride == 0)
        all_lessons = MERGE_LESSONS if is_merge else SPLIT_LESSONS
        lessons = all_lessons[lesson_counts[is_merge] :] if is_early else ()
        # A merge that only prepares another split of its node can only be the first merge lesson.
        if is_merge and lesson_counts[True] and nodes[index + 1 : index + 2] == [nodes[index]]:
            lessons = ()
        # A split of an unranked node continues to halve an unstable leaf on another variable.
        if unstable_nodes and nodes[index] not in unstable_nodes:
            lessons = ()
            brief_seconds = EDIT_SECONDS * (bool(frames[-1].seconds) and is_early)
        lesson_counts[is_merge] += bool(lessons)
        lesson_number = lesson_counts[is_merge] if lessons else 0
        durations = lessons[0] if lessons else (0, 0, brief_seconds)
        frames += [
            RefinementFrame(phase, index, seconds, lesson_number, is_merge)
            for phase, seconds in zip(list(FramePhase)[1:], durations, strict=True)
            if seconds or phase != FramePhase.TD_ERRORS
        ]
    return tuple(frames)


def _count_previous_lessons(reader: RunReader, round_count: int) -> dict[bool, int]:
    """Count the lessons in the first `round_count` rounds, keyed by whether they are merges."""
    lesson_counts = {False: 0, True: 0}
    for round_index in range(round_count):
        for frame in _build_round_frames(reader, round_index):
            lesson_counts[frame.is_merge] = max(lesson_counts[frame.is_merge], frame.lesson_number)
    return lesson_counts


def get_refinement_frames(
    reader: RunReader, event_header: EventHeader
) -> tuple[RefinementFrame, ...]:
    """Return the frames of the refinement round that `event_header` identifies."""
    event_headers = reader.get_event_headers(RefinementEvent)
    return _build_round_frames(
        reader,
        bisect.bisect_left(event_headers, event_header.index, key=lambda header: header.index),
    )


def compute_round_durations(reader: RunReader, event_header: EventHeader) -> list[float]:
    """Compute the seconds for each frame of the round that `event_header` identifies."""
    return [frame.seconds for frame in get_refinement_frames(reader, event_header)]


def find_phase_playheads(
    run: PlaybackRun, phase: FramePhase, include_merges: bool = True
) -> list[Playhead]:
    """Find the playhead of every frame of `phase` in the run.

    For ROUND_START, this is the first frame of every round, whatever that frame's phase.
    """

    def find_frame_indices(event_header: EventHeader) -> list[int]:
        if phase == FramePhase.ROUND_START:
            return [0]
        return [
            index
            for index, frame in enumerate(get_refinement_frames(run.reader, event_header))
            if frame.phase == phase and (include_merges or not frame.is_merge)
        ]

    def find_playheads() -> list[Playhead]:
        return [
            Playhead(step, keyframe_count + frame_index)
            for step, keyframes in run.keyframes.items()
            for keyframe_count, keyframe in enumerate(keyframes, start=1)
            if keyframe.event.kind == RefinementEvent.kind and keyframe.frame_index == 0
            for frame_index in find_frame_indices(keyframe.event)
        ]

    round_count = len(run.reader.get_event_headers(RefinementEvent))
    return run.get_or_compute(("cat stops", phase, include_merges), round_count, find_playheads)
