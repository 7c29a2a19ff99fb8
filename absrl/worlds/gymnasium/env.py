"""An adapter that gives any world the Gymnasium interface."""

from typing import Any, override

import gymnasium
import numpy as np
from gymnasium import spaces

from absrl.worlds.base import SUCCESS, TERMINATED, TRUNCATED, World
from absrl.worlds.gymnasium.dynamics import GymDynamics


class DynamicsEnv(gymnasium.Env[Any, Any]):
    """A Gymnasium environment that steps an independent instance of a world's dynamics.

    A world made from a Gymnasium environment keeps its native observations and actions. In any
    other world an observation is a row index into `world.view.coordinates`, or the feature vector
    if the states are not enumerated.

    Attributes:
        state: The index of the current state.
        action: The index of the last action.
        outcome: The outcome flags of the last step.
    """

    def __init__(self, world: World, capped: bool = True) -> None:
        """Wrap `world`. If `capped` is true, episodes are truncated at `world.view.max_steps`."""
        spec = world.view
        self.world = world
        self.dynamics = world.dynamics if world.create_dynamics is None else world.create_dynamics()
        self.state = self.action = self.outcome = 0
        self._step_count = 0
        # `get_time_limit` reads this attribute, which has the same name in `TimeLimit`.
        self._max_episode_steps = spec.max_steps if capped else None
        if isinstance(self.dynamics, GymDynamics):
            assert spec.codec is not None
            self.observation_space = self.dynamics.env.observation_space
            self.action_space = self.dynamics.env.action_space
            self._action_values = np.array(spec.codec.actions, float)
            return
        self.action_space = spaces.Discrete(len(spec.actions))
        if spec.state_count is None:
            bounds = [(variable.low, variable.high) for variable in spec.variables]
            low, high = np.array(bounds, np.float64).T
            self.observation_space = spaces.Box(low, high, dtype=np.float64)
        else:
            self.observation_space = spaces.Discrete(spec.state_count)

    @override
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = self.dynamics.reset(self.np_random)
        self.outcome = self._step_count = 0
        return self._get_observation(), self._build_info()

    @override
    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        dynamics = self.dynamics
        if isinstance(dynamics, GymDynamics):
            self.state, reward, flags = dynamics.step_native(action)
            self.action = self.get_action_index(action)
        elif 0 <= action < len(self.world.view.actions):
            self.action = int(action)
            self.state, reward, flags = dynamics.step(self.state, self.action, self.np_random)
        else:
            raise gymnasium.error.InvalidAction(f"{action} is not in {self.action_space}")
        self._step_count += 1
        self.outcome = int(flags)
        if not flags & TERMINATED and self._step_count >= (self._max_episode_steps or np.inf):
            self.outcome |= TRUNCATED
        terminated, truncated = bool(self.outcome & TERMINATED), bool(self.outcome & TRUNCATED)
        info = self._build_info()
        if self.world.view.has_success:
            info["is_success"] = bool(flags & SUCCESS)
        return self._get_observation(), float(reward), terminated, truncated, info

    def get_action_index(self, action: Any) -> int:
        """Return the index of an element of `action_space`. For a Box, the nearest in L1 norm."""
        if not isinstance(self.dynamics, GymDynamics):
            return int(action)
        return int(np.abs(self._action_values - np.ravel(action)).sum(axis=1).argmin())

    def build_observation(self, state: int) -> Any:
        """Return the observation of the enumerated `state`.

        Text parts are copied from the latest observation, so the environment is reset if it has
        produced none yet.
        """
        spec = self.world.view
        assert spec.coordinates is not None
        if not isinstance(self.dynamics, GymDynamics) or spec.codec is None:
            return int(state)
        values_by_path, remaining_features = {}, spec.coordinates[state]
        for part in spec.codec.parts:
            feature_count = len(part.digits) or part.size
            features, remaining_features = np.split(remaining_features, [feature_count])
            values_by_path[part.path] = (
                np.ravel_multi_index(features, part.digits) if part.digits else features
            )
        if self.dynamics.observation is None:
            self.reset(seed=0)
        return _fill_observation(
            self.observation_space, values_by_path, (), self.dynamics.observation
        )

    def _get_observation(self) -> Any:
        if isinstance(self.dynamics, GymDynamics):
            return self.dynamics.observation
        if self.world.view.state_count is not None:
            return int(self.state)
        variables = range(len(self.world.view.variables))
        return np.array([self.dynamics.observe(self.state, variable) for variable in variables])

    def _build_info(self) -> dict[str, Any]:
        """Return a copy of the native info, or else the action mask of the current state."""
        if isinstance(self.dynamics, GymDynamics):
            return dict(self.dynamics.info or {})
        is_open, actions = self.dynamics.is_open, range(len(self.world.view.actions))
        action_mask = [is_open(self.state, action) for action in actions]
        return {"action_mask": np.array(action_mask, np.int8)}


def _fill_observation(
    space: Any, values_by_path: dict[Any, Any], path: tuple[Any, ...], template: Any
) -> Any:
    """Build an element of `space`, which is the subspace at `path` of the observation space.

    Each leaf comes from `values_by_path`, or from the element `template` if its path is missing.
    """
    if isinstance(space, spaces.Dict):
        return {
            key: _fill_observation(subspace, values_by_path, (*path, key), template[key])
            for key, subspace in space.items()
        }
    if isinstance(space, spaces.Tuple):
        return tuple(
            _fill_observation(subspace, values_by_path, (*path, index), template[index])
            for index, subspace in enumerate(space)
        )
    if path not in values_by_path:
        return template
    if isinstance(space, spaces.Discrete):
        return values_by_path[path].item()
    return values_by_path[path].astype(space.dtype).reshape(space.shape)
