"""Optimistic prioritized sweeping: Moore and Atkeson's planner with the optimism of R-max.

The agent acts on optimistic values, in which an untried action has its state's value bound. That
is the bound on the remaining return or, with a potential function, the state's potential, which
corresponds to a shaped Q-value of 0. The evaluated policy is greedy on the same counts without the
optimism.
"""

from collections.abc import Iterable
from typing import NamedTuple, override

import numpy as np
from numpy.typing import NDArray

from absrl.abstractions.policy import TablePolicy
from absrl.core.action_selection import select_epsilon_greedy
from absrl.core.buffers import export_arrays, grow_fields, restore_arrays, truncate_fields
from absrl.core.session import Session
from absrl.core.updates import (
    compute_remaining_return_bound,
    compute_shaping_reward,
    compute_td_target,
)
from absrl.kernels import stepping
from absrl.kernels.collections.heap import increase_priority, is_empty
from absrl.kernels.jit import inlined, kernel
from absrl.kernels.stepping import Env
from absrl.record.events import QValuesEvent
from absrl.record.schema import Arrays, Event
from absrl.tabular.count_model import (
    INVALID_ACTION,
    SCALARS_DTYPE,
    TERMINAL_STATE,
    TRANSITION_DTYPE,
    UNLIMITED_BACKUPS,
    CountModel,
    ValueTable,
    compute_q_values,
    create_value_table,
    process_queue,
    recompute_values,
    record_transition,
    reset_action_counts,
    update_value,
)
from absrl.tabular.hyperparameters import SweepingHyperparameters
from absrl.tabular.learner import (
    START_STATE,
    VISITED_COUNT,
    BatchCallback,
    TabularLearner,
    VisitLog,
    get_next_step_slot,
    record_step,
    record_visit,
    write_step,
)
from absrl.tabular.potential_function import NO_REGION, PotentialFunction
from absrl.tabular.settings import SweepingSettings
from absrl.worlds.base import MAX_DISCOUNT, TERMINATED, TRUNCATED

DEFAULT_HYPERPARAMETERS = SweepingHyperparameters()
MODEL_STATE_FIELDS = ("visit_counts", "first_outgoing", "first_incoming", "value_bounds")
# Relative tolerances for rounding errors.
DEAD_END_TOLERANCE = 1e-12
RETURN_BOUND_TOLERANCE = 1e-6
MIN_LOG_ARGUMENT = 1e-300

AGENT_SCALARS_DTYPE = np.dtype(
    [
        ("last_action", np.int64),
        ("backup_count", np.int64),  # Since the optimistic queue was last empty.
        ("collected_reward", np.float64),  # The sum of this episode's positive rewards.
        ("max_collected_reward", np.float64),  # Its maximum over all episodes.
        ("max_return", np.float64),
        ("is_bound_valid", np.bool_),  # False once an episode has exceeded the task's `max_return`.
        ("is_potential_valid", np.bool_),  # Whether the potential alone is the value bound.
    ],
    align=True,
)


class SweepingState(NamedTuple):
    """The tables and parameters of the prioritized sweeping kernel."""

    model: CountModel
    optimistic_table: ValueTable  # The values that the agent acts on.
    greedy_table: ValueTable  # The values of the evaluated policy.
    collected_rewards: NDArray[np.float32]  # [state]: the collected reward at its first visit
    scalars: NDArray[np.void]  # One AGENT_SCALARS_DTYPE record.
    backups_per_step: int
    max_backups_per_state: int  # In a deterministic world, before values are recomputed.
    min_visit_count: int  # An action with fewer visits is undersampled.
    is_deterministic: bool
    may_truncate: bool  # Whether to end an episode that can gain no reward or information.


