"""Execution of a custom learner: a generator `function(env, seed)` that yields greedy policies."""

import os
from collections.abc import Generator
from contextlib import closing, suppress
from typing import Any, override

import gymnasium
import numpy as np
from numpy.typing import NDArray

from absrl.core.callbacks import CallbackList
from absrl.core.episode_logger import EpisodeLogger
from absrl.core.learner import Learner
from absrl.core.stopping import StoppingCriterion, has_converged
from absrl.errors import InputError
from absrl.extensions.custom_settings import get_keyword_defaults
from absrl.kernels.stepping import Env, EnvState, is_underway, start_if_needed, take_step
from absrl.training.config import RunConfig
from absrl.worlds.base import World
from absrl.worlds.gymnasium.env import DynamicsEnv

UNUSED_RNG: Any = None
COLLECTION_INTERVAL_STEPS = 256
MAX_IDLE_YIELDS = 1000
"""The run ends after more consecutive yields than this with no step between them."""


class _StopTraining(BaseException):
    """Unwinds the user's training loop. An `except Exception` clause does not catch it."""


class _LastStepDynamics:
    """`Dynamics` that repeat the last result of `env`, so that `take_step` can log it."""

    def __init__(self, env: DynamicsEnv) -> None:
        self._env = env
        self._is_enumerated = env.world.view.state_count is not None
        self.reward = 0.0
        self.observe = env.dynamics.observe
        self.is_open = env.dynamics.is_open

    def reset(self, rng: np.random.Generator) -> int:
        return self._env.state if self._is_enumerated else 0

    def step(self, state: int, action: int, rng: np.random.Generator) -> tuple[int, float, int]:
        """Return the transition that the environment has just made, ignoring the arguments."""
        return self.reset(rng), self.reward, self._env.outcome


class CountedEnv(gymnasium.Env[Any, Any]):
    """The environment that a custom learner receives. It counts and records every step."""

    def __init__(self, world: World, seed: int, learner: CustomLearner) -> None:
        self._env = DynamicsEnv(world)
        self._env.np_random = np.random.default_rng([seed, 1])
        self._learner = learner
        self._has_pending_reset = False
        self._last_step = _LastStepDynamics(self._env)
        logger = learner.episode_logger
        self._handle = Env(EnvState(self._last_step, logger.log, logger.state_indexer.visited))
        self.observation_space = self._env.observation_space
        self.action_space = self._env.action_space
        self.action_space.seed(seed)
        self.variables = world.view.variables
        self._world_spec = world.view
        self._owner_pid = os.getpid()

    @override
    def __getstate__(self) -> dict[str, Any]:
        """Let an agent that holds this env be copied or pickled. The copy cannot reset or step."""
        names = ("observation_space", "action_space", "variables", "_world_spec")
        return {name: getattr(self, name) for name in names} | {"_owner_pid": None}

    def _reject_copy(self) -> None:
        """Raise InputError if this object is a copy, including one in a forked process."""
        if self._owner_pid != os.getpid():
            raise InputError(
                "reset or step was called on a copy of env, whose steps cannot be counted. Use "
                "the env argument of your function, in the process that received it."
            )

    def point(self, observation: Any) -> NDArray[Any]:
        """Return the values of `variables` in `observation`."""
        return self._world_spec.extract_features(observation)

    @override
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self._reject_copy()
        super().reset(seed=seed)
        if self._learner.episode_logger.truncate_episode():
            self._learner.process_logged_steps()
        self._has_pending_reset = True
        return self._env.reset(seed=seed)

    @override
    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._reject_copy()
        if self._learner.stopping_criterion.is_finished:
            raise _StopTraining
        if not (self._has_pending_reset or is_underway(self._handle)):
            raise gymnasium.error.ResetNeeded("Call env.reset() before an episode's first step.")
        # An episode is logged from its first step, so a reset with no step adds no episode.
        self._has_pending_reset = False
        start_if_needed(self._handle, UNUSED_RNG)
        result = self._env.step(action)
        self._last_step.reward = result[1]
        take_step(self._handle, UNUSED_RNG, self._env.action)
        if self._learner.is_processing_due:
            self._learner.process_logged_steps()
        return result


class CustomLearner(Learner):
    """Runs a user's generator, and exposes the policy function that it last yielded."""

    def __init__(
        self,
        world: World,
        config: RunConfig,
        episode_logger: EpisodeLogger,
        callbacks: CallbackList,
        stopping_criterion: StoppingCriterion,
    ) -> None:
        self.episode_logger = episode_logger
        self.stopping_criterion = stopping_criterion
        self._world = world
        self._config = config
        self._callbacks = callbacks
        self._policy: Any = None

    @property
    def is_processing_due(self) -> bool:
        """Whether `process_logged_steps` must be called before the next step."""
        logger = self.episode_logger
        return (
            logger.cursor["episode_count"] >= self.stopping_criterion.episodes_until_check
            or logger.is_full
            or logger.step_count % COLLECTION_INTERVAL_STEPS == 0
        )

    @override
    def policy(self) -> Any:
        return self._policy

    @override
    def has_converged(self, episodes: NDArray[np.void]) -> bool:
        return self._policy is not None and has_converged(episodes, self._world.view)

    def process_logged_steps(self) -> None:
        """Collect finished episodes, then check convergence and flush the trajectory if due."""
        self.episode_logger.collect_episodes()
        self.stopping_criterion.check_convergence(self)
        self._callbacks.flush_if_due(fraction=self.stopping_criterion.progress_fraction)

    def run_generator(self) -> None:
        """Iterate the user's generator until it ends, stops taking steps, or the run is finished.

        Raises:
            InputError: It yields something that is not callable, or yields nothing.
        """
        method, logger = self._config.method, self.episode_logger
        idle_yield_count = previous_step_count = 0
        logger.cursor["max_episode_steps"] = self._world.view.max_steps
        with suppress(_StopTraining), closing(self._create_generator()) as policies:
            for policy in policies:
                if not callable(policy):
                    raise InputError(
                        f"{method} yielded a {type(policy).__name__}. Yield a function from an "
                        "observation to an action."
                    )
                self._policy = policy
                self._callbacks.evaluate_if_due(self)
                is_idle = logger.step_count == previous_step_count
                idle_yield_count = idle_yield_count + 1 if is_idle else 0
                previous_step_count = logger.step_count
                if self.stopping_criterion.is_finished or idle_yield_count > MAX_IDLE_YIELDS:
                    break
        logger.collect_episodes()
        if self._policy is None:
            raise InputError(
                f"{method} yielded no policy in {logger.step_count:,} steps. Yield its greedy "
                "policy periodically during training."
            )

    def _create_generator(self) -> Any:
        """Call the user's function with a `CountedEnv`, the seed and its keyword settings."""
        config, function = self._config, self._config.definition.runner
        keywords = {name: getattr(config.settings, name) for name in get_keyword_defaults(function)}
        policies = function(CountedEnv(self._world, config.seed, self), config.seed, **keywords)
        if not isinstance(policies, Generator):
            raise InputError(f"{config.method} is not a generator. End it with `yield policy`.")
        return policies
