"""The glyphs that represent actions, tied actions and the agent's heading."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from absrl.worlds.base import WorldSpec

FORWARD_GLYPH = "»"
ACTION_GLYPHS = {
    **{"up": "↑", "right": "→", "down": "↓", "left": "←", "pick up": "p", "drop off": "d"},
    **{"north": "↑", "east": "→", "south": "↓", "west": "←"},
    **{"push left": "←", "push right": "→", "coast": "·"},
    **{"torque −1": "−", "no torque": "·", "torque +1": "+"},
    **{"turn left": "↺", "turn right": "↻", "forward": FORWARD_GLYPH, "done": "·"},
}
HEADING_GLYPHS = {"right": "▶", "down": "▼", "left": "◀", "up": "▲"}
"""The agent's glyph in a world with a `heading` variable."""

TWO_WAY_TIE_GLYPHS = {"↑→": "↗", "→↓": "↘", "←↓": "↙", "←↑": "↖", "←→": "↔", "↑↓": "↕"}
OTHER_TIE_GLYPH = "="
TIE_GLYPHS = "".join(TWO_WAY_TIE_GLYPHS.values()) + OTHER_TIE_GLYPH
TIE_TOLERANCE = 1e-6  # Relative. Recorded Q-values have single precision.


def get_action_glyph(action_name: str) -> str:
    """Return the glyph of an action. An unknown name is represented by its first character."""
    return ACTION_GLYPHS.get(action_name, action_name.removeprefix("action ")[:1] or "?")


def encode_action_glyphs(spec: WorldSpec, actions: NDArray[Any]) -> NDArray[np.int32]:
    """Return the glyph code point of each action index in `actions`, or 0 for the index -1."""
    codes = [ord(get_action_glyph(name)) for name in spec.actions]
    return np.array([*codes, 0], np.int32)[actions]


def encode_greedy_glyphs(spec: WorldSpec, q_values: NDArray[Any]) -> NDArray[np.int32]:
    """Return the code point of the greedy action for each row of `q_values`.

    Tied actions get a tie glyph, such as ↘ for → and ↓. A row with no finite value gets 0.
    """
    max_values = q_values.max(axis=1, keepdims=True)
    with np.errstate(invalid="ignore"):
        is_near_max = max_values - q_values <= TIE_TOLERANCE * np.abs(max_values)
    is_greedy = np.isfinite(q_values) & is_near_max
    greedy_count = is_greedy.sum(axis=1)
    first = encode_action_glyphs(spec, np.where(greedy_count > 0, is_greedy.argmax(axis=1), -1))
    last = encode_action_glyphs(spec, q_values.shape[1] - 1 - is_greedy[:, ::-1].argmax(axis=1))
    codes = np.where(greedy_count > 1, ord(OTHER_TIE_GLYPH), first).astype(np.int32)
    for pair, tie_glyph in TWO_WAY_TIE_GLYPHS.items():
        low_code, high_code = sorted(map(ord, pair))
        is_pair = (np.minimum(first, last) == low_code) & (np.maximum(first, last) == high_code)
        codes[is_pair & (greedy_count == 2)] = ord(tie_glyph)
    return codes


def get_heading(spec: WorldSpec, features: Sequence[int]) -> str | None:
    """Return the agent's direction in the state with `features`, or None if it has no heading."""
    for variable, value in zip(spec.variables, features, strict=True):
        labels = variable.labels
        if variable.name == "heading" and labels and set(labels) <= set(HEADING_GLYPHS):
            return labels[value]
    return None


def get_glyph_legend(spec: WorldSpec, rendered_text: str, has_ties: bool) -> list[tuple[str, str]]:
    """Return (glyph, meaning) for the action and tie glyphs that occur in `rendered_text`.

    The four direction arrows are self-explanatory, and are omitted.
    """
    tokens = rendered_text.replace("▀", " ").split()
    visible_glyphs = "".join(token for token in tokens if len(token) == 1)
    actions_by_glyph: dict[str, list[str]] = {}
    for action in spec.actions:
        glyph = get_action_glyph(action)
        if glyph not in "↑→↓←" and glyph in visible_glyphs:
            actions_by_glyph.setdefault(glyph, []).append(action)
    legend = [(glyph, " or ".join(actions)) for glyph, actions in actions_by_glyph.items()]
    ties = "".join(glyph for glyph in TIE_GLYPHS if has_ties and glyph in visible_glyphs)[-2:]
    if ties:
        legend.append((ties, "tie"))
    return legend
