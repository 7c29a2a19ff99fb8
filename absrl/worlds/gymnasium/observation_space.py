"""Conversion of a Gymnasium observation space to a flat list of state variables."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from absrl.errors import InputError, escape_control_characters
from absrl.worlds.base import Variable
from absrl.worlds.codec import ObservationPart

type SpacePath = tuple[str | int, ...]
"""The dictionary keys and tuple indices that lead to a subspace."""

MAX_VARIABLES = 4096
MAX_ENUMERATED_STATES = 100_000  # In a larger space, most states never occur.
# Environments declare a missing bound as infinity, or as the largest value of the dtype.
UNBOUNDED_FLOAT = 1e30
UNBOUNDED_INTEGER = 2**62
INT32_MAX = 2**31 - 1
SQUASHED_PREFIX = "squashed "


@dataclass(frozen=True)
class ObservationSpec:
    """The numeric parts of an observation, and the variables that they are flattened to."""

    parts: tuple[ObservationPart, ...]
    variables: tuple[Variable, ...]
    squashed: tuple[int, ...] = ()
    """The indices of unbounded variables. x / (1 + |x|) bounds them without sampling a range."""
    notes: tuple[str, ...] = ()
    """Warnings about the parts that are omitted."""


def describe_observations(space: spaces.Space[Any]) -> ObservationSpec:
    """Flatten `space` to one variable for each number in it. Text is omitted.

    Raises:
        InputError: If a subspace is unsupported, or there are no variables or too many.
    """
    parts, variables, squashed, notes = [], list[Variable](), [], []
    for path, leaf in _iter_leaf_spaces(space, ()):
        if isinstance(leaf, spaces.Text) or (leaf.dtype is not None and leaf.dtype.kind in "US"):
            notes.append(f"The observation's {_format_path(path)} is text, and is left out.")
            continue
        lows, highs = _get_bounds(leaf, path)
        if len(variables) + lows.size > MAX_VARIABLES:
            raise InputError(
                f"an observation has more than {MAX_VARIABLES:,} numbers. Wrap the environment to "
                "give fewer, as ResizeObservation or FilterObservation does."
            )
        parts.append(ObservationPart(path, lows.size))
        for index in np.ndindex(lows.shape):
            if isinstance(leaf, spaces.Discrete) and not path:
                name = "state"
            else:
                name = _format_path(path, index if lows.size > 1 or not path else ())
            low, high = lows[index].item(), highs[index].item()
            if lows.dtype.kind == "f" and max(-low, high) >= UNBOUNDED_FLOAT:
                squashed.append(len(variables))
                low, high = _squash_bound(low), _squash_bound(high)
                variables.append(Variable(SQUASHED_PREFIX + name, low, high, integer=False))
            else:
                variables.append(_create_variable(name, low, high))
    if not variables:
        raise InputError("its observations hold no numbers. Wrap the environment to give some.")
    return ObservationSpec(tuple(parts), tuple(variables), tuple(squashed), tuple(notes))


def enumerate_states(
    variables: tuple[Variable, ...], max_state_count: int = MAX_ENUMERATED_STATES
) -> NDArray[np.int32] | None:
    """Return every combination of the values of `variables`, in row-major order.

    Returns:
        An array of shape (state_count, variable_count). None if a variable is continuous, or if
        there are more than `max_state_count` combinations.
    """
    sizes = [int(variable.high - variable.low + 1) for variable in variables]
    if not all(variable.integer for variable in variables) or math.prod(sizes) > max_state_count:
        return None
    offsets = np.empty((math.prod(sizes), len(sizes)), np.int32)
    quotients = np.arange(len(offsets))
    for column, size in reversed(list(enumerate(sizes))):
        quotients, offsets[:, column] = np.divmod(quotients, size)
    return offsets + np.array([variable.low for variable in variables], np.int32)


def _iter_leaf_spaces(
    space: spaces.Space[Any], path: SpacePath
) -> Iterator[tuple[SpacePath, spaces.Space[Any]]]:
    """Yield each subspace that is not a Dict or a Tuple, with its path appended to `path`."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, subspace in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            if type(key) not in (str, int):
                raise InputError(f"its observations have the key {key!r}. Use plain strings.")
            yield from _iter_leaf_spaces(subspace, (*path, key))
    else:
        yield path, space


def _get_bounds(space: spaces.Space[Any], path: SpacePath) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the inclusive lower and upper bounds of a leaf space, in its shape."""
    if isinstance(space, spaces.Discrete):
        return np.array(int(space.start)), np.array(int(space.start) + int(space.n) - 1)
    if isinstance(space, spaces.MultiDiscrete):
        lows = space.start.astype(np.int64)
        return lows, lows + space.nvec.astype(np.int64) - 1
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(space.shape, int), np.ones(space.shape, int)
    if isinstance(space, spaces.Box):
        return space.low, space.high
    subject = f"its observation {_format_path(path)}" if path else "its observation"
    raise InputError(
        f"{subject} is a {type(space).__name__}, which has no fixed list of numbers. Wrap the "
        "environment to give a Box, or to leave that out."
    )


def _format_path(path: SpacePath, index: tuple[int, ...] = ()) -> str:
    """Format the element `index` of the subspace at `path`, as `agent.position[1]` or `x[2,3]`.

    An observation without a key is named `x`, and `x[0]` is shortened to `x0`.
    """
    accessors = [*path, index] if index else list(path)
    name = ""
    for accessor in accessors:
        if isinstance(accessor, str):
            name += f".{accessor}" if name else accessor
        else:
            indices = ",".join(map(str, np.atleast_1d(accessor)))
            name = f"x{indices}" if not name and "," not in indices else f"{name or 'x'}[{indices}]"
    return escape_control_characters(name or "x")


def _create_variable(name: str, low: float, high: float) -> Variable:
    """Create a variable, which is an integer variable if its bounds are ints that fit int32."""
    if isinstance(low, float):
        return Variable(name, low, high, integer=False)
    low = -INT32_MAX if low <= -UNBOUNDED_INTEGER else int(low)
    high = INT32_MAX if high >= UNBOUNDED_INTEGER else int(high)
    # States are stored as int32, so a wider integer range is treated as continuous.
    return Variable(name, low, high, integer=low >= -INT32_MAX - 1 and high <= INT32_MAX)


def _squash_bound(value: float) -> float:
    """Return value / (1 + |value|), which is ±1 for an infinite `value`."""
    return math.copysign(1 - 1 / (1 + abs(value)), value)
