"""The maze header key `method:`, and the labels of published methods on screens."""

from pathlib import Path

import pytest

from absrl.record.reader import RunReader
from absrl.training.request import RunRequest
from absrl.worlds.map_formats.reader import read_maze
from absrl.worlds.registry import open_world
from absrl_tui.processes.run_process import start_run_processes
from absrl_tui.screens.home import catalog, screen
from absrl_tui.screens.run_form.model import RUN_FIELDS, RunForm
from absrl_tui.screens.startup import select_startup_screen
from tests.tui.fakes import launched_commands_fixture, open_app, write_stored_run  # noqa: F401
from tests.tui.scripted_run import MAZE_TEXT, write_scripted_run

OPEN_HOME = select_startup_screen([], has_options=False)


@pytest.fixture
def keyed_maze(launched_commands, monkeypatch):
    path = Path("keyed.txt")
    path.write_text(f"method: topology-paper\n\n{MAZE_TEXT}")
    monkeypatch.setattr(
        screen,
        "list_catalog_entries",
        lambda: [catalog.CatalogEntry("Bundled", "keyed", str(path))],
    )
    return path


async def test_home_selects_method_from_maze_header(launched_commands, keyed_maze):
    async with open_app(OPEN_HOME) as driver:
        assert "[TOPOLOGY]" in driver.screen_text
        await driver.press_keys("enter escape left enter")

    assert [command[0] for command in launched_commands] == [
        "--method=topology-paper",
        "--method=topology",
    ]


def test_form_starts_with_method_from_maze_header(keyed_maze):
    form = RunForm(open_world(str(keyed_maze)).view, RunRequest(str(keyed_maze)))

    assert form.format_value(RUN_FIELDS[0]) == "TOPOLOGY"
    form.set_text(RUN_FIELDS[1], "default")
    assert form.format_value(RUN_FIELDS[0]) == "TOPOLOGY+"
    assert (form.build_request().method, form.build_request().preset) == ("topology", "default")


def test_form_splits_typed_paper_name(launched_commands):
    form = RunForm(open_world("rooms.txt").view, RunRequest("rooms.txt"))

    form.set_text(RUN_FIELDS[0], "uniform-paper")

    assert (form.build_request().method, form.build_request().preset) == ("uniform", "paper")


async def test_editor_saves_method_key(keyed_maze):
    original = read_maze(keyed_maze)
    async with open_app(OPEN_HOME) as driver:
        await driver.press_keys("M down space ctrl+s enter y")

    saved = read_maze(keyed_maze)
    assert saved.method == "topology-paper" and (saved.cells != original.cells).any()


def test_lessons_specify_method_and_preset():
    requests = [request for lesson in catalog.COURSE for request in lesson.requests]

    assert all(request.method and request.preset == "default" for request in requests)


def test_race_directories_use_resolved_method_names(keyed_maze):
    requests = [RunRequest(str(keyed_maze)), RunRequest(str(keyed_maze), method="topology")]

    processes = start_run_processes(requests, Path("race"))

    assert [process.run_directory.name for process in processes] == [
        "1-topology-paper",
        "2-topology",
    ]
    for process in processes:
        process.stop()


async def test_race_key_starts_variant_with_same_seed(launched_commands):
    header = {"preset": "paper", "seed": 7, "chosen": {"regions": 4}}
    reader = RunReader(write_stored_run(Path("runs/published"), "rooms.txt", **header))
    async with open_app(lambda app: app.open_runs([reader])) as driver:
        await driver.press_keys("B")
        assert "2 runs" in driver.screen_text

    assert launched_commands == [
        ["--method=topology", "--preset=default", "--seed=7", "--", "rooms.txt"]
    ]


@pytest.mark.parametrize("name", ["rooms", "a_maze_with_a_very_long_file_name_indeed"])
async def test_header_keeps_method_label_at_80_columns(launched_commands, name):
    reader = RunReader(write_scripted_run(Path("run"), name=name))
    async with open_app(lambda app: app.open_runs([reader])) as driver:
        assert " · TOPOLOGY+ " in driver.screen_text.splitlines()[0]
