import numpy as np

from absrl.abstractions.slices import Slices
from absrl.worlds.grid.world import create_grid_world
from absrl.worlds.map_formats.reader import parse_maze
from absrl_tui.method_views.topology.potential_diagnostics import find_misled_states


def make_slices(maze_text):
    return Slices(create_grid_world(parse_maze(maze_text)).view)


def test_state_is_misled_when_next_potential_change_on_optimal_path_is_negative():
    neighbors = make_slices("S.....G").neighbors
    policy, values = np.array([1] * 6 + [-1]), np.arange(-6.0, 1)
    potential = np.array([0, 5, 5, 3, 3, 9, 0])

    is_misled = find_misled_states(neighbors, policy, values, potential)

    assert np.flatnonzero(is_misled).tolist() == [1, 2]


def test_state_is_misled_only_when_potential_decreases_on_every_optimal_path():
    neighbors = make_slices("S..\n..G").neighbors
    policy, values = np.array([1, 1, 2, 1, 1, -1]), np.array([-3.0, -2, -1, -2, -1, 0])

    assert not find_misled_states(neighbors, policy, values, np.array([5, 4, 9, 6, 9, 0])).any()
    assert find_misled_states(neighbors, policy, values, np.array([5, 4, 9, 4, 9, 0]))[0]
