"""The actions of the playback screen. A method adds further actions through its `MethodView`."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from absrl_tui.keymap import DIRECTION_OFFSETS, Action, cycle_choice
from absrl_tui.method_views.base import MethodView
from absrl_tui.playback.run_snapshot import Playhead
from absrl_tui.screens.common.dialogs import Prompt
from absrl_tui.screens.playback.panel_screen import PanelScreen
from absrl_tui.view_state.state import FIRST_WORLD_WIDGET
from absrl_tui.widgets.maze_widget import MazeWidget
from absrl_tui.widgets.plane_widget import PlaneWidget

SCRUB_FRACTION = 0.02
"""The fraction of the timeline by which one key press seeks."""
PAN_PIXELS = 12
MAX_EPISODE_DIGITS = 15
NUMBERED_OVERLAY_COUNT = 9
OVERLAY_GROUP = "Overlays"
X_AXIS, Y_AXIS = 0, 1

# In the handlers below, `direction` is 1 for next or forward, and -1 for previous or backward.


def _toggle_pause(screen: PanelScreen) -> None:
    screen.player.toggle_pause()


def _step_playhead(direction: int, screen: PanelScreen) -> None:
    screen.player.step_once(direction)


def _change_speed(direction: int, screen: PanelScreen) -> None:
    screen.player.change_speed(direction)


def _seek_by_fraction(direction: int, screen: PanelScreen) -> None:
    screen.player.seek_to_progress(screen.player.progress + direction * SCRUB_FRACTION)


def _jump_to_stage(direction: int, screen: PanelScreen) -> None:
    screen.player.jump_to_nearest(screen.player.find_stage_starts().values(), direction)


def _jump_to_episode(direction: int, screen: PanelScreen) -> None:
    """Seek to the focused run's adjacent episode start, or to the timeline's end if none exists."""
    player, origin = screen.player, screen.player.playhead
    episode, run = (
        screen.view_state.focused_snapshot.episode,
        screen.view_state.focused_snapshot.run,
    )
    is_forward = direction > 0
    player.seek_to_episode(episode + (is_forward and origin.step > 0), run)
    if not is_forward and player.playhead >= origin:
        player.seek_to_episode(episode - 1, run)
    if (player.playhead <= origin) == is_forward:
        player.seek(player.schedule.last_position if is_forward else Playhead())


def _prompt_for_episode(screen: PanelScreen) -> None:
    """Prompt for a 1-based training episode number of the focused run, and pause at its start."""
    run = screen.view_state.focused_snapshot.run
    episodes = run.training_episodes["episode"]
    if not len(episodes):
        screen.show_status("No episode has ended yet.")
        return

    def handle_answer(answer: str | None) -> None:
        digits = (answer or "").replace(",", "")
        if digits.isdecimal() and len(digits) <= MAX_EPISODE_DIGITS:
            episode_number = min(max(int(digits), 1), len(episodes))
            screen.player.seek_to_episode(int(episodes[episode_number - 1]), run)
            screen.player.is_playing = False
        elif answer:
            screen.show_status(f"{answer} is not the number of an episode.")
        screen.redraw_screen()

    screen.app.push_screen(Prompt(f"Go to episode (1 to {len(episodes):,})"), handle_answer)


def _seek_to_start(screen: PanelScreen) -> None:
    screen.player.seek(Playhead())


def _seek_to_end(screen: PanelScreen) -> None:
    """Seek to the last position. If a run is still live, keep following it at unlimited speed."""
    player = screen.player
    player.seek(player.schedule.last_position)
    if player.is_live:
        player.is_playing, player.speed = True, math.inf


def _restore_autoplay(screen: PanelScreen) -> None:
    """Let the schedule and the method's view select the speed, overlay and slice again."""
    view_state = screen.view_state
    view_state.player.speed = None
    view_state.overlay_name = None
    view_state.selected_slice = None
    view_state.compare_slices = None


def _cycle_overlay(direction: int, screen: PanelScreen) -> None:
    view_state = screen.view_state
    overlays = view_state.get_presenter(view_state.focused_snapshot).overlays
    names = [None, *(overlay.name for overlay in overlays)]
    view_state.overlay_name = cycle_choice(names, view_state.overlay_name, direction)


def _toggle_overlay(name: str, screen: PanelScreen) -> None:
    """Select the named overlay, or return to automatic selection if it is already selected."""
    screen.view_state.overlay_name = None if screen.view_state.overlay_name == name else name


def _cycle_slice(direction: int, screen: PanelScreen) -> None:
    view_state = screen.view_state
    if slices := view_state.focused_snapshot.run.slices:
        # The agent's slice is not necessarily selectable.
        visible_slice = view_state.get_visible_slice(view_state.focused_snapshot)
        choices = sorted({*slices.selectable_slices, visible_slice})
        view_state.selected_slice = cycle_choice(choices, visible_slice, direction)


