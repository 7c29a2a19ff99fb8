"""An environment with scripted results, and helpers that step a world directly."""

from typing import override

import gymnasium
import numpy as np
from gymnasium import spaces

from absrl.worlds.gymnasium.world import create_gym_world

UP, RIGHT, DOWN, LEFT = range(4)
BINARY_SPACE = spaces.Discrete(2)


class ScriptedEnv(gymnasium.Env):
    """Returns a constant observation and the given rewards, and then terminates or truncates."""

    action_space = spaces.Discrete(3, start=-1)

    def __init__(self, space=BINARY_SPACE, observation=0, rewards=(0,), terminates=True, info=None):
        self.observation_space, self.observation = space, observation
        self.rewards, self.terminates, self.info = rewards, terminates, info or {}

    @override
    def reset(self, *, seed=None, options=None):
        self.received_actions = []
        return self.observation, {}

    @override
    def step(self, action):
        reward = self.rewards[len(self.received_actions)]
        self.received_actions.append(action)
        is_last = len(self.received_actions) == len(self.rewards)
        terminated, truncated = is_last and self.terminates, is_last and not self.terminates
        return self.observation, reward, terminated, truncated, self.info


def run_episode(world, policy):
    """Run one episode of `policy(*features)`, and return the final outcome flags."""
    dynamics, rng = world.dynamics, np.random.default_rng(0)
    state, outcome_flags = dynamics.reset(rng), 0
    while not outcome_flags:
        state, _, outcome_flags = dynamics.step(state, policy(*dynamics.point(state)), rng)
    return outcome_flags


def load_observation(space, observation):
    """Return the spec of a world that observes `observation`, and the features that it reads.

    Asserts that the dynamics and the codec agree on the features.
    """
    world = create_gym_world(ScriptedEnv(space, observation))
    spec, state = world.view, world.dynamics.reset(np.random.default_rng(0))
    features = [world.dynamics.observe(state, index) for index in range(len(spec.variables))]
    assert spec.codec.decode_observation(observation).tolist() == features
    return spec, features
