"""Measure the speedup of a sweep with two workers, and check that its results are the same.

Usage: python benchmarks/sweep.py [SEEDS]
"""

import csv
import subprocess
import sys
import tempfile
import time
from pathlib import Path

DEFAULT_SEED_COUNT = 25
SWEEP_ARGUMENTS = ["basic", "low_connectivity", "--method=topology", "--method=uniform"]
SWEEP_ARGUMENTS += ["--vary=regions=9,16,25,36"]


def time_sweep(output_directory: Path, worker_count: int, seed_count: int) -> float:
    """Return the seconds that `absrl sweep` takes, including its start-up and its table."""
    options = [f"--seeds={seed_count}", f"--workers={worker_count}", f"--out={output_directory}"]
    command = [sys.executable, "-m", "absrl", "sweep", *SWEEP_ARGUMENTS, *options]
    start_time = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start_time


def read_untimed_results(sweep_directory: Path) -> list[list[str]]:
    """Read the rows of results.csv without their durations."""
    with (sweep_directory / "results.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return [[cell for name, cell in row.items() if not name.startswith("seconds")] for row in rows]


def main() -> None:
    seed_count = int(sys.argv[1]) if sys.argv[1:] else DEFAULT_SEED_COUNT
    with tempfile.TemporaryDirectory() as temporary_directory:
        root = Path(temporary_directory)
        time_sweep(root / "warm_up", 1, 1)  # This compiles the kernels, if they are not cached.
        serial_seconds = time_sweep(root / "serial", 1, seed_count)
        parallel_seconds = time_sweep(root / "parallel", 2, seed_count)
        results = read_untimed_results(root / "serial")
        is_identical = results == read_untimed_results(root / "parallel")
    print(
        f"{len(results)} runs: one worker {serial_seconds:.1f} s, "
        f"two workers {parallel_seconds:.1f} s"
    )
    print(f"two workers are {serial_seconds / parallel_seconds:.2f} times as fast (target: 1.7)")
    print("the results are the same" if is_identical else "THE RESULTS DIFFER")
    sys.exit(0 if is_identical else 1)


if __name__ == "__main__":
    main()
