"""The tree node that the user has selected, in a panel or with the cursor."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from absrl.abstractions.slices import Slice, Slices
from absrl.cat.tree import Tree
from absrl_tui.method_views.cat.styled_tree import find_surviving_ancestor
from absrl_tui.method_views.cat.tree_snapshot import find_cat_snapshot, get_tree_snapshot
from absrl_tui.playback.run_snapshot import RunSnapshot
from absrl_tui.view_state.state import ViewState

TREE_PANEL = "tree"
RULES_PANEL = "rules"
ROWS_PER_SCROLL = 3


def get_selected_node(view_state: ViewState, snapshot: RunSnapshot) -> int | None:
    """Return the node selected in the tree or rules panel, or None if neither has the focus.

    Before that node is created and after it is merged, the leaf that contains its box is returned.
    """
    node = view_state.method_state.get(TREE_PANEL)
    if (
        node is None
        or view_state.focused_panel_name not in (TREE_PANEL, RULES_PANEL)
        or snapshot is not find_cat_snapshot(view_state)
    ):
        return None
    tree_snapshot = get_tree_snapshot(snapshot)
    return find_surviving_ancestor(tree_snapshot.tree, node, tree_snapshot.history.tree)


def get_cursor_point(view_state: ViewState, snapshot: RunSnapshot) -> tuple[float, ...] | None:
    """Return the value of each state variable at the cursor, or None if there is no cursor."""
    if snapshot.run.slices is None:
        return view_state.get_cursor_point(snapshot)
    # In a race, the cursor can be outside this run's maze.
    row_count, column_count = snapshot.run.slices.maze.cells.shape
    if (
        view_state.cursor_cell is None
        or view_state.cursor_cell[0] >= row_count
        or view_state.cursor_cell[1] >= column_count
    ):
        return None
    return (*view_state.cursor_cell, *view_state.get_visible_slice(snapshot))


def compute_box_center(tree: Tree, node: int) -> NDArray[np.float64]:
    """Compute the center of the box of `node`, rounded down on integer variables."""
    center = (tree.low[node] + tree.high[node]) / 2
    return np.where([variable.integer for variable in tree.variables], center // 1, center)


def set_cursor_point(view_state: ViewState, snapshot: RunSnapshot, point: NDArray[Any]) -> None:
    """Move the cursor to `point`. In a maze, only the row and the column are used."""
    if snapshot.run.slices is None:
        view_state.cursor_point = tuple(point.tolist())
    else:
        view_state.cursor_cell = int(point[0]), int(point[1])


def find_leaf_at_cursor(view_state: ViewState, snapshot: RunSnapshot) -> int | None:
    """Find the leaf that contains the cursor, or return None if there is no cursor."""
    point = get_cursor_point(view_state, snapshot)
    return None if point is None else get_tree_snapshot(snapshot).tree.find_leaf(point)


def find_intersecting_slice(
    slices: Slices, tree: Tree, node: int, preferred: Slice | None
) -> Slice | None:
    """Find a large slice that intersects the box of `node`: `preferred` if it is one."""
    values = np.array(slices.selectable_slices)
    intersects = ((values >= tree.low[node, 2:]) & (values < tree.high[node, 2:])).all(axis=1)
    intersecting_slices = [slices.selectable_slices[index] for index in np.flatnonzero(intersects)]
    max_state_count = max(
        (len(slices.get_states(candidate)) for candidate in intersecting_slices), default=0
    )
    # Skip slices with at most half as many states as the largest: they would look almost empty.
    large_slices = [
        candidate
        for candidate in intersecting_slices
        if 2 * len(slices.get_states(candidate)) > max_state_count
    ]
    return preferred if preferred in large_slices else next(iter(large_slices), None)


def select_node(view_state: ViewState, snapshot: RunSnapshot, node: int) -> None:
    """Select `node`, and switch to a slice in which its box is visible."""
    view_state.method_state[TREE_PANEL] = node
    if (slices := snapshot.run.slices) is not None:
        visible_slice = view_state.get_visible_slice(snapshot)
        target_slice = find_intersecting_slice(
            slices, get_tree_snapshot(snapshot).tree, node, visible_slice
        )
        if target_slice != visible_slice:
            view_state.selected_slice = target_slice
