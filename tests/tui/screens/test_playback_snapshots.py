"""Snapshots of the playback screen. After a deliberate change, run with `--snapshot-update`."""

import re

import pytest
from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

from absrl.worlds.map_formats.reader import parse_maze
from absrl_tui.app import AbsrlApp
from absrl_tui.processes.run_process import RunProcess
from absrl_tui.rendering.theme import make_theme
from tests.tui.playback_helpers import (
    get_screen_text,
    make_playback_app,
    open_playback_screen,
    press_keys,
)
from tests.tui.scripted_run import MAZE_TEXT

SIZES = {"narrow": (80, 24), "wide": (132, 36)}
# In monochrome, the characters carry all of the rendered information.
MONOCHROME_THEME = make_theme(color_depth="none")
KEYS_BY_SNAPSHOT = {
    "explore": "> > > > > >",
    "embed": "]",
    "cluster": "]",
    "solve": "] .",
    "learn": "] e e e e e e e e e e . . . . . .",
    "subspaces": "3 a",
    "misleading": "a 9 right",
    "end": "escape 0 end",
}


def strip_line_ends(text):
    return "\n".join(line.rstrip() for line in text.splitlines())


@pytest.mark.parametrize("size", SIZES)
async def test_playback_stages_match_snapshots(run_directory, snapshot, size):
    async with open_playback_screen(run_directory, size=SIZES[size], look=MONOCHROME_THEME) as (
        pilot,
        screen,
    ):
        for name, keys in KEYS_BY_SNAPSHOT.items():
            assert strip_line_ends(press_keys(screen, keys)) == snapshot(name=name)
        await pilot.press("?")
        assert strip_line_ends(get_screen_text(pilot.app.screen)) == snapshot(name="help")


@pytest.mark.parametrize("size", SIZES)
async def test_finished_race_matches_snapshot(run_directory, uniform_run_directory, snapshot, size):
    async with open_playback_screen(
        run_directory, uniform_run_directory, size=SIZES[size], look=MONOCHROME_THEME
    ) as (_, screen):
        assert strip_line_ends(press_keys(screen, "end")) == snapshot


class PendingRunProcess(RunProcess):
    def __init__(self, run_directory):
        self.run_directory, self.world_name, self.maze = (
            run_directory,
            "rooms",
            parse_maze(MAZE_TEXT),
        )

    def poll_reader(self):
        return None


@pytest.mark.parametrize("size", SIZES)
async def test_waiting_screen_matches_snapshot(tmp_path, snapshot, size):
    app = AbsrlApp(lambda app: app.open_runs([PendingRunProcess(tmp_path)]), MONOCHROME_THEME)
    async with app.run_test(size=SIZES[size]):
        assert strip_line_ends(get_screen_text(app.screen)) == snapshot


class SvgSnapshotExtension(SingleFileSnapshotExtension):
    file_extension = "svg"
    _write_mode = WriteMode.TEXT


async def test_colors_match_svg_snapshot(run_directory, snapshot):
    app = make_playback_app(run_directory)
    async with app.run_test(size=(80, 24)) as pilot:
        await pilot.pause()
        press_keys(app.screen, "] ] ] ] e . . . . . .")
        await pilot.pause()
        # Rich derives the CSS class prefix from a hash of the content.
        screenshot = re.sub(r"terminal-\d+-", "terminal-", app.export_screenshot())
    assert screenshot == snapshot(extension_class=SvgSnapshotExtension)
