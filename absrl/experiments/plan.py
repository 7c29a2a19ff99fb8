"""Expansion of a sweep specification into its runs, each validated before any starts."""

import functools
import itertools
import json
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from absrl.errors import InputError
from absrl.experiments.schema import (
    MAX_RUN_COUNT,
    WARM_START_KEYS,
    Manifest,
    ReportPart,
    RunGroup,
    WarmStartSource,
    WorldEntry,
    compute_digest,
    sanitize_file_name,
)
from absrl.experiments.setting_keys import (
    get_setting_values,
    iter_setting_combinations,
    validate_keys,
)
from absrl.experiments.spec import ParameterGrid, SweepSpec
from absrl.experiments.user_functions import (
    FunctionsByName,
    compute_code_digest,
    make_config_with_functions,
)
from absrl.experiments.warm_starts import WarmStartResolver, read_previous_header
from absrl.methods import find_method, get_default_method, resolve_method
from absrl.record.format import RunHeader
from absrl.settings import Preset
from absrl.training.config import WarmStart, get_hook_method
from absrl.training.request import RunRequest
from absrl.training.warm_start import inherit_request_defaults
from absrl.worlds.base import WorldSpec
from absrl.worlds.map_formats.writer import format_maze
from absrl.worlds.options import WorldOptions
from absrl.worlds.registry import NO_OPTIONS, find_maze_path, open_world

WORLD_CACHE_SIZE = 4


@dataclass(frozen=True)
class SweepPlan:
    """A validated sweep: its manifest, and the inputs of its runs that the manifest only names."""

    manifest: Manifest
    maze_texts: tuple[str | None, ...]
    """By world index, the maze in absrl's text format, or None for a world that is not a maze."""
    warm_starts: dict[WarmStartSource, WarmStart] = field(default_factory=dict)
    functions: FunctionsByName = field(default_factory=dict)

    @property
    def default_directory(self) -> Path:
        """A path that depends on the runs, so that repeating a command resumes its sweep."""
        identity = json.dumps(self.manifest.get_identity(), sort_keys=True).encode()
        name = sanitize_file_name(self.manifest.name)
        return Path("sweeps", f"{name}-{compute_digest(identity)[:8]}")


class _WorldIndex:
    """A sweep's worlds, indexed in order of registration. Only the latest few stay loaded."""

    def __init__(self) -> None:
        self.entries: list[WorldEntry] = []
        self.maze_texts: list[str | None] = []
        self._indices: dict[tuple[str, WorldOptions], int] = {}
        self._load_spec = functools.lru_cache(maxsize=WORLD_CACHE_SIZE)(
            lambda source, options: open_world(source, options).view
        )

    def register_world(
        self, source: str, options: WorldOptions = NO_OPTIONS
    ) -> tuple[int, WorldSpec]:
        """Return the world's index and specification. A new world gets a unique name."""
        world_spec = self._load_spec(source, options)
        if (source, options) not in self._indices:
            self._indices[source, options] = len(self.entries)
            maze_text = None
            if world_spec.maze and find_maze_path(source):
                # Each group stores its method, so the header key must not change `maze_digest`.
                maze_text = format_maze(replace(world_spec.maze, method=None))
            entry = WorldEntry(
                name=self._make_unique_name(world_spec.name),
                maze_digest=maze_text and compute_digest(maze_text.encode()),
                source=None if maze_text else source,
                options=NO_OPTIONS if maze_text else options,
                states=world_spec.state_count,
                flags=sum(mark.symbol == "F" for mark in world_spec.marks),
            )
            self.entries.append(entry)
            self.maze_texts.append(maze_text)
        return self._indices[source, options], world_spec

    def _make_unique_name(self, name: str) -> str:
        used_names = {entry.name for entry in self.entries}
        candidates = itertools.chain([name], (f"{name}-{suffix}" for suffix in itertools.count(2)))
        return next(candidate for candidate in candidates if candidate not in used_names)


