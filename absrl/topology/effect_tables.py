"""The tables and kernel functions of the factored transition model.

The variables of a state are split in two. Those that change often, such as row and column, form
the *projected state*. The others, such as flags, are packed into the bits of one integer, the
*subspace*. A *node* is a pair of the two: a state that is either visited or only predicted.

An *effect* is a transition that was observed from a projected state. It is predicted to occur
there in every subspace, with these exceptions:

- An effect that changes a variable requires the value that the variable had when it was observed.
- A success requires the same rewarded variables, and is uncertain if other variables differ.
- If an effect fails to occur, the variables that differ there become its *candidate preconditions*.
  It is then impossible where they all differ, and uncertain where only some do. Each further test
  removes candidates.

A *subgoal effect* changes the subspace or ends in success. If one occurs on entering a projected
state from one neighbor, it is predicted to occur on entering from the others too.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from absrl.core.updates import move_toward_target, update_majority_vote
from absrl.kernels.collections.hash_index import HashIndex, get_or_insert
from absrl.kernels.jit import inlined
from absrl.worlds.base import SUCCESS, TERMINATED

# Predictions of whether an effect occurs at a node, in order of increasing confidence.
IMPOSSIBLE, UNCERTAIN, PREDICTED, OBSERVED = range(4)
# The status of an effect: observed in this run, loaded from a checkpoint, or loaded and refuted.
CONFIRMED, INHERITED, REMOVED = range(3)

MAX_ATTEMPT_COUNT = 255  # Counts saturate here. An invalid action has this count.
MAX_TRACKED_EFFECTS = 32  # The effects of one projected state whose absence can be detected.
MAX_SUBSPACE_CHANGES = 64
# A node's key is its subspace, followed by its projected state in the low bits.
SUBSPACE_SHIFT = 32
PROJECTED_STATE_MASK = 0xFFFFFFFF

# The effects of a projected state form a linked list of row numbers. Row 0 is unused, so that 0
# ends a list. The masks select bits of a subspace.
EFFECT_DTYPE = np.dtype(
    [
        ("next_effect", np.int32),
        ("destination", np.int32),  # A projected state.
        ("reward", np.float32),
        ("origin_subspace", np.int32),  # The subspace in which it was first observed.
        ("flip_mask", np.int32),  # The bits that it changes.
        ("constant_mask", np.int32),  # The variables that were equal in all its observations.
        ("precondition_mask", np.int32),  # The variables that must be as in `origin_subspace`.
        ("candidate_mask", np.int32),  # The candidate preconditions.
        ("action", np.int16),  # The action that causes it most often.
        ("outcome", np.uint8),
        ("status", np.uint8),
    ],
    align=True,
)
PROJECTED_STATE_DTYPE = np.dtype(
    [
        ("first_effect", np.int32),
        ("entry_effect", np.int32),  # A subgoal effect that occurs on entering it, or 0.
        ("representative_state", np.int32),  # A visited state with this projection.
        ("retry_subspace", np.int32),  # The subspace of the explorer's last retry plus one, or 0.
        ("degree_difference", np.int16),  # Incoming minus outgoing effects, except subgoals.
        ("has_changed", np.bool_),  # Whether its effects changed since `pop_changed_states`.
    ],
    align=True,
)
STATISTICS_DTYPE = np.dtype(
    [
        ("effect_count", np.int64),
        ("subspace_change_count", np.int64),
        ("changed_mask", np.int64),  # The variables that some effect changes.
        ("rewarded_mask", np.int64),  # The variables that an effect with a positive reward changes.
        ("step_reward", np.float64),  # The most common reward, by majority vote.
        ("vote_margin", np.int64),
        ("model_version", np.int64),  # Increases whenever the predicted graph changes.
        ("refutation_count", np.int64),
        ("has_world_changed", np.bool_),  # Whether an inherited effect has been refuted.
    ],
    align=True,
)


class EffectTables(NamedTuple):
    """The arrays of the factored model. `FactoredModel` allocates and grows them."""

    hash_weights: NDArray[np.int64]  # [variable]; 0 for a subspace variable
    subspace_masks: NDArray[np.int64]  # [variable]: its bits in a subspace; 0 for a projected one
    variable_lows: NDArray[np.int64]  # [variable]
    state_nodes: NDArray[np.int32]  # [state]: its node plus one, or 0
    node_index: HashIndex
    node_attempt_counts: NDArray[np.uint8]  # [node, action]
    observed_effect_bits: NDArray[np.uint32]  # [node]: a bit for each position in the effect list
    is_visited: NDArray[np.bool_]  # [node]
    is_start: NDArray[np.bool_]  # [node]
    projected_state_index: HashIndex
    projected_states: NDArray[np.void]  # PROJECTED_STATE_DTYPE records.
    projected_attempt_counts: NDArray[np.uint8]  # [projected state, action]
    action_masks: NDArray[np.bool_]  # [projected state, action], at its last newly visited node
    effects: NDArray[np.void]  # EFFECT_DTYPE records.
    effect_counts: NDArray[np.uint8]  # [effect, action]
    subspace_changes: NDArray[np.int32]  # One effect row for each distinct change of subspace.
    statistics: NDArray[np.void]  # One STATISTICS_DTYPE record.
    attempts_to_refute: int  # 1 in a deterministic world.


@inlined
def unpack_node(tables: EffectTables, node: int) -> tuple[int, int]:
    """Return the projected state and the subspace of `node`."""
    key = int(tables.node_index.keys[node])
    return key & PROJECTED_STATE_MASK, key >> SUBSPACE_SHIFT


@inlined
def find_successor(tables: EffectTables, effect: np.void, subspace: int) -> int:
    """Return the node that `effect` leads to from `subspace`, inserting it if it is new."""
    next_subspace = subspace ^ int(effect["flip_mask"])
    key = next_subspace << SUBSPACE_SHIFT | int(effect["destination"])
    return get_or_insert(tables.node_index, key)


@inlined
def find_node(tables: EffectTables, state: int, features: NDArray[Any]) -> int:
    """Return the node of the visited `state`, inserting it if it is new.

    `features` are the state's variables, and are read only the first time.
    """
    if tables.state_nodes[state] == 0:
        key, subspace = np.int64(0), 0
        for variable in range(len(features)):
            mask = tables.subspace_masks[variable]
            lowest_bit = mask & -mask
            key = np.add(key, np.multiply(features[variable], tables.hash_weights[variable]))
            subspace |= (features[variable] - tables.variable_lows[variable]) * lowest_bit & mask
        previous_count = tables.projected_state_index.size[0]
        projected_state = get_or_insert(tables.projected_state_index, int(key))
        if projected_state == previous_count:
            tables.projected_states[projected_state]["representative_state"] = state
            tables.statistics[0]["model_version"] += 1
        node_key = int(subspace) << SUBSPACE_SHIFT | projected_state
        tables.state_nodes[state] = get_or_insert(tables.node_index, node_key) + 1
    return int(tables.state_nodes[state]) - 1


@inlined
def predict_at_node(tables: EffectTables, node: int, row: int, position: int) -> tuple[int, int]:
    """Predict whether the effect in `row`, at `position` in its list, occurs at `node`.

    Returns:
        The prediction, and the row of the effect that occurs. That is `row`, unless the entry
        effect of the destination replaces it.
    """
    effect, (projected_state, subspace) = tables.effects[row], unpack_node(tables, node)
    if effect["status"] == REMOVED:
        return IMPOSSIBLE, row
    if position < MAX_TRACKED_EFFECTS:
        if tables.observed_effect_bits[node] >> position & 1:
            return OBSERVED, row
        if tables.node_attempt_counts[node, effect["action"]] >= tables.attempts_to_refute:
            return IMPOSSIBLE, row
    entry_row = tables.projected_states[effect["destination"]]["entry_effect"]
    if entry_row and effect["destination"] != projected_state and not is_subgoal_effect(effect):
        prediction = predict_in_subspace(tables, tables.effects[entry_row], subspace)
        if prediction == PREDICTED and predict_in_subspace(tables, effect, subspace) == PREDICTED:
            return PREDICTED, entry_row
    return predict_in_subspace(tables, effect, subspace), row


@inlined
def is_subgoal_effect(effect: np.void) -> bool:
    """Return whether `effect` changes the subspace or ends the episode in success."""
    return effect["flip_mask"] != 0 or effect["outcome"] & SUCCESS != 0


@inlined
def predict_in_subspace(tables: EffectTables, effect: np.void, subspace: int) -> int:
    """Return IMPOSSIBLE, UNCERTAIN or PREDICTED, from the preconditions of `effect` alone."""
    difference, statistics = subspace ^ effect["origin_subspace"], tables.statistics[0]
    if difference & effect["precondition_mask"] or effect["status"] == REMOVED:
        return IMPOSSIBLE
    candidates = effect["candidate_mask"]
    if difference & candidates:
        all_differ = _expand_to_variables(tables, difference) & candidates == candidates
        return IMPOSSIBLE if all_differ else UNCERTAIN
    if effect["outcome"] & SUCCESS:
        if difference & effect["constant_mask"] & statistics["rewarded_mask"]:
            return IMPOSSIBLE
        may_be_outdated = effect["status"] == INHERITED and statistics["has_world_changed"]
        if difference & effect["constant_mask"] or may_be_outdated:
            return UNCERTAIN
    return PREDICTED


@inlined
def is_possible(tables: EffectTables, effect: np.void, subspace: int) -> bool:
    """Return whether the preconditions of `effect` do not rule it out in `subspace`."""
    return predict_in_subspace(tables, effect, subspace) != IMPOSSIBLE


@inlined
def record_node_visit(
    tables: EffectTables, node: int, action_mask: NDArray[np.bool_], is_start: bool
) -> None:
    """Mark `node` as visited. On its first visit, refute the effects of its invalid actions."""
    tables.is_start[node] |= is_start
    if not tables.is_visited[node]:
        tables.is_visited[node] = True
        projected_state = unpack_node(tables, node)[0]
        for action in range(len(action_mask)):
            tables.action_masks[projected_state, action] = action_mask[action]
            if not action_mask[action]:
                tables.node_attempt_counts[node, action] = tables.attempts_to_refute - 1
                _count_attempt(tables, node, action)
                tables.node_attempt_counts[node, action] = MAX_ATTEMPT_COUNT


@inlined
def update_effects(tables: EffectTables, node: int, next_node: int, step: np.void) -> None:
    """Learn from the STEP record `step`, and revise any prediction that it contradicts."""
    (projected_state, subspace), action = unpack_node(tables, node), step["action"]
    row, position = _find_or_add_effect(tables, node, next_node, step)
    effect = tables.effects[row]
    tables.statistics[0]["model_version"] += not is_possible(tables, effect, subspace)
    effect["status"] = CONFIRMED
    effect["constant_mask"] &= ~_expand_to_variables(tables, subspace ^ effect["origin_subspace"])
    effect["candidate_mask"] &= effect["constant_mask"]
    effect["precondition_mask"] &= effect["constant_mask"]
    if position < MAX_TRACKED_EFFECTS:
        tables.observed_effect_bits[node] |= 1 << position
    if tables.projected_attempt_counts[projected_state, action] < MAX_ATTEMPT_COUNT:
        tables.projected_attempt_counts[projected_state, action] += 1
        tables.effect_counts[row, action] += 1
        effect["reward"] = move_toward_target(
            effect["reward"], step["reward"], 1 / tables.effect_counts[row, action]
        )
    _update_effect_actions(tables, projected_state)

    destination = tables.projected_states[effect["destination"]]
    has_moved = effect["destination"] != projected_state
    if has_moved and is_subgoal_effect(effect):
        destination["entry_effect"] = row
    elif has_moved and destination["entry_effect"]:
        entry_effect = tables.effects[destination["entry_effect"]]
        if is_possible(tables, entry_effect, subspace) and not _refute_effect(
            tables, entry_effect, subspace
        ):
            destination["entry_effect"] = 0  # It depends on the neighbor, not on the subspace.
    _count_attempt(tables, node, action)


@inlined
def _find_or_add_effect(
    tables: EffectTables, node: int, next_node: int, step: np.void
) -> tuple[int, int]:
    """Return the row of the effect of `step` and its position in its list, adding it if new."""
    projected_state, subspace = unpack_node(tables, node)
    destination, next_subspace = unpack_node(tables, next_node)
    flip_mask, outcome = subspace ^ next_subspace, step["outcome"] & (TERMINATED | SUCCESS)
    is_deterministic, statistics = tables.attempts_to_refute == 1, tables.statistics[0]
    precondition_mask, candidate_mask = _expand_to_variables(tables, flip_mask), 0

    row, last_row, position = tables.projected_states[projected_state]["first_effect"], 0, 0
    while row:
        known = tables.effects[row]
        difference = subspace ^ known["origin_subspace"]
        is_same = known["destination"] == destination and known["outcome"] == outcome
        is_same &= known["flip_mask"] == flip_mask and difference & precondition_mask == 0
        if is_same and (known["reward"] == step["reward"] or not is_deterministic):
            return row, position
        # The same action had another effect, so the variables that differ may be the cause.
        if (
            is_deterministic
            and tables.effect_counts[row, step["action"]]
            and known["status"] == CONFIRMED
            and not is_subgoal_effect(known)
        ):
            candidate_mask |= _expand_to_variables(tables, difference) & known["constant_mask"]
        row, last_row, position = known["next_effect"], row, position + 1

    statistics["effect_count"] += 1
    row = statistics["effect_count"]
    if last_row:
        tables.effects[last_row]["next_effect"] = row
    else:
        tables.projected_states[projected_state]["first_effect"] = row
    effect = tables.effects[row]
    effect["destination"], effect["outcome"] = destination, outcome
    effect["action"], effect["reward"] = step["action"], step["reward"]
    effect["origin_subspace"], effect["flip_mask"] = subspace, flip_mask
    effect["constant_mask"], effect["precondition_mask"] = -1, precondition_mask

    if destination != projected_state and not is_subgoal_effect(effect):
        effect["candidate_mask"] = candidate_mask
        statistics["step_reward"], statistics["vote_margin"] = update_majority_vote(
            statistics["step_reward"], statistics["vote_margin"], step["reward"]
        )
        statistics["model_version"] += is_deterministic
        tables.projected_states[destination]["degree_difference"] += 1
        tables.projected_states[projected_state]["degree_difference"] -= outcome == 0
    elif is_subgoal_effect(effect):
        entry_row = tables.projected_states[destination]["entry_effect"]
        if not entry_row or not is_possible(tables, tables.effects[entry_row], subspace):
            statistics["model_version"] += 1
            tables.projected_states[destination]["has_changed"] = True
    if flip_mask and not outcome:
        _record_subspace_change(tables, row)
    return row, position


@inlined
def _record_subspace_change(tables: EffectTables, row: int) -> None:
    """Add the effect in `row` to `subspace_changes`, unless an equivalent change is listed."""
    effect, statistics = tables.effects[row], tables.statistics[0]
    variable_mask, change_count = effect["precondition_mask"], statistics["subspace_change_count"]
    statistics["changed_mask"] |= variable_mask
    statistics["rewarded_mask"] |= variable_mask if effect["reward"] > 0 else 0
    for known_row in tables.subspace_changes[:change_count]:
        known = tables.effects[known_row]
        difference = known["origin_subspace"] ^ effect["origin_subspace"]
        if known["flip_mask"] == effect["flip_mask"] and difference & variable_mask == 0:
            return
    if change_count < len(tables.subspace_changes):
        tables.subspace_changes[change_count] = row
        statistics["subspace_change_count"] += 1


@inlined
def _update_effect_actions(tables: EffectTables, projected_state: int) -> None:
    """Set the action of each effect of `projected_state` to the one most likely to cause it."""
    row = tables.projected_states[projected_state]["first_effect"]
    while row:
        max_frequency = 0.0
        for action in range(tables.effect_counts.shape[1]):
            attempt_count = tables.projected_attempt_counts[projected_state, action]
            frequency = tables.effect_counts[row, action] / (attempt_count + 1.0)
            if frequency > max_frequency:
                max_frequency, tables.effects[row]["action"] = frequency, action
        row = tables.effects[row]["next_effect"]


@inlined
def _count_attempt(tables: EffectTables, node: int, action: int) -> None:
    """Count an attempt of `action` at `node`. At `attempts_to_refute`, refute missing effects."""
    if tables.node_attempt_counts[node, action] < MAX_ATTEMPT_COUNT:
        tables.node_attempt_counts[node, action] += 1
    if tables.node_attempt_counts[node, action] != tables.attempts_to_refute:
        return
    projected_state, subspace = unpack_node(tables, node)
    origin = tables.projected_states[projected_state]
    row, position = origin["first_effect"], 0
    while row and position < MAX_TRACKED_EFFECTS:
        effect = tables.effects[row]
        is_observed = tables.observed_effect_bits[node] >> position & 1
        if effect["action"] == action and not is_observed and is_possible(tables, effect, subspace):
            entry_row = tables.projected_states[effect["destination"]]["entry_effect"]
            is_replaced = (
                not is_subgoal_effect(effect)
                and entry_row != 0
                and is_possible(tables, tables.effects[entry_row], subspace)
            )
            is_movement = effect["destination"] != projected_state and effect["outcome"] == 0
            is_refutable = is_movement or is_subgoal_effect(effect) or effect["status"] == INHERITED
            if is_refutable and not is_replaced:
                _refute_effect(tables, effect, subspace)
                origin["has_changed"] |= effect["status"] == REMOVED
        row, position = effect["next_effect"], position + 1


@inlined
def _refute_effect(tables: EffectTables, effect: np.void, subspace: int) -> bool:
    """Revise `effect`, which failed to occur in `subspace`.

    An inherited effect is removed. Otherwise its candidate preconditions are updated.

    Returns:
        False if no variable can explain the failure, in which case nothing is changed.
    """
    statistics = tables.statistics[0]
    difference = _expand_to_variables(tables, subspace ^ effect["origin_subspace"])
    difference &= effect["constant_mask"]
    if effect["status"] == INHERITED:
        effect["status"] = REMOVED
        statistics["has_world_changed"] = True
        tables.projected_states[effect["destination"]]["has_changed"] = True
    elif not difference:
        return False
    elif difference & effect["candidate_mask"]:
        effect["candidate_mask"] &= difference
    else:
        effect["precondition_mask"] |= effect["candidate_mask"]
        effect["candidate_mask"] = difference
    statistics["model_version"] += 1
    statistics["refutation_count"] += 1
    return True


@inlined
def _expand_to_variables(tables: EffectTables, bits: int) -> int:
    """Return the union of the masks of all subspace variables that contain one of `bits`."""
    union = 0
    if bits:
        for mask in tables.subspace_masks:
            union |= mask if mask & bits else 0
    return union
