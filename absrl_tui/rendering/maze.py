"""Rendering of a maze: its terrain, a layer, paths, markers, the agent and the cursor."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from absrl.abstractions.slices import Slice, Slices
from absrl.worlds.maze import DOOR, PIT, TRAP, Maze, Position
from absrl_tui.rendering.cell_buffer import (
    BACKGROUND,
    BOLD,
    FOREGROUND,
    GLYPH,
    REVERSE,
    CellBuffer,
    Span,
)
from absrl_tui.rendering.glyphs import FORWARD_GLYPH, get_action_glyph, get_heading
from absrl_tui.rendering.layer import COLOR_FALLBACK_GLYPHS, Layer, format_value_label
from absrl_tui.rendering.markers import MarkerRenderer, find_slice_markers
from absrl_tui.rendering.projection import MazeProjection, get_cached_projection
from absrl_tui.rendering.theme import BROWN, WHITE, Theme, get_contrast_color

SPACE = ord(" ")
MIN_LABEL_ZOOM = 5  # Pixels per cell at which a cell has a row of characters below its center.

DIMMED_OPACITY = 0.35  # For states outside a layer's `highlight_mask`.
CURSOR_REGION_OPACITY = 0.4
STRONG_BORDER_OPACITY, WEAK_BORDER_OPACITY = 0.22, 0.09
TRAP_OPACITY, PIT_OPACITY = 0.65, 0.55
GLYPH_OPACITY = 0.7


@dataclass(frozen=True, eq=False)
class MazeContents:
    """The state-dependent data to draw on a maze."""

    slices: Slices
    visible_slice: Slice
    layer: Layer
    trajectory: NDArray[Any] | None = None
    """Recent states, oldest first. The last is the agent's current state."""
    is_tile: bool = False
    """Whether other slices are displayed too. If so, paths are clipped to `visible_slice`."""


def render_maze(
    buffer: CellBuffer,
    maze: Maze,
    theme: Theme,
    contents: MazeContents | None = None,
    *,
    zoom: float | None = None,
    center: Position = (0, 0),
    cursor: Position | None = None,
) -> MazeProjection | None:
    """Draw `maze` centered in `buffer`, and return its projection, or None if `buffer` is empty.

    `zoom` is in pixels per cell, and None fits the maze. `center` applies only with a `zoom`.
    """
    if not buffer.width or not buffer.height:
        return None
    projection = get_cached_projection(
        maze, buffer.width, buffer.height, theme.pixels_per_row, zoom, center if zoom else (0, 0)
    )
    raster = _MazeRaster(projection, theme)
    if contents is not None:
        raster.add_layer(contents, cursor)
    raster.add_terrain(contents)
    if contents is not None:
        raster.add_paths(contents)
    region = buffer.get_region(projection.x, projection.y, projection.width, projection.height)
    render_pixels(region, raster.colors, raster.glyphs, theme.pixels_per_row)

    if contents is None:
        MarkerRenderer(buffer, projection, theme, has_colored_layer=False).render_markers()
    else:
        layer, slices, visible_slice = contents.layer, contents.slices, contents.visible_slice
        if layer.glyphs is not None and (projection.pixels_per_cell >= 1 or not contents.is_tile):
            heading = get_heading(slices.spec, (0, 0, *visible_slice))
            raster.render_glyphs(region, layer.glyphs, heading)
        if layer.render_decorations is not None:
            layer.render_decorations(buffer, projection, visible_slice, theme)
        if layer.show_values and layer.opacity == 1:
            raster.render_value_labels(region, contents)
        markers = MarkerRenderer(buffer, projection, theme, layer.is_colored)
        markers.render_markers(slices, visible_slice)
        if contents.trajectory is not None and len(contents.trajectory):
            markers.render_agent(slices, visible_slice, int(contents.trajectory[-1]))
    if cursor is not None:
        _render_cursor(buffer, projection, cursor, theme)
    return projection


def _render_cursor(
    buffer: CellBuffer, projection: MazeProjection, cursor: Position, theme: Theme
) -> None:
    """Draw brackets around the cell `cursor`, if it is in the maze and visible."""
    if np.less(cursor, projection.maze.cells.shape).all() and projection.is_cell_visible(*cursor):
        x, y = projection.get_screen_position(*cursor)
        for offset, bracket in ((-1, "["), (1 + (projection.pixels_per_cell == 2), "]")):
            span = Span(bracket, theme.foreground, BOLD | REVERSE, theme.background)
            buffer.write_spans(x + offset, y, span)


