"""The home screen."""

import subprocess
import sys
from pathlib import Path

import gymnasium

from absrl.experiments.storage.reader import SweepReader
from absrl.record.reader import RunReader
from absrl.worlds.registry import BUILT_IN, list_bundled_mazes
from absrl_tui.screens.common.base_screen import BaseScreen
from absrl_tui.screens.home import catalog, screen
from absrl_tui.screens.playback import actions
from absrl_tui.screens.startup import select_startup_screen
from tests.tui.fakes import (
    launched_commands_fixture,  # noqa: F401
    open_app,
    write_stored_run,
    write_stored_sweep,
)

OPEN_HOME = select_startup_screen([], has_options=False)


def test_catalog_worlds_are_registered():
    import minigrid  # noqa: F401  It registers its environments.

    registered_names = {
        *list_bundled_mazes(),
        *BUILT_IN,
        *(f"gym:{name}" for name in gymnasium.registry),
    }
    assert {
        entry.world.partition("@")[0]
        for entry in catalog.list_catalog_entries()
        if not entry.is_new_maze
    } <= registered_names


async def test_lesson_launches_its_requests(launched_commands, monkeypatch):
    monkeypatch.setattr(screen, "list_catalog_entries", catalog.list_catalog_entries)
    async with open_app(OPEN_HOME) as driver:
        await driver.press_keys("down enter escape")
    assert launched_commands == [
        request.to_cli_arguments() for request in catalog.COURSE[1].requests
    ]


async def test_new_maze_opens_in_editor(launched_commands, monkeypatch):
    monkeypatch.setattr(screen, "list_catalog_entries", catalog.list_catalog_entries)
    async with open_app(OPEN_HOME) as driver:
        await driver.click_text("corridors")
        assert "Corridors 7×11, seed 1" in await driver.press_keys("left n enter")
        assert (
            driver.screen_names == ["HomeScreen", "MazeEditorScreen"]
            and "optimal  " in driver.screen_text
        )
    assert not launched_commands


def test_app_import_defers_other_screens():
    code = f"import sys, absrl_tui.cli, absrl_tui.app, {actions.__name__}; print(*sys.modules)"
    process = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    loaded_modules = set(process.stdout.split())

    assert select_startup_screen.__module__ in loaded_modules
    # Every deferred screen derives from BaseScreen.
    assert BaseScreen.__module__ not in loaded_modules
    assert SweepReader.__module__ not in loaded_modules


async def test_selected_world_and_method_are_launched(launched_commands):
    async with open_app(OPEN_HOME) as driver:
        assert "[TOPOLOGY+]" in driver.screen_text
        await driver.press_keys("right right enter")
        assert driver.screen_names == ["HomeScreen", "PlaybackScreen"]
        assert "UNIFORM+ rooms" in await driver.press_keys("W")
        assert "Not here: it needs a grid." in await driver.press_keys("down")
        await driver.click_text("race")
        await driver.click_text("▸ water")
        assert len(driver.screen.player.runs) == 2
    actual = [(command[0], command[-1]) for command in launched_commands]
    expected = [("uniform", "rooms.txt"), ("cat", "water"), ("q", "water")]
    assert actual == [(f"--method={method}", world) for method, world in expected]


async def test_run_form_edits_request_before_first_run(launched_commands):
    async with open_app(OPEN_HOME) as driver:
        assert "race" not in await driver.press_keys("w down right r")
        await driver.press_keys("enter")
        assert driver.screen_names == ["HomeScreen", "PlaybackScreen"]
    assert launched_commands == [
        ["--method=topology", "--preset=paper", "--seed=0", "--", "rooms.txt"]
    ]


async def test_corrupt_recent_run_shows_error(launched_commands):
    (write_stored_run(Path("broken"), "rooms.txt") / "run.json").write_text("{")
    async with open_app(OPEN_HOME) as driver:
        await driver.click_text("broken")
        assert (
            "is damaged" in await driver.press_keys("enter") and driver.screen_names[-1] == "Dialog"
        )
    assert not launched_commands


async def test_recent_run_and_sweep_open(launched_commands):
    write_stored_sweep(Path("sweeps/study"))
    write_stored_run(Path("runs/[b]first"), "rooms.txt")
    async with open_app(OPEN_HOME) as driver:
        assert "Solved after" in await driver.click_text("[b]first")
        await driver.press_keys("enter")
        assert driver.screen_names == ["HomeScreen", "PlaybackScreen"]
        await driver.press_keys("escape")
        assert "6 of 6 runs done" in await driver.click_text("study")
        await driver.press_keys("enter")
        assert driver.screen_names == ["HomeScreen", "SweepScreen"]
    assert not launched_commands


async def test_home_opens_over_directly_opened_run(launched_commands):
    directory = write_stored_run(Path("old"), "rooms.txt")
    async with open_app(
        lambda app: app.open_runs([RunReader(directory)]), keymap={"worlds": ("v",)}
    ) as driver:
        assert "Worlds" in await driver.press_keys("v")
        await driver.press_keys("escape")
        assert driver.screen_names == ["PlaybackScreen"]


async def test_displayed_directories_track_visible_run(launched_commands):
    directory = write_stored_run(Path("old"), "rooms.txt")
    async with open_app(lambda app: app.open_runs([RunReader(directory)])) as driver:
        assert "unlucky" in await driver.press_keys("W w down down 1 3 enter")
        assert driver.app.displayed_directories == [directory]
        await driver.press_keys("escape escape enter")
        assert driver.app.displayed_directories != [directory]
        await driver.press_keys("escape escape")
        assert driver.screen_names == ["PlaybackScreen"] and driver.app.displayed_directories == [
            directory
        ]
