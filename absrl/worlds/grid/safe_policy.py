"""A risk-averse shortest-path policy that completes a maze's task, and its exact evaluation.

Its value is a lower bound on the optimal value. It needs only one graph search and sparse linear
algebra, so a world can be calibrated without compiling the exact solver.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, eye_array
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import SuperLU, splu

from absrl.worlds.base import SUCCESS, TERMINATED
from absrl.worlds.grid.reachability import find_reachable
from absrl.worlds.tabular_mdp import TabularMdp

type Values = NDArray[np.float64]

# The cost of a trap or a failure in steps, as in the default rewards.
HAZARD_COST = 1000
# A discount that keeps the Bellman equations nonsingular for a policy that cycles.
NEAR_UNIT_DISCOUNT = 1 - 1e-12
# The relative gain in value above which policy improvement changes an action.
IMPROVEMENT_TOLERANCE = 1e-6


@dataclass(frozen=True)
class EpisodeStatistics:
    """The expected visits and the episode length of a policy."""

    expected_visits: Values
    """The expected number of visits to each state, summed over the start states."""
    mean_length: float
    """The mean number of steps of a successful episode, maximized over the start states."""
    length_deviation: float
    """The standard deviation of that number of steps, maximized over the start states."""


class SafePolicy:
    """A deterministic policy that follows shortest paths to success and avoids hazards.

    Attributes:
        states: The states from which success is possible. In a deterministic MDP, only those
            that the policy visits from the start states. All value arrays are indexed like this.
    """

    def __init__(
        self, mdp: TabularMdp, is_trap: NDArray[np.bool_], start_states: NDArray[Any]
    ) -> None:
        """Plan the policy. `is_trap` has one entry for each state of `mdp`."""
        self._mdp = mdp
        actions, can_succeed = _plan_safe_actions(mdp, is_trap)
        if mdp.outcome_index.shape[1] == 1:
            successors = np.take_along_axis(mdp.next_state, actions[:, None], axis=1)
            can_succeed &= find_reachable(successors, start_states)
        self.states = np.flatnonzero(can_succeed)
        self._actions = actions[self.states]
        # The index into `states` of each state. All other states share one extra index.
        self._row_by_state = np.full(len(actions), len(self.states), np.int32)
        self._row_by_state[self.states] = np.arange(len(self.states))
        self._start_weights = np.isin(self.states, start_states).astype(float)

    def compute_values(self, discount: float) -> tuple[Values, Values]:
        """Return the discounted return and the discounted success probability of each state."""
        factorization = self._factorize_bellman_matrix(discount)
        expected_rewards = self._average_branches(self._select_branches(self._mdp.reward))
        return (
            factorization.solve(expected_rewards),
            factorization.solve(self._compute_one_step_success()),
        )

    @cached_property
    def statistics(self) -> EpisodeStatistics:
        """The expected visits and the episode length under the current actions."""
        factorization = self._factorize_bellman_matrix(NEAR_UNIT_DISCOUNT)
        success_probability = factorization.solve(self._compute_one_step_success())
        # These are moments of the episode length, in which a failed episode counts as 0.
        first_moment = factorization.solve(success_probability)
        second_moment = factorization.solve(2 * first_moment - success_probability)
        is_included = (self._start_weights > 0) & (success_probability > 0)
        mean = first_moment[is_included] / success_probability[is_included]
        mean_square = second_moment[is_included] / success_probability[is_included]
        return EpisodeStatistics(
            expected_visits=factorization.solve(self._start_weights, "T"),
            mean_length=mean.max(initial=1),
            length_deviation=np.sqrt(np.abs(mean_square - mean**2).max(initial=0)),
        )

    def update_greedily(self, values: Values, discount: float, success_bonus: float) -> bool:
        """Run one step of policy improvement, and return whether any action changed.

        `success_bonus` is added to the reward of each successful transition, and `values` must
        include it. The policy of a deterministic MDP is never changed.
        """
        mdp = self._mdp
        if mdp.outcome_index.shape[1] == 1:
            return False
        next_values = np.append(values, 0)[self._row_by_state[mdp.next_state[self.states]]]
        outcome_values = mdp.reward[self.states] + discount * next_values
        outcome_values += success_bonus * (mdp.outcome_flags[self.states] & SUCCESS > 0)
        q_values = (outcome_values[:, mdp.outcome_index] * mdp.probability[0]).sum(axis=2)
        q_values[~mdp.action_mask[self.states]] = -np.inf
        is_improved = q_values.max(axis=1) > values + IMPROVEMENT_TOLERANCE * np.abs(values)
        self._actions = np.where(is_improved, q_values.argmax(axis=1), self._actions)
        if is_improved.any():
            del self.statistics
        return bool(is_improved.any())

    def _select_branches(self, array: NDArray[Any]) -> NDArray[Any]:
        """Reindex an MDP array from [state, outcome] to [row, branch] of the policy's actions."""
        return array[self.states[:, None], self._mdp.outcome_index[self._actions]]

    def _average_branches(self, branch_values: NDArray[Any]) -> Values:
        """Return the expectation over the branches of a [row, branch] array."""
        return (branch_values * self._mdp.probability[0, self._actions]).sum(axis=1)

    def _compute_one_step_success(self) -> Values:
        """Return the probability in each state that the next transition is a success."""
        return self._average_branches(self._select_branches(self._mdp.outcome_flags) & SUCCESS > 0)

    def _factorize_bellman_matrix(self, discount: float) -> SuperLU:
        """Return the LU factorization of I − γP, where P is the policy's transition matrix."""
        row_count = len(self.states)
        probabilities = self._mdp.probability[0, self._actions]
        next_rows = self._row_by_state[self._select_branches(self._mdp.next_state)]
        offsets = np.arange(0, probabilities.size + 1, probabilities.shape[1])
        transitions = csr_array(
            (probabilities.ravel(), next_rows.ravel(), offsets), shape=(row_count, row_count + 1)
        )
        matrix = (eye_array(row_count) - discount * transitions[:, :row_count]).tocsc()
        return splu(matrix, diag_pivot_thresh=0, relax=1, panel_size=1)


def _plan_safe_actions(
    mdp: TabularMdp, is_trap: NDArray[np.bool_]
) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Return each state's first action on a cheapest path to success, and whether a path exists.

    An action costs 1, plus `HAZARD_COST` times its probability of entering a trap or failing.
    """
    state_count, action_count = mdp.action_mask.shape
    is_hazard = is_trap[mdp.next_state] | (mdp.outcome_flags == TERMINATED)
    costs = np.where(mdp.action_mask, 1.0, np.inf)
    for outcomes, probabilities in zip(mdp.outcome_index.T, mdp.probability[0].T, strict=True):
        costs += is_hazard[:, outcomes] * (HAZARD_COST * probabilities)
    # The edge of an action is its first possible branch: the intended move, unless it always slips.
    first_branches = (mdp.probability[0] > 0).argmax(axis=1)
    next_states = mdp.next_state[:, mdp.outcome_index[np.arange(action_count), first_branches]]
    offsets = np.arange(0, costs.size + 1, action_count, dtype=np.int32)
    reversed_graph = csr_array(
        (costs.ravel(), next_states.ravel(), offsets), shape=(state_count, state_count)
    ).T
    success_states = np.unique(mdp.next_state[mdp.outcome_flags & SUCCESS > 0])
    distances = dijkstra(reversed_graph, indices=success_states, min_only=True)
    costs += distances[next_states]
    return costs.argmin(axis=1), np.isfinite(distances) & (distances > 0)
