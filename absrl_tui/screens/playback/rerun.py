"""Rerunning a recorded run, either on its recorded world or on the current maze file."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import platformdirs

from absrl.errors import InputError
from absrl.experiments.schema import sanitize_file_name
from absrl.methods import get_all_methods
from absrl.record.format import ABSTRACTION_FILE
from absrl.record.reader import RunReader
from absrl.record.writer import write_atomically
from absrl.training.request import RunRequest
from absrl.worlds.map_formats.reader import read_maze
from absrl.worlds.map_formats.writer import format_maze
from absrl.worlds.options import WorldOptions
from absrl.worlds.registry import BUILT_IN, GYM_PREFIX, list_bundled_mazes
from absrl_tui.processes.run_process import start_run_processes
from absrl_tui.screens.common.dialogs import confirm_module_imports, make_error_handler
from absrl_tui.screens.playback.screen import PlaybackScreen
from absrl_tui.screens.playback.variant_race import get_variant_label

DIGEST_LENGTH = 16

_original_worlds: dict[str, tuple[str, WorldOptions]] = {}
"""Maps the path of each cached maze copy to the file that it replaces, which reloading reads."""


def build_fresh_request(reader: RunReader) -> RunRequest:
    """Build a request for the same run from scratch, omitting settings that no longer exist."""
    header, settings = reader.header, reader.header.chosen
    if (method := get_all_methods().get(header.method)) is not None:
        known_names = method.settings_class.get_preset_class(header.preset).model_fields
        settings = {name: value for name, value in settings.items() if name in known_names}
    return RunRequest(
        header.world, header.options, header.method, header.preset, header.seed, settings
    )


def build_repeat_request(reader: RunReader) -> RunRequest:
    """Build a request for the same run, with its initial abstraction and checkpoint if it had any.

    Raises:
        InputError: The run's world cannot be recreated.
    """
    world, options = resolve_recorded_world(reader)
    request = replace(build_fresh_request(reader), world=world, options=options)
    if reader.header.abstraction:
        request = replace(request, abstraction=str(reader.run_directory / ABSTRACTION_FILE))
    if reader.header.started_from:
        request = replace(request, start_from=str(reader.run_directory), at=0)
    return request


def can_continue(reader: RunReader) -> bool:
    """Return whether the run's format supports warm starts and its method is installed."""
    return reader.header.format > 1 and reader.header.method in get_all_methods()


def build_continuation_request(reader: RunReader, step: int) -> RunRequest:
    """Build a request that warm-starts on the same world from the run's state at `step`.

    Raises:
        InputError: The run's world cannot be recreated.
    """
    world, options = resolve_recorded_world(reader)
    is_final_step = reader.summary and step >= reader.summary.steps_total
    return replace(
        build_fresh_request(reader),
        world=world,
        options=options,
        start_from=str(reader.run_directory),
        at=None if is_final_step else min(step, reader.step_count),
    )


def format_recorded_maze(reader: RunReader) -> str | None:
    """Return the run's maze as file text, or None if it has no maze or is a Gymnasium world."""
    spec = reader.view
    return format_maze(spec.maze) if spec and spec.maze and spec.rules != "gym" else None


def get_original_world(reader: RunReader) -> tuple[str, WorldOptions]:
    """Return the world and options that the user specified, even if the run used a cached copy."""
    header = reader.header
    return _original_worlds.get(header.world, (header.world, header.options))


def _read_maze_text(world: str, options: WorldOptions) -> str:
    """Read a maze file or a bundled maze, and return it as normalized text.

    Raises:
        InputError: The file is missing or invalid.
    """
    path = Path(world) if Path(world).is_file() else list_bundled_mazes().get(world, Path(world))
    if not path.is_file():
        raise InputError(
            f"{path}: the maze file no longer exists. Restore it, or use what if, which runs the "
            "recorded copy."
        )
    return format_maze(read_maze(path, options))


def _matches_maze_file(world: str, options: WorldOptions, maze_text: str) -> bool:
    """Return whether the file `world` is readable and currently contains `maze_text`."""
    try:
        return _read_maze_text(world, options) == maze_text
    except InputError:
        return False


def resolve_recorded_world(reader: RunReader) -> tuple[str, WorldOptions]:
    """Return the world name and options that recreate the run's world.

    If the maze file was deleted or modified, the result names a cached copy of the recorded maze.

    Raises:
        InputError: The world was a Python object, or the copy cannot be written.
    """
    header, maze_text = reader.header, format_recorded_maze(reader)
    if maze_text is None or reader.view is None:
        if header.world in BUILT_IN or header.world.startswith(GYM_PREFIX):
            return header.world, header.options
        raise InputError(f"the world {header.world} was made in Python. Run it again from there.")
    if _matches_maze_file(header.world, header.options, maze_text):
        return header.world, header.options
    copy_path = str(ensure_maze_file(reader.view.name, maze_text))
    _original_worlds[copy_path] = get_original_world(reader)
    return copy_path, WorldOptions()


