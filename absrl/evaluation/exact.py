"""Value iteration and exact policy evaluation on a known MDP, for evaluation and display only."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order

from absrl.evaluation.greedy_policy import GreedyPolicy, select_greedy_action
from absrl.kernels.jit import inlined, kernel
from absrl.worlds.base import MAX_DISCOUNT, SUCCESS, TERMINATED
from absrl.worlds.tabular_mdp import TabularMdp

# Relative tolerances. Values in a deterministic MDP become exact; stochastic ones only converge.
DETERMINISTIC_TOLERANCE = 1e-14
STOCHASTIC_TOLERANCE = 1e-9
ABSOLUTE_TOLERANCE = 1e-300
NEGLIGIBLE_PROBABILITY = 1e-13

CALL_COUNT, STATE_VISIT_COUNT = range(2)  # Indices into `_Scratch.counters`.


class EvaluationResult(NamedTuple):
    """The expected statistics of one episode under a policy."""

    steps: float
    total_return: float
    """Undiscounted."""
    success: float
    """The probability of success."""
    traps: float = 0.0
    """The expected number of steps that end on a trap."""
    is_complete: bool = True
    """False if evaluation stopped early, so that each value covers only the steps until then."""


@dataclass(frozen=True)
class Solution:
    """The optimal values of an MDP."""

    value: NDArray[np.float64]  # [state]
    q: NDArray[np.float64]  # [state, action]
    """The optimal Q-values minus one constant; -inf for an invalid action."""


def solve_mdp(table: TabularMdp, gamma: float) -> Solution:
    """Compute optimal values by value iteration that backs up only predecessors of changed states.

    A `gamma` of 1 is replaced by `MAX_DISCOUNT`.
    """
    gamma = MAX_DISCOUNT if gamma == 1 else gamma
    state_count = len(table.next_state)
    predecessors = _build_predecessor_matrix(table)
    rewards = table.reward[:, table.outcome_index[:, 0]]
    max_rewards = np.where(table.action_mask, rewards, -np.inf).max(1)
    is_nonterminal = np.isfinite(max_rewards)
    # Values are relative to step_reward / (1 - gamma), the value of never terminating. From 0,
    # they then propagate from the goal in one sweep, and a goal 100,000 steps away is not lost
    # to rounding.
    step_reward = min(float(np.median(max_rewards[is_nonterminal])), 0.0)
    relative_values = np.zeros(state_count)

    by_goal_distance = breadth_first_order(predecessors, state_count, return_predecessors=False)[1:]
    cannot_succeed = np.ones(state_count, bool)
    cannot_succeed[by_goal_distance] = False
    order = np.concatenate([by_goal_distance, np.flatnonzero(cannot_succeed)]).astype(np.int32)
    ranks = np.empty(state_count, np.int32)
    ranks[order] = np.arange(state_count)

    q = np.full(table.action_mask.shape, -np.inf)
    is_deterministic = table.outcome_index.shape[1] == 1
    _run_value_iteration(
        table,
        gamma,
        step_reward,
        DETERMINISTIC_TOLERANCE if is_deterministic else STOCHASTIC_TOLERANCE,
        predecessors.indptr,
        ranks[predecessors.indices],
        order,
        np.ones(state_count, bool),
        relative_values,
        q,
    )
    return Solution(np.where(is_nonterminal, relative_values + step_reward / (1 - gamma), 0.0), q)


def _build_predecessor_matrix(table: TabularMdp) -> csr_array:
    """Return a matrix whose row s lists the predecessors of state s.

    An additional last row lists the states that can end an episode with success.
    """
    state_count, outcome_count = table.next_state.shape
    states = np.repeat(np.arange(state_count, dtype=np.int32), outcome_count)
    is_success = table.outcome_flags & SUCCESS
    next_states = np.where(is_success, np.int32(state_count), table.next_state).ravel()
    shape = (state_count + 1, state_count + 1)
    return csr_array((np.ones(len(states), bool), (next_states, states)), shape=shape)


@kernel
def _run_value_iteration(
    table: TabularMdp,
    gamma: float,
    step_reward: float,
    tolerance: float,
    predecessor_offsets: NDArray[np.int32],
    predecessor_ranks: NDArray[np.int32],
    order: NDArray[np.int32],
    needs_backup: NDArray[np.bool_],
    relative_values: NDArray[np.float64],
    q: NDArray[np.float64],
) -> None:
    """Sweep the range of `order` that contains states needing a backup, until there are none.

    Args:
        table: The MDP.
        gamma: The discount, less than 1.
        step_reward: Subtracted from every reward.
        tolerance: A smaller relative change of a value is discarded.
        predecessor_offsets: CSR row pointers into `predecessor_ranks`, by state.
        predecessor_ranks: Each predecessor's rank, which is its index in `order`.
        order: The states by increasing distance from the goal.
        needs_backup: By rank. Updated in place.
        relative_values: By state. Updated in place.
        q: Shape (state_count, action_count). Updated in place.
    """
    first_rank, last_rank = 0, len(order) - 1
    while first_rank <= last_rank:
        rank, end_rank = first_rank, last_rank
        first_rank, last_rank = len(order), -1  # The range of the next sweep.
        while rank <= end_rank:
            if needs_backup[rank]:
                needs_backup[rank] = False
                state = order[rank]
                value = _update_q_values(table, gamma, step_reward, state, relative_values, q)
                min_change = tolerance * abs(value) + ABSOLUTE_TOLERANCE
                if value > -np.inf and abs(value - relative_values[state]) > min_change:
                    relative_values[state] = value
                    for index in range(predecessor_offsets[state], predecessor_offsets[state + 1]):
                        predecessor_rank = predecessor_ranks[index]
                        needs_backup[predecessor_rank] = True
                        end_rank = max(end_rank, predecessor_rank)
                        if predecessor_rank <= rank:
                            first_rank = min(first_rank, predecessor_rank)
                            last_rank = max(last_rank, predecessor_rank)
            rank += 1


@inlined
def _update_q_values(
    table: TabularMdp,
    gamma: float,
    step_reward: float,
    state: int,
    relative_values: NDArray[np.float64],
    q: NDArray[np.float64],
) -> float:
    """Apply a Bellman backup to `q[state]`, and return its maximum; -inf in a terminal state."""
    max_q_value = -np.inf
    terminal_value = -step_reward / (1 - gamma)
    for action in range(q.shape[1]):
        if table.action_mask[state, action]:
            q_value = 0.0
            for branch in range(table.outcome_index.shape[1]):
                outcome_index = table.outcome_index[action, branch]
                terminates = table.outcome_flags[state, outcome_index] & TERMINATED
                next_state = table.next_state[state, outcome_index]
                next_value = terminal_value if terminates else relative_values[next_state]
                target = table.reward[state, outcome_index] - step_reward + gamma * next_value
                q_value += _get_probability(table, state, action, branch) * target
            q[state, action] = q_value
            max_q_value = max(max_q_value, q_value)
    return max_q_value


@inlined
def _get_probability(table: TabularMdp, state: int, action: int, branch: int) -> float:
    """Return a branch's probability. The table has a single row if all states share it."""
    return table.probability[state if len(table.probability) > 1 else 0, action, branch]


