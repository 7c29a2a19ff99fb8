"""Subprocesses that execute `absrl run` and can outlive the terminal. Does not use Textual."""

import contextlib
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from absrl.errors import InputError
from absrl.methods import format_method_name, resolve_method
from absrl.record.reader import RunReader, is_run_directory
from absrl.record.writer import create_run_directory, require_empty_directory
from absrl.training.request import RunRequest
from absrl.worlds.maze import Maze
from absrl.worlds.registry import distribute_options, open_maze

TERMINATE_TIMEOUT_SECONDS = 0.3
EXIT_TIMEOUT_SECONDS = 2.0


def load_request_maze(request: RunRequest) -> Maze | None:
    """Return the maze of `request` if its world is a file. Raise InputError if it is invalid."""
    return open_maze(request.world, request.options)


def _get_method_name(request: RunRequest, maze: Maze | None) -> str:
    """Return the name of the method and preset that `request` resolves to."""
    if request.method is None and request.start_from and is_run_directory(Path(request.start_from)):
        header = RunReader(Path(request.start_from)).header
        return format_method_name(header.method, request.preset or header.preset)
    return format_method_name(*resolve_method(request.method, request.preset, maze))


class RunProcess:
    """An `absrl run` subprocess in its own session, started by the constructor.

    It writes to `output_directory` or, if that is None, to a new directory under runs/.
    """

    def __init__(
        self, request: RunRequest, maze: Maze | None, output_directory: Path | None = None
    ) -> None:
        self.request, self.maze = request, maze
        self._reader: RunReader | None = None
        if output_directory is not None:
            require_empty_directory(output_directory)
        self.world_name = request.world if maze is None else Path(maze.source).stem
        self._owns_directory = output_directory is None
        self._parent_existed = output_directory is not None or Path("runs").exists()
        self.run_directory = output_directory or create_run_directory(
            self.world_name, _get_method_name(request, maze)
        )
        self._output_file = tempfile.TemporaryFile()  # noqa: SIM115  Closed by `stop`.
        command = [sys.executable, "-P", "-m", "absrl", "run", f"--out={self.run_directory}"]
        self._process = subprocess.Popen(
            [*command, *request.to_cli_arguments()],
            stdin=subprocess.DEVNULL,
            stdout=self._output_file,
            stderr=self._output_file,
            start_new_session=True,
        )

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def poll_reader(self) -> RunReader | None:
        """Return the run's reader, or None until the world is recorded or the run has ended.

        Raises:
            InputError: If the process exited before it created the run.
        """
        was_running = self.is_running
        if self._reader is None and is_run_directory(self.run_directory):
            self._reader = RunReader(self.run_directory)
        if self._reader is not None:
            self._reader.poll_files()
            is_ready = self._reader.view is not None or self._reader.status != "running"
            return self._reader if is_ready else None
        if not was_running:
            raise InputError(
                self.read_error_message()
                or f"`absrl run` exited with status {self._process.returncode} before it created "
                f"the run in {self.run_directory}."
            )
        return None

    def read_error_message(self) -> str:
        """Return the last line of output if the process exited with an error, or else ""."""
        with contextlib.suppress(subprocess.TimeoutExpired):  # It exits after closing its record.
            self._process.wait(EXIT_TIMEOUT_SECONDS)
        if self._process.returncode not in (1, 2):
            return ""
        self._output_file.seek(0)
        lines = self._output_file.read().decode(errors="replace").strip().splitlines()
        return lines[-1].removeprefix("error: ") if lines else ""

    def stop(self) -> None:
        """Terminate the process, and remove the directories created for it if they are empty."""
        self._process.terminate()
        try:
            self._process.wait(TERMINATE_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:  # Compiled kernels do not handle signals.
            self._process.kill()
            self._process.wait()
        self._output_file.close()
        if self._owns_directory:
            with contextlib.suppress(OSError):  # Only an empty directory can be removed.
                self.run_directory.rmdir()
                if not self._parent_existed:
                    self.run_directory.parent.rmdir()


def distribute_world_options(requests: Sequence[RunRequest]) -> list[RunRequest]:
    """Return `requests`, each with only those of the shared options that its world accepts."""
    options_by_world = {
        options: distribute_options(
            (request.world for request in requests if request.options == options), options
        )
        for options in {request.options for request in requests}
    }
    return [
        replace(request, options=options_by_world[request.options][request.world])
        for request in requests
    ]


def start_run_processes(
    requests: Sequence[RunRequest], output_directory: Path | None = None
) -> list[RunProcess]:
    """Start a process for each request. Several runs get subdirectories of `output_directory`.

    Raises:
        InputError: If a request is invalid. No process is left running.
    """
    requests = distribute_world_options(requests)
    mazes = [load_request_maze(request) for request in requests]
    directories: list[Path | None] = [output_directory] * len(requests)
    if output_directory is not None and len(requests) > 1:
        require_empty_directory(output_directory)
        names = (
            _get_method_name(*pair).replace(":", "-") for pair in zip(requests, mazes, strict=True)
        )
        directories = [
            output_directory / f"{number}-{name}" for number, name in enumerate(names, start=1)
        ]
    processes: list[RunProcess] = []
    try:
        for request, maze, directory in zip(requests, mazes, directories, strict=True):
            processes.append(RunProcess(request, maze, directory))
    except InputError:
        stop_run_processes(processes)
        raise
    return processes


def stop_run_processes(processes: Sequence[RunProcess]) -> None:
    for process in reversed(processes):  # The first may have created the parent directory.
        process.stop()
