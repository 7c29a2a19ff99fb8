import pytest

from absrl_tui.rendering.ticks import compute_log_ticks, compute_ticks, round_up_axis_limit


@pytest.mark.parametrize(("value", "expected"), [(0, 1), (1, 1), (1.2, 1.5), (41, 50), (999, 1000)])
def test_axis_limit_is_next_round_number(value, expected):
    assert round_up_axis_limit(value) == expected


def test_ticks_are_round_numbers():
    assert compute_ticks(0, 35, 7) == [0, 5, 10, 15, 20, 25, 30, 35]
    assert compute_ticks(-0.3, 0.45, 4) == pytest.approx([-0.2, 0, 0.2, 0.4])


def test_ticks_are_integers_when_integers_only():
    assert compute_ticks(0, 3, 30, integers_only=True) == [0, 1, 2, 3]


def test_log_ticks_include_multiples_of_three_when_intervals_allow():
    assert compute_log_ticks(20, 5000, 6) == [30, 100, 300, 1000, 3000]
    assert compute_log_ticks(20, 5000, 3) == [100, 1000]