class ExactEvaluator:
    """Evaluates policies exactly, by propagating the state distribution forward in time."""

    def __init__(self, table: TabularMdp, is_trap: NDArray[np.bool_]) -> None:
        state_count = len(table.next_state)
        self._table = table
        # Reused between calls, so that an evaluation's cost depends only on the states it reaches.
        self._scratch = _Scratch(
            is_trap=is_trap,
            probabilities=np.zeros((2, state_count)),
            support=np.zeros((2, state_count), np.int32),
            cached_actions=np.zeros(state_count, np.int64),
            counters=np.zeros(2, np.int64),
        )

    @property
    def state_visit_count(self) -> int:
        """The number of (time step, state) pairs that the last evaluation processed."""
        return int(self._scratch.counters[STATE_VISIT_COUNT])

    def evaluate_policy(
        self, policy: GreedyPolicy, max_steps: int, max_expected_steps: float = np.inf
    ) -> EvaluationResult:
        """Compute the expected statistics of an episode that is truncated at `max_steps`.

        The result is incomplete if the expected step count exceeds `max_expected_steps`.
        """
        return EvaluationResult(
            *_propagate_distribution(
                self._table, policy, max_steps, float(max_expected_steps), self._scratch
            )
        )

    def trace_path(self, actions: NDArray[np.int32]) -> tuple[NDArray[np.int32], bool]:
        """Follow the most probable outcome of `actions[state]` from the first start state.

        Returns:
            The states visited until the episode ends or a state repeats, and whether the path
            ends in success.
        """
        table = self._table
        state = int(table.start_states[0])
        path, visited = [state], set()
        while state not in visited:
            visited.add(state)
            probabilities = table.probability[state % len(table.probability), actions[state]]
            outcome_index = table.outcome_index[actions[state], probabilities.argmax()]
            outcome = table.outcome_flags[state, outcome_index]
            state = int(table.next_state[state, outcome_index])
            path.append(state)
            if outcome:
                break
        return np.array(path, np.int32), bool(outcome & SUCCESS)


