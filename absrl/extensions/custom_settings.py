"""Generation of a `Settings` class from the keyword parameters of a custom learner."""

import ast
import inspect
import math
from typing import Annotated, Any, override

from pydantic import BeforeValidator, Field, JsonValue, create_model

from absrl.errors import InputError
from absrl.extensions.user_code import Function, get_qualified_name
from absrl.settings import PYTHON_STEP_LIMIT, Settings
from absrl.worlds.base import TaskInfo


def _parse_literal(value: Any) -> Any:
    """Evaluate a string that is a Python literal. Return any other `value` unchanged."""
    try:
        return ast.literal_eval(value) if isinstance(value, str) else value
    except ValueError, SyntaxError, MemoryError, RecursionError:
        return value


# A field's annotation is chosen by the type of its default, and is LiteralValue for other types.
LiteralValue = Annotated[JsonValue | tuple[JsonValue, ...], BeforeValidator(_parse_literal)]
SCALAR_ANNOTATIONS = {
    bool: bool,
    int: Annotated[int | float, Field(union_mode="left_to_right")],
    float: float,
    str: str,
}


def get_keyword_defaults(function: Function) -> dict[str, Any]:
    """Return the default of each parameter after `env` and `seed` that can be a setting.

    A parameter qualifies if its default can be stored as JSON, or if it is required. A required
    parameter maps to `inspect.Parameter.empty`.
    """
    signature = inspect.signature(function)
    try:
        positional_arguments = signature.bind_partial(None, None).arguments
    except TypeError:
        raise InputError(
            f"{get_qualified_name(function)} must take (env, seed), and then keywords."
        ) from None
    return {
        name: parameter.default
        for name, parameter in signature.parameters.items()
        if name not in positional_arguments
        and parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        and (parameter.default is parameter.empty or _is_serializable(parameter.default))
    }


def _is_serializable(value: Any) -> bool:
    """Return whether `value` is None, a scalar other than ±inf, or a tuple or list of those."""
    if isinstance(value, tuple | list):
        return all(map(_is_serializable, value))
    return value is None or (
        type(value) in SCALAR_ANNOTATIONS and value not in (math.inf, -math.inf)
    )


def build_settings_class(function: Function) -> type[Settings]:
    """Return a `Settings` subclass with a field for each keyword parameter of `function`.

    A keyword named like a base field, such as `gamma`, shares that field with the framework.
    """
    keywords = get_keyword_defaults(function)
    function_defaults = {
        name: default
        for name, default in keywords.items()
        if default is not inspect.Parameter.empty
    }
    if reserved := [name for name in keywords if name.startswith("_") or hasattr(Settings, name)]:
        raise InputError(
            f"{get_qualified_name(function)}: a setting cannot be called {reserved[0]}. Rename it."
        )

    class CustomSettings(Settings):
        @classmethod
        @override
        def derive_defaults(cls, task: TaskInfo) -> dict[str, Any]:
            # A custom learner takes its steps in Python, even in a compiled world.
            fallbacks = {"gamma": task.discount, "step_limit": PYTHON_STEP_LIMIT}
            return function_defaults | {
                name: value
                for name, value in fallbacks.items()
                if function_defaults.get(name) is None
            }

    fields: dict[str, Any] = {
        name: (
            SCALAR_ANNOTATIONS.get(type(default), LiteralValue),
            Field(description="The function's own keyword."),
        )
        for name, default in keywords.items()
        if name not in Settings.model_fields
    }
    return create_model("CustomSettings", __base__=CustomSettings, **fields)
