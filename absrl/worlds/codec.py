"""A serializable conversion between an environment's spaces and features and action indices."""

import inspect
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

SOURCE_TEMPLATE = """\
from typing import Any

import numpy as np

PARTS = {codec.part_tuples!r}
SQUASHED, LOW, HIGH = {codec.squashed!r}, {codec.low!r}, {codec.high!r}
ACTION_NUMBERS = {codec.actions!r}


{functions}

def read(observation):
    values = np.empty(len(LOW))
    flatten_observation(observation, PARTS, values)
    squash_and_clip(values, SQUASHED, LOW, HIGH)
    return values


def write(action):
    return build_action(ACTION_NUMBERS[action], {codec.action_shape!r}, {codec.action_dtype!r})
"""


@dataclass(frozen=True)
class ObservationPart:
    """One scalar or array in a possibly nested observation."""

    path: tuple[str | int, ...]
    """The dictionary keys and tuple indices that lead to the part."""
    size: int
    """The number of elements."""
    digits: tuple[int, ...] = ()
    """If the part is one mixed-radix integer that encodes several variables, the radix of each."""


@dataclass(frozen=True)
class Codec:
    """Converts native observations to features, and action indices to native actions."""

    parts: tuple[ObservationPart, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    squashed: tuple[int, ...]
    """The indices of the unbounded variables, which are mapped through x / (1 + |x|)."""
    actions: tuple[tuple[float, ...], ...]
    """The flattened native action for each action index."""
    action_shape: tuple[int, ...] | None = None
    """The shape of a native action, or None if it is a single integer."""
    action_dtype: str = "int64"

    def decode_observation(self, observation: Any) -> np.ndarray:
        """Return the features of a native observation, clipped to `low` and `high`."""
        features = np.empty(len(self.low))
        flatten_observation(observation, self.part_tuples, features)
        squash_and_clip(features, self.squashed, self.low, self.high)
        return features

    def encode_action(self, action: int) -> Any:
        """Return the native action for the action index `action`."""
        return build_action(self.actions[action], self.action_shape, self.action_dtype)

    @cached_property
    def part_tuples(self) -> tuple[tuple[Any, ...], ...]:
        """`parts` as plain (path, size, digits) tuples, whose `repr` is a Python literal."""
        return tuple((part.path, part.size, part.digits) for part in self.parts)

    def generate_source(self) -> str:
        """Return Python source that defines `read(observation)` and `write(action)`.

        The source depends only on NumPy. Keys of the observation appear in it only as literals,
        never as code.
        """
        helpers: list[Any] = [flatten_observation, squash_and_clip, build_action]
        functions = "\n\n".join(map(inspect.getsource, helpers))
        return SOURCE_TEMPLATE.format(codec=self, functions=functions)


# An exported policy contains the source of the next three functions, so they may use only NumPy.


def flatten_observation(observation: Any, parts: Any, features: np.ndarray) -> None:
    """Copy the numbers in `observation` into `features`, given (path, size, digits) `parts`."""
    offset = 0
    for path, size, digits in parts:
        value = observation
        for key in path:
            value = value[key]
        if digits:
            value, size = np.unravel_index(value, digits), len(digits)
        features[offset : offset + size] = np.asarray(value).ravel()
        offset += size


def squash_and_clip(features: np.ndarray, squashed: Any, low: Any, high: Any) -> None:
    """Map `features[squashed]` through x / (1 + |x|), then clip all features, in place."""
    for index in squashed:
        features[index] = np.copysign(1 - 1 / (1 + abs(features[index])), features[index])
    np.minimum(features, high, out=features)
    np.maximum(features, low, out=features)


def build_action(values: Any, shape: Any, dtype: str) -> Any:
    """Return `values` as an array of `shape` and `dtype`, or as an int if `shape` is None."""
    return int(values[0]) if shape is None else np.array(values, dtype).reshape(shape)
