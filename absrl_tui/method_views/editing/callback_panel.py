"""A side panel that is rendered by a callback and has clickable areas."""

from collections.abc import Callable
from typing import override

from absrl_tui.rendering.cell_buffer import CellBuffer, Rect
from absrl_tui.view_state.state import FIRST_WORLD_WIDGET, ViewState
from absrl_tui.widgets.panel import Panel

type HitArea = tuple[Rect, Callable[[int], object]]
"""A rectangle relative to the panel's corner, and a handler that receives the column within it."""


class CallbackPanel(Panel):
    """A panel whose screen renders its content and registers its mouse handlers."""

    drop_order = 0

    def __init__(
        self,
        name: str,
        render_content: Callable[[CallbackPanel, CellBuffer], object],
        min_height: int,
    ) -> None:
        self.name = name
        self._render_content = render_content
        self._min_height = min_height
        self.buttons: list[HitArea] = []
        """Areas that respond to a click. `render_content` adds them on every frame."""
        self.sliders: list[HitArea] = []
        """Areas that respond to a click or a drag."""

    @override
    def get_min_height(self, view_state: ViewState) -> int:
        return self._min_height

    @override
    def render(self, buffer: CellBuffer, view_state: ViewState) -> None:
        self.buttons, self.sliders = [], []
        self._render_content(self, buffer)

    @override
    def handle_click(self, view_state: ViewState, x: int, y: int) -> None:
        # Keep the keyboard focus on the world widget's cursor.
        view_state.focused_panel_name = FIRST_WORLD_WIDGET
        _dispatch_mouse_event(self.buttons + self.sliders, x, y)

    @override
    def handle_drag(self, view_state: ViewState, x: int, y: int, dx: int, dy: int) -> None:
        _dispatch_mouse_event(self.sliders, x, y)


def _dispatch_mouse_event(hit_areas: list[HitArea], x: int, y: int) -> None:
    """Call the handler of every area that contains the point (`x`, `y`)."""
    for rect, handler in hit_areas:
        if rect.contains_point(x, y):
            handler(x - rect.x)
