"""Action selection by a greedy policy."""

import numpy as np

from absrl.abstractions.policy import LEAF, TreePolicy
from absrl.evaluation.greedy_policy import compute_greedy_actions, to_greedy_policy

TREE = TreePolicy(
    variable=np.array([0, LEAF, LEAF]),
    cut=np.array([2, 0, 0]),
    below=np.array([1, 0, 0]),
    above=np.array([2, 0, 0]),
    q=np.array([[0, 0, 0], [0, 1, 0], [5, 0, 5]]),
)


def test_tree_policy_selects_first_best_action_of_leaf():
    features = np.array([[1.0], [2.0], [5.0]])

    actions = compute_greedy_actions(to_greedy_policy(TREE), features, np.ones((3, 3), bool))

    assert actions.tolist() == [1, 0, 0]


def test_tree_policy_skips_invalid_actions():
    features = np.array([[5.0], [5.0]])
    action_masks = np.array([[False, True, True], [False, False, False]])

    actions = compute_greedy_actions(to_greedy_policy(TREE), features, action_masks)

    assert actions.tolist() == [2, -1]
