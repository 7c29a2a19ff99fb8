"""`Result.act`, on new results and on stored runs of both formats."""

import subprocess
import sys

import gymnasium
import numpy as np
import pytest

import absrl
from absrl.evaluation.greedy_policy import compute_greedy_actions, to_greedy_policy
from absrl.gym import WorldEnv
from tests.helpers import make_maze_env
from tests.regression.archives import extract_released_runs

FORMAT_1_DIRECTORY = extract_released_runs(1)


def compute_episode_return(env, policy):
    observation, _ = env.reset(seed=0)
    episode_return, is_done = 0.0, False
    while not is_done:
        observation, reward, terminated, truncated, _ = env.step(policy(observation))
        episode_return += reward
        is_done = terminated or truncated
    return episode_return


@pytest.mark.parametrize(
    ("world_name", "method", "make_env"),
    [
        ("four_rooms", "topology", lambda: WorldEnv("four_rooms")),
        ("gym:CliffWalking-v1", "sweeping", lambda: gymnasium.make("CliffWalking-v1")),
    ],
)
def test_act_achieves_greedy_return(world_name, method, make_env, tmp_path):
    original = absrl.run(world_name, method, out=tmp_path)

    for result in (original, absrl.open_run(tmp_path)):
        assert compute_episode_return(make_env(), result.act) == original.summary.greedy_return


def test_act_of_stored_tree_matches_evaluated_policy(tmp_path):
    original = absrl.run("water", "cat", step_limit=4000, out=tmp_path)
    space = WorldEnv("water").observation_space
    space.seed(0)
    observations = np.array([space.sample() for _ in range(100)])
    policy = to_greedy_policy(original.tree_policy)
    expected = compute_greedy_actions(policy, observations, np.ones((100, 4), bool))

    stored = absrl.open_run(tmp_path)

    assert [stored.act(observation) for observation in observations] == expected.tolist()


def test_act_returns_gymnasium_action_when_table_has_format_1():
    result = absrl.open_run(FORMAT_1_DIRECTORY / "q-lake")
    frozen_lake_actions = {"up": 3, "right": 2, "down": 1, "left": 0}

    assert result.act(0) == frozen_lake_actions[result.view.actions[result.policy[0]]]


def test_act_controls_gymnasium_env_when_tree_has_format_1():
    result = absrl.open_run(FORMAT_1_DIRECTORY / "cat-cartpole")

    assert compute_episode_return(gymnasium.make("CartPole-v1"), result.act) > 9


@pytest.mark.parametrize("observation", [-1, 99, "up", 0.5, [1, 2, 3]])
def test_act_rejects_invalid_observation(observation):
    result = absrl.run(make_maze_env("S.G"), "q")

    with pytest.raises(absrl.InputError, match="no observation"):
        result.act(observation)


def test_act_on_stored_run_does_not_import_numba():
    script = (
        f"import absrl, sys; absrl.open_run({str(FORMAT_1_DIRECTORY / 'cat')!r}).act(0); "
        "sys.exit('numba' in sys.modules)"
    )

    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
