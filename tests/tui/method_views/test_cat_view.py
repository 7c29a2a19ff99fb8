"""The CAT+RL view, on the scripted trees of cat_records.py."""

import random

import numpy as np
import pytest

from absrl.cat.events import RefinementEvent
from absrl.cat.tree import Tree
from absrl.record.reader import RunReader
from absrl.worlds.base import Variable
from absrl.worlds.grid.rules import create_taxi_variables
from absrl_tui.method_views.cat.formatting import describe_box, fit_condition
from absrl_tui.method_views.cat.refinement_frames import FramePhase
from absrl_tui.method_views.cat.tree_snapshot import get_tree_snapshot
from absrl_tui.rendering.cell_buffer import BACKGROUND, CellBuffer
from absrl_tui.rendering.plane.axes import render_axes
from absrl_tui.rendering.plane.projection import PlaneProjection
from absrl_tui.rendering.theme import make_theme
from absrl_tui.terminal.ascii_fallback import to_ascii
from absrl_tui.view_state.state import ViewState
from tests.tui.method_views import cat_records
from tests.tui.playback_helpers import get_screen_text, open_playback_screen, press_keys

MONOCHROME_THEME = make_theme(color_depth="none")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    names = ("office", "taxi", "pond", "chain")
    writers = {name: getattr(cat_records, f"write_{name}_run") for name in names}
    return {name: write_run(tmp_path_factory.mktemp(name)) for name, write_run in writers.items()}


def get_current_tree(screen):
    return get_tree_snapshot(screen.view_state.snapshots[0])


def get_highlighted_states(screen):
    highlight_mask = screen.world_widgets[0].resolve_layer(screen.view_state)[1].highlight_mask
    return {
        tuple(state)
        for state in screen.view_state.focused_snapshot.world_spec.coordinates[
            highlight_mask
        ].tolist()
    }


def get_panel_rect(screen, name):
    return next(rect for panel, rect in screen.placements if panel.name == name)


async def test_next_split_applies_one_split_at_a_time(runs):
    async with open_playback_screen(runs["office"]) as (_, screen):
        for leaf_count in (2, 3, 4, 5, 6):
            press_keys(screen, "n")
            assert get_current_tree(screen).tree.leaf_count == leaf_count
            assert get_current_tree(screen).phase == FramePhase.APPLIED
        assert "There is no later split or merge." in press_keys(screen, "n")


async def test_previous_round_pauses_before_the_splits_of_the_round(runs):
    async with open_playback_screen(runs["office"]) as (_, screen):
        press_keys(screen, "n n n n n")
        for leaf_count, unstable_leaves in ((5, [6]), (3, [2, 4]), (2, [1])):
            press_keys(screen, "R")
            assert get_current_tree(screen).tree.leaf_count == leaf_count
            assert get_current_tree(screen).active_nodes == unstable_leaves
        assert not screen.player.is_playing


@pytest.mark.parametrize("world", ["office", "pond", "chain"])
@pytest.mark.parametrize(("forward", "back"), ["nN", "rR", ".,"])
async def test_screen_depends_only_on_playhead(runs, world, forward, back):
    async with open_playback_screen(runs[world], size=(100, 34)) as (_, screen):
        press_keys(screen, "r" if forward == "." else "")
        cells_by_playhead = {}
        for key in [forward] * 5 + [back] * 4 + [forward] * 4:
            press_keys(screen, key)
            # Omit the footer, whose status message is transient.
            cells = screen.canvas.buffer.cells[:-1].copy()
            assert np.array_equal(
                cells_by_playhead.setdefault(screen.player.playhead, cells), cells
            )
        assert (
            len({cells.tobytes() for cells in cells_by_playhead.values()})
            == len(cells_by_playhead)
            >= 2
        )


