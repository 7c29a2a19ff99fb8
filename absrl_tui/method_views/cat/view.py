"""The view of CAT+RL: its overlays, panels, inspector fields and key bindings."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, override

import numpy as np
from numpy.typing import NDArray

from absrl.cat.events import FinalTreeEvent, FringeEvent, RefinementEvent
from absrl.record.events import FinalPolicyEvent, StageEvent
from absrl.record.format import EventHeader
from absrl.record.reader import RunReader
from absrl_tui.keymap import Action
from absrl_tui.method_views.base import MethodView
from absrl_tui.method_views.cat.captions import format_caption, format_closing_summary
from absrl_tui.method_views.cat.evidence_panel import EvidencePanel
from absrl_tui.method_views.cat.formatting import describe_box
from absrl_tui.method_views.cat.fringe import FRINGE, VISITS, build_step_fields
from absrl_tui.method_views.cat.overlays import (
    DISPERSION,
    LEAF_ACTION,
    LEAF_VALUE,
    LEAVES,
    MAX_LEGIBLE_LEAF_COUNT,
)
from absrl_tui.method_views.cat.refinement_frames import (
    FramePhase,
    compute_round_durations,
    find_phase_playheads,
)
from absrl_tui.method_views.cat.rules_panel import RulesPanel
from absrl_tui.method_views.cat.selection import TREE_PANEL
from absrl_tui.method_views.cat.tree_panel import TreePanel
from absrl_tui.method_views.cat.tree_snapshot import (
    find_cat_snapshot,
    get_tree_snapshot,
    has_tree,
    is_split_only,
)
from absrl_tui.method_views.cat.world_widgets import create_cat_widget, find_contrasting_slices
from absrl_tui.method_views.editing.actions import make_edit_action
from absrl_tui.method_views.tabular import inspector_fields
from absrl_tui.method_views.tabular.overlays import EXACT, MAZE, ROUTE
from absrl_tui.method_views.tabular.result_panel import ResultPanel
from absrl_tui.method_views.tabular.view import FINAL_POLICY_DURATIONS
from absrl_tui.playback.run_snapshot import RunSnapshot
from absrl_tui.rendering.cell_buffer import Span
from absrl_tui.rendering.chart import Chart, Series
from absrl_tui.rendering.text import format_decimal, pluralize
from absrl_tui.screens.playback.actions import has_multiple_slices
from absrl_tui.screens.playback.screen import PlaybackScreen
from absrl_tui.view_state.method_presenter import InspectorField, Overlay
from absrl_tui.view_state.state import ViewState
from absrl_tui.widgets import charts
from absrl_tui.widgets.inspector import Inspector
from absrl_tui.widgets.panel import Panel
lazy from absrl_tui.method_views.cat.guess_screen import open_guess_screen
lazy from absrl_tui.method_views.cat.tree_editor import open_tree_editor

OPENING_SECONDS = 5.0
FINAL_TREE_SECONDS = 7.0
REPLAY_STEP_COUNT = 180
REPLAY_SECONDS = 12.0
LEAF_CHART_SAMPLE_COUNT = 512
GLOSSARY = {
    "leaf": "A box of states, and one abstract state: the agent takes one action in all "
    "of it. The tree's cuts say which box a state is in.",
    "conditional": "A cut holds only inside the box that it divides, so the maze can be cut one "
    "way before the coffee is fetched and another way after.",
    "fringe": "Finer cells under the leaves, which hold the values that the tree is fitted to.",
    "loss": "The steps an episode that a tree wastes by taking one action in each whole leaf.",
    "price": "The loss that a leaf must remove, or else it is merged with its sibling.",
    "trial": "Episodes played by a new tree, to see if it should replace the old. They count as "
    "steps.",
}


def _compute_stage_durations(reader: RunReader, event_header: EventHeader) -> Sequence[float]:
    """Compute the pause on the single-leaf tree at step 0 of a run that starts from scratch."""
    is_from_scratch = not (reader.header.started_from or reader.header.abstraction)
    return [OPENING_SECONDS] * (is_from_scratch and event_header.step == 0)


def _compute_final_policy_durations(
    reader: RunReader, event_header: EventHeader
) -> Sequence[float]:
    """Compute frame durations for the final route, or without a maze, to replay the last steps."""
    if reader.view is None or reader.view.maze is not None:
        return FINAL_POLICY_DURATIONS[FinalPolicyEvent.kind](reader, event_header)
    return [REPLAY_SECONDS / REPLAY_STEP_COUNT] * min(REPLAY_STEP_COUNT, event_header.step + 1)


def _compute_final_tree_durations(reader: RunReader, event_header: EventHeader) -> Sequence[float]:
    """Compute the seconds for the final tree, with a second frame if a variable is irrelevant."""
    fringe = reader.read_latest_event(FringeEvent)
    return [FINAL_TREE_SECONDS] * (1 + bool(fringe and not fringe.relevant.all()))


def _select_overlay(snapshot: RunSnapshot) -> Overlay:
    """Select the default overlay.

    It shows the fringe or the visits until the first tree is grown, and then the leaves. A maze
    with too many leaves to tell apart shows their values.
    """
    if not has_tree(snapshot):
        return LEAVES
    tree_snapshot = get_tree_snapshot(snapshot)
    is_learning = snapshot.step and snapshot.keyframe is None and snapshot.stage == "learn"
    if is_learning and not tree_snapshot.round_count and not is_split_only(snapshot):
        if snapshot.count_events(FringeEvent):
            return FRINGE
        return VISITS if snapshot.run.slices else LEAVES
    return (
        LEAF_VALUE
        if snapshot.run.slices and tree_snapshot.tree.leaf_count > MAX_LEGIBLE_LEAF_COUNT
        else LEAVES
    )


def _get_refinement_steps(snapshot: RunSnapshot) -> NDArray[Any]:
    """Return the step of each refinement round up to the playhead, except those at step 0."""
    round_headers = snapshot.reader.get_event_headers(RefinementEvent)[
        : snapshot.count_events(RefinementEvent)
    ]
    return np.array([event_header.step for event_header in round_headers if event_header.step])


def _sample_leaf_counts(snapshot: RunSnapshot) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return evenly spaced steps up to the playhead, and the tree's leaf count at each."""
    tree_snapshot = get_tree_snapshot(snapshot)
    history, edit_count = tree_snapshot.history, tree_snapshot.tree.edits

    def count_leaves() -> tuple[list[int], list[int]]:
        rounds = [round_ for round_ in history.rounds if round_.edit_indices.start < edit_count]
        leaf_counts = [
            history.tree.as_of(round_.edit_indices.start).leaf_count for round_ in rounds
        ]
        return [round_.step for round_ in rounds], leaf_counts

    round_steps, leaf_counts = snapshot.run.get_or_compute("leaf counts", edit_count, count_leaves)
    sample_steps = np.linspace(0, snapshot.step, LEAF_CHART_SAMPLE_COUNT)
    return sample_steps, np.array([*leaf_counts, tree_snapshot.tree.leaf_count])[
        np.searchsorted(round_steps, sample_steps, side="right")
    ]


