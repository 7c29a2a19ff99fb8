"""Formatting of numbers and labels for narrow columns, and rendering of wrapped text."""

import math
import textwrap
from collections.abc import Sequence

from absrl.errors import escape_control_characters
from absrl_tui.rendering.cell_buffer import BACKGROUND, CellBuffer, Span

MAX_PLACEHOLDER_WIDTH = 60
MAX_CAPTION_LINES = 3


def format_compact(number: float, significant_digits: int = 3) -> str:
    """Format `number` with an SI suffix: 0.25, 41.2, 312k, 1.2M, or a dash if it is not finite."""
    if not math.isfinite(number):
        return "–"
    rounded = float(f"{number:.{significant_digits}g}")
    for magnitude, suffix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(rounded) >= magnitude:
            return f"{rounded / magnitude:.3g}{suffix}".replace("-", "−")
    return f"{round(rounded, 3) + 0.0:g}".replace("-", "−")


def format_decimal(number: float, signed: bool = False, decimal_places: int = 0) -> str:
    """Format `number` with thousands separators and no trailing zeros: 27,412.5, −1, 0.031.

    A `decimal_places` of 0 selects 1 to 3 by magnitude, enough to distinguish the values of
    adjacent states. With `signed`, non-negative numbers get a plus sign.
    """
    if not math.isfinite(number):
        return "–"
    decimal_places = decimal_places or (1 if abs(number) >= 100 else 2 if abs(number) >= 1 else 3)
    text = f"{round(number, decimal_places) + 0.0:{'+' if signed else ''},.{decimal_places}f}"
    return text.rstrip("0").rstrip(".").replace("-", "−")


def format_parameter(symbol: str, value: float) -> str:
    """Return `ω = 300`, with no-break spaces so that wrapping keeps it on one line."""
    return f"{symbol}\xa0=\xa0{value:,.10g}".replace("-", "−")


def pluralize(count: int, noun: str) -> str:
    """Return `count` followed by `noun` in the singular or regular plural: `1,200 steps`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def select_fitting_text(available_width: int, *candidates: str) -> str:
    """Return the first of `candidates` that fits in `available_width`, or else the last."""
    return next((text for text in candidates if len(text) <= available_width), candidates[-1])


def abbreviate_label(available_width: int, label: str, labels: Sequence[str]) -> str:
    """Shorten `label` to the words that not all of `labels` share: `regions=4`, then `…ons=4`.

    For consistency, all labels are abbreviated if any exceeds `available_width`.
    """
    if max(map(len, [label, *labels])) <= available_width:
        return label
    shared_words = set(label.split()).intersection(*(other.split() for other in labels))
    distinct = " ".join(word for word in label.split() if word not in shared_words) or label
    truncated = "…" + distinct[-max(available_width - 1, 1) :] if "=" in distinct else distinct
    return select_fitting_text(available_width, distinct, truncated)


def render_paragraph(buffer: CellBuffer, x: int, y: int, text: str, color: int) -> int:
    """Write `text` from (x, y), wrapped at the right edge, and return the row after it."""
    lines = textwrap.wrap(text, max(buffer.width - x, 1))
    for offset, line in enumerate(lines):
        buffer.write_spans(x, y + offset, Span(line, color))
    return y + len(lines)


def render_placeholder(buffer: CellBuffer, text: str, color: int) -> None:
    """Write `text` wrapped and centered in `buffer`, as the message of an empty panel."""
    lines = textwrap.wrap(text, max(min(buffer.width - 2, MAX_PLACEHOLDER_WIDTH), 1))
    top = max(buffer.height - len(lines), 0) // 2
    for offset, line in enumerate(lines):
        buffer.write_centered(top + offset, Span(line, color))


def render_caption(buffer: CellBuffer, caption: Span) -> int:
    """Write `caption` wrapped over the bottom rows of `buffer`, and return their number."""
    if not buffer.cells.size:
        return 0
    background = int(buffer.cells[-1, 0, BACKGROUND])
    # Escape between the no-break spaces, which would otherwise be escaped too.
    text = "\xa0".join(map(escape_control_characters, caption.text.split("\xa0")))
    width = max(buffer.width - 1, 1)
    lines = textwrap.wrap(text, width, max_lines=MAX_CAPTION_LINES, placeholder="…")
    for y, line in enumerate(lines, start=buffer.height - len(lines)):
        padded = (" " + line.replace("\xa0", " ")).ljust(buffer.width)
        buffer.write_spans(0, y, caption._replace(text=padded, background=background))
    return len(lines)
