"""A seeded generator of mazes of any size, whose task the optimal policy always completes."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import minimum_spanning_tree

from absrl.errors import InputError
from absrl.worlds.grid.reachability import (
    check_state_limit,
    compute_bfs_depths,
    compute_move_targets,
    run_bfs,
)
from absrl.worlds.grid.rules import RULES
from absrl.worlds.maze import DOOR, FLAG, FLOOR, KEY, PIT, TRAP, WALL, Maze, Position
from absrl.worlds.maze_errors import check_cell_limit

type Cells = NDArray[np.uint8]
type Indices = NDArray[np.integer]

SOURCE_NAME = "generated"
DEFAULT_FLAG_COUNT = 3
ROOM_PITCH = 7  # The mean distance between parallel walls, in cells.
EXTRA_DOORWAY_PROBABILITY = 0.25
OBSTACLE_PITCH = 5  # The side of the lattice square that holds at most one obstacle, in cells.
OBSTACLE_PROBABILITY = 0.6

# An agent that slips leaves its path, so traps and pits are more than this many moves from it.
SLIP_MARGIN = 2


def generate_maze(
    kind: str,
    rows: int,
    cols: int,
    *,
    seed: int = 0,
    flags: int | None = None,
    traps: int = 0,
    pits: int = 0,
    scale: int = 1,
    rules: str = "flags",
    doors: int = 0,
    slip: float | None = None,
    distractor: int | None = None,
    noise: int | None = None,
) -> Maze:
    """Generate a maze of `rows` by `cols` cells before scaling.

    `kind` is "rooms", "corridors" or "open". `flags`, `traps`, `pits` and `doors` are counts.
    `flags` defaults to 3 under the flags rules and to 0 under any other. `scale`, `rules`, `slip`,
    `distractor` and `noise` are the fields of `Maze`.

    Raises:
        InputError: If an argument is invalid, or the requested symbols do not fit in the maze.
    """
    if flags is None:
        flags = DEFAULT_FLAG_COUNT if rules == "flags" else 0
    _check_choice("kind", kind, LAYOUT_GENERATORS)
    _check_choice("rules", rules, RULES)
    _check_minimum(1, rows=rows, cols=cols, scale=scale)
    _check_minimum(0, seed=seed, flags=flags, traps=traps, pits=pits)
    if flags and FLAG not in RULES[rules].optional_symbols:
        raise InputError(f"the {rules} rules have no flags. Leave out --flags.")
    check_cell_limit(SOURCE_NAME, rows, cols, scale)
    if flags >= rows * cols:
        raise _make_too_small_error(flags + 2)
    if doors and DOOR not in RULES[rules].supported_symbols:
        raise InputError(f"the {rules} rules have no doors. Leave out --doors.")
    _check_minimum(0, doors=doors)
    _check_minimum(1, distractor=distractor, noise=noise)
    if not 0 <= (slip or 0) <= 1:
        raise InputError(f"slip must be from 0 to 1, not {slip}.")

    items = [FLAG] * flags + list(RULES[rules].generated_marks[:-1])
    rng = np.random.default_rng(seed)
    cells = LAYOUT_GENERATORS[kind](rows, cols, rng)
    start = (rows - 1) * int(rng.integers(2)), (cols - 1) * int(rng.integers(2))
    is_on_path = _place_marks(cells, start, items, doors, rules, scale, rng)
    if RULES[rules].slip if slip is None else slip:
        is_on_path = ndimage.binary_dilation(is_on_path, iterations=SLIP_MARGIN, mask=cells != WALL)
    candidates = np.flatnonzero((cells == FLOOR) & ~is_on_path)
    if traps + pits > len(candidates):
        raise InputError(
            f"traps={traps} and pits={pits} do not fit: only {len(candidates):,} cells can hold "
            "one and leave a safe path. Ask for fewer, or for a larger maze."
        )
    hazards = rng.choice(candidates, traps + pits, replace=False)
    cells.flat[hazards[:traps]], cells.flat[hazards[traps:]] = TRAP, PIT

    maze = Maze(
        cells,
        wall_below=np.zeros(cells.shape, bool),
        wall_right=np.zeros(cells.shape, bool),
        start=start,
        source=f"{kind}_{rows}x{cols}_{seed}",
        title=f"{kind.capitalize()} {rows}×{cols}, seed {seed}",
        rules=rules,
        slip=slip,
        distractor=distractor,
        noise=noise,
    ).scale_up(scale)
    check_state_limit(maze, maze.cells[maze.cells != WALL])
    return maze


def _check_choice(name: str, value: str, choices: Iterable[str]) -> None:
    if value not in choices:
        raise InputError(f"{name} cannot be {value!r}. Choose one of: {', '.join(choices)}.")


def _check_minimum(minimum: int, **arguments: int | None) -> None:
    """Raise `InputError` for the first of `arguments` that is below `minimum`, skipping None."""
    for name, value in arguments.items():
        if value is not None and value < minimum:
            raise InputError(f"{name} must be {minimum} or more, not {value}.")


def _make_too_small_error(required_cell_count: int) -> InputError:
    return InputError(
        f"this task needs {required_cell_count:,} floor cells. Ask for a larger maze."
    )


def _place_marks(
    cells: Cells,
    start: Position,
    items: list[int],
    door_count: int,
    rules: str,
    scale: int,
    rng: np.random.Generator,
) -> NDArray[np.bool_]:
    """Write the symbols in `items`, the goal, the doors and their key into `cells`.

    Returns:
        A mask, in the shape of `cells`, of a shortest path from `start` to each placed mark.
    """
    no_walls = np.zeros(cells.shape, bool)
    start_cell = start[0] * cells.shape[1] + start[1]
    move_targets = compute_move_targets(Maze(cells, no_walls, no_walls, start))
    order, parents = run_bfs(move_targets, np.array([start_cell]))
    required_cell_count = len(items) + 2  # With the start and the goal.
    if len(order) < required_cell_count:
        raise _make_too_small_error(required_cell_count)

    # A rank is an index into `order`, so it grows with the distance from the start.
    depths = compute_bfs_depths(order, parents)
    item_rank_limit, goal_rank_limit = (
        max(int(depths.searchsorted(distance // scale, "right")), required_cell_count)
        for distance in RULES[rules].max_mark_distances
    )
    # The goal is in the farthest tenth of its range. The items have lower ranks, so that no
    # shortest path to an item crosses the goal.
    goal_rank = int(rng.integers(max(goal_rank_limit * 9 // 10, len(items) + 1), goal_rank_limit))
    item_ranks = 1 + rng.choice(min(item_rank_limit, goal_rank) - 1, len(items), replace=False)
    marked_cells = order[[*item_ranks, goal_rank]]
    cells.flat[marked_cells] = [*items, RULES[rules].generated_marks[-1]]

    is_on_path = np.zeros(cells.size, bool)
    is_on_path[start_cell] = True
    _add_paths(is_on_path, marked_cells, parents)
    if door_count:
        key_cell = _place_doors_and_key(cells, order[is_on_path[order]], order, door_count, rng)
        _add_paths(is_on_path, [key_cell], parents)
    return is_on_path.reshape(cells.shape)


def _add_paths(is_on_path: NDArray[np.bool_], end_cells: Iterable[int], parents: Indices) -> None:
    """Set `is_on_path` along the search tree, from each of `end_cells` to a cell already set."""
    for cell in end_cells:
        while not is_on_path[cell]:
            is_on_path[cell] = True
            cell = parents[cell]


def _place_doors_and_key(
    cells: Cells, path_cells: Indices, order: Indices, door_count: int, rng: np.random.Generator
) -> int:
    """Write doors into `cells` at narrow passages among `path_cells`, and return the key's cell.

    The key precedes every door in the search order `order`. All cell indices are flat.
    """
    is_wall = np.pad(cells == WALL, 1, constant_values=True)
    is_narrow = (is_wall[:-2, 1:-1] & is_wall[2:, 1:-1]) | (is_wall[1:-1, :-2] & is_wall[1:-1, 2:])
    floor_cells = order[1:][cells.flat[order[1:]] == FLOOR]
    # Rank 0 is never a door, so that a cell is left for the key.
    candidate_ranks = 1 + np.flatnonzero(
        is_narrow.flat[floor_cells[1:]] & np.isin(floor_cells[1:], path_cells)
    )
    if len(candidate_ranks) < door_count:
        raise InputError(
            f"doors={door_count} do not fit: only {len(candidate_ranks):,} narrow cells on the "
            "path can hold a door. Ask for fewer, or for rooms or corridors."
        )
    door_ranks = rng.choice(candidate_ranks, door_count, replace=False)
    key_cell = floor_cells[rng.integers(door_ranks.min())]
    cells.flat[floor_cells[door_ranks]], cells.flat[key_cell] = DOOR, KEY
    return key_cell


def _generate_rooms(row_count: int, column_count: int, rng: np.random.Generator) -> Cells:
    """Generate rooms between walls that are about `ROOM_PITCH` cells apart."""

    def sample_wall_indices(length: int) -> Indices:
        room_count = max(round((length + 1) / ROOM_PITCH), 1 + (length >= ROOM_PITCH))
        evenly_spaced = np.arange(1, room_count) * (length + 1) // room_count - 1
        return evenly_spaced + rng.integers(-1, 2, len(evenly_spaced))

    wall_rows, wall_columns = sample_wall_indices(row_count), sample_wall_indices(column_count)
    shape = (row_count, column_count)
    return _connect_rooms(shape, wall_rows, wall_columns, EXTRA_DOORWAY_PROBABILITY, rng)


def _generate_corridors(row_count: int, column_count: int, rng: np.random.Generator) -> Cells:
    """Generate corridors: a spanning tree of rooms between walls on every odd row and column."""
    wall_rows, wall_columns = np.arange(1, row_count - 1, 2), np.arange(1, column_count - 1, 2)
    return _connect_rooms((row_count, column_count), wall_rows, wall_columns, 0, rng)


def _connect_rooms(
    shape: tuple[int, int],
    wall_rows: Indices,
    wall_columns: Indices,
    extra_doorway_probability: float,
    rng: np.random.Generator,
) -> Cells:
    """Divide a grid into rooms by full lines of wall, and open doorways between them.

    Each edge of a random spanning tree of the rooms has a doorway. Each pair of adjacent rooms
    gets one more with `extra_doorway_probability`.
    """
    cells = np.full(shape, FLOOR, np.uint8)
    cells[wall_rows], cells[:, wall_columns] = WALL, WALL
    tops, lefts = np.append(0, wall_rows + 1), np.append(0, wall_columns + 1)
    bottoms, rights = np.append(wall_rows, shape[0]), np.append(wall_columns, shape[1])
    rooms = np.arange(len(tops) * len(lefts), dtype=np.int32).reshape(len(tops), len(lefts))

    # Each edge leads from a room to the room below it or to its right.
    sources = np.concatenate([rooms[:-1].ravel(), rooms[:, :-1].ravel()])
    targets = np.concatenate([rooms[1:].ravel(), rooms[:, 1:].ravel()])
    graph = coo_array((1 + rng.random(len(sources)), (sources, targets)), shape=(rooms.size,) * 2)
    tree = minimum_spanning_tree(graph).tocoo()
    is_extra = rng.random(len(sources)) < extra_doorway_probability
    open_sources = np.append(np.minimum(tree.row, tree.col), sources[is_extra])
    open_targets = np.append(np.maximum(tree.row, tree.col), targets[is_extra])

    row, col = np.divmod(open_sources, len(lefts))
    is_vertical = open_targets // len(lefts) > row
    doorway_rows = np.where(is_vertical, bottoms[row], rng.integers(tops[row], bottoms[row]))
    doorway_columns = np.where(is_vertical, rng.integers(lefts[col], rights[col]), rights[col])
    cells[doorway_rows, doorway_columns] = FLOOR
    return cells


def _generate_open_space(row_count: int, column_count: int, rng: np.random.Generator) -> Cells:
    """Generate an open floor with a rectangular obstacle in some squares of a lattice.

    The lattice lines and the last row and column stay empty, so all floor is connected.
    """
    lattice_shape = (row_count // OBSTACLE_PITCH + 1, column_count // OBSTACLE_PITCH + 1)
    offsets = np.arange(OBSTACLE_PITCH)

    def sample_extents() -> NDArray[np.bool_]:
        """Sample the offsets that each obstacle covers along one axis, as a mask."""
        lengths = rng.integers(1, OBSTACLE_PITCH - 1, (*lattice_shape, 1))
        first_offsets = rng.integers(1, OBSTACLE_PITCH - lengths + 1)
        return (first_offsets <= offsets) & (offsets < first_offsets + lengths)

    has_obstacle = rng.random((*lattice_shape, 1, 1)) < OBSTACLE_PROBABILITY
    squares = has_obstacle & sample_extents()[..., :, None] & sample_extents()[..., None, :]
    is_wall = squares.transpose(0, 2, 1, 3).reshape(lattice_shape[0] * OBSTACLE_PITCH, -1)
    is_wall = is_wall[:row_count, :column_count]
    is_wall[-1] = is_wall[:, -1] = False
    return np.where(is_wall, np.uint8(WALL), np.uint8(FLOOR))


# For each `kind`, a function of (row_count, column_count, rng) that returns walls and floor.
LAYOUT_GENERATORS: dict[str, Callable[[int, int, np.random.Generator], Cells]] = {
    "rooms": _generate_rooms,
    "corridors": _generate_corridors,
    "open": _generate_open_space,
}
