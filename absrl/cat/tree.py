"""The conditional abstraction tree with its edit log, stored in NumPy arrays."""

import copy
import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from absrl.abstractions.policy import LEAF, TreePolicy
from absrl.worlds.base import Variable

ROOT = 0
NO_PARENT = -1
NO_EDIT = np.iinfo(np.int32).max
MERGE = -1
"""The value of `variable` that marks a row of an edit table as a merge."""

NODE_DTYPE = np.dtype(
    [
        ("parent", np.int32),
        ("depth", np.int32),
        ("split", np.int32),  # index of the edit that splits the node, or NO_EDIT
        ("variable", np.int32),
        ("first_child", np.int32),
        ("children", np.int32),  # number of children, which have consecutive indices
        ("removed", np.int32),  # index of the merge that removes the node, or NO_EDIT
    ],
    align=True,
)

_LOG_COLUMN_COUNT = 4  # node, variable, first child, child count


class Tree:
    """A partition of the state space into axis-aligned boxes, with the edits that produced it.

    Nodes are indexed in order of creation, and the root is 0. A node contains the points with
    `low <= value < high` for each variable, so the integer range 0-15 has high 16. A point outside
    a variable's declared range belongs to the nearest leaf. An edit is a split or a merge. The
    indices of the nodes that a merge removes are not reused.

    Attributes:
        edits: The number of edits made so far.
        nodes: One NODE_DTYPE row per node. Like `low` and `high`, it has unused rows from
            `len(tree)` on.
        low: Inclusive lower bounds, indexed by [node, variable].
        high: Exclusive upper bounds, indexed by [node, variable].
    """

    def __init__(self, variables: Sequence[Variable], capacity: int = 64) -> None:
        self.variables = tuple(variables)
        self.edits = 0
        self.nodes = np.zeros(capacity, NODE_DTYPE)
        self.low = np.zeros((capacity, len(variables)))
        self.high = np.zeros((capacity, len(variables)))
        self.nodes[ROOT] = _make_leaf_row(NO_PARENT, depth=0)
        self.low[ROOT] = [variable.low for variable in variables]
        self.high[ROOT] = [variable.high + variable.integer for variable in variables]
        self._edit_log = np.zeros((capacity, _LOG_COLUMN_COUNT), np.int32)
        self._node_count = 1
        self._is_read_only = False

    def __len__(self) -> int:
        """Return the number of nodes ever created, including those that merges removed."""
        return self._node_count

    def __repr__(self) -> str:
        return f"<Tree of {self.leaf_count} leaves over {len(self.variables)} variables>"

    @property
    def leaf_count(self) -> int:
        return len(self.leaves())

    def split_leaf(self, node: int, variable: int, cuts: Iterable[float]) -> range:
        """Split a leaf at the ascending thresholds `cuts`, and return its new children.

        NaN entries of `cuts` are padding, and are ignored.
        """
        if not (0 <= node < len(self) and self.is_leaf(node)):
            raise ValueError(f"cannot split node {node}: it is not a leaf")
        if variable not in range(len(self.variables)):
            raise ValueError(
                f"cannot split on variable {variable}: the tree has {len(self.variables)} variables"
            )
        thresholds = [cut for cut in cuts if not math.isnan(cut)]
        low, high = self.low[node, variable], self.high[node, variable]
        edges = [low, *thresholds, high]
        if not thresholds or edges != sorted(set(edges)):
            raise ValueError(
                f"cannot split node {node} at cuts={thresholds}: expected ascending values "
                f"between {low:g} and {high:g}"
            )

        child_count = len(thresholds) + 1
        start, stop = len(self), len(self) + child_count
        edit_index = self._log_edit(node, variable, child_count)
        if stop > len(self.nodes):
            self.nodes = np.resize(self.nodes, 2 * stop)
            self.low = np.resize(self.low, (2 * stop, len(self.variables)))
            self.high = np.resize(self.high, self.low.shape)
        parent, depth, *_ = self.nodes[node].item()
        self.nodes[start:stop] = _make_leaf_row(node, depth + 1)
        self.low[start:stop], self.high[start:stop] = self.low[node], self.high[node]
        self.low[start + 1 : stop, variable] = thresholds
        self.high[start : stop - 1, variable] = thresholds
        self.nodes[node] = (parent, depth, edit_index, variable, start, child_count, NO_EDIT)
        self._node_count = stop
        return range(start, stop)

    def merge_subtree(self, node: int) -> None:
        """Remove all descendants of `node`, which becomes a leaf."""
        if not (0 <= node < len(self) and self.get_children(node)):
            raise ValueError(f"cannot merge node {node}: it has no children")
        edit_index = self._log_edit(node, MERGE, child_count=0)
        self.nodes["removed"][self.get_descendants(node)] = edit_index
        parent, depth, *_ = self.nodes[node].item()
        self.nodes[node] = _make_leaf_row(parent, depth)

    def _log_edit(self, node: int, variable: int, child_count: int) -> int:
        """Append an edit to the log, and return its index."""
        if self._is_read_only:
            raise ValueError(f"the tree from as_of({self.edits}) is read-only; edit its copy()")
        if self.edits == len(self._edit_log):
            self._edit_log = np.resize(self._edit_log, (2 * self.edits, _LOG_COLUMN_COUNT))
        self._edit_log[self.edits] = node, variable, len(self), child_count
        self.edits += 1
        return self.edits - 1

    def apply_edits(self, edits: NDArray[np.void]) -> None:
        """Apply each row of an edit table, which has the columns `node`, `variable` and `cuts`."""
        columns = (edits[name].tolist() for name in ("node", "variable", "cuts"))
        for node, variable, cuts in zip(*columns, strict=True):
            if variable == MERGE:
                self.merge_subtree(node)
            else:
                self.split_leaf(node, variable, cuts)

    def as_of(self, edit_count: int) -> Tree:
        """Return a read-only version of the tree as it was after `edit_count` edits."""
        log = self._edit_log[: max(0, min(edit_count, self.edits))]
        edited_nodes, _, _, logged_child_counts = log.T
        version = copy.copy(self)
        version.edits = len(log)
        version._node_count = 1 + int(logged_child_counts.sum())
        version._is_read_only = True
        nodes = version.nodes = self.nodes[: len(version)].copy()
        nodes["removed"][nodes["removed"] >= len(log)] = NO_EDIT

        last_edits = np.full(len(nodes), -1)
        np.maximum.at(last_edits, edited_nodes, np.arange(len(log)))
        # Nodes that were never edited have index -1, which selects the appended row of zeros.
        padded_log = np.vstack([log, np.zeros(_LOG_COLUMN_COUNT, int)])
        _, variables, first_children, child_counts = padded_log[last_edits].T
        nodes["split"] = np.where(child_counts, last_edits, NO_EDIT)
        nodes["variable"] = np.maximum(variables, 0)
        nodes["first_child"] = first_children
        nodes["children"] = child_counts
        return version

    def copy(self) -> Tree:
        """Return an editable copy with the same node indices and edit log."""
        duplicate = Tree(self.variables, len(self) + 1)
        duplicate.apply_edits(self.get_edit_table())
        return duplicate

    def is_leaf(self, node: int) -> bool:
        """Return whether `node` has no children and has not been removed by a merge."""
        return bool(self.nodes["split"][node] == self.nodes["removed"][node] == NO_EDIT)

    def leaves(self) -> NDArray[np.intp]:
        """Return the node index of each leaf, in ascending order."""
        nodes = self.nodes[: len(self)]
        return np.flatnonzero((nodes["split"] == NO_EDIT) & (nodes["removed"] == NO_EDIT))

    def get_descendants(self, node: int) -> list[int]:
        """Return the descendants of `node` in breadth-first order, excluding `node` itself."""
        descendants = list(self.get_children(node))
        for descendant in descendants:
            descendants += self.get_children(descendant)
        return descendants

    def get_parent(self, node: int) -> int | None:
        """Return the parent of `node`, or None for the root."""
        return None if node == ROOT else int(self.nodes["parent"][node])

    def get_children(self, node: int) -> range:
        """Return the children of `node`. A leaf or a removed node has none."""
        *_, first_child, child_count, removed = self.nodes[node].item()
        return range(first_child, first_child + child_count) if removed == NO_EDIT else range(0)

    def get_path(self, node: int) -> list[int]:
        """Return the nodes from the root to `node`, including both."""
        path = [int(node)]
        while (parent := self.get_parent(path[-1])) is not None:
            path.append(parent)
        return path[::-1]

    def get_bounds(self, node: int) -> list[tuple[float, float]]:
        """Return `(low, high)` for each variable, with both ends inclusive as in `Variable`."""
        bounds = zip(self.variables, self.low[node].tolist(), self.high[node].tolist(), strict=True)
        return [
            (int(low), int(high) - 1) if variable.integer else (low, high)
            for variable, low, high in bounds
        ]

    def compute_volume_fractions(self) -> NDArray[np.float64]:
        """Compute the volume of each node's box, as a fraction of the root's."""
        widths = self.high[: len(self)] - self.low[: len(self)]
        fractions = np.divide(widths, widths[ROOT], np.ones_like(widths), where=widths[ROOT] > 0)
        return fractions.prod(axis=1)

    def describe_condition(self, node: int) -> str:
        """Format the condition that separates `node` from its siblings, such as `col 0–15`."""
        if (parent := self.get_parent(node)) is None:
            return "all states"
        variable = self.nodes["variable"][parent]
        return _format_interval(self.variables[variable], *self.get_bounds(node)[variable])

    def describe(self, node: int) -> str:
        """Format all conditions that define `node`, such as `row 0–7, col = 3, coffee = 1`."""
        return ", ".join(map(self.describe_condition, self.find_constraining_nodes(node)))

    def find_constraining_nodes(self, node: int) -> list[int]:
        """Find, for each variable split on the path to `node`, the deepest node that narrows it.

        The result is ordered by variable. For the root, it is `[ROOT]`.
        """
        deepest_by_variable = {
            self.nodes["variable"][parent]: child for parent, child in pairwise(self.get_path(node))
        }
        return [deepest_by_variable[variable] for variable in sorted(deepest_by_variable)] or [ROOT]

    def get_leaf_indices(self, leaves: ArrayLike) -> NDArray[np.int32]:
        """Convert node indices to indices into `leaves()`, which a partition uses as labels."""
        return np.searchsorted(self.leaves(), np.asarray(leaves)).astype(np.int32)

    def find_leaf(self, features: Sequence[float] | NDArray[Any]) -> int:
        """Find the leaf that contains one state. This is the paper's FindAbstract."""
        node = ROOT
        while children := self.get_children(node):
            variable = self.nodes["variable"][node]
            node = children[0]
            while node < children[-1] and features[variable] >= self.high[node, variable]:
                node += 1
        return node

    def find_leaves(self, features: ArrayLike, start_nodes: ArrayLike = ROOT) -> NDArray[np.int32]:
        """Find the leaf that contains each state.

        Args:
            features: Shape (state_count, variable_count).
            start_nodes: Where each search starts: a node known to contain the state.
        """
        features, nodes = np.asarray(features), self.nodes
        leaves = np.full(len(features), start_nodes, np.int32)
        active_rows = np.flatnonzero(nodes["children"][leaves])
        while len(active_rows):
            parents = leaves[active_rows]
            variables, children = nodes["variable"][parents], nodes["first_child"][parents]
            last_children = children + nodes["children"][parents] - 1
            values = features[active_rows, variables]
            for _ in range((last_children - children).max()):
                children += (children < last_children) & (values >= self.high[children, variables])
            leaves[active_rows] = children
            active_rows = active_rows[nodes["children"][children] > 0]
        return leaves

    def get_edit_table(self) -> NDArray[np.void]:
        """Return all edits in order, in the format that `apply_edits` accepts."""
        edited_nodes, variables, first_children, child_counts = self._edit_log[: self.edits].T
        max_cut_count = int(child_counts.max(initial=2)) - 1
        fields = [("node", "i4"), ("variable", "i4"), ("cuts", "f8", (max_cut_count,))]
        table = np.zeros(self.edits, fields)
        table["node"], table["variable"] = edited_nodes, variables
        table["cuts"] = np.nan
        for cut_index in range(max_cut_count):
            has_cut = child_counts > cut_index + 1
            children = first_children[has_cut] + cut_index
            table["cuts"][has_cut, cut_index] = self.high[children, variables[has_cut]]
        return table

    def as_policy(self, q: NDArray[np.float64]) -> TreePolicy:
        """Return the policy that is greedy on `q[node, action]`. Every split must be binary."""
        nodes = self.nodes[: len(self)]
        left = nodes["first_child"].copy()
        thresholds = self.high[left, nodes["variable"]]
        variables = np.where(nodes["children"], nodes["variable"], np.int32(LEAF))
        q = q[: len(self)]
        return TreePolicy(variables, thresholds, left, left + 1, q)


def _make_leaf_row(parent: int, depth: int) -> tuple[int, ...]:
    """Return the NODE_DTYPE fields of a leaf."""
    return parent, depth, NO_EDIT, 0, 0, 0, NO_EDIT


def _format_interval(variable: Variable, low: float, high: float) -> str:
    """Format the condition that `variable` is within bounds given by `Tree.get_bounds`."""
    name = variable.name
    if not variable.integer:
        # Round relative to the variable's range, so that a threshold near 0 is not 3.967e-06.
        digit_count = 4 - math.floor(math.log10((variable.high - variable.low) or 1))
        low_text, high_text = (f"{round(bound, digit_count) + 0.0:.4g}" for bound in (low, high))
        if low == variable.low:
            return f"{name} < {high_text}"
        if high == variable.high:
            return f"{name} ≥ {low_text}"
        return f"{low_text} ≤ {name} < {high_text}"
    if labels := variable.labels[int(low - variable.low) : int(high - variable.low) + 1]:
        return f"{name} = {' or '.join(labels)}"
    if low == high:
        return f"{name} = {low}"
    return f"{name} {low}–{high}" if low >= 0 else f"{name} {low} to {high}"
