"""Cost-sensitive decision tree induction: fit a small tree whose leaf actions have low loss.

In CAT+RL+ this replaces the paper's UnstableVar and refine. The trees are `TreePolicy` tuples in
breadth-first order with adjacent siblings, and `q[node, action]` is the negated total loss.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from absrl.abstractions.policy import LEAF, TreePolicy
from absrl.kernels.jit import inlined, kernel

NUMERIC_EPSILON = 1e-9
EXISTING_SPLIT_BONUS = 1.3  # A previous split is retained unless another is this much better.
MAX_GAIN_JITTER = 0.3  # With an rng, gains are multiplied by up to 1 + this.
JITTER_ROW_COUNT = 251  # Nodes cycle through this many rows of random multipliers.
PENALTY_GROWTH_FACTOR = 1.2  # Applied to the leaf penalty until the tree is within `max_leaves`.
NO_NODE = -1


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Weighted states with a loss for each action, to which a tree is fitted."""

    features: NDArray[np.float32]
    """Shape (sample_count, variable_count)."""
    loss: NDArray[np.float64]
    """The negated mean TD error in steps, shape (sample_count, action_count). 0 is optimal."""
    visits: NDArray[np.float64]
    """The expected visits to each sample per episode."""
    q: NDArray[np.float64]
    """Action values for display, shape (sample_count, action_count)."""
    is_relevant: NDArray[np.bool_]
    """Whether the tree may split on each variable."""
    leaf_penalty: float
    """The steps per episode that each leaf must save."""


class GrowthState(NamedTuple):
    """A preallocated tree and the scratch arrays with which `_grow_tree` fills it."""

    tree: TreePolicy
    starts: NDArray[np.int64]  # [node]: its samples are sorted_rows[:, start:stop]
    stops: NDArray[np.int64]  # [node]
    previous_nodes: NDArray[np.int64]  # [node]: the previous tree's node with its box, or NO_NODE
    sorted_rows: NDArray[np.int64]  # [relevant variable, sample]: sorted within each node
    scratch_rows: NDArray[np.int64]  # [sample]
    gains: NDArray[np.float64]  # [sample]
    left_loss: NDArray[np.float64]  # [action]


def make_single_leaf_tree(action_count: int) -> TreePolicy:
    return _allocate_tree(1, action_count)


def _allocate_tree(node_count: int, action_count: int) -> TreePolicy:
    """Allocate `node_count` unconnected leaves with zero action values."""
    left, right = np.zeros((2, node_count), np.int32)
    variables, thresholds = np.full(node_count, LEAF, np.int32), np.zeros(node_count)
    q = np.zeros((node_count, action_count))
    return TreePolicy(variables, thresholds, left, right, q)


def count_leaves(tree: TreePolicy) -> int:
    """Count the leaves of a binary tree that has no unreachable nodes."""
    return (len(tree.variable) + 1) // 2


def find_leaves(tree: TreePolicy, features: NDArray[np.float32]) -> NDArray[np.int32]:
    """Find the leaf that contains each row of `features`."""
    leaves = np.zeros(len(features), np.int32)
    active_rows = np.flatnonzero(tree.variable[leaves] != LEAF)
    while len(active_rows):
        nodes = leaves[active_rows]
        is_left = features[active_rows, tree.variable[nodes]] < tree.cut[nodes]
        leaves[active_rows] = np.where(is_left, tree.below[nodes], tree.above[nodes])
        active_rows = active_rows[tree.variable[leaves[active_rows]] != LEAF]
    return leaves


def predict_actions(tree: TreePolicy, features: NDArray[np.float32]) -> NDArray[np.intp]:
    """Return the tree's greedy action for each row of `features`, ignoring action masks."""
    return tree.q.argmax(axis=1)[find_leaves(tree, features)]


def fit_leaf_actions(tree: TreePolicy, training_set: TrainingSet) -> TreePolicy:
    """Return a tree with the same splits, in which each leaf prefers its minimum-loss action."""
    q = np.zeros(tree.q.shape)
    leaves = find_leaves(tree, training_set.features)
    np.add.at(q, leaves, -training_set.loss * training_set.visits[:, None])
    return tree._replace(q=q)


