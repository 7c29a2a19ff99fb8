"""The side panel with the tree. Only expanded nodes are visited, so large trees stay fast."""

from collections.abc import Container, Sequence
from typing import NamedTuple, override

from absrl.cat.events import FinalTreeEvent
from absrl.cat.tree import ROOT, Tree
from absrl_tui.method_views.cat.formatting import (
    build_swatch,
    fit_box_description,
    fit_condition,
    format_leaf_count,
)
from absrl_tui.method_views.cat.selection import (
    ROWS_PER_SCROLL,
    RULES_PANEL,
    TREE_PANEL,
    find_leaf_at_cursor,
    get_selected_node,
    select_node,
)
from absrl_tui.method_views.cat.styled_tree import StyledTree, find_surviving_ancestor
from absrl_tui.method_views.cat.tree_snapshot import find_cat_snapshot, get_tree_snapshot
from absrl_tui.rendering.cell_buffer import BOLD, REVERSE, CellBuffer, Span, measure_width
from absrl_tui.rendering.theme import Theme
from absrl_tui.view_state.state import ViewState
from absrl_tui.widgets.panel import Panel

MIN_CONDITION_WIDTH = 20
MAX_ROW_WIDTH = 72
SINGLE_LEAF_HEIGHT = 3
MAX_SMALL_TREE_HEIGHT = 12
LARGE_TREE_HEIGHT = 8
MIN_TREE_HEIGHT = 7
# Showing the whole of a tree up to this size takes priority over a second chart.
MAX_SMALL_TREE_NODE_COUNT = 15


class TreeRow(NamedTuple):
    """One line of the tree panel."""

    node: int
    guides: str
    """The box-drawing prefix that connects the node to its ancestors."""


def flatten_tree(tree: Tree, expanded: Container[int]) -> list[TreeRow]:
    """List the visible nodes in depth-first order. Only nodes in `expanded` show their children."""
    rows, stack = [], [(ROOT, "", "")]
    while stack:
        node, guides, child_prefix = stack.pop()
        rows.append(TreeRow(node, guides))
        children = tree.get_children(node) if node in expanded else range(0)
        for child in reversed(children):
            is_last = child == children[-1]
            stack.append(
                (child, child_prefix + "├└"[is_last] + "─", child_prefix + "│ "[is_last] + " ")
            )
    return rows


