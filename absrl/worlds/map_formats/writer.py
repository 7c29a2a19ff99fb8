"""The writer of the native maze format."""

import numpy as np
from numpy.typing import NDArray

from absrl.worlds.map_formats.header import REWARD_SUFFIX
from absrl.worlds.maze import FLOOR, START, Maze

LINE_ART_PITCH = 4  # The number of characters from one post to the next.


def format_maze(maze: Maze) -> str:
    """Return `maze` as text in the native format, from which `parse_maze` restores it."""
    scale, unscaled_maze = maze.scale, maze.remove_scaling()
    if _has_same_grid(unscaled_maze.scale_up(scale), maze):
        maze = unscaled_maze
    else:  # A cell was edited inside a block, so the maze is written at full size.
        scale = 1
    cells = maze.cells.copy()
    # The rules are always written, or a grid of only S, F, H and G would be read as FrozenLake.
    settings: dict[str, object] = {
        "title": " ".join(maze.title.replace("\r", "\n").split("\n")) or None,
        "rules": maze.rules,
        "method": maze.method,
        "scale": scale if scale > 1 else None,
        "slip": maze.slip,
        "max_steps": maze.max_steps,
        "distractor": maze.distractor,
        "noise": maze.noise,
    }
    if maze.start is not None:
        row, col = maze.start
        if cells[row, col] == FLOOR:
            cells[row, col] = START
        else:
            settings["start"] = f"{row},{col}"
    settings |= {name + REWARD_SUFFIX: value for name, value in maze.rewards.items()}
    header = "".join(f"{key}: {value}\n" for key, value in settings.items() if value is not None)
    if maze.wall_below.any() or maze.wall_right.any():
        cells = _draw_line_art(cells, maze.wall_below, maze.wall_right)
    lines = np.pad(cells, ((0, 0), (0, 1)), constant_values=ord("\n"))
    return f"{header}\n{lines.tobytes().decode()}"


def _has_same_grid(first: Maze, second: Maze) -> bool:
    """Return whether two mazes have the same start, cells and walls."""
    return (
        first.start == second.start
        and np.array_equal(first.cells, second.cells)
        and np.array_equal(first.wall_below, second.wall_below)
        and np.array_equal(first.wall_right, second.wall_right)
    )


def _draw_line_art(
    cells: NDArray[np.uint8], wall_below: NDArray[np.bool_], wall_right: NDArray[np.bool_]
) -> NDArray[np.uint8]:
    """Return the ASCII codes of the grid as line art, one array row for each line of text."""
    row_count, column_count = cells.shape
    pitch = LINE_ART_PITCH
    codes = np.full((2 * row_count + 1, pitch * column_count + 1), ord(" "), np.uint8)
    codes[[0, -1]] = ord("-")
    codes[:, [0, -1]] = ord("|")
    codes[2::2, 1:][wall_below.repeat(pitch, 1)] = ord("-")
    codes[1::2, pitch::pitch][wall_right] = ord("|")
    codes[::2, ::pitch] = ord("+")
    codes[1::2, pitch // 2 :: pitch] = np.where(cells == FLOOR, ord(" "), cells)
    return codes
