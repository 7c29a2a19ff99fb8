import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from absrl.cat.tree import ROOT, Tree
from absrl.worlds.base import Variable

VARIABLES = (
    Variable("col", 0, 8),
    Variable("passenger", 0, 2, labels=("red", "green", "in taxi")),
    Variable("speed", -2, 2, integer=False),
)
POINTS = np.array(list(itertools.product(range(9), range(3), np.arange(-2, 2, 0.5))))


@st.composite
def draw_tree(draw):
    """Draw a tree from random splits, of any arity, and occasional merges."""
    tree = Tree(VARIABLES, capacity=1)
    for _ in range(draw(st.integers(0, 25))):
        parent = tree.get_parent(tree.leaves()[-1])
        if parent is not None and not draw(st.integers(0, 4)):
            tree.merge_subtree(draw(st.sampled_from(tree.get_path(parent))))
        leaf, variable = draw(st.sampled_from(tree.leaves().tolist())), draw(st.integers(0, 2))
        values = np.unique(POINTS[:, variable])
        values = values[(tree.low[leaf, variable] < values) & (values < tree.high[leaf, variable])]
        if len(values):
            thresholds = sorted(draw(st.sets(st.sampled_from(values), min_size=1)))
            tree.split_leaf(leaf, variable, thresholds)
    return tree


@pytest.fixture
def example_tree():
    tree = Tree(VARIABLES)
    tree.split_leaf(ROOT, 0, [8])
    tree.split_leaf(1, 1, [2])
    tree.split_leaf(4, 2, [-1, 0.5])
    return tree


@given(draw_tree(), st.integers(0, 25))
def test_leaves_partition_state_space_after_every_edit(final_tree, edit_count):
    tree = final_tree.as_of(edit_count)
    leaves = tree.leaves()

    is_within = (tree.low[leaves] <= POINTS[:, None]) & (POINTS[:, None] < tree.high[leaves])
    is_in_leaf = is_within.all(axis=2)
    assert (is_in_leaf.sum(axis=1) == 1).all()
    assert tree.compute_volume_fractions()[leaves].sum() == pytest.approx(1)
    assert tree.leaf_count == len(leaves)
    assert (tree.find_leaves(POINTS) == leaves[is_in_leaf.argmax(axis=1)]).all()


@given(draw_tree())
def test_find_leaf_matches_find_leaves_inside_and_outside_ranges(tree):
    points = np.concatenate([POINTS[::7], [[-1, 0, 5], [9, 3, -5]]])

    assert [tree.find_leaf(point) for point in points] == tree.find_leaves(points).tolist()


@given(draw_tree())
def test_apply_edits_rebuilds_tree_from_edit_table(tree):
    rebuilt = Tree(VARIABLES)

    rebuilt.apply_edits(tree.get_edit_table())

    expected = [tree.get_bounds(node) for node in range(len(tree))]
    assert [rebuilt.get_bounds(node) for node in range(len(rebuilt))] == expected


def test_describe_condition_formats_each_variable_type(example_tree):
    assert [example_tree.describe_condition(node) for node in range(len(example_tree))] == [
        "all states",
        "col 0–7",
        "col = 8",
        "passenger = red or green",
        "passenger = in taxi",
        "speed < -1",
        "-1 ≤ speed < 0.5",
        "speed ≥ 0.5",
    ]


def test_describe_joins_conditions_on_path(example_tree):
    assert example_tree.get_path(7) == [0, 1, 4, 7]
    assert example_tree.describe(7) == "col 0–7, passenger = in taxi, speed ≥ 0.5"


def test_as_of_omits_later_splits(example_tree):
    tree = example_tree.as_of(2)

    assert tree.is_leaf(4)
    assert not tree.get_children(4)


@pytest.mark.parametrize(
    ("node", "variable", "thresholds", "expected_message"),
    [
        pytest.param(0, 0, [2], "not a leaf", id="inner_node"),
        pytest.param(9, 0, [2], "not a leaf", id="unknown_node"),
        pytest.param(1, 3, [2], "variable 3", id="unknown_variable"),
        pytest.param(1, 0, [4], "between 0 and 4", id="threshold_on_bound"),
        pytest.param(1, 0, [2, 1], "ascending", id="unsorted_thresholds"),
        pytest.param(1, 0, [], "ascending", id="no_threshold"),
    ],
)
def test_split_leaf_rejects_invalid_split(node, variable, thresholds, expected_message):
    tree = Tree(VARIABLES)
    tree.split_leaf(ROOT, 0, [4])

    with pytest.raises(ValueError, match=expected_message):
        tree.split_leaf(node, variable, thresholds)
