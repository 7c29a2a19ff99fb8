"""Matching of a sweep's keys to the settings of its methods.

The key `alpha` applies to every method that has that setting, and `q.alpha` only to `q`.
"""

import difflib
import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, get_args

from absrl.errors import InputError
from absrl.experiments.spec import ParameterGrid
from absrl.methods import Method, format_method_name, get_all_methods, list_method_names
from absrl.settings import Preset
from absrl.training.request import normalize_key


def get_setting_values(grid: ParameterGrid, method_name: str, setting: str) -> list[Any]:
    """Return the values that the grid gives `setting` for the method, or an empty list."""
    settings_by_key = dict.fromkeys((setting, normalize_key(f"{method_name}.{setting}")), setting)
    return _collect_values(grid, settings_by_key).get(setting, [])


def iter_setting_combinations(
    grid: ParameterGrid, method_name: str, method: Method, preset: Preset
) -> Iterator[dict[str, Any]]:
    """Yield each combination of the grid's values that apply to the method under `preset`."""
    values_by_setting = _collect_values(grid, _map_keys_to_settings(method_name, method, preset))
    values_by_setting.pop("preset", None)
    for values in itertools.product(*values_by_setting.values()):
        yield dict(zip(values_by_setting, values, strict=True))


def validate_keys(keys: Iterable[str], methods: Mapping[tuple[str, Preset], Method]) -> None:
    """Raise InputError for a key that applies to none of `methods`.

    A valid key that is prefixed with a method outside the sweep is allowed, so that `--method`
    can select part of a sweep file.
    """
    typed_names = dict.fromkeys(format_method_name(name, preset) for name, preset in methods)
    selected_methods = {name for name, _ in methods}
    valid_keys = {
        key
        for (name, preset), method in methods.items()
        for key in _map_keys_to_settings(name, method, preset)
    }
    for name, method_keys in _collect_keys_by_method().items():
        unused_prefixes = {format_method_name(name, preset) for preset in get_args(Preset)}
        unused_prefixes -= {*typed_names}
        if name in selected_methods:
            unused_prefixes.discard(name)
        valid_keys |= {key for key in method_keys if key.rpartition(".")[0] in unused_prefixes}

    for key in keys:
        if normalize_key(key) not in valid_keys:
            prefix = key.rpartition(".")[0]
            scope = prefix if prefix in list_method_names() else " or ".join(typed_names)
            hint = _suggest_correction(key, valid_keys, selected_methods)
            raise InputError(f"there is no setting {key!r} in {scope}. {hint}")


def _collect_values(
    grid: ParameterGrid, settings_by_key: Mapping[str, str]
) -> dict[str, list[Any]]:
    """Return the grid's values for each setting that one of its keys maps to.

    The longest prefix wins: `topology-paper.regions`, `topology.regions`, then `regions`.
    """
    values_by_key = {key: [value] for key, value in grid.settings.items()} | grid.vary
    matching_keys = [key for key in values_by_key if normalize_key(key) in settings_by_key]
    matching_keys.sort(key=lambda key: key.rfind("."))
    return {settings_by_key[normalize_key(key)]: values_by_key[key] for key in matching_keys}


def _map_keys_to_settings(method_name: str, method: Method, preset: Any) -> dict[str, str]:
    """Map every normalized key that the method accepts, with or without prefix, to its setting."""
    settings = ["preset", *method.settings_class.get_preset_class(preset).model_fields]
    settings += [] if method.is_custom else ["from", "at"]
    settings += ["abstraction"] if method.takes_abstraction else []
    prefixes = ("", f"{method_name}.", f"{format_method_name(method_name, preset)}.")
    return {normalize_key(prefix + setting): setting for setting in settings for prefix in prefixes}


def _collect_keys_by_method() -> dict[str, set[str]]:
    """Return the keys that each registered method accepts under any preset."""
    return {
        name: {
            key
            for preset in get_args(Preset)
            for key in _map_keys_to_settings(name, method, preset)
        }
        for name, method in get_all_methods().items()
    }


def _suggest_correction(key: str, valid_keys: set[str], selected_methods: Collection[str]) -> str:
    """Return a sentence that tells the user how to correct the invalid `key`."""
    accepting_methods = [name for name, keys in _collect_keys_by_method().items() if key in keys]
    if any(name in selected_methods for name in accepting_methods):
        return "It belongs to the other --preset."
    if accepting_methods:
        return f"Leave it out, or add a --method that has it: {', '.join(accepting_methods)}."
    # Only keys with the same prefix are suggested, not the settings of another method.
    prefix, _, setting = key.rpartition(".")
    candidates = {
        valid_key.rpartition(".")[2]: valid_key
        for valid_key in valid_keys
        if valid_key.rpartition(".")[0] == prefix
    }
    matches = difflib.get_close_matches(setting, candidates, n=1)
    return f"Did you mean {candidates[matches[0]]}?" if matches else "`absrl settings` lists them."