def ensure_maze_file(name: str, maze_text: str, user_path: Path | None = None) -> Path:
    """Return `user_path` if it contains `maze_text`, or else the path of a new cached copy."""
    if user_path is not None and _matches_maze_file(str(user_path), WorldOptions(), maze_text):
        return user_path.resolve()
    copy_path = write_cached_copy(name, ".txt", maze_text)
    if user_path is not None:
        _original_worlds[str(copy_path)] = (str(user_path.resolve()), WorldOptions())
    return copy_path


def get_copies_directory() -> Path:
    """Return the directory of cached copies. It is not temporary, as runs can outlive the app."""
    return (platformdirs.user_cache_path("absrl") / "mazes").resolve()


def write_cached_copy(name: str, suffix: str, text: str) -> Path:
    """Write `text` to a content-addressed cache file, and return its path.

    Raises:
        InputError: The cache directory is not writable.
    """
    digest = hashlib.sha256(text.encode()).hexdigest()[:DIGEST_LENGTH]
    path = get_copies_directory() / digest / f"{sanitize_file_name(name)}{suffix}"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, text)
    except OSError as error:
        raise InputError(
            f"{path}: {error.strerror}. Set XDG_CACHE_HOME to a writable directory."
        ) from None
    return path


def get_displayed_readers(screen: PlaybackScreen) -> list[RunReader]:
    return [run.reader for run in screen.player.runs]


def relaunch_runs(
    screen: PlaybackScreen,
    runs: Sequence[RunReader | RunRequest],
    on_error: Callable[[str], object],
) -> None:
    """Replace the runs on `screen` with `runs`, starting a process for each request.

    `screen` stays open until every new process has validated its input. Then the processes of
    runs that are no longer displayed are stopped.
    """
    app = screen.base_app
    try:
        processes = iter(start_run_processes([run for run in runs if isinstance(run, RunRequest)]))
    except InputError as error:
        on_error(str(error))
        return
    removed_directories = [
        reader.run_directory for reader in get_displayed_readers(screen) if reader not in runs
    ]

    def on_started() -> None:
        removed_processes = [
            process
            for process in app.run_processes
            if process.run_directory in removed_directories and process.is_running
        ]
        app.stop_processes(removed_processes)
        while app.screen is not screen:
            app.pop_screen()

    sources = [run if isinstance(run, RunReader) else next(processes) for run in runs]
    app.open_runs(sources, on_error, on_started)


def race_against_variant(screen: PlaybackScreen) -> None:
    """Race the focused run against its method's default preset, on the same world and seed."""
    if get_variant_label(screen.view_state) is None:
        screen.show_status(
            "This needs a single run of a published method. Use what if for other races."
        )
        return
    reader = screen.view_state.focused_snapshot.reader
    on_error = make_error_handler(screen, "The race cannot be started")
    try:
        world, options = resolve_recorded_world(reader)
    except InputError as error:
        on_error(str(error))
        return
    request = RunRequest(world, options, reader.header.method, "default", reader.header.seed)
    confirm_module_imports(
        screen, [request], lambda: relaunch_runs(screen, [reader, request], on_error)
    )


def reload_maze(screen: PlaybackScreen) -> None:
    """Restart every run that uses the focused run's maze file, on the file's current contents."""
    focused_reader = screen.view_state.focused_snapshot.reader
    on_error = make_error_handler(screen, "The maze cannot be reloaded")
    if (recorded_text := format_recorded_maze(focused_reader)) is None:
        screen.show_status("This world has no maze file to reload.")
        return
    world, options = get_original_world(focused_reader)
    try:
        current_text = _read_maze_text(world, options)
    except InputError as error:
        on_error(str(error))
        return
    if current_text == recorded_text:
        screen.show_status(f"{Path(world).name} has not changed.")
        return
    for run in screen.player.runs:
        if run.custom_stages_label and get_original_world(run.reader) == (world, options):
            on_error(
                f"The run's {run.custom_stages_label} came from Python. Run it again from there."
            )
            return
    runs = [
        replace(build_fresh_request(reader), world=world, options=options)
        if get_original_world(reader) == (world, options)
        else reader
        for reader in get_displayed_readers(screen)
    ]
    requests = [run for run in runs if isinstance(run, RunRequest)]
    confirm_module_imports(screen, requests, lambda: relaunch_runs(screen, runs, on_error))
