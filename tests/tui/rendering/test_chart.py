import numpy as np

from absrl_tui.rendering.cell_buffer import BACKGROUND, CellBuffer
from absrl_tui.rendering.chart import Chart, Series, compute_moving_average, render_chart
from absrl_tui.rendering.theme import Theme, make_theme

ASCII_THEME = make_theme(color_depth="none", ascii_only=True)


def test_moving_average_uses_fewer_values_at_start():
    assert compute_moving_average(np.array([2, 4, 6, 0]), 2).tolist() == [2, 3, 5, 3]
    assert compute_moving_average(np.array([2, 4]), 9).tolist() == [2, 3]


def test_chart_positions_curve_reference_line_ticks_and_markers():
    buffer, x = CellBuffer.create_blank(37, 12, 0), np.linspace(0, 60, 1000)
    chart = Chart([Series(x, x, 0)], "episodes", reference_line=(27, "best"), x_markers=[57])

    render_chart(buffer, chart, ASCII_THEME)

    lines = buffer.to_text().splitlines()
    y_labels = [line[:5].strip() for line in lines[:10]]
    assert y_labels == ["60", "", "", "40", "", "27", "20", "", "", "0"]
    assert lines[0].endswith("* ")
    assert lines[9].startswith("    0 *")
    assert "---" in lines[5]
    assert lines[10:] == [
        "      ┬────────┬─────────┬────────┴┬ ",
        "      0        20       episodes: 60 ",
    ]


def test_chart_draws_series_with_lowest_depth_on_top():
    buffer, x = CellBuffer.create_blank(20, 8, 0), np.arange(9.0)

    render_chart(buffer, Chart([Series(x, x, 1, depth=9), Series(x, x, 2, depth=3)]), ASCII_THEME)

    assert "o" in buffer.to_text()
    assert "*" not in buffer.to_text()


def test_band_tints_background_between_bounds():
    theme = Theme()
    buffer = CellBuffer.create_blank(20, 12, theme.background)
    band = (np.full(11, 4.0), np.full(11, 6.0))
    series = Series(np.arange(11.0), np.full(11, 5.0), 0xFF0000, band)

    render_chart(buffer, Chart([series], y_limits=(0, 10)), theme)

    assert np.flatnonzero(buffer.cells[:, 10, BACKGROUND] != theme.background).tolist() == [4, 5]
