"""Q-learning on a tree's leaves, with extended actions: lines 3 to 10 of Algorithm 2."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from absrl.abstractions.policy import TreePolicy
from absrl.cat.replay_buffer import find_abstract_state
from absrl.kernels.jit import inlined, kernel
from absrl.kernels.stepping import (
    Env,
    current_state,
    has_room,
    is_open,
    note_update,
    observe,
    start_if_needed,
    take_step,
)
from absrl.worlds.base import TERMINATED

NO_ACTION = -1
PROGRESS_DTYPE = np.dtype(
    [
        ("is_learning", np.bool_),
        ("epsilon", np.float64),
        ("sample_count", np.int64),
        # The extended action in progress, if `action` is not NO_ACTION.
        ("leaf", np.int64),
        ("action", np.int64),
        ("reward", np.float64),  # the undiscounted sum so far
    ],
    align=True,
)
SAMPLE_DTYPE = np.dtype([("leaf", np.int32), ("action", np.int32), ("td_error", np.float64)])


class AgentState(NamedTuple):
    """The arrays and parameters of `run_q_learning`, which persist between calls."""

    tree: TreePolicy
    ground_q: NDArray[np.float64]  # [state, action]; no rows unless new_leaves is "ground"
    update_counts: NDArray[np.int64]  # [node]: the number of Q-learning updates
    progress: NDArray[np.void]  # [1]: PROGRESS_DTYPE
    features: NDArray[np.float64]  # [variable]: the current state
    start_features: NDArray[np.float64]  # [variable]: the state where the extended action began
    samples: NDArray[np.void]  # Γ: a ring buffer of the evaluation phase's TD errors
    sample_features: NDArray[np.float64]  # [sample, variable]: each sample's `start_features`
    gamma: float
    alpha: float
    min_epsilon: float
    epsilon_decay: float


@kernel
def run_q_learning(env: Env, rng: np.random.Generator, agent: AgentState) -> None:
    """Take ε-greedy extended actions, and learn from them or log their TD errors.

    An extended action repeats one action until the leaf changes, the state does not change, the
    action becomes invalid or the episode ends.
    """
    progress, q = agent.progress[0], agent.tree.q
    while has_room(env):
        if start_if_needed(env, rng):
            _update_features(env, agent)
            progress["action"] = NO_ACTION
        state = current_state(env)
        if progress["action"] == NO_ACTION:
            progress["leaf"] = find_abstract_state(agent.tree, agent.features)
            progress["reward"] = 0.0
            progress["action"] = _select_action(env, rng, q, progress["leaf"], progress["epsilon"])
            for variable in range(len(agent.features)):
                agent.start_features[variable] = agent.features[variable]
        leaf, action = progress["leaf"], progress["action"]

        next_state, reward, outcome = take_step(env, rng, action)
        has_changed = _update_features(env, agent)
        next_leaf = find_abstract_state(agent.tree, agent.features)
        progress["reward"] += reward
        discount = 0.0 if outcome & TERMINATED else agent.gamma
        if len(agent.ground_q) and progress["is_learning"]:
            target = reward + discount * _compute_max_q(env, agent.ground_q, next_state)
            agent.ground_q[state, action] += agent.alpha * (target - agent.ground_q[state, action])
        if outcome or next_leaf != leaf or not (has_changed and is_open(env, next_state, action)):
            _finish_extended_action(env, agent, discount, _compute_max_q(env, q, next_leaf))
        if outcome and progress["is_learning"]:
            progress["epsilon"] = max(progress["epsilon"] * agent.epsilon_decay, agent.min_epsilon)


@inlined
def _finish_extended_action(
    env: Env, agent: AgentState, discount: float, next_value: float
) -> None:
    """Apply the update of line 9 in a learning phase, or log the TD error in an evaluation."""
    progress, q = agent.progress[0], agent.tree.q
    leaf, action, reward = progress["leaf"], progress["action"], progress["reward"]
    old_value, target = q[leaf, action], reward + discount * next_value
    if progress["is_learning"]:
        q[leaf, action] = old_value + agent.alpha * (target - old_value)
        agent.update_counts[leaf] += 1
        note_update(env, reward, 0.0, discount, next_value, target, old_value, q[leaf, action])
    else:
        row = progress["sample_count"] % len(agent.samples)
        sample = agent.samples[row]
        sample["leaf"], sample["action"], sample["td_error"] = leaf, action, target - old_value
        for variable in range(len(agent.start_features)):
            agent.sample_features[row, variable] = agent.start_features[variable]
        progress["sample_count"] += 1
    progress["action"] = NO_ACTION


@inlined
def _update_features(env: Env, agent: AgentState) -> bool:
    """Copy the current state's variables to `agent.features`, and return whether any changed."""
    has_changed = False
    for variable in range(len(agent.features)):
        value = observe(env, current_state(env), variable)
        has_changed |= value != agent.features[variable]
        agent.features[variable] = value
    return has_changed


@inlined
def _compute_max_q(env: Env, q: NDArray[np.float64], row: int) -> float:
    """Return the maximum of `q[row]` over the current state's valid actions, or 0 if none."""
    max_value = -np.inf
    for action in range(q.shape[1]):
        if is_open(env, current_state(env), action):
            max_value = max(max_value, q[row, action])
    return max_value if max_value > -np.inf else 0.0


@inlined
def _select_action(
    env: Env, rng: np.random.Generator, q: NDArray[np.float64], leaf: int, epsilon: float
) -> int:
    """Select a valid action ε-greedily, breaking ties uniformly at random."""
    min_value = -np.inf if rng.random() < epsilon else _compute_max_q(env, q, leaf)
    selected_action = candidate_count = 0
    for action in range(q.shape[1]):
        if is_open(env, current_state(env), action) and q[leaf, action] >= min_value:
            candidate_count += 1
            if candidate_count == 1 or rng.random() * candidate_count < 1:
                selected_action = action
    return selected_action
