"""Snapshots of the other screens. After a deliberate change, run with `--snapshot-update`."""

import itertools
import re
from pathlib import Path

import pytest

from absrl.record.reader import RunReader
from absrl.training.request import RunRequest
from absrl_tui.rendering.cell_buffer import CellBuffer
from absrl_tui.rendering.theme import make_theme
from absrl_tui.screens.startup import select_maze_setup_screen, select_startup_screen
from absrl_tui.terminal.ascii_fallback import to_ascii
from tests.tui.fakes import (
    TERMINAL_SIZES,
    launched_commands_fixture,  # noqa: F401
    open_app,
    write_stored_run,
    write_stored_sweep,
)
from tests.tui.scripted_run import MAZE_TEXT

KEYS_BY_SCREEN = {
    "home": "right",
    "what_if": "w down down 4 down down down down 2",
    "dialog": "w i m enter",
    "editor": "up up s down down down down g left f 4 left v up up v",
    "sweep": "down right",
}
THEMES = [make_theme(), make_theme(is_dark=False, color_depth="16"), make_theme(ascii_only=True)]
EXTREME_SIZES = [(1, 1), (3, 2), (12, 4), (2, 40), (200, 3), (30, 9), (57, 12), (71, 8), (121, 37)]


def make_startup_callback(name):
    if name == "editor":
        Path("bare.txt").write_text(MAZE_TEXT.translate(str.maketrans("SFG", "...")))
        return select_maze_setup_screen([RunRequest("bare.txt")], None)
    if name == "sweep":
        return select_startup_screen([str(write_stored_sweep(Path("study")))], has_options=False)
    directory = write_stored_run(Path("runs/old"), "rooms.txt")
    if name == "home":
        return select_startup_screen([], has_options=False)
    return lambda app: app.open_runs([RunReader(directory)])


@pytest.mark.parametrize("name", KEYS_BY_SCREEN)
async def test_screen_matches_snapshots_at_any_size(launched_commands, snapshot, name):
    async with open_app(make_startup_callback(name)) as driver:
        assert await driver.press_keys(KEYS_BY_SCREEN[name]) == snapshot(name="narrow")
        await driver.pilot.resize_terminal(*TERMINAL_SIZES["wide"])
        wide_text = await driver.wait_until_idle()
        assert wide_text == snapshot(name="wide")
        assert {glyph for glyph in re.sub("[⠀-⣿]", "", wide_text) if to_ascii(glyph) == "?"} <= {
            "?"
        }
        for canvas, size, theme in itertools.product(
            driver.screen.query("Canvas"), EXTREME_SIZES, THEMES
        ):
            canvas._paint(CellBuffer.create_blank(*size, theme.background), theme)
        await driver.pilot.resize_terminal(5, 3)
        await driver.wait_until_idle()
        await driver.pilot.resize_terminal(*TERMINAL_SIZES["wide"])
        assert await driver.wait_until_idle() == wide_text
