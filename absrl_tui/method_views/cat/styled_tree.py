"""A tree with its display data: each node's color and glyph, and each state's leaf."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from absrl.abstractions.region_colors import find_unused_color
from absrl.cat.tree import NO_EDIT, ROOT, Tree
from absrl_tui.playback.playback_run import PlaybackRun

# With fewer leaves, neighbors differ in color along every variable, not only the first two.
SMALL_TREE_LEAF_COUNT = 12

# Only this many of the largest leaves are guaranteed to differ in color from their neighbors.
MAX_RECOLORED_LEAF_COUNT = 300


def find_surviving_ancestor(tree: Tree, node: int, full_tree: Tree) -> int:
    """Find the deepest node of `tree` on the path to `node`, which is a node of `full_tree`.

    This is `node` itself, or the leaf that contains its box if `tree` has merged it or does not
    have it yet.
    """
    path = full_tree.get_path(node)
    return max(
        ancestor
        for ancestor in path
        if ancestor < len(tree) and tree.nodes["removed"][ancestor] == NO_EDIT
    )


def _find_nearest_ancestors(
    tree: Tree, candidates: NDArray[Any] | Sequence[int]
) -> NDArray[np.intp]:
    """Find for each node the nearest of `candidates` on its path to the root, or else the root."""
    ancestors = tree.nodes["parent"][: len(tree)].astype(np.intp)
    ancestors[ROOT], ancestors[candidates] = ROOT, candidates
    while ((next_ancestors := ancestors[ancestors]) != ancestors).any():
        ancestors = next_ancestors
    return ancestors


def assign_node_colors(previous_colors: NDArray[np.intp], tree: Tree) -> NDArray[np.intp]:
    """Assign a color index to each node of `tree`, given those of a previous version of it.

    The largest child inherits its parent's color. A leaf changes color only to differ from a larger
    neighbor.
    """
    new_nodes = np.arange(len(previous_colors), len(tree))
    volumes = tree.compute_volume_fractions()
    parents = tree.nodes["parent"][: len(tree)].tolist()
    largest_children = {
        parents[node]: node
        for node in sorted(
            new_nodes.tolist(), key=lambda other_node: (volumes[other_node], -other_node)
        )
    }
    colors = [*previous_colors.tolist(), *new_nodes.tolist()]
    for node in new_nodes.tolist():
        parent_color = colors[parents[node]]
        colors[node] = (
            parent_color
            if largest_children[parents[node]] == node
            else find_unused_color(parent_color + node, {parent_color})
        )
    leaves = tree.leaves()
    leaves = leaves[np.argsort(-volumes[leaves], kind="stable")[:MAX_RECOLORED_LEAF_COUNT]]
    low, high = tree.low[leaves], tree.high[leaves]
    overlaps = np.minimum(high[:, None], high) - np.maximum(low[:, None], low)
    is_adjacent = (overlaps >= 0).all(axis=2) & ((overlaps == 0).sum(axis=2) == 1)
    is_adjacent &= (overlaps[..., :2] == 0).any(axis=2) | (
        low.shape[1] > 2 and len(leaves) < SMALL_TREE_LEAF_COUNT
    )
    for index, leaf in enumerate(leaves.tolist()):
        colors[leaf] = find_unused_color(
            colors[leaf],
            {colors[other_node] for other_node in leaves[:index][is_adjacent[index, :index]]},
        )
    return np.array(colors)


class StyledTree:
    """The base class of displayable trees. Arrays are indexed by node unless stated otherwise."""

    def __init__(self, run: PlaybackRun, tree: Tree) -> None:
        self.run, self.tree = run, tree

    @functools.cached_property
    def colors(self) -> NDArray[np.intp]:
        """The color index of each node."""
        raise NotImplementedError

    @functools.cached_property
    def glyphs(self) -> NDArray[np.int32]:
        """The code point of each leaf's greedy action glyph, or 0 if it has none."""
        raise NotImplementedError

    def find_containing_nodes(self, nodes: Sequence[int]) -> NDArray[np.intp]:
        """Find for each node of the tree which of `nodes` contains it, or -1 if none does."""
        ancestors = _find_nearest_ancestors(self.tree, nodes)
        return ancestors if ROOT in nodes else np.where(ancestors == ROOT, -1, ancestors)

    @functools.cached_property
    def state_leaves(self) -> NDArray[np.int32]:
        """The leaf of each state, indexed by state.

        The search for each state starts at its deepest node in the previously displayed tree that
        this tree shares.
        """
        points, tree = self.run.reader.coordinates, self.tree
        assert points is not None
        cache: list[tuple[Tree, NDArray[np.int32]]] = self.run.get_or_compute(
            "leaves", len(points), list
        )
        start_nodes: Any = ROOT
        for previous_tree, previous_leaves in cache:
            node_count = min(len(previous_tree), len(tree))
            is_shared = (previous_tree.low[:node_count] == tree.low[:node_count]).all(axis=1)
            is_shared &= (previous_tree.high[:node_count] == tree.high[:node_count]).all(axis=1)
            is_shared &= tree.nodes["removed"][:node_count] == NO_EDIT
            start_nodes = _find_nearest_ancestors(previous_tree, np.flatnonzero(is_shared))[
                previous_leaves
            ]
        cache[:] = [(tree, tree.find_leaves(points, start_nodes))]
        return cache[0][1]

    @functools.cached_property
    def subtree_leaf_counts(self) -> list[int]:
        """The number of leaves in each node's subtree."""
        parents = self.tree.nodes["parent"].tolist()
        counts = [0] * len(self.tree)
        for leaf in self.tree.leaves().tolist():
            counts[leaf] = 1
        for node in range(len(counts) - 1, ROOT, -1):
            counts[parents[node]] += counts[node]
        return counts

    def find_unsplit_variables(self) -> list[str]:
        """Find the names of the non-constant variables on which no node is split."""
        tree, leaves = self.tree, self.tree.leaves()
        unsplit_mask = (tree.low[leaves] == tree.low[ROOT]).all(axis=0)
        pairs = zip(tree.variables, unsplit_mask, strict=True)
        return [
            variable.name
            for variable, is_unsplit in pairs
            if is_unsplit and variable.high > variable.low
        ]
