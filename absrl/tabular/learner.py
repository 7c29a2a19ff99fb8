"""The base class of the tabular learners: the visit log, the batch loop and the convergence check.

A step is a *model change* if it gave the learner new information. It is *undersampled* if its
action has been taken too few times in its state to separate noise from the expected outcome.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, override

import numpy as np
from numpy.typing import NDArray

from absrl.core.buffers import export_arrays, grow_fields, restore_arrays, truncate_fields
from absrl.core.learner import Learner
from absrl.core.session import UNLIMITED, Session
from absrl.kernels.jit import inlined
from absrl.kernels.stepping import Env
from absrl.record.schema import Arrays
from absrl.tabular.hyperparameters import TabularHyperparameters
from absrl.tabular.potential_function import PotentialFunction, create_zero_potential, find_region
from absrl.worlds.base import SUCCESS, TRUNCATED

# One transition, from the state `source` to the state `target`. The field names are public.
STEP = np.dtype(
    [
        ("source", np.int32),
        ("target", np.int32),
        ("reward", np.float32),
        ("action", np.int16),
        ("outcome", np.uint8),
        ("is_first", np.bool_),  # Whether the step is the first of its episode.
    ],
    align=True,
)
# Counts since the last convergence check.
COUNTERS_DTYPE = np.dtype(
    [
        ("step_count", np.int64),
        ("model_change_count", np.int64),
        ("undersampled_count", np.int64),
        ("episode_count", np.int64),
        ("success_count", np.int64),
        ("truncation_count", np.int64),
    ]
)
# Values of `VisitLog.statuses`.
UNVISITED, VISITED, START_STATE = range(3)
# Indices into `VisitLog.sizes`.
VISITED_COUNT, START_COUNT, BATCH_STEP_COUNT = range(3)

STATE_FIELDS = ("statuses", "regions", "visit_counts", "visited_states")
MAX_BATCH_STEPS = 2**15
MAX_VISIT_COUNT = 2**31 - 1
SPARE_STATE_COUNT = 2  # A reset and a step can each visit a new state.

type BatchCallback = Callable[[NDArray[np.void]], bool]
"""Receives the STEP records of a batch, and returns whether learning should pause."""


class VisitLog(NamedTuple):
    """The visits and steps that a learner's kernel records for its Python side."""

    statuses: NDArray[np.uint8]  # [state]: UNVISITED, VISITED or START_STATE
    regions: NDArray[np.int32]  # [state]
    visit_counts: NDArray[np.int32]  # [state]: the steps taken from it
    visited_states: NDArray[np.int32]  # In the order of their first visits.
    sizes: NDArray[np.int64]  # Indexed by VISITED_COUNT, START_COUNT and BATCH_STEP_COUNT.
    counters: NDArray[np.void]  # One COUNTERS_DTYPE record.
    batch_steps: NDArray[np.void]  # The STEP records of the current batch.


@inlined
def record_visit(
    env: Env, log: VisitLog, potential_function: PotentialFunction, state: int, is_start: bool
) -> bool:
    """Mark `state` as visited, and return whether this is its first visit."""
    is_new = log.statuses[state] == UNVISITED
    if is_new:
        log.statuses[state] = VISITED
        log.regions[state] = find_region(env, potential_function, state)
        log.visited_states[log.sizes[VISITED_COUNT]] = state
        log.sizes[VISITED_COUNT] += 1
    if is_start and log.statuses[state] != START_STATE:
        log.statuses[state] = START_STATE
        log.sizes[START_COUNT] += 1
    return is_new


@inlined
def write_step(
    step: np.void,
    state: int,
    action: int,
    next_state: int,
    reward: float,
    outcome: int,
    is_first: bool,
) -> None:
    """Fill the STEP record `step` in place."""
    step["source"], step["action"], step["target"] = state, action, next_state
    step["reward"], step["outcome"], step["is_first"] = reward, outcome, is_first


@inlined
def get_next_step_slot(log: VisitLog) -> np.void:
    """Return the first unused STEP record of the current batch."""
    return log.batch_steps[log.sizes[BATCH_STEP_COUNT]]


