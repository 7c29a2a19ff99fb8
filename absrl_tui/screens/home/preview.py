"""Previews of worlds, runs and sweeps. Each is built once in a thread and rendered many times."""

import functools
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from absrl.abstractions.layer import StatePath
from absrl.abstractions.slices import Slices
from absrl.errors import InputError, escape_control_characters
from absrl.methods import format_method_label
from absrl.record.events import ExactSolutionEvent, FinalPolicyEvent
from absrl.record.reader import RunReader
from absrl.record.summary_formatting import format_outcome
from absrl.worlds.base import World, WorldSpec
from absrl.worlds.map_formats.reader import parse_maze, read_maze
from absrl.worlds.maze import Maze
from absrl.worlds.options import WorldOptions
from absrl.worlds.registry import open_maze, open_world
from absrl_tui.rendering.cell_buffer import BOLD, CellBuffer, Span, measure_width
from absrl_tui.rendering.layer import Layer
from absrl_tui.rendering.maze import MazeContents, render_maze
from absrl_tui.rendering.plane.arena import render_arena
from absrl_tui.rendering.text import format_compact, pluralize, render_placeholder
from absrl_tui.rendering.theme import Theme
from absrl_tui.screens.common.reachability import VALUE_OPACITY, Reachability
from absrl_tui.screens.home.catalog import PreviewTarget
from absrl_tui.screens.home.recent_items import RecentItem
from absrl_tui.widgets.decorations import draw_titled_border
lazy from absrl.experiments.storage.reader import SweepReader
lazy from absrl.worlds.grid.generator import generate_maze
lazy from absrl_tui.screens.sweep.results_table import SweepResults, format_progress

WORLD_PREVIEW_CACHE_SIZE = 32
MAX_ACTION_LINE_COUNT = 3
RANGE_LABELS_WIDTH = 18
MIN_RANGE_BAR_WIDTH, MAX_RANGE_BAR_WIDTH = 2, 30

type RenderFunction = Callable[[CellBuffer, Theme], object]


@dataclass(frozen=True)
class Preview:
    """An image of a preview target, and the text around it."""

    title: str
    details: str
    """Shown at the left of the bottom border."""
    render_image: RenderFunction
    world_spec: WorldSpec | None = None
    """Set only for a world that can be run."""
    caption: str = ""
    legend: str = ""
    """Shown at the right of the bottom border, if it fits."""

    def render_with_border(self, buffer: CellBuffer, theme: Theme) -> None:
        self.render_image(draw_titled_border(buffer, theme, self.title), theme)
        if self.details:
            footer = buffer.get_region(2, buffer.height - 1, buffer.width - 4, 1)
            x = footer.write_spans(0, 0, Span(f" {self.details} ", theme.muted))
            if self.legend and x + len(self.legend) + 4 < footer.width:
                footer.write_right_aligned(0, Span(f" {self.legend} ", theme.muted))


def build_preview(target: PreviewTarget) -> Preview:
    """Build the preview of `target`, or one that shows the error if it cannot be opened."""
    try:
        if isinstance(target, str):
            return _build_world_preview(target)
        if isinstance(target, RecentItem) and target.kind == "sweep":
            return _build_sweep_preview(target.path)
        if isinstance(target, RecentItem) and target.kind == "run":
            return _build_run_preview(target.path)
        maze = load_editable_maze(target)
    except InputError as error:
        return _build_error_preview("It cannot be opened", escape_control_characters(str(error)))
    assert maze is not None
    return Preview(
        maze.title or Path(maze.source).stem,
        "{}×{} · {} rules".format(*maze.cells.shape, maze.rules),
        partial(_render_maze_image, maze, Reachability(maze).build_distance_contents()),
        caption="This maze was edited and never saved. Open it to go on, or to save it.",
    )


def load_editable_maze(target: PreviewTarget) -> Maze | None:
    """Read or generate the maze of `target`, or return None if it is not a maze.

    Raises:
        InputError: The maze file is invalid.
    """
    if isinstance(target, str):
        return open_maze(target, WorldOptions())
    if isinstance(target, RecentItem):
        return read_maze(target.path) if target.kind == "unsaved" else None
    if target.kind == "blank":
        grid = np.full((target.row_count, target.column_count), ".")
        grid[1, 1], grid[-2, -2] = "S", "G"
        return parse_maze("\n".join(map("".join, grid)), source="new_maze")
    return generate_maze(
        target.kind, target.row_count, target.column_count, seed=target.seed, flags=1
    )


@functools.lru_cache(maxsize=WORLD_PREVIEW_CACHE_SIZE)
def _build_world_preview(world_name: str) -> Preview:
    world = open_world(world_name)
    spec, maze = world.view, world.view.maze
    contents = Reachability(maze).build_distance_contents() if maze and maze.start else None
    details = [
        "{}×{}".format(*maze.cells.shape) if maze else pluralize(len(spec.variables), "variable")
    ]
    if spec.state_count:
        details.append(pluralize(spec.state_count, "state"))
    if not spec.is_discrete:
        details.append("continuous")
    if maze is not None and not spec.deterministic:
        details.append("moves slip")
    render_image = _select_render_function(spec, contents)
    if spec.bodies:
        render_image = partial(_render_arena_image, spec, _sample_start_point(world))
    title = maze.title if maze and maze.title else spec.name
    legend = "colour: steps from the start" if contents else ""
    return Preview(title, " · ".join(details), render_image, spec, legend=legend)


