"""Evaluation of a fixed greedy policy against its world's criterion. No learner sees results."""

import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from absrl.abstractions.policy import TablePolicy, TreePolicy
from absrl.evaluation.criteria import (
    EPISODE_WINDOW,
    MAX_STEP_RATIO,
    MIN_SUCCESS_RATIO,
    REQUIRED_SUCCESS_RATE,
    TRAP_STEP_ALLOWANCE,
)
from absrl.evaluation.exact import EvaluationResult, ExactEvaluator, Solution, solve_mdp
from absrl.evaluation.greedy_policy import (
    GreedyPolicy,
    compute_greedy_actions,
    make_fixed_action_policy,
    to_greedy_policy,
)
from absrl.evaluation.rollouts import (
    COLUMN_COUNT,
    RETURN_COLUMN,
    STEPS_COLUMN,
    SUCCESS_COLUMN,
    RolloutSampler,
)
from absrl.record.format import Criterion
from absrl.worlds.base import World
from absrl.worlds.maze import TRAP

ROUNDING_TOLERANCE = 1e-9
EARLY_STOP_STEP_RATIO = 2
"""An exact evaluation in training stops at this multiple of the highest passing step count."""
EPISODE_BATCH_SIZES = (3, 7, 10, 20, 60)
"""A sampled evaluation in training adds these batches in order, until its result is decided."""
MIN_EPISODES_TO_PASS = 10
DECISION_STANDARD_ERRORS = 2.0
NEGLIGIBLE_STATE_VISITS = 3000  # These take no longer than the surrounding Python calls.
# With no criterion the mean return is the result, and 100 short episodes estimate it poorly.
MIN_FINAL_RETURN_STEPS = 10_000
MIN_INTERIM_RETURN_STEPS = 1000


