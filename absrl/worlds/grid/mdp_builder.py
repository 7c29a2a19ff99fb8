"""Construction of the tabular MDP of a grid task, restricted to its reachable states."""

import numpy as np
from numpy.typing import NDArray

from absrl.worlds.base import TERMINATED
from absrl.worlds.grid.reachability import find_reachable
from absrl.worlds.grid.rules import (
    MOVES,
    POSITION_VARIABLE_COUNT,
    RULES,
    CellGraph,
    GridTask,
    find_blocked_moves,
)
from absrl.worlds.maze import PIT, Maze
from absrl.worlds.tabular_mdp import TabularMdp


def build_mdp(maze: Maze, graph: CellGraph, task: GridTask, slip: float) -> TabularMdp:
    """Build the MDP of the reachable (layer, cell) pairs, ordered by layer and then by cell.

    `slip` is the probability that a move goes sideways.
    """
    cell_count, outcome_count = len(graph.symbols), len(task.actions)
    next_state = (task.next_layer * cell_count + task.next_cell).reshape(-1, outcome_count)
    outcome_flags = task.outcome_flags.reshape(-1, outcome_count)
    if maze.start is None:
        start_cells = np.flatnonzero(graph.symbols != PIT)
    else:
        start_cells = np.flatnonzero((graph.positions == maze.start).all(axis=1))
    start_states = (np.array(task.start_layers)[:, None] * cell_count + start_cells).ravel()

    is_terminal = np.zeros(len(next_state), bool)
    is_terminal[next_state[outcome_flags & TERMINATED > 0]] = True
    next_state[is_terminal] = np.flatnonzero(is_terminal)[:, None]
    is_reachable = find_reachable(next_state, start_states)
    compact_indices = np.cumsum(is_reachable, dtype=np.int32) - 1
    reachable_states = np.flatnonzero(is_reachable).astype(np.int32)
    layers, cells = np.divmod(reachable_states, cell_count)

    action_mask = np.repeat(~is_terminal[is_reachable, None], outcome_count, axis=1)
    if not RULES[maze.rules].allows_blocked_moves:
        # A move into a locked door stays valid, so the agent must try it to detect the lock.
        action_mask &= ~find_blocked_moves(graph.move_targets).take(cells, axis=0)
    coordinates = np.empty((len(cells), POSITION_VARIABLE_COUNT + len(task.variables)), np.int32)
    coordinates[:, :POSITION_VARIABLE_COUNT] = graph.positions.take(cells, axis=0)
    for variable in reversed(range(len(task.variables))):
        radix = int(task.variables[variable].high) + 1
        layers, coordinates[:, POSITION_VARIABLE_COUNT + variable] = np.divmod(layers, radix)
    outcome_index, probability = _build_slip_branches(outcome_count, slip)
    return TabularMdp(
        next_state=compact_indices[next_state.take(reachable_states, axis=0)],
        reward=task.reward.reshape(-1, outcome_count).take(reachable_states, axis=0),
        outcome_flags=outcome_flags.take(reachable_states, axis=0),
        outcome_index=outcome_index,
        probability=probability,
        action_mask=action_mask,
        start_states=compact_indices[start_states],
        coordinates=coordinates,
    )


def add_irrelevant_variable(mdp: TabularMdp, value_count: int, resample: bool) -> TabularMdp:
    """Return `mdp` with one more variable, which affects neither rewards nor other variables.

    The states are copied for each of its `value_count` values. It is sampled uniformly with the
    initial state. If `resample` is true it is also sampled at every step, so each outcome becomes
    one outcome for each next value.
    """
    state_count, outcome_count = mdp.next_state.shape
    next_value_count = value_count if resample else 1
    values = np.arange(value_count, dtype=np.int32)
    next_values = values[None, None, :, None] if resample else values[:, None, None, None]

    def expand_array(array: NDArray) -> NDArray:
        """Broadcast to [value, state, next value, outcome], and flatten to [state, outcome]."""
        shape = (value_count, state_count, next_value_count, outcome_count)
        return np.broadcast_to(array, shape).copy().reshape(value_count * state_count, -1)

    return TabularMdp(
        next_state=expand_array(mdp.next_state[:, None] + next_values * state_count),
        reward=expand_array(mdp.reward[:, None]),
        outcome_flags=expand_array(mdp.outcome_flags[:, None]),
        outcome_index=np.hstack(
            [mdp.outcome_index + value * outcome_count for value in range(next_value_count)]
        ),
        probability=np.tile(mdp.probability / next_value_count, next_value_count),
        action_mask=np.tile(mdp.action_mask, (value_count, 1)),
        start_states=(values[:, None] * state_count + mdp.start_states).ravel(),
        coordinates=np.column_stack(
            [np.tile(mdp.coordinates, (value_count, 1)), values.repeat(state_count)]
        ),
    )


def _build_slip_branches(
    action_count: int, slip: float
) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    """Return the `outcome_index` and `probability` arrays of a `TabularMdp`.

    A move turns to each side with probability `slip / 2`. Other actions never slip.
    """
    turns = np.array([0, 1, -1] if slip else [0], np.int32)
    outcome_index = np.repeat(np.arange(action_count, dtype=np.int32)[:, None], len(turns), axis=1)
    outcome_index[: len(MOVES)] = (outcome_index[: len(MOVES)] + turns) % len(MOVES)
    probability = np.tile([1 - slip, slip / 2, slip / 2][: len(turns)], (1, action_count, 1))
    return outcome_index, probability.astype(np.float64)
