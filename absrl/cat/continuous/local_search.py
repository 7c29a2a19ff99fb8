"""Local search over tree policies, which are evaluated by rollouts in the learned models."""

import numpy as np
from numpy.typing import NDArray

from absrl.abstractions.policy import LEAF, TreePolicy
from absrl.cat.continuous.dynamics_model import DynamicsModel, TerminationModel, simulate_step
from absrl.cat.continuous.extra_trees import Float32Array
from absrl.cat.continuous.hyperparameters import ContinuousHyperparameters
from absrl.cat.replay_buffer import find_abstract_state
from absrl.cat.tree_fitting import NUMERIC_EPSILON, count_leaves
from absrl.kernels.jit import kernel

MIN_SURVIVAL_PROBABILITY = 0.02  # A simulated episode ends below this.
# The rollouts of a tree that is behind its baseline stop early: after MIN_ROLLOUT_COUNT episodes
# if (Σ gain)² exceeds REJECTION_GAIN_RATIO × Σ gain², and in any case after 1 / REJECTION_DIVISOR
# of the start states.
MIN_ROLLOUT_COUNT = 3
REJECTION_GAIN_RATIO = 1.5
REJECTION_DIVISOR = 3


class ModelRollout:
    """Evaluates and improves trees in simulation.

    All trees start from the same states, so that returns differ only because the trees do.
    """

    def __init__(
        self,
        dynamics: DynamicsModel,
        termination: TerminationModel,
        start_features: Float32Array,
        max_episode_steps: int,
        hyperparameters: ContinuousHyperparameters,
    ) -> None:
        self._dynamics = dynamics
        self._termination = termination
        self._start_features = start_features
        self._max_episode_steps = min(max_episode_steps, hyperparameters.max_rollout_steps)
        self._hyperparameters = hyperparameters
        self._threshold_steps = (dynamics.high - dynamics.low) * hyperparameters.max_threshold_step
        self._scratch = np.zeros((2, start_features.shape[1] + 1), np.float32)
        self._simulated_step_count = 0

    def select_best_tree(
        self, trees: list[TreePolicy], relative_leaf_penalty: float
    ) -> tuple[TreePolicy, float]:
        """Select the tree that maximizes mean return − leaf penalty × leaf count.

        Returns:
            That tree, and the leaf penalty: `relative_leaf_penalty` × |highest mean return|.
        """
        mean_returns = np.array([self._simulate_tree(tree)[0].mean() for tree in trees])
        leaf_penalty = relative_leaf_penalty * abs(mean_returns.max())
        leaf_counts = np.array([count_leaves(tree) for tree in trees])
        return trees[np.argmax(mean_returns - leaf_penalty * leaf_counts)], leaf_penalty

    def run_local_search(
        self, tree: TreePolicy, leaf_penalty: float, max_leaves: float, rng: np.random.Generator
    ) -> TreePolicy:
        """Hill-climb on penalized return. Return `tree` itself if no mutation improves on it."""
        hyperparameters = self._hyperparameters
        returns, leaf_samples = self._simulate_tree(tree)
        last_step = self._simulated_step_count + hyperparameters.search_budget_steps
        while self._simulated_step_count < last_step:
            self._simulated_step_count += hyperparameters.mutation_cost_steps
            mutant, leaf_count_change = self._mutate_tree(tree, leaf_samples, rng)
            if leaf_count_change > 0 and count_leaves(tree) >= max_leaves:
                continue
            baseline_returns = returns + leaf_penalty * leaf_count_change
            mutant_returns, mutant_samples = self._simulate_tree(mutant, baseline_returns)
            gains = mutant_returns - baseline_returns[: len(mutant_returns)]
            # A gain from a single start state does not generalize. Smaller trees are exempt.
            is_significant = (
                leaf_count_change < 0
                or gains.sum() ** 2 > hyperparameters.min_squared_gain_ratio * gains @ gains
            )
            if len(gains) == len(returns) and gains.sum() > 0 and is_significant:
                tree = _remove_unreachable_nodes(mutant)
                if leaf_count_change:
                    returns, leaf_samples = self._simulate_tree(tree)
                else:
                    returns, leaf_samples = mutant_returns, mutant_samples
        return tree

    def _simulate_tree(
        self, tree: TreePolicy, baseline_returns: NDArray[np.float64] | None = None
    ) -> tuple[NDArray[np.float64], Float32Array]:
        """Simulate one episode from each start state.

        Returns:
            The returns, which end early if they fall behind `baseline_returns`; and the leaf
            samples, in which a node's row is its visit count and then one state visited in it.
        """
        start_count, variable_count = self._start_features.shape
        returns = np.zeros(start_count)
        leaf_samples = np.zeros((len(tree.q), 1 + variable_count), np.float32)
        episode_count = _simulate_episodes(
            self._dynamics,
            self._termination,
            self._max_episode_steps,
            tree,
            tree.q.argmax(axis=1),
            self._start_features,
            returns[:0] if baseline_returns is None else baseline_returns,
            returns,
            leaf_samples,
            self._scratch,
        )
        self._simulated_step_count += int(leaf_samples[:, 0].sum())
        return returns[:episode_count], leaf_samples

    def _mutate_tree(
        self, tree: TreePolicy, leaf_samples: Float32Array, rng: np.random.Generator
    ) -> tuple[TreePolicy, int]:
        """Move a threshold, remove a split, change a leaf's action or split a leaf, at random.

        Returns:
            The mutated copy of `tree`, and the change in its leaf count.
        """
        hyperparameters = self._hyperparameters
        node_count, action_count = tree.q.shape
        path = [0]
        while tree.variable[path[-1]] != LEAF:
            path.append(_sample_child(tree, path[-1], rng))
        leaf, draw = path[-1], rng.random()

        is_visited = leaf_samples[leaf, 0] > 0
        if len(path) > 1 and (draw > hyperparameters.split_leaf_cutoff or not is_visited):
            node = path[int(rng.random() * (len(path) - 1))]
            if draw < hyperparameters.move_threshold_cutoff:
                thresholds = tree.cut.copy()
                exponent = -hyperparameters.threshold_step_decades * rng.random()
                scale = self._threshold_steps[tree.variable[node]] * 10**exponent
                thresholds[node] += scale * rng.normal()
                return tree._replace(cut=thresholds), 0
            # Remove the split, by replacing the node with one of its children.
            rows = np.arange(node_count)
            rows[node] = _sample_child(tree, node, rng)
            merged = _remove_unreachable_nodes(TreePolicy._make(column[rows] for column in tree))
            return merged, count_leaves(merged) - count_leaves(tree)

        # Rotating the leaf's values makes another action greedy.
        rotated_q = np.roll(tree.q[leaf], 1 + int(rng.random() * (action_count - 1)))
        rotated_q[tree.q[leaf].argmax()] -= NUMERIC_EPSILON
        if draw < hyperparameters.change_action_cutoff:
            q = tree.q.copy()
            q[leaf] = rotated_q
            return tree._replace(q=q), 0

        # Split the leaf at a visited state, and give one child the other action.
        mutant = TreePolicy._make(column[[*range(node_count), leaf, leaf]] for column in tree)
        variable = int(rng.random() * len(self._threshold_steps))
        mutant.variable[leaf], mutant.cut[leaf] = variable, leaf_samples[leaf, 1 + variable]
        mutant.below[leaf], mutant.above[leaf] = node_count, node_count + 1
        mutant.q[node_count + (rng.random() < 0.5)] = rotated_q
        return mutant, 1


