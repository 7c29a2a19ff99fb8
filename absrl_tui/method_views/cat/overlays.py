"""Overlays that draw the leaves as boxes, colored by identity, value, TD dispersion or action."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import override

import numpy as np
from numpy.typing import NDArray

from absrl.abstractions.slices import Slice
from absrl.cat.history import Split
from absrl.cat.tree import Tree
from absrl.record.events import FinalPolicyEvent
from absrl.worlds.maze import FLOOR, PIT
from absrl_tui.method_views.cat.formatting import format_condition, format_leaf_count
from absrl_tui.method_views.cat.refinement_frames import FramePhase
from absrl_tui.method_views.cat.selection import find_intersecting_slice
from absrl_tui.method_views.cat.styled_tree import StyledTree
from absrl_tui.method_views.cat.tree_snapshot import TreeSnapshot, get_tree_snapshot, has_tree
from absrl_tui.method_views.tabular.overlays import build_final_route_layer
from absrl_tui.playback.run_snapshot import RunSnapshot
from absrl_tui.rendering.box_renderer import BoxRenderer
from absrl_tui.rendering.cell_buffer import BOLD, GLYPH, CellBuffer, Span
from absrl_tui.rendering.glyphs import TIE_GLYPHS, get_action_glyph
from absrl_tui.rendering.layer import CATEGORY_GLYPHS, Layer
from absrl_tui.rendering.plane.point_layer import PointLayer
from absrl_tui.rendering.projection import MazeProjection
from absrl_tui.rendering.theme import WHITE, Theme
from absrl_tui.view_state.method_presenter import Overlay

# The color scale saturates for the leaves with the highest dispersion, one in this many.
DISPERSION_OUTLIER_RATIO = 50
MAX_LEGIBLE_LEAF_COUNT = 240
# The pixels per maze cell from which a pit's label fits.
MIN_LABELED_CELL_PIXELS = 6

type OutlineRenderer = Callable[[CellBuffer, BoxRenderer, NDArray[np.bool_], Theme], None]


@dataclass(frozen=True, eq=False)
class LeafLayer(PointLayer):
    """A layer of leaf data. Its arrays are indexed by state in a maze, and by node elsewhere."""

    category_labels: tuple[str, ...] = ()
    """The legend label of each category."""

    @override
    def build_legend(
        self,
        value_range: tuple[float, ...] | None,
        theme: Theme,
        available_width: int,
        is_tiled: bool = False,
    ) -> list[Span]:
        spans = []
        for index, label in enumerate(self.category_labels):
            swatch = (
                CATEGORY_GLYPHS[index % len(CATEGORY_GLYPHS)]
                if theme.color_depth == "none"
                else "■"
            )
            spans += [Span(f" {swatch}", theme.region_colors[index % len(theme.region_colors)])]
            spans += [Span(f" {label} ", theme.muted)]
        return spans + super().build_legend(value_range, theme, available_width, is_tiled)


def prepare_leaf_layer(layer: LeafLayer, styled_tree: StyledTree) -> LeafLayer:
    """Convert a layer that is indexed by node to the form that the run's world widget renders."""
    leaves = styled_tree.tree.leaves()
    leaf_glyphs = styled_tree.glyphs[leaves]
    tie_glyphs = "".join(glyph for glyph in TIE_GLYPHS if ord(glyph) in leaf_glyphs)[:2]
    legend_entries = layer.legend_entries + (("", f"{tie_glyphs} tie"),) * bool(tie_glyphs)
    layer = replace(
        layer,
        find_rows=styled_tree.tree.find_leaves,
        show_values=False,
        legend_entries=legend_entries,
    )
    if styled_tree.run.slices is None:
        # Fix the color scale, so that it does not depend on the visible plane.
        value_range = layer.compute_value_range(leaves)
        return replace(layer, value_limits=value_range and (value_range[0], value_range[-1]))
    values, categories = (
        None if by_node is None else by_node[styled_tree.state_leaves]
        for by_node in (layer.values, layer.categories)
    )
    if len(leaves) > MAX_LEGIBLE_LEAF_COUNT:
        # There are too many leaves for one arrow each, so the maze samples arrows evenly.
        glyphs = styled_tree.glyphs[styled_tree.state_leaves]
        return replace(layer, values=values, categories=categories, glyphs=glyphs)
    # Without region borders, neighbors with equal values or actions would look like one leaf.
    regions = styled_tree.state_leaves if values is not None or layer.category_labels else None
    return replace(layer, values=values, categories=categories, regions=regions)


