"""Formatting of rows as CSV, escaped so that a spreadsheet reads no text as a formula."""

import csv
import io
from collections.abc import Sequence
from typing import Any

from absrl.errors import escape_control_characters

FORMULA_PREFIXES = ("=", "+", "-", "@")

type Row = dict[str, Any]


def format_csv(rows: Sequence[Row], leading_columns: Sequence[str] = ()) -> str:
    """Return `rows` as CSV with a header. None and a missing key are empty cells.

    The columns are `leading_columns`, followed by the other keys in order of first appearance.
    """
    columns = dict.fromkeys([*leading_columns, *(name for row in rows for name in row)])
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(map(_format_cell, columns))
    writer.writerows([_format_cell(row.get(name)) for name in columns] for row in rows)
    return buffer.getvalue()


def _format_cell(value: Any) -> Any:
    """Escape text, round a float to 12 significant digits, and convert a bool to 0 or 1."""
    if isinstance(value, str):
        text = escape_control_characters(value)
        return f"'{text}" if text.lstrip().startswith(FORMULA_PREFIXES) else text
    if isinstance(value, float):
        return f"{value:.12g}"
    return int(value) if isinstance(value, bool) else value
