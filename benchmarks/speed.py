"""Measure `absrl run`: seconds to solve and to finish, start-up time, and peak memory.

    python benchmarks/speed.py [MAZE] [--large]

Times are CPU times. Ratios compare measurements from the same invocation, since machines are
noisy. `--large` adds a maze near the limit on states, which takes minutes and 4 GB.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import absrl
from absrl.worlds.map_formats.writer import format_maze

REPEAT_COUNT = 3
BASELINE_IMPORTS = "import numba, sklearn.cluster, scipy.sparse.csgraph"


class ProcessResult(NamedTuple):
    cpu_seconds: float
    peak_memory_bytes: int
    stdout: bytes


def run_python(*arguments, **environment):
    """Run Python with `arguments` and additional environment variables, and measure it."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    child = subprocess.Popen([sys.executable, *arguments], env=os.environ | environment, **pipes)
    stdout = child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, arguments
    return ProcessResult(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024, stdout)


def run_absrl(*arguments, **environment):
    """Run `absrl run` into a temporary directory. Its stdout is the summary as JSON."""
    with tempfile.TemporaryDirectory() as run_directory:
        options = "--out", run_directory, "--json"
        return run_python("-m", "absrl", "run", *arguments, *options, **environment)


def measure_median_seconds(run_process, *arguments):
    """Call `run_process(*arguments)` REPEAT_COUNT times, and return the median CPU time."""
    return statistics.median(run_process(*arguments).cpu_seconds for _ in range(REPEAT_COUNT))


def report_run_times(maze):
    """Print each method's time to solve and to finish `maze`, and times with a cold cache."""
    import_seconds = measure_median_seconds(run_python, "-c", BASELINE_IMPORTS)
    print(f"`{BASELINE_IMPORTS}`: {import_seconds:.2f} s")
    for method in ("topology-paper", "topology", "sweeping", "q"):
        arguments = (maze, f"--method={method}", "--seed=1000")
        summary = json.loads(run_absrl(*arguments).stdout)
        step_count = summary["steps_total"]
        stop_when_solved = f"--set=step_limit={summary['steps_to_solve'] or step_count}"
        solve_seconds = measure_median_seconds(run_absrl, *arguments, stop_when_solved)
        total_seconds = measure_median_seconds(run_absrl, *arguments)
        print(
            f"{method}: solved in {solve_seconds:.2f} s and finished in {total_seconds:.2f} s, "
            f"{total_seconds / import_seconds:.2f}× the imports; "
            f"{step_count / total_seconds / 1e3:,.0f}k steps a second in all"
        )
    for method in ("topology-paper", "topology"):
        with tempfile.TemporaryDirectory() as cache_directory:
            process = run_absrl(maze, f"--method={method}", NUMBA_CACHE_DIR=cache_directory)
        print(f"a first run of {method}, which compiles: {process.cpu_seconds:.0f} s")


def report_scaling(maze_sizes):
    """Print time and memory on a generated maze for each `(side length, flag count)`."""
    baseline_bytes = run_absrl("four_rooms").peak_memory_bytes
    previous_state_count = previous_seconds = None
    for side, flag_count in maze_sizes:
        maze = absrl.generate_maze("rooms", side, side, seed=1000, flags=flag_count)
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "rooms.txt")
            path.write_text(format_maze(maze))
            seconds, peak_bytes, stdout = run_absrl(str(path))
        summary = json.loads(stdout)
        state_count = summary["states"]
        outcome = "solved" if summary["solved"] else "NOT solved"
        print(
            f"{side}×{side} with {flag_count} flags, {state_count:,} states: {outcome} in "
            f"{seconds:.1f} s and {peak_bytes / 1e6:,.0f} MB, "
            f"{(peak_bytes - baseline_bytes) / state_count:.0f} bytes a state more than a tiny run"
        )
        if previous_state_count:
            state_ratio, time_ratio = state_count / previous_state_count, seconds / previous_seconds
            print(f"  {state_ratio:.1f}× the states, {time_ratio:.1f}× the time")
        previous_state_count, previous_seconds = state_count, seconds


if __name__ == "__main__":
    maze_names = [argument for argument in sys.argv[1:] if argument != "--large"]
    report_run_times(maze_names[0] if maze_names else "low_connectivity")
    report_scaling([(62, 3), (196, 3), *([(110, 10)] if "--large" in sys.argv else [])])
