"""Calibration of the goal reward, discount and step limit, so that completing a maze is optimal.

The defaults of the rules are kept if a `SafePolicy`, which completes the task, has a higher value
than abandoning it. Otherwise the discount is raised until its horizon spans the task, and the goal
reward until it covers the costs.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from absrl.worlds.base import MAX_DISCOUNT, TERMINATED
from absrl.worlds.grid.reachability import compute_bfs_depths, run_bfs
from absrl.worlds.grid.rules import POSITION_VARIABLE_COUNT, RULES
from absrl.worlds.grid.safe_policy import SafePolicy, Values
from absrl.worlds.maze import FLAG, MAX_ABS_REWARD, MAX_EPISODE_STEPS, TRAP, Maze
from absrl.worlds.tabular_mdp import TabularMdp

# The expected visits per episode above which abandoning the task in a state affects the results.
MIN_RELEVANT_VISITS = 0.005
MAX_POLICY_EVALUATIONS = 8
# Discounting favors near flags first, which can lengthen the tour by up to this factor.
FLAG_TOUR_FACTOR = 2
# A constant part of the goal bonus, so that success wins by a margin that a learner can detect.
MIN_GOAL_BONUS = 1000
# An advantage below this could be lost to rounding, so it does not count.
MIN_ADVANTAGE = 1e-6
# The goal bonus is at least this multiple of the bonus that only breaks even.
MIN_SAFETY_FACTOR = 2
# With slip, a policy can trade success probability for speed. Costs and delay that total 1/20 of
# the goal reward limit that trade to about 1/20 of its successes.
STOCHASTIC_SAFETY_FACTOR = 20
MIN_HORIZON = 1000
# The default step limit is at least STEP_LIMIT_FACTOR × (mean + STEP_LIMIT_DEVIATIONS × standard
# deviation) of the safe policy's episode length.
STEP_LIMIT_FACTOR = 1.5
STEP_LIMIT_DEVIATIONS = 4
# The default horizon, 1 / (1 − discount), is at least the depth of the maze divided by this.
MAX_HORIZONS_PER_DEPTH = 2.5


@dataclass(frozen=True)
class RewardCalibration:
    """The task parameters under which completing a maze is optimal."""

    goal_reward: float
    discount: float
    max_steps: int


def calibrate_rewards(maze: Maze, mdp: TabularMdp, goal_reward: float) -> RewardCalibration:
    """Choose the goal reward, discount and step limit of `maze`.

    `goal_reward` is the reward for success in `mdp`. If the maze file sets `goal_reward` or
    `max_steps`, that value is kept.
    """
    layers = _compute_layer_indices(mdp)
    # The optimal policy may collect the items in any order, so continuing must be better than
    # abandoning from every state in which a layer is entered.
    changes_layer = layers[mdp.next_state] != layers[:, None]
    entry_states = np.union1d(mdp.start_states, mdp.next_state[changes_layer])
    is_trap = maze.cells[mdp.coordinates[:, 0], mdp.coordinates[:, 1]] == TRAP
    policy = SafePolicy(mdp, is_trap, entry_states)
    discount = _compute_default_discount(maze, mdp)

    if len(policy.states) and "goal" not in maze.rewards:
        abandon_values = _compute_abandon_values(mdp, layers, discount)
        if _compute_goal_bonus(
            policy, abandon_values, discount, MIN_SAFETY_FACTOR, stop_at_zero=True
        ):
            is_stochastic = mdp.outcome_index.shape[1] > 1
            safety_factor = STOCHASTIC_SAFETY_FACTOR if is_stochastic else 1
            horizon = safety_factor * policy.statistics.mean_length
            discount = max(discount, _compute_discount_for_horizon(horizon))
            abandon_values = _compute_abandon_values(mdp, layers, discount)
            abandon_values = abandon_values.clip(0 if is_stochastic else -np.inf)
            safety_factor = max(safety_factor, MIN_SAFETY_FACTOR)
            if bonus := _compute_goal_bonus(
                policy, abandon_values, discount, safety_factor, stop_at_zero=False
            ):
                goal_reward = min(_round_up_to_one_digit(goal_reward + bonus), MAX_ABS_REWARD)
        if maze.max_steps and _is_step_limit_tight(maze, mdp, is_trap):
            # Make one step of delay cost more than the sum of all other rewards on the path.
            discount = max(discount, _compute_discount_for_horizon(maze.max_steps))
            max_path_reward = maze.max_steps * np.abs(mdp.reward[mdp.outcome_flags == 0]).max()
            relative_delay_cost = discount**maze.max_steps * (1 - discount)
            bonus = MIN_SAFETY_FACTOR * max_path_reward / relative_delay_cost
            goal_reward = min(_round_up_to_one_digit(goal_reward + bonus), MAX_ABS_REWARD)

    step_limit = _compute_default_step_limit(maze, mdp)
    if len(policy.states):
        statistics = policy.statistics
        length_bound = statistics.mean_length + STEP_LIMIT_DEVIATIONS * statistics.length_deviation
        step_limit = max(step_limit, math.ceil(STEP_LIMIT_FACTOR * length_bound))
    max_steps = maze.max_steps or min(step_limit, MAX_EPISODE_STEPS)
    return RewardCalibration(goal_reward, discount, max_steps)


def _compute_goal_bonus(
    policy: SafePolicy,
    abandon_values: Values,
    discount: float,
    safety_factor: float,
    stop_at_zero: bool,
) -> float:
    """Return the extra goal reward with which `policy` beats abandoning in every likely state.

    `policy` is improved in place, because with slip the safest action may be to push into a wall.

    Args:
        abandon_values: The result of `_compute_abandon_values`.
        safety_factor: The multiplier of the bonus that only breaks even.
        stop_at_zero: Whether to stop improving `policy` once it needs no bonus.
    """
    for remaining_evaluations in reversed(range(MAX_POLICY_EVALUATIONS)):
        values, discounted_success = policy.compute_values(discount)
        deficits = abandon_values[policy.states] - values
        is_relevant = policy.statistics.expected_visits > MIN_RELEVANT_VISITS
        needs_bonus = is_relevant & (deficits > -MIN_ADVANTAGE)
        break_even_bonuses = deficits.clip(0) / discounted_success.clip(1e-100)
        break_even_bonus = break_even_bonuses.max(where=needs_bonus, initial=0)
        bonus = 0.0
        if needs_bonus.any():
            bonus = min(MIN_GOAL_BONUS + safety_factor * break_even_bonus, MAX_ABS_REWARD)
        if not remaining_evaluations or (stop_at_zero and not bonus):
            break
        if not policy.update_greedily(values + bonus * discounted_success, discount, bonus):
            break
    return bonus


def _is_step_limit_tight(maze: Maze, mdp: TabularMdp, is_trap: NDArray[np.bool_]) -> bool:
    """Return whether `maze.max_steps` fits the shortest path but perhaps not the best-rewarded one.

    The result is always False for a stochastic MDP.
    """
    if mdp.outcome_index.shape[1] > 1 or maze.max_steps is None:
        return False
    safe_length = SafePolicy(mdp, is_trap, mdp.start_states).statistics.mean_length
    if np.count_nonzero(maze.cells == FLAG) > 1:
        safe_length *= FLAG_TOUR_FACTOR
    if round(safe_length) <= maze.max_steps:
        return False
    shortest_path_policy = SafePolicy(mdp, np.zeros_like(is_trap), mdp.start_states)
    return round(shortest_path_policy.statistics.mean_length) <= maze.max_steps


def _compute_discount_for_horizon(step_count: float) -> float:
    """Return the smallest discount 1 − 10⁻ⁿ whose horizon covers `step_count` and `MIN_HORIZON`."""
    return 1 - 10.0 ** -math.ceil(math.log10(max(step_count, MIN_HORIZON)))


def _compute_layer_indices(mdp: TabularMdp) -> NDArray[np.intp]:
    """Return a consecutive layer index for each state. The states of a layer are contiguous."""
    task_features = mdp.coordinates[:, POSITION_VARIABLE_COUNT:]
    return np.append(0, np.cumsum((task_features[1:] != task_features[:-1]).any(axis=1)))


def _compute_abandon_values(mdp: TabularMdp, layers: NDArray[np.intp], discount: float) -> Values:
    """Return an upper bound on each state's value under policies that never leave its layer.

    Such a policy either never terminates, or fails in a pit or by reaching the goal too early.
    """
    is_nonterminal = mdp.action_mask.any(axis=1, keepdims=True)
    stays_in_layer = (
        is_nonterminal & (mdp.outcome_flags == 0) & (layers[mdp.next_state] == layers[:, None])
    )
    nonterminating_value = mdp.reward.max(where=stays_in_layer, initial=-np.inf) / (1 - discount)
    layer_values = np.full(layers[-1] + 1, nonterminating_value)
    states, outcomes = np.nonzero(is_nonterminal & (mdp.outcome_flags == TERMINATED))
    np.maximum.at(layer_values, layers[states], mdp.reward[states, outcomes])
    return layer_values[layers]


def _round_up_to_one_digit(reward: float) -> float:
    """Round a positive `reward` up to one significant digit."""
    unit = 10 ** math.floor(math.log10(reward))
    return math.ceil(reward / unit) * unit


def _compute_default_discount(maze: Maze, mdp: TabularMdp) -> float:
    """Return the discount of the rules, raised for a deep maze if blocked moves are allowed.

    From a discount of 0.99, it rises once some state is more than 250 steps from the start.
    """
    rules = RULES[maze.rules]
    if not rules.allows_blocked_moves:
        return rules.discount
    depth = 1 + int(compute_bfs_depths(*run_bfs(mdp.next_state, mdp.start_states))[-1])
    return max(rules.discount, min(round(1 - MAX_HORIZONS_PER_DEPTH / depth, 4), MAX_DISCOUNT))


def _compute_default_step_limit(maze: Maze, mdp: TabularMdp) -> int:
    """Return a step limit that depends only on the size of the maze."""
    if maze.rules == "flags":  # The paper has no limit. This one only ends a long random walk.
        return max(1000, 20 * len(mdp.next_state))
    return max(20 * sum(maze.cells.shape), maze.cells.size // 2)
