"""The specification of a sweep, from a TOML file or from options, before any world is loaded."""

import difflib
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictInt, ValidationError

from absrl.errors import InputError
from absrl.experiments.schema import FigureKind, TableKind
from absrl.methods import normalize_method_name
from absrl.training.request import normalize_key, read_toml
from absrl.worlds.maze import Position
from absrl.worlds.options import WorldOptions, normalize_legend_option

DEFAULT_SEED_COUNT = 10
PATH_SETTINGS = ("from", "abstraction")
MIN_SUGGESTION_SIMILARITY = 0.7


def _wrap_in_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _convert_to_lowercase(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _normalize_keys(table: Any) -> Any:
    if not isinstance(table, dict):
        return table
    return {normalize_key(key): value for key, value in table.items()}


def _flatten_dotted_keys(table: Any) -> Any:
    """Restore keys such as `q.alpha`, which TOML parses as nested tables."""
    if not isinstance(table, dict):
        return table
    flat_table: dict[str, Any] = {}
    for key, value in table.items():
        if isinstance(value, dict):
            flat_table |= {f"{key}.{inner_key}": value[inner_key] for inner_key in value}
        else:
            flat_table[key] = value
    return _normalize_keys(flat_table)


def _convert_to_world_table(world: Any) -> Any:
    return {"world": world} if isinstance(world, str) else _normalize_keys(world)


SettingValue = bool | int | float | str
AsList = BeforeValidator(_wrap_in_list)
Lowercase = BeforeValidator(_convert_to_lowercase)
NormalizedKeys = BeforeValidator(_normalize_keys)
DottedKeys = BeforeValidator(_flatten_dotted_keys)


class _TomlTable(BaseModel):
    """The base of the tables of a sweep file, which reject unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class _WorldTable(_TomlTable):
    """An element of `worlds`: a world's name and its options."""

    world: str
    start: Position | None = None
    goals: tuple[Position, ...] = ()
    flags: tuple[Position, ...] = ()
    wall: int | None = Field(None, ge=0, le=1)
    format: str | None = None
    success: str | None = None
    legend: Annotated[tuple[str, ...], BeforeValidator(normalize_legend_option)] = ()


class _PartTable(_TomlTable):
    """A `[[part]]` table."""

    name: str = ""
    title: str = ""
    worlds: Annotated[
        list[Annotated[_WorldTable, BeforeValidator(_convert_to_world_table)]], AsList
    ] = []
    methods: Annotated[list[str], AsList] = []
    preset: Annotated[str, Lowercase] = ""
    settings: Annotated[dict[str, SettingValue], DottedKeys] = {}
    vary: Annotated[
        dict[str, Annotated[list[SettingValue], Field(min_length=1), AsList]], DottedKeys
    ] = {}
    figures: Annotated[list[Annotated[FigureKind, Lowercase]], AsList] = []
    tables: Annotated[list[Annotated[TableKind, Lowercase]], AsList] = []


class _FileTable(_PartTable):
    """The top level of a sweep file. Its inherited keys are the defaults of every part."""

    seeds: StrictInt = Field(DEFAULT_SEED_COUNT, ge=1)
    first_seed: StrictInt = Field(0, ge=0)
    part: Annotated[list[Annotated[_PartTable, NormalizedKeys]], AsList] = []


@dataclass(frozen=True)
class ParameterGrid:
    """The product of worlds, methods and varied settings that forms one part of a report.

    The preset is treated as a setting. A key such as `q.alpha` applies only to the method `q`.
    """

    name: str = ""
    title: str = ""
    worlds: tuple[tuple[str, WorldOptions], ...] = ()
    methods: tuple[str, ...] = ()
    settings: dict[str, Any] = field(default_factory=dict)
    vary: dict[str, list[Any]] = field(default_factory=dict)
    figures: tuple[FigureKind, ...] = ()
    tables: tuple[TableKind, ...] = ()

    def apply_overrides(self, overrides: ParameterGrid) -> ParameterGrid:
        """Return a copy with the nonempty fields of `overrides`. Settings are merged by key."""
        if conflicts := overrides.settings.keys() & overrides.vary.keys():
            raise InputError(f"{min(conflicts)} is both set and varied. Keep one of the two.")
        return ParameterGrid(
            name=overrides.name or self.name,
            title=overrides.title or self.title,
            worlds=overrides.worlds or self.worlds,
            methods=overrides.methods or self.methods,
            settings=_drop_overridden_keys(self.settings, overrides) | overrides.settings,
            vary=_drop_overridden_keys(self.vary, overrides) | overrides.vary,
            figures=overrides.figures or self.figures,
            tables=overrides.tables or self.tables,
        )


@dataclass(frozen=True)
class SweepSpec:
    """One or more parameter grids, and the consecutive seeds that all of them use."""

    name: str = ""
    title: str = ""
    grids: tuple[ParameterGrid, ...] = (ParameterGrid(),)
    seed_count: int = DEFAULT_SEED_COUNT
    first_seed: int = 0

    def apply_overrides(
        self, overrides: ParameterGrid, seed_count: int | None, first_seed: int | None
    ) -> SweepSpec:
        """Return a copy with `overrides` applied to every grid. None keeps the current value."""
        return replace(
            self,
            grids=tuple(grid.apply_overrides(overrides) for grid in self.grids),
            seed_count=seed_count or self.seed_count,
            first_seed=self.first_seed if first_seed is None else first_seed,
        )


def list_shipped_sweeps() -> dict[str, Path]:
    """Return the sweep files that are bundled with absrl, by name."""
    return {path.stem: path for path in sorted(Path(__file__).with_name("specs").glob("*.toml"))}


def find_sweep_file(name: str) -> Path | None:
    """Return the sweep file that `name` refers to, or None if it refers to a world.

    An existing file takes precedence over a shipped sweep of the same name.
    """
    if name.lower().endswith(".toml"):
        # `Path.expanduser` would raise an exception for an unknown user.
        return Path(os.path.expanduser(name))  # noqa: PTH111
    shipped_path = list_shipped_sweeps().get(name)
    return None if shipped_path is None or Path(name).is_file() else shipped_path


def read_spec(path: Path) -> SweepSpec:
    """Parse the sweep file at `path`, or raise an InputError that names the file."""
    try:
        table = _FileTable.model_validate(_normalize_keys(read_toml(path)))
    except ValidationError as error:
        raise InputError(f"{path}: {_describe_validation_error(error)}") from None
    try:
        # Overriding an empty grid checks that no top-level key is both set and varied.
        defaults = ParameterGrid().apply_overrides(_build_grid(table, path.parent))
        defaults = replace(defaults, name="", title="")
        grids = tuple(
            defaults.apply_overrides(_build_grid(part, path.parent)) for part in table.part
        )
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    name = table.name or path.stem
    return SweepSpec(name, table.title, grids or (defaults,), table.seeds, table.first_seed)


def _build_grid(table: _PartTable, base_directory: Path) -> ParameterGrid:
    """Convert `table` to a grid. Relative paths are first looked up in `base_directory`."""
    settings = table.settings | ({"preset": table.preset} if table.preset else {})
    return ParameterGrid(
        name=table.name,
        title=table.title,
        worlds=tuple(
            (
                _resolve_world_path(base_directory, entry.world),
                WorldOptions(**entry.model_dump(exclude={"world"})),
            )
            for entry in table.worlds
        ),
        methods=tuple(map(normalize_method_name, table.methods)),
        settings={
            key: _resolve_setting_path(base_directory, key, value)
            for key, value in settings.items()
        },
        vary={
            key: [_resolve_setting_path(base_directory, key, value) for value in values]
            for key, values in table.vary.items()
        },
        figures=tuple(table.figures),
        tables=tuple(table.tables),
    )


def _resolve_setting_path(base_directory: Path, key: str, value: SettingValue) -> SettingValue:
    """Join the value of one of `PATH_SETTINGS` to `base_directory`, if that path exists."""
    if key.rpartition(".")[2] not in PATH_SETTINGS or not isinstance(value, str):
        return value
    path = base_directory / value
    return str(path) if path.exists() else value


def _resolve_world_path(base_directory: Path, world: str) -> str:
    """Prefer a file in `base_directory`, so that a sweep file can be moved with its mazes."""
    path = base_directory / world
    return str(path) if path.is_file() else world


def _drop_overridden_keys(values: dict[str, Any], overrides: ParameterGrid) -> dict[str, Any]:
    """Remove the keys that `overrides` sets or varies. Its `alpha` also removes `q.alpha`."""
    overridden_keys = overrides.settings | overrides.vary
    return {
        key: value
        for key, value in values.items()
        if key not in overridden_keys and key.rpartition(".")[2] not in overridden_keys
    }


def _describe_validation_error(error: ValidationError) -> str:
    """Describe the first problem in `error` in terms of the sweep file's keys."""
    details = error.errors()[0]
    keys = [key for key in details["loc"] if isinstance(key, str)]
    if details["type"] == "extra_forbidden":
        table_class = _WorldTable if "worlds" in keys else _PartTable if keys[1:] else _FileTable
        valid_keys = table_class.model_fields
        matches = difflib.get_close_matches(
            keys[-1], valid_keys, n=1, cutoff=MIN_SUGGESTION_SIMILARITY
        )
        if matches:
            hint = f"Did you mean {matches[0]}?"
        else:
            hint = f"It takes {', '.join(valid_keys)}; a method's settings go in [settings]."
        return f"unknown key {keys[-1]!r}. {hint}"
    if keys[-1] == "bool":  # The first member of the union `SettingValue` that pydantic tries.
        return f"{'.'.join(keys[:-1])} takes single values. Lists of them go in [vary]."
    requirement = details["msg"].replace("Input should", "it should")
    return f"{'.'.join(keys)} is {details['input']!r}: {requirement}."
