"""The playback screen on scripted runs."""

import json
import shutil
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import pytest

from absrl.errors import InputError
from absrl.methods import METHODS
from absrl.record.reader import RunReader
from absrl_tui.action_registry import list_all_actions
from absrl_tui.cli import find_run_directories
from absrl_tui.keymap import read_keymap
from absrl_tui.playback.run_snapshot import Playhead
from absrl_tui.rendering.cell_buffer import Span
from absrl_tui.rendering.text import format_compact
from absrl_tui.rendering.theme import make_theme
from absrl_tui.screens.common.help import TITLE_WIDTH
from tests.tui.playback_helpers import get_screen_text, open_playback_screen, press_keys
from tests.tui.scripted_run import (
    EXPLORATION_EPISODE_COUNT,
    EXPLORATION_STEP_COUNT,
    TASK_DESCRIPTION,
    ScriptedRunWriter,
    write_scripted_run,
)


async def test_stage_key_jumps_to_each_stage(run_directory):
    async with open_playback_screen(run_directory) as (_, screen):
        for title in ("Embedding", "Partition", "AMDP graph", "paid for moving", "Final route"):
            assert title in press_keys(screen, "]")
        assert "26 steps, 1.00× the optimal 26" in press_keys(screen, "end")


async def test_episode_keys_seek_to_episode_starts(run_directory):
    async with open_playback_screen(run_directory) as (pilot, screen):
        press_keys(screen, "end")
        await pilot.press("g", "3", "enter")
        assert (
            screen.view_state.focused_snapshot.episode == EXPLORATION_EPISODE_COUNT + 3
            and "episode 3 " in get_screen_text(screen)
        )
        press_keys(screen, ". . E")
        start = screen.player.playhead
        assert "episode 2 " in press_keys(screen, "E")
        press_keys(screen, "e")
        assert screen.player.playhead == start


async def test_inspector_shows_reward_and_shaping_of_step(run_directory):
    async with open_playback_screen(run_directory) as (_, screen):
        # The last episode is optimal. Its seventh step leaves the first room for the second.
        screen.player.seek(Playhead(screen.player.schedule.last_position.step - 26 + 6))
        text = press_keys(screen, ".")
        assert "at 2,5" in text and "right, reward −1" in text
        assert "shaping   +26 " in text  # 0.9 × 40 − 10.
        assert "region    1 (" in text and "edges to  5 " in text and "potential 40 " in text


async def test_inspector_reports_wall_under_cursor(run_directory):
    async with open_playback_screen(run_directory) as (_, screen):
        screen.player.seek(Playhead(screen.player.schedule.last_position.step - 26 + 6))
        press_keys(screen, ".")
        assert "cell 1,4" in press_keys(screen, "up up left") and "none: a wall" in get_screen_text(
            screen
        )


async def test_visible_slice_follows_agent_unless_selected(run_directory):
    async with open_playback_screen(run_directory) as (_, screen):
        screen.player.seek(Playhead(screen.player.schedule.last_position.step - 3))
        assert "· flags 1" in press_keys(screen, ".")
        assert "· flags 0" in press_keys(screen, "s .")
        assert "· flags 1" in press_keys(screen, "f")
        assert "flags 0" in press_keys(screen, "a") and "flags 1" in get_screen_text(screen)


async def test_timeline_click_seeks_to_position(run_directory):
    async with open_playback_screen(run_directory) as (pilot, screen):
        bar = screen._timeline_rect
        await pilot.click(offset=(bar.x + bar.width - 1, bar.y))
        assert screen.player.has_ended


async def test_stage_click_seeks_to_stage(run_directory):
    async with open_playback_screen(run_directory) as (pilot, screen):
        press_keys(screen, "end")
        await pilot.click(offset=(get_screen_text(screen).index("cluster"), 0))
        assert "Partition" in get_screen_text(screen)


