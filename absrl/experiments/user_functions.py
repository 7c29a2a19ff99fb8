"""User-defined functions in a sweep: a learner, an embedding hook or a partition hook."""

import contextlib
import functools
import inspect
from collections.abc import Mapping
from typing import Any

from absrl.experiments.schema import compute_digest
from absrl.extensions.user_code import Function
from absrl.settings import HOOK_SETTINGS, Preset
from absrl.training.config import RunConfig, make_run_config
from absrl.worlds.base import WorldSpec

type FunctionsByName = Mapping[str, Function]
"""Functions passed to `absrl.sweep`. Workers receive the objects, since a name may not import."""


def make_config_with_functions(
    functions: FunctionsByName,
    world_spec: WorldSpec,
    method: str,
    preset: Preset,
    seed: int,
    user_settings: Mapping[str, Any],
) -> tuple[RunConfig, dict[str, Function]]:
    """Configure a run whose method and hook settings may name entries of `functions`.

    Returns:
        The configuration, and by setting name the hooks that come from `functions`. Those are not
        in the configuration, and are passed to `execute_run` as keywords.
    """
    hooks = {
        key: functions[user_settings[key]]
        for key in HOOK_SETTINGS
        if str(user_settings.get(key)) in functions
    }
    settings = {key: value for key, value in user_settings.items() if key not in hooks}
    return make_run_config(world_spec, functions.get(method, method), preset, seed, settings), hooks


def compute_code_digest(config: RunConfig, hooks: FunctionsByName) -> str | None:
    """Hash the source of the user's code that a run calls, or return None if it calls none.

    The digest keeps runs from before and after an edit of that code out of the same sweep.
    """
    functions = [config.definition.runner] if config.definition.is_custom else []
    functions += [*config.hooks.values(), *hooks.values()]
    sources = [_read_source(function) for function in functions]
    return compute_digest("\n".join(sources).encode()) if sources else None


def _read_source(function: Function) -> str:
    """Return the source of the function's module, or its own in a notebook, or an empty string."""
    if isinstance(function, functools.partial):
        return f"{_read_source(function.func)}{function.args}{function.keywords}"
    for source_object in (inspect.getmodule(function), function):
        with contextlib.suppress(OSError, TypeError):
            return inspect.getsource(source_object or function)
    return ""
