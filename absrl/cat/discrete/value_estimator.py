"""From the memory to the fringe's values: all that is learned between two stretches of play."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from absrl.cat.discrete import relevance
from absrl.cat.discrete.aggregated_mdp import AggregatedMdp, Horizon, KdPartition
from absrl.cat.discrete.exploration import create_explorer
from absrl.cat.discrete.smoothed_model import MIN_MOVE_FRACTION, build_smoothed_model
from absrl.cat.discrete.transition_counts import create_transition_counts, update_counts
from absrl.cat.events import FringeEvent as FringeEvent
from absrl.cat.replay_buffer import SOURCE, SUCCESSOR, ReplayBuffer
from absrl.worlds.base import MAX_DISCOUNT, TaskInfo

RECENT_STEP_COUNT = 8000
INSTABILITY_THRESHOLD = 0.02  # A cell is halved while its instability passes this many steps,
SHORT_EPISODE_STEPS = 60  # or fewer in proportion, where episodes are shorter than this.
MAX_INVENTORY_CHANGE_RATE = (
    0.05  # A variable that changes more slowly is something held, and no part of a move.
)
UNCERTAINTY_THRESHOLD = 0.005  # Steps an episode, at one place, that may turn out to be barred.
RISK_THRESHOLD = 0.0005
MIN_OUTCOME_COUNT = 5  # times that it has worked
MAX_MISSED_RECURRENCES = (
    4.0  # An inherited step is dropped once it should have recurred this often, and has not.
)
MAX_FILL_FRACTION = 0.875
RETAINED_STEP_COUNT = 8  # For each place and action, when the memory is full.


def count_key_bits(task: TaskInfo) -> NDArray[np.int64]:
    return np.array([int(v.high - v.low).bit_length() for v in task.variables])


class ValueEstimator:
    def __init__(self, task: TaskInfo, gamma: float, replay_buffer: ReplayBuffer) -> None:
        self._task, self._replay_buffer, self._gamma = task, replay_buffer, min(gamma, MAX_DISCOUNT)
        self._low = np.array([variable.low for variable in task.variables])
        self._width = np.array([variable.high + 1 for variable in task.variables]) - self._low
        self._inherited_step_count = len(replay_buffer.transitions)
        self.is_proven_relevant = np.zeros(len(task.variables), bool)
        """The variables that TD errors have shown to matter."""
        self.peak_cell_count = 1
        self.is_relevant = self.is_proven_relevant.copy()
        self._typical_displacements = np.zeros((len(task.actions), len(task.variables)), np.int64)
        self._rebuild_counts()

    @property
    def projected_state_count(self) -> int:
        return int(self.counts.counters[0]["places"])

    @property
    def is_deterministic(self) -> bool:
        """Whether one try tells all: steps are deterministic, and nothing ignored varies."""
        is_hidden = relevance.find_varying_variables(self._replay_buffer) & ~self.is_relevant
        return self._task.deterministic and not is_hidden.any()

    def _rebuild_counts(self) -> None:
        self.counts = create_transition_counts(
            self._replay_buffer, self.is_relevant, self._typical_displacements
        )
        self.explorer = create_explorer(self.counts, self._task.deterministic)
        # By place, kept from one survey to the next.
        self._depth: NDArray[Any] = np.zeros(0, np.int64)
        self._tree_actions: NDArray[Any] = np.zeros(0, np.int64)
        self._tree_visits: NDArray[Any] = np.zeros(0)
        self._initial_values: NDArray[Any] = np.zeros(0)

    def refresh_counts(self) -> None:
        """Index the new steps, or all afresh if the variables or the usual moves have changed."""
        memory, usual = self._replay_buffer, np.zeros_like(self._typical_displacements)
        relevant = self.is_proven_relevant | relevance.find_controlled_variables(
            memory, self._width
        )
        points, action = (
            memory.features[-RECENT_STEP_COUNT:],
            memory.transitions["action"][-RECENT_STEP_COUNT:],
        )
        change = (points[:, SUCCESSOR] - points[:, SOURCE]) * relevant
        for number in range(len(usual)):
            moves = change[(action == number) & change.any(axis=1)]
            if len(moves) > MIN_MOVE_FRACTION * np.count_nonzero(action == number):
                usual[number] = np.median(moves, axis=0)
        usual = np.where(
            usual.any(axis=1, keepdims=True), usual, self._typical_displacements * relevant
        )
        if (relevant != self.is_relevant).any() or (usual != self._typical_displacements).any():
            self.is_relevant, self._typical_displacements = relevant, usual
            self._rebuild_counts()
        update_counts(self.counts, memory)
        is_kept = self._find_consistent_transitions()
        if len(memory.transitions) > MAX_FILL_FRACTION * len(memory.transition_storage):
            is_kept &= self._select_recent_transitions()
        if not is_kept.all():
            self._inherited_step_count = int(is_kept[: self._inherited_step_count].sum())
            memory.filter_transitions(is_kept)
            self._rebuild_counts()

    def fit_values(self) -> AggregatedMdp:
        """Plan on the fringe, halving its unstable cells until none is left."""
        self.refresh_counts()
        memory, chart, task = self._replay_buffer, self.counts, self._task
        places, steps = chart.projected_states[: self.projected_state_count], memory.transitions
        pair, is_live = chart.state_action_indices[: len(steps)], ~places["is_terminal"]
        # By edge, since most steps in a narrow maze are repeated bumps.
        edges = chart.edges[: chart.counters[0]["edges"]]
        moves = edges[edges["source"] != edges["target"]]
        moves = moves if len(moves) else edges
        usual_reward = min(float(np.median(moves["reward"] / moves["count"])), 0.0)
        horizon = Horizon(self._gamma, task.max_steps, usual_reward, task.has_success)
        firsts = pair[steps["first"]][-RECENT_STEP_COUNT:] // len(task.actions)
        starts = np.bincount(firsts, minlength=len(places)) / len(firsts)
        self.features = memory.feature_storage.reshape(-1, len(self._low))[places["end"]]
        self._depth, self._initial_values, self._tree_visits, self._tree_actions = (
            np.pad(column, (0, len(places) - len(column)))
            for column in (self._depth, self._initial_values, self._tree_visits, self._tree_actions)
        )
        pace = relevance.compute_change_rates(memory) + 1e-9
        spot = self.features.astype(np.int64) @ (chart.weights * (pace > MAX_INVENTORY_CHANGE_RATE))
        self.model = build_smoothed_model(chart, spot, usual_reward, task.deterministic)
        offsets, bits = (
            (self.features - self._low).astype(np.int64),
            count_key_bits(task) * self.is_relevant,
        )
        halving = KdPartition(offsets, bits, pace, is_live, self._depth)
        while True:
            fringe = AggregatedMdp(
                halving.cell, is_live, self.model, starts, horizon, self._initial_values
            )
            self._initial_values = fringe.value[fringe.cell] - horizon.nonterminating_value
            instability = fringe.compute_instability(self._tree_visits)
            instability *= max(1, SHORT_EPISODE_STEPS / max(fringe.episode_length, 1))
            halving.bisect_cells(instability > INSTABILITY_THRESHOLD)
            if (
                instability.max() < 8 * INSTABILITY_THRESHOLD
            ):  # The last few halvings can wait for the next.
                break
        self.aggregated_mdp, self.peak_cell_count = (
            fringe,
            max(self.peak_cell_count, len(fringe.value)),
        )
        self.cell_centers = np.floor(fringe.average_by_cell(self.features) + 1e-6).astype(
            np.float32
        )
        if not self.is_relevant.all():
            ahead = (fringe.value[fringe.cell] * is_live)[chart.next_states[: len(steps)]]
            shares = (memory.features[:, SOURCE] - self._low) / self._width
            strength = relevance.compute_e_values(
                pair, steps["reward"] + self._gamma * ahead, shares
            )
            strength[self.is_relevant] = 0
            if strength.max() > relevance.E_VALUE_THRESHOLD:
                self.is_proven_relevant[strength.argmax()] = True
                return self.fit_values()
        return fringe

    def find_uncertain_actions(self) -> NDArray[np.intp]:
        """By place, a step that the best route or the last tree takes on trust, or -1."""
        fringe, places = self.aggregated_mdp, np.arange(len(self.features))
        best = fringe.greedy_actions[fringe.cell]
        visits = (fringe.visits * fringe.can_reach_reward)[fringe.cell] * fringe.state_weights
        target_actions = np.full(len(places), -1)
        for action, often in ((self._tree_actions, self._tree_visits), (best, visits)):
            is_uncertain = (
                often * self.model.blocked_probability[places, action] > UNCERTAINTY_THRESHOLD
            )
            target_actions[is_uncertain] = action[is_uncertain]
        return target_actions

    def find_risky_actions(self) -> NDArray[np.intp]:
        """By place, anything that could lead the last tree astray, however seldom; or -1.

        It may be stuck for good where it strays to, so even one episode in 1,000 matters.
        """
        risk = self.model.leak_probability.copy()
        taken = np.arange(len(risk)), self._tree_actions
        risk[taken] += self.model.blocked_probability[taken]
        risk *= self._tree_visits[:, None]
        return np.where(risk.max(axis=1) > RISK_THRESHOLD, risk.argmax(axis=1), -1)

    def find_stochastic_actions(self) -> NDArray[np.intp]:
        """By place, an action that is no move, and has worked only at times; or -1.

        Trying it in more episodes shows whether an ignored variable is the cause.
        """
        chart, target_actions = self.counts, np.full(len(self.features), -1)
        edges = chart.edges[: chart.counters[0]["edges"]]
        tries = chart.visit_counts[edges["source"], edges["action"]]
        is_rare = (edges["count"] < np.minimum(tries, MIN_OUTCOME_COUNT)) & (
            edges["source"] != edges["target"]
        )
        edges = edges[
            is_rare
            & (chart.typical_key_changes[edges["action"]] == 0)
            & (not self.is_relevant.all())
        ]
        target_actions[edges["source"]] = edges["action"]
        return target_actions

    def match_last_inventory(self) -> NDArray[np.bool_]:
        """By place, whether what is carried there is as in the last step."""
        is_carried = self.is_relevant & (
            relevance.compute_change_rates(self._replay_buffer) <= MAX_INVENTORY_CHANGE_RATE
        )
        return (self.features == self._replay_buffer.features[-1, SUCCESSOR])[:, is_carried].all(
            axis=1
        )

    def set_tree_occupancy(self, actions: NDArray[np.intp], visits: NDArray[np.float64]) -> None:
        """Have the next survey look closely wherever a tree goes. Both are by place."""
        self._tree_visits = np.minimum(visits, 2)
        self._tree_actions = actions

    def make_fringe_event(self) -> FringeEvent:
        """Each cell as the box round its places."""
        fringe, is_live = self.aggregated_mdp, self.aggregated_mdp.state_weights > 0
        low, high = (np.full(self.cell_centers.shape, end, np.float32) for end in (np.inf, -np.inf))
        np.minimum.at(low, fringe.cell[is_live], self.features[is_live])
        np.maximum.at(high, fringe.cell[is_live], self.features[is_live] + 1)
        low[:, ~self.is_relevant] = self._low[~self.is_relevant]
        high[:, ~self.is_relevant] = (self._low + self._width)[~self.is_relevant]
        value = fringe.value.astype(np.float32)
        return FringeEvent(low=low, high=high, value=value, relevant=self.is_relevant)

    def _find_consistent_transitions(self) -> NDArray[np.bool_]:
        """All steps but those inherited ones whose outcome no longer comes."""
        count, old, chart = (
            len(self._replay_buffer.transitions),
            self._inherited_step_count,
            self.counts,
        )
        is_kept = np.ones(count, bool)
        if old in (0, count):
            return is_kept
        pair, places = (
            chart.state_action_indices[:count].astype(np.int64),
            chart.counters[0]["places"],
        )
        link = pair // len(self._typical_displacements) * places + chart.next_states[:count]
        links, link = np.unique(link, return_inverse=True)
        before, since = (np.bincount(p, minlength=pair.max() + 1) for p in (pair[:old], pair[old:]))
        due = np.bincount(link[:old], (since / np.maximum(before, 1))[pair[:old]], len(links))
        due[link[old:]] = 0
        is_kept[:old] = due[link[:old]] < (
            0.99 if self._task.deterministic else MAX_MISSED_RECURRENCES
        )
        return is_kept | self._replay_buffer.transitions["first"] & (np.arange(count) == 0)

    def _select_recent_transitions(self) -> NDArray[np.bool_]:
        """The last few steps of each place and action, and at most two thirds of all."""
        pair = self.counts.state_action_indices[: len(self._replay_buffer.transitions)]
        order = np.argsort(pair, kind="stable")
        newer = np.empty(len(pair), int)
        newer[order] = np.bincount(pair).cumsum()[pair[order]] - np.arange(len(pair)) - 1
        newer[np.flatnonzero(self._replay_buffer.transitions["first"])[-len(pair) // 16 :]] = -1
        is_kept = newer < RETAINED_STEP_COUNT
        is_kept[np.lexsort((-np.arange(len(pair)), newer))[2 * len(pair) // 3 :]] = False
        return is_kept
