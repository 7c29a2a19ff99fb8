"""The tables of a `RefinementEvent`, with the TD-error statistics that selected each split."""

import numpy as np
from numpy.typing import NDArray

from absrl.cat.events import HISTOGRAM_BIN_COUNT, NO_ACTION, UNSTABLE_LEAF_DTYPE, make_edit_table
from absrl.cat.paper.refinement import Float64Array, TdErrorLog
from absrl.cat.tree import Tree

SCORE_DESCRIPTION = "squared deviation of an action's TD errors, summed"


def make_split_table(tree: Tree, first_edit_index: int = 0) -> NDArray[np.void]:
    """Create an event table of the tree's splits from `first_edit_index` on, without statistics."""
    edits = tree.get_edit_table()[first_edit_index:]
    splits = make_edit_table(len(edits), len(tree.variables))
    for name in ("node", "variable", "cuts"):
        splits[name] = edits[name]
    splits["action"], splits["variable_scores"] = NO_ACTION, np.nan
    return splits


def fill_split_statistics(
    splits: NDArray[np.void],
    tree: Tree,
    leaf_log: TdErrorLog,
    action_dispersion: Float64Array,
    explained_fractions: Float64Array,
) -> None:
    """Fill in the statistics of one leaf's most dispersed action.

    Args:
        splits: The rows of a split table that bisect the leaf. Updated in place.
        leaf_log: The TD errors logged in that leaf.
        action_dispersion: The leaf's dispersion for each action.
        explained_fractions: The fraction of it that each variable explains.
    """
    action = action_dispersion.argmax()
    action_log = leaf_log.select_rows(leaf_log.action == action)
    bin_edges = np.histogram_bin_edges(action_log.td_error, HISTOGRAM_BIN_COUNT)
    bins = bin_edges[1:-1].searchsorted(action_log.td_error, "right")
    splits["action"], splits["score"] = action, action_dispersion[action]
    splits["variable_scores"], splits["td_range"] = explained_fractions, bin_edges[[0, -1]]

    rows_by_node = {splits["node"][0]: np.arange(len(bins))}
    for split in splits:
        rows = rows_by_node[split["node"]]
        is_right = action_log.start_features[rows, split["variable"]] >= split["cuts"][0]
        for side, child in enumerate(tree.get_children(split["node"])):
            rows_by_node[child] = child_rows = rows[is_right == side]
            split["histogram"][side] = np.bincount(bins[child_rows], minlength=HISTOGRAM_BIN_COUNT)


def make_ranking_table(
    leaves: NDArray[np.intp], scores: Float64Array, log: TdErrorLog
) -> NDArray[np.void]:
    """Create `RefinementEvent.unstable` for the ranked `leaves`. `scores` is indexed by node."""
    table = np.zeros(len(leaves), UNSTABLE_LEAF_DTYPE)
    table["node"], table["score"] = leaves, scores[leaves]
    table["samples"] = np.bincount(log.leaf, minlength=len(scores))[leaves]
    return table
