"""The playback screen on records of real learners, in the current and the first format."""

import itertools
import re
from dataclasses import replace

import gymnasium
import numpy as np
import pytest

from absrl.methods import METHODS
from absrl.record.events import PartitionEvent
from absrl.record.reader import RunReader
from absrl.topology.events import SolvedAmdpEvent
from absrl.worlds.grid.world import create_grid_world
from absrl.worlds.map_formats.reader import parse_maze
from absrl_tui.method_views.tabular.view import TABULAR_VIEW
from absrl_tui.playback.run_snapshot import Playhead
from absrl_tui.widgets.video import select_video_frame
from tests.regression.archives import extract_released_runs
from tests.tui.playback_helpers import get_screen_text, open_playback_screen, press_keys
from tests.tui.scripted_run import MAZE_TEXT, write_scripted_run

FORMAT_1_RUNS = sorted(run.parent for run in extract_released_runs(1).glob("*/run.json"))


def get_world_widget_text(screen):
    return "".join(
        screen.canvas.buffer.get_region(*screen.placements[0][1]).to_text().splitlines()[1:-1]
    )


def visit_all_overlays(screen):
    """Show each overlay and the inspector along the timeline. Return the final screen text."""
    overlays = [action for action in screen.actions if action.group == "Overlays"]
    for progress in np.linspace(0, 1, 5):
        screen.player.seek_to_progress(progress)
        press_keys(screen, ". right")
        for action in overlays:
            screen.perform_action(action)
        press_keys(screen, "escape 0")
    assert screen.view_state.focused_snapshot.reader.error_message is None
    return press_keys(screen, "end")


@pytest.mark.parametrize("method", METHODS)
async def test_playback_shows_task_and_result_for_each_method(make_real_run, method):
    async with open_playback_screen(make_real_run(method), size=(100, 30)) as (_, screen):
        assert "Rewards: +10,000 for" in " ".join(get_screen_text(screen).split())
        text = visit_all_overlays(screen)
        assert "✓ solved" in text and "earlier rule" not in text


@pytest.mark.parametrize("directory", FORMAT_1_RUNS, ids=lambda directory: directory.name)
async def test_format_1_run_plays_with_legacy_criterion_note(directory):
    async with open_playback_screen(directory, size=(120, 36)) as (_, screen):
        assert "the earlier rule" in visit_all_overlays(screen)


async def test_result_shows_return_when_task_has_no_success(make_real_run):
    directories = [make_real_run("q", "gym:Blackjack-v1", episodes=count) for count in (40, 400)]
    async with open_playback_screen(directories[1]) as (_, screen):
        text = visit_all_overlays(screen)
        assert "mean return" in text and "solved" not in text and "Success" not in text
    async with open_playback_screen(*directories) as (_, screen):
        assert "Return: " in press_keys(screen, "end") and "unsolved" not in get_screen_text(screen)


async def test_steps_chart_omits_episode_truncated_by_step_limit(make_real_run):
    directory = make_real_run("q", step_limit=3000)
    reader = RunReader(directory)
    assert reader.summary.cut_off
    async with open_playback_screen(directory) as (_, screen):
        assert f"Steps {reader.episodes['steps'][-2]} " in press_keys(screen, "end")


def learn_always_right(env, seed):
    """Act randomly, and after each episode yield a policy that always moves right."""
    env.action_space.seed(seed)
    while True:
        env.reset()
        while not any(env.step(env.action_space.sample())[2:4]):
            pass
        yield lambda observation: 1


async def test_custom_method_shows_agent_policy_and_charts(make_real_run):
    async with open_playback_screen(make_real_run(learn_always_right, "wumpus_4", episodes=60)) as (
        _,
        screen,
    ):
        screen.player.seek_to_progress(0.6)
        text = press_keys(screen, ".")
        assert "●" in get_world_widget_text(screen) and "Steps" in text and "Return" in text
        assert get_world_widget_text(screen).count("→") >= 4 and "↓" not in get_world_widget_text(
            screen
        )
        assert "not solved" in visit_all_overlays(screen)


CUSTOM_VIEW = replace(TABULAR_VIEW, format_caption=lambda snapshot: "Told in its own words.")


async def test_installed_method_uses_its_view(tmp_path, monkeypatch):
    method = replace(METHODS["q"], view=f"{__name__}:CUSTOM_VIEW")
    monkeypatch.setattr("absrl.methods._load_installed_methods", lambda: {"installed": method})
    async with open_playback_screen(write_scripted_run(tmp_path / "run", method="installed")) as (
        _,
        screen,
    ):
        assert "Told in its own words." in press_keys(screen, "> >")


