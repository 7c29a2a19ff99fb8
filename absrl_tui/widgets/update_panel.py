"""The panel that shows the arithmetic of the TD update at the playhead."""

import functools
from typing import override

import numpy as np

from absrl.record.events import TdUpdate
from absrl_tui.playback.run_snapshot import RunSnapshot
from absrl_tui.rendering.cell_buffer import BOLD, CellBuffer, Span
from absrl_tui.rendering.text import (
    format_decimal,
    pluralize,
    render_paragraph,
    select_fitting_text,
)
from absrl_tui.view_state.state import ViewState
from absrl_tui.widgets.panel import BORDER_SIZE, Panel

MAX_CONTENT_WIDTH = 44
MESSAGE_HEIGHT = 4
MIN_RELATIVE_TD_ERROR = 1e-4
"""Below this fraction of Q, a single-precision TD error is too imprecise to infer the step size."""

type UpdateRow = tuple[tuple[str, ...], str]
"""Alternative labels, longest first, and the formatted value."""


def build_update_rows(update: TdUpdate, step_count: int = 1) -> list[UpdateRow]:
    """List the terms of the TD target and the change in Q, for an update of `step_count` steps."""
    decimal_places = 2 if max(abs(update.before), abs(update.target)) >= 10 else 4
    format_value = functools.partial(format_decimal, decimal_places=decimal_places)
    reward_labels = (
        ("reward r",) if step_count == 1 else (f"rewards of {step_count:,} steps", "rewards")
    )
    rows: list[UpdateRow] = [(reward_labels, format_value(update.reward))]
    if update.shaping:
        rows.append((("+ shaping γφ(s′) − φ(s)", "+ shaping"), format_value(update.shaping)))
    bootstrap_labels: tuple[str, ...] = ("+ nothing: it has ended", "+ nothing more")
    if update.discount:
        product = f"{update.discount:.4g} × {format_value(update.next_value)}"
        discount = "γ" if step_count == 1 else f"γ^{step_count}"
        bootstrap_labels = (
            f"+ {discount} V(s′) = {product}",
            f"+ {product}",
            f"+ {discount} V(s′)",
        )
    rows += [
        (bootstrap_labels, format_value(update.discount * update.next_value)),
        (("= target",), format_value(update.target)),
        (("− Q before",), format_value(update.before)),
        (("= TD error",), format_value(update.td_error)),
    ]
    result_labels: tuple[str, ...] = ("Q after",)
    if abs(update.td_error) > MIN_RELATIVE_TD_ERROR * abs(update.before):
        step_size = (update.after - update.before) / update.td_error + 0.0  # Avoids "-0".
        result_labels = (f"Q after = Q + {step_size:.2g} × error", *result_labels)
    return [*rows, (result_labels, format_value(update.after))]


def count_steps_since_update(snapshot: RunSnapshot) -> int:
    """Count this episode's steps after the previous update, including the step at the playhead."""
    trajectory = snapshot.run.read_trajectory(snapshot.step, snapshot.world_spec.max_steps + 1)
    lacks_update = np.isnan(trajectory["update"][1:-1, 0])[::-1]
    return 1 + int(np.argmin(np.append(lacks_update, False)))


def _explain_missing_update(snapshot: RunSnapshot) -> str:
    if "update" not in snapshot.trajectory:
        return "Not kept: a long run keeps only some of its updates."
    steps = pluralize(count_steps_since_update(snapshot), "step")
    return f"None at this step, {steps} after the last."


class UpdatePanel(Panel):
    """Shows the focused run's TD update while playback is paused on a step, with no cursor."""

    name = "update"
    drop_order = -1
    flex_grow = 0.0

    @override
    def get_min_height(self, view_state: ViewState) -> int:
        snapshot = view_state.focused_snapshot
        if snapshot.reader.view is None or view_state.player.is_playing:
            return 0
        if (
            snapshot.keyframe
            or view_state.cursor_cell
            or view_state.cursor_point
            or not snapshot.trajectory
        ):
            return 0
        if (update := snapshot.update) is not None:
            return len(build_update_rows(update)) + BORDER_SIZE
        is_update_expected = not snapshot.is_exploration_episode and (
            "update" in snapshot.trajectory or snapshot.run.has_recorded_updates
        )
        has_acted = snapshot.trajectory["action"][-1] >= 0
        return MESSAGE_HEIGHT if is_update_expected and has_acted else 0

    @override
    def render(self, buffer: CellBuffer, view_state: ViewState) -> None:
        theme, snapshot = view_state.theme, view_state.focused_snapshot
        action_name = snapshot.world_spec.actions[snapshot.trajectory["action"][-1]]
        interior = self.draw_border(
            buffer, view_state, "Update", Span(f" · {action_name}", theme.muted)
        )
        content = interior.get_region(
            1, 0, min(interior.width - 2, MAX_CONTENT_WIDTH), interior.height
        )
        if (update := snapshot.update) is None:
            render_paragraph(content, 0, 0, _explain_missing_update(snapshot), theme.muted)
            return
        rows = build_update_rows(update, count_steps_since_update(snapshot))
        for y, (labels, value) in enumerate(rows):
            is_result = labels[-1].startswith(("=", "Q after"))
            value_span = Span(value, theme.foreground, BOLD * is_result)
            label_width = content.write_right_aligned(y, value_span) - 1
            label = select_fitting_text(label_width, *labels)
            label_span = Span(label, theme.foreground if is_result else theme.muted)
            content.get_region(0, y, label_width, 1).write_spans(0, 0, label_span)
