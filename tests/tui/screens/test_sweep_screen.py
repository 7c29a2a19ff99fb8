"""The sweep screen."""

import json
import shutil
from pathlib import Path

import pytest

from absrl.errors import InputError
from absrl.experiments.storage.writer import acquire_sweep_directory
from absrl_tui.screens.startup import select_startup_screen
from tests.regression.archives import extract_released_runs
from tests.tui.fakes import (
    launched_commands_fixture,  # noqa: F401
    make_sweep_plan,
    open_app,
    write_finished_run,
    write_stored_sweep,
)

SWEEP_DIRECTORY = Path("study")
FORMAT_1_DIRECTORY = extract_released_runs(1)


def open_sweep_screen():
    return open_app(select_startup_screen([str(SWEEP_DIRECTORY)], has_options=False))


async def test_running_sweep_is_polled_until_stopped(launched_commands):
    sweep_lock = acquire_sweep_directory(SWEEP_DIRECTORY, make_sweep_plan())
    sweep_lock.__enter__()
    async with open_sweep_screen() as driver:
        assert (
            "▶ running" in driver.screen_text
            and "None of these runs has finished" in driver.screen_text
        )
        for run_index in range(3):
            write_finished_run(SWEEP_DIRECTORY, run_index)
        driver.screen.poll_sweep()
        text = await driver.wait_until_idle()
        assert "3 of 6 runs done" in text and "3/3  200 [100, 300]" in text
        assert "* TOPOLOGY+" in text and "o q" not in text
        sweep_lock.__exit__(None, None, None)
        driver.screen.poll_sweep()
        assert "The sweep was stopped" in await driver.wait_until_idle()


async def test_keys_switch_metric_and_axis(launched_commands):
    write_stored_sweep(SWEEP_DIRECTORY)
    async with open_sweep_screen() as driver:
        assert "Steps per episode" in driver.screen_text
        text = await driver.press_keys("o x")
        assert "Return" in text and "episodes: 30" in text
        # The first episodes of topology's three runs take 66, 106 and 146 steps.
        assert next(iter(driver.screen._data_task.result.curves.values())).mean[0] == pytest.approx(
            -106
        )


async def test_selected_run_is_recomputed_only_once(launched_commands):
    write_stored_sweep(SWEEP_DIRECTORY)
    async with open_sweep_screen() as driver:
        await driver.press_keys("down right right enter")
        assert driver.screen_names == ["SweepScreen", "PlaybackScreen"]
        await driver.press_keys("escape")
        assert driver.app.displayed_directories == [SWEEP_DIRECTORY]
        await driver.click_text("seed 2")
        assert (
            driver.screen_names == ["SweepScreen", "PlaybackScreen"] and len(launched_commands) == 1
        )
        await driver.press_keys("escape left r")
        assert len(driver.screen.player.runs) == 2
    world_copy_path = str((SWEEP_DIRECTORY / "worlds/0/rooms.txt").resolve())
    assert launched_commands[0][:3] == ["--method=q", "--preset=default", "--seed=2"]
    assert launched_commands[0][-1] == world_copy_path
    assert [command[2] for command in launched_commands[1:]] == ["--seed=1"] * 2


async def test_stored_module_requires_confirmation(launched_commands):
    path = write_stored_sweep(SWEEP_DIRECTORY) / "sweep.json"
    manifest = json.loads(path.read_text())
    manifest["worlds"][0]["source"] = "gym:their_module:Env-v0"
    path.write_text(json.dumps(manifest))
    async with open_sweep_screen() as driver:
        assert "module their_module" in await driver.press_keys("enter")
        await driver.press_keys("n")
        assert not launched_commands
        await driver.press_keys("enter y")
    assert launched_commands[0][-1] == "gym:their_module:Env-v0"


async def test_failures_corruption_and_escaped_title_are_shown(launched_commands):
    write_stored_sweep(SWEEP_DIRECTORY, failed_indices={1}, title="[b]old\x1b[2J")
    (SWEEP_DIRECTORY / "runs/000003.npz").write_bytes(b"cut")
    async with open_sweep_screen() as driver:
        assert (
            r"[b]old\x1b[2J" in driver.screen_text and "000003.npz is damaged" in driver.screen_text
        )
        text = await driver.press_keys("right")
        assert "seed 1): out of memory" in text and "5 of 6 runs done, 1 failed" in text


def test_sweep_target_rejects_other_targets(launched_commands):
    write_stored_sweep(SWEEP_DIRECTORY)
    with pytest.raises(InputError, match="Give it alone"):
        select_startup_screen(["rooms.txt", str(SWEEP_DIRECTORY)], has_options=False)


async def test_format_1_sweep_shows_stored_results(launched_commands):
    shutil.copytree(FORMAT_1_DIRECTORY / "sweep", SWEEP_DIRECTORY)
    async with open_sweep_screen() as driver:
        assert "earlier rule" in driver.screen_text and "12 of 12 runs done" in driver.screen_text
        text = await driver.press_keys("right r")
        stored_summary = driver.screen.sweep.summaries[1]
        assert (
            "cannot be computed again exactly" in " ".join(text.split()) and not launched_commands
        )
        assert f"TOPOLOGY+: Solved after {stored_summary.steps_to_solve:,} steps" in text
        assert "Standings" in await driver.press_keys("escape")


async def test_return_is_shown_when_task_has_no_success(launched_commands):
    for path in write_stored_sweep(SWEEP_DIRECTORY).glob("runs/*.json"):
        outcome = json.loads(path.read_text())
        changes = {
            "solved": None,
            "judged_by": "none",
            "steps_to_solve": None,
            "greedy_return": 4.5,
        }
        outcome["summary"] |= changes
        path.write_text(json.dumps(outcome))
    async with open_sweep_screen() as driver:
        assert (
            "return 4.5" in driver.screen_text
            and "─ Return" in driver.screen_text
            and "solve" not in driver.screen_text
        )
