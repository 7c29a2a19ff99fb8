"""Conversion between users' functions and their names of the form MODULE:FUNCTION."""

import pkgutil
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from absrl.errors import InputError, escape_control_characters

type Function = Callable[..., Any]


def get_qualified_name(function: Function) -> str:
    """Return MODULE:FUNCTION for any callable. The name need not be importable."""
    target = getattr(function, "func", function)  # A functools.partial has no name of its own.
    name = getattr(target, "__qualname__", type(target).__name__)
    return target.__module__ + ":" + re.sub(r"[^\w.]", "", name.replace("<locals>.", ""))


def import_function(name: str) -> Function:
    """Import MODULE:FUNCTION from `sys.path`, or else from the working directory.

    Raises:
        InputError: The import raises an exception, or the object is not callable.
    """
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        function = pkgutil.resolve_name(name)
    except Exception as error:  # Importing runs the user's code, which may raise anything.
        reason = " ".join(str(error).split()).rstrip(".?")
        raise InputError(
            escape_control_characters(
                f"{name} cannot be imported: {type(error).__name__}: {reason}. Give "
                "MODULE:FUNCTION, such as mine:learn for a function learn in mine.py."
            )
        ) from error
    if not callable(function):
        raise InputError(f"{name} is a {type(function).__name__}, not a function.")
    return function
