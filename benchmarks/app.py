"""Benchmarks of the app, each through the real command on a pseudo-terminal of 120×36.

Usage: python benchmarks/app.py [start] [bytes] [paused] [keys] [link] [worker]
"""

import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from pseudo_terminal import APP_COMMAND, SSH_ENVIRONMENT, PseudoTerminal

MAZE = "low_connectivity"
EMPTY_APP_SOURCE = """
from textual.app import App
from textual.widgets import Label
class Empty(App):
    def compose(self):
        yield Label("quit")
Empty().run()
"""
ARROW_KEYS = ("\x1b[C", "\x1b[B")
KEYS = (*"..,<<>o", *ARROW_KEYS, *"ozzLJsZZeEcxyaa[]")
SLOW_BYTES_PER_SECOND = 30_000


def ensure_run(scratch_directory: Path, name: str, *arguments: object) -> Path:
    """Return the directory `name`, after running `absrl run *arguments` if it does not exist."""
    if not (scratch_directory / name).exists():
        command = [sys.executable, "-m", "absrl", "run", *map(str, arguments), f"--out={name}"]
        subprocess.run(command, cwd=scratch_directory, check=True, capture_output=True)
    return scratch_directory / name


def ensure_large_map_run(scratch_directory: Path) -> Path:
    """Return a run on a 512×512 map of 32×32 rooms, with one random door in each thin wall."""
    cells, rng = np.full((512, 512), "."), np.random.default_rng(0)
    cells[31:-1:32] = cells[:, 31:-1:32] = "#"
    for line, room in itertools.product(range(31, 511, 32), range(0, 512, 32)):
        cells[line, room + rng.integers(31)] = cells[room + rng.integers(31), line] = "."
    cells[3, 3], cells[200, 200] = "S", "G"
    (scratch_directory / "large.txt").write_text("\n".join(map("".join, cells)), encoding="utf-8")
    return ensure_run(scratch_directory, "large", "large.txt", "--set=step_limit=6000000")


def get_cpu_seconds(terminal: PseudoTerminal) -> float:
    """Return the command's user and system CPU time, which is independent of machine load."""
    return sum(psutil.Process(terminal.process.pid).cpu_times()[:2])


def measure_startup(scratch_directory: Path) -> None:
    """Print the time to the first frame, relative to an empty Textual app."""

    def measure_first_frame(*command: object) -> float:
        with PseudoTerminal(command, scratch_directory) as terminal:
            terminal.wait_for_output("quit")
            seconds = time.perf_counter() - terminal.start_time
            terminal.send_input("q\x11")
            terminal.wait_for_exit()
        return seconds

    run = ensure_run(scratch_directory, "default", MAZE)
    commands = [(sys.executable, "-c", EMPTY_APP_SOURCE), (*APP_COMMAND, MAZE), (*APP_COMMAND, run)]
    rounds = [[measure_first_frame(*command) for command in commands] for _ in range(7)]
    empty, live, replay = np.median(rounds, axis=0)
    print(
        f"first frame: empty app {empty:.2f} s, a new run {live:.2f} s ({live / empty:.2f}×), a "
        f"replay {replay:.2f} s ({replay / empty:.2f}×); target 2.5×"
    )


def measure_bandwidth(scratch_directory: Path) -> None:
    """Print the output rate and the CPU use while a whole run plays over SSH."""
    for world in (MAZE, "gym:MountainCar-v0"):  # The second has video frames.
        _measure_world_bandwidth(scratch_directory, world)


def _measure_world_bandwidth(scratch_directory: Path, world: str) -> None:
    with PseudoTerminal(
        (*APP_COMMAND, world), scratch_directory, environment=SSH_ENVIRONMENT
    ) as terminal:
        totals = [0]
        while "■ end" not in terminal.get_screen_text():
            terminal.read_output(1)
            totals.append(len(terminal.received))
        cpu_fraction = get_cpu_seconds(terminal) / len(totals)
    rates = np.diff(totals) / 1000
    print(
        f"{world} over SSH: {len(rates)} s to its end, {rates.mean():.0f} kB/s on "
        f"average, {rates.max():.0f} kB in the busiest second (target 100), "
        f"{cpu_fraction:.0%} of a core"
    )


def measure_idle_cost(scratch_directory: Path) -> None:
    """Print the output and the CPU use of the paused app."""
    run = ensure_run(scratch_directory, "default", MAZE)
    cases = {"a finished run": [run], "a live run": [MAZE, "--method=q", "--episodes=1000000"]}
    for name, arguments in cases.items():
        with PseudoTerminal(
            (*APP_COMMAND, *arguments), scratch_directory, environment=SSH_ENVIRONMENT
        ) as terminal:
            terminal.wait_for_output("steps/s")
            terminal.read_output(2)
            terminal.send_input(" ")
            terminal.wait_until_idle(0.5)
            initial_byte_count, initial_cpu_seconds = (
                len(terminal.received),
                get_cpu_seconds(terminal),
            )
            terminal.read_output(10)
            cpu_fraction = (get_cpu_seconds(terminal) - initial_cpu_seconds) / 10
            print(
                f"paused on {name}: {len(terminal.received) - initial_byte_count} bytes in 10 s, "
                f"{cpu_fraction:.1%} of a core (targets 0 and 2%)"
            )
            terminal.send_input("q")
            terminal.wait_for_exit()


