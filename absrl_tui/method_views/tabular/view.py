"""The default view, for a method without an abstraction. The other views build on it."""

from absrl.methods import METHODS
from absrl.record.events import FinalPolicyEvent, VideoEvent
from absrl.record.format import EventHeader
from absrl.record.reader import RunReader
from absrl.record.summary_formatting import format_comparison, format_outcome
from absrl_tui.method_views.base import MethodView
from absrl_tui.method_views.tabular import inspector_fields
from absrl_tui.method_views.tabular.overlays import EXACT, LEARNED, MAZE, ROUTE, ROUTE_FRAME_COUNT
from absrl_tui.method_views.tabular.result_panel import ResultPanel
from absrl_tui.playback.playback_run import FrameDurationFunction
from absrl_tui.playback.run_snapshot import RunSnapshot
from absrl_tui.view_state.method_presenter import InspectorField, Overlay
from absrl_tui.widgets import charts
from absrl_tui.widgets.inspector import Inspector
from absrl_tui.widgets.panel import Panel

ROUTE_SECONDS = 4.0
EARLY_EPISODE_COUNT = 4
# The captions before and after EARLY_EPISODE_COUNT episodes have finished.
CAPTIONS_BY_METHOD = {
    "q": (
        "Each step moves a value toward its reward plus the next state's value.",
        "Values spread back, episode by episode. Pause, and . shows one update.",
    ),
    "sweeping": (
        "It remembers what each move did, and hopes for the best from untried ones.",
        "Between steps, it passes each change of value back through remembered moves.",
    ),
}


def _compute_final_policy_durations(reader: RunReader, event_header: EventHeader) -> list[float]:
    """Compute the seconds for each frame of the final route or video.

    Without either, use one frame of zero duration.
    """
    event = reader.read_event(FinalPolicyEvent, event_header)
    has_route = event is not None and event.route is not None
    is_animated = has_route or reader.find_latest_header(VideoEvent) is not None
    return [ROUTE_SECONDS / ROUTE_FRAME_COUNT] * ROUTE_FRAME_COUNT if is_animated else [0.0]


FINAL_POLICY_DURATIONS: dict[str, FrameDurationFunction] = {
    FinalPolicyEvent.kind: _compute_final_policy_durations
}


def format_closing_caption(snapshot: RunSnapshot) -> str:
    """Format the caption of a finished run from its summary."""
    summary = snapshot.reader.summary
    if summary is None:
        return "Learning is over."
    return (
        format_comparison(summary)
        if summary.solved
        else f"{format_outcome(summary)} {format_comparison(summary)}"
    )


def create_learning_panels() -> list[Panel]:
    """Create the result panel, the episode charts and the inspector, from top to bottom."""
    return [
        ResultPanel(),
        charts.create_steps_chart(),
        charts.create_return_chart(),
        charts.create_flags_chart(),
        charts.create_success_chart(lambda snapshot: not charts.count_flags(snapshot)),
        Inspector(),
    ]


def _select_overlay(snapshot: RunSnapshot) -> Overlay:
    """Select the default overlay: the final route once it exists, else the learned policy."""
    return ROUTE if snapshot.run.slices and ROUTE.build_layer(snapshot) else LEARNED


def _format_caption(snapshot: RunSnapshot) -> str:
    """Format the caption for the playhead's position."""
    if snapshot.stage == "done":
        return format_closing_caption(snapshot)
    method = snapshot.reader.header.method
    if snapshot.solved_step is not None:
        return f"Solved at step {snapshot.solved_step:,}. Learning goes on until it settles."
    if method in CAPTIONS_BY_METHOD and (episode_count := len(snapshot.training_episodes["steps"])):
        return CAPTIONS_BY_METHOD[method][episode_count >= EARLY_EPISODE_COUNT]
    if method in METHODS:
        description = METHODS[method].about
        return f"{description[:1].upper()}{description[1:]}."
    return f"{method} is learning. Its greedy policy is scored as it goes."


def _build_state_fields(snapshot: RunSnapshot, state: int) -> list[InspectorField]:
    """Build the inspector fields with the learned and the exact values of `state`."""
    learned_fields = inspector_fields.build_learned_fields(snapshot, state)
    return learned_fields + inspector_fields.build_exact_fields(snapshot, state)


TABULAR_VIEW = MethodView(
    overlays=(LEARNED, EXACT, ROUTE, MAZE),
    select_overlay=_select_overlay,
    format_caption=_format_caption,
    frame_durations=FINAL_POLICY_DURATIONS,
    create_panels=create_learning_panels,
    build_state_fields=_build_state_fields,
    build_step_fields=inspector_fields.build_step_fields,
)
