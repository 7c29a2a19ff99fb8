"""The TOPOLOGY view, against values computed by hand and against real records."""

import numpy as np
import pytest

from absrl.abstractions.slices import Slices
from absrl.record.reader import RunReader
from absrl.topology.events import SolvedAmdpEvent, VisitsEvent
from absrl.worlds.grid.world import create_grid_world
from absrl.worlds.map_formats.reader import parse_maze
from absrl_tui.method_views.topology.amdp_graph import TERMINAL_REGION, AmdpGraph, get_amdp_graph
from absrl_tui.method_views.topology.graph_rendering import GraphLayout
from absrl_tui.rendering.text import format_decimal
from absrl_tui.rendering.theme import make_theme
from absrl_tui.view_state.state import ViewState
from tests.regression.archives import extract_released_runs
from tests.tui.playback_helpers import open_playback_screen, press_keys

RELEASED_RUNS = extract_released_runs(1)
NAN = np.nan
# Three regions in a row, with γ = 1/2. The first also has a direct edge to the third.
CHAIN_AMDP = SolvedAmdpEvent(
    source=np.array([0, 0, 1, 1, 2, 2]),
    target=np.array([1, 2, 0, 2, TERMINAL_REGION, 1]),
    reward=np.array([-1.0, -1.5, -1, -1, 40, -1]),
    duration=np.array([1.0, 2, 1, 1, 1, 1]),
    values=np.array([[NAN, NAN, NAN], [NAN, NAN, 40], [8.5, 19, 40]]),
    before=np.array([[-2.0, -2, -2], [-2, -2, -2], [-2, -2, 40]]),
    sweep=np.arange(3),
    route=np.arange(3),
    potential=np.array([8.5, 19, 40, 0]),
)


def collect_captions(run_directory):
    """Play the run, and map each caption to the snapshot at which it first appeared."""
    view_state, captions = ViewState.from_readers([RunReader(run_directory)], make_theme()), {}
    while not view_state.player.has_ended:
        view_state.update_snapshots(0.5)
        captions.setdefault(
            view_state.get_presenter(view_state.focused_snapshot).format_caption(
                view_state.focused_snapshot
            ),
            view_state.focused_snapshot,
        )
    return captions


def test_backup_ranks_edges_by_q_value():
    backup = AmdpGraph(CHAIN_AMDP, np.arange(3), 0.5).compute_backup(2, 0)

    assert backup.edges == [(2, -1.5, 2, 0.25, False, 40, 8.5), (1, -1, 1, 0.5, False, -2, -2)]
    assert (backup.old_value, backup.new_value) == (-2, 8.5)


def test_best_target_is_the_region_itself_until_it_has_a_value():
    graph = AmdpGraph(CHAIN_AMDP, np.arange(3), 0.5)

    assert graph.find_best_targets(1).tolist() == [0, 1, TERMINAL_REGION]
    assert graph.find_best_targets(2).tolist() == [2, 2, TERMINAL_REGION]


def test_frontier_region_moves_from_goal_to_start():
    graph = AmdpGraph(CHAIN_AMDP, np.arange(3), 0.5)

    assert [graph.find_frontier_region(1), graph.find_frontier_region(2)] == [2, 0]


def make_chain_layout():
    """Lay out CHAIN_AMDP on a maze in which a wall with a door separates regions 0 and 1."""
    maze = parse_maze("S..#......\n...#......\n.........G", source="a.txt")
    world_spec = create_grid_world(maze).view
    regions = np.searchsorted([3, 6], world_spec.coordinates[:, 1])
    return GraphLayout(AmdpGraph(CHAIN_AMDP, regions, 0.5), Slices(world_spec), ())


def test_layout_finds_center_cell_of_each_region():
    assert make_chain_layout().center_by_region == {0: (1, 1), 1: (1, 5), 2: (1, 8)}


@pytest.mark.parametrize(
    ("source", "target", "expected_path"),
    [
        pytest.param(0, 1, [(1, 1), (2, 3), (1, 5)], id="bends_through_door"),
        pytest.param(0, 2, [(1, 1), (2, 3), (1, 5)], id="stops_at_intermediate_region"),
        pytest.param(1, 2, [(1, 5), (1, 8)], id="straight"),
        pytest.param(2, TERMINAL_REGION, [(1, 8), (2, 9)], id="ends_at_goal"),
    ],
)
def test_edge_path_follows_maze(source, target, expected_path):
    assert make_chain_layout().find_edge_path(source, target) == expected_path


@pytest.mark.parametrize("method", ["topology", "uniform"])
def test_format_1_run_has_one_line_captions_for_every_stage(method):
    captions = collect_captions(RELEASED_RUNS / method)
    assert [*dict.fromkeys(snapshot.stage for snapshot in captions.values())][-4:] == [
        *("cluster", "solve", "learn", "done")
    ]
    assert max(map(len, captions)) <= 78
    assert not any("Q(λ)" in caption for caption in captions)  # λ was 0.


async def test_screen_shows_the_panel_of_each_stage():
    async with open_playback_screen(RELEASED_RUNS / "topology", size=(80, 24)) as (_, screen):
        starts = screen.player.find_stage_starts()
        for stage, title in (("embed", "Vectors"), ("cluster", "Vectors"), ("solve", "AMDP graph")):
            screen.player.seek(starts[stage])
            screen_text = press_keys(screen, ". ,")
            assert title in screen_text and "States seen" not in screen_text


@pytest.mark.parametrize("amdp", ["observed", "unit"])
def test_backup_reproduces_recorded_value(make_real_run, amdp):
    graph = get_amdp_graph(
        list(collect_captions(make_real_run("topology", amdp=amdp, episodes=3)).values())[-1]
    )
    finite_indices = np.argwhere(np.isfinite(graph.values))
    assert len(finite_indices) > graph.region_count
    for frame_index, region in finite_indices.tolist():
        best_edge = graph.compute_backup(frame_index, region).edges[0]
        recomputed = best_edge.reward + best_edge.discount * best_edge.next_value
        assert recomputed == pytest.approx(graph.values[frame_index, region], rel=1e-6, abs=1e-6)


async def test_backup_panel_shows_value_when_screen_is_small(make_real_run):
    async with open_playback_screen(make_real_run("topology"), size=(80, 24)) as (_, screen):
        screen.player.seek(screen.player.find_stage_starts()["solve"])
        screen_text, graph = (
            press_keys(screen, ". ."),
            get_amdp_graph(screen.view_state.focused_snapshot),
        )
        region = graph.find_frontier_region(2)
        assert (
            f"= V({region})" in screen_text
            and format_decimal(graph.values[2, region]) in screen_text
        )


def test_captions_match_record(make_real_run):
    reader = RunReader(make_real_run("topology"))
    captions, visits = (
        " ".join(collect_captions(reader.run_directory)),
        reader.read_latest_event(VisitsEvent),
    )
    assert f"entered {np.count_nonzero(visits.visits)} states" in captions
    assert f"guesses {visits.guessed.sum()} more" in captions
    assert f"{reader.summary.abstract_states} regions" in captions
    assert f"Settled in {reader.read_latest_event(SolvedAmdpEvent).sweep[-1]} sweeps" in captions
    assert "prioritized sweeping" in captions
