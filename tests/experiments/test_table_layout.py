"""Alignment of a table's columns."""

from absrl.experiments.table_layout import format_columns

COLUMNS = [
    ("world", "basic", "basic", "traps"),
    ("method", "TOPOLOGY+", "UNIFORM+", "q"),
    ("unused", "", "", ""),
    ("steps", "1", "22", "333"),
    ("seconds", "4", "5", "6"),
]


def test_format_columns_keeps_rows_that_fit():
    assert list(format_columns(COLUMNS, {"world", "method"}, 32)) == [
        "world  method     steps  seconds",
        "basic  TOPOLOGY+      1        4",
        "basic  UNIFORM+      22        5",
        "traps  q            333        6",
    ]


def test_format_columns_splits_wide_rows_without_truncation():
    assert list(format_columns(COLUMNS, {"world", "method"}, 20)) == [
        "  method     steps",
        "basic",
        "  TOPOLOGY+      1",
        "  UNIFORM+      22",
        "traps",
        "  q            333",
        "",
        "  method     seconds",
        "basic",
        "  TOPOLOGY+        4",
        "  UNIFORM+         5",
        "traps",
        "  q                6",
    ]
