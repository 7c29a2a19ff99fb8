"""Rendering of a world that consists of moving discs. The first body is the agent."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from absrl.worlds.base import Body, WorldSpec
from absrl_tui.rendering.cell_buffer import CellBuffer, Span
from absrl_tui.rendering.maze import render_pixels
from absrl_tui.rendering.plane.projection import get_variable_extent
from absrl_tui.rendering.theme import Theme

MOTION_BLUR_STEPS = 12
MOTION_BLUR_OPACITY = 0.1
BODY_LABELS = {"green": "catch", "red": "avoid"}


def _get_body_color(body: Body, is_agent: bool, theme: Theme) -> int:
    colors_by_name = {"green": theme.success, "red": theme.trap}
    return theme.accent if is_agent else colors_by_name.get(body.colour, theme.flag)


def _get_body_glyph(body: Body, is_agent: bool) -> str:
    """Return the glyph that represents `body` if the theme `uses_full_cells`."""
    return "@" if is_agent else body.name[0].upper()


def build_arena_legend(spec: WorldSpec, theme: Theme) -> list[list[Span]]:
    """Return one legend entry for each body."""
    entries = []
    for index, body in enumerate(spec.bodies):
        is_agent = index == 0
        glyph = _get_body_glyph(body, is_agent) if theme.uses_full_cells else "●"
        swatch = Span(f" {glyph}", _get_body_color(body, is_agent, theme))
        entries.append([swatch, Span(f" {BODY_LABELS.get(body.name, body.name)} ", theme.muted)])
    return entries


def render_arena(buffer: CellBuffer, spec: WorldSpec, points: NDArray[Any], theme: Theme) -> None:
    """Draw the bodies at the last row of `points`, with motion blur from the preceding rows."""
    height, width = shape = (buffer.height * theme.pixels_per_row, buffer.width)
    agent = spec.bodies[0]
    x_variable, y_variable = spec.variables[agent.x[0]], spec.variables[agent.y[0]]
    x_extent, y_extent = get_variable_extent(x_variable), get_variable_extent(y_variable)
    y = y_variable.low + (np.arange(height)[:, None] + 0.5) / height * y_extent
    x = x_variable.low + (np.arange(width) + 0.5) / width * x_extent
    pixel_size = x_extent / width
    colors, glyphs = np.full(shape, theme.floor, np.int32), np.full(shape, ord(" "), np.int32)
    passes: list[tuple[NDArray[Any], float]] = [(points[-1:], 1)]
    if theme.supports_blending and not theme.uses_full_cells:
        passes.insert(0, (points[-MOTION_BLUR_STEPS:-1:2], MOTION_BLUR_OPACITY))
    for pass_points, opacity in passes:
        for body in spec.bodies[::-1]:
            color = _get_body_color(body, body is agent, theme)
            for point in pass_points:
                distance = np.hypot(x - point[list(body.x)].sum(), y - point[list(body.y)].sum())
                coverage = np.clip((body.radius - distance) / pixel_size + 0.5, 0, 1)
                colors = theme.blend_colors(colors, color, np.round(coverage * 3) / 3 * opacity)
                glyphs[coverage >= 0.5] = ord(_get_body_glyph(body, body is agent))
    render_pixels(buffer, colors, glyphs, theme.pixels_per_row)
