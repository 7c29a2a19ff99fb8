"""The `absrl` command group, and the conversion of input errors to messages and exit codes."""

import io
import pkgutil
import sys
from typing import NoReturn, override

import click

from absrl.errors import InputError, escape_control_characters

COMMAND_NAMES = ("run", "info", "sweep", "report", "export", "generate", "settings")
EXIT_INPUT_ERROR = 2
EXIT_INTERRUPTED = 130


class _LazyGroup(click.Group):
    """Imports only the subcommand that is run.

    Modules are resolved by name, so that importing this one does not depend on numba.
    """

    @override
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMAND_NAMES)

    @override
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMAND_NAMES:
            return None
        return pkgutil.resolve_name(f"absrl.cli.{cmd_name}:{cmd_name}")


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="absrl")
def absrl() -> None:
    """Run and study agents that learn state abstractions. To watch one, use absrl-tui."""


def run_command(command: click.Command) -> NoReturn:
    """Run `command` and exit. Invalid input prints one line on stderr, and exits with status 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Not every encoding has λ or ∞.
    try:
        sys.exit(command.main(standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
    except (click.ClickException, InputError) as error:
        message = error.format_message() if isinstance(error, click.ClickException) else str(error)
        click.echo(f"error: {escape_control_characters(message)}", err=True)
    except click.Abort:
        click.echo("Stopped.", err=True)
        sys.exit(EXIT_INTERRUPTED)
    sys.exit(EXIT_INPUT_ERROR)


def main() -> NoReturn:
    run_command(absrl)
