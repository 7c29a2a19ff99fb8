"""Figures of learning curves that compare methods, or the settings of one method."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from absrl.experiments.csv_format import Row
from absrl.experiments.learning_curves import (
    AXIS_LABELS,
    METRIC_LABELS,
    Axis,
    LearningCurve,
    Metric,
)
from absrl.experiments.schema import WorldEntry
from absrl.plotting.figure_data import FigureData, Series
from absrl.plotting.style import FigureOutput, make_legend_handles, set_number_ticks, truncate_label
from absrl.topology.settings import ExploreSettings

PANEL_WIDTH, PANEL_HEIGHT = 2.5, 1.75
WIDE_PANEL_WIDTH = 3.4
MAX_LINEAR_EPISODE_COUNT = 1000
"""An axis of episodes is logarithmic if a run has more episodes than this."""
MAX_LEGEND_ENTRIES = 12
MAX_LOG_STEP_RATIO = 1000
"""A logarithmic axis of steps omits the points before the shortest curve's end over this ratio."""
CURVE_COLUMNS = ("x", "mean", "low", "high")

type PanelKind = tuple[Metric, Axis]


def draw_learning_curves(data: FigureData) -> Iterator[FigureOutput]:
    """Draw a column for each world, and a row for each pair of metric and axis that suits them."""
    for page in data.split_into_pages():
        yield _draw_curve_grid(page, _select_panel_kinds(page), is_linear=False)


def draw_convergence(data: FigureData) -> Iterator[FigureOutput]:
    """Draw the TOPOLOGY paper's Figure 5: flags and return by episode, and return by steps.

    The paper's step axis omits exploration, so a last row shows the return with it included.
    """
    for page in data.split_into_pages():
        kinds = [kind for kind in _select_panel_kinds(page) if kind[0] != "steps"]
        yield _draw_curve_grid(page, kinds, is_linear=True)


def _draw_curve_grid(page: FigureData, kinds: list[PanelKind], is_linear: bool) -> FigureOutput:
    """Draw a column for each world and a row for each of `kinds`."""
    colors = page.assign_series_colors()
    size = (PANEL_WIDTH * len(page.worlds) + 1.3, PANEL_HEIGHT * len(kinds) + 0.7)
    figure = page.create_figure(*size, "Learning curves", _format_note(page, is_linear))
    axes_grid = figure.subplots(len(kinds), len(page.worlds), squeeze=False)
    rows: list[Row] = []
    for column, (world, world_series) in zip(axes_grid.T, page.worlds, strict=True):
        column[0].set_title(truncate_label(world.name))
        for axes, (metric, axis) in zip(column, kinds, strict=True):
            rows += _draw_panel(axes, page, world, world_series, colors, metric, axis, is_linear)
    for axes, (metric, _) in zip(axes_grid[:, 0], kinds, strict=True):
        axes.set_ylabel(METRIC_LABELS[metric])
    figure.align_ylabels()
    figure.legend(handles=make_legend_handles(colors), loc="outside right center")
    return FigureOutput(figure, rows)


def draw_sensitivity(data: FigureData) -> Iterator[FigureOutput]:
    """Draw the TOPOLOGY paper's Figure 7: a row for each world and a column for each method.

    Each line is the return by steps for one choice of settings. A row's panels share both axes.
    """
    for page in data.split_into_pages():
        methods = list(dict.fromkeys(series.method for series in page.series))
        choices = {
            series.label: series.label.removeprefix(series.method).strip() or "default"
            for series in page.series
        }
        choice_colors = _assign_shades(choices.values())
        colors = {label: choice_colors[choice] for label, choice in choices.items()}
        axis = _select_step_axis(page)
        size = (WIDE_PANEL_WIDTH * len(methods) + 1.3, PANEL_HEIGHT * len(page.worlds) + 0.7)
        figure = page.create_figure(*size, "Sample efficiency", _format_note(page, is_linear=True))
        axes_grid = figure.subplots(len(page.worlds), len(methods), squeeze=False)
        rows: list[Row] = []
        for panels, (world, world_series) in zip(axes_grid, page.worlds, strict=True):
            for axes, method in zip(panels, methods, strict=True):
                method_series = [series for series in world_series if series.method == method]
                rows += _draw_panel(
                    axes, page, world, method_series, colors, "return", axis, is_linear=True
                )
            max_steps = max(axes.get_xlim()[1] for axes in panels)
            for axes in panels:
                axes.set_xlim(0, max_steps)
            _align_y_limits(panels)
            panels[0].set_ylabel(f"{truncate_label(world.name)}\n{METRIC_LABELS['return']}")
        for axes, method in zip(axes_grid[0], methods, strict=True):
            axes.set_title(truncate_label(method))
        for axes in axes_grid[:-1].flat:
            axes.set_xlabel("")
        figure.align_ylabels()
        if len(choice_colors) <= MAX_LEGEND_ENTRIES:
            figure.legend(handles=make_legend_handles(choice_colors), loc="outside right center")
        yield FigureOutput(figure, rows)


