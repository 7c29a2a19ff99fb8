"""Measure the maze editor at 80×24 over a simulated SSH link.

Usage: python benchmarks/editor.py [WORLD]
"""

import re
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from pseudo_terminal import APP_COMMAND, SSH_ENVIRONMENT, PseudoTerminal

BYTES_PER_SECOND = 64_000
STROKE_COUNT = 40
TIMEOUT_SECONDS = 90


def matches_screen(terminal: PseudoTerminal, pattern: str) -> bool:
    return re.search(pattern, terminal.get_screen_text()) is not None


def measure_stroke(terminal: PseudoTerminal, keys: str) -> tuple[float, int]:
    """Send `keys`. Return the seconds until a maze row changes, and the total bytes received."""
    start_offset, start_time = len(terminal.received), time.perf_counter()
    terminal.send_input(keys)
    terminal.wait_until(
        lambda: re.search(rb"\x1b\[([3-9]|1\d|20);\d+H", terminal.received[start_offset:])
    )
    seconds = time.perf_counter() - start_time
    terminal.wait_until_idle(0.25)
    return seconds, len(terminal.received) - start_offset


def main() -> None:
    world = sys.argv[1] if len(sys.argv) > 1 else "low_connectivity"
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory, environment = (
            Path(temporary_directory),
            {"XDG_STATE_HOME": temporary_directory, **SSH_ENVIRONMENT},
        )
        for options in (["--out=old"], ["--out=warm", "--from=old"]):  # Kernels are compiled here.
            command = [sys.executable, "-m", "absrl", "run", world, *options]
            subprocess.run(command, check=True, capture_output=True, cwd=directory)
        with PseudoTerminal(
            [*APP_COMMAND, "old"], directory, (80, 24), environment, BYTES_PER_SECOND
        ) as terminal:
            terminal.wait_for_screen_text("pause")
            terminal.send_input("GM")
            first_route_seconds = terminal.wait_until(
                partial(matches_screen, terminal, r"optimal +\d")
            )
            print(f"the editor and its first optimal route: {first_route_seconds:.2f} s")
            terminal.wait_until_idle()
            # Each position is clicked twice, to paint a wall and to remove it.
            positions = [
                (12 + 7 * (index // 2) % 30, 4 + 5 * (index // 2) % 15)
                for index in range(STROKE_COUNT)
            ]
            strokes = [
                measure_stroke(terminal, f"\x1b[<0;{x};{y}M\x1b[<0;{x};{y}m") for x, y in positions
            ]
            seconds, byte_counts = (sorted(column) for column in zip(*strokes, strict=True))
            print(
                f"a stroke shows in {1000 * statistics.median(seconds):.0f} ms, "
                f"{1000 * seconds[int(0.95 * STROKE_COUNT)]:.0f} at the 95th percentile; "
                f"with its new route it sends {statistics.median(byte_counts):,.0f} bytes, "
                f"and at most {byte_counts[-1]:,}"
            )
            terminal.send_input("4 \r")  # Paint a trap at the cursor, and continue the run.
            start_time = time.perf_counter()
            for label, pattern in (("story", "playing +━"), ("agent", "steps/s")):
                terminal.wait_until(partial(matches_screen, terminal, pattern), TIMEOUT_SECONDS)
                print(
                    f"the continued run's {label} moves in {time.perf_counter() - start_time:.2f} s"
                )
            terminal.send_input("q")
            terminal.wait_for_exit()


if __name__ == "__main__":
    main()
