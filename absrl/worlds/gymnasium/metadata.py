"""The metadata of a known environment: the information that its spaces do not declare."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from absrl.worlds.base import Mark, Variable
from absrl.worlds.gymnasium.introspection import EnvChanges
from absrl.worlds.gymnasium.success import SuccessRule
from absrl.worlds.maze import Maze, Position
from absrl.worlds.tabular_mdp import TabularMdp


@dataclass(frozen=True)
class EnvMetadata:
    """Names, bounds and structure of an environment. The default of a field means unknown."""

    success_rule: SuccessRule | None = None
    actions: tuple[str, ...] = ()
    variables: tuple[Variable, ...] = ()
    """If an observation is one integer, it is the mixed-radix encoding of these variables."""
    max_return: float | None = None
    is_deterministic: bool = False
    maze: Maze | None = None
    marks: tuple[Mark, ...] = ()
    action_order: tuple[int, ...] = ()
    """The native action for each action index, if the two differ."""
    coordinates: NDArray[np.int32] | None = None
    """The features of each state, if these may be fewer than all combinations of the variables."""
    build_mdp: Callable[[SuccessRule], TabularMdp] | None = None
    success_depends_on_reward: bool = False
    task_description: str = ""
    """The first sentence of the world's description."""
    reward_description: str = ""
    """The second sentence of the world's description."""

    def discard_invalidated(self, changes: EnvChanges) -> EnvMetadata:
        """Return the metadata without the fields that `changes` may have made incorrect."""
        if EnvChanges.TERMINATION in changes:
            return EnvMetadata()
        metadata = replace(self, build_mdp=None, is_deterministic=False) if changes else self
        if changes & (EnvChanges.START_STATES | EnvChanges.ACTIONS):
            metadata = replace(metadata, coordinates=None)
        if EnvChanges.START_STATES in changes and metadata.maze is not None:
            metadata = replace(metadata, maze=replace(metadata.maze, start=None))
        if EnvChanges.OBSERVATIONS in changes:
            metadata = replace(metadata, variables=(), maze=None, marks=(), coordinates=None)
        if EnvChanges.ACTIONS in changes:
            metadata = replace(metadata, actions=(), action_order=())
        if EnvChanges.REWARDS in changes:
            success_rule = None if metadata.success_depends_on_reward else metadata.success_rule
            metadata = replace(
                metadata, max_return=None, success_rule=success_rule, reward_description=""
            )
        return metadata


def create_grid_maze(
    cells: NDArray[Any], start: Position | None, title: str, rules: str = "wumpus"
) -> Maze:
    """Create the maze that displays a grid environment. `cells` holds keys of `SYMBOLS`."""
    wall_below, wall_right = np.zeros((2, *cells.shape), bool)
    return Maze(
        cells.astype(np.uint8),
        wall_below,
        wall_right,
        start,
        source=title,
        dialect="gym",
        title=title,
        rules=rules,
    )


def create_grid_variables(row_count: int, column_count: int) -> tuple[Variable, ...]:
    """Create the variables `row` and `col`."""
    return Variable("row", 0, row_count - 1), Variable("col", 0, column_count - 1)
