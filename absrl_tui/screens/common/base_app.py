"""The app interface that screens use: the theme, the keymap and the run processes."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from textual import events
from textual.app import App
from textual.theme import Theme as TextualTheme

from absrl.errors import InputError
from absrl.record.reader import RunReader
from absrl.training.request import RunRequest
from absrl_tui.keymap import Keymap
from absrl_tui.processes.run_process import RunProcess, start_run_processes, stop_run_processes
from absrl_tui.rendering.theme import Theme
from absrl_tui.screens.common.canvas import Canvas
from absrl_tui.terminal.driver import ThrottledDriver

LOCAL_FRAME_SECONDS = 1 / 30


class BaseApp(App[str | None], inherit_bindings=False):
    """The base of the app. Its result is an error message about invalid input, or None.

    Args:
        open_first_screen: Called with the app when it is mounted.
        look: The color theme. The default is dark, in true color.
        keymap: The user's key overrides.
        frame_seconds: The interval between frames. With 0, the caller advances playback.
    """

    TITLE = "absrl"
    ENABLE_COMMAND_PALETTE = False  # An action opens it, so that its key can be remapped.
    CSS = "CommandPalette SearchIcon { display: none; }"

    def __init__(
        self,
        open_first_screen: Callable[[BaseApp], object],
        look: Theme | None = None,
        keymap: Keymap | None = None,
        frame_seconds: float = LOCAL_FRAME_SECONDS,
    ) -> None:
        super().__init__(driver_class=ThrottledDriver)
        self.render_theme = look or Theme()
        self.keymap = keymap or {}
        self.frame_seconds = frame_seconds
        self.run_processes: list[RunProcess] = []
        """The processes that this app started, which are stopped on quit."""
        self.has_detached = False
        self.displayed_directories: list[Path] = []
        """The directories last displayed, for the command that is printed on exit."""
        self.animation_level = "none"
        self._open_first_screen = open_first_screen
        self._apply_theme()

    def on_mount(self) -> None:
        self._open_first_screen(self)

    def on_resize(self, event: events.Resize) -> None:
        if isinstance(self._driver, ThrottledDriver):
            self._driver.resize(event.size)

    def launch_runs(
        self,
        requests: Sequence[RunRequest],
        on_error: Callable[[str], object],
        output_directory: Path | None = None,
        on_started: Callable[[], object] | None = None,
    ) -> None:
        """Start a process for each request, and pass them to `open_runs` with the callbacks."""
        try:
            self.open_runs(start_run_processes(requests, output_directory), on_error, on_started)
        except InputError as error:
            on_error(str(error))

    def open_runs(
        self,
        sources: Sequence[RunProcess | RunReader],
        on_error: Callable[[str], object] | None = None,
        on_started: Callable[[], object] | None = None,
    ) -> None:
        """Push a playback screen for `sources`.

        Args:
            sources: Processes that are starting, and readers of existing runs.
            on_error: Called with the message if a process rejects its input. If None, the app
                exits with that message.
            on_started: Called once all processes have started their runs. It may pop screens,
                and the one that it leaves on top is replaced.
        """
        raise NotImplementedError

    def stop_processes(self, processes: Sequence[RunProcess]) -> None:
        stop_run_processes(processes)
        self.run_processes = [process for process in self.run_processes if process not in processes]

    def attach_process_error(self, reader: RunReader) -> None:
        """Copy the error output of a killed run's process to `reader.corruption_error`.

        On a full disk, a process can print its error but cannot write it to the record.
        """
        for process in self.run_processes:
            if process.run_directory == reader.run_directory and reader.status == "killed":
                reader.corruption_error = process.read_error_message() or reader.corruption_error

    def detach(self) -> None:
        """Exit the app, and leave its run processes running."""
        self.has_detached = True
        self.exit()

    def switch_theme(self) -> None:
        """Toggle between the dark and the light theme, and redraw all screens."""
        self.render_theme = self.render_theme.toggle_dark_mode()
        self._apply_theme()
        for screen in self.screen_stack:
            for canvas in screen.query(Canvas):
                canvas.redraw_buffer()

    def save_svg_screenshot(self) -> str:
        """Save the screen as a new SVG file in the working directory. Return a status message."""
        path = Path(
            time.strftime("absrl-%Y%m%d-%H%M%S") + f"-{time.time_ns() // 10**6 % 1000:03}.svg"
        )
        try:
            with path.open("x", encoding="utf-8") as file:
                file.write(self.export_screenshot())
        except OSError as error:
            return f"The screenshot could not be saved: {error.strerror}."
        return f"Saved {path}."

    def _apply_theme(self) -> None:
        """Apply the colors of `render_theme` to Textual's built-in widgets."""
        theme = self.render_theme
        colors = {"primary": theme.accent, "accent": theme.accent, "foreground": theme.foreground}
        colors |= {
            "background": theme.background,
            "surface": theme.background,
            "panel": theme.faint,
        }
        colors |= {"success": theme.success, "error": theme.error, "warning": theme.flag}
        hex_colors: dict[str, Any] = {role: f"#{color:06x}" for role, color in colors.items()}
        name = "absrl-dark" if theme.is_dark else "absrl-light"
        self.register_theme(TextualTheme(name, dark=theme.is_dark, **hex_colors))
        self.theme = name
