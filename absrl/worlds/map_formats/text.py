"""The parser of the text below a header: a literal, a delimited table or a character grid.

`raw_rows` are the lines as they are in the file. `trimmed_rows` are the result of `_trim_rows`.
"""

import re
from collections import Counter

import numpy as np

from absrl.worlds.map_formats import delimited
from absrl.worlds.map_formats.detection import (
    CORNER_CHARACTERS,
    FormatFeatures,
    choose_legend,
    is_matrix,
)
from absrl.worlds.map_formats.header import HEADER_KEYS, Header, normalize_key
from absrl.worlds.map_formats.legend import BLANK, OTHER, Legend
from absrl.worlds.map_formats.line_art import read_line_art
from absrl.worlds.map_formats.literals import LITERAL_START_PATTERN, parse_literal
from absrl.worlds.map_formats.symbol_grid import SymbolGrid, check_row_lengths, count_codes
from absrl.worlds.map_formats.text_rows import TextRows, encode_characters
from absrl.worlds.maze_errors import check_cell_limit
from absrl.worlds.options import WorldOptions

type ParsedGrid = tuple[SymbolGrid, str, Legend]
"""The symbols of a file, the name of its format, and its legend."""

# The symbols of the formats in which a space can be floor.
SPACE_FLOOR_FORMAT_SYMBOLS = frozenset("#█%SGFTHCMDKLPABE")
LEADING_WALL_PATTERN = re.compile(r"([^\w\s]|X)\1\1|[#█%]{3}")
EXPLICIT_FLOOR_PATTERN = re.compile(r"[.-]|FF")


def read_text(lines: list[str], header: Header, options: WorldOptions) -> ParsedGrid:
    """Parse the grid that follows `header`. `lines` is the whole file, with the header's lines."""
    line_numbers = np.arange(header.line_count, len(lines)) + 1
    raw_rows = TextRows(header.source, lines[header.line_count :], line_numbers)
    trimmed_rows = _trim_rows(raw_rows)
    if LITERAL_START_PATTERN.match(trimmed_rows.texts[0]):
        rows = parse_literal("\n".join(raw_rows.texts), header.source, header.line_count + 1)
        return read_nested_list(rows, header, options)
    if ":" in "".join(trimmed_rows.texts):
        _reject_settings_in_grid(trimmed_rows)
    if delimiter := _detect_delimiter(trimmed_rows, raw_rows, header):
        raw_rows, cells = delimited.split_rows(raw_rows, delimiter)
        if any(cell.strip() for row in cells for cell in row[1:]) or len(cells[0][0]) < 2:
            grid = delimited.read_table(raw_rows, cells, header.legend)
            return _attach_table_legend(grid, header, options)
        # The table has one column, whose cells are the rows of a character grid.
        raw_rows.texts = [row[0] for row in cells]
    return _read_character_grid(raw_rows, header, options)


def read_nested_list(rows: list, header: Header, options: WorldOptions) -> ParsedGrid:
    """Parse `rows`, whose elements are either all strings or all lists of cell values."""
    if isinstance(rows[0], str):
        rows = [list(row) for row in rows]
    check_row_lengths(header.source, np.array([len(row) for row in rows]), None)
    return attach_legend(SymbolGrid.from_cells(header.source, rows, len(rows[0])), header, options)


def attach_legend(grid: SymbolGrid, header: Header, options: WorldOptions) -> ParsedGrid:
    """Detect the format of `grid`, and return the grid with the format's name and legend."""
    features = _extract_format_features(grid.count_symbols(), header)
    return grid, *choose_legend(features, options.format, options.wall)


def _attach_table_legend(grid: SymbolGrid, header: Header, options: WorldOptions) -> ParsedGrid:
    """Run `attach_legend` for a delimited table, whose blank margins may not be part of the map."""
    symbol_counts = grid.count_symbols()
    if BLANK in symbol_counts and not delimited.has_interior_blanks(grid):
        del symbol_counts[BLANK]
    features = _extract_format_features(symbol_counts, header)
    format_name, legend = choose_legend(features, options.format, options.wall)
    return delimited.remove_margins(grid, legend), format_name, legend


def _read_character_grid(raw_rows: TextRows, header: Header, options: WorldOptions) -> ParsedGrid:
    """Parse line art, or a grid with one character per cell.

    Rows may differ in length only if spaces are the floor. They are then padded with spaces.
    """
    rows = _trim_rows(raw_rows)
    if (compact_rows := _remove_cell_spacing(rows)) is not None:
        rows = raw_rows = compact_rows
    features = _extract_format_features(_count_characters(rows), header, rows.texts[0])
    format_name, legend = choose_legend(features, options.format, options.wall)
    if format_name == "lineart":
        return read_line_art(rows), format_name, legend

    has_dot_floor = features.has_any(".") and format_name != "pacman"
    has_space_cells = (BLANK in legend or OTHER in legend) and features.has_any(BLANK)
    if has_space_cells or (BLANK in legend and not has_dot_floor and format_name != "matrix"):
        rows = _restore_floor_spaces(rows, raw_rows)
    lengths = rows.compute_lengths()
    if has_dot_floor or not has_space_cells:
        check_row_lengths(rows.source, lengths, rows.line_numbers)
    width = int(lengths.max())
    check_cell_limit(rows.source, len(lengths), width)
    grid = SymbolGrid(rows.source, rows.to_code_array(width), None, rows.line_numbers)
    return grid, format_name, legend