def fit_tree(
    training_set: TrainingSet,
    is_integer: NDArray[np.bool_],
    previous_tree: TreePolicy | None = None,
    rng: np.random.Generator | None = None,
    max_leaves: int | None = None,
) -> TreePolicy:
    """Grow a tree until no leaf's loss exceeds the leaf penalty, and then prune it.

    Args:
        is_integer: Whether each variable, and so each threshold on it, is an integer.
        previous_tree: A tree whose splits are preferred, by EXISTING_SPLIT_BONUS.
        rng: If given, near ties between variables are broken at random.
        max_leaves: If given, the leaf penalty is increased until the tree has no more leaves.
    """
    rows = np.flatnonzero((training_set.visits > 0) & training_set.loss.any(axis=1))
    features = training_set.features[rows]
    loss = training_set.loss[rows] * training_set.visits[rows, None]
    sample_count, action_count = loss.shape
    variables = np.flatnonzero(training_set.is_relevant)
    if len(variables) == 0:
        return fit_leaf_actions(make_single_leaf_tree(action_count), training_set)

    max_node_count = 2 * sample_count + 1
    starts, stops, previous_nodes = np.zeros((3, max_node_count), np.int64)
    stops[0] = sample_count
    previous_nodes[0] = NO_NODE if previous_tree is None else 0
    state = GrowthState(
        tree=_allocate_tree(max_node_count, action_count),
        starts=starts,
        stops=stops,
        previous_nodes=previous_nodes,
        sorted_rows=np.argsort(features.T[variables], axis=1, kind="stable"),
        scratch_rows=np.zeros(sample_count, np.int64),
        gains=np.zeros(sample_count),
        left_loss=np.zeros(action_count),
    )
    noise = rng.random((JITTER_ROW_COUNT, len(variables))) if rng else np.zeros((1, len(variables)))
    leaf_penalty = training_set.leaf_penalty
    node_count = _grow_tree(
        state,
        features,
        loss,
        variables,
        is_integer,
        leaf_penalty,
        previous_tree or make_single_leaf_tree(action_count),
        1 + MAX_GAIN_JITTER * noise,
    )

    full_tree = TreePolicy._make(column[:node_count] for column in state.tree)
    while count_leaves(tree := prune_tree(full_tree, leaf_penalty)) > (max_leaves or node_count):
        leaf_penalty = PENALTY_GROWTH_FACTOR * leaf_penalty + NUMERIC_EPSILON
    return tree


def prune_tree(tree: TreePolicy, leaf_penalty: float) -> TreePolicy:
    """Return the subtree that minimizes loss + leaf_penalty × leaf count.

    This is Breiman's cost-complexity pruning.
    """
    costs = (leaf_penalty - tree.q.max(axis=1)).tolist()
    is_split, left = (tree.variable != LEAF).tolist(), tree.below.tolist()
    for node in np.flatnonzero(is_split)[::-1].tolist():
        split_cost = costs[left[node]] + costs[left[node] + 1]
        is_split[node] = split_cost < costs[node]
        costs[node] = min(split_cost, costs[node])

    retained = [0]
    for node in retained:
        if is_split[node]:
            retained += [left[node], left[node] + 1]
    is_inner = np.array(is_split)[retained]
    new_left = (2 * is_inner.cumsum() - 1).astype(np.int32)
    variables = np.where(is_inner, tree.variable[retained], np.int32(LEAF))
    return TreePolicy(
        variables,
        tree.cut[retained],
        new_left,
        new_left + 1,
        tree.q[retained],
    )


