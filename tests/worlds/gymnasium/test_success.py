"""The rules of `--success`."""

import pytest

from absrl.worlds.base import SUCCESS
from absrl.worlds.gymnasium.success import EpisodeEnd, parse_success
from absrl.worlds.gymnasium.world import create_gym_world
from tests.worlds.gymnasium.scripted_env import ScriptedEnv, run_episode


@pytest.mark.parametrize(
    ("rule", "env_arguments", "expected"),
    [
        (None, {"rewards": (0, 1)}, False),
        (None, {"info": {"is_success": True}}, True),
        ("terminated", {"rewards": (-1, -1)}, True),
        ("terminated", {"terminates": False}, False),
        ("Truncated", {"terminates": False}, True),
        ("reward >= 2", {"rewards": (9, 2)}, True),
        ("reward>2", {"rewards": (9, 2)}, False),
        ("return>=-1.5e1", {"rewards": (-10, -5), "terminates": False}, True),
        ("return>=12", {"rewards": (9, 2)}, False),
        ("info:Won", {"info": {"Won": 1}}, True),
        ("info:Won", {}, False),
    ],
)
def test_success_rule_sets_success_flag(rule, env_arguments, expected):
    world = create_gym_world(ScriptedEnv(**env_arguments), rule)

    assert bool(run_episode(world, lambda *_: 0) & SUCCESS) == expected


@pytest.mark.parametrize(
    ("previous_reward", "final_reward", "expected"),
    [(0, 1, True), (-1, -1, True), (-1, 0, True), (0, 0, False), (1, 1, False), (-1, -100, False)],
)
def test_payoff_rule_distinguishes_goal_from_failure(previous_reward, final_reward, expected):
    episode_end = EpisodeEnd(terminated=True, reward=final_reward, previous_reward=previous_reward)

    assert parse_success("payoff").is_satisfied(episode_end) == expected
