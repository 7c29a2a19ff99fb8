"""The side panel that lists the final tree as rules: each leaf's conditions and action."""

import itertools
import textwrap
from typing import NamedTuple, override

import numpy as np

from absrl.cat.events import FinalTreeEvent
from absrl_tui.method_views.cat.formatting import build_swatch, format_rule_parts
from absrl_tui.method_views.cat.selection import (
    ROWS_PER_SCROLL,
    RULES_PANEL,
    find_leaf_at_cursor,
    get_selected_node,
    select_node,
)
from absrl_tui.method_views.cat.tree_snapshot import (
    TreeSnapshot,
    find_cat_snapshot,
    get_tree_snapshot,
)
from absrl_tui.method_views.tabular.overlays import build_final_route_layer
from absrl_tui.playback.run_snapshot import RunSnapshot
from absrl_tui.rendering.cell_buffer import REVERSE, CellBuffer, Span
from absrl_tui.rendering.glyphs import TIE_GLYPHS
from absrl_tui.rendering.text import select_fitting_text
from absrl_tui.view_state.state import ViewState
from absrl_tui.widgets.panel import Panel

MAX_GROUPED_LEAF_COUNT = 500
MAX_CONTENT_WIDTH = 72
MAX_PANEL_HEIGHT = 26
RESERVED_HEIGHT = 10
FLEX_GROW = 6.0
MAX_FIXED_HEIGHT_LEAF_COUNT = 10  # With more leaves, the panel takes a share of the spare rows.
HEADING_ROW = -1


class RuleOrder(NamedTuple):
    """The leaves in the order in which their rules are listed."""

    leaves: list[int]
    route_leaf_count: int
    """The number of leaves at the start of `leaves` that the final route passes through."""


def compute_rule_order(tree_snapshot: TreeSnapshot) -> RuleOrder:
    """Order the leaves along the final route, then by heading and by descending visit count."""
    leaves = tree_snapshot.tree.leaves()
    route = tree_snapshot.run.paths.get("learned")
    route_leaves = [] if route is None else tree_snapshot.state_leaves[route[:-1]].tolist()
    leaves_by_visits = leaves[
        np.argsort(-np.nan_to_num(tree_snapshot.values.visits[leaves]), kind="stable")
    ]
    groups: dict[str, list[int]] = {}
    for leaf in leaves_by_visits.tolist():
        is_grouped = tree_snapshot.run.slices is not None and len(leaves) <= MAX_GROUPED_LEAF_COUNT
        groups.setdefault(
            format_rule_parts(tree_snapshot.tree, leaf, True)[0] if is_grouped else "", []
        ).append(leaf)
    return RuleOrder(
        list(dict.fromkeys(itertools.chain(route_leaves, *groups.values()))), len(set(route_leaves))
    )


def _format_action(
    tree_snapshot: TreeSnapshot, leaf: int, conditions: list[str], available_width: int
) -> str:
    """Format the greedy action of `leaf` as a glyph, with its name if the conditions still fit."""
    if tree_snapshot.greedy_actions[leaf] < 0:
        return "any"
    glyph = chr(tree_snapshot.glyphs[leaf])
    action_name = tree_snapshot.run.world_spec.actions[tree_snapshot.greedy_actions[leaf]]
    full_text = f"{glyph} {'tie' if glyph in TIE_GLYPHS else action_name}"
    return select_fitting_text(available_width - max(map(len, conditions)) - 4, full_text, glyph)


def _wrap_conditions(conditions: list[str], available_width: int) -> list[str]:
    """Wrap conditions into lines. A line breaks within a condition only if that is too long."""
    text = ", ".join(
        condition.replace(" ", "\xa0") if len(condition) < available_width else condition
        for condition in conditions
    )
    return [line.replace("\xa0", " ") for line in textwrap.wrap(text, max(available_width, 4))]


