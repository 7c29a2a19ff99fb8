"""The fringe: cells that hold the values, halved wherever their TD errors scatter."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from absrl.cat.discrete.smoothed_model import SmoothedModel
from absrl.kernels.jit import kernel

UNIFORM_VISIT_FRACTION = 0.15  # The share of visits that is taken to fall evenly on all places.
MAX_LOSS = 1000.0
NEGLIGIBLE_FLOW = 1e-6
PRECISION = 0.05  # Of values, in steps.


@dataclass(frozen=True)
class Horizon:
    gamma: float
    max_steps: int
    step_reward: float
    has_goal: bool

    @property
    def nonterminating_value(self) -> float:
        """The value of wandering for ever."""
        return self.step_reward / (1 - self.gamma)


class AggregatedMdp:
    """The abstract MDP over some cells, solved. Within a cell, all places count alike."""

    def __init__(
        self,
        cell: NDArray[np.intp],
        is_live: NDArray[np.bool_],
        model: SmoothedModel,
        starts: NDArray[np.float64],
        horizon: Horizon,
        initial_values: NDArray[np.float64],
    ) -> None:
        """`hint` has earlier values by place, less the value of being lost."""
        self.cell, self.horizon, count = cell, horizon, int(cell.max()) + 1
        self.size = np.bincount(cell, is_live, count)
        self.state_weights = is_live / np.maximum(self.size, 1)[cell]
        self.starts = np.bincount(cell, starts, count).astype(float)
        self._model, self._state_start_probabilities = model, starts
        actions, steps = model.reward.shape[1], model.probabilities.tocoo()
        place, action = np.divmod(steps.row, actions)
        self._probabilities = csr_array(
            (
                steps.data * self.state_weights[place],
                (cell[place] * actions + action, cell[steps.col]),
            ),
            shape=(count * actions, count),
        )
        reward = self.average_by_cell(model.reward)
        self.value = self._solve_values(
            reward,
            horizon.nonterminating_value + self.average_by_cell(initial_values[:, None])[:, 0],
        )
        self.q = reward + horizon.gamma * (self._probabilities @ self.value).reshape(count, actions)
        self.greedy_actions = self.q.argmax(axis=1)
        self.visits = _compute_occupancy(
            self._probabilities,
            self.greedy_actions,
            self.starts,
            self.can_reach_reward,
            horizon.max_steps,
        )

    def _solve_values(
        self, reward: NDArray[np.float64], initial_values: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        """Values that have to fall far do so slowly, so a hint that does not settle is dropped."""
        gamma, lost, value = self.horizon.gamma, self.horizon.nonterminating_value, initial_values
        # A coarse cell that mixes in traps would look worse than wandering, and hide the goal.
        floor = lost if self.horizon.has_goal else -np.inf
        for attempt, sweeps in enumerate((16, *range(4, 64))):
            order = np.argsort(-value)
            if attempt == 1:
                value[:] = lost
            if _run_value_iteration(
                *_get_csr_arrays(self._probabilities),
                reward,
                gamma,
                lost,
                floor,
                order,
                value,
                sweeps,
            ):
                break
        return value

    def average_by_cell(self, state_values: NDArray[np.number]) -> NDArray[np.float64]:
        columns = (
            np.bincount(self.cell, self.state_weights * x, len(self.size)) for x in state_values.T
        )
        return np.column_stack(tuple(columns))

    @cached_property
    def can_reach_reward(self) -> NDArray[np.bool_]:
        """Whether anything better than wandering can be reached from each cell."""
        lost = self.horizon.nonterminating_value
        return (self.value > lost + 1e-9 * abs(lost)) | (not self.horizon.has_goal)

    @property
    def has_path(self) -> bool:
        return bool(self.starts @ self.can_reach_reward)

    @property
    def dead_end_step_count(self) -> float:
        """The steps of an episode that even the best actions spend with no prospect."""
        return float(self.visits @ ~self.can_reach_reward)

    @cached_property
    def episode_length(self) -> float:
        """Of an episode under the best actions, from the starts that have a prospect."""
        return float(
            self.visits @ self.can_reach_reward / (self.starts @ self.can_reach_reward + 1e-12)
        )

    def compute_step_cost(self, value: NDArray[np.float64]) -> NDArray[np.float64]:
        """What one step's delay costs, which turns values into steps."""
        if not self.horizon.has_goal:
            stake = max(abs(self.starts @ self.value), np.ptp(self.q, axis=1).mean(), 1e-300)
            return np.full(len(value), stake / self.episode_length)
        return np.maximum(
            (value - self.horizon.nonterminating_value) * (1 - self.horizon.gamma), 1e-300
        )

    def convert_to_steps(
        self, error: NDArray[np.float64], value: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        step_cost = self.compute_step_cost(value)[:, None]
        return error.clip(-MAX_LOSS * step_cost, MAX_LOSS * step_cost) / step_cost

    @cached_property
    def loss(self) -> NDArray[np.float64]:
        """[cell, action]: minus the mean TD error, in steps."""
        loss = self.convert_to_steps(self.q.max(axis=1, keepdims=True) - self.q, self.value)
        return loss * self.can_reach_reward[:, None]

    def compute_regret(self, actions: NDArray[np.intp]) -> tuple[float, NDArray[np.float64]]:
        """The steps an episode that these actions lose, Σ visits × loss, and those visits.

        Both are by place, since a tree can be stuck at one place of a cell that looks sound.
        """
        steps = min(20 * self.episode_length + 100, self.horizon.max_steps)
        has_prospect = self.can_reach_reward[self.cell]
        visits = _compute_occupancy(
            self._model.probabilities,
            actions,
            self._state_start_probabilities,
            has_prospect,
            int(steps),
        )
        loss = float(visits @ (self.loss[self.cell, actions] + ~has_prospect))
        return max(loss, (visits.sum() - self.visits.sum()) * self.horizon.has_goal), visits

    def compute_instability(self, tree_visits: NDArray[np.float64]) -> NDArray[np.float64]:
        """For UnstableStates: the spread of each cell's TD errors, in steps, times its visits."""
        cell, lost, replay = self.cell, self.horizon.nonterminating_value, self._model
        ahead = (replay.probabilities @ self.value[cell]).reshape(replay.reward.shape)
        target = replay.reward + self.horizon.gamma * ahead
        best, taken = target.max(axis=1), target[np.arange(len(cell)), self.greedy_actions[cell]]
        top = self.value.copy()
        np.maximum.at(top, cell[self.state_weights > 0], best[self.state_weights > 0])
        td_error = self.convert_to_steps(
            np.column_stack([best, taken]) - self.value[cell, None], top[cell]
        )
        spread = np.sqrt(self.average_by_cell(td_error**2).max(axis=1))
        visits = np.maximum(self.visits, np.bincount(cell, tree_visits))
        visits += UNIFORM_VISIT_FRACTION * self.visits.sum() * self.size / self.size.sum()
        matters = (top > lost + 1e-9 * abs(lost)) | (not self.horizon.has_goal)
        return spread * visits * (self.size > 1) * matters


class KdPartition:
    """Places in the order of a tree that always halves the variable slowest to cross.

    A cell is a run of them, and is known by the depth of its node.
    """

    def __init__(
        self,
        offsets: NDArray[np.int64],
        bits: NDArray[np.int64],
        change_rates: NDArray[np.float64],
        is_live: NDArray[np.bool_],
        depth: NDArray[np.int64],
    ) -> None:
        """`offsets[place, variable]` count from each variable's lowest value."""
        code, left = np.zeros(len(offsets), np.int64), bits.copy()
        while left.any():
            variable = int(np.argmax((left > 0) * 2.0**left / change_rates))
            left[variable] -= 1
            code = 2 * code + (offsets[:, variable] >> left[variable] & 1)
        self.depth, self._levels = depth, int(bits.sum())
        self._order = np.flatnonzero(is_live)[np.argsort(code[is_live])]
        code = code[self._order]
        self._fork = self._levels - np.frexp(code[1:] ^ code[:-1])[1]  # where two paths part
        self._is_cut = np.zeros(len(self._fork), bool)
        for level in range(self._levels):  # A node once halved stays so, whoever joins it.
            node = np.append(0, (self._fork < level).cumsum())
            is_halved = np.bincount(node, depth[self._order] > level) > 0
            self._is_cut |= (self._fork == level) & is_halved[node[1:]]

    @property
    def cell(self) -> NDArray[np.intp]:
        cell = np.zeros(len(self.depth), np.intp)
        cell[self._order[1:]] = self._is_cut.cumsum()
        return cell

    def bisect_cells(self, is_unstable: NDArray[np.bool_]) -> None:
        cell, is_whole = self.cell[self._order], ~self._is_cut
        level = np.full(len(is_unstable), self._levels)
        np.minimum.at(level, cell[1:][is_whole], self._fork[is_whole])
        self._is_cut |= is_unstable[cell[1:]] & (self._fork == level[cell[1:]])
        self.depth[self._order[is_unstable[cell]]] = level[cell[is_unstable[cell]]] + 1


def _get_csr_arrays(
    probabilities: csr_array,
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64]]:
    return (
        np.asarray(probabilities.indptr, np.int64),
        np.asarray(probabilities.indices, np.int64),
        probabilities.data,
    )