async def test_evidence_panel_shows_recorded_split_statistics(runs):
    async with open_playback_screen(runs["office"], size=(132, 36)) as (_, screen):
        lines = [" ".join(line.split()) for line in press_keys(screen, "n n n n").splitlines()]
        for parts in (
            ("Round 2 · split · 2 of 2",),
            ("▸ 2. col 3–5, coffee = 0", "450"),
            ("Score: scatter",),
            ("TD errors of “right” alone, 20 samples",),
            ("−40", "25"),
            ("Variance explained, over all actions",),
            ("▸ row", "80%"),
            ("The cut on row",),
            ("row = 0", "row 1–4"),
        ):
            assert any(all(part in line for part in parts) for line in lines), parts
        assert {(col > 2, coffee) for _, col, coffee, _ in get_highlighted_states(screen)} == {
            (True, 0)
        }


async def test_maze_widget_switches_to_slice_of_split(runs):
    async with open_playback_screen(runs["office"]) as (_, screen):
        # The split is in slice 0, although the agent holds the coffee.
        assert "Leaves · coffee 0" in press_keys(screen, "n n")
        assert "Leaves · coffee 1" in press_keys(screen, "n")


def test_autoplay_shows_captions_in_order(runs):
    view_state, seconds_by_caption = (
        ViewState.from_readers([RunReader(runs["office"])], MONOCHROME_THEME),
        {},
    )
    while not view_state.player.has_ended:
        view_state.update_snapshots(0.5)
        caption = view_state.get_presenter(view_state.focused_snapshot).format_caption(
            view_state.focused_snapshot
        )
        seconds_by_caption[caption] = seconds_by_caption.get(caption, 0) + 0.5
    captions = iter(seconds_by_caption)
    for phrase in (
        "one box",
        "cut on coffee",
        "unstable",
        "−40 to 25",
        "col explains 80%",
        "conditional",
    ):
        assert (
            seconds_by_caption[next(caption for caption in captions if phrase in caption)] >= 4
        ), phrase
    assert any("6 rules" in caption for caption in seconds_by_caption)
    assert max(map(len, seconds_by_caption)) <= 78


async def test_slice_comparison_shows_leaves_of_each_slice(runs):
    async with open_playback_screen(runs["office"], size=(160, 40), look=MONOCHROME_THEME) as (
        _,
        screen,
    ):
        assert "every subspace" in press_keys(screen, "end")
        screen_text = press_keys(screen, "b")
        assert "coffee 0 · mail 0" in screen_text and "coffee 1 · mail 0" in screen_text
        assert (
            screen_text.index("╭ col 0–2")
            < screen_text.index("╭ row 0–2")
            < screen_text.index("╭ col 0–4")
        )
        assert "side by side" not in press_keys(screen, "b")


async def test_final_screen_tiles_slices_in_route_order(runs, tmp_path):
    mail_first = [(3, 0, 0, 0), (4, 0, 0, 1), (0, 4, 0, 1), (0, 5, 1, 1), (1, 5, 1, 1)]
    async with open_playback_screen(cat_records.write_office_run(tmp_path, route=mail_first)) as (
        _,
        screen,
    ):
        screen_text = press_keys(screen, "end")
        assert screen_text.index("coffee 0 · mail 1") < screen_text.index("coffee 1 · mail 1")
    async with open_playback_screen(runs["taxi"]) as (_, screen):
        press_keys(screen, "end")
        assert screen.world_widget.get_tiled_slices(screen.view_state)[:2] == [(0, 1), (4, 1)]


async def test_taxi_captions_fit_one_line(runs):
    async with open_playback_screen(runs["taxi"], size=(80, 24)) as (_, screen):
        assert "only for passenger at depots 1–3." in press_keys(screen, "n n")
        press_keys(screen, "home .")
        while screen.view_state.focused_snapshot.stage != "done":
            assert get_screen_text(screen).splitlines()[-4].startswith("╰")
            press_keys(screen, ".")


