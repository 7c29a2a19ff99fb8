"""Key bindings of the editors. They are separate so that validating keys.toml loads no editor."""

from collections.abc import Callable
from operator import methodcaller
from typing import Any

from absrl_tui.keymap import Action
from absrl_tui.screens.playback.actions import VIEW_ACTIONS

NAVIGATION_ID_PREFIXES = ("subspace", "x_variable", "y_variable", "zoom_", "pan_", "cursor_")


def make_edit_action(open_editor: Callable[[Any], object], abstraction_name: str) -> Action:
    """Make the playback action that calls `open_editor` with the playback screen."""

    def is_paused(screen: Any) -> bool:
        return screen.player.has_ended or not screen.player.is_playing

    title, hint = "Edit the abstraction", f"edit {abstraction_name}"
    return Action("edit_abstraction", "A", title, "Run again", open_editor, hint, is_paused)


def _make_action_group(group_name: str, *rows: tuple[Any, ...]) -> list[Action]:
    """Make one action from each (id, keys, title, command, hint) row.

    A command is a tuple of the name of an editor method and its arguments.
    """
    return [
        Action(action_id, keys, title, group_name, methodcaller(*command), hint)
        for action_id, keys, title, command, hint in rows
    ]


BACK_ACTIONS = _make_action_group(
    "Run", ("back", "escape", "Let go, or go back", ("handle_back",), "back")
)
NAVIGATION_ACTIONS = [
    action for action in VIEW_ACTIONS if action.id.startswith(NAVIGATION_ID_PREFIXES)
]
SHARED_ACTIONS = [
    *_make_action_group(
        "Edit",
        ("undo", "u ctrl+z", "Undo", ("move_in_history", -1), "undo"),
        ("redo", "U ctrl+y", "Redo", ("move_in_history", 1), ""),
    ),
    *_make_action_group(
        "Run",
        ("run", "enter", "Continue with this one", ("run_draft",), "run"),
        ("race", "r", "Race it and the learned", ("start_race",), "race"),
        ("freeze", "F", "Refinement on or frozen", ("toggle_refinement",), "freeze"),
        ("save", "S ctrl+s", "Save to a file", ("save_draft",), "save"),
    ),
    *BACK_ACTIONS,
    *NAVIGATION_ACTIONS,
]
REGION_ACTIONS = _make_action_group(
    "Edit",
    ("hold", "space v", "Paint with this region", ("toggle_brush",), "paint"),
    ("new_region", "n", "Paint a new region", ("start_new_region",), "new"),
    ("divide_columns", "|", "Divide at this column", ("split_region", 1), "divide"),
    ("divide_rows", "-", "Divide at this row", ("split_region", 0), "divide"),
    ("merge", "m", "Merge with another", ("merge_region",), "merge"),
    ("smaller_brush", "[", "Smaller brush", ("resize_brush", -1), ""),
    ("larger_brush", "]", "Larger brush", ("resize_brush", 1), ""),
    ("overlay", "o", "Regions, values or misled", ("cycle_overlay",), "overlay"),
)
SPLIT_ACTIONS = _make_action_group(
    "Edit",
    ("next_variable", "tab", "Cut on the next variable", ("select_next_variable", 1), "variable"),
    ("previous_variable", "shift+tab", "Cut on the one before", ("select_next_variable", -1), ""),
    ("lower_cut", "[ ,", "Move the cut lower", ("move_threshold", -1), "place"),
    ("higher_cut", "] .", "Move the cut higher", ("move_threshold", 1), "place"),
)
TREE_ACTIONS = _make_action_group(
    "Edit",
    ("split", "space", "Split the leaf here", ("split_leaf",), "split"),
    ("merge", "m", "Merge it and its sibling", ("merge_leaf",), "merge"),
    ("best_cut", "b", "Go to the learner's cut", ("select_best_split",), ""),
)
GUESS_ACTIONS = _make_action_group(
    "Guess", ("run", "enter space", "Guess, and see", ("submit_guess",), "guess")
)
EDITING_ACTIONS = [*SHARED_ACTIONS, *REGION_ACTIONS, *SPLIT_ACTIONS, *TREE_ACTIONS, *GUESS_ACTIONS]
