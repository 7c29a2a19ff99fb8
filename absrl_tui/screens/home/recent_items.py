"""Discovery of runs and sweeps near the working directory, and of autosaved mazes."""

import contextlib
import functools
import json
import os
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from absrl.experiments.schema import MANIFEST_FILE
from absrl.methods import format_method_label
from absrl.record.format import HEADER_FILE
from absrl_tui.screens.common.autosave import list_autosaves

SEARCH_DIRECTORIES = (".", "runs", "sweeps")
MAX_ITEM_COUNT = 50
TIMESTAMP_SUFFIX = re.compile(r"-\d{8}-\d{6}(-\d+)?$")
SECONDS_BY_UNIT = {"d": 86_400, "h": 3600, "m": 60}


@dataclass(frozen=True)
class RecentItem:
    """A run directory, a sweep directory or an autosaved maze file."""

    path: Path
    kind: Literal["run", "sweep", "unsaved"]
    timestamp: float
    """The modification time of the header, manifest or maze file."""

    @functools.cached_property
    def label(self) -> str:
        """The display name. A run's method comes first, so that truncation does not remove it."""
        if self.kind == "unsaved":
            return self.path.stem
        name = TIMESTAMP_SUFFIX.sub("", self.path.name)
        if self.kind == "run":
            # The preview reports a corrupt header.
            with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
                header = json.loads((self.path / HEADER_FILE).read_bytes())
                method, preset = header["method"], header["preset"]
                name = name.removesuffix("-paper").removesuffix(f"-{method}")
                return f"{format_method_label(method, preset)} {name}"
        return name

    @property
    def age_label(self) -> str:
        """The time since `timestamp` in its largest whole unit, such as "3h"."""
        age_seconds = time.time() - self.timestamp
        for unit, unit_seconds in SECONDS_BY_UNIT.items():
            if age_seconds >= unit_seconds:
                return f"{age_seconds // unit_seconds:.0f}{unit}"
        return "now"


def find_recent_items() -> list[RecentItem]:
    """Return autosaved mazes, then the runs and sweeps in `SEARCH_DIRECTORIES`, newest first."""
    items = []
    for path in list_autosaves():
        with contextlib.suppress(OSError):  # Another editor may have replaced the file.
            items.append(RecentItem(path, "unsaved", path.stat().st_mtime))
    for parent in filter(os.path.isdir, SEARCH_DIRECTORIES):
        for path in Path(parent).glob("*/"):
            # `stat` raises for the many directories that are neither runs nor sweeps.
            with contextlib.suppress(OSError):
                items.append(RecentItem(path, "run", (path / HEADER_FILE).stat().st_mtime))
            with contextlib.suppress(OSError):
                items.append(RecentItem(path, "sweep", (path / MANIFEST_FILE).stat().st_mtime))
    items.sort(key=lambda item: (item.kind != "unsaved", -item.timestamp, item.path))
    return items[:MAX_ITEM_COUNT]
