"""Click options shared by several commands and by the app, and their conversion to a request."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args, override

import click

from absrl.errors import InputError
from absrl.methods import BUILT_IN_NAMES, normalize_method_name
from absrl.settings import Preset
from absrl.training.request import RunRequest, normalize_key, read_toml
from absrl.worlds.maze import Position
from absrl.worlds.options import WorldOptions

type Command = Callable[..., Any]
type Decorator = Callable[[Command], Command]
type KeyValuePairs = tuple[tuple[str, str], ...]

# Options that a config file may not contain.
COMMAND_LINE_ONLY_OPTIONS = (
    *("start", "goal", "flag", "legend", "wall", "format", "success"),
    *("from", "at", "abstraction", "out"),
)


class _MethodType(click.ParamType):
    """Parses a registered method's name or MODULE:FUNCTION."""

    name = "METHOD"

    @override
    def convert(self, value: Any, param: Any, ctx: Any) -> str:
        return normalize_method_name(value)


class _PositionType(click.ParamType):
    """Parses a cell's zero-based row and column."""

    name = "ROW,COL"

    @override
    def convert(self, value: Any, param: Any, ctx: Any) -> Position:
        try:
            row, col = (int(part) for part in value.split(","))
        except ValueError:
            self.fail(f"{value!r} is not ROW,COL, such as 0,3.", param, ctx)
        return row, col


class _KeyValueType(click.ParamType):
    """Parses KEY=VALUE into a normalized key and the value's text."""

    name = "KEY=VALUE"

    @override
    def convert(self, value: Any, param: Any, ctx: Any) -> tuple[str, str]:
        key, equals, text = value.partition("=")
        if not equals:
            self.fail(f"{value!r} is not KEY=VALUE, such as alpha=0.5.", param, ctx)
        return normalize_key(key.strip()), text.strip()


METHOD_HELP = f"One of {', '.join(BUILT_IN_NAMES)}, or MODULE:FUNCTION."
METHOD_TYPE = _MethodType()
POSITION_TYPE = _PositionType()
KEY_VALUE_TYPE = _KeyValueType()


def _combine_decorators(*decorators: Decorator) -> Decorator:
    """Combine `decorators` into one, as if they were written above a function in this order."""

    def apply_decorators(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply_decorators


def add_world_options(command: Command) -> Command:
    """Add the options that load a world. `command` receives them as one `options` argument."""

    @functools.wraps(command)
    def call_with_world_options(**arguments: Any) -> Any:
        fields = {name: arguments.pop(name) for name in WorldOptions.__dataclass_fields__}
        return command(options=WorldOptions(**fields), **arguments)

    return _combine_decorators(
        click.option("--start", type=POSITION_TYPE, help="The start, from 0,0 at the top left."),
        click.option(
            "--goal", "goals", type=POSITION_TYPE, multiple=True, help="A goal, for the file's."
        ),
        click.option("--flag", "flags", type=POSITION_TYPE, multiple=True, help="One more flag."),
        click.option(
            "--legend",
            metavar="SYMBOL=MEANING",
            multiple=True,
            help="What a file's symbols mean: X=wall,2=start,other=floor.",
        ),
        click.option("--wall", type=click.IntRange(0, 1), help="The wall digit of a matrix."),
        click.option("--format", metavar="DIALECT", help="Read the file as this dialect."),
        click.option("--success", metavar="RULE", help="What success is in a gym: world."),
    )(call_with_world_options)


def _require_single_method(
    ctx: click.Context, param: click.Parameter, methods: tuple[str, ...]
) -> str | None:
    """Return the value of --method, or None. Raise InputError if it has different values."""
    if len(set(methods)) > 1:
        raise InputError(
            f"absrl {ctx.info_name} takes one --method, but got {', '.join(methods)}. To compare "
            "several, use absrl sweep, or race them in absrl-tui."
        )
    return methods[0] if methods else None


add_method_option = click.option(
    "--method",
    type=METHOD_TYPE,
    multiple=True,  # Otherwise Click would silently use only the last value.
    callback=_require_single_method,
    help=f"{METHOD_HELP}  [default: the maze's `method:`, else topology on flag mazes, else cat]",
)

add_setting_options = _combine_decorators(
    click.option(
        "--preset",
        type=click.Choice(get_args(Preset), case_sensitive=False),
        help="paper runs the method as published: --method X --preset paper is X-paper.",
    ),
    click.option("--episodes", type=int, help="Learning episodes.  [default: until settled]"),
    click.option(
        "--set",
        "pairs",
        type=KEY_VALUE_TYPE,
        multiple=True,
        help="A setting; `absrl settings` lists them.",
    ),
)

add_warm_start_options = _combine_decorators(
    click.option(
        "--from", "start_from", metavar="RUN_DIR", help="Begin with what that run knew at its end."
    ),
    click.option("--at", type=click.IntRange(0), metavar="STEP", help="Or as of this step."),
    click.option("--abstraction", metavar="FILE", help="Begin with this tree or partition."),
)

add_run_options = _combine_decorators(
    click.option("--seed", type=click.IntRange(0), help="The same seed gives the same run."),
    add_setting_options,
    click.option(
        "--config", type=click.Path(path_type=Path), help="A TOML file of options and settings."
    ),
    add_warm_start_options,
    click.option("--out", type=click.Path(path_type=Path), help="A new directory for the run."),
)


def build_request(
    world: str,
    options: WorldOptions,
    *,
    method: str | None,
    preset: Preset | None,
    seed: int | None,
    episodes: int | None,
    pairs: KeyValuePairs,
    config: Path | None,
    **warm_start_options: Any,
) -> RunRequest:
    """Build a request from parsed options, which override the values in the `config` file.

    `pairs` are the values of --set. An option that was not given is None.
    """
    request_fields, settings = ({}, {}) if config is None else _read_config_file(config)
    arguments = {"method": method, "preset": preset, "seed": seed}
    request_fields |= {name: value for name, value in arguments.items() if value is not None}
    settings |= dict(pairs)
    if episodes is not None:
        settings["episodes"] = episodes
    return RunRequest(world, options, settings=settings, **request_fields, **warm_start_options)


def _read_config_file(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """Read a TOML file, and return its method, preset and seed, and its settings.

    Settings may be at the top level or in a `[settings]` table.
    """
    settings = read_toml(path)
    if isinstance(settings.get("settings"), dict):
        settings |= settings.pop("settings")
    request_fields: dict[str, Any] = {
        name: str(settings.pop(name)).lower() for name in ("method", "preset") if name in settings
    }
    if "seed" in settings:
        request_fields["seed"] = seed = settings.pop("seed")
        if not isinstance(seed, int):
            raise InputError(f"{path}: seed must be an integer without quotes, but is {seed!r}.")
    for key, value in settings.items():
        if key in COMMAND_LINE_ONLY_OPTIONS:
            raise InputError(f"{path}: {key} is not a setting. Give it as --{key}.")
        if isinstance(value, dict | list):
            raise InputError(
                f"{path}: {key} takes one value, but is {value!r}. To try several, use absrl sweep."
            )
    return request_fields, settings
