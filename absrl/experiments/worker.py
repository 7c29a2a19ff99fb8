"""Execution of one batch of runs. A batch contains all its inputs, so no shared disk is needed."""

import io
import time
import traceback
from collections.abc import Hashable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, override

import numpy as np
from threadpoolctl import threadpool_limits

from absrl.errors import InputError
from absrl.experiments.schema import RunGroup, WorldEntry
from absrl.experiments.state_arrays import collect_map_arrays
from absrl.experiments.statistics import count_exploration_steps
from absrl.experiments.user_functions import (
    FunctionsByName,
    compute_code_digest,
    make_config_with_functions,
)
from absrl.record.format import Arrays, Summary
from absrl.training.config import WarmStart
from absrl.training.runner import describe_failure, execute_run
from absrl.training.warm_start import train_checkpoint
from absrl.worlds.base import World
from absrl.worlds.grid.world import create_grid_world
from absrl.worlds.map_formats.reader import parse_maze
from absrl.worlds.registry import open_world

WORKER_KILLED_MESSAGE = "The run's process was killed, perhaps for lack of memory."


class WorkerSetupError(InputError):
    """A worker's installation differs from the one that planned the sweep, which must stop."""


@dataclass(frozen=True)
class Job:
    """The inputs of one run, other than those that it shares with its batch."""

    run_index: int
    group: RunGroup
    seed: int
    needs_maps: bool
    warm_start: WarmStart
    pretraining_world: tuple[WorldEntry, str | None] | None
    """The world, with its maze text, on which the warm start's checkpoint is trained."""


@dataclass(frozen=True)
class Batch:
    """Runs on one world that may reuse each other's stage results."""

    version: str
    """The version of absrl that planned the sweep."""
    world: WorldEntry
    maze_text: str | None
    jobs: tuple[Job, ...]
    functions: FunctionsByName


@dataclass(frozen=True)
class FinishedRun:
    """The results of a run. The worker compresses the arrays, to spare the coordinating process."""

    run_index: int
    summary: Summary
    explored_to_solve: int
    """The exploration steps among `summary.steps_to_solve`."""
    episodes_npz: bytes
    maps_npz: bytes | None


@dataclass(frozen=True)
class FailedRun:
    """A run that raised an exception or whose process was killed. `reason` is a single line."""

    run_index: int
    reason: str
    traceback: str = ""


type RunOutcome = FinishedRun | FailedRun


class _LatestStageCache(dict[Hashable, Any]):
    """A cache that keeps only the latest result of each stage. A key starts with the stage's name.

    The jobs of a batch are ordered so that none needs an evicted result.
    """

    @override
    def __setitem__(self, key: Any, value: Any) -> None:
        stale_keys = [
            cached for cached in self if isinstance(cached, tuple) and cached[0] == key[0]
        ]
        for stale_key in stale_keys:
            del self[stale_key]
        super().__setitem__(key, value)


def run_batch(batch: Batch) -> list[RunOutcome]:
    """Run the jobs in order. An exception fails only its own job, except for `WorkerSetupError`."""
    if (installed_version := version("absrl")) != batch.version:
        raise WorkerSetupError(
            f"a worker has absrl {installed_version}. Install {batch.version} on each."
        )
    stage_cache = _LatestStageCache()
    outcomes: list[RunOutcome] = []
    for job in batch.jobs:
        try:
            outcomes.append(_run_job(batch, job, stage_cache))
        except WorkerSetupError:
            raise
        except Exception as error:
            reason = " ".join(describe_failure(error).split())
            outcomes.append(FailedRun(job.run_index, reason, traceback.format_exc()))
    return outcomes


def _load_world(entry: WorldEntry, maze_text: str | None) -> World:
    if maze_text is None:
        return open_world(entry.source or "", entry.options)
    return create_grid_world(parse_maze(maze_text, source=f"{entry.name}.txt"))


def _run_job(batch: Batch, job: Job, stage_cache: dict[Hashable, Any]) -> FinishedRun:
    start_time = time.perf_counter()
    group, warm_start = job.group, job.warm_start
    run_arguments = group.method, group.preset, job.seed, group.chosen
    try:
        # Each job loads its own world, because a Gymnasium environment may keep state across runs.
        world = _load_world(batch.world, batch.maze_text)
        config, hooks = make_config_with_functions(batch.functions, world.view, *run_arguments)
    except InputError as error:  # The same inputs were valid when the sweep was planned.
        raise WorkerSetupError(f"on a worker, {error}") from None
    if not group.given and compute_code_digest(config, hooks) != group.code_digest:
        raise WorkerSetupError(
            f"a worker's source code for {group.format_label()} differs from the code that the "
            "sweep started with. Give all workers the same file, and do not edit it until the "
            "sweep ends."
        )

    with ExitStack() as stack:
        # Floating-point sums must not depend on how many threads are available to a worker.
        stack.enter_context(threadpool_limits(1))
        if job.pretraining_world is not None:
            pretraining_world = _load_world(*job.pretraining_world)
            pretraining_config, _ = make_config_with_functions(
                batch.functions, pretraining_world.view, *run_arguments
            )
            checkpoint = train_checkpoint(pretraining_world, pretraining_config, warm_start.step)
            warm_start = replace(warm_start, checkpoint=checkpoint)
        # Only a recorded run keeps all the arrays that the maps need.
        run_directory = Path(stack.enter_context(TemporaryDirectory())) if job.needs_maps else None
        result = execute_run(
            world,
            config,
            run_directory,
            warm_start=warm_start,
            start_time=start_time,
            stage_cache=stage_cache if group.origin is None else None,
            **hooks,
        )

    episode_columns = {name: result.episodes[name] for name in result.episodes.dtype.names or ()}
    steps_to_solve = result.summary.steps_to_solve or 0
    return FinishedRun(
        run_index=job.run_index,
        summary=result.summary.model_copy(update={"greedy_path": None}),
        explored_to_solve=count_exploration_steps(result.episodes, steps_to_solve),
        episodes_npz=_encode_npz(episode_columns),
        maps_npz=_encode_npz(collect_map_arrays(result)) if job.needs_maps else None,
    )


def _encode_npz(arrays: Arrays) -> bytes:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()
