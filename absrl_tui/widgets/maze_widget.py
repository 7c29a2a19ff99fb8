"""The widget for a grid world: one slice or tiled slices, with an overlay and a legend."""

import bisect
import math
from dataclasses import replace
from typing import NamedTuple, override

from absrl.abstractions.slice_labels import abbreviate_slice, format_slice_label
from absrl.abstractions.slices import Slice, Slices
from absrl.worlds.maze import Position
from absrl_tui.playback.run_snapshot import RunSnapshot
from absrl_tui.rendering.cell_buffer import BOLD, CellBuffer, Rect, Span, measure_width
from absrl_tui.rendering.glyphs import get_glyph_legend
from absrl_tui.rendering.layer import Layer, build_legend_entries, join_fitting_entries
from absrl_tui.rendering.maze import MazeContents, render_maze
from absrl_tui.rendering.projection import MazeProjection, compute_fit_zoom, get_next_zoom
from absrl_tui.rendering.rulers import render_rulers
from absrl_tui.view_state.state import ViewState
from absrl_tui.widgets.panel import BORDER_SIZE
from absrl_tui.widgets.world_widget import UNBOUNDED_SIZE, WorldWidget

MIN_TILE_WIDTH, MIN_TILE_HEIGHT = 12, 6
MAX_TILE_COUNT = 32
MAX_LARGE_TILE_COUNT = 4
"""With more tiles than this, rulers are omitted and the widget requests the full screen width."""
MIN_WIDTH_FOR_TILES_AND_SIDE_COLUMN = 180
MIN_RACE_WIDTH_FOR_RULERS = 50
MAX_WIDTH_FOR_NARROW_GAP = 100
HORIZONTAL_MARGIN = 5
"""The columns that the border and padding add to the maze's width."""
RECENTER_DISTANCE_PIXELS = 12


class MazeTile(NamedTuple):
    """One rendered slice. `rect` is relative to the widget's top left corner."""

    rect: Rect
    state_slice: Slice
    projection: MazeProjection


