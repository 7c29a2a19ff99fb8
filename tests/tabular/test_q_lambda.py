from dataclasses import replace

import numpy as np
import pytest

import absrl
from absrl.tabular.hyperparameters import QLambdaHyperparameters
from absrl.tabular.potential_function import create_potential_function
from absrl.tabular.q_lambda import QLambdaLearner
from absrl.worlds.base import TERMINATED, FeatureIndex
from tests.helpers import make_maze_env, make_training_context

UP, RIGHT, DOWN, LEFT = range(4)


def make_corridor(text):
    """Make a maze in which RIGHT is the only valid action."""
    world = make_maze_env(text)
    action_mask = world.table.action_mask & (np.arange(4) == RIGHT)
    return replace(world, dynamics=world.table._replace(action_mask=action_mask))


def create_learner(world, potential=None, **user_settings):
    """Create a learner with initial Q-values of 0, and optionally a potential for each state."""
    session, settings = make_training_context(world, "q", **{"initial_q": 0} | user_settings)
    learner = QLambdaLearner(session, settings)
    if potential is not None:
        regions, potentials = np.arange(len(potential)), np.append(potential, 0.0)
        learner.set_potential(
            create_potential_function(world.view.coordinates, regions, potentials)
        )
    return learner


def test_traces_propagate_td_errors_within_episode():
    world = make_corridor("goal_reward: 8\nS..G")
    learner = create_learner(world, alpha=0.5, gamma=0.5, trace_decay=0.5, episodes=1)

    learner.learn()

    # The TD errors are -1, -1 and 8, and a trace decays to a quarter at each step.
    expected = [0.5 * (-1 - 1 / 4 + 8 / 16), 0.5 * (-1 + 8 / 4), 0.5 * 8]
    assert learner.policy().q[:3, RIGHT].tolist() == expected


def test_traces_are_dropped_below_min_trace():
    world = make_corridor("goal_reward: 8\nS..G")
    session, settings = make_training_context(
        world, "q", initial_q=0, alpha=0.5, gamma=0.5, trace_decay=0.5, episodes=1
    )
    hyperparameters = QLambdaHyperparameters(min_trace=0.1)
    learner = QLambdaLearner(session, settings, hyperparameters=hyperparameters)

    learner.learn()

    # The first pair's trace would be 1/16 at the last step.
    assert learner.policy().q[0, RIGHT] == 0.5 * (-1 - 1 / 4)


def test_traces_are_cleared_when_episode_ends():
    world = make_corridor("goal_reward: 8\nS.G")
    learner = create_learner(world, alpha=0.5, gamma=1, trace_decay=0.9, step_limit=3)

    learner.learn()

    assert learner.policy().q[1, RIGHT] == 4


def test_update_bootstraps_when_episode_is_truncated():
    world = make_maze_env("max_steps: 1\nS.G")
    learner = create_learner(world, gamma=0.5, initial_q=10, episodes=1)

    learner.learn()

    assert learner.policy().q[0, RIGHT] == -1 + 0.5 * 10
    assert learner.session.episodes[["success", "truncated"]].tolist() == [(0, 1)]


def test_step_size_decays_with_visit_count():
    world = make_maze_env("goal_reward: 8\nSG")
    learner = create_learner(world, alpha=0.5, alpha_halves=2, episodes=3)

    learner.learn()

    assert learner.policy().q[0, RIGHT] == pytest.approx(8 * (1 - 1 / 2 * 2 / 3 * 3 / 4))


@pytest.mark.parametrize(
    ("terminal_potential", "expected"), [(False, 0 - 3), (True, 0 + 0.5 * 100 - 3)]
)
def test_terminal_potential_counts_only_when_enabled(terminal_potential, expected):
    learner = create_learner(
        make_maze_env("SG"), [3, 100], terminal_potential=terminal_potential, gamma=0.5, episodes=1
    )

    learner.learn()

    assert learner.policy().q[0, RIGHT] == expected


@pytest.mark.parametrize("trace_decay", [0, 0.6, 0.9])
def test_trace_ring_buffer_matches_dense_traces(trace_decay):
    world = make_maze_env("rules: wumpus\nmax_steps: 40\nS..#\n.T..\nH..G")
    alpha, gamma = 0.3, 0.9
    # Each state has a distinct potential, so that no tie depends on rounding.
    potential = np.random.default_rng(0).random(world.view.state_count)
    learner = create_learner(
        world,
        potential,
        alpha=alpha,
        alpha_halves=None,
        gamma=gamma,
        trace_decay=trace_decay,
        epsilon_start=0.3,
        epsilon_end=0.3,
        step_limit=1500,
    )
    batches = []

    learner.learn(lambda steps: batches.append(steps.copy()))

    session = learner.session
    potential = potential[FeatureIndex(world.view.coordinates).find_rows(session.state_features)]
    q_values, traces = np.zeros((2, session.visited_state_count, 4))
    for step in np.concatenate(batches):
        state, action, next_state = step["source"], step["action"], step["target"]
        if step["is_first"] or q_values[state, action] < q_values[state].max():
            traces[:] = 0
        target = float(step["reward"]) - potential[state]
        if not step["outcome"] & TERMINATED:
            target += gamma * (q_values[next_state].max() + potential[next_state])
        traces[state, action] = 1
        q_values += alpha * (target - q_values[state, action]) * traces
        traces *= gamma * trace_decay
        traces[traces < 0.01] = 0
    assert learner.policy().q == pytest.approx(q_values)


@pytest.mark.parametrize("seed", range(3))
def test_last_episode_has_length_of_greedy_path_when_converged(seed):
    result = absrl.run(make_maze_env("scale: 6\nS...\n....\n....\n...G"), "q", seed=seed)

    assert result.summary.greedy_steps == result.episodes["steps"][-1] == 36
