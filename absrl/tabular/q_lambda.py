"""Watkins Q(λ) with replacing traces, optional reward shaping and optional state aggregation."""

import math
from collections.abc import Iterable
from typing import NamedTuple, override

import numpy as np
from numpy.typing import NDArray

from absrl.abstractions.policy import TablePolicy
from absrl.core.action_selection import (
    NO_PREFERENCE,
    Actions,
    find_max_value,
    select_epsilon_greedy,
)
from absrl.core.buffers import export_arrays, grow_fields, restore_arrays, truncate_fields
from absrl.core.session import Session
from absrl.core.stopping import has_converged
from absrl.core.updates import (
    compute_remaining_return_bound,
    compute_shaping_reward,
    compute_step_size,
    compute_td_target,
    move_toward_target,
)
from absrl.kernels import stepping
from absrl.kernels.jit import inlined, kernel
from absrl.kernels.stepping import Env
from absrl.record.events import QValuesEvent
from absrl.record.schema import Arrays, Event
from absrl.tabular.hyperparameters import QLambdaHyperparameters
from absrl.tabular.learner import (
    MAX_BATCH_STEPS,
    TabularLearner,
    VisitLog,
    get_next_step_slot,
    record_step,
    record_visit,
    write_step,
)
from absrl.tabular.potential_function import NO_REGION, PotentialFunction, find_region
from absrl.tabular.settings import QLambdaSettings
from absrl.worlds.base import SUCCESS, TERMINATED

DEFAULT_HYPERPARAMETERS = QLambdaHyperparameters()
NO_TRACE = -1
MAX_ACTION_VISIT_COUNT = 2**30
ROW_FIELDS = ("q_values", "visit_counts", "is_initialized", "trace_slots")

SCALARS_DTYPE = np.dtype(
    [
        ("episode", np.int64),  # The current episode, counted from 1.
        ("last_change_episode", np.int64),  # The last episode with a nonzero TD error.
        ("last_success_episode", np.int64),
        ("newest_trace_slot", np.int64),
        ("active_trace_count", np.int64),
        ("collected_reward", np.float64),  # The sum of this episode's positive rewards.
        ("min_initial_value", np.float64),  # A lower bound on unshaped initial Q-values.
    ]
)


class QLambdaState(NamedTuple):
    """The tables and parameters of the Q(λ) kernel.

    A row is a state. With aggregation, the first rows are the regions, and the rows of the states
    that are in no region follow them.

    Traces only decay, so they are stored as a ring buffer of the latest state-action pairs, with
    one weight for each age.
    """

    q_values: NDArray[np.float64]  # [row, action]
    visit_counts: NDArray[np.int32]  # [row, action]
    is_initialized: NDArray[np.bool_]  # [row]
    trace_slots: NDArray[np.int16]  # [row, action]: its latest slot in `trace_pairs`
    trace_pairs: NDArray[np.int64]  # [slot]: row * action_count + action, or NO_TRACE
    trace_weights: NDArray[np.float64]  # [age]
    masked_q_values: NDArray[np.float64]  # [action], for one state; -inf for an invalid action
    scalars: NDArray[np.void]  # One SCALARS_DTYPE record.
    actions: Actions
    alpha: float
    alpha_halving_count: float
    min_visit_count: float  # An action with fewer visits is undersampled.
    gamma: float
    epsilon_start: float
    epsilon_end: float
    epsilon_episodes: int
    initial_q: float  # NaN selects the bound on the remaining return.
    initial_noise: float
    max_return: float
    terminal_potential: bool
    use_aggregation: bool
    is_deterministic: bool


@inlined
def _compute_epsilon(agent_state: QLambdaState) -> float:
    """Compute ε for the current episode from the linear schedule."""
    completed_episodes = max(0, agent_state.scalars[0]["episode"] - 1)
    progress = min(1.0, completed_episodes / max(1, agent_state.epsilon_episodes - 1))
    start, end = agent_state.epsilon_start, agent_state.epsilon_end
    return start + progress * (end - start)


