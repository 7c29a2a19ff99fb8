"""The CAT+RL paper's measure of learning speed."""

import numpy as np
import pytest

from absrl.evaluation.criteria import compute_steps_to_succeed
from absrl.record.format import EPISODE_DTYPE


def make_episodes(exploration_count, successes):
    """Return 10-step episodes: successful exploration ones, and then a learning one per value."""
    episodes = np.zeros(exploration_count + len(successes), EPISODE_DTYPE)
    episodes["phase"] = ["explore"] * exploration_count + ["learn"] * len(successes)
    episodes["success"] = [1] * exploration_count + successes
    episodes["total_steps"] = 10 * np.arange(1, len(episodes) + 1)
    return episodes


@pytest.mark.parametrize(
    ("exploration_count", "successes", "expected"),
    [
        pytest.param(200, [0] * 30 + [1] * 95, 3200, id="enough_successes"),
        pytest.param(200, [0] * 30 + [1] * 89, None, id="too_few_successes"),
        pytest.param(0, [1] * 99, None, id="too_few_episodes"),
    ],
)
def test_steps_to_succeed_requires_90_of_100_episodes(exploration_count, successes, expected):
    assert compute_steps_to_succeed(make_episodes(exploration_count, successes)) == expected
