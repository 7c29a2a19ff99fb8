"""Incremental reading of a run directory that may be unfinished or corrupt. No code is executed."""

import bisect
import fcntl
import functools
import json
import os
import zipfile
import zlib
from collections import defaultdict
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from absrl.errors import InputError
from absrl.record.events import (
    ClockEvent,
    ErrorEvent,
    FinalPolicyEvent,
    TrajectoryEvent,
    VisitedStatesEvent,
)
from absrl.record.format import (
    EPISODE_DTYPE,
    EPISODES_FILE,
    EVENTS_FILE,
    FORMAT_VERSION,
    HEADER_FILE,
    SUMMARY_FILE,
    EpisodeTable,
    EventHeader,
    RunHeader,
    Summary,
    get_arrays_path,
)
from absrl.record.schema import Arrays, Event
from absrl.record.world_spec_codec import decode_world_spec
from absrl.worlds.base import WorldSpec

type RunStatus = Literal["running", "finished", "failed", "killed"]

READ_ERRORS = (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error)
"""The exceptions that reading a missing, truncated or malformed file can raise."""
EVENT_CACHE_SIZE = 32


def is_run_directory(path: Path) -> bool:
    """Return whether `path` contains run.json; False if `path` is inaccessible."""
    return os.path.isfile(path / HEADER_FILE)  # noqa: PTH113  Path.is_file can raise.


def get_axis_sizes(spec: WorldSpec | None) -> dict[str, int]:
    """Return the lengths that a world fixes for the event axes action, variable and state."""
    if spec is None:
        return {}
    sizes = {"action": len(spec.actions), "variable": len(spec.variables)}
    return sizes if spec.state_count is None else sizes | {"state": spec.state_count}


