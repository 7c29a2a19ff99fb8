"""Helpers that compare mazes."""

from dataclasses import fields

import numpy as np

from absrl.worlds.map_formats.reader import parse_maze
from absrl.worlds.map_formats.writer import format_maze
from absrl.worlds.maze import START, Maze

# These describe the file that a maze was read from, and not the maze.
PROVENANCE_FIELDS = {"source", "dialect", "notes"}


def format_rows(maze):
    """Return the rows of `maze` in the native format, with the start, separated by spaces."""
    cells = maze.cells.copy()
    if maze.start is not None:
        cells[maze.start] = START
    return " ".join(row.tobytes().decode() for row in cells)


def assert_round_trip(maze):
    """Assert that writing `maze` and parsing the text restores it."""
    restored = parse_maze(format_maze(maze))
    for name in {field.name for field in fields(Maze)} - PROVENANCE_FIELDS:
        assert np.array_equal(getattr(restored, name), getattr(maze, name)), name
