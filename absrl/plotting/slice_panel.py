"""Drawing of one slice of a world: values or regions, overlaid with walls, marks and a route."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps, patheffects
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, to_rgba
from numpy.typing import NDArray

from absrl.abstractions.layer import Layer, StatePath
from absrl.abstractions.slices import Slice
from absrl.plotting.slice_layout import SliceLayout
from absrl.plotting.style import truncate_label
from absrl.worlds.maze import DEPOT, FLOOR, GOAL, PIT, TRAP, WALL, Maze

WALL_COLOR = "#202020"
FLOOR_COLOR = "#F3F1EC"
UNREACHABLE_COLOR = "#C9C7C2"
REGION_BORDER_COLOR = "#101010"
HAZARD_COLOR = "#FF2E9A"
ROUTE_COLOR = "#FF7A1A"
MARK_COLORS = {"S": "#FFFFFF", "G": "#7CE38B", "F": "#FFD43B", "P": "#FFD43B"}
DEFAULT_MARK_COLOR = "#A5D8FF"
VALUE_COLORMAP = ListedColormap(colormaps["viridis"](np.arange(24, 256)))
"""Viridis without its darkest colors, which resemble walls."""
REGION_COLORS = colormaps["Set3"](np.delete(np.arange(12), 8))
"""Set3 without its gray, which means that a cell has no region."""

COLOR_LEVELS = np.linspace(0, 1, 65)
"""The positions in the colormap at which a `ColorScale` stores a value."""
LEVELS_PER_TICK = 16
MAX_LETTER_MARK_COUNT = 60
"""A slice with more marks than this shows them as dots."""
MAX_BOLD_PATH_RATIO = 12
"""A path that is longer than this multiple of the slice's width plus height is drawn faintly."""
MAX_FULL_LINE_WIDTH_SIDE = 120
"""In a maze with a longer side than this, lines are proportionally thinner."""
MAX_VECTOR_MARKER_COUNT = 5000


@dataclass(frozen=True)
class ColorScale:
    """A piecewise linear mapping from values to `VALUE_COLORMAP`."""

    values: NDArray[np.float64]
    """The value at each of `COLOR_LEVELS`, in nondecreasing order."""

    @classmethod
    def from_ranks(cls, image: NDArray[np.float64]) -> ColorScale:
        """Give equal areas equal parts of the colormap, clipping the extreme 1% at each end.

        A flag or a trap changes a value as much as thousands of steps do, so a linear scale would
        show the gradient that guides the agent as a single color.
        """
        finite = image[np.isfinite(image)]
        quantiles = 0.01 + 0.98 * COLOR_LEVELS
        return cls(np.quantile(finite if finite.size else [0.0], quantiles, method="nearest"))

    @classmethod
    def from_zero(cls, image: NDArray[np.float64]) -> ColorScale:
        """Create a linear scale for counts, whose small differences ranks would exaggerate.

        It ends at the 99th percentile, rounded up so that the colorbar's ticks are integers.
        """
        return cls(COLOR_LEVELS * 4 * max(1, np.ceil(np.nanquantile(image, 0.99) / 4)))

    def map_to_colors(self, image: NDArray[np.float64]) -> NDArray[np.float64]:
        """Convert values to RGBA, with NaN transparent. Tied levels use their mean position."""
        values, tie_groups = np.unique(self.values, return_inverse=True)
        positions = np.bincount(tie_groups, COLOR_LEVELS) / np.bincount(tie_groups)
        return VALUE_COLORMAP(
            np.where(np.isnan(image), np.nan, np.interp(image, values, positions))
        )

    def add_colorbar(self, axes: Axes) -> None:
        bar_axes = axes.inset_axes((1.02, 0, 0.035, 1))
        colorbar = axes.figure.colorbar(ScalarMappable(cmap=VALUE_COLORMAP), cax=bar_axes)
        tick_values = self.values[::LEVELS_PER_TICK]
        is_coarse = np.ptp(tick_values) >= 20 or (tick_values == tick_values.round()).all()
        decimals = 0 if is_coarse else 2 if np.ptp(tick_values) >= 0.2 else 4
        labels = [f"{value:z,.{decimals}f}".replace("-", "−") for value in tick_values]
        colorbar.set_ticks(COLOR_LEVELS[::LEVELS_PER_TICK].tolist(), labels=labels, fontsize=6)
        bar_axes.tick_params(length=2, pad=1)
        bar_axes.spines["outline"].set_visible(False)


