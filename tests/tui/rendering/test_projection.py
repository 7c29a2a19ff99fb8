import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from absrl.worlds.map_formats.reader import parse_maze
from absrl_tui.rendering.projection import ZOOM_LEVELS, MazeProjection
from tests.tui.scripted_run import MAZE_TEXT

CENTER = (5, 7)
viewport_parameters = given(
    width=st.integers(1, 90),
    height=st.integers(1, 40),
    scale=st.integers(1, 3),
    zoom=st.sampled_from((None, *ZOOM_LEVELS)),
    pixels_per_row=st.sampled_from((1, 2)),
)


def test_wall_mask_keeps_thin_walls_and_doors_when_downscaled_tenfold():
    cells = np.full((400, 400), ".")
    cells[133], cells[:, 271] = "#", "#"
    cells[133, 57] = "."
    maze = parse_maze("\n".join(map("".join, cells)))

    _, component_count = ndimage.label(~MazeProjection(maze, 40, 20).wall_mask)

    assert component_count == 3  # Four rooms, two of them joined by the door.


def test_wall_mask_includes_walls_between_cells():
    maze = parse_maze("+---+---+\n| S | G |\n+   +---+\n|       |\n+---+---+")

    wall_mask = MazeProjection(maze, 8, 4).wall_mask

    assert wall_mask[:4, 3].all()
    assert wall_mask[3, 4:].all()
    assert wall_mask.sum() == 8


@viewport_parameters
def test_projection_stays_within_viewport(width, height, scale, zoom, pixels_per_row):
    maze = parse_maze(f"scale: {scale}\n{MAZE_TEXT}")

    projection = MazeProjection(maze, width, height, pixels_per_row, zoom, CENTER)

    assert 0 < projection.width <= width
    assert 0 < projection.height <= height
    assert projection.wall_mask.shape == (len(projection.row_axis), len(projection.column_axis))
    assert zoom or projection.is_cell_visible(*np.indices(maze.cells.shape)).all()


@viewport_parameters
def test_find_cell_inverts_screen_position_when_cells_are_full_characters(
    width, height, scale, zoom, pixels_per_row
):
    maze = parse_maze(f"scale: {scale}\n{MAZE_TEXT}")

    projection = MazeProjection(maze, width, height, pixels_per_row, zoom, CENTER)

    has_full_characters = projection.pixels_per_cell >= 2 and projection.pixels_per_cell % 2 == 0
    if has_full_characters and projection.is_cell_visible(*CENTER):
        assert projection.find_cell(*projection.get_screen_position(*CENTER)) == CENTER
