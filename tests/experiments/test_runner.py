"""Running and resuming a sweep in this process."""

import numpy as np
import pytest

from absrl.core.session import Session
from absrl.experiments import worker
from absrl.experiments.storage.reader import SweepReader
from absrl.experiments.tables import format_table_lines
from absrl.training.config import make_run_config
from absrl.training.runner import execute_run
from absrl.worlds.registry import open_world
from tests.experiments.helpers import read_untimed_results, run_maze_sweep


def run_sweep_with_shared_stages(maze_path, explorer):
    return run_maze_sweep(
        maze_path,
        methods=("topology", "uniform"),
        vary={"regions": [2, 4]},
        settings={"explorer": explorer, "explore_episodes": 30},
    )


@pytest.mark.parametrize(("explorer", "exploration_count"), [("sarsa", 2), ("nearest", 8)])
def test_sweep_computes_shared_stages_once(maze_path, monkeypatch, explorer, exploration_count):
    stages, enter_stage = [], Session.stage

    def record_stage(session, name):
        stages.append(name)
        return enter_stage(session, name)

    monkeypatch.setattr(Session, "stage", record_stage)

    run_sweep_with_shared_stages(maze_path, explorer)

    counts = [stages.count(name) for name in ("explore", "embed", "learn")]
    assert counts == [exploration_count, 2, 8]


@pytest.mark.parametrize("explorer", ["sarsa", "nearest"])
def test_runs_with_shared_stages_match_standalone_runs(maze_path, explorer):
    sweep = run_sweep_with_shared_stages(maze_path, explorer)
    maze_path.unlink()  # The sweep has its own copy.

    for run in sweep.runs:
        request = sweep.build_run_request(run)
        world = open_world(request.world, request.options)
        config = make_run_config(
            world.view, request.method, request.preset, request.seed, request.settings
        )
        expected = execute_run(world, config)
        assert np.array_equal(sweep.read_episodes(run.index), expected.episodes)
        assert sweep.summaries[run.index].steps_to_solve == expected.summary.steps_to_solve


def test_resumed_sweep_executes_only_missing_and_corrupt_runs(maze_path, monkeypatch):
    directory = run_maze_sweep(maze_path, seed_count=5).directory
    expected_results = read_untimed_results(directory)
    (directory / "runs/000001.json").unlink()
    (directory / "runs/000002.json").write_text("{")
    (directory / "runs/000004.npz").write_bytes(b"PK")
    corrupt_sweep = SweepReader(directory)
    assert corrupt_sweep.status == "stopped"
    assert corrupt_sweep.corruption_error == "runs/000002.json is damaged or missing."
    assert "2 of 5 runs are missing" in "\n".join(format_table_lines(corrupt_sweep))
    executed_seeds = []

    def record_seed(world, config, *arguments, **keywords):
        executed_seeds.append(config.seed)
        return execute_run(world, config, *arguments, **keywords)

    monkeypatch.setattr(worker, "execute_run", record_seed)

    assert run_maze_sweep(maze_path, seed_count=5).status == "finished"
    assert executed_seeds == [1, 2, 4]
    assert read_untimed_results(directory) == expected_results


@pytest.fixture
def sweep_with_failure(maze_path, monkeypatch):
    """A sweep of three seeds, of which seed 1 raised an exception."""

    def fail_on_seed_1(world, config, *arguments, **keywords):
        if config.seed == 1:
            raise MemoryError("allocation failed")
        return execute_run(world, config, *arguments, **keywords)

    with monkeypatch.context() as patch:
        patch.setattr(worker, "execute_run", fail_on_seed_1)
        return run_maze_sweep(maze_path, seed_count=3)


def test_sweep_reports_failed_run_and_continues(sweep_with_failure):
    sweep = sweep_with_failure

    assert (list(sweep.summaries), list(sweep.failures)) == ([0, 2], [1])
    assert "allocation failed" in read_untimed_results(sweep.directory)[1]["error"]
    assert sweep.compute_statistics(0).run_count == 3
    assert "Run 1 (rooms · q · seed 1)" in "\n".join(format_table_lines(sweep))


def test_resumed_sweep_retries_failed_run(sweep_with_failure, maze_path):
    run_maze_sweep(maze_path, seed_count=3)

    assert sweep_with_failure.poll_runs()
    assert (len(sweep_with_failure.summaries), sweep_with_failure.failures) == (3, {})
