"""Edits to a partition. Each returns a new label array and does not modify its input."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from absrl.abstractions.slices import Slices

type Labels = NDArray[np.int32]
"""The region of each state, or -1 for a state that was not explored."""


def paint_region(
    labels: Labels, slices: Slices, states: list[int], radius: int, region: int
) -> Labels:
    """Assign `region` to the states within `radius` moves of `states`.

    The brush follows the maze's transitions, so it never crosses a wall.
    """
    covered = np.array(states)
    for _ in range(radius):
        covered = np.union1d(covered, slices.neighbors[covered])
        covered = covered[covered >= 0]
    edited = labels.copy()
    # Unexplored states stay unlabeled, because their transitions are unknown.
    edited[covered[labels[covered] >= 0]] = region
    return edited


def split_region(labels: Labels, coordinates: NDArray[Any], state: int, axis: int) -> Labels:
    """Split the region of `state` at that state's row (`axis` 0) or column (`axis` 1).

    That row or column and all later ones become a new region. If it is the region's first, only the
    later ones do.
    """
    in_region, positions = labels == labels[state], coordinates[:, axis]
    in_new_region = in_region & (positions >= positions[state])
    if np.array_equal(in_new_region, in_region):
        in_new_region &= positions > positions[state]
    return np.where(in_new_region, labels.max() + 1, labels)


def merge_regions(labels: Labels, first_region: int, second_region: int) -> Labels:
    """Merge two regions into one that has the lower of their labels."""
    return np.where(
        labels == max(first_region, second_region), min(first_region, second_region), labels
    ).astype(np.int32)


def renumber_regions(labels: Labels) -> Labels:
    """Renumber the regions consecutively from 0, preserving their order."""
    is_used = np.bincount(labels[labels >= 0]) > 0
    return np.append(np.cumsum(is_used) - 1, -1).astype(np.int32)[labels]
