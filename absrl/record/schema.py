"""The base class of events, whose fields declare their JSON data and their arrays."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

type Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Array:
    """Declares a field as an array: `Annotated[NDArray[np.float32], Array("f", "row action")]`.

    Within an event, axes with the same name have the same length. The axes `state`, `action` and
    `variable` have the world's lengths. A method uses learner states, and the session translates
    them to world states.
    """

    kinds: str
    """The allowed values of `dtype.kind`: f, i, u, b, or V for a structured array."""
    axes: str
    """The name or the fixed length of each axis, separated by spaces."""
    fill: float = 0
    """The value for an unvisited state, if the first axis is `state`."""
    holds_states: bool = False
    """Whether the values are states, with -1 for none."""

    def __get_pydantic_core_schema__(self, _: Any, __: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.nullable_schema(core_schema.is_instance_schema(np.ndarray))


class Event(BaseModel):
    """An entry of events.jsonl with its arrays. A subclass sets `kind` and declares its fields."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    kind: ClassVar[str]

    def iter_arrays(self) -> Iterator[tuple[str, Array, NDArray[Any]]]:
        """Yield (name, declaration, array) for each array field that is not None."""
        for name, field in type(self).model_fields.items():
            for annotation in field.metadata:
                if isinstance(annotation, Array) and (array := getattr(self, name)) is not None:
                    yield name, annotation, array

    def to_parts(self) -> tuple[dict[str, Any], Arrays]:
        """Return the JSON data and the arrays to store, omitting fields that are None."""
        arrays = {name: array for name, _, array in self.iter_arrays()}
        return self.model_dump(exclude={*arrays}, exclude_none=True), arrays

    @classmethod
    def from_parts(cls, data: Mapping[str, Any], arrays: Arrays, sizes: Mapping[str, int]) -> Self:
        """Build an event from stored parts. `sizes` has the axis lengths that the world fixes.

        Raises:
            ValueError: A field does not match its declaration.
        """
        event, axis_lengths = cls.model_validate({**data, **arrays}), dict(sizes)
        for name, declaration, array in event.iter_arrays():
            axes = declaration.axes.split()
            if array.dtype.kind not in declaration.kinds or array.ndim != len(axes):
                raise ValueError(
                    f"{name} has {array.ndim} axes and dtype {array.dtype}, but must have "
                    f"{len(axes)} axes and a dtype kind in {declaration.kinds!r}"
                )
            for axis, length in zip(axes, array.shape, strict=True):
                expected = int(axis) if axis.isdigit() else axis_lengths.setdefault(axis, length)
                if length != expected:
                    raise ValueError(f"axis {axis} of {name} has length {length}, not {expected}")
            has_known_range = declaration.holds_states and "state" in sizes and array.size
            if has_known_range and not -1 <= array.min() <= array.max() < sizes["state"]:
                raise ValueError(f"{name} has a state outside -1 to {sizes['state'] - 1}")
        event.validate_arrays(axis_lengths)
        return event

    def validate_arrays(self, sizes: Mapping[str, int]) -> None:
        """Raise ValueError if a stored event breaks a subclass's invariant. `sizes` is by axis."""
