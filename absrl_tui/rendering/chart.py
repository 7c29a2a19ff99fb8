"""Line charts in braille dots, with bands, a reference line and markers on the x axis."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from absrl_tui.rendering.cell_buffer import BACKGROUND, FOREGROUND, GLYPH, CellBuffer, Span
from absrl_tui.rendering.text import format_compact
from absrl_tui.rendering.theme import Theme
from absrl_tui.rendering.ticks import compute_log_ticks, compute_ticks, round_up_axis_limit

BRAILLE_BASE = 0x2800
BRAILLE_DOT_BITS = np.array([[1, 8], [2, 16], [4, 32], [64, 128]])  # By dot row and dot column.
SERIES_GLYPHS = "*o+x#%"  # Distinguish series in ASCII mode and without color.

Y_AXIS_WIDTH = 6
LOG_MARGIN = 1.1  # Keeps the lowest value above the bottom of a logarithmic y axis.
MIN_Y_TICK_SPACING, MIN_X_TICK_SPACING = 2.5, 7  # In characters.
BAND_OPACITY = 0.14
MIN_BAND_COVERAGE = 0.3  # A cell is tinted if the band covers more than this fraction of it.


@dataclass(frozen=True, eq=False)
class Series:
    """One curve, with `x` ascending.

    Points in the same dot column are averaged. Any other smoothing is left to the caller.
    """

    x: NDArray[Any]
    y: NDArray[Any]
    color: int
    band: tuple[NDArray[Any], NDArray[Any]] | None = None
    """The lower and the upper bound at each x."""
    depth: float = 0
    """Where curves cross, the one with the lowest depth is on top."""


@dataclass(frozen=True, eq=False)
class Chart:
    """The data and axis options of a line chart."""

    series: Sequence[Series]
    x_label: str = ""
    reference_line: tuple[float, str] | None = None
    """The y value and the name of a horizontal line, such as the optimum."""
    x_markers: Sequence[float] | NDArray[Any] = ()
    """The x values to mark on the axis."""
    x_markers_label: str = ""
    y_limits: tuple[float, float] | None = None
    """The range of the y axis. If None, it is computed from the data."""
    log_x: bool = False
    log_y: bool = False


class _BinnedSeries(NamedTuple):
    """A series with one value for each dot column, and NaN outside its x range."""

    mean: NDArray[np.float64]
    lower: NDArray[np.float64]
    upper: NDArray[np.float64]


def compute_moving_average(values: NDArray[Any], window: int) -> NDArray[np.float64]:
    """Return the trailing mean over `window` values, or over fewer at the start."""
    sums = np.cumsum(values, dtype=np.float64)
    sums[window:] -= sums[:-window].copy()
    return sums / np.minimum(np.arange(1, len(values) + 1), window)


def render_chart(
    buffer: CellBuffer, chart: Chart, theme: Theme, label_row: CellBuffer | None = None
) -> None:
    """Draw `chart` with its axes in `buffer`.

    The x tick labels go in `label_row`, one row as wide as `buffer`. If that is None, they go in
    the last row of `buffer`, provided that it has at least 5 rows.
    """
    if label_row is None and buffer.height >= 5:
        label_row = buffer.get_region(0, buffer.height - 1, buffer.width, 1)
        buffer = buffer.get_region(0, 0, buffer.width, buffer.height - 1)
    all_series = [series for series in chart.series if len(series.x)]
    axis_height = int(buffer.height >= 3)
    area = buffer.get_region(
        Y_AXIS_WIDTH, 0, buffer.width - Y_AXIS_WIDTH - 1, buffer.height - axis_height
    )
    if not all_series or area.width < 2 or area.height < 1:
        return
    dots_per_column, dots_per_row = (1, 1) if theme.ascii_only else (2, 4)
    dot_width, dot_height = area.width * dots_per_column, area.height * dots_per_row
    bin_edges = _compute_bin_edges(all_series, dot_width, chart.log_x)
    all_binned = [_downsample_series(series, bin_edges) for series in all_series]
    low, high = chart.y_limits or _compute_y_limits(all_binned, chart)

    def to_dot_row(y: Any) -> NDArray[np.intp]:
        if chart.log_y:
            fraction = np.log(np.maximum(y, low) / low) / math.log(high / low)
        else:
            fraction = (np.asarray(y) - low) / (high - low or 1)
        fraction = np.clip(np.nan_to_num(fraction), 0, 1)
        return np.round((1 - fraction) * (dot_height - 1)).astype(np.intp)

    for series, (_, lower, upper) in zip(all_series, all_binned, strict=True):
        if series.band is not None and theme.supports_blending:
            is_valid = np.isfinite(lower + upper)
            dots = _fill_columns(to_dot_row(upper), to_dot_row(lower), is_valid, dot_height)
            dots_by_cell = dots.reshape(area.height, dots_per_row, area.width, dots_per_column)
            in_band = dots_by_cell.mean(axis=(1, 3)) > MIN_BAND_COVERAGE
            colors = area.cells[..., BACKGROUND]
            colors[in_band] = theme.blend_colors(colors[in_band], series.color, BAND_OPACITY)

    lowest_tick = low * LOG_MARGIN if chart.log_y else low
    compute_y_ticks = compute_log_ticks if chart.log_y else compute_ticks
    y_ticks = compute_y_ticks(lowest_tick, high, area.height / MIN_Y_TICK_SPACING)
    inner_ticks = [y for y in y_ticks if 1 < to_dot_row(y) // dots_per_row < area.height - 2]
    labels_by_row = {
        int(to_dot_row(y)) // dots_per_row: Span(_format_y_label(y), theme.muted)
        for y in (*inner_ticks, lowest_tick, high)
    }
    if chart.reference_line is not None:
        reference_y = chart.reference_line[0]
        row, dot_row = divmod(int(to_dot_row(reference_y)), dots_per_row)
        dash = ord("-") if theme.ascii_only else BRAILLE_BASE + int(BRAILLE_DOT_BITS[dot_row, 0])
        area.cells[row, :, GLYPH], area.cells[row, :, FOREGROUND] = dash, theme.foreground
        labels_by_row[row] = Span(_format_y_label(reference_y), theme.foreground)

    front_to_back = sorted(range(len(all_series)), key=lambda index: all_series[index].depth)
    for index in reversed(front_to_back):
        means = all_binned[index].mean
        dots = _trace_curve(to_dot_row(means), np.isfinite(means), dot_height)
        glyph = SERIES_GLYPHS[index % len(SERIES_GLYPHS)]
        _draw_dots(area, dots, all_series[index].color, glyph, theme, len(all_series) > 1)

    y_axis = buffer.get_region(0, 0, Y_AXIS_WIDTH - 1, area.height)
    for row, label in labels_by_row.items():
        y_axis.write_right_aligned(row, label)
    axis_row = buffer.get_region(Y_AXIS_WIDTH, area.height, area.width, axis_height)
    _render_x_axis(axis_row, label_row, chart, bin_edges, theme)


def _format_y_label(value: float) -> str:
    """Format `value` with three significant digits, or two if it would not fit the y axis."""
    label = format_compact(value)
    return label if len(label) < Y_AXIS_WIDTH else format_compact(value, significant_digits=2)


def _compute_bin_edges(
    all_series: Sequence[Series], bin_count: int, log_scale: bool
) -> NDArray[np.float64]:
    """Return the edges of `bin_count` bins that cover the x values of `all_series`."""
    end = max(round_up_axis_limit(max(float(series.x[-1]) for series in all_series)), 2)
    start = max(min(float(series.x[0]) for series in all_series), 1) if log_scale else 0
    return (np.geomspace if log_scale else np.linspace)(min(start, end / 2), end, bin_count + 1)


def _downsample_series(series: Series, bin_edges: NDArray[np.float64]) -> _BinnedSeries:
    """Compute the mean and the band's extremes in each bin, interpolating over empty bins."""
    offsets = np.searchsorted(series.x, bin_edges.astype(np.float64))
    offsets[0], offsets[-1] = 0, len(series.x)
    point_counts = np.diff(offsets)
    nonempty = np.flatnonzero(point_counts)
    lower, upper = series.band or (series.y, series.y)
    statistics = (
        np.add.reduceat(series.y, offsets[nonempty], dtype=np.float64) / point_counts[nonempty],
        np.minimum.reduceat(lower, offsets[nonempty]),
        np.maximum.reduceat(upper, offsets[nonempty]),
    )
    bins = np.arange(len(bin_edges) - 1)
    return _BinnedSeries(
        *(np.interp(bins, nonempty, values, left=np.nan, right=np.nan) for values in statistics)
    )