async def test_taxi_slices_after_delivery_are_not_selectable(runs):
    async with open_playback_screen(runs["taxi"], size=(200, 50)) as (_, screen):
        screen_text = press_keys(screen, "a")
        assert (
            len(screen.world_widget.get_tiled_slices(screen.view_state)) == 16
            and "every subspace" in screen_text
        )
        assert "1→2 1→3 1→4 2→1 2→3" in screen_text
        press_keys(screen, "a home . . . . . . .")
        # The view still follows the agent into such a slice.
        assert screen.view_state.get_visible_slice(screen.view_state.focused_snapshot) == (1, 1)
        visited = [press_keys(screen, "s") and screen.view_state.selected_slice for _ in range(17)]
        assert visited[0] == visited[16] == (1, 2) and all(
            passenger != destination for passenger, destination in visited
        )


DEPOTS, COLOR_NAMES = [f"depot {n}" for n in (1, 2, 3, 4)], ["red", "green", "yellow", "blue"]


@pytest.mark.parametrize(
    ("depots", "variable", "threshold", "node", "expected_full", "expected_short"),
    [
        (DEPOTS, 2, 3, 1, "passenger at depots 1–3", "pass. at 1–3"),
        (DEPOTS, 2, 3, 2, "passenger at depot 4 or in taxi", "pass. 4 or taxi"),
        (DEPOTS, 2, 4, 2, "passenger in taxi", "pass. in taxi"),
        (DEPOTS, 3, 2, 2, "destination = depots 3–4", "dest. = 3–4"),
        (COLOR_NAMES, 2, 3, 1, "passenger at red/green/yellow", "pass. at r/g/y"),
        (COLOR_NAMES, 2, 2, 2, "passenger at yellow/blue or in taxi", "pass. y/b/t"),
    ],
)
def test_taxi_condition_names_depot_range(
    depots, variable, threshold, node, expected_full, expected_short
):
    tree = Tree(
        (Variable("row", 0, 4), Variable("col", 0, 4), *create_taxi_variables(tuple(depots)))
    )
    fields = [("node", "i4"), ("variable", "i4"), ("cuts", "f8", (1,))]
    tree.apply_edits(np.array([(0, variable, [threshold]), (node, 0, [1]), (4, 0, [3])], fields))
    assert [fit_condition(width, tree, node, needs_name=True) for width in (40, 15)] == [
        expected_full,
        expected_short,
    ]
    assert (
        describe_box(tree, 5) == f"row 1–2, {expected_full}"
        and describe_box(tree, 0) == "all states"
    )


@pytest.mark.parametrize("key", ["escape", "0"])
async def test_slice_comparison_ends_when_view_is_reset(runs, key):
    async with open_playback_screen(runs["office"]) as (_, screen):
        assert "side by side" in press_keys(screen, "n b")
        assert "side by side" not in press_keys(screen, key)


async def test_tree_panel_selection_highlights_box_of_node(runs):
    async with open_playback_screen(runs["office"], size=(132, 45)) as (pilot, screen):
        lines = press_keys(screen, "end s s s s").splitlines()
        y = next(y for y, line in enumerate(lines) if "▾ row 3–4" in line)

        await pilot.click(offset=(get_panel_rect(screen, "tree").x + 8, y))

        highlighted_states = get_highlighted_states(screen)
        assert {(row, coffee) for row, _, coffee, _ in highlighted_states} == {(3, 1), (4, 1)}
        assert "Leaves · coffee 1" in get_screen_text(screen)
        assert "2 leaves" in press_keys(screen, "left")
        press_keys(screen, "right right down")
        assert {state[:3] for state in get_highlighted_states(screen)} == {(3, 5, 1), (4, 5, 1)}


async def test_inspector_describes_leaf_at_cursor(runs):
    async with open_playback_screen(runs["office"], size=(132, 45)) as (_, screen):
        press_keys(screen, "end")
        screen.view_state.selected_slice, screen.view_state.cursor_cell = (0, 0), (2, 4)

        screen_text = press_keys(screen, "2")

        assert "leaf      row 1–4, col 3–5, coffee = 0" in screen_text
        assert "↑ 90" in screen_text  # The scripted Q-value of node 8.