async def test_missing_method_uses_default_view(tmp_path):
    async with open_playback_screen(write_scripted_run(tmp_path / "other", method="removed")) as (
        _,
        screen,
    ):
        assert "removed is learning" in press_keys(screen, "> >")


async def test_minigrid_renders_objects_and_heading(make_real_run):
    short_episode_env = gymnasium.make(
        "minigrid:MiniGrid-DoorKey-5x5-v0", max_steps=6
    )  # Evaluates quickly.
    for world in (short_episode_env, "gym:MiniGrid-DoorKey-5x5-v0@0"):
        async with open_playback_screen(make_real_run("sweeping", world, episodes=3)) as (
            _,
            screen,
        ):
            glyphs = set(get_world_widget_text(screen))
            assert {"K", "L", "G"} <= glyphs and len(glyphs & set("▶▼◀▲")) == 1
            visit_all_overlays(screen)


async def test_video_frame_tracks_agent_position(make_real_run):
    async with open_playback_screen(make_real_run("cat", "gym:MountainCar-v0", step_limit=700)) as (
        _,
        screen,
    ):
        positions = []
        for step in range(20, 600, 20):
            screen.player.seek(Playhead(step))
            assert "nearest frame" in press_keys(screen, ".").lower()
            video, frame_index, _ = select_video_frame(
                screen.view_state, screen.view_state.focused_snapshot
            )
            positions.append(
                (
                    screen.view_state.focused_snapshot.trajectory_features[-1, 0],
                    video.points[frame_index, 0],
                )
            )
        assert np.corrcoef(np.transpose(positions))[0, 1] > 0.5


def parse_update_panel(screen):
    """Return the update panel's values, keyed by the first word of each row."""
    rect = next(rect for panel, rect in screen.placements if panel.name == "update")
    lines = screen.canvas.buffer.get_region(*rect).to_text().splitlines()[1:-1]
    pattern = r"│ (?:[+−=] )?(Q \w+|\w+).* (−?[\d,.]+) *│"
    pairs = re.findall(pattern, "\n".join(lines))
    return {name: float(text.replace(",", "").replace("−", "-")) for name, text in pairs}


async def test_update_panel_sums_rewards_of_extended_action(make_real_run):
    directory = make_real_run("cat", "wumpus_64", preset="paper", episodes=3)
    async with open_playback_screen(directory) as (_, screen):
        run = screen.view_state.focused_snapshot.run
        trajectory, gamma = (
            run.read_trajectory(int(run.episode_end_steps[0]), 10**6),
            run.reader.header.settings["gamma"],
        )
        updated = np.flatnonzero(~np.isnan(trajectory["update"][:, 0]))
        start, end = next((a, b) for a, b in itertools.pairwise([0, *updated]) if b - a > 2)
        screen.player.seek(Playhead(end - 2))
        assert f"None at this step, {end - start - 1} steps" in press_keys(screen, ".")
        assert f"rewards of {end - start} steps" in press_keys(screen, ".")
        rewards = trajectory["reward"][start + 1 : end + 1]
        discounted = rewards @ gamma ** np.arange(len(rewards))
        assert parse_update_panel(screen)["rewards"] == pytest.approx(discounted, abs=0.02)


@pytest.mark.parametrize("method", ["q", "topology"])
async def test_update_panel_values_match_transition_table(make_real_run, method):
    reader, table = RunReader(make_real_run(method)), create_grid_world(parse_maze(MAZE_TEXT)).table
    gamma, potential = reader.header.settings["gamma"], np.zeros(len(table.coordinates))
    if amdp := reader.read_latest_event(SolvedAmdpEvent):
        potential = amdp.potential[reader.read_latest_event(PartitionEvent).abstract_state]
    async with open_playback_screen(reader.run_directory) as (_, screen):
        screen.player.seek(Playhead(screen.player.find_stage_starts()["learn"].step + 3))
        for _ in range(12):
            press_keys(screen, ".")
            trajectory, displayed_values = (
                screen.view_state.focused_snapshot.trajectory,
                parse_update_panel(screen),
            )
            (state, next_state), action = trajectory["state"][-2:], trajectory["action"][-1]
            shaping = gamma * potential[next_state] - potential[state]
            discounted_next_value = gamma * screen.view_state.focused_snapshot.update.next_value
            target = table.reward[state, action] + shaping + discounted_next_value
            expected = {
                "reward": table.reward[state, action],
                "γ": discounted_next_value,
                "target": target,
            }
            expected |= {"shaping": shaping, "TD": target - displayed_values["Q before"]}
            for name, value in expected.items():
                assert displayed_values.get(name, 0) == pytest.approx(value, abs=0.02), name
            bounds = sorted([displayed_values["Q before"], target])
            assert bounds[0] - 0.02 <= displayed_values["Q after"] <= bounds[1] + 0.02