class _Scratch(NamedTuple):
    """The arrays of `_propagate_distribution`. The two buffers alternate between time steps."""

    is_trap: NDArray[np.bool_]  # [state]
    probabilities: NDArray[np.float64]  # [buffer, state]; all 0 between calls
    support: NDArray[np.int32]  # [buffer, index]: the states of nonzero probability
    cached_actions: NDArray[np.int64]  # [state]: action + action_count × the call that selected it
    counters: NDArray[np.int64]  # at CALL_COUNT and STATE_VISIT_COUNT


@kernel
def _propagate_distribution(
    table: TabularMdp,
    policy: GreedyPolicy,
    max_steps: int,
    max_expected_steps: float,
    scratch: _Scratch,
) -> tuple[float, float, float, float, bool]:
    """Propagate the start distribution under `policy`, and return `EvaluationResult`'s fields."""
    probabilities, support = scratch.probabilities, scratch.support
    cached_actions = scratch.cached_actions
    scratch.counters[CALL_COUNT] += 1
    scratch.counters[STATE_VISIT_COUNT] = 0
    cache_offset = scratch.counters[CALL_COUNT] * table.action_mask.shape[1]
    expected_steps = expected_return = success_probability = expected_trap_steps = 0.0
    buffer = support_size = 0
    for state in table.start_states:
        if probabilities[buffer, state] == 0:
            support[buffer, support_size] = state
            support_size += 1
        probabilities[buffer, state] += 1 / len(table.start_states)

    is_complete = True
    for _ in range(max_steps):
        if expected_steps > max_expected_steps:
            is_complete = False
            break
        next_buffer, next_support_size = 1 - buffer, 0
        scratch.counters[STATE_VISIT_COUNT] += support_size
        for index in range(support_size):
            state = support[buffer, index]
            state_probability = probabilities[buffer, state]
            probabilities[buffer, state] = 0.0
            expected_steps += state_probability
            if cached_actions[state] < cache_offset:
                cached_actions[state] = cache_offset + select_greedy_action(
                    policy, state, table.coordinates[state], table.action_mask[state]
                )
            action = cached_actions[state] - cache_offset
            for branch in range(table.outcome_index.shape[1]):
                outcome_index = table.outcome_index[action, branch]
                probability = state_probability * _get_probability(table, state, action, branch)
                next_state = table.next_state[state, outcome_index]
                outcome = table.outcome_flags[state, outcome_index]
                expected_return += probability * table.reward[state, outcome_index]
                expected_trap_steps += probability * scratch.is_trap[next_state]
                if outcome & SUCCESS:
                    success_probability += probability
                elif not outcome and probability > NEGLIGIBLE_PROBABILITY:
                    if probabilities[next_buffer, next_state] == 0:
                        support[next_buffer, next_support_size] = next_state
                        next_support_size += 1
                    probabilities[next_buffer, next_state] += probability
        buffer, support_size = next_buffer, next_support_size
        if support_size == 0:
            break

    for index in range(support_size):
        probabilities[buffer, support[buffer, index]] = 0.0
    return expected_steps, expected_return, success_probability, expected_trap_steps, is_complete
