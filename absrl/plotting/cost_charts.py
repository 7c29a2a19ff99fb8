"""Charts with a row for each series: steps to solve, final return, and seconds by stage."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from absrl.experiments.csv_format import Row
from absrl.experiments.learning_curves import AXIS_LABELS
from absrl.experiments.statistics import MedianEstimate
from absrl.plotting import style
from absrl.plotting.figure_data import STEPS_TO_SUCCEED_LABEL, FigureData, Series
from absrl.plotting.style import FigureOutput, set_number_ticks, truncate_label

ROW_HEIGHT = 0.24
LABEL_CHARACTER_WIDTH = 0.07
MAX_DOT_OFFSET = 0.32
"""The distance, in rows, to which the dots of the seeds spread above and below their row."""
STAGE_COLORS = {
    "explore": style.SKY,
    "embed": style.ORANGE,
    "cluster": style.GREEN,
    "solve": style.PINK,
    "learn": style.BLUE,
}
UNSOLVED_POSITION_FACTOR = 2.5
"""Unsolved runs are drawn at this multiple of the largest finite number of steps."""
UNSOLVED_BAND_FACTOR = 1.4
"""The shaded band extends by this factor to each side of the unsolved runs."""


def draw_steps_to_solve(data: FigureData) -> Iterator[FigureOutput]:
    """Draw each seed's steps to solve and their median, on worlds with a success criterion."""
    colors = data.assign_method_colors()
    solvable = data.filter_worlds(lambda statistics: statistics.has_success_criterion)
    for page in solvable.split_into_pages():
        metrics = _select_step_metrics(page)
        note = (
            f"A dot for each of {page.seed_count_text}; the median, with its 95% bootstrap "
            "interval. Unsolved runs count as infinite. On the right: runs solved."
        )
        figure, axes_grid = _create_row_chart(page, len(metrics), "Steps to solve", note)
        estimates = [getattr(series.statistics, name) for series in page.series for name in metrics]
        values = np.array([value for estimate in estimates for value in estimate.values])
        finite = values[np.isfinite(values)].clip(1) if np.isfinite(values).any() else np.ones(1)
        unsolved_x = finite.max() * UNSOLVED_POSITION_FACTOR
        max_x = unsolved_x * UNSOLVED_BAND_FACTOR if np.isinf(values).any() else unsolved_x / 2
        for column, (metric, axis_label) in zip(axes_grid.T, metrics.items(), strict=True):
            for axes, (_, world_series) in zip(column, page.worlds, strict=True):
                for row, series in enumerate(world_series):
                    estimate = getattr(series.statistics, metric)
                    _draw_estimate(axes, row, estimate, (1, unsolved_x), colors[series.method])
                axes.set_xscale("log")
                axes.set_xlim(finite.min() / 1.3, max_x)
                _draw_unsolved_band(axes, unsolved_x)
            column[-1].set_xlabel(axis_label)
        for axes, (_, world_series) in zip(axes_grid[:, -1], page.worlds, strict=True):
            _label_solved_counts(axes, world_series)
        yield FigureOutput(figure, page.build_csv_rows())


def draw_final_return(data: FigureData) -> Iterator[FigureOutput]:
    """Draw the return of each seed's final greedy policy, and their median."""
    colors = data.assign_method_colors()
    for page in data.split_into_pages():
        note = (
            f"The final greedy policy's mean return. A dot for each of {page.seed_count_text}; the "
            "median, with its 95% bootstrap interval. A failed run is drawn with the worst."
        )
        figure, axes_grid = _create_row_chart(page, 1, "Return", note, 4.4, share_x=False)
        for axes, (_, world_series) in zip(axes_grid[:, 0], page.worlds, strict=True):
            estimates = [series.statistics.final_return for series in world_series]
            values = [value for estimate in estimates if estimate for value in estimate.values]
            finite = [value for value in values if value > -math.inf]
            for row, (series, estimate) in enumerate(zip(world_series, estimates, strict=True)):
                if estimate is not None:
                    x_bounds = (min(finite), math.inf)
                    _draw_estimate(axes, row, estimate, x_bounds, colors[series.method])
            set_number_ticks(axes.xaxis)
        axes_grid[-1, 0].set_xlabel("Return")
        yield FigureOutput(figure, page.build_csv_rows())


