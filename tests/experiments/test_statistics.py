"""Medians over seeds and their bootstrap intervals."""

import math

from hypothesis import given
from hypothesis import strategies as st

from absrl.experiments.statistics import (
    compute_group_statistics,
    count_exploration_steps,
    estimate_median,
)
from absrl.record.format import Summary
from tests.experiments.helpers import make_episodes

SAMPLES = st.lists(st.one_of(st.integers(1, 10**9), st.just(math.inf)), min_size=1, max_size=12)


def make_summary(steps_to_solve):
    return Summary(
        world="w",
        method="topology",
        preset="default",
        seed=0,
        states=10,
        abstract_states=2,
        solved=steps_to_solve is not None,
        steps_to_solve=steps_to_solve,
        steps_total=1100,
        steps_explore=100,
        episodes=1,
        success_rate=1,
        seconds={"load": 50, "compile": 50, "explore": 1, "learn": 10},
    )


def test_group_statistics_count_unsolved_and_failed_runs_as_infinite():
    summaries = [make_summary(steps_to_solve) for steps_to_solve in (200, 300, 600, None)]

    statistics = compute_group_statistics(summaries, failed_count=1)

    assert (statistics.solved_count, statistics.run_count) == (3, 5)
    assert (statistics.steps.median, statistics.learning_steps.median) == (600, 500)
    assert statistics.steps.high == math.inf
    assert statistics.seconds.median == 1 + 10 * 500 / 1000
    assert statistics.stage_seconds == {"explore": 1, "learn": 10}


def test_group_median_is_infinite_when_half_of_runs_are_unsolved():
    statistics = compute_group_statistics([make_summary(200), make_summary(None)])

    assert statistics.steps.median == math.inf


def test_group_statistics_subtract_given_exploration_steps():
    statistics = compute_group_statistics([make_summary(200)], exploration_steps=[13])

    assert statistics.learning_steps.median == 187


def test_count_exploration_steps_handles_interleaved_episodes():
    episodes = make_episodes([1, 2, 3, 4])
    episodes["phase"][[0, 2]] = "explore"

    counts = [count_exploration_steps(episodes, step_count) for step_count in (5, 20, 23, 40)]

    assert counts == [5, 10, 13, 20]


def test_median_interval_matches_order_statistics():
    # The median of 25 draws from 1..25 is at most 7 with probability 0.0094, and 8 with 0.03.
    estimate = estimate_median(range(1, 26))

    assert estimate.median == 13
    assert estimate.low in (8, 9)
    assert estimate.high in (17, 18)


@given(SAMPLES)
def test_median_interval_contains_median(values):
    estimate = estimate_median(values)

    assert min(values) <= estimate.low <= estimate.median <= estimate.high <= max(values)


@given(SAMPLES)
def test_median_interval_is_independent_of_order(values):
    forward, backward = estimate_median(values), estimate_median(values[::-1])

    assert (forward.low, forward.high) == (backward.low, backward.high)
