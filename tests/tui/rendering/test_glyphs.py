import numpy as np

from absrl.worlds.grid.world import create_grid_world
from absrl.worlds.map_formats.reader import parse_maze
from absrl_tui.rendering.glyphs import encode_greedy_glyphs
from tests.tui.scripted_run import MAZE_TEXT


def test_greedy_glyphs_distinguish_ties():
    spec = create_grid_world(parse_maze(MAZE_TEXT)).view  # The actions are up, right, down, left.
    q_values = np.array([[0, 2, 1, 0], [0, 2, 2, 0], [5, 0, 5, 0], [1, 1, 1, 0], [-np.inf] * 4])

    assert list(map(chr, encode_greedy_glyphs(spec, q_values))) == ["→", "↘", "↕", "=", "\0"]
