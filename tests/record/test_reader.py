"""Reading of finished, running, killed and corrupt run directories."""

import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import absrl
from absrl.record.events import FinalPolicyEvent
from absrl.record.reader import RunReader
from absrl.record.writer import RunWriter


def test_open_run_equals_original_result(finished_run):
    stored = absrl.open_run(finished_run.run_directory)

    assert stored.summary == finished_run.summary
    assert stored.header == finished_run.header
    for name in ("episodes", "partition", "potential", "policy"):
        assert np.array_equal(getattr(stored, name), getattr(finished_run, name))
    assert stored.view.maze.title == "[b]two[/b] rooms"
    assert stored.view.marks == finished_run.view.marks
    assert stored.view.variables == finished_run.view.variables


@given(fraction=st.floats(0, 0.99))
def test_reader_accepts_any_prefix(finished_run, tmp_path_factory, fraction):
    run_directory = tmp_path_factory.mktemp("truncated") / "run"
    shutil.copytree(finished_run.run_directory, run_directory)
    (run_directory / "summary.json").unlink()
    for name in ("events.jsonl", "episodes.csv"):
        content = (run_directory / name).read_bytes()
        (run_directory / name).write_bytes(content[: int(len(content) * fraction)])

    reader = RunReader(run_directory)

    assert (reader.status, reader.corruption_error) == ("killed", None)
    assert np.array_equal(reader.episodes, finished_run.episodes[: len(reader.episodes)])


def test_error_message_counts_steps_from_episodes_when_events_are_missing(run_copy, finished_run):
    (run_copy / "summary.json").unlink()
    events_path = run_copy / "events.jsonl"
    events_path.write_text(events_path.read_text().partition("\n")[0])

    message = RunReader(run_copy).error_message

    assert f"after {finished_run.summary.steps_total:,} steps" in message


def test_status_is_running_until_writer_closes(finished_run, tmp_path):
    writer = RunWriter(tmp_path, finished_run.header)
    reader = RunReader(tmp_path)
    writer.write_episodes(finished_run.episodes[:2])
    writer.write_event("clock", 9, {})

    assert reader.poll_files()
    assert (reader.status, reader.step_count, len(reader.episodes)) == ("running", 9, 2)
    assert not reader.poll_files()

    writer.close()

    assert reader.poll_files()
    assert "killed" in reader.error_message


def test_reader_skips_only_corrupt_episode_row(run_copy, finished_run):
    lines = (run_copy / "episodes.csv").read_text().splitlines(keepends=True)
    lines[5] = "5,learn,invalid\n"
    (run_copy / "episodes.csv").write_text("".join(lines))

    reader = RunReader(run_copy)

    assert np.array_equal(reader.episodes, np.delete(finished_run.episodes, 4))
    assert "episodes.csv is damaged" in reader.error_message


def test_reader_rejects_pickled_array(run_copy):
    reader = RunReader(run_copy)
    header = reader.find_latest_header(FinalPolicyEvent)
    path = run_copy / "arrays" / f"{header.arrays_file_index:06d}.npz"
    np.savez(path, policy=np.array([{}], object))

    assert reader.read_arrays(header) == {}
    with pytest.raises(absrl.InputError, match="damaged"):
        absrl.open_run(run_copy)


def test_reader_rejects_newer_format(run_copy):
    (run_copy / "run.json").write_text(json.dumps({"format": 99}))

    with pytest.raises(absrl.InputError, match="newer absrl"):
        RunReader(run_copy)


def test_status_is_failed_when_method_raises(tmp_path):
    with pytest.raises(ZeroDivisionError):
        absrl.run("four_rooms", out=tmp_path, embed_with=lambda experience: 1 / 0)

    reader = RunReader(tmp_path)
    assert reader.status == "failed"
    assert "ZeroDivisionError" in reader.error_message
    assert reader.step_count > 0
