import numpy as np
import pytest

from absrl.cat.paper import refinement
from absrl.cat.paper.refinement import TdErrorLog
from absrl.cat.tree import Tree
from absrl.worlds.base import Variable


@pytest.fixture
def log():
    """One leaf, in which the TD errors of action 0 depend only on variable 1."""
    return TdErrorLog(
        leaf=np.zeros(5, int),
        action=np.array([0, 0, 0, 0, 1]),
        td_error=np.array([1.0, 5, 1, 5, 99]),
        start_features=np.array([[0, 0], [0, 3], [3, 0], [3, 3], [0, 0]], float),
    )


def test_dispersion_is_relative_to_mean_of_each_action(log):
    assert log.compute_dispersion(node_count=1, action_count=2).tolist() == [[16, 0]]


def test_unstable_variables_are_ordered_by_explained_fraction(log):
    fractions = refinement.compute_explained_fractions(log, np.array([2, 2]), action_count=2)

    assert fractions.tolist() == [0, 1]
    assert refinement.select_unstable_variables(fractions, max_count=4) == [1, 0]


def test_unstable_leaves_are_top_cluster_of_divisible_leaves():
    tree = Tree([Variable("x", 0, 12)])
    tree.split_leaf(0, 0, [2, 4, 6, 8, 10, 12])
    scores = np.array([0, 1, 900, 0, 30, 1000, 2, 5000])  # The last leaf is a single cell.

    ranked_leaves, unstable_count = refinement.rank_unstable_leaves(tree, scores, cluster_count=3)

    assert (ranked_leaves.tolist(), unstable_count) == ([5, 2, 4, 6, 1], 2)
