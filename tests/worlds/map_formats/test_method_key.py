"""The header key `method:`."""

import pytest

from absrl.errors import InputError
from absrl.record.world_spec_codec import decode_world_spec, encode_world_spec
from absrl.worlds.grid.world import create_grid_world
from absrl.worlds.map_formats.reader import parse_maze
from absrl.worlds.map_formats.writer import format_maze

GRID = "S.#\n..G\n"


def test_method_key_survives_format_round_trip():
    maze = parse_maze(f"Method: Topology-Paper\nscale: 2\n{GRID}")

    assert parse_maze(format_maze(maze)).method == "topology-paper"
    assert "method" not in format_maze(parse_maze(GRID))


@pytest.mark.parametrize("value", ["os:system", "dqn", "q-paper", ""])
def test_method_key_rejects_unknown_name(value):
    with pytest.raises(
        InputError, match=r"line 2: method cannot be .*one of topology, .*cat-paper"
    ):
        parse_maze(f"title: x\nmethod: {value}\n{GRID}")


@pytest.mark.parametrize("line", ["method cat", "method = topology-paper"])
def test_method_key_requires_colon(line):
    with pytest.raises(InputError, match="Write 'method: VALUE'"):
        parse_maze(f"{line}\n{GRID}")


def test_title_may_start_with_word_method():
    maze = parse_maze(f"Method comparison maze\n{GRID}")

    assert (maze.title, maze.method) == ("Method comparison maze", None)


def test_stored_spec_restores_method_when_present():
    data, arrays = encode_world_spec(create_grid_world(parse_maze(f"method: cat\n{GRID}")).view)

    assert decode_world_spec(data, arrays).maze.method == "cat"
    del data["maze"]["method"]
    assert decode_world_spec(data, arrays).maze.method is None
