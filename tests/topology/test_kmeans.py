import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import KMeans

from absrl.topology.kmeans import assign_to_nearest, fit_kmeans, run_lloyd, seed_centers


def make_blobs(seed, blob_count, spread):
    rng = np.random.default_rng(seed)
    blobs = np.repeat(np.arange(blob_count), 30)
    points = rng.normal(size=(blob_count, 6))[blobs] + spread * rng.normal(size=(len(blobs), 6))
    return points.astype(np.float32), blobs


def compute_inertia(points, labels):
    return sum(
        points[labels == label].var(axis=0).sum() * count
        for label, count in zip(*np.unique(labels, return_counts=True), strict=True)
    )


@given(st.integers(0, 1000), st.integers(1, 12), st.sampled_from([0.1, 0.5, 2.0]))
def test_pruned_lloyd_matches_scikit_learn(seed, cluster_count, spread):
    points, _ = make_blobs(seed, 8, spread)
    centers = seed_centers(points, cluster_count, np.random.default_rng(seed))
    expected = KMeans(cluster_count, init=centers.copy(), n_init=1, tol=0).fit(points)

    clustering = assign_to_nearest(points, centers)
    inertia = run_lloyd(points, clustering)

    assert clustering.labels.tolist() == expected.labels_.tolist()
    assert inertia == pytest.approx(expected.inertia_, rel=1e-4)


def test_seeding_puts_one_center_in_each_separated_blob():
    points, blobs = make_blobs(0, 20, 0.01)

    centers = seed_centers(points, 20, np.random.default_rng(0))

    labels = assign_to_nearest(points, centers).labels
    assert len(set(labels)) == len(set(zip(labels, blobs, strict=True))) == 20


def test_more_starts_lower_the_inertia():
    points, _ = make_blobs(0, 30, 0.5)

    one_start, ten_starts = (
        fit_kmeans(points, 20, count, np.random.default_rng(0)) for count in (1, 10)
    )

    assert compute_inertia(points, ten_starts) < compute_inertia(points, one_start)
