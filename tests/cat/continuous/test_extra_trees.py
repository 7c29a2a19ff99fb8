import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from absrl.cat.continuous.extra_trees import RegressionData, find_leaves, fit_leaf_values, grow_tree


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.integers(0, 1000))
def test_tree_predicts_mean_of_each_distinct_state_when_fully_grown(seed):
    rng = np.random.default_rng(seed)
    features = rng.integers(3, size=(40, 2)).astype(np.float32)
    targets = rng.normal(size=(40, 2)).astype(np.float32)
    data = RegressionData(features, np.ones_like(targets), targets)

    tree = grow_tree(data, min_split_rows=2, rng=rng)
    leaves = find_leaves(tree, features)
    values, scratch = np.zeros((2, len(tree), 2), np.float32)
    fit_leaf_values(tree, leaves, data, values, scratch)

    for state, leaf in zip(features, leaves, strict=True):
        expected = targets[(features == state).all(axis=1)].mean(axis=0)
        assert values[leaf] == pytest.approx(expected, abs=0.01)
