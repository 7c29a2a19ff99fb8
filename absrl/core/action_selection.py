"""Action selection from one state's Q-values, in which an invalid action has the value -inf.

Only the length of the `actions` parameter is used. It must equal the length of `q_values`. A tuple
has a length that is known at compile time, which lets the compiler unroll the loops.
"""

import numpy as np
from numpy.typing import NDArray

from absrl.kernels.jit import inlined

type Actions = tuple[int, ...] | NDArray[np.float64]

NO_PREFERENCE = -1


@inlined
def find_max_value(q_values: NDArray[np.float64], actions: Actions) -> float:
    """Return the maximum of `q_values`, which has `len(actions)` entries."""
    max_value = q_values[0]
    for action in range(1, len(actions)):
        max_value = q_values[action] if q_values[action] > max_value else max_value
    return max_value


@inlined
def select_epsilon_greedy(
    q_values: NDArray[np.float64],
    actions: Actions,
    epsilon: float,
    rng: np.random.Generator,
    preferred_action: int = NO_PREFERENCE,
) -> tuple[int, bool]:
    """Select a uniformly random valid action with probability `epsilon`, or else a greedy one.

    A tie between greedy actions goes to `preferred_action` if it is one of them, and is otherwise
    broken uniformly at random.

    Returns:
        The action, and whether it has the maximum value.
    """
    max_value = find_max_value(q_values, actions)
    threshold = max_value
    if epsilon > 0 and rng.random() < epsilon:
        threshold = -np.finfo(np.float64).max  # Admits every action except the invalid ones.
    elif preferred_action != NO_PREFERENCE and q_values[preferred_action] == max_value:
        return preferred_action, True

    # Reservoir sampling among the actions that reach the threshold.
    selected_action = candidate_count = 0
    for action in range(len(actions)):
        if q_values[action] >= threshold:
            candidate_count += 1
            if candidate_count == 1 or rng.random() * candidate_count < 1:
                selected_action = action
    return selected_action, q_values[selected_action] == max_value
