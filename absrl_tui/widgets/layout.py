"""The layout of panels. World widgets are placed first, then side panels by their drop order."""

import math
from collections.abc import Sequence

from absrl_tui.rendering.cell_buffer import Rect
from absrl_tui.view_state.state import FIRST_WORLD_WIDGET, ViewState
from absrl_tui.widgets.panel import Panel
from absrl_tui.widgets.world_widget import WorldWidget

MIN_WIDTH_FOR_SIDE_COLUMN = 64
MIN_SIDE_WIDTH, MAX_SIDE_WIDTH = 28, 76
MIN_HEIGHT_FOR_BOTTOM_ROW = 18
MIN_BOTTOM_ROW_HEIGHT, MAX_BOTTOM_ROW_HEIGHT = 6, 14
MIN_UNUSED_ROW_COUNT = 7
"""The number of rows that world widgets must leave unused for a bottom row to take them."""
MIN_BOTTOM_PANEL_WIDTH = 38
PREFERRED_ASPECT_RATIO = 2.4
"""Columns per row, for a panel in a grid."""
MIN_FLEX_GROW = 1e-9
"""Replaces a weight of 0, so that unused rows are distributed even if no panel grows."""

type Placement = tuple[Panel, Rect]
type HeightRequest = tuple[Panel, int]
"""A visible panel and its minimum height."""


