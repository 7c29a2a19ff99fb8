"""The base class of the bordered regions that a `PanelScreen` lays out and renders."""

from absrl_tui.rendering.cell_buffer import BOLD, CellBuffer, Span
from absrl_tui.view_state.state import FIRST_WORLD_WIDGET, ViewState

BORDER_SIZE = 2
"""The number of rows, and of columns, that a panel's border occupies."""
DEFAULT_MIN_HEIGHT = 6


class Panel:
    """A bordered region of the screen. It is rendered for every frame, so that must be cheap.

    Heights include the border. Mouse positions are relative to the border's top left corner.
    """

    name = ""
    """The panel's identifier, which is unique within a screen."""
    drop_order = 5
    """If not all side panels fit, those with the highest value are dropped first."""
    flex_grow = 1.0
    """The panel's weight when unused rows are distributed."""
    fits_bottom_row = False
    """Whether the panel may be placed below a world widget that leaves rows unused."""
    width = 32
    """The width of the side column. The layout sets it before it queries the minimum height."""

    def get_min_height(self, view_state: ViewState) -> int:
        """Return the minimum useful height, or 0 to hide the panel."""
        return DEFAULT_MIN_HEIGHT

    def get_reserved_height(self, view_state: ViewState) -> int:
        """Return the height that is allocated first, even if others get less than their minimum."""
        return 0

    def render(self, buffer: CellBuffer, view_state: ViewState) -> None:
        """Render the panel, including its border, into all of `buffer`."""
        raise NotImplementedError

    def draw_border(
        self, buffer: CellBuffer, view_state: ViewState, title: str, *suffixes: Span
    ) -> CellBuffer:
        """Draw a titled border, highlighted if the panel has the focus, and return its interior."""
        theme, has_focus = view_state.theme, view_state.focused_panel_name == self.name
        is_highlighted = has_focus and view_state.focused_panel_name != FIRST_WORLD_WIDGET
        title_span = Span(title, theme.accent if has_focus else theme.foreground, BOLD)
        return buffer.draw_border(
            theme.accent if is_highlighted else theme.faint, title_span, *suffixes
        )

    def handle_arrow_key(self, view_state: ViewState, dx: int, dy: int) -> bool:
        """Handle an arrow key while focused. Return False to pass it to the world widget."""
        return False

    def handle_enter_key(self, view_state: ViewState) -> None:
        """Handle the Enter key while focused."""

    def handle_click(self, view_state: ViewState, x: int, y: int) -> None:
        """Handle a mouse button press at (x, y)."""

    def handle_drag(self, view_state: ViewState, x: int, y: int, dx: int, dy: int) -> None:
        """Handle a drag to (x, y), which is (dx, dy) from the press or the previous drag event."""

    def handle_release(self, view_state: ViewState) -> None:
        """Handle the release of a mouse button that was pressed on this panel."""

    def handle_scroll(self, view_state: ViewState, x: int, y: int, direction: int) -> None:
        """Handle one wheel event at (x, y). `direction` is 1 for down and -1 for up."""
