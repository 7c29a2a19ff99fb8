"""Execution of batches on this machine's cores, through joblib."""

import os
import signal
import threading
import time
import warnings
from collections.abc import Generator
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing

import joblib

from absrl.experiments.batching import split_across_workers, split_batch
from absrl.experiments.worker import WORKER_KILLED_MESSAGE, Batch, FailedRun, RunOutcome, run_batch

QUEUED_BATCHES_PER_WORKER = 2
PARENT_POLL_SECONDS = 0.2


def run_locally(batches: list[Batch], worker_count: int | None) -> Generator[list[RunOutcome]]:
    """Run `batches`, and yield each one's outcomes when it finishes.

    Args:
        worker_count: The number of processes. None uses every core, and 1 uses this process.
    """
    worker_count = worker_count or joblib.cpu_count()
    pending = dict(enumerate(split_across_workers(batches, worker_count)))
    # Use at least two workers if allowed, so that a run that kills its process spares this one.
    worker_count = min(worker_count, max(2, len(pending)))
    while pending:
        try:
            yield from _run_in_pool(pending, worker_count)
        except BrokenProcessPool:
            # A killed worker breaks the whole pool. Every run that may have been in progress is
            # retried alone, so that only the cause fails.
            for key in list(pending)[: (QUEUED_BATCHES_PER_WORKER + 1) * worker_count]:
                for single_job_batch in split_batch(pending.pop(key), 1):
                    try:
                        yield from _run_in_pool({key: single_job_batch}, worker_count)
                    except BrokenProcessPool:
                        yield [FailedRun(single_job_batch.jobs[0].run_index, WORKER_KILLED_MESSAGE)]


def _run_in_pool(pending: dict[int, Batch], worker_count: int) -> Generator[list[RunOutcome]]:
    """Yield the outcomes of each batch that finishes, and remove the batch from `pending`."""
    # joblib reuses workers that have the same arguments, and those may have imported a module that
    # was edited since. The timestamp forces new workers.
    with joblib.parallel_config(
        "loky",
        inner_max_num_threads=1,
        initializer=_initialize_worker,
        initargs=(os.getpid(), time.time_ns()),
    ):
        parallel = joblib.Parallel(
            worker_count,
            return_as="generator_unordered",
            batch_size=1,
            pre_dispatch=QUEUED_BATCHES_PER_WORKER * worker_count,
        )
        results = parallel([joblib.delayed(_run_keyed_batch)(*item) for item in pending.items()])
    with warnings.catch_warnings(), closing(results):
        # joblib warns of tasks that remain after Ctrl-C, and of restarting a worker that has grown.
        warnings.filterwarnings("ignore", module="joblib")
        for key, outcomes in results:
            del pending[key]
            yield outcomes


def _run_keyed_batch(key: int, batch: Batch) -> tuple[int, list[RunOutcome]]:
    return key, run_batch(batch)


def _initialize_worker(parent_pid: int, _timestamp: int) -> None:
    """Make this process ignore Ctrl-C, and exit when its parent does, even by SIGKILL."""

    def exit_when_orphaned() -> None:
        while os.getppid() == parent_pid:
            time.sleep(PARENT_POLL_SECONDS)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_when_orphaned, daemon=True).start()
