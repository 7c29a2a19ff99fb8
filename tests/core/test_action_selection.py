import numpy as np
import pytest

from absrl.core.action_selection import select_epsilon_greedy

Q_VALUES = np.array([1.0, -np.inf, 1.0, 0.0])


@pytest.mark.parametrize(
    ("epsilon", "expected_counts"),
    [
        pytest.param(0.0, [1000, 0, 1000, 0], id="tied_greedy_actions"),
        pytest.param(1.0, [1000, 0, 1000, 1000], id="all_valid_actions"),
    ],
)
def test_epsilon_greedy_is_uniform_over_candidates(epsilon, expected_counts):
    rng = np.random.default_rng(0)

    actions = [
        select_epsilon_greedy(Q_VALUES, range(4), epsilon, rng)[0]
        for _ in range(sum(expected_counts))
    ]

    assert np.bincount(actions, minlength=4) == pytest.approx(expected_counts, rel=0.1)
