"""Overlays that need no abstraction: the maze, learned and exact values, and the final route."""

import bisect
from typing import Any

import numpy as np
from numpy.typing import NDArray

from absrl.abstractions.layer import StatePath
from absrl.abstractions.state_values import compute_unshaped_values
from absrl.record.events import FinalPolicyEvent, GreedyActionsEvent, PartitionEvent, QValuesEvent
from absrl.record.format import EventHeader
from absrl.record.reader import RunReader
from absrl.record.schema import Event
from absrl.topology.events import SolvedAmdpEvent
from absrl_tui.playback.run_snapshot import RunSnapshot
from absrl_tui.rendering.glyphs import encode_action_glyphs, encode_greedy_glyphs
from absrl_tui.rendering.layer import Layer
from absrl_tui.rendering.ticks import round_up_axis_limit
from absrl_tui.view_state.method_presenter import Overlay

POLICY_OPACITY = 0.4
ROUTE_FRAME_COUNT = 40


def compute_state_potentials(
    snapshot: RunSnapshot, as_of: EventHeader | None = None
) -> NDArray[Any] | None:
    """Compute the shaping potential of each state, or return None if the run has no AMDP.

    The potentials are those in effect at the event `as_of`, or by default at the playhead.
    """
    reader = snapshot.reader
    amdp_header = (
        snapshot.find_latest_header(SolvedAmdpEvent)
        if as_of is None
        else _find_preceding_header(reader, SolvedAmdpEvent, as_of)
    )
    # In format 1, a final partition added the states that exploration had missed.
    is_format_1 = reader.header.format == 1
    partition_header = (
        reader.find_latest_header(PartitionEvent)
        if is_format_1
        else _find_preceding_header(reader, PartitionEvent, amdp_header)
    )
    if amdp_header is None or partition_header is None:
        return None

    def compute_potentials() -> NDArray[Any] | None:
        amdp = reader.read_event(SolvedAmdpEvent, amdp_header)
        partition = reader.read_event(PartitionEvent, partition_header)
        if amdp is None or partition is None:
            return None
        regions = np.full(snapshot.run.state_count, -1)
        regions[: len(partition.abstract_state)] = partition.abstract_state
        return amdp.potential[regions]

    version = (amdp_header.index, partition_header.index, snapshot.run.state_count)
    return snapshot.run.get_or_compute(("potential", as_of is None), version, compute_potentials)


def _find_preceding_header(
    reader: RunReader, kind: type[Event], reference: EventHeader | None
) -> EventHeader | None:
    """Find the last event of `kind` that was recorded no later than `reference`."""
    event_headers = reader.get_event_headers(kind)
    preceding_count = (
        bisect.bisect(event_headers, reference.index, key=lambda event_header: event_header.index)
        if reference
        else 0
    )
    return event_headers[preceding_count - 1] if preceding_count else None


def build_learned_layer(snapshot: RunSnapshot) -> Layer | None:
    """Build a layer of unshaped state values and greedy actions.

    Until Q-values are recorded, the layer shows the greedy policy alone, or else visit counts.
    """
    event_header = snapshot.find_latest_header(QValuesEvent)
    event = snapshot.read_latest_event(QValuesEvent)
    if event_header is None or event is None:
        return _build_policy_layer(snapshot) or (
            _build_visit_layer(snapshot) if snapshot.stage == "learn" else None
        )

    def build_layer() -> Layer:
        state_count = snapshot.run.state_count
        values, _ = compute_unshaped_values(
            state_count, event.state, event.q, compute_state_potentials(snapshot, event_header)
        )
        glyphs = np.zeros(state_count, np.int32)
        glyphs[event.state] = encode_greedy_glyphs(snapshot.world_spec, event.q)
        return Layer(values, glyphs=glyphs)

    return snapshot.run.get_or_compute("learned", event_header.index, build_layer)


def _build_policy_layer(snapshot: RunSnapshot) -> Layer | None:
    """Build a layer of greedy actions, for a learner that records no Q-values."""
    event_header = snapshot.find_latest_header(GreedyActionsEvent)
    event = snapshot.read_latest_event(GreedyActionsEvent)
    if event_header is None or event is None:
        return None
    actions = event.policy
    return snapshot.run.get_or_compute(
        "policy",
        event_header.index,
        lambda: Layer(
            categories=actions,
            opacity=POLICY_OPACITY,
            glyphs=encode_action_glyphs(snapshot.world_spec, actions),
        ),
    )


def _build_visit_layer(snapshot: RunSnapshot) -> Layer:
    """Build a heat map of the state visits since the end of the exploration stage."""
    visited_states = snapshot.run.read_visited_states(
        snapshot.run.exploration_counts[1], snapshot.step
    )
    if not len(visited_states) or not snapshot.run.state_count:
        return Layer()
    visit_counts = np.bincount(visited_states, minlength=snapshot.run.state_count)
    return Layer(
        np.where(visit_counts > 0, visit_counts, np.nan),
        colormap="heat",
        value_limits=(1, round_up_axis_limit(int(visit_counts.max()) + 1)),
        log_scale=True,
        legend_entries=(("", "visits"),),
    )


def build_exact_layer(snapshot: RunSnapshot) -> Layer | None:
    """Build a layer of optimal values and actions, if the world was solved exactly."""
    if (solution := snapshot.run.exact_solution) is None or (policy := solution.policy) is None:
        return None

    def build_layer() -> Layer:
        values = np.where(policy < 0, np.nan, solution.value)
        return Layer(values, glyphs=encode_action_glyphs(snapshot.world_spec, policy))

    return snapshot.run.get_or_compute("exact", None, build_layer)


def build_final_route_layer(snapshot: RunSnapshot) -> Layer | None:
    """Build a layer with the final greedy route over an optimal one.

    While the final policy event is playing, the greedy route grows with each frame.
    """
    if (
        not snapshot.count_events(FinalPolicyEvent)
        or (route := snapshot.run.paths.get("learned")) is None
    ):
        return None
    frame_index = snapshot.get_frame_index(FinalPolicyEvent)
    visible_route = (
        route
        if frame_index < 0
        else route[: max(len(route) * (frame_index + 1) // ROUTE_FRAME_COUNT, 1)]
    )
    optimal_route = snapshot.run.paths.get("optimal", route[:0])
    return Layer(
        paths=(StatePath(optimal_route, "accent"), StatePath(visible_route, "agent")),
        legend_entries=(("agent", "learned"), ("accent", "optimal")),
        focus_state=int(route[0]),
    )


MAZE = Overlay("Maze", lambda snapshot: Layer(), "The world as it is, with nothing laid over it.")
LEARNED = Overlay(
    "Learned policy",
    build_learned_layer,
    "The greedy move and its learned value, wherever the agent has been.",
)
EXACT = Overlay(
    "Exact value",
    build_exact_layer,
    "The optimal values and moves, from the solver. The learner never sees them.",
)
ROUTE = Overlay(
    "Final route", build_final_route_layer, "The greedy route at the end, over an optimal one."
)
