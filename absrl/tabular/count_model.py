"""A transition model made of counts, and prioritized sweeping on it (Moore and Atkeson)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from absrl.core.updates import (
    compute_posterior_mean,
    compute_td_target,
    move_toward_target,
    update_majority_vote,
)
from absrl.kernels.collections.heap import (
    NOT_QUEUED,
    Heap,
    create_heap,
    increase_priority,
    is_empty,
    pop_max,
)
from absrl.kernels.jit import inlined, kernel

INVALID_ACTION = -1.0  # The visit count of an action that its state does not allow.
TERMINAL_STATE = -1
UNLIMITED_BACKUPS = 2**62
ROUNDING_TOLERANCE = 1e-13  # Relative to the nonterminating value.

# One distinct (state, action, next state). Each is in two linked lists of row numbers. Row 0 is
# unused, so that 0 ends a list.
TRANSITION_DTYPE = np.dtype(
    [
        ("state", np.int32),
        ("action", np.int32),
        ("next_state", np.int32),  # TERMINAL_STATE if the episode terminated.
        ("count", np.float32),
        ("reward", np.float32),  # The mean.
        ("next_outgoing", np.int32),  # The next row with the same state and action.
        ("next_incoming", np.int32),  # The next row with the same next state.
    ],
    align=True,
)
SCALARS_DTYPE = np.dtype(
    [
        ("transition_count", np.int64),
        ("step_reward", np.float64),  # The most common reward, by majority vote.
        ("vote_margin", np.int64),
        ("nonterminating_value", np.float64),  # min(step_reward, 0) / (1 - gamma)
        ("prior_count", np.float64),  # The weight of the optimistic prior, in visits.
    ],
    align=True,
)


class CountModel(NamedTuple):
    """The observed transitions with their counts, and the optimism about rarely tried actions."""

    visit_counts: NDArray[np.float32]  # [state, action], or INVALID_ACTION
    first_outgoing: NDArray[np.int32]  # [state, action]: a row of `transitions`
    first_incoming: NDArray[np.int32]  # [state]: a row of `transitions`
    value_bounds: NDArray[np.float64]  # [state]: the optimistic value of an untried action
    transitions: NDArray[np.void]  # TRANSITION_DTYPE records.
    scalars: NDArray[np.void]  # One SCALARS_DTYPE record.
    optimism: NDArray[np.float64]
    """By visit count, the fraction of the gap to the value bound that is added to a Q-value.

    It is empty in a deterministic world.
    """
    gamma: float


class ValueTable(NamedTuple):
    """State values on a CountModel, and the queue of states whose values are outdated."""

    values: NDArray[np.float64]  # [state]
    greedy_actions: NDArray[np.int32]  # [state]
    q_values: NDArray[np.float64]  # [action], for the state of the last `compute_q_values`
    priority_queue: Heap
    is_optimistic: bool
    tolerance: float  # The smallest change that is propagated, relative to the cost of one step.


def create_value_table(action_count: int, is_optimistic: bool, tolerance: float) -> ValueTable:
    """Create a value table with no capacity for states."""
    return ValueTable(
        values=np.zeros(0),
        greedy_actions=np.zeros(0, np.int32),
        q_values=np.zeros(action_count),
        priority_queue=create_heap(),
        is_optimistic=is_optimistic,
        tolerance=tolerance,
    )


@inlined
def record_transition(
    model: CountModel,
    state: int,
    action: int,
    next_state: int,
    reward: float,
    is_deterministic: bool,
) -> bool:
    """Add one step to the counts of `model`, which must have a spare transition row.

    Returns:
        Whether `is_deterministic` holds and the step contradicts a previous step with the same
        state and action. The previous counts of that action are then discarded.
    """
    scalars = model.scalars[0]
    row = model.first_outgoing[state, action]
    while row and model.transitions[row]["next_state"] != next_state:
        row = model.transitions[row]["next_outgoing"]
    if not row:
        scalars["transition_count"] += 1
        row = scalars["transition_count"]
        new_transition = model.transitions[row]
        new_transition["state"], new_transition["action"] = state, action
        new_transition["next_state"] = next_state
        new_transition["next_outgoing"] = model.first_outgoing[state, action]
        model.first_outgoing[state, action] = row
        if next_state != TERMINAL_STATE:
            new_transition["next_incoming"] = model.first_incoming[next_state]
            model.first_incoming[next_state] = row

    transition = model.transitions[row]
    is_different = transition["count"] == 0 or transition["reward"] != np.float32(reward)
    is_contradiction = is_deterministic and is_different and model.visit_counts[state, action] > 0
    if is_contradiction:
        reset_action_counts(model, state, action)
    model.visit_counts[state, action] += 1
    transition["count"] += 1
    transition["reward"] = move_toward_target(transition["reward"], reward, 1 / transition["count"])

    if transition["count"] == 1 and next_state != TERMINAL_STATE and next_state != state:
        step_reward, scalars["vote_margin"] = update_majority_vote(
            scalars["step_reward"], scalars["vote_margin"], transition["reward"]
        )
        scalars["step_reward"] = step_reward
        scalars["nonterminating_value"] = min(step_reward, 0) / (1 - model.gamma)
    return is_contradiction


@inlined
def reset_action_counts(model: CountModel, state: int, action: int) -> None:
    """Mark `action` as untried in `state`, by setting all of its counts to 0."""
    model.visit_counts[state, action] = 0
    row = model.first_outgoing[state, action]
    while row:
        model.transitions[row]["count"] = 0
        row = model.transitions[row]["next_outgoing"]


@inlined
def compute_q_values(model: CountModel, table: ValueTable, state: int) -> float:
    """Compute the expected update of each action of `state` (Sutton and Barto, equation 8.1).

    Sets `table.q_values` and the state's greedy action. An untried action has the state's value
    bound in an optimistic table, and -inf otherwise.

    In a stochastic world the mean of a few samples is noisy, so it is combined with a prior. In an
    optimistic table the prior is the best target of any transition from `state`. Otherwise it is
    one more sample that stays in `state` for one step.

    Returns:
        The maximum Q-value, or the nonterminating value if no action has a finite one.
    """
    q_values, best_target = table.q_values, -np.inf
    for action in range(len(q_values)):
        target_sum, row = 0.0, model.first_outgoing[state, action]
        while row:
            transition = model.transitions[row]
            next_state = transition["next_state"]
            next_value = 0.0 if next_state == TERMINAL_STATE else table.values[next_state]
            target = compute_td_target(transition["reward"], model.gamma, next_value)
            target_sum += transition["count"] * target
            if target > best_target and transition["count"] > 0:
                best_target = target
            row = transition["next_outgoing"]
        q_values[action] = target_sum

    scalars, value_bound = model.scalars[0], model.value_bounds[state]
    max_value, greedy_action = -np.inf, 0
    for action in range(len(q_values)):
        visit_count = model.visit_counts[state, action]
        if visit_count <= 0:
            q_value = value_bound if table.is_optimistic and visit_count == 0 else -np.inf
        elif len(model.optimism) == 0:
            q_value = q_values[action] / visit_count
        elif table.is_optimistic:
            q_value = compute_posterior_mean(
                q_values[action] / visit_count, visit_count, best_target, scalars["prior_count"]
            )
            if visit_count < len(model.optimism):
                q_value += model.optimism[int(visit_count)] * max(value_bound - q_value, 0.0)
        else:
            # The closed form of one more sample with the step reward and a return to `state`.
            q_value = compute_posterior_mean(
                q_values[action] / visit_count,
                visit_count,
                scalars["nonterminating_value"],
                1 - model.gamma,
            )
        q_values[action] = q_value
        if q_value > max_value:
            max_value, greedy_action = q_value, action
    table.greedy_actions[state] = greedy_action
    return max_value if max_value > -np.inf else scalars["nonterminating_value"]


@inlined
def update_value(model: CountModel, table: ValueTable, state: int) -> None:
    """Back up `state`, and queue its predecessors by the change times its probability.

    A change within `table.tolerance` is discarded.
    """
    value = compute_q_values(model, table, state)
    nonterminating_value = model.scalars[0]["nonterminating_value"]
    change = value - table.values[state]
    step_cost = (1 - model.gamma) * abs(value - nonterminating_value)
    if abs(change) <= table.tolerance * step_cost + ROUNDING_TOLERANCE * abs(nonterminating_value):
        return
    table.values[state] = value
    row = model.first_incoming[state]
    while row:
        transition = model.transitions[row]
        predecessor, action = transition["state"], transition["action"]
        # A decrease affects a predecessor only if its greedy action leads here.
        if transition["count"] > 0 and (change > 0 or table.greedy_actions[predecessor] == action):
            priority = abs(change) * transition["count"] / model.visit_counts[predecessor, action]
            increase_priority(table.priority_queue, predecessor, priority)
        row = transition["next_incoming"]


@kernel
def process_queue(model: CountModel, table: ValueTable, max_backups: int) -> int:
    """Back up at most `max_backups` queued states in priority order, and return their number."""
    backup_count = 0
    while backup_count < max_backups and not is_empty(table.priority_queue):
        update_value(model, table, pop_max(table.priority_queue))
        backup_count += 1
    return backup_count


@kernel
def recompute_values(model: CountModel, table: ValueTable, states: NDArray[np.int32]) -> None:
    """Reset the values of `states` to the nonterminating value, and sweep until convergence.

    Values rise from below in one pass, whereas they fall around a cycle by one step's cost for
    each backup. `states` must include every queued state.
    """
    queue = table.priority_queue
    queue.states[0] = 0  # Empties the queue.
    for state in states:
        table.values[state] = model.scalars[0]["nonterminating_value"]
        queue.slots[state] = NOT_QUEUED
    for state in states:
        increase_priority(queue, state, np.inf)
    process_queue(model, table, UNLIMITED_BACKUPS)
