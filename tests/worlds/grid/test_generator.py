"""Generated mazes, checked with the exact solver, and the `absrl generate` command."""

import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from absrl.cli.generate import generate
from absrl.errors import InputError
from absrl.evaluation.evaluator import PolicyEvaluator
from absrl.worlds.grid.generator import LAYOUT_GENERATORS, generate_maze
from absrl.worlds.grid.world import create_grid_world
from absrl.worlds.map_formats.reader import parse_maze
from absrl.worlds.maze import DOOR, FLAG, PIT, TRAP, WALL

KINDS = st.sampled_from(list(LAYOUT_GENERATORS))
SEEDS = st.integers(0, 999)


def evaluate_optimal_policy(maze):
    world = create_grid_world(maze)
    return PolicyEvaluator(world, world.view.discount).optimal_result


def run_generate_command(*arguments):
    return CliRunner().invoke(generate, ["corridors", "--rows", "9", *arguments])


@settings(max_examples=60)
@given(KINDS, st.integers(9, 30), st.integers(9, 30), SEEDS, st.integers(0, 3), st.integers(1, 2))
def test_generated_maze_has_trap_free_path_through_every_flag(kind, rows, cols, seed, flags, scale):
    maze = generate_maze(kind, rows, cols, seed=seed, flags=flags, traps=4, pits=3, scale=scale)

    assert maze.cells.shape == (rows * scale, cols * scale)
    symbol_counts = [len(maze.find_positions(symbol)) for symbol in (FLAG, TRAP, PIT)]
    assert symbol_counts == [flags, 4 * scale**2, 3 * scale**2]
    optimum = evaluate_optimal_policy(maze)
    assert optimum.success == 1
    assert optimum.total_return == 10_000 * flags - (optimum.steps - flags - 1)


@given(KINDS, SEEDS, st.sampled_from(["wumpus", "office", "taxi"]))
def test_generated_maze_is_solvable_when_moves_slip(kind, seed, rules):
    maze = generate_maze(kind, 19, 19, seed=seed, pits=4, rules=rules)

    assert evaluate_optimal_policy(maze).success > 0.99


@given(KINDS, st.integers(1, 12), st.integers(2, 12), SEEDS)
def test_generated_maze_is_solvable_at_any_size(kind, rows, cols, seed):
    maze = generate_maze(kind, rows, cols, seed=seed, flags=0, rules="wumpus")

    assert evaluate_optimal_policy(maze).success > 0.99


@given(
    KINDS,
    st.tuples(st.integers(1, 12), st.integers(2, 12)).filter(lambda shape: np.prod(shape) > 20),
    SEEDS,
)
def test_generated_floor_is_connected(kind, shape, seed):
    # Under the taxi rules no cell is terminal, so every connected floor cell has a state.
    maze = generate_maze(kind, *shape, seed=seed, rules="taxi")

    reachable_cells = np.unique(create_grid_world(maze).view.coordinates[:, :2], axis=0)

    assert len(reachable_cells) == np.count_nonzero(maze.cells != WALL)


@given(st.sampled_from(["rooms", "corridors"]), SEEDS, st.sampled_from(["flags", "office"]))
def test_generated_key_is_reachable_before_doors(kind, seed, rules):
    maze = generate_maze(kind, 21, 21, seed=seed, doors=2, pits=4, rules=rules, slip=0)

    assert len(maze.find_positions(DOOR)) == 2
    assert evaluate_optimal_policy(maze).success == 1


def test_generated_flags_are_within_discount_horizon_when_maze_is_very_long():
    assert evaluate_optimal_policy(generate_maze("corridors", 1, 30_000, flags=2)).success == 1


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"rows": 1, "cols": 4}, "needs 5 floor cells"),
        ({"pits": 500}, "pits=500 do not fit.*leave a safe path"),
        ({"doors": 500}, "doors=500 do not fit"),
        ({"flags": 1, "rules": "taxi"}, "no flags"),
        ({"flags": 20}, "limit of 10 million"),
        ({"rows": 4000, "cols": 4000}, "limit of 10 million"),
        ({"kind": "caves"}, "rooms, corridors, open"),
        ({"cols": 0}, "cols must be 1 or more, not 0"),
        ({"traps": -1}, "traps must be 0 or more, not -1"),
        ({"noise": 0}, "noise must be 1 or more, not 0"),
        ({"slip": 1.5}, "slip must be from 0 to 1, not 1.5"),
    ],
)
def test_generate_maze_rejects_invalid_arguments(arguments, expected_message):
    with pytest.raises(InputError, match=expected_message):
        generate_maze(**{"kind": "rooms", "rows": 20, "cols": 20} | arguments)


def test_generate_command_prints_maze_of_seed():
    text = run_generate_command().output
    other_seed_text = run_generate_command("--seed", "1").output

    assert np.array_equal(parse_maze(text).cells, generate_maze("corridors", 9, 9).cells)
    assert other_seed_text.split("\n\n")[1] != text.split("\n\n")[1]


def test_generate_command_does_not_overwrite_file(tmp_path):
    path = tmp_path / "maze.txt"
    run_generate_command("--out", str(path))

    result = run_generate_command("--seed", "1", "--out", str(path))

    assert isinstance(result.exception, InputError)
    assert path.read_text(encoding="utf-8") == run_generate_command().output


def test_generate_command_leaves_no_partial_file_when_write_fails(tmp_path):
    code = (
        "import resource, sys; from absrl.cli.generate import generate;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)); generate(sys.argv[1:])"
    )
    command = [sys.executable, "-B", "-c", code, "--out", tmp_path / "maze.txt"]

    assert "Make room" in subprocess.run(command, capture_output=True, text=True).stderr
    assert not list(tmp_path.iterdir())
