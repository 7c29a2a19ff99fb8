"""The `Dynamics` of a Gymnasium environment.

This is the only code of absrl that runs in Python at every step, so it minimizes the work per step.
"""

import inspect
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from absrl.errors import InputError, escape_control_characters
from absrl.worlds.base import SUCCESS, TERMINATED, TRUNCATED, WorldSpec
from absrl.worlds.codec import flatten_observation, squash_and_clip
from absrl.worlds.gymnasium.introspection import Env
from absrl.worlds.gymnasium.success import EpisodeEnd, SuccessRule

LEGACY_GYM_HINT = (
    "Port it from Gym: reset(self, *, seed=None, options=None) returns (observation, info), and "
    "step returns (observation, reward, terminated, truncated, info)."
)
MAX_STATE_CACHE_BYTES = 2**24
MAX_QUOTED_OBSERVATION_LENGTH = 80


class GymDynamics:
    """Steps a Gymnasium environment, and validates its observations and rewards.

    Each episode is seeded from the generator passed to `reset`, so a run is reproducible.

    Attributes:
        observation: The latest native observation, or None before the first reset.
        info: The latest info dictionary.
    """

    def __init__(self, env: Env, spec: WorldSpec, success_rule: SuccessRule) -> None:
        codec = spec.codec
        assert codec is not None
        self.env = env
        self.observation: Any = None
        self.info: Any = {}
        self._spec, self._codec, self._success_rule = spec, codec, success_rule
        self._parts, self._max_steps = codec.part_tuples, spec.max_steps
        self._native_actions = [codec.encode_action(action) for action in range(len(spec.actions))]
        self._has_array_actions = codec.action_shape is not None
        self._low, self._high = np.array(codec.low, float), np.array(codec.high, float)
        self._features = np.zeros(len(spec.variables))
        self._state_cache: dict[bytes, int] | None = None
        """The state index of each validated feature vector. None in a continuous world."""
        if spec.coordinates is not None:
            rows = spec.coordinates.astype(np.float64)
            self._state_cache = {row.tobytes(): state for state, row in enumerate(rows)}
        elif spec.is_discrete:
            self._state_cache = {}
        self._step_count, self._episode_return, self._previous_reward = 0, 0.0, 0.0

    def reset(self, rng: np.random.Generator) -> int:
        """Reset the environment with a seed from `rng`, and return the initial state."""
        try:
            result = self.env.reset(seed=int(rng.integers(2**31)))
        except TypeError as error:
            is_keyword_error = "unexpected keyword argument" in str(error)
            if not is_keyword_error or _supports_seeded_reset(self.env.unwrapped):
                raise
            message = f"its reset takes no seed and options. {LEGACY_GYM_HINT}"
            raise self._make_error(message) from None
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise self._make_error(f"its reset does not return 2 values. {LEGACY_GYM_HINT}")
        self.observation, self.info = result
        self._step_count, self._episode_return, self._previous_reward = 0, 0.0, 0.0
        return self._decode_observation()

    def step(self, state: int, action: int, rng: np.random.Generator) -> tuple[int, float, int]:
        """Run `step_native` for the action index `action`. `state` and `rng` are unused."""
        native_action = self._native_actions[action]
        # The environment may modify an array in place.
        return self.step_native(native_action.copy() if self._has_array_actions else native_action)

    def step_native(self, native_action: Any) -> tuple[int, float, int]:
        """Take an action of `env.action_space`. Return the next state, reward and outcome flags."""
        result: Any = self.env.step(native_action)
        try:
            self.observation, raw_reward, terminated, truncated, self.info = result
        except TypeError, ValueError:
            message = f"its step does not return 5 values. {LEGACY_GYM_HINT}"
            raise self._make_error(message) from None
        try:
            reward = float(raw_reward)
        except TypeError, ValueError:
            reward = float(raw_reward.item()) if getattr(raw_reward, "size", 0) == 1 else math.nan
        if not math.isfinite(reward):
            raise self._make_error(
                f"its step returned a reward of {raw_reward}. A reward must be one finite number."
            )
        self._step_count += 1
        self._episode_return += reward
        outcome_flags = 0
        if terminated or truncated or self._step_count >= self._max_steps:
            episode_end = EpisodeEnd(
                terminated=bool(terminated),
                reward=reward,
                previous_reward=self._previous_reward,
                episode_return=self._episode_return,
                info=self.info or {},
                env=self.env.unwrapped,
            )
            outcome_flags = TERMINATED if terminated else TRUNCATED
            outcome_flags |= SUCCESS if self._success_rule.is_satisfied(episode_end) else 0
        self._previous_reward = reward
        return self._decode_observation(), reward, outcome_flags

    def point(self, state: int) -> NDArray[np.float64]:
        """Return the features of the current state, in an array that the next step overwrites."""
        return self._features

    def observe(self, state: int, variable: int) -> float:
        """Return one feature of `state`, or of the current state if states are not enumerated."""
        coordinates = self._spec.coordinates
        if coordinates is None:
            return float(self._features[variable])
        return float(coordinates[state, variable])

    def open_actions(self, state: int) -> None:
        """Return None in place of an action mask, because every action is always valid."""

    def is_open(self, state: int, action: int) -> bool:
        """Return True, because every action is always valid."""
        return True

    def _decode_observation(self) -> int:
        """Update the features from `observation`, and return the state index.

        The index is 0 if the states are not enumerated.
        """
        features = self._features
        try:
            flatten_observation(self.observation, self._parts, features)
        except LookupError, TypeError, ValueError:
            raise self.make_observation_error() from None
        if self._state_cache is not None:
            state = self._state_cache.get(features.tobytes())
            return self._validate_uncached_state(self._state_cache) if state is None else state
        squash_and_clip(features, self._codec.squashed, self._low, self._high)
        if math.isnan(features.dot(features)):
            raise self.make_observation_error()
        return 0

    def _validate_uncached_state(self, state_cache: dict[bytes, int]) -> int:
        """Check that the discrete features are valid, cache them, and return the state index."""
        features = self._features
        features += 0.0  # This turns −0 into 0, whose bytes differ.
        if (state := state_cache.get(features.tobytes())) is not None:
            return state
        is_valid = (
            (self._low <= features) & (features <= self._high) & (features == np.rint(features))
        )
        if self._spec.coordinates is not None or not is_valid.all():
            raise self.make_observation_error()
        if len(state_cache) * features.nbytes < MAX_STATE_CACHE_BYTES:
            state_cache[features.tobytes()] = 0
        return 0

    def make_observation_error(self) -> InputError:
        """Return the error that explains why `observation` is not in the observation space."""
        text = " ".join(str(self.observation).split())
        if len(text) > MAX_QUOTED_OBSERVATION_LENGTH:
            text = f"{text[: MAX_QUOTED_OBSERVATION_LENGTH - 1]}…"
        if self.observation is None:
            return self._make_error("its observation is None. Return one from both reset and step.")
        if self._state_cache is not None and ((self._features > 0) & (self._features < 1)).any():
            return self._make_error(
                f"the observation {text} has a fraction where whole numbers were expected. A Box "
                "of floats from 0 to 1 is taken as discrete if its first episodes show only 0 and "
                "1: widen its bounds to prevent that."
            )
        return self._make_error(
            f"the observation {text} is not in its observation_space. Correct either."
        )

    def _make_error(self, message: str) -> InputError:
        return InputError(escape_control_characters(f"gym:{self._spec.name}: {message}"))


def _supports_seeded_reset(env: Env) -> bool:
    """Return whether `env.reset` accepts the keywords `seed` and `options`."""
    try:
        inspect.signature(env.reset).bind(seed=0, options=None)
    except TypeError:
        return False
    return True
