"""An overlay for each stage, from exploration visits to the values of the abstract MDP."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from absrl.abstractions.layer import StatePath
from absrl.abstractions.region_colors import REGION_COLOR_COUNT, assign_region_colors
from absrl.record.events import PartitionEvent
from absrl.record.format import EventHeader
from absrl.topology.events import EmbeddingEvent, SolvedAmdpEvent, VisitsEvent
from absrl_tui.method_views.topology.amdp_graph import (
    get_amdp_graph,
    get_region_labels,
    pad_to_state_count,
)
from absrl_tui.method_views.topology.graph_rendering import render_graph
from absrl_tui.playback.playback_run import PlaybackRun
from absrl_tui.playback.run_snapshot import RunSnapshot
from absrl_tui.rendering.layer import Layer
from absrl_tui.rendering.ticks import round_up_axis_limit
from absrl_tui.view_state.method_presenter import Overlay

# The visit color scale ends at this multiple of the mean visit count, or at MIN_VISIT_LIMIT.
VISIT_LIMIT_FACTOR = 3
MIN_VISIT_LIMIT = 10
PARTITION_OPACITY = 0.45


def count_exploration_visits(snapshot: RunSnapshot) -> NDArray[Any]:
    """Count each state's exploration visits: the latest Visits event plus the steps since then."""
    run, event_header = snapshot.run, snapshot.find_latest_header(VisitsEvent)
    last_step = min(
        [snapshot.step, *(start.step for name, start in run.stages if name != "explore")]
    )

    def count_visits() -> NDArray[Any]:
        # The record has no readable world specification.
        if not run.state_count:
            return np.zeros(0, np.int64)
        event = snapshot.read_latest_event(VisitsEvent)
        visited_states = run.read_visited_states(
            event_header.step if event_header and event else 0, last_step
        )
        counts = np.bincount(visited_states, minlength=run.state_count)
        return counts if event is None else counts + pad_to_state_count(run, event.visits, 0)

    return run.get_or_compute(
        "visits", (last_step, event_header and event_header.index, run.state_count), count_visits
    )


def build_visit_layer(snapshot: RunSnapshot) -> Layer | None:
    """Build a heat map of exploration visits.

    It marks the unvisited states that TOPOLOGY+'s factored model predicts from other subspaces.
    """
    counts = count_exploration_visits(snapshot)
    event = snapshot.read_latest_event(VisitsEvent)

    def build_layer() -> Layer:
        mean_count = counts.sum() / max(np.count_nonzero(counts), 1)
        limits = (1, max(round_up_axis_limit(VISIT_LIMIT_FACTOR * mean_count), MIN_VISIT_LIMIT))
        values = np.where(counts > 0, counts, np.nan)
        layer = Layer(
            values, colormap="heat", value_limits=limits, log_scale=True, show_values=False
        )
        if event is None or event.guessed is None or not event.guessed.any():
            return layer
        is_predicted = pad_to_state_count(snapshot.run, event.guessed, False)
        return replace(layer, warning_mask=is_predicted, legend_entries=(("flag", "guessed"),))

    version = int(counts.sum()), len(counts), snapshot.count_events(VisitsEvent)
    return snapshot.run.get_or_compute("visit layer", version, build_layer)


def get_optimal_route(snapshot: RunSnapshot) -> NDArray[Any]:
    """Return the states of an optimal route, or an empty array if none is known."""
    return snapshot.run.paths.get("optimal", np.zeros(0, int))


def get_start_state(snapshot: RunSnapshot) -> int | None:
    """Return the first state of the optimal route, or None if no route is known."""
    return next(iter(get_optimal_route(snapshot)[:1].tolist()), None)


def build_embedding_layer(snapshot: RunSnapshot) -> Layer | None:
    """Build a layer that shows each state's latest embedding vector as an RGB color."""
    if (event := snapshot.read_latest_event(EmbeddingEvent)) is None:
        return None
    legend_entries = (("", "near is alike; alike may be far"),)
    return Layer(
        rgb_colors=pad_to_state_count(snapshot.run, event.colour, 0),
        legend_entries=legend_entries,
        focus_state=get_start_state(snapshot),
    )


def count_regions(snapshot: RunSnapshot) -> int:
    """Count the regions of the latest partition, or return 0 if there is none."""
    labels = get_region_labels(snapshot)
    return 0 if labels is None else int(labels.max(initial=-1)) + 1


