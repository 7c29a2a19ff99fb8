"""The entry points that read a `Maze` from text, an image or a NumPy array, with any legend."""

import io
import json
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from absrl.worlds.map_formats.detection import FORMAT_NAMES, PNG
from absrl.worlds.map_formats.header import Header, read_header
from absrl.worlds.map_formats.legend import OTHER, format_symbol, normalize_symbol, parse_legend
from absrl.worlds.map_formats.symbol_grid import SymbolGrid
from absrl.worlds.map_formats.text import ParsedGrid, attach_legend, read_nested_list, read_text
from absrl.worlds.maze import (
    FLAG,
    FLOOR,
    GOAL,
    MAX_FILE_BYTES,
    START,
    SYMBOLS,
    VALID_START_SYMBOLS,
    Maze,
    Position,
)
from absrl.worlds.maze_errors import check_cell_limit, make_file_error
from absrl.worlds.options import WorldOptions
lazy from absrl.worlds.map_formats.image import read_image

# Pillow is slow to import, so it is tried only on binary files and on text-based image formats.
POSSIBLE_IMAGE_PATTERN = re.compile(rb"[^\0]*+\0|P[1-7f]\s|#define|/\* XPM|\x89PNG")
# A line that opens or closes a Markdown code block or a triple-quoted Python string.
FENCE_LINE_PATTERN = re.compile(r'''(?m)^(```\w*|(\w+ *= *)?"""\\?) *$''')


def read_maze(path: Path, options: WorldOptions | None = None) -> Maze:
    """Read the maze file at `path`. The maze may lack a start or a goal.

    Raises:
        InputError: If the file is unreadable, too large or invalid.
    """
    options = options or WorldOptions()
    source = str(path)
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise make_file_error(source, f"cannot be read ({error.strerror}).") from None
    if len(data) > MAX_FILE_BYTES:
        raise make_file_error(source, "past the limit of 16 MB. Use a smaller map.")
    header = Header(source, parse_legend(options.legend))
    if data.startswith(np.lib.format.MAGIC_PREFIX) and options.format != PNG:
        return _build_maze(_read_npy(data, header, options), header, options)
    may_be_image = options.format == PNG or (
        options.format is None and POSSIBLE_IMAGE_PATTERN.match(data)
    )
    if may_be_image and (parsed_image := read_image(data, source)) is not None:
        grid, format_name, legend = parsed_image
        return _build_maze((grid, format_name, legend | header.legend), header, options)
    text = data.decode(json.detect_encoding(data), "replace")
    if "\0" in text or options.format == PNG:
        message = (
            "this is not text, a readable image or a .npy array. Save the grid as one, or CSV."
        )
        raise make_file_error(source, message)
    return parse_maze(text, options, source)


def parse_maze(text: str, options: WorldOptions | None = None, source: str = "maze") -> Maze:
    """Parse a maze from `text`. `source` is the file name that error messages show.

    Raises:
        InputError: If `text` is not a valid maze, or `options` conflict with it.
    """
    options = options or WorldOptions()
    _check_format_option(options, source)
    text = text.removeprefix("\ufeff").replace("\N{NO-BREAK SPACE}", " ")
    text = text.replace("\N{VARIATION SELECTOR-16}", "")  # An invisible suffix of some emoji.
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "```" in text or '"""' in text:
        text = FENCE_LINE_PATTERN.sub("", text)
    lines = text.rstrip("\n").split("\n")
    header = read_header(lines, source, parse_legend(options.legend))
    return _build_maze(read_text(lines, header, options), header, options)


def _check_format_option(options: WorldOptions, source: str) -> None:
    """Raise `InputError` unless `options.format` is None or a format of text and arrays."""
    if options.format not in (None, *FORMAT_NAMES) or options.format == PNG:
        choices = ", ".join(FORMAT_NAMES)
        message = f"cannot be read as '{options.format}'. The formats are {choices}."
        raise make_file_error(source, message)


