"""Rendering of the markers on a maze: the start, the goal, items, doors and the agent."""

import functools
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from absrl.abstractions.slice_labels import abbreviate_location
from absrl.abstractions.slices import Slice, Slices
from absrl.worlds.maze import DOOR, MARKS, Maze
from absrl_tui.rendering.cell_buffer import BOLD, REVERSE, CellBuffer
from absrl_tui.rendering.glyphs import HEADING_GLYPHS, get_heading
from absrl_tui.rendering.projection import MazeProjection
from absrl_tui.rendering.theme import BLACK, BROWN, SILVER, WHITE, Theme

DEPOT_SYMBOL, PASSENGER_SYMBOL = "D", "P"
MARKER_COLORS = {
    "S": (BLACK, WHITE),
    "G": (BLACK, WHITE),
    DEPOT_SYMBOL: (SILVER, BLACK),
    chr(DOOR): (WHITE, BROWN),
}
"""(foreground, background) by symbol. High contrast keeps a marker legible on any overlay."""


@functools.lru_cache(maxsize=16)
def _find_static_markers(maze: Maze) -> dict[str, NDArray[np.intp]]:
    """Return the (row, column) pairs of the markers in the map itself, by symbol."""
    markers = {chr(code): np.argwhere(maze.cells == code) for code in (*MARKS, DOOR)}
    return markers | {"S": np.array([maze.start] if maze.start else [], np.intp).reshape(-1, 2)}


@functools.lru_cache(maxsize=64)
def find_slice_markers(slices: Slices, visible_slice: Slice) -> dict[str, NDArray[np.intp]]:
    """Return the (row, column) pairs of the state-dependent markers in a slice, by symbol."""
    cells_by_symbol = defaultdict(list)
    for marker in slices.spec.marks:
        if visible_slice[marker.variable - 2] == marker.value:  # A slice omits row and column.
            cells_by_symbol[marker.symbol].append((marker.row, marker.col))
    return {symbol: np.array(cells) for symbol, cells in cells_by_symbol.items()}


class MarkerRenderer:
    """Draws markers into `buffer`. With `has_colored_layer`, the colors of items are inverted."""

    def __init__(
        self, buffer: CellBuffer, projection: MazeProjection, theme: Theme, has_colored_layer: bool
    ) -> None:
        self._buffer, self._projection, self._theme = buffer, projection, theme
        self._item_colors = (theme.flag, BLACK) if has_colored_layer else (BLACK, theme.flag)

    def render_markers(self, slices: Slices | None = None, visible_slice: Slice = ()) -> None:
        """Draw the maze's static markers, and the state-dependent ones of `visible_slice`."""
        conditional_markers = slices.spec.marks if slices else ()
        for symbol, cells in _find_static_markers(self._projection.maze).items():
            is_static = all(marker.symbol != symbol for marker in conditional_markers)
            if len(cells) and (symbol == DEPOT_SYMBOL or is_static):
                self._draw_marker(cells, symbol, *MARKER_COLORS.get(symbol, self._item_colors))
        if slices is None:
            return
        for marker in conditional_markers:
            # Every depot has a passenger marker, which gives the depot's name in slice labels.
            if marker.symbol == PASSENGER_SYMBOL:
                location = slices.spec.variables[marker.variable].labels[marker.value]
                if len(name := abbreviate_location(location)) == 1:
                    cells = np.array([[marker.row, marker.col]])
                    self._draw_marker(cells, name, *MARKER_COLORS[DEPOT_SYMBOL])
        for symbol, cells in find_slice_markers(slices, visible_slice).items():
            self._draw_marker(cells, symbol, *MARKER_COLORS.get(symbol, self._item_colors))

    def render_agent(self, slices: Slices, visible_slice: Slice, state: int) -> None:
        """Draw the agent in `state`, as a hollow circle if that is outside `visible_slice`."""
        features = slices.coordinates[state]
        if heading := get_heading(slices.spec, features.tolist()):
            symbol = HEADING_GLYPHS[heading]
        elif self._theme.uses_full_cells:
            symbol = "@"
        else:
            symbol = "●" if slices.get_slice(state) == visible_slice else "○"
        self._draw_marker(features[None], symbol, WHITE, self._theme.agent)

    def _draw_marker(
        self, cells: NDArray[Any], symbol: str, foreground: int, background: int
    ) -> None:
        """Draw `symbol` at the visible ones of `cells`, whose rows start with (row, column)."""
        projection = self._projection
        cells = cells[projection.is_cell_visible(cells[:, 0], cells[:, 1])]
        if symbol == chr(DOOR) and (scale := projection.maze.scale) > 1:  # One for each block.
            cells = cells[(cells % scale == scale // 2).all(axis=1)]
        x, y = projection.get_screen_position(cells[:, 0], cells[:, 1])
        style = BOLD | (REVERSE if self._theme.color_depth == "none" else 0)
        # A character is half as wide as it is high, so pad the marker if the cell is wide enough.
        zoom = projection.pixels_per_cell
        padding_offsets = (-1, 1) if zoom >= 3 else (1,) if zoom >= 2 else ()
        for offset in padding_offsets:
            padding_x = np.clip(x + offset, projection.x, projection.x + projection.width - 1)
            self._buffer.cells[y, padding_x] = (ord(" "), background, background, style)
        self._buffer.cells[y, x] = (ord(symbol), foreground, background, style)
