"""The concrete app, which connects `BaseApp` to the playback screen."""

from collections.abc import Callable, Sequence
from typing import override

from textual.screen import Screen

from absrl.record.reader import RunReader
from absrl_tui.processes.run_process import RunProcess
from absrl_tui.screens.common.base_app import BaseApp
from absrl_tui.screens.playback.loading_screen import LoadingScreen

# The first frame does not need these.
lazy from absrl_tui.action_registry import build_playback_actions
lazy from absrl_tui.screens.playback.screen import PlaybackScreen


class AbsrlApp(BaseApp):
    """The app that `absrl-tui` runs."""

    pause_at_step: int | None = None
    """The step at which the next runs to be opened are paused."""

    @override
    def open_runs(
        self,
        sources: Sequence[RunProcess | RunReader],
        on_error: Callable[[str], object] | None = None,
        on_started: Callable[[], object] | None = None,
    ) -> None:
        previous_directories = self.displayed_directories
        self.displayed_directories = [source.run_directory for source in sources]

        def handle_error(message: str) -> None:
            self.displayed_directories = previous_directories
            (on_error or self.exit)(message)

        processes = [source for source in sources if isinstance(source, RunProcess)]
        self.run_processes += processes
        if processes:
            self.push_screen(
                LoadingScreen(sources, self._create_playback_screen, handle_error, on_started)
            )
        else:
            readers = [source for source in sources if isinstance(source, RunReader)]
            self.push_screen(self._create_playback_screen(readers))

    def _create_playback_screen(self, readers: Sequence[RunReader]) -> Screen[None]:
        screen = PlaybackScreen(readers, self.render_theme, build_playback_actions)
        screen.player.pause_at_step, self.pause_at_step = self.pause_at_step, None
        screen.view_state.update_snapshots()
        return screen
