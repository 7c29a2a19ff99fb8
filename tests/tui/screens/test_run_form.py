"""The run form and its screen, and reloading a maze."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import absrl
from absrl.methods import METHODS
from absrl.record.reader import RunReader
from absrl.training.config import make_run_config
from absrl.training.request import RunRequest
from absrl.worlds.map_formats.reader import parse_maze, read_maze
from absrl.worlds.map_formats.writer import format_maze
from absrl.worlds.registry import open_world
from absrl_tui.screens.run_form.model import RunForm
from tests.tui.fakes import launched_commands_fixture, open_app, write_stored_run  # noqa: F401
from tests.tui.scripted_run import MAZE_TEXT

KEYS_TO_SEED, KEYS_TO_ALPHA = "down down", "down " * 6
REAL_TOPOLOGY = METHODS["topology"]


def open_stored_run(world=None, **header):
    directory = write_stored_run(Path("old"), world or Path("rooms.txt").resolve(), **header)
    return open_app(lambda app: app.open_runs([RunReader(directory)]))


def get_field(form, name):
    return next(field for field in form.fields if field.name == name)


def list_run_names(screen):
    return [run.reader.run_directory.name.split("-2")[0] for run in screen.player.runs]


@pytest.mark.parametrize("method", METHODS)
def test_form_lists_every_setting_and_accepts_its_defaults(method):
    spec = open_world("four_rooms").view
    form = RunForm(spec, RunRequest("four_rooms", method=method))
    assert {field.name for field in form.fields[3:]} == set(
        METHODS[method].settings_class.model_fields
    )
    for field in form.fields[3:]:
        form.set_text(field, form.get_text(field))
    edited_config = make_run_config(spec, method, settings=form.build_request().settings)
    assert edited_config.settings == make_run_config(spec, method).settings


@given(
    st.lists(st.tuples(st.integers(2, 30), st.text("0123456789.,-e_no", max_size=6)), max_size=4)
)
def test_form_without_errors_builds_valid_request(edits):
    spec = open_world("four_rooms").view
    form = RunForm(spec, RunRequest("four_rooms"))
    for index, text in edits:
        form.set_text(
            form.fields[index % len(form.fields)] if index < len(form.fields) else form.fields[2],
            text,
        )
    if form.errors:
        assert all(field.name == "seed" or form.is_overridden(field) for field in form.errors)
    else:
        request = form.build_request()
        make_run_config(spec, request.method, request.preset, request.seed, request.settings)


def test_form_describes_numeric_range(launched_commands):
    form = RunForm(open_world("rooms.txt").view, RunRequest("rooms.txt"))
    assert (
        get_field(form, "regions").range_description
        == "a whole number, at least 1 and at most 100, or none"
    )


def test_form_values_follow_preset(launched_commands):
    form = RunForm(open_world("rooms.txt").view, RunRequest("rooms.txt"))
    form.set_text(get_field(form, "preset"), "paper")
    assert form.get_text(get_field(form, "alpha")) == "0.1"


def test_form_shares_only_inherited_settings_between_methods(launched_commands):
    form = RunForm(open_world("rooms.txt").view, RunRequest("rooms.txt"))
    form.set_text(get_field(form, "preset"), "paper")
    form.set_text(get_field(form, "alpha"), "0.7")
    form.set_text(get_field(form, "episodes"), "30,000")
    form.set_text(get_field(form, "method"), "q")
    assert form.build_request().settings == {"episodes": "30000", "alpha": "0.7"}
    form.set_text(get_field(form, "method"), "cat")
    assert form.build_request().settings == {"episodes": "30000"}


def test_form_drops_overrides_equal_to_preset(launched_commands):
    explicit_settings = {"episodes": None, "gamma": 0.9, "alpha": 0.5, "regions": 4}
    form = RunForm(
        open_world("rooms.txt").view, RunRequest("rooms.txt", settings=explicit_settings)
    )
    form.set_text(get_field(form, "preset"), "paper")
    assert form.build_request().settings == {"regions": "4"}


def test_form_reports_each_error_on_its_field(launched_commands):
    form = RunForm(open_world("rooms.txt").view, RunRequest("rooms.txt"))
    for name, text in {"seed": "-1", "alpha": "0,5", "gamma": "0.5", "cuts": "even"}.items():
        form.set_text(get_field(form, name), text)
    assert [field.name for field in form.errors] == ["seed", "alpha", "cuts"]
    assert "need a number of regions" in form.errors[get_field(form, "cuts")]


async def test_invalid_value_blocks_submit_until_corrected(launched_commands):
    async with open_stored_run(chosen={"regions": 4}) as driver:
        text = await driver.press_keys(f"w {KEYS_TO_ALPHA} 7 home enter")
        assert "alpha              ✗ 7" in text and "1 problem" in text and not launched_commands
        await driver.press_keys("backspace 0 . 2 right enter")
        assert driver.screen_names == ["PlaybackScreen"] and list_run_names(driver.screen) == [
            "rooms-topology"
        ]
    options = "--method=topology --preset=default --seed=0 --set=alpha=0.5 --set=regions=4 --"
    assert launched_commands == [[*options.split(), str(Path("rooms.txt").resolve())]]


async def test_race_keeps_run_and_launch_error_keeps_form(launched_commands):
    async with open_stored_run() as driver:
        assert "thirteen is unlucky" in await driver.press_keys(f"w right {KEYS_TO_SEED} 1 3 r")
        assert driver.screen_names == ["PlaybackScreen", "RunFormScreen", "Dialog"]
        assert driver.app.displayed_directories == [Path("old")]
        await driver.press_keys("escape right r")
        assert driver.screen_names == ["PlaybackScreen"] and list_run_names(driver.screen) == [
            "old",
            "rooms-uniform",
        ]
    assert "--seed=14" in launched_commands[-1]


@pytest.mark.parametrize("file_change", ["gone", "edited"])
async def test_recorded_maze_replaces_changed_file(launched_commands, file_change):
    async with open_stored_run() as driver:
        file = Path("rooms.txt")
        file.unlink() if file_change == "gone" else file.write_text("S.G\n")
        assert "own copy is used" in await driver.press_keys("w")
        await driver.press_keys("enter")
        file.write_text("S..G\n")
        await driver.press_keys("u")
    copy_path = Path(launched_commands[0][-1])
    assert launched_commands[1][-1] == str(file.resolve())
    assert copy_path.name == "rooms.txt" and copy_path != file.resolve()
    assert format_maze(read_maze(copy_path)) == format_maze(parse_maze(MAZE_TEXT))


@pytest.mark.parametrize("stage", ["embedding", "partition"])
async def test_custom_stage_shows_warning_and_blocks_reload(launched_commands, stage):
    functions = {
        "embedding": {"embed_with": lambda experience: np.eye(experience.states)},
        "partition": {"partition_with": lambda experience, _: np.arange(experience.states)},
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(METHODS, "topology", REAL_TOPOLOGY)
        absrl.run(Path("rooms.txt").resolve(), out="own", episodes=2, **functions[stage])
    async with open_app(lambda app: app.open_runs([RunReader(Path("own"))]), (120, 36)) as driver:
        assert f"TOPOLOGY+ own {stage}" in driver.screen_text
        assert f"Its {stage} came from Python" in await driver.press_keys("w")
        Path("rooms.txt").write_text("S..G\n")
        assert f"{stage} came from Python" in await driver.press_keys("escape u")
        assert driver.screen_names == ["PlaybackScreen", "Dialog"] and not launched_commands


async def test_reload_restarts_run_only_when_file_is_changed_and_valid(launched_commands):
    file = Path("rooms.txt")
    async with open_stored_run(seed=5) as driver:
        assert "rooms.txt has not changed" in await driver.press_keys("u")
        file.write_text(MAZE_TEXT.replace("F", "?"))
        assert "unknown" in await driver.press_keys("u") and not launched_commands
        assert driver.screen_names == ["PlaybackScreen", "Dialog"]
        file.write_text(MAZE_TEXT.replace("F", "."))
        await driver.press_keys("escape u")
        assert driver.screen_names == ["PlaybackScreen"] and list_run_names(driver.screen) == [
            "rooms-topology"
        ]
    assert launched_commands[0][-3:] == ["--seed=5", "--", str(file.resolve())]


async def test_stored_module_requires_confirmation(launched_commands):
    directory = write_stored_run(Path("old"), "gym:their_module:Env-v0")
    events = directory / "events.jsonl"
    events.write_text(events.read_text().replace('"flags"', '"gym"', 1))
    async with open_app(lambda app: app.open_runs([RunReader(directory)])) as driver:
        assert "module their_module" in await driver.press_keys("w enter")
        await driver.press_keys("enter")
        assert not launched_commands and driver.screen_names[-1] == "RunFormScreen"
        await driver.press_keys("enter y")
    assert launched_commands[0][-1] == "gym:their_module:Env-v0"
    assert "their_module" not in sys.modules


async def test_form_shows_error_when_record_has_no_world(launched_commands):
    directory = write_stored_run(Path("old"), "rooms.txt")
    shutil.rmtree(directory / "arrays")
    async with open_app(lambda app: app.open_runs([RunReader(directory)])) as driver:
        assert "no description of its world" in await driver.press_keys("w")


async def test_custom_method_is_edited_without_import(launched_commands):
    recorded_settings = {"gamma": 0.9, "step_limit": 77, "rate": 0.1, "net": "MlpPolicy"}
    async with open_stored_run(
        method="unseen:learn", chosen={"net": "MlpPolicy"}, settings=recorded_settings
    ) as driver:
        text = await driver.press_keys("w end up 0 . 5")
        assert "step_limit           77" in text and "rate 0.1 → 0.5" in text
        assert "module unseen" in await driver.press_keys("enter") and not launched_commands
        await driver.press_keys("y")
    assert launched_commands[0][:-2] == [
        *("--method=unseen:learn", "--preset=default", "--seed=0"),
        *("--set=rate=0.5", "--set=net=MlpPolicy"),
    ]
    assert "unseen" not in sys.modules


async def test_typed_method_races_without_confirmation(launched_commands):
    async with open_stored_run() as driver:
        assert "no method 'm'" in await driver.press_keys("w i m enter")
        await driver.press_keys("escape i m : f enter r")
    assert launched_commands[0][0] == "--method=m:f"


async def test_obsolete_settings_are_dropped_with_warning(launched_commands):
    async with open_stored_run(chosen={"bygone": 3, "regions": 4}) as driver:
        assert "no longer exist are left out: bygone" in await driver.press_keys("w")
        await driver.press_keys("enter")
    assert [argument for argument in launched_commands[0] if "--set" in argument] == [
        "--set=regions=4"
    ]


async def test_continued_run_repeats_from_inherited_checkpoint(launched_commands):
    async with open_stored_run(started_from="older", chosen={"alpha": 0.7}) as driver:
        await driver.press_keys(f"w {KEYS_TO_ALPHA} u r")
        await driver.press_keys("w right r")
    assert launched_commands[0][3:6] == ["--from=old", "--at=0", "--set=alpha=0.5"]
    assert not any(argument.startswith("--from") for argument in launched_commands[1])
