import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from absrl.cat.tree_fitting import (
    TrainingSet,
    count_leaves,
    fit_tree,
    predict_actions,
    score_thresholds,
)

IS_INTEGER = np.ones(2, bool)
GRID = np.array(list(itertools.product(range(4), range(4))), np.float32)
SEEDS = st.integers(0, 10**6)


def make_training_set(loss, leaf_penalty, features=GRID, is_relevant=(True, True)):
    loss = np.array(loss, float)
    visits = np.ones(len(loss))
    return TrainingSet(features, loss, visits, -loss, np.array(is_relevant), leaf_penalty)


def make_zero_one_loss(is_action_1_optimal):
    """Return a loss of one step for whichever of two actions is not optimal."""
    return np.column_stack([is_action_1_optimal, ~is_action_1_optimal])


def make_random_training_set(rng):
    """Return a training set with a negligible leaf penalty, and its optimal actions."""
    loss = rng.random((len(GRID), 3)) + 0.1
    optimal_actions = rng.integers(3, size=len(GRID))
    loss[np.arange(len(GRID)), optimal_actions] = 0
    return make_training_set(loss, leaf_penalty=1e-6), optimal_actions


def test_score_thresholds_returns_fraction_of_gini_impurity_removed():
    features = np.array([[0, 0], [1, 0], [2, 0], [3, 0]], np.float32)
    loss = make_zero_one_loss(np.array([0, 0, 0, 1], bool))

    thresholds, gains = score_thresholds(
        make_training_set(loss, 0.1, features), np.arange(4), 0, True
    )

    # The impurity is 3·1/4 before, and 2·1/3, 1·1/2 and 0 after each split.
    assert thresholds.tolist() == [1, 2, 3]
    assert gains == pytest.approx([1 - (2 / 3) / 0.75, 1 - 0.5 / 0.75, 1])


@pytest.mark.parametrize(("leaf_penalty", "expected_leaf_count"), [(0.4, 3), (0.6, 1)])
def test_fit_tree_prunes_splits_that_save_less_than_leaf_penalty(leaf_penalty, expected_leaf_count):
    # Isolating the corner takes two additional leaves, and saves one step.
    loss = make_zero_one_loss((GRID == 3).all(axis=1))

    tree = fit_tree(make_training_set(loss, leaf_penalty), IS_INTEGER)

    assert count_leaves(tree) == expected_leaf_count


def test_fit_tree_does_not_split_irrelevant_variable():
    loss = make_zero_one_loss(GRID[:, 1] > 1)

    tree = fit_tree(make_training_set(loss, 0.01, is_relevant=[True, False]), IS_INTEGER)

    assert count_leaves(tree) == 1


@given(SEEDS, st.integers(1, 16))
def test_fit_tree_respects_max_leaves(seed, max_leaves):
    training_set, _ = make_random_training_set(np.random.default_rng(seed))

    assert count_leaves(fit_tree(training_set, IS_INTEGER, max_leaves=max_leaves)) <= max_leaves


@given(SEEDS)
def test_fit_tree_selects_optimal_actions_when_leaves_are_unlimited(seed):
    rng = np.random.default_rng(seed)
    training_set, optimal_actions = make_random_training_set(rng)

    tree = fit_tree(training_set, IS_INTEGER, rng=rng)

    assert (predict_actions(tree, GRID) == optimal_actions).all()


@given(SEEDS)
def test_fit_tree_uses_integer_thresholds_for_integer_variables(seed):
    rng = np.random.default_rng(seed)
    training_set, _ = make_random_training_set(rng)

    assert (fit_tree(training_set, IS_INTEGER, rng=rng).cut % 1 == 0).all()