def score_thresholds(
    training_set: TrainingSet, rows: NDArray[np.intp], variable: int, is_integer: bool
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Score each way to split the samples `rows` on `variable`.

    Returns:
        The thresholds in ascending order, and the fraction of impurity that each removes.
    """
    rows = rows[np.argsort(training_set.features[rows, variable], kind="stable")]
    features = training_set.features[rows]
    loss = training_set.loss[rows] * training_set.visits[rows, None]
    gains, left_loss = np.zeros(len(rows)), np.zeros(loss.shape[1])
    node_q = -loss.sum(axis=0)
    _compute_gains(features, loss, np.arange(len(rows)), variable, node_q, left_loss, gains)
    values = features[:, variable].astype(np.float64)
    gaps = np.flatnonzero(values[1:] > values[:-1])
    return _compute_threshold(values[gaps], values[gaps + 1], is_integer), gains[gaps]


@inlined
def _compute_threshold(low: Any, high: Any, is_integer: bool) -> Any:
    """Return the midpoint of two scalars or arrays, or the next integer above it."""
    midpoint = (low + high) / 2
    return np.floor(midpoint) + 1 if is_integer else midpoint


@kernel
def _compute_gains(
    features: NDArray[np.float32],
    loss: NDArray[np.float64],
    rows: NDArray[np.int64],
    variable: int,
    node_q: NDArray[np.float64],
    left_loss: NDArray[np.float64],
    gains: NDArray[np.float64],
) -> None:
    """Compute the fraction of a node's impurity that a split after each of its rows removes.

    The impurity is 1 / Σ_a (1 / loss of a). For two actions that is Gini impurity. Unlike the
    minimum loss, it also rewards a split that reduces loss only together with a further split.

    Args:
        rows: The node's samples, sorted by `variable`.
        node_q: The negated total loss of each action over `rows`.
        left_loss: Scratch array, shape (action_count,).
        gains: Output, in the order of `rows`. It is 0 where the next row has the same value.
    """
    inverse_impurity = 0.0
    for action in range(len(node_q)):
        left_loss[action] = 0.0
        inverse_impurity += 1 / (NUMERIC_EPSILON - node_q[action])
    for index in range(len(rows)):
        row = rows[index]
        for action in range(len(node_q)):
            left_loss[action] += loss[row, action]
        gains[index] = 0.0
        if index + 1 < len(rows) and features[row, variable] < features[rows[index + 1], variable]:
            inverse_left = inverse_right = 0.0
            for action in range(len(node_q)):
                right_loss = max(-node_q[action] - left_loss[action], 0.0)
                inverse_left += 1 / (NUMERIC_EPSILON + left_loss[action])
                inverse_right += 1 / (NUMERIC_EPSILON + right_loss)
            gains[index] = 1 - inverse_impurity / inverse_left - inverse_impurity / inverse_right


@kernel
def _grow_tree(
    state: GrowthState,
    features: NDArray[np.float32],
    loss: NDArray[np.float64],
    variables: NDArray[np.int64],
    is_integer: NDArray[np.bool_],
    leaf_penalty: float,
    previous_tree: TreePolicy,
    gain_multipliers: NDArray[np.float64],
) -> int:
    """Grow `state.tree` breadth first, and return its node count.

    Args:
        loss: The visit-weighted loss, shape (sample_count, action_count).
        variables: The indices of the relevant variables.
        gain_multipliers: One column for each of `variables`. Nodes use the rows cyclically.
    """
    tree, sorted_rows = state.tree, state.sorted_rows
    node, node_count = -1, 1
    while node + 1 < node_count:
        node += 1
        start, stop = state.starts[node], state.stops[node]
        min_loss = np.inf
        for action in range(loss.shape[1]):
            for index in range(start, stop):
                tree.q[node, action] -= loss[sorted_rows[0, index], action]
            min_loss = min(min_loss, -tree.q[node, action])
        if min_loss <= leaf_penalty:
            continue

        previous_node = state.previous_nodes[node]
        best_gain, left_count, is_split_retained = 0.0, 0, False
        for variable_index in range(len(variables)):
            variable, rows = variables[variable_index], sorted_rows[variable_index, start:stop]
            _compute_gains(
                features, loss, rows, variable, tree.q[node], state.left_loss, state.gains
            )
            was_split = previous_node >= 0 and previous_tree.variable[previous_node] == variable
            for index in range(len(rows) - 1):
                low, high = features[rows[index], variable], features[rows[index + 1], variable]
                is_existing = was_split and low < previous_tree.cut[previous_node] <= high
                if is_existing:
                    multiplier = EXISTING_SPLIT_BONUS * (1 + MAX_GAIN_JITTER)
                else:
                    multiplier = gain_multipliers[node % len(gain_multipliers), variable_index]
                gain = state.gains[index] * multiplier
                if gain > best_gain:
                    best_gain, left_count, is_split_retained = gain, index + 1, is_existing
                    threshold = _compute_threshold(float(low), float(high), is_integer[variable])
                    tree.variable[node] = variable
                    tree.cut[node] = (
                        previous_tree.cut[previous_node] if is_existing else min(threshold, high)
                    )
        if left_count == 0:
            continue

        for variable_index in range(len(variables)):
            rows = sorted_rows[variable_index, start:stop]
            _partition_rows(features, rows, tree.variable[node], tree.cut[node], state.scratch_rows)
        left, right = node_count, node_count + 1
        node_count += 2
        tree.below[node], tree.above[node] = left, right
        state.starts[left], state.stops[left] = start, start + left_count
        state.starts[right], state.stops[right] = start + left_count, stop
        if is_split_retained:
            state.previous_nodes[left] = previous_tree.below[previous_node]
            state.previous_nodes[right] = previous_tree.above[previous_node]
        else:
            state.previous_nodes[left] = state.previous_nodes[right] = NO_NODE
    return node_count


@inlined
def _partition_rows(
    features: NDArray[np.float32],
    rows: NDArray[np.int64],
    variable: int,
    threshold: float,
    scratch_rows: NDArray[np.int64],
) -> None:
    """Stably reorder `rows` in place, so that those below `threshold` come first."""
    left_count = right_count = 0
    for row in rows:
        if features[row, variable] < threshold:
            rows[left_count] = row
            left_count += 1
        else:
            scratch_rows[right_count] = row
            right_count += 1
    for index in range(right_count):
        rows[left_count + index] = scratch_rows[index]