def draw_stage_times(data: FigureData) -> Iterator[FigureOutput]:
    """Draw the median duration of each stage as a stacked bar."""
    for page in data.split_into_pages():
        note = (
            f"Whole runs, solved or not: the median of {page.seed_count_text} for each stage. A "
            "stage that runs shared counts for each. Loading, compiling and exact scoring are left "
            "out."
        )
        figure, axes_grid = _create_row_chart(page, 1, "Time by stage", note, 5.2)
        csv_rows: list[Row] = []
        for axes, (world, world_series) in zip(axes_grid[:, 0], page.worlds, strict=True):
            for row, series in enumerate(world_series):
                stage_seconds, total = series.statistics.stage_seconds, 0.0
                for stage, seconds in stage_seconds.items():
                    color = STAGE_COLORS.get(stage, style.GRAY)
                    axes.barh(row, seconds, left=total, height=0.7, color=color)
                    total += seconds
                axes.text(total, row, f" {total:#.3g}".rstrip("."), va="center", fontsize=7)
                csv_rows.append({"world": world.name, "series": series.name} | stage_seconds)
            axes.margins(x=0.1)
        axes_grid[-1, 0].set_xlabel("Seconds")
        stages = [stage for stage in STAGE_COLORS if any(stage in cells for cells in csv_rows)]
        handles = [Patch(color=STAGE_COLORS[stage], label=stage) for stage in stages]
        figure.legend(handles=handles, loc="outside right center")
        yield FigureOutput(figure, csv_rows)


def _select_step_metrics(page: FigureData) -> dict[str, str]:
    """Map each field of `GroupStatistics` that gets a column to the label of its axis."""
    if page.uses_paper_metric:
        return {"steps_to_succeed": STEPS_TO_SUCCEED_LABEL, "steps": "Steps to solve"}
    if page.has_exploration_stage:
        return {
            "steps": AXIS_LABELS["total_steps"],
            "learning_steps": AXIS_LABELS["learning_steps"],
        }
    return {"steps": "Steps"}


def _create_row_chart(
    page: FigureData,
    column_count: int,
    title: str,
    note: str,
    column_width: float = 3.0,
    share_x: bool = True,
) -> tuple[Figure, Any]:
    """Create a figure whose axes each have a labeled row for every series of one world.

    Returns:
        The figure, and its array of axes with shape (world_count, column_count).
    """
    height_ratios = [len(world_series) + 0.4 for _, world_series in page.worlds]
    max_label_length = max(len(truncate_label(series.label)) for series in page.series)
    width = column_width * column_count + LABEL_CHARACTER_WIDTH * max_label_length + 0.8
    height = ROW_HEIGHT * sum(height_ratios) + 0.3 * len(height_ratios) + 1
    figure = page.create_figure(width, height, title, note)
    axes_grid = figure.subplots(
        len(page.worlds),
        column_count,
        squeeze=False,
        sharex=share_x,
        sharey="row",
        height_ratios=height_ratios,
    )
    for world_axes, (world, world_series) in zip(axes_grid, page.worlds, strict=True):
        labels = [truncate_label(series.label) for series in world_series]
        world_axes[0].set_title(truncate_label(world.name), loc="left")
        world_axes[0].set_yticks(range(len(labels)), labels)
        world_axes[0].set_ylim(len(labels) - 0.3, -0.7)
        for axes in world_axes:
            axes.grid(False, axis="y")
            axes.tick_params(axis="y", length=0)
    return figure, axes_grid


def _draw_estimate(
    axes: Axes, row: int, estimate: MedianEstimate, x_bounds: tuple[float, float], color: str
) -> None:
    """Draw a dot for each value, a line for the interval and a diamond for the median.

    All are clipped to `x_bounds`. The diamond of an infinite median is hollow.
    """
    values = np.clip(estimate.values, *x_bounds)
    median, low, high = np.clip([estimate.median, estimate.low, estimate.high], *x_bounds)
    offsets = np.linspace(-MAX_DOT_OFFSET, MAX_DOT_OFFSET, len(values) + 2)[1:-1]
    axes.scatter(values, row + offsets, s=7, color=color, alpha=0.4, linewidths=0)
    axes.plot([low, high], [row, row], color=color, solid_capstyle="butt")
    face_color = color if math.isfinite(estimate.median) else "white"
    axes.plot(median, row, "D", markersize=4.5, color=color, markerfacecolor=face_color)


def _draw_unsolved_band(axes: Axes, unsolved_x: float) -> None:
    """Set the x ticks. If `unsolved_x` is visible, shade it and make ∞ the only tick near it."""
    low, high = axes.get_xlim()
    set_number_ticks(axes.xaxis)
    if high > unsolved_x:
        band_start = unsolved_x / UNSOLVED_BAND_FACTOR
        axes.axvspan(band_start, high, color="#F0F0F0", linewidth=0, zorder=0)
        ticks = [tick for tick in axes.get_xticks() if low <= tick < unsolved_x / 1.9]
        labels = [*axes.xaxis.get_major_formatter().format_ticks(ticks), "∞"]
        axes.set_xticks([*ticks, unsolved_x], labels)
        axes.set_xticks([], minor=True)


def _label_solved_counts(axes: Axes, world_series: list[Series]) -> None:
    """Write the number of solved runs, such as `9/10`, to the right of each row."""
    right_axis = axes.secondary_yaxis("right")
    labels = [
        f"{series.statistics.solved_count}/{series.statistics.run_count}" for series in world_series
    ]
    right_axis.set_ticks(range(len(labels)), labels)
    right_axis.tick_params(length=0)
    right_axis.spines["right"].set_visible(False)
