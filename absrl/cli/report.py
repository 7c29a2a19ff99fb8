"""`absrl report`: print a sweep's table, and write its figures and their data."""

import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from absrl.errors import escape_control_characters, make_unwritable_error
from absrl.record.writer import require_empty_directory
lazy from absrl.experiments.schema import FIGURES_DIRECTORY
lazy from absrl.experiments.storage.reader import SweepReader
lazy from absrl.experiments.tables import format_table_lines
lazy from absrl.plotting.report import write_report

MIN_TABLE_WIDTH = 40
FORMATS = ("png", "svg", "pdf")
FORMAT_CHOICE = click.Choice(FORMATS, case_sensitive=False)


@click.command()
@click.argument("sweep_directory", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--format", "formats", type=FORMAT_CHOICE, multiple=True, help="[default: all three]")
@click.option(
    "--out",
    "output_directory",
    type=click.Path(path_type=Path),
    help="A new directory.  [DIR/figures]",
)
@click.option("--no-figures", is_flag=True, help="Print the table, and write nothing.")
def report(
    sweep_directory: Path, formats: tuple[str, ...], output_directory: Path | None, no_figures: bool
) -> None:
    """Print the table of the sweep in DIR, and draw its figures."""
    sweep = SweepReader(sweep_directory)
    if output_directory is not None:
        require_empty_directory(output_directory)
    print_report(sweep, () if no_figures else formats or FORMATS, output_directory)


def print_report(
    sweep: SweepReader, formats: Sequence[str], output_directory: Path | None = None
) -> None:
    """Print the sweep's table, and write its figures in each of `formats`, if there are any."""
    # A pipe has no width, so each row stays on one line unless COLUMNS is set.
    max_width = shutil.get_terminal_size(fallback=(sys.maxsize, 0)).columns
    click.echo("\n".join(format_table_lines(sweep, max(max_width, MIN_TABLE_WIDTH))))
    if formats and (sweep.summaries or sweep.failures):
        output_directory = output_directory or sweep.directory / FIGURES_DIRECTORY
        reported_error = sweep.corruption_error
        click.echo()
        heading = f"Figures ({', '.join(formats)}) and their numbers (csv)"
        file_names = write_report(sweep, output_directory, formats)
        print_written_files(heading, output_directory, file_names)
        if sweep.corruption_error != reported_error:
            click.echo(escape_control_characters(f"{sweep.corruption_error} {sweep.recovery_hint}"))


def print_written_files(heading: str, output_directory: Path, file_names: Iterator[str]) -> int:
    """Consume a generator that writes files, print each name that it yields, and count them."""
    file_count = 0
    try:
        for file_count, name in enumerate(file_names, 1):
            if file_count == 1:
                click.echo(escape_control_characters(f"{heading} in {output_directory}:"))
            click.echo(f"  {name}")
    except BrokenPipeError:
        raise
    except OSError as error:
        raise make_unwritable_error(output_directory, error) from None
    return file_count