def _assign_shades(names: Iterable[str]) -> dict[str, Any]:
    """Map distinct names to a sequential color scale, from light to dark."""
    distinct_names = dict.fromkeys(names)
    shades = colormaps["viridis"](np.linspace(0, 0.85, len(distinct_names))[::-1])
    return dict(zip(distinct_names, shades, strict=True))


def draw_setting_effects(data: FigureData) -> Iterator[FigureOutput]:
    """Draw a column for each world, a row for each metric and method, and a line for each group."""
    for page in data.split_into_pages():
        methods = list(dict.fromkeys(series.method for series in page.series))
        has_flags = any(world.flags for world, _ in page.worlds)
        metrics: list[Metric] = ["return"]
        if any(series.statistics.has_success_criterion for series in page.series):
            metrics.append("steps" if has_flags else "success")
        axis = _select_step_axis(page)
        row_kinds = [(metric, method) for metric in metrics for method in methods]
        size = (PANEL_WIDTH * len(page.worlds) + 1.6, PANEL_HEIGHT * len(row_kinds) + 0.7)
        figure = page.create_figure(*size, "The effect of settings", _format_note(page))
        axes_grid = figure.subplots(len(row_kinds), len(page.worlds), squeeze=False, sharex="col")
        rows: list[Row] = []
        for panels, (metric, method) in zip(axes_grid, row_kinds, strict=True):
            colors = _assign_shades(
                series.label for series in page.series if series.method == method
            )
            for axes, (world, world_series) in zip(panels, page.worlds, strict=True):
                method_series = [series for series in world_series if series.method == method]
                rows += _draw_panel(axes, page, world, method_series, colors, metric, axis)
            panels[0].set_ylabel(f"{truncate_label(method)}\n{METRIC_LABELS[metric]}")
            if 1 < len(colors) <= MAX_LEGEND_ENTRIES:
                handles = make_legend_handles(
                    {label.removeprefix(f"{method} "): color for label, color in colors.items()}
                )
                panels[-1].legend(handles=handles, loc="center left", bbox_to_anchor=(1, 0.5))
        for column, (world, _) in zip(axes_grid.T, page.worlds, strict=True):
            column[0].set_title(truncate_label(world.name))
            for metric_panels in np.split(column, len(metrics)):
                _align_y_limits(metric_panels)
            for axes in column[:-1]:
                axes.set_xlabel("")
        figure.align_ylabels()
        yield FigureOutput(figure, rows)


def _select_panel_kinds(page: FigureData) -> list[PanelKind]:
    """Return the metric and axis of each row, according to the worlds' flags and criteria."""
    step_axes: list[Axis] = ["total_steps"]
    if page.has_exploration_stage:
        step_axes.insert(0, "learning_steps")
    returns: list[PanelKind] = [("return", axis) for axis in step_axes]
    if not any(series.statistics.has_success_criterion for series in page.series):
        return [("return", "episodes"), *returns]
    if any(world.flags for world, _ in page.worlds):
        progress: Metric = "flags" if all(world.flags for world, _ in page.worlds) else "success"
        return [(progress, "episodes"), ("return", "episodes"), *returns, ("steps", "total_steps")]
    successes: list[PanelKind] = [("success", axis) for axis in step_axes]
    return [("success", "episodes"), *successes, ("return", "total_steps")]


def _select_step_axis(page: FigureData) -> Axis:
    """Exclude exploration unless its settings vary, since it would shift all lines equally."""
    groups = [page.sweep.manifest.groups[series.group_index] for series in page.series]
    varied_keys = {key for group in groups for key in group.varied}
    if not page.has_exploration_stage or varied_keys & {"preset", *ExploreSettings.model_fields}:
        return "total_steps"
    return "learning_steps"


def _format_note(page: FigureData, is_linear: bool = False) -> str:
    end_marker_note = " A dot marks the mean length of the runs, in steps." if is_linear else ""
    return (
        f"Mean of {page.seed_count_text}, each smoothed over at least 10 episodes, with a 95% "
        "bootstrap band. A run that has ended keeps its last value. Dashes mark the optimal policy."
        f"{end_marker_note}"
    )


