"""Grouping of runs into batches."""

import pytest

from absrl.experiments.batching import make_batches, split_across_workers
from tests.experiments.helpers import make_plan


@pytest.fixture
def batches(maze_path):
    vary = {"regions": [2, 3], "dimensions": [4, 8]}
    plan = make_plan(maze_path, methods=("topology", "uniform", "q"), vary=vary)
    return make_batches(plan, plan.manifest.list_runs())


def test_batches_group_runs_that_share_exploration(batches):
    assert [len(batch.jobs) for batch in batches] == [6, 1, 6, 1]


def test_batch_keeps_runs_that_share_embedding_adjacent(batches):
    dimensions = [job.group.settings.get("dimensions") for job in batches[0].jobs]

    assert dimensions == [4, 4, 8, 8, None, None]


def test_batch_is_split_when_workers_outnumber_batches(batches):
    assert [len(batch.jobs) for batch in split_across_workers(batches[:1], 2)] == [3, 3]
