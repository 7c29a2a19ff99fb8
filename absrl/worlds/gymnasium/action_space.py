"""Discretization of a Gymnasium action space into an indexed list of actions."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from absrl.errors import InputError
from absrl.worlds.gymnasium.observation_space import UNBOUNDED_FLOAT

type ActionValues = tuple[tuple[float, ...], ...]
"""The flattened native action for each action index."""

MAX_ACTIONS = 4096
MAX_BOX_COMBINATIONS = 81  # With more combinations of levels, one dimension varies at a time.
BOX_LEVEL_COUNT = 3


@dataclass(frozen=True)
class ActionSpec:
    """The discrete actions of an environment, and the shape and dtype of a native action."""

    values: ActionValues
    names: tuple[str, ...]
    shape: tuple[int, ...] | None = None
    """None if a native action is a single integer."""
    dtype: str = "int64"
    notes: tuple[str, ...] = ()
    """Warnings about the discretization."""


def describe_actions(space: spaces.Space[Any]) -> ActionSpec:
    """Enumerate the actions of a discrete `space`, or discretize a Box.

    Raises:
        InputError: If the type of `space` is unsupported, or it has over `MAX_ACTIONS` actions.
    """
    notes: tuple[str, ...] = ()
    if isinstance(space, spaces.Discrete):
        values = _combine_levels([range(int(space.start), int(space.start) + int(space.n))])
    elif isinstance(space, spaces.MultiDiscrete):
        ranges = zip(space.start.ravel().tolist(), space.nvec.ravel().tolist(), strict=True)
        values = _combine_levels([range(start, start + size) for start, size in ranges])
    elif isinstance(space, spaces.MultiBinary):
        values = _combine_levels([range(2)] * math.prod(space.shape))
    elif isinstance(space, spaces.Box):
        values, notes = _discretize_box(space)
    else:
        raise InputError(
            f"its action space is a {type(space).__name__}. Wrap the environment to take Discrete, "
            "MultiDiscrete, MultiBinary or Box actions."
        )
    names = tuple("action " + ", ".join(f"{value:g}" for value in action) for action in values)
    shape = None if isinstance(space, spaces.Discrete) else space.shape
    return ActionSpec(values, names, shape, str(space.dtype), notes)


def _discretize_box(box: spaces.Box) -> tuple[ActionValues, tuple[str, ...]]:
    """Return actions with `BOX_LEVEL_COUNT` levels per dimension, and a note that says so."""
    levels_by_dimension = []
    for low, high in zip(box.low.ravel().tolist(), box.high.ravel().tolist(), strict=True):
        if low <= -UNBOUNDED_FLOAT:
            low = min(-1, high - 2)
        if high >= UNBOUNDED_FLOAT:
            high = max(1, low + 2)
        levels = np.linspace(low, high, BOX_LEVEL_COUNT).astype(box.dtype)
        levels_by_dimension.append(np.unique(levels).tolist())
    note = (
        f"Each dimension of the action takes {BOX_LEVEL_COUNT} levels: its least, middle and "
        "greatest"
    )
    if not box.is_bounded():
        note += ", with ±1 where it has no bound"
    if math.prod(map(len, levels_by_dimension)) <= MAX_BOX_COMBINATIONS:
        return _combine_levels(levels_by_dimension), (f"{note}.",)

    center = tuple(levels[len(levels) // 2] for levels in levels_by_dimension)
    _check_action_count(1 + (BOX_LEVEL_COUNT - 1) * len(levels_by_dimension))
    single_axis_actions = (
        (*center[:dimension], level, *center[dimension + 1 :])
        for dimension, levels in enumerate(levels_by_dimension)
        for level in levels
    )
    values = tuple(dict.fromkeys([center, *single_axis_actions]))
    return values, (f"{note}. One leaves its middle at a time.",)


def _combine_levels(levels_by_dimension: list[Any]) -> ActionValues:
    """Return the Cartesian product of the levels, after checking its size."""
    _check_action_count(math.prod(map(len, levels_by_dimension)))
    return tuple(itertools.product(*levels_by_dimension))


def _check_action_count(action_count: int) -> None:
    if action_count > MAX_ACTIONS:
        raise InputError(
            f"it has more than {MAX_ACTIONS:,} actions. Wrap the environment to offer fewer."
        )
