"""Gymnasium environments as worlds: metadata, exact models, wrappers and validation."""

import random
import sys
import threading
from typing import override

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv

from absrl.errors import InputError
from absrl.evaluation.evaluator import PolicyEvaluator
from absrl.worlds.base import SUCCESS, TERMINATED, TRUNCATED
from absrl.worlds.gymnasium.world import create_gym_world
from absrl.worlds.options import WorldOptions
from absrl.worlds.registry import open_world
from tests.worlds.gymnasium.scripted_env import DOWN, RIGHT, UP, ScriptedEnv, run_episode

STATE_LEFT_OF_GOAL = 14  # In the default map of Frozen Lake.


def make_frozen_lake(**options):
    return gymnasium.make("FrozenLake-v1", is_slippery=False, **options)


def evaluate_optimal_policy(world):
    return PolicyEvaluator(world, world.view.discount).optimal_result


def get_threshold_and_has_success(env, success=None):
    spec = create_gym_world(env, success).view
    return spec.threshold, spec.has_success


def test_cliff_walking_optimum_is_exact():
    optimum = evaluate_optimal_policy(open_world("gym:CliffWalking-v1"))

    assert (optimum.steps, optimum.total_return, optimum.success) == (13, -13, 1)


def test_taxi_optimum_is_exact():
    optimum = evaluate_optimal_policy(open_world("gym:Taxi-v4"))

    # Each step has the reward −1, except for the last, which has 20.
    assert optimum.total_return == pytest.approx(21 - optimum.steps)


def test_taxi_maze_has_walls_of_env():
    assert np.argwhere(open_world("gym:Taxi-v4").view.maze.wall_right).tolist() == [
        [0, 1], [1, 1], [3, 0], [3, 2], [4, 0], [4, 2],
    ]  # fmt: skip


@pytest.mark.parametrize("name", ["Taxi-v4", "CliffWalking-v1", "FrozenLake-v1"])
def test_move_directions_match_names_in_mdp_and_env(name):
    world = create_gym_world(make_frozen_lake() if "Lake" in name else gymnasium.make(name))
    mdp, rng = world.table, np.random.default_rng(0)

    displacements = mdp.coordinates[mdp.next_state[:, :4], :2] - mdp.coordinates[:, None, :2]
    for move, direction in enumerate([(-1, 0), (0, 1), (1, 0), (0, -1)]):
        assert (displacements[:, move] == direction).all(axis=1).mean() > 0.4
        state = world.dynamics.reset(rng)
        assert world.dynamics.step(state, move, rng) == mdp.step(state, move, rng)


@pytest.mark.parametrize("schedule", [(1, 0, 0), (0, 0, -1), (-1, 0, -1), (1, 1, 0)])
def test_frozen_lake_goal_is_success_for_any_reward_schedule(schedule):
    world = create_gym_world(make_frozen_lake(desc=["SG", "HF"], reward_schedule=schedule))

    assert run_episode(world, lambda *_: RIGHT) == TERMINATED | SUCCESS
    assert run_episode(world, lambda *_: DOWN) == TERMINATED
    assert run_episode(world, lambda *_: UP) == TRUNCATED
    assert world.table.outcome_flags[0].tolist() == [0, TERMINATED | SUCCESS, TERMINATED, 0]


def test_cart_pole_succeeds_only_on_truncation():
    def choose_balancing_action(position, velocity, angle, angular_velocity):
        return int(angle + 0.5 * angular_velocity + 0.05 * velocity > 0)

    world = open_world("gym:CartPole-v1")

    assert run_episode(world, lambda *_: 0) == TERMINATED
    assert run_episode(world, choose_balancing_action) == TRUNCATED | SUCCESS


@pytest.mark.parametrize("name", ["gym:MountainCar-v0", "gym:MountainCarContinuous-v0"])
def test_mountain_car_succeeds_only_on_termination(name):
    world = open_world(name)

    assert run_episode(world, lambda _, velocity: 2 * int(velocity > 0)) == TERMINATED | SUCCESS
    assert run_episode(world, lambda *_: 1) == TRUNCATED


def test_reward_threshold_is_used_unless_rewards_or_success_rule_change():
    env = gymnasium.make("Acrobot-v1")
    scaled_env = wrappers.TransformReward(env, lambda reward: reward / 10)

    assert get_threshold_and_has_success(env) == (-100, True)
    assert get_threshold_and_has_success(wrappers.FrameStackObservation(env, 2)) == (-100, True)
    assert get_threshold_and_has_success(env, "terminated") == (None, True)
    assert get_threshold_and_has_success(scaled_env) == (None, True)


def test_reward_threshold_of_unknown_env_comes_from_env_spec():
    env = ScriptedEnv(rewards=(0, 1))
    assert get_threshold_and_has_success(env) == (None, False)

    env.spec = gymnasium.envs.registration.EnvSpec("Unknown-v0", reward_threshold=0.5)

    assert get_threshold_and_has_success(env) == (0.5, False)
    assert get_threshold_and_has_success(wrappers.NormalizeReward(env)) == (None, False)


def test_has_success_requires_info_key_when_env_has_no_rule():
    assert get_threshold_and_has_success(ScriptedEnv(info={"is_success": False})) == (None, True)
    assert get_threshold_and_has_success(gymnasium.make("Blackjack-v1")) == (None, False)