def _compute_y_limits(all_binned: Sequence[_BinnedSeries], chart: Chart) -> tuple[float, float]:
    """Return round y limits that include every mean and the reference line."""
    reference = chart.reference_line[:1] if chart.reference_line else ()
    values = np.concatenate([*(binned.mean for binned in all_binned), reference])
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
    if chart.log_y:
        low = max(low, 1e-9 if low > 0 else 1)
        return low / LOG_MARGIN, round_up_axis_limit(max(high, 2 * low))
    if 0 < high - low < 0.4 * abs(high):  # Including 0 would leave the chart mostly empty.
        unit = 10.0 ** math.floor(math.log10(max(high - low, abs(high) / 50)))
        return math.floor(low / unit) * unit, math.ceil(high / unit) * unit
    low = -round_up_axis_limit(-low) if low < 0 else 0.0
    if high < 0:
        return low, high
    return low, round_up_axis_limit(high) if high or not low else 0.0


def _trace_curve(rows: NDArray[np.intp], is_valid: NDArray[Any], height: int) -> NDArray[Any]:
    """Return a mask of dots that joins `rows`, one for each column, into a connected line."""
    has_previous = np.roll(is_valid, 1) & (np.arange(len(rows)) > 0)
    start_rows = np.where(has_previous, np.roll(rows, 1), rows)
    start_rows += np.sign(rows - start_rows)
    top, bottom = np.minimum(rows, start_rows), np.maximum(rows, start_rows)
    return _fill_columns(top, bottom, is_valid, height)


