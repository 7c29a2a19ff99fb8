"""The legend of a world's symbols, which is shown with the task description at the start."""

from typing import override

import numpy as np

from absrl.worlds.base import WorldSpec
from absrl.worlds.maze import DEPOT, FLOOR, PIT, START, SYMBOLS, TRAP, WALL
from absrl_tui.keymap import DIRECTION_OFFSETS
from absrl_tui.rendering.cell_buffer import BOLD, CellBuffer, Span
from absrl_tui.rendering.glyphs import get_action_glyph
from absrl_tui.rendering.video import MINIGRID_OBJECT_NAMES
from absrl_tui.view_state.state import ViewState
from absrl_tui.widgets.panel import BORDER_SIZE, Panel

TAXI_MARK_NAMES = {"P": "passenger", "G": "destination"}
CELL_APPEARANCES = {TRAP: "red dots", PIT: "dark red", DEPOT: "1 2 …"}
"""Descriptions of the cell types that are not drawn with their file symbol."""


def build_symbol_legend(spec: WorldSpec) -> list[tuple[str, str]]:
    """Return (symbol, meaning) for the maze's contents, then for non-directional actions."""
    meanings: dict[str, str] = {}
    if (maze := spec.maze) is not None:
        present_codes = {*np.flatnonzero(np.bincount(maze.cells.ravel())).tolist()}
        if maze.start:
            present_codes.add(START)
        meanings = {"●": "the agent"} | {
            CELL_APPEARANCES.get(code, chr(code)): symbol.name
            for code, symbol in SYMBOLS.items()
            if code in present_codes - {WALL, FLOOR}
        }
        mark_symbols = {mark.symbol for mark in spec.marks}
        mark_names = TAXI_MARK_NAMES if "P" in mark_symbols else MINIGRID_OBJECT_NAMES
        unlisted_symbols = mark_symbols - set(meanings)
        meanings |= {
            symbol: name for symbol, name in mark_names.items() if symbol in unlisted_symbols
        }
    actions = (action for action in spec.actions if action not in DIRECTION_OFFSETS)
    return [*meanings.items(), *((get_action_glyph(action), action) for action in actions)]


class LegendPanel(Panel):
    """Lists the symbols of a single run's world while playback is at its start."""

    name = "key"
    drop_order = 0

    @override
    def get_min_height(self, view_state: ViewState) -> int:
        if (
            not view_state.player.is_at_start
            or view_state.is_race
            or view_state.cursor_cell is not None
        ):
            return 0
        entries = self._get_entries(view_state)
        return len(entries) + BORDER_SIZE if entries else 0

    @override
    def render(self, buffer: CellBuffer, view_state: ViewState) -> None:
        theme, entries = view_state.theme, self._get_entries(view_state)
        interior = self.draw_border(buffer, view_state, "Key")
        symbol_width = max(len(symbol) for symbol, _ in entries) + 2
        for y, (symbol, meaning) in enumerate(entries):
            symbol_span = Span(symbol.ljust(symbol_width), theme.foreground, BOLD)
            interior.write_spans(1, y, symbol_span, Span(meaning, theme.muted))

    def _get_entries(self, view_state: ViewState) -> list[tuple[str, str]]:
        run = view_state.focused_snapshot.run
        return run.get_or_compute(
            "symbol legend", None, lambda: build_symbol_legend(run.world_spec)
        )
