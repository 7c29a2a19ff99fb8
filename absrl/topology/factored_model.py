"""The factored transition model: its variable split, its storage and its predicted graph.

`effect_tables` defines the terms and the prediction rules.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from absrl.core.buffers import (
    export_arrays,
    grow_array,
    grow_fields,
    restore_arrays,
    truncate_fields,
)
from absrl.kernels.collections.hash_index import HashIndex, create_hash_index
from absrl.kernels.jit import kernel
from absrl.record.schema import Arrays
from absrl.tabular.potential_function import create_hash_weights
from absrl.topology.effect_tables import (
    EFFECT_DTYPE,
    IMPOSSIBLE,
    INHERITED,
    MAX_SUBSPACE_CHANGES,
    OBSERVED,
    PROJECTED_STATE_DTYPE,
    PROJECTED_STATE_MASK,
    STATISTICS_DTYPE,
    SUBSPACE_SHIFT,
    EffectTables,
    find_node,
    find_successor,
    predict_at_node,
    record_node_visit,
    unpack_node,
    update_effects,
)
from absrl.topology.hyperparameters import HYPERPARAMETERS
from absrl.topology.transition_graph import Edges, Experience
from absrl.worlds.base import TERMINATED, TaskInfo

MAX_SUBSPACE_BITS = 30
UPDATE_BATCH_STEPS = 2**15
SPARE_NODE_COUNT = 256
OUT_OF_CAPACITY = -1
NODE_FIELDS = ("node_attempt_counts", "observed_effect_bits", "is_visited", "is_start")
PROJECTED_STATE_FIELDS = ("projected_states", "projected_attempt_counts", "action_masks")
EFFECT_FIELDS = ("effects", "effect_counts")


def compute_subspace_masks(
    task: TaskInfo, state_features: NDArray[Any], steps: NDArray[np.void]
) -> NDArray[np.int64]:
    """Assign bits of the subspace to the variables that rarely change within an episode.

    Args:
        state_features: Shape (state_count, variable_count).
        steps: STEP records, in order.

    Returns:
        The bit mask of each variable, which is 0 for those of the projected state.
    """
    masks = np.zeros(len(task.variables), np.int64)
    episode_starts = np.flatnonzero(steps["is_first"])
    used_bit_count = 0
    # Bits may run out, so the variables that have been observed to vary come first.
    for index in np.argsort(np.ptp(state_features, axis=0) == 0, kind="stable"):
        is_change = state_features[steps["source"], index] != state_features[steps["target"], index]
        max_change_count = np.add.reduceat(is_change, episode_starts, dtype=np.int32).max()
        bit_count = int(task.variables[index].high - task.variables[index].low).bit_length()
        changes_rarely = max_change_count < HYPERPARAMETERS.projected_change_count
        if changes_rarely and used_bit_count + bit_count <= MAX_SUBSPACE_BITS:
            masks[index] = (2**bit_count - 1) << used_bit_count
            used_bit_count += bit_count
    return masks


class FactoredModel:
    """A transition model that generalizes each observed effect to all subspaces.

    Without `subspace_masks` there is one subspace, and every state is its own projected state.
    """

    def __init__(self, task: TaskInfo, subspace_masks: NDArray[np.int64] | None = None) -> None:
        variable_count, action_count = len(task.variables), len(task.actions)
        if subspace_masks is None:
            subspace_masks = np.zeros(variable_count, np.int64)
        fits_int16 = all(max(-variable.low, variable.high) < 2**15 for variable in task.variables)
        self._feature_dtype = np.int16 if fits_int16 else np.int32
        self.tables = EffectTables(
            hash_weights=create_hash_weights(variable_count) * (subspace_masks == 0),
            subspace_masks=subspace_masks,
            variable_lows=np.array([variable.low for variable in task.variables], np.int64),
            state_nodes=np.zeros(0, np.int32),
            node_index=create_hash_index(),
            node_attempt_counts=np.zeros((0, action_count), np.uint8),
            observed_effect_bits=np.zeros(0, np.uint32),
            is_visited=np.zeros(0, bool),
            is_start=np.zeros(0, bool),
            projected_state_index=create_hash_index(),
            projected_states=np.zeros(0, PROJECTED_STATE_DTYPE),
            projected_attempt_counts=np.zeros((0, action_count), np.uint8),
            action_masks=np.zeros((0, action_count), bool),
            effects=np.zeros(0, EFFECT_DTYPE),
            effect_counts=np.zeros((0, action_count), np.uint8),
            subspace_changes=np.zeros(MAX_SUBSPACE_CHANGES, np.int32),
            statistics=np.zeros(1, STATISTICS_DTYPE),
            attempts_to_refute=(
                1 if task.deterministic else HYPERPARAMETERS.stochastic_attempts_to_refute
            ),
        )

    @property
    def node_count(self) -> int:
        return int(self.tables.node_index.size[0])

    @property
    def projected_state_count(self) -> int:
        return int(self.tables.projected_state_index.size[0])

    @property
    def statistics(self) -> np.void:
        """The model's STATISTICS_DTYPE record."""
        return self.tables.statistics[0]

    def ensure_capacity(self, state_count: int, step_count: int) -> None:
        """Grow the tables for `state_count` visited states and for `step_count` further steps."""
        tables = self.tables
        tables = tables._replace(
            node_index=tables.node_index.ensure_capacity(
                self.node_count + 2 * step_count + SPARE_NODE_COUNT
            ),
            projected_state_index=tables.projected_state_index.ensure_capacity(
                self.projected_state_count + 2 * step_count
            ),
            state_nodes=grow_array(tables.state_nodes, state_count),
        )
        projected_capacity = len(tables.projected_state_index.keys)
        effect_capacity = self.statistics["effect_count"] + step_count + 1
        tables = grow_fields(tables, len(tables.node_index.keys), *NODE_FIELDS)
        tables = grow_fields(tables, projected_capacity, *PROJECTED_STATE_FIELDS)
        self.tables = grow_fields(tables, effect_capacity, *EFFECT_FIELDS)

    def grow_node_capacity(self) -> None:
        """Double the capacity for nodes, after predicted nodes have filled it."""
        index = self.tables.node_index
        self.tables = self.tables._replace(node_index=index.ensure_capacity(len(index.keys) + 1))
        self.ensure_capacity(0, 0)

    def update_model(
        self, state_features: NDArray[Any], action_masks: NDArray[np.bool_], steps: NDArray[np.void]
    ) -> None:
        """Learn from the STEP records `steps`, whose states are rows of the other two arrays."""
        for start in range(0, len(steps), UPDATE_BATCH_STEPS):
            batch = steps[start : start + UPDATE_BATCH_STEPS]
            self.ensure_capacity(len(state_features), len(batch))
            _update_tables(self.tables, state_features, action_masks, batch)

    def build_experience(self, state_features: NDArray[Any], steps: NDArray[np.void]) -> Experience:
        """Build the graph of the observed and predicted edges that a start state can reach.

        The states of the result are this model's nodes.

        Args:
            state_features: The features of the visited states.
            steps: The STEP records to attach to the result.
        """
        while True:
            is_reachable, queue = np.zeros((2, len(self.tables.node_index.keys)), np.int32)
            max_edge_count = _mark_reachable_nodes(self.tables, is_reachable, queue)
            if max_edge_count != OUT_OF_CAPACITY:
                break
            self.grow_node_capacity()
        edges = Edges(
            source=np.zeros(max_edge_count, np.int32),
            target=np.zeros(max_edge_count, np.int32),
            reward=np.zeros(max_edge_count, np.float32),
            outcome=np.zeros(max_edge_count, np.uint8),
            is_guess=np.zeros(max_edge_count, np.bool_),
        )
        edge_count = _list_edges(self.tables, is_reachable[: self.node_count], edges)
        return Experience(
            points=self._compute_node_features(state_features),
            start_state=int(np.argmax(self.tables.is_start)),
            edges=edges.select_rows(slice(edge_count)),
            session_steps=steps,
            state_mapping=self.tables.state_nodes[: len(state_features)] - 1,
        )

    def _compute_node_features(self, state_features: NDArray[Any]) -> NDArray[Any]:
        """Combine, for each node, the variables of its projected state and of its subspace."""
        tables = self.tables
        keys = tables.node_index.keys[: self.node_count]
        states = tables.projected_states["representative_state"][keys & PROJECTED_STATE_MASK]
        features = state_features.astype(self._feature_dtype)[states]
        for variable in np.flatnonzero(tables.subspace_masks):
            mask = tables.subspace_masks[variable]
            offsets = (keys >> SUBSPACE_SHIFT & mask) // (mask & -mask)
            features[:, variable] = tables.variable_lows[variable] + offsets
        return features

    def pop_changed_states(self, experience: Experience) -> NDArray[np.int32]:
        """Return the visited states at, or one edge before, a projected state that has changed.

        Clears the `has_changed` flags. `experience` is the latest result of `build_experience`.
        """
        projected_states, edges = self.tables.projected_states, experience.edges
        keys = self.tables.node_index.keys[: experience.states]
        is_changed = projected_states["has_changed"][keys & PROJECTED_STATE_MASK]
        is_changed[edges.source[is_changed[edges.target]]] = True
        projected_states["has_changed"] = False
        return np.flatnonzero(is_changed[experience.state_mapping]).astype(np.int32)

    def export_checkpoint(self) -> Arrays:
        """Return the model's arrays without their spare capacity."""
        tables = truncate_fields(self.tables, self.node_count, *NODE_FIELDS)
        tables = truncate_fields(tables, self.projected_state_count, *PROJECTED_STATE_FIELDS)
        tables = truncate_fields(tables, self.statistics["effect_count"] + 1, *EFFECT_FIELDS)
        return (
            export_arrays(tables, "factored_model")
            | _export_index(tables.node_index, "node_index")
            | _export_index(tables.projected_state_index, "projected_state_index")
        )

    def load_checkpoint(self, arrays: Arrays) -> None:
        """Restore the result of `export_checkpoint`."""
        tables = restore_arrays(self.tables, "factored_model", arrays)
        self.tables = tables._replace(
            node_index=restore_arrays(tables.node_index, "node_index", arrays),
            projected_state_index=restore_arrays(
                tables.projected_state_index, "projected_state_index", arrays
            ),
        )
        self.ensure_capacity(0, 1)

    def mark_effects_inherited(self) -> None:
        """Turn all observations into predictions, because the world may have changed."""
        tables = self.tables
        tables.effects["status"] = np.maximum(tables.effects["status"], INHERITED)
        tables.node_attempt_counts[:] = 0
        tables.observed_effect_bits[:] = 0
        tables.is_visited[:] = False
        tables.statistics["has_world_changed"] = False


