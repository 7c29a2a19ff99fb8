"""Reading of a sweep directory that may be in use, incomplete or corrupt. No code is executed."""

import contextlib
import fcntl
import functools
import json
import os
import re
from importlib.metadata import version
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from absrl.errors import InputError
from absrl.experiments.learning_curves import Axis, LearningCurve, Metric, compute_mean_curve
from absrl.experiments.schema import (
    EPISODES_SUFFIX,
    FAILURE_SUFFIX,
    FORMAT_VERSION,
    LOCK_FILE,
    MANIFEST_FILE,
    MAPS_SUFFIX,
    OUTCOME_SUFFIX,
    RESULTS_FILE,
    RUNS_DIRECTORY,
    Manifest,
    StoredOutcome,
    SweepRun,
    WarmStartSource,
    WorldEntry,
    compute_digest,
    compute_run_digest,
    get_abstraction_path,
    get_run_path,
)
from absrl.experiments.statistics import GroupStatistics, compute_group_statistics
from absrl.record.format import EPISODE_DTYPE, Arrays, Summary
from absrl.record.reader import READ_ERRORS
from absrl.training.request import RunRequest
from absrl.worlds.registry import BUILT_IN, GYM_PREFIX

type SweepStatus = Literal["running", "finished", "stopped"]

RUN_FILE_PATTERN = re.compile(
    rf"([0-9]{{6}})({re.escape(OUTCOME_SUFFIX)}|{re.escape(FAILURE_SUFFIX)})"
)
"""Matches the file that marks the end of a run. The groups are the run's index and the suffix."""


def is_sweep_directory(directory: Path) -> bool:
    """Return whether `directory` has a manifest. An inaccessible path does not raise an error."""
    return os.path.isfile(directory / MANIFEST_FILE)  # noqa: PTH113


