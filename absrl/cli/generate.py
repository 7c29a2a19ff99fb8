"""`absrl generate`: write a random maze that is always solvable."""

from pathlib import Path
from typing import Any

import click

from absrl.errors import InputError
from absrl.worlds.grid.generator import DEFAULT_FLAG_COUNT, LAYOUT_GENERATORS, generate_maze
from absrl.worlds.grid.rules import RULES
from absrl.worlds.map_formats.writer import format_maze
from absrl.worlds.maze import MAX_FILE_BYTES

POSITIVE_INTEGER = click.IntRange(1)
NONNEGATIVE_INTEGER = click.IntRange(0)


@click.command(context_settings={"show_default": True})
@click.argument(
    "kind", type=click.Choice(list(LAYOUT_GENERATORS), case_sensitive=False), default="rooms"
)
@click.option("--rows", type=POSITIVE_INTEGER, default=21, help="Rows before scaling.")
@click.option(
    "--cols", type=POSITIVE_INTEGER, show_default="as --rows", help="Columns before scaling."
)
@click.option(
    "--seed", type=NONNEGATIVE_INTEGER, default=0, help="The same seed gives the same maze."
)
@click.option(
    "--flags",
    type=NONNEGATIVE_INTEGER,
    show_default=str(DEFAULT_FLAG_COUNT),
    help="Flags to collect.",
)
@click.option(
    "--traps", type=NONNEGATIVE_INTEGER, default=0, help="Cells that are costly to enter."
)
@click.option("--pits", type=NONNEGATIVE_INTEGER, default=0, help="Cells that end the episode.")
@click.option(
    "--doors", type=NONNEGATIVE_INTEGER, default=0, help="Doors on the way, and one key to them."
)
@click.option("--slip", type=click.FloatRange(0, 1), help="The chance of moving sideways.")
@click.option(
    "--distractor", type=POSITIVE_INTEGER, help="Values of an idle variable, drawn each episode."
)
@click.option(
    "--noise", type=POSITIVE_INTEGER, help="Values of an idle variable, drawn at every step."
)
@click.option(
    "--scale", type=POSITIVE_INTEGER, default=1, help="Each cell becomes a block this wide."
)
@click.option(
    "--rules",
    type=click.Choice(list(RULES), case_sensitive=False),
    default="flags",
    help="The task.",
)
@click.option(
    "--out", "output_path", type=click.Path(path_type=Path), help="A new file, instead of stdout."
)
def generate(
    kind: str, rows: int, cols: int | None, output_path: Path | None, **options: Any
) -> None:
    """Draw a maze of rooms, of corridors, or an open field. It can always be solved."""
    data = format_maze(generate_maze(kind, rows, cols or rows, **options)).encode()
    if len(data) > MAX_FILE_BYTES:
        raise InputError(
            f"the maze file would have {len(data):,} bytes, above the limit of 16 MB. "
            f"Reduce --rows ({rows}) or --cols ({cols or rows})."
        )
    if output_path is None:
        click.echo(data, nl=False)
        return
    try:
        file = output_path.open("xb")
    except OSError as error:
        raise InputError(
            f"{output_path}: {error.strerror}. Give --out a new file's name."
        ) from None
    try:
        with file:
            file.write(data)
    except OSError as error:
        output_path.unlink()  # A truncated file could be parsed as a smaller maze.
        raise InputError(
            f"{output_path}: {error.strerror}. Make room, or give another --out."
        ) from None
