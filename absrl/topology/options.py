"""Options (temporally extended actions): paths in the transition graph between nearby regions.

A *component* is a connected part of a region. A region that a wall divides has several.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, eye_array

from absrl.kernels.collections.graph import UNVISITED, compute_bfs_distances
from absrl.kernels.jit import kernel
from absrl.topology.clustering import Partition
from absrl.topology.hyperparameters import HYPERPARAMETERS
from absrl.topology.transition_graph import Edges, Experience

TERMINAL_STATE = -1
UNREACHABLE_DISTANCE = 30_000  # For a state that cannot be reached from within its component.
ATYPICAL_CENTER_PENALTY = 1e12


class Options(NamedTuple):
    """Candidate edges of the AMDP. `Amdp` describes the fields."""

    source: NDArray[np.int32]
    target: NDArray[np.int32]
    reward: NDArray[np.float64]
    duration: NDArray[np.float64]
    guessed: NDArray[np.bool_]


class _SearchGraph(NamedTuple):
    """The transition graph, and the components that a path from each component may enter."""

    edge_offsets: NDArray[np.int64]  # CSR row pointers of `edges`.
    edges: Edges
    step_reward: float
    component_ids: NDArray[np.int32]  # [state]
    center_states: NDArray[np.int64]  # [component]
    nearby_offsets: NDArray[np.int64]  # CSR row pointers of `nearby_components`.
    nearby_components: NDArray[np.int64]  # [slot]. Each component is near itself.


class _SearchWorkspace(NamedTuple):
    """Scratch arrays of the search. A state's entries describe the cheapest known path to it."""

    allowed_origins: NDArray[np.int32]  # [component]: the last origin whose paths may enter it
    reached_origins: NDArray[np.int32]  # [state]: the last origin whose search reached it
    queue: NDArray[np.int32]  # A ring buffer with one more slot than there are states.
    is_queued: NDArray[np.bool_]  # [state]
    costs: NDArray[np.float32]  # [state]
    step_counts: NDArray[np.float32]  # [state]
    returns: NDArray[np.float64]  # [state]: the discounted sum of rewards
    discounts: NDArray[np.float64]  # [state]: the discount of the next reward


def find_options(
    experience: Experience, partition: Partition, reach: int, gamma: float, duration_scale: float
) -> Options:
    """Find the cheapest paths from each region to those within `reach` crossings, and to an end.

    Paths join the centers of components, so one pair of regions can have several options.

    Args:
        duration_scale: The duration of one step, for discounting and for its typical reward.
    """
    edges, is_internal = experience.edges, experience.mask_internal_edges(partition)
    component_ids = experience.find_components(is_internal)
    center_states = _find_center_states(experience, component_ids)
    component_count = len(center_states)
    is_crossing = experience.is_move & ~is_internal
    crossings = component_ids[edges.source[is_crossing]], component_ids[edges.target[is_crossing]]
    adjacency = csr_array((is_crossing[is_crossing], crossings), (component_count,) * 2)
    nearby = adjacency = adjacency + eye_array(component_count, dtype=bool)
    for _ in range(reach - 1):
        nearby = nearby @ adjacency

    # There is one slot for each nearby pair. A component's slot for itself holds its terminal path.
    rewards, step_counts = np.full(nearby.nnz, -np.inf), np.zeros(nearby.nnz)
    graph = _SearchGraph(
        edge_offsets=experience.edge_offsets,
        edges=edges,
        step_reward=experience.step_reward,
        component_ids=component_ids,
        center_states=center_states,
        nearby_offsets=nearby.indptr.astype(np.int64),
        nearby_components=nearby.indices.astype(np.int64),
    )
    discount = gamma**duration_scale
    reward_offset = experience.step_reward * ((1 - discount) / (1 - gamma) - 1)
    _search_paths(
        graph, discount, reward_offset, _create_workspace(experience.states), rewards, step_counts
    )

    origins = np.repeat(np.arange(component_count), np.diff(nearby.indptr))
    destinations = nearby.indices
    sources, targets = partition[center_states[origins]], partition[center_states[destinations]]
    is_terminal = origins == destinations
    is_valid = np.isfinite(rewards) & (sources >= 0)
    is_valid &= is_terminal | ((targets >= 0) & (targets != sources))
    is_main = _mask_main_components(experience, partition, component_ids, center_states)
    is_valid &= is_main[origins] & is_main[destinations]
    is_predicted = np.ones(component_count, bool)
    is_predicted[component_ids[edges.source[~edges.is_guess]]] = False
    return Options(
        source=sources[is_valid],
        target=np.where(is_terminal, TERMINAL_STATE, targets).astype(np.int32)[is_valid],
        reward=rewards[is_valid],
        duration=duration_scale * step_counts[is_valid],
        guessed=(is_predicted[origins] | is_predicted[destinations])[is_valid],
    )


def _create_workspace(state_count: int) -> _SearchWorkspace:
    return _SearchWorkspace(
        allowed_origins=np.full(state_count + 1, -1, np.int32),
        reached_origins=np.full(state_count, -1, np.int32),
        queue=np.zeros(state_count + 1, np.int32),
        is_queued=np.zeros(state_count, bool),
        costs=np.zeros(state_count, np.float32),
        step_counts=np.zeros(state_count, np.float32),
        returns=np.zeros(state_count),
        discounts=np.zeros(state_count),
    )


