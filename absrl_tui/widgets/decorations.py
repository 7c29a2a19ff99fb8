"""Borders, padding and option rows for canvases that appear next to Textual's widgets."""

from collections.abc import Sequence

from absrl_tui.rendering.cell_buffer import BOLD, CellBuffer, Span
from absrl_tui.rendering.theme import Theme


def draw_titled_border(
    buffer: CellBuffer, theme: Theme, title: str, subtitle: str = ""
) -> CellBuffer:
    """Draw a border and a title in the style of Textual's widgets, and return the interior."""
    interior = buffer.draw_border(theme.faint)
    spans = [Span(f" {title} ", theme.foreground, BOLD)]
    if subtitle:
        spans.append(Span(f"· {subtitle} ", theme.muted))
    buffer.get_region(2, 0, buffer.width - 4, 1).write_spans(0, 0, *spans)
    return interior


def pad_horizontally(buffer: CellBuffer) -> CellBuffer:
    """Return `buffer` without its first and last columns."""
    return buffer.get_region(1, 0, buffer.width - 2, buffer.height)


def wrap_spans(spans: Sequence[Span], width: int) -> list[list[int]]:
    """Return the indices of the spans in each row, with no row wider than `width` if possible."""
    rows: list[list[int]] = []
    for index, span in enumerate(spans):
        if not rows or sum(len(spans[i].text) for i in rows[-1]) + len(span.text) > width:
            rows.append([])
        rows[-1].append(index)
    return rows


def build_option_spans(
    names: Sequence[str], selected_name: str, theme: Theme, disabled_names: Sequence[str] = ()
) -> list[Span]:
    """Build one span for each option. Brackets mark the selection, for monochrome terminals."""
    return [
        Span(f"[{name}]", theme.error if name in disabled_names else theme.accent, BOLD)
        if name == selected_name
        else Span(f" {name} ", theme.faint if name in disabled_names else theme.muted)
        for name in names
    ]
