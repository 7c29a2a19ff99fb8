"""Calls from a compiled kernel to dynamics that are written in Python, through a C callback.

The same kernels thereby run on every world, and only its `reset` and `step` run in Python.
"""

import ctypes
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from absrl.kernels.interrupts import defer_interrupts
from absrl.kernels.intrinsics import CALLBACK_TYPE, call_address
from absrl.worlds.base import Dynamics, WorldSpec

RESET_ACTION = -1
"""The callback's `action` argument that requests a reset."""
ERROR_STATE = -1
"""The callback's return value if the dynamics raised an exception."""

type StateIndexFunction = Callable[[bytes], int]
"""Maps a `make_state_key` key to a state index, in a discrete world with no state enumeration."""


class DynamicsError(Exception):
    """Unwinds a kernel after the dynamics raised an exception, which cannot propagate through C."""


class DynamicsProxy(NamedTuple):
    """The `Dynamics` that a kernel calls in place of Python dynamics.

    `observe` and `is_open` ignore their `state`, and describe the state that was last returned.
    """

    callback_address: int
    step_result: NDArray[np.float64]  # (reward, outcome) of the last step
    features: NDArray[np.float64]  # [variable]
    action_mask: NDArray[np.bool_]  # [action]

    def reset(self, rng: np.random.Generator) -> int:
        state = call_address(self.callback_address, 0, RESET_ACTION)
        if state == ERROR_STATE:
            raise DynamicsError
        return state

    def step(self, state: int, action: int, rng: np.random.Generator) -> tuple[int, float, int]:
        next_state = call_address(self.callback_address, state, action)
        if next_state == ERROR_STATE:
            raise DynamicsError
        return next_state, self.step_result[0], int(self.step_result[1])

    def observe(self, state: int, variable: int) -> float:
        return self.features[variable]

    def is_open(self, state: int, action: int) -> bool:
        return self.action_mask[action]


class PythonEnvCallback:
    """Serves the calls of a `DynamicsProxy`, and writes their results to its arrays."""

    def __init__(
        self, dynamics: Dynamics, spec: WorldSpec, index_state: StateIndexFunction | None
    ) -> None:
        self._dynamics = dynamics
        self._index_state = index_state
        self._is_enumerated = spec.state_count is not None
        variable_count, action_count = len(spec.variables), len(spec.actions)
        self._get_features = getattr(dynamics, "point", None) or (
            lambda state: [dynamics.observe(state, variable) for variable in range(variable_count)]
        )
        self._get_action_mask = getattr(dynamics, "open_actions", None) or (
            lambda state: [dynamics.is_open(state, action) for action in range(action_count)]
        )
        self._step_result = np.zeros(2)
        # Writing one element is faster through a memoryview than through the array.
        self._step_result_view: Any = self._step_result.data
        self._features = np.zeros(variable_count)
        self._action_mask = np.ones(action_count, bool)
        self._dynamics_state = 0
        self._errors: list[BaseException] = []
        self._is_in_callback = False

    @contextmanager
    def open_proxy(self, rng: np.random.Generator) -> Iterator[tuple[DynamicsProxy, list[int]]]:
        """Yield a proxy that is valid within the block, and the list of deferred signals.

        An exception from the dynamics is raised again when the block exits.
        """
        self._rng = rng
        callback = CALLBACK_TYPE(self._handle_call)
        address = ctypes.cast(callback, ctypes.c_void_p).value or 0
        proxy = DynamicsProxy(address, self._step_result, self._features, self._action_mask)
        try:
            with defer_interrupts(lambda: self._is_in_callback) as self._pending_signals:
                yield proxy, self._pending_signals
        except DynamicsError:
            raise self._errors.pop() from None

    def _handle_call(self, state: int, action: int) -> int:
        """Reset or step the dynamics. Return the new state, or `ERROR_STATE` on an exception."""
        try:
            # Signals are handled here, so that slow dynamics do not delay them for a whole kernel.
            self._is_in_callback = True
            if self._pending_signals:
                signal.raise_signal(self._pending_signals.pop())
            dynamics, step_result = self._dynamics, self._step_result_view
            if action == RESET_ACTION:
                state = dynamics.reset(self._rng)
            else:
                state = state if self._is_enumerated else self._dynamics_state
                state, step_result[0], step_result[1] = dynamics.step(state, action, self._rng)
            self._features[:] = self._get_features(state)
            if (action_mask := self._get_action_mask(state)) is not None:
                self._action_mask[:] = action_mask
            if not self._is_enumerated:
                self._dynamics_state = state
                index_state = self._index_state
                state = 0 if index_state is None else index_state(make_state_key(self._features))
            self._is_in_callback = False
        except BaseException as error:
            self._is_in_callback = False
            self._errors.append(error)
            return ERROR_STATE
        return state


def make_state_key(features: NDArray[Any]) -> bytes:
    """Return a dictionary key for a discrete state's `features`, which are cast to int32."""
    return features.astype(np.int32).tobytes()


class EnvAdapter:
    """Passes built-in NamedTuple dynamics to kernels directly, and all others through a callback.

    Only absrl's own types are compiled into kernels, so no cached kernel contains a user's code.
    """

    def __init__(
        self, dynamics: Dynamics, spec: WorldSpec, index_state: StateIndexFunction | None = None
    ) -> None:
        is_built_in = type(dynamics).__module__.startswith("absrl.")
        is_compiled = is_built_in and isinstance(dynamics, tuple) and index_state is None
        self._dynamics = dynamics
        self._callback = None if is_compiled else PythonEnvCallback(dynamics, spec, index_state)

    @contextmanager
    def open_dynamics(self, rng: np.random.Generator) -> Iterator[tuple[Dynamics, list[int]]]:
        """Yield the dynamics to pass to a kernel, and the signals deferred within the block."""
        if self._callback is None:
            with defer_interrupts() as pending_signals:
                yield self._dynamics, pending_signals
        else:
            with self._callback.open_proxy(rng) as (proxy, pending_signals):
                yield proxy, pending_signals
