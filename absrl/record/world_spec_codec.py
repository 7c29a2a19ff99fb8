"""Serialization of a `WorldSpec` to JSON and arrays, which makes a run directory self-contained."""

from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from absrl.record.schema import Arrays
from absrl.worlds.base import Body, Mark, Variable, WorldSpec
from absrl.worlds.codec import Codec, ObservationPart
from absrl.worlds.maze import Maze

FORMAT_1_ACTIONS = {"Frozen Lake": (3, 2, 1, 0), "Taxi": (1, 2, 0, 3, 4, 5)}
"""The Gymnasium action for each action index, by maze title."""


def encode_world_spec(spec: WorldSpec) -> tuple[dict[str, Any], Arrays]:
    """Return the JSON data and the arrays of the "world" event."""
    data, arrays = _split_fields(spec)
    for key in ("variables", "marks", "bodies"):
        data[key] = [asdict(item) for item in data[key]]
    data["codec"] = spec.codec and asdict(spec.codec)
    if spec.maze is not None:
        data["maze"], maze_arrays = _split_fields(spec.maze)
        arrays |= maze_arrays
    return data, arrays


def decode_world_spec(data: dict[str, Any], arrays: Arrays) -> WorldSpec:
    """Rebuild a `WorldSpec` from the "world" event of a run of any format."""
    values = _convert_lists_to_tuples(data)
    for key, item_type in (("variables", Variable), ("marks", Mark), ("bodies", Body)):
        values[key] = tuple(item_type(**_convert_lists_to_tuples(item)) for item in data[key])
    if data["maze"] is not None:
        grids: dict[str, Any] = {key: arrays[key] for key in ("cells", "wall_below", "wall_right")}
        values["maze"] = Maze(**_convert_lists_to_tuples(data["maze"]) | grids)
    if data.get("codec") is not None:
        values["codec"] = TypeAdapter(Codec).validate_python(data["codec"])
    values["coordinates"] = arrays.get("coordinates")
    spec = WorldSpec(**values)
    if spec.rules == "gym" and "codec" not in data:
        spec = replace(spec, codec=_infer_format_1_codec(spec))
    return spec


def _infer_format_1_codec(spec: WorldSpec) -> Codec:
    """Build the codec that format 1 omits. It had only flat observations and Discrete actions."""
    variables, maze = spec.variables, spec.maze
    radices = tuple(int(variable.high) + 1 for variable in variables) if maze else ()
    gym_actions = FORMAT_1_ACTIONS.get(maze.title if maze else "") or (
        int(name.removeprefix("action ")) if name.startswith("action ") else index
        for index, name in enumerate(spec.actions)
    )
    return Codec(
        parts=(ObservationPart((), 1 if maze else len(variables), radices),),
        low=tuple(variable.low for variable in variables),
        high=tuple(variable.high for variable in variables),
        squashed=tuple(
            index
            for index, variable in enumerate(variables)
            if variable.name.startswith("squashed ")
        ),
        actions=tuple((action,) for action in gym_actions),
    )


def _split_fields(instance: WorldSpec | Maze) -> tuple[dict[str, Any], Arrays]:
    """Return a dataclass's fields that are not arrays, and those that are."""
    values = {field.name: getattr(instance, field.name) for field in fields(instance)}
    arrays = {key: value for key, value in values.items() if isinstance(value, np.ndarray)}
    return {key: value for key, value in values.items() if key not in arrays}, arrays


def _convert_lists_to_tuples(data: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in data.items()}