def _export_index(index: HashIndex, prefix: str) -> Arrays:
    """Return the arrays of `index` without its slots, which are rebuilt from the keys."""
    index = truncate_fields(index, int(index.size[0]), "keys")
    return export_arrays(truncate_fields(index, 0, "slots"), prefix)


@kernel
def _update_tables(
    tables: EffectTables,
    state_features: NDArray[Any],
    action_masks: NDArray[np.bool_],
    steps: NDArray[np.void],
) -> None:
    """Record the visit and the effect of each STEP record in `steps`."""
    for step in steps:
        state, next_state = step["source"], step["target"]
        node = find_node(tables, state, state_features[state])
        record_node_visit(tables, node, action_masks[state], step["is_first"])
        next_node = find_node(tables, next_state, state_features[next_state])
        update_effects(tables, node, next_node, step)


@kernel
def _mark_reachable_nodes(
    tables: EffectTables, is_reachable: NDArray[np.int32], queue: NDArray[np.int32]
) -> int:
    """Mark the nonterminal nodes that a start node reaches, inserting predicted nodes as needed.

    Args:
        is_reachable: Zeros, one for each node that the index has capacity for. Updated in place.
        queue: Scratch array of the same shape.

    Returns:
        An upper bound on the number of edges, or OUT_OF_CAPACITY if the node index is full.
    """
    head = tail = edge_count = 0
    for node in range(tables.node_index.size[0]):
        if tables.is_start[node]:
            is_reachable[node], queue[tail] = 1, node
            tail += 1
    while head < tail:
        node = queue[head]
        head += 1
        projected_state, subspace = unpack_node(tables, node)
        row, position = tables.projected_states[projected_state]["first_effect"], 0
        while row:
            prediction, predicted_row = predict_at_node(tables, node, row, position)
            if prediction != IMPOSSIBLE:
                if tables.node_index.size[0] == len(tables.node_index.keys):
                    return OUT_OF_CAPACITY
                effect = tables.effects[predicted_row]
                successor = find_successor(tables, effect, subspace)
                edge_count += 1
                if not (is_reachable[successor] or effect["outcome"] & TERMINATED):
                    is_reachable[successor], queue[tail] = 1, successor
                    tail += 1
            row, position = tables.effects[row]["next_effect"], position + 1
    return edge_count


