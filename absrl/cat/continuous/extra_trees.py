"""Extremely randomized regression trees with multiple outputs (Geurts, Ernst and Wehenkel, 2006).

A tree's splits are fixed while its leaf values are refitted many times. That makes fitted
Q-iteration cheap, and library implementations do not support it.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from absrl.kernels.jit import inlined, kernel

type Float32Array = NDArray[np.float32]

NODE_DTYPE = np.dtype(
    [("variable", np.int32), ("left", np.int32), ("threshold", np.float32)], align=True
)
"""A tree is an array of these. A node's children are `left` and `left + 1`. A leaf has left = 0."""

SPLIT_SAMPLE_SIZE = 400  # A split is selected on about this many of a node's rows.
MAX_SPLIT_CANDIDATE_COUNT = 48
LOOKUP_BATCH_SIZE = 16
PARENT_PRIOR_WEIGHT = 1e-3  # An output with no weight in a node takes the parent's value.


class RegressionData(NamedTuple):
    """Weighted regression targets. An output with zero weight is unknown for that row."""

    features: Float32Array  # [row, variable]
    weights: Float32Array  # [row, output]
    weighted_targets: Float32Array  # [row, output]: the weight times the target


def grow_tree(
    data: RegressionData, min_split_rows: int, rng: np.random.Generator
) -> NDArray[np.void]:
    """Grow a tree, splitting each node that has at least `min_split_rows` rows."""
    row_count, output_count = data.weights.shape
    nodes = np.zeros(2 * row_count + 1, NODE_DTYPE)
    row_spans = np.zeros((len(nodes), 2), np.int32)
    row_spans[0] = 0, row_count
    variables = np.flatnonzero(np.ptp(data.features, axis=0))
    row_order = np.arange(row_count, dtype=np.int32)
    sums = np.zeros((4, output_count), np.float32)
    node_count = _grow_nodes(
        nodes, row_spans, data, variables, min_split_rows, rng, row_order, sums
    )
    return nodes[:node_count].copy()


def find_leaves(tree: NDArray[np.void], features: Float32Array) -> NDArray[np.int32]:
    """Find the leaf that contains each row of `features`."""
    leaves = np.zeros(len(features), np.int32)
    _find_leaves_batched(tree, features, leaves)
    return leaves


def stack_padded(arrays: list[NDArray[Any]]) -> NDArray[Any]:
    """Stack arrays of different lengths, padded with zeros, so that a kernel can take them."""
    shape = len(arrays), max(map(len, arrays)), *arrays[0].shape[1:]
    stacked = np.zeros(shape, arrays[0].dtype)
    for row, array in zip(stacked, arrays, strict=True):
        row[: len(array)] = array
    return stacked


@inlined
def find_leaf(tree: NDArray[np.void], features: Float32Array) -> int:
    """Find the leaf that contains one state."""
    node = 0
    while tree[node]["left"]:
        node = tree[node]["left"] + (features[tree[node]["variable"]] >= tree[node]["threshold"])
    return node


@kernel
def _find_leaves_batched(
    tree: NDArray[np.void], features: Float32Array, leaves: NDArray[np.int32]
) -> None:
    """Move each entry of `leaves`, which must start at 0, down to its row's leaf.

    The rows of a batch descend together, so that their memory latencies overlap.
    """
    for start in range(0, len(features), LOOKUP_BATCH_SIZE):
        stop = min(start + LOOKUP_BATCH_SIZE, len(features))
        is_descending = True
        while is_descending:
            is_descending = False
            for row in range(np.uint32(start), np.uint32(stop)):
                node = tree[np.uint32(leaves[row])]
                is_right = features[row, np.uint32(node["variable"])] >= node["threshold"]
                child = node["left"] + is_right
                leaves[row] = child if node["left"] else leaves[row]
                is_descending |= node["left"] != 0