class PolicyEvaluator:
    """Evaluates exactly if the world has a transition table, and otherwise with `sampler`."""

    def __init__(self, world: World, gamma: float, sampler: RolloutSampler | None = None) -> None:
        self._spec = world.view
        self._table = world.table
        self._sampler = sampler
        self.has_success = world.view.has_success
        """Set once any episode succeeds, as some worlds report success only when it occurs."""
        self.cost = 0
        """The duration of the last `evaluate_until_decided`, in approximate learning steps."""
        self.solution: Solution | None = None
        self.optimal_result: EvaluationResult | None = None
        self._has_traps = False
        self._cached_tree_result: tuple[TreePolicy, EvaluationResult] | None = None
        if world.table is not None:
            self.solution = solve_mdp(world.table, gamma)
            is_trap = _compute_trap_mask(world)
            self.exact_evaluator = ExactEvaluator(world.table, is_trap)
            self._has_traps = bool(is_trap.any())
            optimal_policy = to_greedy_policy(TablePolicy(self.solution.q))
            self.optimal_result = self.evaluate_fully(optimal_policy)

    @property
    def criterion(self) -> Criterion:
        """The rule that decides whether a policy solves the task; see docs/record.md."""
        if self.optimal_result is not None and self.has_success:
            return "optimal"
        if self._spec.threshold is not None:
            return "threshold"
        return "success" if self.has_success else "none"

    def evaluate_fully(self, policy: GreedyPolicy) -> EvaluationResult:
        """Evaluate `policy` with no early stopping, as for the run's summary."""
        if self._table is not None:
            return self.exact_evaluator.evaluate_policy(policy, self._spec.max_steps)
        assert self._sampler is not None
        rng = self._sampler.create_rng("verdict")
        episodes = self._sampler.sample_episodes(policy, rng, EPISODE_WINDOW)
        result = self._average_episodes(episodes)
        if self.criterion == "none":
            extra_count = int(MIN_FINAL_RETURN_STEPS / result.steps) - EPISODE_WINDOW
            if extra_count > 0:
                extra_episodes = self._sampler.sample_episodes(policy, rng, extra_count)
                result = self._average_episodes(np.concatenate([episodes, extra_episodes]))
        return result

    def evaluate_until_decided(self, policy: GreedyPolicy) -> EvaluationResult:
        """Evaluate `policy` only until it is known whether it meets the criterion; set `cost`."""
        cached = self._cached_tree_result
        if cached is not None and _is_same_tree(policy.tree, cached[0]):
            self.cost = 0  # A tree seldom changes, and an equal tree has an equal result.
            return cached[1]
        if self.optimal_result is not None:
            result = self._evaluate_exactly(policy, self.optimal_result.steps)
        else:
            result = self._sample_until_decided(policy)
        if isinstance(policy, GreedyPolicy) and len(policy.tree.variable):
            self._cached_tree_result = copy.deepcopy(policy.tree), result
        return result

    def _evaluate_exactly(self, policy: GreedyPolicy, optimal_steps: float) -> EvaluationResult:
        """Evaluate `policy` on the table, stopping if it takes far more than `optimal_steps`."""
        max_expected_steps = np.inf
        if self.criterion == "optimal":
            max_expected_steps = EARLY_STOP_STEP_RATIO * MAX_STEP_RATIO * optimal_steps
        evaluator = self.exact_evaluator
        result = evaluator.evaluate_policy(policy, self._spec.max_steps, max_expected_steps)
        # Deferring a table policy visits every state, so a cheaper evaluation counts as free.
        free_visits = NEGLIGIBLE_STATE_VISITS + (self._spec.state_count or 0)
        self.cost = max(evaluator.state_visit_count - free_visits, 0)
        return result

    def _sample_until_decided(self, policy: GreedyPolicy) -> EvaluationResult:
        assert self._sampler is not None
        rng = self._sampler.create_rng("check")
        episodes = np.zeros((0, COLUMN_COUNT))
        for batch_size in EPISODE_BATCH_SIZES:
            batch = self._sampler.sample_episodes(policy, rng, batch_size)
            episodes = np.concatenate([episodes, batch])
            result = self._average_episodes(episodes)
            if self._is_decided(episodes):
                break
        self.cost = round(result.steps * len(episodes))
        return result

    def copy_policy(self, policy: GreedyPolicy) -> GreedyPolicy:
        """Return an equivalent policy that shares no array with the learner."""
        if (table := self._table) is None or len(policy.tree.variable):
            return copy.deepcopy(policy)
        actions = compute_greedy_actions(policy, table.coordinates, table.action_mask)
        return make_fixed_action_policy(actions, len(self._spec.actions))

    def meets_criterion(self, result: EvaluationResult) -> bool | None:
        """Return whether `result` solves the task, or None if the criterion is "none"."""
        if self.criterion == "none":
            return None
        if self.criterion == "success":
            return result.success >= REQUIRED_SUCCESS_RATE - ROUNDING_TOLERANCE
        if self.criterion == "threshold":
            return result.total_return >= (self._spec.threshold or 0) - ROUNDING_TOLERANCE
        optimal = self.optimal_result
        assert optimal is not None
        max_traps = optimal.traps
        if not self._spec.deterministic:
            max_traps = MAX_STEP_RATIO * optimal.traps + TRAP_STEP_ALLOWANCE
        return (
            result.is_complete
            and result.success > ROUNDING_TOLERANCE
            and result.success >= MIN_SUCCESS_RATIO * optimal.success - ROUNDING_TOLERANCE
            and result.steps <= MAX_STEP_RATIO * optimal.steps + ROUNDING_TOLERANCE
            and result.traps <= max_traps + ROUNDING_TOLERANCE
        )

    def to_summary_fields(self, prefix: str, result: EvaluationResult | None) -> dict[str, Any]:
        """Convert `result` to the `Summary` fields that start with `prefix`: greedy or optimal.

        An incomplete result gives only its success rate. A deterministic path that never
        succeeds gives no step count.
        """
        if result is None:
            return {}
        fields = {f"{prefix}_success": round(result.success, 6)}
        if result.is_complete:
            fields[f"{prefix}_return"] = _round_for_summary(result.total_return)
            if self._has_traps:
                fields[f"{prefix}_traps"] = _round_for_summary(result.traps)
            is_path = self._table is not None and self._spec.deterministic and self.has_success
            if result.success > ROUNDING_TOLERANCE or not is_path:
                fields[f"{prefix}_steps"] = _round_for_summary(result.steps)
        return fields

    def _average_episodes(self, episodes: NDArray[np.float64]) -> EvaluationResult:
        """Return the mean of the sampled `episodes`, and set `has_success` if any succeeded."""
        self.has_success |= bool(episodes[:, SUCCESS_COLUMN].any())
        return EvaluationResult(*episodes.mean(axis=0).tolist())

    def _is_decided(self, episodes: NDArray[np.float64]) -> bool:
        """Return whether more episodes are unlikely to change the result of `meets_criterion`."""
        episode_count = len(episodes)
        if self.criterion == "threshold":
            margin = episodes[:, RETURN_COLUMN].mean() - (self._spec.threshold or 0)
            deviation = episodes[:, RETURN_COLUMN].std(ddof=1)
        elif self.criterion == "success":
            margin = episodes[:, SUCCESS_COLUMN].mean() - REQUIRED_SUCCESS_RATE
            deviation = np.sqrt(REQUIRED_SUCCESS_RATE * (1 - REQUIRED_SUCCESS_RATE))
            if episode_count >= 2 * MIN_EPISODES_TO_PASS and episodes[:, SUCCESS_COLUMN].all():
                return True
        else:
            step_count = int(episodes[:, STEPS_COLUMN].sum())
            return episode_count >= MIN_EPISODES_TO_PASS and step_count >= MIN_INTERIM_RETURN_STEPS
        has_enough_episodes = margin < 0 or episode_count >= MIN_EPISODES_TO_PASS
        min_margin = DECISION_STANDARD_ERRORS * deviation / np.sqrt(episode_count)
        return has_enough_episodes and bool(abs(margin) >= min_margin)


def _is_same_tree(first: Any, second: Any) -> bool:
    """Return whether all arrays of two `TreePolicy` tuples are equal."""
    return all(map(np.array_equal, first, second, strict=True))


def _compute_trap_mask(world: World) -> NDArray[np.bool_]:
    """Return whether each enumerated state is on a trap cell."""
    maze, coordinates = world.view.maze, world.view.coordinates
    assert coordinates is not None
    if maze is None:
        return np.zeros(len(coordinates), bool)
    return maze.cells[coordinates[:, 0], coordinates[:, 1]] == TRAP


def _round_for_summary(value: float) -> float:
    """Round to 4 decimals, and return an `int` if the result is an integer."""
    rounded = round(value, 4)
    return int(rounded) if rounded.is_integer() else rounded