@kernel
def _list_edges(tables: EffectTables, is_reachable: NDArray[np.int32], edges: Edges) -> int:
    """Write the edges of the reachable nodes to `edges`, sorted by source, and return their number.

    Nonterminal self-loops are omitted. Of edges with equal ends and outcome, one is kept, with the
    highest reward.
    """
    edge_count = 0
    for node in range(len(is_reachable)):
        if not is_reachable[node]:
            continue
        (projected_state, subspace), first_edge = unpack_node(tables, node), edge_count
        row, position = tables.projected_states[projected_state]["first_effect"], 0
        while row:
            prediction, predicted_row = predict_at_node(tables, node, row, position)
            effect = tables.effects[predicted_row]
            successor = node
            if prediction != IMPOSSIBLE:
                successor = find_successor(tables, effect, subspace)
            is_new = prediction != IMPOSSIBLE and (successor != node or effect["outcome"] != 0)
            for edge in range(first_edge, edge_count):
                if is_new and edges.target[edge] == successor:
                    is_new = edges.outcome[edge] != effect["outcome"]
                    if not is_new:
                        edges.reward[edge] = max(edges.reward[edge], effect["reward"])
            if is_new:
                edges.source[edge_count], edges.target[edge_count] = node, successor
                edges.reward[edge_count] = effect["reward"]
                edges.outcome[edge_count] = effect["outcome"]
                edges.is_guess[edge_count] = prediction != OBSERVED
                edge_count += 1
            row, position = tables.effects[row]["next_effect"], position + 1
    return edge_count