@kernel
def _train_q_lambda(
    env: Env,
    rng: np.random.Generator,
    agent_state: QLambdaState,
    log: VisitLog,
    potential_function: PotentialFunction,
) -> None:
    """Take ε-greedy steps, each with a Q(λ) update, while `env` allows more steps."""
    scalars, epsilon = agent_state.scalars[0], _compute_epsilon(agent_state)
    masked_q_values, actions = agent_state.masked_q_values, agent_state.actions
    potentials = potential_function.potentials
    while stepping.has_room(env):
        is_first = stepping.start_if_needed(env, rng)
        state = stepping.current_state(env)
        if is_first:
            scalars["episode"] += 1
            scalars["active_trace_count"], scalars["collected_reward"] = 0, 0.0
            epsilon = _compute_epsilon(agent_state)
        row = _visit_state(env, rng, agent_state, log, potential_function, state, is_first)

        # After a successful episode with no TD error, break ties as the evaluated policy does.
        # Among many tied paths, random tie-breaking might never verify that policy's path.
        is_verifying = (
            scalars["last_change_episode"]
            < scalars["episode"] - 1
            == scalars["last_success_episode"]
        )
        preferred_action = int(np.argmax(masked_q_values)) if is_verifying else NO_PREFERENCE
        action, is_greedy = select_epsilon_greedy(
            masked_q_values, actions, epsilon, rng, preferred_action
        )
        next_state, reward, outcome = stepping.take_step(env, rng, action)
        scalars["collected_reward"] += max(reward, 0.0)

        # Only termination drops the bootstrap term. A truncated episode keeps it.
        terminated = outcome & TERMINATED != 0
        discount = next_value = 0.0
        if terminated:
            next_potential = potentials[find_region(env, potential_function, next_state)]
        else:
            _visit_state(env, rng, agent_state, log, potential_function, next_state, False)
            next_potential = potentials[log.regions[next_state]]
            discount, next_value = agent_state.gamma, find_max_value(masked_q_values, actions)
        shaping_reward = compute_shaping_reward(
            agent_state.gamma,
            potentials[log.regions[state]],
            next_potential,
            terminated and not agent_state.terminal_potential,
        )

        old_value = agent_state.q_values[row, action]
        visit_count = agent_state.visit_counts[row, action]
        target = compute_td_target(reward + shaping_reward, discount, next_value)
        if len(agent_state.trace_pairs) > 1:
            _update_traces(agent_state, row, action, is_greedy, target - old_value)
        alpha = compute_step_size(agent_state.alpha, agent_state.alpha_halving_count, visit_count)
        new_value = move_toward_target(old_value, target, alpha)
        agent_state.q_values[row, action] = new_value
        agent_state.visit_counts[row, action] = min(visit_count + 1, MAX_ACTION_VISIT_COUNT)

        has_td_error = target != old_value
        if outcome & SUCCESS:
            scalars["last_success_episode"] = scalars["episode"]
        if has_td_error:
            scalars["last_change_episode"] = scalars["episode"]
        stepping.note_update(
            env, reward, shaping_reward, discount, next_value, target, old_value, new_value
        )
        write_step(get_next_step_slot(log), state, action, next_state, reward, outcome, is_first)
        is_model_change = (
            has_td_error if agent_state.is_deterministic else is_greedy and visit_count == 0
        )
        record_step(log, is_model_change, is_greedy and visit_count < agent_state.min_visit_count)


@inlined
def _visit_state(
    env: Env,
    rng: np.random.Generator,
    agent_state: QLambdaState,
    log: VisitLog,
    potential_function: PotentialFunction,
    state: int,
    is_start: bool,
) -> int:
    """Record a visit to `state`, load its values into `masked_q_values`, and return its row.

    A row is initialized when it is first used.
    """
    record_visit(env, log, potential_function, state, is_start)
    row, region = state, log.regions[state]
    if agent_state.use_aggregation:
        row = region if region != NO_REGION else row + len(potential_function.potentials)

    if not agent_state.is_initialized[row]:
        scalars, potential = agent_state.scalars[0], potential_function.potentials[region]
        initial_value = agent_state.initial_q
        if np.isnan(initial_value):
            return_bound = compute_remaining_return_bound(
                agent_state.max_return, scalars["collected_reward"]
            )
            initial_value = return_bound - potential
        agent_state.q_values[row, :] = max(initial_value, scalars["min_initial_value"] - potential)
        agent_state.is_initialized[row] = True
        if agent_state.initial_noise > 0:
            for action in range(len(agent_state.actions)):
                agent_state.q_values[row, action] += agent_state.initial_noise * rng.random()

    for action in range(len(agent_state.actions)):
        agent_state.masked_q_values[action] = (
            agent_state.q_values[row, action] if stepping.is_open(env, state, action) else -np.inf
        )
    return row


@inlined
def _update_traces(
    agent_state: QLambdaState, row: int, action: int, is_greedy: bool, td_error: float
) -> None:
    """Apply `td_error` to the previous pairs with active traces, then add this pair's trace."""
    ring, scalars = agent_state.trace_pairs, agent_state.scalars[0]
    action_count = len(agent_state.actions)
    pair, newest_slot = row * action_count + action, scalars["newest_trace_slot"]
    # Watkins's cut: rewards after an exploratory action do not evaluate the greedy policy.
    trace_count = scalars["active_trace_count"] if is_greedy else 0
    if ring[agent_state.trace_slots[row, action]] == pair:
        ring[agent_state.trace_slots[row, action]] = NO_TRACE
    if td_error != 0:
        for age in range(trace_count):
            if ring[newest_slot - age] != NO_TRACE:
                index = divmod(ring[newest_slot - age], action_count)
                alpha = compute_step_size(
                    agent_state.alpha,
                    agent_state.alpha_halving_count,
                    agent_state.visit_counts[index],
                )
                agent_state.q_values[index] += alpha * td_error * agent_state.trace_weights[age + 1]
    newest_slot = newest_slot + 1 if newest_slot + 1 < len(ring) else 0
    ring[newest_slot], agent_state.trace_slots[row, action] = pair, newest_slot
    scalars["newest_trace_slot"] = newest_slot
    scalars["active_trace_count"] = min(trace_count + 1, len(ring) - 1)


