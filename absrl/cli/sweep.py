"""`absrl sweep`: run worlds × methods × settings × seeds in parallel."""

import shlex
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click
lazy import rich.console
lazy import rich.progress

from absrl.cli.options import (
    KEY_VALUE_TYPE,
    METHOD_HELP,
    METHOD_TYPE,
    KeyValuePairs,
    add_setting_options,
    add_warm_start_options,
    add_world_options,
)
from absrl.errors import InputError, escape_control_characters
from absrl.experiments.spec import (
    DEFAULT_SEED_COUNT,
    ParameterGrid,
    SweepSpec,
    find_sweep_file,
    list_shipped_sweeps,
    read_spec,
)
from absrl.worlds.options import WorldOptions
from absrl.worlds.registry import distribute_options
lazy from absrl.cli.report import FORMATS, print_report
lazy from absrl.experiments.plan import plan_sweep
lazy from absrl.experiments.runner import run_sweep
lazy from absrl.experiments.storage.reader import SweepReader
lazy from absrl.experiments.tables import describe_failed_run

LOG_INTERVAL_SECONDS = 10


@click.command(epilog=f"\b\nShipped sweeps: {', '.join(list_shipped_sweeps())}.")
@click.argument("names", metavar="[SWEEP] [WORLD]...", nargs=-1)
@click.option(
    "--method",
    "methods",
    type=METHOD_TYPE,
    multiple=True,
    help=f"{METHOD_HELP} Repeat it for each.",
)
@click.option("--seeds", type=click.IntRange(1), help=f"How many.  [default: {DEFAULT_SEED_COUNT}]")
@click.option("--first-seed", type=click.IntRange(0), help="Seeds count from it.  [default: 0]")
@click.option(
    "--vary",
    type=KEY_VALUE_TYPE,
    multiple=True,
    metavar="KEY=A,B,C",
    help="A setting, or preset, to vary.",
)
@add_setting_options
@add_warm_start_options
@add_world_options
@click.option("--config", type=click.Path(path_type=Path), help="Another way to give SWEEP.")
@click.option(
    "--out", type=click.Path(path_type=Path), help="A new directory, or this sweep's to finish."
)
@click.option("--workers", type=click.IntRange(1), help="Processes.  [default: every core]")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster instead.")
def sweep(
    names: tuple[str, ...],
    methods: tuple[str, ...],
    seeds: int | None,
    first_seed: int | None,
    vary: KeyValuePairs,
    preset: str | None,
    episodes: int | None,
    pairs: KeyValuePairs,
    start_from: str | None,
    at: int | None,
    abstraction: str | None,
    options: WorldOptions,
    config: Path | None,
    out: Path | None,
    workers: int | None,
    scheduler: str | None,
) -> None:
    """Run worlds × methods × settings × seeds.

    SWEEP is a TOML file or a shipped sweep's name; worlds and options replace its own. Started
    again, a sweep finishes only what is missing.
    """
    if workers and scheduler:
        raise InputError(f"--workers {workers} sets local processes. Omit it with --scheduler.")
    if config is None and names and (config := find_sweep_file(names[0])):
        names = names[1:]
    if not names and options != WorldOptions():
        raise InputError("--start and the other world options need a WORLD. Name one.")
    arguments: dict[str, object] = {"preset": preset, "episodes": episodes}
    arguments |= {"from": start_from, "at": at, "abstraction": abstraction}
    overrides = ParameterGrid(
        worlds=tuple(distribute_options(names, options).items()),
        methods=methods,
        settings=dict(pairs)
        | {key: value for key, value in arguments.items() if value is not None},
        vary=_parse_varied_values(vary),
    )
    spec = (read_spec(config) if config else SweepSpec()).apply_overrides(
        overrides, seeds, first_seed
    )
    _execute_sweep(spec, out, workers, scheduler)


def _parse_varied_values(vary: KeyValuePairs) -> dict[str, list[str]]:
    """Split each --vary value at commas and spaces. The values of a repeated key are combined."""
    values_by_key: dict[str, list[str]] = {}
    for key, text in vary:
        if not (values := text.replace(",", " ").split()):
            raise InputError(f"--vary {key} has no values. Write --vary {key}=A,B,C.")
        values_by_key.setdefault(key, []).extend(values)
    return values_by_key


def _execute_sweep(
    spec: SweepSpec, sweep_directory: Path | None, worker_count: int | None, scheduler: str | None
) -> None:
    """Run the sweep, print its report, and exit with status 1 if any run failed."""
    plan = plan_sweep(spec)
    sweep_directory = sweep_directory or plan.default_directory
    # Treat SIGTERM as Ctrl-C, so that the workers are stopped.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with _open_progress_display(sweep_directory) as on_progress:
            results = run_sweep(
                plan,
                sweep_directory,
                workers=worker_count,
                scheduler=scheduler,
                on_progress=on_progress,
            )
    except OSError as error:
        message = f"the sweep stopped: {error.strerror or error}. Start it again to finish."
        click.echo(f"error: {escape_control_characters(message)}", err=True)
        sys.exit(1)

    has_figures = any(grid.figures for grid in spec.grids)
    print_report(results, FORMATS if has_figures else ())
    quoted_directory = escape_control_characters(shlex.quote(str(sweep_directory)))
    if not has_figures:
        click.echo(f"Draw it:  absrl report {quoted_directory}")
    click.echo(f"Watch it: absrl-tui {quoted_directory}")
    sys.exit(1 if results.failures else 0)


@contextmanager
def _open_progress_display(sweep_directory: Path) -> Iterator[Callable[[int, SweepReader], None]]:
    """Yield a callback that updates a progress bar, or that logs if stderr is not a terminal.

    In either case it prints each failed run immediately.
    """
    columns = (
        rich.progress.SpinnerColumn(),
        rich.progress.BarColumn(),
        rich.progress.MofNCompleteColumn(),
        rich.progress.TextColumn("runs in"),
        rich.progress.TimeElapsedColumn(),
        rich.progress.TextColumn("left"),
        rich.progress.TimeRemainingColumn(),
    )
    console = rich.console.Console(stderr=True, markup=False, emoji=False, highlight=False)
    bar = rich.progress.Progress(
        *columns, console=console, transient=True, refresh_per_second=4, speed_estimate_period=600
    )
    reported_failure_count = 0
    last_log_time = time.monotonic()

    def print_line(line: str) -> None:
        console.print(escape_control_characters(line), soft_wrap=True)

    def update_progress(remaining_count: int, sweep: SweepReader) -> None:
        nonlocal reported_failure_count, last_log_time
        run_count = len(sweep.runs)
        finished_count = run_count - remaining_count
        if not bar.tasks:
            resumed = f", {finished_count:,} of them done before" if finished_count > 0 else ""
            print_line(f"{run_count:,} runs in {sweep_directory}{resumed}")
            bar.add_task("", total=run_count, completed=finished_count)
            if sys.stderr.isatty():
                bar.start()
        bar.update(bar.task_ids[0], completed=finished_count)
        for run_index in list(sweep.failures)[reported_failure_count:]:
            print_line(describe_failed_run(sweep, run_index))
        reported_failure_count = len(sweep.failures)
        if not bar.live.is_started and time.monotonic() > last_log_time + LOG_INTERVAL_SECONDS:
            print_line(f"{finished_count:,} of {run_count:,} runs")
            last_log_time = time.monotonic()

    try:
        yield update_progress
    finally:
        bar.live.stop()