def render_pixels(
    buffer: CellBuffer, colors: NDArray[Any], glyphs: NDArray[Any], pixels_per_row: int
) -> None:
    """Fill `buffer` with an image, as half blocks or, if `pixels_per_row` is 1, as `glyphs`.

    `colors` and `glyphs` have shape (pixel_height, buffer.width).
    """
    cells = buffer.cells
    if pixels_per_row == 1:
        cells[..., GLYPH] = glyphs
        cells[..., BACKGROUND] = colors
        cells[..., FOREGROUND] = get_contrast_color(colors)
        return
    upper, lower = colors[0::2], colors[1::2]
    cells[: len(lower), :, BACKGROUND], cells[..., FOREGROUND] = lower, upper
    cells[..., GLYPH] = np.where(upper == cells[..., BACKGROUND], SPACE, ord("▀"))


@functools.lru_cache(maxsize=64)
def _compute_pixel_states(
    projection: MazeProjection, slices: Slices, visible_slice: Slice
) -> NDArray[np.int32]:
    """Return the highest state index among the cells of each pixel, or -1 if there is none."""
    return projection.reduce_cells(np.maximum, slices.get_state_grid(visible_slice))


@functools.lru_cache(maxsize=64)
def _compute_symbol_mask(projection: MazeProjection, symbol: int) -> NDArray[np.bool_]:
    """Mark the pixels that contain a cell with the map symbol `symbol`."""
    return projection.reduce_cells(np.logical_or, projection.maze.cells == symbol)


@functools.lru_cache(maxsize=64)
def _compute_locked_door_mask(
    projection: MazeProjection, slices: Slices | None, visible_slice: Slice
) -> NDArray[np.bool_]:
    """Mark the pixels with a door that is locked in `visible_slice`; any door without `slices`."""
    if slices is None:
        return _compute_symbol_mask(projection, DOOR)
    if (cells := find_slice_markers(slices, visible_slice).get(chr(DOOR))) is None:
        return np.zeros(projection.wall_mask.shape, bool)
    is_locked = np.zeros(projection.maze.cells.shape, bool)
    is_locked[tuple(cells.T)] = True
    return projection.reduce_cells(np.logical_or, is_locked)


@functools.lru_cache(maxsize=16)
def _compute_unreachable_mask(projection: MazeProjection, slices: Slices) -> NDArray[np.bool_]:
    """Mark the pixels that contain no reachable cell."""
    return ~projection.reduce_cells(np.logical_or, slices.is_reachable)


