"""Rendering of a run as a GIF of its values and abstract states, above its learning curve."""

import bisect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from numpy.typing import NDArray
from PIL import Image

from absrl.cat.events import LeavesEvent
from absrl.cat.history import History
from absrl.errors import InputError
from absrl.experiments.learning_curves import AXIS_LABELS, METRIC_LABELS, Metric, compute_mean_curve
from absrl.experiments.state_arrays import compute_learned_values
from absrl.plotting.slice_grid import compute_grid_shape, describe_hazard_markers
from absrl.plotting.slice_layout import SliceLayout
from absrl.plotting.slice_panel import ROUTE_COLOR, ColorScale, draw_slice
from absrl.plotting.style import (
    BLUE,
    create_figure,
    remove_if_exists,
    set_number_ticks,
    truncate_label,
)
from absrl.record.events import ExactSolutionEvent, FinalPolicyEvent, QValuesEvent, TrajectoryEvent
from absrl.record.format import count_exploration_steps
from absrl.record.reader import RunReader
from absrl.training.result import PartialResult

MAX_FRAME_COUNT = 40
MAX_PANEL_COUNT = 4
FRAME_MILLISECONDS, LAST_FRAME_MILLISECONDS = 220, 2500
DOTS_PER_INCH = 100
CHART_HEIGHT = 1.5
DETERMINISTIC_SMOOTHING_WINDOW, STOCHASTIC_SMOOTHING_WINDOW = 10, 50


@dataclass(frozen=True, eq=False)
class Frame:
    """The learned value and the abstract state of each row of `SliceLayout.features` at a step."""

    step: int
    values: NDArray[Any]
    regions: NDArray[Any] | None


def write_animation(
    reader: RunReader, result: PartialResult, layout: SliceLayout, title: str, path: Path
) -> bool:
    """Write the GIF to `path`. Return False, and write nothing, if the run recorded no learning."""
    snapshot_steps, load_frame = _index_snapshots(reader, result, layout)
    if not snapshot_steps or "learn" not in result.episodes["phase"]:
        return False
    world_slices = layout.find_route_slices(_read_route(reader), MAX_PANEL_COUNT)

    row_count, column_count, width, height = compute_grid_shape(
        layout, len(world_slices), max_column_count=2
    )
    note = "Learned values, brighter for higher within each panel. Orange: a recent episode. "
    note += describe_hazard_markers(layout)
    figure = create_figure(width, height + CHART_HEIGHT + 0.8, title, note)
    figure.set_dpi(DOTS_PER_INCH)
    canvas = FigureCanvasAgg(figure)
    height_ratios = [*[height / row_count] * row_count, CHART_HEIGHT * 0.75]
    grid_spec = figure.add_gridspec(row_count + 1, column_count, height_ratios=height_ratios)
    panels = [
        figure.add_subplot(grid_spec[divmod(index, column_count)])
        for index in range(len(world_slices))
    ]
    chart = figure.add_subplot(grid_spec[-1, :])
    _draw_curve(chart, reader, result)
    step_marker = chart.axvline(chart.get_xlim()[0], color=ROUTE_COLOR)
    for axes, world_slice in zip(panels, world_slices, strict=True):
        axes.set_title(truncate_label(layout.format_title(world_slice)))

    images = []
    for snapshot_index in _select_snapshots(snapshot_steps):
        frame = load_frame(snapshot_index)
        episode = _read_latest_episode(reader, layout, frame.step)
        for axes, world_slice in zip(panels, world_slices, strict=True):
            for artist in [*axes.images, *axes.lines, *axes.texts, *axes.collections]:
                artist.remove()
            values = layout.slices.make_image(world_slice, frame.values)
            colors = ColorScale.from_ranks(values).map_to_colors(values)
            draw_slice(axes, layout, world_slice, colors, frame.regions, episode)
        step_marker.set_xdata([np.clip(frame.step, *chart.get_xlim())] * 2)
        chart.set_title(_format_caption(reader, frame.step), loc="left")
        canvas.draw()
        figure.set_layout_engine("none")  # Every frame keeps the layout of the first.
        image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        images.append(image.quantize(method=Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE))
    durations = [FRAME_MILLISECONDS] * (len(images) - 1) + [LAST_FRAME_MILLISECONDS]
    images[0].save(
        remove_if_exists(path), save_all=True, append_images=images[1:], duration=durations, loop=0
    )
    return True


def _read_route(reader: RunReader) -> NDArray[Any] | None:
    """Return the final greedy policy's route if it reaches the goal, or else the optimal route."""
    if reader.summary and reader.summary.greedy_path:
        final_policy = reader.read_latest_event(FinalPolicyEvent)
        return final_policy.route if final_policy else None
    exact_solution = reader.read_latest_event(ExactSolutionEvent)
    return exact_solution.route if exact_solution else None