def _fill_columns(
    top: NDArray[Any], bottom: NDArray[Any], is_valid: NDArray[Any], height: int
) -> NDArray[Any]:
    """Return a mask of `height` rows, set from `top` to `bottom` inclusive in valid columns."""
    rows = np.arange(height)[:, None]
    return (rows >= top) & (rows <= bottom) & is_valid


def _draw_dots(
    area: CellBuffer,
    dots: NDArray[np.bool_],
    color: int,
    fallback_glyph: str,
    theme: Theme,
    has_other_series: bool,
) -> None:
    """Draw the mask `dots` in braille, or as `fallback_glyph` if the theme requires that."""
    if theme.ascii_only:
        is_drawn, glyphs = dots, np.full(dots.shape, ord(fallback_glyph))
    else:
        dots_by_cell = dots.reshape(area.height, 4, area.width, 2)
        bits = np.einsum("ydxa,da->yx", dots_by_cell, BRAILLE_DOT_BITS)
        is_drawn, glyphs = bits > 0, BRAILLE_BASE + bits
        if has_other_series and theme.color_depth == "none":
            glyphs[:] = ord(fallback_glyph)
    area.cells[is_drawn, GLYPH], area.cells[is_drawn, FOREGROUND] = glyphs[is_drawn], color


def _render_x_axis(
    axis_row: CellBuffer,
    label_row: CellBuffer | None,
    chart: Chart,
    bin_edges: NDArray[np.float64],
    theme: Theme,
) -> None:
    """Draw the axis with its ticks and markers in `axis_row`, and its labels in `label_row`."""

    def to_column(x: Any) -> Any:
        return np.searchsorted(bin_edges, x) * axis_row.width // len(bin_edges)

    start, end = float(bin_edges[0]), float(bin_edges[-1])
    max_intervals = axis_row.width / MIN_X_TICK_SPACING
    if chart.log_x:
        ticks = compute_log_ticks(start, end, max_intervals)
    else:
        ticks = compute_ticks(start, end, max_intervals, integers_only=True)
    cells = axis_row.cells
    cells[..., GLYPH], cells[..., FOREGROUND] = ord("─"), theme.faint
    cells[:, to_column([start, *(x for x in ticks if x < end), end]), GLYPH] = ord("┬")
    markers = np.asarray(chart.x_markers, np.float64)
    marker_columns = to_column(markers[markers <= end])
    cells[:, marker_columns, GLYPH], cells[:, marker_columns, FOREGROUND] = ord("┴"), theme.flag
    if label_row is None:
        return
    # The axis name precedes the last tick label. Labels that would overlap it are omitted.
    name = f" {chart.x_label}:" if chart.x_label else ""
    end_label = Span(f"{name} {format_compact(end)} ", theme.muted)
    end_label_column = label_row.write_right_aligned(0, end_label)
    next_free_column = 0
    for x in (start, *ticks):
        label = f" {format_compact(x)} "
        left = Y_AXIS_WIDTH + int(to_column(x)) - (len(label) - 1) // 2
        if next_free_column <= left and left + len(label) <= end_label_column + 1:
            next_free_column = label_row.write_spans(left, 0, Span(label, theme.muted))
