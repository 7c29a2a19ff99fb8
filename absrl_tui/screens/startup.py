"""Selection of the first screen from the command's arguments.

The screens are imported lazily, so that opening a run does not wait for them.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

from absrl.errors import InputError
from absrl.record.reader import is_run_directory
from absrl.training.request import RunRequest
from absrl.worlds.grid.rules import RULES
from absrl.worlds.map_formats.symbol_grid import UnknownSymbolsError
from absrl.worlds.maze import GOAL
from absrl_tui.processes.run_process import load_request_maze
lazy from absrl.experiments.storage.reader import SweepReader, is_sweep_directory
lazy from absrl_tui.screens.common.base_app import BaseApp
lazy from absrl_tui.screens.editors.maze.entry_points import create_maze_editor
lazy from absrl_tui.screens.home.screen import HomeScreen
lazy from absrl_tui.screens.legend import LegendScreen
lazy from absrl_tui.screens.sweep.screen import SweepScreen

type StartupCallback = Callable[[BaseApp], object]
"""Pushes the first screen onto a running app."""


def select_startup_screen(targets: Sequence[str], has_options: bool) -> StartupCallback | None:
    """Select the home screen if there are no `targets`, or the sweep screen for a sweep directory.

    Returns:
        The callback that opens the screen, or None if the targets are worlds or runs.

    Raises:
        InputError: Run options were given without a world, or a sweep was not the only argument.
    """
    if not targets:
        if has_options:
            raise InputError("options need a world, as in: absrl-tui low_connectivity --seed 1")
        return lambda app: app.push_screen(HomeScreen())
    paths = (Path(target).expanduser() for target in targets)
    directories = (path for path in paths if path.is_dir() and not is_run_directory(path))
    sweep_directory = next((path for path in directories if is_sweep_directory(path)), None)
    if sweep_directory is None:
        return None
    if has_options or len(targets) > 1:
        raise InputError(f"{sweep_directory} is a sweep. Give it alone, with no run options.")
    sweep = SweepReader(sweep_directory)
    return lambda app: app.push_screen(SweepScreen(sweep))


def select_maze_setup_screen(
    requests: Sequence[RunRequest], output_directory: Path | None
) -> StartupCallback | None:
    """Select the screen that completes the maze, if all `requests` are for one incomplete maze.

    Returns:
        A callback that opens the legend screen if the maze has unknown symbols, or the editor if
        it lacks a required start or goal. None if the requests can run as they are.
    """
    if len({request.world for request in requests}) != 1:
        return None
    try:
        maze = load_request_maze(requests[0])
    except UnknownSymbolsError as error:
        symbols_error = error  # Python unbinds `error` at the end of this block.
        return lambda app: app.push_screen(
            LegendScreen(symbols_error, requests, output_directory, select_maze_setup_screen)
        )
    if maze is None or GOAL not in RULES[maze.rules].required_symbol_counts:
        return None
    if maze.start and (maze.cells == GOAL).any():
        return None
    return lambda app: app.push_screen(create_maze_editor(maze, requests, output_directory))
