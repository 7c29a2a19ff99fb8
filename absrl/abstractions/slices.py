"""2-D slices of a state space: one grid for each assignment of the non-position variables."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from absrl.worlds.base import Variable, WorldSpec
from absrl.worlds.maze import Maze, Position

type Slice = tuple[int, ...]
"""The values of the variables after row and col, such as which flags have been collected."""

UP, RIGHT, DOWN, LEFT = range(4)
GRID_CACHE_SIZE = 64


def is_taxi(variables: Sequence[Variable]) -> bool:
    """Return whether `variables`, those after row and col, are a taxi world's."""
    return [variable.name for variable in variables] == ["passenger", "destination"]


class Slices:
    """An index of an enumerated world's states by slice and grid cell.

    The first two variables are a state's row and column. A single variable is its column.

    Attributes:
        variables: The variables after row and col.
        shape: The row and column count of each slice's grid.
        all_slices: The slices that contain a state, in ascending order.
        selectable_slices: Those to offer for display, which omits a taxi's delivered passengers.
        is_reachable: Whether each cell has a state in any slice.
        get_state_grid: A cached function that returns a slice's state in each cell, or -1.
    """

    def __init__(self, spec: WorldSpec) -> None:
        assert spec.coordinates is not None
        self.spec = spec
        self.coordinates = spec.coordinates
        self.variables = spec.variables[2:]
        self._cells = self.coordinates[:, :2]
        if spec.maze is not None:
            self.shape: tuple[int, ...] = spec.maze.cells.shape
        else:
            axes = spec.variables[:2]
            self.shape = (1, *(int(axis.high - axis.low) + 1 for axis in axes))[-2:]
            offsets = self._cells - [int(axis.low) for axis in axes]
            self._cells = np.pad(offsets, ((0, 0), (2 - len(axes), 0)))

        # Group the states by slice, which a mixed-radix key identifies.
        keys = np.zeros(len(self.coordinates), np.int64)
        for column, variable in enumerate(self.variables, start=2):
            keys *= int(variable.high - variable.low) + 1
            keys += self.coordinates[:, column] - int(variable.low)
        self._sorted_states = np.argsort(keys, kind="stable")
        starts = np.flatnonzero(np.diff(keys[self._sorted_states], prepend=-1))
        self._slice_offsets = np.append(starts, len(keys))

        slice_values = self.coordinates[self._sorted_states[starts], 2:]
        self.all_slices: list[Slice] = list(map(tuple, slice_values.tolist()))
        has_passenger = is_taxi(self.variables)
        self.selectable_slices = [
            values for values in self.all_slices if not (has_passenger and values[0] == values[1])
        ]
        self._slice_indices = {values: index for index, values in enumerate(self.all_slices)}
        self.is_reachable = np.zeros(self.shape, bool)
        self.is_reachable[self._cells[:, 0], self._cells[:, 1]] = True
        self.get_state_grid = functools.lru_cache(maxsize=GRID_CACHE_SIZE)(self._build_state_grid)

    @property
    def maze(self) -> Maze:
        """The world's maze, which must exist."""
        assert self.spec.maze is not None
        return self.spec.maze

    def __contains__(self, values: object) -> bool:
        return values in self._slice_indices

    def get_slice(self, state: int) -> Slice:
        """Return the slice that contains `state`."""
        return tuple(self.coordinates[state, 2:].tolist())

    def get_states(self, values: Slice) -> NDArray[np.intp]:
        """Return the states of a slice, in ascending order."""
        index = self._slice_indices[values]
        return self._sorted_states[self._slice_offsets[index] : self._slice_offsets[index + 1]]

    def find_state(self, values: Slice, cell: Position) -> int | None:
        """Return the state at `cell` of a slice, or None if there is none."""
        grid = self.get_state_grid(values)
        has_state = cell[0] < grid.shape[0] and cell[1] < grid.shape[1] and grid[cell] >= 0
        return int(grid[cell]) if has_state else None

    def make_image(self, values: Slice, state_values: NDArray[Any]) -> NDArray[np.float64]:
        """Arrange per-state values on a slice's grid, with NaN in cells that have no state."""
        grid = self.get_state_grid(values)
        return np.where(grid >= 0, state_values[grid], np.nan)

    def _build_state_grid(self, values: Slice) -> NDArray[np.int32]:
        grid = np.full(self.shape, -1, np.int32)
        states = self.get_states(values)
        grid[self._cells[states, 0], self._cells[states, 1]] = states
        return grid

    @functools.cached_property
    def neighbors(self) -> NDArray[np.int32]:
        """Each state's neighbor in its slice, by [state, UP/RIGHT/DOWN/LEFT]; -1 at a wall."""
        row_count, column_count = self.shape
        rows, columns = self._cells.T
        slice_indices = np.empty(len(rows), np.int64)
        slice_indices[self._sorted_states] = np.repeat(
            np.arange(len(self.all_slices)), np.diff(self._slice_offsets)
        )
        # One padding row and column prevent a neighbor's key from wrapping around.
        keys = (slice_indices * (row_count + 1) + rows) * (column_count + 1) + columns
        order = np.argsort(keys, kind="stable")

        maze, no_walls = self.spec.maze, np.zeros(self.shape, bool)
        neighbors = np.full((len(keys), 4), -1, np.int32)
        for direction, opposite, stride, walls in (
            (RIGHT, LEFT, 1, maze.wall_right if maze else no_walls),
            (DOWN, UP, column_count + 1, maze.wall_below if maze else no_walls),
        ):
            candidates = order[np.searchsorted(keys[order], keys + stride) % len(keys)]
            states = np.flatnonzero((keys[candidates] == keys + stride) & ~walls[rows, columns])
            neighbors[states, direction] = candidates[states]
            neighbors[candidates[states], opposite] = states
        return neighbors

    def find_adjacent_regions(self, regions: NDArray[Any]) -> NDArray[np.int64]:
        """Find each pair of distinct regions that share a border, with shape (pair_count, 2).

        `regions` is the region of each state, or -1.
        """
        padded_regions = np.append(regions, -1)  # A neighbor of -1 selects the appended -1.
        first = np.tile(regions, 2)
        second = padded_regions[self.neighbors[:, RIGHT : DOWN + 1].T.ravel()]
        is_border = (first != second) & (first >= 0) & (second >= 0)
        first, second = first[is_border].astype(np.int64), second[is_border]
        region_count = int(regions.max()) + 1
        keys = np.unique(np.minimum(first, second) * region_count + np.maximum(first, second))
        return np.stack(np.divmod(keys, max(region_count, 1)), axis=1)
