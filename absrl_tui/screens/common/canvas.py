"""A widget that displays a `CellBuffer`, and converts only changed rows to strips."""

import functools
import itertools
from collections.abc import Callable
from typing import Protocol, cast, override

import numpy as np
from numpy.typing import NDArray
from rich.color import Color
from rich.segment import Segment
from rich.style import Style
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from absrl_tui.rendering.cell_buffer import (
    BACKGROUND,
    BOLD,
    FIRST_CLUSTER_CODE,
    FOREGROUND,
    GLYPH,
    GLYPH_TRANSLATIONS,
    REVERSE,
    STYLE,
    WIDE_CONTINUATION,
    CellBuffer,
)
from absrl_tui.rendering.theme import Theme


class ThemedApp(Protocol):
    """The part of the app that a canvas uses."""

    render_theme: Theme


class Canvas(Widget):
    """Displays what `render_callback(buffer, theme)` draws. It redraws itself on a resize."""

    DEFAULT_CSS = "Canvas { width: 1fr; height: 1fr; }"
    ALLOW_SELECT = False

    def __init__(self, render_callback: Callable[[CellBuffer, Theme], object]) -> None:
        super().__init__()
        self._paint = render_callback
        self.buffer = CellBuffer.create_blank(0, 0, 0)
        self._strips: list[Strip] = []

    def on_resize(self) -> None:
        self.redraw_buffer()

    def redraw_buffer(self) -> None:
        """Call the render callback on a blank buffer, and refresh the rows that changed."""
        theme = cast(ThemedApp, self.app).render_theme
        previous_cells, (width, height) = self.buffer.cells, self.size
        if not width or not height:
            return
        self.buffer = CellBuffer.create_blank(width, height, theme.background)
        self._paint(self.buffer, theme)
        cells = self.buffer.cells
        if cells.shape == previous_cells.shape:
            changed_rows = np.flatnonzero((cells != previous_cells).any(axis=(1, 2))).tolist()
        else:
            changed_rows, self._strips = list(range(height)), [Strip.blank(width)] * height
        for y in changed_rows:
            self._strips[y] = _build_strip(cells[y], theme.color_depth != "none")
        if changed_rows:
            self.refresh(*(Region(0, y, width, 1) for y in changed_rows))

    @override
    def render_lines(self, crop: Region) -> list[Strip]:
        # The strips are fully styled, so this bypasses Textual's per-segment styling.
        blank = Strip.blank(self.size.width, self.rich_style)
        rows = [self._strips[y] if y < len(self._strips) else blank for y in crop.line_range]
        if crop.x == 0 and crop.width == self.buffer.width == self.size.width:
            return rows
        return [row.crop_extend(crop.x, crop.right, self.rich_style) for row in rows]


def _build_strip(row: NDArray[np.int32], has_color: bool) -> Strip:
    """Convert a row of cells to a strip, merging adjacent cells that have the same style.

    A space inherits the preceding foreground, which is invisible on it, to give fewer segments.
    """
    shows_foreground = (row[:, GLYPH] != ord(" ")) | (row[:, STYLE] & REVERSE > 0)
    foreground = row[
        np.maximum.accumulate(np.where(shows_foreground, np.arange(len(row)), 0)), FOREGROUND
    ]
    style_keys = (foreground.astype(np.int64) << 24 | row[:, BACKGROUND]) << 2 if has_color else 0
    style_keys = style_keys | row[:, STYLE]
    starts = np.flatnonzero(np.diff(style_keys, prepend=-1))
    text = row[:, GLYPH].astype("<u4").tobytes().decode("utf-32-le")
    bounds = itertools.pairwise([*starts.tolist(), len(row)])
    segments = [
        Segment(text[start:end], _decode_style(style_key, has_color))
        for (start, end), style_key in zip(bounds, style_keys[starts].tolist(), strict=True)
    ]
    if row[:, GLYPH].min() > WIDE_CONTINUATION and row[:, GLYPH].max() < FIRST_CLUSTER_CODE:
        return Strip(segments, len(row))
    translated = [
        Segment(segment.text.translate(GLYPH_TRANSLATIONS), segment.style) for segment in segments
    ]
    return Strip(translated).adjust_cell_length(len(row), translated[-1].style)


@functools.lru_cache(maxsize=16384)
def _decode_style(style_key: int, has_color: bool) -> Style:
    """Decode a key of 24 foreground bits, 24 background bits and 2 style bits, high to low."""
    foreground, background = (
        (_decode_color(style_key >> 26), _decode_color(style_key >> 2 & 0xFFFFFF))
        if has_color
        else (None, None)
    )
    bold, reverse = bool(style_key & BOLD) or None, bool(style_key & REVERSE) or None
    return Style(color=foreground, bgcolor=background, bold=bold, reverse=reverse)


@functools.lru_cache(maxsize=4096)
def _decode_color(rgb: int) -> Color:
    return Color.from_rgb(*rgb.to_bytes(3))
