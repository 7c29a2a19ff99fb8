"""The maze editor's commands, which keys and the mouse share. It does not depend on Textual."""

from collections.abc import Callable
from functools import partial

import numpy as np

from absrl.worlds.grid.rules import RULES
from absrl.worlds.maze import FLOOR, GOAL, MARKS, START, Maze, Position
from absrl_tui.keymap import cycle_choice
from absrl_tui.screens.editors.maze.draft import ERASER, WALL_BRUSH, Brush, MazeDraft, list_brushes
from absrl_tui.screens.editors.maze.viewport import Viewport, interpolate_cells

SLIP_INCREMENT = 0.05


class EditorController:
    """Applies brushes to a draft at the viewport's cursor.

    A stroke, which paints or drags a mark, lasts from `start_stroke` to `end_stroke`.
    """

    def __init__(self, maze: Maze, show_status: Callable[[str], object]) -> None:
        """Put the cursor on the most central floor cell. `show_status` reports failed commands."""
        self.draft = MazeDraft(maze)
        self._show_status = show_status
        floor_cells = np.argwhere(self.draft.cells == FLOOR)
        cursor = np.array(self.draft.cells.shape) // 2
        if len(floor_cells):
            cursor = floor_cells[np.abs(floor_cells - cursor).sum(axis=1).argmin()]
        self.viewport = Viewport(maze, (int(cursor[0]), int(cursor[1])))
        self.selected_brush = self.missing_mark_brush or WALL_BRUSH
        self.dragged_mark_cell: Position | None = None
        self.stroke_brush: Brush | None = None
        """The brush that is painting. For the right mouse button it is the eraser."""
        self._is_stroke_adding = True

    @property
    def brushes(self) -> list[Brush]:
        return list_brushes(self.draft.maze.rules)

    @property
    def missing_mark_brush(self) -> Brush | None:
        """The brush of the first mark of which the maze has fewer than its rules require."""
        maze = self.draft.maze
        rules = RULES[maze.rules]
        required_counts = {
            START: int(not rules.allows_random_start),
            **rules.required_symbol_counts,
        }
        counts = {symbol: int(np.count_nonzero(maze.cells == symbol)) for symbol in required_counts}
        counts[START] = int(maze.start is not None)
        for brush in self.brushes:
            if counts.get(brush.symbol, 0) < required_counts.get(brush.symbol, 0):
                return brush
        return None

    @property
    def is_in_stroke(self) -> bool:
        return self.dragged_mark_cell is not None or self.stroke_brush is not None

    @property
    def slip_probability(self) -> float:
        maze = self.draft.maze
        return RULES[maze.rules].slip if maze.slip is None else maze.slip

    def select_brush(self, index: int) -> None:
        """End the stroke, and select `brushes[index]` if it exists."""
        self.end_stroke()
        if index < len(self.brushes):
            self.selected_brush = self.brushes[index]

    def cycle_brush(self, direction: int) -> None:
        self.select_brush(
            self.brushes.index(cycle_choice(self.brushes, self.selected_brush, direction))
        )

    def start_stroke(self, brush: Brush) -> None:
        """Erase or grab the mark at the cursor, add a mark, or start painting.

        If the cursor's cells are already painted with `brush`, the stroke removes that instead.
        """
        self.end_stroke()
        draft, viewport = self.draft, self.viewport
        mark_cell = self._find_at_cursor(START, *MARKS)
        if mark_cell is not None and brush == ERASER:
            draft.remove_mark(mark_cell)
        elif mark_cell is not None and not brush.edge_field:
            self.dragged_mark_cell = mark_cell
        elif brush.is_mark:
            was_missing = self.missing_mark_brush == brush
            self.dragged_mark_cell = self._place_on_floor(
                partial(draft.add_mark, brush.symbol), brush.name
            )
            if was_missing and self.dragged_mark_cell:
                self._select_default_brush()
        else:
            self.stroke_brush = brush
            patch = viewport.get_patch(viewport.cursor)
            self._is_stroke_adding = brush == ERASER or not draft.is_painted(brush, patch)
            self.continue_stroke(viewport.cursor)

    def continue_stroke(self, previous_cursor: Position) -> None:
        """Paint from `previous_cursor` to the cursor, or move the dragged mark if on floor."""
        if self.dragged_mark_cell is not None:
            floor_cell = self._find_at_cursor(FLOOR)
            if floor_cell and self.draft.move_mark(self.dragged_mark_cell, floor_cell):
                self.dragged_mark_cell = floor_cell
        elif self.stroke_brush is not None:
            for cell in interpolate_cells(previous_cursor, self.viewport.cursor):
                patch = self.viewport.get_patch(cell)
                self.draft.paint_patch(self.stroke_brush, patch, self._is_stroke_adding)

    def end_stroke(self) -> None:
        self.dragged_mark_cell = self.stroke_brush = None
        self.draft.end_stroke()

    def move_cursor(self, dx: int, dy: int, pixel_count: int = 1) -> None:
        """Move the cursor `pixel_count` times by (dx, dy), continuing any stroke."""
        previous_cursor = self.viewport.cursor
        self.viewport.move_cursor(dx * pixel_count, dy * pixel_count)
        self.continue_stroke(previous_cursor)

    def toggle_stroke(self) -> None:
        """Start a stroke with the selected brush, or end the current one."""
        if self.is_in_stroke:
            self.end_stroke()
        else:
            self.start_stroke(self.selected_brush)

    def apply_brush_once(self) -> None:
        """Paint only at the cursor. An existing mark is instead grabbed until the next call."""
        had_mark = self._find_at_cursor(START, *MARKS) is not None
        self.toggle_stroke()
        if not (had_mark and self.dragged_mark_cell):
            self.end_stroke()

    def erase_at_cursor(self) -> None:
        self.start_stroke(ERASER)
        self.end_stroke()

    def place_mark(self, symbol: int) -> None:
        """Move the start or the only goal to the cursor, or toggle any other mark there."""
        self.end_stroke()
        draft = self.draft
        brush = next((brush for brush in self.brushes if brush.symbol == symbol), None)
        existing_cells = np.argwhere(draft.cells == symbol)
        if brush is None:
            self._show_status(f"The {draft.maze.rules} rules have no such mark.")
        elif symbol not in (START, GOAL) and (mark_cell := self._find_at_cursor(symbol)):
            draft.remove_mark(mark_cell)
        elif symbol == GOAL and len(existing_cells) == 1:
            self._place_on_floor(partial(draft.move_mark, tuple(existing_cells[0])), brush.name)
        elif (
            self._place_on_floor(partial(draft.add_mark, symbol), brush.name)
            and self.selected_brush.is_mark
        ):
            self._select_default_brush()
        self.end_stroke()

    def select_next_rules(self) -> None:
        self._update_maze_fields(rules=cycle_choice(list(RULES), self.draft.maze.rules, 1))
        self._select_default_brush()

    def adjust_slip(self, direction: int) -> None:
        """Step the slip probability up (1) or down (-1) to a multiple of `SLIP_INCREMENT`."""
        slip = (round(self.slip_probability / SLIP_INCREMENT) + direction) * SLIP_INCREMENT
        self._update_maze_fields(slip=round(min(max(slip, 0.0), 1 - SLIP_INCREMENT), 2))

    def remove_step_limit(self) -> None:
        self._update_maze_fields(max_steps=None)

    def undo_stroke(self) -> None:
        self._apply_history_command(self.draft.undo_stroke, "undo")

    def redo_stroke(self) -> None:
        self._apply_history_command(self.draft.redo_stroke, "redo")

    def _apply_history_command(self, command: Callable[[], bool], verb: str) -> None:
        """Run an undo or redo, and deselect a brush that the restored rules do not support."""
        self.end_stroke()
        if not command():
            self._show_status(f"There is nothing to {verb}.")
        if self.selected_brush not in self.brushes:
            self.selected_brush = WALL_BRUSH

    def _select_default_brush(self) -> None:
        self.selected_brush = self.missing_mark_brush or WALL_BRUSH

    def _update_maze_fields(self, **fields: object) -> None:
        """Replace fields of the `Maze`, as a separate undo step."""
        self.end_stroke()
        self.draft.update_fields(**fields)
        self.end_stroke()

    def _find_at_cursor(self, *symbols: int) -> Position | None:
        return self.viewport.find_symbol_at_cursor(self.draft.cells, symbols)

    def _place_on_floor(
        self, place: Callable[[Position], object], mark_name: str
    ) -> Position | None:
        """Call `place` with the floor cell at the cursor and return it, or report there is none."""
        if (floor_cell := self._find_at_cursor(FLOOR)) is None:
            row, column = self.viewport.cursor
            self._show_status(f"{row},{column} is taken. Put the {mark_name} on the floor.")
        else:
            place(floor_cell)
        return floor_cell
