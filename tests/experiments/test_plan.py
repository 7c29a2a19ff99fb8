"""Expansion of a sweep specification into groups, and validation before any run starts."""

import pytest
from click.testing import CliRunner

import absrl
from absrl.cli.sweep import sweep as sweep_command
from absrl.errors import InputError
from absrl.experiments.plan import plan_sweep
from absrl.experiments.spec import ParameterGrid, SweepSpec
from absrl.worlds.options import WorldOptions
from tests.experiments.helpers import make_plan


def list_labels(plan):
    return [group.format_label() for group in plan.manifest.groups]


def list_methods_and_presets(plan):
    return [(group.method, group.preset) for group in plan.manifest.groups]


def add_method_header(maze_path, method):
    maze_path.write_text(f"method: {method}\n{maze_path.read_text()}")


def test_plan_applies_key_to_methods_that_have_setting(maze_path):
    plan = make_plan(
        maze_path,
        methods=("topology", "q"),
        vary={"regions": ["2", "3"]},
        settings={"dimensions": "8"},
    )

    assert list_labels(plan) == ["TOPOLOGY+ regions=2", "TOPOLOGY+ regions=3", "q"]
    assert [group.settings.get("dimensions") for group in plan.manifest.groups] == [8, 8, None]


def test_plan_prefers_key_with_method_prefix(maze_path):
    settings = {"q.alpha": 0.25, "alpha": 0.125}

    plan = make_plan(maze_path, methods=("topology", "q"), settings=settings)

    assert [group.settings["alpha"] for group in plan.manifest.groups] == [0.125, 0.25]


def test_plan_prefers_paper_prefix_when_preset_is_varied(maze_path):
    plan = make_plan(
        maze_path,
        methods=("uniform",),
        vary={"preset": ["default", "paper"]},
        settings={"uniform-paper.regions": 3, "uniform.regions": 2},
    )

    assert [group.settings["regions"] for group in plan.manifest.groups] == [2, 3]


def test_plan_allows_paper_prefix_of_absent_method(maze_path):
    plan = make_plan(maze_path, methods=("topology",), settings={"topology-paper.regions": 3})

    assert plan.manifest.groups[0].chosen == {}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"preset": "default"}, "contradicts preset default"),
        ({"cat-paper.alhpa": 1}, "in cat-paper. Did you mean cat-paper.alpha"),
    ],
)
def test_plan_rejects_invalid_paper_keys(maze_path, settings, message):
    with pytest.raises(InputError, match=message):
        make_plan(maze_path, methods=("cat-paper",), settings=settings)


def test_plan_merges_equivalent_values(maze_path):
    plan = make_plan(maze_path, vary={"alpha": ["0.5", "0.50", "1"]})

    assert list_labels(plan) == ["q alpha=0.5", "q alpha=1.0"]


def test_plan_varies_preset(maze_path):
    plan = make_plan(maze_path, vary={"preset": ["default", "Paper"]})

    assert list_labels(plan) == ["q", "q (paper)"]
    assert [group.settings["episodes"] for group in plan.manifest.groups] == [None, 500]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, ("uniform", "paper")),
        ({"preset": "default"}, ("topology", "default")),
        ({"partition_with": "builtins:len"}, ("topology", "default")),
    ],
)
def test_plan_uses_header_method_only_without_options(maze_path, settings, expected):
    add_method_header(maze_path, "uniform-paper")

    plan = make_plan(maze_path, methods=(), settings=settings)

    assert list_methods_and_presets(plan) == [expected]


def test_plan_identity_ignores_header_method(maze_path):
    expected = make_plan(maze_path).manifest.get_identity()
    add_method_header(maze_path, "cat")

    assert make_plan(maze_path).manifest.get_identity() == expected


@pytest.mark.parametrize(("methods", "key"), [((), "from"), (("q",), "q.from")])
def test_plan_keeps_preset_of_previous_run(maze_path, tmp_path, methods, key):
    absrl.run(maze_path, "q", preset="paper", episodes=2, out=tmp_path / "previous")
    add_method_header(maze_path, "cat")

    plan = make_plan(maze_path, methods=methods, settings={key: str(tmp_path / "previous")})

    assert list_methods_and_presets(plan) == [("q", "paper")]


def test_plan_makes_world_names_unique(maze_path, tmp_path):
    same_name_path = tmp_path / "subdirectory" / maze_path.name
    same_name_path.parent.mkdir()
    same_name_path.write_text("S.G\n")

    worlds = make_plan(maze_path, same_name_path).manifest.worlds

    assert [(world.name, world.flags) for world in worlds] == [("rooms", 1), ("rooms-2", 0)]


def test_plan_derives_name_from_worlds():
    worlds = ("wumpus_4", "four_rooms", "taxi_5")

    names = [make_plan(*worlds[:count]).manifest.name for count in (1, 2, 3)]

    assert names == ["wumpus_4", "wumpus_4 and four_rooms", "wumpus_4 and 2 more worlds"]


def test_plan_rejects_parts_with_same_file_name(maze_path):
    worlds = ((str(maze_path), WorldOptions()),)
    grids = tuple(ParameterGrid(name, worlds=worlds, methods=("q",)) for name in ("a b", "A_B"))

    with pytest.raises(InputError, match="two parts have the same name, 'A_B'"):
        plan_sweep(SweepSpec(grids=grids))


def test_default_directory_depends_only_on_runs(maze_path):
    directory = make_plan(maze_path).default_directory

    assert make_plan(maze_path, figures=("time",)).default_directory == directory
    assert make_plan(maze_path, seed_count=3).default_directory != directory


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "no world"),
        (["four_rooms", "nowhere"], "nowhere: no such file"),
        (["four_rooms", "--vary", "regoins=4"], "Did you mean regions"),
        (["four_rooms", "--method", "q", "--set", "regions=4"], "no setting 'regions' in q"),
        (["four_rooms", "--method", "q", "--vary", "regions=4,9"], "has it: topology, uniform."),
        (["four_rooms", "--method", "q", "--set", "q.regions=4"], "`absrl settings` lists them"),
        (["four_rooms", "--set", "cat.alhpa=1"], "in cat. Did you mean cat.alpha?"),
        (["four_rooms", "--vary", "alpha=0.5,7"], "alpha=7"),
        (["four_rooms", "--vary", "alpha="], "has no values"),
        (["four_rooms", "water", "--method", "q"], "q cannot run on water"),
        (["four_rooms", "--seeds", "10000000000"], "past the limit of 100,000"),
    ],
)
def test_sweep_command_writes_nothing_when_any_run_is_invalid(tmp_path, arguments, message):
    outcome = CliRunner().invoke(sweep_command, [*arguments, "--out", str(tmp_path / "out")])

    assert isinstance(outcome.exception, InputError)
    assert message in str(outcome.exception)
    assert not (tmp_path / "out").exists()
