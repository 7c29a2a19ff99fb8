"""The view of the reward shaping methods: the overlay and frame durations of each stage."""

from typing import override

import numpy as np

from absrl.abstractions.shaping import compute_shaping_reward
from absrl.abstractions.slices import Slice
from absrl.record.events import PartitionEvent
from absrl.record.format import EventHeader, RunHeader
from absrl.record.reader import RunReader
from absrl.topology.events import EmbeddingEvent, SolvedAmdpEvent, VisitsEvent
from absrl.worlds.base import TERMINATED
from absrl_tui.method_views.base import MethodView
from absrl_tui.method_views.editing.actions import make_edit_action
from absrl_tui.method_views.tabular import inspector_fields
from absrl_tui.method_views.tabular.overlays import (
    EXACT,
    LEARNED,
    MAZE,
    ROUTE,
    compute_state_potentials,
)
from absrl_tui.method_views.tabular.view import FINAL_POLICY_DURATIONS, create_learning_panels
from absrl_tui.method_views.topology import captions, overlays, published_stages
from absrl_tui.method_views.topology.amdp_graph import (
    TERMINAL_REGION,
    get_amdp_graph,
    get_region_labels,
)
from absrl_tui.method_views.topology.backup_panel import BackupPanel
from absrl_tui.method_views.topology.embedding_panel import EmbeddingPanel
from absrl_tui.method_views.topology.glossary import build_glossary
from absrl_tui.method_views.topology.overlays import (
    AMDP_GRAPH,
    AMDP_VALUE,
    EMBEDDING,
    PARTITION,
    VISITS,
)
from absrl_tui.method_views.topology.potential_diagnostics import ERROR, MISLEADING
from absrl_tui.method_views.topology.published_captions import BACKUP_FRAME
from absrl_tui.method_views.topology.stage_panels import CoverageChart, StageGuidePanel
from absrl_tui.playback.run_snapshot import RunSnapshot
from absrl_tui.rendering.layer import Layer
from absrl_tui.rendering.text import format_decimal, pluralize
from absrl_tui.view_state.method_presenter import InspectorField, Overlay
from absrl_tui.view_state.state import ViewState
from absrl_tui.widgets.maze_widget import MazeWidget
from absrl_tui.widgets.plane_widget import PlaneWidget
from absrl_tui.widgets.world_widget import WorldWidget
lazy from absrl_tui.method_views.topology.region_editor import open_region_editor

EMBED_SECONDS = 7.0
SOLVE_SECONDS = 10.0
READING_SECONDS = 4.0
TWO_ROW_READING_FACTOR = 1.5
MAX_SWEEP_SECONDS = 1.0
# The relative duration of a sweep that only refines values and reaches no new region.
CONVERGING_SWEEP_WEIGHT = 0.25
CONTINUED_SECONDS = 0.5
# Approximately the number of embedding events that a run records.
EMBEDDING_FRAME_COUNT = 14
MAX_LISTED_EDGE_COUNT = 3


def _get_caption_length(header: RunHeader) -> int:
    """Return the maximum caption length in characters: two rows for a published stage, else one."""
    return captions.MAX_LINE_WIDTH * (2 if published_stages.has_published_stage(header) else 1)


def _get_reading_seconds(reader: RunReader) -> float:
    """Return how long a caption is displayed. Published stages have captions of two rows."""
    return READING_SECONDS * (
        TWO_ROW_READING_FACTOR if published_stages.has_published_stage(reader.header) else 1
    )


def _compute_visits_durations(reader: RunReader, event_header: EventHeader) -> list[float]:
    """Compute the pause on the last Visits event, for predicted states or Algorithm 1's totals."""
    is_skipped = _is_repair_event(reader, event_header) or reader.header.started_from
    event = None if is_skipped else reader.read_event(VisitsEvent, event_header)
    if event and event.borrowed is not None and published_stages.uses_sarsa(reader.header):
        return [_get_reading_seconds(reader)]
    return [2 * READING_SECONDS] if event and event.borrowed else []


