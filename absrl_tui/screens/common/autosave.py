"""Autosave files of edited mazes. Each edit is written at once, in case the connection drops."""

import contextlib
import hashlib
from pathlib import Path

import platformdirs

from absrl.experiments.schema import sanitize_file_name
from absrl.record.writer import write_atomically

DIGEST_LENGTH = 16


def _get_autosave_directory() -> Path:
    return platformdirs.user_state_path("absrl") / "unsaved"


def list_autosaves() -> list[Path]:
    return list(_get_autosave_directory().glob("*/*.txt"))


def get_autosave_path(name: str, maze_text: str) -> Path:
    """Return a content-addressed path, so that editing a run of an autosave continues that file."""
    digest = hashlib.sha256(maze_text.encode()).hexdigest()[:DIGEST_LENGTH]
    return _get_autosave_directory() / digest / f"{sanitize_file_name(name)}.txt"


def write_autosave(name: str, maze_text: str) -> Path | None:
    """Write an autosave and return its path, or None if it exists and another editor owns it."""
    if (path := get_autosave_path(name, maze_text)).exists():
        return None
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, maze_text)
    return path


def delete_autosave(path: Path) -> None:
    """Delete the file, and its directory if that is then empty. Errors are ignored."""
    with contextlib.suppress(OSError):
        path.unlink()
        path.parent.rmdir()
