"""Formatting of a run's abstraction tree or AMDP in Graphviz's DOT language."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from absrl.cat.tree import ROOT, Tree
from absrl.errors import escape_control_characters
from absrl.topology.events import SolvedAmdpEvent
from absrl.training.result import PartialResult

FONT_ATTRIBUTE = 'fontname="Helvetica"'
ROUTE_ATTRIBUTES = 'color="#D55E00", penwidth=3'
FILL_COLOR = "#DCEEF8"
LABEL_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
NODE_SPACING = 95
"""The mean distance between neighboring regions, in points."""
TERMINAL_NODE_OFFSET = 35
"""The horizontal and vertical distance of a terminal node from its region, in points."""
SUBSPACE_PITCH = 1.15
"""The distance between the origins of adjacent subspaces, as a multiple of the maze's size."""


def _quote_label(*lines: str) -> str:
    """Return a quoted label in which quotes, backslashes and HTML entities are literal text."""
    escaped = (escape_control_characters(line).translate(LABEL_ESCAPES) for line in lines)
    return '"' + "\\n".join(escaped) + '"'


def format_tree_dot(title: str, tree: Tree, q: NDArray[Any], action_names: Sequence[str]) -> str:
    """Return a graph of `tree` with each leaf's greedy action and value. `q` is indexed by node."""
    statements = [
        "rankdir=LR",
        "nodesep=0.1",
        f'node [shape=box, style="rounded", height=0.3, {FONT_ATTRIBUTE}]',
    ]
    for node in [ROOT, *sorted(tree.get_descendants(ROOT))]:
        label_lines, leaf_attributes = [tree.describe_condition(node)], ""
        if tree.is_leaf(node):
            label_lines.append(f"{action_names[q[node].argmax()]}, value {q[node].max():.4g}")
            leaf_attributes = f', style="rounded,filled", fillcolor="{FILL_COLOR}"'
        statements.append(f"{node} [label={_quote_label(*label_lines)}{leaf_attributes}]")
        statements += [f"{node} -> {child}" for child in tree.get_children(node)]
    return _format_digraph(title, statements)


def format_amdp_dot(title: str, result: PartialResult, amdp: SolvedAmdpEvent) -> str:
    """Return a graph of `amdp` with its best route highlighted.

    In a maze, each region is placed at its centroid, with the subspaces side by side.
    """
    values, route = amdp.values[-1], amdp.route.tolist()
    positions = _compute_region_positions(result, len(values))
    statements = [
        f'node [shape=circle, style=filled, fillcolor="{FILL_COLOR}", fixedsize=true, width=0.6, '
        f"fontsize=9, {FONT_ATTRIBUTE}]",
        'edge [color="#00000026", arrowsize=0.5]',
        "outputorder=edgesfirst",
    ]
    if positions is not None:
        statements.append("layout=nop")  # With fixed positions, even a large graph renders fast.

    route_nodes, route_edges = set(route), set(itertools.pairwise([*route, -1]))
    for node, value in enumerate(values.tolist()):
        attributes = [f"label={_quote_label(f'#{node}', f'{value:.5g}')}"]
        attributes += [] if positions is None else [_format_position(positions[node])]
        attributes += [ROUTE_ATTRIBUTES] if node in route_nodes else []
        statements.append(f"{node} [{', '.join(attributes)}]")

    # A negative target ends the episode. Each such source gets its own terminal node.
    terminating_nodes = set()
    columns = (column.tolist() for column in (amdp.source, amdp.target, amdp.reward, amdp.duration))
    for source, target, reward, duration in zip(*columns, strict=True):
        attributes = [f'reward="{reward:.6g}"', f'duration="{duration:.6g}"']
        attributes += [ROUTE_ATTRIBUTES] if (source, target) in route_edges else []
        if target < 0:
            terminating_nodes.add(source)
        target_name = f"end{source}" if target < 0 else target
        statements.append(f"{source} -> {target_name} [{', '.join(attributes)}]")
    for source in sorted(terminating_nodes):
        attributes = ['label="end"', "shape=doublecircle", "width=0.3"]
        if positions is not None:
            attributes.append(_format_position(positions[source] + TERMINAL_NODE_OFFSET))
        statements.append(f"end{source} [{', '.join(attributes)}]")
    return _format_digraph(title, statements)


def _format_position(position: NDArray[np.float64]) -> str:
    x, y = position
    return f'pos="{x:.0f},{y:.0f}"'


def _compute_region_positions(
    result: PartialResult, region_count: int
) -> NDArray[np.float64] | None:
    """Return each region's x and y in points, shape (region_count, 2), or None without a maze."""
    maze, coordinates, partition = result.view.maze, result.view.coordinates, result.partition
    if maze is None or coordinates is None or partition is None:
        return None
    features, regions = coordinates[partition >= 0], partition[partition >= 0]
    subspaces = np.unique(features[:, 2:], axis=0, return_inverse=True)[1].ravel()
    # The subspaces are tiled in a grid that is about twice as wide as it is high.
    tiles_per_row = math.ceil(math.sqrt(2 * (subspaces.max() + 1)))
    tile_rows, tile_columns = np.divmod(subspaces, tiles_per_row)
    row_count, column_count = maze.cells.shape
    x = features[:, 1] + SUBSPACE_PITCH * column_count * tile_columns
    y = -(features[:, 0] + SUBSPACE_PITCH * row_count * tile_rows)
    sizes = np.maximum(1, np.bincount(regions, minlength=region_count))
    centroids = np.column_stack(
        [np.bincount(regions, axis, region_count) / sizes for axis in (x, y)]
    )
    return centroids * NODE_SPACING / math.sqrt(sizes.mean())


def _format_digraph(title: str, statements: list[str]) -> str:
    heading = f"graph [label={_quote_label(title)}, labelloc=t, fontsize=20, {FONT_ATTRIBUTE}]"
    body = "".join(f"  {statement};\n" for statement in [heading, *statements])
    return f"digraph {{\n{body}}}\n"