def _track_agent(screen: PanelScreen) -> None:
    """Clear the selections that stop the view from following the agent."""
    view_state = screen.view_state
    view_state.selected_slice = None
    view_state.center_cell = None
    view_state.cursor_point = None


def _toggle_all_slices(screen: PanelScreen) -> None:
    screen.view_state.show_all_slices = not screen.view_state.show_all_slices


def _toggle_maximized(screen: PanelScreen) -> None:
    screen.view_state.is_maximized = not screen.view_state.is_maximized


def _toggle_chart_x_unit(screen: PanelScreen) -> None:
    screen.view_state.chart_options.by_steps = not screen.view_state.chart_options.by_steps


def _cycle_chart_option(name: str, choices: Sequence[str], screen: PanelScreen) -> None:
    """Set the `ChartOptions` field `name` to the next of `choices`."""
    choice = cycle_choice(choices, getattr(screen.view_state.chart_options, name), 1)
    setattr(screen.view_state.chart_options, name, choice)
    screen.show_status(f"Chart {name}: {choice}.")


def _zoom_maze(direction: int, screen: PanelScreen) -> None:
    if isinstance(widget := screen.world_widget, MazeWidget):
        widget.change_zoom(screen.view_state, direction)


def _pan_maze(dx: int, dy: int, screen: PanelScreen) -> None:
    if isinstance(widget := screen.world_widget, MazeWidget):
        widget.pan_view(screen.view_state, dx * PAN_PIXELS, dy * PAN_PIXELS)


def has_multiple_slices(screen: PanelScreen) -> bool:
    """Return whether the focused run's world has more than one selectable slice."""
    slices = screen.view_state.focused_snapshot.run.slices
    return slices is not None and len(slices.selectable_slices) > 1


def _has_plane_widget(screen: PanelScreen) -> bool:
    return isinstance(screen.world_widget, PlaneWidget)


def _has_maze_widget(screen: PanelScreen) -> bool:
    return isinstance(screen.world_widget, MazeWidget)


def _cycle_axis_variable(axis: int, direction: int, screen: PanelScreen) -> None:
    if isinstance(widget := screen.world_widget, PlaneWidget):
        widget.cycle_axis(screen.view_state, axis, direction)
    else:
        screen.show_status("The axes of a maze are its rows and columns.")


def _move_cursor(dx: int, dy: int, screen: PanelScreen) -> None:
    """Send an arrow key to the focused panel, and to the world widget if the panel ignores it."""
    if not screen.focused_panel.handle_arrow_key(screen.view_state, dx, dy):
        screen.world_widget.handle_arrow_key(screen.view_state, dx, dy)


def _cycle_focus(direction: int, screen: PanelScreen) -> None:
    """Focus the adjacent world widget or non-empty side panel."""
    view_state = screen.view_state
    panels = [
        *screen.world_widgets,
        *(panel for panel in screen.side_panels if panel.get_min_height(view_state)),
    ]
    view_state.focused_panel_name = cycle_choice(
        [panel.name for panel in panels], view_state.focused_panel_name, direction
    )


def _send_enter_key(screen: PanelScreen) -> None:
    screen.focused_panel.handle_enter_key(screen.view_state)


def _undo_selection_or_close(screen: PanelScreen) -> None:
    """Reset the most specific of the user's view selections, or close the screen if none is set."""
    view_state = screen.view_state
    if view_state.is_maximized:
        view_state.is_maximized = False
    elif view_state.cursor_cell is not None:
        view_state.cursor_cell = None
    elif view_state.cursor_point is not None:
        view_state.cursor_point = None
    elif view_state.focused_panel_name != FIRST_WORLD_WIDGET:
        view_state.focused_panel_name = FIRST_WORLD_WIDGET
    elif view_state.zoom is not None:
        view_state.zoom = None
    elif view_state.show_all_slices:
        view_state.show_all_slices = False
    elif view_state.compare_slices is not None:
        view_state.compare_slices = None
    elif view_state.overlay_name is not None:
        view_state.overlay_name = None
    elif view_state.selected_slice is not None:
        view_state.selected_slice = None
    elif view_state.plane_axes is not None:
        view_state.plane_axes = None
    else:
        screen.close_screen()
        return
    if not view_state.zoom:
        view_state.center_cell = None


def build_method_actions(views: Sequence[MethodView]) -> list[Action]:
    """Collect the views' actions, and add one for each overlay. The first nine get digit keys."""
    actions = {action.id: action for view in views for action in view.actions}
    overlay_names = dict.fromkeys(overlay.name for view in views for overlay in view.overlays)
    for number, name in enumerate(overlay_names, start=1):
        action_id = "show_" + name.lower().replace(" ", "_")
        key = str(number) if number <= NUMBERED_OVERLAY_COUNT else ""
        handler = partial(_toggle_overlay, name)
        actions[action_id] = Action(action_id, key, f"Show: {name}", OVERLAY_GROUP, handler)
    return list(actions.values())


