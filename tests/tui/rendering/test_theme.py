import numpy as np
import pytest
from scipy.spatial.distance import pdist

from absrl_tui.rendering.theme import Theme, make_theme, unpack_rgb

# Matrices that simulate color vision deficiencies in linear RGB.
SIMULATION_MATRICES = {
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
}


@pytest.mark.parametrize("name", ["value", "heat"])
def test_colormap_increases_in_luma(name):
    luma = unpack_rgb(Theme().get_colormap(name)) @ [0.2126, 0.7152, 0.0722]

    assert (np.diff(luma) > 0).all()


@pytest.mark.parametrize("deficiency", SIMULATION_MATRICES)
@pytest.mark.parametrize(
    "colors",
    [
        pytest.param(Theme().region_colors, id="regions"),
        pytest.param(Theme().series_colors[:4], id="dark_series"),
        pytest.param(make_theme(is_dark=False).series_colors[:2], id="light_series"),
    ],
)
def test_palette_is_distinguishable_with_color_blindness(colors, deficiency):
    linear = ((unpack_rgb(colors) / 255 + 0.055) / 1.055) ** 2.4
    simulated = np.clip(linear @ np.transpose(SIMULATION_MATRICES[deficiency]), 0, 1) ** (1 / 2.2)

    assert pdist(255 * simulated).min() > 25
