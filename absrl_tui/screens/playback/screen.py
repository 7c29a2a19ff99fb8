"""The screen that plays one run, or several runs on one clock."""

import time
from collections.abc import Callable, Sequence
from typing import override

from textual import events
from textual.timer import Timer

from absrl.record.reader import RunReader
from absrl_tui.keymap import Action
from absrl_tui.method_views.base import MethodView, build_world_widget, get_method_views
from absrl_tui.rendering.cell_buffer import CellBuffer, Rect, Span
from absrl_tui.rendering.theme import Theme
from absrl_tui.screens.playback.panel_screen import PanelScreen
from absrl_tui.screens.playback.variant_race import (
    RACE_ACTION_ID,
    get_variant_label,
    is_race_offered,
)
from absrl_tui.view_state.state import ViewState
from absrl_tui.widgets import status_bars
from absrl_tui.widgets.legend_panel import LegendPanel
from absrl_tui.widgets.panel import Panel
from absrl_tui.widgets.update_panel import UpdatePanel

POLL_INTERVAL_SECONDS = 0.2
MAX_FRAME_SECONDS = 0.5
"""The most that one frame advances playback, so that a stall or a suspend skips nothing."""
MAX_CPU_FRACTION = 0.35
"""The fraction of one core above which frames are dropped, to keep key latency low."""


class PlaybackScreen(PanelScreen):
    """Advances playback on a timer, polls live runs, and adds a timeline that can be scrubbed."""

    OPTIONAL_HINTS = (
        "maximise",
        "all",
        "subspace",
        "zoom",
        "stage",
        "inspect",
        "steer",
        "edit",
        "what if",
        "overlay",
    )
    HAS_TIMELINE = True

    def __init__(
        self,
        readers: Sequence[RunReader],
        theme: Theme,
        build_actions: Callable[[Sequence[MethodView]], Sequence[Action]],
    ) -> None:
        view_state = ViewState.from_readers(readers, theme)
        views = get_method_views(view_state)
        panels: dict[str, Panel] = {panel.name: panel for panel in (LegendPanel(), UpdatePanel())}
        for view in views:
            panels |= {
                panel.name: panel for panel in view.create_panels() if panel.name not in panels
            }
        world_widgets = [build_world_widget(view_state, index) for index in range(len(readers))]
        super().__init__(view_state, build_actions(views), world_widgets, list(panels.values()))
        self._stage_rects: dict[str, Rect] = {}
        self._timeline_rect = Rect(0, 0, 0, 0)
        self._is_scrubbing = False
        self._frame_timer: Timer | None = None
        self._last_frame_time = 0.0
        self._last_poll_time = 0.0
        self._next_frame_time = 0.0

    # Textual calls the `on_*` handlers of the base classes as well as these.

    @override
    def on_mount(self) -> None:
        self._last_frame_time = time.monotonic()
        if self.base_app.frame_seconds:
            self._frame_timer = self.set_interval(self.base_app.frame_seconds, self._handle_tick)

    @override
    def on_screen_resume(self) -> None:
        if self.is_active:  # The screen also resumes just before it is replaced.
            directories = [run.reader.run_directory for run in self.player.runs]
            self.base_app.displayed_directories = directories
        self._last_frame_time = time.monotonic()

    @override
    def on_mouse_down(self, event: events.MouseDown) -> None:
        x, y = event.screen_offset
        self._is_scrubbing = self._timeline_rect.contains_point(x, y)
        if self._is_scrubbing:
            self._seek_to_column(x)
        elif y == self._timeline_rect.y and x < self._timeline_rect.x:
            self.player.toggle_pause()
            self.redraw_screen()
        for stage, start in self.player.find_stage_starts().items():
            if stage in self._stage_rects and self._stage_rects[stage].contains_point(x, y):
                self.player.seek(start)
                self.redraw_screen()

    @override
    def on_mouse_move(self, event: events.MouseMove) -> None:
        if event.button and self._is_scrubbing:
            self._seek_to_column(event.screen_x)

    def _handle_tick(self) -> None:
        """Play one frame, unless that would exceed `MAX_CPU_FRACTION`."""
        now = time.monotonic()
        if self.is_active and now >= self._next_frame_time:
            seconds = min(now - self._last_frame_time, MAX_FRAME_SECONDS)
            self._last_frame_time = now
            self.advance_time(seconds)
            self._next_frame_time = now + (time.monotonic() - now) / MAX_CPU_FRACTION

    def advance_time(self, seconds: float) -> None:
        """Advance playback by `seconds`, and redraw if anything changed."""
        previous_status = (self.player.playhead, self.player.is_playing)
        has_new_data = self._poll_live_runs()
        self.view_state.update_snapshots(seconds)
        if has_new_data or (self.player.playhead, self.player.is_playing) != previous_status:
            self.canvas.redraw_buffer()
        # A paused screen is fully idle: it does not even poll until the next key press.
        if self._frame_timer and (self.player.has_ended or not self.player.is_playing):
            self._frame_timer.pause()

    def _poll_live_runs(self) -> bool:
        """Read new data at most once in `POLL_INTERVAL_SECONDS`. Return whether there was any."""
        now = time.monotonic()
        is_too_soon = self._frame_timer and now < self._last_poll_time + POLL_INTERVAL_SECONDS
        if not self.player.is_live or is_too_soon:
            return False
        self._last_poll_time = now
        has_new_data = self.player.poll_runs()
        for run in self.player.runs:
            self.base_app.attach_process_error(run.reader)
        return has_new_data

    @override
    def perform_action(self, action: Action) -> None:
        if not self.player.is_playing:
            self._poll_live_runs()
        super().perform_action(action)

    @override
    def redraw_screen(self) -> None:
        super().redraw_screen()
        if self._frame_timer and self.player.is_playing:
            one_frame_ago = time.monotonic() - self.base_app.frame_seconds
            self._last_frame_time = max(self._last_frame_time, one_frame_ago)
            self._frame_timer.resume()

    @override
    def build_caption(self) -> Span:
        caption = super().build_caption()
        keys = [key for key, action in self.actions_by_key.items() if action.id == RACE_ACTION_ID]
        if keys and self.view_state.overlay_name is None and is_race_offered(self.view_state):
            hint = f"Press {keys[0]} to race it against {get_variant_label(self.view_state)}."
            return caption._replace(text=f"{caption.text} {hint.replace(' ', '\xa0')}")
        return caption

    @override
    def render_header(self, buffer: CellBuffer) -> None:
        self._stage_rects = status_bars.render_header(buffer, self.view_state)

    @override
    def render_timeline(self, buffer: CellBuffer, y: int) -> None:
        self._timeline_rect = status_bars.render_timeline(buffer, self.view_state)._replace(y=y)

    @override
    def handle_scroll(self, x: int, y: int, direction: int) -> None:
        timeline = self._timeline_rect
        if y == timeline.y:
            self.player.seek_to_progress(self.player.progress + direction / max(timeline.width, 1))
        super().handle_scroll(x, y, direction)

    def _seek_to_column(self, x: int) -> None:
        """Seek to the timeline position that is drawn in screen column `x`."""
        timeline = self._timeline_rect
        self.player.seek_to_progress((x - timeline.x) / max(timeline.width - 1, 1))
        self.redraw_screen()
