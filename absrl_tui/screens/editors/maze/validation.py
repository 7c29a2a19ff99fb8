"""The checks of an edited maze that do not require solving it."""

import numpy as np

from absrl.errors import InputError
from absrl.worlds.grid.reachability import build_cell_graph
from absrl.worlds.maze import WALL, Maze
from absrl_tui.screens.common.formatting import capitalize_message
from absrl_tui.screens.common.reachability import Reachability


class MazeValidation:
    """The result of validating a maze.

    Attributes:
        reachability: The cells that can be reached from the start.
        unreachable_cell_count: The number of unreachable non-wall cells, or 0 without a start.
        error_message: Why the task cannot be completed, or None if it can.
    """

    def __init__(self, maze: Maze) -> None:
        self.reachability = Reachability(maze)
        is_reachable = self.reachability.distances >= 0
        is_unreachable = ~is_reachable & (maze.cells != WALL)
        self.unreachable_cell_count = (
            int(np.count_nonzero(is_unreachable)) if is_reachable.any() else 0
        )
        self.error_message: str | None = None
        try:
            build_cell_graph(maze)
        except InputError as error:
            # The sentences after the first are hints about editing the file.
            first_sentence = str(error).removeprefix(f"{maze.source}: ").partition(". ")[0]
            self.error_message = capitalize_message(first_sentence.removesuffix(".") + ".")
