"""The use of `--out` by screens that can start more than one run."""

from pathlib import Path


def get_unused_output_directory(output_directory: Path | None) -> Path | None:
    """Return `output_directory` if it is empty or absent, or else None for the default location.

    The directory holds one run, but the user can return to a screen and start another.
    """
    if output_directory is None or any(output_directory.glob("*")):
        return None
    return output_directory
