"""The kernel of `explorer=nearest`: follow a shortest path to an action with an unknown effect.

The *frontier* is the set of actions that are worth testing, and a *probe* is a step that tests one.
A *final subspace* is one that no known effect leads out of. See `effect_tables` for other terms.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from absrl.kernels import stepping
from absrl.kernels.jit import inlined, kernel
from absrl.kernels.stepping import NO_ACTION, Env
from absrl.tabular.learner import write_step
from absrl.topology.effect_tables import (
    IMPOSSIBLE,
    PREDICTED,
    UNCERTAIN,
    EffectTables,
    find_node,
    find_successor,
    is_possible,
    is_subgoal_effect,
    predict_at_node,
    record_node_visit,
    unpack_node,
    update_effects,
)
from absrl.worlds.base import SUCCESS

# The priority of testing an action. Lower values come first. All except UNKNOWN_EFFECT apply only
# in a final subspace, and those after RETRY_BLOCKED only while no path to success is known.
UNKNOWN_EFFECT = 0  # It is untried in this projected state, or its effect is uncertain.
RETRY_BLOCKED = 1  # It did nothing or ended the episode in another subspace, like a locked door.
UNVISITED_NODE = 2  # It leads to a node that is only predicted.
NO_OP_ELSEWHERE = 3  # As RETRY_BLOCKED, but it has been retried in an equivalent subspace.
UNTRIED_AT_NODE = 4  # It is untried in this exact state.
NO_PRIORITY = 5

# The factor on the attempts of a projected state with more incoming than outgoing effects.
ONE_WAY_ATTEMPT_FACTOR = 4
NO_NODE = -1
NO_SEARCH = -1

# Search and plan data of one node. They are valid while the node's id equals the current one.
SEARCH_NODE_DTYPE = np.dtype(
    [
        ("search_id", np.int32),
        ("parent", np.int32),
        ("plan_id", np.int32),
        ("parent_effect", np.int32),  # The effect by which the search reached the node.
        ("planned_effect", np.int32),  # The effect by which the plan leaves it; 0 at its goal.
    ]
)
STATUS_DTYPE = np.dtype(
    [
        ("step_count", np.int64),
        ("required_attempts", np.int64),  # Of each action.
        ("priority_threshold", np.int64),  # The last priority that is currently accepted.
        ("search_id", np.int64),
        ("plan_id", np.int64),  # Incrementing it discards the plan.
        ("last_action", np.int64),
        ("probe_count", np.int64),
        ("exhausted_search_id", np.int64),  # A search from a start that found no frontier.
        ("exhausted_start_count", np.int64),  # Consecutive starts with no reachable frontier.
        ("max_exhausted_starts", np.int64),
        ("is_success_reachable", np.int64),  # In the last search that found no frontier.
        ("is_out_of_capacity", np.int64),
    ]
)


class ExplorerState(NamedTuple):
    """The arrays and parameters of the frontier exploration kernel."""

    search_nodes: NDArray[np.void]  # [node]: SEARCH_NODE_DTYPE records
    queue: NDArray[np.int32]  # [node], scratch
    steps: NDArray[np.void]  # STEP records, with spare capacity.
    status: NDArray[np.void]  # One STATUS_DTYPE record.
    features: NDArray[np.int32]  # [variable], scratch
    action_mask: NDArray[np.bool_]  # [action], of the current state
    priorities: NDArray[np.int64]  # [action], from the last `_compute_priorities`
    nearest_nodes: NDArray[np.int64]  # [priority]: the first such node in the last search
    max_episode_steps: int
    has_success: bool


@kernel
def explore_frontier(
    env: Env, rng: np.random.Generator, tables: EffectTables, explorer: ExplorerState
) -> None:
    """Test frontier actions and update `tables`, while `env` allows more steps.

    Returns early if the node index is full, or after `max_exhausted_starts` consecutive starts
    from which no frontier is reachable.
    """
    status, statistics = explorer.status[0], tables.statistics[0]
    while (
        stepping.has_room(env) and status["exhausted_start_count"] < status["max_exhausted_starts"]
    ):
        if tables.node_index.size[0] + 2 > len(tables.node_index.keys):
            status["is_out_of_capacity"] = True
            return
        if stepping.start_if_needed(env, rng):
            status["priority_threshold"] = UNKNOWN_EFFECT
            status["plan_id"] += 1
        state, is_first = stepping.current_state(env), stepping.episode_steps(env) == 0
        node = _find_state_node(env, tables, explorer, state)
        model_version = statistics["model_version"]
        for action in range(len(explorer.action_mask)):
            explorer.action_mask[action] = stepping.is_open(env, state, action)
        record_node_visit(tables, node, explorer.action_mask, is_first)
        status["plan_id"] += statistics["model_version"] != model_version

        action = _select_action(tables, explorer, node, stepping.episode_steps(env), rng)
        if status["is_out_of_capacity"]:
            return
        is_exhausted = action == NO_ACTION
        if is_exhausted and not is_first:
            stepping.give_up(env)
            continue
        if is_exhausted:
            # Take one valid action, so that the episode is not empty, and then restart.
            status["exhausted_start_count"] += 1
            action = int(np.argmax(explorer.action_mask))
        else:
            status["exhausted_start_count"] = 0
        status["last_action"] = action

        next_state, reward, outcome = stepping.take_step(env, rng, action)
        step = explorer.steps[status["step_count"]]
        status["step_count"] += 1
        write_step(step, state, action, next_state, reward, outcome, is_first)
        update_effects(tables, node, _find_state_node(env, tables, explorer, next_state), step)
        has_model_changed = statistics["model_version"] != model_version
        if has_model_changed:
            status["priority_threshold"] = UNKNOWN_EFFECT
            status["plan_id"] += 1
        if has_model_changed or not is_exhausted:
            status["exhausted_search_id"] = NO_SEARCH
        if is_exhausted:
            stepping.give_up(env)


@inlined
def _find_state_node(env: Env, tables: EffectTables, explorer: ExplorerState, state: int) -> int:
    """Return the node of `state`, reading its features from `env` if it is new."""
    if tables.state_nodes[state] == 0:
        for variable in range(len(explorer.features)):
            explorer.features[variable] = stepping.observe(env, state, variable)
    return find_node(tables, state, explorer.features)


@inlined
def _select_action(
    tables: EffectTables,
    explorer: ExplorerState,
    node: int,
    episode_step_count: int,
    rng: np.random.Generator,
) -> int:
    """Return a frontier action of `node`, the next action on a path to one, or NO_ACTION."""
    status, search_node = explorer.status[0], explorer.search_nodes[node]
    priority = _compute_priorities(tables, explorer, node)
    if priority > status["priority_threshold"]:
        if search_node["plan_id"] == status["plan_id"]:
            row = search_node["planned_effect"]
            if row and _is_effect_predicted(tables, node, row):
                return tables.effects[row]["action"]
            status["plan_id"] += 1
        is_start = episode_step_count == 0
        if is_start and search_node["search_id"] == status["exhausted_search_id"]:
            return NO_ACTION
        if not _plan_path(tables, explorer, node, explorer.max_episode_steps - episode_step_count):
            if is_start and not status["is_out_of_capacity"]:
                status["exhausted_search_id"] = status["search_id"]
            return NO_ACTION
        if search_node["planned_effect"]:
            return tables.effects[search_node["planned_effect"]]["action"]
        priority = _compute_priorities(tables, explorer, node)

    status["plan_id"] += 1
    status["probe_count"] += 1
    if priority == RETRY_BLOCKED:
        projected_state, subspace = unpack_node(tables, node)
        tables.projected_states[projected_state]["retry_subspace"] = subspace + 1
    # Repeating the last action reaches new states faster than random tie-breaking.
    selected_action, candidate_count = status["last_action"], 0
    if explorer.priorities[selected_action] != priority:
        for action in range(len(explorer.priorities)):
            if explorer.priorities[action] == priority:
                candidate_count += 1
                if rng.random() * candidate_count < 1:
                    selected_action = action
    return selected_action


@inlined
def _is_effect_predicted(tables: EffectTables, node: int, effect_row: int) -> bool:
    """Return whether the effect in `effect_row` is predicted or observed at `node`."""
    row, position = tables.projected_states[unpack_node(tables, node)[0]]["first_effect"], 0
    while row != effect_row:
        row, position = tables.effects[row]["next_effect"], position + 1
    return predict_at_node(tables, node, row, position)[0] >= PREDICTED


@inlined
def _compute_priorities(tables: EffectTables, explorer: ExplorerState, node: int) -> int:
    """Write the priority of each action of `node` to `explorer.priorities`. Return the minimum."""
    projected_state, subspace = unpack_node(tables, node)
    record, statistics = tables.projected_states[projected_state], tables.statistics[0]
    retry_subspace = record["retry_subspace"] - 1
    may_retry = (
        retry_subspace in (-1, subspace)
        or (retry_subspace ^ subspace) & statistics["changed_mask"] != 0
    )

    # First give each action the lowest priority value among its predicted effects.
    priorities = explorer.priorities
    priorities[:] = UNKNOWN_EFFECT
    uncertain_action = NO_ACTION
    row, position = record["first_effect"], 0
    while row:
        prediction, predicted_row = predict_at_node(tables, node, row, position)
        effect = tables.effects[predicted_row]
        if prediction == UNCERTAIN:
            uncertain_action = effect["action"]
        elif prediction != IMPOSSIBLE:
            is_cheap_end = effect["outcome"] != 0 and effect["reward"] >= statistics["step_reward"]
            is_no_op = effect["destination"] == projected_state and effect["outcome"] == 0
            priority = UNTRIED_AT_NODE
            if (is_cheap_end or is_no_op) and not is_subgoal_effect(effect):
                priority = RETRY_BLOCKED if may_retry else NO_OP_ELSEWHERE
            for action in range(len(priorities)):
                if tables.effect_counts[row, action] and (
                    priorities[action] == UNKNOWN_EFFECT or priority < priorities[action]
                ):
                    priorities[action] = priority
        row, position = tables.effects[row]["next_effect"], position + 1

    # Then override it according to the attempt counts.
    node_attempts = projected_attempts = explorer.status[0]["required_attempts"]
    if tables.attempts_to_refute > 1 and record["degree_difference"] > 0:
        projected_attempts *= ONE_WAY_ATTEMPT_FACTOR
    min_priority, is_final = NO_PRIORITY, _is_final_subspace(tables, subspace)
    for action in range(len(priorities)):
        attempt_count = tables.node_attempt_counts[node, action]
        is_valid = tables.action_masks[projected_state, action]
        if action == uncertain_action and attempt_count < tables.attempts_to_refute:
            priorities[action] = UNKNOWN_EFFECT
        elif not is_valid or attempt_count >= projected_attempts:
            priorities[action] = NO_PRIORITY
        elif tables.projected_attempt_counts[projected_state, action] < projected_attempts:
            priorities[action] = UNKNOWN_EFFECT
        elif attempt_count >= node_attempts or (
            priorities[action] != UNKNOWN_EFFECT and not is_final
        ):
            priorities[action] = NO_PRIORITY
        min_priority = min(min_priority, priorities[action])
    return min_priority


@inlined
def _is_final_subspace(tables: EffectTables, subspace: int) -> bool:
    """Return whether no known effect can lead out of `subspace`."""
    for row in tables.subspace_changes[: tables.statistics[0]["subspace_change_count"]]:
        if is_possible(tables, tables.effects[row], subspace):
            return False
    return True


@inlined
def _plan_path(tables: EffectTables, explorer: ExplorerState, origin: int, max_depth: int) -> bool:
    """Plan a path of fewer than `max_depth` steps, by breadth-first search of the predicted graph.

    The goal is the nearest node that meets the priority threshold or is on the current plan. If
    there is none, the threshold is relaxed to the lowest priority value that the search found.

    Returns:
        Whether a path was found. It is also False if the node index is full.
    """
    status, search_nodes, queue = explorer.status[0], explorer.search_nodes, explorer.queue
    status["search_id"] += 1
    search_nodes[origin]["search_id"], queue[0] = status["search_id"], origin
    explorer.nearest_nodes[:] = NO_NODE
    head, tail, level_end, goal = 0, 1, 1, NO_NODE
    is_success_reachable = not explorer.has_success
    while head < tail and max_depth > 0:
        node = queue[head]
        projected_state, subspace = unpack_node(tables, node)
        priority = _compute_priorities(tables, explorer, node)
        if not tables.is_visited[node] and _is_final_subspace(tables, subspace):
            priority = min(priority, UNVISITED_NODE)
        is_on_plan = search_nodes[node]["plan_id"] == status["plan_id"]
        if priority <= status["priority_threshold"] or is_on_plan:
            goal = node
            break
        if explorer.nearest_nodes[priority] == NO_NODE:
            explorer.nearest_nodes[priority] = node

        row, position = tables.projected_states[projected_state]["first_effect"], 0
        while row:
            prediction, predicted_row = predict_at_node(tables, node, row, position)
            effect = tables.effects[predicted_row]
            is_success_reachable |= prediction >= PREDICTED and effect["outcome"] & SUCCESS != 0
            if prediction >= PREDICTED and effect["outcome"] == 0:
                if tables.node_index.size[0] + 2 >= len(tables.node_index.keys):
                    status["is_out_of_capacity"] = True
                    return False
                successor = find_successor(tables, effect, subspace)
                child = search_nodes[successor]
                if child["search_id"] != status["search_id"]:
                    child["search_id"] = status["search_id"]
                    child["parent"], child["parent_effect"] = node, row
                    queue[tail] = successor
                    tail += 1
            row, position = tables.effects[row]["next_effect"], position + 1
        head += 1
        if head == level_end:
            level_end, max_depth = tail, max_depth - 1

    for priority in range(RETRY_BLOCKED + 1 if is_success_reachable else NO_PRIORITY):
        if goal == NO_NODE and explorer.nearest_nodes[priority] != NO_NODE:
            goal, status["priority_threshold"] = explorer.nearest_nodes[priority], priority
    if goal == NO_NODE:
        status["is_success_reachable"] = is_success_reachable
        return False
    _store_plan(explorer, origin, goal)
    return True


@inlined
def _store_plan(explorer: ExplorerState, origin: int, goal: int) -> None:
    """Add the last search's path from `origin` to `goal` to the current plan."""
    search_nodes, plan_id = explorer.search_nodes, explorer.status[0]["plan_id"]
    if search_nodes[goal]["plan_id"] != plan_id:
        search_nodes[goal]["plan_id"], search_nodes[goal]["planned_effect"] = plan_id, 0
    node = goal
    while node != origin:
        row, node = search_nodes[node]["parent_effect"], search_nodes[node]["parent"]
        search_nodes[node]["plan_id"], search_nodes[node]["planned_effect"] = plan_id, row
