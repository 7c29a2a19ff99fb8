"""The rules of each grid task, as vectorized operations on [layer, cell, outcome] arrays.

A layer is one assignment of the variables other than row and col, such as one set of collected
flags. An outcome is the result of an action that does not slip.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from absrl.worlds.base import SUCCESS, TERMINATED, Mark, Variable
from absrl.worlds.maze import COFFEE, DEPOT, DOOR, FLAG, GOAL, KEY, MAIL, PIT, TRAP

type Rewards = dict[str, float]

MOVES = ("up", "right", "down", "left")
TAXI_ACTIONS = (*MOVES, "pick up", "drop off")
HAZARD_REWARDS: Rewards = {"trap": -1000, "pit": -1000}
POSITION_VARIABLE_COUNT = 2  # Row and col precede the variables of a task.
NO_DEPOT = -1


@dataclass(frozen=True)
class CellGraph:
    """The reachable cells of a maze, indexed in row-major order, and the moves between them."""

    positions: NDArray[np.int32]  # [cell, (row, col)]
    symbols: NDArray[np.uint8]  # [cell]
    move_targets: NDArray[np.int32]  # [cell, move], the cell that the move leads to

    def find_cells(self, symbol: int) -> list[int]:
        """Return the indices of the cells that hold `symbol`."""
        return np.flatnonzero(self.symbols == symbol).tolist()

    def create_mark(self, cell: int, symbol: str, task_variable: int, value: int) -> Mark:
        """Create a mark on `cell`. `task_variable` is an index into `GridTask.variables`."""
        row, col = self.positions[cell].tolist()
        return Mark(row, col, symbol, POSITION_VARIABLE_COUNT + task_variable, value)


@dataclass(frozen=True)
class GridTask:
    """The result of each outcome in each layer and cell.

    The arrays broadcast to shape (layer_count, cell_count, outcome_count). A layer index is the
    mixed-radix encoding of `variables`, in which the first variable is the most significant.
    """

    objective: str
    """The description of the task, as a sentence without its final period."""
    variables: tuple[Variable, ...]
    next_layer: NDArray[np.integer]
    next_cell: NDArray[np.integer]
    reward: NDArray[np.float64]
    outcome_flags: NDArray[np.uint8]
    max_return: float
    marks: tuple[Mark, ...] = ()
    start_layers: tuple[int, ...] = (0,)
    actions: tuple[str, ...] = MOVES


def find_blocked_moves(move_targets: NDArray[np.integer]) -> NDArray[np.bool_]:
    """Return a mask of the moves in `move_targets`, [..., cell, move], that stay in their cell."""
    return move_targets == np.arange(move_targets.shape[-2])[:, None]


def _compute_move_results(
    graph: CellGraph, move_targets: NDArray[np.integer], rewards: Rewards
) -> tuple[NDArray[np.float64], NDArray[np.uint8]]:
    """Return each move's reward and outcome flags for steps, bumps, traps and pits.

    All rules share these. Both arrays have the shape of `move_targets`.
    """
    next_symbols = graph.symbols[move_targets]
    bump_reward = rewards.get("bump", rewards["step"])
    reward = np.where(find_blocked_moves(move_targets), bump_reward, rewards["step"])
    reward = np.where(next_symbols == TRAP, rewards["trap"], reward)
    reward = np.where(next_symbols == PIT, rewards["pit"], reward)
    return reward.astype(np.float64), np.where(next_symbols == PIT, TERMINATED, 0).astype(np.uint8)


def _build_collection_task(
    graph: CellGraph,
    rewards: Rewards,
    item_cells: dict[str, list[int]],
    objective: str,
    goal_always_terminates: bool,
) -> GridTask:
    """Build a task in which the agent collects every item and then reaches a goal.

    Each item is one bit of the layer index. A key is carried like an item, in the lowest bit, but
    it has no reward and is not required.

    Args:
        item_cells: For each item's name, the cells at any of which it is collected.
        goal_always_terminates: Whether reaching a goal without all items ends the episode.
    """
    key_cells = graph.find_cells(KEY)
    inventory_cells = item_cells | ({"key": key_cells} if key_cells else {})
    cell_bits = np.zeros(len(graph.symbols), np.int32)
    marks = []
    for variable, cells in enumerate(inventory_cells.values()):
        cell_bits[cells] = 1 << (len(inventory_cells) - 1 - variable)
        marks += [graph.create_mark(cell, chr(graph.symbols[cell]), variable, 0) for cell in cells]
    layers = np.arange(2 ** len(inventory_cells), dtype=np.int32)[:, None, None]
    key_bit = int(bool(key_cells))
    next_cell = graph.move_targets
    if key_cells:
        is_locked = (graph.symbols[next_cell] == DOOR) & (layers & key_bit == 0)
        current_cell = np.arange(len(next_cell), dtype=np.int32)[:, None]
        next_cell = np.where(is_locked, current_cell, next_cell)
        key_variable = len(item_cells)
        marks += [
            graph.create_mark(cell, chr(DOOR), key_variable, 0) for cell in graph.find_cells(DOOR)
        ]
        objective += ". A door opens only with a key"
    next_layer = layers | cell_bits[next_cell]
    enters_goal = graph.symbols[next_cell] == GOAL
    is_success = enters_goal & (next_layer | key_bit == len(layers) - 1)

    reward, outcome_flags = _compute_move_results(graph, next_cell, rewards)
    item_reward = rewards.get("flag", rewards["step"])
    if goal_always_terminates:
        outcome_flags[enters_goal] = TERMINATED
    reward = np.where(next_layer ^ layers > key_bit, item_reward, reward)
    reward[is_success] = rewards["goal"]
    return GridTask(
        objective=objective,
        variables=tuple(Variable(name, 0, 1) for name in inventory_cells),
        next_layer=next_layer,
        next_cell=next_cell,
        reward=reward,
        outcome_flags=np.where(is_success, np.uint8(TERMINATED | SUCCESS), outcome_flags),
        max_return=len(item_cells) * max(item_reward, 0) + max(rewards["goal"], 0),
        marks=tuple(marks),
    )


def _build_flags_task(graph: CellGraph, rewards: Rewards) -> GridTask:
    """Build the task of collecting every flag, of which there may be none, before the goal."""
    item_cells = {
        f"flag{number}": [cell] for number, cell in enumerate(graph.find_cells(FLAG), start=1)
    }
    flag_count = len(item_cells)
    flags_text = {1: "the flag", 2: "both flags"}.get(flag_count, f"all {flag_count} flags")
    objective = f"Take {flags_text}, then reach the goal" if item_cells else "Reach the goal"
    return _build_collection_task(
        graph, rewards, item_cells, objective, goal_always_terminates=True
    )


def _build_office_task(graph: CellGraph, rewards: Rewards) -> GridTask:
    """Build the task of collecting coffee and mail before the goal."""
    item_cells = {"coffee": graph.find_cells(COFFEE), "mail": graph.find_cells(MAIL)}
    objective = "Fetch the coffee and the mail, then reach the goal"
    return _build_collection_task(
        graph, rewards, item_cells, objective, goal_always_terminates=False
    )


def create_taxi_variables(depot_names: tuple[str, ...]) -> tuple[Variable, Variable]:
    """Create the passenger and destination variables. The passenger's last value is "in taxi"."""
    return (
        Variable("passenger", 0, len(depot_names), labels=(*depot_names, "in taxi")),
        Variable("destination", 0, len(depot_names) - 1, labels=depot_names),
    )


