"""A learner's state as plain arrays that another run can start from, and their .npz format."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from absrl.errors import InputError, escape_control_characters
from absrl.record.migrations import (
    CHECKPOINT_VERSION,
    UNVERSIONED_CHECKPOINT,
    upgrade_checkpoint_arrays,
)
from absrl.record.reader import READ_ERRORS
from absrl.record.schema import Arrays
from absrl.worlds.base import TaskInfo

LEARNER_ARRAY_PREFIX = "own."
MAX_LISTED_NAMES = 12


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """A learner's arrays, and the states that index them. The field names are stored as keys."""

    method: str
    preset: str
    variables: tuple[str, ...]
    actions: tuple[str, ...]
    steps: int
    """The steps of training, including those of the runs that it started from."""
    points: NDArray[Any] = field(repr=False)
    """The features of each learner state, with shape (state_count, variable_count)."""
    open_moves: NDArray[np.bool_] = field(repr=False)
    """The action mask of each learner state, with shape (state_count, action_count)."""
    arrays: Arrays = field(repr=False)
    """The result of `Learner.knowledge`."""

    def validate_compatibility(self, task: TaskInfo, method: str, preset: str) -> None:
        """Raise InputError unless a new run has the same method, preset, variables and actions."""
        for field_name, stored, requested in (
            ("method", (self.method,), (method,)),
            ("preset", (self.preset,), (preset,)),
            ("variables", self.variables, tuple(variable.name for variable in task.variables)),
            ("actions", self.actions, task.actions),
        ):
            if stored != requested:
                raise InputError(
                    escape_control_characters(
                        f"the run to start from has the {field_name} {_format_names(stored)}, and "
                        f"this one {_format_names(requested)}. They must be equal for --from."
                    )
                )
        if (self.points.dtype.kind == "i") != task.is_discrete:
            kinds = ("continuous", "discrete") if task.is_discrete else ("discrete", "continuous")
            raise InputError(
                f"the run to start from has {kinds[0]} variables, and this one {kinds[1]} ones."
            )

    def to_arrays(self) -> Arrays:
        """Return the members of the .npz file that `load_checkpoint` reads."""
        members = {
            name: np.asarray(value) for name, value in vars(self).items() if name != "arrays"
        }
        arrays = {name: np.asarray(array) for name, array in self.arrays.items()}
        aligned_names = [name for name, array in arrays.items() if array.dtype.isalignedstruct]
        members["aligned"] = np.array(aligned_names, str)
        members["version"] = np.array(CHECKPOINT_VERSION)
        return members | {LEARNER_ARRAY_PREFIX + name: array for name, array in arrays.items()}


def load_checkpoint(path: Path) -> Checkpoint:
    """Read a checkpoint of any version. Raise InputError if the file is missing or corrupt."""
    try:
        with np.load(path, allow_pickle=False) as archive:
            checkpoint = Checkpoint(
                method=str(archive["method"]),
                preset=str(archive["preset"]),
                variables=tuple(archive["variables"].tolist()),
                actions=tuple(archive["actions"].tolist()),
                steps=int(archive["steps"]),
                points=archive["points"],
                open_moves=archive["open_moves"],
                arrays={
                    key.removeprefix(LEARNER_ARRAY_PREFIX): archive[key]
                    for key in archive
                    if key.startswith(LEARNER_ARRAY_PREFIX)
                },
            )
            # A .npy file drops a dtype's alignment flag, without which numba would recompile.
            for name in archive["aligned"].tolist():
                array = checkpoint.arrays[name]
                columns = [(column, array.dtype[column]) for column in array.dtype.names or ()]
                checkpoint.arrays[name] = array.astype(np.dtype(columns, align=True))
            version = int(archive.get("version", UNVERSIONED_CHECKPOINT))
        arrays = upgrade_checkpoint_arrays(checkpoint.arrays, checkpoint.method, version)
        checkpoint = replace(checkpoint, arrays=arrays)
        state_count = len(checkpoint.points)
        if checkpoint.points.shape != (state_count, len(checkpoint.variables)):
            raise ValueError(f"points has shape {checkpoint.points.shape}")
        if checkpoint.open_moves.shape != (state_count, len(checkpoint.actions)):
            raise ValueError(f"open_moves has shape {checkpoint.open_moves.shape}")
    except READ_ERRORS:
        raise InputError(f"{path} is damaged, so no run can start from it.") from None
    return checkpoint


def _format_names(names: tuple[str, ...]) -> str:
    """Join `names` with commas, abbreviating those beyond `MAX_LISTED_NAMES` as "and N more"."""
    omitted_count = len(names) - MAX_LISTED_NAMES
    suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
    return ", ".join(names[:MAX_LISTED_NAMES]) + suffix
