"""An index of the memory by place: a setting of the relevant variables that has been met."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from absrl.cat.replay_buffer import SOURCE, SUCCESSOR, ReplayBuffer
from absrl.kernels.jit import inlined, kernel

NO_INDEX = -1
TERMINAL_KEY_OFFSET = (
    0x2545F4914F6CDD1D  # Added to a key where the episode ends, which makes another place.
)
RECENT_START_COUNT = 32
SLIPPED_STEP_WEIGHT = 0.4  # A step that slipped says little of where the action leads.

COUNTERS_DTYPE = np.dtype([(name, np.int64) for name in ("steps", "places", "edges", "episodes")])
PROJECTED_STATE_DTYPE = np.dtype(
    [
        ("key", np.int64),
        ("action_mask", np.int64),
        ("end", np.int64),  # where the memory has it: 2 × row + FROM or TO
        ("edge", np.int32),  # the first of a linked list
        ("is_terminal", np.bool_),
    ],
    align=True,
)
EDGE_DTYPE = np.dtype(
    [
        ("reward", np.float64),  # summed
        ("count", np.float64),
        ("source", np.int32),
        ("target", np.int32),
        ("action", np.int32),
        ("next", np.int32),
    ],
    align=True,
)


class TransitionCounts(NamedTuple):
    """Keys are linear in the variables, so one displacement always changes a key by one amount."""

    counters: NDArray[np.void]  # one TALLY
    weights: NDArray[np.int64]  # [variable]: of the key, and 0 for one that is ignored
    typical_key_changes: NDArray[
        np.int64
    ]  # [action]: the usual change of key; 0 if it seldom moves
    slots: NDArray[np.int32]  # a hash table of places, plus 1
    projected_states: NDArray[np.void]
    edges: NDArray[np.void]
    visit_counts: NDArray[np.float32]  # [place, action]
    weighted_visit_counts: NDArray[np.float32]  # the same, with less for steps that strayed
    state_action_indices: NDArray[np.int32]  # [row of the memory]: place × actions + action
    next_states: NDArray[np.int32]  # [row of the memory]
    recent_starts: NDArray[np.int32]  # the places where the last episodes began


def create_transition_counts(
    replay_buffer: ReplayBuffer,
    relevant: NDArray[np.bool_],
    typical_displacements: NDArray[np.int64],
) -> TransitionCounts:
    """`usual[action, variable]` is each action's usual displacement."""
    capacity, actions = len(replay_buffer.transition_storage), len(typical_displacements)
    weights = np.random.default_rng(0).integers(2**62, size=len(relevant)) * relevant
    chart = TransitionCounts(
        np.zeros(1, COUNTERS_DTYPE),
        weights,
        typical_displacements @ weights,
        np.zeros(1 << (2 * capacity + 2).bit_length(), np.int32),
        np.zeros(2 * capacity + 2, PROJECTED_STATE_DTYPE),
        np.zeros(capacity, EDGE_DTYPE),
        np.zeros((2 * capacity + 2, actions), np.float32),
        np.zeros((2 * capacity + 2, actions), np.float32),
        np.zeros(capacity, np.int32),
        np.zeros(capacity, np.int32),
        np.zeros(RECENT_START_COUNT, np.int32),
    )
    update_counts(chart, replay_buffer)
    return chart


@inlined
def _find_slot(counts: TransitionCounts, key: int) -> int:
    slot = (key >> 24) & (len(counts.slots) - 1)
    while counts.slots[slot] and counts.projected_states[counts.slots[slot] - 1]["key"] != key:
        slot = (slot + 1) & (len(counts.slots) - 1)
    return slot


@inlined
def predict_next_state(counts: TransitionCounts, projected_state: int, action: int) -> int:
    """The place to which the action's usual displacement would lead, if it has been met."""
    key = counts.projected_states[projected_state]["key"] + counts.typical_key_changes[action]
    found = counts.slots[_find_slot(counts, key)]
    return (found if found else counts.slots[_find_slot(counts, key + TERMINAL_KEY_OFFSET)]) - 1


@inlined
def index_projected_state(
    counts: TransitionCounts, replay_buffer: ReplayBuffer, row: int, end: int
) -> int:
    """The place at one end of a remembered step. It is added if it is new."""
    is_terminal = end == SUCCESSOR and replay_buffer.transition_storage[row]["terminal"]
    key, counters = TERMINAL_KEY_OFFSET if is_terminal else 0, counts.counters[0]
    for variable in range(len(counts.weights)):
        key += counts.weights[variable] * int(replay_buffer.feature_storage[row, end, variable])
    slot = _find_slot(counts, key)
    if counts.slots[slot] == 0:
        place = counts.projected_states[counters["places"]]
        place["key"], place["edge"], place["is_terminal"] = key, NO_INDEX, is_terminal
        counters["places"] += 1
        counts.slots[slot] = counters["places"]
    place = counts.projected_states[counts.slots[slot] - 1]
    place["action_mask"] = (
        0 if is_terminal else replay_buffer.transition_storage[row]["action_mask"][end]
    )
    if row < replay_buffer.size[0]:
        place["end"] = 2 * row + end
    return counts.slots[slot] - 1


@kernel
def update_counts(counts: TransitionCounts, replay_buffer: ReplayBuffer) -> None:
    """Enter the steps that have been remembered since the last call."""
    counters, places = counts.counters[0], counts.projected_states
    for row in range(counters["steps"], replay_buffer.size[0]):
        step = replay_buffer.transition_storage[row]
        source, target = (
            index_projected_state(counts, replay_buffer, row, SOURCE),
            index_projected_state(counts, replay_buffer, row, SUCCESSOR),
        )
        action = step["action"]
        counts.state_action_indices[row], counts.next_states[row] = (
            source * len(counts.typical_key_changes) + action,
            target,
        )
        if step["first"]:
            counts.recent_starts[counters["episodes"] % RECENT_START_COUNT] = source
            counters["episodes"] += 1
        has_strayed = target != source and target != predict_next_state(counts, source, action)
        counts.visit_counts[source, action] += 1
        counts.weighted_visit_counts[source, action] += (
            SLIPPED_STEP_WEIGHT if has_strayed and counts.typical_key_changes[action] else 1
        )
        at = places[source]["edge"]
        while at != NO_INDEX:
            if counts.edges[at]["target"] == target and counts.edges[at]["action"] == action:
                break
            at = counts.edges[at]["next"]
        if at == NO_INDEX:
            at, counters["edges"] = counters["edges"], counters["edges"] + 1
            edge = counts.edges[at]
            edge["source"], edge["target"], edge["action"] = source, target, action
            edge["next"], places[source]["edge"] = places[source]["edge"], at
        counts.edges[at]["count"] += 1
        counts.edges[at]["reward"] += step["reward"]
    counters["steps"] = replay_buffer.size[0]
