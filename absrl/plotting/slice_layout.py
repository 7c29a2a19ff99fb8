"""Selection of the two-dimensional slices of a world that a figure shows, and of their axes."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from absrl.abstractions.slice_labels import format_slice_label
from absrl.abstractions.slices import Slice, Slices
from absrl.cat.tree import ROOT, Tree
from absrl.worlds.base import Variable, WorldSpec

MAX_SLICE_COUNT = 24
MAX_SIDE_PIXELS = 4000
"""The limit on the values of each drawn variable, in a finite world that has no maze."""
MAX_HIDDEN_COMBINATIONS = 1e12
"""The limit on the combinations of the other variables. Beyond it, a slice is uninformative."""
LATTICE_SIZE = 256
"""The number of sample points along each axis of a continuous world."""
MAX_TITLE_LENGTH = 40


@dataclass(frozen=True, eq=False)
class SliceLayout:
    """The slices of a world that get a panel each, and the variables on the panels' axes."""

    world_spec: WorldSpec
    slices: Slices
    features: NDArray[Any]
    """A row of variables for each state, or for each lattice point of a continuous world."""
    x_variable: int
    y_variable: int | None
    """None if the world has a single variable."""
    visible_slices: list[Slice]
    omitted_count: int = 0
    """The number of slices beyond `MAX_SLICE_COUNT`."""

    @property
    def extent(self) -> tuple[float, float, float, float]:
        """The left, right, bottom and top of a panel. In a finite world, y increases downward."""
        variables = self.world_spec.variables
        left, right = _get_axis_limits(variables[self.x_variable])
        low, high = -0.5, 0.5
        if self.y_variable is not None:
            low, high = _get_axis_limits(variables[self.y_variable])
        if self.world_spec.state_count is None:
            return left, right, low, high
        return left, right, high, low

    @property
    def aspect_ratio(self) -> float:
        """A panel's height divided by its width."""
        if self.world_spec.maze is None:
            return 0.2 if self.y_variable is None else 0.8
        row_count, column_count = self.world_spec.maze.cells.shape
        return float(np.clip(row_count / column_count, 0.2, 2))

    def format_title(self, world_slice: Slice) -> str:
        """Describe the values that `world_slice` gives the variables which are not drawn."""
        if self.world_spec.state_count is None and len(self.world_spec.variables) > 2:
            return "the other variables at mid-range"
        return format_slice_label(self.slices.variables, world_slice, MAX_TITLE_LENGTH)

    def find_route_slices(self, route: NDArray[Any] | None, max_count: int) -> list[Slice]:
        """Return the visible slices that `route` visits, in order, or else the first one."""
        route_slices = [
            world_slice
            for world_slice in _list_visited_slices(self.slices, route)
            if world_slice in self.visible_slices
        ]
        return route_slices[:max_count] or self.visible_slices[:1]


def make_slice_layout(
    world_spec: WorldSpec, route: NDArray[Any] | None = None, tree: Tree | None = None
) -> SliceLayout | None:
    """Lay out a world's slices, or return None if it cannot be drawn in two dimensions.

    Args:
        route: A sequence of states. Its slices take priority if not all can be shown.
        tree: Selects the axes of a continuous world, which cannot be drawn without it.
    """
    if world_spec.coordinates is None:
        return None if tree is None else _make_continuous_layout(world_spec, tree)
    value_counts = [variable.high - variable.low + 1 for variable in world_spec.variables]
    is_too_large = (
        max(value_counts[:2]) > MAX_SIDE_PIXELS
        or math.prod(map(float, value_counts[2:])) > MAX_HIDDEN_COMBINATIONS
    )
    if world_spec.maze is None and is_too_large:
        return None
    slices = Slices(world_spec)
    by_priority = list(
        dict.fromkeys(_list_visited_slices(slices, route) + slices.selectable_slices)
    )
    visible = sorted(by_priority[:MAX_SLICE_COUNT])
    x_variable, y_variable = (1, 0) if len(value_counts) > 1 else (0, None)
    omitted_count = max(0, len(slices.selectable_slices) - len(visible))
    return SliceLayout(
        world_spec, slices, world_spec.coordinates, x_variable, y_variable, visible, omitted_count
    )


def _list_visited_slices(slices: Slices, route: NDArray[Any] | None) -> list[Slice]:
    """Return the distinct slices in which `route` takes a step, in order."""
    return [] if route is None else list(dict.fromkeys(map(slices.get_slice, route[:-1])))


def _make_continuous_layout(world_spec: WorldSpec, tree: Tree) -> SliceLayout:
    """Sample the plane of the two variables that `tree` splits most, with the rest at mid-range."""
    split_nodes = [node for node in (ROOT, *tree.get_descendants(ROOT)) if tree.get_children(node)]
    variables = world_spec.variables
    split_counts = np.bincount(tree.nodes["variable"][split_nodes], minlength=len(variables))
    axis_variables = sorted(np.argsort(-split_counts, kind="stable")[:2].tolist())
    x_variable = axis_variables[0]
    y_variable = axis_variables[1] if len(axis_variables) > 1 else None

    row_count = 1 if y_variable is None else LATTICE_SIZE
    pixels = np.indices((row_count, LATTICE_SIZE), np.int32).reshape(2, -1).T
    low, high = np.array([_get_axis_limits(variable) for variable in variables]).T
    fractions = np.full((len(pixels), len(low)), 0.5)
    fractions[:, x_variable] = (pixels[:, 1] + 0.5) / LATTICE_SIZE
    if y_variable is not None:
        fractions[:, y_variable] = 1 - (pixels[:, 0] + 0.5) / LATTICE_SIZE
    features = low + fractions * (high - low)
    is_integer = [variable.integer for variable in variables]
    features[:, is_integer] = features[:, is_integer].round()

    pixel_variables = (Variable("row", 0, row_count - 1), Variable("col", 0, LATTICE_SIZE - 1))
    lattice = Slices(replace(world_spec, variables=pixel_variables, coordinates=pixels, maze=None))
    return SliceLayout(world_spec, lattice, features, x_variable, y_variable, lattice.all_slices)


def _get_axis_limits(variable: Variable) -> tuple[float, float]:
    """Return the variable's range, extended by half a cell on each side if it is an integer."""
    margin = 0.5 * variable.integer
    return variable.low - margin, variable.high + margin
