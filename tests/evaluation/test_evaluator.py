"""The criteria by which a final greedy policy solves its task."""

from dataclasses import replace
from pathlib import Path
from typing import override

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

import absrl
from absrl.abstractions.policy import TablePolicy
from absrl.core import stopping
from absrl.evaluation.evaluator import PolicyEvaluator
from absrl.evaluation.exact import solve_mdp
from absrl.evaluation.greedy_policy import to_greedy_policy
from absrl.gym import WorldEnv
from absrl.methods import METHODS
from absrl.record.summary_formatting import format_summary_lines
from absrl.worlds.maze import TRAP
from tests.helpers import find_state, make_maze_env

UP, RIGHT, DOWN, LEFT = range(4)
STRAIGHT_PATH = {(0, 0): RIGHT, (0, 1): RIGHT}
STOCHASTIC_EPISODE_COUNT = 150
MAZE_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "mazes"


def is_solution(world, actions_by_features):
    """Return whether the policy meets the criterion, asserting that both evaluations agree."""
    q = np.zeros((world.view.state_count, 4))
    for features, action in actions_by_features.items():
        q[find_state(world, *features), action] = 1
    evaluator, policy = PolicyEvaluator(world, 0.999), to_greedy_policy(TablePolicy(q))
    is_passing = evaluator.meets_criterion(evaluator.evaluate_fully(policy))
    assert evaluator.meets_criterion(evaluator.evaluate_until_decided(policy)) is is_passing
    return is_passing


@pytest.mark.parametrize(("optimal_steps", "expected"), [(20, True), (19, False)])
def test_criterion_allows_ten_percent_more_steps(optimal_steps, expected):
    world = make_maze_env("S" + "." * (optimal_steps - 1) + "G\n" + "." * (optimal_steps + 1))
    two_step_detour = {(1, col): RIGHT for col in range(optimal_steps)}
    two_step_detour |= {(0, 0): DOWN, (1, optimal_steps): UP}

    assert is_solution(world, two_step_detour) is expected


def test_criterion_rejects_goal_without_flag():
    assert not is_solution(make_maze_env("F.SG"), {(0, 2, 0): RIGHT})


@pytest.mark.parametrize("header", ["", "slip: 0.01\n"])
def test_criterion_rejects_avoidable_trap(header):
    assert not is_solution(make_maze_env(f"{header}STG\n..."), STRAIGHT_PATH)


def test_criterion_allows_unavoidable_trap():
    assert is_solution(make_maze_env("STG"), STRAIGHT_PATH)


def test_criterion_rejects_optimal_policy_when_it_never_succeeds():
    assert not is_solution(make_maze_env("max_steps: 1\nS.G"), STRAIGHT_PATH)


def test_criterion_is_relative_to_optimal_success_rate():
    world = make_maze_env("rules: wumpus\nmax_steps: 1\nSG")

    assert PolicyEvaluator(world, 0.99).optimal_result.success == pytest.approx(0.8)
    assert is_solution(world, {(0, 0): RIGHT})
    assert not is_solution(world, {(0, 0): UP})


def sample_gym_episodes(world, actions, episode_count):
    """Return (steps, success, trap steps) for each episode of the policy `actions[state]`."""
    env, rows = WorldEnv(world), []
    is_trap = world.view.maze.cells[tuple(world.view.coordinates[:, :2].T)] == TRAP
    for episode in range(episode_count):
        observation, _ = env.reset(seed=episode)
        step_count, trap_count, is_done = 0, 0, False
        while not is_done:
            observation, _, terminated, truncated, info = env.step(actions[observation])
            step_count += 1
            trap_count += is_trap[observation]
            is_done = terminated or truncated
        rows.append((step_count, info["is_success"], trap_count))
    return np.array(rows, float)


