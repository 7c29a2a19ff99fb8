"""The stopping criterion of a run, and the default convergence test."""

from types import SimpleNamespace

import numpy as np
import pytest

from absrl.core.stopping import MAX_LEARNING_EPISODES, StoppingCriterion, has_converged
from absrl.record.format import EPISODE_DTYPE, EpisodeTable
from absrl.settings import Settings

CONVERGED_LEARNER = SimpleNamespace(has_converged=lambda episodes: True)
UNCONVERGED_LEARNER = SimpleNamespace(has_converged=lambda episodes: False)


def make_criterion(stop_step=None, episodes=None):
    """Return a criterion with a step limit of 1000, and the fake logger that it reads."""
    logger = SimpleNamespace(step_count=0, learning_episode_count=0, episode_table=EpisodeTable())
    settings = Settings(step_limit=1000, gamma=1, episodes=episodes)
    return StoppingCriterion(settings, logger, stop_step), logger


@pytest.mark.parametrize(("stop_step", "expected_step"), [(None, 1000), (10, 10), (5000, 1000)])
def test_criterion_finishes_at_lower_step_limit(stop_step, expected_step):
    criterion, logger = make_criterion(stop_step)

    logger.step_count = expected_step - 1
    assert not criterion.is_finished
    logger.step_count = expected_step
    assert criterion.is_finished


@pytest.mark.parametrize(
    ("episodes", "episode_count", "learner", "expected"),
    [
        pytest.param(None, 499, CONVERGED_LEARNER, False, id="before_first_check"),
        pytest.param(None, 500, CONVERGED_LEARNER, True, id="converged"),
        pytest.param(None, 500, UNCONVERGED_LEARNER, False, id="unconverged"),
        pytest.param(None, MAX_LEARNING_EPISODES, UNCONVERGED_LEARNER, True, id="episode_limit"),
        pytest.param(600, 599, CONVERGED_LEARNER, False, id="budget_ignores_convergence"),
        pytest.param(600, 600, UNCONVERGED_LEARNER, True, id="budget_reached"),
    ],
)
def test_check_convergence_sets_is_finished(episodes, episode_count, learner, expected):
    criterion, logger = make_criterion(episodes=episodes)
    logger.learning_episode_count = episode_count

    criterion.check_convergence(learner)

    assert criterion.is_finished == expected


def test_check_convergence_schedules_next_check_after_half_as_many_episodes():
    criterion, logger = make_criterion()
    logger.learning_episode_count = 500

    criterion.check_convergence(UNCONVERGED_LEARNER)

    assert criterion.episodes_until_check == 250


@pytest.mark.parametrize(
    ("episode_count", "success_pattern", "step_pattern", "expected"),
    [
        pytest.param(600, [1], [20], True, id="always_succeeds"),
        pytest.param(600, [0], [20], False, id="never_succeeds"),
        pytest.param(600, [1], range(700, 100, -1), False, id="steps_decrease"),
        pytest.param(600, [1, 1, 1, 0], [20], False, id="high_rate_short_plateau"),
        pytest.param(3000, [1, 1, 1, 0], [20], True, id="high_rate_long_plateau"),
        pytest.param(3000, [1, 0, 0, 0], [20], False, id="low_rate_short_plateau"),
        pytest.param(30_000, [1, 0, 0, 0], [20], True, id="low_rate_long_plateau"),
    ],
)
def test_has_converged_requires_success_without_improvement(
    episode_count, success_pattern, step_pattern, expected
):
    episodes = np.zeros(episode_count, EPISODE_DTYPE)
    episodes["success"] = np.resize(success_pattern, episode_count)
    episodes["steps"] = np.resize(step_pattern, episode_count)

    assert has_converged(episodes) == expected


@pytest.mark.parametrize(
    ("episode_steps", "return_slope", "expected"),
    [
        pytest.param(100, 0, True, id="constant_return"),
        pytest.param(100, 1, False, id="increasing_return"),
        pytest.param(99, 0, False, id="too_few_steps"),
    ],
)
def test_has_converged_compares_returns_when_success_is_undefined(
    episode_steps, return_slope, expected
):
    episodes = np.zeros(600, EPISODE_DTYPE)
    episodes["steps"] = episode_steps
    episodes["return"] = return_slope * np.arange(600)

    assert has_converged(episodes, SimpleNamespace(has_success=False)) == expected
