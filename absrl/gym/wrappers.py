"""Gymnasium wrappers that give any agent a run's potential function or state abstraction."""

import textwrap
from collections.abc import Iterator
from typing import Any, override

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs
from numpy.typing import NDArray

from absrl.abstractions.shaping import compute_shaping_reward
from absrl.errors import InputError
from absrl.training.result import Result
from absrl.worlds.base import FeatureIndex, WorldSpec
from absrl.worlds.gymnasium.env import DynamicsEnv
from absrl.worlds.gymnasium.introspection import Env, iter_wrapper_chain
from absrl.worlds.gymnasium.world import describe_env


class ShapingReward(gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Adds γφ(s′) − φ(s) to each reward, and reports the amount as `info["shaping"]`.

    The optimal policy is preserved for an agent that discounts by `gamma`, by default the run's.
    A state that the run's world does not have gets the lowest potential.
    """

    def __init__(self, env: Env, result: Result, gamma: float | None = None) -> None:
        RecordConstructorArgs.__init__(self, _disable_deepcopy=True, result=result, gamma=gamma)
        super().__init__(env)
        potential = result.potential
        if potential is None:
            raise InputError(
                f"this {result.header.method} run has no potential. Run topology or uniform."
            )
        self.gamma: float = result.header.settings["gamma"] if gamma is None else gamma
        self._matcher = _StateMatcher(env, result)
        # Index -1, for an unknown state, selects the appended minimum.
        self._potentials = np.append(potential, potential.min())
        self._current_potential = 0.0

    @override
    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**arguments)
        self._current_potential = self._potentials.item(self._matcher.find_state(observation))
        return observation, info

    @override
    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        next_potential = self._potentials.item(self._matcher.find_state(observation))
        shaping = compute_shaping_reward(
            self.gamma, self._current_potential, next_potential, terminated
        )
        self._current_potential = next_potential
        info = info | {"shaping": shaping}
        return observation, float(reward) + shaping, terminated, truncated, info


class AbstractObservation(gymnasium.ObservationWrapper[Any, Any, Any], RecordConstructorArgs):
    """Replaces each observation by the index of its abstract state: a region or a tree leaf.

    States that have no region in the run share one additional index, the last.
    """

    def __init__(self, env: Env, result: Result) -> None:
        RecordConstructorArgs.__init__(self, _disable_deepcopy=True, result=result)
        super().__init__(env)
        self._matcher = _StateMatcher(env, result)
        self._tree = result.tree
        if self._tree is not None:
            self._leaves = self._tree.leaves()
            self._observation_count = len(self._leaves)
        elif (partition := result.partition) is not None:
            self._regions = np.append(partition, -1)
            covers_all_states = partition.min() >= 0 and self._matcher.matches_all_states()
            region_count = int(partition.max()) + 1
            self._observation_count = region_count if covers_all_states else region_count + 1
        else:
            raise InputError(
                f"this {result.header.method} run has no abstraction. Run topology, uniform or cat."
            )
        self.observation_space = spaces.Discrete(self._observation_count)

    @override
    def observation(self, observation: Any) -> int:
        if self._tree is None:
            region = self._regions.item(self._matcher.find_state(observation))
            return region % self._observation_count  # Maps -1 to the last index.
        leaf = self._tree.find_leaf(self._matcher.get_features(observation))
        return int(np.searchsorted(self._leaves, leaf))


class _StateMatcher:
    """Maps an environment's observations to a run's states, by the values of their variables."""

    def __init__(self, env: Env, result: Result) -> None:
        specs = _iter_candidate_specs(env)
        spec = next((spec for spec in specs if _has_same_variables(spec, result.view)), None)
        if spec is None:
            names = ", ".join(variable.name for variable in result.view.variables)
            raise InputError(
                f"a run on {result.view.name} does not fit this environment, whose observations do "
                f"not give {textwrap.shorten(names, 60)}. Wrap one that does, before any wrapper "
                "that changes observations."
            )
        self._spec = spec
        self._index = None if (features := result.coordinates) is None else FeatureIndex(features)
        self._state_cache: dict[bytes, int] = {}

    def get_features(self, observation: Any) -> NDArray[Any]:
        """Convert an observation to the values of the state variables."""
        if self._spec.codec is not None:
            return self._spec.codec.decode_observation(observation)
        if self._spec.coordinates is not None:
            return self._spec.coordinates[observation]
        return np.asarray(observation)

    def find_state(self, observation: Any) -> int:
        """Return the run's index of the observed state, or -1 if the run has no such state."""
        assert self._index is not None
        features = self.get_features(observation)
        if (key := features.tobytes()) not in self._state_cache:
            self._state_cache[key] = self._index.find_rows(features[None].astype(np.int32)).item()
        return self._state_cache[key]

    def matches_all_states(self) -> bool:
        """Return whether the environment's states are enumerated, and the run has all of them."""
        assert self._index is not None
        features = self._spec.coordinates
        return features is not None and bool((self._index.find_rows(features) >= 0).all())


def _iter_candidate_specs(env: Env) -> Iterator[WorldSpec]:
    """Yield the specs of `env` and of the inner environments whose observations it passes on."""
    for layer in iter_wrapper_chain(env):
        if layer.observation_space != env.observation_space:
            return
        if isinstance(layer, DynamicsEnv):
            yield layer.world.view
        yield describe_env(layer)[0]
        if isinstance(layer, gymnasium.ObservationWrapper):
            return


def _has_same_variables(env_spec: WorldSpec, run_spec: WorldSpec) -> bool:
    env_names = [variable.name for variable in env_spec.variables]
    run_names = [variable.name for variable in run_spec.variables]
    # A run stored by an older version may have positional names for variables that now have names.
    is_positional = run_names == [f"x{index}" for index in range(len(env_names))]
    return env_names == run_names or (is_positional and env_spec.name == run_spec.name)
