import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from absrl.abstractions.region_colors import assign_region_colors
from absrl.abstractions.slices import Slices
from absrl.worlds.grid.world import create_grid_world
from absrl.worlds.map_formats.reader import parse_maze
from tests.tui.scripted_run import MAZE_TEXT


def make_block_partition(block_height, block_width):
    """Return the slices of MAZE_TEXT, and the index of the rectangular block of each state."""
    slices = Slices(create_grid_world(parse_maze(MAZE_TEXT)).view)
    row, column, flag = slices.coordinates.T
    return slices, (flag * 8 + row // block_height) * 10 + column // block_width


@given(st.integers(1, 5), st.integers(1, 5))
def test_adjacent_regions_have_different_colors(block_height, block_width):
    slices, regions = make_block_partition(block_height, block_width)
    states, actions = np.nonzero(slices.neighbors >= 0)
    neighbors = slices.neighbors[states, actions]

    colors = assign_region_colors(slices, regions)

    is_same_region = regions[states] == regions[neighbors]
    assert ((colors[states] == colors[neighbors]) == is_same_region).all()


@given(st.integers(1, 5), st.integers(1, 5))
def test_regions_keep_colors_when_renumbered(block_height, block_width):
    slices, regions = make_block_partition(block_height, block_width)
    colors = assign_region_colors(slices, regions)

    assert (assign_region_colors(slices, regions.max() - regions, colors) == colors).all()
