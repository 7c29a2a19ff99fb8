"""Layers for a maze that has no `World` yet, such as the cells reachable from its start."""

import numpy as np
from numpy.typing import NDArray

from absrl.abstractions.layer import StatePath
from absrl.abstractions.slices import Slices
from absrl.worlds.base import WorldSpec
from absrl.worlds.grid.reachability import compute_start_distances
from absrl.worlds.maze import TRAP, WALL, Maze
from absrl_tui.rendering.layer import Layer
from absrl_tui.rendering.maze import MazeContents

VALUE_OPACITY = 0.55
CATEGORY_OPACITY = 0.45  # Below 0.5, a terminal with few colors leaves the floor uncolored.
FLOOR_CATEGORY, TRAP_CATEGORY = 0, 3  # Indices into `Theme.region_colors`.


class Reachability:
    """The cells that can be reached from a maze's start. Its layers leave other cells dark."""

    def __init__(self, maze: Maze) -> None:
        self.distances = compute_start_distances(maze)
        """Steps from the start, shape (row_count, column_count). Negative if unreachable."""
        self._is_reachable = self.distances >= 0
        self._slices = _build_single_slice(maze, self._is_reachable)

    def build_distance_contents(self) -> MazeContents | None:
        """Color each reachable cell by its distance. Return None if there is no such cell."""
        layer = Layer(values=self.distances[self._is_reachable], opacity=VALUE_OPACITY)
        return MazeContents(self._slices, (), layer) if self._slices else None

    def build_route_contents(self, route_cells: NDArray[np.int32]) -> MazeContents | None:
        """Draw a route of (row, column) pairs over uniformly colored reachable cells.

        Unlike distances, these colors change only near an edit, which limits terminal output.
        """
        if self._slices is None:
            return None
        states = self._slices.get_state_grid(())[route_cells[:, 0], route_cells[:, 1]]
        paths = (StatePath(states[states >= 0]),) if (states >= 0).any() else ()
        is_trap = self._slices.maze.cells[self._is_reachable] == TRAP
        categories = np.where(is_trap, TRAP_CATEGORY, FLOOR_CATEGORY)
        layer = Layer(categories=categories, opacity=CATEGORY_OPACITY, paths=paths)
        return MazeContents(self._slices, (), layer)


def highlight_cells(maze: Maze, cell_mask: NDArray[np.bool_]) -> MazeContents | None:
    """Highlight the non-wall cells in `cell_mask`. Return None if the maze is all walls."""
    is_open = maze.cells != WALL
    slices = _build_single_slice(maze, is_open)
    return MazeContents(slices, (), Layer(warning_mask=cell_mask[is_open])) if slices else None


def _build_single_slice(maze: Maze, cell_mask: NDArray[np.bool_]) -> Slices | None:
    """Build `Slices` with one state for each cell in `cell_mask`, or None if the mask is empty."""
    cells = np.argwhere(cell_mask).astype(np.int32)
    spec = WorldSpec("", maze.rules, (), (), 0, 1.0, True, coordinates=cells, maze=maze)
    return Slices(spec) if len(cells) else None
