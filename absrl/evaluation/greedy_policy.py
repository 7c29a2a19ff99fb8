"""One representation of table and tree policies, so that evaluation kernels compile once."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from absrl.abstractions.policy import (
    Policy,
    TablePolicy,
    TreePolicy,
    find_leaf,
)
from absrl.kernels.jit import inlined, kernel
from absrl.kernels.stepping import INHERITED

_find_leaf = inlined(find_leaf)

_EMPTY_INDEX = np.zeros(0, np.int32)
_EMPTY_TREE = TreePolicy(_EMPTY_INDEX, np.zeros(0), _EMPTY_INDEX, _EMPTY_INDEX, np.zeros((0, 0)))


class GreedyPolicy(NamedTuple):
    """A tree policy if `tree` has nodes, and otherwise the table `q`.

    A world state's row of `q` is `row_of_state[learner_states[state]]`. An empty index array
    stands for the identity.
    """

    tree: TreePolicy
    q: NDArray[np.float64]  # [row, action]
    learner_states: NDArray[np.int32]  # [world state]
    row_of_state: NDArray[np.int32]  # [learner state]
    ignores_masks: bool = False  # A custom learner's policy may select an invalid action.


def to_greedy_policy(
    policy: Policy, learner_states: NDArray[np.int32] = _EMPTY_INDEX
) -> GreedyPolicy:
    """Convert `policy` to the dtypes and layout that kernels take, copying only where needed.

    `learner_states` maps world states to the states of a table policy.
    """
    if isinstance(policy, TreePolicy):
        tree = TreePolicy(*map(_convert_like, policy, _EMPTY_TREE, strict=True))
        return GreedyPolicy(tree, _EMPTY_TREE.q, _EMPTY_INDEX, _EMPTY_INDEX)
    row_of_state = _EMPTY_INDEX
    if policy.row_of_state is not None:
        row_of_state = _convert_like(policy.row_of_state, _EMPTY_INDEX)
    q = _convert_like(policy.q, _EMPTY_TREE.q)
    return GreedyPolicy(_EMPTY_TREE, q, learner_states, row_of_state)


def _convert_like(array: Any, prototype: Any) -> NDArray[Any]:
    """Return `array` as a writable C-contiguous array with the dtype of `prototype`."""
    return np.require(array, prototype.dtype, ["C", "W"])


def make_fixed_action_policy(actions: NDArray[np.int32], action_count: int) -> GreedyPolicy:
    """Return the policy that selects `actions[state]` in each world state, even if invalid."""
    policy = to_greedy_policy(TablePolicy(np.eye(action_count), actions))
    return policy._replace(ignores_masks=True)


@inlined
def select_greedy_action(
    policy: GreedyPolicy, state: int, features: NDArray[Any], action_mask: NDArray[np.bool_]
) -> int:
    """Return the first valid action of highest preference in a world state; 0 if none is valid."""
    is_tree = len(policy.tree.variable) > 0
    row = int(_find_leaf(policy.tree, features)) if is_tree else _find_table_row(policy, state)
    best_action, best_preference = -1, 0.0
    for action in range(len(action_mask)):
        if action_mask[action] or policy.ignores_masks:
            if is_tree:
                preference = policy.tree.q[row, action]
            else:
                preference = policy.q[row, action] if row >= 0 else 0.0
            if best_action < 0 or preference > best_preference:
                best_action, best_preference = action, preference
    return max(best_action, 0)


@inlined
def _find_table_row(policy: GreedyPolicy, state: int) -> int:
    """Return the row of `policy.q` for a world state, or -1 if it has none."""
    row = int(state)
    if len(policy.learner_states):
        row = policy.learner_states[row] if row < len(policy.learner_states) else -1
        row = INHERITED - row if row <= INHERITED else row
    if len(policy.row_of_state) and row >= 0:
        row = policy.row_of_state[row] if row < len(policy.row_of_state) else -1
    return row if row < len(policy.q) else -1


def compute_greedy_actions(
    policy: GreedyPolicy, features: NDArray[Any], action_masks: NDArray[np.bool_]
) -> NDArray[np.int32]:
    """Return the greedy action in each world state, or -1 where no action is valid.

    Args:
        policy: The policy to query.
        features: Shape (state_count, variable_count).
        action_masks: Shape (state_count, action_count).
    """
    actions = np.empty(len(features), np.int32)
    _fill_greedy_actions(policy, features, action_masks, actions)
    return np.where(action_masks.any(axis=1), actions, np.int32(-1))


@kernel
def _fill_greedy_actions(
    policy: GreedyPolicy,
    features: NDArray[Any],
    action_masks: NDArray[np.bool_],
    actions: NDArray[np.int32],
) -> None:
    for state in range(len(actions)):
        actions[state] = select_greedy_action(policy, state, features[state], action_masks[state])
