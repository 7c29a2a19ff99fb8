"""Breadth-first search on mazes, and the validation that a maze's task can be completed."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order

from absrl.errors import InputError
from absrl.worlds.grid.rules import MOVES, RULES, CellGraph, Rules
from absrl.worlds.maze import (
    DEPOT,
    DOOR,
    FLAG,
    GOAL,
    KEY,
    MARKS,
    MAX_STATES,
    SYMBOLS,
    VALID_START_SYMBOLS,
    WALL,
    Maze,
    Position,
)

UP, RIGHT, DOWN, LEFT = range(len(MOVES))


def run_bfs(
    successors: NDArray[np.integer], sources: NDArray[np.integer]
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Run a multi-source breadth-first search.

    Args:
        successors: The successors of each node, shape (node_count, out_degree).
        sources: The nodes at which the search starts.

    Returns:
        The visited nodes in search order, and the parent of each node. The parent of a source is
        a virtual root with the index `node_count`.
    """
    node_count, out_degree = successors.shape
    # The virtual root has an edge to every source, so a single-source search is sufficient.
    edge_targets = np.concatenate([successors.ravel(), sources], dtype=np.int32)
    edge_offsets = np.append(np.arange(node_count + 1) * out_degree, len(edge_targets))
    edge_offsets = edge_offsets.astype(np.int32)
    weights = np.broadcast_to(1.0, len(edge_targets))  # Never read, so no memory is allocated.
    graph = csr_array((weights, edge_targets, edge_offsets), shape=(node_count + 1, node_count + 1))
    order, parents = breadth_first_order(graph, node_count)
    return order[1:], parents


def compute_bfs_depths(order: NDArray[np.int32], parents: NDArray[np.int32]) -> NDArray[np.int32]:
    """Return the distance from a source of each node in `order`, given the result of `run_bfs`."""
    ranks = np.zeros(len(parents), np.int32)  # The virtual root has rank 0.
    ranks[order] = np.arange(1, len(order) + 1)
    ancestors = np.append(np.int32(0), ranks[parents[order]])
    depths = np.minimum(ancestors, 1)
    while ancestors.any():  # Pointer jumping: each pass doubles the counted length of each path.
        depths, ancestors = depths + depths[ancestors], ancestors[ancestors]
    return depths[1:]


def find_reachable(
    successors: NDArray[np.integer], sources: NDArray[np.integer]
) -> NDArray[np.bool_]:
    """Return a mask of the nodes reachable from `sources`. The arguments are as for `run_bfs`."""
    is_reachable = np.zeros(len(successors), bool)
    is_reachable[run_bfs(successors, sources)[0]] = True
    return is_reachable


def check_state_limit(maze: Maze, symbols: NDArray[np.uint8]) -> None:
    """Raise `InputError` if the task exceeds `MAX_STATES`, given each walkable cell's symbol."""
    rules = RULES[maze.rules]
    layer_count = rules.count_layers(lambda symbol: int(np.count_nonzero(symbols == symbol)))
    state_count = layer_count * len(symbols)
    if state_count > MAX_STATES:
        raise InputError(
            f"{maze.source}: its {len(symbols):,} cells, times the combinations of carried "
            "items, exceed the limit of 10 million states. Use fewer flags or depots, or a "
            "smaller scale."
        )
    # With N noise values each of N states has N successors, so the MDP grows with N squared.
    distractor, noise = maze.distractor or 1, maze.noise or 1
    if state_count * distractor * noise**2 > MAX_STATES:
        raise InputError(
            f"{maze.source}: its {state_count:,} states, times distractor={distractor} and the "
            f"square of noise={noise}, exceed the limit of 10 million states. Give them fewer "
            "values."
        )