async def test_maze_click_sets_cursor_as_zoom_center(run_directory):
    async with open_playback_screen(run_directory) as (pilot, screen):
        press_keys(screen, "] ]")
        y, line = next(
            (y, line)
            for y, line in enumerate(get_screen_text(screen).splitlines())
            if " G " in line
        )
        await pilot.click(offset=(line.index(" G ") + 1, y))
        assert screen.view_state.cursor_cell == (7, 9) and "terminal" in get_screen_text(screen)
        assert "zoom 16" in press_keys(screen, "z z z") and " S " not in get_screen_text(screen)
        assert " S " in press_keys(screen, "H K " * 12)


async def test_maximized_chart_switches_axes(run_directory):
    async with open_playback_screen(run_directory) as (_, screen):
        text = press_keys(screen, "end tab tab m")
        assert "Steps 26 · log" in text and "episodes" in text and "Return" not in text
        assert "· log" not in press_keys(screen, "y") and "episodes" not in press_keys(screen, "x")
        assert "Return" in press_keys(screen, "escape")


async def test_race_caption_lists_results_at_end(run_directory, uniform_run_directory):
    async with open_playback_screen(run_directory, uniform_run_directory) as (_, screen):
        assert "Steps to solve" not in press_keys(screen, "] ] ] ]")
        caption = press_keys(screen, "end").splitlines()[-3]
        assert 0 < caption.index("Steps to solve") < caption.index("(TOPOLOGY+)")
        assert caption.index("(TOPOLOGY+)") < caption.index("(UNIFORM+)")


def test_find_run_directories_sorts_race_numerically(tmp_path):
    directories = [ScriptedRunWriter(tmp_path / f"{number}-q").close() for number in range(1, 12)]
    ScriptedRunWriter(tmp_path / "2027-01-04").close()
    assert find_run_directories(str(tmp_path)) == directories


async def test_result_panel_lists_four_runs_fastest_first_when_narrow(
    run_directory, uniform_run_directory
):
    async with open_playback_screen(*[uniform_run_directory] * 3, run_directory, size=(80, 24)) as (
        _,
        screen,
    ):
        rows = press_keys(screen, "end").split("Result")[1].splitlines()[2:6]
        assert [row.split()[1] for row in rows] == ["TOPOLOGY+", *["UNIFORM+"] * 3]


async def test_episode_keys_and_inspector_use_focused_run(run_directory, uniform_run_directory):
    async with open_playback_screen(run_directory, uniform_run_directory) as (_, screen):
        press_keys(screen, "] ] ] ] tab e e")
        second_run = screen.view_state.snapshots[1]
        assert second_run.step - 1 in second_run.run.episode_end_steps
        assert "UNIFORM+ · at" in press_keys(screen, ". tab")


async def test_legend_omits_value_range_when_slices_are_tiled(run_directory):
    async with open_playback_screen(run_directory) as (_, screen):
        assert "high, in each" not in press_keys(screen, "end 4")
        assert "high, in each" in press_keys(screen, "a")


async def test_race_titles_keep_distinguishing_settings_when_narrow(run_directory, tmp_path):
    directories = [
        shutil.copytree(run_directory, tmp_path / str(region_count))
        for region_count in (4, 9, 12, 16)
    ]
    for directory in directories:
        header = json.loads((directory / "run.json").read_text())
        header["chosen"] = {"regions": int(directory.name)}
        (directory / "run.json").write_text(json.dumps(header))
    async with open_playback_screen(*directories, size=(80, 24)) as (_, screen):
        titles = [
            title.split()[0] for title in get_screen_text(screen).splitlines()[1].split("╭")[1:]
        ]
        assert titles == ["regions=4", "regions=9", "regions=12", "regions=16"]
    async with open_playback_screen(*directories[:2], size=(80, 24)) as (_, screen):
        assert "╭ TOPOLOGY+ regions=9 " in get_screen_text(screen)