class TreePanel(Panel):
    """A collapsible tree that expands the path to the current node, and the top levels that fit."""

    name = TREE_PANEL
    flex_grow = 3.0

    def __init__(self) -> None:
        self._anchor = ROOT
        self._expansion_overrides: dict[int, bool] = {}
        self._rows: list[TreeRow] = []
        self._scroll_offset = 0

    @override
    def get_min_height(self, view_state: ViewState) -> int:
        if (snapshot := find_cat_snapshot(view_state)) is None:
            return 0
        has_rules_panel = snapshot.count_events(FinalTreeEvent) > 0
        self.drop_order = 5 if view_state.is_race or has_rules_panel else 1
        self.flex_grow = 0.5 if has_rules_panel else 3.0
        node_count = 2 * get_tree_snapshot(snapshot).tree.leaf_count - 1
        if node_count == 1:
            return SINGLE_LEAF_HEIGHT
        if node_count > MAX_SMALL_TREE_NODE_COUNT:
            return LARGE_TREE_HEIGHT
        return min(max(node_count + 2, MIN_TREE_HEIGHT), MAX_SMALL_TREE_HEIGHT)

    @override
    def get_reserved_height(self, view_state: ViewState) -> int:
        snapshot = find_cat_snapshot(view_state)
        return MIN_TREE_HEIGHT * bool(snapshot and get_tree_snapshot(snapshot).phase is not None)

    @override
    def render(self, buffer: CellBuffer, view_state: ViewState) -> None:
        snapshot = find_cat_snapshot(view_state)
        assert snapshot is not None
        tree_snapshot = get_tree_snapshot(snapshot)
        selected_node = (
            get_selected_node(view_state, snapshot)
            if view_state.focused_panel_name == self.name
            else None
        )
        if selected_node is None:
            if view_state.focused_panel_name != RULES_PANEL:
                view_state.method_state.pop(TREE_PANEL, None)
            self._expansion_overrides = {}
            selected_node = find_leaf_at_cursor(view_state, snapshot)
            self._anchor = (
                [*tree_snapshot.active_nodes, ROOT][0] if selected_node is None else selected_node
            )
            if view_state.focused_panel_name == self.name:
                select_node(view_state, snapshot, selected_node := self._anchor)
        is_agent_moving = (
            snapshot.keyframe is None
            and len(snapshot.trajectory_features)
            and not view_state.is_fast_playback
        )
        agent_node = (
            tree_snapshot.tree.find_leaf(snapshot.trajectory_features[-1])
            if is_agent_moving
            else None
        )
        self._anchor = find_surviving_ancestor(
            tree_snapshot.tree, self._anchor, tree_snapshot.history.tree
        )
        self._render_tree(
            buffer, view_state, tree_snapshot, selected_node, tree_snapshot.active_nodes, agent_node
        )

    def render_at_leaf(
        self, buffer: CellBuffer, view_state: ViewState, styled_tree: StyledTree, leaf: int
    ) -> None:
        """Render `styled_tree`, which need not be the run's, with `leaf` selected and visible."""
        self._anchor = leaf
        self._render_tree(buffer, view_state, styled_tree, leaf, ())

    def _render_tree(
        self,
        buffer: CellBuffer,
        view_state: ViewState,
        styled_tree: StyledTree,
        selected_node: int | None,
        highlighted_nodes: Sequence[int],
        agent_node: int | None = None,
    ) -> None:
        """Render the panel, scrolled to the selection. A dot marks the row of `agent_node`."""
        tree, theme = styled_tree.tree, view_state.theme
        subtitle = Span(f" · {format_leaf_count(tree.leaf_count)}", theme.muted)
        content = self.draw_border(buffer, view_state, "Tree", subtitle)
        self._rows = rows = flatten_tree(tree, self._select_expanded_nodes(tree, content.height))
        nodes = [row.node for row in rows]
        row_index = nodes.index(
            _find_visible_ancestor(
                tree, self._anchor if selected_node is None else selected_node, set(nodes)
            )
        )
        if (
            view_state.focused_panel_name != self.name
            or not self._scroll_offset <= row_index < self._scroll_offset + content.height
        ):
            self._scroll_offset = row_index - content.height // 2
        self._scroll_offset = max(min(self._scroll_offset, len(rows) - content.height), 0)
        visible_rows = rows[self._scroll_offset : self._scroll_offset + content.height]
        # For deep nodes, crop the guides on the left to leave space for the conditions.
        max_guide_width = max((len(row.guides) for row in visible_rows), default=0)
        crop_width = max(max_guide_width - max(content.width - MIN_CONDITION_WIDTH - 4, 4), 0)
        agent_node = (
            None if agent_node is None else _find_visible_ancestor(tree, agent_node, set(nodes))
        )
        for y, (node, guides) in enumerate(visible_rows):
            is_expanded = not tree.is_leaf(node) and tree.get_children(node)[0] in nodes
            style = REVERSE if node == selected_node else BOLD if node in highlighted_nodes else 0
            line = content.get_region(1, y, content.width - 2, 1)
            _render_row(
                line,
                theme,
                styled_tree,
                TreeRow(node, guides[crop_width:]),
                is_expanded,
                style,
                node == agent_node,
            )
        footer = buffer.get_region(2, buffer.height - 1, buffer.width - 4, 1)
        if selected_node is not None:
            description = fit_box_description(footer.width - 2, tree, selected_node)
            footer.write_spans(0, 0, Span(f" {description} ", theme.foreground))

    def _select_expanded_nodes(self, tree: Tree, height: int) -> set[int]:
        """Select the anchor's ancestors, then nodes in breadth-first order up to `height` rows.

        Nodes that the user expanded or collapsed override this choice.
        """
        expanded = set(tree.get_path(self._anchor)[:-1])
        row_count = 1 + sum(len(tree.get_children(node)) for node in expanded)
        queue = [ROOT]
        for node in queue:
            children = tree.get_children(node)
            if node not in expanded and children and row_count + len(children) <= height:
                expanded.add(node)
                row_count += len(children)
            queue += children if node in expanded else ()
        expanded |= {node for node, is_expanded in self._expansion_overrides.items() if is_expanded}
        return expanded - {
            node for node, is_expanded in self._expansion_overrides.items() if not is_expanded
        }

    @override
    def handle_arrow_key(self, view_state: ViewState, dx: int, dy: int) -> bool:
        """Move the selection.

        Right expands a node or enters it, and left collapses or leaves it.
        """
        snapshot = find_cat_snapshot(view_state)
        if snapshot is None or (node := get_selected_node(view_state, snapshot)) is None:
            return True
        tree = get_tree_snapshot(snapshot).tree
        nodes = [row.node for row in self._rows]
        children = tree.get_children(node)
        is_expanded = bool(children) and children[0] in nodes
        if dy and node in nodes:
            node = nodes[min(max(nodes.index(node) + dy, 0), len(nodes) - 1)]
        elif dx > 0 and children:
            self._expansion_overrides[node] = True
            node = children[0] if is_expanded else node
        elif dx < 0 and is_expanded:
            self._expansion_overrides[node] = False
        elif dx < 0:
            node = tree.get_parent(node) or ROOT
        select_node(view_state, snapshot, node)
        return True

    @override
    def handle_enter_key(self, view_state: ViewState) -> None:
        """Expand or collapse the selected node."""
        snapshot = find_cat_snapshot(view_state)
        if snapshot is not None and (node := get_selected_node(view_state, snapshot)) is not None:
            children = get_tree_snapshot(snapshot).tree.get_children(node)
            self._expansion_overrides[node] = not any(row.node in children for row in self._rows)

    @override
    def handle_click(self, view_state: ViewState, x: int, y: int) -> None:
        """Select the clicked row, and expand or collapse it if it was already selected."""
        snapshot = find_cat_snapshot(view_state)
        row_index = self._scroll_offset + y - 1
        if snapshot is not None and y > 0 and row_index < len(self._rows):
            if get_selected_node(view_state, snapshot) == self._rows[row_index].node:
                self.handle_enter_key(view_state)
            select_node(view_state, snapshot, self._rows[row_index].node)

    @override
    def handle_scroll(self, view_state: ViewState, x: int, y: int, dy: int) -> None:
        view_state.focused_panel_name = self.name
        self.handle_arrow_key(view_state, 0, ROWS_PER_SCROLL * dy)


