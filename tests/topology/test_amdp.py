"""Building the abstract MDP, and value iteration on it."""

import numpy as np
import pytest
from hypothesis import given

import absrl
from absrl.topology.amdp import Amdp, build_unit_amdp
from absrl.topology.value_iteration import iterate_values
from tests.helpers import generate_small_mazes, make_maze_env


def get_edges(amdp):
    """Return the (reward, duration) of each (source, target)."""
    pairs = zip(amdp.source.tolist(), amdp.target.tolist(), strict=True)
    return dict(zip(pairs, zip(amdp.reward, amdp.duration, strict=True), strict=True))


def test_unit_amdp_matches_algorithm_2():
    experience = absrl.explore(make_maze_env("S.T..G"))

    amdp = build_unit_amdp(experience, np.array([0, 0, 1, 2, 2, 2]), 0.5)

    rewards = {pair: reward for pair, (reward, _) in get_edges(amdp).items()}
    # The goal has a self-loop although no step into the goal changes the abstract state.
    assert rewards == {(0, 1): -1, (1, 0): -30, (1, 2): -30, (2, 1): -1, (2, 2): 0}
    assert list(iterate_values(amdp))[-1] == pytest.approx([-16, -30, 0])


def test_observed_amdp_has_discounted_rewards_of_paths_between_centers():
    world = make_maze_env("goal_reward: 64\nS.....G")

    amdp = absrl.solve(world, absrl.explore(world), [0, 0, 0, 1, 1, 1, -1], gamma=0.5).amdp

    edges, three_steps = get_edges(amdp), (-1 - 0.5 - 0.25, 3)
    assert (edges[0, 1], edges[1, 0], edges[1, -1]) == (three_steps, three_steps, (-1 + 32, 2))
    assert list(iterate_values(amdp))[-1] == pytest.approx([-1.75 + 31 / 8, 31])


@given(generate_small_mazes())
def test_observed_amdp_is_exact_when_each_state_is_a_region(world):
    experience = absrl.explore(world)
    partition = np.where(experience.is_nonterminal, np.arange(world.view.state_count), -1)

    potential = absrl.solve(world, experience, partition, optimism=0).potential

    has_actions = world.table.action_mask.any(axis=1)
    expected = absrl.optimal_values(world)[has_actions]
    assert potential[has_actions] == pytest.approx(expected, abs=1e-5)


def test_potential_is_bounded_when_regions_span_subspaces():
    world = absrl.load("four_rooms")
    rows, columns, _ = world.view.coordinates.T

    abstraction = absrl.solve(world, absrl.explore(world), rows // 3 * 10 + columns // 3)

    # An AMDP that could collect the flag repeatedly would exceed this.
    assert abstraction.potential.max() < 1.05 * absrl.optimal_values(world).max()


def test_value_iteration_yields_sweep_that_changes_only_terminal_edges():
    amdp = Amdp(
        state_count=2,
        source=np.array([0, 1]),
        target=np.array([1, -1]),
        reward=np.array([0.0, 8]),
        duration=np.ones(2),
        guessed=np.zeros(2, bool),
        gamma=0.5,
    )

    assert [values.tolist() for values in iterate_values(amdp)] == [[0, 0], [0, 8], [4, 8]]
