"""Charts of the cost to solve a world against its number of states or flags."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes

from absrl.experiments.statistics import MedianEstimate
from absrl.plotting.figure_data import STEPS_TO_SUCCEED_LABEL, FigureData
from absrl.plotting.style import FigureOutput, make_legend_handles, set_number_ticks, truncate_label

COST_LABELS = {
    "steps": "Steps to solve",
    "seconds": "Seconds to solve",
    "steps_to_succeed": STEPS_TO_SUCCEED_LABEL,
}
"""The axis label for each field of `GroupStatistics` that is drawn."""
UNSOLVED_MARKER_SPACING = 0.035
"""The vertical distance between the triangles of unsolved series, as a fraction of the height."""
MAX_NAMED_TICK_COUNT = 5


def draw_cost_by_state_count(data: FigureData) -> Iterator[FigureOutput]:
    """Draw two costs to solve against the number of states, on logarithmic axes."""
    data = data.filter_worlds(lambda statistics: statistics.has_success_criterion)
    worlds = sorted((world.states, world.name) for world, _ in data.worlds if world.states)
    if not worlds:
        return
    figure = data.create_figure(7.6, 3.1, "Cost by size", _format_note(data))
    state_counts = [state_count for state_count, _ in worlds]
    costs = ("steps_to_succeed", "steps") if data.uses_paper_metric else ("steps", "seconds")
    for axes, cost in zip(figure.subplots(1, 2), costs, strict=True):
        axes.set(xscale="log", xlabel="States")
        _draw_series_lines(axes, data, "states", cost)
        axes.set_xlim(state_counts[0] / 1.3, state_counts[-1] * 1.3)
        set_number_ticks(axes.xaxis)
        if _can_name_ticks(state_counts):
            labels = [f"{count:,}\n{truncate_label(name, 12)}" for count, name in worlds]
            axes.set_xticks(state_counts, labels)
            axes.set_xticks([], minor=True)
    handles = make_legend_handles(data.assign_series_colors())
    figure.legend(handles=handles, loc="outside right center")
    yield FigureOutput(figure, data.build_csv_rows())


def draw_cost_by_flag_count(data: FigureData) -> Iterator[FigureOutput]:
    """Draw the steps to solve against the number of flags."""
    data = data.filter_worlds(lambda statistics: statistics.has_success_criterion)
    if not data.worlds:
        return
    figure = data.create_figure(5.6, 3.6, "Steps to solve by flags", _format_note(data))
    axes = figure.subplots()
    axes.set(xlabel="Flags", xticks=sorted({world.flags for world, _ in data.worlds}))
    _draw_series_lines(axes, data, "flags", "steps")
    handles = make_legend_handles(data.assign_series_colors())
    figure.legend(handles=handles, loc="outside right center")
    yield FigureOutput(figure, data.build_csv_rows())


def _can_name_ticks(state_counts: list[int]) -> bool:
    """Return whether the sorted counts are far enough apart on a log axis for a label each."""
    min_gap = np.log(state_counts[-1] / state_counts[0]) / (MAX_NAMED_TICK_COUNT + 1)
    gaps = np.diff(np.log(state_counts))
    return len(state_counts) <= MAX_NAMED_TICK_COUNT and bool((gaps > min_gap).all())


def _format_note(data: FigureData) -> str:
    return (
        f"The median of {data.seed_count_text}, with its 95% bootstrap interval. A triangle at the "
        "top: half the runs or more never got there."
    )


def _draw_series_lines(
    axes: Axes, data: FigureData, world_field: Literal["states", "flags"], cost: str
) -> None:
    """Draw for each label a line of `cost`, a key of `COST_LABELS`, against `world_field`."""
    axes.set(yscale="log", ylabel=COST_LABELS[cost])
    points_by_label: dict[str, list[tuple[int, MedianEstimate]]] = defaultdict(list)
    for world, world_series in data.worlds:
        if (x := getattr(world, world_field)) is not None:
            for series in world_series:
                points_by_label[series.label].append((x, getattr(series.statistics, cost)))
    for index, (label, color) in enumerate(data.assign_series_colors().items()):
        points = sorted(points_by_label[label], key=lambda point: point[0])
        _draw_median_line(axes, points, color, 1 - index * UNSOLVED_MARKER_SPACING)
    set_number_ticks(axes.yaxis)


def _draw_median_line(
    axes: Axes, points: list[tuple[int, MedianEstimate]], color: Any, unsolved_y: float
) -> None:
    """Draw medians with their intervals. An interval without an upper bound is an arrow.

    Args:
        unsolved_y: The position of an infinite median's triangle, as a fraction of the height.
    """
    rows = [(x, estimate.median, estimate.low, estimate.high) for x, estimate in points]
    x, median, low, high = np.array(rows).reshape(-1, 4).T
    is_solved, is_bounded = np.isfinite(median), np.isfinite(high)
    axes.plot(x, np.where(is_solved, median, np.nan), "o-", markersize=4, color=color)
    axes.vlines(x[is_bounded], low[is_bounded], high[is_bounded], color=color, linewidth=1)
    transform = axes.get_xaxis_transform()
    axes.plot(
        x[~is_solved],
        np.full(np.sum(~is_solved), unsolved_y),
        "^",
        color=color,
        in_layout=False,
        transform=transform,
        clip_on=False,
    )
    has_arrow = is_solved & ~is_bounded
    for arrow_x, arrow_start in zip(x[has_arrow], low[has_arrow], strict=True):
        arrow_style = {"arrowstyle": "->", "color": color, "shrinkB": 0}
        axes.annotate("", (arrow_x, 1), (arrow_x, arrow_start), transform, "data", arrow_style)
