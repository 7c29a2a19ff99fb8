"""Validation of stored events."""

import numpy as np
import pytest

from absrl.abstractions.policy import LEAF
from absrl.record.events import GreedyTreeEvent

AXIS_SIZES = {"action": 2, "variable": 1}
TREE_ARRAYS = {
    "variable": np.array([0, LEAF, LEAF]),
    "cut": np.array([2.0, 0, 0]),
    "below": np.array([1, 0, 0]),
    "above": np.array([2, 0, 0]),
    "q": np.zeros((3, 2)),
}


def test_greedy_tree_event_accepts_valid_tree():
    event = GreedyTreeEvent.from_parts({}, TREE_ARRAYS, AXIS_SIZES)

    assert event.cut.tolist() == [2, 0, 0]


@pytest.mark.parametrize(
    ("invalid_arrays", "message"),
    [
        ({"above": np.zeros(3, int)}, "do not form a tree"),
        ({"variable": np.array([1, LEAF, LEAF])}, "does not match the 1 variables"),
        ({"q": np.zeros((3, 3))}, "axis action of q has length 3, not 2"),
    ],
)
def test_greedy_tree_event_rejects_invalid_array(invalid_arrays, message):
    with pytest.raises(ValueError, match=message):
        GreedyTreeEvent.from_parts({}, TREE_ARRAYS | invalid_arrays, AXIS_SIZES)
