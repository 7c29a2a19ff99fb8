"""A kernel's only interface to its world. It counts and logs every step, and truncates episodes.

A kernel is a function `loop(env, rng, ...)` that uses `env` through the functions here. It runs
while `has_room(env)` and keeps its state in arrays, so it can pause between any two steps, and
results do not depend on where it pauses.

A kernel sees learner states, which are indexed from 0 in order of first visit. A world state is
the world's own index. If states are not tracked, the current learner state is always 0.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from absrl.kernels.intrinsics import EnvHandle, unwrap_handle
from absrl.kernels.jit import inlined
from absrl.worlds.base import TERMINATED, TRUNCATED, Dynamics

NO_ACTION = -1
UNVISITED = -1
INHERITED = -2
"""Learner state n is stored as `INHERITED - n` while only a previous run has visited it."""

MAX_ROWS_PER_STEP = 2
"""A reset and a step can each add one trajectory row and one visited state."""

CURSOR_DTYPE = np.dtype(
    [
        # Indices are unsigned, so that compiled indexing need not check their sign.
        ("state", np.uint32),
        ("world_state", np.uint32),
        ("row_count", np.uint32),  # trajectory rows in use
        ("visited_count", np.int64),
        ("state_capacity", np.int64),  # the limit on visited_count for this kernel call
        ("tracks_states", np.bool_),
        ("can_restart", np.bool_),  # whether start_at is allowed
        ("is_in_episode", np.bool_),
        ("episode_step_count", np.int64),
        ("episode_return", np.float64),
        ("max_episode_steps", np.int64),
        ("step_count", np.int64),  # since the run began
        ("max_step_count", np.int64),  # the limit on step_count for this kernel call
        ("episode_count", np.int64),  # episode summaries in use
        ("max_episode_count", np.int64),  # the limit on episode_count for this kernel call
    ],
    align=True,
)
EPISODE_SUMMARY_DTYPE = np.dtype(
    [
        ("step_count", np.int64),
        ("return", np.float64),
        ("outcome", np.int64),
        ("final_world_state", np.int64),
    ],
    align=True,
)


class VisitedStates(NamedTuple):
    """The mapping between world states and learner states, and what was observed in each.

    Arrays indexed by learner state have spare rows beyond the cursor's `visited_count`.
    """

    learner_states: NDArray[np.int32]  # [world state]; see UNVISITED and INHERITED
    world_states: NDArray[np.int32]  # [learner state]
    features: NDArray[Any]  # [learner state, variable]
    action_masks: NDArray[np.bool_]  # [learner state, action]


class StepLog(NamedTuple):
    """The agent's current position, and the steps and episodes since the log was last flushed."""

    cursor: NDArray[np.void]  # one CURSOR_DTYPE record
    episode_summaries: NDArray[np.void]  # an EPISODE_SUMMARY_DTYPE record per finished episode
    # The columns of `TrajectoryEvent`: a row per state entered, with NO_ACTION after a reset.
    state: NDArray[np.int32]  # world states
    action: NDArray[np.int32]
    reward: NDArray[np.float32]
    outcome: NDArray[np.uint8]
    point: NDArray[np.float32]  # [row, variable]; no columns if states are enumerated
    update: NDArray[np.float32]  # [row, TdUpdate field]; the first is NaN if there was no update


class EnvState(NamedTuple):
    """The contents of an `Env`."""

    dynamics: Dynamics
    log: StepLog
    visited: VisitedStates


Env = EnvHandle
"""A kernel's opaque handle to an `EnvState`, which only this module unwraps."""


@inlined
def has_room(env: Env) -> bool:
    """Return whether the limits and buffers of this kernel call allow a reset and one more step."""
    cursor = unwrap_handle(env).log.cursor[0]
    return (
        cursor["step_count"] < cursor["max_step_count"]
        and cursor["episode_count"] < cursor["max_episode_count"]
        and cursor["visited_count"] + MAX_ROWS_PER_STEP <= cursor["state_capacity"]
        and cursor["row_count"] + MAX_ROWS_PER_STEP <= len(unwrap_handle(env).log.state)
    )


@inlined
def start_if_needed(env: Env, rng: np.random.Generator) -> bool:
    """Reset the world unless an episode is in progress. Return whether it was reset."""
    if is_underway(env):
        return False
    _start_episode(env, unwrap_handle(env).dynamics.reset(rng))
    return True


@inlined
def start_at(env: Env, state: int) -> None:
    """Start an episode at `state`.

    Raises:
        PermissionError: `StateEnumeration.index_all_states` was not called, or the world is not
            restartable.
    """
    if not unwrap_handle(env).log.cursor[0]["can_restart"]:
        raise PermissionError("start_at needs a restartable world, after index_all_states()")
    _start_episode(env, unwrap_handle(env).visited.world_states[state])


