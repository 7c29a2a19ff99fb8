"""The abstract MDP (AMDP) over a partition, built from the transition graph alone."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from absrl.topology.clustering import Partition
from absrl.topology.hyperparameters import HYPERPARAMETERS
from absrl.topology.options import TERMINAL_STATE, Options, find_options
from absrl.topology.settings import MAX_REACH
from absrl.topology.transition_graph import Experience
from absrl.worlds.base import MAX_DISCOUNT, SUCCESS

# The fields that `Options`, `Amdp` and the event `SolvedAmdp` have in common.
EDGE_COLUMNS = ("source", "target", "reward", "duration", "guessed")
NO_PREDECESSOR = -9999  # SciPy's value.


@dataclass(frozen=True, eq=False)
class Amdp:
    """A deterministic semi-MDP with one action for each edge. Edges are sorted by source."""

    state_count: int
    source: NDArray[np.int32]
    target: NDArray[np.int32]
    """TERMINAL_STATE where the edge ends the episode."""
    reward: NDArray[np.float64]
    duration: NDArray[np.float64]
    """In steps. The value of the target is discounted by `gamma ** duration`."""
    guessed: NDArray[np.bool_]
    """Whether one end of the edge is known only by prediction from other subspaces."""
    gamma: float

    def select_adjacent_edges(self, experience: Experience, partition: Partition) -> Amdp:
        """Return an AMDP with only self-loops, terminal edges and edges of adjacent regions."""
        crossings = experience.edges.select_rows(~experience.mask_internal_edges(partition))
        crossing_sources = partition[crossings.source].astype(np.int64)
        adjacent_pairs = crossing_sources * self.state_count + partition[crossings.target]
        pairs = self.source.astype(np.int64) * self.state_count + self.target
        is_selected = np.isin(pairs, adjacent_pairs)
        is_selected |= (self.target == TERMINAL_STATE) | (self.target == self.source)
        return replace(self, **{name: getattr(self, name)[is_selected] for name in EDGE_COLUMNS})

    def expand_path(self, path: list[int]) -> NDArray[np.int32]:
        """Join consecutive abstract states of `path` by the shortest paths along this AMDP."""
        is_move = self.target != TERMINAL_STATE
        graph = csr_array(
            (self.duration[is_move], (self.source[is_move], self.target[is_move])),
            (self.state_count,) * 2,
        )
        max_distance = MAX_REACH * self.duration.max(initial=0)
        expanded_path = path[:1]
        for origin, destination in pairwise(path):
            _, predecessors = dijkstra(
                graph, indices=origin, limit=max_distance, return_predecessors=True
            )
            segment = [destination]
            while predecessors[segment[-1]] not in (origin, NO_PREDECESSOR):
                segment.append(predecessors[segment[-1]])
            expanded_path += reversed(segment)
        return np.array(expanded_path, np.int32)


def build_unit_amdp(
    experience: Experience, partition: Partition, gamma: float, penalize_traps: bool = True
) -> Amdp:
    """Build the AMDP of the paper's Algorithm 2, in which every edge lasts one step.

    The reward is -1 for a crossing between regions, -J for a crossing out of the trap set T if
    `penalize_traps`, and 0 for a self-loop at the goal.
    """
    state_count, edges = int(partition.max()) + 1, experience.edges
    sources, targets = partition[edges.source], partition[edges.target]
    is_crossing = (sources != targets) & (sources >= 0) & (targets >= 0)
    leaves_trap = experience.is_trap[edges.source] & penalize_traps
    trap_penalty = float(HYPERPARAMETERS.trap_penalty_factor * state_count)
    rewards = np.where(leaves_trap, -trap_penalty, -1.0)
    # If a goal state is in no region, the region of its predecessor is the goal.
    goals = np.where(targets >= 0, targets, sources)[edges.outcome & SUCCESS > 0]
    goals = goals[goals >= 0]
    rewards = np.concatenate([rewards[is_crossing], np.zeros(len(goals))])
    options = Options(
        source=np.concatenate([sources[is_crossing], goals]),
        target=np.concatenate([targets[is_crossing], goals]),
        reward=rewards,
        duration=np.ones(len(rewards)),
        guessed=np.zeros(len(rewards), bool),
    )
    # Of parallel crossings the lowest reward is kept, so that no trap penalty is lost.
    return _build_amdp(state_count, options, gamma, ranks=rewards)


def build_observed_amdp(
    experience: Experience, partition: Partition, gamma: float, reach: int, duration_scale: float
) -> Amdp:
    """Build an AMDP whose values estimate the true values at the centers of the regions.

    Each edge is a path between the centers of two regions at most `reach` crossings apart, with
    its discounted reward and with its length times `duration_scale` as duration.
    """
    gamma = min(gamma, MAX_DISCOUNT)
    options = find_options(experience, partition, reach, gamma, duration_scale)
    ranks = options.duration * HYPERPARAMETERS.duration_tie_weight - options.reward
    return _build_amdp(int(partition.max()) + 1, options, gamma, ranks)


def _build_amdp(
    state_count: int, options: Options, gamma: float, ranks: NDArray[np.float64]
) -> Amdp:
    """Build an AMDP from the option of lowest rank for each pair of source and target."""
    order = np.lexsort((ranks, options.target, options.source))
    pairs = options.source[order].astype(np.int64) * (state_count + 1) + options.target[order]
    selected = order[np.diff(pairs, prepend=TERMINAL_STATE - 1) != 0]
    columns = {name: getattr(options, name)[selected] for name in EDGE_COLUMNS}
    return Amdp(state_count, gamma=gamma, **columns)