def _find_visible_ancestor(tree: Tree, node: int, visible_nodes: set[int]) -> int:
    """Find the deepest of `visible_nodes` on the path from the root to `node`, inclusive."""
    return max(ancestor for ancestor in tree.get_path(node) if ancestor in visible_nodes)


def _render_row(
    line: CellBuffer,
    theme: Theme,
    styled_tree: StyledTree,
    row: TreeRow,
    is_expanded: bool,
    style: int,
    has_agent: bool,
) -> None:
    """Render a node's condition, and on the right its action or its collapsed leaf count."""
    node = row.node
    if styled_tree.tree.is_leaf(node):
        icon = build_swatch(styled_tree.colors[node], theme)
        right_spans = [Span(f" {chr(styled_tree.glyphs[node] or ord(' '))}", theme.foreground)]
    else:
        icon = Span("▾" if is_expanded else "▸", theme.muted)
        right_spans = (
            []
            if is_expanded
            else [Span(f" {styled_tree.subtree_leaf_counts[node]:,} leaves", theme.muted)]
        )
    if style:
        color = theme.accent
    else:
        color = theme.foreground if styled_tree.tree.is_leaf(node) else theme.muted
    left_spans = [Span(row.guides, theme.faint), icon, Span(" ", color)]
    condition = fit_condition(
        line.width - measure_width(left_spans), styled_tree.tree, node, needs_name=True
    )
    left_spans += [Span(condition, color, style)] + [Span(" ●", theme.agent)] * has_agent
    end = line.write_spans(0, 0, *left_spans)
    if end + measure_width(right_spans) <= line.width:
        row_width = max(end + measure_width(right_spans), MAX_ROW_WIDTH)
        line.get_region(0, 0, row_width, 1).write_right_aligned(0, *right_spans)
