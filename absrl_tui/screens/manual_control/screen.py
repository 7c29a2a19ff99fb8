"""The screen on which the user controls the agent, over any overlay of a paused run."""

import asyncio
from dataclasses import dataclass, replace
from functools import partial
from typing import override

from absrl.abstractions.layer import StatePath
from absrl.errors import InputError
from absrl.training.request import RunRequest
from absrl.worlds.base import SUCCESS, TERMINATED
from absrl.worlds.registry import open_world
from absrl_tui.keymap import DIRECTION_OFFSETS, Action, get_key_labels
from absrl_tui.method_views.base import build_world_widget, get_method_views
from absrl_tui.playback.run_snapshot import RunSnapshot
from absrl_tui.rendering.cell_buffer import BOLD, CellBuffer, Span
from absrl_tui.rendering.glyphs import get_action_glyph
from absrl_tui.rendering.layer import Layer
from absrl_tui.rendering.text import format_decimal, pluralize
from absrl_tui.screens.common.dialogs import confirm_module_imports, make_error_handler
from absrl_tui.screens.manual_control.episode import ManualEpisode
from absrl_tui.screens.manual_control.route_panel import ROUTE_COLORS, RoutePanel, StepLogEntry
from absrl_tui.screens.playback.actions import OVERLAY_GROUP, VIEW_ACTIONS, build_method_actions
from absrl_tui.screens.playback.panel_screen import PanelScreen
from absrl_tui.screens.playback.rerun import format_recorded_maze, resolve_recorded_world
from absrl_tui.view_state.method_presenter import Overlay
from absrl_tui.view_state.state import ViewState
from absrl_tui.widgets.inspector import Inspector
lazy from absrl.worlds.grid.world import create_grid_world

GLYPHS_BY_DIRECTION = {"left": "←↺−", "down": "↓", "up": "↑»", "right": "→↻+"}
"""An arrow key performs the first action whose glyph is listed for it."""
EXTRA_ACTION_KEYS = ("space", "enter", "x", "c", "b", "n", "m", "e")
"""The keys of the remaining actions, in action order."""
ABSTRACT_STATE_TERMS = ("region", "leaf")
"""The labels of the inspector fields that identify an abstract state."""
INHERITED_ACTION_IDS = (
    "overlay",
    "previous_overlay",
    "all_subspaces",
    "zoom_in",
    "zoom_out",
    "x_variable",
    "y_variable",
)
MAX_COMPARISON_OPACITY = 0.35
MAX_RESERVED_INSPECTOR_HEIGHT = 8


@dataclass(kw_only=True)
class ManualControlState(ViewState):
    """A view state whose snapshot has the user's trajectory instead of the recorded one."""

    route_panel: RoutePanel

    @override
    def update_snapshots(self, seconds: float = 0.0) -> None:
        trajectory = self.route_panel.episode.build_trajectory()
        self.snapshots = [RunSnapshot(self.player.runs[0], self.player.playhead, trajectory)]

    @override
    def resolve_layer(self, snapshot: RunSnapshot) -> tuple[Overlay, Layer | None]:
        """Hide the run's routes unless the user selects their overlay or compares routes."""
        overlay, layer = super().resolve_layer(snapshot)
        if snapshot.run.slices is None:
            return overlay, layer
        if layer is not None and layer.paths and not layer.is_colored and self.overlay_name is None:
            overlay, layer = replace(overlay, name="Maze"), Layer()
        layer = layer or Layer()
        if not self.route_panel.is_comparing:
            return overlay, layer if self.overlay_name else replace(layer, paths=())
        routes = {**snapshot.run.paths, "yours": snapshot.trajectory["state"]}
        colors = {name: color for name, color in ROUTE_COLORS.items() if name in routes}
        return overlay, replace(
            layer,
            opacity=min(layer.opacity, MAX_COMPARISON_OPACITY),
            glyphs=None,
            paths=tuple(StatePath(routes[name], color) for name, color in colors.items()),
            legend_entries=tuple((color, name) for name, color in reversed(colors.items())),
        )


class _PinnedInspector(Inspector):
    """An inspector that keeps some height however much the route panel requests."""

    @override
    def get_reserved_height(self, view_state: ViewState) -> int:
        return min(self.get_min_height(view_state), MAX_RESERVED_INSPECTOR_HEIGHT)


