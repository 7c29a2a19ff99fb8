"""Partitions of the states into abstract states: by k-means on their vectors, or by tiles."""

import math
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.vq import kmeans2, vq
from threadpoolctl import threadpool_limits

from absrl.topology.hyperparameters import HYPERPARAMETERS
from absrl.topology.kmeans import fit_kmeans
from absrl.worlds.base import TaskInfo

type Partition = NDArray[np.int32]
"""The region of each state, counted from 0, or -1 for a state that is in no region."""

ASSIGNMENT_CHUNK_SIZE = 100_000  # The vectors that are normalized in memory at once.


def compute_subspace_ids(task: TaskInfo, state_features: NDArray[Any]) -> NDArray[np.intp]:
    """Number the distinct combinations of the variables after row and col: the flag subspaces.

    Returns:
        The subspace of each state. It is always 0 in a world without a grid.
    """
    features = state_features[:, 2:] if task.is_grid else state_features[:, :0]
    if features.size == 0:
        return np.zeros(len(features), np.intp)
    features = features - features.min(axis=0)
    keys = np.ravel_multi_index(features.T, features.max(axis=0) + 1)
    return np.unique(keys, return_inverse=True)[1]


def renumber_labels(labels: NDArray[np.integer]) -> Partition:
    """Renumber the nonnegative `labels` consecutively from 0, and the negative ones to -1."""
    distinct_labels = np.unique(labels[labels >= 0])
    ranks = distinct_labels.searchsorted(labels).astype(np.int32)
    return np.where(labels >= 0, ranks, np.int32(-1))


def cluster_by_kmeans(
    vectors: NDArray[np.floating],
    cluster_count: int,
    rng: np.random.Generator,
    group_ids: NDArray[np.int32] | None,
    start_count: int = 1,
) -> Partition:
    """Group the directions of `vectors` into about `cluster_count` clusters.

    A state with the zero vector is in no cluster.

    Args:
        group_ids: The group of each state. If given, hierarchical k-means divides each group
            separately, in O(log k) for each state. If None, flat k-means takes O(k) for each.
        start_count: The number of starts of flat k-means.
    """
    states = np.flatnonzero(vectors.any(axis=1)).astype(np.int32)
    labels = np.full(len(vectors), -1, np.int32)
    if len(states):
        # With one thread, sums have the same order on every machine.
        with warnings.catch_warnings(), threadpool_limits(1):
            # SciPy warns of an empty cluster, which only means fewer regions.
            warnings.simplefilter("ignore", UserWarning)
            if group_ids is None:
                directions = _normalize_rows(vectors[states])
                cluster_count = min(cluster_count, len(states))
                labels[states] = fit_kmeans(directions, cluster_count, start_count, rng)
            else:
                states = states[np.argsort(group_ids[states], kind="stable")]
                groups = np.split(states, np.flatnonzero(np.diff(group_ids[states])) + 1)
                _run_hierarchical_kmeans(vectors, groups, len(states) / cluster_count, rng, labels)
    return renumber_labels(labels)


def _normalize_rows(vectors: NDArray[np.floating]) -> NDArray[np.floating]:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)


def _run_hierarchical_kmeans(
    vectors: NDArray[Any],
    groups: list[NDArray[np.int32]],
    cluster_size: float,
    rng: np.random.Generator,
    labels: Partition,
) -> None:
    """Divide `groups` of states recursively into clusters of about `cluster_size` states.

    Empties `groups`, and sets each state's entry of `labels` to the first state of its cluster.
    """
    while groups:
        states = groups.pop()
        branch_count = round(len(states) / max(cluster_size, 1))
        branch_count = min(HYPERPARAMETERS.branching_factor, branch_count)
        if branch_count > 1:
            stride = 1 + len(states) // HYPERPARAMETERS.max_split_sample_size
            sample = _normalize_rows(vectors[states[::stride]])
            centers, _ = kmeans2(
                sample, branch_count, HYPERPARAMETERS.split_iterations, minit="points", seed=rng
            )
            chunks = np.array_split(states, 1 + len(states) // ASSIGNMENT_CHUNK_SIZE)
            branches = np.concatenate(
                [vq(_normalize_rows(vectors[chunk]), centers)[0] for chunk in chunks]
            )
            if branches.min() < branches.max():
                subgroups = (states[branches == branch] for branch in range(branch_count))
                groups += [subgroup for subgroup in subgroups if len(subgroup)]
                continue
        labels[states] = states[0]


def partition_into_tiles(
    task: TaskInfo, state_features: NDArray[Any], tiles_per_subspace: int, round_up: bool = False
) -> Partition:
    """Divide each subspace into √k × √k tiles for k = `tiles_per_subspace`, regardless of walls.

    With `round_up`, every tile has the same integer size, and the last row and column of tiles
    are cropped. Otherwise tile sizes differ by at most one cell.
    """
    tiles_per_side = max(1, math.isqrt(tiles_per_subspace))
    grid_shape = np.array([variable.high + 1 for variable in task.variables[:2]], np.int64)
    if round_up:
        grid_shape += -grid_shape % tiles_per_side
    rows, columns = (state_features[:, :2].astype(np.int64) * tiles_per_side // grid_shape).T
    subspace_ids = compute_subspace_ids(task, state_features)
    return renumber_labels((subspace_ids * tiles_per_side + rows) * tiles_per_side + columns)
