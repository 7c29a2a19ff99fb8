"""The two ways to open the maze editor: on a maze that has not been run, and on a run's maze."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from absrl.errors import InputError
from absrl.experiments.schema import MANIFEST_FILE
from absrl.record.reader import RunReader
from absrl.training.request import RunRequest
from absrl.worlds.maze import Maze
from absrl.worlds.registry import list_bundled_mazes
from absrl_tui.method_views.topology.published_stages import uses_map_explorer, uses_sarsa
from absrl_tui.screens.common.base_screen import BaseScreen
from absrl_tui.screens.common.dialogs import confirm_module_imports, make_error_handler
from absrl_tui.screens.common.formatting import capitalize_message
from absrl_tui.screens.common.output_directory import get_unused_output_directory
from absrl_tui.screens.editors.maze.screen import LaunchOptions, MazeEditorScreen
from absrl_tui.screens.playback.rerun import (
    build_continuation_request,
    build_fresh_request,
    can_continue,
    format_recorded_maze,
    get_copies_directory,
    get_displayed_readers,
    get_original_world,
    relaunch_runs,
)
from absrl_tui.screens.playback.screen import PlaybackScreen

NATIVE_DIALECTS = ("absrl", "lineart")


def create_maze_editor(
    maze: Maze, requests: Sequence[RunRequest], output_directory: Path | None = None
) -> MazeEditorScreen:
    """Create an editor that runs `requests` on the edited maze."""

    def launch_runs(editor: BaseScreen, edited_requests: list[RunRequest]) -> None:
        directory = get_unused_output_directory(output_directory)
        editor.base_app.launch_runs(edited_requests, make_error_handler(editor), directory)

    user_path = _find_user_file(maze, requests[0].world)
    return MazeEditorScreen(maze, LaunchOptions(launch_runs, requests), user_path)


def open_editor_for_run(playback_screen: PlaybackScreen) -> None:
    """Open the focused run's maze in an editor that replaces every displayed run on that maze."""
    focused_reader = playback_screen.view_state.focused_snapshot.reader
    if focused_reader.view is None or (maze := focused_reader.view.maze) is None:
        playback_screen.show_status("This world has no maze to edit.")
        return
    maze_text = format_recorded_maze(focused_reader)
    affected_readers = [focused_reader] + [
        reader
        for reader in get_displayed_readers(playback_screen)
        if reader is not focused_reader and maze_text and format_recorded_maze(reader) == maze_text
    ]

    continuation_requests = []
    if maze_text is not None and all(map(can_continue, affected_readers)):
        step = playback_screen.player.playhead.step
        try:
            continuation_requests = [
                build_continuation_request(reader, step) for reader in affected_readers
            ]
        except InputError as error:
            make_error_handler(playback_screen, "It cannot be edited")(str(error))
            return

    def launch_runs(editor: BaseScreen, edited_requests: list[RunRequest]) -> None:
        other_readers = [
            reader
            for reader in get_displayed_readers(playback_screen)
            if reader not in affected_readers
        ]
        hint = ""
        if edited_requests[0].start_from:
            hint = f" Press {editor.get_key_label('afresh')} to start afresh."

        def on_error(message: str) -> None:
            make_error_handler(editor)(capitalize_message(message) + hint)

        confirm_module_imports(
            editor,
            edited_requests,
            lambda: relaunch_runs(playback_screen, [*edited_requests, *other_readers], on_error),
        )

    header = focused_reader.header
    launch_options = LaunchOptions(
        launch_runs,
        fresh_requests=[_build_restart_request(reader) for reader in affected_readers],
        continuation_requests=continuation_requests,
        restarts_after_edit=uses_sarsa(header) or uses_map_explorer(header),
    )
    world, _ = get_original_world(focused_reader)
    playback_screen.app.push_screen(
        MazeEditorScreen(maze, launch_options, _find_user_file(maze, world))
    )


def _build_restart_request(reader: RunReader) -> RunRequest:
    """Build a request from scratch. It drops `refine` if that froze an inherited abstraction."""
    request = build_fresh_request(reader)
    if reader.header.abstraction or reader.header.started_from:
        settings = {name: value for name, value in request.settings.items() if name != "refine"}
        return replace(request, settings=settings)
    return request


def _find_user_file(maze: Maze, world: str) -> Path | None:
    """Return the maze's path as the default for saving, relative if possible.

    Returns None if the file is bundled, cached, part of a sweep, missing or in a foreign format.
    """
    path = Path(world).resolve()
    is_managed = (
        path.is_relative_to(get_copies_directory()) or path in list_bundled_mazes().values()
    )
    # A sweep stores its mazes as SWEEP/worlds/INDEX/NAME.txt.
    is_in_sweep = any((directory / MANIFEST_FILE).exists() for directory in path.parents[2:3])
    if is_managed or is_in_sweep or not path.is_file() or maze.dialect not in NATIVE_DIALECTS:
        return None
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
