"""The help screen, which lists a screen's keys and its glossary in as many columns as fit."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import override

from textual import events
from textual.app import ComposeResult
from textual.screen import ModalScreen

from absrl_tui.keymap import Action, get_key_labels
from absrl_tui.rendering.cell_buffer import BOLD, CellBuffer, Span
from absrl_tui.rendering.theme import Theme
from absrl_tui.screens.common.canvas import Canvas

KEYS_WIDTH, TITLE_WIDTH, COLUMN_GAP = 10, 26, 2
MIN_TERM_WIDTH, MAX_GLOSSARY_WIDTH = 16, 76
TAB_SWITCH_KEYS = ("tab", "left", "right")
SCROLL_ROWS_BY_KEY = {
    "down": 1,
    "j": 1,
    "up": -1,
    "k": -1,
    "pagedown": 10,
    "space": 10,
    "pageup": -10,
}


class HelpScreen(ModalScreen[None], inherit_bindings=False):
    """Shows `actions` by group on one tab, and `glossary` on another if it is not empty."""

    def __init__(
        self,
        actions: Sequence[Action],
        actions_by_key: Mapping[str, Action],
        glossary: Mapping[str, str],
    ) -> None:
        super().__init__()
        self._glossary, self._shows_glossary = glossary, False
        self._groups: dict[str, list[tuple[str, Action]]] = {}
        for action in actions:
            keys = get_key_labels(action, actions_by_key)
            key_text = " ".join(keys) if len(" ".join(keys)) < KEYS_WIDTH else keys[0]
            self._groups.setdefault(action.group, []).append((key_text, action))
        self._id_width = max(len(action.id) for action in actions)
        self._scroll_row = 0
        self._canvas = Canvas(self._render_help)

    @override
    def compose(self) -> ComposeResult:
        yield self._canvas

    def on_key(self, event: events.Key) -> None:
        event.stop()
        if event.key in SCROLL_ROWS_BY_KEY:
            self._scroll_rows(SCROLL_ROWS_BY_KEY[event.key])
        elif event.key in TAB_SWITCH_KEYS and self._glossary:
            self._shows_glossary, self._scroll_row = not self._shows_glossary, 0
            self._canvas.redraw_buffer()
        else:
            self.dismiss()

    def on_mouse_scroll_down(self) -> None:
        self._scroll_rows(2)

    def on_mouse_scroll_up(self) -> None:
        self._scroll_rows(-2)

    def _scroll_rows(self, row_count: int) -> None:
        self._scroll_row += row_count
        self._canvas.redraw_buffer()

    def _render_help(self, buffer: CellBuffer, theme: Theme) -> None:
        active_tab, inactive_tab = Span("", theme.accent, BOLD), Span("", theme.muted)
        keys, terms = (
            (inactive_tab, active_tab) if self._shows_glossary else (active_tab, inactive_tab)
        )
        tabs = [
            keys._replace(text="Keys"),
            Span(" · ", theme.faint),
            terms._replace(text="Glossary"),
        ]
        interior = buffer.draw_border(theme.faint, *tabs[: 3 if self._glossary else 1])
        lines, width = (
            self._build_glossary_lines if self._shows_glossary else self._build_key_lines
        )(interior, theme)
        column_count = max(
            min(interior.width // width, -(-len(lines) // max(interior.height, 1))), 1
        )
        column_height = -(-len(lines) // column_count)
        self._scroll_row = min(max(self._scroll_row, 0), max(column_height - interior.height, 0))
        left = max((interior.width - column_count * width) // 2, 0)
        top = max((interior.height - column_height) // 2, 0) - self._scroll_row
        for index, spans in enumerate(lines):
            column, row = divmod(index, column_height)
            interior.get_region(left + column * width, 0, width, interior.height).write_spans(
                0, top + row, *spans
            )
        hints = ["↑↓ more"] * (column_height > interior.height)
        hints += [f"tab {'keys' if self._shows_glossary else 'glossary'}"] * bool(self._glossary)
        hints += ["any other key closes"] + ["remap in keys.toml"] * (not self._shows_glossary)
        footer = buffer.get_region(2, buffer.height - 1, buffer.width - 4, 1)
        footer.write_spans(0, 0, Span(f" {' · '.join(hints)} ", theme.muted))

    def _build_key_lines(self, interior: CellBuffer, theme: Theme) -> tuple[list[list[Span]], int]:
        """Return the lines and their column width. Action ids are included if all lines fit."""
        line_count = sum(len(entries) + 2 for entries in self._groups.values())
        width, id_width = KEYS_WIDTH + TITLE_WIDTH + COLUMN_GAP, self._id_width + 2 * COLUMN_GAP
        has_ids = interior.width // (width + id_width) * interior.height >= line_count
        lines: list[list[Span]] = []
        for group, entries in self._groups.items():
            lines.append([Span(group, theme.accent, BOLD)])
            lines += [
                [
                    Span(keys.ljust(KEYS_WIDTH), theme.foreground, BOLD),
                    Span(
                        action.title.ljust((TITLE_WIDTH + COLUMN_GAP) * has_ids), theme.foreground
                    ),
                    Span(action.id * has_ids, theme.muted),
                ]
                for keys, action in entries
            ]
            lines.append([])
        return lines, width + id_width * has_ids

    def _build_glossary_lines(
        self, interior: CellBuffer, theme: Theme
    ) -> tuple[list[list[Span]], int]:
        """Return the wrapped glossary lines and their column width."""
        width = max(min(interior.width - 2, MAX_GLOSSARY_WIDTH), 1)
        indent = max(MIN_TERM_WIDTH, *(len(term) + 1 for term in self._glossary))
        lines = [
            [
                Span((term * (not row)).ljust(indent), theme.foreground, BOLD),
                Span(line, theme.foreground),
            ]
            for term, definition in self._glossary.items()
            for row, line in enumerate(
                textwrap.wrap(definition, max(width - indent - COLUMN_GAP, 8))
            )
        ]
        return lines, width
