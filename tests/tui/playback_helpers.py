"""Helpers that open runs in the app, with automatic playback disabled."""

from contextlib import asynccontextmanager

from absrl.record.reader import RunReader
from absrl_tui.app import AbsrlApp


def make_playback_app(*run_directories, **app_options):
    readers = [RunReader(directory) for directory in run_directories]
    return AbsrlApp(lambda app: app.open_runs(readers), frame_seconds=0, **app_options)


@asynccontextmanager
async def open_playback_screen(*run_directories, size=(120, 36), **app_options):
    """Run the app headless on `run_directories`, and yield the pilot and the playback screen."""
    async with make_playback_app(*run_directories, **app_options).run_test(size=size) as pilot:
        yield pilot, pilot.app.screen


def press_keys(screen, keys):
    """Perform the actions of the space-separated `keys`, and return the screen's text.

    This is faster than the pilot, which waits for the CPU to be idle after every key.
    """
    for key in keys.split():
        screen.perform_action(screen.actions_by_key[key])
    return get_screen_text(screen)


def get_screen_text(screen):
    """Return the text of the first canvas of `screen`."""
    return screen.query_one("Canvas").buffer.to_text()
