"""Measures CPU time from a key press to its frame at 160×48, in a large tree and the editors.

Usage: python benchmarks/tree.py
"""

import asyncio
import tempfile
import time
from pathlib import Path

import numpy as np
from app import recorded

from absrl.record.reader import RunReader
from absrl_tui.app import AbsrlApp

LARGE_TREE_RUN = ("taxi_30", "--preset=paper", "--set=step_limit=30000000")
# For the arguments of each run: (scenario name, setup keys, timed keys) tuples.
SCENARIOS_BY_RUN = {
    LARGE_TREE_RUN: (
        ("by split", "end", "N " * 60),
        ("by round", "", "R " * 10 + "r " * 10),
        ("cursor", "", "right down " * 20),
        ("in the tree", "escape tab tab", "right right down up down " * 16),
    ),
    ("low_connectivity",): (
        ("by sweep", "] ] ]", ". " * 12),
        ("brush stroke", "end A space", "right " * 14 + "down " * 10 + "left " * 14),
    ),
    ("office_36",): (("cut, split and undo", "end A", "up left space u " * 15),),
}


async def measure_key_latency(
    run_directory: Path, scenarios: tuple[tuple[str, str, str], ...]
) -> None:
    """Print the median and 95th percentile CPU time per key for each of `scenarios`."""
    reader = RunReader(run_directory)
    assert reader.summary is not None
    print(f"{reader.summary.world}: {reader.summary.abstract_states:,} abstract states")
    app = AbsrlApp(lambda app: app.open_runs([reader]), frame_seconds=0)
    async with app.run_test(size=(160, 48)) as pilot:
        for name, setup_keys, timed_keys in scenarios:
            await pilot.press(*setup_keys.split())
            seconds = []
            for key in timed_keys.split():
                start_time = time.process_time()
                app.screen.perform_action(app.screen.actions_by_key[key])
                seconds.append(time.process_time() - start_time)
            median, percentile_95 = np.percentile(seconds, [50, 95]) * 1000
            print(f"  {name:20} median {median:.0f} ms, 95th percentile {percentile_95:.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        for run_arguments, scenarios in SCENARIOS_BY_RUN.items():
            asyncio.run(
                measure_key_latency(
                    recorded(Path(temporary_directory), run_arguments[0], *run_arguments), scenarios
                )
            )
