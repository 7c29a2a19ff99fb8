"""With calibrated rewards, the optimal policy completes every maze that can be completed."""

import numpy as np
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from absrl.errors import InputError
from absrl.evaluation.evaluator import PolicyEvaluator
from absrl.worlds.base import SUCCESS
from absrl.worlds.grid.rules import RULES
from absrl.worlds.grid.world import create_grid_world
from absrl.worlds.map_formats.reader import parse_maze
from absrl.worlds.registry import list_bundled_mazes, open_world

MARKS_BY_RULES = {"flags": "SGFF", "wumpus": "SG", "office": "SGCM", "taxi": "SDD"}


def build_world(text):
    return create_grid_world(parse_maze(text))


def evaluate_optimal_policy(world):
    return PolicyEvaluator(world, world.view.discount).optimal_result


def compute_max_success_probability(mdp):
    """Return the highest success probability of any policy, by undiscounted value iteration."""
    values = np.zeros(len(mdp.next_state))
    for _ in range(300):
        is_success = mdp.outcome_flags & SUCCESS > 0
        outcome_values = np.where(mdp.outcome_flags, is_success, values[mdp.next_state])
        q_values = (outcome_values[:, mdp.outcome_index] * mdp.probability).sum(axis=2)
        values = (q_values * mdp.action_mask).max(1)
    return values[mdp.start_states].mean()


@pytest.mark.parametrize(
    ("text", "expected_step_count"),
    [
        ("S..T..G", 6),
        ("rules: flags\nSTG\nH##", 2),
        ("GS" + "." * 3000 + "F", 6003),
        ("S" + "." * 60_000 + "G\nH" + "#" * 60_001, 60_001),
        ("S" + "T" * 30 + "FG", 32),
        ("rules: office\nslip: 0\nCTSTMTG", 8),
        ("rules: taxi\nslip: 0\nDTSTD", 8),
        ("rules: wumpus\nslip: 0\nKTSLG", 6),
        ("max_steps: 3\nSTG\n...", 2),
        ("max_steps: 13\nF...S.F..\n########G", 13),
    ],
    ids=lambda value: str(value)[:20],
)
def test_optimal_policy_succeeds_despite_traps_distance_or_step_limit(text, expected_step_count):
    optimum = evaluate_optimal_policy(build_world(text))

    assert (optimum.steps, optimum.success) == (expected_step_count, 1)


def test_optimal_policy_crosses_corridor_between_pits():
    optimum = evaluate_optimal_policy(build_world("rules: wumpus\n#HHHHH#\nS.....G\n#HHHHH#"))

    assert optimum.success == pytest.approx(0.8**5, rel=1e-3)


def test_default_step_limit_suffices_when_slip_is_high():
    world = build_world("rules: wumpus\nslip: 0.99\nS" + "." * 30 + "G")

    assert evaluate_optimal_policy(world).success > 0.99


def test_description_states_calibrated_goal_reward():
    assert "+2,000 for finishing" in build_world("S..T..G").view.description


def test_calibration_keeps_explicit_goal_reward():
    assert evaluate_optimal_policy(build_world("goal_reward: 0\nS..T..G")).success == 0


@pytest.mark.parametrize("name", list_bundled_mazes())
def test_calibration_keeps_goal_reward_of_bundled_maze(name):
    world = open_world(name)
    maze, mdp = world.view.maze, world.table

    expected = (RULES[maze.rules].rewards | maze.rewards)["goal"]
    assert set(mdp.reward[mdp.outcome_flags & SUCCESS > 0]) == {expected}


@settings(max_examples=30)
@given(
    st.integers(0, 2**20),
    st.sampled_from(list(MARKS_BY_RULES)),
    st.sampled_from([0, 0.1, 0.3, 0.9]),
)
def test_optimal_policy_nearly_maximizes_success_probability(seed, rules, slip):
    rng, marks = np.random.default_rng(seed), list(MARKS_BY_RULES[rules])
    cells = rng.choice(list(".#TH"), (rng.integers(2, 5), 8), p=[0.6, 0.1, 0.2, 0.1])
    cells.flat[rng.choice(cells.size, len(marks), replace=False)] = marks
    try:
        world = build_world(f"rules: {rules}\nslip: {slip}\n" + "\n".join(map("".join, cells)))
    except InputError:
        reject()

    min_success = (0.8 if slip else 1) * compute_max_success_probability(world.table)
    assert evaluate_optimal_policy(world).success >= min_success - 1e-9
