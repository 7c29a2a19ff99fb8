"""The timeline's scale and columns."""

import math

import pytest

from absrl_tui.widgets.status_bars import compute_timeline_column


@pytest.mark.parametrize("direction", [-math.inf, 200 / 3, math.inf])
def test_timeline_column_is_independent_of_float_error_at_a_tie(direction):
    total_seconds = math.nextafter(200 / 3, direction)

    assert compute_timeline_column(5 / total_seconds, column_count=61) == 5
