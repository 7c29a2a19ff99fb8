import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from absrl.cat.tree import Tree
from absrl.cat.tree_file import format_tree, parse_tree
from absrl.errors import InputError
from absrl.worlds.base import Variable

VARIABLES = (Variable("row", 0, 7), Variable("speed", -1, 1, integer=False))


def get_leaf_bounds(tree):
    return sorted(map(tree.get_bounds, tree.leaves()))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 1000))
def test_tree_file_round_trip_preserves_leaves(seed):
    rng, tree = np.random.default_rng(seed), Tree(VARIABLES)
    for _ in range(8):
        leaf, variable = rng.choice(tree.leaves()), rng.integers(2)
        low, high = tree.low[leaf, variable], tree.high[leaf, variable]
        thresholds = (
            np.sort(rng.uniform(low, high, 2)) if variable else np.arange(low + 1, high)[-2:]
        )
        if leaf and rng.random() < 0.2:
            tree.merge_subtree(tree.get_parent(leaf))
        elif len(thresholds):
            tree.split_leaf(leaf, variable, thresholds)
    assert get_leaf_bounds(parse_tree(format_tree(tree), VARIABLES)) == get_leaf_bounds(tree)


def test_parse_tree_accepts_omitted_leaves_and_fractional_thresholds():
    text = '{"variable": "row", "cut": 2.5, "above": {"variable": "speed", "cut": 0}}'
    tree = parse_tree(text, VARIABLES)
    assert [*map(tree.describe, tree.leaves())] == [
        *("row 0–2", "row 3–7, speed < 0", "row 3–7, speed ≥ 0")
    ]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("{", "line 1"),
        ("[]", "must be like"),
        ('{"variable": "row", "cut": 3, "left": {}}', "must be like"),
        ('{"variable": "x", "cut": 3}', "this world has row, speed"),
        ('{"variable": "row", "cut": "3"}', "Give a number"),
        ('{"variable": "row", "cut": 3, "below": {"variable": "row", "cut": 5}}', "row 0–2"),
    ],
)
def test_parse_tree_names_cause_when_file_is_invalid(text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        parse_tree(text, VARIABLES)
