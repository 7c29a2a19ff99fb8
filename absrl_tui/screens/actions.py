"""The actions of the home, run form, sweep, legend and maze editor screens.

Handlers refer to screen methods by name, so that validating keys.toml imports no screen.
"""

from collections.abc import Callable
from operator import attrgetter, methodcaller
from typing import Any

from absrl.worlds.maze import FLAG, GOAL, START
from absrl_tui.keymap import DIRECTION_OFFSETS, Action

PAGE_ROW_COUNT = 10
UNBOUNDED_ROW_COUNT = 10**9
JUMP_PIXELS = 8
NUMBERED_BRUSH_COUNT = 10

type ActionRow = tuple[Any, ...]
"""(id, keys, title, handler[, hint[, is_hint_visible]])."""


def _build_group(group: str, *rows: ActionRow) -> list[Action]:
    return [Action(action_id, keys, title, group, *rest) for action_id, keys, title, *rest in rows]


def _build_navigation_rows(hint: str) -> list[ActionRow]:
    """Build the vertical navigation of a screen that has `move_selection(row_delta)`."""
    return [
        ("cursor_up", "up k", "Up", methodcaller("move_selection", -1), hint),
        ("cursor_down", "down j", "Down", methodcaller("move_selection", 1), hint),
        ("page_up", "pageup", "Up a page", methodcaller("move_selection", -PAGE_ROW_COUNT)),
        ("page_down", "pagedown", "Down a page", methodcaller("move_selection", PAGE_ROW_COUNT)),
        ("first", "home", "Go to the first", methodcaller("move_selection", -UNBOUNDED_ROW_COUNT)),
        ("last", "end", "Go to the last", methodcaller("move_selection", UNBOUNDED_ROW_COUNT)),
    ]


def _build_cycle_rows(noun: str, method_name: str, *hint: object) -> list[ActionRow]:
    """Build the left and right actions, which call the screen's method with -1 and 1."""
    return [
        ("previous_choice", "left h", f"Previous {noun}", methodcaller(method_name, -1), *hint),
        ("next_choice", "right l space", f"Next {noun}", methodcaller(method_name, 1), *hint),
    ]


def _call_controller(method_name: str, *arguments: object) -> Callable[[Any], object]:
    """Return a handler that calls a method of the maze editor's controller."""
    return lambda editor: getattr(editor.controller, method_name)(*arguments)


def _can_continue_run(editor: Any) -> bool:
    return bool(editor.launch_options.continuation_requests)


_DIRECTION_KEYS = list(zip("hjkl", DIRECTION_OFFSETS.items(), strict=True))
MAZE_EDITOR_ACTIONS = [
    *_build_group(
        "Paint",
        ("place", "space", "Paint, or lift a mark", _call_controller("apply_brush_once"), "paint"),
        ("hold", "v", "Hold the brush down", _call_controller("toggle_stroke"), "hold"),
        ("remove", "x delete", "Erase here", _call_controller("erase_at_cursor"), "erase"),
        ("undo", "u ctrl+z", "Undo", _call_controller("undo_stroke"), "undo"),
        ("redo", "U ctrl+y", "Redo", _call_controller("redo_stroke")),
        ("place_start", "s", "Put the start here", _call_controller("place_mark", START)),
        ("place_goal", "g", "Put the goal here", _call_controller("place_mark", GOAL)),
        ("place_flag", "f", "Add or remove a flag here", _call_controller("place_mark", FLAG)),
    ),
    *_build_group(
        "Run",
        ("run", "enter", "Run, or continue the run", methodcaller("handle_enter_key"), "run"),
        (
            "afresh",
            "a",
            "Start afresh",
            methodcaller("run_from_scratch"),
            "afresh",
            _can_continue_run,
        ),
        ("race", "r", "Race the two", methodcaller("start_race"), "race", _can_continue_run),
        ("save", "S ctrl+s", "Save to a file", methodcaller("save_maze"), "save"),
        ("back", "escape", "Let go, or go back", methodcaller("end_stroke_or_close")),
    ),
    *_build_group(
        "Task",
        ("next_rules", "R", "Next rules", _call_controller("select_next_rules")),
        ("less_slip", "[", "Less slip", _call_controller("adjust_slip", -1)),
        ("more_slip", "]", "More slip", _call_controller("adjust_slip", 1)),
        ("lift_cap", "C", "Lift the cap on steps", _call_controller("remove_step_limit")),
    ),
    *_build_group(
        "Map",
        *(
            (
                f"cursor_{name}",
                f"{name} {key}",
                f"Cursor {name}",
                _call_controller("move_cursor", *offset),
                "move",
            )
            for key, (name, offset) in _DIRECTION_KEYS
        ),
        *(
            (
                f"pan_{name}",
                f"{key.upper()} shift+{name}",
                f"Leap {name}",
                _call_controller("move_cursor", *offset, JUMP_PIXELS),
            )
            for key, (name, offset) in _DIRECTION_KEYS
        ),
        ("zoom_in", "z +", "Zoom in", methodcaller("adjust_zoom", 1), "zoom"),
        ("zoom_out", "Z -", "Zoom out", methodcaller("adjust_zoom", -1), "zoom"),
    ),
    *_build_group(
        "Brush",
        ("next_mark", "tab", "Next brush", _call_controller("cycle_brush", 1), "brush"),
        ("previous_mark", "shift+tab", "Previous brush", _call_controller("cycle_brush", -1)),
        *(
            (
                f"brush_{index}",
                str(index),
                f"Brush {index}",
                _call_controller("select_brush", index),
            )
            for index in range(NUMBERED_BRUSH_COUNT)
        ),
    ),
]

