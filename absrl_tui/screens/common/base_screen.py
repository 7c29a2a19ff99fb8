"""The base class of screens that are composed of Textual widgets, and its helpers."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any, cast, override

from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import OptionList

from absrl_tui.keymap import get_key_labels
from absrl_tui.rendering.cell_buffer import CellBuffer, Rect, Span, measure_width
from absrl_tui.rendering.text import render_caption
from absrl_tui.rendering.theme import Theme
from absrl_tui.screens.common.action_screen import ActionScreen
from absrl_tui.screens.common.canvas import Canvas
from absrl_tui.widgets.item_list import ItemList

WIDTH_BREAKPOINTS = [(0, "-tiny"), (60, "-narrow"), (120, "-wide")]
MIN_TITLE_WIDTH = 12


class ClickableCanvas(Canvas):
    """A canvas whose render function can register click handlers for rectangles."""

    def __init__(self, render_function: Callable[[CellBuffer, Theme], object], id: str) -> None:
        super().__init__(render_function)
        self.id = id
        self.click_handlers: dict[Rect, Callable[[], object]] = {}
        """Cleared before each render. Where rectangles overlap, the last one is used."""

    @override
    def redraw_buffer(self) -> None:
        self.click_handlers = {}
        super().redraw_buffer()

    def on_mouse_down(self, event: events.MouseDown) -> None:
        handlers = [
            handler
            for rect, handler in self.click_handlers.items()
            if rect.contains_point(event.x, event.y)
        ]
        if handlers:
            screen = cast(ActionScreen, self.screen)
            screen.status_message = ""
            handlers[-1]()
            screen.redraw_screen()


class BaseScreen(ActionScreen):
    """A screen with a header row, a body, a caption and the footer."""

    DEFAULT_CSS = """
    BaseScreen { overflow: hidden; }
    BaseScreen #header { height: 1; }
    BaseScreen #footer { height: 3; }
    BaseScreen.-wide #footer { height: 2; }
    BaseScreen OptionList, BaseScreen DataTable {
        border: round $panel; border-title-color: $foreground; border-title-style: bold;
        scrollbar-size: 0 1; scrollbar-color: $panel; scrollbar-background: $background;
    }
    BaseScreen.-few-colors .datatable--cursor { background: $background; text-style: reverse; }
    """
    HORIZONTAL_BREAKPOINTS = WIDTH_BREAKPOINTS

    def build_header(self, theme: Theme) -> tuple[list[Span], list[Span]]:
        """Build the left-aligned and the right-aligned spans of the top row."""
        raise NotImplementedError

    def compose_body(self) -> ComposeResult:
        """Yield the widgets between the header and the caption, from left to right."""
        raise NotImplementedError

    def build_caption(self, theme: Theme) -> Span:
        """Build the text that is shown above the footer."""
        raise NotImplementedError

    @override
    def compose(self) -> ComposeResult:
        self._footer_canvas = ClickableCanvas(self._render_caption_and_footer, "footer")
        yield ClickableCanvas(self._render_header, "header")
        with Horizontal():
            yield from self.compose_body()
        yield self._footer_canvas

    @override
    def on_mount(self) -> None:
        self.set_class(not self.base_app.render_theme.supports_blending, "-few-colors")

    @override
    def redraw_screen(self) -> None:
        for item_list in self.query(ItemList):
            item_list.set_items(list(item_list.items.values()))
        super().redraw_screen()

    def on_screen_resume(self) -> None:
        self.redraw_screen()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.redraw_screen()

    def on_resize(self) -> None:
        self.call_next(self.redraw_screen)  # Runs after the breakpoint class has been updated.

    def get_key_label(self, action_id: str) -> str:
        """Return the first key that is bound to an action, or `action_id` if it has none."""
        action = next(action for action in self.actions if action.id == action_id)
        return next(iter(get_key_labels(action, self.actions_by_key)), action_id)

    def _render_header(self, buffer: CellBuffer, theme: Theme) -> None:
        left_spans, right_spans = self.build_header(theme)
        right_x = buffer.width
        if measure_width(right_spans) < buffer.width - MIN_TITLE_WIDTH:
            right_x = buffer.write_right_aligned(0, *right_spans, margin=1)
        buffer.get_region(0, 0, right_x - 1, 1).write_spans(1, 0, *left_spans)

    def _render_caption_and_footer(self, buffer: CellBuffer, theme: Theme) -> None:
        footer_y = buffer.height - 1
        render_caption(buffer.get_region(0, 0, buffer.width, footer_y), self.build_caption(theme))
        self.render_footer(buffer.get_region(0, footer_y, buffer.width, 1), theme)
        for rect, action in self.footer_hints:
            handler = partial(self.perform_action, action)
            self._footer_canvas.click_handlers[rect._replace(y=footer_y)] = handler


class BackgroundTask[Key, Result]:
    """Runs a slow function in a thread, keeps its latest result, and then redraws the screen.

    At most one call runs at a time, and requests made meanwhile are dropped. The screen's redraw
    must therefore request the current key again.
    """

    def __init__(self, screen: ActionScreen, function: Callable[[Key], Result]) -> None:
        self._screen = screen
        self._function = function
        self._is_running = False
        self.key: Key | None = None
        """The argument of the last completed call."""
        self.result: Result | None = None
        """The result for `key`, which stays available while the next call runs."""

    def request_result(self, key: Key, force: bool = False) -> None:
        """Start a call unless one is running, or `key` is unchanged and `force` is false."""
        if not self._is_running and (force or key != self.key):
            self._is_running = True
            work: Callable[[], Any] = partial(self._run_in_thread, key)
            self._screen.run_worker(work)

    async def _run_in_thread(self, key: Key) -> None:
        self.result = await asyncio.to_thread(self._function, key)
        self.key, self._is_running = key, False
        self._screen.redraw_screen()