def make_route_layer(
    values: NDArray[Any], regions: NDArray[Any] | None, route: NDArray[Any] | None
) -> Layer:
    """Create a layer of per-state values and regions, with a route that is a sequence of states."""
    return Layer(values, regions=regions, paths=() if route is None else (StatePath(route),))


def is_colored_by_rank(layer: Layer) -> bool:
    """Return whether the layer has floating-point values. Integers are colored as counts."""
    return layer.values is not None and layer.values.dtype.kind == "f"


def draw_layer(axes: Axes, layout: SliceLayout, world_slice: Slice, layer: Layer) -> None:
    """Draw one slice of `layer`: its values with a colorbar, or else its categories."""
    colors = None
    if layer.values is not None:
        image = layout.slices.make_image(world_slice, layer.values)
        make_scale = ColorScale.from_ranks if is_colored_by_rank(layer) else ColorScale.from_zero
        scale = make_scale(image)
        colors = scale.map_to_colors(image)
        if np.isfinite(image).any():
            scale.add_colorbar(axes)
    elif layer.categories is not None:
        categories = np.append(layer.categories, -1)[layout.slices.get_state_grid(world_slice)]
        colors = np.where(categories[..., None] < 0, 0, REGION_COLORS[categories])
    path = layout.features[layer.paths[0].states] if layer.paths else None
    draw_slice(axes, layout, world_slice, colors, layer.regions, path)


def draw_slice(
    axes: Axes,
    layout: SliceLayout,
    world_slice: Slice,
    colors: NDArray[np.float64] | None = None,
    regions: NDArray[Any] | None = None,
    path: NDArray[Any] | None = None,
) -> None:
    """Draw one slice of the world with its walls, hazards and marks.

    Args:
        colors: An RGBA image of the slice. Transparent pixels show the floor.
        regions: The region of each state. The borders between regions are drawn.
        path: The variables of each state on a path, shape (length, variable_count).
    """
    maze = layout.world_spec.maze
    # A cell with an item is reachable, although it has no state until the item is collected.
    is_special_cell = False if maze is None else maze.cells != FLOOR
    is_reachable = (layout.slices.get_state_grid(world_slice) >= 0) | is_special_cell
    image = np.where(is_reachable[..., None], to_rgba(FLOOR_COLOR), to_rgba(UNREACHABLE_COLOR))
    if colors is not None:
        image = np.where(colors[..., 3:] > 0, colors, image)
    if maze is not None:
        image[maze.cells == WALL] = to_rgba(WALL_COLOR)
    aspect: Any = "equal" if maze else "auto"
    axes.imshow(image, extent=layout.extent, interpolation="none", aspect=aspect)
    axes.set_autoscale_on(False)
    axes.grid(False)
    axes.spines[:].set(visible=True, color=WALL_COLOR, linewidth=0.8)

    line_scale = min(1.0, MAX_FULL_LINE_WIDTH_SIDE / max(layout.slices.shape)) if maze else 1.0
    if regions is not None:
        region_image = layout.slices.make_image(world_slice, regions)
        below, right = (abs(np.diff(region_image, axis=axis)) > 0 for axis in (0, 1))
        _draw_edges(
            axes,
            layout,
            below,
            right,
            color=REGION_BORDER_COLOR,
            linewidth=0.4 * line_scale,
            alpha=0.8,
        )
    if maze is None:
        names = [truncate_label(variable.name) for variable in layout.world_spec.variables]
        y_label = "" if layout.y_variable is None else names[layout.y_variable]
        axes.set(xlabel=names[layout.x_variable], ylabel=y_label)
        has_y_axis = layout.y_variable is not None
        axes.tick_params(left=has_y_axis, labelleft=has_y_axis)
    else:
        axes.set(xticks=[], yticks=[])
        below, right = maze.wall_below[:-1], maze.wall_right[:, :-1]
        _draw_edges(axes, layout, below, right, color=WALL_COLOR, linewidth=1.8 * line_scale)
        _draw_hazards(axes, layout, maze, line_scale)
    if path is not None:
        _draw_path(axes, layout, world_slice, path)
    if maze is not None:
        _draw_marks(axes, layout, world_slice, maze)


