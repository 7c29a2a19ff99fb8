"""The steps at which a policy is evaluated in training, and the step at which it is solved."""

import bisect
from collections.abc import Callable

from absrl.evaluation.evaluator import PolicyEvaluator
from absrl.evaluation.exact import EvaluationResult
from absrl.evaluation.greedy_policy import GreedyPolicy

INTERVAL_FRACTION = 0.02  # of the elapsed steps
MIN_EXACT_INTERVAL_STEPS = 10
MIN_SAMPLED_INTERVAL_STEPS = 200
# The longest interval between expensive evaluations, as a fraction of the elapsed steps.
MAX_UNSOLVED_INTERVAL_FRACTION = 0.25
MAX_SOLVED_INTERVAL_FRACTION = 0.1
MAX_FUNCTION_INTERVAL_FRACTION = 0.05


class EvaluationSchedule:
    """Schedules an evaluation whenever the step count has grown by 2%, regardless of results.

    If evaluating so often would cost more than learning, policies are copied and deferred. They
    are bisected only if the next evaluated policy is the first to meet the criterion. A policy
    function cannot be copied, so it is evaluated more often.
    """

    def __init__(self, evaluator: PolicyEvaluator, is_function_policy: bool = False) -> None:
        self._evaluator = evaluator
        self._is_function_policy = is_function_policy
        is_sampled = evaluator.optimal_result is None
        self._min_interval = MIN_SAMPLED_INTERVAL_STEPS if is_sampled else MIN_EXACT_INTERVAL_STEPS
        self.next_step = self._min_interval
        """The step count at which to call `evaluate_if_due` next."""
        self.solved_step: int | None = None
        """The step from which every evaluation has met the criterion; None if the last failed."""
        self.start_step = 0
        """The step at which an initial stage ended. Steps before it do not lengthen intervals."""
        self._defer_until_step = 0.0
        self._deferred_policies: list[tuple[int, GreedyPolicy]] = []

    def evaluate_if_due(
        self, get_policy: Callable[[], GreedyPolicy], step: int
    ) -> EvaluationResult | None:
        """Advance `next_step` and evaluate the policy. Return None if evaluation is deferred."""
        evaluator = self._evaluator
        elapsed_steps = step - self.start_step
        self.next_step = step + max(self._min_interval, int(INTERVAL_FRACTION * elapsed_steps))
        if step < self._defer_until_step:
            is_unsolved = self.solved_step is None and evaluator.criterion != "none"
            if is_unsolved and not self._is_function_policy:
                self._deferred_policies.append((step, evaluator.copy_policy(get_policy())))
            return None

        result = evaluator.evaluate_until_decided(get_policy())
        cost = evaluator.cost  # The bisection in record_result overwrites it.
        self.record_result(result, step)
        if self._is_function_policy:
            max_fraction = MAX_FUNCTION_INTERVAL_FRACTION
        elif self.solved_step is None:
            max_fraction = MAX_UNSOLVED_INTERVAL_FRACTION
        else:
            max_fraction = MAX_SOLVED_INTERVAL_FRACTION
        self._defer_until_step = step + min(cost, max_fraction * elapsed_steps)
        return result

    def record_result(self, result: EvaluationResult, step: int) -> None:
        """Update `solved_step` with the `result` at `step`, and discard the deferred policies."""
        evaluator, deferred = self._evaluator, self._deferred_policies

        def is_passing(step_and_policy: tuple[int, GreedyPolicy]) -> bool:
            deferred_result = evaluator.evaluate_until_decided(step_and_policy[1])
            return bool(evaluator.meets_criterion(deferred_result))

        if not evaluator.meets_criterion(result):
            self.solved_step = None
        elif self.solved_step is None:
            index = bisect.bisect_left(deferred, True, key=is_passing)
            self.solved_step = deferred[index][0] if index < len(deferred) else step
        deferred.clear()