async def test_nodes_keep_their_colors_in_later_rounds(runs):
    async with open_playback_screen(runs["office"]) as (_, screen):
        press_keys(screen, "n n")
        early_colors = get_current_tree(screen).colors[:5].tolist()
        press_keys(screen, "end")
        colors = get_current_tree(screen).colors

        assert colors[:5].tolist() == early_colors
        assert colors[8] == colors[4]  # The larger child inherits its parent's color.


async def test_adjacent_leaves_have_different_colors(runs):
    async with open_playback_screen(runs["office"]) as (_, screen):
        press_keys(screen, "end")
        tree_snapshot = get_current_tree(screen)
        leaf_pairs = tree_snapshot.run.slices.find_adjacent_regions(tree_snapshot.state_leaves)
        first_colors, second_colors = tree_snapshot.colors[leaf_pairs].T

        assert len(leaf_pairs) == 6
        assert (first_colors != second_colors).all()


async def test_plane_widget_accepts_any_two_variables_as_axes(runs):
    async with open_playback_screen(runs["pond"], size=(160, 40)) as (_, screen):
        screen_text = press_keys(screen, "end")
        assert (
            "food dx →" in screen_text
            and "↓ food dy" in screen_text
            and "╭ food dx < 0" in screen_text
        )
        screen_text = press_keys(screen, "i")
        assert (
            " x →" in screen_text
            and "╭ x < 45" in screen_text
            and "╭ food dx < 0" not in screen_text
        )
        assert "↓ y" in press_keys(screen, "v")
        # The agent is at x = 70; the cursor starts there and walks over the cut.
        assert "x ≥ 45, food dx ≥ 0, food dy < -20" in press_keys(screen, "left")
        assert "x < 45, food dx ≥ 0, food dy < -20" in press_keys(screen, "left " * 20)


async def test_plane_widget_moves_split_variable_onto_axis(runs):
    async with open_playback_screen(runs["pond"]) as (_, screen):
        assert "↓ x" in press_keys(screen, "n n n")


async def test_plane_widget_moves_bodies_with_steps(runs):
    async with open_playback_screen(runs["pond"], size=(160, 40)) as (_, screen):

        def find_centroid(color):
            return np.argwhere(screen.canvas.buffer.cells[5:-5, :55, BACKGROUND] == color).mean(
                axis=0
            )

        theme = screen.view_state.theme
        press_keys(screen, ". .")
        agent, food = find_centroid(theme.accent), find_centroid(theme.success)
        assert agent[0] > food[0] and agent[1] < food[1]
        press_keys(screen, ". . .")
        assert find_centroid(theme.accent)[1] > agent[1] + 10
        assert np.array_equal(find_centroid(theme.success), food)


async def test_continuous_run_ends_by_replaying_last_steps(runs):
    async with open_playback_screen(runs["pond"]) as (_, screen):
        assert "The last steps again" in press_keys(screen, "end , ,")
        assert (
            screen.view_state.focused_snapshot.step,
            screen.view_state.focused_snapshot.trajectory_features[-1, 0],
        ) == (24, 50)


async def test_single_variable_world_is_wrapped_into_rows_for_any_method(runs, tmp_path):
    q_run = cat_records.write_chain_run(tmp_path, "q", rounds=())
    async with open_playback_screen(q_run) as (_, screen):
        # The cursor starts at the agent in state 6, and one row down is 5 states further.
        screen_text = press_keys(screen, "end right down")
        assert (
            "state, 5 to a row" in screen_text
            and "state 11" in screen_text
            and "← 120" in screen_text
        )
    async with open_playback_screen(runs["chain"]) as (_, screen):
        assert "7 states, since step 12" in press_keys(screen, "end right down")


async def test_tree_panel_expands_only_path_to_leaf_when_tree_is_large(tmp_path):
    run_directory = cat_records.write_chain_run(
        tmp_path, state_count=2**11, rounds=cat_records.make_halving_rounds(11)
    )
    async with open_playback_screen(run_directory) as (_, screen):
        screen_text = press_keys(screen, "end N")
        panel = next(panel for panel in screen.side_panels if panel.name == "tree")
        assert "Tree · 2,048 leaves" in screen_text and "■ state = 2047" in screen_text
        assert len(panel._rows) < 40


