"""Connected regions: split each cluster into its components, then merge the small components."""

import heapq

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array

from absrl.topology.clustering import Partition, renumber_labels
from absrl.topology.hyperparameters import HYPERPARAMETERS
from absrl.topology.transition_graph import Experience

type Links = list[dict[int, float]]
"""For each component, the total weight of its edges to and from each adjacent component."""

SMOOTH_WEIGHT = 1.0


def make_regions_connected(
    experience: Experience, partition: Partition, max_region_count: int
) -> Partition:
    """Turn `partition` into at most `max_region_count` connected regions.

    A region crosses a trap's border or a one-way edge only if the count requires it.
    """
    is_internal = experience.is_smooth & experience.mask_internal_edges(partition)
    component_ids = experience.find_components(is_internal)
    sizes = np.bincount(component_ids[component_ids >= 0]).tolist()
    links = _compute_links(experience, component_ids, len(sizes))
    parents = list(range(len(sizes)))
    fragment_size = HYPERPARAMETERS.fragment_fraction * sum(sizes) / max_region_count
    region_count = len(sizes)

    # Each pass merges the components below `max_size` along links of at least `min_weight`.
    for min_weight, max_size in (
        (SMOOTH_WEIGHT, HYPERPARAMETERS.small_component_factor * fragment_size),
        (HYPERPARAMETERS.reward_change_weight, fragment_size),
        (SMOOTH_WEIGHT, np.inf),
        (0, np.inf),
    ):
        heap = [(size, index) for index, size in enumerate(sizes) if parents[index] == index]
        heapq.heapify(heap)
        while heap and heap[0][0] < max_size:
            queued_size, component = heapq.heappop(heap)
            # Once the count is met, only fragments are merged, and only along smooth links.
            if region_count <= max_region_count and (
                min_weight < SMOOTH_WEIGHT or queued_size >= fragment_size
            ):
                break
            weights = links[component]
            neighbors = [neighbor for neighbor, weight in weights.items() if weight >= min_weight]
            is_outdated = queued_size != sizes[component] or parents[component] != component
            if is_outdated or not neighbors:
                continue
            # Preferring a long border with a small neighbor keeps regions compact and balanced.
            parent = max(neighbors, key=lambda neighbor: weights[neighbor] / sizes[neighbor])
            _merge_links(links, component, parent)
            parents[component] = parent
            sizes[parent] += sizes[component]
            region_count -= 1
            heapq.heappush(heap, (sizes[parent], parent))

    roots = np.array(parents)
    while not np.array_equal(roots, roots[roots]):
        roots = roots[roots]
    return np.append(renumber_labels(roots), np.int32(-1))[component_ids]


def _compute_links(
    experience: Experience, component_ids: NDArray[np.int32], component_count: int
) -> Links:
    """Sum the weights of the edges between each two components, in both directions."""
    is_crossing = experience.is_move & ~experience.mask_internal_edges(component_ids)
    crossings = experience.edges.select_rows(is_crossing)
    weights = np.select(
        [experience.is_one_way[is_crossing], experience.is_smooth[is_crossing]],
        [HYPERPARAMETERS.one_way_weight, SMOOTH_WEIGHT],
        HYPERPARAMETERS.reward_change_weight,
    )
    matrix = coo_array(
        (weights, (component_ids[crossings.source], component_ids[crossings.target])),
        shape=(component_count, component_count),
    )
    matrix = (matrix + matrix.T).tocoo()
    links: Links = [{} for _ in range(component_count)]
    for component, neighbor, weight in zip(
        matrix.row.tolist(), matrix.col.tolist(), matrix.data.tolist(), strict=True
    ):
        if component != neighbor:
            links[component][neighbor] = weight
    return links


def _merge_links(links: Links, component: int, parent: int) -> None:
    """Move the links of `component` to `parent`, in place."""
    for neighbor, weight in links[component].items():
        del links[neighbor][component]
        if neighbor != parent:
            total_weight = links[parent].get(neighbor, 0.0) + weight
            links[parent][neighbor] = links[neighbor][parent] = total_weight
    links[component] = {}
