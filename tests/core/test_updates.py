import pytest

from absrl.core.updates import (
    compute_posterior_mean,
    compute_remaining_return_bound,
    update_majority_vote,
)


def test_posterior_mean_weights_prior_by_count():
    actual = compute_posterior_mean(sample_mean=10, sample_count=3, prior_mean=50, prior_count=1)

    assert actual == pytest.approx((3 * 10 + 1 * 50) / 4)


@pytest.mark.parametrize(
    ("collected_reward", "expected_bound"),
    [
        pytest.param(1000, 2000, id="below_max_return"),
        pytest.param(3000, 3, id="clamped_at_max_return"),
        pytest.param(4000, 3, id="clamped_above_max_return"),
    ],
)
def test_remaining_return_bound_is_clamped(collected_reward, expected_bound):
    actual = compute_remaining_return_bound(max_return=3000, collected_reward=collected_reward)

    assert actual == pytest.approx(expected_bound)


def test_majority_vote_finds_sample_with_more_than_half_of_votes():
    candidate, margin = 0.0, 0

    for sample in (5, -1, -1, 7, -1, -1, 9):
        candidate, margin = update_majority_vote(candidate, margin, sample)

    assert candidate == -1