def _read_npy(data: bytes, header: Header, options: WorldOptions) -> ParsedGrid:
    """Parse a .npy file that holds a 2-D array of cells, or a 1-D array of row strings."""
    source = header.source
    _check_format_option(options, source)
    try:
        array = np.load(io.BytesIO(data), allow_pickle=False)
    except Exception as error:  # A corrupt header fails in the tokenizer, the parser or NumPy.
        message = f"this array cannot be read ({error}). Save numbers or text, with numpy.save."
        raise make_file_error(source, message) from None
    is_text = array.dtype.kind in "SU"
    if array.dtype.kind not in "biufSU" or array.ndim not in ((1, 2) if is_text else (2,)):
        message = f"this is an array of {array.dtype} with shape {array.shape}. Save a 2-D grid."
        raise make_file_error(source, message)
    check_cell_limit(source, len(array), array.size // max(len(array), 1))
    if array.dtype.kind == "S":
        array = np.char.decode(array, "latin-1")
    if is_text:
        return read_nested_list(array.tolist(), header, options)
    values, codes = np.unique(array, return_inverse=True)
    symbols = [normalize_symbol(value) for value in values]
    return attach_legend(SymbolGrid(source, codes.reshape(array.shape), symbols), header, options)


def _build_maze(parsed_grid: ParsedGrid, header: Header, options: WorldOptions) -> Maze:
    """Apply the legend, the header and the options to a parsed grid, and scale the result."""
    grid, format_name, legend = parsed_grid
    scale = header.values.get("scale", 1)
    row_count, column_count = grid.codes.shape
    if OTHER in legend:
        _check_legend_case(grid, header)
    cells = grid.apply_legend(legend, format_name)
    header.check_size(row_count, column_count)
    check_cell_limit(header.source, row_count, column_count, scale)
    notes = grid.notes
    is_f_defined = "rules" in header.values or "F" in header.legend
    if (
        not is_f_defined
        and np.any(cells == FLAG)
        and not np.any(cells == GOAL)
        and "F" in grid.count_symbols()
    ):
        notes += ("F is read as a flag to collect. If it is the finish, add --legend F=goal.",)
    start = _apply_positions(cells, grid, header, options)
    return Maze(
        cells,
        np.zeros(cells.shape, bool) if grid.wall_below is None else grid.wall_below,
        np.zeros(cells.shape, bool) if grid.wall_right is None else grid.wall_right,
        start=start,
        source=header.source,
        dialect=format_name,
        title=header.values.get("title", ""),
        rules=header.rules,
        slip=header.values.get("slip"),
        max_steps=header.values.get("max_steps"),
        rewards=header.collect_rewards(),
        distractor=header.values.get("distractor"),
        noise=header.values.get("noise"),
        notes=notes,
        method=header.values.get("method"),
    ).scale_up(scale)


def _check_legend_case(grid: SymbolGrid, header: Header) -> None:
    """Raise `InputError` if a symbol of the legend occurs in `grid` only in another letter case.

    Otherwise `x=wall,other=floor` would silently turn every `X` into floor.
    """
    grid_symbols = grid.count_symbols().keys()
    unused_by_lowercase = {symbol.lower(): symbol for symbol in header.legend.keys() - grid_symbols}
    for symbol in sorted(grid_symbols - header.legend.keys()):
        if (legend_symbol := unused_by_lowercase.get(symbol.lower())) is not None:
            message = (
                f"{format_symbol(legend_symbol)} in the legend is {format_symbol(symbol)} here. "
                "Match its case."
            )
            raise make_file_error(header.source, message)


def _apply_positions(
    cells: NDArray[np.uint8], grid: SymbolGrid, header: Header, options: WorldOptions
) -> Position | None:
    """Write the goals and flags of `header` and `options` into `cells`, and return the start.

    Each `START` in `cells` is replaced by `FLOOR`.
    """

    def check_position(
        name: str, position: Position, valid_symbols: tuple[int, ...], is_option: bool
    ) -> None:
        row, col = position
        row_count, column_count = cells.shape
        if not (0 <= row < row_count and 0 <= col < column_count):
            message = (
                f"is outside the grid. Rows run 0 to {row_count - 1} and columns 0 to "
                f"{column_count - 1}."
            )
        elif (symbol := int(cells[row, col])) not in valid_symbols:
            cell_type = SYMBOLS[symbol].name
            message = f"is a {cell_type}. Choose a floor cell, as ROW,COL from 0 at the top left."
        else:
            return
        if is_option:
            raise make_file_error(header.source, f"--{name} {row},{col} {message}")
        raise header.make_error(name, f"{name} {row},{col} {message}")

    start = options.start or _find_start_in_file(cells, grid, header)
    cells[cells == START] = FLOOR
    if options.goals:
        cells[cells == GOAL] = FLOOR
    for goal in options.goals or header.values.get("goal", ()):
        check_position("goal", goal, (FLOOR, GOAL), is_option=bool(options.goals))
        cells[tuple(goal)] = GOAL
    for flag in options.flags:
        check_position("flag", flag, (FLOOR, FLAG), is_option=True)
        cells[tuple(flag)] = FLAG
    if start is None:
        return None
    if options.start is None and "start" not in header.values and cells[start] != FLOOR:
        message = f"{start[0]},{start[1]} is the start. Put the goal and the flags elsewhere."
        raise make_file_error(header.source, message)
    check_position("start", start, VALID_START_SYMBOLS, is_option=options.start is not None)
    return start


def _find_start_in_file(
    cells: NDArray[np.uint8], grid: SymbolGrid, header: Header
) -> Position | None:
    """Return the start that `cells` or `header` gives, or raise `InputError` if there are two."""
    start_indices = np.flatnonzero(cells == START)[:2].tolist()
    starts = [divmod(index, cells.shape[1]) for index in start_indices]
    if "start" in header.values and header.values["start"] not in starts:
        starts.insert(0, header.values["start"])
    if len(starts) > 1:
        message = "a second start. Keep only one, or choose with --start ROW,COL."
        raise make_file_error(header.source, message, grid.get_line_number(starts[1][0]))
    return starts[0] if starts else None
