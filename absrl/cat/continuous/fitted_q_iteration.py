"""Fitted Q-iteration on a forest of randomized trees (Ernst, Geurts and Wehenkel, 2005)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from absrl.cat.continuous import extra_trees
from absrl.cat.continuous.dynamics_model import DynamicsFit, fit_dynamics_model
from absrl.cat.continuous.extra_trees import Float32Array, RegressionData
from absrl.cat.continuous.hyperparameters import ContinuousHyperparameters
from absrl.cat.replay_buffer import SOURCE, SUCCESSOR, ReplayBuffer
from absrl.cat.tree_fitting import NUMERIC_EPSILON
from absrl.worlds.base import MAX_DISCOUNT, TaskInfo

type LeavesByTree = list[NDArray[np.int32]]
"""For each tree of the forest, the leaf of each state."""


class RegressionProblem(NamedTuple):
    """One round's regression: a row per state, with targets that depend on next-state values."""

    features: Float32Array  # [row, variable]
    weights: Float32Array  # [row, action]
    next_features: Float32Array  # [next state, variable]
    compute_weighted_targets: Callable[[Float32Array], Float32Array]
    """Maps the value of each next state to weight × (r + γV) for each row and action."""
    visit_weights: NDArray[np.float64]
    """[row]: an unnormalized estimate of how often the current policy visits the state."""
    self_loop_values: Float32Array | None = None
    """[row, action]: the value of repeating the action forever if it changes nothing, else inf."""