class MazeWidget(WorldWidget):
    """Renders a maze, and handles the cell cursor, zooming, panning and slice selection."""

    def __init__(self, run_index: int) -> None:
        super().__init__(run_index)
        self._tiles: list[MazeTile] = []
        self._slice_tabs: list[tuple[Rect, Slice]] = []
        self._center_cell: Position = (0, 0)

    def get_tiled_slices(self, view_state: ViewState) -> list[Slice]:
        """Return the slices to show side by side, or an empty list to show a single slice."""
        selectable_slices = self.get_slices(view_state).selectable_slices
        return (
            selectable_slices if view_state.show_all_slices and len(selectable_slices) > 1 else []
        )

    @override
    def needs_full_width(self, view_state: ViewState, screen_width: int) -> bool:
        return (
            len(self.get_tiled_slices(view_state)) > MAX_LARGE_TILE_COUNT
            and view_state.cursor_cell is None
            and screen_width < MIN_WIDTH_FOR_TILES_AND_SIDE_COLUMN
        )

    @override
    def get_max_width(self, view_state: ViewState, height: int) -> int:
        if view_state.zoom or self.get_tiled_slices(view_state):
            return UNBOUNDED_SIZE
        maze = self.get_slices(view_state).maze
        zoom = compute_fit_zoom(maze, UNBOUNDED_SIZE, max(height - BORDER_SIZE, 1))
        return round(maze.cells.shape[1] * zoom) + HORIZONTAL_MARGIN

    @override
    def get_max_height(self, view_state: ViewState, width: int) -> int:
        tile_count = max(len(self.get_tiled_slices(view_state)), 1)
        if view_state.zoom or tile_count > 2:
            return UNBOUNDED_SIZE
        maze = self.get_slices(view_state).maze
        gap = 2 if tile_count > 1 else 0
        tile_width = max((width - BORDER_SIZE) // tile_count - gap, 1)
        zoom = compute_fit_zoom(maze, tile_width, UNBOUNDED_SIZE)
        return math.ceil(maze.cells.shape[0] * zoom / 2) + BORDER_SIZE + tile_count

    @override
    def render(self, buffer: CellBuffer, view_state: ViewState) -> None:
        snapshot, theme = view_state.snapshots[self.run_index], view_state.theme
        slices = self.get_slices(view_state)
        overlay, layer = self.resolve_layer(view_state)
        visible_slice = view_state.get_visible_slice(snapshot)
        tiled_slices = self.get_tiled_slices(view_state)

        if tiled_slices:
            shows_all = len(tiled_slices) == len(slices.selectable_slices)
            suffixes = ["every subspace" if shows_all else "side by side"]
        else:
            run_label_width = (
                len(view_state.format_run_label(snapshot)) + 3 if view_state.is_race else 0
            )
            available_width = buffer.width - len(overlay.name) - 8 - run_label_width
            suffixes = [format_slice_label(slices.variables, visible_slice, available_width)]
        if layer is None and view_state.overlay_name is not None:
            suffixes.append("nothing yet")
        if view_state.zoom and not tiled_slices:
            suffixes.append(f"zoom {view_state.zoom:g}")
        suffix_spans = [Span(f" · {suffix}", theme.muted) for suffix in suffixes if suffix]
        interior = self.draw_run_border(buffer, view_state, overlay.name, *suffix_spans)

        layer = layer or Layer()
        trajectory = snapshot.trajectory.get("state") if snapshot.is_agent_visible else None
        if trajectory is not None and snapshot.manual_trajectory is not None and layer.paths:
            trajectory = trajectory[-1:]  # The layer's paths include the manual trajectory.
        contents = MazeContents(slices, visible_slice, layer, trajectory)
        self._tiles = []
        if tiled_slices:
            self._render_tiles(interior, view_state, contents)
        else:
            self._render_single_slice(interior, view_state, contents)
        is_wide_enough = not view_state.is_race or buffer.width >= MIN_RACE_WIDTH_FOR_RULERS
        if len(self._tiles) <= MAX_LARGE_TILE_COUNT and is_wide_enough:
            for rect, _, projection in self._tiles:
                is_bottom_row = rect.y == self._tiles[-1].rect.y
                render_rulers(buffer, rect.x, rect.y, projection, theme, show_columns=is_bottom_row)

        footer = buffer.get_region(1, buffer.height - 1, buffer.width - BORDER_SIZE, 1)
        active_slices = [visible_slice]
        if tiled_slices and visible_slice not in tiled_slices:
            active_slices = tiled_slices
        value_range = layer.compute_value_range(slices.get_states(active_slices[0]))
        legend = layer.build_legend(value_range, theme, footer.width, bool(tiled_slices))
        x = footer.write_spans(0, 0, *legend)
        if layer.glyphs is not None or layer.render_decorations is not None:
            glyph_legend = get_glyph_legend(
                snapshot.world_spec, interior.to_text(), has_ties=layer.render_decorations is None
            )
            entries = build_legend_entries(glyph_legend, theme)
            spans = join_fitting_entries(entries, footer.width - x, min_entry_count=0)
            x = footer.write_spans(x, 0, *spans)
        self._render_slice_tabs(footer, x + 1, buffer.height - 1, view_state, active_slices)

    def get_slices(self, view_state: ViewState) -> Slices:
        """Return the slices of this widget's run."""
        slices = view_state.snapshots[self.run_index].run.slices
        assert slices is not None
        return slices

    def _get_agent_cell(self, view_state: ViewState) -> Position:
        """Return the agent's cell, or that of state 0 if no trajectory is recorded here."""
        state = view_state.snapshots[self.run_index].state or 0
        row, column = self.get_slices(view_state).coordinates[state, :2].tolist()
        return row, column

    def _update_center(self, view_state: ViewState, snapshot: RunSnapshot) -> None:
        """Apply the user's center, or recenter on a distant agent. Each pan redraws every cell."""
        if view_state.center_cell is not None:
            self._center_cell = view_state.center_cell
        elif view_state.zoom and snapshot.state is not None and not view_state.is_fast_playback:
            row, column = self._get_agent_cell(view_state)
            distance = max(abs(row - self._center_cell[0]), abs(column - self._center_cell[1]))
            if distance * view_state.zoom > RECENTER_DISTANCE_PIXELS:
                self._center_cell = (row, column)

    def _render_single_slice(
        self, interior: CellBuffer, view_state: ViewState, contents: MazeContents
    ) -> None:
        self._update_center(view_state, view_state.snapshots[self.run_index])
        projection = render_maze(
            interior,
            contents.slices.maze,
            view_state.theme,
            contents,
            zoom=view_state.zoom,
            center=self._center_cell,
            cursor=view_state.cursor_cell,
        )
        if projection is not None:
            rect = Rect(1, 1, interior.width, interior.height)
            self._tiles = [MazeTile(rect, contents.visible_slice, projection)]

    def _render_tiles(
        self, interior: CellBuffer, view_state: ViewState, contents: MazeContents
    ) -> None:
        """Render the tiled slices, or if they do not fit, the page with the visible slice."""
        slices, theme, visible_slice = contents.slices, view_state.theme, contents.visible_slice
        min_width = max(MIN_TILE_WIDTH, len(abbreviate_slice(slices.variables, visible_slice)) + 3)
        capacity = (interior.width // min_width) * (interior.height // MIN_TILE_HEIGHT)
        tiled_slices = self.get_tiled_slices(view_state)
        tile_count = min(len(tiled_slices), max(capacity, 1), MAX_TILE_COUNT)
        first_index = 0
        if visible_slice in tiled_slices:
            first_index = tiled_slices.index(visible_slice) // tile_count * tile_count
        first_index = min(first_index, len(tiled_slices) - tile_count)
        if tile_count < len(tiled_slices):
            page_label = Span(f"{tile_count} of {len(tiled_slices):,}", theme.muted)
            interior.write_right_aligned(interior.height - 1, page_label, margin=1)
            interior = interior.get_region(0, 0, interior.width, interior.height - 1)

        maze_height, maze_width = slices.maze.cells.shape
        # A gap of one column would look like a wall.
        gap = 3 if interior.width > MAX_WIDTH_FOR_NARROW_GAP else 2

        def compute_tile_zoom(candidate_column_count: int) -> float:
            candidate_row_count = math.ceil(tile_count / candidate_column_count)
            return min(
                (interior.width // candidate_column_count - gap) / maze_width,
                2 * (interior.height // candidate_row_count - 1) / maze_height,
            )

        column_count = max(range(1, tile_count + 1), key=compute_tile_zoom)
        row_count = math.ceil(tile_count / column_count)
        width = interior.width // column_count
        fitted_height = math.ceil(compute_tile_zoom(column_count) * maze_height / 2) + 1
        height = min(interior.height // row_count, fitted_height)
        left = (interior.width - column_count * width + gap) // 2
        top = (interior.height - row_count * height) // 2
        agent_state = view_state.snapshots[self.run_index].state
        for index, tile_slice in enumerate(tiled_slices[first_index : first_index + tile_count]):
            row, column = divmod(index, column_count)
            rect = Rect(left + column * width, top + row * height + 1, width - gap, height - 1)
            is_active = tile_slice == visible_slice
            has_agent = agent_state is not None and slices.get_slice(agent_state) == tile_slice
            tile_contents = replace(
                contents,
                visible_slice=tile_slice,
                trajectory=contents.trajectory if has_agent else None,
                is_tile=True,
            )
            cursor = view_state.cursor_cell if is_active else None
            region = interior.get_region(*rect)
            if projection := render_maze(region, slices.maze, theme, tile_contents, cursor=cursor):
                widget_rect = rect._replace(x=rect.x + 1, y=rect.y + 1)
                self._tiles.append(MazeTile(widget_rect, tile_slice, projection))
                name = format_slice_label(slices.variables, tile_slice, rect.width)
                label = Span(name, theme.accent, BOLD) if is_active else Span(name, theme.muted)
                label_row = interior.get_region(rect.x, rect.y + projection.y - 1, rect.width, 1)
                label_row.write_centered(0, label)

    def _render_slice_tabs(
        self,
        footer: CellBuffer,
        min_x: int,
        y: int,
        view_state: ViewState,
        active_slices: list[Slice],
    ) -> None:
        """Render clickable labels of the slices around the first active one, right of `min_x`.

        `footer` is the widget's bottom border, and `y` is its row within the widget.
        """
        slices, theme = self.get_slices(view_state), view_state.theme
        selectable_slices = slices.selectable_slices
        self._slice_tabs = []
        tab_width = len(abbreviate_slice(slices.variables, active_slices[0])) + 1
        tab_count = min((footer.width - min_x - 2) // tab_width, len(selectable_slices))
        if len(selectable_slices) < 2 or tab_count < 1:
            return
        active_index = bisect.bisect_left(selectable_slices, active_slices[0])
        start = min(max(active_index - tab_count // 2, 0), len(selectable_slices) - tab_count)
        stop = start + tab_count
        x = footer.width - tab_count * tab_width - 2
        footer.write_spans(x, 0, Span(" " * (tab_count * tab_width + 1), theme.muted))
        footer.write_spans(x - 1, 0, Span("‹" * (start > 0), theme.muted))
        footer.write_spans(
            footer.width - 1, 0, Span("›" * (stop < len(selectable_slices)), theme.muted)
        )
        for tab_slice in selectable_slices[start:stop]:
            label = Span(abbreviate_slice(slices.variables, tab_slice), theme.muted)
            self._slice_tabs.append((Rect(x + 2, y, tab_width, 1), tab_slice))
            footer.write_spans(x + 1, 0, label)
            if tab_slice in active_slices:
                has_brackets = view_state.selected_slice is not None or theme.color_depth == "none"
                text = f"[{label.text}]" if has_brackets else f" {label.text} "
                footer.write_spans(x, 0, Span(text, theme.accent, BOLD))
            x += measure_width([label]) + 1

    @override
    def handle_arrow_key(self, view_state: ViewState, dx: int, dy: int) -> bool:
        """Create the cursor at the center or the agent, or move it by at least one pixel."""
        if view_state.cursor_cell is None:
            # In a race, the center may be a cell of a larger maze.
            row, column = view_state.center_cell or self._get_agent_cell(view_state)
        else:
            pixels_per_cell = self._tiles[0].projection.pixels_per_cell if self._tiles else 1.0
            stride = max(round(1 / pixels_per_cell), 1)
            row, column = (
                view_state.cursor_cell[0] + dy * stride,
                view_state.cursor_cell[1] + dx * stride,
            )
        cursor = view_state.cursor_cell = self._clamp_cell(view_state, row, column)
        if view_state.zoom:
            is_visible = any(tile.projection.is_cell_visible(*cursor) for tile in self._tiles)
            view_state.center_cell = self._center_cell if is_visible else cursor
        return True

    @override
    def handle_click(self, view_state: ViewState, x: int, y: int) -> None:
        for rect, tab_slice in self._slice_tabs:
            if rect.contains_point(x, y):
                view_state.selected_slice = (
                    None if view_state.selected_slice == tab_slice else tab_slice
                )
        for rect, tile_slice, projection in self._tiles:
            if cell := projection.find_cell(x - rect.x, y - rect.y):
                view_state.cursor_cell = cell
                view_state.center_cell = self._center_cell if view_state.zoom else None
                if len(self._tiles) > 1:
                    view_state.selected_slice = tile_slice

    @override
    def handle_drag(self, view_state: ViewState, x: int, y: int, dx: int, dy: int) -> None:
        self.pan_view(view_state, -dx, -2 * dy)  # A terminal row is two pixels high.

    @override
    def handle_scroll(self, view_state: ViewState, x: int, y: int, direction: int) -> None:
        self.change_zoom(view_state, -direction, self.find_cell(x, y))

    def find_cell(self, x: int, y: int) -> Position | None:
        """Return the maze cell that is drawn at widget position (x, y), if any."""
        cells = (
            projection.find_cell(x - rect.x, y - rect.y) for rect, _, projection in self._tiles
        )
        return next(filter(None, cells), None)

    def pan_view(self, view_state: ViewState, dx: int, dy: int) -> None:
        """Move the center of a zoomed maze by (dx, dy) pixels, rounded up to whole cells."""
        if not (zoom := view_state.zoom) or not self._tiles:
            return
        rect, _, projection = self._tiles[0]
        row_delta, column_delta = (
            math.copysign(math.ceil(abs(pixels) / zoom), pixels) for pixels in (dy, dx)
        )
        row, column = view_state.center_cell or self._center_cell
        row_count, column_count = projection.maze.cells.shape
        # Clamp to where the maze's edge meets the border, so that reversing has immediate effect.
        row_margin, column_margin = rect.height / zoom - 1, rect.width / 2 / zoom - 1
        row = round(min(max(row, row_margin), row_count - row_margin) + row_delta)
        column = round(min(max(column, column_margin), column_count - column_margin) + column_delta)
        view_state.center_cell = self._clamp_cell(view_state, row, column)

    def change_zoom(
        self, view_state: ViewState, direction: int, center: Position | None = None
    ) -> None:
        """Zoom one level in (1) or out (-1), around `center` or else the cursor."""
        if not self._tiles:
            return
        rect = self._tiles[0].rect
        fit_zoom = compute_fit_zoom(self.get_slices(view_state).maze, rect.width, rect.height)
        if view_state.zoom is None:
            self._center_cell = self._get_agent_cell(view_state)
        view_state.zoom = get_next_zoom(view_state.zoom, direction, fit_zoom)
        view_state.show_all_slices = False
        center = center or view_state.cursor_cell or view_state.center_cell
        view_state.center_cell = center if view_state.zoom else None

    def _clamp_cell(self, view_state: ViewState, row: int, column: int) -> Position:
        row_count, column_count = self.get_slices(view_state).maze.cells.shape
        return min(max(row, 0), row_count - 1), min(max(column, 0), column_count - 1)
