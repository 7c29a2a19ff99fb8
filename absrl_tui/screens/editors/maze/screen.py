"""The maze editor screen, which validates and solves the maze after each edit, and runs it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import override

import numpy as np
from textual import events
from textual.app import ComposeResult

from absrl.errors import InputError
from absrl.training.request import RunRequest
from absrl.worlds.map_formats.writer import format_maze
from absrl.worlds.maze import Maze
from absrl.worlds.options import WorldOptions
from absrl_tui.processes.route_client import OptimalRoute, RouteClient
from absrl_tui.rendering.cell_buffer import BOLD, CellBuffer, Rect, Span
from absrl_tui.rendering.text import pluralize, render_paragraph
from absrl_tui.rendering.theme import Theme
from absrl_tui.screens.actions import MAZE_EDITOR_ACTIONS
from absrl_tui.screens.common.autosave import delete_autosave, get_autosave_path, write_autosave
from absrl_tui.screens.common.base_screen import BackgroundTask, BaseScreen, ClickableCanvas
from absrl_tui.screens.common.dialogs import make_error_handler, prompt_and_save
from absrl_tui.screens.editors.maze.controller import EditorController
from absrl_tui.screens.editors.maze.draft import ERASER
from absrl_tui.screens.editors.maze.palette import render_palette
from absrl_tui.screens.editors.maze.validation import MazeValidation
from absrl_tui.screens.playback.rerun import ensure_maze_file
from absrl_tui.widgets.decorations import draw_titled_border, pad_horizontally

RIGHT_BUTTON = 3
LABEL_WIDTH = 9
MAX_DISPLAYED_SUCCESS = 0.995  # Higher probabilities would be rounded to 100%.


@dataclass(frozen=True)
class LaunchOptions:
    """How to run the edited maze. The editor sets the world of each request."""

    launch_runs: Callable[[BaseScreen, list[RunRequest]], object]
    fresh_requests: Sequence[RunRequest]
    continuation_requests: Sequence[RunRequest] = ()
    """The same runs as warm starts, with the focused run first. Empty if unsupported."""
    restarts_after_edit: bool = False
    """Whether the method discards its checkpoint when the maze has changed."""


class MazeEditorScreen(BaseScreen):
    """Shows the maze with its optimal route, beside the brush palette and the task's properties."""

    ACTIONS = MAZE_EDITOR_ACTIONS
    OPTIONAL_HINTS = ("move", "zoom", "brush", "erase", "hold", "undo")
    DEFAULT_CSS = """
    MazeEditorScreen #side { width: 28; }
    MazeEditorScreen.-wide #side { width: 32; }
    MazeEditorScreen.-tiny #side { display: none; }
    """

    def __init__(
        self, maze: Maze, launch_options: LaunchOptions, user_path: Path | None = None
    ) -> None:
        """Create the screen. `user_path` is the user's file that `maze` was read from, if any."""
        super().__init__()
        self.launch_options = launch_options
        self.controller = EditorController(maze, self.show_status)
        self._user_path = user_path
        self._maze_name = Path(maze.source).stem
        self._route_client = RouteClient()
        self._validation_task = BackgroundTask(self, MazeValidation)
        self._route_task = BackgroundTask(self, self._route_client.solve_maze)
        self._initial_optimal_steps: float | None = None
        self._map_canvas = ClickableCanvas(self._render_map, "map")
        self._side_canvas = ClickableCanvas(self._render_side_column, "side")
        self._initial_maze = self._last_autosaved_maze = self.maze
        maze_text = format_maze(self.maze)
        autosave_path = get_autosave_path(self._maze_name, maze_text)
        self._autosave_path = autosave_path if autosave_path.is_file() else None
        self._saved_text = None if self._autosave_path else maze_text
        self._is_saved = self._autosave_path is None
        self._autosave_error = ""

    @property
    def maze(self) -> Maze:
        return self.controller.draft.maze

    @property
    def _validation_error(self) -> str | None:
        validation = self._validation_task.result
        return validation.error_message if validation else None

    @property
    def _optimal_route(self) -> OptimalRoute | None:
        """The latest route, which may be of a previous edit. None while the maze is invalid."""
        return None if self._validation_error else self._route_task.result

    @override
    def compose_body(self) -> ComposeResult:
        yield self._map_canvas
        yield self._side_canvas

    def on_unmount(self) -> None:
        self._route_client.stop_process()

    @override
    def redraw_screen(self) -> None:
        maze = self.maze
        if maze is not self._last_autosaved_maze:
            self._last_autosaved_maze = maze
            self._update_autosave()
        super().redraw_screen()
        self._validation_task.request_result(maze)
        if self._validation_task.key is maze and self._validation_error is None and self.is_active:
            self._route_client.start_process()
            self._route_task.request_result(maze)
        if self._route_task.key is self._initial_maze and self._route_task.result:
            self._initial_optimal_steps = self._route_task.result.expected_steps

    def _update_autosave(self) -> None:
        """Replace the autosave with the current maze, or delete it if the maze is saved."""
        maze_text, previous_path = format_maze(self.maze), self._autosave_path
        self._is_saved = maze_text == self._saved_text
        if not self._is_saved and previous_path == get_autosave_path(self._maze_name, maze_text):
            return
        try:
            self._autosave_path = (
                None if self._is_saved else write_autosave(self._maze_name, maze_text)
            )
            self._autosave_error = ""
        except OSError as error:
            self._autosave_error = (
                f"No copy of your edits can be kept ({error.strerror}). Save them."
            )
        if previous_path is not None and previous_path != self._autosave_path:
            delete_autosave(previous_path)

    def save_maze(self) -> None:
        """Prompt for a path, and write the maze there."""
        maze_text = format_maze(self.maze)

        def on_saved(path: Path) -> None:
            self._user_path, self._maze_name, self._saved_text = path, path.stem, maze_text
            self._update_autosave()

        self.controller.end_stroke()
        prompt_and_save(self, str(self._user_path or f"{self._maze_name}.txt"), maze_text, on_saved)

    def handle_enter_key(self) -> None:
        """End the stroke, or place a missing mark, or else run, as a warm start if possible."""
        if self.controller.is_in_stroke:
            self.controller.end_stroke()
        elif brush := self.controller.missing_mark_brush:
            self.controller.place_mark(brush.symbol)
        else:
            options = self.launch_options
            self._run_requests(options.continuation_requests or options.fresh_requests)

    def run_from_scratch(self) -> None:
        self._run_requests(self.launch_options.fresh_requests)

    def start_race(self) -> None:
        """Race a warm start of the focused run against the same run from scratch."""
        options = self.launch_options
        if options.continuation_requests:
            self._run_requests([options.continuation_requests[0], options.fresh_requests[0]])
        else:
            self.show_status(
                "There is no knowledge to continue with. Run the maze, and then edit it."
            )

    def _run_requests(self, requests: Sequence[RunRequest]) -> None:
        """Launch `requests` on the edited maze, if it is valid."""
        self.controller.end_stroke()
        if MazeValidation(self.maze).error_message:
            self.show_status("Put this right first.")
            return
        try:
            world = str(ensure_maze_file(self._maze_name, format_maze(self.maze), self._user_path))
        except InputError as error:
            make_error_handler(self)(str(error))
            return
        edited_requests = [
            replace(request, world=world, options=WorldOptions()) for request in requests
        ]
        self.launch_options.launch_runs(self, edited_requests)

    def end_stroke_or_close(self) -> None:
        if self.controller.is_in_stroke:
            self.controller.end_stroke()
        else:
            self.close_screen()

    def adjust_zoom(self, direction: int) -> None:
        self.controller.viewport.adjust_zoom(direction)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        controller, viewport = self.controller, self.controller.viewport
        brush = ERASER if event.button == RIGHT_BUTTON else controller.selected_brush
        x, y = self._get_map_position(event)
        if viewport.projection and viewport.projection.find_cell(x, y):
            self.status_message = ""
            viewport.move_to_pointer(x, y, brush)
            if not brush.edge_field:
                viewport.snap_to_mark(x, y, controller.draft.cells)
            controller.start_stroke(brush)
            self.redraw_screen()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        controller, viewport = self.controller, self.controller.viewport
        if event.button and controller.is_in_stroke:
            previous_cursor = viewport.cursor
            viewport.move_to_pointer(*self._get_map_position(event), controller.stroke_brush)
            if viewport.cursor != previous_cursor:
                controller.continue_stroke(previous_cursor)
                self.redraw_screen()

    def on_mouse_up(self) -> None:
        self.controller.end_stroke()
        self.redraw_screen()

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._zoom_at_pointer(event, -1)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._zoom_at_pointer(event, 1)

    def _zoom_at_pointer(self, event: events.MouseEvent, direction: int) -> None:
        self.controller.end_stroke()
        self.controller.viewport.move_to_pointer(*self._get_map_position(event))
        self.adjust_zoom(direction)
        self.redraw_screen()

    def _get_map_position(self, event: events.MouseEvent) -> tuple[int, int]:
        """Return the pointer's (x, y) relative to the interior of the map's border."""
        return event.screen_offset - self._map_canvas.region.offset - (1, 1)

    @override
    def build_header(self, theme: Theme) -> tuple[list[Span], list[Span]]:
        size = "{}×{}".format(*self.controller.draft.cells.shape)
        name = Span(self._maze_name, theme.foreground, BOLD)
        status = [] if self._is_saved else [Span("• unsaved", theme.accent, BOLD)]
        return [name, Span(f" · {size} · edit the maze", theme.muted)], status

    @override
    def build_caption(self, theme: Theme) -> Span:
        controller, get_key, route = self.controller, self.get_key_label, self._optimal_route
        if self._autosave_error:
            return Span(self._autosave_error, theme.error, BOLD)
        if controller.is_in_stroke and controller.viewport.uses_keyboard:
            effect = "carry the mark" if controller.dragged_mark_cell else "paint"
            return Span(
                f"The arrows now {effect}. Press {get_key('place')} to let go.", theme.accent
            )
        if brush := controller.missing_mark_brush:
            hint = f"Click on the floor, or move the cursor there and press {get_key('run')}."
            return Span(f"This maze needs a {brush.name} mark. {hint}", theme.foreground)
        if self._validation_error:
            return Span(self._validation_error, theme.error, BOLD)
        if route and route.success_probability == 0 and self._route_task.key is self.maze:
            hint = f" Press {get_key('lift_cap')} to lift the cap." if self.maze.max_steps else ""
            return Span(f"Even the optimal policy never finishes an episode.{hint}", theme.error)
        text = f"Drag to paint, or to move a mark. Then {self._describe_run_keys()}."
        return Span(text, theme.foreground)

    def _describe_run_keys(self) -> str:
        """Return a clause that explains the keys that start a run."""
        options, run_key = self.launch_options, self.get_key_label("run")
        if options.restarts_after_edit and self.maze is not self._initial_maze:
            return f"{run_key} runs every stage again, as the published method needs after an edit"
        if not options.continuation_requests:
            return f"{run_key} to run it"
        step = options.continuation_requests[0].at
        checkpoint = "at the end" if step is None else f"at step {step:,}"
        return (
            f"{run_key} continues with what the agent knew {checkpoint}, "
            f"{self.get_key_label('afresh')} starts afresh, "
            f"and {self.get_key_label('race')} races the two"
        )

    def _render_map(self, buffer: CellBuffer, theme: Theme) -> None:
        viewport, validation, route = (
            self.controller.viewport,
            self._validation_task.result,
            self._optimal_route,
        )
        subtitle = f"zoom {viewport.zoom:g}" if viewport.zoom else ""
        interior = draw_titled_border(buffer, theme, self.maze.title or "Maze", subtitle)
        route_cells = route.cells if route else np.zeros((0, 2), np.int32)
        contents = validation.reachability.build_route_contents(route_cells) if validation else None
        viewport.render_view(interior, self.maze, theme, contents)

    def _render_side_column(self, buffer: CellBuffer, theme: Theme) -> None:
        """Render the palette, and below it the task's properties with buttons to change them."""
        controller, maze, click_handlers = (
            self.controller,
            self.maze,
            self._side_canvas.click_handlers,
        )
        top = render_palette(buffer, click_handlers, controller, theme, self.get_key_label)
        region = buffer.get_region(0, top, buffer.width, buffer.height - top)
        content = pad_horizontally(draw_titled_border(region, theme, "Task"))
        slip = Span(f"{controller.slip_probability:g}", theme.foreground)
        rows: list[tuple[str, Span, tuple[str, ...]]] = [
            ("rules", Span(maze.rules, theme.foreground), ("next_rules",)),
            ("slip", slip, ("less_slip", "more_slip")),
        ]
        if maze.max_steps:
            step_limit = Span(pluralize(maze.max_steps, "step"), theme.foreground)
            rows.append(("cap", step_limit, ("lift_cap",)))
        rows += [(label, value, ()) for label, value in self._build_status_rows(theme)]
        for y, (label, value, action_ids) in enumerate(rows):
            content.write_spans(0, y, Span(label.ljust(LABEL_WIDTH), theme.muted), value)
            right = content.width
            for action in reversed([action for action in self.actions if action.id in action_ids]):
                button = Span(f" {self.get_key_label(action.id)} ", theme.accent, BOLD)
                left = content.get_region(0, 0, right, content.height).write_right_aligned(
                    y, button
                )
                rect = Rect(left + 2, top + 1 + y, right - left, 1)
                click_handlers[rect] = partial(action.handler, self)
                right = left

        if content.height >= len(rows) + 4:
            legend = "Dark floor is out of reach. The line is the optimal route."
            render_paragraph(content, 0, len(rows) + 1, legend, theme.muted)

    def _build_status_rows(self, theme: Theme) -> list[tuple[str, Span]]:
        """Build (label, value) rows for the cursor, unreachable cells and the optimal route."""
        validation, route = self._validation_task.result, self._optimal_route
        unreachable_count = validation.unreachable_cell_count if validation else 0
        unreachable_color = theme.error if unreachable_count else theme.foreground
        rows = [
            ("cursor", Span("{},{}".format(*self.controller.viewport.cursor), theme.foreground)),
            ("cut off", Span(pluralize(unreachable_count, "cell"), unreachable_color)),
        ]
        is_stale = self._route_task.key is not self.maze
        if route is None or not route.success_probability:
            if self._validation_error or route:
                status = "no route"
            else:
                status = "solving…" if is_stale else "unknown"
            return [*rows, ("optimal", Span(status, theme.muted))]
        steps = _format_steps(route.expected_steps)
        rows.append(("optimal", Span(steps, theme.muted if is_stale else theme.success, BOLD)))
        initial_steps = self._initial_optimal_steps
        if initial_steps is not None and _format_steps(initial_steps) != steps:
            rows.append(("was", Span(_format_steps(initial_steps), theme.muted)))
        if route.success_probability < MAX_DISPLAYED_SUCCESS:
            rows.append(("succeeds", Span(f"{route.success_probability:.0%}", theme.foreground)))
        return rows


def _format_steps(expected_steps: float) -> str:
    return f"{expected_steps:,.1f}".removesuffix(".0") + " steps"
