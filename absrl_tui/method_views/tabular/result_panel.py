"""The side panel with the result of a run, or the ranking of a race."""

import math
from typing import override

from absrl.record.format import Summary
from absrl_tui.playback.run_snapshot import RunSnapshot
from absrl_tui.rendering.cell_buffer import BOLD, CellBuffer, Span
from absrl_tui.rendering.text import format_compact, format_decimal
from absrl_tui.view_state.method_presenter import InspectorField
from absrl_tui.view_state.state import ViewState
from absrl_tui.widgets.panel import Panel

MAX_SUMMARY_WIDTH = 44
MAX_RANKING_WIDTH = 56
MIN_WIDTH_FOR_RULE_NOTE = 44
BORDER_HEIGHT = 2
# Success rates from this value on would be displayed as 100%, and are omitted.
FULL_SUCCESS_RATE = 0.995
SHORT_LABELS = {"route / optimal": "route / opt", "exploring / all": "explore"}


class ResultPanel(Panel):
    """Shows a finished run's summary, or ranks the runs of a race once all have finished."""

    name = "verdict"
    drop_order = 1
    flex_grow = 0.0

    @override
    def get_min_height(self, view_state: ViewState) -> int:
        if view_state.is_race:
            return (_get_ranking_height(view_state)) * all(
                snapshot.stage == "done" for snapshot in view_state.snapshots
            )
        summary = view_state.focused_snapshot.reader.summary
        return (
            len(_build_summary_fields(summary)) + BORDER_HEIGHT
            if summary and view_state.focused_snapshot.stage == "done"
            else 0
        )

    @override
    def render(self, buffer: CellBuffer, view_state: ViewState) -> None:
        theme, summary = view_state.theme, view_state.focused_snapshot.reader.summary
        if summary is None or view_state.is_race:
            has_heading = buffer.height >= _get_ranking_height(view_state)
            note = Span(
                "" if has_heading else " · {}, {}".format(*_select_column_headings(view_state)),
                theme.muted,
            )
            _render_ranking(
                self.draw_border(buffer, view_state, "Result", note), view_state, has_heading
            )
            return
        status = {
            True: Span(" ✓ solved", theme.success, BOLD),
            False: Span(" ✗ not solved", theme.error, BOLD),
            None: Span(" · by return", theme.muted),
        }[summary.solved]
        content = self.draw_border(buffer, view_state, "Result", status)
        content = content.get_region(
            1, 0, min(content.width - 2, MAX_SUMMARY_WIDTH), content.height
        )
        for y, (label, value) in enumerate(_build_summary_fields(summary)):
            is_tight = len(label) + len(value) >= content.width
            visible_label = SHORT_LABELS.get(label, label) if is_tight else label
            _render_row(content, y, Span(visible_label, theme.muted), Span(value, theme.foreground))


def _get_ranking_height(view_state: ViewState) -> int:
    """Return the height of a heading row, one row for each run, and the border."""
    return 1 + len(view_state.snapshots) + BORDER_HEIGHT


def _render_row(content: CellBuffer, y: int, label: Span, value: Span) -> None:
    """Render `value` right-aligned in row `y`, and as much of `label` as fits to its left."""
    value_x = content.write_right_aligned(y, value)
    content.get_region(0, y, value_x - 1, 1).write_spans(0, 0, label)


def _compute_ranking_key(snapshot: RunSnapshot) -> tuple[float, float]:
    """Compute a sort key: fewest steps to solve first, then highest greedy return."""
    if (summary := snapshot.reader.summary) is None:
        return math.inf, math.inf
    steps_to_solve = math.inf if summary.steps_to_solve is None else summary.steps_to_solve
    return steps_to_solve, -(summary.greedy_return or 0)


def _select_column_headings(view_state: ViewState) -> tuple[str, str]:
    """Select the headings of the ranking's step column and score column."""
    summaries = [
        snapshot.reader.summary for snapshot in view_state.snapshots if snapshot.reader.summary
    ]
    has_criterion = any(summary.solved is not None for summary in summaries)
    has_routes = all(summary.optimal_steps is not None for summary in summaries)
    steps_heading = "steps to solve" if has_criterion else "steps"
    return steps_heading, "route" if has_criterion and has_routes else "return"


