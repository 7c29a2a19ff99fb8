"""Execution of the runs of a sweep that are missing from its directory."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

from absrl.experiments.batching import make_batches
from absrl.experiments.executors.dask_cluster import connect_to_scheduler, run_on_cluster
from absrl.experiments.executors.local import run_locally
from absrl.experiments.plan import SweepPlan
from absrl.experiments.storage.reader import SweepReader
from absrl.experiments.storage.writer import (
    acquire_sweep_directory,
    find_missing_runs,
    save_run_outcome,
    write_results,
)

MAX_RESULTS_TIME_FRACTION = 0.02
"""The fraction of the elapsed time that may be spent on rewriting results.csv."""


def run_sweep(
    plan: SweepPlan,
    sweep_directory: Path,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    on_progress: Callable[[int, SweepReader], None] = lambda remaining_count, sweep: None,
) -> SweepReader:
    """Start or resume the sweep in `sweep_directory`, and return a reader of the result.

    Args:
        workers: The number of local processes. None uses every core, and 1 uses this process.
        scheduler: The address of a Dask scheduler to run on instead.
        on_progress: Called with the number of remaining runs, at the start and after each batch.
    """
    with ExitStack() as stack:
        client = stack.enter_context(connect_to_scheduler(scheduler)) if scheduler else None
        stack.enter_context(acquire_sweep_directory(sweep_directory, plan))
        sweep = SweepReader(sweep_directory)
        stack.callback(write_results, sweep)
        missing_runs = find_missing_runs(sweep)
        sweep.failures.clear()
        on_progress(len(missing_runs), sweep)

        if batches := make_batches(plan, missing_runs):
            results = run_on_cluster(client, batches) if client else run_locally(batches, workers)
            remaining_count, next_write_time = len(missing_runs), 0.0
            for outcomes in stack.enter_context(closing(results)):
                for outcome in outcomes:
                    save_run_outcome(sweep, outcome)
                remaining_count -= len(outcomes)
                on_progress(remaining_count, sweep)
                if (start_time := time.monotonic()) > next_write_time:
                    write_results(sweep)
                    write_seconds = time.monotonic() - start_time
                    next_write_time = start_time + write_seconds / MAX_RESULTS_TIME_FRACTION
    return SweepReader(sweep_directory)
