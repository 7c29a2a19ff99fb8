"""Evaluation of a learner's policy during and after training, with the results as events."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from absrl.abstractions.policy import TablePolicy, TreePolicy
from absrl.core.episode_logger import EpisodeLogger
from absrl.core.learner import Learner
from absrl.evaluation.criteria import REQUIRED_SUCCESS_RATE
from absrl.evaluation.evaluator import PolicyEvaluator
from absrl.evaluation.exact import EvaluationResult, Solution
from absrl.evaluation.greedy_policy import (
    GreedyPolicy,
    compute_greedy_actions,
    select_greedy_action,
    to_greedy_policy,
)
from absrl.evaluation.rollouts import RolloutSampler
from absrl.evaluation.schedule import EvaluationSchedule
from absrl.kernels.python_env import make_state_key
from absrl.record.events import (
    EvaluationEvent,
    ExactSolutionEvent,
    FinalPolicyEvent,
    GreedyActionsEvent,
    GreedyTreeEvent,
    VideoEvent,
)
from absrl.record.recorder import Recorder
from absrl.record.schema import Event
from absrl.worlds.base import World
lazy from absrl.evaluation.function_policy import FunctionPolicySampler

FIRST_VIDEO_STEP = 200
VIDEO_STEP_GROWTH = 8


class EvaluationCallback:
    """Evaluates a learner on a schedule, and records the results, videos and the final policy.

    `function_sampler` is given only for a custom learner, whose policy is a Python function.
    """

    def __init__(
        self,
        world: World,
        episode_logger: EpisodeLogger,
        recorder: Recorder,
        gamma: float,
        seed: int,
        function_sampler: FunctionPolicySampler | None = None,
    ) -> None:
        self._world = world
        self._episode_logger = episode_logger
        self._state_indexer = episode_logger.state_indexer
        self._recorder = recorder
        self._seed = seed
        self._function_sampler = function_sampler
        sampler: RolloutSampler | None = function_sampler
        if sampler is None and world.table is None:
            sampler = RolloutSampler(world, seed, self._state_indexer.lookup_function)
        self._evaluator = evaluator = PolicyEvaluator(world, gamma, sampler)
        self.schedule = EvaluationSchedule(
            evaluator, is_function_policy=function_sampler is not None
        )
        self._next_video_step = FIRST_VIDEO_STEP
        if evaluator.solution is not None and recorder.is_writing:
            self._record_solution(evaluator.solution)
        evaluator.solution = None  # Frees 40 bytes per state. Only optimal_result is needed now.

    def evaluate_learner(self, learner: Learner) -> None:
        """Evaluate the current policy unless the schedule defers it, and record a video if due."""
        step = self._episode_logger.step_count
        self._evaluator.has_success |= self._episode_logger.has_succeeded
        result = self.schedule.evaluate_if_due(lambda: self._convert_policy(learner.policy()), step)
        if result is not None:
            self._record_result(result)
        if step >= self._next_video_step:
            self._record_video(learner)

    def create_snapshot_events(self, learner: Learner) -> list[Event]:
        """Return a custom learner's actions in the visited states, as it has no values to show.

        The list is empty for any other learner, and in a world with no transition table.
        """
        if not (self._function_sampler and self._world.table and self._recorder.is_writing):
            return []
        states = self._state_indexer.visited.world_states[: len(self._state_indexer)]
        actions = self._function_sampler.query_actions(learner.policy(), states)
        return [GreedyActionsEvent(policy=actions)]

    def evaluate_final_policy(self, learner: Learner) -> dict[str, Any]:
        """Evaluate and record the final policy, and return the `Summary` fields about it."""
        spec, evaluator, policy = self._world.view, self._evaluator, learner.policy()
        evaluator.has_success |= self._episode_logger.has_succeeded
        greedy_policy = self._convert_policy(policy)
        result = evaluator.evaluate_fully(greedy_policy)
        self.schedule.record_result(result, self._episode_logger.step_count)
        self._record_result(result)
        self._record_video(learner)
        summary_fields = {
            "judged_by": evaluator.criterion,
            "solved": evaluator.meets_criterion(result),
            "steps_to_solve": self.schedule.solved_step,
            "required_rate": REQUIRED_SUCCESS_RATE if evaluator.criterion == "success" else None,
            "required_return": spec.threshold if evaluator.criterion == "threshold" else None,
            **evaluator.to_summary_fields("greedy", result),
            **evaluator.to_summary_fields("optimal", evaluator.optimal_result),
        }

        if isinstance(policy, TreePolicy):
            self._record_event(GreedyTreeEvent(**greedy_policy.tree._asdict()))
        actions = path = None
        if self._function_sampler and spec.state_count is not None:
            actions = self._function_sampler.query_actions(policy, np.arange(spec.state_count))
        elif self._episode_logger.cursor["tracks_states"]:
            actions = self._compute_actions(greedy_policy)
        if actions is not None and evaluator.optimal_result is not None:
            path, is_success = evaluator.exact_evaluator.trace_path(actions)
            if is_success and spec.maze is not None and spec.coordinates is not None:
                summary_fields["greedy_path"] = spec.coordinates[path, :2].tolist()
        self._record_event(FinalPolicyEvent(policy=actions, route=path))
        return summary_fields

    def _convert_policy(self, policy: Any) -> GreedyPolicy:
        """Convert a learner's policy for the evaluator. A function to sample stays unchanged."""
        if self._function_sampler is None:
            return to_greedy_policy(policy, self._state_indexer.visited.learner_states)
        if self._world.table is None:
            return policy
        return self._function_sampler.tabulate_policy(policy)

    def _compute_actions(self, policy: GreedyPolicy) -> NDArray[np.int32]:
        """Return the greedy action in each enumerated state, or else in each visited state."""
        indexer, table = self._state_indexer, self._world.table
        if table is not None:
            return compute_greedy_actions(policy, table.coordinates, table.action_mask)
        if (features := self._world.view.coordinates) is None:
            features = indexer.visited.features[: len(indexer)]
        # Every action counts as valid in an unvisited state.
        is_invalid = indexer.scatter_to_world_states(~indexer.visited.action_masks, False)
        return compute_greedy_actions(policy, features, ~is_invalid)

    def _record_event(self, event: Event) -> None:
        self._recorder.record_event(event, self._episode_logger.step_count)

    def _record_solution(self, solution: Solution) -> None:
        """Record the optimal values, policy and path."""
        evaluator = self._evaluator
        actions = self._compute_actions(to_greedy_policy(TablePolicy(solution.q)))
        path, _ = evaluator.exact_evaluator.trace_path(actions)
        fields = evaluator.to_summary_fields("optimal", evaluator.optimal_result)
        values = solution.value.astype(np.float32)
        self._record_event(ExactSolutionEvent(value=values, policy=actions, route=path, **fields))

    def _record_result(self, result: EvaluationResult) -> None:
        """Record `result`, unless its event equals the previous one."""
        event = EvaluationEvent(
            good=self._evaluator.meets_criterion(result),
            good_since=self.schedule.solved_step,
            **self._evaluator.to_summary_fields("greedy", result),
        )
        if event != self._recorder.latest_events.get(EvaluationEvent.kind):
            self._record_event(event)

    def _record_video(self, learner: Learner) -> None:
        """Record one greedy episode if the world can render it, and schedule the next video."""
        self._next_video_step = VIDEO_STEP_GROWTH * self._episode_logger.step_count
        render_video = self._world.render_video
        if render_video is None or self._function_sampler or not self._recorder.is_writing:
            return
        spec, lookup_state = self._world.view, self._state_indexer.lookup_function
        policy = self._convert_policy(learner.policy())
        action_mask = np.ones(len(spec.actions), bool)

        def select_action(features: NDArray[Any]) -> int:
            state = lookup_state(make_state_key(features)) if lookup_state else 0
            if spec.state_count is not None:
                state = max(self._state_indexer.find_world_states(features[None])[0], 0)
            return select_greedy_action(policy, state, features, action_mask)

        if (video := render_video(select_action, self._seed)) is not None:
            self._record_event(VideoEvent(**vars(video)))