def _select_snapshots(steps: list[int]) -> NDArray[np.intp]:
    """Return up to `MAX_FRAME_COUNT` indices into `steps`, denser early where learning is fast."""
    target_steps = steps[0] + (steps[-1] - steps[0]) * np.linspace(0, 1, MAX_FRAME_COUNT) ** 2
    return np.unique(np.searchsorted(steps, target_steps, side="right") - 1)


def _index_snapshots(
    reader: RunReader, result: PartialResult, layout: SliceLayout
) -> tuple[list[int], Callable[[int], Frame]]:
    """Return the step of each snapshot of a Q-table or tree, and a loader that takes its index."""
    if headers := reader.get_event_headers(QValuesEvent):

        def load_table_frame(index: int) -> Frame:
            if (snapshot := reader.read_event(QValuesEvent, headers[index])) is None:
                raise InputError(f"{reader.run_directory}: {reader.corruption_error}")
            values = compute_learned_values(result, snapshot)
            return Frame(headers[index].step, values, result.partition)

        return [header.step for header in headers], load_table_frame

    history, headers = History(reader), reader.get_event_headers(LeavesEvent)

    def load_tree_frame(index: int) -> Frame:
        step = headers[index].step
        leaves = history.get_tree_at(step).find_leaves(layout.features)
        return Frame(step, history.get_leaf_values_at(step).q.max(axis=1)[leaves], leaves)

    return [header.step for header in headers], load_tree_frame


def _draw_curve(axes: Axes, reader: RunReader, result: PartialResult) -> None:
    """Draw the learning curve: steps in a deterministic maze, and otherwise success or return."""
    summary = reader.summary
    is_deterministic_maze = result.view.deterministic and result.view.maze is not None
    metric: Metric = "steps" if is_deterministic_maze else "success"
    if summary and summary.solved is None:
        metric = "return"
    window = (
        DETERMINISTIC_SMOOTHING_WINDOW if is_deterministic_maze else STOCHASTIC_SMOOTHING_WINDOW
    )
    episodes = result.episodes[:-1] if summary and summary.cut_off else result.episodes
    curve = compute_mean_curve(
        [episodes],
        metric,
        "total_steps",
        smoothing_window=window,
        log_spacing=is_deterministic_maze,
    )
    if curve is not None:
        axes.plot(curve.x, curve.mean, color=BLUE)
    if is_deterministic_maze:
        axes.set(xscale="log", yscale="log")
    exact_solution = reader.read_latest_event(ExactSolutionEvent)
    if exact_solution and (optimum := getattr(exact_solution, f"optimal_{metric}")) is not None:
        axes.axhline(optimum, color="black", linestyle=(0, (4, 3)), linewidth=0.6)
    has_exploration = count_exploration_steps(reader.episodes) > 0
    axes.set_xlabel(AXIS_LABELS["total_steps"] if has_exploration else "Steps")
    axes.set_ylabel(METRIC_LABELS[metric])
    set_number_ticks(axes.xaxis)
    set_number_ticks(axes.yaxis)


def _format_caption(reader: RunReader, step: int) -> str:
    """Describe the run's progress at `step`: its episodes, abstract states, and whether solved."""
    episodes = reader.episodes[: np.searchsorted(reader.episodes["total_steps"], step, "right")]
    parts = [f"{step:,} steps", f"episode {np.count_nonzero(episodes['phase'] == 'learn'):,}"]
    if len(episodes) and (abstract_state_count := episodes["abstract_states"][-1]):
        parts.append(f"{abstract_state_count:,} abstract states")
    steps_to_solve = reader.summary.steps_to_solve if reader.summary else None
    if steps_to_solve is not None and step >= steps_to_solve:
        parts.append("solved")
    return " · ".join(parts)


def _read_latest_episode(reader: RunReader, layout: SliceLayout, step: int) -> NDArray[Any] | None:
    """Return the variables along the last recorded episode that ended by `step`, if any."""
    headers = reader.get_event_headers(TrajectoryEvent)
    # The trajectory that contains `step` is the first that ends at or after it.
    last_index = bisect.bisect_left(headers, step, key=lambda header: header.step)
    for header in reversed(headers[: last_index + 1]):
        if (trajectory := reader.read_event(TrajectoryEvent, header)) is None:
            continue
        is_start = np.r_[True, trajectory.action[1:] < 0]
        row_steps = trajectory.first_step + np.cumsum(~is_start)
        end_rows = np.flatnonzero((trajectory.outcome > 0) & ~is_start & (row_steps <= step))
        if len(end_rows):
            rows = slice(np.flatnonzero(is_start[: end_rows[-1]])[-1], end_rows[-1] + 1)
            if trajectory.point is None:
                return layout.features[trajectory.state[rows]]
            return trajectory.point[rows]
    return None
