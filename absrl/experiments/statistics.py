"""Medians over seeds, with bootstrap intervals. An unsolved run has infinite cost."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from absrl.record.format import Summary

CONFIDENCE_LEVEL = 0.95
INTERVAL_QUANTILES = ((1 - CONFIDENCE_LEVEL) / 2, (1 + CONFIDENCE_LEVEL) / 2)
RESAMPLE_COUNT = 2000

OVERHEAD_STAGES = ("load", "compile", "score")
"""Stages whose time is not the method's: loading the world, compiling, and exact evaluation."""


@dataclass(frozen=True)
class MedianEstimate:
    """The median of `values` and its bootstrap interval. Any of the numbers may be infinite."""

    median: float
    low: float
    high: float
    values: tuple[float, ...]


@dataclass(frozen=True)
class GroupStatistics:
    """Statistics of a group's runs that have ended. A failed run counts as an unsolved one."""

    run_count: int
    solved_count: int
    failed_count: int
    has_success_criterion: bool
    """False for a task with no notion of success, whose result is the return."""
    steps: MedianEstimate
    """Steps to solve, including exploration."""
    learning_steps: MedianEstimate
    """Steps to solve, excluding exploration."""
    seconds: MedianEstimate
    """Seconds to solve, excluding `OVERHEAD_STAGES`."""
    steps_to_succeed: MedianEstimate
    """Steps until 90 of 100 episodes first succeed, which is the CAT+RL paper's metric."""
    final_return: MedianEstimate | None
    """The return of the final greedy policy. It is -∞ for a failed run."""
    stage_seconds: dict[str, float]
    """For each of the method's stages, the median duration over complete runs."""
    abstract_states: float | None
    """The median number of abstract states at the end of a run."""
    peak_abstract_states: float | None
    greedy_ratio: float | None
    """The median ratio of the final greedy policy's steps to the optimal policy's."""

    @property
    def is_ranked_by_return(self) -> bool:
        """Whether runs are compared by return, for lack of a success criterion or an optimum."""
        return self.final_return is not None and not (
            self.has_success_criterion and self.greedy_ratio
        )


@functools.lru_cache(maxsize=4)
def draw_bootstrap_indices(sample_size: int) -> NDArray[np.int32]:
    """Draw indices with replacement, shape (RESAMPLE_COUNT, sample_size).

    The seed is fixed, so that a report is reproducible.
    """
    rng = np.random.default_rng(0)
    return rng.integers(sample_size, size=(RESAMPLE_COUNT, sample_size), dtype=np.int32)


def estimate_median(values: Sequence[float]) -> MedianEstimate:
    """Return the median of `values` with a bootstrap interval that is independent of order."""
    sample = np.sort(np.array(values, float))
    medians = np.median(sample[draw_bootstrap_indices(len(sample))], axis=1)
    # Interpolating between two infinite medians would give NaN.
    low, high = np.quantile(medians, INTERVAL_QUANTILES, method="inverted_cdf")
    return MedianEstimate(float(np.median(sample)), float(low), float(high), tuple(values))


def count_exploration_steps(episodes: NDArray[np.void], step_count: int) -> int:
    """Count the steps of exploration episodes among a run's first `step_count` steps."""
    exploration = episodes[episodes["phase"] == "explore"]
    start_steps = exploration["total_steps"] - exploration["steps"]
    return int(np.clip(step_count - start_steps, 0, exploration["steps"]).sum())


def compute_group_statistics(
    summaries: Sequence[Summary],
    failed_count: int = 0,
    exploration_steps: Sequence[int | None] = (),
) -> GroupStatistics:
    """Aggregate the summaries of a group's finished runs and `failed_count` failed runs.

    Args:
        exploration_steps: For each summary, the exploration steps among its steps to solve. Where
            a value is None or missing, all exploration is assumed to have come first.
    """
    costs = [
        _compute_solve_cost(*run) for run in itertools.zip_longest(summaries, exploration_steps)
    ]
    costs += [(math.inf,) * 3] * failed_count
    steps, learning_steps, seconds = map(estimate_median, zip(*costs, strict=True))
    stages = dict.fromkeys(stage for summary in summaries for stage in summary.seconds)
    ratios = [_compute_greedy_ratio(summary) for summary in summaries if summary.optimal_steps]
    steps_to_succeed = [summary.steps_to_succeed or math.inf for summary in summaries]
    returns = [summary.greedy_return for summary in summaries if summary.greedy_return is not None]
    final_sizes = [size for summary in summaries if (size := summary.abstract_states)]
    peak_sizes = [size for summary in summaries if (size := summary.peak_abstract_states)]
    return GroupStatistics(
        run_count=len(costs),
        solved_count=sum(bool(summary.solved) for summary in summaries),
        failed_count=failed_count,
        has_success_criterion=all(summary.solved is not None for summary in summaries),
        steps=steps,
        learning_steps=learning_steps,
        seconds=seconds,
        steps_to_succeed=estimate_median(steps_to_succeed + [math.inf] * failed_count),
        final_return=estimate_median(returns + [-math.inf] * failed_count) if returns else None,
        stage_seconds={
            stage: float(np.median([summary.seconds.get(stage, 0) for summary in summaries]))
            for stage in stages
            if stage not in OVERHEAD_STAGES
        },
        abstract_states=_compute_median(final_sizes),
        peak_abstract_states=_compute_median(peak_sizes),
        greedy_ratio=_compute_median(ratios + [math.inf] * failed_count) if ratios else None,
    )


def _compute_solve_cost(
    summary: Summary, exploration_steps: int | None
) -> tuple[float, float, float]:
    """Return the steps, the learning steps and the seconds that a run took to solve its world."""
    if summary.steps_to_solve is None:
        return math.inf, math.inf, math.inf
    if exploration_steps is None:
        exploration_steps = summary.steps_explore
    learning_steps = summary.steps_to_solve - exploration_steps

    # A run continues after it is solved, so the time of the `learn` stage is prorated by steps.
    steps_before_learn_stage = exploration_steps if "explore" in summary.seconds else 0
    learn_stage_steps = max(1, summary.steps_total - steps_before_learn_stage)
    surplus_fraction = (summary.steps_total - summary.steps_to_solve) / learn_stage_steps
    method_seconds = sum(
        seconds for stage, seconds in summary.seconds.items() if stage not in OVERHEAD_STAGES
    )
    surplus_seconds = surplus_fraction * summary.seconds.get("learn", 0)
    return summary.steps_to_solve, learning_steps, method_seconds - surplus_seconds


def _compute_greedy_ratio(summary: Summary) -> float:
    """Return the final greedy policy's steps divided by the optimal policy's.

    The ratio is infinite if the policy succeeds less than half as often as the optimal one,
    because failing early, as in a pit, also takes few steps.
    """
    is_successful = (summary.greedy_success or 0) >= (summary.optimal_success or 0) / 2
    if summary.greedy_steps is None or not summary.optimal_steps or not is_successful:
        return math.inf
    return summary.greedy_steps / summary.optimal_steps


def _compute_median(values: Sequence[float]) -> float | None:
    return float(np.median(values)) if values else None
