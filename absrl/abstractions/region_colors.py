"""Greedy graph coloring of regions, which is stable when the partition changes."""

import itertools
from collections.abc import Container
from typing import Any

import numpy as np
from numpy.typing import NDArray

from absrl.abstractions.slices import Slices

REGION_COLOR_COUNT = 10
COLOR_STRIDE = 7  # Coprime to REGION_COLOR_COUNT, so consecutive regions cycle through all colors.


def assign_region_colors(
    slices: Slices, regions: NDArray[Any], previous_colors: NDArray[Any] | None = None
) -> NDArray[np.int8]:
    """Color the regions so that adjacent ones differ, as far as the palette allows.

    Args:
        regions: The region of each state, or -1.
        previous_colors: An earlier result. Each region prefers its states' most common color.

    Returns:
        The palette index of each state, or -1 if it has no region.
    """
    region_count = int(regions.max(initial=-1)) + 1
    has_region = regions >= 0
    preferred_colors = np.arange(region_count) * COLOR_STRIDE % REGION_COLOR_COUNT
    if previous_colors is not None:
        has_both = has_region & (previous_colors >= 0)
        pairs = regions[has_both] * REGION_COLOR_COUNT + previous_colors[has_both]
        pair_counts = np.bincount(pairs, minlength=region_count * REGION_COLOR_COUNT)
        counts = pair_counts.reshape(region_count, REGION_COLOR_COUNT)
        preferred_colors = np.where(counts.any(axis=1), counts.argmax(axis=1), preferred_colors)

    # Regions are colored from largest to smallest, so that conflicts recolor the small ones.
    order = np.argsort(-np.bincount(regions[has_region], minlength=region_count), kind="stable")
    ranks = np.argsort(order)
    adjacent_ranks = ranks[slices.find_adjacent_regions(regions)]
    lower_ranks, higher_ranks = adjacent_ranks.min(axis=1), adjacent_ranks.max(axis=1)
    # For each rank, the neighbors that are colored before it, in CSR form.
    neighbors = lower_ranks[np.argsort(higher_ranks)].tolist()
    offsets = [0, *np.bincount(higher_ranks, minlength=region_count).cumsum().tolist()]
    spans = itertools.pairwise(offsets)
    colors_by_rank: list[int] = []
    for preferred_color, (start, stop) in zip(preferred_colors[order].tolist(), spans, strict=True):
        used_colors = {colors_by_rank[neighbor] for neighbor in neighbors[start:stop]}
        colors_by_rank.append(find_unused_color(preferred_color, used_colors))
    return np.append(np.array(colors_by_rank)[ranks], -1).astype(np.int8)[regions]


def find_unused_color(preferred_color: int, used_colors: Container[int]) -> int:
    """Find the first unused color, cyclically from `preferred_color`, which is the fallback."""
    for color in range(preferred_color, preferred_color + REGION_COLOR_COUNT):
        if color % REGION_COLOR_COUNT not in used_colors:
            return color % REGION_COLOR_COUNT
    return preferred_color % REGION_COLOR_COUNT