def test_max_steps_is_smallest_time_limit():
    world = create_gym_world(wrappers.TimeLimit(make_frozen_lake(max_episode_steps=3), 50))
    actions = iter([UP] * 3)

    assert (world.view.max_steps, evaluate_optimal_policy(world).success) == (3, 0)
    assert run_episode(world, lambda *_: next(actions)) == TRUNCATED


class CustomStartEnv(FrozenLakeEnv):
    @override
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.s = STATE_LEFT_OF_GOAL
        return self.s, {}


class CustomStartWrapper(wrappers.TimeLimit):
    @override
    def reset(self, **arguments):
        super().reset(**arguments)
        self.unwrapped.s = STATE_LEFT_OF_GOAL
        return STATE_LEFT_OF_GOAL, {}


@pytest.mark.parametrize(
    "env", [CustomStartEnv(is_slippery=False), CustomStartWrapper(make_frozen_lake(), 9)]
)
def test_overridden_reset_replaces_mdp(env):
    world = create_gym_world(env)

    assert world.table is None
    assert run_episode(world, lambda *_: RIGHT) == TERMINATED | SUCCESS


def test_mdp_is_omitted_when_it_may_differ_from_env():
    doubled_env = wrappers.TransformReward(gymnasium.make("Taxi-v4"), lambda reward: 2 * reward)
    nonuniform_start_env = make_frozen_lake()
    nonuniform_start_env.unwrapped.initial_state_distrib[:2] = 0.9, 0.1

    assert create_gym_world(doubled_env).table is None
    assert create_gym_world(gymnasium.make("Taxi-v4", fickle_passenger=True)).table is None
    assert create_gym_world(gymnasium.make("Taxi-v4"), "return>=5").table is None
    assert create_gym_world(nonuniform_start_env).table is None


def test_mdp_is_kept_when_wrapper_only_records():
    assert create_gym_world(wrappers.RecordEpisodeStatistics(make_frozen_lake())).table is not None


@pytest.mark.parametrize("is_copyable", [True, False])
def test_second_dynamics_instance_does_not_affect_running_episode(is_copyable):
    def run_two_steps(use_second_instance):
        env, rng = gymnasium.make("CartPole-v1"), np.random.default_rng(0)
        env.unwrapped.lock = None if is_copyable else threading.Lock()
        world = create_gym_world(env)
        world.dynamics.step(world.dynamics.reset(rng), 0, rng)
        if use_second_instance:
            second_dynamics, second_rng = world.create_dynamics(), np.random.default_rng(1)
            second_dynamics.step(second_dynamics.reset(second_rng), 1, second_rng)
        world.dynamics.step(0, 0, rng)
        return world.dynamics.point(0).tolist()

    assert run_two_steps(use_second_instance=True) == run_two_steps(use_second_instance=False)


class LegacyResetEnv(ScriptedEnv):
    @override
    def reset(self):
        return 0, {}


class LegacyStepEnv(ScriptedEnv):
    @override
    def step(self, action):
        return 0, 0.0, True, {}


class UnseededEnv(ScriptedEnv):
    @override
    def step(self, action):
        return 0, random.random(), True, False, {}


@pytest.mark.parametrize(
    ("env", "expected_message"),
    [
        (LegacyResetEnv(), "reset takes no seed"),
        (wrappers.RecordEpisodeStatistics(LegacyResetEnv()), "reset takes no seed"),
        (LegacyStepEnv(), "does not return 5 values"),
        (ScriptedEnv(rewards=(None,)), "reward of None"),
        (gymnasium.Env(), "no observation_space"),
        (make_frozen_lake(desc=["SFH", "FHF", "HFG"]), "no route from the start"),
    ],
)
def test_create_gym_world_rejects_faulty_env(env, expected_message):
    with pytest.raises(InputError, match=expected_message):
        create_gym_world(env)


def test_spec_has_warning_only_when_env_ignores_seed():
    assert "will not repeat" in create_gym_world(UnseededEnv()).view.notes[-1]
    assert "will not repeat" not in "".join(create_gym_world(ScriptedEnv()).view.notes)


@pytest.mark.parametrize(
    ("name", "options", "expected_message"),
    [
        ("Absent-v0", {}, "gym:Absent-v0 cannot be made"),
        ("absent_module:Any-v0", {}, "No module named 'absent_module'"),
        ("Taxi-v4@0", {}, "only a MiniGrid environment.*TaxiEnv"),
        ("Taxi-v4", {"start": (0, 0)}, "--start is for a maze file"),
        ("Taxi-v4", {"success": "print(1)"}, "Give terminated, truncated"),
    ],
)
def test_open_world_rejects_invalid_gym_name_or_option(name, options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        open_world(f"gym:{name}", WorldOptions(**options))


def test_open_world_imports_module_from_working_directory(tmp_path, monkeypatch):
    (tmp_path / "my_lake.py").write_text(
        "import gymnasium\n"
        "gymnasium.register('MyLake-v0', 'gymnasium.envs.toy_text:FrozenLakeEnv',"
        " max_episode_steps=7, kwargs={'desc': ['SFG']})\n"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    spec = open_world("gym:my_lake:MyLake-v0").view

    assert (spec.name, spec.state_count, spec.max_steps) == ("MyLake-v0", 3, 7)