@inlined
def take_step(env: Env, rng: np.random.Generator, action: int) -> tuple[int, float, int]:
    """Take `action`, and return (next state, reward, outcome).

    The outcome has the bits TERMINATED, TRUNCATED and SUCCESS, and is 0 if the episode continues.
    """
    cursor = unwrap_handle(env).log.cursor[0]
    dynamics = unwrap_handle(env).dynamics
    world_state, reward, outcome = dynamics.step(cursor["world_state"], action, rng)
    cursor["step_count"] += 1
    cursor["episode_step_count"] += 1
    cursor["episode_return"] += reward
    if cursor["episode_step_count"] >= cursor["max_episode_steps"] and not outcome & TERMINATED:
        outcome |= TRUNCATED
    _enter_state(env, world_state, action, reward, outcome)
    if outcome:
        end_episode(unwrap_handle(env).log, outcome)
    return int(cursor["state"]), reward, outcome


@inlined
def give_up(env: Env) -> None:
    """Truncate the episode in progress, if there is one."""
    if is_underway(env):
        log = unwrap_handle(env).log
        log.outcome[log.cursor[0]["row_count"] - 1] |= TRUNCATED
        end_episode(log, TRUNCATED)


@inlined
def is_underway(env: Env) -> bool:
    """Return whether an episode is in progress."""
    return unwrap_handle(env).log.cursor[0]["is_in_episode"]


@inlined
def current_state(env: Env) -> int:
    """Return the learner state that the agent is in."""
    return int(unwrap_handle(env).log.cursor[0]["state"])


@inlined
def states_met(env: Env) -> int:
    """Return the number of learner states, including those inherited from a previous run."""
    return unwrap_handle(env).log.cursor[0]["visited_count"]


@inlined
def steps_taken(env: Env) -> int:
    """Return the number of steps since the run began."""
    return unwrap_handle(env).log.cursor[0]["step_count"]


@inlined
def episode_steps(env: Env) -> int:
    """Return the number of steps since the latest episode began."""
    return unwrap_handle(env).log.cursor[0]["episode_step_count"]


@inlined
def observe(env: Env, state: int, variable: int) -> float:
    """Return the value of `variable` in a visited `state`."""
    return float(unwrap_handle(env).visited.features[state, variable])


@inlined
def is_open(env: Env, state: int, action: int) -> bool:
    """Return whether `action` was valid when the agent visited `state`."""
    return unwrap_handle(env).visited.action_masks[state, action]


@inlined
def note_update(
    env: Env,
    reward: float,
    shaping: float,
    discount: float,
    next_value: float,
    target: float,
    before: float,
    after: float,
) -> None:
    """Log the TD update that followed the last step. The arguments are `TdUpdate`'s fields."""
    row = unwrap_handle(env).log.update[unwrap_handle(env).log.cursor[0]["row_count"] - 1]
    row[0], row[1], row[2], row[3] = reward, shaping, discount, next_value
    row[4], row[5], row[6] = target, before, after


@inlined
def end_episode(log: StepLog, outcome: int) -> None:
    """Append the summary of the episode in progress to `log`, and mark the episode as ended."""
    cursor = log.cursor[0]
    summary = log.episode_summaries[cursor["episode_count"]]
    summary["step_count"] = cursor["episode_step_count"]
    summary["return"] = cursor["episode_return"]
    summary["outcome"] = outcome
    summary["final_world_state"] = cursor["world_state"]
    cursor["episode_count"] += 1
    cursor["is_in_episode"] = False


@inlined
def _start_episode(env: Env, world_state: int) -> None:
    cursor = unwrap_handle(env).log.cursor[0]
    cursor["is_in_episode"] = True
    cursor["episode_step_count"] = 0
    cursor["episode_return"] = 0.0
    _enter_state(env, world_state, NO_ACTION, 0.0, 0)


@inlined
def _enter_state(env: Env, world_state: int, action: int, reward: float, outcome: int) -> None:
    """Move the cursor to `world_state`, and log the transition into it as a trajectory row."""
    log, cursor = unwrap_handle(env).log, unwrap_handle(env).log.cursor[0]
    state = unwrap_handle(env).visited.learner_states[world_state]
    if state < 0:
        state = _register_first_visit(env, world_state)
    row = cursor["row_count"]
    cursor["row_count"] = row + 1
    cursor["state"], cursor["world_state"] = state, world_state
    log.state[row] = world_state
    log.action[row] = action
    log.reward[row] = reward
    log.outcome[row] = outcome
    log.update[row, 0] = np.nan
    for variable in range(log.point.shape[1]):
        log.point[row, variable] = unwrap_handle(env).visited.features[state, variable]


@inlined
def _register_first_visit(env: Env, world_state: int) -> int:
    """Store the features and action mask of `world_state`, and return its learner state.

    An inherited state keeps its index. If states are not tracked, row 0 is overwritten.
    """
    visited, cursor = unwrap_handle(env).visited, unwrap_handle(env).log.cursor[0]
    dynamics = unwrap_handle(env).dynamics
    state = 0
    if cursor["tracks_states"]:
        state = INHERITED - visited.learner_states[world_state]
        if visited.learner_states[world_state] == UNVISITED:
            state = cursor["visited_count"]
            cursor["visited_count"] += 1
        visited.learner_states[world_state] = state
        visited.world_states[state] = world_state
    for variable in range(visited.features.shape[1]):
        visited.features[state, variable] = dynamics.observe(world_state, variable)
    for action in range(visited.action_masks.shape[1]):
        visited.action_masks[state, action] = dynamics.is_open(world_state, action)
    return state
