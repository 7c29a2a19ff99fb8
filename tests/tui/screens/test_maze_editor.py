"""The maze editor."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from absrl.record.reader import RunReader
from absrl.training.request import RunRequest
from absrl.worlds.map_formats.reader import parse_maze, read_maze
from absrl.worlds.map_formats.writer import format_maze
from absrl.worlds.options import WorldOptions
from absrl.worlds.registry import list_bundled_mazes
from absrl_tui.rendering.cell_buffer import GLYPH, CellBuffer
from absrl_tui.rendering.theme import Theme
from absrl_tui.screens.common.autosave import list_autosaves
from absrl_tui.screens.editors.maze.controller import EditorController
from absrl_tui.screens.editors.maze.entry_points import create_maze_editor
from absrl_tui.screens.editors.maze.validation import MazeValidation
from absrl_tui.screens.startup import select_maze_setup_screen, select_startup_screen
from benchmarks.pseudo_terminal import APP_COMMAND, SSH_ENVIRONMENT, PseudoTerminal
from tests.regression.archives import extract_released_runs
from tests.tui.fakes import launched_commands_fixture, open_app, write_stored_run  # noqa: F401

UNMARKED_MAZE = """\
.......#.
.#####.#.
.......#.
.......#.
.......#.
"""
ROOM_MAZE = "S....\n.....\n.....\n.....\n....G\n"
COMPILE_TIMEOUT_SECONDS = 120


def write_maze_file(text, name="mine.txt"):
    Path(name).write_text(text)
    return name


def open_editor(text):
    maze = read_maze(Path(write_maze_file(text)))
    return open_app(
        lambda app: app.push_screen(create_maze_editor(maze, [RunRequest("mine.txt", method="q")]))
    )


def get_grid_rows(maze):
    return format_maze(maze).partition("\n\n")[2].split()


@pytest.mark.parametrize(
    ("text", "options", "expects_editor"),
    [
        ("..#\n...\n", WorldOptions(), True),
        ("S.#\n...\n", WorldOptions(), True),
        ("G.#\n...\n", WorldOptions(), True),
        ("G.#\n...\n", WorldOptions(start=(1, 1)), False),
        ("rules: taxi\nD.#\n..D\n", WorldOptions(), False),
    ],
)
def test_editor_opens_only_when_required_mark_is_missing(
    launched_commands, text, options, expects_editor
):
    assert (
        select_maze_setup_screen([RunRequest(write_maze_file(text), options)], None) is not None
    ) == expects_editor


EDITS = st.one_of(
    st.tuples(st.just("move_cursor"), st.integers(-2, 2), st.integers(-2, 2)),
    st.tuples(st.just("select_brush"), st.integers(0, 10)),
    st.tuples(st.just("place_mark"), st.sampled_from(b"SGF")),
    st.tuples(
        st.sampled_from(
            [
                "apply_brush_once",
                "apply_brush_once",
                "toggle_stroke",
                "erase_at_cursor",
                "select_next_rules",
            ]
        )
    ),
    st.tuples(st.just("adjust_slip"), st.sampled_from([-1, 1])),
)


@settings(max_examples=40)
@given(st.sampled_from([1, 3]), st.lists(EDITS, min_size=5, max_size=30))
def test_any_edits_round_trip_through_save_undo_and_redo(scale, edits):
    controller = EditorController(
        parse_maze(f"scale: {scale}\nflag_reward: 7\n{ROOM_MAZE}"), lambda message: None
    )
    first = format_maze(controller.draft.maze)
    for name, *arguments in edits:
        getattr(controller, name)(*arguments)
        MazeValidation(controller.draft.maze)
    last = format_maze(controller.draft.maze)
    assert format_maze(parse_maze(last)) == last
    while controller.draft.undo_stroke():
        pass
    assert format_maze(controller.draft.maze) == first
    while controller.draft.redo_stroke():
        pass
    assert format_maze(controller.draft.maze) == last


@pytest.mark.parametrize("world", ["low_connectivity", "office_36", "taxi_30", "wumpus_64"])
@pytest.mark.parametrize("size", [(50, 18), (61, 25), (126, 43)])
def test_click_on_rendered_mark_grabs_it(world, size):
    controller = EditorController(read_maze(list_bundled_mazes()[world]), print)
    buffer, controller.viewport.uses_keyboard = CellBuffer.create_blank(*size, 0), False
    controller.viewport.render_view(buffer, controller.draft.maze, Theme(), None)
    mark_positions = np.argwhere(np.isin(buffer.cells[..., GLYPH], list(b"SGFCMD"))).tolist()
    for y, x in mark_positions:
        controller.viewport.move_to_pointer(x, y)
        controller.viewport.snap_to_mark(x, y, controller.draft.cells)
        controller.start_stroke(controller.selected_brush)
        assert controller.draft.cells[controller.dragged_mark_cell] == buffer.cells[y, x, GLYPH]
    assert len(mark_positions) >= 2


def test_cycling_rules_restores_unsupported_marks():
    controller = EditorController(parse_maze("S.F.G\n"), print)
    controller.select_next_rules()
    assert get_grid_rows(controller.draft.maze) == ["S...G"]
    while controller.draft.maze.rules != "flags":
        controller.select_next_rules()
    assert get_grid_rows(controller.draft.maze) == ["S.F.G"]


def test_validation_reports_too_many_flags():
    assert "10 million states" in MazeValidation(parse_maze("S" + "F" * 20 + ".G\n")).error_message


async def test_keys_place_missing_marks(launched_commands):
    async with open_app(
        select_maze_setup_screen(
            [RunRequest(write_maze_file(UNMARKED_MAZE), method="q", seed=3)], Path("out")
        )
    ) as driver:
        assert "1,4 is taken" in await driver.press_keys("up s")
        text = await driver.press_keys("down enter L enter enter")
        assert "The goal at 2,8 cannot be reached" in text and "cut off  5 cells" in text
        assert "optimal  6 steps" in await driver.press_keys("H up up g") and not launched_commands
        await driver.press_keys("enter")
        assert (
            driver.screen_names == ["MazeEditorScreen", "PlaybackScreen"]
            and Path("out/run.json").exists()
        )
    assert launched_commands[0][:2] == ["--method=q", "--seed=3"]
    assert get_grid_rows(read_maze(Path(launched_commands[0][-1])))[:3] == [
        "G......#.",
        ".#####.#.",
        "....S..#.",
    ]
    assert Path("mine.txt").read_text() == UNMARKED_MAZE


async def test_optimal_route_updates_after_strokes_and_undo(launched_commands):
    async with open_editor(ROOM_MAZE) as driver:
        assert "optimal  8 steps" in driver.screen_text
        # Paint a wall with a gap at its right end, then close the gap with an edge wall.
        await driver.press_keys("H v right right right v")
        assert "cut off  10 cells" in await driver.press_keys("3 right space")
        assert "Put this right first" in await driver.press_keys("enter") and not launched_commands
        assert "cut off  0 cells" in await driver.press_keys("u")
        # Moving the goal to the left end makes the route detour through the gap.
        text = await driver.press_keys("1 J space H space")
        assert get_grid_rows(driver.screen.maze) == ["S....", ".....", "####.", ".....", "G...."]
        assert "optimal  12 steps" in text and "was      8 steps" in text
        assert "unsaved" not in await driver.press_keys("u u") and not list_autosaves()
        assert "slip     0.1" in await driver.press_keys("U ] ]")


@pytest.mark.parametrize("scale", [1, 3])
async def test_mouse_paints_and_drags_marks(launched_commands, scale):
    async with open_editor(f"scale: {scale}\n{ROOM_MAZE}") as driver:

        async def drag_between_cells(first, last, button=1):
            projection = driver.screen.controller.viewport.projection
            positions = (
                projection.get_screen_position(scale * row, scale * column)
                for row, column in (first, last)
            )
            await driver.drag_mouse(*((int(x) + 1, int(y) + 2) for x, y in positions), button)

        await drag_between_cells((0, 2), (4, 2))
        await drag_between_cells((3, 2), (3, 2), button=3)
        await drag_between_cells((4, 4), (0, 4))
        await driver.click_text("trap")
        await drag_between_cells((0, 3), (0, 4))
        assert get_grid_rows(driver.screen.maze) == ["S.#TG", "..#..", "..#..", ".....", "..#.."]
        await driver.press_keys("u u")
        assert get_grid_rows(driver.screen.maze)[0] == "S.#.."


async def test_mark_lands_on_floor_cell_of_pixel_when_maze_is_large(launched_commands):
    row_pattern = ("#" * 300 + "\n") * 3 + "." * 300 + "\n"
    async with open_app(
        select_maze_setup_screen([RunRequest(write_maze_file(row_pattern * 75))], None)
    ) as driver:
        await driver.press_keys("up s")
        assert driver.screen.maze.start[0] % 4 == 3
        await driver.press_keys("z z z z L L L L")
        assert driver.screen.controller.viewport.projection.is_cell_visible(
            *driver.screen.controller.viewport.cursor
        )


async def test_save_confirms_before_overwriting(launched_commands):
    async with open_editor(ROOM_MAZE) as driver:
        assert "mine.txt exists" in await driver.press_keys("space S enter")
        await driver.press_keys("enter")
        assert Path("mine.txt").read_text() == ROOM_MAZE and list_autosaves()
        assert "No such file" in await driver.press_keys("S a / b enter")
        assert "Saved b" in await driver.press_keys("escape S b enter")
        assert "unsaved" not in await driver.press_keys("space S enter y") and not list_autosaves()
        await driver.press_keys("enter")
    assert get_grid_rows(read_maze(Path("b"))) == ROOM_MAZE.split() and launched_commands[0][
        -1
    ] == str(Path("b").resolve())


async def test_autosave_is_listed_on_home_until_discarded(launched_commands):
    async with open_editor(ROOM_MAZE) as driver:
        await driver.press_keys("space right space")
        assert [get_grid_rows(read_maze(path))[2] for path in list_autosaves()] == ["..##."]
    async with open_editor(ROOM_MAZE) as driver:  # A second editor passes through the same maze.
        await driver.press_keys("space right space u u")
    async with open_app(select_startup_screen([], has_options=False)) as driver:
        assert "unsaved mine" in driver.screen_text
        assert "• unsaved" in await driver.press_keys("tab enter")
        assert get_grid_rows(driver.screen.maze)[2] == "..##."
        await driver.press_keys("space escape x n")
        assert len(list_autosaves()) == 1
        assert "unsaved" not in await driver.press_keys("x y") and not list_autosaves()


async def test_restart_replaces_edited_run(launched_commands):
    directory = write_stored_run(Path("old"), Path("rooms.txt").resolve(), seed=4)
    async with open_app(lambda app: app.open_runs([RunReader(directory)])) as driver:
        await driver.press_keys("M 4 space a")
        assert driver.screen_names == ["PlaybackScreen"]
    assert launched_commands[0][:3] == ["--method=topology", "--preset=default", "--seed=4"]
    assert "T" in Path(launched_commands[0][-1]).read_text()


def test_real_app_races_edit_and_keeps_autosave_after_hangup(tmp_path):
    (tmp_path / "room.txt").write_text(ROOM_MAZE)
    environment = {"XDG_STATE_HOME": str(tmp_path / "state"), **SSH_ENVIRONMENT}
    with PseudoTerminal(
        [*APP_COMMAND, "room.txt", "--method=sweeping", "--out=old"],
        tmp_path,
        (80, 24),
        environment,
    ) as terminal:
        terminal.wait_until((tmp_path / "old/summary.json").exists, COMPILE_TIMEOUT_SECONDS)
        terminal.wait_until(
            lambda: (
                terminal.send_input("G")
                or terminal.read_output(0.1)
                or "■ end" in terminal.get_screen_text()
            )
        )
        terminal.send_input("M")
        terminal.wait_for_screen_text("optimal  8 steps", COMPILE_TIMEOUT_SECONDS)
        terminal.send_input("Hvlllv" + "JL H ")  # Paint a wall with a gap, and move the goal.
        terminal.wait_for_screen_text("optimal  12 steps")
        terminal.send_input("r")
        terminal.wait_until(
            lambda: len(list(tmp_path.glob("runs/*/summary.json"))) == 2, COMPILE_TIMEOUT_SECONDS
        )
        terminal.wait_for_screen_text("continued")
        terminal.hang_up()
        terminal.process.wait(30)
    summaries = [RunReader(directory).summary for directory in tmp_path.glob("runs/*")]
    previous_summary = RunReader(tmp_path / "old").summary
    assert sorted(summary.steps_inherited or 0 for summary in summaries) == [
        0,
        previous_summary.steps_total,
    ]
    assert all(summary.solved and summary.greedy_steps == 12 for summary in summaries)
    (draft,) = tmp_path.glob("state/**/room.txt")
    assert get_grid_rows(read_maze(draft)) == ["S....", ".....", "####.", ".....", "G...."]


async def test_continuation_uses_playhead_step_and_keeps_edit_on_error(
    launched_commands, run_directory
):
    directory = shutil.copytree(run_directory, Path("old"))
    failing_header = RunReader(directory).header.model_copy(update={"seed": 13})
    (directory / "run.json").write_text(failing_header.model_dump_json())
    async with open_app(lambda app: app.open_runs([RunReader(directory)])) as driver:
        driver.screen.player.seek_to_progress(0.5)
        step = driver.screen.player.playhead.step
        assert "a to start afresh" in await driver.press_keys("M 4 space enter")
        assert f"at step {step:,}" in " ".join((await driver.press_keys("escape")).split())
    assert launched_commands[0][3:5] == ["--from=old", f"--at={step}"]


async def test_format_1_run_restarts_without_warm_start(launched_commands):
    reader = RunReader(extract_released_runs(1) / "topology")
    async with open_app(lambda app: app.open_runs([reader])) as driver:
        assert (
            "no knowledge to continue" in await driver.press_keys("M 4 space r")
            and not launched_commands
        )
        await driver.press_keys("enter")
    assert not any(argument.startswith("--from") for argument in launched_commands[0])
