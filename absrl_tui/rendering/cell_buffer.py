"""A buffer of styled character cells. Written text is never interpreted as markup or escapes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rich.cells import cell_len, set_cell_size

from absrl.errors import escape_control_characters

# Indices into the last axis of `CellBuffer.cells`.
GLYPH, FOREGROUND, BACKGROUND, STYLE = range(4)
# Bit flags of the STYLE channel.
BOLD, REVERSE = 1, 2
WIDE_CONTINUATION = 0  # The glyph in the second cell of a double-width character.

# A cell holds one code point, so a character with combining marks is assigned one from the private
# use planes. Written text cannot contain those, because non-printable characters are escaped.
FIRST_CLUSTER_CODE, LAST_CLUSTER_CODE = 0xF0000, 0x10FFFF
_cluster_codes: dict[str, int] = {}
GLYPH_TRANSLATIONS = {WIDE_CONTINUATION: ""}
"""A `str.translate` table with the text of each glyph code that is not a literal character."""


class Span(NamedTuple):
    """Text in one style. Colors are 0xRRGGBB; a `background` of None keeps the existing one."""

    text: str
    foreground: int
    style: int = 0
    background: int | None = None


class Rect(NamedTuple):
    """A rectangle in character cells, with (x, y) as its top left corner."""

    x: int
    y: int
    width: int
    height: int

    def contains_point(self, x: int, y: int) -> bool:
        return 0 <= x - self.x < self.width and 0 <= y - self.y < self.height


def measure_width(spans: Iterable[Span]) -> int:
    """Return the number of terminal columns that `spans` occupy when written."""
    return sum(cell_len(escape_control_characters(span.text)) for span in spans)


@dataclass(frozen=True, eq=False)
class CellBuffer:
    """A rectangle of character cells. All drawing methods clip to its edges."""

    cells: NDArray[np.int32]
    """Shape (height, width, 4), with the channels GLYPH, FOREGROUND, BACKGROUND and STYLE."""

    @classmethod
    def create_blank(cls, width: int, height: int, background: int) -> CellBuffer:
        """Create a buffer of spaces. A negative `width` or `height` counts as 0."""
        buffer = cls(np.empty((max(height, 0), max(width, 0), 4), np.int32))
        buffer.clear(background)
        return buffer

    @property
    def width(self) -> int:
        return self.cells.shape[1]

    @property
    def height(self) -> int:
        return self.cells.shape[0]

    def clear(self, background: int) -> None:
        """Fill every cell with an unstyled space on `background`."""
        self.cells[:] = (ord(" "), background, background, 0)

    def get_region(self, x: int, y: int, width: int, height: int) -> CellBuffer:
        """Return a view of a rectangle, clipped to this buffer, that shares its cells."""
        rows = slice(max(y, 0), max(y + height, 0))
        columns = slice(max(x, 0), max(x + width, 0))
        return CellBuffer(self.cells[rows, columns])

    def write_spans(self, x: int, y: int, *spans: Span) -> int:
        """Write `spans` from column `x`, with an ellipsis if truncated. Return the next column."""
        for span in spans:
            if not 0 <= y < self.height or not 0 <= x <= self.width:
                break
            codes = _encode_text(span.text, self.width - x)
            target = self.cells[y, x : x + len(codes)]
            target[:, GLYPH] = codes
            target[:, FOREGROUND] = span.foreground
            target[:, STYLE] = span.style
            if span.background is not None:
                target[:, BACKGROUND] = span.background
            x += len(codes)
        return x

    def write_right_aligned(self, y: int, *spans: Span, margin: int = 0) -> int:
        """Write `spans` to end `margin` columns from the right edge. Return their first column."""
        x = max(self.width - margin - measure_width(spans), 0)
        self.write_spans(x, y, *spans)
        return x

    def write_centered(self, y: int, *spans: Span) -> None:
        """Write `spans` horizontally centered in row `y`."""
        self.write_spans(max((self.width - measure_width(spans)) // 2, 0), y, *spans)

    def draw_border(self, color: int, *title: Span) -> CellBuffer:
        """Draw a rounded border with `title` in its top edge, and return the interior."""
        if self.width >= 2 and self.height >= 2:
            glyphs, foregrounds = self.cells[..., GLYPH], self.cells[..., FOREGROUND]
            glyphs[[0, -1]], glyphs[:, [0, -1]] = ord("─"), ord("│")
            glyphs[[0, 0, -1, -1], [0, -1, 0, -1]] = [ord(corner) for corner in "╭╮╰╯"]
            foregrounds[[0, -1]] = foregrounds[:, [0, -1]] = color
            if title:
                padding = Span(" ", color)
                top_edge = self.get_region(1, 0, self.width - 2, 1)
                top_edge.write_spans(0, 0, padding, *title, padding)
        return self.get_region(1, 1, self.width - 2, self.height - 2)

    def to_text(self) -> str:
        """Return the glyphs as plain text, with one line for each row."""
        rows = self.cells[..., GLYPH].tolist()
        return "\n".join("".join(map(chr, row)) for row in rows).translate(GLYPH_TRANSLATIONS)


def _encode_text(text: str, available_width: int) -> list[int]:
    """Return a glyph code for each column of `text`, escaped and truncated to `available_width`."""
    if not text.isprintable():
        text = escape_control_characters(text)
    if cell_len(text) > available_width:
        text = set_cell_size(text, available_width - 1) + "…" if available_width else ""
    if text.isascii():
        return list(text.encode())
    return [_encode_cluster(cluster) for cluster in split_into_columns(text)][:available_width]


def _encode_cluster(cluster: str) -> int:
    """Return the glyph code of one column's text, allocating a code if it has combining marks."""
    if len(cluster) <= 1:
        return ord(cluster) if cluster else WIDE_CONTINUATION
    if cluster not in _cluster_codes:
        code = FIRST_CLUSTER_CODE + len(_cluster_codes)
        if code > LAST_CLUSTER_CODE:
            return ord(cluster[0])
        _cluster_codes[cluster], GLYPH_TRANSLATIONS[code] = code, cluster
    return _cluster_codes[cluster]


def split_into_columns(text: str) -> list[str]:
    """Split `text` into one string for each terminal column: a character and its combining marks.

    The second column of a double-width character is the empty string.
    """
    clusters: list[str] = []
    for character in text:
        if cell_len(character):
            clusters.append(character)
        elif clusters:
            clusters[-1] += character
    return [column for cluster in clusters for column in [cluster, ""][: cell_len(cluster)]]
