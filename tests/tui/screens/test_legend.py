"""The legend screen for mazes with unknown symbols."""

from pathlib import Path

from absrl.training.request import RunRequest
from absrl_tui.screens.startup import select_maze_setup_screen
from tests.tui.fakes import launched_commands_fixture, open_app  # noqa: F401


def open_legend_screen(text):
    Path("theirs.txt").write_text(text)
    return open_app(select_maze_setup_screen([RunRequest("theirs.txt", method="q")], None))


async def test_assigned_meanings_are_passed_as_legend(launched_commands):
    async with open_legend_screen("[~~~~\n~WW~~\n~~~~]\n") as driver:
        assert "What is '~'?" in driver.screen_text and "11 cells" in driver.screen_text
        assert "What is 'W'?" in await driver.press_keys("f enter") and not launched_commands
        assert "--legend '~=floor,W=wall,[=start,]=goal'" in await driver.press_keys(
            "right down s g"
        )
        await driver.press_keys("enter")
        assert driver.screen_names == ["LegendScreen", "PlaybackScreen"]
    assert "--legend=[=start" in launched_commands[0] and launched_commands[0][-1] == "theirs.txt"


async def test_invalid_legend_shows_error_and_valid_one_opens_editor(launched_commands):
    async with open_legend_screen("0 0 0\n0 1 0\n0 0 0\n") as driver:
        assert "a second start" in await driver.press_keys("s w enter")
        assert "needs a start" in await driver.press_keys("escape up f enter")
        assert driver.screen.maze.find_positions(ord("#")) == [(1, 1)]