def compute_start_distances(maze: Maze) -> NDArray[np.int32]:
    """Return the distance from the start to each cell, or -1 if the cell is unreachable.

    The result has the shape of `maze.cells`. The maze is not validated, so it may be incomplete.
    """
    successors, sources = _build_search_graph(maze)
    order, parents = run_bfs(successors, sources)
    # The largest unsigned value loses every minimum, and becomes -1 in the cast to int32.
    distances = np.full(len(successors), np.iinfo(np.uint32).max, np.uint32)
    distances[order] = compute_bfs_depths(order, parents)
    return distances.reshape(-1, *maze.cells.shape).min(axis=0).astype(np.int32)


def build_cell_graph(maze: Maze) -> CellGraph:
    """Build the graph of the cells that are reachable from the start.

    Raises:
        InputError: If the task of `maze` cannot be completed, or has too many states.
    """
    rules, cell_count = RULES[maze.rules], maze.cells.size
    _check_marks(maze, rules)
    successors, sources = _build_search_graph(maze)
    order = run_bfs(successors, sources)[0]
    is_key_reachable = order.max() >= cell_count
    move_targets = (
        successors[cell_count:] - cell_count if is_key_reachable else successors[:cell_count]
    )
    is_reachable = np.zeros(cell_count, bool)
    is_reachable[order % cell_count] = True
    _check_marks_reachable(maze, rules, is_reachable.reshape(maze.cells.shape))
    symbols = maze.cells.ravel()[is_reachable]
    check_state_limit(maze, symbols)
    compact_indices = np.cumsum(is_reachable, dtype=np.int32) - 1
    positions = np.argwhere(is_reachable.reshape(maze.cells.shape)).astype(np.int32)
    return CellGraph(positions, symbols, compact_indices[move_targets[is_reachable]])


def _build_search_graph(maze: Maze) -> tuple[NDArray[np.int32], NDArray[np.intp]]:
    """Return the `successors` and `sources` with which `run_bfs` searches `maze`.

    A node is a flat cell index, and terminal cells are absorbing. If the maze has a key, the graph
    has a second copy of the cells in which doors are open, and a move onto a key enters that copy.
    """
    rules, symbols = RULES[maze.rules], maze.cells.ravel()
    if maze.start is not None:
        sources = np.array([np.ravel_multi_index(maze.start, maze.cells.shape)])
    else:
        sources = np.flatnonzero(symbols == DEPOT)[: int(rules.allows_random_start)]
    absorbing_cells = np.flatnonzero(np.isin(symbols, (WALL, *rules.terminal_symbols)))
    locked_targets = compute_move_targets(maze, (WALL, DOOR))
    locked_targets[absorbing_cells] = absorbing_cells[:, None]
    if not np.any(symbols == KEY):
        return locked_targets, sources
    unlocked_targets = compute_move_targets(maze)
    unlocked_targets[absorbing_cells] = absorbing_cells[:, None]
    locked_targets[symbols[locked_targets] == KEY] += len(symbols)
    return np.vstack([locked_targets, unlocked_targets + len(symbols)]), sources


def compute_move_targets(
    maze: Maze, blocking_symbols: tuple[int, ...] = (WALL,)
) -> NDArray[np.int32]:
    """Return the flat index of the cell that each move leads to, shape (cell_count, 4).

    Moves are in the order of `MOVES`. A blocked move leads to the cell in which it starts.
    """
    indices = np.arange(maze.cells.size, dtype=np.int32).reshape(maze.cells.shape)
    targets = np.repeat(indices[..., None], len(MOVES), axis=2)
    is_walkable = ~np.isin(maze.cells, blocking_symbols)
    connects_down = is_walkable[:-1] & is_walkable[1:] & ~maze.wall_below[:-1]
    connects_right = is_walkable[:, :-1] & is_walkable[:, 1:] & ~maze.wall_right[:, :-1]
    np.copyto(targets[1:, :, UP], indices[:-1], where=connects_down)
    np.copyto(targets[:, :-1, RIGHT], indices[:, 1:], where=connects_right)
    np.copyto(targets[:-1, :, DOWN], indices[1:], where=connects_down)
    np.copyto(targets[:, 1:, LEFT], indices[:, :-1], where=connects_right)
    return targets.reshape(-1, len(MOVES))


