"""Growable arrays, and the conversion of NamedTuples of arrays to and from checkpoints."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

MIN_CAPACITY = 1024


def grow_array(array: NDArray[Any], row_count: int) -> NDArray[Any]:
    """Return `array` if it has at least `row_count` rows, or else a copy with spare capacity.

    The new rows are zeros, which use no physical memory until they are written.
    """
    if len(array) >= row_count:
        return array
    capacity = max(2 * row_count, MIN_CAPACITY)
    larger_array = np.zeros((capacity, *array.shape[1:]), array.dtype)
    larger_array[: len(array)] = array
    return larger_array


def grow_fields[Tables: tuple[Any, ...]](
    tables: Tables, row_count: int, *field_names: str
) -> Tables:
    """Return the NamedTuple `tables` with at least `row_count` rows in each named array.

    Without `field_names`, all fields are grown.
    """
    named_tuple: Any = tables
    field_names = field_names or named_tuple._fields
    return named_tuple._replace(
        **{name: grow_array(getattr(tables, name), row_count) for name in field_names}
    )


def truncate_fields[Tables: tuple[Any, ...]](
    tables: Tables, row_count: int, *field_names: str
) -> Tables:
    """Return the NamedTuple `tables` with each named array sliced to its first `row_count` rows."""
    named_tuple: Any = tables
    return named_tuple._replace(**{name: getattr(tables, name)[:row_count] for name in field_names})


def export_arrays(tables: tuple[Any, ...], prefix: str) -> dict[str, NDArray[Any]]:
    """Return the array fields of the NamedTuple `tables`, each under the key `prefix.field`."""
    named_tuple: Any = tables
    return {
        f"{prefix}.{name}": value
        for name, value in named_tuple._asdict().items()
        if isinstance(value, np.ndarray)
    }


def restore_arrays[Tables: tuple[Any, ...]](
    tables: Tables, prefix: str, arrays: dict[str, NDArray[Any]], *field_names: str
) -> Tables:
    """Return the NamedTuple `tables` with the named fields replaced by copies from `arrays`.

    `arrays` has the keys of `export_arrays`. Without `field_names`, all array fields are replaced.
    """
    named_tuple: Any = tables
    field_names = field_names or tuple(key.split(".")[-1] for key in export_arrays(tables, prefix))
    return named_tuple._replace(**{name: arrays[f"{prefix}.{name}"].copy() for name in field_names})
