"""A pseudo-terminal with a simulated connection speed, for the app's benchmarks and tests."""

import contextlib
import fcntl
import os
import select
import struct
import subprocess
import sys
import termios
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

import pyte

APP_COMMAND = (sys.executable, "-c", "from absrl_tui.cli import main; main()")
DEFAULT_ENVIRONMENT = {"TERM": "xterm-256color", "COLORTERM": "truecolor", "LC_ALL": "C.UTF-8"}
SSH_ENVIRONMENT = {"SSH_CONNECTION": "127.0.0.1 50000 127.0.0.1 22"}
INHERITED_VARIABLES = ("PATH", "HOME", "PYTHONPATH", "NUMBA_CACHE_DIR", "XDG_CACHE_HOME")


class PseudoTerminal:
    """Runs `command` on a pseudo-terminal, and collects its output in `received`.

    Args:
        size: The numbers of columns and rows.
        environment: Variables that override `DEFAULT_ENVIRONMENT`.
        bytes_per_second: The speed of the connection, or None for no limit.
        is_buffered: Whether output is read at once and queued, as by sshd. If not, writes block.
        sends_responses: Whether to respond to device status requests.
        is_controlling: Whether this is the command's controlling terminal, which sends SIGHUP.
    """

    def __init__(
        self,
        command: Sequence[object],
        working_directory: Path,
        size: tuple[int, int] = (120, 36),
        environment: dict[str, str] | None = None,
        bytes_per_second: float | None = None,
        is_buffered: bool = True,
        sends_responses: bool = True,
        is_controlling: bool = True,
    ) -> None:
        self.received = bytearray()
        self.last_output_time = 0.0
        self._bytes_per_second, self._is_buffered, self._sends_responses = (
            bytes_per_second,
            is_buffered,
            sends_responses,
        )
        self._queue = bytearray()
        self._response_offset = self._emulated_offset = 0
        self._screen = pyte.Screen(*size)
        self._stream = pyte.ByteStream(self._screen)
        self._master, slave = os.openpty()
        self.resize(*size)
        self.initial_modes = self.modes
        variables = {name: os.environ[name] for name in INHERITED_VARIABLES if name in os.environ}
        variables |= DEFAULT_ENVIRONMENT | {"XDG_CONFIG_HOME": str(working_directory / "config")}
        self.start_time = self._delivery_time = time.perf_counter()
        self.process = subprocess.Popen(
            [str(part) for part in command],
            stdin=slave,
            stdout=slave,
            stderr=slave,
            cwd=working_directory,
            env=variables | (environment or {}),
            start_new_session=True,
            preexec_fn=(lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)) if is_controlling else None,
        )
        os.close(slave)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.hang_up()
        self.process.kill()
        self.process.wait()

    @property
    def modes(self) -> list[object]:
        """The current termios attributes."""
        return termios.tcgetattr(self._master)

    def send_input(self, keys: str | bytes) -> None:
        os.write(self._master, keys.encode() if isinstance(keys, str) else keys)

    def resize(self, columns: int, rows: int) -> None:
        self._screen.resize(rows, columns)
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def hang_up(self) -> None:
        """Close the master side, as a dropped connection does."""
        if self._master >= 0:
            os.close(self._master)
            self._master = -1

    def read_output(self, seconds: float) -> None:
        """Deliver output to `received` for `seconds`, at the speed of the connection."""
        end = time.perf_counter() + seconds
        while (remaining_seconds := end - time.perf_counter()) > 0:
            can_read = self._is_buffered or not self._queue
            if select.select([self._master] * can_read, [], [], min(remaining_seconds, 0.005))[0]:
                with contextlib.suppress(OSError):  # The command has closed its end.
                    self._queue += os.read(self._master, 65536 if self._is_buffered else 512)
            now = time.perf_counter()
            byte_count = (
                len(self._queue)
                if self._bytes_per_second is None
                else int((now - self._delivery_time) * self._bytes_per_second)
            )
            self._delivery_time = now if byte_count or not self._queue else self._delivery_time
            if delivered := self._queue[:byte_count]:
                del self._queue[:byte_count]
                self.received += delivered
                self.last_output_time = now
                self._respond_to_status_requests()

    def _respond_to_status_requests(self) -> None:
        while (
            self._sends_responses
            and (offset := self.received.find(b"\x1b[5n", self._response_offset)) >= 0
        ):
            self._response_offset = offset + 1
            self.send_input("\x1b[0n")

    def wait_until(self, condition: Callable[[], object], timeout_seconds: float = 30) -> float:
        """Read output until `condition()` is true, and return the elapsed seconds."""
        start_time = time.perf_counter()
        while not condition():
            if time.perf_counter() > start_time + timeout_seconds:
                raise TimeoutError(self.get_screen_text())
            self.read_output(0.002)
        return time.perf_counter() - start_time

    def wait_for_output(
        self, text: str, start_offset: int = 0, timeout_seconds: float = 30
    ) -> float:
        return self.wait_until(
            lambda: self.received.find(text.encode(), start_offset) >= 0, timeout_seconds
        )

    def wait_for_screen_text(self, text: str, timeout_seconds: float = 30) -> float:
        return self.wait_until(lambda: text in self.get_screen_text(), timeout_seconds)

    def wait_until_idle(self, idle_seconds: float = 0.1) -> None:
        """Read output until none has arrived for `idle_seconds`."""
        self.read_output(idle_seconds)
        self.wait_until(lambda: time.perf_counter() > self.last_output_time + idle_seconds)

    def wait_for_exit(self) -> int:
        """Read output until the command exits, and return its exit status."""
        self.wait_until(lambda: self.process.poll() is not None)
        self.wait_until_idle(0.02)
        return self.process.returncode

    def get_screen_text(self) -> str:
        """Return the screen's text, as a terminal emulator displays it."""
        self._stream.feed(bytes(self.received[self._emulated_offset :]))
        self._emulated_offset = len(self.received)
        return "\n".join(self._screen.display)
