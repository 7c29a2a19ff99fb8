"""Functions that plan, run and read small sweeps, for the tests of sweeps and their reports."""

import csv

import numpy as np
from click.testing import CliRunner

from absrl.experiments.plan import plan_sweep
from absrl.experiments.runner import run_sweep
from absrl.experiments.spec import ParameterGrid, SweepSpec
from absrl.record.format import EPISODE_DTYPE
from absrl.worlds.options import WorldOptions

MAZE_TEXT = """\
S...#...
.F..#...
....#.T.
........
....#..G
"""

UNSAFE_WORLD_NAME = '=$\\frac{a$ "b" &amp; \\N'
"""A name with characters that are special to spreadsheets, Matplotlib, XML and Graphviz."""


def write_maze(directory, name="rooms"):
    """Write a maze with one flag and one trap, whose optimal path has 11 steps."""
    path = directory / f"{name}.txt"
    path.write_text(MAZE_TEXT)
    return path


def make_plan(*worlds, seed_count=2, methods=("q",), **grid_fields):
    sources = tuple((str(world), WorldOptions()) for world in worlds)
    grid = ParameterGrid(worlds=sources, methods=methods, **grid_fields)
    return plan_sweep(SweepSpec(grids=(grid,), seed_count=seed_count))


def run_maze_sweep(maze_path, **plan_arguments):
    """Run a sweep on one maze in this process, in the directory `sweep` next to the maze."""
    return run_sweep(make_plan(maze_path, **plan_arguments), maze_path.parent / "sweep", workers=1)


def read_csv_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def read_untimed_results(sweep_directory):
    """Read results.csv without its durations, which are all that may differ between repeats."""
    return [
        {name: cell for name, cell in row.items() if not name.startswith("seconds")}
        for row in read_csv_rows(sweep_directory / "results.csv")
    ]


def invoke_command(command, *arguments):
    """Run a Click command that must succeed, and return its output."""
    outcome = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.output
    return outcome.output


def make_episodes(returns, exploration_step_count=0):
    """Return learning episodes of 10 steps each, after an optional exploration episode."""
    first_index = 1 if exploration_step_count else 0
    episodes = np.zeros(first_index + len(returns), EPISODE_DTYPE)
    episodes["phase"], episodes["steps"] = "learn", 10
    episodes["return"][first_index:] = returns
    if exploration_step_count:
        episodes[0]["phase"], episodes[0]["return"] = "explore", 999
        episodes[0]["steps"] = exploration_step_count
    episodes["total_steps"] = episodes["steps"].cumsum()
    return episodes