def _compute_region_colors(
    run: PlaybackRun, event_headers: list[EventHeader]
) -> NDArray[np.int8] | None:
    """Compute each state's color in the last of the partitions in `event_headers`.

    Regions keep the colors that they had in a preceding partition where possible.
    """
    if (
        not event_headers
        or (event := run.reader.read_event(PartitionEvent, event_headers[-1])) is None
    ):
        return None
    labels = pad_to_state_count(run, event.abstract_state, -1)
    # Without a grid, regions have no neighbors whose colors they must avoid.
    if (slices := run.slices) is None:
        return np.fmod(labels, REGION_COLOR_COUNT).astype(np.int8)

    def assign_colors() -> NDArray[np.int8]:
        # Later partitions only repair the second one, which repairs the first.
        return assign_region_colors(
            slices, labels, _compute_region_colors(run, event_headers[:-1][:2])
        )

    return run.get_or_compute(
        ("region colours", min(len(event_headers), 3)), len(event_headers), assign_colors
    )


def build_partition_layer(snapshot: RunSnapshot) -> Layer | None:
    """Build a layer that colors each state by its region in the latest partition."""
    event_headers = snapshot.reader.get_event_headers(PartitionEvent)[
        : snapshot.count_events(PartitionEvent)
    ]
    if (colors := _compute_region_colors(snapshot.run, event_headers)) is None:
        return None
    legend_entries = (("", f"{count_regions(snapshot):,} regions"),)
    return Layer(
        categories=colors,
        regions=get_region_labels(snapshot),
        legend_entries=legend_entries,
        focus_state=get_start_state(snapshot),
    )


def build_amdp_value_layer(snapshot: RunSnapshot) -> Layer | None:
    """Build a layer with the value of each state's region in the current sweep."""
    if (graph := get_amdp_graph(snapshot)) is None:
        return None
    frame_index = snapshot.get_frame_index(SolvedAmdpEvent)

    def build_layer() -> Layer:
        # Focus on the frontier region as values propagate from the goal to the start.
        frontier_states = np.flatnonzero(graph.regions == graph.find_frontier_region(frame_index))[
            : int(frame_index > 0)
        ]
        focus_state = int(frontier_states[0]) if len(frontier_states) else get_start_state(snapshot)
        return Layer(
            graph.get_state_values(frame_index), regions=graph.regions, focus_state=focus_state
        )

    return snapshot.run.get_or_compute("amdp value", (graph, frame_index), build_layer)


def build_amdp_graph_layer(
    snapshot: RunSnapshot, selected_region: int | None = None
) -> Layer | None:
    """Build the AMDP value layer with the graph drawn over it.

    `selected_region` is highlighted. During value iteration it defaults to the frontier region.
    """
    graph = get_amdp_graph(snapshot)
    layer = build_amdp_value_layer(snapshot)
    slices = snapshot.run.slices
    if graph is None or layer is None or slices is None:
        return layer
    frame_index = snapshot.get_frame_index(SolvedAmdpEvent)
    if selected_region is None and frame_index > 0 and graph.has_backups:
        selected_region = graph.find_frontier_region(frame_index)
    render_decorations = partial(render_graph, graph, frame_index, selected_region, slices)
    if frame_index == 0 and (
        partition_layer := build_partition_layer(snapshot)
    ):  # There are no values yet.
        return replace(
            partition_layer, opacity=PARTITION_OPACITY, render_decorations=render_decorations
        )
    return replace(
        layer,
        render_decorations=render_decorations,
        show_values=False,
        legend_entries=(("", "→ best edge"),),
    )


def build_amdp_route_layer(snapshot: RunSnapshot) -> Layer | None:
    """Build a layer that numbers the regions on the AMDP's route, under the optimal route."""
    if (graph := get_amdp_graph(snapshot)) is None or snapshot.run.slices is None:
        return None

    def build_layer() -> Layer:
        route_positions = np.full(graph.region_count + 1, np.nan)
        route_positions[graph.route] = np.arange(1, len(graph.route) + 1)
        return Layer(
            route_positions[graph.regions],
            regions=graph.regions,
            paths=(StatePath(get_optimal_route(snapshot), "route", includes_other_slices=False),),
            legend_entries=(("route", "optimal"),)
            if len(graph.route)
            else (("", "the AMDP has no route"),),
            focus_state=get_start_state(snapshot),
        )

    return snapshot.run.get_or_compute("amdp route", graph, build_layer)


VISITS = Overlay(
    "Visits",
    build_visit_layer,
    "How often exploration entered each state. Bare floor was never seen.",
)
EMBEDDING = Overlay(
    "Embedding",
    build_embedding_layer,
    "Each vector as a colour. Near states look alike, and by chance some far ones.",
)
PARTITION = Overlay(
    "Partition", build_partition_layer, "Each patch is one region: one abstract state."
)
AMDP_VALUE = Overlay(
    "AMDP value",
    build_amdp_value_layer,
    "The value of each region. Climbing it is what shaping pays for.",
)
AMDP_GRAPH = Overlay(
    "AMDP graph",
    build_amdp_graph_layer,
    "The abstract MDP: regions, their edges, and the best way on from each.",
)
AMDP_ROUTE = Overlay(
    "AMDP route",
    build_amdp_route_layer,
    "The regions that the AMDP plans to cross, in order, under the optimal route.",
)