def _build_taxi_task(graph: CellGraph, rewards: Rewards) -> GridTask:
    """Build the task of carrying a passenger from one depot to another."""
    depot_cells = graph.find_cells(DEPOT)
    depot_count = in_taxi = len(depot_cells)
    layers = np.arange((depot_count + 1) * depot_count, dtype=np.int32)[:, None]
    passenger, destination = np.divmod(layers, depot_count)
    cells = np.arange(len(graph.symbols), dtype=np.int32)
    depot_by_cell = np.full(len(cells), NO_DEPOT)
    depot_by_cell[depot_cells] = np.arange(depot_count)
    can_pick_up = passenger == depot_by_cell
    can_deliver = (passenger == in_taxi) & (destination == depot_by_cell)

    def combine_outcomes(moves: NDArray, pick_up: NDArray, drop_off: NDArray) -> NDArray:
        """Broadcast the results of the three kinds of action into one [layer, cell, outcome]."""
        combined = np.empty((*can_pick_up.shape, len(TAXI_ACTIONS)), moves.dtype)
        combined[..., : len(MOVES)] = moves
        combined[..., TAXI_ACTIONS.index("pick up")] = pick_up
        combined[..., TAXI_ACTIONS.index("drop off")] = drop_off
        return combined

    move_rewards, move_flags = _compute_move_results(graph, graph.move_targets, rewards)
    return GridTask(
        objective=(
            f"Pick up the passenger at one of {depot_count} depots and drop them off at another"
        ),
        variables=create_taxi_variables(
            tuple(f"depot {depot + 1}" for depot in range(depot_count))
        ),
        next_layer=combine_outcomes(
            layers[..., None],
            np.where(can_pick_up, in_taxi * depot_count + destination, layers),
            np.where(can_deliver, destination * depot_count + destination, layers),
        ),
        next_cell=combine_outcomes(graph.move_targets, cells, cells),
        reward=combine_outcomes(
            move_rewards,
            np.where(can_pick_up, rewards["pickup"], rewards["wrong"]),
            np.where(can_deliver, rewards["goal"], rewards["wrong"]),
        ),
        outcome_flags=combine_outcomes(
            move_flags, np.zeros(1), np.where(can_deliver, TERMINATED | SUCCESS, 0)
        ),
        max_return=max(rewards["goal"], 0) + max(rewards["pickup"], 0),
        marks=tuple(
            graph.create_mark(cell, symbol, variable, depot)
            for variable, symbol in enumerate("PG")  # The passenger and the destination.
            for depot, cell in enumerate(depot_cells)
        ),
        start_layers=tuple(np.flatnonzero((passenger != destination) & (passenger < in_taxi))),
        actions=TAXI_ACTIONS,
    )