class RulesPanel(Panel):
    """A scrollable list of the final tree's rules, whose selection is highlighted in the world."""

    name = RULES_PANEL
    drop_order = 1
    flex_grow = FLEX_GROW

    def __init__(self) -> None:
        self._scroll_offset = 0
        self._leaf_by_row: list[int] = []

    @override
    def get_min_height(self, view_state: ViewState) -> int:
        snapshot = find_cat_snapshot(view_state)
        if snapshot is None or view_state.is_race or not snapshot.count_events(FinalTreeEvent):
            return 0
        leaf_count = get_tree_snapshot(snapshot).tree.leaf_count
        self.flex_grow = FLEX_GROW if leaf_count > MAX_FIXED_HEIGHT_LEAF_COUNT else 0.0
        line_count = (
            leaf_count + 2 * (len(snapshot.world_spec.variables) > 2)
            if snapshot.world_spec.maze
            else 2 * leaf_count
        )
        return min(line_count + 2, MAX_PANEL_HEIGHT)

    @override
    def get_reserved_height(self, view_state: ViewState) -> int:
        return min(self.get_min_height(view_state), RESERVED_HEIGHT)

    def _get_rule_order(self, snapshot: RunSnapshot) -> RuleOrder:
        tree_snapshot = get_tree_snapshot(snapshot)
        return snapshot.run.get_or_compute(
            "rule order", tree_snapshot, lambda: compute_rule_order(tree_snapshot)
        )

    def _resolve_selected_leaf(self, view_state: ViewState, snapshot: RunSnapshot) -> int | None:
        """Return the leaf whose rule is highlighted.

        If the panel has the focus, this is the selected leaf, and one is selected if necessary.
        Otherwise it is the leaf at the cursor, or at the head of the final route during its
        animation.
        """
        leaves = self._get_rule_order(snapshot).leaves
        if view_state.focused_panel_name == self.name:
            if get_selected_node(view_state, snapshot) not in leaves:
                select_node(view_state, snapshot, leaves[self._scroll_offset % len(leaves)])
            return get_selected_node(view_state, snapshot)
        route_layer = (
            build_final_route_layer(snapshot)
            if snapshot.run.slices and not snapshot.is_at_last_position
            else None
        )
        if route_layer is not None and view_state.cursor_cell is None:
            return int(
                get_tree_snapshot(snapshot).state_leaves[route_layer.paths[-1].states[-2:][0]]
            )
        return find_leaf_at_cursor(view_state, snapshot)

    @override
    def render(self, buffer: CellBuffer, view_state: ViewState) -> None:
        snapshot, theme = find_cat_snapshot(view_state), view_state.theme
        assert snapshot is not None
        tree_snapshot = get_tree_snapshot(snapshot)
        order = self._get_rule_order(snapshot)
        selected_leaf = self._resolve_selected_leaf(view_state, snapshot)
        note = " · along the route" if order.route_leaf_count else " · most used first"
        content = self.draw_border(buffer, view_state, "Rules", Span(note, theme.muted))
        content = content.get_region(
            1, 0, min(content.width - 2, MAX_CONTENT_WIDTH), content.height
        )
        if selected_leaf is None:
            self._scroll_offset = 0
        elif selected_leaf not in self._leaf_by_row[:-1]:
            self._scroll_offset = max(order.leaves.index(selected_leaf) - content.height // 4, 0)
        self._leaf_by_row, current_heading = [], ""
        for index, leaf in enumerate(
            order.leaves[self._scroll_offset :][: content.height], start=self._scroll_offset
        ):
            rule_heading, conditions = format_rule_parts(
                tree_snapshot.tree, leaf, snapshot.run.slices is not None
            )
            if rule_heading != current_heading:
                # No rule would fit below another heading.
                if 0 < len(self._leaf_by_row) >= content.height - 1:
                    break
                for line in _wrap_conditions(
                    (f"when {rule_heading}:" if rule_heading else "in any subspace:").split(", "),
                    content.width,
                ):
                    content.write_spans(0, len(self._leaf_by_row), Span(line, theme.accent))
                    self._leaf_by_row.append(HEADING_ROW)
            y, current_heading = len(self._leaf_by_row), rule_heading
            action = _format_action(tree_snapshot, leaf, conditions, content.width)
            color = theme.muted if 0 < order.route_leaf_count <= index else theme.foreground
            content.write_spans(0, y, build_swatch(tree_snapshot.colors[leaf], theme))
            content.write_right_aligned(y, Span(action, color))
            for line in _wrap_conditions(conditions, content.width - len(action) - 3):
                content.write_spans(
                    2, len(self._leaf_by_row), Span(line, color, REVERSE * (leaf == selected_leaf))
                )
                self._leaf_by_row.append(leaf)
        del self._leaf_by_row[content.height :]
        if (visible_count := len({*self._leaf_by_row} - {HEADING_ROW})) < len(order.leaves):
            counter = Span(f" {visible_count} of {len(order.leaves):,} ", theme.muted)
            buffer.write_right_aligned(buffer.height - 1, counter, margin=2)

    @override
    def handle_arrow_key(self, view_state: ViewState, dx: int, dy: int) -> bool:
        if snapshot := find_cat_snapshot(view_state):
            leaves = self._get_rule_order(snapshot).leaves
            selected_leaf = get_selected_node(view_state, snapshot)
            index = leaves.index(selected_leaf) + dy if selected_leaf in leaves else 0
            select_node(view_state, snapshot, leaves[min(max(index, 0), len(leaves) - 1)])
        return True

    @override
    def handle_click(self, view_state: ViewState, x: int, y: int) -> None:
        if (
            (snapshot := find_cat_snapshot(view_state))
            and 0 < y <= len(self._leaf_by_row)
            and self._leaf_by_row[y - 1] != HEADING_ROW
        ):
            select_node(view_state, snapshot, self._leaf_by_row[y - 1])

    @override
    def handle_scroll(self, view_state: ViewState, x: int, y: int, dy: int) -> None:
        view_state.focused_panel_name = self.name
        self.handle_arrow_key(view_state, 0, ROWS_PER_SCROLL * dy)
