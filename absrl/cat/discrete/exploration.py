"""Exploring: go where a step is likeliest, for the walk that it takes, to find something new."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from absrl.cat.discrete.transition_counts import (
    NO_INDEX,
    RECENT_START_COUNT,
    SLIPPED_STEP_WEIGHT,
    TransitionCounts,
    index_projected_state,
    predict_next_state,
    update_counts,
)
from absrl.cat.replay_buffer import (
    SOURCE,
    ReplayBuffer,
    get_action_bit,
    has_capacity,
    step_and_store,
    store_observation,
)
from absrl.kernels.jit import inlined, kernel
from absrl.kernels.stepping import Env, episode_steps, give_up, has_room, start_if_needed

# An action's staleness at a place is its tries there, plus these. Each unit makes it ODDS times
# less likely to show anything new.
NOVELTY_DECAY = 4.0
PREDICTED_PSEUDO_COUNT = 3.0  # its usual displacement would lead to a place already met
KNOWN_PSEUDO_COUNT = 10.0  # it has been tried, and steps are deterministic
TARGET_PSEUDO_COUNT = -1.0
ANY_ACTION = -2
# Costs of a walk, in steps.
RESET_COST = 10.0
PREDICTED_STEP_COST = 1.5
SLIP_COST = 4.0
TERMINATION_COST = 20.0
MAX_DETOUR_COST = 4.0
SEARCHED_STATES_PER_STEP = (
    15  # After a wide search, its answer stands for a step for each so many places.
)

EXPLORER_DTYPE = np.dtype(
    [
        ("freshest", np.float64),  # no action anywhere is less stale; URGENT on errands
        ("good_enough", np.float64),  # a staleness that needs no wide search, until step `until`
        ("until", np.int64),
        ("search", np.int64),
        ("route", np.int64),
        ("action", np.int64),
        ("is_deterministic", np.bool_),
    ],
    align=True,
)
SEARCH_NODE_DTYPE = np.dtype(
    [
        ("cost", np.float64),
        ("staleness", np.float64),  # a lower bound, from when it was last worked out
        ("to_go", np.float64),
        ("search", np.int64),  # the last search that came here, from `back` by action `by`
        ("route", np.int64),  # the last route that leads on from here, by action `way`
        ("back", np.int32),
        ("by", np.int32),
        ("way", np.int32),
        ("errand", np.int32),  # 1 + an action to try here before all else, or 1 + ANY_ACTION
    ],
    align=True,
)


class ExplorerState(NamedTuple):
    state: NDArray[np.void]  # one SEARCHER
    nodes: NDArray[np.void]  # [place]
    heap: NDArray[np.int32]
    costs: NDArray[np.float64]


def create_explorer(counts: TransitionCounts, is_deterministic: bool) -> ExplorerState:
    state, size = np.zeros(1, EXPLORER_DTYPE), len(counts.projected_states)
    state["is_deterministic"], state["route"] = is_deterministic, 1
    return ExplorerState(
        state, np.zeros(size, SEARCH_NODE_DTYPE), np.zeros(size, np.int32), np.zeros(size)
    )


def set_target_actions(explorer: ExplorerState, target_actions: NDArray[np.integer] | None) -> None:
    """Have `explore` try only these actions, by place, and then return; -1 is for none."""
    explorer.state["route"] += 1
    explorer.state["until"] = 0
    explorer.state["freshest"] = 0.0 if target_actions is None else TARGET_PSEUDO_COUNT
    if target_actions is not None:
        marks = explorer.nodes[: len(target_actions)]
        marks["errand"], marks["staleness"][target_actions != -1] = (
            target_actions + 1,
            TARGET_PSEUDO_COUNT,
        )


@kernel
def run_exploration(
    env: Env,
    rng: np.random.Generator,
    replay_buffer: ReplayBuffer,
    counts: TransitionCounts,
    explorer: ExplorerState,
) -> None:
    state, actions = explorer.state[0], len(counts.typical_key_changes)
    while has_room(env) and has_capacity(replay_buffer):
        if start_if_needed(env, rng):
            state["action"] = int(rng.random() * actions)
        store_observation(env, replay_buffer, SOURCE, actions)
        here = index_projected_state(counts, replay_buffer, replay_buffer.size[0], SOURCE)
        mark = explorer.nodes[here]
        # Going straight on among equals covers ground fastest.
        action = _select_least_visited_action(counts, explorer, here, state["action"])
        if mark["staleness"] > _get_pseudo_count_threshold(counts, explorer) + 0.45:
            is_lost = mark["route"] != state["route"]
            origin = _plan_path(counts, explorer, here, episode_steps(env) > 0) if is_lost else here
            if origin == NO_INDEX and state["freshest"] == TARGET_PSEUDO_COUNT:
                return
            if origin != here and episode_steps(env) > 0:
                give_up(env)
                continue
            if mark["route"] == state["route"]:
                action = mark["way"]
        tests = counts.weighted_visit_counts[here, action]
        step_and_store(env, rng, replay_buffer, action, actions)
        update_counts(counts, replay_buffer)
        state["action"] = action
        is_tested = (
            counts.weighted_visit_counts[here, action] > tests + 2 * SLIPPED_STEP_WEIGHT
            or rng.random() < SLIPPED_STEP_WEIGHT
        )
        if mark["errand"] == ANY_ACTION + 1 or (mark["errand"] == action + 1 and is_tested):
            mark["errand"] = 0
        # A route is good once: a way that is barred, or leads in a circle, is planned afresh.
        if counts.next_states[replay_buffer.size[0] - 1] != here or rng.random() < 0.5:
            mark["route"] = 0


@inlined
def _get_pseudo_count_threshold(counts: TransitionCounts, explorer: ExplorerState) -> float:
    state = explorer.state[0]
    return (
        state["good_enough"] if counts.counters[0]["steps"] < state["until"] else state["freshest"]
    )


@inlined
def _select_least_visited_action(
    counts: TransitionCounts, explorer: ExplorerState, projected_state: int, first: int
) -> int:
    """The least stale action on offer, looking from `first` on. The place is marked with it."""
    state, mark, actions = (
        explorer.state[0],
        explorer.nodes[projected_state],
        len(counts.typical_key_changes),
    )
    least, chosen = np.inf, first
    for turn in range(actions):
        action = (first + turn) % actions
        if counts.projected_states[projected_state]["action_mask"] & get_action_bit(action):
            staleness = float(counts.weighted_visit_counts[projected_state, action])
            if (
                counts.typical_key_changes[action]
                and predict_next_state(counts, projected_state, action) != NO_INDEX
            ):
                staleness += PREDICTED_PSEUDO_COUNT
            if state["is_deterministic"] and counts.visit_counts[projected_state, action]:
                staleness += KNOWN_PSEUDO_COUNT
            if mark["errand"] == action + 1 or mark["errand"] == ANY_ACTION + 1:
                staleness = TARGET_PSEUDO_COUNT
            if staleness < least:
                least, chosen = staleness, action
    mark["staleness"] = least
    state["freshest"] = min(state["freshest"], max(least, 0.0))
    return chosen


@kernel
def _plan_path(
    counts: TransitionCounts, explorer: ExplorerState, here: int, may_reset: bool
) -> int:
    """Dijkstra's search for the least (walk + 2) × ODDS ** staleness, over the steps remembered.

    It marks the route and returns its first place: `here`, or where an episode may begin.
    """
    state, marks, size = explorer.state[0], explorer.nodes, 0
    state["search"] += 1
    size = _push_if_cheaper(explorer, size, here, 0.0, NO_INDEX, 0)
    starts = min(counts.counters[0]["episodes"], RECENT_START_COUNT) if may_reset else 0
    for start in counts.recent_starts[:starts]:
        alike = 0
        for other in counts.recent_starts[:starts]:
            alike += other == start
        size = _push_if_cheaper(
            explorer, size, int(start), RESET_COST * starts / alike, NO_INDEX, 0
        )
    best, goal, freshest, floor = (
        np.inf,
        NO_INDEX,
        np.inf,
        NOVELTY_DECAY ** _get_pseudo_count_threshold(counts, explorer),
    )
    searched = 0
    rejoin, least_to_go = NO_INDEX, np.inf
    stalest = (
        0.0 if state["freshest"] == TARGET_PSEUDO_COUNT else np.inf
    )  # What a farther goal must beat.
    while size:
        place, cost, size = int(explorer.heap[0]), explorer.costs[0], size - 1
        _pop_heap(explorer, size)
        mark = marks[place]
        if (cost + 2) * floor >= best or (cost > MAX_DETOUR_COST and rejoin != NO_INDEX):
            size = 1
            break
        if cost > mark["cost"]:
            continue
        if (
            cost <= MAX_DETOUR_COST
            and mark["route"] == state["route"]
            and cost + mark["to_go"] < least_to_go
        ):
            rejoin, least_to_go = place, cost + mark["to_go"]
        searched += 1
        if mark["staleness"] < stalest and (cost + 2) * NOVELTY_DECAY ** mark["staleness"] < best:
            _select_least_visited_action(counts, explorer, place, 0)
            effort = (cost + 2) * NOVELTY_DECAY ** mark["staleness"]
            if effort < best and mark["staleness"] < stalest:
                best, goal, stalest = effort, place, mark["staleness"]
        freshest = min(freshest, mark["staleness"])
        size = _expand_node(counts, explorer, size, place, cost)
    if size == 0 and state["freshest"] != TARGET_PSEUDO_COUNT and freshest < np.inf:
        state["freshest"] = freshest
    if (
        searched > 4 * SEARCHED_STATES_PER_STEP
        and state["freshest"] != TARGET_PSEUDO_COUNT
        and goal != NO_INDEX
    ):
        state["good_enough"] = stalest
        state["until"] = counts.counters[0]["steps"] + searched // SEARCHED_STATES_PER_STEP
    if rejoin != NO_INDEX and best > (MAX_DETOUR_COST + 2) * floor:
        goal = rejoin  # After a slip, the way back to the route is found far sooner.
    else:
        state["route"], least_to_go = state["route"] + 1, marks[goal]["cost"]
    while goal != NO_INDEX and marks[goal]["back"] != NO_INDEX:
        before = marks[marks[goal]["back"]]
        before["route"], before["way"] = state["route"], marks[goal]["by"]
        before["to_go"], goal = least_to_go - before["cost"], marks[goal]["back"]
    return goal


@inlined
def _expand_node(
    counts: TransitionCounts, explorer: ExplorerState, size: int, projected_state: int, cost: float
) -> int:
    offered, risky, at = (
        counts.projected_states[projected_state]["action_mask"],
        0,
        counts.projected_states[projected_state]["edge"],
    )
    while at != NO_INDEX:
        if counts.projected_states[counts.edges[at]["target"]]["is_terminal"]:
            risky |= get_action_bit(counts.edges[at]["action"])
        at = counts.edges[at]["next"]
    at = counts.projected_states[projected_state]["edge"]
    while at != NO_INDEX:
        edge = counts.edges[at]
        action, target, at = int(edge["action"]), int(edge["target"]), edge["next"]
        if offered & get_action_bit(action) and target != projected_state:
            walk = counts.visit_counts[projected_state, action] / edge[
                "count"
            ] + TERMINATION_COST * (risky & get_action_bit(action) != 0)
            moved_by = (
                counts.projected_states[target]["key"]
                - counts.projected_states[projected_state]["key"]
            )
            if (
                moved_by != counts.typical_key_changes[action]
                and not explorer.state[0]["is_deterministic"]
            ):
                walk += SLIP_COST / edge["count"]
            size = _push_if_cheaper(explorer, size, target, cost + walk, projected_state, action)
    for action in range(len(counts.typical_key_changes)):
        is_known = (
            counts.visit_counts[projected_state, action] and explorer.state[0]["is_deterministic"]
        )
        if (
            offered & get_action_bit(action)
            and counts.weighted_visit_counts[projected_state, action] < 1
            and not is_known
        ):
            target = int(predict_next_state(counts, projected_state, action))
            if target != NO_INDEX:
                size = _push_if_cheaper(
                    explorer, size, target, cost + PREDICTED_STEP_COST, projected_state, action
                )
    return size


@inlined
def _push_if_cheaper(
    explorer: ExplorerState, size: int, projected_state: int, cost: float, back: int, by: int
) -> int:
    """Push a place on the heap if this is the cheapest way to it so far. Returns the size."""
    mark, number = explorer.nodes[projected_state], explorer.state[0]["search"]
    if (mark["search"] == number and mark["cost"] <= cost) or size == len(explorer.heap):
        return size
    mark["search"], mark["cost"], mark["back"], mark["by"] = number, cost, back, by
    at = size
    while at and explorer.costs[(at - 1) // 2] > cost:
        parent = (at - 1) // 2
        explorer.heap[at], explorer.costs[at], at = (
            explorer.heap[parent],
            explorer.costs[parent],
            parent,
        )
    explorer.heap[at], explorer.costs[at] = projected_state, cost
    return size + 1


@inlined
def _pop_heap(explorer: ExplorerState, size: int) -> None:
    """Fill the top of the heap, which now has `size` entries, with the one past its end."""
    heap, costs, at = explorer.heap, explorer.costs, 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += child + 1 < size and costs[child + 1] < costs[child]
        if costs[child] >= costs[size]:
            break
        heap[at], costs[at], at = heap[child], costs[child], child
    heap[at], costs[at] = heap[size], costs[size]
