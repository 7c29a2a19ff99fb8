import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from absrl.abstractions.shaping import compute_shaping_reward
from absrl.evaluation import exact
from absrl.worlds.base import TERMINATED
from tests.helpers import generate_small_mazes


@pytest.mark.parametrize(("terminated", "expected"), [(False, 0.5 * 10 - 3), (True, -3)])
def test_shaping_reward_ignores_next_potential_when_terminated(terminated, expected):
    assert compute_shaping_reward(0.5, 3, 10, terminated) == expected


@given(generate_small_mazes(), st.integers(0, 1000))
def test_shaping_reward_shifts_optimal_q_values_by_potential(world, seed):
    table, gamma = world.table, world.view.discount
    potential = np.random.default_rng(seed).uniform(0, 1000, world.view.state_count)
    terminated = table.outcome_flags & TERMINATED > 0
    shaping_rewards = np.vectorize(compute_shaping_reward)(
        gamma, potential[:, None], potential[table.next_state], terminated
    )

    shaped = exact.solve_mdp(table._replace(reward=table.reward + shaping_rewards), gamma).q

    # The solver's Q-values are defined up to one constant.
    unshaped, is_valid = exact.solve_mdp(table, gamma).q, table.action_mask
    assert np.ptp((shaped + potential[:, None])[is_valid] - unshaped[is_valid]) < 1e-5
