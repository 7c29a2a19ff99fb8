"""Value iteration and exact policy evaluation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from absrl.abstractions.policy import TablePolicy
from absrl.evaluation.evaluator import PolicyEvaluator
from absrl.evaluation.exact import solve_mdp
from absrl.evaluation.greedy_policy import to_greedy_policy
from absrl.worlds.base import TERMINATED
from tests.helpers import find_state, generate_small_mazes, make_maze_env

# A step to the goal succeeds with probability 0.8. Otherwise the agent hits a wall, for -2.
STOCHASTIC_MAZE = "rules: wumpus\nSG"


def test_solve_mdp_discounts_corridor_rewards():
    world = make_maze_env("S.F.G")

    values = solve_mdp(world.table, 0.9).value

    assert values[find_state(world, 0, 3, 1)] == 0
    assert values[find_state(world, 0, 2, 1)] == -1
    assert values[find_state(world, 0, 0, 0)] == pytest.approx(-1 + 0.9 * 10_000 - 0.81)


def test_solve_mdp_weights_stochastic_outcomes():
    values = solve_mdp(make_maze_env(STOCHASTIC_MAZE).table, 0.9).value

    assert values[0] == pytest.approx((0.8 * 500 - 0.2 * 2) / (1 - 0.2 * 0.9))


@given(
    st.one_of(generate_small_mazes(), generate_small_mazes("wumpus"), generate_small_mazes("taxi"))
)
def test_solve_mdp_satisfies_bellman_equation(world):
    table, gamma = world.table, world.view.discount

    values = solve_mdp(table, gamma).value

    continues = table.outcome_flags & TERMINATED == 0
    targets = table.reward + gamma * values[table.next_state] * continues
    q = (targets[:, table.outcome_index] * table.probability).sum(axis=2)
    expected = np.where(table.action_mask, q, -np.inf).max(axis=1)
    is_nonterminal = table.action_mask.any(axis=1)
    assert values[is_nonterminal] == pytest.approx(expected[is_nonterminal], rel=1e-8, abs=1e-8)


def test_optimal_policy_reaches_goal_beyond_discount_horizon():
    world = make_maze_env("..S" + "." * 59_999 + "G")

    assert PolicyEvaluator(world, 0.999).optimal_result.steps == 60_000


def test_optimal_policy_avoids_trap():
    result = PolicyEvaluator(make_maze_env("STG\n..."), 0.999).optimal_result

    assert (result.steps, result.total_return, result.success) == (4, -3, 1)


def evaluate_stochastic_maze(max_steps):
    """Evaluate the optimal policy of `STOCHASTIC_MAZE`, truncated at `max_steps`."""
    world = make_maze_env(STOCHASTIC_MAZE)
    policy = to_greedy_policy(TablePolicy(solve_mdp(world.table, 0.9).q))
    return PolicyEvaluator(world, 0.9).exact_evaluator.evaluate_policy(policy, max_steps)


def test_evaluate_policy_computes_expectations():
    result = evaluate_stochastic_maze(max_steps=1000)

    expected = (1.25, 500 - 2 * 0.25, 1)
    assert (result.steps, result.total_return, result.success) == pytest.approx(expected)


def test_evaluate_policy_truncates_at_max_steps():
    assert evaluate_stochastic_maze(max_steps=2).success == pytest.approx(0.96)