class ManualControlScreen(PanelScreen):
    """Maps keys to the world's actions, and shows each step's reward and abstract state."""

    OPTIONAL_HINTS = ("all", "zoom", "axes", "again")

    def __init__(self, paused_state: ViewState, episode: ManualEpisode) -> None:
        self.episode = episode
        self.route_panel = RoutePanel(episode)
        view_state = ManualControlState(
            paused_state.player, paused_state.theme, route_panel=self.route_panel
        )
        view_state.overlay_name = paused_state.overlay_name
        view_state.compare_slices = False
        view_state.zoom = paused_state.zoom
        view_state.plane_axes = paused_state.plane_axes
        view_state.update_snapshots()
        all_method_actions = build_method_actions(get_method_views(view_state))
        *control_actions, close_action = MANUAL_CONTROL_ACTIONS
        actions = [
            *control_actions,
            *(action for action in VIEW_ACTIONS if action.id in INHERITED_ACTION_IDS),
            *(action for action in all_method_actions if action.group == OVERLAY_GROUP),
            close_action,
        ]
        side_panels = [self.route_panel, _PinnedInspector()]
        super().__init__(view_state, actions, [build_world_widget(view_state, 0)], side_panels)
        action_names = view_state.focused_snapshot.world_spec.actions
        self._actions_by_direction = {
            direction: action
            for action, name in reversed(list(enumerate(action_names)))
            for direction, glyphs in GLYPHS_BY_DIRECTION.items()
            if get_action_glyph(name) in glyphs
        }
        arrow_actions = self._actions_by_direction.values()
        self._extra_actions = [
            action for action in range(len(action_names)) if action not in arrow_actions
        ]

    @override
    def on_screen_resume(self) -> None:
        action_names = self.view_state.focused_snapshot.world_spec.actions
        self.route_panel.key_bindings = [
            (next(iter(get_key_labels(key_action, self.actions_by_key)), ""), action_names[action])
            for key_action, action in zip(EXTRA_KEY_ACTIONS, self._extra_actions, strict=False)
        ]

    def take_arrow_action(self, direction: str) -> None:
        """Take the world action that is mapped to the arrow key named `direction`."""
        self._try_action(self._actions_by_direction.get(direction))

    def take_extra_action(self, index: int) -> None:
        """Take the world action that is mapped to `EXTRA_ACTION_KEYS[index]`."""
        self._try_action(self._extra_actions[index] if index < len(self._extra_actions) else None)

    def _try_action(self, action: int | None) -> None:
        """Take `action`, or show why it cannot be taken."""
        action_names = self.view_state.focused_snapshot.world_spec.actions
        if action is None:
            self.show_status("This world has no action on that key.")
        elif self.episode.outcome:
            self.show_status("The episode is over. Take a move back, or start again.")
        elif not self.episode.is_action_valid(action):
            self.show_status(f"“{action_names[action]}” is not on offer here.")
        else:
            self.episode.take_action(action)
            self._log_step(action_names[action])

    def _log_step(self, action_name: str) -> None:
        """Append the last step to the log, with values taken from the method's inspector fields."""
        self.view_state.update_snapshots()
        snapshot, panel = self.view_state.focused_snapshot, self.route_panel
        presenter, transition = (
            self.view_state.get_presenter(snapshot),
            self.episode.transitions[-1],
        )
        fields = dict(presenter.build_step_fields(snapshot))
        state = self.view_state.get_inspected_state(snapshot)
        state_fields = [] if state is None else presenter.build_state_fields(snapshot, state)
        fields |= state_fields or presenter.build_point_fields(snapshot, transition.point)
        panel.abstract_state_term = next(
            (term for term in ABSTRACT_STATE_TERMS if term in fields), ""
        )
        entry = StepLogEntry(
            action_name,
            reward=format_decimal(transition.reward, signed=True),
            shaping_reward=fields.get("shaping", ""),
            abstract_state=fields.get(panel.abstract_state_term, "").partition(" (")[0],
        )
        panel.step_log.append(entry)
        panel.is_comparing = bool(self.episode.outcome)

    def undo_step(self) -> None:
        self.episode.rewind_to_step(max(self.episode.step_count - 1, 0))
        self._truncate_step_log()

    def restart_episode(self) -> None:
        self.episode.restart_with_new_seed()
        self._truncate_step_log()

    def _truncate_step_log(self) -> None:
        """Drop the log entries of steps that were undone, and close the comparison."""
        del self.route_panel.step_log[self.episode.step_count :]
        self.route_panel.is_comparing = False

    def toggle_comparison(self) -> None:
        self.route_panel.is_comparing = not self.route_panel.is_comparing

    @override
    def render_header(self, buffer: CellBuffer) -> None:
        theme, snapshot = self.view_state.theme, self.view_state.focused_snapshot
        status = Span("▶ you have the controls", theme.accent, BOLD)
        status_x = buffer.write_right_aligned(0, status, margin=1)
        name = Span(snapshot.world_spec.name, theme.foreground, BOLD)
        detail = Span(
            f" · {self.view_state.format_run_label(snapshot)} at step {snapshot.step:,}",
            theme.muted,
        )
        buffer.get_region(0, 0, status_x - 1, 1).write_spans(1, 0, name, detail)

    @override
    def build_caption(self) -> Span:
        theme, panel = self.view_state.theme, self.route_panel
        if not panel.step_log:
            description = self.view_state.focused_snapshot.world_spec.description
            return Span(description or "Steer with the arrow keys.", theme.foreground)
        entry = panel.step_log[-1]
        parts = [f"{entry.action_name.capitalize()}: reward {entry.reward}"]
        if entry.shaping_reward:
            parts.append(f"shaping {entry.shaping_reward}")
        if entry.abstract_state:
            parts.append(f"in {panel.abstract_state_term} {entry.abstract_state}")
        prefix = f"{self._format_outcome()} " if self.episode.outcome else ""
        return Span(f"{prefix}{', '.join(parts)}.", theme.foreground)

    def _format_outcome(self) -> str:
        """Describe how the episode ended, relative to the optimum in a deterministic world."""
        episode, optimal_steps = (
            self.episode,
            self.view_state.focused_snapshot.get_optimal_metric("steps"),
        )
        steps = pluralize(episode.step_count, "step")
        if not episode.outcome & SUCCESS:
            verb = "ends" if episode.outcome & TERMINATED else "is cut"
            return f"The episode {verb} after {steps}."
        if optimal_steps and episode.is_deterministic:
            ratio = episode.step_count / optimal_steps
            return f"Done in {steps}, {ratio:.2f}× the optimal {optimal_steps:,.0f}."
        return f"Done in {steps}."