def _draw_panel(
    axes: Axes,
    page: FigureData,
    world: WorldEntry,
    panel_series: list[Series],
    colors: dict[str, Any],
    metric: Metric,
    axis: Axis,
    is_linear: bool = False,
) -> list[Row]:
    """Draw the curve of each series, and return a CSV row for each point.

    Args:
        colors: The color of each series, by label.
        is_linear: Whether to force a linear x-axis from 0, and mark the mean length of the runs.
    """
    is_log = not is_linear and (
        axis != "episodes" or _find_max_episode_count(page) > MAX_LINEAR_EPISODE_COUNT
    )
    has_linear_step_axis = is_linear and axis != "episodes"
    curves = [
        (series, curve)
        for series in panel_series
        if (curve := page.sweep.compute_curve(series.group_index, metric, axis, log_spacing=is_log))
    ]
    # On a logarithmic axis of steps, the first few episodes would otherwise take half the width.
    shortest_end = min((curve.x[-1] for _, curve in curves), default=0)
    min_x = 0 if is_linear or axis == "episodes" else shortest_end / MAX_LOG_STEP_RATIO

    rows: list[Row] = []
    # Later lines are thinner, so that a line remains visible under one that coincides with it.
    line_widths = np.linspace(1.7, 1.2 if is_linear else 0.9, len(curves))
    for (series, curve), line_width in zip(curves, line_widths, strict=True):
        color = colors[series.label]
        points = np.column_stack([curve.x, curve.mean, curve.low, curve.high])
        x, mean, low, high = points[curve.x >= min_x].T
        axes.fill_between(x, low, high, color=color, alpha=0.2, linewidth=0)
        axes.plot(x, mean, color=color, linewidth=line_width)
        if has_linear_step_axis:
            end_x = _compute_mean_steps(page, series, axis)
            marker: dict[str, Any] = {"markersize": 4.5, "markeredgecolor": "white", "zorder": 3}
            axes.plot(end_x, np.interp(end_x, x, mean), "o", color=color, **marker)
        identity = {"world": world.name, "series": series.name, "metric": metric, "axis": axis}
        rows += [
            identity | dict(zip(CURVE_COLUMNS, point, strict=True)) for point in points.tolist()
        ]
    for optimum in {_get_optimal_value(page, series, metric) for series in panel_series} - {None}:
        axes.axhline(optimum or 0, color="black", linestyle=(0, (4, 3)), linewidth=0.6, zorder=1)

    if rows:
        axes.set_xscale("log" if is_log else "linear")
        axes.set_yscale("log" if metric == "steps" else "linear")
    if is_linear:
        axes.set_xlim(left=0)
    # On a linear step axis the long, low-return episodes are most of a slow method's curve.
    if rows and metric == "return" and not has_linear_step_axis:
        _clip_low_returns(axes, [curve for _, curve in curves])
    if metric in ("success", "flags"):
        max_value = world.flags if metric == "flags" and world.flags else 1
        axes.set_ylim(-0.04 * max_value, 1.04 * max_value)
    has_plain_label = axis == "total_steps" and not page.has_exploration_stage
    axes.set_xlabel("Steps" if has_plain_label else AXIS_LABELS[axis])
    set_number_ticks(axes.xaxis)
    set_number_ticks(axes.yaxis)
    return rows


def _compute_mean_steps(page: FigureData, series: Series, axis: Axis) -> float:
    """Return the mean length of the series' finished runs, in the steps that `axis` counts."""
    run_indices = page.sweep.list_finished_runs(series.group_index)
    summaries = [page.sweep.summaries[index] for index in run_indices]
    omits_exploration = axis == "learning_steps"
    lengths = [run.steps_total - omits_exploration * run.steps_explore for run in summaries]
    return float(np.mean(lengths))


def _clip_low_returns(axes: Axes, curves: list[LearningCurve]) -> None:
    """Raise the lower y limit, so that a transient drop in one curve does not flatten the rest."""
    lowest_endpoint = min(curve.low[[0, -1]].min() for curve in curves)
    top = axes.dataLim.ymax
    bottom = lowest_endpoint - 0.5 * (top - lowest_endpoint)
    if axes.dataLim.ymin < bottom < top:
        axes.set_ylim(bottom, top + 0.05 * (top - bottom))


def _find_max_episode_count(page: FigureData) -> float:
    """Return the largest number of learning episodes in any run on `page`."""
    curves = (
        page.sweep.compute_curve(series.group_index, "return", "episodes") for series in page.series
    )
    return max((curve.x[-1] for curve in curves if curve), default=0)


def _get_optimal_value(page: FigureData, series: Series, metric: Metric) -> float | None:
    """Return the optimal policy's `metric` on the world of `series`, or None if it is unknown."""
    run_indices = page.sweep.list_finished_runs(series.group_index)
    if not run_indices:
        return None
    return getattr(page.sweep.summaries[run_indices[0]], f"optimal_{metric}", None)


def _align_y_limits(panels: Any) -> None:
    """Give an array of axes the same y limits, which cover all their data."""
    limits = np.array([axes.get_ylim() for axes in panels if axes.has_data()] or [(0, 1)])
    for axes in panels:
        axes.set_ylim(limits.min(), limits.max())
        set_number_ticks(axes.yaxis)
        set_number_ticks(axes.xaxis)