def _build_group(group: str, *rows: tuple[Any, ...]) -> list[Action]:
    """Create a group's actions from rows of (id, keys, title, handler[, hint[, predicate]])."""
    return [Action(action_id, keys, title, group, *rest) for action_id, keys, title, *rest in rows]


def _make_axis_handler(axis: int, direction: int) -> Callable[[PanelScreen], None]:
    return partial(_cycle_axis_variable, axis, direction)


_cycle_smoothing = partial(_cycle_chart_option, "smoothing", ("light", "heavy", "off"))
_cycle_axis_scales = partial(_cycle_chart_option, "axes", ("log steps", "linear", "log x"))

TIME_ACTIONS = _build_group(
    "Time",
    ("pause", "space", "Pause, play or replay", _toggle_pause, "pause"),
    ("step_back", ",", "Step back", partial(_step_playhead, -1), "step"),
    ("step", ".", "Step forward", partial(_step_playhead, 1), "step"),
    ("slower", "- _", "Slower", partial(_change_speed, -1), "speed"),
    ("faster", "+ =", "Faster", partial(_change_speed, 1), "speed"),
    ("story", "0", "Let the story lead again", _restore_autoplay),
    ("scrub_back", "<", "Scrub back", partial(_seek_by_fraction, -1)),
    ("scrub", ">", "Scrub forward", partial(_seek_by_fraction, 1)),
    ("previous_stage", "[", "Previous stage", partial(_jump_to_stage, -1), "stage"),
    ("next_stage", "]", "Next stage", partial(_jump_to_stage, 1), "stage"),
    ("previous_episode", "E pageup", "Previous episode", partial(_jump_to_episode, -1)),
    ("next_episode", "e pagedown", "Next episode", partial(_jump_to_episode, 1)),
    ("go_to_episode", "g", "Go to an episode", _prompt_for_episode),
    ("start", "home", "Go to the start", _seek_to_start),
    ("edge", "end G", "Go to the end or live edge", _seek_to_end),
)
VIEW_ACTIONS = [
    *_build_group(
        "Picture",
        ("overlay", "o", "Next overlay", partial(_cycle_overlay, 1), "overlay"),
        ("previous_overlay", "O", "Previous overlay", partial(_cycle_overlay, -1)),
        (
            "subspace",
            "s",
            "Next subspace",
            partial(_cycle_slice, 1),
            "subspace",
            has_multiple_slices,
        ),
        ("previous_subspace", "S", "Previous subspace", partial(_cycle_slice, -1)),
        ("follow", "f", "Follow the agent", _track_agent),
        (
            "all_subspaces",
            "a",
            "All subspaces at once",
            _toggle_all_slices,
            "all",
            has_multiple_slices,
        ),
        (
            "x_variable",
            "i",
            "Next variable across",
            _make_axis_handler(X_AXIS, 1),
            "axes",
            _has_plane_widget,
        ),
        ("y_variable", "v", "Next variable upward", _make_axis_handler(Y_AXIS, 1), "axes"),
        ("previous_x_variable", "I", "Previous variable across", _make_axis_handler(X_AXIS, -1)),
        ("previous_y_variable", "V", "Previous variable upward", _make_axis_handler(Y_AXIS, -1)),
        ("zoom_in", "z", "Zoom in", partial(_zoom_maze, 1), "zoom", _has_maze_widget),
        ("zoom_out", "Z", "Zoom out", partial(_zoom_maze, -1), "zoom"),
        *(
            (f"pan_{name}", f"{key} shift+{name}", f"Pan {name}", partial(_pan_maze, *offset))
            for key, (name, offset) in zip("HJKL", DIRECTION_OFFSETS.items(), strict=True)
        ),
        *(
            (
                f"cursor_{name}",
                f"{name} {key}",
                f"Cursor {name}",
                partial(_move_cursor, *offset),
                "inspect",
            )
            for key, (name, offset) in zip("hjkl", DIRECTION_OFFSETS.items(), strict=True)
        ),
    ),
    *_build_group(
        "Panes",
        ("next_pane", "tab", "Focus the next pane", partial(_cycle_focus, 1)),
        ("previous_pane", "shift+tab", "Focus the previous pane", partial(_cycle_focus, -1)),
        ("select", "enter", "Select in the focused pane", _send_enter_key),
        ("maximise", "m", "Maximise the focused pane", _toggle_maximized, "maximise"),
        ("smoothing", "c", "Chart smoothing", _cycle_smoothing),
        ("log_axis", "y", "Chart log axes", _cycle_axis_scales),
        ("x_axis", "x", "Chart by episodes or steps", _toggle_chart_x_unit),
        ("back", "escape", "Undo a choice, or go back", _undo_selection_or_close),
    ),
]