def open_manual_control(screen: PanelScreen) -> None:
    """Pause playback, copy the focused run's world in a thread, and open manual control on it."""
    screen.player.is_playing = False
    paused_state = screen.view_state.copy_paused()
    on_error = make_error_handler(screen, "You cannot take the controls")
    run, header = paused_state.focused_snapshot.run, paused_state.focused_snapshot.reader.header
    # The episode starts in the same state as the routes that it will be compared with.
    start_state = next((int(route[0]) for route in run.paths.values()), None)

    def create_episode() -> ManualEpisode:
        if run.world_spec.maze is not None and format_recorded_maze(run.reader) is not None:
            world = create_grid_world(run.world_spec.maze)
        else:
            world = open_world(*resolve_recorded_world(run.reader))
        return ManualEpisode(world, run, start_state, header.seed)

    async def push_screen_when_ready() -> None:
        try:
            episode = await asyncio.to_thread(create_episode)
        except InputError as error:
            on_error(str(error))
            return
        if screen.is_active:
            screen.app.push_screen(ManualControlScreen(paused_state, episode))

    confirm_module_imports(
        screen, [RunRequest(header.world)], lambda: screen.run_worker(push_screen_when_ready())
    )


ACTION_GROUP = "Controls"
EXTRA_KEY_ACTIONS = [
    Action(
        f"action_{index + 1}",
        key,
        f"Other action {index + 1}",
        ACTION_GROUP,
        partial(ManualControlScreen.take_extra_action, index=index),
    )
    for index, key in enumerate(EXTRA_ACTION_KEYS)
]
MANUAL_CONTROL_ACTIONS = [
    *(
        Action(
            f"steer_{direction}",
            f"{direction} {key}",
            f"Steer {direction}",
            ACTION_GROUP,
            partial(ManualControlScreen.take_arrow_action, direction=direction),
            "steer",
        )
        for key, direction in zip("hjkl", DIRECTION_OFFSETS, strict=True)
    ),
    Action(
        "take_back",
        ", backspace",
        "Take a move back",
        ACTION_GROUP,
        ManualControlScreen.undo_step,
        "undo",
    ),
    Action(
        "start_again",
        "r home",
        "Start again",
        ACTION_GROUP,
        ManualControlScreen.restart_episode,
        "again",
    ),
    Action(
        "compare_routes",
        "= end",
        "Compare the routes",
        ACTION_GROUP,
        ManualControlScreen.toggle_comparison,
        "compare",
    ),
    *EXTRA_KEY_ACTIONS,
    Action(
        "hand_back",
        "escape P",
        "Hand the controls back",
        "App",
        ManualControlScreen.close_screen,
        "back",
    ),
]
OPEN_MANUAL_CONTROL = Action(
    "take_controls", "P", "Take the controls", "Time", open_manual_control, "steer"
)
