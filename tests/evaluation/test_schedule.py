"""The evaluation schedule, and the step from which a policy is solved."""

import numpy as np

import absrl
from absrl.abstractions.policy import TablePolicy
from absrl.evaluation.evaluator import PolicyEvaluator
from absrl.evaluation.greedy_policy import to_greedy_policy
from absrl.evaluation.schedule import EvaluationSchedule
from absrl.record.events import EvaluationEvent
from absrl.record.reader import RunReader
from tests.helpers import find_state, make_maze_env

UP, RIGHT, DOWN, LEFT = range(4)
FIRST_PASSING_STEP = 12_345


class ExpensiveEvaluator:
    """A fake in which a policy, and its result, is the step at which the policy was taken."""

    optimal_result = None
    criterion = "threshold"
    cost = 5000
    evaluation_count = 0

    def evaluate_until_decided(self, policy):
        self.evaluation_count += 1
        return policy

    def copy_policy(self, policy):
        return policy

    def meets_criterion(self, result):
        return result >= FIRST_PASSING_STEP


def test_solved_step_resets_when_policy_fails():
    world = make_maze_env("S.G")
    schedule = EvaluationSchedule(PolicyEvaluator(world, 0.999))
    solved_steps = []

    for index, middle_action in enumerate([RIGHT, RIGHT, LEFT, RIGHT, RIGHT], 1):
        q = np.zeros((world.view.state_count, 4))
        q[find_state(world, 0, 0), RIGHT] = q[find_state(world, 0, 1), middle_action] = 1
        schedule.evaluate_if_due(lambda q=q: to_greedy_policy(TablePolicy(q)), 10 * index)
        solved_steps.append(schedule.solved_step)

    assert solved_steps == [10, 10, None, 40, 40]


def test_solved_step_is_within_two_percent_when_evaluation_is_expensive():
    evaluator = ExpensiveEvaluator()
    schedule = EvaluationSchedule(evaluator)

    while (step := schedule.next_step) < 50_000:
        schedule.evaluate_if_due(lambda step=step: step, step)

    assert FIRST_PASSING_STEP <= schedule.solved_step <= 1.02 * FIRST_PASSING_STEP
    assert evaluator.evaluation_count < 40


def test_evaluation_events_agree_with_steps_to_solve(tmp_path):
    summary = absrl.run("four_rooms", "q", out=tmp_path).summary

    reader = RunReader(tmp_path)
    events = [
        (header.step, reader.read_event(EvaluationEvent, header))
        for header in reader.get_event_headers(EvaluationEvent)
    ]
    last_failing_step = max(step for step, event in events if not event.good)
    first_passing_step = min(step for step, _ in events if step > last_failing_step)
    assert first_passing_step == events[-1][1].good_since == summary.steps_to_solve