def _sample_child(tree: TreePolicy, node: int, rng: np.random.Generator) -> int:
    """Return either child of an inner node, with equal probability."""
    return int((tree.below if rng.random() < 0.5 else tree.above)[node])


def remove_redundant_splits(
    tree: TreePolicy, low: Float32Array, high: Float32Array, is_integer: NDArray[np.bool_]
) -> TreePolicy:
    """Remove splits whose threshold is outside their node's box, as mutations can leave them.

    `low` and `high` are the root's bounds. Thresholds on integer variables are rounded up.
    """
    thresholds = np.where(is_integer[tree.variable], np.ceil(tree.cut), tree.cut)
    replacements = np.arange(len(thresholds))
    queue = [(0, low, high)]
    for node, node_low, node_high in queue:
        while (variable := tree.variable[row := replacements[node]]) != LEAF:
            threshold = thresholds[row]
            if node_low[variable] < threshold < node_high[variable]:
                is_split = np.arange(len(low)) == variable
                queue.append((tree.below[row], node_low, np.where(is_split, threshold, node_high)))
                queue.append((tree.above[row], np.where(is_split, threshold, node_low), node_high))
                break
            is_left_empty = threshold <= node_low[variable]
            replacements[node] = tree.above[row] if is_left_empty else tree.below[row]
    rounded = tree._replace(cut=thresholds)
    return _remove_unreachable_nodes(TreePolicy._make(column[replacements] for column in rounded))


