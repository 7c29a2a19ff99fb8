"""A screen that renders a header, world widgets, side panels, caption and footer on one canvas."""

from collections.abc import Sequence
from typing import override

from textual import events
from textual.app import ComposeResult

from absrl_tui.keymap import Action
from absrl_tui.rendering.cell_buffer import CellBuffer, Rect, Span
from absrl_tui.rendering.text import render_caption
from absrl_tui.rendering.theme import Theme
from absrl_tui.screens.common.action_screen import ActionScreen
from absrl_tui.screens.common.canvas import Canvas
from absrl_tui.screens.playback.glossary import GLOSSARY
from absrl_tui.view_state.state import ViewState
from absrl_tui.widgets import status_bars
from absrl_tui.widgets.layout import arrange_panels
from absrl_tui.widgets.panel import Panel
from absrl_tui.widgets.world_widget import WorldWidget

MIN_WIDTH_FOR_ONE_ROW_CAPTION = 76
# On a very short terminal, these rows are dropped in turn to leave space for the world widget.
MIN_HEIGHT_FOR_FOOTER = 11
MIN_HEIGHT_FOR_HEADER_AND_CAPTION = 10


class PanelScreen(ActionScreen):
    """Lays out and renders panels, and routes mouse events to them. It does not advance playback.

    Subclasses can override the header, the caption and the timeline.
    """

    HAS_TIMELINE = False

    def __init__(
        self,
        view_state: ViewState,
        actions: Sequence[Action],
        world_widgets: Sequence[WorldWidget],
        side_panels: Sequence[Panel],
    ) -> None:
        super().__init__(actions)
        self.view_state = view_state
        self.player = view_state.player
        self.world_widgets = list(world_widgets)
        self.side_panels = list(side_panels)
        glossary = dict(GLOSSARY)
        self._max_caption_length = 0
        for snapshot in view_state.snapshots:
            presenter, header = view_state.get_presenter(snapshot), snapshot.reader.header
            glossary |= {**presenter.glossary, **presenter.build_run_glossary(header)}
            caption_length = presenter.get_max_caption_length(header)
            self._max_caption_length = max(self._max_caption_length, caption_length)
        self.glossary = glossary
        self.canvas = Canvas(self._render_canvas)
        self.placements: list[tuple[Panel, Rect]] = []
        """The panels of the last frame, with their rectangles in screen coordinates."""
        self._pressed_placement: tuple[Panel, Rect] | None = None

    @property
    def focused_panel(self) -> Panel:
        panels = (*self.world_widgets, *self.side_panels)
        return next(panel for panel in panels if panel.name == self.view_state.focused_panel_name)

    @property
    def world_widget(self) -> WorldWidget:
        """The world widget of the focused run."""
        return self.world_widgets[self.view_state.snapshots.index(self.view_state.focused_snapshot)]

    def build_caption(self) -> Span:
        """Build the text that is shown below the panels."""
        return status_bars.build_caption(self.view_state)

    def render_header(self, buffer: CellBuffer) -> None:
        """Render the top row of the screen."""
        status_bars.render_header(buffer, self.view_state)

    def render_timeline(self, buffer: CellBuffer, y: int) -> None:
        """Render the timeline, which is on screen row `y`. Called only if `HAS_TIMELINE`."""

    @override
    def compose(self) -> ComposeResult:
        yield self.canvas

    def on_screen_resume(self) -> None:
        self.redraw_screen()

    @override
    def redraw_screen(self) -> None:
        self.view_state.update_snapshots()
        self.canvas.redraw_buffer()

    def _render_canvas(self, buffer: CellBuffer, theme: Theme) -> None:
        width, height = buffer.width, buffer.height
        self.view_state.theme = theme
        has_caption = height >= MIN_HEIGHT_FOR_HEADER_AND_CAPTION
        has_footer = height >= MIN_HEIGHT_FOR_FOOTER
        top = 1 if has_caption else 0
        bottom = height - self.HAS_TIMELINE - has_footer
        self._render_body(buffer.get_region(0, top, width, bottom - top), top, has_caption)
        self.render_header(buffer.get_region(0, 0, width, top))
        if self.HAS_TIMELINE:
            self.render_timeline(buffer.get_region(0, bottom, width, 1), bottom)
        if has_footer:
            self.render_footer(buffer.get_region(0, height - 1, width, 1), theme)
        else:
            self.footer_hints = []

    def _render_body(self, body: CellBuffer, top: int, has_caption: bool) -> None:
        """Render the panels, the caption and any run's error. `top` is the body's screen row."""
        view_state, player, panel_height = self.view_state, self.player, body.height
        if not isinstance(
            self.focused_panel, WorldWidget
        ) and not self.focused_panel.get_min_height(view_state):
            view_state.focused_panel_name = self.world_widgets[0].name
        caption, error_caption = self.build_caption(), status_bars.build_error_caption(view_state)
        if error_caption and has_caption:
            panel_height -= render_caption(body, error_caption)
        above_error = body.get_region(0, 0, body.width, panel_height)

        if has_caption:
            is_narrow = body.width < max(MIN_WIDTH_FOR_ONE_ROW_CAPTION, self._max_caption_length)
            caption_height = 2 if is_narrow or not self.HAS_TIMELINE else 1
            # During playback a long caption overlaps the borders, so that the layout stays fixed.
            if player.has_ended or player.is_at_start or not player.is_playing:
                caption_height = max(render_caption(above_error, caption), caption_height)
            panel_height -= caption_height

        self.placements = []
        bounds = Rect(0, 0, body.width, panel_height)
        for panel, rect in arrange_panels(bounds, view_state, self.world_widgets, self.side_panels):
            panel.render(body.get_region(*rect), view_state)
            self.placements.append((panel, rect._replace(y=rect.y + top)))
        if has_caption:
            # Rendering reads arrays, and so may have detected a corrupt file.
            new_error = None if error_caption else status_bars.build_error_caption(view_state)
            render_caption(above_error, new_error or caption)

    def _find_placement(self, x: int, y: int) -> tuple[Panel, Rect] | None:
        """Return the panel at screen position (x, y), and its rectangle."""
        return next(
            ((panel, rect) for panel, rect in self.placements if rect.contains_point(x, y)), None
        )

    def on_mouse_down(self, event: events.MouseDown) -> None:
        x, y = event.screen_offset
        self._pressed_placement = self._find_placement(x, y)
        if self._pressed_placement:
            panel, rect = self._pressed_placement
            self.view_state.focused_panel_name = panel.name
            panel.handle_click(self.view_state, x - rect.x, y - rect.y)
            self.redraw_screen()
        for rect, action in self.footer_hints:
            if rect.contains_point(x, y - self.size.height + 1):
                self.perform_action(action)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if event.button and self._pressed_placement:
            panel, rect = self._pressed_placement
            x, y = event.screen_offset
            panel.handle_drag(self.view_state, x - rect.x, y - rect.y, event.delta_x, event.delta_y)
            self.redraw_screen()

    def on_mouse_up(self) -> None:
        if self._pressed_placement:
            panel, _ = self._pressed_placement
            panel.handle_release(self.view_state)
            self._pressed_placement = None
            self.redraw_screen()

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self.handle_scroll(*event.screen_offset, 1)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self.handle_scroll(*event.screen_offset, -1)

    def handle_scroll(self, x: int, y: int, direction: int) -> None:
        """Send a wheel event to the panel at (x, y). `direction` is 1 for down and -1 for up."""
        if placement := self._find_placement(x, y):
            panel, rect = placement
            panel.handle_scroll(self.view_state, x - rect.x, y - rect.y, direction)
        self.redraw_screen()
