"""Previews of an edit to an abstraction, computed from a run's checkpoint with no further steps.

The app's editors call these in a separate process. The request's `start_from` names the run.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from absrl.cat.settings import CatSettings
from absrl.cat.tree import ROOT, Tree
from absrl.errors import InputError
from absrl.record.checkpoint import Checkpoint
from absrl.topology.events import SolvedAmdpEvent
from absrl.topology.settings import ShapingSettings
from absrl.training.preparation import PreparedRun, prepare_run
from absrl.training.request import RunRequest
from absrl.training.trainer import Trainer
lazy from absrl.api.amdp_preview import AmdpPreview
lazy from absrl.cat.method import create_learner
lazy from absrl.cat.tree_fitting import score_thresholds

type SplitScores = tuple[
    NDArray[Any], NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]
]
"""The distinct values of one variable in a leaf's training examples; and for each gap between
them, the threshold, the fraction of the leaf's loss removed, and the steps per episode saved."""

type SplitPreview = tuple[list[SplitScores], NDArray[np.bool_], float, float]
"""The scores of each variable, the mask of variables that the learner may split on, the leaf
penalty, and the steps per episode that merging the leaf's parent would lose."""


def make_split_previewer(request: RunRequest) -> Callable[[tuple[Tree, int]], SplitPreview]:
    """Return a function that scores the splits of a (tree, leaf) on the learner's training set."""
    prepared = prepare_run(request)
    trainer = Trainer(prepared.world, prepared.config, inherited=_require_checkpoint(prepared))
    learner = create_learner(trainer.session, cast(CatSettings, prepared.config.settings))
    training_set = learner.build_training_set()
    if training_set is None or not training_set.visits @ training_set.loss.any(axis=1):
        raise InputError("the learner knows no route yet, to weigh a cut by.")
    features = training_set.features
    weighted_loss = training_set.loss * training_set.visits[:, None]  # [example, action]

    def find_examples(tree: Tree, node: int) -> NDArray[np.intp]:
        """Return the indices of the examples within the bounds of `node`."""
        is_within = (tree.low[node] <= features) & (features < tree.high[node])
        return np.flatnonzero(is_within.all(axis=1))

    def compute_min_loss(tree: Tree, node: int) -> float:
        """Return the loss of the best single action for all examples in `node`."""
        return float(weighted_loss[find_examples(tree, node)].sum(axis=0).min())

    def score_splits(tree: Tree, leaf: int, variable: int) -> SplitScores:
        rows = find_examples(tree, leaf)
        values, value_indices = np.unique(features[rows, variable], return_inverse=True)
        loss_by_value = np.zeros((len(values), weighted_loss.shape[1]))
        np.add.at(loss_by_value, value_indices, weighted_loss[rows])
        total_loss, left_loss = loss_by_value.sum(axis=0), loss_by_value.cumsum(axis=0)[:-1]
        right_loss = total_loss - left_loss
        saved_steps = total_loss.min() - left_loss.min(axis=1) - right_loss.min(axis=1)
        thresholds, loss_fractions = score_thresholds(
            training_set, rows, variable, tree.variables[variable].integer
        )
        return values, thresholds, np.maximum(loss_fractions, 0), np.maximum(saved_steps, 0)

    def preview_splits(tree_and_leaf: tuple[Tree, int]) -> SplitPreview:
        tree, leaf = tree_and_leaf
        parent = tree.get_parent(leaf) or ROOT
        subtree = [parent, *tree.get_descendants(parent)]
        unmerged_loss = sum(compute_min_loss(tree, node) for node in subtree if tree.is_leaf(node))
        scores = [score_splits(tree, leaf, variable) for variable in range(len(tree.variables))]
        merge_cost = compute_min_loss(tree, parent) - unmerged_loss
        return scores, training_set.is_relevant, training_set.leaf_penalty, merge_cost

    return preview_splits


def make_amdp_previewer(request: RunRequest) -> Callable[[NDArray[np.int32]], SolvedAmdpEvent]:
    """Return a function that solves the AMDP of any partition of the world's enumerated states."""
    prepared = prepare_run(request)
    spec, settings = prepared.world.view, cast(ShapingSettings, prepared.config.settings)
    assert spec.coordinates is not None
    return AmdpPreview(
        _require_checkpoint(prepared), spec, settings, spec.coordinates
    ).solve_partition


def _require_checkpoint(prepared: PreparedRun) -> Checkpoint:
    """Return the checkpoint to start from, or raise InputError if the run was still at step 0."""
    if prepared.warm_start.checkpoint is None:
        raise InputError("the learner has not yet taken a step.")
    return prepared.warm_start.checkpoint