@kernel
def _train_sweeping(
    env: Env,
    rng: np.random.Generator,
    agent_state: SweepingState,
    log: VisitLog,
    potential_function: PotentialFunction,
) -> None:
    """Plan, take the best optimistic action and update the model, while `env` allows more steps."""
    model, table, scalars = agent_state.model, agent_state.optimistic_table, agent_state.scalars[0]
    while stepping.has_room(env):
        is_first = stepping.start_if_needed(env, rng)
        state = stepping.current_state(env)
        if is_first:
            scalars["collected_reward"] = 0.0
            _visit_state(env, agent_state, log, potential_function, state, True)
        compute_q_values(model, table, state)
        # Values only decrease as actions are tried, so a greedy untried action stays greedy.
        if is_first or model.visit_counts[state, table.greedy_actions[state]] > 0:
            max_backups = UNLIMITED_BACKUPS if is_first else agent_state.backups_per_step
            _sweep_optimistic_values(agent_state, log, max_backups)
            compute_q_values(model, table, state)

        # Repeating the last action reaches new states faster than random tie-breaking.
        q_values = table.q_values
        action = select_epsilon_greedy(q_values, q_values, 0.0, rng, scalars["last_action"])[0]
        old_value, visit_count = q_values[action], model.visit_counts[state, action]
        next_state, reward, outcome = stepping.take_step(env, rng, action)
        scalars["last_action"] = action
        scalars["collected_reward"] += max(reward, 0.0)
        scalars["max_collected_reward"] = max(
            scalars["max_collected_reward"], scalars["collected_reward"]
        )

        terminated = outcome & TERMINATED != 0
        if not terminated:
            _visit_state(env, agent_state, log, potential_function, next_state, False)
        successor = TERMINAL_STATE if terminated else next_state
        is_contradiction = record_transition(
            model, state, action, successor, reward, agent_state.is_deterministic
        )
        is_model_change = visit_count == 0 or is_contradiction

        # The tables hold unshaped values. Shaped values are computed only for the record.
        potential = potential_function.potentials[log.regions[state]]
        next_potential = potential_function.potentials[log.regions[next_state]]
        shaping_reward = compute_shaping_reward(model.gamma, potential, next_potential, terminated)
        discount = next_value = 0.0
        if not terminated:
            discount, next_value = model.gamma, table.values[next_state] - next_potential
        update_value(model, table, state)
        if is_model_change or not agent_state.is_deterministic:
            increase_priority(agent_state.greedy_table.priority_queue, state, 0.0)
        stepping.note_update(
            env,
            reward,
            shaping_reward,
            discount,
            next_value,
            compute_td_target(reward + shaping_reward, discount, next_value),
            old_value - potential,
            q_values[action] - potential,
        )

        # From a dead end, neither a reward nor an untried action can be reached.
        nonterminating_value = model.scalars[0]["nonterminating_value"]
        advantage = table.values[next_state] - nonterminating_value
        is_dead_end = abs(advantage) <= DEAD_END_TOLERANCE * abs(nonterminating_value)
        if is_dead_end and agent_state.may_truncate and not outcome:
            stepping.give_up(env)
            outcome |= TRUNCATED
        write_step(get_next_step_slot(log), state, action, next_state, reward, outcome, is_first)
        record_step(log, is_model_change, visit_count < agent_state.min_visit_count)


@inlined
def _visit_state(
    env: Env,
    agent_state: SweepingState,
    log: VisitLog,
    potential_function: PotentialFunction,
    state: int,
    is_start: bool,
) -> None:
    """Record a visit to `state`, update its valid actions, and initialize it if it is new."""
    model = agent_state.model
    is_new = record_visit(env, log, potential_function, state, is_start)
    has_mask_changed = False
    for action in range(len(agent_state.optimistic_table.q_values)):
        is_valid = stepping.is_open(env, state, action)
        if is_valid == (model.visit_counts[state, action] == INVALID_ACTION):
            reset_action_counts(model, state, action)
            model.visit_counts[state, action] = 0 if is_valid else INVALID_ACTION
            has_mask_changed = True
    if is_new:
        agent_state.collected_rewards[state] = agent_state.scalars[0]["collected_reward"]
        value_bound = _compute_value_bound(agent_state, log, potential_function, state)
        model.value_bounds[state] = agent_state.optimistic_table.values[state] = value_bound
        agent_state.greedy_table.values[state] = model.scalars[0]["nonterminating_value"]
    elif has_mask_changed:
        update_value(model, agent_state.optimistic_table, state)
        increase_priority(agent_state.greedy_table.priority_queue, state, 0.0)


@inlined
def _compute_value_bound(
    agent_state: SweepingState, log: VisitLog, potential_function: PotentialFunction, state: int
) -> float:
    """Compute the optimistic value of an untried action in `state`."""
    scalars = agent_state.scalars[0]
    return_bound = compute_remaining_return_bound(
        scalars["max_return"], agent_state.collected_rewards[state] * scalars["is_bound_valid"]
    )
    if log.regions[state] == NO_REGION:
        return return_bound
    potential = potential_function.potentials[log.regions[state]]
    return potential if scalars["is_potential_valid"] else max(potential, return_bound)


