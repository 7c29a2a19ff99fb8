"""A grid of a file's symbols, common to all containers, and its translation to cell types."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from absrl.errors import InputError
from absrl.worlds.map_formats.legend import (
    BLANK,
    OTHER,
    SYMBOL_CODES_BY_NAME,
    Legend,
    format_legend_template,
    format_symbol,
    normalize_symbol,
)
from absrl.worlds.maze import SYMBOLS
from absrl.worlds.maze_errors import check_cell_limit, make_file_error

MAX_LISTED_SYMBOLS = 12  # The unknown symbols that an error message lists.
COUNT_CHUNK_SIZE = 2**20
UNKNOWN_CELL = 0


def check_row_lengths(
    source: str, lengths: NDArray[np.intp], line_numbers: NDArray[np.intp] | None
) -> None:
    """Raise `InputError` at the first row whose length is not the most frequent one.

    The message names rows by `line_numbers`, or by their position if that is None.
    """
    if lengths.min() == lengths.max():
        return
    distinct_lengths, frequencies = np.unique(lengths, return_counts=True)
    expected = lengths[np.isin(lengths, distinct_lengths[frequencies == frequencies.max()])][0]
    invalid_row = int(np.argmax(lengths != expected))
    valid_row = int(np.argmax(lengths == expected))
    if line_numbers is None:
        invalid_label, valid_label = f"row {invalid_row + 1}", f"row {valid_row + 1}"
    else:
        invalid_label, valid_label = "this row", f"line {line_numbers[valid_row]}"
    raise make_file_error(
        source,
        f"{invalid_label} has {lengths[invalid_row]} cells, but {valid_label} has {expected}. "
        "Make every row the same length, or delete what is not a row.",
        None if line_numbers is None else int(line_numbers[invalid_row]),
    )


def count_codes(codes: NDArray[np.integer]) -> dict[int, int]:
    """Return the number of occurrences of each distinct value in `codes`."""
    bin_count = int(codes.max(initial=0)) + 1
    # Chunks limit the memory use, because bincount converts its input to 64-bit integers.
    chunks = np.array_split(codes.ravel(), codes.size // COUNT_CHUNK_SIZE + 1)
    counts = sum(
        (np.bincount(chunk, minlength=bin_count) for chunk in chunks), np.zeros(bin_count, int)
    )
    return {int(code): int(counts[code]) for code in np.flatnonzero(counts)}


@dataclass
class SymbolGrid:
    """The cells of a maze file before a legend gives them meanings."""

    source: str
    codes: NDArray[np.integer]
    """An integer for the symbol of each cell, shape (row_count, column_count)."""
    symbols: list[str] | None = None
    """The symbol of each code, or None if the codes are Unicode code points."""
    line_numbers: NDArray[np.intp] | None = None
    """The 1-based line of each row in the file, if the rows correspond to lines."""
    wall_below: NDArray[np.bool_] | None = None
    wall_right: NDArray[np.bool_] | None = None
    notes: tuple[str, ...] = ()

    @classmethod
    def from_cells(cls, source: str, rows: Iterable[Iterable[Hashable]], width: int) -> SymbolGrid:
        """Build a grid from `rows`, each of which has `width` cell values."""
        code_by_value: dict[Hashable, int] = defaultdict(itertools.count().__next__)
        values = itertools.chain.from_iterable(rows)
        codes = np.fromiter(map(code_by_value.__getitem__, values), np.int32)
        check_cell_limit(source, len(codes) // max(width, 1), width)
        symbols = [normalize_symbol(value) for value in code_by_value]
        return cls(source, codes.reshape(-1, width), symbols)

    def get_symbol(self, code: int) -> str:
        return chr(code) if self.symbols is None else self.symbols[code]

    def count_symbols(self) -> Counter[str]:
        """Return the number of cells that hold each symbol."""
        symbol_counts: Counter[str] = Counter()
        for code, count in count_codes(self.codes).items():
            symbol_counts[self.get_symbol(code)] += count
        return symbol_counts

    def get_line_number(self, row: int) -> int | None:
        return None if self.line_numbers is None else int(self.line_numbers[row])

    def apply_legend(self, legend: Legend, format_name: str) -> NDArray[np.uint8]:
        """Return each cell as a key of `SYMBOLS`. `legend[OTHER]` applies to unlisted symbols.

        Raises:
            UnknownSymbolsError: If `legend` has no meaning for some symbol.
        """
        cell_by_code = np.zeros(int(self.codes.max()) + 1, np.uint8)
        for code in count_codes(self.codes):
            cell_by_code[code] = legend.get(self.get_symbol(code), legend.get(OTHER, UNKNOWN_CELL))
        cells = cell_by_code[self.codes]
        if not cells.all():
            raise UnknownSymbolsError.from_grid(self, legend, format_name, int(cells.argmin()))
        return cells


class UnknownSymbolsError(InputError):
    """A file has symbols that its legend lacks. The attributes let the app prompt for them."""

    unknown_symbol_counts: dict[str, int]
    """The number of cells that hold each unknown symbol, the most frequent first."""
    known_legend: Legend
    """The meanings of the file's other symbols."""
    symbol_grid: SymbolGrid

    @classmethod
    def from_grid(
        cls, grid: SymbolGrid, legend: Legend, format_name: str, first_unknown_cell: int
    ) -> UnknownSymbolsError:
        """Build the error for `grid`. `first_unknown_cell` is a flat index into `grid.codes`."""
        counts = dict(grid.count_symbols().most_common())
        unknown_counts = {symbol: count for symbol, count in counts.items() if symbol not in legend}
        known_legend = {symbol: legend[symbol] for symbol in counts if symbol in legend}
        row, col = divmod(first_unknown_cell, grid.codes.shape[1])
        location = f"at {row},{col}" if grid.line_numbers is None else f"in cell {col + 1}"
        listed_symbols = list(unknown_counts)[:MAX_LISTED_SYMBOLS]
        descriptions = [
            f"{format_symbol(symbol)} ({SYMBOLS[code].name})"
            for symbol, code in known_legend.items()
        ]
        descriptions += [
            f"{format_symbol(symbol)} (unknown, {unknown_counts[symbol]:,}×)"
            for symbol in listed_symbols
        ]
        if len(unknown_counts) > MAX_LISTED_SYMBOLS:
            descriptions.append(f"{len(unknown_counts) - MAX_LISTED_SYMBOLS:,} more")
            listed_symbols.append(OTHER)
        message = (
            f"unknown symbol '{format_symbol(grid.get_symbol(grid.codes[row, col]))}' {location}. "
            f"Read as {format_name}, the file has {', '.join(descriptions)}. "
            f"Complete {format_legend_template(listed_symbols)} from: "
            f"{', '.join(SYMBOL_CODES_BY_NAME)}."
        )
        unknown_nonblank = unknown_counts.keys() - {BLANK}
        if format_name == "matrix" and unknown_nonblank and unknown_nonblank <= {"0", "1"}:
            message = (
                "in a number matrix either digit can be the wall. Say which: --wall 0 or --wall 1."
            )
        error = cls(*make_file_error(grid.source, message, grid.get_line_number(row)).args)
        error.unknown_symbol_counts = unknown_counts
        error.known_legend = known_legend
        error.symbol_grid = grid
        return error
