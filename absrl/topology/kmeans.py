"""k-means with k-means++ seeding and restarts, pruned by the triangle inequality.

A skip-gram vector is near its own center and almost orthogonal to most others, so few distances
need computing. The result is that of unpruned Lloyd iterations, up to rounding.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from absrl.kernels.jit import fastmath_kernel, inlined
from absrl.topology.hyperparameters import HYPERPARAMETERS

CHUNK_SIZE = 512  # Points whose distances to all centers are in memory at once.
UNASSIGNED = np.float32(1e18)  # A distance. Kernels under fastmath cannot compare with infinity.

type Matrix = NDArray[np.float32]


class Clustering(NamedTuple):
    """The centers, and the assignment of each point to one of them."""

    centers: Matrix  # [cluster, dimension]
    labels: NDArray[np.int32]  # [point]
    distances: NDArray[np.float32]  # [point]: the distance to its center


class Neighbors(NamedTuple):
    """For each cluster, in CSR form, those that could take one of its points, nearest first."""

    offsets: NDArray[np.intp]  # [cluster + 1]
    clusters: NDArray[np.intp]  # [edge]
    separations: NDArray[np.float32]  # [edge]: the distance between the two centers


def fit_kmeans(
    points: Matrix, cluster_count: int, start_count: int, rng: np.random.Generator
) -> NDArray[np.int32]:
    """Return each point's cluster, from the best of `start_count` starts.

    Starts are compared by their sum of squared distances after a few iterations, and the best
    continues to convergence. There are fewer than `cluster_count` clusters if there are fewer
    distinct points.
    """
    points = np.ascontiguousarray(points, np.float32)
    sample_size = HYPERPARAMETERS.kmeans_seeding_points_per_cluster * cluster_count

    def try_start() -> tuple[float, Clustering]:
        sample = rng.permutation(len(points))[:sample_size]
        clustering = assign_to_nearest(points, seed_centers(points[sample], cluster_count, rng))
        return run_lloyd(points, clustering, HYPERPARAMETERS.kmeans_trial_iterations), clustering

    _, best = min((try_start() for _ in range(start_count)), key=lambda trial: trial[0])
    run_lloyd(points, best)
    return best.labels


def seed_centers(points: Matrix, cluster_count: int, rng: np.random.Generator) -> Matrix:
    """Choose centers by greedy k-means++, which keeps the best of 2 + ln k candidates for each."""
    trial_count = 2 + int(math.log(cluster_count))
    centers = np.zeros((cluster_count, points.shape[1]), np.float32)
    centers[0] = points[rng.integers(len(points))]
    labels, distances = np.zeros(len(points), np.int32), np.full(len(points), UNASSIGNED)
    clustering = Clustering(centers, labels, distances)
    candidates = centers[:1].copy()
    for index in range(cluster_count):
        separations = _compute_distances(centers[: max(index, 1)], candidates)
        gains = np.zeros(len(candidates))
        _sum_gains(points, clustering, candidates, separations, separations.min(axis=1), gains)
        centers[index] = candidates[best := gains.argmax()]
        _add_center(points, clustering, index, separations[:, best].copy())
        weights = np.square(distances).cumsum(dtype=np.float64)
        if weights[-1] == 0:
            return centers[: index + 1]
        candidates = points[weights.searchsorted(rng.random(trial_count) * weights[-1], "right")]
    return centers


def assign_to_nearest(points: Matrix, centers: Matrix) -> Clustering:
    """Assign each point to its nearest center."""
    labels, distances = np.empty(len(points), np.int32), np.empty(len(points), np.float32)
    offsets = np.square(centers).sum(axis=1) / 2
    for first in range(0, len(points), CHUNK_SIZE):
        rows = slice(first, first + CHUNK_SIZE)
        labels[rows] = (points[rows] @ centers.T - offsets).argmax(axis=1)
        distances[rows] = np.linalg.norm(points[rows] - centers[labels[rows]], axis=1)
    return Clustering(centers, labels, distances)


def run_lloyd(
    points: Matrix,
    clustering: Clustering,
    max_iterations: int = HYPERPARAMETERS.kmeans_max_iterations,
) -> float:
    """Iterate `clustering` in place until no label changes. Return the sum of squared distances."""
    centers, labels, distances = clustering
    membership = csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))
    membership.resize(len(centers), len(labels))
    sums, counts = membership @ points, np.bincount(labels, minlength=len(centers))
    for _ in range(max_iterations):
        means = np.divide(sums, counts[:, None], centers.copy(), where=counts[:, None] > 0)
        shifts = np.linalg.norm(means - centers, axis=1)
        centers[:], has_moved = means, shifts > 0
        radii = np.zeros(len(centers), np.float32)
        np.maximum.at(radii, labels, distances)
        # A center can take a point only from a cluster within twice that cluster's radius, and
        # only if one of the two centers has moved.
        separations = _compute_distances(centers, centers)
        is_neighbor = (separations < 2 * (radii + shifts)[:, None]) & (
            has_moved[:, None] | has_moved
        )
        np.fill_diagonal(is_neighbor, False)
        offsets = np.append(0, is_neighbor.sum(axis=1).cumsum())
        rows, columns = is_neighbor.nonzero()
        order = np.lexsort((separations[is_neighbor], rows))
        neighbors = Neighbors(offsets, columns[order], separations[is_neighbor][order])
        if not _assign_points(points, clustering, has_moved, neighbors, sums, counts):
            break
    return float(np.square(distances).sum(dtype=np.float64))


def _compute_distances(first: Matrix, second: Matrix) -> Matrix:
    """Return the Euclidean distance from each row of `first` to each row of `second`."""
    squares = np.square(first).sum(axis=1)[:, None] + np.square(second).sum(axis=1)
    return np.sqrt(np.maximum(squares - 2 * first @ second.T, 0))


@inlined
def _compute_distance(first: Matrix, row: int, second: Matrix, column: int) -> np.float32:
    """Return the Euclidean distance from `first[row]` to `second[column]`."""
    total = np.float32(0)
    for axis in range(first.shape[1]):
        difference = first[row, axis] - second[column, axis]
        total += difference * difference
    return np.sqrt(total)


@fastmath_kernel
def _sum_gains(
    points: Matrix,
    clustering: Clustering,
    candidates: Matrix,
    separations: Matrix,
    min_separations: NDArray[np.float32],
    gains: NDArray[np.float64],
) -> None:
    """Add to `gains` the sum of squared distances that each candidate center would remove.

    Args:
        separations: Distance from each existing center to each candidate.
        min_separations: The minimum of each row of `separations`.
    """
    _, labels, distances = clustering
    for point in range(len(points)):
        label, current = labels[point], distances[point]
        if min_separations[label] < 2 * current:
            for trial in range(len(candidates)):
                if separations[label, trial] < 2 * current:
                    distance = min(current, _compute_distance(points, point, candidates, trial))
                    gains[trial] += current * current - distance * distance


@fastmath_kernel
def _add_center(
    points: Matrix, clustering: Clustering, index: int, separations: NDArray[np.float32]
) -> None:
    """Reassign the points nearest to center `index`, which is `separations` from the others."""
    centers, labels, distances = clustering
    for point in range(len(points)):
        if separations[labels[point]] < 2 * distances[point]:
            distance = _compute_distance(points, point, centers, index)
            if distance < distances[point]:
                labels[point], distances[point] = index, distance


@fastmath_kernel
def _assign_points(
    points: Matrix,
    clustering: Clustering,
    has_moved: NDArray[np.bool_],
    neighbors: Neighbors,
    sums: NDArray[np.float64],
    counts: NDArray[np.intp],
) -> int:
    """Assign each point to its nearest center, and return the number of labels that changed.

    Updates `clustering`, and each cluster's `sums` of vectors and `counts` of points, in place.
    """
    centers, labels, distances = clustering
    change_count = 0
    for point in range(len(points)):
        previous = labels[point]
        if has_moved[previous]:
            distances[point] = _compute_distance(points, point, centers, previous)
        max_separation = 2 * distances[point]
        for edge in range(neighbors.offsets[previous], neighbors.offsets[previous + 1]):
            if neighbors.separations[edge] >= max_separation:
                break
            distance = _compute_distance(points, point, centers, neighbors.clusters[edge])
            if distance < distances[point]:
                labels[point], distances[point] = neighbors.clusters[edge], distance
        label = labels[point]
        if label != previous:
            change_count += 1
            counts[previous] -= 1
            counts[label] += 1
            for axis in range(points.shape[1]):
                sums[previous, axis] -= points[point, axis]
                sums[label, axis] += points[point, axis]
    return change_count
