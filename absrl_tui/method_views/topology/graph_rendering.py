"""Renders the AMDP over the maze: region numbers, edges and each region's best edge."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from absrl.abstractions.slices import Slice, Slices
from absrl.worlds.maze import FLOOR, GOAL, WALL, Position
from absrl_tui.method_views.topology.amdp_graph import TERMINAL_REGION, AmdpGraph
from absrl_tui.rendering.cell_buffer import (
    BACKGROUND,
    BOLD,
    FOREGROUND,
    GLYPH,
    REVERSE,
    STYLE,
    CellBuffer,
    Span,
)
from absrl_tui.rendering.chart import BRAILLE_BASE, BRAILLE_DOT_BITS
from absrl_tui.rendering.projection import MazeProjection
from absrl_tui.rendering.text import format_decimal
from absrl_tui.rendering.theme import BLACK, WHITE, Theme, get_contrast_color

ARROWS = "→↘↓↙←↖↑↗"
# The mean number of screen cells per region from which each detail is legible.
MIN_AREA_FOR_ARROWS = 4
MIN_AREA_FOR_NUMBERS = 22
MIN_AREA_FOR_EDGES = 40
MIN_AREA_FOR_VALUES = 70
ADJACENCY_OPACITY = 0.25
INACTIVE_EDGE_OPACITY = 0.55
INACTIVE_ARROW_OPACITY = 0.5
MIN_ROUNDED_VALUE = 100
# Added to the detour of a cell next to a wall, so that edges pass through the middle of a doorway.
WALL_DETOUR_PENALTY = 3


class GraphLayout:
    """The center cell of each region in one slice, and the paths between adjacent regions."""

    def __init__(self, graph: AmdpGraph, slices: Slices, visible_slice: Slice) -> None:
        self._graph, self._slices = graph, slices
        states = slices.get_states(visible_slice)
        states = states[graph.regions[states] >= 0]
        self.cells = slices.coordinates[states, :2]
        self.regions, region_indices = np.unique(graph.regions[states], return_inverse=True)
        sums = np.stack([np.bincount(region_indices, axis) for axis in self.cells.T], axis=1)
        centroids = sums / np.bincount(region_indices)[:, None]
        # Prefer unmarked cells: a number would be hidden by the start, a goal or a flag.
        is_marked = slices.maze.cells[tuple(self.cells.T)] != FLOOR
        is_marked |= (self.cells == slices.maze.start).all(axis=1)
        order = np.lexsort(
            (
                np.square(self.cells - centroids[region_indices]).sum(axis=1),
                is_marked,
                region_indices,
            )
        )
        self.centers = self.cells[order[np.diff(region_indices[order], prepend=-1) > 0]]
        self.center_by_region: dict[int, Position] = {
            region: (row, col)
            for region, (row, col) in zip(self.regions.tolist(), self.centers.tolist(), strict=True)
        }
        self._states = states
        self._marked_cells = [(mark.row, mark.col) for mark in slices.spec.marks]
        self._goals = [(row, col) for row, col in np.argwhere(slices.maze.cells == GOAL).tolist()]
        self.get_line = functools.cache(self._compute_line)

    @functools.cached_property
    def crossings(self) -> dict[int, dict[int, Position]]:
        """For each region and adjacent region, the border cell with the shortest detour."""
        regions = self._graph.regions
        neighbors = self._slices.neighbors[self._states]
        cell_indices, directions = np.nonzero((neighbors >= 0) & (regions[neighbors] >= 0))
        source_regions = regions[self._states[cell_indices]]
        target_regions = regions[neighbors[cell_indices, directions]]
        cell_indices, source_regions, target_regions = (
            column[source_regions != target_regions]
            for column in (cell_indices, source_regions, target_regions)
        )
        endpoints = self.centers[np.searchsorted(self.regions, [source_regions, target_regions])]
        detour = np.linalg.norm(endpoints - self.cells[cell_indices], axis=2).sum(axis=0)
        detour += WALL_DETOUR_PENALTY * (neighbors[cell_indices] < 0).any(axis=1)
        crossings: dict[int, dict[int, Position]] = {region: {} for region in self.center_by_region}
        rows = np.column_stack([source_regions, target_regions, self.cells[cell_indices]])
        # Assign in descending order of detour, so that the shortest one is written last.
        rows = rows[np.argsort(-detour)]
        for region, neighbor, row, col in rows.tolist():
            crossings[region][neighbor] = (row, col)
        return crossings

    def find_edge_path(self, source: int, target: int) -> list[Position]:
        """Find the polyline of maze cells along which an edge is drawn.

        An edge that passes through an adjacent region is drawn only as far as that region.
        """
        if target == source:
            return []
        if target not in self.crossings[source]:
            durations = self._graph.get_edge_durations(source)
            direct_duration, indirect_durations = durations[target], {}
            for neighbor in self.crossings[source]:
                leg_durations = (
                    durations.get(neighbor, direct_duration),
                    self._graph.get_edge_durations(neighbor).get(target, direct_duration),
                )
                if max(leg_durations) < direct_duration:
                    indirect_durations[neighbor] = sum(leg_durations)
            target = min(indirect_durations, key=indirect_durations.__getitem__, default=target)
        if target in self.crossings[source]:
            return self.get_line(source, target)
        if target in self.center_by_region:
            return [self.center_by_region[source], self.center_by_region[target]]
        # The edge ends the episode or leaves the slice, so draw it to the nearest goal or mark.
        exits = (self._goals if target == TERMINAL_REGION else self._marked_cells) or self._goals
        center = self.center_by_region[source]
        return [center, min(exits, key=lambda cell: math.dist(cell, center))] if exits else []

    def _compute_line(self, region: int, neighbor: int) -> list[Position]:
        """Compute the polyline between adjacent regions, via a crossing if a wall intervenes."""
        if region > neighbor:
            return self.get_line(neighbor, region)[::-1]
        start = self.center_by_region[region]
        end = self.center_by_region[neighbor]
        cells = np.linspace(start, end, 2 * math.ceil(math.dist(start, end)) + 1).round()
        is_clear = (self._slices.maze.cells[tuple(cells.astype(int).T)] != WALL).all()
        return [start, end] if is_clear else [start, self.crossings[region][neighbor], end]


get_graph_layout = functools.lru_cache(maxsize=32)(GraphLayout)


def render_graph(
    graph: AmdpGraph,
    frame_index: int,
    selected_region: int | None,
    slices: Slices,
    buffer: CellBuffer,
    projection: MazeProjection,
    visible_slice: Slice,
    theme: Theme,
) -> None:
    """Render the AMDP of one frame over a maze, in as much detail as the zoom allows.

    During value iteration, the best edges of the regions whose values just changed are highlighted.
    `selected_region` and its best target always show their numbers.
    """
    layout = get_graph_layout(graph, slices, visible_slice)
    visible_regions = layout.regions[projection.is_cell_visible(*layout.centers.T)].tolist()
    area_per_region = (
        np.count_nonzero(~projection.wall_mask)
        / projection.pixels_per_row
        / max(len(visible_regions), 1)
    )
    if area_per_region < MIN_AREA_FOR_ARROWS:
        return
    area = buffer.get_region(projection.x, projection.y, projection.width, projection.height)
    best_targets = graph.find_best_targets(frame_index)
    is_highlighted = graph.find_changed_regions(frame_index) | (
        frame_index in (-1, len(graph.sweep) - 1)
    )
    paths = {
        region: layout.find_edge_path(region, int(best_targets[region]))
        for region in visible_regions
    }
    if frame_index == 0 or (
        area_per_region >= MIN_AREA_FOR_EDGES
        and theme.supports_blending
        and not theme.uses_full_cells
    ):
        pairs = [
            (region, neighbor)
            for region in visible_regions
            for neighbor in layout.crossings[region]
            if region < neighbor
        ]
        _render_lines(
            area,
            projection,
            [layout.get_line(*pair) for pair in pairs],
            theme,
            ADJACENCY_OPACITY if frame_index else 1,
        )
    if area_per_region >= MIN_AREA_FOR_NUMBERS:
        for highlighted, opacity in ((False, INACTIVE_EDGE_OPACITY), (True, 1.0)):
            lines = [
                paths[region] for region in visible_regions if is_highlighted[region] == highlighted
            ]
            _render_lines(area, projection, lines, theme, opacity)
    backup = None if selected_region is None else graph.compute_backup(frame_index, selected_region)
    labeled_regions = {backup.edges[0].target, selected_region} if backup else {selected_region}
    for region in sorted(visible_regions, key=labeled_regions.__contains__):
        x, y = projection.get_screen_position(*layout.center_by_region[region])
        x, y = int(x) - projection.x, int(y) - projection.y
        number = (
            str(region)
            if area_per_region >= MIN_AREA_FOR_NUMBERS or region in labeled_regions
            else ""
        )
        arrow = _get_direction_arrow(paths[region])
        label = arrow + number if arrow in "↙←↖" else number + arrow
        color, background = (BLACK, theme.flag) if region == selected_region else (WHITE, BLACK)
        x = min(max(x - len(label) // 2, 0), area.width - len(label))
        if number:
            style = BOLD * bool(is_highlighted[region]) | REVERSE * (
                region == selected_region and theme.uses_full_cells
            )
            area.write_spans(x, y, Span(label, color, style, background))
        elif label := label or "●" * (frame_index == 0):
            color = int(get_contrast_color(background := area.cells[y, x, BACKGROUND]))
            opacity = 1.0 if is_highlighted[region] else INACTIVE_ARROW_OPACITY
            color = int(theme.blend_colors(background, color, opacity))
            area.write_spans(x, y, Span(label, color, BOLD))
        if area_per_region >= MIN_AREA_FOR_VALUES and np.isfinite(
            value := graph.values[frame_index, region]
        ):
            value = round(float(value)) if abs(value) > MIN_ROUNDED_VALUE else float(value)
            area.write_spans(x, y + 1, Span(format_decimal(value), theme.muted, 0, BLACK))


def _get_direction_arrow(path: Sequence[Position]) -> str:
    """Return the arrow for the direction of the first segment of `path`, or "" if it has none."""
    later_cells = [cell for cell in path if cell != path[0]]
    if not later_cells:
        return ""
    dy, dx = np.subtract(later_cells[0], path[0])
    return ARROWS[round(math.atan2(dy, dx) / (math.pi / 4)) % len(ARROWS)]


def _render_lines(
    area: CellBuffer,
    projection: MazeProjection,
    lines: Sequence[Sequence[Position]],
    theme: Theme,
    opacity: float,
) -> None:
    """Render polylines of maze cells as braille dots, 2 wide and 4 high in each screen cell.

    Screen cells that are half wall are skipped, because a dot would erase the wall.
    """
    segments = [segment for line in lines for segment in itertools.pairwise(line)]
    if not segments:
        return
    cells = np.array(segments)
    x, y = projection.get_screen_position(cells[..., 0], cells[..., 1])
    endpoints = np.stack([4 * (y - projection.y) + 1.5, 2 * (x - projection.x) + 0.5], axis=-1)
    sample_count = int(np.abs(np.diff(endpoints, axis=1)).max()) + 1
    dot_y, dot_x = (
        np.linspace(endpoints[:, 0], endpoints[:, 1], sample_count)
        .round()
        .astype(int)
        .reshape(-1, 2)
        .T
    )
    is_inside = (dot_y >= 0) & (dot_y < 4 * area.height) & (dot_x >= 0) & (dot_x < 2 * area.width)
    dot_y, dot_x = dot_y[is_inside], dot_x[is_inside]
    dot_bits = np.zeros((area.height, area.width), np.int32)
    np.bitwise_or.at(dot_bits, (dot_y // 4, dot_x // 2), BRAILLE_DOT_BITS[dot_y % 4, dot_x % 2])
    wall_rows = (
        projection.wall_mask,
        np.arange(0, len(projection.wall_mask), projection.pixels_per_row),
    )
    mask: NDArray[Any] = (dot_bits > 0) & ~(
        np.logical_or.reduceat(*wall_rows) ^ np.logical_and.reduceat(*wall_rows)
    )
    background = area.cells[mask, BACKGROUND]
    area.cells[mask, GLYPH] = ord(".") if theme.ascii_only else BRAILLE_BASE + dot_bits[mask]
    area.cells[mask, FOREGROUND] = theme.blend_colors(
        background, get_contrast_color(background), opacity
    )
    area.cells[mask, STYLE] = BOLD * (opacity == 1)
