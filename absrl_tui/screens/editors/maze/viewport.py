"""The maze editor's cursor and zoom, and the mapping from screen positions to cells."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from absrl.worlds.maze import MARKS, START, Maze, Position
from absrl_tui.rendering.cell_buffer import CellBuffer
from absrl_tui.rendering.maze import MazeContents, render_maze
from absrl_tui.rendering.projection import (
    AxisProjection,
    MazeProjection,
    compute_fit_zoom,
    get_next_zoom,
)
from absrl_tui.rendering.theme import Theme
from absrl_tui.screens.editors.maze.draft import Brush, Patch, make_cell_patch


class Viewport:
    """The visible part of a draft. Cells are unscaled, and on a large maze many share a pixel."""

    def __init__(self, maze: Maze, cursor: Position) -> None:
        self.cursor = cursor
        self.uses_keyboard = True
        """Whether a key, and not the mouse, last moved the cursor. Only then is it drawn."""
        self.zoom: float | None = None
        """Pixels per scaled cell, or None to fit the maze."""
        self.projection: MazeProjection | None = None
        """The projection of the last render."""
        self._scale = maze.scale
        self._max_cell = np.array(maze.cells.shape) // maze.scale - 1
        self._fit_zoom = 1.0
        self._center_cell = self._scaled_cursor

    @property
    def _scaled_cursor(self) -> Position:
        """The center of the cursor's block of cells in the scaled maze."""
        row, column = (index * self._scale + (self._scale - 1) // 2 for index in self.cursor)
        return row, column

    def render_view(
        self, buffer: CellBuffer, maze: Maze, theme: Theme, contents: MazeContents | None
    ) -> None:
        """Render the scaled `maze` and the cursor, and store the projection."""
        self._fit_zoom = compute_fit_zoom(maze, max(buffer.width, 1), max(buffer.height, 1))
        # With no explicit zoom, cell sizes would depend on the walls and shift after each edit.
        self.projection = render_maze(
            buffer,
            maze,
            theme,
            contents,
            zoom=self.zoom or self._fit_zoom,
            center=self._center_cell,
            cursor=self._scaled_cursor if self.uses_keyboard else None,
        )

    def move_cursor(self, dx: int, dy: int) -> None:
        """Move by (dx, dy) pixels or cells, whichever is larger, and keep the cursor visible."""
        stride = max(int(1 / ((self.zoom or self._fit_zoom) * self._scale)), 1)
        unclamped_cell = np.add(self.cursor, (dy * stride, dx * stride))
        row, column = np.clip(unclamped_cell, 0, self._max_cell).tolist()
        self.cursor, self.uses_keyboard = (row, column), True
        if self.projection and not self.projection.is_cell_visible(*self._scaled_cursor):
            self._center_cell = self._scaled_cursor

    def adjust_zoom(self, direction: int) -> None:
        """Zoom one level in (1) or out (-1), and center on the cursor."""
        self.zoom = get_next_zoom(self.zoom, direction, self._fit_zoom)
        self._center_cell = self._scaled_cursor

    def move_to_pointer(self, x: int, y: int, brush: Brush | None = None) -> None:
        """Move the cursor to the cell at (x, y), or for an edge brush to the nearest edge's."""
        if (projection := self.projection) is None:
            return
        half_cell_pixels = int(projection.pixels_per_cell * self._scale // 2)
        if brush is not None and brush.edge_field == "wall_right":
            x -= half_cell_pixels
        elif brush is not None and brush.edge_field == "wall_below":
            y -= half_cell_pixels // 2
        x = min(max(x, projection.x), projection.x + projection.width - 1)
        y = min(max(y, projection.y), projection.y + projection.height - 1)
        row, column = projection.find_cell(x, y) or self._scaled_cursor
        self.cursor, self.uses_keyboard = (row // self._scale, column // self._scale), False

    def snap_to_mark(self, x: int, y: int, cells: NDArray[np.uint8]) -> None:
        """Move the cursor to a mark drawn at (x, y), whose character can start one cell earlier."""
        top, left = self.cursor
        offsets = np.argwhere(np.isin(cells[top : top + 2, left : left + 2], (START, *MARKS)))
        for row, column in (offsets + self.cursor).tolist():
            scaled_cell = row * self._scale, column * self._scale
            if self.projection and self.projection.get_screen_position(*scaled_cell) == (x, y):
                self.cursor = row, column

    def get_patch(self, cell: Position) -> Patch:
        """Return `cell` together with the cells that the input device cannot select separately."""
        if (projection := self.projection) is None:
            return make_cell_patch(cell)
        row_resolution = 1 if self.uses_keyboard else projection.pixels_per_row
        return (
            self._get_cell_range(projection.row_axis, cell[0], row_resolution),
            self._get_cell_range(projection.column_axis, cell[1], 1),
        )

    def _get_cell_range(self, axis: AxisProjection, index: int, resolution: int) -> slice:
        """Return the cells on `axis` that start in the same `resolution` pixels as cell `index`."""
        pixel_offsets = axis.cell_offsets[: -1 : self._scale]
        first_characters = -(-pixel_offsets // resolution)  # Rounds up.
        if resolution > 1 and np.diff(first_characters).all():  # No cells share a character.
            return slice(index, index + 1)
        bins = pixel_offsets // resolution
        return slice(*np.searchsorted(bins, [bins[index], bins[index] + 1]).tolist())

    def find_symbol_at_cursor(
        self, cells: NDArray[np.uint8], symbols: Sequence[int]
    ) -> Position | None:
        """Return the nearest cell in the cursor's patch that contains one of `symbols`."""
        rows, columns = self.get_patch(self.cursor)
        offsets = np.argwhere(np.isin(cells[rows, columns], symbols))
        if not len(offsets):
            return None
        matches = offsets + np.array([rows.start, columns.start])
        row, column = matches[np.abs(matches - self.cursor).sum(axis=1).argmin()].tolist()
        return row, column


def interpolate_cells(start: Position, end: Position) -> list[Position]:
    """Return the cells on the line from `start` to `end` inclusive, which fast drags skip."""
    count = int(np.abs(np.subtract(end, start)).max()) + 1
    return [
        (row, column) for row, column in np.linspace(start, end, count).round().astype(int).tolist()
    ]
