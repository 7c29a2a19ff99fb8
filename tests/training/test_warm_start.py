"""Restoring a previous run's checkpoint, and continuing from it."""

import json
import shutil

import numpy as np
import pytest

import absrl
from absrl.methods import METHODS
from absrl.training.warm_start import restore_checkpoint
from tests.helpers import make_maze_env
from tests.regression.archives import extract_released_runs

DOWN = 2
OPEN_MAZE = "S....\n.###.\n.....\n.#.#.\n...#G"
BLOCKED_MAZE = "S....\n.####\n.....\n.#.#.\n...#G"  # It has one more wall, at (1, 4).


def serialize_checkpoint(checkpoint):
    """Return the checkpoint's arrays as text, which compares NaN as equal and includes dtypes."""
    arrays = checkpoint.to_arrays()
    return {name: repr((array.dtype, array.tolist())) for name, array in arrays.items()}


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("stored")
    absrl.run(make_maze_env(OPEN_MAZE), "q", out=directory, alpha=0.9)
    return directory


@pytest.mark.parametrize("method", METHODS)
def test_loaded_and_recomputed_checkpoints_equal_original(method, tmp_path):
    """A rerun neither evaluates nor records, so this shows that neither affects learning."""
    original = absrl.run("four_rooms", method, out=tmp_path).checkpoint

    loaded = restore_checkpoint(tmp_path)
    (tmp_path / "knowledge.npz").unlink()
    recomputed = restore_checkpoint(tmp_path)

    assert original.arrays
    assert serialize_checkpoint(loaded) == serialize_checkpoint(original)
    assert serialize_checkpoint(recomputed) == serialize_checkpoint(original)


def test_checkpoint_at_step_equals_run_with_that_step_limit(run_directory):
    expected = absrl.run(make_maze_env(OPEN_MAZE), "q", alpha=0.9, step_limit=60).checkpoint

    actual = restore_checkpoint(run_directory, 60)

    assert serialize_checkpoint(actual) == serialize_checkpoint(expected)


def test_checkpoint_at_step_zero_is_none(run_directory):
    assert restore_checkpoint(run_directory, 0) is None


def test_warm_start_inherits_method_and_settings(run_directory):
    header = absrl.run(make_maze_env(BLOCKED_MAZE), start_from=run_directory).header

    assert (header.method, header.chosen) == ("q", {"alpha": 0.9})
    assert header.started_from == run_directory.name


def test_warm_start_counts_inherited_steps_separately(run_directory):
    result = absrl.run(make_maze_env(BLOCKED_MAZE), start_from=run_directory)

    assert result.summary.solved
    assert result.summary.steps_inherited == absrl.open_run(run_directory).summary.steps_total
    assert result.summary.steps_total == result.episodes["steps"].sum()


def test_continued_run_is_restorable_when_source_is_deleted(run_directory, tmp_path):
    source = shutil.copytree(run_directory, tmp_path / "source")
    inherited_steps = absrl.open_run(source).summary.steps_total
    result = absrl.run(make_maze_env(BLOCKED_MAZE), start_from=source, out=tmp_path / "continued")
    shutil.rmtree(source)

    assert restore_checkpoint(result.run_directory, 20).steps == inherited_steps + 20


def test_warm_start_keeps_inherited_states_when_world_changes(run_directory):
    inherited = restore_checkpoint(run_directory)

    result = absrl.run(make_maze_env(BLOCKED_MAZE), start_from=run_directory, step_limit=1)

    assert np.array_equal(result.checkpoint.points, inherited.points)
    assert [1, 4] in result.checkpoint.points.tolist()
    assert np.array_equal(result.checkpoint.open_moves, inherited.open_moves)


def test_warm_start_updates_action_mask_when_state_is_revisited(run_directory):
    inherited = restore_checkpoint(run_directory)
    corner_state = inherited.points.tolist().index([0, 4])

    result = absrl.run(make_maze_env(BLOCKED_MAZE), start_from=run_directory)

    assert inherited.open_moves[corner_state, DOWN]
    assert not result.checkpoint.open_moves[corner_state, DOWN]


@pytest.mark.parametrize(
    ("world", "options", "message"),
    [
        ("four_rooms", {}, "variables row, col, and this one row, col, flag"),
        (make_maze_env(OPEN_MAZE), {"method": "cat"}, "method q, and this one cat"),
        (make_maze_env(OPEN_MAZE), {"at": 10**9}, "--at is 1,000,000,000, but .* has only"),
        (make_maze_env(OPEN_MAZE), {"at": -1}, "0 or more"),
        (make_maze_env(OPEN_MAZE), {"abstraction": "missing.csv"}, "no such file"),
    ],
)
def test_warm_start_rejects_incompatible_request(run_directory, world, options, message):
    with pytest.raises(absrl.InputError, match=message):
        absrl.run(world, start_from=run_directory, **options)


def test_restore_checkpoint_rejects_format_1():
    with pytest.raises(absrl.InputError, match="has format 1"):
        restore_checkpoint(extract_released_runs(1) / "topology")


@pytest.mark.parametrize(
    ("header_changes", "message"),
    [
        ({"world": "gym:user_module:Id-v0"}, "imports user_module"),
        ({"seed": 5}, "seed=5 differs"),
    ],
)
def test_restore_checkpoint_rejects_unsafe_or_divergent_rerun(
    run_directory, tmp_path, header_changes, message
):
    header_path = shutil.copytree(run_directory, tmp_path / "copy") / "run.json"
    header_path.write_text(json.dumps(json.loads(header_path.read_text()) | header_changes))

    with pytest.raises(absrl.InputError, match=message):
        restore_checkpoint(header_path.parent, 300)
