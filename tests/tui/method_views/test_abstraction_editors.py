"""The abstraction editors, through the real app, its compute client and its run processes."""

import asyncio

import numpy as np
import pytest
from textual import events

import absrl
from absrl.abstractions.slices import Slices
from absrl.cat.history import History
from absrl.record.events import PartitionEvent
from absrl.record.reader import RunReader
from absrl.topology.events import SolvedAmdpEvent
from absrl.worlds.grid.world import create_grid_world
from absrl.worlds.map_formats.reader import parse_maze
from absrl_tui.method_views.cat.tree_editor import SplitEvidence
from absrl_tui.method_views.topology import region_edits
from tests.tui.method_views import cat_records
from tests.tui.playback_helpers import get_screen_text, open_playback_screen, press_keys


@pytest.fixture(autouse=True)
def use_temporary_directories(tmp_path, monkeypatch):
    """Redirect runs and cached copies to `tmp_path`, without moving the kernel cache."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "absrl_tui.screens.playback.rerun.get_copies_directory", lambda: tmp_path / "copies"
    )


async def wait_until(pilot, predicate):
    async with asyncio.timeout(200):
        while not predicate():
            await pilot.pause(0.05)


async def open_editor(pilot, screen, keys="end A"):
    press_keys(screen, keys)
    await pilot.pause()
    return pilot.app.screen


async def wait_for_launched_runs(pilot, editor):
    """Wait until the runs that `editor` launched have finished, and return their readers."""

    def open_readers():
        runs = getattr(pilot.app.screen, "player", editor.player).runs
        return (
            []
            if runs[0] is editor.snapshot.run
            else [RunReader(run.reader.run_directory) for run in runs]
        )

    await wait_until(
        pilot,
        lambda: open_readers() and all(reader.status != "running" for reader in open_readers()),
    )
    assert [reader.error_message for reader in open_readers()] == [None] * len(open_readers())
    return open_readers()


def find_screen_offset(screen, cell):
    """Find the screen coordinates at which the maze shows `cell`."""
    (widget, rect), *_ = screen.placements
    offsets = ((x, y) for y in range(rect.height) for x in range(rect.width))
    x, y = next(offset for offset in offsets if widget.find_cell(*offset) == cell)
    return rect.x + x, rect.y + y


def is_same_partition(first_labels, second_labels):
    return np.array_equal(
        first_labels[:, None] == first_labels, second_labels[:, None] == second_labels
    )


def make_small_maze_slices():
    return Slices(create_grid_world(parse_maze("S#.\n...\n..G", source="a.txt")).view)


def test_paint_region_stops_at_walls():
    labels = np.zeros(8, np.int32)

    actual = region_edits.paint_region(labels, make_small_maze_slices(), [0], radius=2, region=1)

    assert actual.tolist() == [1, 0, 1, 1, 0, 1, 0, 0]


@pytest.mark.parametrize(
    ("state", "axis", "expected"),
    [
        pytest.param(4, 1, [0, 1, 0, 0, 1, 0, 0, 1], id="at_last_column"),
        pytest.param(0, 0, [0, 0, 1, 1, 1, 1, 1, 1], id="at_first_row"),
    ],
)
def test_split_region_creates_region_when_state_is_on_border(state, axis, expected):
    coordinates = make_small_maze_slices().coordinates

    actual = region_edits.split_region(np.zeros(8, np.int32), coordinates, state, axis)

    assert actual.tolist() == expected


def test_renumber_regions_closes_gap_left_by_merge():
    merged = region_edits.merge_regions(np.array([0, 1, 2, -1]), 1, 0)

    assert region_edits.renumber_regions(merged).tolist() == [0, 0, 1, -1]


async def test_region_editor_races_the_edited_partition(make_real_run, tmp_path):
    async with open_playback_screen(make_real_run("topology"), size=(80, 24)) as (pilot, screen):
        editor = await open_editor(pilot, screen)
        state_grid, region_count = (
            editor.slices.get_state_grid((0,)),
            editor.learned_preview.graph.region_count,
        )

        # By mouse: the start's region is dragged down, through the door and into the next room.
        await pilot.mouse_down(offset=find_screen_offset(editor, (0, 0)))
        for cell in ((3, 1), (7, 1)):
            editor.post_message(
                events.MouseMove(None, *find_screen_offset(editor, cell), 0, 1, 1, 0, 0, 0)
            )
        await pilot.mouse_up(offset=find_screen_offset(editor, (7, 1)))
        painted = editor.draft.labels
        assert {*painted[state_grid[3:8, 1]]} == {painted[state_grid[0, 0]]}
        press_keys(editor, "u")
        assert editor.draft is editor.learned_draft  # A stroke is one edit.

        # By keys: the part below the door is divided off, and merged with the flag's region.
        press_keys(editor, "U up up -")
        assert editor.draft.labels[state_grid[5, 1]] != editor.draft.labels[state_grid[4, 1]]
        press_keys(editor, "m" + " up" * 5 + " right" * 8 + " left m")
        labels = editor.draft.labels
        assert labels[state_grid[7, 1]] == labels[state_grid[0, 8]]

        await wait_until(pilot, lambda: not editor.is_solving)
        preview = editor.draft_preview
        assert not editor.error_message and preview.graph.region_count <= region_count
        assert preview.misled_mask.sum() > editor.learned_preview.misled_mask.sum()
        assert f" {preview.misled_mask.sum()} │" in get_screen_text(editor)

        press_keys(editor, "S")
        await pilot.press("enter")
        press_keys(editor, "F r")
        draft_run, learned_run = await wait_for_launched_runs(pilot, editor)
        assert is_same_partition(draft_run.read_latest_event(PartitionEvent).abstract_state, labels)
        assert is_same_partition(
            learned_run.read_latest_event(PartitionEvent).abstract_state,
            editor.learned_draft.labels,
        )
        assert draft_run.header.settings["refine"] is False and draft_run.summary.steps_inherited
        potentials = draft_run.read_latest_event(SolvedAmdpEvent).potential[
            draft_run.read_latest_event(PartitionEvent).abstract_state
        ]
        assert np.allclose(potentials, preview.graph.potential[preview.graph.regions])
        assert "yours" in get_screen_text(pilot.app.screen)
        assert "learned" in get_screen_text(pilot.app.screen) and "learned" in get_screen_text(
            pilot.app.screen
        )

    saved = absrl.run(draft_run.header.world, method="topology", abstraction="rooms-regions.json")
    assert is_same_partition(saved.partition, labels)


async def test_tree_editor_continues_run_with_frozen_edited_tree(make_real_run):
    async with open_playback_screen(make_real_run("cat", "wumpus_4"), size=(80, 24)) as (
        pilot,
        screen,
    ):
        editor = await open_editor(pilot, screen)
        while editor.draft.tree.leaf_count > 1:
            press_keys(editor, "m")
        await wait_until(pilot, lambda: editor.split_evidence or editor.error_message)
        variable, threshold = editor.split_evidence.best_split
        screen_text = press_keys(editor, "b")
        percentage = f"{float(editor.split_evidence.get_split_gains(variable, threshold)[0]):.0%}"
        assert (editor.update_selector().variable, editor.update_selector().threshold) == (
            variable,
            threshold,
        )
        assert (
            percentage != "0%" and screen_text.count(f" {percentage} │") == 2
        )  # Yours is now the best.

        # By mouse, the cut goes below the first row; by keys, the rest is cut at the last column.
        await pilot.click(offset=find_screen_offset(editor, (1, 0)))
        if editor.update_selector().variable:
            title_y = next(
                y for y, line in enumerate(get_screen_text(editor).splitlines()) if "‹" in line
            )
            await pilot.click(offset=(60, title_y))
        press_keys(editor, "space tab ] ] space")
        tree = editor.draft.tree
        rules = ["row = 0", "row 1–3, col 0–2", "row 1–3, col = 3"]
        assert [*map(tree.describe, tree.leaves())] == rules

        press_keys(editor, "S")
        await pilot.press("enter")
        press_keys(editor, "F enter")
        (run,) = await wait_for_launched_runs(pilot, editor)
        tree = History(run).tree
        assert [*map(tree.describe, tree.leaves())] == rules and run.summary.steps_inherited

    saved = absrl.run("wumpus_4", abstraction="wumpus_4-tree.json", refine=False).tree
    assert [*map(saved.describe, saved.leaves())] == rules


def test_split_gain_is_that_of_the_gap_containing_threshold():
    values, thresholds = np.array([1.0, 2, 6]), np.array([2.0, 5])
    relevant_gains, irrelevant_gains = np.array([0.2, 0.7]), np.array([0.9, 0.0])
    by_variable = [
        (values, thresholds, relevant_gains, 10 * relevant_gains),
        (values, thresholds, irrelevant_gains, irrelevant_gains),
    ]
    evidence = SplitEvidence(by_variable, np.array([True, False]), leaf_penalty=1, merge_loss=0)
    assert evidence.get_split_gains(0, [1, 2, 3, 6, 7])[1].tolist() == [0, 2, 7, 7, 0]
    assert evidence.best_split == (0, 5)


async def test_editor_asks_for_confirmation_when_closed_with_unsaved_edits(make_real_run):
    async with open_playback_screen(make_real_run("topology"), size=(80, 24)) as (pilot, screen):
        assert "no regions to edit before" in press_keys(screen, "A")
        editor = await open_editor(pilot, screen)
        await pilot.press("n", "right", "escape", "escape", "n")
        assert pilot.app.screen is editor and editor.draft is not editor.learned_draft
        await pilot.press("escape", "y")
        assert pilot.app.screen is screen


async def test_tree_editor_splits_at_cursor_when_evidence_is_unavailable(tmp_path):
    world_spec, trajectory = (
        cat_records.make_pond_spec(),
        [(x, 70, 80 - x, -40) for x in range(10, 80, 10)],
    )
    run_directory = cat_records.write_run(
        tmp_path / "pond", world_spec, [[(0, 2, 0.0)]], trajectory, leaf_penalty=1
    )
    async with open_playback_screen(run_directory, size=(80, 24)) as (pilot, screen):
        editor = await open_editor(pilot, screen)
        assert "No evidence:" in press_keys(editor, "space")
        tree = editor.draft.tree
        assert tree.describe(tree.leaves()[-1]) == "x ≥ 70, food dx ≥ 0"
