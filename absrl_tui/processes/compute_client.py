"""Runs a learner's code in a subprocess to preview edits, so that the app loads no kernels."""

import contextlib
import os
import pickle
import pkgutil
import queue
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any

from absrl.errors import InputError
from absrl.training.request import RunRequest

STDOUT_DESCRIPTOR = 1
STDERR_DESCRIPTOR = 2
NO_RESPONSE_MESSAGE = "the learner's code ended without an answer."


class ComputeClient:
    """Sends queries to a subprocess, one at a time. Only the newest pending query is sent.

    Args:
        handler_factory: The `MODULE:NAME` of a function that takes `request` and returns the
            function that computes the response to a query.
        request: The run that the queries refer to.
        on_response: Called from a background thread with each query and its response. A failure is
            reported as a response of type InputError.
    """

    def __init__(
        self, handler_factory: str, request: RunRequest, on_response: Callable[[Any, Any], object]
    ) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._handler_arguments = handler_factory, request
        self._queries: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._process_queries, args=(on_response,), daemon=True).start()

    def submit_query(self, query: Any) -> None:
        """Enqueue `query`, which must be picklable and not None, without waiting for a response."""
        self._queries.put(query)

    def close(self) -> None:
        """Kill the subprocess and stop the background thread."""
        self._process.kill()
        self._queries.put(None)

    def _process_queries(self, on_response: Callable[[Any, Any], object]) -> None:
        """Exchange pickled queries and responses with the subprocess until `close` is called."""
        with contextlib.suppress(BrokenPipeError), self._process as process:
            assert process.stdin is not None and process.stdout is not None
            while (query := self._queries.get()) is not None:
                if not self._queries.empty():
                    continue
                try:
                    pickle.dump((*self._handler_arguments, query), process.stdin)
                    process.stdin.flush()
                    response = pickle.load(process.stdout)
                except OSError, EOFError, pickle.UnpicklingError:
                    response = InputError(NO_RESPONSE_MESSAGE)
                on_response(query, response)


def _run_server() -> None:
    """Respond to queries from stdin until the client closes it, which raises a silent EOFError."""
    response_stream = os.fdopen(os.dup(STDOUT_DESCRIPTOR), "wb")
    # Redirect stdout to stderr, because an environment may print.
    os.dup2(STDERR_DESCRIPTOR, STDOUT_DESCRIPTOR)
    handler = None
    while True:
        handler_factory, request, query = pickle.load(sys.stdin.buffer)
        try:
            handler = handler or pkgutil.resolve_name(handler_factory)(request)
            response = handler(query)
        except InputError as error:
            response = InputError(str(error))
        pickle.dump(response, response_stream)
        response_stream.flush()


if __name__ == "__main__":
    _run_server()
