"""Round trips through the native maze format."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from absrl.worlds.map_formats.reader import parse_maze, read_maze
from absrl.worlds.map_formats.writer import format_maze
from absrl.worlds.maze import WALL, Maze
from absrl.worlds.registry import list_bundled_mazes
from tests.worlds.map_formats.helpers import assert_round_trip, format_rows


def test_format_maze_writes_full_size_when_block_is_edited():
    maze = parse_maze("scale: 2\nSG")
    maze.cells[1, 1] = WALL

    assert format_rows(parse_maze(format_maze(maze))) == "S.G. .#.."


@given(
    cells=arrays(np.uint8, (3, 4), elements=st.sampled_from(b"#.GFTHCMDKL")),
    walls=arrays(bool, (2, 3, 4)),
    start_symbol=st.sampled_from(b".TD"),
)
def test_format_maze_round_trips_at_any_scale(cells, walls, start_symbol):
    cells[1, 2] = start_symbol
    walls[0, -1] = walls[1, :, -1] = False
    maze = Maze(
        cells, *walls, (1, 2), title="é: #1", slip=0.1, max_steps=7, noise=2, rewards={"pit": -0.1}
    )

    assert_round_trip(maze)
    assert_round_trip(parse_maze("scale: 3\n" + format_maze(maze)))


@given(arrays(np.uint8, array_shapes(min_dims=2, max_dims=2), elements=st.sampled_from(b"#.GFHKL")))
def test_format_maze_round_trips_when_maze_has_no_start(cells):
    assert_round_trip(Maze(cells, *np.zeros((2, *cells.shape), bool), None))


def test_bundled_mazes_round_trip_with_titles():
    for path in list_bundled_mazes().values():
        maze = read_maze(path)

        assert maze.title
        assert_round_trip(maze)
