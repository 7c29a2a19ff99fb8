import numpy as np

from absrl_tui.rendering.layer import Layer
from absrl_tui.rendering.theme import Theme


def test_value_range_keeps_contrast_when_many_values_are_far_below():
    layer = Layer(np.concatenate([np.full(20, -10_000.0), np.linspace(-80, 0, 80)]))
    states = np.arange(100)

    colors, _ = layer.compute_colors(states, layer.compute_value_range(states), Theme())

    assert colors[0] == Theme().value[0]
    assert len(set(colors[20:])) > 20
