"""The manual control screen."""

from absrl_tui.screens.manual_control.screen import ManualControlScreen
from benchmarks.pseudo_terminal import APP_COMMAND, SSH_ENVIRONMENT, PseudoTerminal
from tests.tui.playback_helpers import get_screen_text, open_playback_screen, press_keys
from tests.tui.scripted_run import MAZE_TEXT

KEYS_TO_DOOR = "down down right right right right"
KEYS_TO_GOAL = (
    "right " * 5 + "up up " + "down " * 3 + "left " * 3 + "down down right right down right"
)


async def open_manual_control(pilot):
    await pilot.press("P")
    await pilot.app.workers.wait_for_complete()
    await pilot.pause()
    assert isinstance(pilot.app.screen, ManualControlScreen)
    return pilot.app.screen


async def test_step_shows_reward_region_and_shaping(run_directory):
    async with open_playback_screen(run_directory, size=(80, 24)) as (pilot, screen):
        press_keys(screen, "end 4")
        manual_screen = await open_manual_control(pilot)
        assert "AMDP value" in get_screen_text(
            manual_screen
        ) and "“up” is not on offer" in press_keys(manual_screen, "up")
        # 0.9 × 10 − 10 within the first room, and 0.9 × 40 − 10 into the second.
        assert "Right: reward −1, shaping −1, in region 0." in press_keys(
            manual_screen, KEYS_TO_DOOR
        )
        assert "Right: reward −1, shaping +26, in region 1." in press_keys(manual_screen, "right")
        assert "Partition" in press_keys(manual_screen, "3") and "7 steps, −7" in get_screen_text(
            manual_screen
        )
        assert "6 steps, −6" in press_keys(manual_screen, ",") and "0 steps" in press_keys(
            manual_screen, "r"
        )
        await pilot.press("escape")
        assert pilot.app.screen is screen and screen.player.is_at_last_position


async def test_final_route_is_compared_with_learned_and_optimal(run_directory):
    async with open_playback_screen(run_directory, size=(80, 24)) as (pilot, screen):
        press_keys(screen, "end")
        manual_screen = await open_manual_control(pilot)
        assert "learned" not in get_screen_text(manual_screen)
        text = press_keys(manual_screen, f"right left {KEYS_TO_DOOR} {KEYS_TO_GOAL} down")
        assert "Done in 28 steps, 1.08× the optimal 26." in text
        rows = [line.split("││")[-1].split()[:2] for line in text.splitlines()[3:6]]
        assert rows == [["yours", "28"], ["learned", "26"], ["optimal", "26"]]
        routes = manual_screen.view_state.resolve_layer(manual_screen.view_state.focused_snapshot)[
            1
        ].paths
        assert [len(route.states) for route in routes] == [27, 27, 29]
        assert "episode is over" in press_keys(manual_screen, "up")


async def test_extra_actions_have_keys_and_step_names_leaf(make_real_run):
    async with open_playback_screen(make_real_run("cat", "taxi_5", step_limit=2000)) as (
        pilot,
        screen,
    ):
        press_keys(screen, "end")
        manual_screen = await open_manual_control(pilot)
        assert "space  pick up" in get_screen_text(
            manual_screen
        ) and "enter  drop off" in get_screen_text(manual_screen)
        assert "Drop off: reward −" in press_keys(
            manual_screen, "enter"
        ) and "in leaf " in get_screen_text(manual_screen)


async def test_undo_restores_trajectory_when_world_has_no_table(make_real_run):
    async with open_playback_screen(make_real_run("cat", "water", step_limit=300)) as (pilot, _):
        manual_screen = await open_manual_control(pilot)
        press_keys(manual_screen, "right right up")
        expected_transitions = list(manual_screen.episode.transitions)
        press_keys(manual_screen, "left , , up")
        assert (
            manual_screen.episode.transitions == expected_transitions
            and expected_transitions[0].point != expected_transitions[-1].point
        )


def test_manual_episode_completes_in_real_terminal(tmp_path):
    (tmp_path / "rooms.txt").write_text(MAZE_TEXT)
    command = (*APP_COMMAND, "rooms.txt", "--method=topology")
    with PseudoTerminal(command, tmp_path, size=(80, 24), environment=SSH_ENVIRONMENT) as terminal:
        terminal.wait_for_output("pause")
        terminal.send_input("G")
        terminal.wait_for_screen_text("■ end", timeout_seconds=120)
        terminal.send_input("P")
        terminal.wait_for_screen_text("you have the controls")
        keys = {"left": "h", "down": "j", "up": "k", "right": "l"}
        terminal.send_input(
            "".join(keys[direction] for direction in f"{KEYS_TO_DOOR} {KEYS_TO_GOAL}".split())
        )
        terminal.wait_for_screen_text("25 steps")
        assert "shaping" in terminal.get_screen_text() and "region" in terminal.get_screen_text()
        terminal.send_input("j")
        terminal.wait_for_screen_text("Done in 26 steps, 1.00× the optimal 26.")
        terminal.send_input("q")
        assert terminal.wait_for_exit() == 0
