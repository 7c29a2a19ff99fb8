"""The state that panels render: a snapshot of each run at the playhead, and the user's choices."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from absrl.abstractions.slices import Slice
from absrl.methods import format_method_label
from absrl.record.reader import RunReader
from absrl.worlds.maze import Position
from absrl_tui.playback.playback_run import PlaybackRun
from absrl_tui.playback.player import Player
from absrl_tui.playback.run_snapshot import RunSnapshot
from absrl_tui.playback.schedule import has_mixed_presets
from absrl_tui.rendering.layer import Layer
from absrl_tui.rendering.plane.projection import Point
from absrl_tui.rendering.text import abbreviate_label
from absrl_tui.rendering.theme import Theme
from absrl_tui.view_state.method_presenter import MethodPresenter, Overlay, load_method_view

FAST_PLAYBACK_SPEED = 400
"""Steps per second above which the agent changes slice too often to be followed."""
SLICE_HOLD_SECONDS = 3.0
"""The minimum time for which a slice stays visible during fast playback."""
WORLD_WIDGET_PREFIX = "picture "
"""A world widget's panel name is this prefix followed by its run index."""
FIRST_WORLD_WIDGET = f"{WORLD_WIDGET_PREFIX}0"


@dataclass
class ChartOptions:
    """The display options that all charts share."""

    smoothing: Literal["light", "heavy", "off"] = "light"
    axes: Literal["log steps", "linear", "log x"] = "log steps"
    by_steps: bool = False
    """Whether the x axis counts steps instead of episodes."""


