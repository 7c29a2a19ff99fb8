"""The trajectories that a run stores."""

import numpy as np

import absrl
from absrl.record import recorder
from absrl.record.events import TrajectoryEvent
from absrl.record.reader import RunReader


def test_recorder_stores_every_step_when_run_is_short(finished_run):
    reader = RunReader(finished_run.run_directory)
    windows = [reader.read_arrays(header) for header in reader.get_event_headers(TrajectoryEvent)]

    rewards = np.concatenate([window["reward"][window["action"] >= 0] for window in windows])

    assert len(rewards) == reader.step_count == finished_run.summary.steps_total
    episode_starts = reader.episodes["total_steps"] - reader.episodes["steps"]
    assert np.array_equal(np.add.reduceat(rewards, episode_starts), reader.episodes["return"])


def test_recorder_samples_only_trajectories_when_run_is_long(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder, "FULL_TRAJECTORY_BYTES", 100_000)

    result = absrl.run("four_rooms", "q", episodes=40_000, out=tmp_path)

    reader = RunReader(tmp_path)
    headers = reader.get_event_headers(TrajectoryEvent)
    stored_step_count = sum(header.step - header.data["first_step"] for header in headers)
    assert stored_step_count < reader.step_count / 4
    assert headers[-1].step == result.summary.steps_total
    assert np.array_equal(reader.episodes, result.episodes)
