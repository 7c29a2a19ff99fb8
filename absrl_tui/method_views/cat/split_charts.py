"""Small charts of the evidence for a split: bars, TD error histograms and the split itself."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from absrl.cat.tree import Tree
from absrl_tui.method_views.cat.formatting import fit_split_side
from absrl_tui.rendering.cell_buffer import BOLD, FOREGROUND, GLYPH, CellBuffer, Span
from absrl_tui.rendering.layer import CATEGORY_GLYPHS
from absrl_tui.rendering.text import format_compact
from absrl_tui.rendering.theme import Theme

LEVELS_PER_ROW = 8
MIN_HISTOGRAM_LABEL_WIDTH = 9
BLOCK_GLYPHS = np.array([ord(glyph) for glyph in " ▁▂▃▄▅▆▇█"])
VALUE_WIDTH = 7


def render_bar(
    line: CellBuffer,
    label: str,
    fraction: float,
    value_text: str,
    is_selected: bool,
    bar_width: int,
    theme: Theme,
) -> None:
    """Render one row: `label`, a bar that fills `fraction` of `bar_width`, and `value_text`."""
    color, style = (theme.foreground, BOLD) if is_selected else (theme.muted, 0)
    bar_x = max(line.width - bar_width - VALUE_WIDTH + 1, 0)
    pointer = Span("▸ " if is_selected else "  ", theme.accent)
    line.get_region(0, 0, bar_x - 1, 1).write_spans(0, 0, pointer, Span(label, color, style))
    half_cell_count = int(np.ceil(np.clip(np.nan_to_num(fraction), 0, 1) * bar_width * 2 - 0.25))
    bar = "━" * (half_cell_count // 2) + "╸" * (half_cell_count % 2)
    line.write_spans(bar_x, 0, Span(bar, theme.accent if is_selected else theme.muted))
    line.write_right_aligned(0, Span(value_text, color, style))


def render_bars(
    area: CellBuffer, bars: Sequence[tuple[str, float, str]], selected_index: int, theme: Theme
) -> None:
    """Render one row for each (label, fraction of the full width, value text) in `bars`."""
    bar_width = max(area.width - max(len(label) for label, _, _ in bars) - VALUE_WIDTH - 2, 0)
    for y, bar in enumerate(bars[: area.height]):
        render_bar(
            area.get_region(0, y, area.width, 1), *bar, y == selected_index, bar_width, theme
        )


def render_columns(chart: CellBuffer, heights: NDArray[Any], color: Any, headroom: int = 0) -> None:
    """Render one column for each of `heights`, scaled so that the tallest fills `chart`.

    `color` is one color or one for each column. `headroom` eighths of a row stay empty at the top.
    """
    levels = np.ceil(
        heights / (heights.max(initial=0) or 1) * (LEVELS_PER_ROW * chart.height - headroom)
    )
    cell_levels = levels[: chart.width] - LEVELS_PER_ROW * np.arange(chart.height)[::-1, None]
    cells = chart.cells[:, : len(heights)]
    cells[..., GLYPH], cells[..., FOREGROUND] = (
        BLOCK_GLYPHS[np.clip(cell_levels, 0, LEVELS_PER_ROW).astype(int)],
        color,
    )


def render_histograms(
    area: CellBuffer,
    histograms: Sequence[tuple[str, NDArray[Any], int]],
    bin_edges: NDArray[Any],
    theme: Theme,
) -> None:
    """Render each (label, bin counts, color) in `histograms`, above a shared axis."""
    bin_count, row_count = len(bin_edges) - 1, area.height - 1
    label_width = max(len(label) for label, _, _ in histograms)
    bin_width = max((area.width - max(label_width, MIN_HISTOGRAM_LABEL_WIDTH) - 3) // bin_count, 1)
    left = max(area.width - bin_count * bin_width, 0)
    height = max(row_count // len(histograms), 1)
    top = max(row_count - height * len(histograms), 0)
    for index, (label, counts, color) in enumerate(histograms):
        chart = area.get_region(left, top + index * height, bin_count * bin_width, height)
        render_columns(chart, counts.repeat(bin_width), color, 2 * (len(histograms) > 1))
        line = area.get_region(0, top + (index + 1) * height - 1, left - 1, 1)
        line.write_spans(2 if label_width + 3 <= left else 0, 0, Span(label, theme.foreground))
    axis = area.get_region(left, area.height - 1, bin_count * bin_width, 1)
    axis.cells[..., GLYPH], axis.cells[..., FOREGROUND] = ord("─"), theme.faint
    if bin_edges[0] < 0 < bin_edges[-1]:
        axis.write_spans(
            int(axis.width * bin_edges[0] / (bin_edges[0] - bin_edges[-1])),
            0,
            Span("0", theme.muted),
        )
    axis.write_spans(0, 0, Span(f"{format_compact(bin_edges[0])} ", theme.muted))
    axis.write_right_aligned(0, Span(f" {format_compact(bin_edges[-1])}", theme.muted))


def render_split_bar(
    area: CellBuffer, tree: Tree, node: int, node_colors: NDArray[Any], theme: Theme
) -> None:
    """Render the range of `node` on its split variable as a bar, divided to scale by child.

    The second row of `area` shows the children's conditions. `node_colors` is indexed by node.
    """
    children, variable = tree.get_children(node), tree.nodes["variable"][node]
    low, high = tree.low[node, variable], tree.high[node, variable]
    ends = np.round((tree.high[children, variable] - low) / (high - low) * area.width).astype(int)
    # Give every child at least one column.
    ends = np.clip(ends, np.arange(len(ends)) + 1, area.width - np.arange(len(ends))[::-1])
    label_width = (area.width + 1) // len(children) - 1
    for index, (child, start, end) in enumerate(zip(children, [0, *ends], ends, strict=False)):
        color_index = node_colors[child] % len(theme.region_colors)
        glyph = CATEGORY_GLYPHS[color_index] if theme.color_depth == "none" else "█"
        area.write_spans(start, 0, Span(glyph * (end - start), theme.region_colors[color_index]))
        label = Span(fit_split_side(label_width, tree, child), theme.foreground)
        if child == children[-1]:
            area.write_right_aligned(1, label)
        else:
            area.write_spans(index * (label_width + 1), 1, label)