@dataclass
class ViewState:
    """The mutable state that a screen shares with its panels and action handlers."""

    player: Player
    theme: Theme
    overlay_name: str | None = None
    """The overlay that the user selected. If None, the method's view selects one."""
    selected_slice: Slice | None = None
    """The slice that the user selected. If None, the visible slice follows the agent."""
    show_all_slices: bool = False
    compare_slices: bool | None = None
    """Whether a view that supports it shows two slices side by side. If None, the view decides."""
    zoom: float | None = None
    """Pixels per cell. If None, the maze is scaled to fit its widget."""
    center_cell: Position | None = None
    """The cell at the center of a zoomed maze. If None, the center follows the agent."""
    cursor_cell: Position | None = None
    cursor_point: Point | None = None
    """The cursor in a world without a grid, with one value for each state variable."""
    plane_axes: tuple[int, int] | None = None
    """The indices of the x and y variables in such a world. If None, the widget selects them."""
    focused_panel_name: str = FIRST_WORLD_WIDGET
    is_maximized: bool = False
    """Whether the focused panel fills the screen."""
    chart_options: ChartOptions = field(default_factory=ChartOptions)
    method_state: dict[str, Any] = field(default_factory=dict)
    """Arbitrary values that a method's panels and actions share."""
    elapsed_seconds: float = 0.0
    snapshots: list[RunSnapshot] = field(default_factory=list)
    """One snapshot for each run, at the playhead."""
    _focused_run_index: int = 0
    _followed_slices: dict[PlaybackRun, tuple[Slice, float]] = field(default_factory=dict)
    """For each run, the slice that is followed and the elapsed time at which it became visible."""

    @classmethod
    def from_readers(cls, readers: Sequence[RunReader], theme: Theme) -> ViewState:
        """Create the state for playing the given runs on one clock, from the start."""
        runs = [
            PlaybackRun(reader, load_method_view(reader.header.method).frame_durations)
            for reader in readers
        ]
        chart_options = ChartOptions(by_steps=len(runs) > 1)
        if has_mixed_presets(runs):
            chart_options.axes = "log x"
        view_state = cls(Player(runs), theme)
        view_state.chart_options = chart_options
        view_state.update_snapshots()
        return view_state

    def copy_paused(self) -> ViewState:
        """Copy this state for another screen, with only the focused run, paused at the playhead."""
        player = Player([self.focused_snapshot.run])
        player.seek(self.player.playhead)
        player.is_playing = False
        copy: ViewState = replace(self, player=player)
        copy.focused_panel_name = FIRST_WORLD_WIDGET
        copy.is_maximized = False
        copy.method_state = {}
        copy._followed_slices = dict(self._followed_slices)
        copy.update_snapshots()
        return copy

    def update_snapshots(self, seconds: float = 0.0) -> None:
        """Advance playback by `seconds`, and take new snapshots at the playhead."""
        self.elapsed_seconds += seconds
        self.player.advance_time(seconds)
        self.snapshots = self.player.get_snapshots()

    @property
    def is_race(self) -> bool:
        """Whether more than one run is displayed."""
        return len(self.snapshots) > 1

    @property
    def is_single_world(self) -> bool:
        """Whether all displayed runs are on the same world."""
        return len({snapshot.reader.header.world for snapshot in self.snapshots}) == 1

    @property
    def focused_snapshot(self) -> RunSnapshot:
        """The snapshot of the run whose world widget has the focus, or had it most recently."""
        if self.focused_panel_name.startswith(WORLD_WIDGET_PREFIX):
            self._focused_run_index = int(self.focused_panel_name.removeprefix(WORLD_WIDGET_PREFIX))
        return self.snapshots[self._focused_run_index]

    @property
    def is_fast_playback(self) -> bool:
        """Whether playback is too fast for individual steps to be seen."""
        player = self.player
        is_advancing = player.is_playing and not player.has_ended
        return is_advancing and player.effective_speed > FAST_PLAYBACK_SPEED

    def get_presenter(self, snapshot: RunSnapshot) -> MethodPresenter:
        """Return the presenter of the method that produced the snapshot's run."""
        return load_method_view(snapshot.reader.header.method)

    def format_run_label(self, snapshot: RunSnapshot) -> str:
        """Format a run's method label and the attributes that differ from the other runs'."""
        headers = [other.reader.header for other in self.snapshots]
        header = snapshot.reader.header
        same_method_headers = [
            other
            for other in headers
            if (other.method, other.preset) == (header.method, header.preset)
        ]
        parts = [format_method_label(header.method, header.preset)]
        if not self.is_single_world:
            parts.insert(0, snapshot.world_spec.name)
        if custom_stages := snapshot.run.custom_stages_label:
            parts.append(f"own {custom_stages}")
        if header.abstraction:
            parts.append(Path(header.abstraction).stem)
        elif header.started_from:
            parts.append("continued")
        elif any(other.started_from for other in same_method_headers):
            parts.append("afresh")
        if len({other.seed for other in headers}) > 1:
            parts.append(f"seed {header.seed}")
        for name, value in header.chosen.items():
            values = ((other.settings | other.chosen).get(name) for other in same_method_headers)
            if any(other_value != value for other_value in values):
                parts.append(f"{name}={value}")
        return " ".join(parts)

    def fit_run_label(self, max_width: int, snapshot: RunSnapshot) -> str:
        """Abbreviate a run's label to `max_width`, keeping what distinguishes it from others."""
        all_labels = [self.format_run_label(other) for other in self.snapshots]
        return abbreviate_label(max_width, self.format_run_label(snapshot), all_labels)

    def get_selected_overlay(self, snapshot: RunSnapshot) -> Overlay | None:
        """Return the overlay that the user selected, if the run's method provides it."""
        overlays = self.get_presenter(snapshot).overlays
        return next((overlay for overlay in overlays if overlay.name == self.overlay_name), None)

    def resolve_layer(self, snapshot: RunSnapshot) -> tuple[Overlay, Layer | None]:
        """Return the selected or else the default overlay, and its layer if it has data."""
        overlay = self.get_selected_overlay(snapshot) or self.get_presenter(
            snapshot
        ).select_overlay(snapshot)
        return overlay, overlay.build_layer(snapshot)

    def get_visible_slice(self, snapshot: RunSnapshot) -> Slice:
        """Return the selected slice, or else that of the agent or of the layer's focus state.

        The run must be on a grid world. During fast playback, the slice changes at most once in
        `SLICE_HOLD_SECONDS`.
        """
        slices = snapshot.run.slices
        assert slices is not None
        if self.selected_slice is not None and self.selected_slice in slices:
            return self.selected_slice
        initial_entry = (slices.selectable_slices[0], -SLICE_HOLD_SECONDS)
        followed_slice, change_time = self._followed_slices.get(snapshot.run, initial_entry)
        state = snapshot.state
        if snapshot.is_agent_visible:
            if self.is_fast_playback and self.elapsed_seconds < change_time + SLICE_HOLD_SECONDS:
                state = None
        else:
            _, layer = self.resolve_layer(snapshot)
            if layer and layer.focus_state is not None:
                state = layer.focus_state
        if state is not None and slices.get_slice(state) != followed_slice:
            followed_slice = slices.get_slice(state)
            self._followed_slices[snapshot.run] = (followed_slice, self.elapsed_seconds)
        return followed_slice

    def get_cursor_point(self, snapshot: RunSnapshot) -> Point | None:
        """Return the cursor point, or None if its dimension is that of another run's world."""
        if self.cursor_point is None or len(self.cursor_point) != len(
            snapshot.world_spec.variables
        ):
            return None
        return self.cursor_point

    def get_inspected_point(self, snapshot: RunSnapshot) -> Point | None:
        """Return the cursor point, or else the agent's features, in a world without a grid."""
        if (point := self.get_cursor_point(snapshot)) is not None:
            return point
        features = snapshot.trajectory_features
        return tuple(features[-1].tolist()) if len(features) else None

    def get_inspected_state(self, snapshot: RunSnapshot) -> int | None:
        """Return the index of the state at the cursor, or without a cursor the agent's state."""
        slices = snapshot.run.slices
        if slices is None and (point := self.get_inspected_point(snapshot)):
            if (lookup_states := snapshot.run.state_lookup) is None:
                return None
            state = int(lookup_states(np.array([point]))[0])
            return state if state >= 0 else None
        if self.cursor_cell is None or slices is None:
            return snapshot.state
        return slices.find_state(self.get_visible_slice(snapshot), self.cursor_cell)
