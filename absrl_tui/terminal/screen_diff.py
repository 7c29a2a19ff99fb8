"""Cell-level diffing of the terminal's screen, so that only changed characters are sent.

Textual sends each refreshed row completely, and repeats both colors for every segment.
"""

import functools
import re
import sys
from typing import NamedTuple

from absrl_tui.rendering.cell_buffer import split_into_columns
from absrl_tui.terminal.ascii_fallback import to_ascii

CURSOR_POSITION = re.compile(r"\x1b\[(\d+);(\d+)H")
FRAME_TOKEN = re.compile(
    r"(?:\x1b\[([\d;]*)m)?([^\x1b\n]+)(\x1b\[0m)?"  # Text, with its SGR parameters.
    r"|\x1b\[(\d+);(\d+)H"  # A cursor position.
    r"|\x1b\[[\d;]*m|\x1b\]8;.*?\x1b\\"  # Ignored: SGR without text, and hyperlinks.
)
SGR_PARAMETER = re.compile(r"[34]8;(?:5;\d+|2;\d+;\d+;\d+)|\d+")
SINGLE_WIDTH_TEXT = re.compile("[ -~·×−…←-⇿─-●⠀-⣿]*")  # The characters that the app draws.
MAX_RESENT_GAP = 4  # Resending this many unchanged characters is cheaper than moving the cursor.
DEFAULT_FOREGROUND, DEFAULT_BACKGROUND = "39", "49"


class SgrStyle(NamedTuple):
    """A cell's SGR parameters. A `foreground` of None, used for spaces, matches any color."""

    attributes: str = ""
    foreground: str | None = DEFAULT_FOREGROUND
    background: str = DEFAULT_BACKGROUND


type Cell = tuple[str, SgrStyle]
"""A glyph and its style. The glyph is empty in the second column of a double-width character."""
UNKNOWN_CELL: Cell = ("?", SgrStyle("unknown"))


@functools.lru_cache(maxsize=16384)
def _parse_sgr(parameters: str) -> tuple[SgrStyle, SgrStyle]:
    """Return the style that `parameters` select, and its equivalent for spaces."""
    attributes, foreground, background = [], DEFAULT_FOREGROUND, DEFAULT_BACKGROUND
    for parameter in SGR_PARAMETER.findall(parameters):
        code = int(parameter.partition(";")[0])
        if code // 10 in (3, 9):
            foreground = parameter
        elif code // 10 in (4, 10):
            background = parameter
        elif code:
            attributes.append(parameter)
    style = SgrStyle(";".join(attributes), foreground, background)
    return style, style if attributes else SgrStyle("", None, background)


def is_frame(data: str) -> bool:
    """Return whether `data` is a frame, the only output that Textual starts with a cursor move."""
    return CURSOR_POSITION.match(data) is not None


class ScreenDiff:
    """Tracks the target screen and the screen last sent, and builds patches between them."""

    def __init__(self, ascii_only: bool = False) -> None:
        self.dirty_rows: set[int] = set()
        """The rows in which the terminal may differ from the target."""
        self._ascii_only = ascii_only
        self._target_rows: dict[int, list[Cell]] = {}
        self._sent_rows: dict[int, list[Cell]] = {}
        self._current_style: SgrStyle | None = None
        self.width = self.height = sys.maxsize

    def resize(self, width: int, height: int) -> None:
        """Set the size and mark all rows dirty, because the terminal may have reflowed them."""
        self.width, self.height = width, height
        self._sent_rows, self.dirty_rows = {}, set(self._target_rows)

    def apply_frame(self, frame: str) -> None:
        """Update the target screen with `frame`, a string of Textual's output."""
        x, row = 0, []
        for parameters, text, _, row_number, column_number in FRAME_TOKEN.findall(frame):
            if row_number:
                x, y = int(column_number) - 1, int(row_number) - 1
                row = self._target_rows.setdefault(y, [])
                self.dirty_rows.add(y)
            elif text:
                style, space_style = _parse_sgr(parameters)
                glyphs = text if text.isascii() else self._split_glyphs(text)
                if len(row) < x:
                    row += [UNKNOWN_CELL] * (x - len(row))
                row[x : x + len(glyphs)] = [
                    (glyph, space_style if glyph == " " else style) for glyph in glyphs
                ]
                x += len(glyphs)

    def _split_glyphs(self, text: str) -> list[str]:
        """Return the glyph of each column of `text`, converted to ASCII if required."""
        glyphs = list(text) if SINGLE_WIDTH_TEXT.fullmatch(text) else split_into_columns(text)
        return [to_ascii(glyph) for glyph in glyphs] if self._ascii_only else glyphs

    def build_row_patch(self, y: int) -> str:
        """Return the output that updates row `y`, and record it as sent."""
        self.dirty_rows.discard(y)
        target = self._target_rows[y][: self.width if y < self.height else 0]
        sent = self._sent_rows.get(y, [])
        sent = sent + [UNKNOWN_CELL] * (len(target) - len(sent))
        parts, cursor = [], -1
        for x in [x for x, cell in enumerate(target) if cell != sent[x]]:
            if x < cursor:
                continue
            if x > 0 and not target[x][0]:  # Start at the first column of a double-width glyph.
                x -= 1
            gap = target[cursor:x]
            is_gap_short = cursor >= 0 and x - cursor <= MAX_RESENT_GAP
            if is_gap_short and not any(self._diff_style(style) for _, style in gap):
                parts += [glyph for glyph, _ in gap]
            else:
                parts.append(f"\x1b[{y + 1};{x + 1}H" if cursor < 0 else f"\x1b[{x + 1}G")
            glyph, style = target[x]
            if parameters := self._diff_style(style):
                parts.append(f"\x1b[{parameters}m")
                previous = None if parameters.startswith("0") else self._current_style
                retained = previous.foreground if previous else DEFAULT_FOREGROUND
                self._current_style = (
                    style if style.foreground else SgrStyle("", retained, style.background)
                )
            parts.append(glyph)
            is_double_width = x + 1 < len(target) and not target[x + 1][0]
            cursor = x + 1 + is_double_width
        self._sent_rows[y] = target
        return "".join(parts)

    def _diff_style(self, style: SgrStyle) -> str:
        """Return the SGR parameters that change the terminal's current style to `style`."""
        current, codes = self._current_style, []
        if current is None or current.attributes != style.attributes:
            current, codes = SgrStyle(), ["0", style.attributes] if style.attributes else ["0"]
        if style.foreground is not None and style.foreground != current.foreground:
            codes.append(style.foreground)
        if style.background != current.background:
            codes.append(style.background)
        return ";".join(codes)
