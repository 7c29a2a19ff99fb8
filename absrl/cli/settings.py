"""`absrl settings`: list a method's settings with their values and descriptions."""

from typing import get_args

import click
from rich.console import Console
from rich.table import Table
from rich.text import Text

from absrl.cli.options import add_method_option, add_world_options
from absrl.methods import format_method_label, format_method_name
from absrl.settings import Preset, Settings
from absrl.training.config import make_run_config
from absrl.worlds.options import WorldOptions
from absrl.worlds.registry import open_world


@click.command()
@click.argument("world", default="low_connectivity")
@add_method_option
@add_world_options
def settings(world: str, method: str | None, options: WorldOptions) -> None:
    """List the settings for --set, with their values on WORLD."""
    spec = open_world(world, options).view
    config = make_run_config(spec, method)
    title = f"{format_method_name(config.method, config.preset)} on {spec.name!r}"
    settings_by_preset: dict[str, Settings] = {config.preset: config.settings}
    if not config.definition.is_custom:
        label = format_method_label(config.method, config.preset)
        title += f": {label} uses the {config.preset} column"
        other_preset: Preset = "default" if config.preset == "paper" else "paper"
        other_class = config.definition.settings_class.get_preset_class(other_preset)
        # Not validated: the other preset is listed even if it does not support this world.
        settings_by_preset[other_preset] = other_class.model_construct(
            **other_class.compute_defaults(other_preset, spec)
        )
        settings_by_preset = {preset: settings_by_preset[preset] for preset in get_args(Preset)}
    Console().print(Text(title))
    if all(
        type(preset_settings) is type(config.settings)
        for preset_settings in settings_by_preset.values()
    ):
        Console().print(_build_table(type(config.settings), settings_by_preset))
        return
    for preset, preset_settings in settings_by_preset.items():
        Console().print(_build_table(type(preset_settings), {preset: preset_settings}), "")


def _format_setting_value(value: object) -> str:
    """Format `value` in the syntax that --set accepts."""
    return str(value).lower() if isinstance(value, bool | None) else str(value)


def _build_table(settings_class: type[Settings], settings_by_preset: dict[str, Settings]) -> Table:
    """Build a table with one row per setting, and one column of values per preset."""
    table = Table("setting", *settings_by_preset, "meaning", box=None, pad_edge=False)
    for name, field in settings_class.model_fields.items():
        values = (
            Text(_format_setting_value(getattr(preset_settings, name)))
            for preset_settings in settings_by_preset.values()
        )
        table.add_row(name, *values, Text(field.description or ""))
    return table
