"""Row and column numbers around a maze, for locating a range such as "row 21–27"."""

from absrl_tui.rendering.cell_buffer import BACKGROUND, FOREGROUND, GLYPH, STYLE, CellBuffer, Span
from absrl_tui.rendering.projection import AxisProjection, MazeProjection
from absrl_tui.rendering.theme import Theme, get_contrast_color
from absrl_tui.rendering.ticks import compute_ticks

MIN_ROW_SPACING, MIN_COLUMN_SPACING = 2.5, 6  # In characters, between labels.
OVERWRITABLE_GLYPHS = " ─═▁▏↑→↓←"  # Excludes markers, and half blocks, which may be walls.


def render_rulers(
    panel: CellBuffer,
    x: int,
    y: int,
    projection: MazeProjection,
    theme: Theme,
    show_columns: bool = True,
) -> None:
    """Label the rows and columns of a maze whose viewport starts at (x, y) in a bordered `panel`.

    No space is reserved for the labels. If the margin is too narrow, they are drawn over the
    panel's border or over the maze.
    """
    left, bottom = x + projection.x, y + projection.y + projection.height
    first_column = projection.column_axis.first_cells[0]
    for row in _select_labeled_cells(projection.row_axis, projection.height / MIN_ROW_SPACING):
        label = f"{row}" + " " * (left > len(f"{row}") + 1)
        label_y = y + int(projection.get_screen_position(row, first_column)[1])
        label_x = max(left - len(label), 0)
        if not panel.cells[label_y, label_x : label_x + len(label), STYLE].any():
            span = Span(label, theme.muted, background=theme.background)
            panel.write_spans(label_x, label_y, span)
    if not show_columns:
        return
    max_intervals = projection.width / MIN_COLUMN_SPACING
    for column in _select_labeled_cells(projection.column_axis, max_intervals):
        label_x, label = x + int(projection.get_screen_position(0, column)[0]), f"{column}"
        if label_x + len(label) >= panel.width:
            continue
        if bottom < panel.height - 1:
            panel.write_spans(label_x, bottom, Span(label, theme.muted))
            continue
        covered = panel.cells[bottom - 1, label_x : label_x + len(label)]
        may_show_values = projection.pixels_per_cell >= 5  # Value labels use the same row.
        is_overwritable = all(chr(code) in OVERWRITABLE_GLYPHS for code in covered[:, GLYPH])
        if column and not may_show_values and is_overwritable:
            panel.write_spans(label_x, bottom - 1, Span(label, 0))
            background = covered[:, BACKGROUND]
            contrast = get_contrast_color(background)
            covered[:, FOREGROUND] = theme.blend_colors(background, contrast, 0.7)


def _select_labeled_cells(axis: AxisProjection, max_intervals: float) -> list[int]:
    """Return the visible cell indices along `axis` that are round numbers."""
    first, last = int(axis.first_cells[0]), axis.stop_cell - 1
    cells = map(int, compute_ticks(first, last, max_intervals, integers_only=True))
    return [cell for cell in cells if 0 <= axis.get_center_pixel(cell) < len(axis)]
