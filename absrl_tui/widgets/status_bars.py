"""The rows above and below the panels: the header with its stages, the caption and the timeline."""

import math

from absrl.evaluation.criteria import MAX_STEP_RATIO
from absrl.methods import format_method_label
from absrl.record.events import EvaluationEvent
from absrl_tui.playback.run_snapshot import RunSnapshot
from absrl_tui.playback.schedule import has_mixed_presets
from absrl_tui.rendering.cell_buffer import (
    BOLD,
    FOREGROUND,
    GLYPH,
    CellBuffer,
    Rect,
    Span,
    measure_width,
)
from absrl_tui.rendering.text import format_compact
from absrl_tui.view_state.state import ViewState

MIN_TITLE_WIDTH = 16
MIN_WORLD_NAME_WIDTH = 8
TITLE_DETAIL_PADDING = 6
"""The columns that a detail's separator and the title's margins need."""
PLAYBACK_STATUS_WIDTH = 16
NARROW_COUNTERS_WIDTH, MEDIUM_COUNTERS_WIDTH, WIDE_COUNTERS_WIDTH = 12, 36, 54
MEDIUM_SCREEN_WIDTH, WIDE_SCREEN_WIDTH = 72, 120
STAGE_ACTIVITIES = {
    "explore": "exploring",
    "embed": "embedding the states",
    "cluster": "forming abstract states",
    "solve": "solving its AMDP",
    "learn": "learning",
}
ROUNDING_TOLERANCE = 1e-9  # In columns; far above the float error of a sum of durations.


def render_header(buffer: CellBuffer, view_state: ViewState) -> dict[str, Rect]:
    """Render the title and the stages of the run that has the most. Return each stage's bounds."""
    theme = view_state.theme
    snapshot = max(view_state.snapshots, key=_count_stages)
    stages, current_index = _list_stages(view_state, snapshot)
    span_groups = []
    for index, stage in enumerate(stages):
        if index == current_index:
            span_groups.append([Span(f"▶ {stage}", theme.accent, BOLD), Span("  ", 0)])
        else:
            icon = Span("✓ ", theme.success) if index < current_index else Span("· ", theme.faint)
            span_groups.append([icon, Span(f"{stage}  ", theme.muted)])

    header = snapshot.reader.header
    method_label = format_method_label(header.method, header.preset)
    label_width = 0 if view_state.is_race else len(f" · {method_label}")
    min_title_width = max(MIN_TITLE_WIDTH, MIN_WORLD_NAME_WIDTH + label_width + 2)
    if sum(map(measure_width, span_groups)) > buffer.width - min_title_width:
        current_only = slice(current_index, current_index + 1)
        stages, span_groups = stages[current_only], span_groups[current_only]

    x = stages_x = max(buffer.width - sum(map(measure_width, span_groups)) + 1, 0)
    stage_rects = {}
    for stage, (first_span, last_span) in zip(stages, span_groups, strict=True):
        stage_rects[stage] = Rect(x, 0, measure_width([first_span, last_span]), buffer.height)
        x = buffer.write_spans(x, 0, first_span, last_span._replace(text=last_span.text[:-1])) + 1
    title = _build_title(view_state, snapshot, method_label, label_width, stages_x)
    buffer.get_region(0, 0, stages_x - 1, 1).write_spans(1, 0, *title)
    return stage_rects


def _count_stages(snapshot: RunSnapshot) -> int:
    return len(snapshot.reader.header.stages)


def _list_stages(view_state: ViewState, snapshot: RunSnapshot) -> tuple[list[str], int]:
    """Return a run's stage names and the index of the current stage.

    The index is the stage count if all runs are done, and -1 if the current stage belongs to
    another run. A live run gets an extra stage while it loads or compiles.
    """
    stages = list(snapshot.reader.header.stages)
    candidates = (snapshot, *view_state.snapshots)
    current_stage = next((other.stage for other in candidates if other.stage != "done"), "done")
    if current_stage in stages:
        current_index = stages.index(current_stage)
    else:
        current_index = len(stages) if current_stage == "done" else -1
    if snapshot.is_compiling or current_stage == "load":
        current_index = max(current_index, 0)
        if snapshot.run.is_live:
            stages.insert(current_index, "compile" if snapshot.is_compiling else "load")
    return stages, current_index


def _build_title(
    view_state: ViewState,
    snapshot: RunSnapshot,
    method_label: str,
    label_width: int,
    max_width: int,
) -> list[Span]:
    """Build the world name and the details that fit, reserving `label_width` for the method."""
    theme = view_state.theme
    world_names = {other.world_spec.name for other in view_state.snapshots}
    name = snapshot.world_spec.name if len(world_names) == 1 else f"{len(world_names)} worlds"
    name_width = max_width - 3 - label_width
    if len(name) > name_width >= MIN_WORLD_NAME_WIDTH:
        name = name[: name_width - 1] + "…"
    spans = [Span(name, theme.foreground, BOLD)]

    def can_append(detail: str) -> bool:
        return measure_width(spans) + len(detail) + TITLE_DETAIL_PADDING <= max_width

    if view_state.is_race:
        details = [f"{len(view_state.snapshots)} runs"]
    else:
        run_label = view_state.format_run_label(snapshot)
        label = run_label if can_append(run_label) else method_label
        details = [label, f"seed {snapshot.reader.header.seed}"]
    for detail in details:
        if can_append(detail):
            spans.append(Span(f" · {detail}", theme.muted))
    return spans