async def test_race_shows_tree_panels_when_cat_run_is_second(runs, tmp_path):
    world_spec = RunReader(runs["office"]).view
    trajectory = world_spec.coordinates[:7].tolist()
    q_run = cat_records.write_run(tmp_path, world_spec, [], trajectory, method="q")
    async with open_playback_screen(q_run, runs["office"], size=(160, 48)) as (_, screen):
        screen_text = press_keys(screen, "n n")
        assert (
            "CAT+RL · Leaves" in screen_text
            and "q · " in screen_text
            and "Round 1 · split" in screen_text
        )


async def test_cursor_has_variables_of_focused_world_when_racing(runs):
    async with open_playback_screen(runs["chain"], runs["pond"]) as (_, screen):
        screen_text = press_keys(screen, "end up")
        assert "2 worlds" in screen_text
        assert [placed.name for placed, _ in screen.placements][:2] == [
            widget.name for widget in screen.world_widgets
        ]
        assert "state, 5 to a row" in screen_text and "food dx" in screen_text
        assert len(screen.view_state.cursor_point) == 1
        press_keys(screen, "tab up")
        assert (
            len(screen.view_state.cursor_point)
            == len(screen.view_state.focused_snapshot.world_spec.variables)
            > 1
        )


async def test_cursor_starts_inside_smaller_maze_when_racing(runs, run_directory):
    async with open_playback_screen(run_directory, runs["office"]) as (_, screen):
        press_keys(screen, "z z z z" + " J L" * 12 + " tab up")
        assert screen.view_state.cursor_cell == (4, 5)


@pytest.mark.parametrize("width", range(22, 40))
def test_axis_labels_are_never_truncated(width):
    variables = (Variable("green dx", -300, 300, False), Variable("y", 0, 1, False))
    buffer = CellBuffer.create_blank(width, 8, 0)
    render_axes(
        buffer, PlaneProjection(variables, (0, 1), (0, 0), width - 8, 12, False), MONOCHROME_THEME
    )
    line = buffer.to_text().splitlines()[-1].split()
    assert line in (["green", "dx", "→"], ["−300", "green", "dx", "→", "300"])


async def test_tree_stops_at_last_readable_round_when_record_is_corrupt(tmp_path):
    run_directory = cat_records.write_office_run(tmp_path)
    event = RunReader(run_directory).get_event_headers(RefinementEvent)[2]
    (run_directory / "arrays" / f"{event.arrays_file_index:06}.npz").write_bytes(b"cut off")
    async with open_playback_screen(run_directory) as (_, screen):
        assert "Tree · " in press_keys(screen, "end n N N")
        screen_text = " ".join(press_keys(screen, "end").split())
        assert "is damaged" in screen_text
        assert "Tree · 3 leaves" in press_keys(screen, "end")


@pytest.mark.parametrize(
    ("world", "size", "theme"),
    [
        ("office", (80, 24), make_theme(is_dark=False, color_depth="16")),
        ("office", (31, 11), make_theme(ascii_only=True)),
        ("pond", (66, 19), make_theme(ascii_only=True)),
        ("pond", (9, 5), make_theme()),
        ("chain", (50, 30), MONOCHROME_THEME),
    ],
)
async def test_screen_renders_after_random_keys_at_any_size(runs, world, size, theme):
    keys = "n n N r R . , > > end home o s a b z Z i v V tab tab m enter up down left right escape"
    async with open_playback_screen(runs[world], size=size, look=theme) as (_, screen):
        for key in random.Random(1).choices(keys.split(), k=40):
            screen_text = press_keys(screen, key)
            assert screen.view_state.focused_snapshot.reader.error_message is None
            assert screen.placements and screen_text.strip()
            if theme.ascii_only:
                assert "?" not in "".join(map(to_ascii, set(screen_text) - {"?"}))