@settings(max_examples=24)
@given(
    kind=st.sampled_from(["rooms", "corridors", "open"]),
    rules=st.sampled_from(["flags", "wumpus"]),
    slip=st.sampled_from([0, 0.2]),
    method=st.sampled_from(list(METHODS)),
    step_limit=st.sampled_from([150, 1500, 20_000]),
    seed=st.integers(0, 99),
)
def test_summary_agrees_with_rollouts_of_final_policy(kind, rules, slip, method, step_limit, seed):
    hazards = {"traps": 3, "pits": 1} if kind == "open" else {}
    maze = absrl.generate_maze(kind, 9, 9, seed=seed, rules=rules, slip=slip, **hazards)
    world = absrl.load(replace(maze, max_steps=90))

    result = absrl.run(world, method, seed=seed, step_limit=step_limit)

    summary, episode_count = result.summary, STOCHASTIC_EPISODE_COUNT if slip else 1
    greedy_actions = [result.act(state) for state in range(world.view.state_count)]
    optimal_actions = solve_mdp(world.table, world.view.discount).q.argmax(axis=1)
    greedy = sample_gym_episodes(world, greedy_actions, episode_count)
    optimal = sample_gym_episodes(world, optimal_actions, episode_count)
    steps, success, traps = greedy.mean(0)
    optimal_steps, optimal_success, optimal_traps = optimal.mean(0)
    variance = greedy.var(0) + optimal.var(0) + [100, 0.01, 0.01]
    tolerance = 4 * np.sqrt(variance / episode_count) * (slip > 0) + 1e-9
    assert summary.greedy_success == pytest.approx(success, abs=tolerance[1])
    max_traps = 1.1 * optimal_traps + 0.05 if slip else optimal_traps
    margins = [1.1 * optimal_steps - steps, success - 0.95 * optimal_success, max_traps - traps]
    if summary.solved:
        assert success > 0 and (margins >= -tolerance).all()
        assert summary.greedy_steps == pytest.approx(steps, abs=tolerance[0])
        assert summary.steps_to_solve <= summary.steps_total
    else:
        assert success == 0 or (margins < tolerance - 2e-9).any()
        assert summary.steps_to_solve is None


@pytest.mark.parametrize(
    ("name", "method"), [("0pct_wumpus", "topology"), ("0pct_flags", "q"), ("3x_flags", "topology")]
)
def test_solved_ignores_success_of_learning_episodes(name, method):
    """In these mazes, learning episodes can succeed while the greedy policy fails or is slow."""
    world = absrl.load(MAZE_DIRECTORY / f"solved_{name}.txt")

    summary = absrl.run(world, method, step_limit=8000).summary

    is_reliable = summary.greedy_success >= 0.95 * summary.optimal_success
    is_short = summary.greedy_steps <= 1.1 * summary.optimal_steps
    assert not summary.solved or (is_reliable and is_short)


class BanditEnv(gymnasium.Env):
    """A two-armed bandit. Arm 0 pays 0, and arm 1 pays 3 with probability 0.5."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, threshold=None, reports_success=False):
        self.spec = gymnasium.envs.registration.EnvSpec("Bandit-v0", reward_threshold=threshold)
        self.reports_success = reports_success

    @override
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.full(1, 0.5, np.float32), {}

    @override
    def step(self, action):
        reward = 3.0 * (action == 1 and self.np_random.random() < 0.5)
        info = {"is_success": action == 1} if self.reports_success else {}
        return np.full(1, 0.5, np.float32), reward, True, False, info


def play_fixed_arm(env, seed, arm=1):
    for _ in range(300):
        env.reset()
        env.step(arm)
        yield lambda observation: arm


@pytest.mark.parametrize(
    ("env", "options", "expected_criterion", "expected_solved"),
    [
        (BanditEnv(threshold=1), {}, "threshold", True),  # Half the returns are 0, the mean 1.5.
        (BanditEnv(threshold=2.5), {}, "threshold", False),
        (BanditEnv(threshold=1), {"success": "reward>1"}, "success", False),
        (BanditEnv(reports_success=True), {}, "success", True),
        (BanditEnv(reports_success=True), {"arm": 0}, "success", False),
        (BanditEnv(), {}, "none", None),
    ],
)
def test_evaluator_samples_uncounted_episodes_when_world_has_no_table(
    env, options, expected_criterion, expected_solved
):
    summary = absrl.run(env, play_fixed_arm, **options).summary

    assert (summary.judged_by, summary.solved) == (expected_criterion, expected_solved)
    assert summary.steps_total == 300
    assert summary.greedy_return == pytest.approx(1.5 * options.get("arm", 1), abs=0.45)
    mentions_solved = "solved" in format_summary_lines(summary)[1].lower()
    assert mentions_solved is (expected_solved is not None)


def test_run_stops_at_return_plateau_when_success_is_undefined(monkeypatch):
    monkeypatch.setattr(stopping, "RETURN_PLATEAU_STEPS", 300)

    def play_indefinitely(env, seed):
        while True:
            yield from play_fixed_arm(env, seed)

    assert absrl.run(BanditEnv(), play_indefinitely).summary.steps_total < 4000