def _draw_edges(
    axes: Axes,
    layout: SliceLayout,
    below: NDArray[np.bool_],
    right: NDArray[np.bool_],
    **line_style: Any,
) -> None:
    """Draw edges between pixels as one line with gaps, merging adjacent edges into one segment.

    Args:
        below: Whether each pixel has an edge below it, shape (row_count - 1, column_count).
        right: Whether each pixel has an edge to its right, shape (row_count, column_count - 1).
    """
    left_x, right_x, bottom_y, top_y = layout.extent
    x_borders = np.linspace(left_x, right_x, below.shape[1] + 1)
    y_borders = np.linspace(top_y, bottom_y, right.shape[0] + 1)
    segments = []
    for edges, parallel, perpendicular, axis_order in (
        (below, x_borders, y_borders, 1),
        (right.T, y_borders, x_borders, -1),
    ):
        lines, endpoints = np.nonzero(np.diff(edges, axis=1, prepend=False, append=False))
        points = np.c_[parallel[endpoints], perpendicular[lines + 1]][:, ::axis_order]
        # A point of NaN after each pair of endpoints interrupts the line.
        padding = ((0, 0), (0, 1), (0, 0))
        segments.append(np.pad(points.reshape(-1, 2, 2), padding, constant_values=np.nan))
    axes.plot(*np.concatenate(segments).reshape(-1, 2).T, solid_capstyle="projecting", **line_style)


def _draw_hazards(axes: Axes, layout: SliceLayout, maze: Maze, line_scale: float) -> None:
    """Draw traps as outlined dots, and pits as crosses."""
    is_trap, is_pit = maze.cells == TRAP, maze.cells == PIT
    if is_trap.any():
        below, right = np.diff(is_trap, axis=0), np.diff(is_trap, axis=1)
        _draw_edges(axes, layout, below, right, color=HAZARD_COLOR, linewidth=1.2 * line_scale)
    if (is_trap | is_pit).any():
        cell_size = max(2, 150 / max(maze.cells.shape))  # In points, and large enough to see.
        for mask, marker, relative_size in ((is_trap, ".", 0.35), (is_pit, "x", 0.6)):
            rows, columns = np.nonzero(mask)
            axes.plot(
                columns,
                rows,
                marker,
                color=HAZARD_COLOR,
                rasterized=len(rows) > MAX_VECTOR_MARKER_COUNT,
                markersize=min(12, relative_size * cell_size),
                markeredgewidth=min(2, cell_size / 5),
            )


def _draw_path(axes: Axes, layout: SliceLayout, world_slice: Slice, path: NDArray[Any]) -> None:
    """Draw the steps of `path` that start in `world_slice`."""
    is_visible = (path[:, 2 : 2 + len(world_slice)] == world_slice).all(axis=1)
    is_visible[1:] |= is_visible[:-1].copy()
    x = np.where(is_visible, path[:, layout.x_variable], np.nan)
    y = np.zeros(len(x)) if layout.y_variable is None else path[:, layout.y_variable]
    if len(path) > MAX_BOLD_PATH_RATIO * sum(layout.slices.shape):
        axes.plot(x, y, color=ROUTE_COLOR, linewidth=0.5, alpha=0.6)  # It must not hide the map.
    else:
        outline = [patheffects.withStroke(linewidth=2.2, foreground="white")]
        axes.plot(x, y, color=ROUTE_COLOR, linewidth=1.1, path_effects=outline)


def _draw_marks(axes: Axes, layout: SliceLayout, world_slice: Slice, maze: Maze) -> None:
    """Draw the start, goals, depots and the items present in `world_slice` as circled letters."""
    symbols = dict.fromkeys(maze.find_positions(GOAL), "G")
    symbols |= dict.fromkeys(maze.find_positions(DEPOT), "D")
    if maze.start is not None:
        symbols[maze.start] = "S"
    slice_values = dict(enumerate(world_slice, 2))  # Variables 0 and 1 are the row and the column.
    for mark in layout.world_spec.marks:
        if slice_values.get(mark.variable, mark.value) == mark.value:
            symbols[mark.row, mark.col] = mark.symbol
    colors = [MARK_COLORS.get(symbol, DEFAULT_MARK_COLOR) for symbol in symbols.values()]
    if len(symbols) > MAX_LETTER_MARK_COUNT:
        rows, columns = np.array(list(symbols)).T
        axes.scatter(columns, rows, 4, colors)
        return
    for ((row, column), symbol), color in zip(symbols.items(), colors, strict=True):
        axes.text(
            column,
            row,
            truncate_label(symbol),
            bbox={"boxstyle": "circle,pad=0.18", "fc": color, "lw": 0.5},
            in_layout=False,
            fontsize=6,
            fontweight="bold",
            ha="center",
            va="center_baseline",
        )
