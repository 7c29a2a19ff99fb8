"""A locally linear model of continuous dynamics, and a tree that predicts termination."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from absrl.abstractions.policy import TreePolicy
from absrl.cat import tree_fitting
from absrl.cat.continuous.extra_trees import (
    Float32Array,
    RegressionData,
    find_leaf,
    find_leaves,
    grow_tree,
    stack_padded,
)
from absrl.cat.continuous.hyperparameters import ContinuousHyperparameters
from absrl.cat.tree_fitting import NUMERIC_EPSILON, TrainingSet
from absrl.kernels.jit import inlined


class DynamicsModel(NamedTuple):
    """A sum of trees with a linear model in each leaf.

    The inputs are the variables and then the one-hot action. The outputs are the change of each
    variable and then the reward.
    """

    trees: NDArray[np.void]  # [tree, node]
    coefficients: Float32Array  # [tree, node, input, output]
    low: Float32Array  # [variable]: the minimum among the observed next states
    high: Float32Array  # [variable]: the maximum


class TerminationModel(NamedTuple):
    """The probability and reward of termination, as a function of the next state."""

    tree: TreePolicy
    probability: NDArray[np.float64]  # [node]
    reward: NDArray[np.float64]  # [node]: the mean terminal reward
    error: float
    """The relative RMS error of `reward`. It is high if the reward depends on the last action."""


class DynamicsFit(NamedTuple):
    """A dynamics model with its predictions and error on the training transitions."""

    model: DynamicsModel
    action_effects: Float32Array
    """[transition, action, output]: the prediction for that action minus that for the one taken."""
    error: float
    """The largest standard deviation of an output's residuals, relative to the output's scale."""


def fit_dynamics_model(
    transitions: NDArray[np.void],
    features: Float32Array,
    next_features: Float32Array,
    action_count: int,
    rng: np.random.Generator,
    hyperparameters: ContinuousHyperparameters,
) -> DynamicsFit:
    """Fit a global linear model, and then ridge regressions to its residuals in trees' leaves."""
    transition_count, variable_count = features.shape
    mean, std = features.mean(axis=0), features.std(axis=0) + NUMERIC_EPSILON
    one_hot_actions = np.eye(action_count)[transitions["action"]]
    inputs = np.column_stack([(features - mean) / std, one_hot_actions, np.ones(transition_count)])
    rewards = transitions["reward"]
    if transitions["terminal"].mean() < hyperparameters.max_outlier_terminal_fraction:
        # Terminal rewards belong to the termination model, and would distort the nearby slopes.
        rewards = np.where(transitions["terminal"], np.median(rewards), rewards)
    outputs = np.column_stack([next_features - features, rewards]).astype(np.float64)

    penalty = np.diag(
        [hyperparameters.slope_ridge_penalty] * variable_count
        + [hyperparameters.action_ridge_penalty] * action_count
        + [hyperparameters.intercept_ridge_penalty]
    )
    global_penalty = penalty / hyperparameters.global_penalty_divisor
    global_coefficients = np.linalg.solve(inputs.T @ inputs + global_penalty, inputs.T @ outputs)
    residuals = outputs - inputs @ global_coefficients
    scaled_residuals = (residuals / (residuals.std(axis=0) + NUMERIC_EPSILON)).astype(np.float32)

    tree_count = hyperparameters.model_tree_count
    min_split_rows = hyperparameters.rows_per_coefficient * (variable_count + action_count)
    tree_data = RegressionData(features, np.ones_like(scaled_residuals), scaled_residuals)
    trees, coefficients = [], []
    action_effects = np.zeros((transition_count, action_count, variable_count + 1), np.float32)
    errors = residuals.copy()
    for _ in range(tree_count):
        tree = grow_tree(tree_data, min_split_rows, rng)
        leaves = find_leaves(tree, features)
        corrections, predictions = _fit_ridge_by_leaf(inputs, residuals, leaves, len(tree), penalty)
        errors -= predictions / tree_count
        local = corrections + global_coefficients
        # Convert to the variables' own units, and add the intercept to each action's coefficient.
        local[:, :variable_count] /= std[:, None]
        local[:, variable_count:-1] += (local[:, -1] - mean @ local[:, :variable_count])[:, None]
        trees.append(tree)
        coefficients.append((local[:, :-1] / tree_count).astype(np.float32))
        action_effects += coefficients[-1][:, variable_count:][leaves]
    action_effects -= action_effects[np.arange(transition_count), transitions["action"]][:, None]

    model = DynamicsModel(
        trees=stack_padded(trees),
        coefficients=stack_padded(coefficients),
        low=next_features.min(axis=0),
        high=next_features.max(axis=0),
    )
    output_scales = np.append(outputs[:, :-1].std(axis=0), _compute_rms(rewards))
    relative_errors = errors.std(axis=0) / (output_scales + NUMERIC_EPSILON)
    return DynamicsFit(model, action_effects, float(relative_errors.max()))


