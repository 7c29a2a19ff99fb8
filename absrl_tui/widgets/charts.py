"""Chart panels. In a race, each run is one series in its own color."""

import math
from collections.abc import Callable
from dataclasses import astuple, dataclass
from functools import partial
from typing import Any, override

import numpy as np
from numpy.typing import NDArray

from absrl_tui.playback.run_snapshot import RunSnapshot
from absrl_tui.rendering.cell_buffer import CellBuffer, Span, measure_width
from absrl_tui.rendering.chart import Chart, Series, compute_moving_average, render_chart
from absrl_tui.rendering.text import format_compact
from absrl_tui.rendering.theme import Theme
from absrl_tui.view_state.state import ViewState
from absrl_tui.widgets.panel import DEFAULT_MIN_HEIGHT, Panel
from absrl_tui.widgets.world_widget import TITLE_MARGIN

SMOOTHING_WINDOWS = {"off": (1, 1), "light": (1, 200), "heavy": (10, 30)}
"""For each smoothing level, the minimum window in episodes and the window count of a long run."""
SUCCESS_RATE_WINDOW = 20


class ChartPanel(Panel):
    """A panel that shows a `Chart`, and caches the rendered cells until its cache key changes."""

    title = ""
    fits_bottom_row = True

    def __init__(self) -> None:
        self._cached_render: tuple[object, CellBuffer] | None = None

    def get_cache_key(self, view_state: ViewState) -> object:
        """Return a value that changes whenever the chart's data changes."""
        return view_state.player.playhead

    def build_chart(self, view_state: ViewState) -> tuple[Chart, list[Span]]:
        """Build the chart, and the current values to show after the title."""
        raise NotImplementedError

    @override
    def render(self, buffer: CellBuffer, view_state: ViewState) -> None:
        theme = view_state.theme
        cache_key = (
            self.get_cache_key(view_state),
            buffer.cells.shape,
            theme,
            view_state.focused_panel_name,
            astuple(view_state.chart_options),
        )
        if self._cached_render is None or self._cached_render[0] != cache_key:
            chart, value_spans = self.build_chart(view_state)
            interior = self.draw_border(buffer, view_state, self.title, *value_spans)
            bottom_border = buffer.get_region(1, buffer.height - 1, interior.width, 1)
            render_chart(interior, chart, theme, bottom_border)
            title_width = len(self.title) + measure_width(value_spans) + TITLE_MARGIN
            _render_legend(buffer, title_width, chart, theme)
            self._cached_render = (cache_key, CellBuffer(buffer.cells.copy()))
        buffer.cells[:] = self._cached_render[1].cells


def _render_legend(buffer: CellBuffer, title_width: int, chart: Chart, theme: Theme) -> None:
    """Label the reference line and the markers in the top border, as far as the title allows."""
    spans = []
    if chart.reference_line is not None:
        spans += [Span(" ┄", theme.foreground), Span(f" {chart.reference_line[1]} ", theme.muted)]
    if chart.x_markers_label and len(chart.x_markers):
        spans += [Span(" ┴", theme.flag), Span(f" {chart.x_markers_label} ", theme.muted)]
    while spans and title_width + measure_width(spans) > buffer.width - 1:
        del spans[-2:]
    buffer.write_right_aligned(0, *spans, margin=1)


