"""Conversion of a learner's Q-table to a value and a greedy action for each state."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def compute_unshaped_values(
    state_count: int, states: NDArray[Any], q: NDArray[Any], potential: NDArray[Any] | None
) -> tuple[NDArray[np.float64], NDArray[np.int32]]:
    """Compute each state's value without reward shaping, and its greedy action.

    Under shaping, Q(s, a) = Q'(s, a) + φ(s) (Ng, Harada and Russell, 1999).

    Args:
        states: The state of each row of `q`.
        q: The shaped action values Q' of the visited states, with -inf for invalid actions.
        potential: φ, shape (state_count,), or None if there was no shaping.

    Returns:
        Values and actions by state. They are NaN and -1 if it is unvisited or has no valid action.
    """
    greedy_actions = q.argmax(axis=1)
    greedy_values = q[np.arange(len(q)), greedy_actions]
    has_action = np.isfinite(greedy_values)
    values, actions = np.full(state_count, np.nan), np.full(state_count, -1, np.int32)
    values[states[has_action]] = greedy_values[has_action]
    actions[states[has_action]] = greedy_actions[has_action]
    return values if potential is None else values + potential, actions
