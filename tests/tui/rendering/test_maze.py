import numpy as np

from absrl.abstractions.slices import Slices
from absrl.worlds.grid.world import create_grid_world
from absrl.worlds.map_formats.reader import parse_maze
from absrl_tui.rendering.cell_buffer import CellBuffer
from absrl_tui.rendering.layer import Layer
from absrl_tui.rendering.maze import MazeContents, render_maze
from absrl_tui.rendering.theme import make_theme

ASCII_THEME = make_theme(color_depth="none", ascii_only=True)
FLAG_MAZE = "S.#.\n.F#.\nG.#."


def make_slices(maze_text):
    return Slices(create_grid_world(parse_maze(maze_text)).view)


def render_text(contents, width, height):
    buffer = CellBuffer.create_blank(width, height, 0)
    render_maze(buffer, contents.slices.maze, ASCII_THEME, contents)
    return buffer.to_text()


def test_maze_renders_markers_and_terrain_in_ascii():
    slices = make_slices(FLAG_MAZE)
    trajectory = np.array([slices.find_state((0,), (0, 1))])

    text = render_text(MazeContents(slices, (0,), Layer(), trajectory), 8, 3)

    assert text.splitlines() == ["S @ ##··", "  F ##··", "G   ##··"]


def test_maze_omits_flag_when_collected():
    slices = make_slices(FLAG_MAZE)

    assert "F" in render_text(MazeContents(slices, (0,), Layer()), 8, 3)
    assert "F" not in render_text(MazeContents(slices, (1,), Layer()), 8, 3)


def test_depots_show_numbers_except_at_passenger_and_destination():
    slices = make_slices("rules: taxi\nD.D\nD.D")

    text = render_text(MazeContents(slices, (0, 2), Layer()), 6, 2)

    assert text.splitlines() == ["P   2 ", "G   4 "]
