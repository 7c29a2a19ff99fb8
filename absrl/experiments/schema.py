"""The file names of a sweep directory, and the models of its JSON files. See docs/experiments.md.

The field names of the pydantic models are part of the stored format.
"""

import hashlib
import re
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from absrl.methods import PUBLISHED_LABELS, format_method_label, format_method_name
from absrl.record.format import EPISODES_FILE, HEADER_FILE, Summary
from absrl.settings import HOOK_SETTINGS, Preset
from absrl.worlds.options import WorldOptions

FORMAT_VERSION = 2
MAX_RUN_COUNT = 100_000
MAX_FILE_NAME_LENGTH = 50

MANIFEST_FILE = "sweep.json"
LOCK_FILE = "sweep.lock"
RESULTS_FILE = "results.csv"
RUNS_DIRECTORY = "runs"
FIGURES_DIRECTORY = "figures"

# The files of a run in RUNS_DIRECTORY. The outcome is written last, and marks the run as finished.
OUTCOME_SUFFIX = ".json"
EPISODES_SUFFIX = ".npz"
MAPS_SUFFIX = ".maps.npz"
FAILURE_SUFFIX = ".failed"

TableKind = Literal["solve", "totals", "time"]
FigureKind = Literal[
    "solve",
    "return",
    "curves",
    "convergence",
    "settings",
    "sensitivity",
    "time",
    "scaling",
    "flags",
    "maps",
    "subspaces",
]
MAP_FIGURE_KINDS = {"maps", "subspaces"}
"""The figures that need a run's per-state arrays, which are called its maps."""

WARM_START_KEYS = ("from", "at", "abstraction")
"""The keys that select a warm start. They are set and varied like settings."""


def sanitize_file_name(name: str) -> str:
    """Convert `name` to a nonempty file name that is safe on any system and in any shell."""
    return re.sub(r"[^\w-]+", "_", name).strip("_-")[:MAX_FILE_NAME_LENGTH] or "unnamed"


def compute_digest(data: bytes) -> str:
    """Return the SHA-256 of `data` in hexadecimal."""
    return hashlib.sha256(data).hexdigest()


def compute_run_digest(run_directory: Path) -> str | None:
    """Hash a run's header and episodes, to detect its replacement. Return None without a run."""
    paths = [run_directory / name for name in (HEADER_FILE, EPISODES_FILE)]
    try:
        if not all(map(Path.is_file, paths)):
            return None
        return compute_digest(b"".join(map(Path.read_bytes, paths)))
    except OSError:
        return None


def get_abstraction_path(sweep_directory: Path, text_digest: str) -> Path:
    """Return the path of the sweep's copy of the abstraction file that has `text_digest`."""
    return sweep_directory / "abstractions" / f"{text_digest[:16]}.txt"


def get_run_path(sweep_directory: Path, run_index: int, suffix: str) -> Path:
    return sweep_directory / RUNS_DIRECTORY / f"{run_index:06d}{suffix}"


class _StoredModel(BaseModel):
    """The base of the immutable models that a sweep directory stores."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class WorldEntry(_StoredModel):
    """One of a sweep's worlds: a maze that the sweep has copied, or the name of another world."""

    name: str
    """Unique within the sweep."""
    maze_digest: str | None = None
    """SHA-256 of the sweep's copy of the maze, which has the world options applied."""
    source: str | None = None
    """The WORLD argument, for a world that is not a maze."""
    options: WorldOptions = WorldOptions()
    states: int | None
    """The number of states, or None if they cannot be enumerated."""
    flags: int
    """The number of flags."""


class WarmStartSource(_StoredModel):
    """The checkpoint and the abstraction from which each run of a group starts."""

    run: str | None = None
    """The directory of a previous run."""
    run_digest: str | None = None
    world: int | None = Field(default=None, ge=0)
    """Instead of `run`, the index of a world to pretrain on, with the same settings and seed."""
    at: int | None = Field(default=None, ge=0)
    """The step of the checkpoint, or None for the last."""
    abstraction: str | None = Field(default=None, pattern="^[0-9a-f]{64}$")
    """SHA-256 of the sweep's copy of the abstraction file."""


