import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import absrl
from absrl.gym import WorldEnv
from absrl.worlds.registry import BUILT_IN, list_bundled_mazes
from tests.regression.archives import extract_released_runs

UP, RIGHT, DOWN, LEFT = range(4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", [*list_bundled_mazes(), *BUILT_IN])
def test_bundled_world_passes_env_checker(name):
    check_env(gymnasium.make(f"absrl/{name}-v0").unwrapped)


def test_world_env_follows_step_protocol_when_loaded_from_file(tmp_path):
    path = tmp_path / "hall.txt"
    path.write_text("max_steps: 2\n...")
    env = gymnasium.make("absrl/World-v0", world=path, start=[0, 0], goal=[[0, 2]])
    assert absrl.load(env).view.max_steps == 2
    state, info = env.reset()
    assert (state, info["action_mask"].tolist()) == (0, [0, 1, 0, 0])
    assert env.step(UP)[:4] == (0, -1, False, False)
    assert env.step(RIGHT)[:4] == (1, -1, False, True)
    env.reset()
    env.step(RIGHT)
    *transition, info = env.step(RIGHT)
    assert (transition, info["is_success"]) == (
        [2, 0, True, True],
        True,
    )  # TimeLimit also sets truncated.
    with pytest.raises(gymnasium.error.InvalidAction):
        env.step(-1)


@pytest.mark.parametrize(("limit", "expected_step_count"), [(None, 2), (1, 1), (5, 5), (-1, 9)])
def test_max_episode_steps_follows_gymnasium_convention(tmp_path, limit, expected_step_count):
    path = tmp_path / "hall.txt"
    path.write_text("max_steps: 2\nS.G")
    env = gymnasium.make("absrl/World-v0", world=path, max_episode_steps=limit)
    assert env.spec.max_episode_steps == (None if limit == -1 else expected_step_count)
    env.reset()
    assert next((step for step in range(1, 9) if env.step(UP)[3]), 9) == expected_step_count


@pytest.mark.parametrize("name", ["water", "gym:CartPole-v1"])
def test_envs_have_independent_state_when_sharing_world(name):
    world = absrl.load(name)
    first, second, reference = WorldEnv(world), WorldEnv(world), WorldEnv(name)
    for env, seed in ((first, 0), (reference, 0), (second, 1)):
        env.reset(seed=seed)
    assert first.step(0)[0].tolist() == reference.step(0)[0].tolist()


def test_world_env_preserves_spaces_of_gymnasium_world():
    env = WorldEnv("gym:Pendulum-v1")
    assert env.action_space == gymnasium.make("Pendulum-v1").action_space
    env.reset(seed=0)
    observation, *_, info = env.step(np.float32([1.7]))
    assert observation in env.observation_space
    assert (env.action, info) == (2, {})


@pytest.mark.parametrize(("run", "name"), [("q-lake", "FrozenLake"), ("cat-cartpole", "CartPole")])
def test_format_1_run_has_current_codec(run, name):
    stored = absrl.open_run(extract_released_runs(1) / run).view
    assert stored.codec == absrl.load(f"gym:{name}-v1").view.codec
