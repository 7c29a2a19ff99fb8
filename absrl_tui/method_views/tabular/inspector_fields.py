"""Inspector fields that apply to every method.

A no-break space keeps a label and its number on one line.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from absrl.record.events import QValuesEvent
from absrl.worlds.base import SUCCESS, TERMINATED, TRUNCATED, WorldSpec
from absrl_tui.playback.run_snapshot import RunSnapshot
from absrl_tui.rendering.glyphs import get_action_glyph
from absrl_tui.rendering.text import format_decimal
from absrl_tui.view_state.method_presenter import InspectorField

OUTCOME_LABELS = ((SUCCESS, "task complete"), (TERMINATED, "episode over"), (TRUNCATED, "cut off"))


def build_step_fields(snapshot: RunSnapshot) -> list[InspectorField]:
    """Build the field with the last step's action, reward and outcome."""
    action, reward, outcome = (
        snapshot.trajectory[name][-1] for name in ("action", "reward", "outcome")
    )
    action_name = snapshot.world_spec.actions[action]
    suffix = next((f", {label}" for flag, label in OUTCOME_LABELS if outcome & flag), "")
    return [("last step", f"{action_name}, reward\xa0{format_decimal(reward, True)}{suffix}")]


def format_action_values(world_spec: WorldSpec, q_values: NDArray[Any]) -> str:
    """Format one state's Q-values in descending order. Invalid (non-finite) ones are omitted."""
    pairs = [
        f"{get_action_glyph(world_spec.actions[action])}\xa0{format_decimal(q_values[action])}"
        for action in np.argsort(-q_values, kind="stable")
        if np.isfinite(q_values[action])
    ]
    return "  ".join(pairs) or "none"


def build_learned_fields(
    snapshot: RunSnapshot, state: int, label: str = "Q"
) -> list[InspectorField]:
    """Build the fields with the latest recorded Q-values and visit count of `state`."""
    event_header = snapshot.find_latest_header(QValuesEvent)
    event = snapshot.read_latest_event(QValuesEvent)
    if event_header is None or event is None:
        return []
    rows = np.flatnonzero(event.state == state)
    if not len(rows):
        return [
            (label, f"{format_decimal(event.initial)} (untried)"),
            ("visits", "0\xa0learning"),
        ]
    return [
        (label, format_action_values(snapshot.world_spec, event.q[rows[0]])),
        ("visits", f"{event.visits[rows[0]]:,}\xa0learning"),
        ("as of", f"step {event_header.step:,}"),
    ]


def build_exact_fields(snapshot: RunSnapshot, state: int) -> list[InspectorField]:
    """Build the field with the optimal value and action of `state`, if they are known."""
    if (solution := snapshot.run.exact_solution) is None or solution.policy is None:
        return []
    action = solution.policy[state]
    action_text = (
        "terminal"
        if action < 0
        else f"best\xa0{get_action_glyph(snapshot.world_spec.actions[action])}"
    )
    return [("exact V", f"{format_decimal(solution.value[state])}, {action_text}")]
