"""Exceptions whose messages are shown to users, and escaping of untrusted text in them."""

from pathlib import Path


class InputError(ValueError):
    """Invalid input. The message names the value or file and a remedy; commands exit with 2."""


class WriteError(OSError):
    """A failure to write a run directory, as distinct from an OSError in a user's code."""


def make_unwritable_error(directory: Path, error: OSError) -> InputError:
    """Return the InputError to raise when `error` prevents writing to an output `directory`."""
    return InputError(
        f"cannot write to {directory}: {error.strerror}. Give --out another directory."
    )


def escape_control_characters(text: str) -> str:
    """Replace unprintable characters with escapes, so that `text` cannot control the terminal."""
    return "".join(
        character if character.isprintable() else ascii(character)[1:-1] for character in text
    )