def _mask_main_components(
    experience: Experience,
    partition: Partition,
    component_ids: NDArray[np.int32],
    center_states: NDArray[np.int64],
) -> NDArray[np.bool_]:
    """Return for each component whether it is strongly connected to its region's largest one.

    Options of the other components would let the AMDP undo a one-way transition, and collect its
    reward repeatedly.
    """
    regions, strong_ids = partition[center_states], experience.strong_component_ids[center_states]
    size_order = np.argsort(np.bincount(component_ids[component_ids >= 0]), kind="stable")
    main_strong_ids = np.zeros(partition.max() + 2, strong_ids.dtype)
    main_strong_ids[regions[size_order]] = strong_ids[size_order]  # The last write is the largest.
    return strong_ids == main_strong_ids[regions]


def _find_center_states(
    experience: Experience, component_ids: NDArray[np.int32]
) -> NDArray[np.int64]:
    """Return for each component the state with the least squared distance to its landmarks.

    The landmarks are chosen by farthest-point sampling.
    """
    state_count, component_count = len(component_ids), component_ids.max() + 1
    queue = np.zeros(state_count, np.int32)

    def find_argmax_states(scores: NDArray[Any]) -> NDArray[np.int64]:
        """Return the state with the highest score in each component."""
        max_scores = np.full(component_count + 1, scores.min())
        np.maximum.at(max_scores, component_ids, scores)
        states = np.flatnonzero(scores == max_scores[component_ids])
        argmax_states = np.zeros(component_count + 1, np.int64)
        argmax_states[component_ids[states]] = states
        return argmax_states[:component_count]

    def compute_distances(sources: NDArray[np.int64]) -> NDArray[np.int32]:
        """Return the distance to each state from the source in its component."""
        distances = np.full(state_count, UNVISITED, np.int32)
        distances[sources] = 0
        compute_bfs_distances(
            experience.edge_offsets, experience.edges.target, component_ids, queue, distances
        )
        return np.where(distances == UNVISITED, np.int32(UNREACHABLE_DISTANCE), distances)

    arbitrary_states = find_argmax_states(np.zeros(state_count, np.int32))
    min_distances = compute_distances(find_argmax_states(compute_distances(arbitrary_states)))
    squared_sums = np.square(min_distances, dtype=np.float32)
    for _ in range(HYPERPARAMETERS.center_landmark_count - 1):
        distances = compute_distances(find_argmax_states(min_distances))
        min_distances = np.minimum(min_distances, distances)
        squared_sums += np.square(distances, dtype=np.float32)
    # An isolated trap, or a state that exploration barely connected, must not represent a region.
    is_typical = experience.is_in_large_component & ~experience.is_trap
    weights = np.where(is_typical, np.float32(1), np.float32(ATYPICAL_CENTER_PENALTY))
    return find_argmax_states(-squared_sums * weights - ~is_typical)


@kernel
def _search_paths(
    graph: _SearchGraph,
    discount: float,
    reward_offset: float,
    workspace: _SearchWorkspace,
    option_rewards: NDArray[np.float64],
    option_step_counts: NDArray[np.float64],
) -> None:
    """Run a queue-based Bellman-Ford search from each center, within the nearby components.

    An edge costs 1, plus the amount by which its reward is below the typical step reward.

    Args:
        discount: The discount of one step.
        reward_offset: Added to the reward of each step.
        option_rewards: The discounted reward of each slot of `graph.nearby_components`. It is
            filled with -inf, and updated in place.
        option_step_counts: The path length of each slot. Updated in place.
    """
    allowed_origins, reached_origins, queue, is_queued = workspace[:4]
    costs, step_counts, returns, discounts = workspace[4:]
    edges = graph.edges
    for origin in range(len(graph.center_states)):
        first_slot, end_slot = graph.nearby_offsets[origin], graph.nearby_offsets[origin + 1]
        terminal_slot = 0
        for slot in range(first_slot, end_slot):
            allowed_origins[graph.nearby_components[slot]] = origin
            if graph.nearby_components[slot] == origin:
                terminal_slot = slot

        start = queue[0] = graph.center_states[origin]
        reached_origins[start] = origin
        costs[start], step_counts[start], returns[start], discounts[start] = 0.0, 0.0, 0.0, 1.0
        head, tail = 0, 1
        while head != tail:
            state, head = queue[head], (head + 1) % len(queue)
            is_queued[state] = False
            for edge in range(graph.edge_offsets[state], graph.edge_offsets[state + 1]):
                target, reward = edges.target[edge], edges.reward[edge]
                path_cost = np.float32(costs[state] + 1 + max(graph.step_reward - reward, 0))
                path_return = returns[state] + discounts[state] * (reward + reward_offset)
                if edges.outcome[edge]:
                    if path_return > option_rewards[terminal_slot]:
                        option_rewards[terminal_slot] = path_return
                        option_step_counts[terminal_slot] = step_counts[state] + 1
                elif allowed_origins[graph.component_ids[target]] == origin and (
                    reached_origins[target] != origin or path_cost < costs[target]
                ):
                    reached_origins[target] = origin
                    costs[target], step_counts[target] = path_cost, step_counts[state] + 1
                    returns[target], discounts[target] = path_return, discounts[state] * discount
                    if not is_queued[target]:
                        is_queued[target] = True
                        queue[tail], tail = target, (tail + 1) % len(queue)

        for slot in range(first_slot, end_slot):
            center = graph.center_states[graph.nearby_components[slot]]
            if slot != terminal_slot and reached_origins[center] == origin:
                option_rewards[slot] = returns[center]
                option_step_counts[slot] = step_counts[center]
