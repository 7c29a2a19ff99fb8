"""A client of the exact solver, which runs in a subprocess so that the app imports no numba."""

import contextlib
import pickle
import subprocess
import sys
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from absrl.worlds.maze import Maze


class OptimalRoute(NamedTuple):
    """The optimal policy's route and expected performance."""

    cells: NDArray[np.int32]
    """The (row, column) of each cell on the route if no action slips, shape (length, 2)."""
    expected_steps: float
    success_probability: float


class RouteClient:
    """Exchanges pickled mazes and routes with one worker process, one request at a time."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def start_process(self) -> None:
        """Start the worker, unless it is already running."""
        if self._process is None or self._process.poll() is not None:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "absrl.api.route_worker"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )

    def solve_maze(self, maze: Maze) -> OptimalRoute | None:
        """Block until the worker replies. Return None if it is not running or exits first."""
        if (process := self._process) is not None and process.stdin and process.stdout:
            with contextlib.suppress(OSError, EOFError, ValueError, pickle.UnpicklingError):
                pickle.dump(maze, process.stdin)
                process.stdin.flush()
                return OptimalRoute(*pickle.load(process.stdout))
        return None

    def stop_process(self) -> None:
        if (process := self._process) is not None:
            self._process = None
            process.kill()
            with contextlib.suppress(OSError), process:  # Closes the pipes, and waits.
                pass