def _compute_embedding_durations(reader: RunReader, event_header: EventHeader) -> list[float]:
    """Compute the seconds for an embedding round. The first and last rounds stay longest."""
    if _is_repair_event(reader, event_header):
        return []
    event = reader.read_event(EmbeddingEvent, event_header)
    if event is None or event.round in (0, event.rounds):
        return [_get_reading_seconds(reader)]
    return [EMBED_SECONDS / min(event.rounds + 1, EMBEDDING_FRAME_COUNT)]


def _is_repair_event(reader: RunReader, event_header: EventHeader) -> bool:
    """Return whether an event follows the first solved AMDP, and so repairs it during learning."""
    return any(
        amdp_header.index < event_header.index
        for amdp_header in reader.get_event_headers(SolvedAmdpEvent)[:1]
    )


def _compute_partition_durations(reader: RunReader, event_header: EventHeader) -> list[float]:
    """Compute the seconds for a partition. Repairs and continued runs do not pause on it."""
    if _is_repair_event(reader, event_header):
        return []
    return [_get_reading_seconds(reader) * (not reader.header.started_from)]


def _compute_sweep_durations(reader: RunReader, event_header: EventHeader) -> list[float]:
    """Compute the seconds for each sweep. Sweeps that reach new regions stay longer."""
    if (
        _is_repair_event(reader, event_header)
        or (amdp := reader.read_event(SolvedAmdpEvent, event_header)) is None
    ):
        return []
    # The user of a continued run has already watched this stage.
    if reader.header.started_from:
        return [CONTINUED_SECONDS / len(amdp.values)] * len(amdp.values)
    reaches_new_regions = np.diff(np.isfinite(amdp.values).sum(axis=1), prepend=0) > 0
    weights = np.where(reaches_new_regions, 1.0, CONVERGING_SWEEP_WEIGHT)
    seconds = np.minimum(SOLVE_SECONDS * weights / weights.sum(), MAX_SWEEP_SECONDS)
    seconds[:1] = seconds[-1:] = _get_reading_seconds(reader)
    seconds[BACKUP_FRAME:][:1] = 2 * READING_SECONDS
    return seconds.tolist()


def _select_overlay(snapshot: RunSnapshot) -> Overlay:
    """Select the default overlay, which shows the output of the latest stage."""
    if snapshot.run.slices and ROUTE.build_layer(snapshot):
        return ROUTE
    if snapshot.stage in ("learn", "done") and not captions.is_early_learning(snapshot):
        return LEARNED
    if snapshot.count_events(SolvedAmdpEvent):
        return AMDP_GRAPH if snapshot.stage == "solve" else AMDP_VALUE
    if snapshot.count_events(PartitionEvent):
        return PARTITION
    if snapshot.count_events(EmbeddingEvent):
        return EMBEDDING
    return MAZE if published_stages.uses_map_explorer(snapshot.reader.header) else VISITS


class TopologyMazeWidget(MazeWidget):
    """A maze widget that highlights the AMDP region at the cursor and shows predicted slices."""

    @override
    def resolve_layer(self, view_state: ViewState) -> tuple[Overlay, Layer | None]:
        """Return the overlay and its layer, with the cursor's region selected in the AMDP graph."""
        snapshot = view_state.snapshots[self.run_index]
        (overlay, layer) = super().resolve_layer(view_state)
        state = None if view_state.cursor_cell is None else view_state.get_inspected_state(snapshot)
        if overlay is AMDP_GRAPH and state is not None and layer and layer.regions is not None:
            layer = overlays.build_amdp_graph_layer(snapshot, int(layer.regions[state]))
        return overlay, layer

    @override
    def get_tiled_slices(self, view_state: ViewState) -> list[Slice]:
        """Return every slice while a Visits event plays, so that predicted states are visible."""
        has_user_choice = (
            view_state.zoom
            or view_state.selected_slice is not None
            or view_state.cursor_cell
            or view_state.is_race
        )
        if (
            view_state.snapshots[self.run_index].get_frame_index(VisitsEvent) >= 0
            and not has_user_choice
        ):
            return self.get_slices(view_state).selectable_slices
        return super().get_tiled_slices(view_state)


