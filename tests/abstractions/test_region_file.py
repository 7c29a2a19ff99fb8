import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from absrl.abstractions.region_file import format_regions, parse_regions
from absrl.errors import InputError
from absrl.worlds.base import Variable

VARIABLES = (Variable("row", 0, 2), Variable("col", 0, 3))
STATE_FEATURES = np.argwhere(np.ones((3, 4)))


@settings(max_examples=20, derandomize=True, deadline=None)
@given(
    st.lists(st.integers(-1, 5), min_size=12, max_size=12).filter(lambda labels: max(labels) >= 0)
)
def test_round_trip_preserves_partition(labels):
    labels = np.array(labels)
    features, actual = parse_regions(format_regions(VARIABLES, STATE_FEATURES, labels), VARIABLES)
    expected = labels[4 * features[:, 0] + features[:, 1]]
    assert len(features) == np.count_nonzero(labels >= 0) and (expected >= 0).all()
    assert np.array_equal(actual[:, None] == actual, expected[:, None] == expected)


def test_variables_are_matched_by_name():
    text = '{"variables": ["col", "row"],\r\n\r\n"regions": [[[3, 0]], [], [[0, 2], [1, 2]]]}'
    features, labels = parse_regions(text, VARIABLES)
    assert (features.tolist(), labels.tolist()) == ([[0, 3], [2, 0], [2, 1]], [0, 1, 1])


@pytest.mark.parametrize(
    ("regions", "expected_message"),
    [
        ("[[[0, 0]]", "line 1"),
        ("[]", "one region or more"),
        ("[[0, 0]]", "2 integers"),
        ("[[[0, 0, 0]]]", "2 integers"),
        ("[[[0.5, 0]]]", "2 integers"),
        ("[[[3, 0]]]", r"\[3, 0\] is outside"),
        ("[[[1, 0]], [[1, 0]]]", r"\[1, 0\] is listed twice"),
        ('[[[0]]], "variables": ["x"]', "this world has"),
    ],
)
def test_invalid_file_is_rejected_with_cause(regions, expected_message):
    text = f'{{"variables": ["row", "col"], "regions": {regions}}}'
    with pytest.raises(InputError, match=expected_message):
        parse_regions(text, VARIABLES)