def add_outlines(
    layer: LeafLayer, styled_tree: StyledTree, nodes: list[int], show_pointer: bool = False
) -> LeafLayer:
    """Add leaf borders, titles and arrows to `layer`, and a double outline around `nodes`.

    With `show_pointer`, a pointer marks `nodes` if their outline is not visible.
    """
    containing_nodes = styled_tree.find_containing_nodes(nodes) if nodes else None
    is_plane = styled_tree.run.slices is None
    # Identity colors are only guaranteed to differ between neighbors on the first two variables.
    needs_all_borders = is_plane and (
        layer.categories is None
        or bool(layer.category_labels)
        or len(styled_tree.tree.variables) > 2
    )

    def render_outlines(
        area: CellBuffer, box_renderer: BoxRenderer, free_mask: NDArray[np.bool_], theme: Theme
    ) -> None:
        box_renderer.render_borders(area, free_mask, theme, separate_all=needs_all_borders)
        is_visible = containing_nodes is None or box_renderer.render_outlines(
            area, free_mask, containing_nodes, theme
        )
        box_renderer.render_titles(
            area, free_mask, partial(format_condition, styled_tree.tree), theme
        )
        if layer.glyphs is None:
            box_renderer.render_glyphs(area, free_mask, styled_tree.glyphs, theme)
        if containing_nodes is not None and not is_visible and show_pointer:
            box_renderer.render_pointers(area, containing_nodes, theme)

    return replace(
        layer,
        render_outlines=render_outlines,
        render_decorations=partial(_render_maze_decorations, styled_tree.tree, render_outlines),
    )


def highlight_nodes(layer: LeafLayer, snapshot: RunSnapshot, nodes: list[int]) -> LeafLayer:
    """Outline the boxes of `nodes`, focus the view on the first, and dim all others."""
    tree_snapshot, slices = get_tree_snapshot(snapshot), snapshot.run.slices
    layer = add_outlines(
        layer, tree_snapshot, nodes, show_pointer=tree_snapshot.phase != FramePhase.ROUND_START
    )
    if not nodes:
        return layer
    edit = tree_snapshot.edit if nodes == tree_snapshot.active_nodes else None
    focus_node = edit.node if edit else nodes[0]
    highlight_mask = tree_snapshot.find_containing_nodes(nodes) >= 0
    focus_state = None
    if slices is not None:
        highlight_mask, state = highlight_mask[tree_snapshot.state_leaves], snapshot.state
        # Focus on a slice that intersects the box, preferably the agent's.
        focus_slice = find_intersecting_slice(
            slices,
            tree_snapshot.tree,
            focus_node,
            None if state is None else slices.get_slice(state),
        )
        focus_state = None if focus_slice is None else int(slices.get_states(focus_slice)[0])
    is_split_revealed = isinstance(edit, Split) and tree_snapshot.phase != FramePhase.TD_ERRORS
    variable = (
        int(tree_snapshot.expanded_tree.nodes["variable"][focus_node])
        if is_split_revealed
        else None
    )
    box = (tree_snapshot.tree.low[focus_node], tree_snapshot.tree.high[focus_node])
    return replace(
        layer,
        highlight_mask=highlight_mask,
        focus_state=focus_state,
        focus_box=box,
        focus_variable=variable,
    )


def build_leaf_layer(
    snapshot: RunSnapshot, build_node_layer: Callable[[TreeSnapshot], LeafLayer]
) -> Layer | None:
    """Build the layer of a leaf overlay, with the active nodes and the final route.

    `build_node_layer` returns the colors of the overlay, indexed by node.
    """
    if not has_tree(snapshot):
        return None
    tree_snapshot = get_tree_snapshot(snapshot)
    layer = snapshot.run.get_or_compute(
        ("leaf layer", build_node_layer),
        tree_snapshot,
        lambda: highlight_nodes(
            prepare_leaf_layer(build_node_layer(tree_snapshot), tree_snapshot),
            snapshot,
            tree_snapshot.active_nodes,
        ),
    )
    route_layer = (
        build_final_route_layer(snapshot)
        if snapshot.run.slices and snapshot.get_frame_index(FinalPolicyEvent) >= 0
        else None
    )
    if route_layer is None:
        return layer
    learned_path = route_layer.paths[-1]._replace(includes_other_slices=False)
    # Focus on the second to last state, because after a taxi's delivery the last is alone in its
    # slice. Once the route is complete, return to the first state, where the rules begin.
    focus_state = (
        learned_path.states[0] if snapshot.is_at_last_position else learned_path.states[-2:][0]
    )
    return replace(layer, paths=(learned_path,), focus_state=int(focus_state))


