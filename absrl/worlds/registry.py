"""Resolution of a command's WORLD argument: a file path, a bundled name or `gym:ID`."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from absrl.errors import InputError
from absrl.worlds.base import World
from absrl.worlds.map_formats.reader import read_maze
from absrl.worlds.maze import HEADER_METHODS, Maze
from absrl.worlds.options import WorldOptions
from absrl.worlds.water_world import create_water_world

# SciPy and Gymnasium are slow to import, so they load with the first world that needs them.
lazy from absrl.worlds.grid.world import create_grid_world
lazy from absrl.worlds.gymnasium.world import open_gym_world

GYM_PREFIX = "gym:"
GYM_ID_PATTERN = re.compile(r"[\w/:.-]+-v\d+(@\d+)?")

# The factory of each world that is defined by code and not by a maze file.
BUILT_IN: dict[str, Callable[[], World]] = {"water": create_water_world}

NO_OPTIONS = WorldOptions()
# For each field of `WorldOptions`, the clause of an error message that says where it applies.
OPTION_SCOPES = {
    "start": "--start is for a maze file",
    "goals": "--goal is for a maze file",
    "flags": "--flag is for a maze file",
    "format": "--format is for a maze file",
    "legend": "--legend is for a maze file",
    "wall": "--wall is for a matrix of 0s and 1s",
    "success": "--success is for a gym: world",
}


def list_bundled_mazes() -> dict[str, Path]:
    """Return the path of each bundled maze file, by name.

    The files are inside the package in a wheel, and next to the package in a checkout.
    """
    package_directory = Path(__file__).parents[1]
    maze_directory = package_directory / "mazes"
    if not maze_directory.is_dir():
        maze_directory = package_directory.parent / "mazes"
    return {path.stem: path for path in sorted(maze_directory.glob("*.txt"))}


def find_maze_path(name: str) -> Path | None:
    """Return the maze file that `name` refers to, or None for a built-in or Gymnasium world.

    An existing file takes precedence over a bundled world of the same name.

    Raises:
        InputError: If `name` refers to no world.
    """
    try:
        path = Path(name).expanduser()
        if path.exists() and not path.is_dir():
            return path
    except OSError as error:
        raise InputError(f"{name}: cannot be read ({error.strerror}).") from None
    except RuntimeError:
        raise InputError(f"{name}: there is no such home directory. Give the full path.") from None
    if name in BUILT_IN or name.startswith(GYM_PREFIX):
        return None
    bundled_paths = list_bundled_mazes()
    if name in bundled_paths:
        return bundled_paths[name]

    reason = "this is a directory, not a maze file" if path.is_dir() else "no such file"
    if GYM_ID_PATTERN.fullmatch(name) and not path.is_dir():
        raise InputError(f"{name}: {reason}. For a Gymnasium environment, give gym:{name}.")
    if name.lower() in HEADER_METHODS and not path.is_dir():
        raise InputError(f"{name}: {reason}. To run that method on a world, give --method {name}.")
    known_names = ", ".join([*bundled_paths, *BUILT_IN])
    raise InputError(f"{name}: {reason}. Give a maze file, gym:ID, or one of: {known_names}.")


def get_imported_module(name: str) -> str | None:
    """Return MODULE if `name` has the form `gym:MODULE:ID`. Opening that world imports it."""
    module = name.removeprefix(GYM_PREFIX).rpartition(":")[0]
    return module if module and name.startswith(GYM_PREFIX) else None


def open_maze(name: str, options: WorldOptions) -> Maze | None:
    """Read the maze that `name` refers to, or return None if that world has no maze file.

    Raises:
        InputError: If the file is invalid, or one of `options` does not apply to the world.
    """
    maze = _read_named_maze(name, options)
    if inapplicable_fields := _find_inapplicable_options(name, maze, options):
        field = inapplicable_fields[0]
        format_hint = f" It is read as {maze.dialect}." if maze and field == "wall" else ""
        raise InputError(f"{name}: {OPTION_SCOPES[field]}.{format_hint} Leave the option out.")
    return maze


def distribute_options(names: Iterable[str], options: WorldOptions) -> dict[str, WorldOptions]:
    """Return, for each world in `names`, the subset of `options` that applies to it.

    A single world receives all of `options`, which `open_maze` then validates.

    Raises:
        InputError: If there are several worlds and an option applies to none of them.
    """
    options_by_name = dict.fromkeys(names, options)
    if len(options_by_name) < 2 or options == NO_OPTIONS:
        return options_by_name
    inapplicable_by_name = {
        name: _find_inapplicable_options(name, _read_named_maze(name, options), options)
        for name in options_by_name
    }
    for field, scope in OPTION_SCOPES.items():
        if all(field in fields for fields in inapplicable_by_name.values()):
            raise InputError(f"{scope}, and none of these worlds is one. Leave the option out.")
    return {
        name: replace(options, **{field: getattr(NO_OPTIONS, field) for field in fields})
        for name, fields in inapplicable_by_name.items()
    }


def open_world(name: str, options: WorldOptions = NO_OPTIONS) -> World:
    """Load the world that `name` refers to: a file path, a bundled name or `gym:ID`."""
    if (maze := open_maze(name, options)) is not None:
        world = create_grid_world(maze)
        if not _is_bundled(name):
            name = str(Path(maze.source).resolve())
    elif name.startswith(GYM_PREFIX):
        world = open_gym_world(name.removeprefix(GYM_PREFIX), options.success)
    else:
        world = BUILT_IN[name]()
    return replace(world, source=(name, options))


def _read_named_maze(name: str, options: WorldOptions) -> Maze | None:
    """Read the maze file of `name`, if it has one, without checking that `options` apply."""
    path = find_maze_path(name)
    if path is None:
        return None
    try:
        maze = read_maze(path, options)
    except InputError as error:
        if path.suffix != ".py":
            raise
        raise InputError(
            f"{name} is read as a map. For an environment that it registers, give "
            f"gym:{path.stem}:ID. As a map: {error}"
        ) from None
    # A stored run must not depend on the directory in which the package is installed.
    return replace(maze, source=path.name) if _is_bundled(name) else maze


def _is_bundled(name: str) -> bool:
    """Return whether `name` is a bundled maze that no local file shadows."""
    bundled_paths = list_bundled_mazes()
    return name in bundled_paths and find_maze_path(name) == bundled_paths[name]


def _find_inapplicable_options(name: str, maze: Maze | None, options: WorldOptions) -> list[str]:
    """Return the fields of `options` that are set but have no effect on the world `name`."""
    if maze is None:
        applicable_fields = ["success"] if name.startswith(GYM_PREFIX) else []
    else:
        applicable_fields = ["start", "goals", "flags", "format", "legend"]
        if maze.dialect == "matrix":
            applicable_fields.append("wall")
    return [
        field
        for field in OPTION_SCOPES
        if getattr(options, field) != getattr(NO_OPTIONS, field) and field not in applicable_fields
    ]