class RunReader:
    """The part of a run directory that has been written. `poll_files` reads what is appended."""

    def __init__(self, run_directory: Path) -> None:
        self.run_directory = run_directory
        self.header = _read_header(run_directory)
        self.view: WorldSpec | None = None
        """None until the "world" event has been read."""
        self.events: list[EventHeader] = []
        self.step_count = 0
        """The step up to which episodes and trajectories are complete."""
        self.summary: Summary | None = None
        self.status: RunStatus = "running"
        self.corruption_error: str | None = None
        """The message for the first data that could not be read. Other data stays available."""
        self._headers_by_kind: dict[str, list[EventHeader]] = defaultdict(list)
        self._visited_batches: list[NDArray[np.int32]] = []
        self._visited_features: NDArray[np.int32] | None = None
        self._episode_table = EpisodeTable()
        self._file_offsets = {EVENTS_FILE: 0, EPISODES_FILE: 0}
        self._load_cached_arrays = functools.lru_cache(EVENT_CACHE_SIZE)(self._load_arrays)
        self._parse_cached_event = functools.lru_cache(EVENT_CACHE_SIZE)(self._parse_event)
        self.poll_files()

    @property
    def episodes(self) -> NDArray[np.void]:
        return self._episode_table.rows

    @property
    def error_message(self) -> str | None:
        """The message to show if the run failed, was killed or is corrupt."""
        if error := self.read_latest_event(ErrorEvent):
            return error.message
        if self.status == "killed" and self.corruption_error is None:
            # Episodes are written before the event that advances step_count.
            step_count = int(self.episodes["total_steps"].max(initial=self.step_count))
            return f"The run stops short after {step_count:,} steps: its worker was killed."
        return self.corruption_error

    @property
    def coordinates(self) -> NDArray[np.int32] | None:
        """The variables of each state that the world enumerates, or else of each visited state."""
        if self.view is None:
            return None
        if self.view.coordinates is not None:
            return self.view.coordinates
        batches = self._visited_batches
        if new_headers := self.get_event_headers(VisitedStatesEvent)[len(batches) :]:
            for header in new_headers:
                if (event := self.read_event(VisitedStatesEvent, header)) is None:
                    break  # Later states would get the wrong indices.
                batches.append(event.points)
            self._visited_features = np.concatenate(batches) if batches else None
        return self._visited_features

    def get_event_headers(self, event_type: type[Event]) -> list[EventHeader]:
        """Return the headers of all events of `event_type`, in order. The list is not a copy."""
        return self._headers_by_kind[event_type.kind]

    def find_latest_header(
        self, event_type: type[Event], step: int | None = None
    ) -> EventHeader | None:
        """Return the header of the last event of `event_type`, at or before `step` if given."""
        headers = self.get_event_headers(event_type)
        end = len(headers)
        if step is not None:
            end = bisect.bisect(headers, step, key=lambda header: header.step)
        return headers[end - 1] if end else None

    def read_event[EventType: Event](
        self, event_type: type[EventType], header: EventHeader | None
    ) -> EventType | None:
        """Return the validated event of `header`, or None if `header` is None.

        A corrupt event also gives None, and sets `corruption_error`.
        """
        return None if header is None else self._parse_cached_event(event_type, header.index)

    def read_latest_event[EventType: Event](
        self, event_type: type[EventType], step: int | None = None
    ) -> EventType | None:
        """Return the last event of `event_type`, at or before `step` if given, or None."""
        return self.read_event(event_type, self.find_latest_header(event_type, step))

    def read_arrays(self, header: EventHeader | None) -> Arrays:
        """Return an event's arrays without validation; empty if it has none or they are corrupt."""
        if header is None or header.arrays_file_index is None:
            return {}
        return self._load_cached_arrays(header.arrays_file_index)

    def poll_files(self) -> bool:
        """Read what was appended since the last call, and return whether anything changed."""
        if self.status != "running":
            return False
        # Checked before reading, so that all data from a writer that has exited is read below.
        is_writer_alive = self._is_writer_alive()
        has_summary = (self.run_directory / SUMMARY_FILE).exists()
        previous_counts = (len(self.events), len(self.episodes))
        self._read_new_events()
        self._read_new_episodes()
        if has_summary:
            self._read_summary()
        elif self.find_latest_header(ErrorEvent):
            self.status = "failed"
        elif not is_writer_alive:
            self.status = "killed"
        return self.status != "running" or previous_counts != (len(self.events), len(self.episodes))

    def _is_writer_alive(self) -> bool:
        """Return whether events.jsonl is locked; True if the file system has no locks."""
        try:
            with (self.run_directory / EVENTS_FILE).open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return not isinstance(error, FileNotFoundError | PermissionError)
        return False

    def _read_new_lines(self, file_name: str) -> list[bytes]:
        """Return the lines appended since the last call, except an unterminated last line."""
        try:
            with (self.run_directory / file_name).open("rb") as file:
                file.seek(self._file_offsets[file_name])
                complete_lines, newline, _ = file.read().rpartition(b"\n")
        except OSError as error:
            self._record_corruption(file_name, error.strerror or "it cannot be read")
            return []
        self._file_offsets[file_name] += len(complete_lines) + len(newline)
        return complete_lines.splitlines()

    def _read_new_events(self) -> None:
        for line in self._read_new_lines(EVENTS_FILE):
            try:
                fields = json.loads(line)
                file_index = None if fields.get("arrays") is None else int(fields["arrays"])
                kind, step, data = str(fields["kind"]), int(fields["step"]), dict(fields["data"])
                header = EventHeader(len(self.events), kind, step, data, file_index)
                if kind == "world":
                    self.view = decode_world_spec(data, self.read_arrays(header))
            except (*READ_ERRORS, AttributeError):
                self._record_corruption(EVENTS_FILE, f"event {len(self.events) + 1} cannot be read")
                continue
            self.events.append(header)
            self._headers_by_kind[kind].append(header)
            if kind in (TrajectoryEvent.kind, ClockEvent.kind):
                self.step_count = max(self.step_count, step)

    def _read_new_episodes(self) -> None:
        lines = [line for line in self._read_new_lines(EPISODES_FILE) if line[:1].isdigit()]
        # A batch that fails is bisected, to skip malformed lines without parsing each separately.
        batches = [lines] if lines else []
        while batches:
            batch = batches.pop()
            try:
                self._episode_table.extend(np.loadtxt(batch, EPISODE_DTYPE, delimiter=",", ndmin=1))
            except ValueError:
                self._record_corruption(EPISODES_FILE, "some rows cannot be read")
                if middle := len(batch) // 2:
                    batches += [batch[middle:], batch[:middle]]

    def _read_summary(self) -> None:
        """Mark the run as finished, read summary.json, and check the other files for truncation."""
        self.status = "finished"
        try:
            content = (self.run_directory / SUMMARY_FILE).read_bytes()
            self.summary = Summary.model_validate_json(content)
        except READ_ERRORS:
            self._record_corruption(SUMMARY_FILE, "it cannot be read")
            return
        if len(self.episodes) < self.summary.episodes:
            self._record_corruption(EPISODES_FILE, "it is cut off")
        if self.find_latest_header(FinalPolicyEvent) is None:
            self._record_corruption(EVENTS_FILE, "it is cut off")

    def _parse_event(self, event_type: type[Event], index: int) -> Any:
        """Return `events[index]` as an `event_type`, or None if it is corrupt."""
        header = self.events[index]
        arrays = self.read_arrays(header)
        if header.arrays_file_index is not None and not arrays:
            return None
        try:
            return event_type.from_parts(header.data, arrays, get_axis_sizes(self.view))
        except ValueError:
            self._record_corruption(EVENTS_FILE, f"event {index + 1} is no {event_type.kind} event")
            return None

    def _load_arrays(self, file_index: int) -> Arrays:
        """Return the content of an arrays file; empty if it is missing or corrupt."""
        path = get_arrays_path(self.run_directory, file_index)
        try:
            with np.load(path, allow_pickle=False) as archive:
                return dict(archive)
        except READ_ERRORS:
            self._record_corruption(f"{path.parent.name}/{path.name}", "it is missing or cut off")
            return {}

    def _record_corruption(self, file_name: str, reason: str) -> None:
        """Set `corruption_error`, unless it is already set."""
        self.corruption_error = self.corruption_error or f"{file_name} is damaged: {reason}."


def _read_header(run_directory: Path) -> RunHeader:
    """Read run.json. Raise InputError if it is missing, corrupt or of a newer format."""
    if not is_run_directory(run_directory):
        raise InputError(
            f"{run_directory} is not a run: it has no {HEADER_FILE}. Give a run directory."
        )
    try:
        fields = json.loads((run_directory / HEADER_FILE).read_bytes())
        if fields["format"] <= FORMAT_VERSION:
            return RunHeader.model_validate(fields)
    except READ_ERRORS:
        raise InputError(
            f"{run_directory / HEADER_FILE} is damaged, so the run cannot be opened. Its "
            f"{EPISODES_FILE} is plain CSV."
        ) from None
    raise InputError(
        f"{run_directory} was written by a newer absrl (format {fields['format']}; this one reads "
        f"up to {FORMAT_VERSION}). Upgrade absrl to open it. Its {EPISODES_FILE} is plain CSV."
    )