@dataclass(frozen=True)
class Rules:
    """The definition of one grid task, for the reader, the generator, validation and the app."""

    build_task: Callable[[CellGraph, Rewards], GridTask]
    rewards: Rewards
    """The default rewards. A maze file overrides each with the key `NAME_reward`."""
    count_layers: Callable[[Callable[[int], int]], int]
    """Counts the layers from a function that counts a symbol, to check the size before building."""
    required_symbol_counts: dict[int, int]
    """The minimum number of cells of each required symbol."""
    optional_symbols: tuple[int, ...] = (KEY, DOOR)
    must_visit_symbols: tuple[int, ...] = ()
    """The symbols of which every cell must be reachable."""
    terminal_symbols: tuple[int, ...] = (PIT,)
    """The symbols whose cells always end the episode."""
    slip: float = 0.2
    """The default probability that a move goes sideways."""
    discount: float = 0.99
    allows_blocked_moves: bool = True
    """Whether a move into a wall is a valid action."""
    allows_random_start: bool = False
    """Whether a maze may omit the start, so that each episode starts in a random cell."""
    generated_marks: tuple[int, ...] = (GOAL,)
    """The marks of a generated maze other than flags. The last is the farthest from the start."""
    max_mark_distances: tuple[int, int] = (300, 300)
    """The generator's maximum steps from the start to the other marks, and to the last mark."""

    @property
    def supported_symbols(self) -> tuple[int, ...]:
        """The symbols that the task accepts in addition to walls, floor, traps, pits and start."""
        return (*self.required_symbol_counts, *self.optional_symbols)


RULES = {
    "flags": Rules(
        _build_flags_task,
        rewards={"step": -1, "flag": 10_000, "goal": 0, **HAZARD_REWARDS},
        count_layers=lambda count: 2 ** (count(FLAG) + (count(KEY) > 0)),
        required_symbol_counts={GOAL: 1},
        optional_symbols=(FLAG, KEY, DOOR),
        must_visit_symbols=(FLAG,),
        terminal_symbols=(PIT, GOAL),
        slip=0.0,
        discount=0.999,
        allows_blocked_moves=False,
        max_mark_distances=(1000, 10_000),
    ),
    "wumpus": Rules(
        _build_flags_task,
        rewards={"step": -1, "bump": -2, "goal": 500, **HAZARD_REWARDS},
        count_layers=lambda count: 1 + (count(KEY) > 0),
        required_symbol_counts={GOAL: 1},
        terminal_symbols=(PIT, GOAL),
    ),
    "office": Rules(
        _build_office_task,
        rewards={"step": 0, "goal": 1000, **HAZARD_REWARDS},
        count_layers=lambda count: 4 * (1 + (count(KEY) > 0)),
        required_symbol_counts={GOAL: 1, COFFEE: 1, MAIL: 1},
        generated_marks=(COFFEE, MAIL, GOAL),
    ),
    "taxi": Rules(
        _build_taxi_task,
        rewards={"step": -1, "wrong": -100, "pickup": 0, "goal": 500, **HAZARD_REWARDS},
        count_layers=lambda count: count(DEPOT) * (count(DEPOT) + 1),
        required_symbol_counts={DEPOT: 2},
        optional_symbols=(),
        must_visit_symbols=(DEPOT,),
        allows_random_start=True,
        generated_marks=(DEPOT,) * 4,
        max_mark_distances=(200, 200),
    ),
}
