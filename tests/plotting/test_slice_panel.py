"""The color scale of heat maps."""

import numpy as np

from absrl.plotting.slice_panel import VALUE_COLORMAP, ColorScale

IMAGE = np.array([[-1e6, -3, -2, -1, 0, np.nan]])


def test_rank_scale_separates_close_values_despite_outlier():
    colors = ColorScale.from_ranks(IMAGE).map_to_colors(IMAGE)[0, :5]

    indices = [abs(VALUE_COLORMAP.colors - color).sum(axis=1).argmin() for color in colors]
    assert min(np.diff(indices)) > VALUE_COLORMAP.N / 10


def test_color_scale_makes_nan_transparent():
    *_, alpha = ColorScale.from_ranks(IMAGE).map_to_colors(IMAGE)[0, 5]

    assert alpha == 0
