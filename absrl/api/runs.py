"""The Python API for loading a world and running a method."""

import os
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy from gymnasium import Env

from absrl.errors import InputError
from absrl.extensions.user_code import Function
from absrl.settings import Preset
from absrl.training.config import get_hook_method
from absrl.training.preparation import prepare_run
from absrl.training.request import RunRequest
from absrl.training.result import Result
from absrl.training.runner import execute_run
from absrl.worlds.base import World
from absrl.worlds.grid.world import create_grid_world
from absrl.worlds.maze import Maze, Position
from absrl.worlds.options import WorldOptions, normalize_legend_option
from absrl.worlds.registry import open_world
lazy from absrl.worlds.gymnasium.world import create_gym_world

type WorldLike = str | os.PathLike[str] | Maze | Env | World

LOAD_KEYWORDS = ("start", "goal", "flags", "wall", "format", "success", "legend")


def load(
    world: WorldLike,
    *,
    start: ArrayLike = (),
    goal: ArrayLike = (),
    flags: ArrayLike = (),
    wall: int | None = None,
    format: str | None = None,
    success: str | None = None,
    legend: str | Iterable[str] | Mapping[object, str] | None = None,
) -> World:
    """Load a world from a file, a bundled name, `gym:ID`, a Maze or a Gymnasium environment.

    The keywords are the command's options. `goal` and `flags` take one (row, col) or several.

    Raises:
        InputError: The world cannot be read, or a keyword is invalid for it.
    """
    options = build_world_options(
        start=start,
        goal=goal,
        flags=flags,
        wall=wall,
        format=format,
        success=success,
        legend=legend,
    )
    if isinstance(world, str | os.PathLike):
        return open_world(os.fspath(world), options)
    accepts_success = not isinstance(world, World | Maze)
    if options != WorldOptions(success=success if accepts_success else None):
        raise InputError(
            f"world is a {type(world).__name__}, but the keywords {', '.join(LOAD_KEYWORDS)} need "
            "a name or a path. A Gymnasium environment accepts only success."
        )
    if isinstance(world, World):
        return world
    if isinstance(world, Maze):
        return create_grid_world(world)
    if not isinstance(world, Env):
        raise InputError(
            f"a {type(world).__name__} is not a world. Give a file, a bundled name, gym:ID, a Maze "
            "or a Gymnasium environment."
        )
    return create_gym_world(world, success)


def build_world_options(
    *,
    start: ArrayLike = (),
    goal: ArrayLike = (),
    flags: ArrayLike = (),
    legend: Any = None,
    **other_options: Any,
) -> WorldOptions:
    """Validate the keywords of `load`, and convert them to `WorldOptions`."""
    starts = _parse_positions(start, "start")
    if len(starts) > 1:
        raise InputError(f"start has {len(starts)} positions. Give one (row, col).")
    return WorldOptions(
        starts[0] if starts else None,
        _parse_positions(goal, "goal"),
        _parse_positions(flags, "flags"),
        legend=normalize_legend_option(legend),
        **other_options,
    )


def _parse_positions(value: ArrayLike | None, keyword: str) -> tuple[Position, ...]:
    """Convert None, one (row, col) or several to a tuple. An error names `keyword`."""
    cells = np.array(() if value is None else value, ndmin=2)
    if cells.size and (cells.shape[1:] != (2,) or cells.dtype.kind not in "iu"):
        raise InputError(f"{keyword} is {value!r}. Give (row, col) as two integers.")
    return tuple((row, col) for row, col in cells.reshape(-1, 2).tolist())


def run(
    world: WorldLike,
    method: str | Function | None = None,
    *,
    preset: Preset | None = None,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    start_from: Result | str | os.PathLike[str] | None = None,
    at: int | None = None,
    abstraction: str | os.PathLike[str] | None = None,
    embed_with: Function | str | None = None,
    partition_with: Function | str | None = None,
    **settings: Any,
) -> Result:
    """Train and evaluate a method on a world.

    Args:
        world: Anything that `load` accepts.
        method: A name, or a generator `function(env, seed)` of greedy policies. If `method` and
            `preset` are both None, a maze's header key `method:` applies.
        preset: "default" or "paper".
        seed: A non-negative integer.
        out: A new or empty directory to record the run in, for `absrl-tui` and `open_run`.
        start_from: A result or a run directory to continue from, or a world to train on first.
        at: The step of `start_from` to continue from; by default, its last.
        abstraction: The path of a tree or a partition to start from.
        embed_with: `embed_with(experience)` returns a vector for each state. It replaces that
            stage of `topology`, which becomes the default method.
        partition_with: `partition_with(experience, vectors)` returns a label for each state. It
            replaces a stage in the same way.
        settings: The keywords of `load`, and the method's settings.
    """
    start_time = time.perf_counter()
    hooks = {"embed_with": embed_with, "partition_with": partition_with}
    stage_overrides: dict[str, Any] = {name: hook for name, hook in hooks.items() if callable(hook)}
    settings |= {name: hook for name, hook in hooks.items() if isinstance(hook, str)}
    world = load(world, **{key: settings.pop(key) for key in LOAD_KEYWORDS if key in settings})

    previous_result = start_from if isinstance(start_from, Result) else None
    continues_run = previous_result is not None or (start_from and Path(str(start_from)).is_dir())
    if method is None and not continues_run:
        method = get_hook_method(hooks)
    method_name, method_function = (None, method) if callable(method) else (method, None)
    request = RunRequest(
        world.source[0] if world.source else "",
        method=method_name,
        preset=preset,
        seed=seed,
        settings=settings,
        start_from=None if start_from is None or previous_result else str(start_from),
        at=at,
        abstraction=None if abstraction is None else os.fspath(abstraction),
    )
    prepared = prepare_run(request, world, method_function, previous_result)
    config = prepared.config
    for name in stage_overrides:
        if config.method != "topology" and name not in type(config.settings).model_fields:
            raise InputError(f"{name} can replace a stage of topology, not of {config.method}.")
    return execute_run(
        world,
        config,
        None if out is None else Path(out),
        warm_start=prepared.warm_start,
        start_time=start_time,
        **stage_overrides,
    )
