"""The result of exploration: the sampled steps, and the graph of distinct transitions."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from absrl.kernels.collections.graph import find_component_roots
from absrl.topology.hyperparameters import HYPERPARAMETERS
from absrl.worlds.base import TERMINATED


class Edges(NamedTuple):
    """The distinct transitions that change the state or end the episode, with mean rewards."""

    source: NDArray[np.int32]
    target: NDArray[np.int32]
    reward: NDArray[np.float32]
    outcome: NDArray[np.uint8]
    is_guess: NDArray[np.bool_]
    """Whether the edge is predicted from another subspace, and was not observed in this one."""

    def select_rows(self, rows: NDArray[np.bool_] | slice) -> Edges:
        """Return the edges that the mask or slice `rows` selects."""
        return Edges._make(column[rows] for column in self)

    @property
    def is_terminal(self) -> NDArray[np.bool_]:
        """Whether each edge terminates the episode."""
        return self.outcome & TERMINATED > 0


@dataclass(frozen=True, eq=False)
class Experience:
    """The sampled steps and the graph predicted from them: the input of all later stages.

    The graph includes states that were never visited, so it numbers states unlike the session.
    """

    points: NDArray[Any]
    """The features of each state, shape (state_count, variable_count)."""
    start_state: int
    edges: Edges
    session_steps: NDArray[np.void]
    """The STEP records, with the session's state numbers."""
    state_mapping: NDArray[np.int32]
    """For each state of the session, its number in this graph, or -1."""

    @property
    def states(self) -> int:
        """The number of states."""
        return len(self.points)

    @property
    def steps(self) -> NDArray[np.void]:
        """The steps in order, with the fields source, action, target, reward, outcome, is_first."""
        steps = self.session_steps.copy()
        for field in ("source", "target"):
            steps[field] = self.state_mapping[steps[field]]
        return steps[(steps["source"] >= 0) & (steps["target"] >= 0)]

    @cached_property
    def visits(self) -> NDArray[np.int64]:
        """The number of times that each state was entered, by a step or by a reset."""
        steps = self.session_steps
        counts = np.zeros(self.states + 1, np.int64)  # The last entry absorbs the index -1.
        np.add.at(counts, self.state_mapping[steps["target"]], 1)
        np.add.at(counts, self.state_mapping[steps["source"][steps["is_first"]]], 1)
        return counts[:-1]

    def tracks(self) -> list[NDArray[np.int32]]:
        """Return the sequence of states of each episode."""
        steps = self.session_steps
        first_steps = np.flatnonzero(steps["is_first"])
        session_states = np.insert(steps["target"], first_steps, steps["source"][first_steps])
        states = self.state_mapping[session_states]
        boundaries = (first_steps + np.arange(len(first_steps)))[1:]
        # A state that the world no longer has is numbered -1.
        missing = np.flatnonzero(states < 0)
        return np.split(np.delete(states, missing), boundaries - missing.searchsorted(boundaries))

    @property
    def moves(self) -> Edges:
        """The edges that do not terminate the episode."""
        return self.edges.select_rows(self.is_move)

    @cached_property
    def is_move(self) -> NDArray[np.bool_]:
        """For each edge, whether the episode continues after it."""
        return ~self.edges.is_terminal

    @cached_property
    def edge_offsets(self) -> NDArray[np.int64]:
        """The CSR row pointers of `edges`, which must be sorted by source as the explorer's are."""
        return self.edges.source.searchsorted(np.arange(self.states + 1, dtype=np.int32))

    @cached_property
    def is_nonterminal(self) -> NDArray[np.bool_]:
        """For each state, whether the graph reaches it with the episode still in progress."""
        is_nonterminal = np.zeros(self.states, bool)
        is_nonterminal[self.start_state] = True
        is_nonterminal[self.edges.source] = True
        is_nonterminal[self.edges.target[self.is_move]] = True
        return is_nonterminal

    @cached_property
    def step_reward(self) -> float:
        """The typical reward of a step: a high quantile over the edges that lie on a cycle."""
        rewards = self.edges.reward[self.mask_internal_edges(self.strong_component_ids)]
        if len(rewards) == 0:
            return 0.0
        return float(np.quantile(rewards, HYPERPARAMETERS.step_reward_quantile, method="lower"))

    @property
    def _outlier_margin(self) -> float:
        """The distance from `step_reward` beyond which a reward is an outlier."""
        return HYPERPARAMETERS.outlier_reward_factor * (abs(self.step_reward) or 1.0)

    @property
    def _is_costly(self) -> NDArray[np.bool_]:
        """For each edge, whether its reward is a low outlier."""
        return self.edges.reward < self.step_reward - self._outlier_margin

    @cached_property
    def is_trap(self) -> NDArray[np.bool_]:
        """The paper's set T: the states whose incoming edges all have a low outlier as reward."""
        is_trap = np.zeros(self.states, bool)
        is_trap[self.edges.target] = True
        is_trap[self.edges.target[~self._is_costly]] = False
        return is_trap

    @cached_property
    def strong_component_ids(self) -> NDArray[np.int32]:
        """The strongly connected component of each state, in the graph of `moves`."""
        terminal_edge_counts = np.flatnonzero(~self.is_move).searchsorted(self.edge_offsets)
        move_offsets = (self.edge_offsets - terminal_edge_counts).astype(np.int32)
        targets = self.edges.target[self.is_move]
        graph = csr_array(
            (np.broadcast_to(1.0, len(targets)), targets, move_offsets), shape=(self.states,) * 2
        )
        return connected_components(graph, connection="strong")[1]

    @cached_property
    def is_in_large_component(self) -> NDArray[np.bool_]:
        """For each state, whether its strongly connected component is large.

        A small one indicates incomplete exploration, and not an irreversible transition.
        """
        component_ids = self.strong_component_ids
        is_large = np.bincount(component_ids) >= HYPERPARAMETERS.min_strong_component_size
        return is_large[component_ids]

    @cached_property
    def is_one_way(self) -> NDArray[np.bool_]:
        """For each edge, whether it has a high outlier as reward or no path leads back."""
        edges, is_large = self.edges, self.is_in_large_component
        leaves_component = ~self.mask_internal_edges(self.strong_component_ids)
        leaves_component &= is_large[edges.source] & is_large[edges.target]
        return leaves_component | (edges.reward > self.step_reward + self._outlier_margin)

    @cached_property
    def is_smooth(self) -> NDArray[np.bool_]:
        """For each edge, whether it is a reversible move between states with similar rewards."""
        is_costly_without_trap = self._is_costly & ~self.is_trap[self.edges.target]
        return self.mask_internal_edges(self.is_trap) & ~is_costly_without_trap & ~self.is_one_way

    def mask_internal_edges(self, labels: NDArray[Any]) -> NDArray[np.bool_]:
        """Return for each edge whether it is a move between two states with equal `labels`."""
        return self.is_move & (labels[self.edges.source] == labels[self.edges.target])

    def find_components(self, edge_mask: NDArray[np.bool_]) -> NDArray[np.int32]:
        """Label the weakly connected components of the edges where `edge_mask` is true.

        Returns:
            For each state, its component, counted from 0, or -1 unless `is_nonterminal`.
        """
        roots = find_component_roots(self.edges.source, self.edges.target, edge_mask, self.states)
        is_root = self.is_nonterminal & (roots == np.arange(self.states, dtype=np.int32))
        component_ids = np.cumsum(is_root, dtype=np.int32)[roots] - 1
        return np.where(self.is_nonterminal, component_ids, np.int32(-1))

    def graph(self, edges: Edges, weight: NDArray[np.floating] | None = None) -> csr_array:
        """Build the sparse adjacency matrix of `edges`. The default `weight` of each is 1."""
        weight = np.ones(len(edges.source), np.float32) if weight is None else weight
        return csr_array((weight, (edges.source, edges.target)), shape=(self.states,) * 2)


