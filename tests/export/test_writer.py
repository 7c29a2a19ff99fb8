"""The files that `absrl export` writes for finished, killed and corrupt runs."""

import json
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import absrl
from absrl.cli.export import export
from absrl.errors import InputError
from absrl.export import animation
from tests.experiments.helpers import UNSAFE_WORLD_NAME, invoke_command, write_maze


@pytest.fixture(autouse=True)
def limit_frame_count(monkeypatch):
    monkeypatch.setattr(animation, "MAX_FRAME_COUNT", 3)


@pytest.fixture
def run_directory(tmp_path):
    return tmp_path / "run"


def list_exported_files(run_directory):
    return {path.name for path in (run_directory / "export").iterdir()}


def render_dot_text(dot_path):
    """Return the lines of text that Graphviz draws for a DOT file."""
    if shutil.which("dot") is None:
        pytest.skip("Graphviz is not installed")
    svg = ElementTree.fromstring(subprocess.check_output(["dot", "-Tsvg", dot_path]))
    return [element.text for element in svg.iter("{http://www.w3.org/2000/svg}text")]


def truncate_record(run_directory, event_kind):
    """Make a finished run look as if it was killed after its last event of `event_kind`."""
    events_path = run_directory / "events.jsonl"
    lines = events_path.read_text().splitlines(keepends=True)
    indices = [index for index, line in enumerate(lines) if json.loads(line)["kind"] == event_kind]
    events_path.write_text("".join(lines[: indices[-1] + 1]))
    (run_directory / "summary.json").unlink()


def test_export_writes_images_animation_and_arrays_of_topology_run(tmp_path, run_directory):
    result = absrl.run(write_maze(tmp_path, UNSAFE_WORLD_NAME), "topology", out=run_directory)

    invoke_command(export, run_directory)

    directory = run_directory / "export"
    images = {"maze", "visits", "partition", "abstract-value", "learned-value", "exact-value"}
    assert {path.stem for path in directory.glob("*.png")} == images
    with Image.open(directory / "learning.gif") as gif:
        assert gif.n_frames == 3
    with np.load(directory / "arrays.npz", allow_pickle=False) as arrays:
        assert np.array_equal(arrays["episodes"], result.episodes)
        assert np.array_equal(arrays["abstract_state"], result.partition)
        start = arrays["route"][0]
        assert arrays["learned_value"][start] == pytest.approx(arrays["exact_value"][start], 1e-3)


def test_amdp_graph_has_literal_title_and_node_per_region(tmp_path, run_directory):
    result = absrl.run(write_maze(tmp_path, UNSAFE_WORLD_NAME), "topology", out=run_directory)

    invoke_command(export, run_directory, "--only=graph")

    lines = render_dot_text(run_directory / "export" / "amdp.dot")
    assert lines[0] == f"{UNSAFE_WORLD_NAME} · TOPOLOGY+ · seed 0"
    assert sum(line.startswith("#") for line in lines) == result.summary.abstract_states


def test_export_writes_tree_of_continuous_run(run_directory):
    result = absrl.run("water", "cat", episodes=60, out=run_directory)

    invoke_command(export, run_directory)

    expected = {"arrays.npz", "tree.dot", "partition.png", "abstract-value.png", "learning.gif"}
    assert list_exported_files(run_directory) == expected | {"rules.txt", "policy.py"}
    lines = render_dot_text(run_directory / "export" / "tree.dot")
    assert sum(", value " in line for line in lines) == result.summary.abstract_states > 1


def test_export_reports_kind_that_run_lacks(tmp_path, run_directory):
    absrl.run(write_maze(tmp_path), "q", out=run_directory)

    with pytest.raises(InputError, match="has no graph"):
        invoke_command(export, run_directory, "--only=graph")


def test_export_writes_exploration_when_run_was_killed_before_learning(tmp_path, run_directory):
    absrl.run(write_maze(tmp_path), "topology", out=run_directory)
    truncate_record(run_directory, "visits")

    output = invoke_command(export, run_directory)

    assert "was killed" in output
    expected = {"arrays.npz", "maze.png", "visits.png", "exact-value.png"}
    assert list_exported_files(run_directory) == expected


def test_export_writes_last_tree_when_cat_run_was_killed(tmp_path, run_directory):
    result = absrl.run(write_maze(tmp_path), "cat", out=run_directory)
    truncate_record(run_directory, "leaves")

    output = invoke_command(
        export, run_directory, "--only=arrays", "--only=graph", "--only=animation"
    )

    assert "learning.gif" in output
    assert "· unfinished" in (run_directory / "export" / "tree.dot").read_text(encoding="utf-8")
    with np.load(run_directory / "export" / "arrays.npz") as arrays:
        assert np.array_equal(arrays["abstract_state"], result.partition)
        assert "policy" not in arrays


def test_export_rejects_corrupt_run(tmp_path, run_directory):
    absrl.run(write_maze(tmp_path), "q", out=run_directory)
    max((run_directory / "arrays").iterdir()).unlink()

    with pytest.raises(InputError, match="is damaged"):
        invoke_command(export, run_directory)

    assert not (run_directory / "export").exists()
