"""Deferral of SIGINT and SIGTERM during a kernel call.

numba runs Python code to unbox a random generator, and crashes the process if that code raises.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def defer_interrupts(is_safe_to_interrupt: Callable[[], bool] = bool) -> Iterator[list[int]]:
    """Queue SIGINT and SIGTERM within the block, and raise the first queued signal on exit.

    Args:
        is_safe_to_interrupt: Called when a signal arrives. If it returns True, the signal is
            handled immediately. The default always returns False.

    Yields:
        The list of pending signal numbers, which grows as signals arrive.
    """
    pending_signals: list[int] = []

    def handle_signal(signal_number: int, frame: Any) -> None:
        if is_safe_to_interrupt():
            previous_handlers[signal_number](signal_number, frame)
        else:
            pending_signals.append(signal_number)

    is_main_thread = threading.current_thread() is threading.main_thread()
    previous_handlers: dict[int, Any] = {
        signal_number: signal.signal(signal_number, handle_signal)
        for signal_number in (signal.SIGINT, signal.SIGTERM)
        if is_main_thread and callable(signal.getsignal(signal_number))
    }
    try:
        yield pending_signals
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
    if pending_signals:
        signal.raise_signal(pending_signals[0])
