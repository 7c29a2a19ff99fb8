"""The screen that is shown while run processes validate their input and create their records."""

from collections.abc import Callable, Sequence
from typing import override

from textual.app import ComposeResult
from textual.screen import Screen

from absrl.errors import InputError
from absrl.record.reader import RunReader
from absrl_tui.processes.run_process import RunProcess
from absrl_tui.rendering.cell_buffer import BOLD, CellBuffer, Span
from absrl_tui.rendering.maze import render_maze
from absrl_tui.rendering.theme import Theme
from absrl_tui.screens.common.action_screen import ActionScreen
from absrl_tui.screens.common.canvas import Canvas

POLL_INTERVAL_SECONDS = 0.05


class LoadingScreen(ActionScreen):
    """Shows the first process's maze until every run is readable, then switches to playback."""

    def __init__(
        self,
        sources: Sequence[RunProcess | RunReader],
        create_playback_screen: Callable[[Sequence[RunReader]], Screen[None]],
        on_error: Callable[[str], object],
        on_started: Callable[[], object] | None = None,
    ) -> None:
        """Create the screen.

        Args:
            sources: The runs to play. At least one must be a process.
            create_playback_screen: Creates the screen that replaces this one.
            on_error: Receives the message if a process rejects its input, after this screen closes.
            on_started: Called once all runs are readable, before the screen is replaced.
        """
        super().__init__()
        self._sources = sources
        self._create_playback_screen = create_playback_screen
        self._error_callback = on_error
        self._started_callback = on_started
        self._processes = [source for source in sources if isinstance(source, RunProcess)]

    @override
    def compose(self) -> ComposeResult:
        yield Canvas(self._render_canvas)

    @override
    def on_mount(self) -> None:
        self._poll_timer = self.set_interval(POLL_INTERVAL_SECONDS, self._poll_processes)

    def _poll_processes(self) -> None:
        if not self.is_active:
            return
        try:
            readers = [
                source.poll_reader() if isinstance(source, RunProcess) else source
                for source in self._sources
            ]
        except InputError as error:
            self._poll_timer.stop()
            self.base_app.stop_processes(self._processes)
            self.close_screen()
            self._error_callback(str(error))
            return
        if None not in readers:
            self._poll_timer.stop()
            if self._started_callback is not None:
                self._started_callback()
            self.app.switch_screen(self._create_playback_screen(list(filter(None, readers))))

    def _render_canvas(self, buffer: CellBuffer, theme: Theme) -> None:
        process, width, height = self._processes[0], buffer.width, buffer.height
        buffer.write_spans(1, 0, Span(process.world_name, theme.foreground, BOLD))
        buffer.write_right_aligned(0, Span("▶ load", theme.accent, BOLD), margin=1)
        title = process.maze.title if process.maze and process.maze.title else "World"
        body = buffer.get_region(0, 1, width, height - 4)
        interior = body.draw_border(theme.faint, Span(title, theme.foreground, BOLD))
        if process.maze is not None:
            render_maze(interior, process.maze, theme)
        buffer.write_spans(1, height - 3, Span("Starting the worker.", theme.muted))
        self.render_footer(buffer.get_region(0, height - 1, width, 1), theme)
