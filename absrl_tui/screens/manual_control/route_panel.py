"""The side panel of manual control: key bindings and recent steps, or a comparison of routes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, override

from absrl.worlds.base import SUCCESS
from absrl_tui.rendering.cell_buffer import BOLD, CellBuffer, Span
from absrl_tui.rendering.text import format_decimal, pluralize
from absrl_tui.screens.manual_control.episode import ManualEpisode
from absrl_tui.view_state.state import ViewState
from absrl_tui.widgets.panel import Panel

RIGHT_ALIGNED_HEADINGS = ("reward", "shaping", "steps", "return")
ROUTE_COLORS = {"optimal": "accent", "learned": "agent", "yours": "flag"}
"""The `Theme` field that holds each route's color, in drawing order."""
MIN_TABLE_HEIGHT = 7
KEY_COLUMN_WIDTH = 7
REQUIRED_COLUMN_COUNT = 2
NOMINAL_COLUMN_WIDTH = 8
"""When the gap between columns is selected, wider columns are counted as this wide."""


class StepLogEntry(NamedTuple):
    """The formatted values of one step. Those that the method does not provide are empty."""

    action_name: str
    reward: str
    shaping_reward: str
    abstract_state: str


@dataclass
class RoutePanel(Panel):
    """Lists the user's steps, or compares the user's route with the learned and optimal ones."""

    episode: ManualEpisode
    key_bindings: list[tuple[str, str]] = field(default_factory=list)
    """(key, action name) for each action that is not on an arrow key."""
    step_log: list[StepLogEntry] = field(default_factory=list)
    abstract_state_term: str = ""
    """The method's term for an abstract state, such as "region"."""
    is_comparing: bool = False
    name = "route"
    drop_order = -1

    @override
    def get_min_height(self, view_state: ViewState) -> int:
        return MIN_TABLE_HEIGHT + len(self.key_bindings)

    @override
    def get_reserved_height(self, view_state: ViewState) -> int:
        return self.get_min_height(view_state)

    @override
    def render(self, buffer: CellBuffer, view_state: ViewState) -> None:
        theme, episode = view_state.theme, self.episode
        total_reward = format_decimal(episode.total_reward, signed=True)
        totals = Span(f" · {pluralize(episode.step_count, 'step')}, {total_reward}", theme.muted)
        interior = self.draw_border(buffer, view_state, "Your route", totals)
        content = interior.get_region(1, 0, interior.width - 1, interior.height)
        if self.is_comparing:
            self._render_comparison(content, view_state)
            return
        for y, (key, action_name) in enumerate(self.key_bindings):
            key_span = Span(key.ljust(KEY_COLUMN_WIDTH), theme.foreground, BOLD)
            content.write_spans(0, y, key_span, Span(action_name, theme.muted))
        table = content.get_region(0, len(self.key_bindings), content.width, content.height)
        visible_entries = self.step_log[max(len(self.step_log) - table.height + 1, 0) :]
        headings = ("move", "reward", "shaping", self.abstract_state_term)
        columns = [
            column
            for column in range(len(headings))
            if column < REQUIRED_COLUMN_COUNT or any(entry[column] for entry in self.step_log)
        ]
        rows = [[row[column] for column in columns] for row in (headings, *visible_entries)]
        last_row_color = theme.foreground if visible_entries else theme.muted
        _render_table(table, rows, [theme.muted] * len(visible_entries) + [last_row_color])

    def _render_comparison(self, buffer: CellBuffer, view_state: ViewState) -> None:
        """Tabulate the steps and return of the user's episode and of the two reference policies."""
        theme, episode, snapshot = view_state.theme, self.episode, view_state.focused_snapshot
        summary = snapshot.reader.summary
        # In a maze, only a successful episode has a step count that can be compared.
        is_complete = episode.outcome and (
            episode.outcome & SUCCESS or not snapshot.world_spec.maze
        )
        metrics_by_route = {
            "yours": (episode.step_count if is_complete else None, episode.total_reward),
            "learned": (summary.greedy_steps, summary.greedy_return) if summary else (None, None),
            "optimal": (
                snapshot.get_optimal_metric("steps"),
                snapshot.get_optimal_metric("return"),
            ),
        }
        rows, colors = [["", "steps", "return"]], [theme.muted]
        for name, metrics in metrics_by_route.items():
            if metrics != (None, None):
                cells = (
                    "–" if value is None else format_decimal(round(value, 1)) for value in metrics
                )
                rows.append([name, *cells])
                colors.append(getattr(theme, ROUTE_COLORS[name]))
        _render_table(buffer, rows, colors)
        if not episode.is_deterministic and len(rows) > 2:
            buffer.write_spans(0, len(rows) + 1, Span("Theirs are means.", theme.muted))


def _render_table(buffer: CellBuffer, rows: Sequence[Sequence[str]], row_colors: list[int]) -> None:
    """Render `rows` in aligned columns. The first row holds the headings."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    spaced_width = sum(min(width, NOMINAL_COLUMN_WIDTH) + 2 for width in widths) - 2
    gap = "  " if spaced_width <= buffer.width else " "
    for y, (row, color) in enumerate(zip(rows, row_colors, strict=True)):
        cells = (
            text.rjust(width) if heading in RIGHT_ALIGNED_HEADINGS else text.ljust(width)
            for heading, text, width in zip(rows[0], row, widths, strict=True)
        )
        buffer.write_spans(0, y, Span(gap.join(cells).rstrip(), color))
