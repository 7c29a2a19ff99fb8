"""`absrl.load` and `absrl.run`."""

import gc
import subprocess
import sys

import numpy as np
import pytest

import absrl
from absrl.core.session import Session
from absrl.record.events import PartitionEvent
from absrl.record.reader import RunReader


def test_import_loads_no_large_dependency():
    script = "import sys, absrl; print({'numpy', 'numba', 'pydantic'} & set(sys.modules))"

    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_load_imports_neither_numba_nor_gymnasium_when_world_is_maze():
    script = (
        "import sys, absrl; absrl.load('four_rooms'); "
        "print({'numba', 'gymnasium'} & set(sys.modules))"
    )

    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_run_uses_partition_function(tmp_path):
    world = absrl.load("four_rooms")
    rows = world.view.coordinates[:, 0]

    result = absrl.run(world, partition_with=lambda experience, vectors: 10 * rows, out=tmp_path)

    assert np.array_equal(result.partition, rows - rows.min())
    assert RunReader(tmp_path).get_event_headers(PartitionEvent)[0].data == {"how": "given"}


@pytest.mark.parametrize(
    "arguments",
    [
        {"embed_with": lambda experience: np.ones(3)},
        {"partition_with": lambda experience, vectors: vectors[:, 0]},
        {"method": "q", "embed_with": lambda experience: np.ones((experience.states, 2))},
        {"seed": -1},
        {"preset": "best"},
    ],
)
def test_run_rejects_invalid_arguments(arguments):
    with pytest.raises(absrl.InputError):
        absrl.run("four_rooms", **arguments)


def test_run_accepts_positions_as_array_list_or_tuple(tmp_path):
    path = tmp_path / "maze.txt"
    path.write_text("...\n...\n")

    result = absrl.run(path, start=np.array([0, 0]), goal=[(1, 2)], flags=(0, 2))

    assert result.summary.greedy_path == [(0, 0), (0, 1), (0, 2), (1, 2)]


def test_run_propagates_os_error_from_user_code(tmp_path):
    def read_missing_file(experience):
        return (tmp_path / "missing.txt").read_text()

    with pytest.raises(FileNotFoundError):
        absrl.run("four_rooms", out=tmp_path, embed_with=read_missing_file)

    assert "missing.txt" in RunReader(tmp_path).error_message


@pytest.mark.parametrize("method", ["topology", "cat", "q"])
def test_run_frees_session_without_cycle_collector(method):
    def count_sessions():
        return sum(type(instance) is Session for instance in gc.get_objects())

    absrl.run("four_rooms", method, episodes=3)  # Compilation creates its own reference cycles.
    gc.collect()
    gc.disable()
    try:
        expected_count = count_sessions()
        absrl.run("four_rooms", method, episodes=3)
        assert count_sessions() == expected_count
    finally:
        gc.enable()
