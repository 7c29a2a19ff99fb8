"""The paper's UnstableStates, UnstableVar and refine: lines 13 to 17 of Algorithm 2."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.vq import kmeans2

from absrl.cat.tree import ROOT, Tree
from absrl.worlds.base import Variable

NEGLIGIBLE_DISPERSION = 1e-12

type Float64Array = NDArray[np.float64]


@dataclass(frozen=True)
class TdErrorLog:
    """The paper's Γ: one row for each extended action of an evaluation phase."""

    leaf: NDArray[np.int32]
    action: NDArray[np.int32]
    td_error: Float64Array
    start_features: Float64Array
    """The state in which the action began, shape (row_count, variable_count)."""

    def select_rows(self, mask: NDArray[np.bool_]) -> TdErrorLog:
        return TdErrorLog(
            self.leaf[mask], self.action[mask], self.td_error[mask], self.start_features[mask]
        )

    def compute_deviations(self, action_count: int) -> Float64Array:
        """Subtract from each TD error the mean of those with the same leaf and action."""
        pairs = self.leaf * action_count + self.action
        return self.td_error - np.bincount(pairs, self.td_error)[pairs] / np.bincount(pairs)[pairs]

    def compute_dispersion(self, node_count: int, action_count: int) -> Float64Array:
        """Sum the squared deviations of the TD errors, with shape (node_count, action_count)."""
        pairs = self.leaf * action_count + self.action
        squared_deviations = self.compute_deviations(action_count) ** 2
        sums = np.bincount(pairs, squared_deviations, node_count * action_count)
        return sums.reshape(node_count, action_count).astype(float)


def rank_unstable_leaves(
    tree: Tree, scores: Float64Array, cluster_count: int
) -> tuple[NDArray[np.intp], int]:
    """Rank the leaves that can be bisected by descending score, and cluster their log scores.

    Args:
        scores: The dispersion of each node. Nodes with a negligible score are omitted.
        cluster_count: The k of k-means.

    Returns:
        The ranked leaves, and how many of them are unstable: those in the top cluster.
    """
    leaves = np.flatnonzero(scores > NEGLIGIBLE_DISPERSION)
    leaves = leaves[np.isfinite(compute_midpoints(tree, leaves)).any(axis=1)]
    leaves = leaves[np.argsort(-scores[leaves], kind="stable")]
    log_scores = np.log(scores[leaves])
    if len(np.unique(log_scores)) < cluster_count:
        return leaves, int(np.count_nonzero(log_scores == log_scores[:1]))
    initial_centers = np.linspace(log_scores[0], log_scores[-1], cluster_count)
    with warnings.catch_warnings(action="ignore"):  # The middle cluster is often empty.
        _, labels = kmeans2(log_scores, initial_centers, minit="matrix")
    return leaves, int(np.count_nonzero(labels == labels[0]))


def compute_explained_fractions(
    leaf_log: TdErrorLog, midpoints: Float64Array, action_count: int
) -> Float64Array:
    """Compute the fraction of one leaf's dispersion that bisecting each variable explains.

    The fraction is NaN where `midpoints` is NaN.
    """
    deviations = leaf_log.compute_deviations(action_count)
    total = max(np.sum(deviations**2), NEGLIGIBLE_DISPERSION)
    fractions = np.full(len(midpoints), np.nan)
    for variable in np.flatnonzero(np.isfinite(midpoints)):
        is_right = leaf_log.start_features[:, variable] >= midpoints[variable]
        groups = 2 * leaf_log.action + is_right
        explained = np.bincount(groups, deviations) ** 2 / np.maximum(np.bincount(groups), 1)
        fractions[variable] = explained.sum() / total
    return fractions


def select_unstable_variables(explained_fractions: Float64Array, max_count: int) -> list[int]:
    """Select up to `max_count` variables, by descending explained fraction and omitting NaN."""
    variables = np.argsort(-explained_fractions, kind="stable")[:max_count]
    return variables[np.isfinite(explained_fractions[variables])].tolist()


def build_initial_tree(variables: Sequence[Variable], max_variable_count: int) -> Tree:
    """Build Θ_init, by bisecting the root along the `max_variable_count` narrowest variables."""
    tree = Tree(variables)
    by_width = np.argsort(tree.high[ROOT] - tree.low[ROOT], kind="stable")
    can_bisect = np.isfinite(compute_midpoints(tree, ROOT))[by_width]
    bisect_leaf(tree, ROOT, sorted(by_width[can_bisect][:max_variable_count].tolist()))
    return tree


def bisect_leaf(tree: Tree, leaf: int, variables: list[int]) -> None:
    """Bisect `leaf` along each of `variables` in turn, which creates 2ⁿ leaves.

    This is the paper's refine and UpdateTree, with the split factor f = 2.
    """
    midpoints, leaves = compute_midpoints(tree, leaf), [leaf]
    for variable in variables:
        leaves = [
            child
            for parent in leaves
            for child in tree.split_leaf(parent, variable, [midpoints[variable]])
        ]


def compute_midpoints(tree: Tree, nodes: int | NDArray[np.intp]) -> Float64Array:
    """Compute the threshold that bisects each variable of `nodes`, or NaN if it is too narrow."""
    low, high = tree.low[nodes], tree.high[nodes]
    is_integer = [variable.integer for variable in tree.variables]
    midpoints = np.where(is_integer, np.ceil((low + high) / 2), (low + high) / 2)
    return np.where((low < midpoints) & (midpoints < high), midpoints, np.nan)