def _compute_occupancy(
    probabilities: csr_array,
    actions: NDArray[np.intp],
    starts: NDArray[np.float64],
    can_reach_reward: NDArray[np.bool_],
    steps: int,
) -> NDArray[np.float64]:
    """The expected visits to each state in an episode of at most that many steps."""
    count = len(starts)
    rows = np.arange(count) * (probabilities.shape[0] // count) + actions
    mass, visits = np.stack([starts, np.zeros(count)]), np.zeros(count)
    _propagate_occupancy(
        *_get_csr_arrays(probabilities),
        rows,
        can_reach_reward,
        steps,
        mass,
        np.zeros((2, count), np.int64),
        visits,
    )
    return visits


@kernel
def _run_value_iteration(
    first: NDArray[np.int64],
    target: NDArray[np.int64],
    probabilities: NDArray[np.float64],
    reward: NDArray[np.float64],
    gamma: float,
    nonterminating_value: float,
    floor: float,
    order: NDArray[np.int64],
    value: NDArray[np.float64],
    sweeps: int,
) -> bool:
    """Value iteration over extended actions, each repeated until it leaves its cell.

    Returns whether the values have settled.
    """
    actions = reward.shape[1]
    for _ in range(sweeps):
        has_settled = True
        for cell in order:
            best = floor
            for action in range(actions):
                gain, stay, row = reward[cell, action], 0.0, cell * actions + action
                for at in range(first[row], first[row + 1]):
                    if target[at] == cell:
                        stay += probabilities[at]
                    else:
                        gain += gamma * probabilities[at] * value[target[at]]
                best = max(best, gain / (1 - gamma * stay))
            noticeable = PRECISION * (1 - gamma) * abs(best - nonterminating_value) + 1e-12 * abs(
                nonterminating_value
            )
            has_settled &= abs(best - value[cell]) <= noticeable
            value[cell] = best
        if has_settled:
            return True
    return False


@kernel
def _propagate_occupancy(
    first: NDArray[np.int64],
    target: NDArray[np.int64],
    probabilities: NDArray[np.float64],
    rows: NDArray[np.int64],
    can_reach_reward: NDArray[np.bool_],
    steps: int,
    mass: NDArray[np.float64],
    occupied: NDArray[np.int64],
    visits: NDArray[np.float64],
) -> None:
    count = 0
    for cell in range(len(visits)):
        if mass[0, cell]:
            occupied[0, count], count = cell, count + 1
    for step in range(steps):
        now, later, next_count = step % 2, 1 - step % 2, 0
        for cell in occupied[now, :count]:
            here, mass[now, cell] = mass[now, cell], 0.0
            visits[cell] += here
            if not can_reach_reward[cell]:  # Where it wanders from here does not matter.
                visits[cell] += here * (steps - step - 1)
            elif here > NEGLIGIBLE_FLOW:
                for at in range(first[rows[cell]], first[rows[cell] + 1]):
                    if mass[later, target[at]] == 0:
                        occupied[later, next_count], next_count = target[at], next_count + 1
                    mass[later, target[at]] += here * probabilities[at]
        count = next_count