async def test_long_caption_overlaps_borders_only_during_playback(run_directory, monkeypatch):
    monkeypatch.setattr(
        "absrl_tui.widgets.status_bars.build_caption", lambda _: Span("word " * 20, 0)
    )
    async with open_playback_screen(run_directory, size=(80, 24)) as (_, screen):
        assert not press_keys(screen, ">").splitlines()[-5].startswith("╰")
        assert press_keys(screen, "space").splitlines()[-5].startswith("╰")


async def test_intro_shows_task_description_temporarily(run_directory):
    async with open_playback_screen(run_directory, size=(80, 24)) as (_, screen):
        screen.advance_time(3)
        assert TASK_DESCRIPTION in get_screen_text(screen) and "F  flag" in get_screen_text(screen)
        screen.advance_time(3)
        assert TASK_DESCRIPTION not in get_screen_text(screen)


async def test_help_includes_glossary(run_directory):
    async with open_playback_screen(run_directory, size=(80, 24)) as (pilot, _):
        await pilot.press("?", "tab")
        assert "000 001 010" in get_screen_text(pilot.app.screen) and "subspace" in get_screen_text(
            pilot.app.screen
        )


async def test_large_cells_show_values_with_rulers(run_directory):
    async with open_playback_screen(run_directory, size=(160, 48)) as (_, screen):
        lines = press_keys(screen, "7").splitlines()
        value = screen.view_state.focused_snapshot.run.exact_solution.value[
            screen.view_state.focused_snapshot.run.paths["optimal"][0]
        ]
        row = next(y for y, line in enumerate(lines) if " ● " in line[:20])
        assert lines[row].startswith("│0 ") and lines[row + 1].split()[1] == format_compact(value)
        assert any(line.split()[1:11] == list("0123456789") for line in lines)


async def test_race_widgets_keep_legends_with_four_runs(run_directory):
    async with open_playback_screen(*[run_directory] * 4, size=(80, 24)) as (_, screen):
        assert press_keys(screen, "end").count("■learned ■optimal") == 4


async def test_help_lists_every_action_id_when_large(run_directory):
    async with open_playback_screen(run_directory, size=(160, 48)) as (pilot, screen):
        await pilot.press("?")
        assert {action.id for action in screen.actions} <= set(
            get_screen_text(pilot.app.screen).split()
        )


def test_action_titles_fit_help_column():
    assert [action.title for action in list_all_actions() if len(action.title) > TITLE_WIDTH] == []


@pytest.mark.parametrize(
    "look", [make_theme(), make_theme(False, "16"), make_theme(True, "none", True)]
)
async def test_view_actions_work_at_any_terminal_size(run_directory, look):
    async with open_playback_screen(run_directory, look=look) as (pilot, screen):
        actions = [
            action for action in screen.actions if action.group in ("Picture", "Panes", "Overlays")
        ]
        for size, progress in (
            ((1, 1), 0.9),
            ((9, 7), 0.1),
            ((33, 11), 0.7),
            ((200, 3), 1),
            ((70, 30), 0.4),
        ):
            await pilot.resize_terminal(*size)
            screen.player.seek_to_progress(progress)
            for action in actions:
                screen.perform_action(action)
            assert (screen.canvas.buffer.width, screen.canvas.buffer.height) == size


async def test_keymap_applies_to_footer_help_and_palette(run_directory, tmp_path):
    path = tmp_path / "keys.toml"
    path.write_text('Pause = ["o", "Ctrl+K"]\n')
    async with open_playback_screen(run_directory, keymap=read_keymap(path, list_all_actions)) as (
        pilot,
        screen,
    ):
        assert "o pause" in get_screen_text(screen)
        await pilot.press("space", "o", "ctrl+k", "o", "?")
        assert not screen.player.is_playing and screen.view_state.overlay_name is None
        assert "o ctrl+k  Pause" in get_screen_text(pilot.app.screen)
        await pilot.press("escape", ":", *"edge")
        await pilot.app.workers.wait_for_complete()
        await pilot.press("enter")
        await pilot.pause()
        assert screen.player.has_ended


