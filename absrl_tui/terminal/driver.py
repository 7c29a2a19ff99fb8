"""A Textual driver that tolerates slow connections, invalid input and hangups."""

import asyncio
import codecs
import os
import select
import signal
from typing import NoReturn, Protocol, cast, override

from textual._parser import ParseError
from textual._xterm_parser import XTermParser
from textual.drivers.linux_driver import LinuxDriver
from textual.geometry import Size

from absrl_tui.rendering.theme import Theme
from absrl_tui.terminal.capabilities import is_ssh_session
from absrl_tui.terminal.throttled_writer import STATUS_RESPONSE, ThrottledWriter

TERMINAL_FD = 2  # Textual draws on stderr.
INPUT_POLL_SECONDS = 0.05


class DetachableApp(Protocol):
    """The part of the app that the driver uses."""

    render_theme: Theme

    def detach(self) -> None: ...


def exit_on_hangup(*_: object) -> NoReturn:
    """Exit at once: no terminal is left to restore, and run processes have their own sessions."""
    os._exit(128 + signal.SIGHUP)


class ThrottledDriver(LinuxDriver):
    """Sends output through a `ThrottledWriter`, detaches on SIGTERM and exits on SIGHUP."""

    _throttled_writer: ThrottledWriter
    _is_in_application_mode = False

    @override
    def start_application_mode(self) -> None:
        app = cast(DetachableApp, self._app)
        signal.signal(signal.SIGHUP, exit_on_hangup)
        loop = asyncio.get_running_loop()
        signal.signal(signal.SIGTERM, lambda *_: loop.call_soon_threadsafe(app.detach))
        self._throttled_writer = ThrottledWriter(
            TERMINAL_FD, is_ssh_session(), app.render_theme.ascii_only, exit_on_hangup
        )
        super().start_application_mode()
        self._is_in_application_mode = True

    @override
    def stop_application_mode(self) -> None:
        self._is_in_application_mode = False
        super().stop_application_mode()

    @override
    def _sigcont_application(self, *_: object) -> None:
        if self._app.is_running:
            self._loop.call_soon_threadsafe(self._restart_application_mode)

    def _restart_application_mode(self) -> None:
        """Set up the terminal again after SIGCONT.

        SIGSTOP cannot be handled, so application mode may still be active. Textual would then
        start it twice, and on exit restore its own terminal modes instead of the original ones.
        """
        if self._is_in_application_mode:
            self.suspend_application_mode()
        self.resume_application_mode()
        self.resize(self._get_terminal_size())
        self._app.refresh(layout=True)

    @override
    def disable_input(self) -> None:
        self._throttled_writer.stop_drawing()
        super().disable_input()

    @override
    def close(self) -> None:
        self._throttled_writer.close()
        super().close()

    @override
    def write(self, data: str) -> None:
        self._throttled_writer.write(data)

    def resize(self, size: Size) -> None:
        self._throttled_writer.resize(*size)

    @override
    def _get_terminal_size(self) -> Size:
        # Textual prefers COLUMNS and LINES, which are out of date after the first resize.
        width, height = os.get_terminal_size(TERMINAL_FD)
        return Size(width or 80, height or 24)

    @override
    def run_input_thread(self) -> None:
        """Parse terminal input into messages, and pass status responses to the writer.

        Textual's implementation exits on invalid UTF-8, and busy-loops at end of file.
        """
        decode = codecs.getincrementaldecoder("utf-8")(errors="ignore").decode
        parser, partial_response = XTermParser(), ""
        while not self.exit_event.is_set():
            text, partial_response = partial_response, ""
            if select.select([self.fileno], [], [], INPUT_POLL_SECONDS)[0]:
                text += decode(self._read_input())
                for _ in range(text.count(STATUS_RESPONSE)):
                    self._throttled_writer.acknowledge_chunk()
                text = text.replace(STATUS_RESPONSE, "")
                # A status response may be split across two reads.
                partial_response = next(
                    (
                        STATUS_RESPONSE[:length]
                        for length in (3, 2, 1)
                        if text.endswith(STATUS_RESPONSE[:length])
                    ),
                    "",
                )
                text = text.removesuffix(partial_response)
            try:
                messages = [*(parser.feed(text) if text else ()), *parser.tick()]
            except ParseError, ValueError, OverflowError:  # A malformed escape sequence.
                parser, messages = XTermParser(), []
            for message in messages:
                self.process_message(message)

    def _read_input(self) -> bytes:
        """Read the available input, or exit the process if the terminal has hung up."""
        try:
            return os.read(self.fileno, 4096) or exit_on_hangup()
        except OSError:
            exit_on_hangup()