@functools.lru_cache(maxsize=64)
def _create_box_renderer(
    tree: Tree, projection: MazeProjection, visible_slice: Slice
) -> BoxRenderer:
    """Create a box renderer from the leaf at each pixel of the projected maze."""
    rows, row_indices = np.unique(projection.row_axis.first_cells, return_inverse=True)
    columns, column_indices = np.unique(projection.column_axis.first_cells, return_inverse=True)
    points = np.empty((len(rows), len(columns), len(tree.variables)), np.int32)
    points[..., 0], points[..., 1], points[..., 2:] = rows[:, None], columns, visible_slice
    leaves = tree.find_leaves(points.reshape(-1, len(tree.variables))).reshape(len(rows), -1)
    # Draw frames only around large cells. Walls would fragment them around small ones.
    return BoxRenderer(
        leaves[np.ix_(row_indices, column_indices)],
        projection.pixels_per_row,
        projection.pixels_per_cell >= MIN_LABELED_CELL_PIXELS,
    )


def _render_maze_decorations(
    tree: Tree,
    render_outlines: OutlineRenderer,
    buffer: CellBuffer,
    projection: MazeProjection,
    visible_slice: Slice,
    theme: Theme,
) -> None:
    """Render leaf outlines on the screen cells that are free of walls and marks, and label pits."""
    area = buffer.get_region(projection.x, projection.y, projection.width, projection.height)
    free_mask = ~projection.wall_mask[:: projection.pixels_per_row]
    free_mask &= ~np.isin(area.cells[..., GLYPH], [ord("▀"), ord("H")])
    maze = projection.maze
    # Keep arrows off the centers of marked cells, where the mark would hide them.
    marked_cells = np.argwhere(maze.cells != FLOOR).tolist() + [maze.start] * bool(maze.start)
    cells = np.array(marked_cells if projection.pixels_per_cell >= 1 else [], int).reshape(-1, 2)
    x, y = projection.get_screen_position(*cells[projection.is_cell_visible(*cells.T)].T)
    for dx in (-1, 0, 1) if projection.pixels_per_cell >= 2 else (0,):
        free_mask[y - projection.y, np.clip(x + dx - projection.x, 0, area.width - 1)] = False
    render_outlines(area, _create_box_renderer(tree, projection, visible_slice), free_mask, theme)
    pits = (
        np.argwhere(maze.cells == PIT)
        if projection.pixels_per_cell >= MIN_LABELED_CELL_PIXELS
        else cells[:0]
    )
    for row, col in pits[projection.is_cell_visible(*pits.T)].tolist():
        x, y = projection.get_screen_position(row, col)
        buffer.write_spans(int(x) - 1, int(y), Span("pit", WHITE, BOLD))


def build_identity_layer(styled_tree: StyledTree) -> LeafLayer:
    """Build a layer, indexed by node, in which adjacent leaves have different colors."""
    legend_entries = (("", format_leaf_count(styled_tree.tree.leaf_count)),)
    return LeafLayer(categories=styled_tree.colors, legend_entries=legend_entries)


def _build_value_layer(tree_snapshot: TreeSnapshot) -> LeafLayer:
    """Build a layer, indexed by node, of each leaf's maximum Q-value."""
    return LeafLayer(tree_snapshot.node_values)


def _build_dispersion_layer(tree_snapshot: TreeSnapshot) -> LeafLayer:
    """Build a layer, indexed by node, of each leaf's TD error dispersion on a log scale."""
    sorted_dispersions = np.sort(
        np.nan_to_num(tree_snapshot.dispersion[tree_snapshot.tree.leaves()])
    )
    limits = (
        0.0,
        float(sorted_dispersions[-1 - len(sorted_dispersions) // DISPERSION_OUTLIER_RATIO]) or 1.0,
    )
    return LeafLayer(tree_snapshot.dispersion, colormap="heat", value_limits=limits, log_scale=True)


def _build_action_layer(tree_snapshot: TreeSnapshot) -> LeafLayer:
    """Build a layer, indexed by node, that colors each leaf by its greedy action."""
    actions = tree_snapshot.run.world_spec.actions
    names = tuple(get_action_glyph(name) if len(actions) > 3 else name for name in actions)
    return LeafLayer(categories=tree_snapshot.greedy_actions, category_labels=names)


LEAVES = Overlay(
    "Leaves",
    partial(build_leaf_layer, build_node_layer=build_identity_layer),
    "Each box is one leaf of the tree: one abstract state, with one best action.",
)
LEAF_VALUE = Overlay(
    "Leaf value",
    partial(build_leaf_layer, build_node_layer=_build_value_layer),
    "What the agent has learned that each leaf is worth, and its best action there.",
)
DISPERSION = Overlay(
    "TD dispersion",
    partial(build_leaf_layer, build_node_layer=_build_dispersion_layer),
    "The spread of each leaf's TD errors. Bright leaves mix states that differ.",
)
LEAF_ACTION = Overlay(
    "Leaf action",
    partial(build_leaf_layer, build_node_layer=_build_action_layer),
    "Each leaf in the colour of its best action: the policy at a glance.",
)
