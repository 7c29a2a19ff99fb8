"""The widget for a world without a grid: a 2D cross-section of its state space."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, override

import numpy as np
from numpy.typing import NDArray

from absrl.record.events import VideoEvent
from absrl_tui.playback.run_snapshot import RunSnapshot
from absrl_tui.rendering.box_renderer import BoxRenderer
from absrl_tui.rendering.cell_buffer import BOLD, GLYPH, REVERSE, CellBuffer, Rect, Span
from absrl_tui.rendering.glyphs import get_glyph_legend
from absrl_tui.rendering.layer import (
    COLOR_FALLBACK_GLYPHS,
    Layer,
    build_legend_entries,
    join_fitting_entries,
)
from absrl_tui.rendering.maze import render_pixels
from absrl_tui.rendering.plane.arena import build_arena_legend, render_arena
from absrl_tui.rendering.plane.axes import Y_AXIS_WIDTH, render_axes
from absrl_tui.rendering.plane.point_layer import PointLayer
from absrl_tui.rendering.plane.projection import PlaneProjection, Point, format_variable_value
from absrl_tui.rendering.text import select_fitting_text
from absrl_tui.rendering.theme import WHITE
from absrl_tui.view_state.state import SLICE_HOLD_SECONDS, ViewState
from absrl_tui.widgets.panel import BORDER_SIZE
from absrl_tui.widgets.video import (
    VideoFrame,
    render_frame,
    render_frame_legend,
    select_video_frame,
)
from absrl_tui.widgets.world_widget import TITLE_MARGIN, UNBOUNDED_SIZE, WorldWidget

MIN_WIDTH_FOR_AXES, MIN_WIDTH_FOR_WORLD, MIN_WIDTH_FOR_SIDE_BY_SIDE = 20, 30, 70
MIN_HEIGHT_FOR_DECORATIONS = 6
"""The minimum height for showing the axes or the world next to the plane."""
MIN_HEIGHT_FOR_STACKING = 14
DIMMED_OPACITY = 0.35
# The trajectory fades through a few levels of opacity, from MIN_TRAJECTORY_OPACITY to almost 1.
MIN_TRAJECTORY_OPACITY, MAX_RECENCY_LEVEL, RECENCY_LEVELS_PER_OPACITY = 0.25, 4, 5.5

type RowLookup = Callable[[NDArray[Any]], NDArray[Any]]
"""Maps points, shape (point_count, variable_count), to rows of a layer's arrays or to -1."""


class RenderedPlane(NamedTuple):
    """The geometry of the last rendered plane. `rect` is relative to the widget."""

    projection: PlaneProjection
    rect: Rect
    pixels_per_row: int


@functools.lru_cache(maxsize=8)
def _map_pixels_to_rows(
    projection: PlaneProjection, find_rows: RowLookup | None, row_count: int, pixels_per_row: int
) -> tuple[Any, BoxRenderer]:
    """Return each pixel's layer row, or -1 if it has none below `row_count`, and their boxes."""
    points, is_valid = projection.compute_pixel_points()
    rows = np.full(is_valid.shape, -1)
    if find_rows is not None:
        found_rows = find_rows(points.reshape(-1, points.shape[-1])).reshape(is_valid.shape)
        rows = np.where(is_valid & (found_rows < row_count), found_rows, -1)
    return rows, BoxRenderer(rows, pixels_per_row)


