"""The region file of `--abstraction`: JSON that lists the states of each region.

{"variables": ["row", "col"], "regions": [[[0, 0], [0, 1]], [[1, 0], [1, 1]]]}
"""

import itertools
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from absrl.errors import InputError
from absrl.worlds.base import Variable

EXAMPLE_JSON = '{"variables": ["row", "col"], "regions": [[[0, 0], [0, 1]], [[1, 0]]]}'


def format_regions(
    variables: Sequence[Variable], state_features: NDArray[Any], labels: NDArray[Any]
) -> str:
    """Serialize a partition as a region file, with one region on each line.

    Args:
        state_features: Shape (state_count, variable_count).
        labels: The region of each state. States with a negative label are omitted.
    """
    order = np.argsort(labels, kind="stable")[np.count_nonzero(labels < 0) :]
    regions = np.split(state_features[order], np.flatnonzero(np.diff(labels[order])) + 1)
    lines = ",\n".join(json.dumps(region.tolist(), separators=(",", ":")) for region in regions)
    variable_names = json.dumps([variable.name for variable in variables])
    return f'{{"variables": {variable_names}, "regions": [\n{lines}\n]}}\n'


def parse_regions(
    text: str, variables: Sequence[Variable]
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Parse and validate a region file. Empty regions are skipped.

    Returns:
        The features of the listed states, with columns in the order of `variables`, and the region
        of each state.

    Raises:
        InputError: If `text` is malformed or does not match `variables`.
    """
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the abstraction: {error}. Write JSON such as {EXAMPLE_JSON}") from None
    if not isinstance(content, dict) or not {"variables", "regions"} <= content.keys():
        raise InputError(
            'the abstraction must be an object with the keys "variables" and "regions". '
            f"Write JSON such as {EXAMPLE_JSON}"
        )

    file_names, world_names = content["variables"], [variable.name for variable in variables]
    if not isinstance(file_names, list) or sorted(map(str, file_names)) != sorted(world_names):
        raise InputError(
            f"the abstraction is for the variables {file_names}, and this world has {world_names}."
        )

    try:
        region_sizes = [len(region) for region in content["regions"] if region]
        features = np.array(list(itertools.chain(*content["regions"])))
        columns = [file_names.index(name) for name in world_names]
        # The reshape fails if the states have surplus values.
        features = features[:, columns].reshape(features.shape)
    except ValueError, TypeError, IndexError:
        features = np.zeros(0)
    if features.ndim != 2 or features.dtype.kind != "i":
        raise InputError(
            'the abstraction: "regions" must list one region or more, each a list of states, and '
            f"each state as {len(world_names)} integers."
        )
    _validate_states(features, variables)
    labels = np.repeat(np.arange(len(region_sizes), dtype=np.int32), region_sizes)
    return features.astype(np.int32), labels


def _validate_states(features: NDArray[Any], variables: Sequence[Variable]) -> None:
    """Raise InputError if a row of `features` is out of the variables' ranges or is repeated."""
    lows, highs = np.array([(variable.low, variable.high) for variable in variables]).T
    out_of_range = features[((features < lows) | (features > highs)).any(axis=1)]
    if len(out_of_range):
        raise InputError(
            f"the abstraction: the state {out_of_range[0].tolist()} is outside this world."
        )
    distinct_states, counts = np.unique(features, axis=0, return_counts=True)
    duplicates = distinct_states[counts > 1]
    if len(duplicates):
        raise InputError(
            f"the abstraction: the state {duplicates[0].tolist()} is listed twice. Keep one."
        )
