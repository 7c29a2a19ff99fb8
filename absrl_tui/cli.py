"""The `absrl-tui` command. Run processes start before Textual is imported, to overlap both."""

import gc
import os
import shlex
import sys
from pathlib import Path
from typing import Any, NoReturn

import click

from absrl.cli.main import run_command
from absrl.cli.options import METHOD_TYPE, add_run_options, add_world_options, build_request
from absrl.errors import InputError, escape_control_characters
from absrl.record.reader import RunReader, is_run_directory
from absrl.record.writer import require_empty_directory
from absrl.training.request import RunRequest
from absrl.worlds.options import WorldOptions
from absrl.worlds.registry import BUILT_IN, list_bundled_mazes, open_world
from absrl_tui.processes.run_process import (
    RunProcess,
    distribute_world_options,
    start_run_processes,
    stop_run_processes,
)
from absrl_tui.screens.startup import (
    StartupCallback,
    select_maze_setup_screen,
    select_startup_screen,
)
lazy from absrl.training.config import make_run_config
lazy from absrl_tui.action_registry import list_all_actions
lazy from absrl_tui.app import AbsrlApp
lazy from absrl_tui.keymap import get_keymap_path, read_keymap
lazy from absrl_tui.rendering.theme import make_theme
lazy from absrl_tui.screens.common.base_app import LOCAL_FRAME_SECONDS
lazy from absrl_tui.terminal.capabilities import (
    detect_color_depth,
    is_ssh_session,
    needs_ascii_fallback,
)

REMOTE_FRAME_SECONDS = 1 / 15


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("targets", nargs=-1, metavar="[WORLD | RUN_DIR | SWEEP_DIR]...")
@click.option(
    "--method", "methods", type=METHOD_TYPE, multiple=True, help="Give several to race them."
)
@add_run_options
@add_world_options
@click.option(
    "--theme",
    "theme_name",
    type=click.Choice(["dark", "light"], case_sensitive=False),
    default="dark",
    envvar="ABSRL_THEME",
)
@click.option(
    "--ascii",
    "ascii_only",
    is_flag=True,
    envvar="ABSRL_ASCII",
    help="Draw with ASCII characters only.",
)
@click.version_option(package_name="absrl")
def absrl_tui(
    targets: tuple[str, ...],
    methods: tuple[str, ...],
    out: Path | None,
    theme_name: str,
    ascii_only: bool,
    **run_options: Any,
) -> None:
    """Watch an agent learn WORLD, or replay or attach to RUN_DIR. Several race side by side.

    WORLD is a maze file, a bundled name or gym:ID. SWEEP_DIR shows a sweep. With no argument,
    choose from the bundled worlds and recent runs. Without --from, --at opens paused at that step.
    Press ? in the app for its keys.
    """
    pause_at_step = None if run_options["start_from"] else run_options.pop("at")
    has_options = any(
        value not in (None, (), WorldOptions()) for value in (methods, out, *run_options.values())
    )
    if open_first_screen := select_startup_screen(
        targets, has_options or pause_at_step is not None
    ):
        _require_terminal([])
        return _run_app(open_first_screen, [], theme_name, ascii_only)
    directories = [directory for target in targets for directory in find_run_directories(target)]
    readers = [RunReader(directory) for directory in directories]
    worlds = [target for target in targets if not find_run_directories(target)]
    for world in worlds:
        if Path(world).expanduser().is_dir() and world not in (*list_bundled_mazes(), *BUILT_IN):
            raise InputError(
                f"{world} is neither a run nor a sweep. Give the directory of one, or no argument "
                "to choose from recent runs."
            )
    requests = [
        build_request(world, method=method, **run_options)
        for world in worlds
        for method in dict.fromkeys(methods or (None,))
    ]
    if not worlds and has_options:
        raise InputError(
            f"{targets[0]} is a run already. Leave out the options, or give a world to run."
        )
    if out is not None:
        require_empty_directory(out)
    _require_terminal(requests)
    if not readers and (open_first_screen := select_maze_setup_screen(requests, out)):
        return _run_app(open_first_screen, [], theme_name, ascii_only)
    processes = start_run_processes(requests, out)
    sources: list[RunReader | RunProcess] = [*readers, *processes]
    return _run_app(
        lambda app: app.open_runs(sources), processes, theme_name, ascii_only, pause_at_step
    )


def find_run_directories(target: str) -> list[Path]:
    """Return `target` if it is a run directory, or else the numbered runs of a race in it."""
    path = Path(target).expanduser()
    if is_run_directory(path):
        return [path]
    numbered = [*sorted(path.glob("[1-9]-*")), *sorted(path.glob("[1-9][0-9]-*"))]
    return [child for child in numbered if is_run_directory(child)]


def _require_terminal(requests: list[RunRequest]) -> None:
    """Raise InputError unless stdin and stderr are a capable terminal.

    An error in `requests` is reported instead, because the suggested `absrl run` would fail too.
    """
    if os.isatty(0) and os.isatty(2) and os.environ.get("TERM") != "dumb":
        return
    for request in distribute_world_options(requests):
        spec = open_world(request.world, request.options).view
        if request.start_from is None:  # Otherwise that run gives the method and settings.
            make_run_config(spec, request.method, request.preset, request.seed, request.settings)
    world = shlex.quote(requests[0].world) if requests else "WORLD"
    raise InputError(
        f"absrl-tui needs a terminal, and has none. Without one, use `absrl run {world}`; "
        "over SSH, use `ssh -t`."
    )


def _run_app(
    open_first_screen: StartupCallback,
    processes: list[RunProcess],
    theme_name: str,
    ascii_only: bool,
    pause_at_step: int | None = None,
) -> None:
    """Run the app and exit. Its run processes are stopped, unless it detached or crashed."""
    app = None
    try:
        # Imported modules stay alive, so scanning them only delays startup and later frames.
        gc.disable()
        app = _make_app(open_first_screen, theme_name, ascii_only)
        app.pause_at_step = pause_at_step
        gc.freeze()
        gc.enable()
        error_message = app.run()
        app.has_detached |= bool(app.return_code)  # A crash of the app must not stop the run.
    finally:
        if app is None or not app.has_detached:
            stop_run_processes(
                list(dict.fromkeys([*processes, *(app.run_processes if app else [])]))
            )
    if error_message:
        raise InputError(error_message)
    directories = [
        str(directory)
        for directory in app.displayed_directories
        if app.has_detached or is_run_directory(directory)
    ]
    if directories:
        prefix = "Detached. To come back" if app.has_detached else "To watch it again"
        click.echo(
            escape_control_characters(f"{prefix}: {shlex.join(['absrl-tui', *directories])}")
        )
    sys.exit(app.return_code)


def _make_app(open_first_screen: StartupCallback, theme_name: str, ascii_only: bool) -> AbsrlApp:
    """Create the app for the current terminal, with the user's keymap."""
    render_theme = make_theme(
        theme_name == "dark",
        detect_color_depth(),
        ascii_only or needs_ascii_fallback(),
    )
    frame_seconds = REMOTE_FRAME_SECONDS if is_ssh_session() else LOCAL_FRAME_SECONDS
    # The lambda defers the import of every screen, which is needed only if keys.toml exists.
    keymap = read_keymap(get_keymap_path(), lambda: list_all_actions())
    return AbsrlApp(open_first_screen, render_theme, keymap, frame_seconds)


def main() -> NoReturn:
    run_command(absrl_tui)