def plan_sweep(spec: SweepSpec, functions: FunctionsByName | None = None) -> SweepPlan:
    """Expand `spec` into groups of runs. A group that several grids contain is run once.

    Raises:
        InputError: For anything that would prevent one of the runs from starting.
    """
    _validate_size(spec)
    functions = functions or {}
    worlds = _WorldIndex()
    resolver = WarmStartResolver(worlds.register_world)

    groups: dict[str, RunGroup] = {}
    # For each grid, the keys into `groups` by world. The outer loop loads each world only once.
    grid_group_keys: list[dict[Any, list[str]]] = [defaultdict(list) for _ in spec.grids]
    for world in dict.fromkeys(world for grid in spec.grids for world in grid.worlds):
        for grid, keys_by_world in zip(spec.grids, grid_group_keys, strict=True):
            if world in grid.worlds:
                for group in _iter_groups(
                    grid, *worlds.register_world(*world), resolver, functions
                ):
                    key = _get_group_key(group)
                    groups.setdefault(key, group)
                    keys_by_world[world].append(key)

    methods = {
        (group.method, group.preset): find_method(functions.get(group.method, group.method))
        for group in groups.values()
    }
    validate_keys((key for grid in spec.grids for key in grid.settings | grid.vary), methods)

    group_indices = {key: index for index, key in enumerate(groups)}
    parts = []
    for number, (grid, keys_by_world) in enumerate(
        zip(spec.grids, grid_group_keys, strict=True), 1
    ):
        indices = (group_indices[key] for world in grid.worlds for key in keys_by_world[world])
        part = ReportPart(
            name=grid.name or (f"part{number}" if len(spec.grids) > 1 else ""),
            title=grid.title,
            groups=tuple(dict.fromkeys(indices)),
            figures=grid.figures,
            tables=tuple(dict.fromkeys(grid.tables)) or ("solve",),
        )
        parts.append(part)
    _validate_part_names(parts)

    world_names = dict.fromkeys(worlds.entries[group.world].name for group in groups.values())
    manifest = Manifest(
        version=version("absrl"),
        name=spec.name or _make_default_name(list(world_names)),
        title=spec.title,
        first_seed=spec.first_seed,
        seeds=spec.seed_count,
        worlds=tuple(worlds.entries),
        groups=_prune_varied_settings(spec, list(groups.values())),
        parts=tuple(parts),
    )
    return SweepPlan(manifest, tuple(worlds.maze_texts), resolver.warm_starts, functions)


def _validate_size(spec: SweepSpec) -> None:
    """Raise InputError if a grid has no world, or if there may be over `MAX_RUN_COUNT` runs."""
    if not all(grid.worlds for grid in spec.grids):
        raise InputError("the sweep has no world. Name one or more, or list `worlds` in its file.")
    run_count = spec.seed_count * sum(
        len(grid.worlds) * max(1, len(grid.methods)) * math.prod(map(len, grid.vary.values()))
        for grid in spec.grids
    )
    if run_count > MAX_RUN_COUNT:
        raise InputError(
            f"the sweep has {run_count:,} runs, past the limit of {MAX_RUN_COUNT:,}. Use fewer "
            "seeds or values, or split it."
        )


def _validate_part_names(parts: list[ReportPart]) -> None:
    """Raise InputError if two parts would get the same file name, ignoring case."""
    file_names = set()
    for part in parts:
        if (file_name := sanitize_file_name(part.name).lower()) in file_names:
            raise InputError(
                f"two parts have the same name, {part.name!r}. Give each [[part]] a unique name."
            )
        file_names.add(file_name)


def _make_default_name(world_names: list[str]) -> str:
    if len(world_names) > 2:
        return f"{world_names[0]} and {len(world_names) - 1} more worlds"
    return " and ".join(world_names)


def _get_group_key(group: RunGroup) -> str:
    """Return a key that is equal for groups whose runs are identical."""
    user_settings = sorted(group.chosen.items())
    return repr((group.world, group.method, group.preset, group.origin, user_settings))