def _compute_rms(values: NDArray[np.floating]) -> float:
    """Compute the root mean square, or 0 for an empty array."""
    return float(np.sqrt(np.square(values, dtype=np.float64).sum() / max(len(values), 1)))


def _fit_ridge_by_leaf(
    inputs: NDArray[np.float64],
    outputs: NDArray[np.float64],
    leaves: NDArray[np.int32],
    node_count: int,
    penalty: NDArray[np.float64],
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Fit a ridge regression to the rows of each leaf.

    Returns:
        The coefficients, shape (node_count, input_count, output_count), and the predictions,
        which have the shape of `outputs`.
    """
    input_count = inputs.shape[1]
    order = np.argsort(leaves, kind="stable")
    used_leaves, starts = np.unique(leaves[order], return_index=True)
    groups = np.split(np.column_stack([inputs, outputs])[order], starts[1:])
    products = np.array([group[:, :input_count].T @ group for group in groups])
    coefficients = np.zeros((node_count, input_count, outputs.shape[1]))
    coefficients[used_leaves] = np.linalg.solve(
        products[..., :input_count] + penalty, products[..., input_count:]
    )
    predictions = np.empty(outputs.shape)
    predictions[order] = np.concatenate(
        [
            group[:, :input_count] @ coefficients[leaf]
            for leaf, group in zip(used_leaves, groups, strict=True)
        ]
    )
    return coefficients, predictions


def fit_termination_model(
    nonterminal_features: Float32Array,
    terminal_features: Float32Array,
    terminal_rewards: Float32Array,
    hyperparameters: ContinuousHyperparameters,
) -> TerminationModel:
    """Fit a tree that classifies next states as terminal or nonterminal."""
    features = np.concatenate([nonterminal_features, terminal_features])
    is_terminal = np.arange(len(features)) >= len(nonterminal_features)
    # The classes take the role of actions: 0 is nonterminal, 1 is terminal, and the loss is 0-1.
    loss = np.column_stack([is_terminal, ~is_terminal]).astype(np.float64)
    training_set = TrainingSet(
        features=features,
        loss=loss,
        visits=np.ones(len(features)),
        q=loss,
        is_relevant=np.ones(features.shape[1], bool),
        leaf_penalty=hyperparameters.termination_leaf_penalty,
    )
    tree = tree_fitting.fit_tree(training_set, is_integer=np.zeros(features.shape[1], bool))

    terminal_counts, sample_counts = -tree.q[:, 0], -tree.q.sum(axis=1)
    leaves = tree_fitting.find_leaves(tree, terminal_features)
    reward_sums = np.bincount(leaves, terminal_rewards, len(terminal_counts))
    mean_rewards = reward_sums / np.maximum(terminal_counts, 1)
    rms_error = _compute_rms(terminal_rewards - mean_rewards[leaves])
    relative_error = rms_error / (_compute_rms(terminal_rewards) + NUMERIC_EPSILON)
    return TerminationModel(tree, terminal_counts / sample_counts, mean_rewards, relative_error)


@inlined
def simulate_step(
    model: DynamicsModel, features: Float32Array, action: int, outputs: Float32Array
) -> float:
    """Advance `features` in place by one predicted step, and return the predicted reward.

    `outputs` is a scratch array of shape (variable_count + 1,).
    """
    variable_count = len(features)
    for output in range(variable_count + 1):
        outputs[output] = 0
    for tree_index in range(len(model.trees)):
        coefficients = model.coefficients[tree_index, find_leaf(model.trees[tree_index], features)]
        for output in range(variable_count + 1):
            total = coefficients[variable_count + action, output]
            for variable in range(variable_count):
                total += coefficients[variable, output] * features[variable]
            outputs[output] += total
    for variable in range(variable_count):
        next_value = features[variable] + outputs[variable]
        features[variable] = min(max(next_value, model.low[variable]), model.high[variable])
    return outputs[variable_count]