class _MazeRaster:
    """A maze image under construction: each pixel's color, and its glyph for full-cell themes."""

    def __init__(self, projection: MazeProjection, theme: Theme) -> None:
        self._projection, self._theme = projection, theme
        shape = projection.wall_mask.shape
        self.colors = np.full(shape, theme.floor, np.int32)
        self.glyphs = np.full(shape, SPACE, np.int32)
        self._states = np.full(shape, -1, np.int32)
        self._is_occupied = projection.wall_mask.copy()
        """Pixels of walls, doors and paths, which a layer's glyphs must not cover."""

    def add_layer(self, contents: MazeContents, cursor: Position | None) -> None:
        """Color the pixels from `contents.layer`, and highlight the region under `cursor`."""
        theme, layer, slices = self._theme, contents.layer, contents.slices
        visible_slice = contents.visible_slice
        states = self._states = _compute_pixel_states(self._projection, slices, visible_slice)
        value_range = layer.compute_value_range(slices.get_states(visible_slice))
        colors, glyphs = layer.compute_colors(states, value_range, theme)
        has_color = (states >= 0) & (colors >= 0)
        opacity: Any = layer.opacity
        if layer.highlight_mask is not None:
            opacity = np.where(layer.highlight_mask[states], 1.0, DIMMED_OPACITY * opacity)
        if np.any(opacity < 1):
            colors = theme.blend_colors(theme.floor, colors, opacity)
        self.colors = np.where(has_color, colors, self.colors)
        if theme.color_depth == "none":
            self.glyphs = np.where(has_color & (opacity >= 0.5), glyphs, self.glyphs)
        if layer.regions is not None and theme.supports_blending:
            regions = np.where(self._is_occupied | (states < 0), -1, layer.regions[states])
            self._add_region_borders(regions)
            cursor_state = None if cursor is None else slices.find_state(visible_slice, cursor)
            if cursor_state is not None:
                is_selected = (regions == layer.regions[cursor_state]) & (regions >= 0)
                self.colors[is_selected] = theme.blend_colors(
                    self.colors[is_selected], WHITE, CURSOR_REGION_OPACITY
                )
        if layer.warning_mask is not None:
            has_warning = layer.warning_mask[states] & (states >= 0)
            self._set_pixels(has_warning, theme.flag, COLOR_FALLBACK_GLYPHS["flag"])
        is_unreachable = _compute_unreachable_mask(self._projection, slices)
        self._set_pixels(is_unreachable, theme.unreachable, "·")

    def _add_region_borders(self, regions: NDArray[Any]) -> None:
        """Darken the bottom and right edges between `regions`, given by pixel with -1 for none."""
        is_border = np.zeros(regions.shape, bool)
        is_border[:-1] = (regions[:-1] != regions[1:]) & (regions[1:] >= 0)
        is_border[:, :-1] |= (regions[:, :-1] != regions[:, 1:]) & (regions[:, 1:] >= 0)
        is_border &= regions >= 0
        # Strong borders would hide regions that are only a few pixels wide.
        has_large_regions = self._projection.pixels_per_cell >= 1.2 and is_border.mean() < 0.3
        opacity = STRONG_BORDER_OPACITY if has_large_regions else WEAK_BORDER_OPACITY
        theme = self._theme
        self.colors[is_border] = theme.blend_colors(self.colors[is_border], theme.wall, opacity)

    def add_terrain(self, contents: MazeContents | None) -> None:
        """Draw traps, pits, locked doors and walls."""
        theme, projection = self._theme, self._projection
        if (is_trap := _compute_symbol_mask(projection, TRAP)).any():
            # An area of traps is stippled, so that the layer stays visible. Single traps are solid.
            y, x = np.indices(is_trap.shape)
            is_isolated = ~(np.roll(is_trap, 1, 0) | np.roll(is_trap, -1, 0))
            stipple = is_trap & ((y % 2 == 0) & (x % 2 == 0) | is_isolated)
            trap_colors = theme.blend_colors(self.colors[stipple], theme.trap, TRAP_OPACITY)
            self._set_pixels(stipple, trap_colors, "T")
        pit_color = theme.blend_colors(theme.wall, theme.trap, PIT_OPACITY)
        self._set_pixels(_compute_symbol_mask(projection, PIT), pit_color, "H")
        slices, visible_slice = (
            (contents.slices, contents.visible_slice) if contents else (None, ())
        )
        is_locked_door = _compute_locked_door_mask(projection, slices, visible_slice)
        self._set_pixels(is_locked_door, BROWN, chr(DOOR))
        self._is_occupied |= is_locked_door
        solid_glyph = "#" if theme.ascii_only else "█"
        wall_glyph = solid_glyph if theme.color_depth == "none" else " "
        self._set_pixels(projection.wall_mask, theme.wall, wall_glyph)

    def add_paths(self, contents: MazeContents) -> None:
        """Draw the layer's paths, and the agent's trajectory with its older steps faded."""
        theme, coordinates = self._theme, contents.slices.coordinates
        for states, color_name, includes_other_slices in contents.layer.paths:
            cells = coordinates[states]
            if contents.is_tile or not includes_other_slices:
                cells = cells[(cells[:, 2:] == contents.visible_slice).all(axis=1)]
            pixels, _ = self._trace_path(cells)
            glyph = COLOR_FALLBACK_GLYPHS.get(color_name, "*")
            self._set_pixels(pixels, getattr(theme, color_name), glyph)
            self._is_occupied[pixels] = True
        if contents.trajectory is not None and len(contents.trajectory):
            max_length = max(sum(self._projection.maze.cells.shape) // 2, 4)
            pixels, progress = self._trace_path(coordinates[contents.trajectory[-max_length:]])
            opacity = 0.25 + np.round(progress * 4) / 5.5  # Five levels, from 0.25 to nearly 1.
            colors = theme.blend_colors(self.colors[pixels], theme.agent, opacity)
            self._set_pixels(pixels, colors, COLOR_FALLBACK_GLYPHS["agent"])
            self._is_occupied[pixels] = True

    def _trace_path(self, cells: NDArray[Any]) -> tuple[tuple[Any, Any], NDArray[np.float64]]:
        """Rasterize the path through `cells`. Cells that are not adjacent are not connected.

        Returns:
            The (y, x) index arrays of its visible pixels, and the position of each pixel along the
            path, as a fraction in (0, 1].
        """
        center_y = self._projection.row_axis.get_center_pixel(cells[:, 0])
        center_x = self._projection.column_axis.get_center_pixel(cells[:, 1])
        centers = np.stack([center_y, center_x], axis=1)
        deltas = np.diff(centers, axis=0, append=centers[-1:])
        deltas[:-1][np.abs(np.diff(cells[:, :2], axis=0)).sum(axis=1) > 1] = 0
        samples_per_step = max(int(np.abs(deltas).max(initial=1)), 1)
        fractions = np.arange(samples_per_step)[:, None] / samples_per_step
        samples = centers[:, None] + np.round(deltas[:, None] * fractions)
        pixels = samples.astype(int).reshape(-1, 2)
        visible = np.flatnonzero(((pixels >= 0) & (pixels < self.colors.shape)).all(axis=1))
        return (pixels[visible, 0], pixels[visible, 1]), (visible + 1) / max(len(pixels), 1)

    def _set_pixels(self, selection: Any, color: Any, glyph: str) -> None:
        """Set the color and the glyph of `selection`, a mask or a pair of index arrays."""
        self.colors[selection], self.glyphs[selection] = color, ord(glyph)

    def render_glyphs(self, buffer: CellBuffer, glyphs: NDArray[Any], heading: str | None) -> None:
        """Draw the per-state `glyphs` in every cell or, if cells are too small, on a sample grid.

        With a `heading`, the glyph of the forward action becomes an arrow in that direction.
        """
        projection, theme, states = self._projection, self._theme, self._states
        pixels_per_row = projection.pixels_per_row
        if projection.pixels_per_cell >= 2:
            rows, columns = projection.row_axis, projection.column_axis
            xs = np.unique(columns.get_center_pixel(columns.first_cells))
            ys = np.unique(rows.get_center_pixel(rows.first_cells))
            xs, ys = xs[(xs >= 0) & (xs < buffer.width)], ys[(ys >= 0) & (ys < len(states))]
        else:
            xs, ys = np.arange(0, buffer.width, 2), np.arange(0, len(states), pixels_per_row)
        y, x = (grid.ravel() for grid in np.meshgrid(ys, xs, indexing="ij"))
        other_half_y = np.minimum(y ^ (pixels_per_row - 1), len(states) - 1)
        codes = glyphs[states[y, x]]
        if heading is not None:
            codes = np.where(codes == ord(FORWARD_GLYPH), ord(get_action_glyph(heading)), codes)
        is_free = ~self._is_occupied[y, x] & ~self._is_occupied[other_half_y, x]
        is_drawn = (codes > 0) & (states[y, x] >= 0) & is_free
        y, x = y[is_drawn], x[is_drawn]
        background = self.colors[y, x]
        foreground = theme.blend_colors(background, get_contrast_color(background), GLYPH_OPACITY)
        style = BOLD if theme.color_depth == "none" else 0
        buffer.cells[y // pixels_per_row, x] = np.stack(
            [codes[is_drawn], foreground, background, np.full_like(x, style)], axis=1
        )

    def render_value_labels(self, buffer: CellBuffer, contents: MazeContents) -> None:
        """Print each cell's value below its center, if every label fits in its cell."""
        projection, layer = self._projection, contents.layer
        value_range = layer.compute_value_range(contents.slices.get_states(contents.visible_slice))
        values = layer.values
        if values is None or value_range is None or projection.pixels_per_cell < MIN_LABEL_ZOOM:
            return
        state_grid = contents.slices.get_state_grid(contents.visible_slice)
        rows, columns = projection.row_axis, projection.column_axis
        labels = {
            (row, column): format_value_label(float(values[state]), value_range)
            for row in range(rows.first_cells[0], rows.stop_cell)
            for column in range(columns.first_cells[0], columns.stop_cell)
            if (state := state_grid[row, column]) >= 0 and np.isfinite(values[state])
        }
        if max(map(len, labels.values()), default=0) >= projection.pixels_per_cell:
            return
        for (row, column), label in labels.items():
            x = int(columns.get_center_pixel(column)) - (len(label) - 1) // 2
            y = int(rows.get_center_pixel(row)) // projection.pixels_per_row + 1
            if x >= 0 and x + len(label) <= buffer.width and 0 <= y < buffer.height:
                background = int(self.colors[y * projection.pixels_per_row, x])
                foreground = int(get_contrast_color(background))
                buffer.write_spans(x, y, Span(label, foreground, background=background))
