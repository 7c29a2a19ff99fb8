"""`absrl run`: train once, write a run directory, and print a summary."""

import shlex
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import Any

import click
lazy import rich.console
lazy import rich.progress

from absrl.cli.main import EXIT_INTERRUPTED
from absrl.cli.options import add_method_option, add_run_options, add_world_options, build_request
from absrl.errors import WriteError, escape_control_characters
from absrl.methods import format_method_name
from absrl.record.reader import is_run_directory
from absrl.record.summary_formatting import format_summary_lines
from absrl.record.writer import create_run_directory, require_empty_directory
from absrl.training.preparation import prepare_run
from absrl.training.runner import describe_failure, execute_run
lazy from absrl.core.callbacks import Progress

LOG_INTERVAL_SECONDS = 10
# Slightly above 1, because Rich stops the spinner and the clock of a task that reaches its total.
PROGRESS_BAR_TOTAL = 1.001


@click.command()
@click.argument("world")
@add_method_option
@add_run_options
@add_world_options
@click.option("--json", "as_json", is_flag=True, help="Print summary.json instead of prose.")
def run(out: Path | None, as_json: bool, **arguments: Any) -> None:
    """Run a method on WORLD: a maze file, a bundled name or gym:ID."""
    start_time = time.perf_counter()
    request = build_request(**arguments)
    if out is not None:
        require_empty_directory(out)
    with redirect_stdout(sys.stderr):  # An environment may print, and stdout is for the summary.
        prepared = prepare_run(request)
    spec, config = prepared.world.view, prepared.config
    method_name = format_method_name(config.method, config.preset)
    run_directory = out or create_run_directory(spec.name, method_name)
    # Treat SIGTERM as Ctrl-C, so that the record states why the run ended.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    playback_hint = f"Watch it: absrl-tui {shlex.quote(str(run_directory))}"
    try:
        with redirect_stdout(sys.stderr), _open_progress_display() as on_progress:
            result = execute_run(
                prepared.world,
                config,
                run_directory,
                warm_start=prepared.warm_start,
                start_time=start_time,
                on_progress=on_progress,
            )
    except KeyboardInterrupt:
        message = f"Stopped. {playback_hint}" if is_run_directory(run_directory) else "Stopped."
        click.echo(escape_control_characters(message), err=True)
        sys.exit(EXIT_INTERRUPTED)
    except (WriteError, MemoryError) as error:
        click.echo(f"error: {escape_control_characters(describe_failure(error))}", err=True)
        sys.exit(1)

    if as_json:
        click.echo(result.summary.model_dump_json())
        return
    title, *lines = format_summary_lines(result.summary)
    if spec.maze and spec.maze.dialect != "absrl" and spec.compiled:
        title += f" · read as {spec.maze.dialect}"
    for line in filter(None, [title, spec.description, *spec.notes, *lines, playback_hint]):
        click.echo(escape_control_characters(line))


@contextmanager
def _open_progress_display() -> Iterator[Callable[[Progress], None]]:
    """Yield a callback that updates a progress bar, or that logs if stderr is not a terminal."""
    if not sys.stderr.isatty():
        yield _make_progress_logger()
        return

    columns = (
        rich.progress.SpinnerColumn(),
        rich.progress.TextColumn("{task.description:8}"),
        rich.progress.BarColumn(),
        rich.progress.TextColumn("{task.fields[counts]}"),
        rich.progress.TimeElapsedColumn(),
    )
    console = rich.console.Console(stderr=True)
    with rich.progress.Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task("load", total=None, counts="")

        def update_bar(progress: Progress) -> None:
            bar.tasks[0].total = None if progress.fraction is None else PROGRESS_BAR_TOTAL
            counts = _format_counts(progress)
            bar.update(task, description=progress.stage, completed=progress.fraction, counts=counts)

        yield update_bar


def _make_progress_logger() -> Callable[[Progress], None]:
    """Create a callback that logs each new stage or solved status, and otherwise periodically."""
    logged_statuses: set[tuple[str, bool]] = set()
    last_log_time = 0.0

    def log_progress(progress: Progress) -> None:
        nonlocal last_log_time
        status = progress.stage, progress.solved_step is not None
        if status not in logged_statuses or time.monotonic() > last_log_time + LOG_INTERVAL_SECONDS:
            percentage = "" if progress.fraction is None else f" {progress.fraction:.0%}"
            with suppress(OSError):  # A closed or full stderr must not end the run.
                click.echo(f"{progress.stage}{percentage}: {_format_counts(progress)}", err=True)
            logged_statuses.add(status)
            last_log_time = time.monotonic()

    return log_progress


def _format_counts(progress: Progress) -> str:
    """Format the step count, the episode count, and the step from which the task is solved."""
    episodes = f", episode {progress.episode_count:,}" if progress.episode_count else ""
    solved = "" if progress.solved_step is None else f", solved since step {progress.solved_step:,}"
    return f"{progress.step_count:,} steps{episodes}{solved}"