def measure_key_latency(scratch_directory: Path) -> None:
    """Print the time from a key press to the last byte of the resulting frame."""
    runs = {
        "TOPOLOGY": ensure_run(scratch_directory, "default", MAZE),
        "TOPOLOGY+": ensure_run(scratch_directory, "variant", MAZE, "--method=topology"),
        "a 512×512 map": ensure_large_map_run(scratch_directory),
        "100,000 episodes": ensure_run(
            scratch_directory, "long", MAZE, "--method=topology", "--episodes=100000"
        ),
    }
    for name, run in runs.items():
        latencies, cpu_milliseconds = [], []
        with PseudoTerminal((*APP_COMMAND, run), scratch_directory) as terminal:
            terminal.wait_for_output("quit")
            terminal.send_input(" ")
            for seek_count in (4, 10, 8, 10, 8, 6):  # The same keys, at six timeline positions.
                terminal.send_input(">" * seek_count)
                terminal.wait_until_idle(0.5)
                for key in KEYS:
                    initial_cpu_seconds, press_time = get_cpu_seconds(terminal), time.perf_counter()
                    terminal.send_input(key)
                    terminal.wait_until_idle(0.25)
                    if terminal.last_output_time > press_time:
                        latencies.append(1000 * (terminal.last_output_time - press_time))
                        cpu_milliseconds.append(
                            1000 * (get_cpu_seconds(terminal) - initial_cpu_seconds)
                        )
        median, percentile_95 = np.percentile(latencies, [50, 95])
        print(
            f"key to the frame's last byte, {name}: median {median:.0f} ms, 95th percentile "
            f"{percentile_95:.0f} ms (target 50), worst {max(latencies):.0f} ms, "
            f"{len(latencies)} keys; "
            f"processor time, 95th percentile {np.percentile(cpu_milliseconds, 95):.0f} ms"
        )


def measure_slow_connection(scratch_directory: Path) -> None:
    """Print the latency of pausing and quitting on a slow connection."""
    run = ensure_run(scratch_directory, "default", MAZE)
    for name, is_buffered in (("buffered as by sshd", True), ("blocking, and mute", False)):
        pause_latencies, quit_latencies = [], []
        for seek_keys in (
            ">>>>",
            "]",
            "]]]]>>",
        ):  # The most output: visits, embedding, learning.
            options = {
                "bytes_per_second": SLOW_BYTES_PER_SECOND,
                "is_buffered": is_buffered,
                "sends_responses": is_buffered,
            }
            with PseudoTerminal(
                (*APP_COMMAND, run), scratch_directory, environment=SSH_ENVIRONMENT, **options
            ) as terminal:
                terminal.wait_for_output("quit")
                terminal.send_input(seek_keys)
                terminal.read_output(3)
                terminal.send_input(" ")
                pause_latencies.append(terminal.wait_for_output("paused", len(terminal.received)))
                terminal.send_input(" ")
                terminal.read_output(2)
                terminal.send_input("q")
                quit_latencies.append(terminal.wait_for_output("\x1b[?1049l"))
                quit_latencies[-1] += terminal.wait_until(
                    lambda: terminal.process.poll() is not None
                )
        print(
            f"30 kB/s, {name}: pause in {max(pause_latencies):.2f} s, "
            f"quit in {max(quit_latencies):.2f} s at worst (target 1)"
        )


def measure_training_overhead(scratch_directory: Path) -> None:
    """Print how much the app slows down the run that it displays."""
    arguments = (MAZE, "--method=topology", "--episodes=30000")

    def read_run_seconds(run: Path) -> float:
        return sum(json.loads((run / "summary.json").read_bytes())["seconds"].values())

    headless_seconds, attached_seconds = [], []
    for index in range(5):
        headless_seconds.append(
            read_run_seconds(ensure_run(scratch_directory, f"alone-{index}", *arguments))
        )
        run = scratch_directory / f"watched-{index}"
        with PseudoTerminal(
            (*APP_COMMAND, *arguments, f"--out={run}"), scratch_directory
        ) as terminal:
            while not (run / "summary.json").exists():
                terminal.read_output(0.2)
        attached_seconds.append(read_run_seconds(run))
    headless_median, attached_median = (
        statistics.median(headless_seconds),
        statistics.median(attached_seconds),
    )
    print(
        f"a worker alone {headless_median:.2f} s, watched {attached_median:.2f} s: "
        f"{attached_median / headless_median - 1:+.0%} (target 15%)"
    )


BENCHMARKS = {
    "start": measure_startup,
    "bytes": measure_bandwidth,
    "paused": measure_idle_cost,
    "keys": measure_key_latency,
    "link": measure_slow_connection,
    "worker": measure_training_overhead,
}


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch_directory:
        # This first run compiles the kernels, if they are not cached.
        ensure_run(Path(scratch_directory), "default", MAZE)
        for name in sys.argv[1:] or BENCHMARKS:
            BENCHMARKS[name](Path(scratch_directory))


if __name__ == "__main__":
    main()
