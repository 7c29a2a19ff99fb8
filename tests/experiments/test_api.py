"""`absrl.sweep`, including user-defined functions and warm starts."""

import sys

import numpy as np
import pandas
import pytest
from click.testing import CliRunner

import absrl
from absrl.abstractions.region_file import format_regions
from absrl.cli.sweep import sweep as sweep_command
from absrl.errors import InputError
from absrl.experiments.storage.reader import SweepReader
from absrl.experiments.tables import format_table_lines
from absrl.training.preparation import prepare_run
from absrl.training.runner import execute_run

EXAMPLE_LEARNER = "examples.q_learning:learn"
EXAMPLE_PARTITION = "examples.louvain:partition"

CUSTOM_LEARNER_SOURCE = """
def learn(env, seed, Move=0):
    while True:
        env.reset()
        env.step(Move)
        yield lambda observation: Move
"""


def assert_runs_are_reproducible(sweep):
    """Assert that each run has the same episodes when it is executed outside the sweep."""
    for run in sweep.runs:
        prepared = prepare_run(sweep.build_run_request(run, allow_import=True))
        expected = execute_run(prepared.world, prepared.config, warm_start=prepared.warm_start)
        assert np.array_equal(sweep.read_episodes(run.index), expected.episodes)


def test_sweep_returns_dataframe_rows_without_writing_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    maze = absrl.parse_maze("S..G")
    vary = {"q.alpha": np.array([0.5, 1])}

    rows = absrl.sweep(maze, ["q", "sweeping"], seeds=range(7, 9), vary=vary, workers=1)

    frame = pandas.DataFrame(rows)
    assert frame["seed"].tolist() == [7, 8] * 3
    assert frame.groupby("method")["alpha"].count().to_dict() == {"q": 4, "sweeping": 0}
    assert frame["solved"].dtype == bool
    assert frame["solved"].all()
    assert (frame["greedy_steps"] == 3).all()
    assert not list(tmp_path.iterdir())


def test_sweep_stores_method_and_preset(maze_path):
    methods = ["UNIFORM-paper", "uniform"]

    rows = absrl.sweep(maze_path, methods, seeds=1, workers=1, episodes=5, explore_episodes=20)

    assert [(row["method"], row["preset"]) for row in rows] == [
        ("uniform", "paper"),
        ("uniform", "default"),
    ]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"seeds": [1, 3]}, "seeds is"),
        ({"seeds": 0}, "seeds is"),
        ({"workers": 0}, "workers is 0"),
        ({"vary": {"alpha": []}}, "no values"),
        ({"at": 5}, "Give --from too"),
        ({"start_from": "taxi_5"}, "cannot warm start four_rooms from taxi_5"),
        ({"start_from": "four_rooms", "at": -1}, "at is -1"),
        ({"methods": EXAMPLE_LEARNER, "vary": {"alhpa": [1]}}, "Did you mean alpha"),
    ],
)
def test_sweep_rejects_invalid_arguments(keywords, message):
    with pytest.raises(InputError, match=message):
        absrl.sweep("four_rooms", **keywords)


def test_sweep_varies_keywords_of_custom_learner(maze_path, tmp_path):
    vary = {f"{EXAMPLE_LEARNER}.alpha": [0.5, 1]}

    rows = absrl.sweep(
        maze_path, EXAMPLE_LEARNER, seeds=1, vary=vary, workers=1, out=tmp_path / "out"
    )

    assert [(row["alpha"], row["greedy_steps"]) for row in rows] == [(0.5, 11), (1, 11)]
    sweep = SweepReader(tmp_path / "out")
    with pytest.raises(InputError, match=r"would import the Python module examples\.q_learning"):
        sweep.build_run_request(sweep.runs[0])


def test_sweep_varies_partition_hook(tmp_path):
    vary = {"partition_with": [None, EXAMPLE_PARTITION]}

    rows = absrl.sweep("four_rooms", seeds=1, vary=vary, workers=1, out=tmp_path / "out")

    assert all(row["solved"] for row in rows)
    assert rows[0]["abstract_states"] != rows[1]["abstract_states"]
    sweep = SweepReader(tmp_path / "out")
    assert [sweep.list_imported_modules(run) for run in sweep.runs] == [[], ["examples.louvain"]]
    assert_runs_are_reproducible(sweep)


def test_sweep_accepts_function_that_cannot_be_imported(maze_path, tmp_path):
    def make_single_region(experience, vectors):
        return np.zeros(experience.states, int)

    (row,) = absrl.sweep(
        maze_path, seeds=1, partition_with=make_single_region, workers=1, out=tmp_path / "out"
    )

    assert row["abstract_states"] == 1
    sweep = SweepReader(tmp_path / "out")
    with pytest.raises(InputError, match="given from Python"):
        sweep.build_run_request(sweep.runs[0], allow_import=True)


def test_sweep_is_not_resumed_when_user_code_was_edited(maze_path, tmp_path, monkeypatch):
    (module_path := tmp_path / "Edited.py").write_text(CUSTOM_LEARNER_SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    options = ["--method=Edited:learn", "--vary=Move=1,2", "--episodes=3", "--seeds=1"]
    arguments = [str(maze_path), *options, "--workers=1", "--out", str(tmp_path / "out")]
    assert "Edited:learn Move=2" in CliRunner().invoke(sweep_command, arguments).output

    module_path.write_text(CUSTOM_LEARNER_SOURCE.replace("Move=0", "Move=0 + 0"))
    del sys.modules["Edited"]

    assert "has changed since" in str(CliRunner().invoke(sweep_command, arguments).exception)


def test_sweep_warm_starts_from_run_or_world(maze_path, tmp_path):
    blocked_path = tmp_path / "blocked.txt"
    blocked_path.write_text(maze_path.read_text().replace("........", "..#....."))
    previous_directory = tmp_path / "previous"
    absrl.run(maze_path, "q", alpha=0.5, out=previous_directory)
    vary = {"start_from": [None, previous_directory, maze_path]}

    rows = absrl.sweep(blocked_path, seeds=1, vary=vary, at=300, workers=1, out=tmp_path / "out")

    assert [(row["method"], row["from"], row["steps_inherited"]) for row in rows] == [
        ("q", None, 0),
        ("q", "previous", 300),
        ("q", "rooms", 300),
    ]
    sweep = SweepReader(tmp_path / "out")
    assert_runs_are_reproducible(sweep)
    assert "q from=rooms at=300" in "\n".join(format_table_lines(sweep))
    (previous_directory / "run.json").unlink()
    with pytest.raises(InputError, match="missing or has changed"):
        sweep.build_run_request(sweep.runs[1])


def test_sweep_passes_abstraction_to_methods_that_accept_one(maze_path, tmp_path):
    world_spec, path = absrl.load(maze_path).view, tmp_path / "halves.json"
    regions = world_spec.coordinates[:, 2] * 2 + (world_spec.coordinates[:, 1] > 3)
    path.write_text(format_regions(world_spec.variables, world_spec.coordinates, regions))
    methods = ["topology", EXAMPLE_LEARNER]

    rows = absrl.sweep(
        maze_path, methods, seeds=1, abstraction=path, workers=1, out=tmp_path / "out"
    )

    assert [(row["abstraction"], row["abstract_states"]) for row in rows] == [
        ("halves.json", 4),
        (None, None),
    ]
    path.unlink()  # The sweep has its own copy.
    assert_runs_are_reproducible(SweepReader(tmp_path / "out"))
