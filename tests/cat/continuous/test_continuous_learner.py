from typing import override

import gymnasium
import numpy as np
from gymnasium import spaces

import absrl
from absrl.abstractions.policy import LEAF

RELEVANT_BIT = 7


class BinaryContextBandit(gymnasium.Env):
    """A one-step task in which one of 20 observed bits is the rewarded action."""

    observation_space = spaces.MultiBinary(20)
    action_space = spaces.Discrete(2)

    @override
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bits = self.np_random.integers(2, size=20)
        return self.bits, {}

    @override
    def step(self, action):
        is_success = bool(action == self.bits[RELEVANT_BIT])
        return self.bits, float(is_success), True, False, {"is_success": is_success}


class ThresholdBandit(gymnasium.Env):
    """A one-step task that rewards action 1 if the context exceeds 0.5, and otherwise action 0."""

    observation_space = spaces.Box(0, 1)
    action_space = spaces.Discrete(2)

    @override
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.context = self.np_random.random(1, np.float32)
        return self.context, {}

    @override
    def step(self, action):
        return self.context, float(action == (self.context[0] > 0.5)), True, False, {}


def measure_episode_length(env, select_action, seed):
    observation, _ = env.reset(seed=seed)
    step_count, terminated, truncated = 0, False, False
    while not (terminated or truncated):
        observation, _, terminated, truncated, _ = env.step(select_action(observation))
        step_count += 1
    return step_count


def test_learner_solves_cart_pole_with_small_tree():
    result = absrl.run("gym:CartPole-v1", "cat", step_limit=15_000)

    env = gymnasium.make("CartPole-v1")
    lengths = [measure_episode_length(env, result.act, seed) for seed in range(5)]
    assert result.summary.solved
    assert result.summary.abstract_states <= 32
    assert np.median(lengths) == 500


def test_learner_splits_only_relevant_variable_among_many():
    result = absrl.run(BinaryContextBandit(), "cat", step_limit=2500)

    assert result.summary.greedy_success == 1
    assert set(result.tree_policy.variable.tolist()) == {RELEVANT_BIT, LEAF}


def test_learner_retains_splits_when_terminal_reward_depends_on_action():
    assert absrl.run(ThresholdBandit(), "cat", step_limit=2500).summary.greedy_return > 0.95


def test_local_search_respects_max_leaves():
    assert absrl.run("gym:CartPole-v1", "cat", step_limit=3000, max_leaves=2).tree.leaf_count <= 2


def test_learner_does_not_split_when_refine_is_false():
    assert absrl.run("gym:CartPole-v1", "cat", step_limit=2000, refine=False).tree.leaf_count == 1