class RunGroup(_StoredModel):
    """One method with one choice of settings on one world: runs that differ only in seed."""

    world: int = Field(ge=0)
    """An index into `Manifest.worlds`."""
    method: str
    preset: Preset
    varied: dict[str, Any]
    """The settings, and the preset, that distinguish this group from others."""
    chosen: dict[str, Any] = {}
    """The settings that the user gave."""
    settings: dict[str, Any]
    """The resolved value of every setting."""
    origin: WarmStartSource | None = None
    code_digest: str | None = None
    """SHA-256 of the user's code that the runs call."""
    given: tuple[str, ...] = ()
    """The names of functions that were passed as objects. A name cannot reproduce their runs."""

    def format_label(self, keys: Container[str] | None = None) -> str:
        """Return the method's label and its varied settings, such as `TOPOLOGY+ regions=16`.

        Args:
            keys: The settings to include, or None for all.
        """
        assignments = (
            f"{key}={value}"
            for key, value in self.varied.items()
            if (keys is None or key in keys)
            and key != "preset"
            and (value is not None or key not in (*WARM_START_KEYS, *HOOK_SETTINGS))
        )
        return " ".join([format_method_label(self.method, self.preset), *assignments])

    def format_series_name(self, label: str) -> str:
        """Convert this group's label for CSV columns and file names: `topology regions=16`."""
        if self.method not in PUBLISHED_LABELS:
            return label
        settings = label.removeprefix(format_method_label(self.method, self.preset))
        return format_method_name(self.method, self.preset) + settings


class ReportPart(_StoredModel):
    """Groups that share tables and figures in the report."""

    name: str
    title: str
    groups: tuple[int, ...] = Field(min_length=1)
    """Indices into `Manifest.groups`."""
    figures: tuple[FigureKind, ...]
    """If this is empty, the report selects the figures."""
    tables: tuple[TableKind, ...] = ("solve",)


@dataclass(frozen=True)
class SweepRun:
    """One seed of one group. Runs are indexed by group, and then by seed."""

    index: int
    group_index: int
    seed: int


class Manifest(_StoredModel):
    """The content of sweep.json, which defines every run of the sweep."""

    format: int = FORMAT_VERSION
    version: str
    """The version of absrl. Another version may compute different runs."""
    name: str
    title: str
    first_seed: int = Field(ge=0)
    seeds: int = Field(ge=1)
    """The number of seeds."""
    worlds: tuple[WorldEntry, ...]
    groups: tuple[RunGroup, ...] = Field(min_length=1)
    parts: tuple[ReportPart, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _validate_indices(self) -> Self:
        if (run_count := self.seeds * len(self.groups)) > MAX_RUN_COUNT:
            raise ValueError(f"the run count {run_count} exceeds {MAX_RUN_COUNT}")
        world_indices = [group.world for group in self.groups]
        world_indices += [group.origin.world or 0 for group in self.groups if group.origin]
        if max(world_indices) >= len(self.worlds):
            raise ValueError(f"the world index {max(world_indices)} is out of range")
        for group_index in (index for part in self.parts for index in part.groups):
            if not 0 <= group_index < len(self.groups):
                raise ValueError(f"the group index {group_index} is out of range")
        return self

    def list_runs(self) -> list[SweepRun]:
        """Return every run, in order of index."""
        return [run for index in range(len(self.groups)) for run in self.list_group_runs(index)]

    def list_group_runs(self, group_index: int) -> list[SweepRun]:
        return [
            SweepRun(group_index * self.seeds + offset, group_index, self.first_seed + offset)
            for offset in range(self.seeds)
        ]

    def find_runs_needing_maps(self) -> set[int]:
        """Return the index of the first run of each group that appears in a map figure."""
        parts = [part for part in self.parts if MAP_FIGURE_KINDS & set(part.figures)]
        return {group_index * self.seeds for part in parts for group_index in part.groups}

    def get_maze_path(self, sweep_directory: Path, world_index: int) -> Path:
        """Return the path of the sweep's copy of a maze, which is always in `sweep_directory`."""
        file_name = f"{sanitize_file_name(self.worlds[world_index].name)}.txt"
        return sweep_directory / "worlds" / str(world_index) / file_name

    def get_identity(self) -> dict[str, Any]:
        """Return the fields that determine the results. The others may change on resuming."""
        return self.model_dump(mode="json", exclude={"name", "title", "parts"})


class StoredOutcome(_StoredModel):
    """The content of runs/NNNNNN.json, which describes a finished run."""

    settings: dict[str, Any]
    summary: Summary
    explored_to_solve: int | None = None
    """The exploration steps among `steps_to_solve`. None in format 1, where all came first."""
