"""Independent instances of an environment, including one that cannot be copied."""

import copy
from typing import Any, override

import gymnasium

from absrl.worlds.gymnasium.introspection import Env


class EnvFactory:
    """Creates instances of one environment whose episodes do not affect each other.

    An instance is a deep copy if possible, and otherwise a `_SharedEnv`.
    """

    def __init__(self, env: Env) -> None:
        self._env = env
        self._owner_slot: list[Env] = []

    def get_original(self) -> Env:
        """Return the environment itself, in a `_SharedEnv` if other instances must share it."""
        if self.try_deep_copy() is not None:
            return self._env
        return _SharedEnv(self._env, self._owner_slot)

    def create_instance(self) -> Env:
        """Return a new instance that is independent of the original and of all others."""
        env_copy = self.try_deep_copy()
        return _SharedEnv(self._env, self._owner_slot) if env_copy is None else env_copy

    def try_deep_copy(self) -> Env | None:
        """Return a deep copy of the environment, or None if it cannot be copied."""
        try:
            return copy.deepcopy(self._env)
        except Exception:  # It holds a lock, a socket or an object of a C library.
            return None


class _SharedEnv(gymnasium.Wrapper[Any, Any, Any, Any]):
    """One of several users of an environment, which replays its episode after another's use."""

    def __init__(self, env: Env, owner_slot: list[Env]) -> None:
        """Wrap `env`. All users share `owner_slot`, which holds the one that used `env` last."""
        super().__init__(env)
        self._owner_slot = owner_slot

    @override
    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self._owner_slot[:] = [self]
        self._episode_seed, self._episode_actions = seed, list[Any]()
        return self.env.reset(seed=seed)

    @override
    def step(self, action: Any) -> Any:
        if self._owner_slot[0] is not self:
            self._owner_slot[0] = self
            self.env.reset(seed=self._episode_seed)
            for previous_action in self._episode_actions:
                self.env.step(previous_action)
        self._episode_actions.append(action)
        return self.env.step(action)
