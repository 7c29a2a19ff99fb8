import numpy as np

from absrl.abstractions.policy import LEAF, TreePolicy
from absrl.cat.continuous.dynamics_model import fit_dynamics_model, fit_termination_model
from absrl.cat.continuous.hyperparameters import DEFAULT_HYPERPARAMETERS
from absrl.cat.continuous.local_search import ModelRollout, remove_redundant_splits
from absrl.cat.tree_fitting import count_leaves, predict_actions
from tests.cat.continuous.transitions import sample_line_transitions


def make_tree(variables, thresholds, actions):
    """Build a two-action tree policy from its nodes in breadth-first order."""
    left = (2 * (np.array(variables) != LEAF).cumsum() - 1).astype(np.int32)
    columns = np.int32(variables), np.float64(thresholds), left, left + 1, np.eye(2)[actions]
    return TreePolicy(*columns)


def test_local_search_removes_harmful_split():
    rng, hyperparameters = np.random.default_rng(0), DEFAULT_HYPERPARAMETERS
    transitions, features, next_features = sample_line_transitions(rng)
    is_terminal = transitions["terminal"]
    termination = fit_termination_model(
        next_features[~is_terminal],
        next_features[is_terminal],
        transitions["reward"][is_terminal],
        hyperparameters,
    )
    fit = fit_dynamics_model(transitions, features, next_features, 2, rng, hyperparameters)
    rollout = ModelRollout(fit.model, termination, features[:12], 50, hyperparameters)
    oscillating_tree = make_tree([0, LEAF, LEAF], [0.5, 0, 0], [0, 1, 0])

    tree = rollout.run_local_search(oscillating_tree, leaf_penalty=0.1, max_leaves=np.inf, rng=rng)

    assert tree.q.argmax(axis=1).tolist() == [1]


def test_remove_redundant_splits_drops_threshold_outside_its_node():
    tree = make_tree([0, 0, LEAF, LEAF, LEAF], [0.5, 0.7, 0, 0, 0], [0, 0, 0, 1, 0])
    features = np.float32([[0.1], [0.6], [0.9]])

    simplified = remove_redundant_splits(tree, np.zeros(1), np.ones(1), np.zeros(1, bool))

    assert count_leaves(simplified) == 2
    assert (
        predict_actions(simplified, features).tolist() == predict_actions(tree, features).tolist()
    )
