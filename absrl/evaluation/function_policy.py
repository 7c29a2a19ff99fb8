"""Evaluation of a custom learner's policy: a Python function from an observation to an action."""

from collections.abc import Callable
from typing import Any, override

import numpy as np
from numpy.typing import NDArray

from absrl.errors import InputError, escape_control_characters
from absrl.evaluation.greedy_policy import GreedyPolicy, make_fixed_action_policy
from absrl.evaluation.rollouts import COLUMN_COUNT, RolloutSampler
from absrl.worlds.base import SUCCESS, World
from absrl.worlds.gymnasium.env import DynamicsEnv

type PolicyFunction = Callable[[Any], Any]


class FunctionPolicySampler(RolloutSampler):
    """Samples a policy function's episodes in Python, or tabulates it for exact evaluation."""

    def __init__(self, world: World, seed: int) -> None:
        self._world = world
        self._seed = seed
        self._env = DynamicsEnv(world)

    @override
    def sample_episodes(
        self, policy: Any, rng: np.random.Generator, episode_count: int
    ) -> NDArray[np.float64]:
        env = self._env
        env.np_random = rng
        episodes = np.zeros((episode_count, COLUMN_COUNT))
        for episode in episodes:
            observation, _ = env.reset()
            step_count, episode_return = 0, 0.0
            while not env.outcome:
                observation, reward, *_ = env.step(self._query_action(policy, observation))
                step_count += 1
                episode_return += reward
            episode[:] = step_count, episode_return, env.outcome & SUCCESS > 0
        return episodes

    def query_actions(self, policy: Any, states: NDArray[np.integer]) -> NDArray[np.int32]:
        """Return the index of the action that `policy` selects in each enumerated world state."""
        env = self._env
        observations = map(env.build_observation, states.tolist())
        actions = (self._query_action(policy, observation) for observation in observations)
        return np.fromiter(map(env.get_action_index, actions), np.int32, len(states))

    def tabulate_policy(self, policy: PolicyFunction) -> GreedyPolicy:
        """Convert `policy` to a table, by querying only the states that it can reach."""
        table = self._world.table
        assert table is not None
        actions = np.full(len(table.next_state), -1, np.int32)
        frontier = np.unique(table.start_states)
        while len(frontier):
            actions[frontier] = self.query_actions(policy, frontier)
            transitions = frontier[:, None], table.outcome_index[actions[frontier]]
            continues = table.outcome_flags[transitions] == 0
            successors = np.unique(table.next_state[transitions][continues])
            frontier = successors[actions[successors] < 0]
        return make_fixed_action_policy(actions, table.action_mask.shape[1])

    def _query_action(self, policy: PolicyFunction, observation: Any) -> Any:
        """Return `policy(observation)`. Raise InputError if it is outside a scalar action space."""
        action, space = policy(observation), self._env.action_space
        if space.shape == () and not space.contains(action):
            raise InputError(
                escape_control_characters(
                    f"the yielded policy returned {action!r}, which is not in {space}."
                )
            )
        return action
