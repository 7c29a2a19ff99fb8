"""The combined action lists of the playback screen and of the whole app."""

from collections.abc import Sequence
from typing import cast

from absrl.methods import get_all_methods
from absrl_tui.keymap import Action
from absrl_tui.method_views.base import MethodView
from absrl_tui.method_views.editing.actions import EDITING_ACTIONS
from absrl_tui.screens.common.action_screen import APP_ACTIONS
from absrl_tui.screens.common.dialogs import DIALOG_ACTIONS
from absrl_tui.screens.manual_control.screen import MANUAL_CONTROL_ACTIONS, OPEN_MANUAL_CONTROL
from absrl_tui.screens.playback.actions import TIME_ACTIONS, VIEW_ACTIONS, build_method_actions
from absrl_tui.screens.playback.variant_race import RACE_ACTION_ID, is_race_offered
from absrl_tui.view_state.method_presenter import load_method_view
lazy from absrl_tui.screens.actions import SCREEN_ACTIONS
lazy from absrl_tui.screens.editors.maze.entry_points import open_editor_for_run
lazy from absrl_tui.screens.home.screen import show_home_screen
lazy from absrl_tui.screens.playback.rerun import race_against_variant, reload_maze
lazy from absrl_tui.screens.run_form.screen import open_run_form

# The lambdas defer each lazy import until the action is invoked.
RERUN_ACTIONS = [
    Action(
        "what_if",
        "w",
        "What if: change and rerun",
        "Run again",
        lambda screen: open_run_form(screen),
        "what if",
    ),
    Action(
        "edit_maze",
        "M",
        "Edit the maze",
        "Run again",
        lambda screen: open_editor_for_run(screen),
        "edit",
    ),
    Action(
        "reload", "u f5", "Reload the edited maze", "Run again", lambda screen: reload_maze(screen)
    ),
    Action(
        "worlds",
        "W",
        "Worlds and recent runs",
        "Run again",
        lambda screen: show_home_screen(screen),
    ),
]
VARIANT_RACE_ACTION = Action(
    RACE_ACTION_ID,
    "B",
    "Race against our variant",
    "Run again",
    lambda screen: race_against_variant(screen),
    "race",
    lambda screen: is_race_offered(screen.view_state),
)


def build_playback_actions(views: Sequence[MethodView]) -> list[Action]:
    """Return the playback screen's actions, including those of `views`, in footer order.

    A narrow footer keeps its first hints, so those of `views` directly follow pause and step.
    """
    view_actions = build_method_actions(views)
    return [
        *TIME_ACTIONS[:3],
        *(action for action in view_actions if action.hint),
        VARIANT_RACE_ACTION,
        *TIME_ACTIONS[3:],
        OPEN_MANUAL_CONTROL,
        *RERUN_ACTIONS,
        *VIEW_ACTIONS,
        *(action for action in view_actions if not action.hint),
    ]


def list_all_actions() -> list[Action]:
    """Return the actions of every screen and method, for validating keys.toml."""
    views = [cast(MethodView, load_method_view(name)) for name in (*get_all_methods(), "")]
    return [
        *APP_ACTIONS,
        *DIALOG_ACTIONS,
        *MANUAL_CONTROL_ACTIONS,
        *EDITING_ACTIONS,
        *build_playback_actions(views),
        *SCREEN_ACTIONS,
    ]
