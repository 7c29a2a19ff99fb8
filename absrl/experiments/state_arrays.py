"""Extraction of the per-state arrays of a run from which its heat maps are drawn."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from absrl.abstractions.state_values import compute_unshaped_values
from absrl.record.events import ExactSolutionEvent, FinalPolicyEvent, QValuesEvent
from absrl.record.format import Arrays
from absrl.record.schema import Event
from absrl.topology.events import VisitsEvent
from absrl.training.result import PartialResult


def collect_map_arrays(result: PartialResult) -> Arrays:
    """Return the map arrays that the run has, by name.

    `route` and `optimal_route` are sequences of states. The others have shape (state_count,).
    """

    def get_event_array(event_type: type[Event], name: str) -> NDArray[Any] | None:
        return result.arrays.get(event_type.kind, {}).get(name)

    features, tree = result.view.coordinates, result.tree
    abstract_value = result.potential
    if tree is not None and features is not None:
        abstract_value = result.arrays["tree"]["q"][tree.find_leaves(features)].max(axis=1)
    arrays = {
        "visits": get_event_array(VisitsEvent, "visits"),
        "exact_value": get_event_array(ExactSolutionEvent, "value"),
        "abstract_state": result.partition,
        "abstract_value": abstract_value,
        "optimal_route": get_event_array(ExactSolutionEvent, "route"),
        "route": get_event_array(FinalPolicyEvent, "route"),
    }
    return {name: array for name, array in arrays.items() if array is not None}


def compute_learned_values(result: PartialResult, snapshot: QValuesEvent) -> NDArray[np.float64]:
    """Return each state's value in `snapshot`, with the effect of reward shaping removed."""
    state_count = 0 if result.coordinates is None else len(result.coordinates)
    return compute_unshaped_values(state_count, snapshot.state, snapshot.q, result.potential)[0]
