"""The parser of line art: mazes of posts, dashes and bars, with walls between the cells."""

import re

import numpy as np

from absrl.worlds.map_formats.detection import CORNER_CHARACTERS
from absrl.worlds.map_formats.symbol_grid import SymbolGrid
from absrl.worlds.map_formats.text_rows import SPACE, TextRows, encode_characters
from absrl.worlds.maze_errors import check_cell_limit

FIRST_CELL_PATTERN = re.compile(rf"[{CORNER_CHARACTERS}][- ]{{1,3}}[{CORNER_CHARACTERS}]")


def read_line_art(rows: TextRows) -> SymbolGrid:
    """Parse `rows`, which alternate between posts and walls (`+---+`) and cells (`| S |`).

    Raises:
        InputError: If the posts and walls are misaligned or incomplete.
    """
    if (first_cell := FIRST_CELL_PATTERN.match(rows.texts[0])) is None:
        message = "line art begins with posts 2 or 3 dashes apart, such as +---+---+"
        raise rows.make_error(0, message)
    pitch = first_cell.end() - 1  # The number of characters from one post to the next.
    width, lengths = len(rows.texts[0]), rows.compute_lengths()
    if (width - 1) % pitch or lengths.max() > width:
        message = f"the posts and walls must line up, one every {pitch} characters."
        raise rows.make_error(int(np.argmax(lengths > width)), message)
    check_cell_limit(rows.source, len(lengths) // 2, width // pitch)
    codes = rows.to_code_array(width)

    is_post_row, is_post_column = np.arange(len(codes)) % 2 == 0, np.arange(width) % pitch == 0
    is_invalid = np.zeros(codes.shape, bool)
    for region, valid_characters in (
        (np.s_[::2, ::pitch], CORNER_CHARACTERS + "-| "),
        (np.s_[::2, ~is_post_column], "- "),
        (np.s_[1::2, ::pitch], "| "),
        (np.s_[::2, 0], CORNER_CHARACTERS),
    ):
        is_invalid[region] = ~np.isin(codes[region], encode_characters(valid_characters))
    # The characters between adjacent posts, as [offset][line, cell]. In a row of posts they must
    # all be equal, and in a row of cells all but the spaces must be.
    codes_by_offset = [codes[:, offset::pitch] for offset in range(1, pitch)]
    segments = np.maximum.reduce(codes_by_offset)
    for offset, offset_codes in enumerate(codes_by_offset, 1):
        must_match = (offset_codes != SPACE) | is_post_row[:, None]
        is_invalid[:, offset::pitch] |= (offset_codes != segments) & must_match
    if is_invalid.any():
        row, col = divmod(int(is_invalid.argmax()), width)
        expected = "posts with whole walls or gaps" if row % 2 == 0 else "| or gaps, a mark a cell"
        message = f"the line art breaks at column {col + 1}. This line takes {expected}."
        raise rows.make_error(row, message)
    if len(codes) % 2 == 0 or len(codes) == 1:
        raise rows.make_error(-1, "the line art stops short. End it with a row of posts and walls.")

    wall_below, wall_right = segments[2::2] != SPACE, codes[1::2, pitch::pitch] != SPACE
    wall_below[-1] = wall_right[:, -1] = False  # The border of a grid always blocks moves.
    return SymbolGrid(
        rows.source, segments[1::2], None, rows.line_numbers[1::2], wall_below, wall_right
    )