def _remove_unreachable_nodes(tree: TreePolicy) -> TreePolicy:
    """Return the nodes reachable from the root, in the breadth-first order of `tree_fitting`."""
    is_split = (tree.variable != LEAF).tolist()
    left, right = tree.below.tolist(), tree.above.tolist()
    reachable = [0]
    for node in reachable:
        if is_split[node]:
            reachable += [left[node], right[node]]
    tree = TreePolicy._make(column[reachable] for column in tree)
    new_left = (2 * (tree.variable != LEAF).cumsum() - 1).astype(np.int32)
    return tree._replace(below=new_left, above=new_left + 1)


@kernel
def _simulate_episodes(
    dynamics: DynamicsModel,
    termination: TerminationModel,
    max_episode_steps: int,
    tree: TreePolicy,
    node_actions: NDArray[np.int64],
    start_features: Float32Array,
    baseline_returns: NDArray[np.float64],
    returns: NDArray[np.float64],
    leaf_samples: Float32Array,
    scratch: Float32Array,
) -> int:
    """Simulate an episode from each start state, and return how many were simulated.

    Rewards are weighted by the probability of not having terminated. Termination is not sampled,
    so that returns vary smoothly with the tree.

    Args:
        baseline_returns: Empty, or one return per start state. Falling behind them stops early.
        returns: Zeroed output, shape (start_count,).
        leaf_samples: Zeroed output, as described in `ModelRollout._simulate_tree`.
        scratch: Scratch array, shape (2, variable_count + 1).
    """
    features, model_outputs = scratch[0, :-1], scratch[1]
    gain_sum = squared_gain_sum = 0.0
    for episode in range(len(start_features)):
        for variable in range(len(features)):
            features[variable] = start_features[episode, variable]
        survival_probability = 1.0
        for _ in range(max_episode_steps):
            leaf = find_abstract_state(tree, features)
            leaf_samples[leaf, 0] += 1
            visit_count = int(leaf_samples[leaf, 0])
            if visit_count & (visit_count - 1) == 0:  # A power of two.
                for variable in range(len(features)):
                    leaf_samples[leaf, 1 + variable] = features[variable]
            reward = simulate_step(dynamics, features, node_actions[leaf], model_outputs)
            node = find_abstract_state(termination.tree, features)
            probability = termination.probability[node]
            expected_reward = probability * termination.reward[node] + (1 - probability) * reward
            returns[episode] += survival_probability * expected_reward
            survival_probability *= 1 - probability
            if survival_probability < MIN_SURVIVAL_PROBABILITY:
                break

        if len(baseline_returns):
            gain = returns[episode] - baseline_returns[episode]
            gain_sum += gain
            squared_gain_sum += gain**2
            is_conclusive = (
                gain_sum * gain_sum > REJECTION_GAIN_RATIO * squared_gain_sum
                or episode >= len(start_features) // REJECTION_DIVISOR
            )
            if episode + 1 >= MIN_ROLLOUT_COUNT and gain_sum <= 0 and is_conclusive:
                return episode + 1
    return len(start_features)
