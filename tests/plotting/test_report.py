"""The figures of `absrl report`, and their CSV files."""

from typing import get_args

import numpy as np
import pytest

from absrl.cli.report import report
from absrl.errors import InputError
from absrl.experiments.runner import run_sweep
from absrl.experiments.schema import FigureKind
from absrl.plotting.figure_data import collect_figure_data
from absrl.plotting.report import write_report
from tests.experiments.helpers import (
    UNSAFE_WORLD_NAME,
    invoke_command,
    make_plan,
    read_csv_rows,
    run_maze_sweep,
    write_maze,
)


def test_report_writes_every_figure_with_csv_when_world_name_is_unsafe(tmp_path):
    kinds = get_args(FigureKind)
    maze_path = write_maze(tmp_path, UNSAFE_WORLD_NAME)
    sweep = run_maze_sweep(maze_path, methods=("topology",), figures=kinds)

    output = invoke_command(report, sweep.directory, "--format=svg")

    assert UNSAFE_WORLD_NAME in output
    directory = sweep.directory / "figures"
    names = {*kinds[:-2], "maps-frac_a_b_amp_N", "subspaces-frac_a_b_amp_N-topology"}
    assert {path.stem for path in directory.glob("*.svg")} == names
    assert {path.stem for path in directory.glob("*.csv")} == names | {"table"}

    (solve_row,) = read_csv_rows(directory / "solve.csv")
    assert solve_row["world"] == f"'{UNSAFE_WORLD_NAME}"
    steps_to_solve = [summary.steps_to_solve for summary in sweep.summaries.values()]
    assert float(solve_row["steps_median"]) == np.median(steps_to_solve)

    exact_values = {
        (int(row["row"]), int(row["col"])): float(row["value"])
        for row in read_csv_rows(directory / "maps-frac_a_b_amp_N.csv")
        if row["panel"].startswith("Exact")
    }
    # The cell is next to the flag, and then nine steps from the goal, the last of which is free.
    step_costs = sum(0.999**step for step in range(1, 9))
    assert exact_values[0, 1] == pytest.approx(10_000 - step_costs)


def test_report_draws_unsolved_runs_in_all_formats(tmp_path):
    sweep = run_maze_sweep(write_maze(tmp_path), settings={"episodes": 1}, figures=("solve",))

    output = invoke_command(report, sweep.directory, "--out", tmp_path / "out")

    assert "0/2  ∞" in output
    for suffix, signature in (("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")):
        assert (tmp_path / "out" / f"solve.{suffix}").read_bytes().startswith(signature)


def test_report_rejects_nonempty_output_directory(tmp_path):
    sweep = run_maze_sweep(write_maze(tmp_path), settings={"episodes": 1})

    with pytest.raises(InputError, match="already in use"):
        invoke_command(report, sweep.directory, "--out", tmp_path)


def test_report_draws_return_when_task_has_no_success_criterion(tmp_path):
    plan = make_plan("gym:Blackjack-v1", settings={"episodes": 200})
    sweep = run_sweep(plan, tmp_path / "sweep", workers=1)

    assert list(write_report(sweep, tmp_path / "figures", ())) == ["return", "curves", "time"]


def test_report_distinguishes_published_method_from_variant(tmp_path):
    sweep = run_maze_sweep(
        write_maze(tmp_path),
        methods=("uniform", "uniform-paper"),
        settings={"episodes": 5, "explore_episodes": 20},
        figures=("subspaces",),
    )

    names = list(write_report(sweep, tmp_path / "figures", ["svg"]))

    assert names == ["subspaces-rooms-uniform", "subspaces-rooms-uniform-paper"]
    rows = read_csv_rows(tmp_path / "figures" / "table.csv")
    assert [(row["label"], row["series"], row["method"], row["preset"]) for row in rows] == [
        ("UNIFORM+", "uniform", "uniform", "default"),
        ("UNIFORM", "uniform-paper", "uniform", "paper"),
    ]
    colors = collect_figure_data(sweep, sweep.manifest.parts[0]).assign_method_colors()
    assert colors["UNIFORM"] != colors["UNIFORM+"]
