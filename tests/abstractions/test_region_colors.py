import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from absrl.abstractions.region_colors import assign_region_colors
from absrl.abstractions.slices import Slices
from absrl.worlds.base import Variable, WorldSpec

VARIABLES = (Variable("y", 0, 3), Variable("x", 0, 3))
COORDINATES = np.array(list(np.ndindex(4, 4)), np.int32)


@given(arrays(int, (4, 4), elements=st.integers(0, 9), fill=st.nothing()))
def test_adjacent_cells_differ_in_color_exactly_when_regions_differ(regions):
    slices = Slices(WorldSpec("", "", VARIABLES, (), 1, 1.0, True, coordinates=COORDINATES))

    colors = assign_region_colors(slices, regions.ravel()).reshape(4, 4)

    for axis in (0, 1):
        assert np.array_equal(np.diff(colors, axis=axis) != 0, np.diff(regions, axis=axis) != 0)
