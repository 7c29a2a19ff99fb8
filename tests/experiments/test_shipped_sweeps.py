"""The sweep files that are bundled with absrl."""

from collections import Counter

import pytest

from absrl.core.session import Session
from absrl.experiments.plan import plan_sweep
from absrl.experiments.runner import run_sweep
from absrl.experiments.spec import ParameterGrid, list_shipped_sweeps, read_spec
from absrl.experiments.tables import format_table_lines
from absrl.plotting.report import write_report
from absrl.worlds.options import WorldOptions


def read_shipped_spec(name):
    return read_spec(list_shipped_sweeps()[name])


@pytest.mark.parametrize("name", list_shipped_sweeps())
def test_shipped_sweep_is_valid_on_its_worlds(name):
    assert len(plan_sweep(read_shipped_spec(name)).manifest.worlds) >= 5


# The mazes of `carry-over` come in pairs, so one maze cannot replace them.
@pytest.mark.parametrize("name", sorted(list_shipped_sweeps().keys() - {"carry-over"}))
def test_shipped_sweep_accepts_other_worlds_and_seeds(name, maze_path):
    overrides = ParameterGrid(worlds=((str(maze_path), WorldOptions()),))

    manifest = plan_sweep(read_shipped_spec(name).apply_overrides(overrides, 2, None)).manifest

    assert ([world.name for world in manifest.worlds], manifest.seeds) == (["rooms"], 2)


def test_paper_sweep_lists_complete_experiment():
    manifest = plan_sweep(read_shipped_spec("topology-paper")).manifest

    actual = [
        (manifest.worlds[group.world].name, group.method, group.settings["regions"])
        for group in manifest.groups
    ]
    expected = [
        (world, method, regions)
        for world in ("basic", "open_space", "high_connectivity", "low_connectivity", "traps")
        for method in ("topology", "uniform")
        for regions in ((16,) if world == "traps" else (9, 16, 25, 36))
    ]
    assert sorted(actual) == sorted(expected)
    assert (manifest.first_seed, manifest.seeds) == (1000, 25)
    assert {(group.preset, group.settings["episodes"]) for group in manifest.groups} == {
        ("paper", 500)
    }
    assert manifest.groups[0].settings["explore_episodes"] == 30_000


def run_short_paper_sweep(maze_path):
    overrides = ParameterGrid(
        worlds=((str(maze_path), WorldOptions()),),
        settings={"explore_episodes": 200, "episodes": 20},
    )
    spec = read_shipped_spec("topology-paper").apply_overrides(overrides, 1, None)
    return run_sweep(plan_sweep(spec), maze_path.parent / "sweep", workers=1)


def test_paper_sweep_computes_shared_stages_once(maze_path, monkeypatch):
    computed_stages = Counter()
    run_cached_stage = Session.run_cached_stage

    def count_computations(session, stage, key, compute):
        def compute_and_count():
            computed_stages[stage] += 1
            return compute()

        return run_cached_stage(session, stage, key, compute_and_count)

    monkeypatch.setattr(Session, "run_cached_stage", count_computations)

    sweep = run_short_paper_sweep(maze_path)

    assert (len(sweep.summaries), sweep.failures) == (8, {})
    assert computed_stages == {"explore": 1, "embed": 1}


def test_paper_sweep_reports_every_figure_and_table(maze_path, tmp_path):
    sweep = run_short_paper_sweep(maze_path)

    assert list(write_report(sweep, tmp_path / "figures", ["svg"])) == [
        "figure5-convergence",
        "figure6-time",
        "figure7-sensitivity",
        "figure8-maps-rooms",
        "figure9-subspaces-rooms-topology-paper",
    ]
    assert (tmp_path / "figures" / "totals.csv").is_file()
    assert max(map(len, format_table_lines(sweep, 80))) <= 80
