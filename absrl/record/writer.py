"""Append-only writing of a run directory, in an order that leaves it readable after a kill."""

import contextlib
import fcntl
import itertools
import json
import re
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from absrl.errors import InputError, WriteError, make_unwritable_error
from absrl.record.format import (
    ARRAYS_DIRECTORY,
    EPISODE_DTYPE,
    EPISODES_FILE,
    EVENTS_FILE,
    HEADER_FILE,
    SUMMARY_FILE,
    RunHeader,
    Summary,
    get_arrays_path,
)
from absrl.record.schema import Arrays

EPISODE_ROW_FORMAT = "%d,%s,%d,%.12g,%d,%d,%d,%d,%d\n"
# These arrays change at every step. Compressing them would take longer than training.
UNCOMPRESSED_ARRAYS = ("q", "state", "action")
MAX_NAME_PART_LENGTH = 60


def create_run_directory(world_name: str, method: str, parent: Path = Path("runs")) -> Path:
    """Create and return `parent/<world>-<method>-<time>`, with a numeric suffix if it exists."""
    name = f"{world_name[:MAX_NAME_PART_LENGTH]}-{method[-MAX_NAME_PART_LENGTH:]}"
    safe_name = re.sub(r"[^\w.-]+", "_", name).lstrip(".-")
    stem = f"{safe_name}-{time.strftime('%Y%m%d-%H%M%S')}"
    candidates = itertools.chain([stem], (f"{stem}-{suffix}" for suffix in itertools.count(2)))
    try:
        parent.mkdir(parents=True, exist_ok=True)
        while True:
            run_directory = parent / next(candidates)
            with contextlib.suppress(FileExistsError):
                run_directory.mkdir()
                return run_directory
    except OSError as error:
        raise make_unwritable_error(parent, error) from None


def require_empty_directory(path: Path) -> None:
    """Raise InputError unless `path` is absent or an empty directory. Nothing is overwritten."""
    try:
        if path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise InputError(f"{path} is already in use. Give a new or empty directory.")
    except OSError as error:
        raise make_unwritable_error(path, error) from None


def write_atomically(path: Path, text: str) -> None:
    """Write `text` to a temporary file and rename it, so that no reader sees a partial file."""
    temporary_path = path.with_name(path.name + ".partial")
    temporary_path.write_text(text, encoding="utf-8")
    temporary_path.replace(path)


@contextlib.contextmanager
def _wrap_os_errors() -> Iterator[None]:
    """Raise any OSError from the block, or from the decorated function, as a `WriteError`."""
    try:
        yield
    except OSError as error:
        raise WriteError(error.errno, error.strerror) from error


class RunWriter:
    """Creates a run directory and appends to it. It locks events.jsonl until it is closed."""

    def __init__(self, run_directory: Path, header: RunHeader) -> None:
        self.run_directory = run_directory
        self._arrays_file_count = 0
        require_empty_directory(run_directory)
        try:
            run_directory.mkdir(parents=True, exist_ok=True)
            self._events_file = (run_directory / EVENTS_FILE).open("x", encoding="utf-8")
            # The lock is released when the process dies, so readers can detect a killed run.
            with contextlib.suppress(OSError):  # Some network file systems have no locks.
                fcntl.flock(self._events_file, fcntl.LOCK_EX)
            (run_directory / ARRAYS_DIRECTORY).mkdir()
            self._episodes_file = (run_directory / EPISODES_FILE).open("x", encoding="utf-8")
            print(",".join(EPISODE_DTYPE.names or ()), file=self._episodes_file, flush=True)
            write_atomically(run_directory / HEADER_FILE, header.model_dump_json(indent=2) + "\n")
        except OSError as error:
            raise make_unwritable_error(run_directory, error) from None

    @_wrap_os_errors()
    def write_event(
        self, kind: str, step: int, data: dict[str, Any], arrays: Arrays | None = None
    ) -> int:
        """Save `arrays`, and then append the event. Return the size of the arrays file in bytes."""
        line: dict[str, Any] = {"kind": kind, "step": step, "data": data}
        size = 0
        if arrays:
            line["arrays"] = self._arrays_file_count
            size = _save_npz(get_arrays_path(self.run_directory, self._arrays_file_count), arrays)
            self._arrays_file_count += 1
        print(json.dumps(line, default=np.generic.item), file=self._events_file, flush=True)
        return size

    @_wrap_os_errors()
    def write_episodes(self, rows: NDArray[np.void]) -> None:
        """Append `rows` of `EPISODE_DTYPE` to episodes.csv."""
        self._episodes_file.write("".join([EPISODE_ROW_FORMAT % row for row in rows.tolist()]))
        self._episodes_file.flush()

    @_wrap_os_errors()
    def write_file(self, name: str, content: str | Arrays) -> None:
        """Atomically add a text file, or an uncompressed .npz file, to the run directory."""
        if isinstance(content, str):
            write_atomically(self.run_directory / name, content)
        else:
            temporary_path = self.run_directory / f"{name}.partial"
            _save_npz(temporary_path, content, compress=False)
            temporary_path.replace(self.run_directory / name)

    @_wrap_os_errors()
    def write_summary(self, summary: Summary) -> None:
        """Write summary.json, which marks the run as finished."""
        write_atomically(self.run_directory / SUMMARY_FILE, summary.model_dump_json() + "\n")

    def close(self) -> None:
        for file in (self._episodes_file, self._events_file):
            with contextlib.suppress(OSError):  # A full disk has already been reported.
                file.close()


def _save_npz(path: Path, arrays: Arrays, compress: bool = True) -> int:
    """Write a .npz file at compression level 1, which NumPy lacks. Return its size in bytes."""
    with zipfile.ZipFile(path, "x", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in arrays.items():
            is_compressed = compress and name not in UNCOMPRESSED_ARRAYS
            archive.compression = zipfile.ZIP_DEFLATED if is_compressed else zipfile.ZIP_STORED
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)
    return path.stat().st_size
