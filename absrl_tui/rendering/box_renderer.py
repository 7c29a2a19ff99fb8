"""Rendering of borders, titles and glyphs on colored boxes, such as the leaves of a tree."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from absrl_tui.rendering.cell_buffer import (
    BACKGROUND,
    BOLD,
    FOREGROUND,
    GLYPH,
    STYLE,
    CellBuffer,
    Span,
    measure_width,
)
from absrl_tui.rendering.theme import Theme, get_contrast_color

TOP, BOTTOM, LEFT, RIGHT = 1, 2, 4, 8  # Bit flags for the edges of a box that a cell lies on.
MIN_FRAME_WIDTH, MIN_FRAME_HEIGHT = 5, 3
MIN_OUTLINE_WIDTH = 3
MIN_TITLED_WIDTH = 11


def _make_edge_table(glyphs: str) -> NDArray[np.int32]:
    """Convert 16 glyphs, indexed by edge flags, into code points, with 0 for a space."""
    return np.array([0 if glyph == " " else ord(glyph) for glyph in glyphs], np.int32)


THIN_BORDER = _make_edge_table(" ───│╭╰─│╮╯─│││ ")
DOUBLE_BORDER = _make_edge_table(" ═══║╔╚═║╗╝═║║║ ")
HAIRLINE_BORDER = _make_edge_table("  ▁▁▏▏▏▏  ▁▁    ")  # For boxes too small for a full frame.


class BoxRenderer:
    """Decorates an image of boxes. In each method, `is_free` marks the cells it may overwrite.

    Args:
        pixel_box_ids: The box of each pixel, or -1, shape (pixel_height, width).
        pixels_per_row: The number of pixels stacked in one character cell.
        show_frames: Whether to frame large boxes. Without color they are always framed.
    """

    def __init__(
        self, pixel_box_ids: NDArray[Any], pixels_per_row: int, show_frames: bool = True
    ) -> None:
        self._show_frames = show_frames
        self._upper_ids = pixel_box_ids[::pixels_per_row]
        padded = np.vstack([pixel_box_ids, pixel_box_ids[-1:]])
        self._lower_ids = padded[pixels_per_row - 1 :: pixels_per_row][: len(self._upper_ids)]
        cell_ids = np.where(self._upper_ids == self._lower_ids, self._upper_ids, -1)
        self.box_ids, box_indices = np.unique(cell_ids, return_inverse=True)
        self._box_indices = box_indices.reshape(cell_ids.shape)
        """The index of each cell's box in `box_ids` and in the other per-box arrays."""
        self._edges = _compute_edge_flags(cell_ids)
        flat_indices, flat_edges = self._box_indices.ravel(), self._edges.ravel()
        self._widths = np.bincount(flat_indices, flat_edges & TOP > 0).astype(int)
        heights = np.bincount(flat_indices, flat_edges & LEFT > 0).astype(int)
        self._fits_frame = (
            (self._widths >= MIN_FRAME_WIDTH) & (heights >= MIN_FRAME_HEIGHT) & (self.box_ids >= 0)
        )

    def render_borders(
        self,
        buffer: CellBuffer,
        is_free: NDArray[np.bool_],
        theme: Theme,
        separate_all: bool = False,
    ) -> None:
        """Frame the boxes that are large enough.

        With `separate_all`, for adjacent boxes that may share a color, small ones get hairlines.
        """
        is_framed = self._fits_frame & (self._show_frames or theme.color_depth == "none")
        codes = np.where(is_framed[self._box_indices], THIN_BORDER[self._edges], 0)
        if theme.color_depth == "none" and not separate_all:  # The frame replaces the fill pattern.
            buffer.cells[is_free & self._fits_frame[self._box_indices], GLYPH] = ord(" ")
        if separate_all and not theme.uses_full_cells:
            is_large = (self._widths >= MIN_TITLED_WIDTH) & self._fits_frame
            is_small = ~is_large & (self._widths > 1) & (self.box_ids >= 0)
            # A box that ends in the middle of a cell is already separated by the half block.
            ends_at_cell_bottom = np.vstack(
                [self._upper_ids[1:] != self._lower_ids[:-1], np.ones_like(is_free[:1])]
            )
            edges = np.where(ends_at_cell_bottom, self._edges, self._edges & ~BOTTOM)
            codes = np.where(is_small[self._box_indices], HAIRLINE_BORDER[edges], codes)
        opacity = 0.4 if theme.supports_blending else 1.0
        _draw_glyphs(buffer, is_free & (codes > 0), codes, theme, opacity)

    def render_glyphs(
        self, buffer: CellBuffer, is_free: NDArray[np.bool_], glyphs: NDArray[Any], theme: Theme
    ) -> None:
        """Draw `glyphs[box_id]` in the most central free cell of each box wider than one cell."""
        is_eligible = (self.box_ids >= 0) & (self._widths > 1)
        y, x = np.nonzero(is_free & is_eligible[self._box_indices])
        boxes = self._box_indices[y, x]
        cell_counts = np.maximum(np.bincount(boxes), 1)
        dy, dx = (values - (np.bincount(boxes, values) / cell_counts)[boxes] for values in (y, x))
        # Sort by box, then interior before edge, then distance. A cell is twice as high as wide.
        order = np.lexsort((4 * dy**2 + dx**2, self._edges[y, x] > 0, boxes))
        nearest = order[np.diff(boxes[order], prepend=-1) > 0]
        codes = np.zeros(is_free.shape, np.int32)
        codes[y[nearest], x[nearest]] = glyphs[self.box_ids[boxes[nearest]]]
        _draw_glyphs(buffer, is_free & (codes > 0), codes, theme, 0.9, BOLD)

    def render_titles(
        self,
        buffer: CellBuffer,
        is_free: NDArray[np.bool_],
        get_title: Callable[[int], str],
        theme: Theme,
    ) -> None:
        """Write `get_title(box_id)` in the top border of each box where it fits."""
        fits_title = self._fits_frame & (self._widths >= MIN_TITLED_WIDTH)
        corners = np.argwhere(fits_title[self._box_indices] & (self._edges == TOP | LEFT)).tolist()
        first_corners = {self._box_indices[y, x]: (y, x) for y, x in corners[::-1]}
        for box, (y, x) in first_corners.items():
            background = buffer.cells[y, x + 1, BACKGROUND]
            foreground = int(theme.blend_colors(background, get_contrast_color(background), 0.8))
            span = Span(f" {get_title(int(self.box_ids[box]))} ", foreground)
            covered = buffer.cells[y, x + 1 : x + 1 + measure_width([span]), BACKGROUND]
            is_clear = (covered == background).all() and is_free[
                y, x + 1 : x + 1 + len(covered)
            ].all()
            if len(covered) <= self._widths[box] - 2 and is_clear:
                buffer.write_spans(x + 1, y, span)

    def render_outlines(
        self, buffer: CellBuffer, is_free: NDArray[np.bool_], group_ids: NDArray[Any], theme: Theme
    ) -> bool:
        """Draw a double line around each group of boxes, and return whether any was large enough.

        `group_ids[box_id]` is the group of a box, or -1.
        """
        upper, lower = (
            np.where(ids >= 0, group_ids[ids], -1) for ids in (self._upper_ids, self._lower_ids)
        )
        cell_groups = np.where(upper == lower, upper, -1)
        edges = _compute_edge_flags(cell_groups)
        is_one_row = edges & (TOP | BOTTOM) == TOP | BOTTOM
        is_one_column = edges & (LEFT | RIGHT) == LEFT | RIGHT
        widths = np.bincount(cell_groups.ravel() + 1, edges.ravel() & TOP > 0)[cell_groups + 1]
        is_outlined = (
            (cell_groups >= 0) & ~(is_one_row | is_one_column) & (widths >= MIN_OUTLINE_WIDTH)
        )
        is_drawn = is_outlined & is_free & (edges > 0)
        _draw_glyphs(buffer, is_drawn, DOUBLE_BORDER[edges], theme, 1.0, BOLD)
        return bool(is_outlined.any())

    def render_pointers(self, buffer: CellBuffer, group_ids: NDArray[Any], theme: Theme) -> None:
        """Draw a pointer on each side of the grouped boxes, for groups too small to outline."""
        in_upper, in_lower = (
            (ids >= 0) & (group_ids[ids] >= 0) for ids in (self._upper_ids, self._lower_ids)
        )
        ys, xs = np.nonzero(in_upper | in_lower)
        if not len(xs):
            return
        for x, pointer in ((xs.min() - 1, "▶"), (xs.max() + 1, "◀")):
            span = Span(pointer, theme.foreground, BOLD, theme.background)
            buffer.write_spans(int(x), int(np.median(ys)), span)


def _compute_edge_flags(ids: NDArray[Any]) -> NDArray[np.intp]:
    """Return, for each cell, the flags of the sides on which its neighbor has a different id."""
    padded = np.pad(ids, 1, constant_values=-2)
    neighbors = (padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:])
    return np.sum([(ids != neighbor) << bit for bit, neighbor in enumerate(neighbors)], axis=0)


def _draw_glyphs(
    buffer: CellBuffer,
    mask: NDArray[np.bool_],
    codes: NDArray[Any],
    theme: Theme,
    opacity: float,
    style: int = 0,
) -> None:
    """Write `codes` to the cells in `mask`, in a color that contrasts with each background."""
    background = buffer.cells[mask, BACKGROUND]
    buffer.cells[mask, GLYPH], buffer.cells[mask, STYLE] = codes[mask], style
    contrast = get_contrast_color(background)
    buffer.cells[mask, FOREGROUND] = theme.blend_colors(background, contrast, opacity)
