"""The paper's Algorithm 1: SARSA on an intrinsic reward for novelty and for constant rewards."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from absrl.core.action_selection import Actions, select_epsilon_greedy
from absrl.core.session import Session
from absrl.core.updates import move_toward_target
from absrl.kernels import stepping
from absrl.kernels.jit import kernel
from absrl.kernels.stepping import Env
from absrl.tabular.learner import STEP, write_step
from absrl.topology.events import VisitsEvent
from absrl.topology.settings import ExploreSettings
from absrl.worlds.base import TERMINATED

SNAPSHOT_COUNT = 12
MAX_TRIED_VALUE = -1e-9  # Just below the value of an untried action, which is 0.
MIN_DISCOUNT_COMPLEMENT = 0.01  # The lower bound on 1 - gamma, which keeps terminal values finite.


class SarsaState(NamedTuple):
    """The tables and parameters of Algorithm 1."""

    q_values: NDArray[np.float64]  # [state, action]; -inf for an invalid action
    visit_counts: NDArray[np.int32]  # [state]
    steps: NDArray[np.void]  # A STEP record for each step that may be taken.
    restart_states: NDArray[np.int32]  # The states in which an episode may begin.
    next_action: NDArray[np.int64]  # Shape (1,).
    mean_reward: NDArray[np.float64]  # Shape (1,): this episode's exponential moving average.
    actions: Actions
    alpha: float
    gamma: float
    epsilon: float
    beta: float  # The penalty for each previous visit.
    theta: float  # The penalty for a deviation from `mean_reward`.
    rho: float  # The decay of `mean_reward`.


@kernel
def _run_sarsa(env: Env, rng: np.random.Generator, sarsa: SarsaState) -> None:
    """Take and record the steps of Algorithm 1, while `env` allows more steps."""
    q_values, actions, epsilon = sarsa.q_values, sarsa.actions, sarsa.epsilon
    while stepping.has_room(env):
        is_first = not stepping.is_underway(env)
        if is_first:
            # The first episode begins at the world's own start, to discover that state.
            if len(sarsa.restart_states) > 0 and stepping.steps_taken(env) > 0:
                index = int(rng.random() * len(sarsa.restart_states))
                stepping.start_at(env, sarsa.restart_states[index])
            stepping.start_if_needed(env, rng)
        state = stepping.current_state(env)
        if is_first:
            sarsa.next_action[0] = select_epsilon_greedy(q_values[state], actions, epsilon, rng)[0]
            sarsa.mean_reward[0] = 0.0
            sarsa.visit_counts[state] += 1
        action = sarsa.next_action[0]
        step = sarsa.steps[stepping.steps_taken(env)]
        next_state, reward, outcome = stepping.take_step(env, rng, action)
        write_step(step, state, action, next_state, reward, outcome, is_first)
        sarsa.visit_counts[next_state] += 1

        # The intrinsic reward of line 12.
        reward_deviation = abs(reward - sarsa.mean_reward[0])
        target = -sarsa.beta * sarsa.visit_counts[next_state] - sarsa.theta * reward_deviation
        sarsa.mean_reward[0] += (1 - sarsa.rho) * (reward - sarsa.mean_reward[0])
        # Mark the action as tried first, so that a self-loop is not selected again as untried.
        q_values[state, action] = min(q_values[state, action], MAX_TRIED_VALUE)
        if outcome & TERMINATED:
            # All intrinsic rewards are negative, so a terminal value of 0 would attract the agent.
            target /= max(1 - sarsa.gamma, MIN_DISCOUNT_COMPLEMENT)
        else:
            next_action = select_epsilon_greedy(q_values[next_state], actions, epsilon, rng)[0]
            sarsa.next_action[0] = next_action
            target += sarsa.gamma * q_values[next_state, next_action]
        q_values[state, action] = move_toward_target(q_values[state, action], target, sarsa.alpha)


def explore_by_sarsa(session: Session, settings: ExploreSettings) -> NDArray[np.void]:
    """Run Algorithm 1, and return its STEP records.

    As in the paper, the agent knows all states and restarts at random ones.
    """
    enumeration = session.listing()
    enumeration.index_all_states()
    action_masks, episode_length = session.action_masks, settings.explore_length
    restart_states = np.flatnonzero(action_masks.any(axis=1) & enumeration.view.restartable)
    sarsa = SarsaState(
        q_values=np.where(action_masks, 0.0, -np.inf),
        visit_counts=np.zeros(len(action_masks), np.int32),
        steps=np.zeros(settings.explore_episodes * episode_length, STEP),
        restart_states=restart_states.astype(np.int32),
        next_action=np.zeros(1, np.int64),
        mean_reward=np.zeros(1),
        actions=tuple(range(action_masks.shape[1])),
        alpha=settings.explore_alpha,
        gamma=settings.explore_gamma,
        epsilon=settings.explore_epsilon,
        beta=settings.beta,
        theta=settings.theta,
        rho=settings.rho,
    )
    snapshot_episodes = np.linspace(0, settings.explore_episodes, SNAPSHOT_COUNT + 1).round()
    for episode_count in np.diff(snapshot_episodes):
        if episode_count and not session.is_finished:
            session.play(
                _run_sarsa, sarsa, phase="explore", episodes=int(episode_count), cap=episode_length
            )
            session.record(VisitsEvent(visits=sarsa.visit_counts))
    return sarsa.steps[: session.step_count]
