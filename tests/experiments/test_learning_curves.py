"""Mean learning curves over runs."""

import pytest

from absrl.experiments.learning_curves import compute_mean_curve
from tests.experiments.helpers import make_episodes


def test_mean_curve_keeps_last_value_of_shorter_run():
    runs = [make_episodes([0, 8]), make_episodes([0, 2, 4, 6])]

    curve = compute_mean_curve(runs, "return", "episodes", smoothing_window=1)

    assert curve.x.tolist() == [1, 2, 3, 4]
    assert curve.mean == pytest.approx([0, 5, 6, 7])
    assert curve.low == pytest.approx([0, 2, 4, 6])
    assert curve.high == pytest.approx([0, 8, 8, 8])


@pytest.mark.parametrize(
    ("axis", "expected_x"), [("total_steps", [110, 120, 130]), ("learning_steps", [10, 20, 30])]
)
def test_mean_curve_counts_exploration_only_on_total_axis(axis, expected_x):
    runs = [make_episodes([1, 2, 3], exploration_step_count=100)]

    curve = compute_mean_curve(runs, "return", axis, point_count=3, smoothing_window=1)

    assert (curve.x.tolist(), curve.mean.tolist()) == (expected_x, [1, 2, 3])


def test_mean_curve_excludes_interleaved_exploration_from_learning_steps():
    episodes = make_episodes([1, 2, 3, 4])
    episodes["phase"][[0, 2]] = "explore"

    curve = compute_mean_curve([episodes], "return", "learning_steps")

    assert curve.x[[0, -1]].tolist() == [10, 20]


def test_mean_curve_is_none_without_learning_episodes():
    runs = [make_episodes([], exploration_step_count=100)]

    assert compute_mean_curve(runs, "return", "episodes") is None


def test_mean_curve_averages_episodes_between_points():
    runs = [make_episodes([0, 1] * 500 + [0])]

    curve = compute_mean_curve(runs, "return", "episodes", point_count=11, smoothing_window=1)

    assert curve.mean[1:] == pytest.approx(0.5)