def _render_ranking(content: CellBuffer, view_state: ViewState, has_heading: bool) -> None:
    """Render one row for each run, best first, so that a short panel omits only the worst."""
    theme = view_state.theme
    (steps_heading, score_heading) = _select_column_headings(view_state)
    content = content.get_region(1, 0, min(content.width - 2, MAX_RANKING_WIDTH), content.height)
    if has_heading:
        content.write_right_aligned(0, Span(f"{steps_heading}{score_heading:>7}", theme.muted))
    for y, snapshot in enumerate(
        sorted(view_state.snapshots, key=_compute_ranking_key), start=has_heading
    ):
        color = theme.get_series_color(view_state.snapshots.index(snapshot))
        values_text = ""
        if summary := snapshot.reader.summary:
            step_count = summary.steps_total if steps_heading == "steps" else summary.steps_to_solve
            placeholder = "–" if summary.solved is None else "unsolved"
            score = (
                _format_route_length(summary.greedy_steps)
                if score_heading == "route"
                else _format_return(summary)
            )
            rule_note = "earlier rule " * (
                summary.judged_by == "earlier" and content.width >= MIN_WIDTH_FOR_RULE_NOTE
            )
            values_text = (
                f"{rule_note}{placeholder if step_count is None else f'{step_count:,}'} {score:>6}"
            )
        label = view_state.fit_run_label(content.width - len(values_text) - 1, snapshot)
        _render_row(content, y, Span(label, color, BOLD), Span(values_text, theme.foreground))


def _format_return(summary: Summary) -> str:
    return "–" if summary.greedy_return is None else format_compact(summary.greedy_return)


def _format_route_length(step_count: float | None) -> str:
    return "none" if step_count is None else format_decimal(round(step_count, 1))


def _build_summary_fields(summary: Summary) -> list[InspectorField]:
    """Build the (label, value) rows that apply to the summary's evaluation criterion."""
    fields = [("judged by", "the earlier rule")] * (summary.judged_by == "earlier")
    if summary.judged_by in ("threshold", "none"):
        fields.append(("mean return", format_decimal(summary.greedy_return or 0)))
        reference_returns = (
            ("threshold", summary.required_return),
            ("optimal", summary.optimal_return),
        )
        fields += [
            (name, format_decimal(value)) for name, value in reference_returns if value is not None
        ]
    elif summary.optimal_steps is not None:
        greedy_length = _format_route_length(summary.greedy_steps)
        routes = f"{greedy_length} / {_format_route_length(summary.optimal_steps)}"
        fields.append(("route / optimal", routes))
    if summary.judged_by == "earlier" and summary.greedy_success is None:
        fields.append(("recent success", f"{summary.success_rate or 0:.0%}"))
    elif summary.judged_by == "success" or (
        summary.judged_by in ("optimal", "earlier")
        and 0 < (summary.greedy_success or 0) < FULL_SUCCESS_RATE
    ):
        fields.append(("greedy success", f"{summary.greedy_success:.0%}"))
    if summary.solved is None:
        fields.append(("steps", f"{summary.steps_total:,}"))
    if summary.steps_inherited:
        fields.append(("steps inherited", f"{summary.steps_inherited:,}"))
    if summary.steps_to_solve is not None:
        fields.append(("steps to solve", f"{summary.steps_to_solve:,}"))
    if summary.steps_explore:
        fields.append(
            (
                "exploring / all",
                f"{format_compact(summary.steps_explore)} / {format_compact(summary.steps_total)}",
            )
        )
    if summary.abstract_states:
        ground_state_count = f"{summary.states:,}" if summary.states else "∞"
        fields.append(("states", f"{ground_state_count} → {summary.abstract_states:,}"))
    return fields or [("steps", f"{summary.steps_total:,}")]
