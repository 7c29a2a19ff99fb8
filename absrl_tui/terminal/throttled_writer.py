"""A background writer that sends the latest frame at the rate that the connection allows."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable

from absrl_tui.terminal.screen_diff import ScreenDiff, is_frame

# The token bucket for remote terminals.
REMOTE_BYTES_PER_SECOND = 64_000
REMOTE_BURST_BYTES = 32_000

REMOTE_CHUNK_BYTES = 1500
LOCAL_CHUNK_BYTES = 4000
STATUS_ROW_COUNT = 3

# sshd and TCP can buffer seconds of output. So each chunk ends with a device status request, and
# the terminal's responses acknowledge what has arrived.
STATUS_REQUEST, STATUS_RESPONSE = "\x1b[5n", "\x1b[0n"
MAX_BYTES_IN_FLIGHT = 6000
RESPONSE_TIMEOUT_SECONDS = 3.0
FIRST_RESPONSE_TIMEOUT_SECONDS = 0.4  # After this, the terminal is assumed never to respond.

SYNC_START, SYNC_END = "\x1b[?2026h", "\x1b[?2026l"  # Synchronized output mode.
RESET_STYLE = "\x1b[0m"


class ThrottledWriter:
    """Writes terminal output from a thread, dropping stale frames so that rendering never blocks.

    Args:
        fileno: The terminal's file descriptor.
        is_remote: Whether to apply rate limiting and flow control.
        ascii_only: Whether to replace non-ASCII characters.
        on_disconnect: Called from the thread if a write fails.
    """

    def __init__(
        self, fileno: int, is_remote: bool, ascii_only: bool, on_disconnect: Callable[[], None]
    ) -> None:
        self._fileno, self._is_remote, self._on_disconnect = fileno, is_remote, on_disconnect
        self._screen_diff = ScreenDiff(ascii_only)
        self._control_sequences: list[str] = []
        self._condition = threading.Condition()
        self._in_flight: deque[tuple[int, float]] = deque()
        """The size and the send time of each unacknowledged chunk."""
        self._has_responded = self._is_unresponsive = self._supports_sync = False
        self._is_drawing = self._is_open = True
        self._tokens, self._refill_time = float(REMOTE_BURST_BYTES), time.monotonic()
        self._last_sent_row = -1
        self._thread = threading.Thread(target=self._run_write_loop, name="writer", daemon=True)
        self._thread.start()

    def write(self, data: str) -> None:
        """Queue `data`. Frames are merged, and control sequences are all sent in order."""
        with self._condition:
            if data in (SYNC_START, SYNC_END):
                self._supports_sync = True
                return
            if not is_frame(data):
                self._control_sequences.append(data)
            elif self._is_drawing:
                self._screen_diff.apply_frame(data)
            self._condition.notify_all()

    def resize(self, width: int, height: int) -> None:
        """Set the terminal's size, and send the whole screen again."""
        with self._condition:
            self._screen_diff.resize(width, height)
            self._condition.notify_all()

    def acknowledge_chunk(self) -> None:
        """Record a status response, which confirms that the oldest chunk in flight arrived."""
        with self._condition:
            self._has_responded, self._is_unresponsive = True, False
            if self._in_flight:
                self._in_flight.popleft()
            self._condition.notify_all()

    def stop_drawing(self) -> None:
        """Discard unsent frames, and wait for status responses, which the shell would read."""
        with self._condition:
            self._is_drawing = False
            self._screen_diff = ScreenDiff()
            self._control_sequences.append(RESET_STYLE)
            self._condition.wait_for(
                lambda: not (self._has_responded and self._in_flight), RESPONSE_TIMEOUT_SECONDS
            )
            self._in_flight.clear()

    def close(self) -> None:
        """Send the remaining control sequences, and stop the thread."""
        with self._condition:
            self._is_open = False
            self._condition.notify_all()
        self._thread.join(RESPONSE_TIMEOUT_SECONDS)

    def _run_write_loop(self) -> None:
        while data := self._wait_for_data():
            try:
                while data:
                    data = data[os.write(self._fileno, data) :]
            except OSError:
                self._on_disconnect()
                return

    def _wait_for_data(self) -> bytes:
        """Block until there is data that may be sent. Return no bytes once the writer is closed."""
        with self._condition:
            while self._control_sequences or self._is_open:
                if self._control_sequences:
                    data, self._control_sequences = "".join(self._control_sequences).encode(), []
                elif not self._screen_diff.dirty_rows:
                    self._condition.wait()
                    continue
                elif (delay := self._compute_send_delay()) > 0:
                    self._condition.wait(delay)
                    continue
                else:
                    data = self._build_chunk()
                if data:
                    return data
        return b""

    def _compute_send_delay(self) -> float:
        """Refill the tokens, expire timed-out chunks, and return the seconds to wait, or ≤ 0."""
        if not self._is_remote:
            return 0.0
        now = time.monotonic()
        new_tokens = (now - self._refill_time) * REMOTE_BYTES_PER_SECOND
        self._tokens, self._refill_time = min(self._tokens + new_tokens, REMOTE_BURST_BYTES), now
        if sum(size for size, _ in self._in_flight) > MAX_BYTES_IN_FLIGHT:
            timeout_seconds = (
                RESPONSE_TIMEOUT_SECONDS if self._has_responded else FIRST_RESPONSE_TIMEOUT_SECONDS
            )
            if (remaining_seconds := self._in_flight[0][1] + timeout_seconds - now) > 0:
                return remaining_seconds
            self._in_flight.clear()
            self._is_unresponsive = not self._has_responded
        return -self._tokens / REMOTE_BYTES_PER_SECOND

    def _build_chunk(self) -> bytes:
        """Return patches for the status rows, which show key feedback, then others round-robin."""
        diff = self._screen_diff
        status_rows = [y for y in diff.dirty_rows if y >= diff.height - STATUS_ROW_COUNT]
        data = "".join(map(diff.build_row_patch, status_rows)).encode(errors="replace")
        target_size = len(data) + (REMOTE_CHUNK_BYTES if self._is_remote else LOCAL_CHUNK_BYTES)
        while diff.dirty_rows and len(data) < target_size:
            later_rows = (y for y in diff.dirty_rows if y > self._last_sent_row)
            self._last_sent_row = min(later_rows, default=min(diff.dirty_rows))
            data += diff.build_row_patch(self._last_sent_row).encode(errors="replace")
        if not diff.dirty_rows:
            self._last_sent_row = -1
        if data and self._supports_sync:
            data = SYNC_START.encode() + data + SYNC_END.encode()
        if data and self._is_remote and not self._is_unresponsive:
            data += STATUS_REQUEST.encode()
            self._in_flight.append((len(data), time.monotonic()))
        self._tokens -= len(data)
        return data