class SweepReader:
    """The runs of a sweep directory that had ended at the last call of `poll_runs`."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.manifest = read_manifest(directory)
        self.runs = self.manifest.list_runs()
        self.summaries: dict[int, Summary] = {}
        """The summaries of the finished runs, by run index."""
        self.failures: dict[int, str] = {}
        """The error messages of the failed runs, by run index."""
        self.status: SweepStatus = "running"
        self.corruption_error: str | None = None
        """A message about the first unreadable file. The other files remain available."""
        self._exploration_steps: dict[int, int | None] = {}
        # The caches are keyed by the indices of the finished runs, so polling invalidates nothing.
        self._cached_curve = functools.lru_cache(maxsize=256)(self._average_runs)
        self._cached_statistics = functools.lru_cache(maxsize=4096)(self._aggregate_runs)
        self._cached_episodes = functools.lru_cache(maxsize=2)(self._read_complete_episodes)
        self.poll_runs()

    @property
    def is_legacy_format(self) -> bool:
        """Whether absrl 0.1.0 wrote the sweep, with its different criterion for a solved run."""
        return self.manifest.format == 1

    @property
    def is_reproducible(self) -> bool:
        """Whether the installed absrl computes the same runs from the same seeds."""
        return self.manifest.format == FORMAT_VERSION and self.manifest.version == version("absrl")

    @property
    def recovery_hint(self) -> str:
        """A sentence that tells the user how to obtain missing or corrupt runs."""
        if self.is_reproducible:
            return "Start the sweep again to finish it."
        return f"Only absrl {self.manifest.version}, which made it, can finish it."

    def poll_runs(self) -> bool:
        """Read the runs that ended since the last call, and return whether anything changed."""
        previous_state = (len(self.summaries), self.failures.keys(), self.status)
        # The lock is tested first, so that the listing has all files of a sweep that has ended.
        is_running = self._is_locked()
        paths = (self.directory / RUNS_DIRECTORY).glob("*")
        matches = [match for path in paths if (match := RUN_FILE_PATTERN.fullmatch(path.name))]
        failures = {}
        for run_index, suffix in sorted((int(match[1]), match[2]) for match in matches):
            if run_index in self.summaries or run_index >= len(self.runs):
                continue
            path = get_run_path(self.directory, run_index, suffix)
            try:
                if suffix == FAILURE_SUFFIX:
                    failures[run_index] = path.read_text("utf-8", "replace").partition("\n")[0]
                else:
                    outcome = StoredOutcome.model_validate_json(path.read_bytes())
                    self._exploration_steps[run_index] = outcome.explored_to_solve
                    self.summaries[run_index] = outcome.summary
            except FileNotFoundError:
                continue  # The run is being retried.
            except READ_ERRORS:
                self._record_corruption(path)
        self.failures = {
            run_index: reason
            for run_index, reason in failures.items()
            if run_index not in self.summaries
        }
        is_complete = len(self.summaries) + len(self.failures) == len(self.runs)
        self.status = "running" if is_running else "finished" if is_complete else "stopped"
        return previous_state != (len(self.summaries), self.failures.keys(), self.status)

    def get_world(self, group_index: int) -> WorldEntry:
        return self.manifest.worlds[self.manifest.groups[group_index].world]

    def get_maze_path(self, group_index: int) -> Path:
        """Return the sweep's copy of the group's maze. Raise InputError if it was modified."""
        return self._verify_maze(self.manifest.groups[group_index].world)

    def list_finished_runs(self, group_index: int) -> tuple[int, ...]:
        """Return the indices of the group's runs that have a summary."""
        runs = self.manifest.list_group_runs(group_index)
        return tuple(run.index for run in runs if run.index in self.summaries)

    def read_episodes(self, run_index: int) -> NDArray[np.void]:
        """Return a finished run's episodes, with the columns of episodes.csv.

        If the file is unreadable, the array is empty and `corruption_error` is set.
        """
        path = get_run_path(self.directory, run_index, EPISODES_SUFFIX)
        try:
            with np.load(path, allow_pickle=False) as columns:
                episodes = np.zeros(len(columns["episode"]), EPISODE_DTYPE)
                for name in EPISODE_DTYPE.names or ():
                    episodes[name] = columns[name]
                return episodes
        except READ_ERRORS:
            self._record_corruption(path)
            return np.zeros(0, EPISODE_DTYPE)

    def read_maps(self, group_index: int) -> Arrays:
        """Return the per-state arrays of the group's first run, if a map figure required them."""
        path = get_run_path(self.directory, group_index * self.manifest.seeds, MAPS_SUFFIX)
        try:
            with np.load(path, allow_pickle=False) as archive:
                return dict(archive)
        except FileNotFoundError:
            return {}
        except READ_ERRORS:
            self._record_corruption(path)
            return {}

    def compute_statistics(self, group_index: int) -> GroupStatistics | None:
        """Return the statistics of the group's runs, or None if none has finished or failed."""
        runs = self.manifest.list_group_runs(group_index)
        failed_count = sum(run.index in self.failures for run in runs)
        run_indices = self.list_finished_runs(group_index)
        if not run_indices and not failed_count:
            return None
        return self._cached_statistics(run_indices, failed_count)

    def compute_curve(
        self,
        group_index: int,
        metric: Metric,
        axis: Axis,
        *,
        point_count: int = 200,
        smoothing_window: int = 10,
        log_spacing: bool = False,
    ) -> LearningCurve | None:
        """Return the result of `compute_mean_curve` for the group's finished runs."""
        run_indices = self.list_finished_runs(group_index)
        return self._cached_curve(
            run_indices, metric, axis, point_count, smoothing_window, log_spacing
        )

    def list_imported_modules(self, run: SweepRun) -> list[str]:
        """Return the names of the user's modules that reproducing `run` would import."""
        group = self.manifest.groups[run.group_index]
        start_from = None
        if group.origin and group.origin.world is not None:
            start_from = self.manifest.worlds[group.origin.world].source
        request = RunRequest(
            self.get_world(run.group_index).source or "",
            method=group.method,
            settings=group.chosen,
            start_from=start_from,
        )
        return request.list_user_modules()

    def build_run_request(self, run: SweepRun, *, allow_import: bool = False) -> RunRequest:
        """Return the request with which `absrl run` reproduces `run`, with a full record.

        Raises:
            InputError: If the run cannot be reproduced, or if that would import one of the user's
                modules and `allow_import` is false.
        """
        group = self.manifest.groups[run.group_index]
        consequence = "Its summary and episodes are all there is."
        if not self.is_reproducible:
            raise InputError(
                f"absrl {self.manifest.version} made this run, and this version would compute "
                f"another from its seed. {consequence}"
            )
        if group.given:
            raise InputError(f"{group.given[0]} was given from Python, not by name. {consequence}")
        if (modules := self.list_imported_modules(run)) and not allow_import:
            raise InputError(
                f"computing this run again would import the Python module {modules[0]}. If you "
                "trust it, name it in absrl run."
            )

        source, abstraction = group.origin or WarmStartSource(), None
        expected_digest = source.run_digest or ""
        if source.run is not None and compute_run_digest(Path(source.run)) != expected_digest:
            raise InputError(
                f"this run started from {source.run}, which is missing or has changed. "
                f"{consequence}"
            )
        if source.abstraction:
            path = get_abstraction_path(self.directory, source.abstraction)
            abstraction = str(_verify_file(path, source.abstraction, "abstraction"))
        return RunRequest(
            self._get_world_source(group.world),
            self.get_world(run.group_index).options,
            group.method,
            group.preset,
            run.seed,
            group.chosen,
            start_from=source.run if source.world is None else self._get_world_source(source.world),
            at=source.at,
            abstraction=abstraction,
        )

    def _verify_maze(self, world_index: int) -> Path:
        """Return the path of the sweep's copy of a maze, after checking its digest."""
        path = self.manifest.get_maze_path(self.directory, world_index)
        return _verify_file(path, self.manifest.worlds[world_index].maze_digest, "maze")

    def _get_world_source(self, world_index: int) -> str:
        """Return the WORLD argument that opens a world. A path in the manifest is rejected."""
        if (source := self.manifest.worlds[world_index].source) is None:
            return str(self._verify_maze(world_index))
        if source in BUILT_IN or source.startswith(GYM_PREFIX):
            return source
        raise InputError(f"{self.directory / MANIFEST_FILE} names an unknown world, {source!r}.")

    def _aggregate_runs(self, run_indices: tuple[int, ...], failed_count: int) -> GroupStatistics:
        summaries = [self.summaries[run_index] for run_index in run_indices]
        exploration_steps = [self._exploration_steps.get(run_index) for run_index in run_indices]
        return compute_group_statistics(summaries, failed_count, exploration_steps)

    def _average_runs(
        self,
        run_indices: tuple[int, ...],
        metric: Metric,
        axis: Axis,
        point_count: int,
        smoothing_window: int,
        log_spacing: bool,
    ) -> LearningCurve | None:
        return compute_mean_curve(
            self._cached_episodes(run_indices),
            metric,
            axis,
            point_count=point_count,
            smoothing_window=smoothing_window,
            log_spacing=log_spacing,
        )

    def _read_complete_episodes(self, run_indices: tuple[int, ...]) -> list[NDArray[np.void]]:
        """Read each run's episodes, omitting a last one that the end of the run truncated."""
        return [
            self.read_episodes(index)[: -1 if self._is_last_episode_truncated(index) else None]
            for index in run_indices
        ]

    def _is_last_episode_truncated(self, run_index: int) -> bool:
        summary = self.summaries[run_index]
        group = self.manifest.groups[self.runs[run_index].group_index]
        # Format 1 does not store `cut_off`.
        return summary.cut_off or (
            self.is_legacy_format and summary.steps_total == group.settings.get("step_limit")
        )

    def _is_locked(self) -> bool:
        try:
            with (self.directory / LOCK_FILE).open("rb") as lock_file:
                fcntl.flock(lock_file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def _record_corruption(self, path: Path) -> None:
        if self.corruption_error is None:
            self.corruption_error = f"{path.relative_to(self.directory)} is damaged or missing."


def _verify_file(path: Path, expected_digest: str | None, description: str) -> Path:
    """Return the resolved `path`, or raise InputError unless its content has `expected_digest`."""
    with contextlib.suppress(OSError):
        if path.is_file() and compute_digest(path.read_bytes()) == expected_digest:
            return path.resolve()
    raise InputError(
        f"{path} is not the {description} that was run. Start the sweep again to restore it."
    )


def read_manifest(sweep_directory: Path) -> Manifest:
    """Read sweep.json. Raise InputError if it is missing, corrupt or in a newer format."""
    if not is_sweep_directory(sweep_directory):
        raise InputError(
            f"{sweep_directory} is not a sweep: it has no {MANIFEST_FILE}. Give the directory that "
            "`absrl sweep` wrote."
        )
    path = sweep_directory / MANIFEST_FILE
    try:
        content = json.loads(path.read_bytes())
        if content["format"] <= FORMAT_VERSION:
            return Manifest.model_validate(content)
    except READ_ERRORS:
        raise InputError(
            f"{path} is damaged, so the sweep cannot be opened. Its {RESULTS_FILE} is plain CSV."
        ) from None
    raise InputError(
        f"{sweep_directory} was written by a newer absrl (format {content['format']}; this one "
        f"reads up to {FORMAT_VERSION}). Upgrade absrl to open it. Its {RESULTS_FILE} is plain CSV."
    )
