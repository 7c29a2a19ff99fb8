"""The public function `absrl.sweep`, which is the Python form of the command `absrl sweep`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from absrl.api.runs import LOAD_KEYWORDS, build_world_options
from absrl.errors import InputError
from absrl.experiments.plan import plan_sweep
from absrl.experiments.runner import run_sweep
from absrl.experiments.schema import sanitize_file_name
from absrl.experiments.spec import ParameterGrid, SweepSpec, find_sweep_file, read_spec
from absrl.experiments.storage.writer import build_result_rows
from absrl.extensions.user_code import Function, get_qualified_name
from absrl.methods import normalize_method_name
from absrl.settings import Preset
from absrl.worlds.base import World
from absrl.worlds.map_formats.writer import format_maze
from absrl.worlds.maze import Maze
from absrl.worlds.options import WorldOptions
from absrl.worlds.registry import NO_OPTIONS, distribute_options

type NameOrPath = str | os.PathLike[str]
type WorldArgument = NameOrPath | Maze | World


def sweep(
    worlds: WorldArgument | Iterable[WorldArgument],
    methods: str | Function | Iterable[str | Function] = (),
    *,
    seeds: int | Sequence[int] | None = None,
    vary: Mapping[str, Iterable[Any]] | None = None,
    preset: Preset | None = None,
    out: NameOrPath | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    start_from: NameOrPath | None = None,
    at: int | None = None,
    abstraction: NameOrPath | None = None,
    **settings: Any,
) -> list[dict[str, Any]]:
    """Run every combination of world, method, varied setting and seed.

    Args:
        worlds: One or more worlds. The first may be a sweep file or a shipped sweep's name.
        seeds: A number of seeds, or a range of consecutive seeds.
        vary: The values of each varied setting.
        out: The sweep directory. Without it, no file is kept.
        workers: The number of local processes. The default is one for each core.
        scheduler: The address of a Dask scheduler to run on instead.
        **settings: The keywords of `absrl.load`, and the methods' settings.

    Returns:
        One row for each run, in a form that `pandas.DataFrame` accepts.
    """
    first_seed, seed_count = _parse_seeds(seeds)
    if workers is not None and workers < 1:
        raise InputError(f"workers is {workers}. It must be 1 or more.")
    if workers is not None and scheduler:
        raise InputError(
            f"workers={workers} sets the number of local processes. Omit it with "
            f"scheduler={scheduler!r}."
        )
    load_keywords = {key: settings.pop(key) for key in LOAD_KEYWORDS if key in settings}
    world_options = build_world_options(**load_keywords)
    named_settings = {"preset": preset, "from": start_from, "at": at, "abstraction": abstraction}
    settings |= {key: value for key, value in named_settings.items() if value is not None}

    world_list, sweep_file = _convert_to_list(worlds), None
    if world_list and _is_name_or_path(world_list[0]):
        sweep_file = find_sweep_file(os.fspath(world_list[0]))
    if sweep_file:
        del world_list[0]

    functions: dict[str, Function] = {}
    with TemporaryDirectory() as temporary_directory:
        overrides = ParameterGrid(
            worlds=_resolve_world_sources(world_list, world_options, Path(temporary_directory)),
            methods=tuple(
                _serialize_value(method, functions)
                if callable(method)
                else normalize_method_name(method)
                for method in _convert_to_list(methods)
            ),
            settings={key: _serialize_value(value, functions) for key, value in settings.items()},
            vary={
                "from" if key == "start_from" else key: [
                    _serialize_value(value, functions) for value in _convert_to_list(values)
                ]
                for key, values in (vary or {}).items()
            },
        )
        if empty_keys := [key for key, values in overrides.vary.items() if not values]:
            raise InputError(f"vary has no values for {empty_keys[0]}. Give one or more.")
        spec = read_spec(sweep_file) if sweep_file else SweepSpec()
        plan = plan_sweep(spec.apply_overrides(overrides, seed_count, first_seed), functions)
        sweep_directory = Path(temporary_directory, "sweep") if out is None else Path(out)
        reader = run_sweep(plan, sweep_directory, workers=workers, scheduler=scheduler)
        return build_result_rows(reader)


def _is_name_or_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _convert_to_list(value: Any) -> list[Any]:
    """Return the items of an iterable as a new list. A string or a path is a single item."""
    return list(value) if isinstance(value, Iterable) and not _is_name_or_path(value) else [value]


def _parse_seeds(seeds: int | Sequence[int] | None) -> tuple[int | None, int | None]:
    """Return the first seed and the number of seeds. Both are None if `seeds` is."""
    if seeds is None:
        return None, None
    sequence = range(seeds) if isinstance(seeds, int | np.integer) else seeds
    is_integer = isinstance(sequence, range) or np.asarray(sequence).dtype.kind in "iu"
    if is_integer and len(sequence) and sequence[0] >= 0:
        increments = {sequence.step} if isinstance(sequence, range) else {*np.diff(sequence)}
        if increments <= {1}:
            return int(sequence[0]), len(sequence)
    raise InputError(f"seeds is {seeds!r:.40}. Give a count, or a range such as range(100, 110).")


def _serialize_value(value: Any, functions: dict[str, Function]) -> Any:
    """Convert `value` to a type that sweep.json can store.

    A function is added to `functions`, and replaced by its qualified name.
    """
    if callable(value):
        if functions.setdefault(name := get_qualified_name(value), value) is not value:
            raise InputError(
                f"two functions are called {name}. Give each its own name, or vary a keyword."
            )
        return name
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.item() if isinstance(value, np.generic) else value


def _resolve_world_sources(
    worlds: list[Any], options: WorldOptions, temporary_directory: Path
) -> tuple[tuple[str, WorldOptions], ...]:
    """Return the arguments of `open_world` for each world.

    A maze that is given as an object is written to a file in `temporary_directory`.
    """
    names = [os.fspath(world) for world in worlds if _is_name_or_path(world)]
    options_by_name = distribute_options(names, options)
    if not options_by_name and options != NO_OPTIONS:
        raise InputError(
            "start, goal and the other keywords of `load` apply only to a world that is given by "
            "its name or path, and `worlds` has none."
        )
    sources = []
    for index, world in enumerate(worlds):
        maze = world.view.maze if isinstance(world, World) and world.view.codec is None else world
        if _is_name_or_path(world):
            sources.append((os.fspath(world), options_by_name[os.fspath(world)]))
        elif isinstance(maze, Maze):
            file_name = f"{sanitize_file_name(Path(maze.source).stem)}.txt"
            path = temporary_directory / str(index) / file_name
            path.parent.mkdir()
            path.write_text(format_maze(maze), encoding="utf-8")
            sources.append((str(path), NO_OPTIONS))
        elif isinstance(world, World) and world.source:
            sources.append(world.source)
        else:
            raise InputError(
                f"`worlds` contains a {type(world).__name__}, which cannot be swept because each "
                "run opens its own copy of the world. Give a name, a file or a Maze; a custom "
                "environment is gym:MODULE:ID."
            )
    return tuple(sources)
