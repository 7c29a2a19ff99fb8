"""Rendering of recorded video frames: RGB images, or the cells of a MiniGrid environment."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from absrl_tui.rendering.cell_buffer import BOLD, REVERSE, CellBuffer, Span
from absrl_tui.rendering.maze import render_pixels
from absrl_tui.rendering.theme import BLACK, WHITE, Theme, pack_rgb

MINIGRID_AGENT_GLYPHS = dict(zip(">v<^", "▶▼◀▲", strict=True))
MINIGRID_OBJECT_NAMES = {
    **{"K": "key", "L": "locked door", "D": "door", "/": "open door"},
    **{"O": "ball", "B": "box", "~": "lava", "G": "goal"},
}
MINIGRID_FILLED_SYMBOLS = "LDG~"
MAX_MINIGRID_CELL_HEIGHT = 5  # In rows of characters.

# Differences between channel values, out of 255.
BACKGROUND_TOLERANCE = 48
MOTION_THRESHOLD = 96
GRAY_TOLERANCE = 40


def render_video_frame(
    buffer: CellBuffer, frames: NDArray[np.uint8], frame_index: int, theme: Theme
) -> None:
    """Draw one of `frames`, shape (frame_count, height, width, 3), scaled to fit `buffer`.

    Colors are quantized to save bandwidth. Grays are mapped to the theme's colors, and moving
    objects to the agent's color: at this resolution a black car would merge with its black hill.
    """
    source_height, source_width = frames.shape[1:3]
    scale = min(buffer.width / source_width, 2 * buffer.height / source_height)
    width, height = max(int(source_width * scale), 1), max(int(source_height * scale / 2), 1)
    is_light = np.median(frames[0]) > 127
    # Averaging would erase thin lines, so downsampling keeps the value farthest from the
    # background. The opposite extreme over time estimates the image without moving objects.
    pooling, static_image = (np.minimum, frames.max(0)) if is_light else (np.maximum, frames.min(0))
    frame = frames[frame_index].astype(int)
    is_background = np.abs(static_image.mean(axis=2) - 255 * is_light) < BACKGROUND_TOLERANCE
    is_moving = is_background & (np.abs(frame - static_image).max(axis=2) > MOTION_THRESHOLD)
    for axis, size in enumerate((height * theme.pixels_per_row, width)):
        starts = np.arange(size) * frame.shape[axis] // size
        frame = pooling.reduceat(frame, starts, axis)
        is_moving = np.logical_or.reduceat(is_moving, starts, axis)
    contrast = np.round(np.abs(frame.mean(axis=2) / 255 - is_light) * 3) / 3
    static_grays = theme.blend_colors(theme.floor, theme.muted, contrast)
    grays = np.where(is_moving & is_light, theme.agent, static_grays)
    quantized = pack_rgb((frame >> 5) * 255 // 7)  # Three bits per channel.
    colors = np.where(np.ptp(frame, axis=2) < GRAY_TOLERANCE, grays, quantized)
    glyphs = np.where(is_moving, ord("@"), np.where(contrast > 0.5, ord("."), ord(" ")))
    glyphs = np.where(theme.color_depth == "none", glyphs, ord(" "))
    left, top = (buffer.width - width) // 2, (buffer.height - height) // 2
    render_pixels(buffer.get_region(left, top, width, height), colors, glyphs, theme.pixels_per_row)


def render_minigrid(
    buffer: CellBuffer, symbols: NDArray[Any], rgb_colors: NDArray[Any], theme: Theme
) -> None:
    """Draw a MiniGrid frame, cropped around the agent if it does not fit in `buffer`.

    `symbols` holds code points, shape (rows, columns). `rgb_colors` has shape (rows, columns, 3).
    """
    row_count, column_count = symbols.shape
    fitting_height = min(buffer.height // row_count, buffer.width // (2 * column_count))
    cell_height = min(max(fitting_height, 1), MAX_MINIGRID_CELL_HEIGHT)
    cell_width = 2 * cell_height if buffer.width >= 2 * column_count else 1
    agent_cells = np.argwhere(np.isin(symbols, [ord(symbol) for symbol in MINIGRID_AGENT_GLYPHS]))
    agent_row, agent_column = agent_cells[:1].sum(axis=0)  # (0, 0) if there is no agent.
    left = _compute_offset(buffer.width, column_count * cell_width, agent_column * cell_width)
    top = _compute_offset(buffer.height, row_count * cell_height, agent_row * cell_height)
    is_monochrome = theme.color_depth == "none"
    for (row, column), code in np.ndenumerate(symbols):
        x, y = left + column * cell_width, top + row * cell_height
        region = buffer.get_region(x, y, cell_width, cell_height)
        symbol, color = chr(code), int(pack_rgb(rgb_colors[row, column]))
        if symbol == "#":
            wall_glyph = ("#" if theme.ascii_only else "█") if is_monochrome else " "
            region.cells[:] = (ord(wall_glyph), theme.foreground, theme.wall, 0)
            continue
        is_agent, is_filled = symbol in MINIGRID_AGENT_GLYPHS, symbol in MINIGRID_FILLED_SYMBOLS
        region.clear(theme.agent if is_agent else color if is_filled else theme.floor)
        if symbol != " ":
            foreground = WHITE if is_agent else BLACK if is_filled else color
            style = BOLD | (REVERSE if is_monochrome and is_agent else 0)
            span = Span(MINIGRID_AGENT_GLYPHS.get(symbol, symbol), foreground, style)
            region.write_spans((cell_width - 1) // 2, cell_height // 2, span)


def get_minigrid_legend(symbols: NDArray[Any]) -> list[tuple[str, str]]:
    """Return (symbol, name) for each kind of object that occurs in the code points `symbols`."""
    entries = MINIGRID_OBJECT_NAMES.items()
    return [(symbol, name) for symbol, name in entries if (symbols == ord(symbol)).any()]


def _compute_offset(viewport_length: int, content_length: int, focus_position: int) -> int:
    """Return the offset that centers the content or, if it does not fit, `focus_position`."""
    if content_length <= viewport_length:
        return (viewport_length - content_length) // 2
    scroll = int(focus_position) - viewport_length // 2
    return -min(max(scroll, 0), content_length - viewport_length)
