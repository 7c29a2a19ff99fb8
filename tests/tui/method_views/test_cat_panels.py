"""Merges, rules and guesses in the CAT+RL view, on the scripted trees of cat_records.py."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from absrl.cat.tree import Tree
from absrl.record.reader import RunReader
from absrl_tui.method_views.cat.fringe import build_step_fields, find_containing_boxes
from absrl_tui.method_views.cat.split_charts import render_split_bar
from absrl_tui.method_views.cat.styled_tree import StyledTree
from absrl_tui.method_views.cat.tree_snapshot import get_tree_snapshot
from absrl_tui.playback.playback_run import PlaybackRun
from absrl_tui.playback.run_snapshot import Playhead, RunSnapshot
from absrl_tui.rendering.cell_buffer import FOREGROUND, CellBuffer
from absrl_tui.rendering.theme import make_theme
from tests.regression.archives import extract_released_runs
from tests.tui.method_views import cat_records
from tests.tui.playback_helpers import get_screen_text, open_playback_screen, press_keys

RELEASED_RUNS = extract_released_runs(1)


@pytest.fixture(scope="module")
def merging_run(tmp_path_factory):
    return cat_records.write_merging_run(tmp_path_factory.mktemp("merging"))


def has_line(screen_text, *parts):
    return any(all(part in line for part in parts) for line in screen_text.splitlines())


async def test_stepping_through_merges_is_reversible_when_screen_is_small(merging_run):
    async with open_playback_screen(merging_run, size=(80, 24)) as (_, screen):
        screen_texts = []
        for leaf_count in (2, 3, 4, 5, 3, 2, 3):
            screen_texts.append(press_keys(screen, "n"))
            assert (
                f"Tree · {leaf_count} leaves" in screen_texts[-1]
                and "The cut on" in screen_texts[-1]
            )
        assert [press_keys(screen, "N") for _ in screen_texts[:-1]] == screen_texts[-2::-1]


async def test_evidence_panel_compares_merge_saving_with_leaf_penalty(merging_run):
    async with open_playback_screen(merging_run, size=(80, 24)) as (_, screen):
        screen_text = press_keys(screen, "r r")
        assert has_line(screen_text, "old, 5 leaves", "12") and has_line(
            screen_text, "▸ new, 3 leaves", "6"
        )
        screen_text = press_keys(screen, ".")
        assert has_line(screen_text, "saved", "0.25") and has_line(screen_text, "▸ price", " 1 ")
        assert "These 3 leaves save 0.25 steps an episode, against a price of 1." in screen_text
        assert "So 3 leaves are merged into one, which takes “right”." in press_keys(screen, ".")
        assert "to be cut afresh" in press_keys(screen, "n")


async def test_leaves_chart_drops_at_merge_step(merging_run):
    async with open_playback_screen(merging_run) as (_, screen):
        press_keys(screen, "end")
        chart = next(panel for panel in screen.side_panels if panel.name == "abstract_states")
        (series,) = chart.build_chart(screen.view_state)[0].series
        first, second = (
            refinement_round.step
            for refinement_round in get_tree_snapshot(
                screen.view_state.focused_snapshot
            ).history.rounds
        )
        assert set(series.y[series.x < first]) == {1}
        assert set(series.y[(first <= series.x) & (series.x < second)]) == {5}
        assert set(series.y[series.x >= second]) == {3}


async def test_rules_panel_orders_rules_along_route(merging_run):
    async with open_playback_screen(merging_run, size=(80, 24)) as (_, screen):
        screen_text = press_keys(screen, "end")
        assert has_line(screen_text, "col 0–4", "→ right") and has_line(
            screen_text, "col = 5", "↓ down"
        )
        assert (
            screen_text.index("■ col 0–4")
            < screen_text.index("coffee = 1")
            < screen_text.index("coffee = 0")
        )
        assert "3 leaves stand for 108 states, and none looks at row or mail." in " ".join(
            screen_text.split()
        )
        press_keys(screen, "tab tab down")
        highlighted_points = screen.view_state.focused_snapshot.world_spec.coordinates[
            screen.world_widget.resolve_layer(screen.view_state)[1].highlight_mask
        ]
        assert {(col, coffee) for _, col, coffee, _ in highlighted_points.tolist()} == {(5, 1)}


@pytest.mark.parametrize(
    ("keys", "expected_feedback"),
    [
        ("tab right right", "Right"),
        ("tab", "The right variable, at another place"),
        ("", "Not this time"),
    ],
)
async def test_guess_screen_compares_guess_with_hidden_split(merging_run, keys, expected_feedback):
    async with open_playback_screen(merging_run, size=(80, 24)) as (pilot, screen):
        press_keys(screen, "r . C")
        await pilot.pause()
        guess_screen = pilot.app.screen
        assert "col = 5" not in get_screen_text(guess_screen)
        screen_text = press_keys(guess_screen, f"{keys} enter")
        assert f"{expected_feedback}: the learner cuts it into col 0–4 and col = 5." in " ".join(
            screen_text.split()
        )
        press_keys(guess_screen, "enter")
        await pilot.pause()
        assert (
            pilot.app.screen is screen
            and get_tree_snapshot(screen.view_state.focused_snapshot).edit.edit_index == 0
        )


def test_split_bar_is_to_scale(merging_run):
    tree = Tree(RunReader(merging_run).view.variables)
    area = CellBuffer.create_blank(30, 2, 0)
    theme = make_theme()
    tree.split_leaf(0, cat_records.COL, [1])
    render_split_bar(area, tree, 0, np.arange(3), theme)
    assert (
        area.cells[0, :, FOREGROUND].tolist()
        == [theme.region_colors[1]] * 5 + [theme.region_colors[2]] * 25
    )
    assert area.to_text().splitlines()[1].split() == ["col", "=", "0", "col", "1–5"]


@settings(max_examples=8, derandomize=True, deadline=None)
@given(seed=st.integers(0, 1000))
def test_leaf_lookups_match_tree_after_any_previous_tree(merging_run, seed):
    rng, run = np.random.default_rng(seed), PlaybackRun(RunReader(merging_run), {})
    trees, points = [Tree(run.world_spec.variables)], run.world_spec.coordinates
    for _ in range(12):
        tree = trees[rng.integers(len(trees))].copy()
        leaf, variable = rng.choice(tree.leaves()), rng.integers(4)
        thresholds = np.arange(tree.low[leaf, variable] + 1, tree.high[leaf, variable])
        if len(thresholds):
            tree.split_leaf(leaf, variable, [rng.choice(thresholds)])
        elif leaf:
            tree.merge_subtree(tree.get_parent(leaf))
        trees.append(tree)
        expected, leaves = [*map(tree.find_leaf, points)], tree.leaves()
        assert StyledTree(run, tree).state_leaves.tolist() == expected
        assert (
            leaves[find_containing_boxes(tree.low[leaves], tree.high[leaves], points)].tolist()
            == expected
        )


@pytest.mark.parametrize("name", ["cat", "cat-cartpole", "cat-water"])
async def test_format_1_run_plays_every_split_before_its_rules(name):
    async with open_playback_screen(RELEASED_RUNS / name, size=(80, 24)) as (_, screen):
        leaf_counts = []
        while "no later split" not in (screen_text := press_keys(screen, "n")):
            leaf_counts.append(
                get_tree_snapshot(screen.view_state.focused_snapshot).tree.leaf_count
            )
            assert f"Tree · {leaf_counts[-1]} leaves" in screen_text
        assert leaf_counts == list(
            range(2, screen.view_state.focused_snapshot.reader.summary.abstract_states + 1)
        )
        assert "Rules" in press_keys(screen, "end")


async def test_captions_report_ignored_distractor_variable(make_real_run):
    async with open_playback_screen(make_real_run("cat", "distractor"), size=(80, 24)) as (
        _,
        screen,
    ):
        screen_text = press_keys(screen, "end")
        assert "none looks at distractor" in " ".join(screen_text.split())
        tree = get_tree_snapshot(screen.view_state.focused_snapshot).tree
        assert all(tree.get_bounds(leaf)[2] == (0, 15) for leaf in tree.leaves())
        screen.player.seek(screen.player.find_stage_starts()["done"])
        assert "A flat learner must learn all 16 of its values" in press_keys(screen, ",")


def test_step_fields_show_td_error_from_fringe_values(merging_run):
    run = PlaybackRun(RunReader(merging_run), {})
    # From column 2 to column 3, for a reward of −1: −1 + 0.9 × 20 − 10.
    assert dict(build_step_fields(RunSnapshot(run, Playhead(9))))["TD error"].split() == [
        *("−1", "+", "0.9", "×", "20", "−", "10", "=", "+7")
    ]
    assert "has not met" in dict(build_step_fields(RunSnapshot(run, Playhead(11))))["TD error"]