@kernel
def _grow_nodes(
    nodes: NDArray[np.void],
    row_spans: NDArray[np.int32],
    data: RegressionData,
    variables: NDArray[np.int64],
    min_split_rows: int,
    rng: np.random.Generator,
    row_order: NDArray[np.int32],
    sums: Float32Array,
) -> int:
    """Fill `nodes` breadth first, and return the node count.

    Each node takes the best of one random threshold per variable.

    Args:
        row_spans: Each node's start and stop in `row_order`. The root's must be set.
        variables: The variables that may be split. Shuffled in place.
        row_order: A permutation of the rows. Partitioned in place.
        sums: Scratch array, shape (4, output_count).
    """
    features = data.features
    node, node_count = -1, 1
    while node + 1 < node_count:
        node += 1
        start, stop = row_spans[node, 0], row_spans[node, 1]
        if stop - start < min_split_rows:
            continue

        sample = row_order[start : stop : max(1, (stop - start) // SPLIT_SAMPLE_SIZE)]
        best_gain, candidate_count = -1.0, 0
        for index in range(len(variables)):
            # One step of a Fisher-Yates shuffle.
            swap_index = index + int(rng.random() * (len(variables) - index))
            variable = variables[swap_index]
            variables[swap_index] = variables[index]
            variables[index] = variable
            low, high = np.float32(np.inf), np.float32(-np.inf)
            for row in sample:
                low, high = min(low, features[row, variable]), max(high, features[row, variable])
            if low == high:
                continue
            random_value = np.float32(low + (high - low) * rng.random())
            threshold = random_value if low < random_value <= high else high
            gain = _compute_variance_reduction(data, sample, variable, threshold, sums)
            if gain > best_gain:
                best_gain = gain
                nodes[node]["variable"], nodes[node]["threshold"] = variable, threshold
            candidate_count += 1
            if candidate_count == MAX_SPLIT_CANDIDATE_COUNT:
                break

        if best_gain >= 0:
            boundary = start
            for index in range(start, stop):
                if features[row_order[index], nodes[node]["variable"]] < nodes[node]["threshold"]:
                    row_order[index], row_order[boundary] = row_order[boundary], row_order[index]
                    boundary += 1
            nodes[node]["left"] = node_count
            row_spans[node_count, 0], row_spans[node_count, 1] = start, boundary
            row_spans[node_count + 1, 0], row_spans[node_count + 1, 1] = boundary, stop
            node_count += 2
    return node_count


@inlined
def _compute_variance_reduction(
    data: RegressionData,
    rows: NDArray[np.int32],
    variable: int,
    threshold: np.float32,
    sums: Float32Array,
) -> float:
    """Compute the weighted squared error, over all outputs, that splitting `rows` removes.

    The rows of the scratch array `sums` hold the left weights, left weighted targets, right
    weights and right weighted targets.
    """
    output_count = sums.shape[1]
    for output in range(output_count):
        sums[0, output] = sums[1, output] = sums[2, output] = sums[3, output] = 0
    for row in rows:
        offset = 2 * (data.features[row, variable] >= threshold)
        for output in range(output_count):
            sums[offset, output] += data.weights[row, output]
            sums[offset + 1, output] += data.weighted_targets[row, output]
    reduction = 0.0
    for output in range(output_count):
        left_weight, right_weight = sums[0, output], sums[2, output]
        if left_weight > 0 and right_weight > 0:
            gap = sums[1, output] / left_weight - sums[3, output] / right_weight
            reduction += gap * gap * left_weight * right_weight / (left_weight + right_weight)
    return reduction


@kernel
def fit_leaf_values(
    tree: NDArray[np.void],
    leaves: NDArray[np.int32],
    data: RegressionData,
    values: Float32Array,
    weights: Float32Array,
) -> None:
    """Compute each node's weighted mean target, with its parent's as a weak prior.

    Args:
        leaves: The leaf of each row of `data`.
        values: Output, shape (node_count, output_count).
        weights: Scratch array, at least as large as `values`.
    """
    output_count = values.shape[1]
    for node in range(len(tree)):
        for output in range(output_count):
            values[node, output] = weights[node, output] = 0
    for row in range(len(leaves)):
        leaf = np.uint32(leaves[row])
        for output in range(output_count):
            weights[leaf, output] += data.weights[row, output]
            values[leaf, output] += data.weighted_targets[row, output]

    # Sum bottom up.
    for node in range(len(tree) - 1, -1, -1):
        left = tree[node]["left"]
        if left:
            for output in range(output_count):
                weights[node, output] = weights[left, output] + weights[left + 1, output]
                values[node, output] = values[left, output] + values[left + 1, output]

    # Convert the sums to means, top down.
    for output in range(output_count):
        values[0, output] /= weights[0, output] + PARENT_PRIOR_WEIGHT
    for node in range(len(tree)):
        left = tree[node]["left"]
        if left:
            for child in range(left, left + 2):
                for output in range(output_count):
                    total = values[child, output] + PARENT_PRIOR_WEIGHT * values[node, output]
                    values[child, output] = total / (weights[child, output] + PARENT_PRIOR_WEIGHT)


@kernel
def add_leaf_values(values: Float32Array, leaves: NDArray[np.int32], totals: Float32Array) -> None:
    """Compute `totals += values[leaves]` without a temporary array."""
    for row in range(len(leaves)):
        for output in range(values.shape[1]):
            totals[row, output] += values[np.uint32(leaves[row]), output]
