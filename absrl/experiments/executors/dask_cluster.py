"""Execution of batches on a Dask cluster. Mazes and results travel over its connections.

joblib's Dask backend is not used, because it waits forever for a task whose worker was killed.
"""

import logging
import pickle
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, override

lazy import cloudpickle
lazy import distributed

from absrl.errors import InputError
from absrl.experiments.batching import split_across_workers, split_batch
from absrl.experiments.worker import WORKER_KILLED_MESSAGE, Batch, FailedRun, RunOutcome, run_batch

CONNECT_TIMEOUT_SECONDS = 10
QUEUED_BATCHES_PER_THREAD = 4
MIN_QUEUE_SIZE = 256
"""The lower bound on the limit of submitted batches, which leaves work for workers that join."""


@dataclass(frozen=True)
class _DeferredBatch:
    """An object that runs `batch` when it is unpickled.

    Dask receives only the pickled bytes and `pickle.loads`. The scheduler therefore needs no
    absrl, and a worker without it raises ImportError inside the task. A worker that cannot
    deserialize the task itself would hang.
    """

    batch: Batch

    @override
    def __reduce__(self) -> tuple[Any, ...]:
        return run_batch, (self.batch,)


@contextmanager
def connect_to_scheduler(address: str) -> Iterator[Any]:
    """Yield a `distributed.Client`. Raise InputError if Dask is missing or `address` is down."""
    try:
        client_class = distributed.Client
    except ImportError:
        raise InputError("--scheduler needs Dask. Install it: pip install 'absrl[dask]'.") from None
    # The client would log a traceback for a lost scheduler, which absrl reports in one line.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    try:
        client = client_class(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask scheduler answers at {address} ({error}). Give its address, such as "
            "tcp://HOST:8786."
        ) from None
    with client:
        yield client


def run_on_cluster(client: Any, batches: list[Batch]) -> Generator[list[RunOutcome]]:
    """Run `batches` through the Dask `client`, and yield each one's outcomes when it finishes."""
    try:
        yield from _submit_batches(client, batches)
    except CancelledError, OSError:
        raise ConnectionError("the Dask scheduler no longer answers") from None
    except ImportError as error:
        package = (error.name or "absrl").partition(".")[0]
        raise InputError(
            f"a Dask worker cannot import {package} ({error}). Install it on every worker."
        ) from None


def _submit_batches(client: Any, batches: list[Batch]) -> Iterator[list[RunOutcome]]:
    """Keep the cluster's queue filled, and yield the outcomes of each batch that finishes.

    If a batch kills its worker, its jobs are resubmitted singly so that only the cause fails.
    """
    thread_count = sum(client.nthreads().values())
    queue_size = max(MIN_QUEUE_SIZE, QUEUED_BATCHES_PER_THREAD * thread_count)
    pending = deque(split_across_workers(batches, thread_count))
    batches_by_future: dict[Any, Batch] = {}
    completed_futures = distributed.as_completed(loop=client.loop)
    while pending or batches_by_future:
        if client.status != "running":
            raise CancelledError
        while pending and len(batches_by_future) < queue_size:
            payload = cloudpickle.dumps(_DeferredBatch(pending[0]))
            future = client.submit(pickle.loads, payload, pure=False)
            batches_by_future[future] = pending.popleft()
            completed_futures.add(future)
        future = next(completed_futures)
        batch = batches_by_future.pop(future)
        try:
            yield future.result()
        except distributed.KilledWorker:
            if len(batch.jobs) == 1:
                yield [FailedRun(batch.jobs[0].run_index, WORKER_KILLED_MESSAGE)]
            else:
                pending.extend(split_batch(batch, 1))