class FittedQIteration:
    """Estimates action values from a replay buffer, updating its forest incrementally.

    Attributes:
        has_model: Whether a dynamics model provides targets for the actions that were not taken.
        model_fit: The latest dynamics model, or None if none has been fitted.
    """

    def __init__(
        self,
        task: TaskInfo,
        gamma: float,
        rng: np.random.Generator,
        hyperparameters: ContinuousHyperparameters,
    ) -> None:
        variable_count = len(task.variables)
        self._action_count = len(task.actions)
        self._rng = rng
        self._hyperparameters = hyperparameters
        self.has_model = (
            not task.is_discrete and variable_count <= hyperparameters.max_modeled_variable_count
        )
        if self.has_model:
            self.gamma = min(gamma, MAX_DISCOUNT)
            row_limit = max(
                hyperparameters.min_modeled_row_limit,
                hyperparameters.modeled_rows_per_variable * variable_count,
            )
        else:
            self.gamma = min(gamma, hyperparameters.model_free_discount)
            row_limit = hyperparameters.max_feature_value_count // variable_count
        row_limit = min(row_limit, hyperparameters.max_target_count // self._action_count)
        self._row_limit = max(hyperparameters.min_row_limit, row_limit)
        self._min_split_rows = (
            hyperparameters.min_split_rows_discrete
            if task.is_discrete
            else hyperparameters.min_split_rows_continuous
        )
        self.model_fit: DynamicsFit | None = None
        self.reset_forest()

    def reset_forest(self) -> None:
        """Replace the forest by a single leaf whose action values are 0."""
        self._trees = [np.zeros(1, extra_trees.NODE_DTYPE)]
        self._q_tables = [np.zeros((1, self._action_count), np.float32)]

    @property
    def max_leaf_count(self) -> int:
        """The leaf count of the largest tree."""
        return (max(map(len, self._trees)) + 1) // 2

    def as_arrays(self) -> tuple[NDArray[np.void], Float32Array]:
        """Return the trees and their action values, stacked for `run_exploration`."""
        return extra_trees.stack_padded(self._trees), extra_trees.stack_padded(self._q_tables)

    def fit_values(
        self, buffer: ReplayBuffer, use_novelty_reward: bool = False
    ) -> tuple[RegressionProblem, Float32Array]:
        """Replace the oldest trees, and run Bellman iterations on a sample of `buffer`.

        Args:
            use_novelty_reward: Replace each reward by the next state's mean squared z-score.

        Returns:
            The regression problem, and the action values of its rows.
        """
        problem = self._build_problem(buffer, use_novelty_reward)
        next_leaves, data = self._replace_oldest_trees(problem)
        leaves = next_leaves
        if problem.features is not problem.next_features:
            leaves = [extra_trees.find_leaves(tree, problem.features) for tree in self._trees]

        scratch = np.zeros((2 * self.max_leaf_count, self._action_count), np.float32)
        for iteration in range(self._hyperparameters.iteration_count):
            if iteration > 0:
                data = self._compute_targets(problem, next_leaves)
            for tree, tree_leaves, q in zip(self._trees, leaves, self._q_tables, strict=True):
                extra_trees.fit_leaf_values(tree, tree_leaves, data, q, scratch)
        return problem, self._predict_q(leaves)

    def _build_problem(self, buffer: ReplayBuffer, use_novelty_reward: bool) -> RegressionProblem:
        """Build the problem from a sample of transitions and the latest terminal ones."""
        rows = np.arange(len(buffer.transitions))
        if len(rows) > self._row_limit:
            first_terminal = -self._row_limit // self._hyperparameters.rows_per_terminal_row
            terminal_rows = np.flatnonzero(buffer.transitions["terminal"])[first_terminal:]
            rows = np.union1d(self._rng.choice(rows, self._row_limit, replace=False), terminal_rows)
        transitions = buffer.transitions[rows]
        features = buffer.feature_storage[rows, SOURCE]
        next_features = buffer.feature_storage[rows, SUCCESSOR]
        is_recent = rows >= len(buffer.transitions) // 2
        if use_novelty_reward:
            z_scores = (next_features - features.mean(0)) / (features.std(0) + NUMERIC_EPSILON)
            transitions["reward"] = (z_scores**2).mean(1)
        if self.has_model:
            return self._build_model_based_problem(transitions, features, next_features, is_recent)
        return self._build_model_free_problem(transitions, features, next_features, is_recent)

    def _replace_oldest_trees(
        self, problem: RegressionProblem
    ) -> tuple[LeavesByTree, RegressionData]:
        """Drop the oldest trees, and grow new ones on the targets that the others give.

        Returns:
            The leaves of `problem.next_features` in the new forest, and those targets.
        """
        tree_count = self._hyperparameters.tree_count
        replaced_count = self._hyperparameters.replaced_tree_count
        self._trees = self._trees[replaced_count - tree_count :]
        self._q_tables = self._q_tables[replaced_count - tree_count :]
        next_leaves = [extra_trees.find_leaves(tree, problem.next_features) for tree in self._trees]
        data = self._compute_targets(problem, next_leaves)
        for _ in range(tree_count if len(self._trees) == 1 else replaced_count):
            tree = extra_trees.grow_tree(data, self._min_split_rows, self._rng)
            self._trees.append(tree)
            self._q_tables.append(np.zeros((len(tree), self._action_count), np.float32))
            next_leaves.append(extra_trees.find_leaves(tree, problem.next_features))
        self._trees, self._q_tables = self._trees[-tree_count:], self._q_tables[-tree_count:]
        return next_leaves[-tree_count:], data

    def _predict_q(self, leaves: LeavesByTree) -> Float32Array:
        """Average the trees' action values. The result has shape (state_count, action_count)."""
        totals = np.zeros((len(leaves[0]), self._action_count), np.float32)
        for q, tree_leaves in zip(self._q_tables, leaves, strict=True):
            extra_trees.add_leaf_values(q, tree_leaves, totals)
        return totals / np.float32(len(leaves))

    def _compute_targets(
        self, problem: RegressionProblem, next_leaves: LeavesByTree
    ) -> RegressionData:
        """Compute the Bellman targets of the ε-greedy policy on the current forest."""
        # Transposed, because NumPy reduces over a few long rows far faster.
        q = np.ascontiguousarray(self._predict_q(next_leaves).T)
        epsilon = self._hyperparameters.random_action_probability
        next_values = (1 - epsilon) * q.max(axis=0) + epsilon * q.mean(axis=0)
        targets = problem.compute_weighted_targets(next_values)
        return RegressionData(problem.features, problem.weights, targets)

    def _build_model_based_problem(
        self,
        transitions: NDArray[np.void],
        features: Float32Array,
        next_features: Float32Array,
        is_recent: NDArray[np.bool_],
    ) -> RegressionProblem:
        """Build one row per transition, with a target for every action.

        Each action's outcome is the observed outcome plus the modeled difference between that
        action and the one taken. Actions are then compared in the same states, and the model's
        action-independent errors cancel.
        """
        hyperparameters = self._hyperparameters
        self.model_fit = fit_dynamics_model(
            transitions, features, next_features, self._action_count, self._rng, hyperparameters
        )
        effects, scale = self.model_fit.action_effects, hyperparameters.action_effect_scale
        modeled_next_features = next_features[:, None] + np.float32(scale) * effects[..., :-1]
        rewards = transitions["reward"][:, None] + effects[..., -1]
        discounts = np.float32(self.gamma) * ~transitions["terminal"][:, None]
        observed_indices = np.arange(len(transitions)) * self._action_count + transitions["action"]

        def compute_weighted_targets(next_values: Float32Array) -> Any:
            observed_values = next_values[observed_indices][:, None]
            differences = (next_values.reshape(rewards.shape) - observed_values) / scale
            return rewards + discounts * (observed_values + differences)

        old_weight = hyperparameters.old_transition_weight
        return RegressionProblem(
            features=features,
            weights=np.ones_like(rewards),
            next_features=modeled_next_features.reshape(-1, features.shape[1]),
            compute_weighted_targets=compute_weighted_targets,
            visit_weights=old_weight + (1 - old_weight) * is_recent,
        )

    def _build_model_free_problem(
        self,
        transitions: NDArray[np.void],
        features: Float32Array,
        next_features: Float32Array,
        is_recent: NDArray[np.bool_],
    ) -> RegressionProblem:
        """Build one row per distinct state, with targets only for the actions taken in it."""
        unique_features, state_indices = _find_unique_rows(
            np.concatenate([features, next_features])
        )
        states, next_states = np.split(state_indices, 2)
        pairs = states * self._action_count + transitions["action"]
        shape = len(unique_features), self._action_count

        def sum_by_state_action(values: NDArray[Any] | None) -> Float32Array:
            return np.bincount(pairs, values, np.prod(shape)).reshape(shape).astype(np.float32)

        visit_counts = sum_by_state_action(None)
        weights = np.minimum(visit_counts, self._hyperparameters.max_state_action_weight)
        weight_per_visit = weights / np.maximum(visit_counts, 1)
        discounts = self.gamma * ~transitions["terminal"]

        def compute_weighted_targets(next_values: Float32Array) -> Any:
            targets = transitions["reward"] + discounts * next_values[next_states]
            return weight_per_visit * sum_by_state_action(targets)

        self_loop_counts = sum_by_state_action((states == next_states) & ~transitions["terminal"])
        is_self_loop = (self_loop_counts == visit_counts) & (visit_counts > 0)
        mean_rewards = sum_by_state_action(transitions["reward"]) / np.maximum(visit_counts, 1)
        recent_counts = np.bincount(states, is_recent, len(unique_features))
        visit_weights = np.sqrt(recent_counts + self._hyperparameters.visit_pseudo_count)
        return RegressionProblem(
            features=unique_features,
            weights=weights,
            next_features=unique_features,
            compute_weighted_targets=compute_weighted_targets,
            visit_weights=visit_weights * visit_counts.any(axis=1),
            self_loop_values=np.where(
                is_self_loop, mean_rewards / (1 - self.gamma), np.float32(np.inf)
            ),
        )


def _find_unique_rows(features: Float32Array) -> tuple[Float32Array, NDArray[np.intp]]:
    """Return the distinct rows of `features`, and the index of each row among them.

    Rows are compared by a 64-bit hash, which sorts far faster than whole rows.
    """
    multipliers = np.random.default_rng(0).integers(2**63, size=features.shape[1], dtype=np.uint64)
    multipliers |= np.uint64(1)
    hashes = np.einsum("ij,j->i", features.view(np.uint32), multipliers, dtype=np.uint64)
    _, first_indices, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    return features[first_indices], inverse
