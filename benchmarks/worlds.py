"""Measure the CPU seconds to generate, read and build mazes: python benchmarks/worlds.py"""

import resource
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from absrl.worlds.grid.generator import generate_maze
from absrl.worlds.grid.world import create_grid_world
from absrl.worlds.map_formats.reader import read_maze
from absrl.worlds.map_formats.writer import format_maze

# (kind, side length, flag count), in increasing size because peak memory never decreases.
CASES = [("rooms", 57, 3), ("rooms", 181, 3), ("rooms", 573, 3), ("open", 1101, 3)]


def measure_cpu_time[Result](function: Callable[[], Result]) -> tuple[Result, float]:
    """Call `function`, and return its result and the CPU seconds that it took."""
    start_time = time.process_time()
    return function(), time.process_time() - start_time


def main() -> None:
    print(f"{'maze':12}{'states':>12}{'generate':>10}{'read':>8}{'build':>8}{'peak MB':>9}")
    for kind, side_length, flag_count in CASES:
        maze, generate_seconds = measure_cpu_time(
            partial(generate_maze, kind, side_length, side_length, flags=flag_count)
        )
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "maze.txt")
            path.write_text(format_maze(maze), encoding="utf-8")
            maze, read_seconds = measure_cpu_time(partial(read_maze, path))
        world, build_seconds = measure_cpu_time(partial(create_grid_world, maze))
        peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(
            f"{f'{kind} {side_length}':12}{world.view.state_count:12,}{generate_seconds:10.3f}"
            f"{read_seconds:8.3f}{build_seconds:8.3f}{peak_megabytes:9.0f}"
        )


if __name__ == "__main__":
    main()
