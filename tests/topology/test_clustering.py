import numpy as np
import pytest
from hypothesis import given
from scipy.sparse.csgraph import connected_components

import absrl
from absrl.topology.clustering import cluster_by_kmeans, compute_subspace_ids, partition_into_tiles
from tests.helpers import generate_small_mazes, make_maze_env


def cluster_world(world):
    """Run the first three stages. Return the experience and the partition."""
    experience = absrl.explore(world)
    return experience, absrl.cluster(world, experience, absrl.embed(world, experience))


@given(generate_small_mazes())
def test_regions_are_connected_and_cover_nonterminal_states(world):
    experience, regions = cluster_world(world)

    moves = experience.moves
    internal_moves = moves.select_rows(regions[moves.source] == regions[moves.target])
    _, component_ids = connected_components(experience.graph(internal_moves), directed=False)
    assert np.array_equal(regions >= 0, experience.is_nonterminal)
    assert len(set(component_ids[regions >= 0])) == regions.max() + 1


@given(generate_small_mazes())
def test_each_region_lies_in_one_subspace(world):
    experience, regions = cluster_world(world)

    subspace_ids = compute_subspace_ids(world.view, experience.points)
    pairs = set(zip(regions[regions >= 0], subspace_ids[regions >= 0], strict=True))
    assert len(pairs) == regions.max() + 1


@pytest.mark.parametrize("group_ids", [np.zeros(11, int), None], ids=["hierarchical", "flat"])
def test_kmeans_returns_one_cluster_per_distinct_vector_when_count_is_larger(group_ids):
    vectors = np.array([[1.0, 0]] * 5 + [[0, 1.0]] * 5 + [[0, 0]])

    labels = cluster_by_kmeans(vectors, 50, np.random.default_rng(0), group_ids)

    assert sorted(labels.tolist()) == [-1] + [0] * 5 + [1] * 5
    assert len(set(labels[:5])) == 1


def test_tiles_ignore_walls():
    spec = make_maze_env("S#..\n.#..\n....\n...G").view

    labels = partition_into_tiles(spec, spec.coordinates, 4)

    assert labels.tolist() == [0, 1, 1, 0, 1, 1, 2, 2, 3, 3, 2, 2, 3, 3]


@pytest.mark.parametrize(
    ("round_up", "expected_sizes"), [(True, [3, 3, 3, 1]), (False, [3, 2, 3, 2])]
)
def test_tile_sizes_depend_on_round_up(round_up, expected_sizes):
    spec = make_maze_env("S........G").view

    labels = partition_into_tiles(spec, spec.coordinates, 16, round_up=round_up)

    assert np.bincount(labels).tolist() == expected_sizes
