"""Layout of a panel's content as titled sections, of which as many are shown as fit."""

import textwrap
from collections.abc import Callable, Sequence
from typing import NamedTuple

from absrl_tui.rendering.cell_buffer import BOLD, CellBuffer, Rect, Span
from absrl_tui.rendering.text import select_fitting_text
from absrl_tui.rendering.theme import Theme


class Section(NamedTuple):
    """A title row above a body of `min_height` to `max_height` rows, which `render` fills."""

    titles: Sequence[str]
    """Alternative titles, longest first. Empty for a section with no title row."""
    render: Callable[[CellBuffer], object]
    min_height: int
    max_height: int
    drop_order: int
    """Sections with higher values are dropped first when the panel is too short."""
    is_current: bool = False
    """Whether the title is highlighted."""


def build_text_section(
    text: str, width: int, color: int, drop_order: int, title: str = ""
) -> Section:
    """Build a section of fixed height with `text` wrapped to `width` columns."""
    lines = textwrap.wrap(text, max(width, 1))

    def render_text(area: CellBuffer) -> None:
        for y, line in enumerate(lines):
            area.write_spans(0, y, Span(line, color))

    return Section([title] * bool(title), render_text, len(lines), len(lines), drop_order)


def render_sections(area: CellBuffer, sections: Sequence[Section], theme: Theme) -> dict[int, Rect]:
    """Render the sections that fit in `area`, and distribute the spare rows among them.

    Returns:
        The rectangle of each rendered section's body, by its index in `sections`.
    """
    heights: dict[int, int] = {}
    spare_rows = area.height
    for index, section in sorted(enumerate(sections), key=lambda item: item[1].drop_order):
        if (
            required_rows := section.min_height + bool(section.titles)
        ) <= spare_rows or not heights:
            heights[index], spare_rows = section.min_height, spare_rows - required_rows
    gap = int(spare_rows >= len(heights) - 1 + len(heights) // 2)
    spare_rows -= gap * (len(heights) - 1)
    while spare_rows > 0 and (
        growable := [
            candidate
            for candidate in heights
            if heights[candidate] < sections[candidate].max_height
        ]
    ):
        for index in growable[:spare_rows]:
            heights[index], spare_rows = heights[index] + 1, spare_rows - 1
    y, body_rects = 0, {}
    for index, height in sorted(heights.items()):
        titles, render_body, *_, is_current = sections[index]
        if titles:
            color = theme.accent if is_current else theme.foreground
            area.write_spans(0, y, Span(select_fitting_text(area.width, *titles), color, BOLD))
        body_rects[index] = Rect(0, y + bool(titles), area.width, height)
        render_body(area.get_region(*body_rects[index]))
        y += bool(titles) + height + gap
    return body_rects