@pytest.mark.parametrize(
    ("line", "expected_message"),
    [('paws = "p"', "no action 'paws'"), ('pause = "spcae"', "the key 'spcae'")],
)
def test_read_keymap_names_invalid_entry(tmp_path, line, expected_message):
    (tmp_path / "keys.toml").write_text(line)
    with pytest.raises(InputError, match=expected_message):
        read_keymap(tmp_path / "keys.toml", list_all_actions)


@pytest.mark.parametrize("method", METHODS)
async def test_playback_actions_have_unique_keys(tmp_path, method):
    async with open_playback_screen(ScriptedRunWriter(tmp_path, method=method).close()) as (
        _,
        screen,
    ):
        keys = Counter(key for action in screen.actions for key in action.keys.split())
        assert [key for key, count in keys.items() if count > 1] == []


async def test_world_name_is_escaped_on_screen_and_in_screenshot(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with open_playback_screen(
        write_scripted_run(tmp_path / "run", name="[red]<b>\x1b[2J")
    ) as (_, screen):
        assert (
            "[red]<b>\\x1b[2J" in press_keys(screen, "t p") and not screen.app.render_theme.is_dark
        )
    (screenshot_path,) = tmp_path.glob("*.svg")
    assert "[red]<b>\\x1b[2J" in "".join(ElementTree.parse(screenshot_path).getroot().itertext())


async def test_live_run_shows_compile_stage_then_truncation_error(tmp_path):
    writer = ScriptedRunWriter(tmp_path).write_exploration()
    writer.write_event("compile", active=True)
    async with open_playback_screen(tmp_path) as (_, screen):
        screen.advance_time(100)
        assert "▶ compile" in get_screen_text(screen) and "Compiling" in get_screen_text(screen)
        writer.close()
        screen.advance_time(1)
        assert f"stops short after {EXPLORATION_STEP_COUNT} steps" in get_screen_text(
            screen
        ) and "Visits" in get_screen_text(screen)


def truncate_file(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])


def get_arrays_path(directory, kind):
    header = next(header for header in RunReader(directory).events[::-1] if header.kind == kind)
    return directory / "arrays" / f"{header.arrays_file_index:06d}.npz"


def add_coordinate_column(path):
    with np.load(path) as archive:
        arrays = dict(archive)
    np.savez(path, **arrays | {"coordinates": np.pad(arrays["coordinates"], ((0, 0), (0, 1)))})


CORRUPTIONS = {
    "another world": lambda run: add_coordinate_column(get_arrays_path(run, "world")),
    **{
        name: lambda run, name=name: truncate_file(run / name)
        for name in ("events.jsonl", "episodes.csv", "summary.json")
    },
    **{
        kind: lambda run, kind=kind: truncate_file(get_arrays_path(run, kind))
        for kind in ("world", "exact", "amdp", "partition")
    },
    "all arrays": lambda run: shutil.rmtree(run / "arrays"),
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
async def test_corrupt_record_shows_error_with_remaining_data(run_directory, tmp_path, corruption):
    directory = shutil.copytree(run_directory, tmp_path / "run")
    CORRUPTIONS[corruption](directory)
    async with open_playback_screen(directory) as (_, screen):
        for key in ["space", "]", "]", "]", "]", "right", "e", "e", "5", "8", "9", "0", "end"]:
            press_keys(screen, key)
        assert "is damaged" in get_screen_text(screen) and "Return" in get_screen_text(screen)


async def test_wrong_event_arrays_show_error_instead_of_crashing(run_directory, tmp_path):
    directory = shutil.copytree(run_directory, tmp_path / "run")
    shutil.copy(get_arrays_path(directory, "visits"), get_arrays_path(directory, "embedding"))
    async with open_playback_screen(directory) as (_, screen):
        assert "is no embedding event" in press_keys(screen, "] . s")
        assert "Partition" in press_keys(screen, "]")
