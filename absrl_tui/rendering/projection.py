"""The mapping between maze cells and pixels at any zoom. A pixel is usually half a character."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from absrl.worlds.maze import WALL, Maze

# Zoom is measured in pixels per cell.
MAX_ZOOM = 16
ZOOM_LEVELS = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8, MAX_ZOOM)
MIN_SNAP_RATIO = 0.88  # The fit zoom may shrink by this factor to make cell sizes uniform.
MAX_RANKED_CELLS = 24  # On a longer axis, extra pixels are spread evenly instead of by wall count.


@dataclass(frozen=True, eq=False)
class AxisProjection:
    """The mapping of rows or columns to pixels. A pixel can hold many cells, and vice versa."""

    cell_offsets: NDArray[np.int64]
    """The first pixel of each cell, then the end pixel. Those of hidden cells are out of range."""
    first_cells: NDArray[np.int64]
    """The first cell in each visible pixel."""
    stop_cell: int
    """The cell after the last visible one."""

    def __len__(self) -> int:
        """Return the number of visible pixels."""
        return len(self.first_cells)

    def get_center_pixel(self, cells: Any) -> Any:
        """Return the pixel at the center of each of `cells`, an index or an array of indices."""
        starts, stops = self.cell_offsets[cells], self.cell_offsets[cells + 1]
        return np.maximum((starts + stops - 1) // 2, starts)

    @property
    def cell_end_mask(self) -> NDArray[np.bool_]:
        """Whether each visible pixel is the last one of its cell."""
        return self.cell_offsets[self.first_cells + 1] <= np.arange(len(self)) + 1

    def reduce_cells(self, operation: np.ufunc, grid: NDArray[Any], axis: int) -> NDArray[Any]:
        """Resample `axis` of `grid` from cells to visible pixels, reducing with `operation`."""
        start = int(self.first_cells[0])
        visible = grid[start : self.stop_cell] if axis == 0 else grid[:, start : self.stop_cell]
        return operation.reduceat(visible, self.first_cells - start, axis=axis)


def _project_axis(
    wall_counts: NDArray[Any],
    block_size: int,
    pixels_per_cell: float,
    available_pixels: int,
    center_cell: float | None,
) -> AxisProjection:
    """Assign pixels to the rows or the columns of a maze.

    Args:
        wall_counts: The number of wall cells in each row or column.
        block_size: The maze's scale, which is the number of cells that one map symbol spans.
        pixels_per_cell: The zoom along this axis.
        available_pixels: The length of the viewport.
        center_cell: The cell to center the viewport on, or None if the whole maze is fitted.
    """
    cell_count = len(wall_counts)
    pixel_count = max(round(cell_count * pixels_per_cell), 1)
    block_count = cell_count // block_size
    if center_cell is None and cell_count % block_size == 0 and pixel_count >= block_count:
        # The blocks with the most wall cells get the extra pixels, so that all walls have the same
        # thickness. A golden-ratio sequence breaks ties evenly.
        sizes = np.full(block_count, pixel_count // block_count)
        priorities = wall_counts[::block_size] + np.arange(block_count) * 0.618 % 1
        sizes[np.argsort(-priorities)[: pixel_count % block_count]] += 1
        if block_size == 1 and block_count > MAX_RANKED_CELLS:  # Adjacent wide cells would distort.
            sizes = np.diff(np.arange(block_count + 1) * pixel_count // block_count)
        block_offsets = sizes.cumsum() - sizes
        offsets_in_block = sizes[:, None] * np.arange(block_size) // block_size
        offsets = np.append((block_offsets[:, None] + offsets_in_block).ravel(), pixel_count)
    else:
        offsets = np.arange(cell_count + 1) * pixel_count // cell_count
    if center_cell is not None and pixel_count > available_pixels:
        scroll = int((center_cell + 0.5) * pixels_per_cell - available_pixels / 2)
        offsets = offsets - min(max(scroll, 0), pixel_count - available_pixels) // 2 * 2
    pixels = np.arange(min(pixel_count, available_pixels))
    first_cells = np.searchsorted(offsets, pixels)
    first_cells -= offsets[first_cells] > pixels
    stop_cell = min(int(np.searchsorted(offsets, len(pixels))), cell_count)
    return AxisProjection(offsets, first_cells, stop_cell)


def compute_fit_zoom(maze: Maze, width: int, height: int) -> float:
    """Return the pixels per cell at which all of `maze` fits in `width` × `height` characters."""
    row_count, column_count = maze.cells.shape
    zoom = min(width / column_count, 2 * height / row_count, MAX_ZOOM)
    # Prefer a slightly smaller zoom at which cells are whole characters, or else at which cells or
    # blocks are whole pixels.
    for snapped in (zoom // 2 * 2, zoom // 1, zoom * maze.scale // 1 / maze.scale):
        if snapped >= MIN_SNAP_RATIO * zoom:
            return snapped
    return zoom


def get_next_zoom(zoom: float | None, direction: int, fit_zoom: float) -> float | None:
    """Return the next zoom level in (`direction` 1) or out (-1). None stands for `fit_zoom`."""
    levels = [None, *(level for level in ZOOM_LEVELS if level > fit_zoom * 1.1)]
    index = levels.index(zoom) if zoom in levels else 0
    return levels[min(max(index + direction, 0), len(levels) - 1)]


class MazeProjection:
    """The placement of a maze in a viewport of `width` × `height` characters.

    The maze is drawn at `zoom` pixels per cell around the cell `center`, or fitted to the viewport
    if `zoom` is None. `pixels_per_row` is 2 with half blocks, and otherwise 1. The attributes `x`,
    `y`, `width` and `height` give the characters that the maze occupies within the viewport.
    """

    def __init__(
        self,
        maze: Maze,
        width: int,
        height: int,
        pixels_per_row: int = 2,
        zoom: float | None = None,
        center: tuple[int, int] = (0, 0),
    ) -> None:
        self.maze, self.pixels_per_row = maze, pixels_per_row
        self.pixels_per_cell = zoom or compute_fit_zoom(maze, width, height)
        is_wall = maze.cells == WALL
        center_row, center_column = center if zoom else (None, None)
        vertical_zoom = self.pixels_per_cell * pixels_per_row / 2
        self.row_axis = _project_axis(
            is_wall.sum(1), maze.scale, vertical_zoom, height * pixels_per_row, center_row
        )
        self.column_axis = _project_axis(
            is_wall.sum(0), maze.scale, self.pixels_per_cell, width, center_column
        )
        self.width, self.height = len(self.column_axis), -(-len(self.row_axis) // pixels_per_row)
        self.x, self.y = (width - self.width) // 2, (height - self.height) // 2
        self.wall_mask = self._compute_wall_mask(is_wall)

    def reduce_cells(self, operation: np.ufunc, grid: NDArray[Any]) -> NDArray[Any]:
        """Resample `grid` from cells to visible pixels, reducing with `operation`."""
        reduced_rows = self.row_axis.reduce_cells(operation, grid, 0)
        return self.column_axis.reduce_cells(operation, reduced_rows, 1)

    def get_screen_position(self, row: Any, column: Any) -> tuple[Any, Any]:
        """Return the (x, y) of the character at a cell's center, even outside the viewport."""
        x = self.x + self.column_axis.get_center_pixel(column)
        y = self.y + self.row_axis.get_center_pixel(row) // self.pixels_per_row
        return x, y

    def is_cell_visible(self, row: Any, column: Any) -> Any:
        """Return whether the center of a cell is in the viewport. The arguments may be arrays."""
        x, y = self.column_axis.get_center_pixel(column), self.row_axis.get_center_pixel(row)
        return (x >= 0) & (x < len(self.column_axis)) & (y >= 0) & (y < len(self.row_axis))

    def find_cell(self, x: int, y: int) -> tuple[int, int] | None:
        """Return the (row, column) of the cell at character (x, y), or None outside the maze."""
        pixel_x, pixel_y = x - self.x, (y - self.y) * self.pixels_per_row
        rows, columns = self.row_axis, self.column_axis
        if 0 <= pixel_x < len(columns) and 0 <= pixel_y < len(rows):
            return int(rows.first_cells[pixel_y]), int(columns.first_cells[pixel_x])
        return None

    def _compute_wall_mask(self, is_wall: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Mark the pixels that a wall crosses completely, which preserves thin walls and doors."""
        rows, columns = self.row_axis, self.column_axis

        def find_horizontal_walls(grid: NDArray[np.bool_]) -> NDArray[np.bool_]:
            spans_pixel = columns.reduce_cells(np.logical_and, grid, 1)
            return rows.reduce_cells(np.logical_or, spans_pixel, 0)

        def find_vertical_walls(grid: NDArray[np.bool_]) -> NDArray[np.bool_]:
            spans_pixel = rows.reduce_cells(np.logical_and, grid, 0)
            return columns.reduce_cells(np.logical_or, spans_pixel, 1)

        horizontal, vertical = find_horizontal_walls(is_wall), find_vertical_walls(is_wall)
        if self.maze.wall_below.any() or self.maze.wall_right.any():
            horizontal |= find_horizontal_walls(self.maze.wall_below) & rows.cell_end_mask[:, None]
            vertical |= find_vertical_walls(self.maze.wall_right) & columns.cell_end_mask
            corners = (horizontal & ~vertical)[:-1, 1:] & (vertical & ~horizontal)[1:, :-1]
            horizontal[:-1, :-1] |= corners
        if self.pixels_per_cell * self.maze.scale < 1:
            # Fill the corners, where two walls meet but neither crosses the pixel.
            adjoins_horizontal = np.roll(horizontal, 1, 1) | np.roll(horizontal, -1, 1)
            adjoins_vertical = np.roll(vertical, 1, 0) | np.roll(vertical, -1, 0)
            contains_wall = self.reduce_cells(np.logical_or, is_wall)
            horizontal |= adjoins_horizontal & adjoins_vertical & contains_wall
        return horizontal | vertical


get_cached_projection = functools.lru_cache(maxsize=16)(MazeProjection)
