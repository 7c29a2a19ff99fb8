"""The maze editor's brush palette."""

import math
from collections.abc import Callable
from functools import partial

from absrl.worlds.maze import FLOOR, GOAL, PIT, START, TRAP
from absrl_tui.rendering.cell_buffer import BOLD, CellBuffer, Rect, Span
from absrl_tui.rendering.theme import BLACK, WHITE, Theme
from absrl_tui.screens.actions import NUMBERED_BRUSH_COUNT
from absrl_tui.screens.editors.maze.controller import EditorController
from absrl_tui.screens.editors.maze.draft import Brush
from absrl_tui.widgets.decorations import draw_titled_border

COLUMN_COUNT = 2
MAX_SINGLE_SPACED_HEIGHT = 30
"""In a taller buffer the rows are double-spaced, since adjacent swatches merge visually."""
PIT_TRAP_FRACTION = 0.55


def render_palette(
    buffer: CellBuffer,
    click_handlers: dict[Rect, Callable[[], object]],
    controller: EditorController,
    theme: Theme,
    get_key_label: Callable[[str], str],
) -> int:
    """Render the brushes at the top of `buffer`, register their clicks, and return the height."""
    row_spacing = 2 if buffer.height > MAX_SINGLE_SPACED_HEIGHT else 1
    row_count = math.ceil(len(controller.brushes) / COLUMN_COUNT)
    height = (row_count - 1) * row_spacing + 3
    interior = draw_titled_border(buffer.get_region(0, 0, buffer.width, height), theme, "Brush")
    column_width = interior.width // COLUMN_COUNT
    for index, brush in enumerate(controller.brushes):
        column, row = divmod(index, row_count)
        x, y, is_selected = (
            column * column_width,
            row * row_spacing,
            brush == controller.selected_brush,
        )
        key = get_key_label(f"brush_{index}") if index < NUMBERED_BRUSH_COUNT else " "
        interior.get_region(x, y, column_width, 1).write_spans(
            0,
            0,
            Span("▸" if is_selected else " ", theme.accent, BOLD),
            Span(f"{key} ", theme.accent if is_selected else theme.muted),
            _build_swatch(brush, theme),
            Span(
                f" {brush.name}",
                theme.accent if is_selected else theme.foreground,
                BOLD * is_selected,
            ),
        )
        click_handlers[Rect(x + 1, y + 1, column_width, 1)] = partial(
            controller.select_brush, index
        )
    return height


def _build_swatch(brush: Brush, theme: Theme) -> Span:
    """Build a one-character sample of what `brush` paints."""
    if brush.edge_field:
        glyph = "│" if brush.edge_field == "wall_right" else "─"
        return Span(glyph, theme.foreground, BOLD, theme.floor)
    if brush.is_mark:
        background = WHITE if brush.symbol in (START, GOAL) else theme.flag
        return Span(chr(brush.symbol), BLACK, BOLD, background)
    pit_color = int(theme.blend_colors(theme.wall, theme.trap, PIT_TRAP_FRACTION))
    backgrounds = {FLOOR: theme.floor, TRAP: theme.trap, PIT: pit_color}
    return Span(chr(brush.symbol), WHITE, 0, backgrounds.get(brush.symbol, theme.wall))
