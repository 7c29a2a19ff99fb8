import numpy as np
import pytest
from hypothesis import given

import absrl
from absrl.tabular.potential_function import create_potential_function
from absrl.tabular.prioritized_sweeping import SweepingLearner
from tests.helpers import generate_small_mazes, make_maze_env, make_training_context

UP, RIGHT, DOWN, LEFT = range(4)
CORRIDOR = "goal_reward: 64\nS..G"


def create_learner(world):
    return SweepingLearner(*make_training_context(world, "sweeping", gamma=0.5))


def get_q_values(learner):
    """Return the shaped optimistic Q-values of the visited states."""
    (event,) = learner.snapshot()
    return event.q


@given(generate_small_mazes())
def test_start_value_converges_to_optimal_value(world):
    result = absrl.run(world, "sweeping")

    start_state, arrays = world.table.start_states[0], result.arrays["q"]
    actual = arrays["q"][arrays["state"] == start_state].max()
    assert result.summary.solved
    assert actual == pytest.approx(absrl.optimal_values(world)[start_state], rel=1e-5)


def test_q_values_converge_to_discounted_returns():
    learner = create_learner(make_maze_env(CORRIDOR))

    learner.learn()

    assert get_q_values(learner)[:, RIGHT] == pytest.approx([-1 - 0.5 + 64 / 4, -1 + 64 / 2, 64])


def test_shaped_q_values_differ_from_returns_by_potential():
    world, potential = make_maze_env(CORRIDOR), np.array([70.0, 80, 90, 100, 0])
    learner = create_learner(world)
    learner.set_potential(
        create_potential_function(world.view.coordinates, np.arange(4), potential)
    )

    learner.learn()

    assert get_q_values(learner)[:, RIGHT] == pytest.approx([14.5 - 70, 31 - 80, 64 - 90])


def test_reset_transitions_restores_value_bound():
    world = make_maze_env(CORRIDOR)
    learner = create_learner(world)
    learner.learn()

    learner.reset_transitions(np.array([1], np.int32))

    q_values, value_bound = get_q_values(learner), world.view.max_return
    assert q_values[1, [LEFT, RIGHT]].tolist() == [value_bound] * 2
    assert q_values[0, RIGHT] == pytest.approx(-1 + 0.5 * value_bound)
