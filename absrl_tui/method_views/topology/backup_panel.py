"""The side panel that shows the terms of one value iteration backup."""

import re
from collections.abc import Callable
from typing import override

import numpy as np

from absrl.abstractions.slice_labels import abbreviate_slice
from absrl.abstractions.slices import Slices
from absrl.topology.events import SolvedAmdpEvent
from absrl_tui.method_views.topology.amdp_graph import (
    TERMINAL_REGION,
    Backup,
    EdgeBackup,
    get_amdp_graph,
)
from absrl_tui.method_views.topology.published_stages import uses_unit_amdp
from absrl_tui.rendering.cell_buffer import BOLD, CellBuffer, Span
from absrl_tui.rendering.text import format_decimal, select_fitting_text
from absrl_tui.rendering.theme import Theme
from absrl_tui.view_state.state import ViewState
from absrl_tui.widgets.panel import Panel

MAX_CONTENT_WIDTH = 60
MAX_EQUATION_WIDTH = 36
MIN_PANEL_HEIGHT = 12
# Indices of the columns "V there" and "reward", which a narrow panel drops in this order.
OPTIONAL_COLUMNS = (3, 2)
EQUATION_HEIGHT = 5


def find_current_backup(view_state: ViewState) -> Backup | None:
    """Find the backup of the region at the cursor, or else of the frontier region.

    Return None unless value iteration is playing.
    """
    snapshot = view_state.focused_snapshot
    graph = get_amdp_graph(snapshot)
    frame_index = snapshot.get_frame_index(SolvedAmdpEvent)
    if graph is None or frame_index < 0:
        return None
    state = None if view_state.cursor_cell is None else view_state.get_inspected_state(snapshot)
    region = graph.find_frontier_region(frame_index) if state is None else int(graph.regions[state])
    return graph.compute_backup(frame_index, region)


class BackupPanel(Panel):
    """Shows the backup that `find_backup` returns, as an equation and a table of edges."""

    name = "backup"
    drop_order = -1
    flex_grow = 2.0

    def __init__(
        self, find_backup: Callable[[ViewState], Backup | None] = find_current_backup
    ) -> None:
        self._find_backup = find_backup

    @override
    def get_min_height(self, view_state: ViewState) -> int:
        is_enabled = not view_state.is_race or not view_state.player.is_playing
        return MIN_PANEL_HEIGHT if is_enabled and self._find_backup(view_state) else 0

    @override
    def render(self, buffer: CellBuffer, view_state: ViewState) -> None:
        backup, theme = self._find_backup(view_state), view_state.theme
        assert backup is not None
        content = self.draw_border(
            buffer, view_state, "Backup", Span(f" · region {backup.region}", theme.flag)
        )
        content = content.get_region(
            1, 0, min(content.width - 2, MAX_CONTENT_WIDTH), content.height
        )
        if any(edge.is_guessed for edge in backup.edges[: content.height - EQUATION_HEIGHT - 3]):
            note = Span(" ? guessed ", theme.muted)
            buffer.write_right_aligned(buffer.height - 1, note, margin=2)
        # Algorithm 2's transitions have no duration.
        has_durations = not uses_unit_amdp(view_state.focused_snapshot.reader.header)
        _render_equation(
            content,
            backup,
            _describe_target_slice(view_state.focused_snapshot.run.slices, backup),
            theme,
            has_durations,
        )
        table_y = EQUATION_HEIGHT + 1
        table = content.get_region(0, table_y, content.width, content.height - table_y)
        _render_edge_table(table, backup, theme, has_durations)


def _format_target(target: int) -> str:
    return "end" if target == TERMINAL_REGION else str(target)


def _describe_target_slice(slices: Slices | None, backup: Backup) -> str:
    """Describe the slice in which the best edge ends, or return "" if it stays in its slice."""
    target = backup.edges[0].target
    if slices is None or target == TERMINAL_REGION:
        return ""
    states = (int(np.argmax(backup.regions == region)) for region in (backup.region, target))
    source_slice, target_slice = map(slices.get_slice, states)
    return f" in {abbreviate_slice(slices.variables, target_slice)}" * (
        source_slice != target_slice
    )


def _render_equation(
    area: CellBuffer, backup: Backup, slice_suffix: str, theme: Theme, has_durations: bool
) -> None:
    """Render the best edge's reward and discounted next value, their sum and the old value."""
    best_edge = backup.edges[0]
    duration = format_decimal(best_edge.duration)
    target = _format_target(best_edge.target)
    heading = f"Best edge: to {target}{slice_suffix}"
    if has_durations:
        heading += f", {duration} step{'s' * (duration != '1')}"
    heading = select_fitting_text(area.width, heading, heading.replace(" edge", ""))
    area.write_spans(0, 0, Span(heading, theme.foreground))

    terms = (
        ("  reward" + " on the way" * has_durations, best_edge.reward, theme.foreground, 0),
        (f"+ {best_edge.discount:.6g} × V({target})", best_edge.next_value, theme.foreground, 0),
        (f"= V({backup.region})", backup.new_value, theme.accent, BOLD),
        ("  before", backup.old_value, theme.muted, 0),
    )
    for y, (label, value, color, style) in enumerate(terms, start=1):
        line = area.get_region(0, y, min(area.width, MAX_EQUATION_WIDTH), 1)
        value_x = line.write_right_aligned(0, Span(format_decimal(value), color, style))
        short_label = re.split(r" on |\(", label)[0]
        visible_label = select_fitting_text(value_x - 1, label, short_label)
        line.write_spans(0, 0, Span(visible_label, color, style))


def _render_edge_table(area: CellBuffer, backup: Backup, theme: Theme, has_durations: bool) -> None:
    """Render a row for each edge, best first, with as many rows and columns as fit."""

    def format_row(edge: EdgeBackup) -> list[str]:
        values = edge.duration, edge.reward, edge.next_value, edge.q_value
        return ["?" * edge.is_guessed + _format_target(edge.target), *map(format_decimal, values)]

    visible_edges = backup.edges[: max(area.height - 1, 0)]
    table = [["to", "steps", "reward", "V there", "worth"], *map(format_row, visible_edges)]
    widths = [max(map(len, column)) + 2 for column in zip(*table, strict=True)]
    visible_columns = [
        column for column, name in enumerate(table[0]) if has_durations or name != "steps"
    ]
    for optional_column in OPTIONAL_COLUMNS:
        if sum(widths[column] for column in visible_columns) > area.width:
            visible_columns.remove(optional_column)
    for y, row in enumerate(table):
        line = "".join(row[column].rjust(widths[column]) for column in visible_columns)[1:]
        area.write_spans(0, y, Span("▸" if y == 1 else " ", theme.accent))
        area.write_spans(1, y, Span(line, theme.foreground if y == 1 else theme.muted))
    if len(visible_edges) < len(backup.edges) and visible_edges:
        overflow_note = f"  and {len(backup.edges) - len(visible_edges) + 1} more"
        area.write_spans(0, len(visible_edges), Span(overflow_note.ljust(area.width), theme.muted))