HOME_ACTIONS = _build_group(
    "Home",
    ("run", "enter", "Run a world, or open a run", methodcaller("open_selection"), "go"),
    *_build_navigation_rows("choose"),
    *_build_cycle_rows("method or size", "cycle_option", "change", attrgetter("has_options")),
    ("what_if", "w", "Change settings first", methodcaller("open_run_form"), "settings"),
    ("edit_maze", "M", "Edit the maze", methodcaller("open_maze_editor"), "edit"),
    (
        "shuffle",
        "n",
        "Another new maze",
        methodcaller("increment_maze_seed"),
        "another",
        attrgetter("is_generated_maze_selected"),
    ),
    (
        "remove",
        "x delete",
        "Discard the maze",
        methodcaller("discard_autosave"),
        "discard",
        attrgetter("is_autosave_selected"),
    ),
    ("next_pane", "tab shift+tab", "Worlds or recent runs", methodcaller("switch_list"), "recent"),
    ("back", "escape", "Go back to the run", methodcaller("close_screen")),
)

RUN_FORM_ACTIONS = _build_group(
    "What if",
    ("run", "enter", "Run it", methodcaller("submit_run"), "run"),
    ("race", "r", "Race against this run", methodcaller("submit_race"), "race"),
    *_build_cycle_rows("value", "step_value", "change"),
    ("reset", "u delete", "Back to the default", methodcaller("reset_value"), "reset"),
    ("write", "i", "Type any text", methodcaller("prompt_for_value")),
    ("erase", "backspace", "Erase a character", methodcaller("delete_character")),
    *_build_navigation_rows(""),
    ("back", "escape", "Go back", methodcaller("close_screen"), "back"),
)

SWEEP_ACTIONS = _build_group(
    "Sweep",
    ("run", "enter", "Open this run", methodcaller("open_selected_run"), "open"),
    *_build_navigation_rows("group"),
    *_build_cycle_rows("seed", "move_seed_selection", "seed"),
    ("metric", "o", "Next metric", methodcaller("cycle_chart_option", "metric"), "metric"),
    ("x_axis", "x", "By episodes or steps", methodcaller("cycle_chart_option", "axis"), "axis"),
    ("race", "r", "Race the charted groups", methodcaller("open_charted_runs"), "race"),
    ("log_axis", "y", "Log axes", methodcaller("cycle_chart_option", "scales"), "log"),
    ("smoothing", "c", "Smoothing", methodcaller("cycle_chart_option", "smoothing"), "smooth"),
    ("maximise", "m", "Maximise curves or table", methodcaller("cycle_maximized"), "maximise"),
    ("back", "escape", "Go back", methodcaller("restore_layout_or_close")),
)

LEGEND_ACTIONS = _build_group(
    "Symbols",
    *(
        (
            f"means_{name}",
            name[0],
            f"It is the {name}",
            methodcaller("assign_and_advance", name),
            name,
        )
        for name in ("wall", "floor", "start", "goal")
    ),
    *_build_cycle_rows("meaning", "cycle_meaning", "others"),
    ("run", "enter", "Go on", methodcaller("submit_legend"), "go on"),
    *_build_navigation_rows(""),
)

SCREEN_ACTIONS = [
    *LEGEND_ACTIONS,
    *HOME_ACTIONS,
    *RUN_FORM_ACTIONS,
    *MAZE_EDITOR_ACTIONS,
    *SWEEP_ACTIONS,
]