@inlined
def _sweep_optimistic_values(agent_state: SweepingState, log: VisitLog, max_backups: int) -> None:
    """Back up at most `max_backups` states of the optimistic table.

    In a deterministic world, a queue that does not empty means that values are falling around a
    cycle. All values are then recomputed.
    """
    model, table, scalars = agent_state.model, agent_state.optimistic_table, agent_state.scalars[0]
    state_count = log.sizes[VISITED_COUNT]
    cycle_threshold = agent_state.max_backups_per_state * state_count
    if agent_state.is_deterministic:
        max_backups = min(max_backups, cycle_threshold)
    scalars["backup_count"] += process_queue(model, table, max_backups)
    if agent_state.is_deterministic and scalars["backup_count"] >= cycle_threshold:
        recompute_values(model, table, log.visited_states[:state_count])
    if is_empty(table.priority_queue):
        scalars["backup_count"] = 0


@kernel
def _update_value_bounds(
    agent_state: SweepingState, log: VisitLog, potential_function: PotentialFunction
) -> None:
    """Recompute the value bound of every visited state."""
    for state in log.visited_states[: log.sizes[VISITED_COUNT]]:
        agent_state.model.value_bounds[state] = _compute_value_bound(
            agent_state, log, potential_function, state
        )


@kernel
def _collect_q_values(
    model: CountModel, table: ValueTable, states: NDArray[np.int32], output: NDArray[np.float64]
) -> None:
    """Write the Q-values of `states` to `output`, shape (len(states), action_count)."""
    for row, state in enumerate(states):
        compute_q_values(model, table, state)
        for action in range(len(table.q_values)):
            output[row, action] = table.q_values[action]