def arrange_panels(
    bounds: Rect,
    view_state: ViewState,
    world_widgets: Sequence[WorldWidget],
    side_panels: Sequence[Panel],
) -> list[Placement]:
    """Divide `bounds` among the panels. Side panels that are empty or do not fit are omitted.

    A single world widget gets a side column. Races and narrow screens get a bottom row instead.
    """
    if view_state.is_maximized:
        panels = (*world_widgets, *side_panels)
        return [(panel, bounds) for panel in panels if panel.name == view_state.focused_panel_name][
            :1
        ]
    if view_state.focused_panel_name == FIRST_WORLD_WIDGET and world_widgets[0].needs_full_width(
        view_state, bounds.width
    ):
        return _place_above_bottom_row(bounds, 0, view_state, world_widgets, side_panels)
    if len(world_widgets) > 1 or bounds.width < MIN_WIDTH_FOR_SIDE_COLUMN:
        row_height = 0
        if bounds.height >= MIN_HEIGHT_FOR_BOTTOM_ROW:
            row_height = min(max(bounds.height // 3, MIN_BOTTOM_ROW_HEIGHT), MAX_BOTTOM_ROW_HEIGHT)
        return _place_above_bottom_row(bounds, row_height, view_state, world_widgets, side_panels)

    min_side_width = max(MIN_SIDE_WIDTH, bounds.width // 4)
    unused_width = bounds.width - world_widgets[0].get_max_width(view_state, bounds.height)
    side_width = min(max(unused_width, min_side_width), MAX_SIDE_WIDTH, bounds.width // 2)
    main_rect = bounds._replace(width=bounds.width - side_width)
    side_rect = bounds._replace(x=bounds.x + main_rect.width, width=side_width)
    row_panels = [panel for panel in side_panels if panel.fits_bottom_row]
    placements = _place_above_bottom_row(main_rect, 0, view_state, world_widgets, row_panels)
    column_panels = [
        panel for panel in side_panels if all(panel is not placed for placed, _ in placements)
    ]
    if len(placements) > 1 and not _collect_height_requests(column_panels, view_state, side_width):
        # The bottom row would leave the side column empty.
        placements, column_panels = _place_in_grid(main_rect, world_widgets), list(side_panels)
    requests = _collect_height_requests(column_panels, view_state, side_width)
    return [*placements, *_place_in_column(side_rect, view_state, requests)]


def _place_above_bottom_row(
    bounds: Rect,
    min_row_height: int,
    view_state: ViewState,
    world_widgets: Sequence[WorldWidget],
    row_panels: Sequence[Panel],
) -> list[Placement]:
    """Place the world widgets in a grid, above a row that gets the height they cannot fill."""
    grid_bounds = bounds._replace(height=bounds.height - min_row_height)
    rects = [rect for _, rect in _place_in_grid(grid_bounds, world_widgets)]
    widget_height = max(
        widget.get_max_height(view_state, rect.width)
        for widget, rect in zip(world_widgets, rects, strict=True)
    )
    unused_height = bounds.height - widget_height * len({rect.y for rect in rects})
    requests = _collect_height_requests(row_panels, view_state, bounds.width)
    row_height = min_row_height
    if requests and unused_height >= MIN_UNUSED_ROW_COUNT:
        row_height = max(row_height, unused_height)
    main_rect = bounds._replace(height=bounds.height - row_height)
    placements = _place_in_grid(main_rect, world_widgets, len({rect.x for rect in rects}))
    if row_height:
        row_rect = bounds._replace(y=bounds.y + main_rect.height, height=row_height)
        placements += _place_in_row(row_rect, view_state, requests)
    return placements


def _collect_height_requests(
    panels: Sequence[Panel], view_state: ViewState, width: int
) -> list[HeightRequest]:
    """Set each panel's width, and return the non-empty panels with their minimum heights."""
    for panel in panels:
        panel.width = width
    return [(panel, height) for panel in panels if (height := panel.get_min_height(view_state))]


def _sort_by_priority(view_state: ViewState, requests: list[HeightRequest]) -> list[HeightRequest]:
    """Sort the focused panel first, and the others by ascending drop order."""

    def get_sort_key(request: HeightRequest) -> tuple[bool, int]:
        panel, _ = request
        return panel.name != view_state.focused_panel_name, panel.drop_order

    return sorted(requests, key=get_sort_key)


def _place_in_column(
    bounds: Rect, view_state: ViewState, requests: list[HeightRequest]
) -> list[Placement]:
    """Stack panels, allocating reserved heights, then minimum heights, then the remaining rows."""
    heights = {
        panel.name: height
        for panel, _ in requests
        if (height := panel.get_reserved_height(view_state))
    }
    if sum(heights.values()) > bounds.height:
        heights = {}
    free_height = bounds.height - sum(heights.values())
    for index, (panel, min_height) in enumerate(_sort_by_priority(view_state, requests)):
        missing_height = max(min_height - heights.get(panel.name, 0), 0)
        accepts_less = panel.name in heights or (free_height and index == 0)
        if missing_height <= free_height or accepts_less:
            granted_height = min(missing_height, free_height)
            heights[panel.name] = heights.get(panel.name, 0) + granted_height
            free_height -= granted_height

    panels = [panel for panel, _ in requests if panel.name in heights]
    weights = [panel.flex_grow or MIN_FLEX_GROW for panel in panels]
    placements, y = [], bounds.y
    for index, panel in enumerate(panels):
        extra_height = round(free_height * weights[index] / sum(weights[index:]))
        height = heights[panel.name] + extra_height
        placements.append((panel, bounds._replace(y=y, height=height)))
        free_height -= extra_height
        y += height
    return placements


def _place_in_row(
    bounds: Rect, view_state: ViewState, requests: list[HeightRequest]
) -> list[Placement]:
    """Place as many of the highest-priority panels as fit side by side, in their original order."""
    max_count = max(bounds.width // MIN_BOTTOM_PANEL_WIDTH, 1)
    names = [panel.name for panel, _ in _sort_by_priority(view_state, requests)[:max_count]]
    return _place_in_grid(
        bounds, [panel for panel, _ in requests if panel.name in names], len(names)
    )


def _place_in_grid(bounds: Rect, panels: Sequence[Panel], column_count: int = 0) -> list[Placement]:
    """Tile `bounds` in row-major order. A `column_count` of 0 maximizes the usable tile size."""
    if not panels:
        return []

    def compute_usable_width(candidate_count: int) -> float:
        height_limit = (
            PREFERRED_ASPECT_RATIO * bounds.height / math.ceil(len(panels) / candidate_count)
        )
        return min(bounds.width / candidate_count, height_limit)

    column_count = column_count or max(range(1, len(panels) + 1), key=compute_usable_width)
    row_count = math.ceil(len(panels) / column_count)
    x_edges = [bounds.x + bounds.width * index // column_count for index in range(column_count + 1)]
    y_edges = [bounds.y + bounds.height * index // row_count for index in range(row_count + 1)]
    placements = []
    for index, panel in enumerate(panels):
        row, column = divmod(index, column_count)
        x, y = x_edges[column], y_edges[row]
        placements.append((panel, Rect(x, y, x_edges[column + 1] - x, y_edges[row + 1] - y)))
    return placements