class LeavesChart(charts.EpisodeChart):
    """Charts the leaf count.

    The x axis is always in steps, because trees change between episodes and most episodes only
    explore.
    """

    @override
    def get_cache_key(self, view_state: ViewState) -> object:
        return [
            (snapshot.episode, get_tree_snapshot(snapshot).tree.edits)
            for snapshot in view_state.snapshots
            if has_tree(snapshot)
        ]

    @override
    def build_chart(self, view_state: ViewState) -> tuple[Chart, list[Span]]:
        series = [
            Series(*_sample_leaf_counts(snapshot), view_state.theme.get_series_color(index))
            for index, snapshot in enumerate(view_state.snapshots)
            if has_tree(snapshot)
        ]
        current_values = [Span(f" {line.y[-1]:,}", line.color) for line in series]
        return Chart(
            series, x_label="steps", log_x=view_state.chart_options.axes == "log x"
        ), current_values


def _create_panels() -> list[Panel]:
    """Create the side panels, from top to bottom."""
    success_chart, steps_chart = (
        replace(
            chart,
            drop_order=drop_order,
            get_marker_steps=_get_refinement_steps,
            marker_label="refinement",
        )
        for chart, drop_order in (
            (charts.create_success_chart(), 2),
            (charts.create_steps_chart(), 7),
        )
    )
    leaves_chart = LeavesChart("abstract_states", "Leaves", 3, is_applicable=has_tree)
    return [
        ResultPanel(),
        RulesPanel(),
        EvidencePanel(),
        TreePanel(),
        success_chart,
        leaves_chart,
        steps_chart,
        Inspector(),
    ]