@dataclass(frozen=True, eq=False)
class EnumeratedExperience(Experience):
    """Experience for a user's custom stage, with states numbered as the world enumerates them."""

    explored: Experience
    """The same experience with the explorer's state numbers."""
    world_states: NDArray[np.int32]
    """For each state of `explored`, its number here, or -1 if the world has no such state."""

    @classmethod
    def from_explored(
        cls, explored: Experience, world_states: NDArray[np.int32], state_features: NDArray[Any]
    ) -> Self:
        """Renumber the states of `explored` by `world_states`, which index `state_features`."""
        edges = explored.edges
        edges = edges._replace(source=world_states[edges.source], target=world_states[edges.target])
        return cls(
            points=state_features,
            start_state=int(world_states[explored.start_state]),
            edges=edges.select_rows((edges.source >= 0) & (edges.target >= 0)),
            session_steps=explored.session_steps,
            state_mapping=world_states[explored.state_mapping],
            explored=explored,
            world_states=world_states,
        )

    def to_enumerated_order(self, values: NDArray[Any], fill_value: int) -> NDArray[Any]:
        """Reorder `values` from the states of `explored` to the world's states."""
        is_in_world = self.world_states >= 0
        reordered = np.full((self.states, *values.shape[1:]), fill_value, values.dtype)
        reordered[self.world_states[is_in_world]] = values[is_in_world]
        return reordered

    def to_explored_order(self, values: NDArray[Any], fill_value: int) -> NDArray[Any]:
        """Reorder `values` from the world's states to the states of `explored`."""
        reordered = values[self.world_states]
        reordered[self.world_states < 0] = fill_value
        return reordered
