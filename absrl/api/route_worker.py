"""A subprocess that solves mazes exactly for the app's editor, which must not import numba.

It reads pickled `Maze` objects from stdin until EOF, and writes the pickled result of
`compute_optimal_path` for each to stdout.
"""

import contextlib
import pickle
import sys

import numpy as np
from numpy.typing import NDArray

from absrl.evaluation.evaluator import PolicyEvaluator
from absrl.worlds.grid.world import create_grid_world
from absrl.worlds.maze import Maze


def compute_optimal_path(maze: Maze) -> tuple[NDArray[np.int32], float, float]:
    """Return the optimal policy's path as (row, col) rows, expected steps and success rate."""
    world = create_grid_world(maze)
    evaluator = PolicyEvaluator(world, world.view.discount)
    solution, result = evaluator.solution, evaluator.optimal_result
    assert world.table is not None and solution and result
    path, _ = evaluator.exact_evaluator.trace_path(solution.q.argmax(axis=1).astype(np.int32))
    return world.table.coordinates[path, :2], result.steps, result.success


def main() -> None:
    with contextlib.suppress(EOFError):
        while True:
            pickle.dump(compute_optimal_path(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