def _check_marks(maze: Maze, rules: Rules) -> None:
    """Raise `InputError` if the start is invalid, or a symbol is missing or unsupported."""
    if maze.start is None and not rules.allows_random_start:
        goal_hint = "" if np.any(maze.cells == GOAL) else " and a goal with --goal ROW,COL"
        raise InputError(
            f"{maze.source}: there is no start. Mark one with S, or give it with "
            f"--start ROW,COL{goal_hint}."
        )
    if maze.start is not None and maze.cells[maze.start] not in VALID_START_SYMBOLS:
        raise InputError(
            f"{maze.source}: the start at {_format_unscaled_position(maze, maze.start)} is on a "
            f"{chr(maze.cells[maze.start])!r} cell. Move it to the floor."
        )
    for symbol in (*MARKS, DOOR):
        positions = np.argwhere(maze.cells == symbol)
        if len(positions) and symbol not in rules.supported_symbols:
            position = _format_unscaled_position(maze, positions[0])
            raise InputError(
                f"{maze.source}: the {SYMBOLS[symbol].name} at {position} is not supported by "
                f"the {maze.rules} rules. Remove it, or change the `rules:` line."
            )
        required_count = rules.required_symbol_counts.get(symbol, 0)
        if len(positions) < required_count:
            raise _make_missing_symbol_error(maze, symbol, required_count)


def _make_missing_symbol_error(maze: Maze, symbol: int, required_count: int) -> InputError:
    name = SYMBOLS[symbol].name
    if required_count == 1:
        message = f"{maze.source}: there is no {name}"
    else:
        message = f"{maze.source}: it needs {required_count} {name}s or more"
    if symbol == GOAL and maze.dialect == "pacman":
        return InputError(
            f"{message}: in a Pacman layout one dot is the goal, but several dots are floor. "
            "Give it with --goal ROW,COL."
        )
    hint = ", or give it with --goal ROW,COL" if symbol == GOAL else ""
    if symbol == GOAL and np.any(maze.cells == FLAG):
        hint += ". F is read as a flag: if it is the finish, add --legend F=goal"
    return InputError(f"{message}. Mark one with {chr(symbol)}{hint}.")


def _check_marks_reachable(maze: Maze, rules: Rules, is_reachable: NDArray[np.bool_]) -> None:
    """Raise `InputError` if a symbol that the task requires cannot be reached from the start.

    Every cell of a must-visit symbol has to be reachable, and one cell of any other required one.
    """
    for symbol in (*rules.required_symbol_counts, *rules.must_visit_symbols):
        has_symbol = maze.cells == symbol
        unreachable_positions = np.argwhere(has_symbol & ~is_reachable)
        if len(unreachable_positions) and (
            symbol in rules.must_visit_symbols or not np.any(has_symbol & is_reachable)
        ):
            is_goal_terminal = GOAL in rules.terminal_symbols
            obstacles = "a wall, a pit or a goal" if is_goal_terminal else "a wall or a pit"
            if np.any(maze.cells == DOOR) and not np.any(maze.cells[is_reachable] == KEY):
                obstacles = f"a door whose key is out of reach, {obstacles}"
            position = _format_unscaled_position(maze, unreachable_positions[0])
            raise InputError(
                f"{maze.source}: the {SYMBOLS[symbol].name} at {position} cannot "
                f"be reached from the start: every way there meets {obstacles}. Open a way, or "
                "move it."
            )


def _format_unscaled_position(maze: Maze, position: Position | NDArray[np.intp]) -> str:
    """Format `position` as ROW,COL in the grid of the file, before scaling."""
    return f"{position[0] // maze.scale},{position[1] // maze.scale}"