@inlined
def record_step(log: VisitLog, is_model_change: bool, is_undersampled: bool) -> None:
    """Append the step that was written to `get_next_step_slot(log)`, and update the counters."""
    counters, step = log.counters[0], get_next_step_slot(log)
    log.sizes[BATCH_STEP_COUNT] += 1
    log.visit_counts[step["source"]] += log.visit_counts[step["source"]] < MAX_VISIT_COUNT
    counters["step_count"] += 1
    counters["model_change_count"] += is_model_change
    counters["undersampled_count"] += is_undersampled
    if step["outcome"]:
        counters["episode_count"] += 1
        counters["success_count"] += step["outcome"] & SUCCESS != 0
        counters["truncation_count"] += step["outcome"] & TRUNCATED != 0


class TabularLearner[Hyperparameters: TabularHyperparameters](Learner):
    """A learner that runs its kernel in batches, and checks for convergence between them.

    A subclass implements `_run_batch` and `_reset_optimism`.

    Args:
        stops_at_convergence: False if the run has a fixed number of episodes.
        is_deterministic: Whether one sample tells the learner everything about an action.
    """

    def __init__(
        self,
        session: Session,
        hyperparameters: Hyperparameters,
        stops_at_convergence: bool,
        is_deterministic: bool,
    ) -> None:
        self.session = session
        self.hyperparameters = hyperparameters
        self.is_deterministic = is_deterministic
        self.potential_function = create_zero_potential(len(session.task.variables))
        self.visit_log = VisitLog(
            statuses=np.zeros(0, np.uint8),
            regions=np.zeros(0, np.int32),
            visit_counts=np.zeros(0, np.int32),
            visited_states=np.zeros(0, np.int32),
            sizes=np.zeros(3, np.int64),
            counters=np.zeros(1, COUNTERS_DTYPE),
            batch_steps=np.zeros(MAX_BATCH_STEPS, STEP),
        )
        self.step_count = 0
        self._stops_at_convergence = stops_at_convergence
        self._optimism_reset_count = 0

    @property
    @override
    def abstract_state_count(self) -> int:
        return len(self.potential_function.potentials) - 1

    @property
    def has_potential(self) -> bool:
        """Whether the potential function assigns a region to any state."""
        return len(self.potential_function.keys) > 0

    @property
    def visited_states(self) -> NDArray[np.int32]:
        """The states that this learner has visited, in the order of their first visits."""
        return self.visit_log.visited_states[: self.visit_log.sizes[VISITED_COUNT]]

    def set_potential(self, potential_function: PotentialFunction) -> None:
        """Replace the potential function, and look up the region of each visited state again."""
        self.potential_function = potential_function
        self._reserve_states()
        states = self.visited_states
        features = self.session.state_features[states]
        self.visit_log.regions[states] = potential_function.find_regions(features)

    def reset_transitions(self, states: NDArray[np.int32]) -> None:
        """Mark all actions of `states` as untried, because the world has changed there.

        A model-free learner has nothing to reset.
        """

    def learn(self, after_batch: BatchCallback | None = None) -> bool:
        """Train until convergence, the end of the session, or a pause that `after_batch` requests.

        Returns:
            False after a pause, and True otherwise.
        """
        log, hyperparameters = self.visit_log, self.hyperparameters
        log.counters[:] = 0
        while not self.session.is_finished:
            self._reserve_states()
            extra_steps = self.step_count // hyperparameters.batch_growth_divisor
            episode_count = int(log.counters[0]["episode_count"])
            self._run_batch(
                max_steps=min(hyperparameters.min_batch_steps + extra_steps, MAX_BATCH_STEPS),
                max_episodes=max(1, self._compute_check_interval() - episode_count),
            )
            steps = log.batch_steps[: log.sizes[BATCH_STEP_COUNT]]
            self.step_count += len(steps)
            if after_batch is not None and after_batch(steps):
                return False
            if self._check_convergence() and self._stops_at_convergence:
                break
        return True

    @override
    def knowledge(self) -> Arrays:
        log = truncate_fields(self.visit_log, self.session.visited_state_count, *STATE_FIELDS)
        return export_arrays(truncate_fields(log, 0, "batch_steps"), "visit_log")

    def load_checkpoint(self, arrays: Arrays, potential_function: PotentialFunction) -> None:
        """Restore a previous run from its `knowledge()` and its last potential function."""
        self.potential_function = potential_function
        self.visit_log = restore_arrays(self.visit_log, "visit_log", arrays, *STATE_FIELDS, "sizes")

    def _reserve_states(self) -> None:
        """Grow the tables to hold all states of the session, and those of one more step."""
        state_count = self.session.visited_state_count + SPARE_STATE_COUNT
        self.visit_log = grow_fields(self.visit_log, state_count, *STATE_FIELDS)

    def _run_batch(self, max_steps: int, max_episodes: int) -> None:
        """Train until `max_steps` steps are taken or `max_episodes` episodes have ended."""
        raise NotImplementedError

    def _run_kernel(
        self,
        training_kernel: Any,
        agent_state: tuple[Any, ...],
        max_steps: int,
        max_episodes: int,
        max_episode_steps: int = UNLIMITED,
    ) -> None:
        """Run one batch of `training_kernel(env, rng, agent_state, log, potential_function)`."""
        self.visit_log.sizes[BATCH_STEP_COUNT] = 0
        self.session.play(
            training_kernel,
            agent_state,
            self.visit_log,
            self.potential_function,
            learner=self,
            steps=max_steps,
            episodes=max_episodes,
            cap=max_episode_steps,
            capacity=len(self.visit_log.statuses),
        )

    def _reset_optimism(self) -> None:
        """Raise the values of untried actions, because learning is stable but episodes fail."""
        raise NotImplementedError

    def _has_stalled(self, mean_episode_steps: float) -> bool:
        """Return whether the greedy policy stopped improving long ago, despite exploration."""
        return False

    def _extend_training(self) -> bool:
        """Gather more evidence when learning is stable, and return whether it must continue."""
        return False

    def _compute_check_interval(self) -> int:
        """Return the number of episodes between two convergence checks."""
        hyperparameters = self.hyperparameters
        if self.is_deterministic:
            extra_start_count = max(int(self.visit_log.sizes[START_COUNT]) - 1, 0)
            extra_start_count = min(extra_start_count, hyperparameters.max_extra_start_count)
            return (
                hyperparameters.deterministic_check_episodes
                + hyperparameters.check_episodes_per_start * extra_start_count
            )
        return max(
            hyperparameters.stochastic_check_episodes,
            self.session.learning_episode_count // hyperparameters.check_growth_divisor,
        )

    def _has_timed_out(self, counters: np.void) -> bool:
        """Return whether `counters` cover too many steps without a success."""
        # A deterministic path with more steps than there are states contains a cycle.
        timeout_steps = len(self.visited_states) + self.hyperparameters.timeout_state_padding
        if not self.is_deterministic:
            timeout_steps *= self.hyperparameters.stochastic_timeout_factor
        return (
            self.session.task.has_success
            and counters["success_count"] == 0
            and counters["step_count"] > timeout_steps
        )

    def _check_convergence(self) -> bool:
        """Return whether learning has converged, using only the learner's own episodes.

        A check that is due resets the counters. It may also truncate the current episode, reset
        the optimism or extend the training.
        """
        hyperparameters, has_success = self.hyperparameters, self.session.task.has_success
        counters = self.visit_log.counters[0].copy()
        step_count, episode_count = counters["step_count"], counters["episode_count"]
        success_count, change_count = counters["success_count"], counters["model_change_count"]
        has_timed_out = self._has_timed_out(counters)
        if episode_count < self._compute_check_interval() and not has_timed_out:
            return False
        self.visit_log.counters[:] = 0

        if self.is_deterministic:
            reset_limit = hyperparameters.deterministic_reset_limit
            is_stable = change_count == 0
            is_failing = has_timed_out or success_count < episode_count
            if not is_stable and success_count and self._has_stalled(step_count / episode_count):
                return True
        else:
            reset_limit = hyperparameters.stochastic_reset_limit
            max_changes = hyperparameters.max_model_changes_per_episode * episode_count
            max_truncations = episode_count / hyperparameters.truncation_divisor
            max_undersampled = hyperparameters.max_undersampled_fraction * step_count
            has_stalled = episode_count > 0 and self._has_stalled(step_count / episode_count)
            is_failing = has_success and (
                success_count == 0 or counters["truncation_count"] > max_truncations
            )
            is_stable = change_count <= max_changes and (
                (has_stalled and not is_failing)
                or counters["undersampled_count"] < max_undersampled
            )
        if not is_stable:
            return False

        if has_timed_out:
            self.session.truncate_episode()
        if is_failing and has_success and self._optimism_reset_count < reset_limit:
            self._optimism_reset_count += 1
            self._reset_optimism()
            return False
        return not self._extend_training()
