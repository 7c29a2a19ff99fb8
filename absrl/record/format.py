"""The file names and data models of a run directory, which docs/record.md describes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from absrl.record.schema import Arrays as Arrays
from absrl.settings import Preset
from absrl.worlds.options import WorldOptions

FORMAT_VERSION = 2

HEADER_FILE = "run.json"
EVENTS_FILE = "events.jsonl"
EPISODES_FILE = "episodes.csv"
SUMMARY_FILE = "summary.json"
CHECKPOINT_FILE = "knowledge.npz"
INHERITED_CHECKPOINT_FILE = "inherited.npz"
ABSTRACTION_FILE = "abstraction.txt"
ARRAYS_DIRECTORY = "arrays"

INITIAL_EPISODE_CAPACITY = 1024

Criterion = Literal["optimal", "threshold", "success", "none", "earlier"]

EPISODE_DTYPE = np.dtype(
    [
        ("episode", np.int64),
        ("phase", "U8"),
        ("steps", np.int64),
        ("return", np.float64),
        ("success", np.int8),
        ("total_steps", np.int64),
        ("truncated", np.int8),
        ("flags", np.int16),
        ("abstract_states", np.int32),
    ]
)


def count_exploration_steps(episodes: NDArray[np.void]) -> int:
    """Return the total steps of the `episodes` whose phase is "explore"."""
    return int(episodes["steps"][episodes["phase"] == "explore"].sum())


def get_arrays_path(run_directory: Path, file_index: int) -> Path:
    """Return the path of an arrays file. An integer cannot point outside `run_directory`."""
    return run_directory / ARRAYS_DIRECTORY / f"{file_index:06d}.npz"


class RunHeader(BaseModel):
    """The content of run.json: the configuration of a run."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    format: int = FORMAT_VERSION
    world: str
    """The WORLD as given, with a file's path made absolute."""
    options: WorldOptions = WorldOptions()
    method: str
    preset: Preset
    seed: int
    stages: tuple[str, ...]
    given: tuple[str, ...] = ()
    """Stages supplied from Python. If there are any, the settings cannot reproduce the run."""
    started_from: str | None = None
    """The name of the run, or the world, whose checkpoint is in inherited.npz."""
    started_at: int | None = None
    abstraction: str | None = None
    """The name of the file whose text is in abstraction.txt."""
    chosen: dict[str, Any]
    """The settings that the user gave."""
    settings: dict[str, Any]


class Summary(BaseModel):
    """The content of summary.json: the outcome of a run. A field that does not apply is None."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    world: str
    method: str
    preset: Preset
    seed: int
    states: int | None
    abstract_states: int | None
    peak_abstract_states: int | None = None
    judged_by: Criterion = "earlier"
    """The criterion for the final greedy policy. It is "earlier" for the rule of format 1."""
    solved: bool | None
    """None if `judged_by` is "none". The return is then the result."""
    steps_to_solve: int | None
    steps_to_succeed: int | None = None
    """The steps until 90 of 100 episodes after exploration first succeeded."""
    steps_total: int
    steps_explore: int
    steps_inherited: int = 0
    """The steps of the runs that this one started from. No other field counts them."""
    cut_off: bool = False
    """Whether the end of the run truncated its last episode."""
    episodes: int
    """The number of episodes of all phases, which is the row count of episodes.csv."""
    success_rate: float | None
    """Over the last 100 episodes after exploration."""
    required_rate: float | None = None
    """The success rate that counts as solved, where episodes decide that."""
    required_return: float | None = None
    """The mean return that counts as solved, where the world states one."""
    greedy_steps: int | float | None = None
    optimal_steps: int | float | None = None
    greedy_return: int | float | None = None
    optimal_return: int | float | None = None
    greedy_success: float | None = None
    optimal_success: float | None = None
    greedy_traps: int | float | None = None
    optimal_traps: int | float | None = None
    seconds: dict[str, float]
    greedy_path: list[tuple[int, int]] | None = None


@dataclass(frozen=True)
class EventHeader:
    """A line of events.jsonl: an event without its arrays, recorded after `step` steps."""

    index: int
    kind: str
    step: int
    data: dict[str, Any] = field(default_factory=dict)
    arrays_file_index: int | None = None


class EpisodeTable:
    """A growable array of `EPISODE_DTYPE` rows, with amortized constant-time appends."""

    def __init__(self) -> None:
        self._buffer = np.zeros(INITIAL_EPISODE_CAPACITY, EPISODE_DTYPE)
        self._row_count = 0

    @property
    def rows(self) -> NDArray[np.void]:
        return self._buffer[: self._row_count]

    def extend(self, rows: NDArray[np.void]) -> None:
        end = self._row_count + len(rows)
        if end > len(self._buffer):
            self._buffer = np.concatenate([self.rows, np.zeros(end, EPISODE_DTYPE)])
        self._buffer[self._row_count : end] = rows
        self._row_count = end