@dataclass
class EpisodeChart(ChartPanel):
    """A chart of one column of episodes.csv, over the training episodes up to the playhead."""

    column: str
    title: str = ""
    drop_order: int = 5
    get_optimum: Callable[[RunSnapshot], float | None] = lambda snapshot: None
    """Returns the value of the reference line."""
    is_applicable: Callable[[RunSnapshot], bool] = lambda snapshot: True
    """Returns whether the column is meaningful for a run."""
    get_marker_steps: Callable[[RunSnapshot], NDArray[Any]] | None = None
    """Returns the steps to mark on the x axis."""
    marker_label: str = ""
    get_y_limits: Callable[[RunSnapshot], tuple[float, float]] | None = None
    allows_log_y: bool = False
    min_window: int = 1
    """For a rate, the number of episodes to average even if smoothing is off."""
    flex_grow: float = 1.0

    def __post_init__(self) -> None:
        super().__init__()
        self.name = self.column

    @override
    def get_min_height(self, view_state: ViewState) -> int:
        has_data = any(
            self.is_applicable(snapshot) and _count_episodes(snapshot)
            for snapshot in view_state.snapshots
        )
        return DEFAULT_MIN_HEIGHT if has_data else 0

    @override
    def get_cache_key(self, view_state: ViewState) -> object:
        return [
            (_count_episodes(snapshot), snapshot.solved_step) for snapshot in view_state.snapshots
        ]

    @override
    def build_chart(self, view_state: ViewState) -> tuple[Chart, list[Span]]:
        options, theme = view_state.chart_options, view_state.theme
        all_series, value_spans = [], []
        for run_index, snapshot in enumerate(view_state.snapshots):
            if _count_episodes(snapshot) and self.is_applicable(snapshot):
                color = theme.get_series_color(run_index)
                series, latest_value = self._build_series(view_state, snapshot, color)
                all_series.append(series)
                value_spans.append(Span(f" {format_compact(latest_value)}", color))
        first_snapshot = view_state.snapshots[0]
        markers = self.get_marker_steps(first_snapshot) if self.get_marker_steps else ()
        if self.get_marker_steps and not options.by_steps:
            markers = first_snapshot.training_episodes["total_steps"].searchsorted(markers) + 1
        optimum = self.get_optimum(first_snapshot) if view_state.is_single_world else None
        chart = Chart(
            all_series,
            x_label="steps" if options.by_steps else "episodes",
            reference_line=None if optimum is None else (optimum, "optimal"),
            x_markers=markers,
            x_markers_label=self.marker_label,
            y_limits=self.get_y_limits(first_snapshot) if self.get_y_limits else None,
            log_x=options.axes == "log x",
            log_y=self.allows_log_y and options.axes != "linear",
        )
        if chart.log_y:
            value_spans.append(Span(" · log", theme.muted))
        return chart, value_spans

    def _build_series(
        self, view_state: ViewState, snapshot: RunSnapshot, color: int
    ) -> tuple[Series, float]:
        """Return one run's smoothed series and its latest value, which is smoothed for a rate."""
        options, count = view_state.chart_options, _count_episodes(snapshot)
        episodes = snapshot.run.training_episodes
        raw_values = episodes[self.column]
        level_min_window, window_count = SMOOTHING_WINDOWS[options.smoothing]
        window = max(
            level_min_window, self.min_window, count // window_count if window_count > 1 else 1
        )
        # Rounding down to a power of two keeps the cached average valid for longer.
        window = max(2 ** (window.bit_length() - 1), self.min_window)
        smoothed_values = snapshot.run.get_or_compute(
            ("smooth", self.column),
            (len(raw_values), window),
            partial(compute_moving_average, raw_values, window),
        )
        x = episodes["total_steps"][:count] if options.by_steps else np.arange(1, count + 1)
        has_band = window > 1 and self.min_window == 1 and not view_state.is_race
        band = (raw_values[:count], raw_values[:count]) if has_band else None
        depth = snapshot.solved_step or math.inf
        latest_value = (smoothed_values if self.min_window > 1 else raw_values)[count - 1]
        return Series(x, smoothed_values[:count], color, band, depth=depth), float(latest_value)


def _count_episodes(snapshot: RunSnapshot) -> int:
    """Count the training episodes that have ended at the playhead."""
    return len(snapshot.training_episodes["steps"])


def count_flags(snapshot: RunSnapshot) -> int:
    """Count the flags in the run's world."""
    return sum(mark.symbol == "F" for mark in snapshot.world_spec.marks)


def create_steps_chart() -> EpisodeChart:
    """Create the chart of episode length."""
    return EpisodeChart(
        "steps",
        "Steps",
        drop_order=2,
        get_optimum=lambda snapshot: snapshot.get_optimal_metric("steps"),
        allows_log_y=True,
    )


def create_return_chart() -> EpisodeChart:
    """Create the chart of episode return."""
    return EpisodeChart(
        "return",
        "Return",
        drop_order=3,
        get_optimum=lambda snapshot: snapshot.get_optimal_metric("return"),
    )


def create_flags_chart() -> EpisodeChart:
    """Create the chart of flags collected per episode, which is hidden if the world has none."""
    return EpisodeChart(
        "flags",
        "Flags",
        drop_order=4,
        is_applicable=lambda snapshot: count_flags(snapshot) > 0,
        get_y_limits=lambda snapshot: (0, max(count_flags(snapshot), 1)),
        flex_grow=0.2,
    )


def create_success_chart(
    predicate: Callable[[RunSnapshot], bool] = lambda snapshot: True,
) -> EpisodeChart:
    """Create the success rate chart, for runs that define success and satisfy `predicate`."""
    return EpisodeChart(
        "success",
        "Success rate",
        drop_order=4,
        get_optimum=lambda snapshot: snapshot.get_optimal_metric("success"),
        is_applicable=lambda snapshot: snapshot.world_spec.has_success and predicate(snapshot),
        get_y_limits=lambda snapshot: (0, 1),
        min_window=SUCCESS_RATE_WINDOW,
    )
