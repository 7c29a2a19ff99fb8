"""`absrl info`: describe a world and its exact optimum."""

import json
import shutil
import sys
import textwrap
from contextlib import redirect_stdout
from typing import Any

import click

from absrl.cli.options import add_world_options
from absrl.errors import escape_control_characters
from absrl.record.summary_formatting import UNSOLVABLE_TASK_MESSAGE
from absrl.worlds.base import Variable
from absrl.worlds.options import WorldOptions
from absrl.worlds.registry import open_world
lazy from absrl.evaluation.evaluator import PolicyEvaluator  # Loads numba, so only for valid input.

LABEL_WIDTH = 16
MIN_LINE_WIDTH = 40


@click.command()
@click.argument("world")
@add_world_options
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
def info(world: str, options: WorldOptions, as_json: bool) -> None:
    """Describe WORLD, and solve it exactly where its table is known."""
    with redirect_stdout(sys.stderr):  # An environment may print to stdout.
        loaded_world = open_world(world, options)

    spec, maze = loaded_world.view, loaded_world.view.maze
    evaluator = PolicyEvaluator(loaded_world, spec.discount)
    fields: dict[str, Any] = {
        "name": spec.name,
        "title": maze and (maze.title or None),
        "format": maze and maze.dialect,
        "rules": spec.rules,
        "method": maze and maze.method,
        "task": spec.description or None,
        "rows": maze and maze.cells.shape[0],
        "cols": maze and maze.cells.shape[1],
        "states": spec.state_count,
        "variables": [_format_variable(variable) for variable in spec.variables],
        "actions": list(spec.actions),
        "success": spec.success or None,
        "threshold": spec.threshold,
        "deterministic": spec.deterministic,
        "max_steps": spec.max_steps,
        "gamma": spec.discount,
        "optimal_steps": None,
        "optimal_return": None,
        "optimal_success": None,
    } | evaluator.to_summary_fields("optimal", evaluator.optimal_result)
    if as_json:
        click.echo(json.dumps(fields | {"notes": spec.notes}))
        return
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    for name, value in [*fields.items(), *(("note", note) for note in spec.notes)]:
        if value is not None:
            label = name.replace("_", " ").ljust(LABEL_WIDTH)
            line = f"{label} {escape_control_characters(_format_value(value))}"
            indent = " " * (LABEL_WIDTH + 1)
            click.echo(textwrap.fill(line, max(width, MIN_LINE_WIDTH), subsequent_indent=indent))
    if fields["optimal_success"] == 0:
        click.echo(UNSOLVABLE_TASK_MESSAGE)


def _format_variable(variable: Variable) -> str:
    return f"{variable.name} {variable.low:g} to {variable.high:g}"


def _format_value(value: Any) -> str:
    """Format a list of strings, a boolean, a string or a number for the table."""
    if isinstance(value, list):
        return ", ".join(value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    return value if isinstance(value, str) else f"{value:,}"