def _build_run_preview(run_directory: Path) -> Preview:
    reader = RunReader(run_directory)
    header, spec = reader.header, reader.view
    caption = reader.error_message or f"Still running: {reader.step_count:,} steps so far."
    if reader.summary:
        caption = format_outcome(reader.summary)
    if spec is None:
        return _build_error_preview(run_directory.name, caption)
    details = [format_method_label(header.method, header.preset), f"seed {header.seed}"]
    details += [f"{name}={value}" for name, value in header.chosen.items()]
    contents = _build_final_route_contents(reader, spec)
    return Preview(
        spec.name,
        " · ".join(details),
        _select_render_function(spec, contents),
        caption=caption,
        legend="the final route, over exact values" if contents else "",
    )


def _build_sweep_preview(sweep_directory: Path) -> Preview:
    sweep = SweepReader(sweep_directory)
    manifest = sweep.manifest
    return Preview(
        manifest.title or manifest.name,
        f"{pluralize(len(manifest.groups), 'group')} · {pluralize(manifest.seeds, 'seed')}",
        SweepResults(sweep).render_table,
        caption=f"A sweep, {sweep.status}: {format_progress(sweep)}.",
    )


def _build_error_preview(title: str, message: str) -> Preview:
    return Preview(
        title, "", lambda buffer, theme: render_placeholder(buffer, message, theme.error)
    )


def _build_final_route_contents(reader: RunReader, spec: WorldSpec) -> MazeContents | None:
    """Draw the final policy's route over the exact values, if the run is on a maze and has one."""
    final_policy = reader.read_latest_event(FinalPolicyEvent)
    exact_solution = reader.read_latest_event(ExactSolutionEvent)
    route = None if final_policy is None else final_policy.route
    if spec.maze is None or spec.coordinates is None or route is None or not len(route):
        return None
    slices, values = Slices(spec), exact_solution.value if exact_solution else None
    layer = Layer(values=values, opacity=VALUE_OPACITY, paths=(StatePath(route),))
    return MazeContents(slices, slices.get_slice(int(route[0])), layer)


def _select_render_function(spec: WorldSpec, contents: MazeContents | None) -> RenderFunction:
    if spec.maze is not None:
        return partial(_render_maze_image, spec.maze, contents)
    return partial(_render_spaces, spec)


def _render_maze_image(
    maze: Maze, contents: MazeContents | None, buffer: CellBuffer, theme: Theme
) -> None:
    render_maze(buffer, maze, theme, contents)


def _sample_start_point(world: World) -> NDArray[np.float64]:
    """Return the features of the initial state for seed 0."""
    state = world.dynamics.reset(np.random.default_rng(0))
    variable_count = len(world.view.variables)
    return np.array([world.dynamics.observe(state, index) for index in range(variable_count)])


def _render_arena_image(
    spec: WorldSpec, point: NDArray[np.float64], buffer: CellBuffer, theme: Theme
) -> None:
    """Render the world's bodies at `point`, in the largest centered square."""
    if height := min(buffer.height, buffer.width // 2):
        left, top = buffer.width // 2 - height, (buffer.height - height) // 2
        render_arena(buffer.get_region(left, top, 2 * height, height), spec, point[None], theme)


def _render_spaces(spec: WorldSpec, buffer: CellBuffer, theme: Theme) -> None:
    """Render the range of each state variable and the action names, for a world without a grid."""
    action_lines = textwrap.wrap(
        ", ".join(spec.actions), max(buffer.width - 4, 1), max_lines=MAX_ACTION_LINE_COUNT
    )
    variables = spec.variables[: max(buffer.height - len(action_lines) - 4, 1)]
    name_width = max((len(variable.name) for variable in variables), default=0) + 2
    available_width = buffer.width - name_width - RANGE_LABELS_WIDTH
    bar_width = min(max(available_width, MIN_RANGE_BAR_WIDTH), MAX_RANGE_BAR_WIDTH)
    lines = [[Span("The agent sees", theme.foreground, BOLD)]]
    lines += [
        [
            Span(variable.name.ljust(name_width), theme.foreground),
            Span(f"{format_compact(variable.low):>6} ", theme.muted),
            Span("━" * bar_width, theme.accent),
            Span(f" {format_compact(variable.high)}", theme.muted),
        ]
        for variable in variables
    ]
    if hidden_count := len(spec.variables) - len(variables):
        lines.append([Span(f"and {hidden_count:,} more", theme.muted)])
    lines += [[], [Span("It can", theme.foreground, BOLD)]]
    lines += [[Span(line, theme.foreground)] for line in action_lines]
    left = max((buffer.width - max(map(measure_width, lines))) // 2, 1)
    for y, spans in enumerate(lines, start=max((buffer.height - len(lines)) // 2, 0)):
        buffer.write_spans(left, y, *spans)
