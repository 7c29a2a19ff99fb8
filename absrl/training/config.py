"""The validated configuration of a run, with every setting resolved for its world."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from absrl.errors import InputError
from absrl.extensions.user_code import Function, get_qualified_name, import_function
from absrl.methods import Method, find_method, format_method_name, resolve_method
from absrl.record.checkpoint import Checkpoint
from absrl.settings import HOOK_SETTINGS, Preset, Settings
from absrl.worlds.base import WorldSpec


@dataclass(frozen=True)
class RunConfig:
    """The method, seed and settings of a run. `make_run_config` creates one."""

    method: str
    preset: Preset
    seed: int
    user_settings: dict[str, Any]
    """The validated values of the settings that the user gave."""
    settings: Settings
    definition: Method
    hooks: dict[str, Function]
    """The imported functions that `HOOK_SETTINGS` name, by setting."""


@dataclass(frozen=True)
class WarmStart:
    """The checkpoint and the abstraction that a run starts from, if any."""

    checkpoint: Checkpoint | None = None
    source_name: str | None = None
    """The name of the run or the world that `checkpoint` came from."""
    step: int | None = None
    """The step of the source run at which `checkpoint` was taken; None for its last."""
    abstraction_text: str | None = None
    abstraction_name: str | None = None
    """The name of the file that `abstraction_text` was read from."""

    def validate_compatibility(self, spec: WorldSpec, config: RunConfig) -> None:
        """Raise InputError if the checkpoint or the abstraction does not suit the new run."""
        if self.checkpoint is not None:
            self.checkpoint.validate_compatibility(spec, config.method, config.preset)
        if self.abstraction_text is not None and not config.definition.takes_abstraction:
            raise InputError(f"method {config.method} has no abstraction. Omit --abstraction.")


def get_hook_method(settings: Mapping[str, Any]) -> str | None:
    """Return the method implied by `embed_with` or `partition_with`, if `settings` has either."""
    return "topology" if any(settings.get(key) for key in HOOK_SETTINGS) else None


def make_run_config(
    spec: WorldSpec,
    method: str | Function | None = None,
    preset: Preset | None = None,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
) -> RunConfig:
    """Resolve the method and its `settings` for a world, and import any functions they name.

    Raises:
        InputError: The seed or a setting is invalid, or the method cannot run on the world.
    """
    settings = settings or {}
    method = method or get_hook_method(settings)
    if callable(method):
        name = get_qualified_name(method)
        _, preset = resolve_method(None, preset or "default", None)
    else:
        name, preset = resolve_method(method, preset, spec)
    definition = find_method(method if callable(method) else name)
    display_name = format_method_name(name, preset)
    settings_class = definition.settings_class.get_preset_class(preset)
    if reason := settings_class.find_incompatibility(spec):
        raise InputError(f"{display_name} cannot run on {spec.name}: {reason}")
    if not is_non_negative_integer(seed):
        raise InputError(f"the seed is {seed!r}. It must be an integer, 0 or more.")

    resolved = settings_class.resolve_values(spec, preset, settings, display_name)
    user_settings = {key: getattr(resolved, key) for key in map(resolved.normalize_name, settings)}
    hooks = {
        key: import_function(function_name)
        for key in HOOK_SETTINGS
        if not definition.is_custom and (function_name := getattr(resolved, key, None))
    }
    return RunConfig(name, preset, int(seed), user_settings, resolved, definition, hooks)


def is_non_negative_integer(value: Any) -> bool:
    """Return whether `value` is a Python or NumPy integer of at least 0, and not a `bool`."""
    return not isinstance(value, bool) and hasattr(value, "__index__") and value >= 0
