"""Writing of a sweep directory, in an order that leaves only complete runs after a kill."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from absrl.errors import InputError, make_unwritable_error
from absrl.experiments.csv_format import Row, format_csv
from absrl.experiments.plan import SweepPlan
from absrl.experiments.schema import (
    EPISODES_SUFFIX,
    FAILURE_SUFFIX,
    LOCK_FILE,
    MANIFEST_FILE,
    MAPS_SUFFIX,
    OUTCOME_SUFFIX,
    RESULTS_FILE,
    RUNS_DIRECTORY,
    Manifest,
    StoredOutcome,
    SweepRun,
    get_abstraction_path,
    get_run_path,
)
from absrl.experiments.storage.reader import SweepReader, is_sweep_directory, read_manifest
from absrl.experiments.worker import FailedRun, RunOutcome
from absrl.record.format import Summary
from absrl.record.writer import require_empty_directory, write_atomically

SUMMARY_COLUMNS = [name for name in Summary.model_fields if name not in ("seconds", "greedy_path")]
"""The scalar fields of a summary, each of which is a column of results.csv."""
MISMATCH_DESCRIPTIONS = {
    "format": "made by an earlier absrl, with another rule for what is solved",
    "version": "made by another version of absrl",
    "worlds": "with other worlds, or a maze that has changed since",
    "seeds": "with another number of seeds",
    "first_seed": "with other seeds",
    "groups": "with other methods or settings, or with code or a start that has changed since",
}
"""By field of the manifest, the description of a stored sweep that differs in that field."""
LOCK_TIMEOUT_SECONDS = 1.0
LOCK_RETRY_SECONDS = 0.02


@contextmanager
def acquire_sweep_directory(sweep_directory: Path, plan: SweepPlan) -> Iterator[None]:
    """Lock `sweep_directory`, and write the manifest, mazes and abstractions of `plan` to it.

    Raises:
        InputError: If the directory is locked or unwritable, or contains anything other than a
            previous start of the same sweep.
    """
    _validate_directory(sweep_directory, plan.manifest)
    try:
        sweep_directory.mkdir(parents=True, exist_ok=True)
        lock_file = (sweep_directory / LOCK_FILE).open("a")
    except OSError as error:
        raise make_unwritable_error(sweep_directory, error) from None
    with lock_file:
        _acquire_lock(lock_file, sweep_directory)
        # Another sweep may have used the directory since the first validation.
        _validate_directory(sweep_directory, plan.manifest)
        (sweep_directory / RUNS_DIRECTORY).mkdir(exist_ok=True)
        for world_index, maze_text in enumerate(plan.maze_texts):
            if maze_text is not None:
                path = plan.manifest.get_maze_path(sweep_directory, world_index)
                path.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(path, maze_text)
        for source, warm_start in plan.warm_starts.items():
            if source.abstraction and warm_start.abstraction_text is not None:
                path = get_abstraction_path(sweep_directory, source.abstraction)
                path.parent.mkdir(exist_ok=True)
                write_atomically(path, warm_start.abstraction_text)
        manifest_text = plan.manifest.model_dump_json(indent=1) + "\n"
        write_atomically(sweep_directory / MANIFEST_FILE, manifest_text)
        yield


def _validate_directory(sweep_directory: Path, manifest: Manifest) -> None:
    """Raise InputError unless the directory is unused or contains the sweep of `manifest`."""
    if is_sweep_directory(sweep_directory):
        stored, expected = read_manifest(sweep_directory).get_identity(), manifest.get_identity()
        for key, description in MISMATCH_DESCRIPTIONS.items():
            if stored[key] != expected[key]:
                raise InputError(
                    f"{sweep_directory} holds a different sweep, {description}. Give --out a new "
                    "or empty directory."
                )
    # A lock file without a manifest is left by a sweep that was killed during setup.
    elif not (sweep_directory / LOCK_FILE).is_file():
        require_empty_directory(sweep_directory)


def _acquire_lock(lock_file: IO[str], sweep_directory: Path) -> None:
    """Take an exclusive lock that ends with this process.

    A reader briefly holds a shared lock, so the attempt is repeated for `LOCK_TIMEOUT_SECONDS`.
    """
    deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
    while True:
        try:
            return fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() > deadline:
                raise InputError(
                    f"a sweep is running in {sweep_directory} now. Wait for it, or give --out "
                    "another directory."
                ) from None
            time.sleep(LOCK_RETRY_SECONDS)
        except OSError:
            return None  # Some network file systems do not support locks.


def find_missing_runs(sweep: SweepReader) -> list[SweepRun]:
    """Return the runs that have not finished, have corrupt files, or lack the maps they need."""
    runs_needing_maps = sweep.manifest.find_runs_needing_maps()
    return [
        run
        for run in sweep.runs
        if (summary := sweep.summaries.get(run.index)) is None
        or len(sweep.read_episodes(run.index)) != summary.episodes
        or (
            run.index in runs_needing_maps
            and not get_run_path(sweep.directory, run.index, MAPS_SUFFIX).exists()
        )
    ]


def save_run_outcome(sweep: SweepReader, outcome: RunOutcome) -> None:
    """Write the files of a run, and update `sweep.summaries` and `sweep.failures`."""
    directory, run_index = sweep.directory, outcome.run_index
    failure_path = get_run_path(directory, run_index, FAILURE_SUFFIX)
    if isinstance(outcome, FailedRun):
        write_atomically(failure_path, f"{outcome.reason}\n{outcome.traceback}")
        sweep.failures[run_index] = outcome.reason
        return

    # The outcome file marks the arrays as complete, so it must not exist while they are written.
    outcome_path = get_run_path(directory, run_index, OUTCOME_SUFFIX)
    outcome_path.unlink(missing_ok=True)
    get_run_path(directory, run_index, EPISODES_SUFFIX).write_bytes(outcome.episodes_npz)
    if outcome.maps_npz is not None:
        get_run_path(directory, run_index, MAPS_SUFFIX).write_bytes(outcome.maps_npz)
    stored_outcome = StoredOutcome(
        settings=sweep.manifest.groups[sweep.runs[run_index].group_index].settings,
        summary=outcome.summary,
        explored_to_solve=outcome.explored_to_solve,
    )
    write_atomically(outcome_path, stored_outcome.model_dump_json() + "\n")
    failure_path.unlink(missing_ok=True)
    sweep.summaries[run_index] = outcome.summary
    sweep.failures.pop(run_index, None)


def write_results(sweep: SweepReader) -> None:
    """Replace results.csv with a row for each run that has finished or failed."""
    text = format_csv(build_result_rows(sweep), _list_result_columns(sweep))
    write_atomically(sweep.directory / RESULTS_FILE, text)


def build_result_rows(sweep: SweepReader) -> list[Row]:
    """Return the rows of results.csv in order of run index. All have the same keys."""
    run_indices = sorted(sweep.summaries.keys() | sweep.failures.keys())
    rows = [_build_result_row(sweep, sweep.runs[run_index]) for run_index in run_indices]
    empty_row = dict.fromkeys([*_list_result_columns(sweep), *(key for row in rows for key in row)])
    return [empty_row | row for row in rows]


def _list_result_columns(sweep: SweepReader) -> list[str]:
    """Return the columns that precede the durations of the stages, possibly with duplicates."""
    varied = [_get_column_name(key) for group in sweep.manifest.groups for key in group.varied]
    return ["run", "world", "method", "preset", *varied, *SUMMARY_COLUMNS, "error", "seconds"]


def _build_result_row(sweep: SweepReader, run: SweepRun) -> Row:
    group = sweep.manifest.groups[run.group_index]
    row: Row = {"run": run.index, "method": group.method, "preset": group.preset, "seed": run.seed}
    if summary := sweep.summaries.get(run.index):
        row |= summary.model_dump(include=set(SUMMARY_COLUMNS))
        row["seconds"] = round(sum(summary.seconds.values()), 4)
        row |= {f"seconds_{stage}": seconds for stage, seconds in summary.seconds.items()}
    else:
        row |= {"solved": False, "error": sweep.failures[run.index]}
    row["world"] = sweep.get_world(run.group_index).name
    return row | {_get_column_name(key): value for key, value in group.varied.items()}


def _get_column_name(setting: str) -> str:
    """Prefix `setting` with `set_` if a result has the same name, as `episodes` does."""
    is_result = setting in (*SUMMARY_COLUMNS, "run", "error") or setting.startswith("seconds")
    return f"set_{setting}" if is_result and setting != "preset" else setting