def _build_leaf_fields(snapshot: RunSnapshot, point: tuple[float, ...]) -> list[InspectorField]:
    """Build the inspector fields of the leaf that contains `point`."""
    tree_snapshot = get_tree_snapshot(snapshot)
    leaf, tree = tree_snapshot.tree.find_leaf(point), tree_snapshot.tree
    origin = "the root"
    if (parent := tree.get_parent(leaf)) is not None:
        split_round = tree_snapshot.history.find_round(int(tree.nodes["split"][parent]))
        origin = f"at step\xa0{split_round.step:,}"
    if snapshot.world_spec.state_count:
        state_count = int(np.count_nonzero(tree_snapshot.state_leaves == leaf))
        origin = f"{pluralize(state_count, 'state')}, {origin}"
    visit_unit = "tries" if is_split_only(snapshot) else "steps an episode"
    visits_text = format_decimal(tree_snapshot.values.visits[leaf])
    dispersion_text = (
        f"{format_decimal(tree_snapshot.dispersion[leaf])}, in {visits_text}\xa0{visit_unit}"
    )
    return [
        ("leaf", describe_box(tree, leaf)),
        ("holds" if snapshot.world_spec.state_count else "born", origin.replace(", at", ", since")),
        (
            "Q",
            inspector_fields.format_action_values(
                snapshot.world_spec, tree_snapshot.values.q[leaf]
            ),
        ),
        *[("TD spread", dispersion_text)] * bool(tree_snapshot.values.visits[leaf] > 0),
    ]


def _build_state_fields(snapshot: RunSnapshot, state: int) -> list[InspectorField]:
    """Build the inspector fields with the leaf and the exact value of `state`."""
    coordinates = snapshot.reader.coordinates
    if coordinates is None:
        return []
    leaf_fields = _build_leaf_fields(snapshot, tuple(coordinates[state]))
    return leaf_fields + inspector_fields.build_exact_fields(snapshot, state)


def _make_jump_command(direction: int, phase: FramePhase) -> Callable[[PlaybackScreen], None]:
    """Make a command that pauses on the next (`direction` 1) or previous (-1) frame of `phase`."""

    def jump_to_phase(screen: PlaybackScreen) -> None:
        player, snapshot = screen.player, find_cat_snapshot(screen.view_state)
        playheads = find_phase_playheads(snapshot.run, phase) if snapshot else []
        current = player.playhead
        player.is_playing = False
        if any(
            playhead > current if direction > 0 else playhead < current for playhead in playheads
        ):
            player.jump_to_nearest(playheads, direction)
            screen.view_state.method_state.pop(TREE_PANEL, None)
        else:
            adjective = "later" if direction > 0 else "earlier"
            screen.show_status(f"There is no {adjective} {'split or merge' if phase else 'round'}.")

    return jump_to_phase


def _toggle_slice_comparison(screen: PlaybackScreen) -> None:
    """Toggle the side-by-side view of two slices, and reset the zoom and the selected slice."""
    view_state, snapshot = screen.view_state, find_cat_snapshot(screen.view_state)
    if snapshot is None or not find_contrasting_slices(snapshot):
        screen.show_status("This world has no slices to compare.")
        return
    view_state.compare_slices = (
        not view_state.compare_slices
        or view_state.show_all_slices
        or bool(view_state.zoom or view_state.selected_slice)
    )
    view_state.show_all_slices = False
    view_state.zoom = None
    view_state.selected_slice = None


CAT_VIEW = MethodView(
    overlays=(LEAVES, LEAF_VALUE, DISPERSION, LEAF_ACTION, EXACT, ROUTE, MAZE, FRINGE, VISITS),
    select_overlay=_select_overlay,
    format_caption=format_caption,
    format_closing_summary=format_closing_summary,
    glossary=GLOSSARY,
    frame_durations={
        StageEvent.kind: _compute_stage_durations,
        RefinementEvent.kind: compute_round_durations,
        FinalTreeEvent.kind: _compute_final_tree_durations,
        FinalPolicyEvent.kind: _compute_final_policy_durations,
    },
    create_panels=_create_panels,
    build_state_fields=_build_state_fields,
    build_step_fields=build_step_fields,
    build_point_fields=_build_leaf_fields,
    create_world_widget=create_cat_widget,
    actions=(
        Action(
            "previous_split",
            "N",
            "Previous split or merge",
            "Tree",
            _make_jump_command(-1, FramePhase.APPLIED),
            "split",
        ),
        Action(
            "next_split",
            "n",
            "Next split or merge",
            "Tree",
            _make_jump_command(1, FramePhase.APPLIED),
            "split",
        ),
        Action(
            "previous_round",
            "R",
            "Previous round",
            "Tree",
            _make_jump_command(-1, FramePhase.ROUND_START),
            "round",
        ),
        Action(
            "next_round",
            "r",
            "Next round",
            "Tree",
            _make_jump_command(1, FramePhase.ROUND_START),
            "round",
        ),
        make_edit_action(lambda screen: open_tree_editor(screen), "tree"),
        Action(
            "guess",
            "C",
            "Guess the next cut",
            "Tree",
            lambda screen: open_guess_screen(screen),
        ),
        Action(
            "compare",
            "b",
            "Compare two slices",
            "Tree",
            _toggle_slice_comparison,
            "compare",
            has_multiple_slices,
        ),
    ),
)
