"""Runs and sweeps in format 1 open, with the verdicts that they were stored with."""

import csv
import shutil

import numpy as np
import pytest

import absrl
from absrl.cli.export import export
from absrl.cli.report import report
from absrl.experiments.storage.reader import SweepReader
from tests.regression.archives import extract_released_runs, invoke_command

RELEASED = extract_released_runs(1)

# As 0.1.0 printed them: steps to solve, total steps, abstract states.
RUNS = {
    "topology": (1897, 2446, 6),
    "uniform": (1887, 2272, 8),
    "q-slip": (1021, 1416, None),
    "q-lake": (None, 4064, None),
    "cat": (160, 1034, 9),
    "cat-cartpole": (None, 3647, 15),
    "cat-water": (None, 301, 4),
}


def read_rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize("name", RUNS)
def test_open_run_returns_stored_verdict(name):
    steps_to_solve, step_count, abstract_state_count = RUNS[name]
    result = absrl.open_run(RELEASED / name)
    summary = result.summary
    assert (summary.solved, summary.steps_to_solve) == (steps_to_solve is not None, steps_to_solve)
    assert result.episodes["steps"].sum() == summary.steps_total == step_count
    assert summary.abstract_states == abstract_state_count
    if name.startswith("cat"):
        assert len(result.tree.leaves()) == abstract_state_count


@pytest.mark.parametrize("name", RUNS)
def test_export_writes_arrays_and_graph(name, tmp_path):
    invoke_command(export, RELEASED / name, "--only=arrays", "--only=graph", "--out", tmp_path)
    with np.load(tmp_path / "arrays.npz") as arrays:
        assert arrays["episodes"]["steps"].sum() == RUNS[name][1]
    graphs = {"topology": ["amdp.dot"], "uniform": ["amdp.dot"], "cat": ["tree.dot"], "q": []}
    assert [path.name for path in tmp_path.glob("*.dot")] == graphs[name.partition("-")[0]]


@pytest.mark.parametrize("name", ["topology", "cat-water"])
def test_export_draws_images_and_animation(name, tmp_path, monkeypatch):
    monkeypatch.setattr("absrl.export.animation.MAX_FRAME_COUNT", 2)
    invoke_command(export, RELEASED / name, "--only=images", "--only=animation", "--out", tmp_path)
    assert {"partition.png", "learning.gif"} <= {path.name for path in tmp_path.iterdir()}


def test_report_shows_stored_sweep_results(tmp_path):
    sweep_directory = shutil.copytree(RELEASED / "sweep", tmp_path / "sweep")
    assert "by its earlier rule" in invoke_command(report, sweep_directory, "--format", "svg")
    stored = read_rows(sweep_directory / "results.csv")
    table = read_rows(sweep_directory / "figures/table.csv")
    assert [row["verdict"] for row in table] == ["earlier rule"] * 6
    for row in table:
        runs = [r for r in stored if (r["world"], r["method"]) == (row["world"], row["series"])]
        steps = [float(run["steps_to_solve"] or "inf") for run in runs]
        assert float(row["steps_median"]) == np.median(steps)
    figures = {path.stem for path in sweep_directory.glob("figures/*.svg")}
    assert figures == {"solve", "curves", "maps-rooms", "maps-slip"}


def test_sweep_cannot_be_resumed_or_repeated(tmp_path):
    sweep_directory = shutil.copytree(RELEASED / "sweep", tmp_path / "sweep")
    (sweep_directory / "runs/000003.json").unlink()
    with pytest.raises(absrl.InputError, match="another rule for what is solved"):
        absrl.sweep("four_rooms", "q", seeds=2, out=sweep_directory)
    sweep = SweepReader(sweep_directory)
    assert len(sweep.summaries) == 11 and not sweep.is_reproducible
    with pytest.raises(absrl.InputError, match="summary and episodes are all there is"):
        sweep.build_run_request(sweep.runs[0])
