import math

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from absrl.record.events import PartitionEvent
from absrl.record.reader import RunReader
from absrl.topology.events import EmbeddingEvent, SolvedAmdpEvent
from absrl_tui.playback.playback_run import PlaybackRun
from absrl_tui.playback.run_snapshot import Playhead, RunSnapshot
from absrl_tui.playback.schedule import TASK_DESCRIPTION_SECONDS
from absrl_tui.rendering.theme import Theme
from absrl_tui.view_state.state import ViewState
from tests.tui.scripted_run import (
    EXPLORATION_EPISODE_COUNT,
    EXPLORATION_EPISODE_LENGTH,
    EXPLORATION_STEP_COUNT,
    SWEEP_COUNT,
    ScriptedRunWriter,
)

KEYFRAME_COUNT = 2 + 1 + SWEEP_COUNT  # Embedding rounds, a partition, sweeps.


def make_player(*run_directories):
    return ViewState.from_readers(
        [RunReader(directory) for directory in run_directories], Theme()
    ).player


def test_autoplay_shows_stages_in_order_within_scheduled_time(run_directory):
    player, stages, seconds = make_player(run_directory), [], 0
    while not player.has_ended:
        player.advance_time(0.1)
        seconds += 0.1
        stages.append(player.get_snapshots()[0].stage)
    assert list(dict.fromkeys(stages)) == ["explore", "embed", "cluster", "solve", "learn", "done"]
    assert seconds == pytest.approx(
        TASK_DESCRIPTION_SECONDS + player.schedule.get_time(player.schedule.last_position), abs=0.5
    )
    assert 60 < seconds < 100


def test_playback_speed_is_independent_of_frame_rate(run_directory):
    fast_player, slow_player = make_player(run_directory), make_player(run_directory)
    for _ in range(3200):
        fast_player.advance_time(1 / 64)
    for _ in range(10):
        slow_player.advance_time(5)
    assert (
        abs(fast_player.playhead.step - slow_player.playhead.step)
        <= 1
        < fast_player.playhead.step - EXPLORATION_STEP_COUNT
    )


def test_speed_is_steps_per_second(run_directory):
    player = make_player(run_directory)
    player.speed = 3
    for _ in range(40):
        player.advance_time(0.25)
    assert player.playhead == Playhead(30)


def test_change_speed_selects_next_preset(run_directory):
    player = make_player(run_directory)
    player.speed = 3
    player.change_speed(1)
    assert player.speed == 10


def test_playback_ends_at_once_when_speed_is_infinite(run_directory):
    player = make_player(run_directory)
    player.speed = math.inf
    player.advance_time(0.01)
    assert player.has_ended


def test_step_once_visits_each_keyframe_in_both_directions(run_directory):
    player = make_player(run_directory)
    player.seek(Playhead(EXPLORATION_STEP_COUNT - 1))
    positions = [player.playhead]
    for _ in range(KEYFRAME_COUNT + 2):
        player.step_once(1)
        positions.append(player.playhead)
    assert positions[1:] == [
        *((EXPLORATION_STEP_COUNT, count) for count in range(KEYFRAME_COUNT + 1)),
        (EXPLORATION_STEP_COUNT + 1, 0),
    ]
    for expected in positions[-2::-1]:
        player.step_once(-1)
        assert player.playhead == expected
    assert not player.is_playing


def test_snapshot_excludes_events_after_playhead(run_directory):
    run = make_player(run_directory).runs[0]
    second_round = RunSnapshot(run, Playhead(EXPLORATION_STEP_COUNT, 2))
    assert (second_round.stage, second_round.count_events(EmbeddingEvent)) == ("embed", 2)
    assert second_round.read_latest_event(PartitionEvent) is None
    assert not len(second_round.training_episodes["steps"])


def test_frame_index_is_last_after_event_has_played(run_directory):
    run = make_player(run_directory).runs[0]
    assert (
        RunSnapshot(run, Playhead(EXPLORATION_STEP_COUNT, 4)).get_frame_index(SolvedAmdpEvent) == 0
    )
    assert (
        RunSnapshot(run, Playhead(EXPLORATION_STEP_COUNT + 1)).get_frame_index(SolvedAmdpEvent)
        == -1
    )


