"""εz-greedy exploration on the forest's action values, with cycle avoidance."""

import numpy as np
from numpy.typing import NDArray

from absrl.cat.continuous.extra_trees import Float32Array, find_leaf
from absrl.cat.replay_buffer import (
    SOURCE,
    ReplayBuffer,
    get_action_bit,
    has_capacity,
    step_and_store,
    store_observation,
)
from absrl.kernels.jit import inlined, kernel
from absrl.kernels.stepping import Env, episode_steps, has_room, start_if_needed

MAX_REPEAT_STEPS = 50
CYCLE_WINDOW_STEPS = 64
ACTION_REPEAT_DTYPE = np.dtype([("action", np.int64), ("remaining_steps", np.int64)])


@kernel
def run_exploration(
    env: Env,
    rng: np.random.Generator,
    buffer: ReplayBuffer,
    trees: NDArray[np.void],
    q: Float32Array,
    epsilon: float,
    repeat_state: NDArray[np.void],
    action_values: NDArray[np.float64],
) -> None:
    """Act εz-greedily (Dabney, Ostrovski and Barreto, 2021), and store the transitions.

    A random action is repeated for n or more steps with probability 1/n, which builds up the
    momentum that independent random actions cancel. An action that was recently taken in the
    same state is avoided while another valid action remains.

    Args:
        trees: The forest, shape (tree_count, node_count).
        q: Its action values, shape (tree_count, node_count, action_count).
        repeat_state: One ACTION_REPEAT_DTYPE row, which persists between calls.
        action_values: Scratch array, shape (action_count,).
    """
    repeat, action_count = repeat_state[0], len(action_values)
    while has_room(env) and has_capacity(buffer):
        is_first_step = start_if_needed(env, rng)
        store_observation(env, buffer, SOURCE, action_count)
        row = buffer.size[0]
        features = buffer.feature_storage[row, SOURCE]
        valid_mask = buffer.transition_storage[row]["action_mask"][SOURCE]
        recent_mask = _find_recent_actions(buffer, min(episode_steps(env), CYCLE_WINDOW_STEPS, row))
        untried_mask = valid_mask & ~recent_mask
        allowed_mask = untried_mask or valid_mask

        if is_first_step or not allowed_mask & get_action_bit(repeat["action"]):
            repeat["remaining_steps"] = 0
        is_random = repeat["remaining_steps"] == 0 and (rng.random() < epsilon or not untried_mask)
        if is_random:
            repeat["remaining_steps"] = int(min(1 / (1 - rng.random()), MAX_REPEAT_STEPS))
        if is_random or repeat["remaining_steps"] == 0:
            # For a random action all values stay 0, and tie-breaking selects it.
            for action in range(action_count):
                action_values[action] = 0.0
            for tree_index in range(0 if is_random else len(trees)):
                leaf = find_leaf(trees[tree_index], features)
                for action in range(action_count):
                    action_values[action] += q[tree_index, leaf, action]
            repeat["action"] = _select_greedy_action(action_values, allowed_mask, rng)
        repeat["remaining_steps"] = max(repeat["remaining_steps"] - 1, 0)
        step_and_store(env, rng, buffer, repeat["action"], action_count)


@inlined
def _find_recent_actions(buffer: ReplayBuffer, step_count: int) -> int:
    """Return a bit mask of the actions that the last `step_count` steps took in the current state.

    `store_observation` must have written the current state.
    """
    current_row, features = buffer.size[0], buffer.feature_storage
    variable_count = features.shape[2]
    action_mask = 0
    for row in range(current_row - step_count, current_row):
        variable = 0
        while (
            variable < variable_count
            and features[row, SOURCE, variable] == features[current_row, SOURCE, variable]
        ):
            variable += 1
        if variable == variable_count:
            action_mask |= get_action_bit(buffer.transition_storage[row]["action"])
    return action_mask


@inlined
def _select_greedy_action(
    values: NDArray[np.float64], action_mask: int, rng: np.random.Generator
) -> int:
    """Select the action in `action_mask` with the highest value, breaking ties uniformly."""
    best_action, tie_count = 0, 0
    for action in range(len(values)):
        is_allowed = action_mask & get_action_bit(action)
        if is_allowed and (tie_count == 0 or values[action] >= values[best_action]):
            tie_count = tie_count + 1 if tie_count and values[action] == values[best_action] else 1
            if tie_count == 1 or rng.random() * tie_count < 1:
                best_action = action
    return best_action
