"""CAT+RL+'s replay buffer, and the kernel that fills it by following a tree policy."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from absrl.abstractions.policy import TreePolicy, find_leaf
from absrl.errors import InputError
from absrl.kernels.jit import inlined, kernel
from absrl.kernels.stepping import (
    Env,
    current_state,
    episode_steps,
    has_room,
    is_open,
    observe,
    start_if_needed,
    take_step,
)
from absrl.record.schema import Arrays
from absrl.worlds.base import TERMINATED, TaskInfo

MAX_ACTION_BIT = 62  # In an action mask, all actions from this index on share one bit.
SOURCE, SUCCESSOR = 0, 1  # The endpoints of a transition: the states before and after it.
MAX_FEATURE_VALUE_COUNT = 2**25  # Transitions times variables. It limits features to 270 MB.

find_abstract_state = inlined(find_leaf)

TRANSITION_DTYPE = np.dtype(
    [
        ("action_mask", np.int64, 2),  # bit masks of the valid actions, by endpoint
        ("action", np.int32),
        ("reward", np.float32),
        ("terminal", np.bool_),
        ("first", np.bool_),  # whether it is the first transition of its episode
    ],
    align=True,
)


class ReplayBuffer(NamedTuple):
    """Transitions in chronological order. Rows that were never written use no physical memory."""

    size: NDArray[np.int64]  # [1]: the number of stored transitions
    transition_storage: NDArray[np.void]  # [row]: TRANSITION_DTYPE
    feature_storage: NDArray[np.float32]  # [row, SOURCE or SUCCESSOR, variable]

    @property
    def transitions(self) -> NDArray[np.void]:
        """A view of the rows of `transition_storage` that are in use."""
        return self.transition_storage[: self.size[0]]

    @property
    def features(self) -> NDArray[np.float32]:
        """A view of the rows of `feature_storage` that are in use."""
        return self.feature_storage[: self.size[0]]

    def filter_transitions(self, is_retained: NDArray[np.bool_]) -> None:
        """Delete the transitions where `is_retained` is False, preserving the order of the rest."""
        transitions, features = self.transitions[is_retained], self.features[is_retained]
        self.size[0] = len(transitions)
        self.transitions[:] = transitions
        self.features[:] = features

    def as_arrays(self) -> Arrays:
        """Return the stored transitions as checkpoint arrays."""
        return {"steps": self.transitions, "points": self.features}


def create_replay_buffer(
    task: TaskInfo, capacity: int, checkpoint_arrays: Arrays | None = None
) -> ReplayBuffer:
    """Allocate a buffer, and fill at most half of it with a checkpoint's latest transitions.

    `capacity` is in transitions, and is reduced to respect MAX_FEATURE_VALUE_COUNT.
    """
    variable_count, action_count = len(task.variables), len(task.actions)
    capacity = min(capacity, MAX_FEATURE_VALUE_COUNT // variable_count)
    buffer = ReplayBuffer(
        size=np.zeros(1, np.int64),
        transition_storage=np.zeros(capacity, TRANSITION_DTYPE),
        feature_storage=np.zeros((capacity, 2, variable_count), np.float32),
    )
    if checkpoint_arrays and "steps" in checkpoint_arrays:
        stored_count = len(checkpoint_arrays["steps"])
        buffer.size[0] = loaded_count = min(stored_count, capacity // 2)
        buffer.transitions[:] = checkpoint_arrays["steps"][stored_count - loaded_count :]
        buffer.features[:] = checkpoint_arrays["points"][stored_count - loaded_count :]
        if not np.isin(buffer.transitions["action"], range(action_count)).all():
            raise InputError(
                "the checkpoint's replay buffer is damaged: it has an action outside 0 to "
                f"{action_count - 1}. Omit --from to start from scratch."
            )
    return buffer


@inlined
def get_action_bit(action: int) -> int:
    """Return the bit that represents `action` in an action mask."""
    return 1 << min(action, MAX_ACTION_BIT)


@inlined
def has_capacity(buffer: ReplayBuffer) -> bool:
    """Return whether one more transition fits."""
    return buffer.size[0] < len(buffer.transition_storage)


@inlined
def store_observation(env: Env, buffer: ReplayBuffer, endpoint: int, action_count: int) -> None:
    """Write the current features and action mask to `endpoint` of the first unused row."""
    row, state = buffer.size[0], current_state(env)
    for variable in range(buffer.feature_storage.shape[2]):
        buffer.feature_storage[row, endpoint, variable] = observe(env, state, variable)
    action_mask = 0
    for action in range(action_count):
        if is_open(env, state, action):
            action_mask |= get_action_bit(action)
    buffer.transition_storage[row]["action_mask"][endpoint] = action_mask


@inlined
def step_and_store(
    env: Env, rng: np.random.Generator, buffer: ReplayBuffer, action: int, action_count: int
) -> None:
    """Take `action` and append the transition, whose SOURCE `store_observation` has written."""
    transition = buffer.transition_storage[buffer.size[0]]
    transition["first"] = episode_steps(env) == 0
    transition["action"] = action
    _, transition["reward"], outcome = take_step(env, rng, action)
    transition["terminal"] = outcome & TERMINATED != 0
    store_observation(env, buffer, SUCCESSOR, action_count)
    buffer.size[0] += 1


@kernel
def rollout_greedy(
    env: Env, rng: np.random.Generator, buffer: ReplayBuffer, tree: TreePolicy
) -> None:
    """Take the tree's best valid actions and store them, until a limit or a full buffer."""
    action_count = tree.q.shape[1]
    while has_room(env) and has_capacity(buffer):
        start_if_needed(env, rng)
        store_observation(env, buffer, SOURCE, action_count)
        row = buffer.size[0]
        leaf = find_abstract_state(tree, buffer.feature_storage[row, SOURCE])
        action_mask = buffer.transition_storage[row]["action_mask"][SOURCE]
        best_action = -1
        for action in range(action_count):
            is_valid = action_mask & get_action_bit(action)
            if is_valid and (best_action < 0 or tree.q[leaf, action] > tree.q[leaf, best_action]):
                best_action = action
        step_and_store(env, rng, buffer, best_action, action_count)
