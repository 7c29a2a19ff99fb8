"""Greedy policies as plain arrays, which a learner returns for evaluation and export.

Both kinds select the valid action with the highest preference, and the first of them on a tie.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

LEAF = -1


class TablePolicy(NamedTuple):
    """Action preferences by learner state. In a state beyond the table, all actions tie."""

    q: NDArray[np.float64]  # [state, action], or [row, action] with `row_of_state`
    row_of_state: NDArray[np.int32] | None = None
    """The row of `q` for each state, if states share rows; -1 for a state that has none."""


class TreePolicy(NamedTuple):
    """A binary decision tree over the state variables, with node 0 as its root.

    A leaf's action preferences are `q[node]`.
    """

    variable: NDArray[np.int32]  # [node]: the variable tested, or LEAF
    cut: NDArray[np.float64]  # [node]: the threshold
    below: NDArray[np.int32]  # [node]: the child for a value less than the threshold
    above: NDArray[np.int32]  # [node]: the child for any other value
    q: NDArray[np.float64]  # [node, action]


type Policy = TablePolicy | TreePolicy


def find_leaf(tree: TreePolicy, features: NDArray[Any]) -> int:
    """Return the index of the leaf node that contains the state with these `features`."""
    node = 0
    while tree.variable[node] != LEAF:
        is_below = features[tree.variable[node]] < tree.cut[node]
        node = tree.below[node] if is_below else tree.above[node]
    return node
