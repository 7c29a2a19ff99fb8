"""Rendering of the names and the limits of a plane's two axes."""

import numpy as np

from absrl_tui.rendering.cell_buffer import CellBuffer, Span
from absrl_tui.rendering.plane.projection import PlaneProjection, format_variable_value
from absrl_tui.rendering.theme import Theme

Y_AXIS_WIDTH = 7


def render_axes(buffer: CellBuffer, plane: PlaneProjection, theme: Theme) -> None:
    """Label `plane` in the first and last rows and the first `Y_AXIS_WIDTH` columns of `buffer`."""
    x_variable, y_variable = (plane.variables[axis] for axis in plane.axes)
    x_axis = buffer.get_region(Y_AXIS_WIDTH, buffer.height - 1, plane.width, 1)
    y_axis = buffer.get_region(0, 1, Y_AXIS_WIDTH - 1, buffer.height - 2)
    if plane.wrapped_shape:
        row_count, column_count = plane.wrapped_shape
        title = f"{x_variable.name}, {column_count:,} to a row"
        x_axis.write_centered(0, Span(title, theme.foreground))
        rows_per_label = -(-row_count // max(y_axis.height // 2, 1))
        first_values = np.arange(0, row_count, rows_per_label) * column_count + x_variable.low
        _, pixel_ys = plane.project_points(first_values[:, None])
        for value, pixel_y in zip(first_values, pixel_ys, strict=True):
            y = int(pixel_y) * y_axis.height // plane.height
            y_axis.write_right_aligned(y, Span(f"{value:g}", theme.muted))
        return
    low_label = format_variable_value(x_variable, x_variable.low)
    high_label = format_variable_value(x_variable, x_variable.high)
    title = f"{x_variable.name} →"
    # The limits are omitted unless everything fits, because a truncated number is misleading.
    if (title_width := x_axis.width - len(low_label) - len(high_label) - 2) >= len(title):
        x_axis.write_spans(0, 0, Span(low_label, theme.muted))
        x_axis.write_right_aligned(0, Span(high_label, theme.muted))
        x_axis = x_axis.get_region(len(low_label) + 1, 0, title_width, 1)
    x_axis.write_centered(0, Span(title, theme.foreground))
    if len(plane.variables) > 1:
        arrow = "↓" if plane.is_y_downward else "↑"
        buffer.write_spans(Y_AXIS_WIDTH, 0, Span(f"{arrow} {y_variable.name}", theme.foreground))
        low, high = y_variable.low, y_variable.high
        limits = (low, high) if plane.is_y_downward else (high, low)
        for y, limit in zip((0, y_axis.height - 1), limits, strict=True):
            label = format_variable_value(y_variable, limit)
            y_axis.write_right_aligned(y, Span(label, theme.muted))