def test_trajectory_stays_within_episode(run_directory):
    run = make_player(run_directory).runs[0]
    snapshot = RunSnapshot(run, Playhead(EXPLORATION_EPISODE_LENGTH + 3))
    assert snapshot.episode == 2
    assert snapshot.trajectory["action"][0] == -1 and len(snapshot.trajectory["state"]) == 4


def test_visited_states_span_episodes(run_directory):
    run = make_player(run_directory).runs[0]
    assert (
        len(run.read_visited_states(10, 2 * EXPLORATION_EPISODE_LENGTH + 5))
        == 2 * EXPLORATION_EPISODE_LENGTH - 5
    )


def test_exploration_counts_exclude_training(run_directory):
    run = make_player(run_directory).runs[0]
    assert run.exploration_counts == (EXPLORATION_EPISODE_COUNT, EXPLORATION_STEP_COUNT)


@given(st.floats(0, 1), st.floats(0, 1))
@example(0.0, 0.375)  # Within the longest keyframe.
def test_seek_to_progress_is_monotonic_inverse_of_progress(
    run_directory, first_progress, second_progress
):
    player, positions = make_player(run_directory), []
    for progress in sorted((first_progress, second_progress)):
        player.seek_to_progress(progress)
        positions.append(player.playhead)
        # A seek into a keyframe moves to its end, so the error can be as large as the keyframe.
        step, keyframe_count = player.playhead
        keyframe_start = player.get_progress(Playhead(step, max(keyframe_count - 1, 0)))
        assert keyframe_start - 0.01 <= progress <= player.progress + 0.01
    assert positions[0] <= positions[1]


def test_playback_resumes_when_live_run_grows(tmp_path):
    writer = ScriptedRunWriter(tmp_path).write_exploration()
    player = make_player(tmp_path)
    player.advance_time(1000)
    assert player.playhead == (EXPLORATION_STEP_COUNT, 0) and not player.has_ended
    writer.write_abstraction().write_learning().write_result()
    assert player.poll_runs()
    player.advance_time(0.1)
    assert player.get_snapshots()[0].stage == "embed"


def test_race_playback_waits_for_slowest_live_run(tmp_path, run_directory):
    writer = ScriptedRunWriter(tmp_path, method="uniform", initial_epsilon=0.9).write_exploration()
    player = make_player(run_directory, tmp_path)
    player.advance_time(1000)
    assert [snapshot.step for snapshot in player.get_snapshots()] == [
        EXPLORATION_STEP_COUNT,
        EXPLORATION_STEP_COUNT,
    ]
    writer.write_abstraction().write_learning().write_result()
    player.poll_runs()
    player.seek(Playhead(player.runs[0].last_step + 1))
    assert [snapshot.stage for snapshot in player.get_snapshots()] == ["done", "learn"]


def test_restart_uses_schedule_when_speed_was_infinite(run_directory):
    player = make_player(run_directory)
    player.speed = math.inf
    player.advance_time(0.1)
    player.toggle_pause()
    player.advance_time(TASK_DESCRIPTION_SECONDS + 1)
    assert 0 < player.playhead.step < EXPLORATION_STEP_COUNT


def test_trajectory_spans_events_within_episode(tmp_path):
    writer = ScriptedRunWriter(tmp_path)
    for first_step, states in ((0, [0, 1, 2]), (2, [2, 3, 4])):
        writer.step = first_step + 2
        arrays = {"state": np.array(states), "action": np.array([-1, 0, 0])}
        arrays |= {"reward": np.zeros(3), "outcome": np.zeros(3, np.uint8)}
        writer.write_event("trail", arrays, first_step=first_step)
    run = PlaybackRun(RunReader(writer.close()), {})

    assert run.read_trajectory(4, max_length=10)["state"].tolist() == [0, 1, 2, 3, 4]
    assert run.read_trajectory(4, max_length=4)["state"].tolist() == [1, 2, 3, 4]
