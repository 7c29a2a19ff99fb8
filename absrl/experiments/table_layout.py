"""Alignment of a table's columns as text, within a maximum width."""

from collections.abc import Container, Iterator, Sequence

type Column = tuple[str, ...]
"""A heading, followed by one cell for each row."""

SEPARATOR = "  "


def format_columns(
    columns: Sequence[Column], left_aligned: Container[str], max_width: int
) -> Iterator[str]:
    """Yield the lines of a table whose first two columns are the world and the method.

    Columns with no cells are omitted. If the rows exceed `max_width`, each world becomes a
    subheading, and the columns that still do not fit continue in further blocks that repeat the
    method. No cell is truncated.
    """
    worlds, methods, *values = (
        _pad_column(column, column[0] in left_aligned) for column in columns if any(column[1:])
    )
    if _compute_width([worlds, methods, *values]) <= max_width:
        yield from _join_rows([worlds, methods, *values])
        return

    indent = ("",) * len(worlds)
    blocks = [[indent, methods]]
    for column in values:
        if len(blocks[-1]) > 2 and _compute_width([*blocks[-1], column]) > max_width:
            blocks.append([indent, methods])
        blocks[-1].append(column)
    for block_index, block in enumerate(blocks):
        if block_index:
            yield ""
        heading, *rows = _join_rows(block)
        yield heading
        for row_index, row in enumerate(rows, 1):
            if row_index == 1 or worlds[row_index] != worlds[row_index - 1]:
                yield worlds[row_index].rstrip()
            yield row


def _pad_column(column: Column, is_left_aligned: bool) -> Column:
    pad = str.ljust if is_left_aligned else str.rjust
    width = max(map(len, column))
    return tuple(pad(cell, width) for cell in column)


def _compute_width(columns: Sequence[Column]) -> int:
    return len(SEPARATOR.join(column[0] for column in columns))


def _join_rows(columns: Sequence[Column]) -> Iterator[str]:
    return (SEPARATOR.join(row).rstrip() for row in zip(*columns, strict=True))
