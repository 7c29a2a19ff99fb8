"""`absrl export`: one run as images, an animation, a graph, NumPy arrays and a policy."""

from pathlib import Path

import click

from absrl.cli.report import FORMAT_CHOICE, print_written_files
from absrl.errors import InputError, escape_control_characters
from absrl.record.reader import RunReader
from absrl.record.writer import require_empty_directory
lazy from absrl.export.writer import write_exports

EXPORT_KINDS = ("images", "animation", "graph", "arrays", "policy")
DEFAULT_SUBDIRECTORY = "export"


@click.command()
@click.argument("run_directory", metavar="RUN_DIR", type=click.Path(path_type=Path))
@click.option(
    "--only",
    "kinds",
    type=click.Choice(EXPORT_KINDS, case_sensitive=False),
    multiple=True,
    help="[default: all that the run has]",
)
@click.option(
    "--format", "formats", type=FORMAT_CHOICE, multiple=True, help="Of images.  [default: png]"
)
@click.option(
    "--out",
    "output_directory",
    type=click.Path(path_type=Path),
    help="A new directory.  [RUN_DIR/export]",
)
def export(
    run_directory: Path,
    kinds: tuple[str, ...],
    formats: tuple[str, ...],
    output_directory: Path | None,
) -> None:
    """Write the run in RUN_DIR as images, a GIF, Graphviz DOT, .npz, and its policy."""
    record = RunReader(run_directory)
    if output_directory is not None:
        require_empty_directory(output_directory)
    output_directory = output_directory or run_directory / DEFAULT_SUBDIRECTORY
    file_names = write_exports(record, output_directory, kinds or EXPORT_KINDS, formats or ("png",))
    if not print_written_files("Exported", output_directory, file_names):
        reason = "Omit --only to export all that it has."
        if "policy" in kinds and record.summary is None:
            reason = "Only a finished run has a policy."
        elif "policy" in kinds:
            reason = f"{record.header.method} yielded a function, which a run does not store."
        raise InputError(f"{run_directory} has no {' or '.join(kinds)} to export. {reason}")
    if record.summary is None:
        status_message = record.error_message or "The run is still going."
        click.echo(
            escape_control_characters(f"{status_message} These files show it as far as it got.")
        )
