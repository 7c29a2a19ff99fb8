"""Screen snapshots of the CAT+RL view.

After a deliberate change, run this file with `--snapshot-update` and review the diff.
"""

import pytest

from tests.tui.method_views import cat_records
from tests.tui.playback_helpers import open_playback_screen, press_keys
from tests.tui.screens.test_playback_snapshots import MONOCHROME_THEME, SIZES, strip_line_ends

KEYS_BY_SCREEN = {
    "office": {"opening": ".", "round": "r r r", "split": "n n", "end": "end", "cell": "2 right"},
    "merging": {"trial": "r r", "merge": ". .", "end": "end"},
    "pond": {"split": "n n", "end": "end"},
    "chain": {"end": "end"},
}


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("world", KEYS_BY_SCREEN)
async def test_cat_screen_matches_snapshot(tmp_path, snapshot, world, size):
    run_directory = getattr(cat_records, f"write_{world}_run")(tmp_path)
    async with open_playback_screen(run_directory, size=SIZES[size], look=MONOCHROME_THEME) as (
        _,
        screen,
    ):
        for name, keys in KEYS_BY_SCREEN[world].items():
            # Omit the footer, which is shared by the whole app and has its own snapshots.
            assert strip_line_ends(press_keys(screen, keys)).rpartition("\n")[0] == snapshot(
                name=name
            )
