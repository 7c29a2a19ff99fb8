"""World widgets for CAT+RL, which highlight the selected node and can compare slices."""

from typing import override

import numpy as np

from absrl.abstractions.slices import Slice
from absrl.cat.events import FinalTreeEvent
from absrl_tui.method_views.cat.overlays import LeafLayer, add_outlines, highlight_nodes
from absrl_tui.method_views.cat.selection import find_leaf_at_cursor, get_selected_node
from absrl_tui.method_views.cat.tree_snapshot import get_tree_snapshot
from absrl_tui.playback.run_snapshot import RunSnapshot
from absrl_tui.rendering.layer import Layer
from absrl_tui.rendering.projection import compute_fit_zoom
from absrl_tui.view_state.method_presenter import Overlay
from absrl_tui.view_state.state import ViewState
from absrl_tui.widgets.maze_widget import MazeWidget
from absrl_tui.widgets.plane_widget import PlaneWidget
from absrl_tui.widgets.world_widget import WorldWidget

UNLIMITED_WIDTH = 10_000
CLOSING_SLICE_COUNT = 4
EARLY_EDIT_COUNT = 64


def order_slices_by_route(snapshot: RunSnapshot) -> list[Slice]:
    """Order all slices: those on the route first, then the rest by similarity to the first."""
    slices, routes = snapshot.run.slices, snapshot.run.paths
    if slices is None:
        return []
    route = routes.get("learned") if snapshot.count_events(FinalTreeEvent) else None
    route = routes.get("optimal", np.zeros(0, int)) if route is None else route
    slice_changes = np.flatnonzero(
        np.diff(slices.coordinates[route, 2:], axis=0, prepend=-1).any(axis=1)
    )
    route_slices = [
        candidate
        for candidate in map(slices.get_slice, route[slice_changes])
        if candidate in slices.selectable_slices
    ]
    first_slice = [*route_slices, *slices.selectable_slices][0]
    slices_by_similarity = sorted(
        slices.selectable_slices, key=lambda candidate: np.not_equal(candidate, first_slice).sum()
    )
    return list(dict.fromkeys(route_slices + slices_by_similarity))


def find_contrasting_slices(snapshot: RunSnapshot) -> list[Slice]:
    """Find the slices before and after the first slice variable changes, such as `coffee`.

    The list is empty if the world has fewer than two slices.
    """
    order = snapshot.run.get_or_compute(
        "slice order",
        snapshot.count_events(FinalTreeEvent),
        lambda: order_slices_by_route(snapshot),
    )
    if len(order) < 2:
        return []
    changed_slice = next(
        (candidate for candidate in order if candidate[0] != order[0][0]), order[1]
    )
    return [
        min(
            order[: order.index(changed_slice)],
            key=lambda candidate: np.not_equal(candidate, changed_slice).sum(),
        ),
        changed_slice,
    ]


def _resolve_layer_with_selection(
    view_state: ViewState, snapshot: RunSnapshot
) -> tuple[Overlay, Layer | None]:
    """Return the current overlay and its layer, with the selected or hovered node marked."""
    overlay, layer = view_state.resolve_layer(snapshot)
    if isinstance(layer, LeafLayer):
        tree_snapshot = get_tree_snapshot(snapshot)
        if (node := get_selected_node(view_state, snapshot)) is not None:
            layer = highlight_nodes(layer, snapshot, [node])
        elif (
            node := find_leaf_at_cursor(view_state, snapshot)
        ) is not None and not tree_snapshot.active_nodes:
            layer = add_outlines(layer, tree_snapshot, [node])
    return overlay, layer


class CatMazeWidget(MazeWidget):
    """A maze widget that marks the selected node, and tiles slices for comparison."""

    _tile_zoom = 0.0
    """The pixels per maze cell at which two mazes fit one above the other."""

    @override
    def resolve_layer(self, view_state: ViewState) -> tuple[Overlay, Layer | None]:
        return _resolve_layer_with_selection(view_state, view_state.snapshots[self.run_index])

    @override
    def get_tiled_slices(self, view_state: ViewState) -> list[Slice]:
        """Return the slices to show side by side.

        The final tree is shown on four slices, if each maze cell then still has a pixel.
        """
        snapshot = view_state.snapshots[self.run_index]
        if (
            view_state.show_all_slices
            or view_state.zoom
            or view_state.selected_slice is not None
            or view_state.compare_slices is False
        ):
            return super().get_tiled_slices(view_state)
        if view_state.compare_slices:
            return find_contrasting_slices(snapshot)
        is_closing = (
            snapshot.count_events(FinalTreeEvent)
            and view_state.cursor_cell is None
            and not view_state.is_race
        )
        if not is_closing or self._tile_zoom < 1:
            return []
        order = snapshot.run.get_or_compute(
            "slice order", 1, lambda: order_slices_by_route(snapshot)
        )
        return order[:CLOSING_SLICE_COUNT] if len(order) >= CLOSING_SLICE_COUNT else []

    @override
    def get_max_width(self, view_state: ViewState, height: int) -> int:
        maze = self.get_slices(view_state).maze
        self._tile_zoom = compute_fit_zoom(maze, UNLIMITED_WIDTH, max((height - 2) // 2 - 1, 1))
        if (
            len(self.get_tiled_slices(view_state)) == CLOSING_SLICE_COUNT
            and not view_state.show_all_slices
        ):
            return 2 * round(maze.cells.shape[1] * self._tile_zoom) + 8
        return super().get_max_width(view_state, height)


class CatPlaneWidget(PlaneWidget):
    """A plane widget that marks the selected node, with axes chosen from the tree."""

    @override
    def resolve_layer(self, view_state: ViewState) -> tuple[Overlay, Layer | None]:
        return _resolve_layer_with_selection(view_state, view_state.snapshots[self.run_index])

    @override
    def get_max_width(self, view_state: ViewState, height: int) -> int:
        """Limit the width, because the side panels need it for long conditions on real values."""
        return min(super().get_max_width(view_state, height), 2 * height + 6)

    @override
    def get_default_axes(self, snapshot: RunSnapshot) -> tuple[int, int]:
        """Return the two variables that the tree's first edits split most often."""
        if snapshot.world_spec.bodies:
            return super().get_default_axes(snapshot)
        tree = get_tree_snapshot(snapshot).history.tree
        early_variables = tree.as_of(EARLY_EDIT_COUNT).get_edit_table()["variable"]
        split_counts = np.bincount(early_variables[early_variables >= 0], None, len(tree.variables))
        top_variables = sorted(np.argsort(-split_counts, kind="stable")[:2].tolist())
        return top_variables[0], top_variables[-1]


def create_cat_widget(snapshot: RunSnapshot, run_index: int) -> WorldWidget:
    """Create the maze widget for a grid world, or else the plane widget."""
    return CatPlaneWidget(run_index) if snapshot.run.slices is None else CatMazeWidget(run_index)
