"""Runs and sweeps in format 2 open whole. test_digests.py continues the runs."""

import json
import shutil

import numpy as np
import pytest

import absrl
from absrl.cli.export import export
from absrl.cli.report import report
from absrl.experiments.storage.reader import SweepReader
from tests.regression.archives import extract_released_runs, invoke_command

RELEASED = extract_released_runs(2)
RUN_NAMES = sorted(path.parent.name for path in RELEASED.glob("*/run.json"))


@pytest.mark.parametrize("name", RUN_NAMES)
def test_open_run_returns_every_stored_field(name):
    result = absrl.open_run(RELEASED / name)

    for model, file_name in ((result.summary, "summary.json"), (result.header, "run.json")):
        assert model.model_dump(mode="json") == json.loads(
            (RELEASED / name / file_name).read_text()
        )
    assert result.episodes["steps"].sum() == result.summary.steps_total


@pytest.mark.parametrize("name", RUN_NAMES)
def test_new_run_stores_the_same_event_fields(name, tmp_path):
    """A renamed field would be read from old runs as missing, without an error."""

    def collect_fields(run_directory):
        fields = {}
        for line in (run_directory / "events.jsonl").read_text().splitlines():
            event = json.loads(line)
            names = fields.setdefault(event["kind"], set())
            names |= set(event.get("data", ()))
            if event.get("arrays") is not None:
                with np.load(run_directory / "arrays" / f"{event['arrays']:06d}.npz") as arrays:
                    names |= set(arrays)
        return fields

    stored = absrl.open_run(RELEASED / name)
    header = stored.header
    world = header.world if header.world.startswith("gym:") else stored.view.maze
    absrl.run(world, header.method, preset=header.preset, out=tmp_path, **header.chosen)

    expected, actual = collect_fields(RELEASED / name), collect_fields(tmp_path)
    assert {"world", "stage", "trail"} <= expected.keys() & actual.keys()
    for kind in expected.keys() & actual.keys():
        # 0.2.0 stored an always empty `slope` with each tree.
        assert expected[kind] - {"slope"} <= actual[kind], kind


@pytest.mark.parametrize("name", RUN_NAMES)
def test_export_writes_arrays_and_policy(name, tmp_path):
    invoke_command(export, RELEASED / name, "--only=arrays", "--only=policy", "--out", tmp_path)

    assert {"arrays.npz", "policy.py"} <= {path.name for path in tmp_path.iterdir()}


def test_report_shows_every_stored_run_of_sweep(tmp_path):
    sweep_directory = shutil.copytree(RELEASED / "sweep", tmp_path / "sweep")

    output = invoke_command(report, sweep_directory, "--format", "svg")

    assert len(SweepReader(sweep_directory).summaries) == 8
    assert output.count("TOPOLOGY+") >= 2 and output.count("CAT+RL+") >= 2
