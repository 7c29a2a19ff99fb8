"""The mapping between pixels and an axis-aligned plane through the state space."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from absrl.worlds.base import Variable

type Point = tuple[float, ...]
"""A value for each state variable."""

MAX_UNWRAPPED_VALUES = 12


def get_variable_extent(variable: Variable) -> float:
    """Return the length of a variable's range, or its number of integer values; never 0."""
    return variable.high - variable.low + variable.integer or 1.0


def format_variable_value(variable: Variable, value: float) -> str:
    """Return the label of `value` if `variable` has labels, and otherwise the number."""
    if variable.labels:
        return variable.labels[int(value - variable.low)]
    return (f"{int(value)}" if variable.integer else f"{value:.3g}").replace("-", "−")


@dataclass(frozen=True)
class PlaneProjection:
    """A plane through the state space, drawn in `width` × `height` pixels.

    If the only variable is an integer, its values are wrapped into rows.
    """

    variables: tuple[Variable, ...]
    axes: tuple[int, int]
    """The indices of the x and the y variable."""
    anchor_point: Point
    """A point on the plane, which fixes the other variables."""
    width: int
    height: int
    is_y_downward: bool = False

    @property
    def wrapped_shape(self) -> tuple[int, int] | None:
        """The (rows, columns) into which a single integer variable is wrapped, or None."""
        if len(self.variables) > 1 or not self.variables[0].integer:
            return None
        value_count = int(get_variable_extent(self.variables[0]))
        is_single_row = value_count <= MAX_UNWRAPPED_VALUES
        column_count = value_count if is_single_row else math.ceil(math.sqrt(value_count))
        return math.ceil(value_count / column_count), column_count

    def compute_pixel_points(self) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """Return the point at each pixel's center, and a mask of the pixels that have one.

        The shapes are (height, width, variable_count) and (height, width).
        """
        y, x = np.indices((self.height, self.width)) + 0.5
        y_fraction, x_fraction = y / self.height, x / self.width
        points = np.tile(np.array(self.anchor_point, np.float64), (self.height, self.width, 1))
        if self.wrapped_shape:
            variable, (row_count, column_count) = self.variables[0], self.wrapped_shape
            rows, columns = np.floor(y_fraction * row_count), np.floor(x_fraction * column_count)
            offsets = rows * column_count + columns
            points[..., 0] = np.minimum(variable.low + offsets, variable.high)
            return points, offsets < get_variable_extent(variable)
        # The x axis is assigned last, because a single variable is both axes.
        for axis, fraction in (
            (self.axes[1], y_fraction if self.is_y_downward else 1 - y_fraction),
            (self.axes[0], x_fraction),
        ):
            variable = self.variables[axis]
            values = variable.low + fraction * get_variable_extent(variable)
            points[..., axis] = np.floor(values) if variable.integer else values
        return points, np.ones(y.shape, bool)

    def project_points(self, points: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Return the pixel x and y of the orthogonal projection of each row of `points`."""
        if self.wrapped_shape:
            row_count, column_count = self.wrapped_shape
            rows, columns = np.divmod(points[:, 0] - self.variables[0].low, column_count)
            x_fraction, y_fraction = (columns + 0.5) / column_count, (rows + 0.5) / row_count
        else:
            x_fraction, y_fraction = (self._normalize_values(points, axis) for axis in self.axes)
            if len(self.variables) == 1:
                y_fraction = np.full(len(y_fraction), 0.5)
            elif not self.is_y_downward:
                y_fraction = 1 - y_fraction
        return (
            np.clip(x_fraction * self.width, 0, self.width - 1).astype(np.intp),
            np.clip(y_fraction * self.height, 0, self.height - 1).astype(np.intp),
        )

    def _normalize_values(self, points: NDArray[Any], axis: int) -> NDArray[np.float64]:
        """Scale variable `axis` of `points` to [0, 1], with integers centered in their bins."""
        variable = self.variables[axis]
        offsets = points[:, axis] - variable.low + variable.integer / 2
        return offsets / get_variable_extent(variable)

    def move_point(self, point: Point, dx: int, dy: int, pixels_per_row: int) -> Point:
        """Return `point` moved right by `dx` and down by `dy` characters, within the bounds.

        An integer variable moves by at least one value for each character.
        """
        # Each move is (variable index, signed distance, length of the axis in characters).
        moves = [(self.axes[0], dx, float(self.width))]
        if self.wrapped_shape:
            moves = [(0, dx + dy * self.wrapped_shape[1], math.inf)]
        elif len(self.variables) > 1:
            signed_dy = dy if self.is_y_downward else -dy
            moves.append((self.axes[1], signed_dy, self.height / pixels_per_row))
        values = list(point)
        for axis, distance, axis_length in moves:
            variable = self.variables[axis]
            stride = get_variable_extent(variable) / axis_length
            values[axis] += distance * (max(round(stride), 1) if variable.integer else stride)
            values[axis] = min(max(values[axis], variable.low), variable.high)
        return tuple(values)