def build_error_caption(view_state: ViewState) -> Span | None:
    """Return the error message of the first run that is corrupt or incomplete, if any."""
    for snapshot in view_state.snapshots:
        if message := snapshot.reader.error_message:
            text = (
                f"{view_state.format_run_label(snapshot)}: {message}"
                if view_state.is_race
                else message
            )
            return Span(text, view_state.theme.error, BOLD)
    return None


def build_caption(view_state: ViewState) -> Span:
    """Build the caption: the task, a loading notice, an overlay's description or the progress."""
    theme, snapshot = view_state.theme, view_state.focused_snapshot
    is_compiling = any(other.is_compiling for other in view_state.snapshots)
    is_intro = view_state.player.is_at_start and view_state.overlay_name is None
    if is_intro and (task_description := snapshot.world_spec.description):
        notice = " Compiling the kernels, which happens once." if is_compiling else ""
        return Span(task_description + notice, theme.foreground)
    if is_compiling:
        return Span(
            "Compiling the kernels. This happens once; later runs start at once.", theme.accent
        )
    if snapshot.stage == "load" and snapshot.run.is_live:
        return Span("Loading the learner and solving the world exactly, for scoring.", theme.muted)
    if overlay := view_state.get_selected_overlay(snapshot):
        return Span(overlay.description, theme.foreground)
    if has_mixed_presets(view_state.player.runs):
        return Span(_format_mixed_race(view_state), theme.foreground)
    if view_state.is_race and (results := _format_race_results(view_state)):
        return Span(results, theme.foreground)
    presenter = view_state.get_presenter(snapshot)
    has_finished = snapshot.is_at_last_position and snapshot.stage == "done"
    closing_summary = presenter.format_closing_summary(snapshot) if has_finished else ""
    return Span(f"{presenter.format_caption(snapshot)} {closing_summary}".strip(), theme.foreground)


def _format_mixed_race(view_state: ViewState) -> str:
    """Format each run's status, since their step counts can differ by orders of magnitude."""
    return " ".join(
        f"{view_state.format_run_label(snapshot)} {_format_status(snapshot)}."
        for snapshot in view_state.snapshots
    )


def _format_status(snapshot: RunSnapshot) -> str:
    """Format a run's progress as a predicate that follows the run's label."""
    summary = snapshot.reader.summary
    if snapshot.solved_step is not None:
        status = f"solved it in {format_compact(snapshot.solved_step)} steps"
        exploration_step_count = snapshot.run.exploration_counts[1]
        if 0 < exploration_step_count <= snapshot.solved_step:
            status += f" ({format_compact(exploration_step_count)} exploring)"
        return status
    if snapshot.stage == "done" and summary is not None:
        result = "has not solved it"
        if summary.solved is None:
            result = f"has a return of {format_compact(summary.greedy_return or 0)}"
        return f"{result} after {format_compact(summary.steps_total)} steps"
    if snapshot.stage == "learn" and not snapshot.is_exploration_episode:
        return f"is learning, in episode {snapshot.phase_episode_number:,}"
    return f"is {STAGE_ACTIVITIES.get(snapshot.stage, 'running')}"


def _format_race_results(view_state: ViewState) -> str:
    """Format the results up to the playhead, best first. Return "" if no run has one yet."""
    solved_runs, unsolved_entries, returns = [], [], []
    for snapshot in view_state.snapshots:
        summary, label = snapshot.reader.summary, view_state.format_run_label(snapshot)
        if summary and summary.judged_by == "earlier":
            label += ", earlier rule"
        if snapshot.solved_step is not None:
            solved_runs.append((snapshot.solved_step, label))
        elif summary and snapshot.stage == "done" and summary.solved is None:
            returns.append((summary.greedy_return or 0, label))
        elif summary and snapshot.stage == "done":
            unsolved_entries.append(f"unsolved ({label})")
    solved_entries = [f"{format_compact(step)} ({label})" for step, label in sorted(solved_runs)]
    return_entries = [
        f"{format_compact(value)} ({label})" for value, label in sorted(returns, reverse=True)
    ]
    sections = {"Steps to solve": solved_entries + unsolved_entries, "Return": return_entries}
    return ". ".join(
        f"{name}: {' · '.join(entries)}" for name, entries in sections.items() if entries
    )


def compute_timeline_column(fraction: float, column_count: int) -> int:
    """Round `fraction` to a column. A tie rounds up, whatever its floating-point error."""
    return math.floor(fraction * (column_count - 1) + 0.5 + ROUNDING_TOLERANCE)