def _trim_rows(raw_rows: TextRows) -> TextRows:
    """Remove blank lines, trailing whitespace and the common indentation."""
    texts = list(map(str.rstrip, raw_rows.texts))
    stripped_rows = TextRows(raw_rows.source, texts, raw_rows.line_numbers)
    return _remove_indentation(stripped_rows.select_rows(stripped_rows.compute_lengths() > 0))


def _count_characters(rows: TextRows) -> Counter[str]:
    code_counts = count_codes(encode_characters("".join(rows.texts)))
    return Counter({chr(code): count for code, count in code_counts.items()})


def _extract_format_features(
    symbol_counts: Counter[str], header: Header, first_row: str = ""
) -> FormatFeatures:
    return FormatFeatures(
        symbol_counts,
        header.legend,
        first_row,
        has_moving_ai_header=header.is_moving_ai,
        declares_size="height" in header.values,
        declares_rules="rules" in header.values,
    )


def _detect_delimiter(trimmed_rows: TextRows, raw_rows: TextRows, header: Header) -> str | None:
    """Return the character that separates cells, or None if each character is a cell.

    A space is a delimiter only between numbers or words of the legend. Elsewhere it may be floor.
    """
    if delimiter := delimited.find_delimiter(trimmed_rows, raw_rows, header.legend):
        return delimiter
    first_tokens = trimmed_rows.texts[0].split()
    if len(first_tokens) < 2 or BLANK in header.legend:
        return None
    if any(len(token) > 1 and token in header.legend for token in first_tokens):
        return " "
    features = _extract_format_features(_count_characters(trimmed_rows), header)
    return " " if is_matrix(features) else None


def _reject_settings_in_grid(rows: TextRows) -> None:
    """Raise `InputError` if one of `rows` is a `key: value` line, which belongs in the header."""
    for row, text in enumerate(rows.texts):
        raw_key, colon, _ = text.partition(":")
        if colon and (key := normalize_key(raw_key)) in HEADER_KEYS:
            raise rows.make_error(
                row,
                f"{key} is set after the grid has begun, on line {rows.line_numbers[0]}. Move "
                "this line above it.",
            )


def _remove_indentation(rows: TextRows) -> TextRows:
    """Remove the first row's indentation from all rows, unless spaces may be this grid's floor."""
    first_row = rows.texts[0]
    indentation = first_row[: len(first_row) - len(first_row.lstrip())]
    if not indentation or not all(text.startswith(indentation) for text in rows.texts):
        return rows
    texts = [text[len(indentation) :] for text in rows.texts]
    body = "".join(texts)
    has_explicit_floor = " " not in body and body.strip("#█SG")
    if "\t" in indentation or body[0] in CORNER_CHARACTERS or has_explicit_floor:
        return TextRows(rows.source, texts, rows.line_numbers)
    return rows


def _remove_cell_spacing(rows: TextRows) -> TextRows | None:
    """Remove the space after each cell, as in `# S . . G #`. Return None if there is none."""
    first_row = rows.texts[0].lstrip()
    indent = len(rows.texts[0]) - len(first_row)
    if first_row[1:2] != " " or any(
        text[:indent].strip() or text[indent + 1 :: 2].strip() for text in rows.texts
    ):
        return None
    texts = [text[indent::2] for text in rows.texts]
    body = "\n".join(texts)
    # The spaces are floor, unless floor clearly has another symbol or they would break up a wall.
    has_other_symbols = " " not in body and not set(body) <= {*SPACE_FLOOR_FORMAT_SYMBOLS, "\n"}
    if has_other_symbols or LEADING_WALL_PATTERN.match(body) or EXPLICIT_FLOOR_PATTERN.search(body):
        return TextRows(rows.source, texts, rows.line_numbers)
    return None


def _restore_floor_spaces(trimmed_rows: TextRows, raw_rows: TextRows) -> TextRows:
    """Restore the trailing spaces up to the grid's width, and interior rows of only spaces."""
    width = int(trimmed_rows.compute_lengths().max())
    raw_numbers, trimmed_numbers = raw_rows.line_numbers, trimmed_rows.line_numbers
    is_nonblank = np.isin(raw_numbers, trimmed_numbers)
    is_interior = (raw_numbers > trimmed_numbers[0]) & (raw_numbers < trimmed_numbers[-1])
    rows = raw_rows.select_rows(is_nonblank | (is_interior & (raw_rows.compute_lengths() == width)))
    if len(rows.texts) == len(trimmed_rows.texts) and trimmed_rows.compute_lengths().min() == width:
        return trimmed_rows
    return TextRows(trimmed_rows.source, [text[:width] for text in rows.texts], rows.line_numbers)
