import itertools

import numpy as np

import absrl
from absrl.abstractions.slices import Slices
from absrl.worlds.base import Variable, WorldSpec


def make_product_spec(*variables):
    """Describe a world with no maze, whose states are all combinations of `variables`."""
    ranges = (range(variable.low, variable.high + 1) for variable in variables)
    coordinates = np.array(list(itertools.product(*ranges)), np.int32)
    return WorldSpec("", "", variables, (), 1, 1.0, True, coordinates=coordinates)


def test_slices_contain_each_state_once_at_its_cell():
    spec = absrl.load(absrl.parse_maze("S.#\n.F.\n..G")).view

    slices = Slices(spec)

    for state, (row, col, flag) in enumerate(spec.coordinates.tolist()):
        assert slices.find_state((flag,), (row, col)) == state
    grids = [slices.get_state_grid(values) for values in slices.all_slices]
    assert sum((grid >= 0).sum() for grid in grids) == spec.state_count


def test_grid_starts_at_lowest_values_when_world_has_no_maze():
    spec = make_product_spec(Variable("sum", 4, 5), Variable("dealer", 1, 3), Variable("ace", 0, 1))

    assert Slices(spec).get_state_grid((1,)).tolist() == [[1, 3, 5], [7, 9, 11]]


def test_image_has_one_row_when_world_has_one_variable():
    slices = Slices(make_product_spec(Variable("stock", -1, 1)))

    assert slices.make_image((), np.array([7, 8, 9])).tolist() == [[7, 8, 9]]
