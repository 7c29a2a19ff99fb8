"""Per-state data to draw on a world's map, independent of the renderer."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray


class StatePath(NamedTuple):
    """A polyline through `states`. `color` is the name of an entry in the renderer's palette."""

    states: NDArray[Any]
    color: str = "route"
    includes_other_slices: bool = True
    """Whether to draw the parts that lie in other slices too."""


@dataclass(frozen=True, eq=False)
class Layer:
    """A map overlay. Arrays are indexed by state, and `values` or `categories` sets the color."""

    values: NDArray[Any] | None = None
    """Values for a color scale. NaN leaves a cell uncolored."""
    categories: NDArray[Any] | None = None
    """Palette indices, such as from `assign_region_colors`. -1 leaves a cell uncolored."""
    regions: NDArray[Any] | None = None
    """Region labels. A border is drawn between neighbors whose labels differ."""
    paths: tuple[StatePath, ...] = ()