class SweepingLearner(TabularLearner[SweepingHyperparameters]):
    """Optimistic prioritized sweeping on a count model."""

    def __init__(
        self,
        session: Session,
        settings: SweepingSettings,
        hyperparameters: SweepingHyperparameters = DEFAULT_HYPERPARAMETERS,
    ) -> None:
        task, action_count = session.task, len(session.task.actions)
        super().__init__(
            session,
            hyperparameters,
            stops_at_convergence=settings.episodes is None,
            is_deterministic=task.deterministic,
        )
        if task.deterministic:
            optimistic_visit_count = 0
            optimistic_tolerance = greedy_tolerance = hyperparameters.deterministic_tolerance
        else:
            optimistic_visit_count = hyperparameters.optimistic_visit_count
            optimistic_tolerance = hyperparameters.optimistic_tolerance
            greedy_tolerance = hyperparameters.greedy_tolerance

        model = CountModel(
            visit_counts=np.zeros((0, action_count), np.float32),
            first_outgoing=np.zeros((0, action_count), np.int32),
            first_incoming=np.zeros(0, np.int32),
            value_bounds=np.zeros(0),
            transitions=np.zeros(0, TRANSITION_DTYPE),
            scalars=np.zeros(1, SCALARS_DTYPE),
            optimism=settings.optimism_kept ** np.arange(optimistic_visit_count, dtype=np.float64),
            gamma=min(settings.gamma, MAX_DISCOUNT),
        )
        model.scalars["prior_count"] = 1.0
        scalars = np.zeros(1, AGENT_SCALARS_DTYPE)
        scalars["max_return"] = task.max_return
        scalars["is_bound_valid"] = scalars["is_potential_valid"] = True
        self._agent_state = SweepingState(
            model=model,
            optimistic_table=create_value_table(action_count, True, optimistic_tolerance),
            greedy_table=create_value_table(action_count, False, greedy_tolerance),
            collected_rewards=np.zeros(0, np.float32),
            scalars=scalars,
            backups_per_step=settings.backups,
            max_backups_per_state=hyperparameters.deterministic_backups_per_state,
            min_visit_count=hyperparameters.min_visit_count,
            is_deterministic=task.deterministic,
            may_truncate=task.has_success,
        )
        self._has_inherited_counts = False
        # The session's step count at the last change of the start value, and that value in steps.
        self._last_change_step, self._last_start_value = 0, np.nan

    @override
    def load_checkpoint(self, arrays: Arrays, potential_function: PotentialFunction) -> None:
        super().load_checkpoint(arrays, potential_function)
        initial_model = self._agent_state.model
        model = restore_arrays(initial_model, "model", arrays)
        model = model._replace(optimism=initial_model.optimism)
        model.scalars["prior_count"] = 1.0
        max_count, transitions = self.hyperparameters.max_inherited_visit_count, model.transitions
        scales = max_count / np.maximum(model.visit_counts, max_count)
        transitions["count"] *= scales[transitions["state"], transitions["action"]]
        model.visit_counts[:] *= scales
        self._agent_state = self._agent_state._replace(
            model=model, collected_rewards=arrays["collected_rewards"].copy()
        )
        self._has_inherited_counts = True
        self._reserve_states()
        self._recompute_optimistic_values()
        self._recompute_greedy_values()

    @override
    def knowledge(self) -> Arrays:
        model, state_count = self._agent_state.model, self.session.visited_state_count
        model = truncate_fields(model, state_count, *MODEL_STATE_FIELDS)
        model = truncate_fields(model, model.scalars[0]["transition_count"] + 1, "transitions")
        return (
            super().knowledge()
            | export_arrays(model, "model")
            | {"collected_rewards": self._agent_state.collected_rewards[:state_count]}
        )

    @override
    def set_potential(self, potential_function: PotentialFunction) -> None:
        super().set_potential(potential_function)
        self._last_change_step, self._last_start_value = 0, np.nan
        self._recompute_optimistic_values()

    @override
    def reset_transitions(self, states: NDArray[np.int32]) -> None:
        if len(states) == 0:
            return
        model = self._agent_state.model
        model.visit_counts[states] = np.minimum(model.visit_counts[states], 0)
        model.transitions["count"][np.isin(model.transitions["state"], states)] = 0
        self._recompute_optimistic_values()
        self._recompute_greedy_values()

    @override
    def learn(self, after_batch: BatchCallback | None = None) -> bool:
        is_done = super().learn(after_batch)
        if is_done and not self.is_deterministic:
            self._recompute_greedy_values()
        return is_done

    @override
    def policy(self) -> TablePolicy:
        self._sweep_greedy_values()
        table = self._agent_state.greedy_table
        actions = table.greedy_actions[: self.session.visited_state_count]
        return TablePolicy(np.eye(len(table.q_values)), actions)

    @override
    def snapshot(self) -> Iterable[Event]:
        agent_state, states = self._agent_state, np.sort(self.visited_states)
        # Computing Q-values sets greedy actions, and a snapshot must not affect learning.
        table = agent_state.optimistic_table
        table = table._replace(greedy_actions=table.greedy_actions.copy())
        q_values = np.zeros((len(states), len(table.q_values)))
        _collect_q_values(agent_state.model, table, states, q_values)
        q_values -= self.potential_function.potentials[self.visit_log.regions[states], None]
        yield QValuesEvent(
            initial=0.0 if self.has_potential else float(agent_state.scalars[0]["max_return"]),
            epsilon=0,
            state=states,
            q=q_values.astype(np.float32),
            visits=self.visit_log.visit_counts[states],
        )

    @override
    def _reserve_states(self) -> None:
        super()._reserve_states()
        agent_state, state_count = self._agent_state, len(self.visit_log.statuses)
        model = grow_fields(agent_state.model, state_count, *MODEL_STATE_FIELDS)
        # Each step of a batch can add one transition, and row 0 is unused.
        row_count = int(model.scalars[0]["transition_count"]) + len(self.visit_log.batch_steps) + 1
        agent_state = agent_state._replace(
            model=grow_fields(model, row_count, "transitions"),
            optimistic_table=_grow_value_table(agent_state.optimistic_table, state_count),
            greedy_table=_grow_value_table(agent_state.greedy_table, state_count),
        )
        self._agent_state = grow_fields(agent_state, state_count, "collected_rewards")

    @override
    def _run_batch(self, max_steps: int, max_episodes: int) -> None:
        self._run_kernel(_train_sweeping, self._agent_state, max_steps, max_episodes)
        scalars = self._agent_state.scalars[0]
        if scalars["max_collected_reward"] > scalars["max_return"] * (1 + RETURN_BOUND_TOLERANCE):
            # The task's bound on the return was an underestimate.
            scalars["max_return"] = 2 * scalars["max_collected_reward"]
            scalars["is_bound_valid"] = False
            self._recompute_optimistic_values()

    @override
    def _reset_optimism(self) -> None:
        """Double the prior weight, after discarding the first assumption that is still held.

        The first is that the potential bounds the values, and the second that the counts from a
        checkpoint are valid.
        """
        scalars = self._agent_state.scalars[0]
        if self.has_potential and scalars["is_potential_valid"]:
            scalars["is_potential_valid"] = False
        elif self._has_inherited_counts:
            self._has_inherited_counts = False
            self.reset_transitions(self.visited_states)
        self._increase_prior_weight()

    @override
    def _has_stalled(self, mean_episode_steps: float) -> bool:
        """Return whether the greedy value of the start states has been constant for the timeout."""
        agent_state, hyperparameters = self._agent_state, self.hyperparameters
        states = self.visited_states
        start_states = states[self.visit_log.statuses[states] == START_STATE]
        if self.is_deterministic:
            # Without a valid potential, any untried action may still shorten the path.
            if not (self.has_potential and agent_state.scalars[0]["is_potential_valid"]):
                return False
            if len(start_states) > hyperparameters.max_stall_start_count:
                return False
            self._sweep_greedy_values()
        else:
            # Recomputing makes the result independent of when evaluations requested the policy.
            self._recompute_greedy_values()

        # Express the value as the number of steps of discounting that gives it.
        model, step_count = agent_state.model, self.session.step_count
        mean_value = agent_state.greedy_table.values[start_states].mean()
        advantage = mean_value - model.scalars[0]["nonterminating_value"]
        start_value = np.log(max(abs(advantage), MIN_LOG_ARGUMENT)) / np.log(model.gamma)
        min_change = hyperparameters.min_improvement * mean_episode_steps
        if not abs(start_value - self._last_start_value) <= min_change:  # True for NaN too.
            self._last_change_step, self._last_start_value = step_count, start_value
        return step_count >= max(
            self._last_change_step + hyperparameters.stall_timeout_steps,
            self._last_change_step * hyperparameters.stall_timeout_factor,
        )

    @override
    def _extend_training(self) -> bool:
        """In a stochastic world, double the prior weight until it and the step count suffice."""
        hyperparameters = self.hyperparameters
        prior_count = self._agent_state.model.scalars[0]["prior_count"]
        has_enough_evidence = (
            prior_count >= 2**hyperparameters.min_prior_doublings
            and self.step_count >= hyperparameters.min_stochastic_steps
        )
        if self.is_deterministic or has_enough_evidence:
            return False
        self._increase_prior_weight()
        return True

    def _increase_prior_weight(self) -> None:
        """Halve the weight of every sample, so that actions with unlucky samples are retried."""
        model = self._agent_state.model
        model.optimism[:] **= 0.5
        model.scalars["prior_count"] *= 2
        self._recompute_optimistic_values()

    def _sweep_greedy_values(self) -> None:
        """Process the queue of the greedy table, within a budget of backups for each state."""
        if self.is_deterministic:
            backups_per_state = self.hyperparameters.deterministic_backups_per_state
        else:
            backups_per_state = self.hyperparameters.stochastic_backups_per_state
        max_backups = backups_per_state * len(self.visited_states)
        model, table = self._agent_state.model, self._agent_state.greedy_table
        if process_queue(model, table, max_backups) == max_backups and self.is_deterministic:
            self._recompute_greedy_values()

    def _recompute_greedy_values(self) -> None:
        agent_state = self._agent_state
        recompute_values(agent_state.model, agent_state.greedy_table, self.visited_states)

    def _recompute_optimistic_values(self) -> None:
        """Recompute the value bounds, and then the optimistic values."""
        agent_state = self._agent_state
        _update_value_bounds(agent_state, self.visit_log, self.potential_function)
        recompute_values(agent_state.model, agent_state.optimistic_table, self.visited_states)


def _grow_value_table(table: ValueTable, state_count: int) -> ValueTable:
    """Return `table` with capacity for at least `state_count` states."""
    table = grow_fields(table, state_count, "values", "greedy_actions")
    return table._replace(priority_queue=grow_fields(table.priority_queue, state_count + 1))
