"""Regenerate the images in docs/app-workbench.md: `python docs/workbench_screenshots.py`."""

import asyncio
import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from screenshots import IMAGE_DIRECTORY, save_screenshot

from absrl.record.reader import RunReader
from absrl.training.request import RunRequest
from absrl.worlds.registry import list_bundled_mazes
from absrl_tui.app import AbsrlApp
from absrl_tui.screens.startup import (
    StartupCallback,
    select_maze_setup_screen,
    select_startup_screen,
)

SETUP_COMMANDS = (
    "run low_connectivity --method topology --out runs/low_connectivity-topology",
    "sweep basic spiral --method topology --method sweeping --method q --seeds 5 --out sweeps/two",
)
# Closes the middle room's three doors, opens two others, and adds a few traps.
EDITOR_KEYS = (
    "k space J k k h space k h h h h space j j j space "
    "K k k k h h space j j j 4 v l j h h k v 1 l l l l l l l l j j j"
)


async def capture_screen(
    name: str, startup_callback: StartupCallback | None, keys: str = ""
) -> None:
    """Open a screen, press the space-separated `keys`, and save the image `name`.png."""
    assert startup_callback is not None
    app = AbsrlApp(startup_callback, frame_seconds=0)
    async with app.run_test(size=(132, 36)) as pilot:
        await pilot.press(*keys.split())
        await pilot.pause()
        while any(not worker.is_finished for worker in app.workers):
            await pilot.pause(0.1)
        await pilot.pause()
        save_screenshot(app, IMAGE_DIRECTORY / f"{name}.png")


async def capture_all_screens() -> None:
    reader = RunReader(Path("runs/low_connectivity-topology"))
    grid = list_bundled_mazes()["basic"].read_text().partition("\n\n")[2]
    Path("house.txt").write_text(grid.translate(str.maketrans("#.SG", "X_@*")).replace("F", "_"))
    await capture_screen("home", select_startup_screen([], has_options=False), "down down")
    await capture_screen("what-if", lambda app: app.open_runs([reader]), "w down down 3 down 5 0 0")
    await capture_screen("editor", lambda app: app.open_runs([reader]), f"G M {EDITOR_KEYS}")
    await capture_screen("legend", select_maze_setup_screen([RunRequest("house.txt")], None), "f")
    await capture_screen("sweep", select_startup_screen(["sweeps/two"], has_options=False), "y y")


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        contextlib.chdir(temporary_directory),
    ):
        os.environ["XDG_STATE_HOME"] = temporary_directory  # Isolates the autosave.
        for command in SETUP_COMMANDS:
            subprocess.run([sys.executable, "-m", "absrl", *command.split()], check=True)
        asyncio.run(capture_all_screens())


if __name__ == "__main__":
    main()
