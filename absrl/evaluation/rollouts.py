"""Sampling of evaluation episodes, on an instance of the world that no learner uses."""

import copy
import zlib

import numpy as np
from numpy.typing import NDArray

from absrl.evaluation.greedy_policy import GreedyPolicy, select_greedy_action
from absrl.kernels.jit import kernel, specialize_kernel
from absrl.kernels.python_env import EnvAdapter, StateIndexFunction
from absrl.worlds.base import SUCCESS, Dynamics, World

# The columns of an array of sampled episodes.
COLUMN_COUNT = 3
STEPS_COLUMN, RETURN_COLUMN, SUCCESS_COLUMN = range(COLUMN_COUNT)


class RolloutSampler:
    """Samples episodes of a greedy policy in a compiled kernel."""

    def __init__(
        self, world: World, seed: int, index_state: StateIndexFunction | None = None
    ) -> None:
        spec = world.view
        dynamics = (
            world.create_dynamics() if world.create_dynamics else copy.deepcopy(world.dynamics)
        )
        self._adapter = EnvAdapter(dynamics, spec, index_state)
        self._seed = seed
        self._max_steps = spec.max_steps
        self._scratch = np.zeros(len(spec.variables)), np.zeros(len(spec.actions), bool)

    def create_rng(self, purpose: str) -> np.random.Generator:
        """Return a new generator seeded by the run's seed and `purpose`.

        Every call gives the same stream, so two evaluations differ only by their policies.
        """
        return np.random.default_rng([self._seed, zlib.crc32(purpose.encode())])

    def sample_episodes(
        self, policy: GreedyPolicy, rng: np.random.Generator, episode_count: int
    ) -> NDArray[np.float64]:
        """Return the (steps, return, success) of each episode, with shape (episode_count, 3)."""
        episodes = np.zeros((episode_count, COLUMN_COUNT))
        with self._adapter.open_dynamics(rng) as (dynamics, _):
            arguments = (dynamics, rng, policy, self._max_steps, *self._scratch, episodes)
            specialize_kernel(_run_episodes, *arguments)(*arguments)
        return episodes


@kernel
def _run_episodes(
    dynamics: Dynamics,
    rng: np.random.Generator,
    policy: GreedyPolicy,
    max_steps: int,
    features: NDArray[np.float64],
    action_mask: NDArray[np.bool_],
    episodes: NDArray[np.float64],
) -> None:
    """Fill each zeroed row of `episodes`. `features` and `action_mask` are scratch arrays."""
    for episode in episodes:
        state, outcome = int(dynamics.reset(rng)), 0
        while not outcome and episode[STEPS_COLUMN] < max_steps:
            for variable in range(len(features)):
                features[variable] = dynamics.observe(state, variable)
            for action in range(len(action_mask)):
                action_mask[action] = dynamics.is_open(state, action)
            action = select_greedy_action(policy, state, features, action_mask)
            state, reward, outcome = dynamics.step(state, action, rng)
            episode[STEPS_COLUMN] += 1
            episode[RETURN_COLUMN] += reward
        episode[SUCCESS_COLUMN] = outcome & SUCCESS != 0