def render_timeline(buffer: CellBuffer, view_state: ViewState) -> Rect:
    """Render the playback status, the progress bar and the counters. Return the bar's bounds."""
    theme, player = view_state.theme, view_state.player
    buffer.write_spans(1, 0, _build_playback_status(view_state))
    # The counters get a fixed width, so that the bar's length does not depend on their values.
    if buffer.width >= WIDE_SCREEN_WIDTH:
        counters_width = WIDE_COUNTERS_WIDTH
    elif buffer.width >= MEDIUM_SCREEN_WIDTH:
        counters_width = MEDIUM_COUNTERS_WIDTH
    else:
        counters_width = NARROW_COUNTERS_WIDTH
    counters = _build_counters(view_state, counters_width)
    bar_width = max(buffer.width - PLAYBACK_STATUS_WIDTH - counters_width - 1, 0)
    bar = Rect(PLAYBACK_STATUS_WIDTH, 0, bar_width, 1)
    counters_region = buffer.get_region(bar.x + bar.width, 0, counters_width + 1, 1)
    counters_region.write_right_aligned(0, *counters, margin=1)
    if bar.width > 1:
        cells = buffer.get_region(*bar).cells[0]
        playhead_x = compute_timeline_column(player.progress, bar.width)
        cells[:, GLYPH], cells[:, FOREGROUND] = ord("─"), theme.faint
        cells[:playhead_x, GLYPH], cells[:playhead_x, FOREGROUND] = ord("━"), theme.accent
        for stage_start in player.find_stage_starts().values():
            if tick_x := compute_timeline_column(player.get_progress(stage_start), bar.width):
                cells[tick_x, GLYPH] = ord("╸" if tick_x < playhead_x else "╴")
        if player.is_live:
            cells[-1, GLYPH], cells[-1, FOREGROUND] = ord("»"), theme.success
        cells[playhead_x, GLYPH], cells[playhead_x, FOREGROUND] = ord("●"), theme.foreground
    return bar


def _build_playback_status(view_state: ViewState) -> Span:
    """Build the indicator of whether playback has ended, is paused or is live, or of its speed."""
    theme, player = view_state.theme, view_state.player
    if player.has_ended:
        return Span("■ end", theme.muted, BOLD)
    if not player.is_playing:
        return Span("‖ paused", theme.flag if theme.is_dark else theme.error, BOLD)
    if player.is_at_last_position:
        return Span("▶ live", theme.success, BOLD)
    if player.speed == math.inf:
        return Span("▶ flat out", theme.accent)
    is_on_keyframe = any(
        snapshot.keyframe and not snapshot.is_at_last_position for snapshot in view_state.snapshots
    )
    if player.speed is None and (is_on_keyframe or player.is_at_start):
        return Span("▶ playing", theme.muted)
    speed = format_compact(float(f"{player.effective_speed:.2g}"))
    return Span(f"▶ {speed} steps/s", theme.muted if player.speed is None else theme.accent)


def _build_counters(view_state: ViewState, width: int) -> list[Span]:
    """Build the step count, and the episode number and step ratio if `width` allows."""
    theme, snapshot, step = (
        view_state.theme,
        view_state.focused_snapshot,
        view_state.player.playhead.step,
    )
    if width == NARROW_COUNTERS_WIDTH:
        return [Span(format_compact(step), theme.foreground)]
    spans = [
        Span(
            format_compact(step) if view_state.is_fast_playback else f"{step:,}", theme.foreground
        ),
        Span(" step" if step == 1 else " steps", theme.muted),
    ]
    # Algorithm 1, the SARSA explorer, counts its trajectories as episodes.
    is_walk = (
        snapshot.is_exploration_episode
        and snapshot.reader.header.settings.get("explorer") != "sarsa"
    )
    episode_spans = [
        Span("walk " if is_walk else "episode ", theme.muted),
        Span(f"{snapshot.phase_episode_number:,}  ", theme.foreground),
    ]
    has_detail = width == WIDE_COUNTERS_WIDTH and len(snapshot.training_episodes["steps"])
    if has_detail and (exploration_step_count := snapshot.exploration_step_count) > 0:
        spans.append(Span(f" ({format_compact(exploration_step_count)} exploring)", theme.muted))
    ratio = _compute_step_ratio(snapshot)
    if ratio and (evaluation := snapshot.read_latest_event(EvaluationEvent)):
        meets_criterion = ratio <= MAX_STEP_RATIO if evaluation.good is None else evaluation.good
        color = theme.success if meets_criterion else theme.foreground
        spans.append(Span(f"  {ratio:.2f}× opt", color))
    return episode_spans + spans if measure_width(episode_spans + spans) < width else spans


def _compute_step_ratio(snapshot: RunSnapshot) -> float | None:
    """Return greedy steps divided by optimal steps, or None if the greedy policy fails the task."""
    evaluation = snapshot.read_latest_event(EvaluationEvent)
    optimal_steps = snapshot.get_optimal_metric("steps")
    greedy_steps = evaluation.greedy_steps if evaluation else None
    return greedy_steps / optimal_steps if greedy_steps and optimal_steps else None