def _iter_groups(
    grid: ParameterGrid,
    world_index: int,
    world_spec: WorldSpec,
    resolver: WarmStartResolver,
    functions: FunctionsByName,
) -> Iterator[RunGroup]:
    """Yield the grid's groups on one world. Until it is pruned, `varied` has every user setting."""
    for key_prefix, method_name, preset in _resolve_methods(grid, world_spec):
        method = find_method(functions.get(method_name, method_name))
        for settings in iter_setting_combinations(grid, key_prefix, method, preset):
            warm_start_values = {}
            if not method.is_custom:
                warm_start_values = {
                    key: settings.pop(key) for key in WARM_START_KEYS if key in settings
                }
            request = RunRequest("", method=method_name, preset=preset, settings=settings)
            if previous_header := read_previous_header(warm_start_values.get("from")):
                request = inherit_request_defaults(request, previous_header)
            config, hooks = make_config_with_functions(
                functions, world_spec, method_name, preset, 0, request.settings
            )
            source, display_values = resolver.resolve_source(warm_start_values, world_spec, config)
            user_settings = config.user_settings | {key: request.settings[key] for key in hooks}
            yield RunGroup(
                world=world_index,
                method=method_name,
                preset=config.preset,
                varied={"preset": config.preset} | user_settings | display_values,
                chosen=user_settings,
                settings=config.settings.model_dump(mode="json"),
                origin=source,
                code_digest=compute_code_digest(config, hooks),
                given=tuple(
                    name
                    for name in functions
                    if name == method_name or name in user_settings.values()
                ),
            )


def _resolve_methods(
    grid: ParameterGrid, world_spec: WorldSpec
) -> Iterator[tuple[str, str, Preset]]:
    """Yield the name that prefixes a method's keys, and its stored method and preset.

    The precedence is that of one run: the grid's choice, the run named by `from`, the method
    implied by a hook, and then the world's default.
    """
    header = _find_previous_header(grid, "")
    implied_name = header.method if header else get_hook_method(grid.settings | grid.vary)
    for name in grid.methods or [implied_name]:
        prefix = name or get_default_method(world_spec)
        presets: list[Any] = [
            str(value).lower() for value in get_setting_values(grid, prefix, "preset")
        ]
        for preset in presets or [None]:
            request = RunRequest("", method=name, preset=preset)
            if header := _find_previous_header(grid, prefix):
                request = inherit_request_defaults(request, header)
            method, stored_preset = resolve_method(request.method, request.preset, world_spec)
            yield name or method, method, stored_preset


def _find_previous_header(grid: ParameterGrid, method_name: str) -> RunHeader | None:
    """Return the header of the first run directory that `from` gives the method, if any."""
    sources = get_setting_values(grid, method_name, "from")
    return next(filter(None, map(read_previous_header, sources)), None)


def _prune_varied_settings(spec: SweepSpec, groups: list[RunGroup]) -> tuple[RunGroup, ...]:
    """Reduce each group's `varied` to the keys that distinguish groups.

    Those are the keys in a grid's `vary`, the warm start keys, and the keys whose values differ
    between groups with the same world and method because parts set them differently.
    """
    varied_keys = {key.rpartition(".")[2].lower() for grid in spec.grids for key in grid.vary}
    varied_keys |= {*WARM_START_KEYS}
    sibling_items = defaultdict(list)
    for group in groups:
        items = {(key.lower(), repr(value)) for key, value in group.varied.items()}
        sibling_items[group.world, group.method].append(items)
    for first_items, *remaining_items in sibling_items.values():
        varied_keys |= {key for items in remaining_items for key, _ in first_items ^ items}

    pruned_groups = []
    for group in groups:
        varied = {key: value for key, value in group.varied.items() if key.lower() in varied_keys}
        pruned_groups.append(group.model_copy(update={"varied": varied}))
    return tuple(pruned_groups)
