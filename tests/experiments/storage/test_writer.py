"""Acquisition of a sweep directory, and its results.csv."""

import pytest

from absrl.errors import InputError
from absrl.experiments.runner import run_sweep
from absrl.experiments.storage.writer import acquire_sweep_directory
from tests.experiments.helpers import make_plan, read_untimed_results, run_maze_sweep


def read_all_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_results_have_one_row_per_run(maze_path):
    sweep = run_maze_sweep(maze_path, vary={"episodes": [3, 5]})

    rows = read_untimed_results(sweep.directory)

    assert [(row["world"], row["set_episodes"], row["seed"], row["episodes"]) for row in rows] == [
        ("rooms", "3", "0", "3"),
        ("rooms", "3", "1", "3"),
        ("rooms", "5", "0", "5"),
        ("rooms", "5", "1", "5"),
    ]
    assert {row["optimal_steps"] for row in rows} == {"11"}


def test_directory_of_different_sweep_is_rejected_unchanged(maze_path):
    directory = run_maze_sweep(maze_path).directory
    expected_files = read_all_files(directory)

    with pytest.raises(InputError, match=r"different sweep.*seeds"):
        run_maze_sweep(maze_path, seed_count=3)
    with pytest.raises(InputError, match=r"different sweep.*settings"):
        run_maze_sweep(maze_path, settings={"alpha": 0.5})
    maze_path.write_text(maze_path.read_text().replace("T", "."))
    with pytest.raises(InputError, match="a maze that has changed"):
        run_maze_sweep(maze_path)

    assert read_all_files(directory) == expected_files


def test_directory_with_other_files_is_rejected(maze_path):
    with pytest.raises(InputError, match="already in use"):
        run_sweep(make_plan(maze_path), maze_path.parent, workers=1)


def test_locked_directory_is_rejected(maze_path, tmp_path):
    with (
        acquire_sweep_directory(tmp_path / "sweep", make_plan(maze_path)),
        pytest.raises(InputError, match="is running"),
    ):
        run_maze_sweep(maze_path)


def test_directory_is_reused_when_sweep_was_killed_during_setup(maze_path, tmp_path):
    (tmp_path / "sweep" / "runs").mkdir(parents=True)
    (tmp_path / "sweep" / "sweep.lock").touch()

    assert len(run_maze_sweep(maze_path).summaries) == 2
