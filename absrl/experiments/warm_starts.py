"""Resolution of a sweep's warm start keys `from`, `at` and `abstraction`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from absrl.errors import InputError
from absrl.experiments.schema import (
    WARM_START_KEYS,
    WarmStartSource,
    compute_digest,
    compute_run_digest,
)
from absrl.record.checkpoint import Checkpoint
from absrl.record.format import RunHeader
from absrl.record.reader import RunReader
from absrl.training.config import RunConfig, WarmStart
from absrl.training.request import read_abstraction
from absrl.training.warm_start import restore_checkpoint
from absrl.worlds.base import WorldSpec


def read_previous_header(source: Any) -> RunHeader | None:
    """Return the header of the run that a value of `from` names, or None if it is no directory."""
    is_run = _parse_optional(source) is not None and Path(str(source)).is_dir()
    return RunReader(Path(str(source))).header if is_run else None


class WarmStartResolver:
    """Collects the warm starts of a sweep's groups, and restores each checkpoint only once.

    Args:
        register_world: Adds the named world to the sweep, and returns its index and specification.
    """

    def __init__(self, register_world: Callable[[str], tuple[int, WorldSpec]]) -> None:
        self._register_world = register_world
        self._checkpoints: dict[tuple[str, int | None], Checkpoint | None] = {}
        self.warm_starts: dict[WarmStartSource, WarmStart] = {}
        """One that pretrains on another world has no checkpoint yet. The worker computes it."""

    def resolve_source(
        self, values: Mapping[str, Any], world_spec: WorldSpec, config: RunConfig
    ) -> tuple[WarmStartSource | None, dict[str, Any]]:
        """Validate a group's warm start against its run, and add it to `warm_starts`.

        Args:
            values: The user's values for any of `WARM_START_KEYS`.

        Returns:
            The source, or None if the group starts from scratch; and the keys' values as tables
            display them.
        """
        start_from, step, abstraction = (
            _parse_optional(values.get(key)) for key in WARM_START_KEYS
        )
        if step is not None and "from" not in values:
            raise InputError(
                f"--at {step} names a step of the run that --from gives. Give --from too."
            )
        display_values = dict.fromkeys(values)
        source_fields: dict[str, Any] = {}
        warm_start = WarmStart()

        if start_from is not None:
            step, directory = _parse_step(step), Path(str(start_from))
            if directory.is_dir():
                source_fields["run"] = str(directory.resolve())
                source_fields["run_digest"] = compute_run_digest(directory)
                checkpoint = self._load_checkpoint(directory, step)
                warm_start = WarmStart(checkpoint, directory.resolve().name, step)
            else:
                source_fields["world"], pretraining_spec = self._register_world(str(start_from))
                _validate_same_spaces(pretraining_spec, world_spec)
                warm_start = WarmStart(None, pretraining_spec.name, step)
            source_fields["at"] = step
            display_values["from"] = warm_start.source_name
            if step is not None:
                display_values["at"] = step

        if abstraction is not None:
            path = Path(str(abstraction))
            text = read_abstraction(path)
            warm_start = replace(warm_start, abstraction_text=text, abstraction_name=path.name)
            source_fields["abstraction"] = compute_digest(text.encode())
            display_values["abstraction"] = path.name

        warm_start.validate_compatibility(world_spec, config)
        if not source_fields:
            return None, display_values
        source = WarmStartSource(**source_fields)
        self.warm_starts[source] = warm_start
        return source, display_values

    def _load_checkpoint(self, run_directory: Path, step: int | None) -> Checkpoint | None:
        if (key := (str(run_directory), step)) not in self._checkpoints:
            self._checkpoints[key] = restore_checkpoint(run_directory, step)
        return self._checkpoints[key]


def _parse_optional(value: Any) -> Any:
    """Return None for the text `none` in any case, and otherwise `value`."""
    return None if str(value).lower() == "none" else value


def _parse_step(value: Any) -> int | None:
    """Convert a value of `at` to a step, or raise InputError."""
    try:
        return WarmStartSource(at=value).at
    except ValidationError:
        raise InputError(
            f"at is {value!r}. It must be a whole number of steps, 0 or more."
        ) from None


def _validate_same_spaces(source_spec: WorldSpec, target_spec: WorldSpec) -> None:
    """Raise InputError unless both worlds have the same variable names and actions."""
    source_variables = [variable.name for variable in source_spec.variables]
    target_variables = [variable.name for variable in target_spec.variables]
    if (source_variables, source_spec.actions) != (target_variables, target_spec.actions):
        raise InputError(
            f"cannot warm start {target_spec.name} from {source_spec.name}: variables and actions "
            f"must be the same. {source_spec.name} has "
            f"{', '.join([*source_variables, *source_spec.actions])}, and {target_spec.name} has "
            f"{', '.join([*target_variables, *target_spec.actions])}."
        )