class PlaneWidget(WorldWidget):
    """Plots two state variables, with the others fixed at the values of an anchor point.

    If the run has a video or the world has bodies, they are drawn next to the plane.
    """

    def __init__(self, run_index: int) -> None:
        super().__init__(run_index)
        self._rendered_plane: RenderedPlane | None = None
        self._last_anchor: tuple[Point, float] | None = None
        """The last anchor point, and the elapsed time at which it was set."""

    @override
    def get_max_width(self, view_state: ViewState, height: int) -> int:
        if self._should_show_only_grid(view_state):
            return 2 * height
        return UNBOUNDED_SIZE if self._can_draw_world(view_state) else 2 * height + 10

    @override
    def get_max_height(self, view_state: ViewState, width: int) -> int:
        is_side_by_side = (
            self._can_draw_world(view_state)
            and not self._should_show_only_grid(view_state)
            and width >= MIN_WIDTH_FOR_SIDE_BY_SIDE
        )
        return (width - Y_AXIS_WIDTH - 5) // 4 + 4 if is_side_by_side else UNBOUNDED_SIZE

    def _can_draw_world(self, view_state: ViewState) -> bool:
        """Return whether the world has bodies or the run has a video."""
        snapshot = view_state.snapshots[self.run_index]
        return bool(snapshot.world_spec.bodies or snapshot.reader.get_event_headers(VideoEvent))

    def _should_show_only_grid(self, view_state: ViewState) -> bool:
        """Return whether the video is of a MiniGrid, and the user selected no axes or overlay."""
        frame = select_video_frame(view_state, view_state.snapshots[self.run_index])
        is_plane_requested = (
            view_state.plane_axes is not None or view_state.overlay_name is not None
        )
        return frame is not None and frame.video.symbols.size > 0 and not is_plane_requested

    def get_default_axes(self, snapshot: RunSnapshot) -> tuple[int, int]:
        """Return the indices of the variables to plot on x and y if the user has selected none."""
        # The first body is the agent. The second one's position relative to it is plotted.
        if other_bodies := snapshot.world_spec.bodies[1:]:
            return other_bodies[0].x[-1], other_bodies[0].y[-1]
        return 0, min(1, len(snapshot.world_spec.variables) - 1)

    @override
    def render(self, buffer: CellBuffer, view_state: ViewState) -> None:
        snapshot, theme = view_state.snapshots[self.run_index], view_state.theme
        spec, frame = snapshot.world_spec, select_video_frame(view_state, snapshot)
        self._rendered_plane = None
        if frame is not None and self._should_show_only_grid(view_state):
            title = select_fitting_text(buffer.width - TITLE_MARGIN, *frame.titles)
            interior = self.draw_run_border(buffer, view_state, title)
            render_frame(interior, frame, view_state)
            footer = buffer.get_region(1, buffer.height - 1, interior.width, 1)
            render_frame_legend(footer, frame, view_state, snapshot)
            return

        overlay, optional_layer = self.resolve_layer(view_state)
        layer = optional_layer or Layer()
        axes, anchor = self._select_axes(view_state, layer), self._select_anchor(view_state, layer)
        suffixes = []
        if optional_layer is None and view_state.overlay_name is not None:
            suffixes.append(Span(" · nothing yet", theme.muted))
        if len(spec.variables) > 2:
            anchor_name = self._describe_anchor(view_state, layer)
            suffixes.append(Span(f" · slice through the {anchor_name}", theme.muted))
        interior = self.draw_run_border(buffer, view_state, overlay.name, *suffixes)

        bounds = Rect(0, 0, interior.width, interior.height)
        is_large_enough = (
            bounds.width >= MIN_WIDTH_FOR_WORLD and bounds.height >= MIN_HEIGHT_FOR_DECORATIONS
        )
        if (spec.bodies or frame) and is_large_enough:
            bounds = self._render_world(interior, view_state, frame)
        has_axes = (
            bounds.width >= MIN_WIDTH_FOR_AXES and bounds.height >= MIN_HEIGHT_FOR_DECORATIONS
        )
        plot_rect = bounds
        if has_axes:
            plot_width = bounds.width - Y_AXIS_WIDTH - 1
            plot_rect = Rect(bounds.x + Y_AXIS_WIDTH, bounds.y + 1, plot_width, bounds.height - 2)
        if plot_rect.width < 1 or plot_rect.height < 1:
            return
        # The plotted variables are zeroed, so that motion along them keeps the pixel cache valid.
        fixed_values = tuple(0.0 if index in axes else value for index, value in enumerate(anchor))
        pixel_height = plot_rect.height * theme.pixels_per_row
        projection = PlaneProjection(
            spec.variables, axes, fixed_values, plot_rect.width, pixel_height, bool(spec.bodies)
        )
        widget_rect = plot_rect._replace(x=plot_rect.x + 1, y=plot_rect.y + 1)
        self._rendered_plane = RenderedPlane(projection, widget_rect, theme.pixels_per_row)
        plot = interior.get_region(*plot_rect)
        value_range = self._render_plane(plot, projection, layer, view_state)
        if has_axes:
            render_axes(interior.get_region(*bounds), projection, theme)

        footer = buffer.get_region(1, buffer.height - 1, buffer.width - BORDER_SIZE, 1)
        x = footer.write_spans(0, 0, *layer.build_legend(value_range, theme, footer.width))
        entries = build_arena_legend(spec, theme)
        if layer.glyphs is not None:
            has_ties = not isinstance(layer, PointLayer)
            glyph_legend = get_glyph_legend(spec, plot.to_text(), has_ties=has_ties)
            entries = build_legend_entries(glyph_legend, theme) + entries
        spans = join_fitting_entries(entries, footer.width - x, min_entry_count=0)
        x = footer.write_spans(x, 0, *spans)
        fixed_labels = [
            f"{variable.name} {format_variable_value(variable, anchor[index])}"
            for index, variable in enumerate(spec.variables)
            if index not in axes
        ]
        if fixed_labels and not spec.bodies:
            remainder = footer.get_region(x + 1, 0, footer.width - x - 2, 1)
            remainder.write_right_aligned(0, Span(f" {' · '.join(fixed_labels)} ", theme.muted))

    def _select_axes(self, view_state: ViewState, layer: Layer) -> tuple[int, int]:
        """Return the user's axes if they are valid, or default axes with the layer's variable."""
        snapshot = view_state.snapshots[self.run_index]
        if view_state.plane_axes is not None and max(view_state.plane_axes) < len(
            snapshot.world_spec.variables
        ):
            return view_state.plane_axes
        x_variable, y_variable = self.get_default_axes(snapshot)
        focus_variable = layer.focus_variable if isinstance(layer, PointLayer) else None
        if focus_variable is None or focus_variable == x_variable:
            return x_variable, y_variable
        return x_variable, int(focus_variable)

    def _select_anchor(self, view_state: ViewState, layer: Layer) -> Point:
        """Return the point that the plane passes through: the cursor, the agent or the center.

        Coordinates outside the layer's focus box are replaced by the center of that box.
        """
        snapshot = view_state.snapshots[self.run_index]
        variables = snapshot.world_spec.variables
        point = view_state.get_inspected_point(snapshot)
        is_throttled = (
            view_state.cursor_point is None
            and view_state.is_fast_playback
            and snapshot.keyframe is None
        )
        if is_throttled and self._last_anchor:
            # A plane that followed every step of fast playback would flicker.
            last_point, change_time = self._last_anchor
            if point is None or view_state.elapsed_seconds < change_time + SLICE_HOLD_SECONDS:
                point = last_point
        if point is None:
            midpoints = ((variable.low + variable.high) / 2 for variable in variables)
            point = tuple(
                midpoint // 1 if variable.integer else midpoint
                for midpoint, variable in zip(midpoints, variables, strict=True)
            )
        if self._last_anchor is None or self._last_anchor[0] != point:
            self._last_anchor = (point, view_state.elapsed_seconds)
        if isinstance(layer, PointLayer) and layer.focus_box is not None:
            low, high = layer.focus_box
            is_integer = [variable.integer for variable in variables]
            box_center = np.where(is_integer, (low + high) // 2, (low + high) / 2)
            point = tuple(np.where((low <= point) & (point < high), point, box_center).tolist())
        return point

    def _describe_anchor(self, view_state: ViewState, layer: Layer) -> str:
        """Return the name of the anchor point's source, for the title."""
        snapshot = view_state.snapshots[self.run_index]
        if isinstance(layer, PointLayer) and layer.focus_box:
            return "box"
        if view_state.get_cursor_point(snapshot):
            return "cursor"
        return "agent" if len(snapshot.trajectory_features) else "middle"

    def _render_world(
        self, interior: CellBuffer, view_state: ViewState, frame: VideoFrame | None
    ) -> Rect:
        """Render the frame or arena left of or above the plane. Return the plane's bounds."""
        width, height = interior.width, interior.height
        height_if_beside = min((width - Y_AXIS_WIDTH - 3) // 2, 2 * height - 4) // 2
        height_if_above = min(height // 2 - 2, width // 2 - Y_AXIS_WIDTH)
        if (
            frame is not None
            and width < MIN_WIDTH_FOR_SIDE_BY_SIDE
            and height >= MIN_HEIGHT_FOR_STACKING
        ):
            height_if_beside = 0  # Video frames are wider than they are high.
        is_beside = height_if_beside >= height_if_above
        if is_beside:
            top = (height - height_if_beside - 2) // 2
            world_rect = Rect(1, top + 1, 2 * height_if_beside, height_if_beside)
            left = world_rect.width + 1
            plane_rect = Rect(left, top, width - left, height_if_beside + 2)
        else:
            world_width = 2 * height_if_above
            world_rect = Rect((width - world_width) // 2, 1, world_width, height_if_above)
            plane_rect = Rect(0, height_if_above + 1, width, height - height_if_above - 1)
        snapshot, theme = view_state.snapshots[self.run_index], view_state.theme
        if frame is not None:
            if not is_beside:
                world_rect = world_rect._replace(x=1, width=width - 2)
            title = select_fitting_text(world_rect.width, *frame.titles)
            render_frame(interior.get_region(*world_rect), frame, view_state)
        else:
            features = snapshot.trajectory_features
            title = "The world" if len(features) else "Steps not recorded"
            render_arena(interior.get_region(*world_rect), snapshot.world_spec, features, theme)
        title_span = Span(title[: world_rect.width], theme.muted)
        interior.write_spans(world_rect.x, world_rect.y - 1, title_span)
        return plane_rect

    def _render_plane(
        self, buffer: CellBuffer, projection: PlaneProjection, layer: Layer, view_state: ViewState
    ) -> tuple[float, ...] | None:
        """Render the layer, the trajectory and the cursor. Return the colormap's value range."""
        snapshot, theme = view_state.snapshots[self.run_index], view_state.theme
        pixels_per_row = theme.pixels_per_row
        point_layer = layer if isinstance(layer, PointLayer) else PointLayer()
        find_rows = point_layer.find_rows or snapshot.run.state_lookup
        rows, boxes = _map_pixels_to_rows(projection, find_rows, layer.state_count, pixels_per_row)
        value_range = layer.compute_value_range(
            boxes.box_ids[boxes.box_ids >= 0]
            if point_layer.find_rows
            else np.unique(rows[rows >= 0])
        )
        colors, glyphs = layer.compute_colors(rows, value_range, theme)
        is_empty = (rows < 0) | (colors < 0)
        if layer.highlight_mask is not None:
            is_highlighted = layer.highlight_mask[rows]
            opacities = np.where(is_highlighted, 1.0, DIMMED_OPACITY)
            colors = theme.blend_colors(theme.floor, colors, opacities)
            glyphs = np.where(is_highlighted, glyphs, ord(" "))
        colors = np.where(is_empty, theme.floor, colors)
        colors = np.where((rows < 0) & bool(projection.wrapped_shape), theme.background, colors)
        glyphs = np.where(is_empty | (theme.color_depth != "none"), ord(" "), glyphs)

        trajectory = snapshot.trajectory_features
        if not (snapshot.is_agent_visible or snapshot.is_replaying_final_steps):
            trajectory = trajectory[:0]
        x, y = projection.project_points(trajectory)
        recency = np.round(np.linspace(0, MAX_RECENCY_LEVEL, len(x) + 1)[1:])
        opacities = MIN_TRAJECTORY_OPACITY + recency / RECENCY_LEVELS_PER_OPACITY
        colors[y, x] = theme.blend_colors(colors[y, x], theme.agent, opacities)
        glyphs[y, x] = ord(COLOR_FALLBACK_GLYPHS["agent"])
        render_pixels(buffer, colors, glyphs, pixels_per_row)

        is_writable = buffer.cells[..., GLYPH] != ord("▀")
        if point_layer.render_outlines is not None:
            point_layer.render_outlines(buffer, boxes, is_writable, theme)
        else:
            boxes.render_borders(buffer, is_writable, theme, separate_all=True)
            if layer.glyphs is not None:
                boxes.render_glyphs(buffer, is_writable, layer.glyphs, theme)
        if len(x):
            style = BOLD | (REVERSE if theme.color_depth == "none" else 0)
            agent = Span("@" if theme.uses_full_cells else "●", WHITE, style, theme.agent)
            buffer.write_spans(int(x[-1]), int(y[-1]) // pixels_per_row, agent)
        if (cursor := view_state.get_cursor_point(snapshot)) is not None:
            x, y = projection.project_points(np.array([cursor]))
            for offset, bracket in ((-1, "["), (1, "]")):
                span = Span(bracket, theme.foreground, BOLD | REVERSE, theme.background)
                buffer.write_spans(int(x[0]) + offset, int(y[0]) // pixels_per_row, span)
        return value_range

    def _get_layer_or_empty(self, view_state: ViewState) -> Layer:
        return self.resolve_layer(view_state)[1] or Layer()

    def cycle_axis(self, view_state: ViewState, axis: int, direction: int) -> None:
        """Put the next (1) or previous (-1) unplotted variable on `axis`: 0 for x, 1 for y."""
        variable_count = len(view_state.snapshots[self.run_index].world_spec.variables)
        axes = list(self._select_axes(view_state, self._get_layer_or_empty(view_state)))
        if variable_count == 2:
            axes.reverse()
        elif variable_count > 2:
            axes[axis] = (axes[axis] + direction) % variable_count
            if axes[0] == axes[1]:
                axes[axis] = (axes[axis] + direction) % variable_count
        view_state.plane_axes = (axes[0], axes[1])

    @override
    def handle_arrow_key(self, view_state: ViewState, dx: int, dy: int) -> bool:
        point = view_state.get_cursor_point(view_state.snapshots[self.run_index])
        if point is None or self._rendered_plane is None:
            view_state.cursor_point = self._select_anchor(
                view_state, self._get_layer_or_empty(view_state)
            )
        else:
            projection, _, pixels_per_row = self._rendered_plane
            view_state.cursor_point = projection.move_point(point, dx, dy, pixels_per_row)
        return True

    @override
    def handle_click(self, view_state: ViewState, x: int, y: int) -> None:
        if self._rendered_plane is None or not self._rendered_plane.rect.contains_point(x, y):
            return
        projection, rect, pixels_per_row = self._rendered_plane
        pixel_points, _ = projection.compute_pixel_points()
        clicked_point = pixel_points[(y - rect.y) * pixels_per_row, x - rect.x].tolist()
        anchor = self._select_anchor(view_state, self._get_layer_or_empty(view_state))
        view_state.cursor_point = tuple(
            clicked_point[index] if index in projection.axes else value
            for index, value in enumerate(anchor)
        )