class QLambdaLearner(TabularLearner[QLambdaHyperparameters]):
    """Watkins Q(λ). With `use_aggregation`, the states of a region share one row of Q-values."""

    def __init__(
        self,
        session: Session,
        settings: QLambdaSettings,
        use_aggregation: bool = False,
        hyperparameters: QLambdaHyperparameters = DEFAULT_HYPERPARAMETERS,
    ) -> None:
        task, action_count = session.task, len(session.task.actions)
        has_exact_updates = settings.alpha == 1 and settings.alpha_halves is None
        is_deterministic = task.deterministic and has_exact_updates and settings.epsilon_end == 0
        super().__init__(
            session,
            hyperparameters,
            stops_at_convergence=settings.episodes is None,
            is_deterministic=is_deterministic and not use_aggregation,
        )
        self._min_episodes = settings.min_episodes

        decay, ring_size = settings.gamma * settings.trace_decay, 1
        if decay:
            ring_size += int(math.log(hyperparameters.min_trace) / math.log(decay))
        min_visit_count = hyperparameters.min_visit_count
        if settings.alpha_halves:
            min_visit_count = hyperparameters.min_step_size_decay * settings.alpha_halves
        scalars = np.zeros(1, SCALARS_DTYPE)
        scalars["min_initial_value"] = -np.inf
        self._agent_state = QLambdaState(
            q_values=np.zeros((0, action_count)),
            visit_counts=np.zeros((0, action_count), np.int32),
            is_initialized=np.zeros(0, bool),
            trace_slots=np.zeros((0, action_count), np.int16),
            trace_pairs=np.full(ring_size, NO_TRACE),
            trace_weights=decay ** np.arange(ring_size, dtype=np.float64),
            masked_q_values=np.zeros(action_count),
            scalars=scalars,
            actions=tuple(range(action_count)),
            alpha=settings.alpha,
            alpha_halving_count=float(settings.alpha_halves or np.inf),
            min_visit_count=float(min_visit_count),
            gamma=settings.gamma,
            epsilon_start=settings.epsilon_start,
            epsilon_end=settings.epsilon_end,
            epsilon_episodes=settings.epsilon_episodes,
            initial_q=np.nan if settings.initial_q is None else settings.initial_q,
            initial_noise=settings.initial_noise,
            max_return=float(task.max_return),
            terminal_potential=settings.terminal_potential,
            use_aggregation=use_aggregation,
            is_deterministic=self.is_deterministic,
        )

    @override
    def load_checkpoint(self, arrays: Arrays, potential_function: PotentialFunction) -> None:
        super().load_checkpoint(arrays, potential_function)
        agent_state = restore_arrays(self._agent_state, "q", arrays, *ROW_FIELDS, "scalars")
        agent_state.trace_slots[:] = 0
        agent_state.scalars["active_trace_count"] = agent_state.scalars["newest_trace_slot"] = 0
        self._agent_state = agent_state

    @override
    def knowledge(self) -> Arrays:
        row_count = self.session.visited_state_count + len(self.potential_function.potentials)
        agent_state = truncate_fields(self._agent_state, row_count, *ROW_FIELDS)
        return super().knowledge() | export_arrays(agent_state, "q")

    @override
    def set_potential(self, potential_function: PotentialFunction) -> None:
        """Replace the potential function, and discard the Q-values, which depend on it."""
        super().set_potential(potential_function)
        self._agent_state.is_initialized[:] = False
        self._agent_state.visit_counts[:] = 0
        self._agent_state.q_values[:] = 0.0

    @override
    def policy(self) -> TablePolicy:
        q_values = self._agent_state.q_values
        if self._agent_state.use_aggregation:
            return TablePolicy(q_values, self._find_aggregated_rows())
        return TablePolicy(q_values[: self.session.visited_state_count])

    @override
    def snapshot(self) -> Iterable[Event]:
        agent_state, visit_counts = self._agent_state, self.visit_log.visit_counts
        states = np.flatnonzero(visit_counts).astype(np.int32)
        rows = self._find_aggregated_rows()[states] if agent_state.use_aggregation else states
        q_values = np.where(self.session.action_masks[states], agent_state.q_values[rows], -np.inf)
        initial_q = agent_state.initial_q
        yield QValuesEvent(
            initial=agent_state.max_return if np.isnan(initial_q) else initial_q,
            epsilon=_compute_epsilon(agent_state),
            state=states,
            q=q_values.astype(np.float32),
            visits=visit_counts[states],
        )

    def _find_aggregated_rows(self) -> NDArray[np.int32]:
        """Return the row of Q-values that each state of the session uses under aggregation."""
        regions = self.potential_function.find_regions(self.session.state_features)
        first_state_row = len(self.potential_function.potentials)
        state_rows = np.arange(len(regions), dtype=np.int32) + first_state_row
        return np.where(regions == NO_REGION, state_rows, regions)

    @override
    def _reserve_states(self) -> None:
        super()._reserve_states()
        row_count = len(self.visit_log.statuses) + len(self.potential_function.potentials)
        self._agent_state = grow_fields(self._agent_state, row_count, *ROW_FIELDS)

    @override
    def _run_batch(self, max_steps: int, max_episodes: int) -> None:
        self._run_kernel(_train_q_lambda, self._agent_state, max_steps, max_episodes)

    @override
    def _compute_check_interval(self) -> int:
        if self._min_episodes is None:
            return super()._compute_check_interval()
        return self.hyperparameters.plateau_check_episodes

    @override
    def _check_convergence(self) -> bool:
        """Return whether learning has converged.

        With `min_episodes`, the test is whether the episodes after that many have reached a
        plateau, and the optimism is never reset.
        """
        if self._min_episodes is None:
            return super()._check_convergence()
        session, check_interval = self.session, self.hyperparameters.plateau_check_episodes
        if self.visit_log.counters[0]["episode_count"] < check_interval:
            return False
        self.visit_log.counters[:] = 0
        extra_count = int(self._agent_state.scalars[0]["episode"]) - self._min_episodes
        if extra_count <= 0 and session.is_recording:
            # Regular snapshots are spaced by steps, and most steps fall in the first episodes.
            for event in self.snapshot():
                session.record(event)
        if extra_count < check_interval or not self._stops_at_convergence:
            return False
        extra_episodes = session.episodes[session.episodes["phase"] == "learn"][-extra_count:]
        if has_converged(extra_episodes, session.task):
            self._run_greedy_trials()
            return True
        return len(extra_episodes) >= self.hyperparameters.max_extra_episodes

    @override
    def _extend_training(self) -> bool:
        """Run the greedy trials, after which no further training is needed."""
        self._run_greedy_trials()
        return False

    def _run_greedy_trials(self) -> None:
        """Alternate learning and frozen greedy episodes until the greedy ones do as well.

        Noise in the Q-values leaves cycles in the greedy policy. A learning agent escapes them by
        updating its values, so its own episodes do not reveal them.
        """
        if self.is_deterministic or not self._stops_at_convergence:
            return
        for _ in range(self.hyperparameters.max_trial_rounds):
            learning = self._run_trial_episodes(self._agent_state, self.session.task.max_steps)
            if self.session.is_finished:
                break
            frozen_state = self._agent_state._replace(alpha=0.0, epsilon_start=0.0, epsilon_end=0.0)
            max_steps = self.hyperparameters.trial_length_factor * int(learning["steps"].max())
            greedy = self._run_trial_episodes(frozen_state, max_steps)
            is_as_short = greedy["steps"].sum() <= learning["steps"].sum()
            if is_as_short and greedy["success"].sum() >= learning["success"].sum():
                break

    def _run_trial_episodes(
        self, agent_state: QLambdaState, max_episode_steps: int
    ) -> NDArray[np.void]:
        """Run one trial with the parameters of `agent_state`, and return its episode records."""
        session, start = self.session, len(self.session.episodes)
        end = start + self.hyperparameters.trial_episode_count
        while (remaining_count := end - len(session.episodes)) and not session.is_finished:
            self._reserve_states()
            tables = {name: getattr(self._agent_state, name) for name in ROW_FIELDS}
            agent_state = agent_state._replace(**tables)
            self._run_kernel(
                _train_q_lambda, agent_state, MAX_BATCH_STEPS, remaining_count, max_episode_steps
            )
        return session.episodes[start:]

    @override
    def _reset_optimism(self) -> None:
        """Discard the Q-values and raise their initial value, up to the bound on the return."""
        agent_state, hyperparameters = self._agent_state, self.hyperparameters
        min_initial_value = max(
            hyperparameters.optimism_growth_factor * agent_state.scalars[0]["min_initial_value"],
            agent_state.max_return / hyperparameters.initial_optimism_divisor,
        )
        agent_state.scalars["min_initial_value"] = min(min_initial_value, agent_state.max_return)
        agent_state.is_initialized[:], agent_state.visit_counts[:] = False, 0
