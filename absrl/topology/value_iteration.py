"""Value iteration on the abstract MDP."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from absrl.topology.amdp import Amdp
from absrl.topology.options import TERMINAL_STATE

type Values = NDArray[np.float64]

TOLERANCE = 1e-12


def iterate_values(amdp: Amdp) -> Iterator[Values]:
    """Yield the initial values, and then the values after each sweep until they converge."""
    discounts = amdp.gamma**amdp.duration
    repeated_values = amdp.reward / (1 - discounts)  # The value of repeating each edge forever.
    # Any initial value converges. The typical nonterminating value also stays nearly constant
    # until a reward propagates to its state.
    nonterminating_values = repeated_values[amdp.target != TERMINAL_STATE]
    initial_value = 0.0
    if len(nonterminating_values):
        initial_value = min(np.median(nonterminating_values), 0.0)
    values = np.full(amdp.state_count + 1, initial_value)
    values[TERMINAL_STATE] = 0.0
    yield values[:-1].copy()

    sources, edge_offsets = np.unique(amdp.source, return_index=True)
    is_self_loop = amdp.source == amdp.target
    while len(sources):
        targets = amdp.reward + discounts * values[amdp.target]
        q_values = np.where(is_self_loop, repeated_values, targets)
        new_values = np.maximum.reduceat(q_values, edge_offsets)
        if np.allclose(new_values, values[sources], rtol=TOLERANCE, atol=TOLERANCE):
            return
        values[sources] = new_values
        yield values[:-1].copy()


def find_greedy_path(amdp: Amdp, values: Values, start_state: int) -> list[int]:
    """Return the abstract states along the greedy edges, until they terminate or form a cycle."""
    q_values = amdp.reward + amdp.gamma**amdp.duration * np.append(values, 0.0)[amdp.target]
    order = np.argsort(q_values)
    successors = np.full(amdp.state_count, TERMINAL_STATE)
    successors[amdp.source[order]] = amdp.target[order]  # The last write has the highest Q-value.
    path: dict[int, None] = {}  # An ordered set.
    state = start_state
    while state != TERMINAL_STATE and state not in path:
        path[state] = None
        state = int(successors[state])
    return list(path)
