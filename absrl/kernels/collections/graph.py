"""Graph algorithms that work directly on edge arrays.

SciPy's equivalents would each copy the graph, at about 100 bytes for each state.
"""

import numpy as np
from numpy.typing import NDArray

from absrl.kernels.jit import inlined, kernel

DIFFUSION_RATE = 0.25
UNVISITED = -1


def find_component_roots(
    edge_sources: NDArray[np.int32],
    edge_targets: NDArray[np.int32],
    edge_mask: NDArray[np.bool_],
    state_count: int,
) -> NDArray[np.int32]:
    """Return for each state the lowest state of its weakly connected component.

    Only the edges where `edge_mask` is true are used.
    """
    parents = np.arange(state_count, dtype=np.int32)
    _merge_components(edge_sources, edge_targets, edge_mask, parents)
    return parents


@kernel
def _merge_components(
    edge_sources: NDArray[np.int32],
    edge_targets: NDArray[np.int32],
    edge_mask: NDArray[np.bool_],
    parents: NDArray[np.int32],
) -> None:
    """Run union-find over the masked edges, and leave each state's root in `parents`."""
    for edge in range(len(edge_sources)):
        if edge_mask[edge]:
            source_root = _find_root(parents, edge_sources[edge])
            target_root = _find_root(parents, edge_targets[edge])
            parents[max(source_root, target_root)] = min(source_root, target_root)
    # A parent is never higher than its child, so one ascending pass flattens every tree.
    for state in range(len(parents)):
        parents[state] = parents[parents[state]]


@inlined
def _find_root(parents: NDArray[np.int32], state: int) -> int:
    """Return the union-find root of `state`, with path halving."""
    while parents[state] != state:
        parents[state] = parents[parents[state]]
        state = parents[state]
    return state


@kernel
def diffuse_vectors(
    edge_sources: NDArray[np.int32],
    edge_targets: NDArray[np.int32],
    edge_mask: NDArray[np.bool_],
    vectors: NDArray[np.float32],
) -> None:
    """Run one round of diffusion on `vectors`, shape (state_count, dimensions), in place.

    For each edge where `edge_mask` is true, in order, the vectors of its two ends each move toward
    the other by DIFFUSION_RATE of their difference.
    """
    for edge in range(len(edge_sources)):
        if edge_mask[edge]:
            source_vector, target_vector = vectors[edge_sources[edge]], vectors[edge_targets[edge]]
            for axis in range(len(source_vector)):
                flow = np.float32(DIFFUSION_RATE) * (target_vector[axis] - source_vector[axis])
                source_vector[axis] += flow
                target_vector[axis] -= flow


@kernel
def compute_bfs_distances(
    edge_offsets: NDArray[np.int64],
    edge_targets: NDArray[np.int32],
    component_ids: NDArray[np.int32],
    queue: NDArray[np.int32],
    distances: NDArray[np.int32],
) -> None:
    """Run a multi-source breadth-first search that stays within each component.

    Args:
        edge_offsets: CSR row pointers, shape (state_count + 1,).
        edge_targets: CSR column indices, shape (edge_count,).
        component_ids: Component of each state. Edges between components are ignored.
        queue: Scratch array, shape (state_count,).
        distances: 0 for sources and UNVISITED elsewhere. Updated in place.
    """
    head = tail = 0
    for state in range(len(distances)):
        if distances[state] == 0:
            queue[tail] = state
            tail += 1

    while head < tail:
        state = queue[head]
        head += 1
        for neighbor in edge_targets[edge_offsets[state] : edge_offsets[state + 1]]:
            if distances[neighbor] == UNVISITED and component_ids[neighbor] == component_ids[state]:
                distances[neighbor] = distances[state] + 1
                queue[tail] = neighbor
                tail += 1
