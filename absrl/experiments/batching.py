"""Grouping of runs into batches, so that a stage which several runs share is computed once."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import replace

from pydantic import BaseModel

from absrl.experiments.plan import SweepPlan
from absrl.experiments.schema import SweepRun
from absrl.experiments.worker import Batch, Job
from absrl.methods import find_method
from absrl.topology.settings import EmbedSettings, ExploreSettings
from absrl.training.config import WarmStart


def make_batches(plan: SweepPlan, runs: Iterable[SweepRun]) -> list[Batch]:
    """Put runs that share an exploration stage in one batch, and each other run in its own.

    Batches are ordered by seed, so that an unfinished sweep has runs of every group. Within a
    batch, runs that share an embedding are adjacent.
    """
    manifest = plan.manifest
    runs_needing_maps = manifest.find_runs_needing_maps()

    def get_sort_key(run: SweepRun) -> tuple[int, bool, int]:
        # A run that needs maps goes first, because only the run that computes a stage records it.
        return run.seed, run.index not in runs_needing_maps, run.group_index

    # The outer key identifies the exploration stage, and the inner key the embedding stage.
    grouped: dict[Hashable, dict[Hashable, list[Job]]] = defaultdict(lambda: defaultdict(list))
    for run in sorted(runs, key=get_sort_key):
        job = _make_job(plan, run, run.index in runs_needing_maps)
        batch_key: Hashable = run
        if "explore" in find_method(job.group.method).stages and job.group.origin is None:
            batch_key = (job.group.world, run.seed, _get_stage_key(job, ExploreSettings))
        grouped[batch_key][_get_stage_key(job, EmbedSettings)].append(job)

    batches = []
    for jobs_by_embedding in grouped.values():
        jobs = tuple(job for jobs in jobs_by_embedding.values() for job in jobs)
        world_index = jobs[0].group.world
        world, maze_text = manifest.worlds[world_index], plan.maze_texts[world_index]
        batches.append(Batch(manifest.version, world, maze_text, jobs, plan.functions))
    return batches


def split_across_workers(batches: list[Batch], worker_count: int) -> list[Batch]:
    """Split batches to occupy all workers, since repeating a stage costs less than idle cores."""
    split_count = max(1, worker_count // len(batches))
    return [
        smaller_batch
        for batch in batches
        for smaller_batch in split_batch(batch, math.ceil(len(batch.jobs) / split_count))
    ]


def split_batch(batch: Batch, max_job_count: int) -> list[Batch]:
    """Split `batch` into batches of up to `max_job_count` consecutive jobs."""
    return [
        replace(batch, jobs=batch.jobs[start : start + max_job_count])
        for start in range(0, len(batch.jobs), max_job_count)
    ]


def _make_job(plan: SweepPlan, run: SweepRun, needs_maps: bool) -> Job:
    group = plan.manifest.groups[run.group_index]
    if (source := group.origin) is None:
        return Job(run.index, group, run.seed, needs_maps, WarmStart(), None)
    pretraining_world = None
    if source.world is not None:
        pretraining_world = (plan.manifest.worlds[source.world], plan.maze_texts[source.world])
    return Job(run.index, group, run.seed, needs_maps, plan.warm_starts[source], pretraining_world)


def _get_stage_key(job: Job, settings_class: type[BaseModel]) -> Hashable:
    """Return a key that is equal for jobs that agree on every field of `settings_class`."""
    return repr([job.group.settings.get(name) for name in settings_class.model_fields])
