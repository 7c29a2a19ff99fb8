"""An editable maze with undo and redo. Cell positions are those of its file, before scaling."""

from collections import deque
from collections.abc import MutableSequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from absrl.worlds.grid.rules import RULES
from absrl.worlds.maze import FLOOR, PIT, START, SYMBOLS, TERRAIN, TRAP, WALL, Maze, Position

type Patch = tuple[slice, slice]
"""A rectangle of cells, as row and column slices."""

MAX_UNDO_CELL_COUNT = 10**8
"""The limit on the total number of cells in the undo stack."""
MIN_UNDO_DEPTH = 10


class Brush(NamedTuple):
    """What a stroke paints: terrain, a mark such as the goal, or a wall between cells."""

    name: str
    symbol: int = WALL
    edge_field: str = ""
    """For a wall between cells, the name of the `Maze` field that stores it."""

    @property
    def is_mark(self) -> bool:
        return self.symbol not in TERRAIN


ERASER = Brush("erase", FLOOR)
WALL_BRUSH = Brush("wall")
EDGE_BRUSHES = (Brush("line", edge_field="wall_right"), Brush("line", edge_field="wall_below"))


def list_brushes(rules_name: str) -> list[Brush]:
    """List the brushes that the given rules support, in palette order."""
    symbols = (TRAP, PIT, START, *RULES[rules_name].supported_symbols)
    return [
        ERASER,
        WALL_BRUSH,
        *EDGE_BRUSHES,
        *(Brush(SYMBOLS[code].name, code) for code in symbols),
    ]


def make_cell_patch(cell: Position) -> Patch:
    return slice(cell[0], cell[0] + 1), slice(cell[1], cell[1] + 1)


class MazeDraft:
    """A maze and its edit history. All changes until `end_stroke` form one undo step.

    Attributes:
        maze: The scaled maze, without marks and rewards that its rules do not support.
        cells: The unscaled cells of `maze`, with `START` at the start position.
    """

    def __init__(self, maze: Maze) -> None:
        self._scale = maze.scale
        undo_depth = max(MAX_UNDO_CELL_COUNT // maze.cells.size, MIN_UNDO_DEPTH)
        self._undo_stack: deque[Maze] = deque(maxlen=undo_depth)
        self._redo_stack: list[Maze] = []
        self._is_in_stroke = False
        self._set_raw_maze(maze.remove_scaling())

    def _set_raw_maze(self, raw_maze: Maze) -> None:
        """Store the unscaled maze, and derive `maze` and `cells` from it.

        `raw_maze` keeps unsupported marks, so that they reappear when the rules change back.
        """
        self._raw_maze = raw_maze
        supported_symbols = [brush.symbol for brush in list_brushes(raw_maze.rules)]
        cells = np.where(
            np.isin(raw_maze.cells, supported_symbols), raw_maze.cells, np.uint8(FLOOR)
        )
        reward_names = RULES[raw_maze.rules].rewards
        rewards = {name: value for name, value in raw_maze.rewards.items() if name in reward_names}
        self.maze = replace(raw_maze, cells=cells, rewards=rewards).scale_up(self._scale)
        self.cells = cells.copy()
        if raw_maze.start is not None:
            self.cells[raw_maze.start] = START

    def update_fields(self, **fields: Any) -> None:
        """Replace fields of the `Maze`. If no value differs, no undo step is recorded."""
        changes = {
            name: value
            for name, value in fields.items()
            if not np.array_equal(value, getattr(self._raw_maze, name))
        }
        if changes:
            if not self._is_in_stroke:
                self._undo_stack.append(self._raw_maze)
            self._is_in_stroke = True
            self._redo_stack = []
            self._set_raw_maze(replace(self._raw_maze, **changes))

    def end_stroke(self) -> None:
        self._is_in_stroke = False

    def undo_stroke(self) -> bool:
        """Revert the last stroke. Return whether there was one."""
        return self._restore_from_stack(self._undo_stack, self._redo_stack)

    def redo_stroke(self) -> bool:
        """Reapply the last reverted stroke. Return whether there was one."""
        return self._restore_from_stack(self._redo_stack, self._undo_stack)

    def _restore_from_stack(
        self, source: MutableSequence[Maze], destination: MutableSequence[Maze]
    ) -> bool:
        """Push the maze onto `destination` and pop one from `source`, unless that is empty."""
        self.end_stroke()
        if not source:
            return False
        destination.append(self._raw_maze)
        self._set_raw_maze(source.pop())
        return True

    def is_painted(self, brush: Brush, patch: Patch) -> bool:
        """Return whether all of `patch` already has what `brush` paints."""
        if brush.edge_field:
            walls = getattr(self._raw_maze, brush.edge_field)
            return bool(_get_interior_edges(walls, brush)[patch].all())
        return bool((self.cells[patch] == brush.symbol).all())

    def paint_patch(self, brush: Brush, patch: Patch, is_adding: bool = True) -> None:
        """Add the brush's terrain or edge walls to `patch`, or remove them. Marks are preserved."""
        if brush.edge_field:
            walls = getattr(self._raw_maze, brush.edge_field).copy()
            _get_interior_edges(walls, brush)[patch] = is_adding
            self.update_fields(**{brush.edge_field: walls})
            return
        mask = np.isin(self.cells[patch], TERRAIN if is_adding else brush.symbol)
        self._write_cells(patch, mask, brush.symbol if is_adding else FLOOR)
        if brush == ERASER:
            for edge_brush in EDGE_BRUSHES:
                self.paint_patch(edge_brush, patch, is_adding=False)

    def add_mark(self, symbol: int, cell: Position) -> bool:
        """Add a mark, or move the start, if `cell` is floor. Return whether it was."""
        if self.cells[cell] != FLOOR:
            return False
        self._write_cells(make_cell_patch(cell), True, FLOOR if symbol == START else symbol)
        if symbol == START:
            self.update_fields(start=cell)
        return True

    def remove_mark(self, cell: Position) -> None:
        if self.cells[cell] == START:
            self.update_fields(start=None)
        else:
            self._write_cells(make_cell_patch(cell), True, FLOOR)

    def move_mark(self, source: Position, destination: Position) -> bool:
        """Move the mark at `source` if `destination` is floor. Return whether it was."""
        symbol = int(self.cells[source])
        if not self.add_mark(symbol, destination):
            return False
        if symbol != START:
            self.remove_mark(source)
        return True

    def _write_cells(self, patch: Patch, mask: Any, symbol: int) -> None:
        """Set the cells of `patch` to `symbol` where `mask`, which is broadcast, is true."""
        cells = self._raw_maze.cells.copy()
        np.copyto(cells[patch], symbol, where=mask)
        self.update_fields(cells=cells)


def _get_interior_edges(walls: NDArray[np.bool_], brush: Brush) -> NDArray[np.bool_]:
    """Return a view of `walls` without the maze's outer boundary, which is always a wall."""
    return walls[:, :-1] if brush.edge_field == "wall_right" else walls[:-1]
