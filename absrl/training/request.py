"""The unvalidated arguments of a run, and readers for the files that arguments name."""

import json
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from absrl.errors import InputError
from absrl.settings import HOOK_SETTINGS, Preset, is_function_name
from absrl.worlds.options import WorldOptions
from absrl.worlds.registry import get_imported_module


@dataclass(frozen=True)
class RunRequest:
    """The arguments of `absrl run`, before any world is loaded."""

    world: str
    options: WorldOptions = field(default_factory=WorldOptions)
    method: str | None = None
    preset: Preset | None = None
    """None if not given. `resolve_method` turns `method` and `preset` into the stored pair."""
    seed: int = 0
    settings: dict[str, Any] = field(default_factory=dict)
    start_from: str | None = None
    """A run directory, or a world to train on first with the same method and settings."""
    at: int | None = None
    """The step of `start_from` to continue from; None for its last."""
    abstraction: str | None = None
    """The path of an abstraction file."""

    def list_user_modules(self) -> list[str]:
        """List the user's modules that executing this request imports, without importing them."""
        functions = [self.method, *(self.settings.get(key) for key in HOOK_SETTINGS)]
        modules = [str(name).partition(":")[0] for name in functions if is_function_name(name)]
        world_modules = [
            get_imported_module(world) for world in (self.world, self.start_from or "")
        ]
        return list(dict.fromkeys(filter(None, [*world_modules, *modules])))

    def to_cli_arguments(self) -> list[str]:
        """Return the arguments that make `absrl run` execute this request."""
        pairs = [("method", self.method), ("preset", self.preset), ("seed", self.seed)]
        pairs += [("from", self.start_from), ("at", self.at), ("abstraction", self.abstraction)]
        pairs += [("set", f"{key}={value}") for key, value in self.settings.items()]
        return [
            *self.options.to_cli_arguments(),
            *(f"--{name}={value}" for name, value in pairs if value is not None),
            "--",
            self.world,
        ]


def normalize_key(key: str) -> str:
    """Lowercase a key and put underscores in its setting. A method's prefix keeps its hyphens."""
    prefix, dot, setting = key.lower().rpartition(".")
    return prefix + dot + setting.replace("-", "_")


def read_toml(path: Path) -> dict[str, Any]:
    """Read a config or sweep file, and lowercase its top-level keys."""
    try:
        table = tomllib.loads(_read_text(path))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of a TOML file.") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}. Write TOML: one `key = value` a line.") from None
    return {key.lower(): value for key, value in table.items()}


def read_abstraction(path: Path) -> str:
    """Return the text of an abstraction file. Raise InputError if it cannot be read."""
    if not path.is_file():
        raise InputError(f"{path}: no such file. Give --abstraction a saved tree or partition.")
    try:
        return _read_text(path)
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as text: {error}.") from None


def _read_text(path: Path) -> str:
    """Read a UTF-8, UTF-16 or UTF-32 file, with or without a byte order mark."""
    content = path.read_bytes()
    return content.decode(json.detect_encoding(content))
