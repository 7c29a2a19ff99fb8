"""Reading of a sweep directory that is being written, or that was edited."""

import json

import pytest

from absrl.errors import InputError
from absrl.experiments.runner import run_sweep
from absrl.experiments.storage.reader import SweepReader
from tests.experiments.helpers import make_plan, run_maze_sweep


def edit_manifest(sweep_directory, edit):
    path = sweep_directory / "sweep.json"
    manifest = json.loads(path.read_text())
    edit(manifest)
    path.write_text(json.dumps(manifest))


def open_sweep_with_world_source(maze_path, source):
    directory = run_maze_sweep(maze_path).directory
    edit_manifest(directory, lambda manifest: manifest["worlds"][0].update(source=source))
    return SweepReader(directory)


def test_reader_follows_running_sweep(maze_path, tmp_path):
    reader, observations = None, []

    def observe_progress(remaining_count, _):
        nonlocal reader
        reader = reader or SweepReader(tmp_path / "out")
        reader.poll_runs()
        curve = reader.compute_curve(0, "steps", "episodes")
        observations.append((remaining_count, reader.status, curve and curve.run_count))

    run_sweep(make_plan(maze_path), tmp_path / "out", workers=1, on_progress=observe_progress)

    assert observations == [(2, "running", None), (1, "running", 1), (0, "running", 2)]
    assert reader.poll_runs()
    assert reader.status == "finished"
    assert not reader.poll_runs()


def test_curve_omits_episode_truncated_by_step_limit(maze_path):
    sweep = run_maze_sweep(maze_path, seed_count=1, settings={"step_limit": 700})
    *complete, last = sweep.read_episodes(0)
    assert last["total_steps"] == 700 and last["truncated"] and len(complete) > 1

    curve = sweep.compute_curve(0, "steps", "total_steps", smoothing_window=1)

    assert (curve.x[-1], curve.mean[-1]) == (complete[-1]["total_steps"], complete[-1]["steps"])


def test_run_request_rejects_edited_maze_copy_until_sweep_is_resumed(maze_path):
    sweep = run_maze_sweep(maze_path)
    copy_path = sweep.get_maze_path(0)
    copy_path.write_text(copy_path.read_text().replace("T", "."))

    with pytest.raises(InputError, match="not the maze that was run"):
        sweep.build_run_request(sweep.runs[0])
    assert run_maze_sweep(maze_path).build_run_request(sweep.runs[0]).world == str(copy_path)


def test_run_request_requires_permission_to_import_world(maze_path):
    sweep = open_sweep_with_world_source(maze_path, "gym:custom:Env-v0")

    with pytest.raises(InputError, match="would import the Python module custom"):
        sweep.build_run_request(sweep.runs[0])
    assert sweep.build_run_request(sweep.runs[0], allow_import=True).world == "gym:custom:Env-v0"


def test_run_request_rejects_world_path_in_manifest(maze_path):
    sweep = open_sweep_with_world_source(maze_path, "../rooms.txt")

    with pytest.raises(InputError, match="unknown world"):
        sweep.build_run_request(sweep.runs[0])


@pytest.mark.parametrize(
    ("fields", "message"), [({"format": 99}, "newer absrl"), ({"seeds": 10**12}, "damaged")]
)
def test_reader_explains_unreadable_manifest(maze_path, fields, message):
    directory = run_maze_sweep(maze_path).directory
    edit_manifest(directory, lambda manifest: manifest.update(fields))

    with pytest.raises(InputError, match=message):
        SweepReader(directory)
