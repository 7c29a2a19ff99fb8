"""Figures with a grid of panels that each show one slice of a world, and their CSV rows."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from absrl.abstractions.layer import Layer
from absrl.abstractions.slices import Slice
from absrl.experiments.csv_format import Row
from absrl.plotting.slice_layout import SliceLayout
from absrl.plotting.slice_panel import draw_layer, is_colored_by_rank
from absrl.plotting.style import create_figure, truncate_label
from absrl.worlds.maze import PIT, TRAP

RANK_COLORING_NOTE = "Values are coloured by rank within each panel."
HAZARD_NOTES = {TRAP: "Pink dots are traps.", PIT: "Pink crosses are pits."}
MAX_SINGLE_ROW_PANEL_COUNT = 3
PANEL_WIDTHS_BY_COLUMN_COUNT = {1: 4.6, 2: 3.5}
DEFAULT_PANEL_WIDTH = 2.4


def build_layer_rows(
    layout: SliceLayout, world_slices: Sequence[Slice], panel_name: str, layer: Layer
) -> list[Row]:
    """Return a CSV row for each state in `world_slices`, with its variables, region and value."""
    states = np.concatenate([layout.slices.get_states(world_slice) for world_slice in world_slices])
    variable_names = [variable.name for variable in layout.world_spec.variables]
    columns = dict(zip(variable_names, layout.features[states].T.tolist(), strict=True))
    for name, array in (("abstract_state", layer.regions), ("value", layer.values)):
        columns[name] = [None] * len(states) if array is None else array[states].tolist()
    return [
        {"panel": panel_name, **dict(zip(columns, cells, strict=True))}
        for cells in zip(*columns.values(), strict=True)
    ]


def draw_all_slices(
    layout: SliceLayout,
    title: str,
    layer: Layer,
    route_name: str = "final greedy",
    route_suffix: str = "",
) -> Figure:
    """Draw `layer` on each visible slice. The note says `the {route_name} route{route_suffix}`."""
    slip_remark = "" if layout.world_spec.deterministic else ", if nothing slips"
    notes = [
        RANK_COLORING_NOTE if is_colored_by_rank(layer) else "",
        "Blank: not visited." if layer.values is not None and np.isnan(layer.values).any() else "",
        f"Orange: the {route_name} route{route_suffix}{slip_remark}." if layer.paths else "",
        describe_hazard_markers(layout),
        f"{layout.omitted_count:,} more slices are not shown." if layout.omitted_count else "",
    ]
    note = " ".join(filter(None, notes))
    figure, panels = create_panel_grid(layout, len(layout.visible_slices), title, note)
    for axes, world_slice in zip(panels, layout.visible_slices, strict=True):
        axes.set_title(truncate_label(layout.format_title(world_slice)))
        draw_layer(axes, layout, world_slice, layer)
    return figure


def compute_grid_shape(
    layout: SliceLayout, panel_count: int, max_column_count: int = 4
) -> tuple[int, int, float, float]:
    """Return the grid's row count and column count, and its width and height in inches."""
    is_single_row = panel_count <= MAX_SINGLE_ROW_PANEL_COUNT
    row_count = 1 if is_single_row else math.ceil(panel_count / max_column_count)
    column_count = math.ceil(panel_count / row_count)
    max_panel_side = PANEL_WIDTHS_BY_COLUMN_COUNT.get(column_count, DEFAULT_PANEL_WIDTH)
    panel_width = max_panel_side / max(1, layout.aspect_ratio)
    margin = 0.3 if layout.world_spec.maze else 0.7  # Only a maze's panel has no axis labels.
    width = column_count * (panel_width + margin + 0.3)
    height = row_count * (panel_width * layout.aspect_ratio + margin)
    return row_count, column_count, width, height


def create_panel_grid(
    layout: SliceLayout, panel_count: int, title: str, note: str, max_column_count: int = 4
) -> tuple[Figure, Sequence[Axes]]:
    """Create a figure with `panel_count` empty panels, which are returned in row-major order."""
    row_count, column_count, width, height = compute_grid_shape(
        layout, panel_count, max_column_count
    )
    figure = create_figure(width, height + 0.55, title, note)
    panels = [
        figure.add_subplot(row_count, column_count, index + 1) for index in range(panel_count)
    ]
    return figure, panels


def describe_hazard_markers(layout: SliceLayout) -> str:
    """Return a sentence for each kind of hazard in the maze, or an empty string."""
    maze = layout.world_spec.maze
    cells = maze.cells if maze else np.zeros(0)
    return " ".join(note for symbol, note in HAZARD_NOTES.items() if symbol in cells)
