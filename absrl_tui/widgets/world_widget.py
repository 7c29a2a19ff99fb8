"""The base class of the main panel, which displays one run's world."""

from typing import override

from absrl_tui.rendering.cell_buffer import BOLD, CellBuffer, Span
from absrl_tui.rendering.layer import Layer
from absrl_tui.rendering.text import render_placeholder
from absrl_tui.view_state.method_presenter import Overlay
from absrl_tui.view_state.state import WORLD_WIDGET_PREFIX, ViewState
from absrl_tui.widgets.panel import Panel

UNBOUNDED_SIZE = 10_000
"""A width or height that exceeds any terminal's."""
TITLE_MARGIN = 4
"""The columns of a top border that the corners, a space and a truncated title's ellipsis need."""


class WorldWidget(Panel):
    """The main panel of one run. This base class is a placeholder for an undrawable world."""

    def __init__(self, run_index: int) -> None:
        self.run_index = run_index
        self.name = f"{WORLD_WIDGET_PREFIX}{run_index}"

    def get_max_width(self, view_state: ViewState, height: int) -> int:
        """Return the largest width that the widget can fill at `height`, including the border."""
        return 2 * height

    def get_max_height(self, view_state: ViewState, width: int) -> int:
        """Return the largest height that the widget can fill at `width`, including the border."""
        return UNBOUNDED_SIZE

    def needs_full_width(self, view_state: ViewState, screen_width: int) -> bool:
        """Return whether the side column should be omitted while this widget has the focus."""
        return False

    def resolve_layer(self, view_state: ViewState) -> tuple[Overlay, Layer | None]:
        """Return the overlay to display for this widget's run, and its layer if it has data."""
        return view_state.resolve_layer(view_state.snapshots[self.run_index])

    def draw_run_border(
        self, buffer: CellBuffer, view_state: ViewState, title: str, *suffixes: Span
    ) -> CellBuffer:
        """Draw a titled border and return its interior.

        In a race, the title is prefixed with the run's label, in the color of its chart series.
        """
        if not view_state.is_race:
            return self.draw_border(buffer, view_state, title, *suffixes)
        theme = view_state.theme
        label = view_state.fit_run_label(
            buffer.width - TITLE_MARGIN, view_state.snapshots[self.run_index]
        )
        return buffer.draw_border(
            theme.muted if view_state.focused_panel_name == self.name else theme.faint,
            Span(label, theme.get_series_color(self.run_index), BOLD),
            Span(f" · {title}", theme.foreground),
            *suffixes,
        )

    @override
    def render(self, buffer: CellBuffer, view_state: ViewState) -> None:
        interior = self.draw_run_border(
            buffer, view_state, view_state.snapshots[self.run_index].world_spec.name
        )
        message = "This record holds no picture of its world."
        render_placeholder(interior, message, view_state.theme.muted)
