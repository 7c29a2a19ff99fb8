"""The parser of grids whose cells are separated by commas, semicolons, tabs or spaces."""

import csv
import re
from dataclasses import replace
from string import ascii_uppercase

import numpy as np
from numpy.typing import NDArray

from absrl.worlds.map_formats.legend import BLANK, Legend
from absrl.worlds.map_formats.symbol_grid import SymbolGrid, check_row_lengths
from absrl.worlds.map_formats.text_rows import TextRows
from absrl.worlds.maze import FLOOR
from absrl.worlds.maze_errors import check_cell_limit

DELIMITERS = "\t;,"  # The comma is tried last, because it may be a decimal separator.
NUMBERED_LABEL_PATTERN = re.compile(r"(\D*)(\d{1,9})")


def find_delimiter(trimmed_rows: TextRows, raw_rows: TextRows, user_legend: Legend) -> str | None:
    """Return the first of `DELIMITERS` that occurs inside a row and in at least half of the rows.

    A symbol of `user_legend` is never a delimiter. Quoted rows count as a CSV file of one column.
    """
    body = "".join(trimmed_rows.texts)
    for delimiter in DELIMITERS:
        is_frequent = delimiter in body and (
            2 * sum(delimiter in text for text in raw_rows.texts) >= len(trimmed_rows.texts)
        )
        if is_frequent and delimiter not in user_legend:
            return delimiter
    return "," if body[0] == body[-1] == '"' and '"' not in user_legend else None


def split_rows(raw_rows: TextRows, delimiter: str) -> tuple[TextRows, list[list[str]]]:
    """Return the rows that are not blank, and the cells of each.

    A space as `delimiter` matches any run of whitespace.
    """
    is_row = [bool(text.strip()) or delimiter in text.strip(" ") for text in raw_rows.texts]
    rows = raw_rows.select_rows(np.array(is_row))
    if delimiter == " ":
        return rows, [text.split() for text in rows.texts]
    cells: list[list[str]] = []
    for row, text in enumerate(rows.texts):
        try:
            cells += csv.reader([text], delimiter=delimiter, skipinitialspace=True)
        except csv.Error as error:
            message = f"this is not a row of cells ({error}). Correct it."
            raise rows.make_error(row, message) from None
    return rows, cells


def read_table(rows: TextRows, cells: list[list[str]], user_legend: Legend) -> SymbolGrid:
    """Build a grid from the result of `split_rows`, padded with blanks and without index labels."""
    lacks_corner_cell = len(cells) > 1 and len(cells[0]) + 1 == len(cells[1])
    if (
        lacks_corner_cell
        and _is_label_sequence(cells[0])
        and _is_label_sequence([row[0] for row in cells[1:]])
    ):
        cells[0].insert(0, "")  # A printed data frame has no cell above its index.
    lengths = np.array([len(row) for row in cells])
    width = int(lengths.max())
    check_cell_limit(rows.source, len(cells), width)
    padded_rows = (row + [""] * (width - len(row)) for row in cells)
    grid = SymbolGrid.from_cells(rows.source, padded_rows, width)
    grid.line_numbers = rows.line_numbers
    if lengths.min() < width:  # Rows may differ only in their trailing delimiters.
        is_filled = ~_find_blanks(grid)
        has_content = is_filled.any(axis=1)
        content_lengths = (width - is_filled[:, ::-1].argmax(axis=1))[has_content]
        check_row_lengths(
            rows.source,
            content_lengths if len(content_lengths) else lengths,
            rows.line_numbers[has_content],
        )
    return _remove_index_labels(grid, user_legend)


def remove_margins(grid: SymbolGrid, legend: Legend) -> SymbolGrid:
    """Remove the blank rows and blank outer columns, unless blanks are the only floor in `grid`.

    In that case the grid is kept, with a note for each blank border.
    """
    nonblank_symbols = grid.count_symbols().keys() - {BLANK}
    if BLANK in legend and not any(legend.get(symbol) == FLOOR for symbol in nonblank_symbols):
        is_blank = _find_blanks(grid)
        borders = {
            "first row": is_blank[0],
            "last row": is_blank[-1],
            "first column": is_blank[:, 0],
            "last column": is_blank[:, -1],
        }
        notes = [
            f"The empty {name} is read as floor." for name, mask in borders.items() if mask.all()
        ]
        return replace(grid, notes=(*grid.notes, *notes))
    return _trim_blanks(grid)


def has_interior_blanks(grid: SymbolGrid) -> bool:
    """Return whether a blank cell remains after blank rows and outer columns are removed."""
    return bool(_find_blanks(_trim_blanks(grid)).any())


def _find_blanks(grid: SymbolGrid) -> NDArray[np.bool_]:
    """Return a mask of the blank cells."""
    return (np.array(grid.symbols, object) == BLANK)[grid.codes]


def _trim_blanks(grid: SymbolGrid) -> SymbolGrid:
    """Remove every blank row, and the blank columns at the left and at the right."""
    is_filled = ~_find_blanks(grid)
    rows, columns = np.flatnonzero(is_filled.any(axis=1)), np.flatnonzero(is_filled.any(axis=0))
    check_cell_limit(grid.source, len(rows), len(columns))
    return _slice_grid(grid, rows, slice(columns[0], columns[-1] + 1))


def _slice_grid(grid: SymbolGrid, rows: slice | NDArray[np.intp], columns: slice) -> SymbolGrid:
    line_numbers = None if grid.line_numbers is None else grid.line_numbers[rows]
    return replace(grid, codes=grid.codes[rows, columns], line_numbers=line_numbers)


def _remove_index_labels(grid: SymbolGrid, user_legend: Legend) -> SymbolGrid:
    """Remove the header row and the index column that pandas, R and spreadsheets write."""
    trimmed_grid = _trim_blanks(grid)
    first_row, first_column = (
        [trimmed_grid.get_symbol(code) for code in codes.tolist()]
        for codes in (trimmed_grid.codes[0], trimmed_grid.codes[:, 0])
    )
    if min(len(first_row), len(first_column)) < 2:
        return grid
    has_corner_label = first_row[0] == BLANK or not first_row[0].isdigit()
    if (
        has_corner_label
        and _is_label_sequence(first_column[1:])
        and (_is_label_sequence(first_row[1:]) or len(first_column) > 3)
    ):
        return _slice_grid(trimmed_grid, slice(1, None), slice(1, None))
    symbol_counts = trimmed_grid.count_symbols()
    # A header or an index alone could be cells, unless its last label occurs nowhere else.
    for labels, name, row_offset, column_offset in (
        (first_row, "row", 1, 0),
        (first_column, "column", 0, 1),
    ):
        if (
            len(labels) > 2
            and _is_label_sequence(labels)
            and symbol_counts[labels[-1]] == 1
            and labels[-1] not in user_legend
        ):
            body = _slice_grid(trimmed_grid, slice(row_offset, None), slice(column_offset, None))
            return replace(body, notes=(f"The first {name} counts up, so it is read as labels.",))
    return grid


def _is_label_sequence(symbols: list[str]) -> bool:
    """Return whether `symbols` count up like 0, 1, 2 or 1, 2, 3 or V1, V2, V3 or A, B, C."""
    if symbols == list(ascii_uppercase[: max(len(symbols), 2)]):
        return True
    match = NUMBERED_LABEL_PATTERN.fullmatch(symbols[0])
    if match is None or int(match[2]) > 1 or len(symbols) < 2:
        return False
    prefix, first_number = match[1], int(match[2])
    return all(symbol == f"{prefix}{number}" for number, symbol in enumerate(symbols, first_number))
