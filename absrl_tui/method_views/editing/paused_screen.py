"""The base class of screens that show one paused run."""

from collections.abc import Sequence
from typing import override

from absrl_tui.keymap import Action
from absrl_tui.rendering.cell_buffer import BOLD, CellBuffer, Span
from absrl_tui.screens.playback.panel_screen import PanelScreen
from absrl_tui.screens.playback.screen import PlaybackScreen
from absrl_tui.widgets.panel import Panel
from absrl_tui.widgets.world_widget import WorldWidget


class PausedScreen(PanelScreen):
    """Shows the focused run of a playback screen, paused at the playhead, for interaction."""

    OPTIONAL_HINTS = (
        "inspect",
        "zoom",
        "axes",
        "subspace",
        "freeze",
        "back",
        "undo",
        "overlay",
        "save",
    )

    def __init__(
        self,
        screen: PlaybackScreen,
        actions: Sequence[Action],
        world_widget: WorldWidget,
        side_panels: Sequence[Panel],
    ) -> None:
        screen.player.is_playing = False
        super().__init__(screen.view_state.copy_paused(), actions, [world_widget], side_panels)
        self.playback_screen, self.snapshot = screen, self.view_state.focused_snapshot
        view_state = self.view_state
        view_state.selected_slice = (
            screen.view_state.get_visible_slice(screen.view_state.focused_snapshot)
            if self.snapshot.run.slices
            else None
        )
        view_state.overlay_name = None
        view_state.show_all_slices = False
        view_state.compare_slices = False

    def format_status(self) -> str:
        """Format the description of this screen's activity for the header."""
        raise NotImplementedError

    @override
    def render_header(self, line: CellBuffer) -> None:
        name = Span(self.snapshot.world_spec.name, self.view_state.theme.foreground, BOLD)
        line.write_spans(
            1, 0, name, Span(f" · {self.format_status()}", self.view_state.theme.accent)
        )

    def handle_back(self) -> None:
        """Handle the escape key by returning to the playback screen."""
        self.close_screen()