def _create_world_widget(snapshot: RunSnapshot, run_index: int) -> WorldWidget:
    return PlaneWidget(run_index) if snapshot.run.slices is None else TopologyMazeWidget(run_index)


def _build_region_fields(snapshot: RunSnapshot, state: int) -> list[InspectorField]:
    """Build the inspector fields with the region of `state` and that region's best edges."""
    if (labels := get_region_labels(snapshot)) is None:
        return []
    if (region := int(labels[state])) < 0:
        return [("region", "none: not explored")]
    fields = [
        ("region", f"{region} ({pluralize(int(np.count_nonzero(labels == region)), 'state')})")
    ]
    if graph := get_amdp_graph(snapshot):
        targets = graph.rank_edge_targets(region)
        names = [
            "end" if target == TERMINAL_REGION else str(target)
            for target in targets[:MAX_LISTED_EDGE_COUNT]
        ]
        names += ["…"] * (len(targets) > len(names))
        fields.append(("edges to", ", ".join(names) or "nowhere"))
    return fields


def _build_state_fields(snapshot: RunSnapshot, state: int) -> list[InspectorField]:
    """Build the inspector fields of `state`: region, potential, values and visit counts."""
    fields = _build_region_fields(snapshot, state)
    if (potentials := compute_state_potentials(snapshot)) is not None:
        fields.append(("potential", format_decimal(potentials[state])))
    fields += inspector_fields.build_exact_fields(snapshot, state)
    learned_fields = inspector_fields.build_learned_fields(snapshot, state, "shaped Q")
    if published_stages.uses_map_explorer(snapshot.reader.header):
        return fields + learned_fields
    exploration_visits = f"{overlays.count_exploration_visits(snapshot)[state]:,}\xa0exploring"
    merged_fields = [
        (name, f"{exploration_visits}, {text}" if name == "visits" else text)
        for name, text in learned_fields
    ]
    return fields + (merged_fields or [("visits", exploration_visits)])


def _build_step_fields(snapshot: RunSnapshot) -> list[InspectorField]:
    """Build the inspector fields of the last step, including its shaping reward."""
    fields = inspector_fields.build_step_fields(snapshot)
    potentials = compute_state_potentials(snapshot)
    trajectory = snapshot.trajectory
    if potentials is not None and len(trajectory["state"]) > 1:
        potential, next_potential = potentials[trajectory["state"][-2:]].tolist()
        settings = snapshot.reader.header.settings
        # Only Q(λ) has `terminal_potential`. Format 1 runs have no other learner.
        pays_terminal = settings.get("terminal_potential") and settings.get("learner", "q") == "q"
        is_potential_zero = bool(trajectory["outcome"][-1] & TERMINATED) and not pays_terminal
        reward = compute_shaping_reward(
            settings["gamma"], potential, next_potential, is_potential_zero
        )
        fields.append(("shaping", format_decimal(reward, signed=True)))
    return fields


TOPOLOGY_VIEW = MethodView(
    overlays=(
        *(VISITS, EMBEDDING, PARTITION, AMDP_VALUE, AMDP_GRAPH, LEARNED),
        *(EXACT, ERROR, MISLEADING, overlays.AMDP_ROUTE, ROUTE, MAZE),
    ),
    select_overlay=_select_overlay,
    format_caption=captions.format_caption,
    format_closing_summary=captions.format_closing_summary,
    build_run_glossary=build_glossary,
    get_max_caption_length=_get_caption_length,
    create_world_widget=_create_world_widget,
    frame_durations=FINAL_POLICY_DURATIONS
    | {
        EmbeddingEvent.kind: _compute_embedding_durations,
        PartitionEvent.kind: _compute_partition_durations,
    }
    | {VisitsEvent.kind: _compute_visits_durations, SolvedAmdpEvent.kind: _compute_sweep_durations},
    create_panels=lambda: [
        StageGuidePanel(),
        CoverageChart(),
        EmbeddingPanel(),
        BackupPanel(),
        *create_learning_panels(),
    ],
    build_state_fields=_build_state_fields,
    build_step_fields=_build_step_fields,
    actions=(make_edit_action(lambda screen: open_region_editor(screen), "regions"),),
)
