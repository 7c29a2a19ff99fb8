"""The means and ratios of complete runs."""

import numpy as np
import pytest

from absrl.experiments.totals import compute_total_rows
from tests.experiments.helpers import run_maze_sweep


def test_total_rows_compare_groups_with_same_settings(maze_path):
    sweep = run_maze_sweep(
        maze_path,
        methods=("topology", "uniform"),
        vary={"regions": [2, 4]},
        settings={"episodes": 12},
    )
    groups = [
        [sweep.summaries[index] for index in sweep.list_finished_runs(group_index)]
        for group_index in range(4)
    ]
    total = [np.mean([run.steps_total for run in runs]) for runs in groups]
    learning = [np.mean([run.steps_total - run.steps_explore for run in runs]) for runs in groups]
    final_flags = [
        sweep.read_episodes(index)["flags"][-10:].mean() for index in sweep.list_finished_runs(0)
    ]

    rows = compute_total_rows(sweep, sweep.manifest.parts[0])

    assert [row["learning_steps_mean"] for row in rows.values()] == learning
    assert [row["total_steps_mean"] for row in rows.values()] == total
    assert all(np.less(learning, total))
    assert [row["learning_steps_ratio"] for row in rows.values()] == pytest.approx(
        [None, None, learning[2] / learning[0], learning[3] / learning[1]]
    )
    assert rows[3]["total_steps_ratio"] == pytest.approx(total[3] / total[1])
    assert rows[0]["final_flags_mean"] == pytest.approx(np.mean(final_flags))


def test_total_rows_omit_ratio_until_reference_finishes(maze_path):
    sweep = run_maze_sweep(
        maze_path, methods=("q", "sweeping"), seed_count=1, settings={"episodes": 3}
    )
    del sweep.summaries[0]

    rows = compute_total_rows(sweep, sweep.manifest.parts[0])

    assert list(rows) == [1]
    assert rows[1]["total_steps_ratio"] is None
