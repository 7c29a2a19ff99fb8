"""Mean learning curves over seeds, with confidence bands. The report and the app share them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from absrl.experiments.statistics import INTERVAL_QUANTILES, RESAMPLE_COUNT, draw_bootstrap_indices

Metric = Literal["steps", "return", "success", "flags"]
Axis = Literal["episodes", "learning_steps", "total_steps"]

AXIS_LABELS: dict[Axis, str] = {
    "episodes": "Learning episodes",
    "learning_steps": "Steps, exploration left out",
    "total_steps": "Steps, exploration included",
}
METRIC_LABELS: dict[Metric, str] = {
    "steps": "Steps per episode",
    "return": "Return",
    "success": "Success rate",
    "flags": "Flags collected",
}


@dataclass(frozen=True)
class LearningCurve:
    """The mean over runs at each x, and its 95% bootstrap interval from `low` to `high`."""

    x: NDArray[np.float64]
    mean: NDArray[np.float64]
    low: NDArray[np.float64]
    high: NDArray[np.float64]
    run_count: int


def compute_mean_curve(
    runs: Sequence[NDArray[np.void]],
    metric: Metric,
    axis: Axis,
    *,
    point_count: int = 200,
    smoothing_window: int = 10,
    log_spacing: bool = False,
) -> LearningCurve | None:
    """Average the runs' learning episodes into one curve, or return None if they have none.

    A run's value at x is its mean over the episodes since the previous point. A run that has
    ended keeps its last value, so that the runs which finish early, usually the good ones, do not
    drop out of the mean.

    Args:
        runs: Each run's episodes, with the columns of episodes.csv.
        point_count: The maximum number of points. They lie on distinct integers.
        smoothing_window: The minimum number of episodes that a run's value is averaged over.
        log_spacing: Whether the points are spaced geometrically instead of evenly.
    """
    all_series = (_extract_series(episodes, metric, axis) for episodes in runs)
    series = [(end_positions, scores) for end_positions, scores in all_series if len(scores)]
    if not series:
        return None
    first_x = max(end_positions[0] for end_positions, _ in series)
    last_x = max(end_positions[-1] for end_positions, _ in series)
    if log_spacing:
        x = np.unique(np.geomspace(first_x, last_x, point_count).round())
    else:
        x = np.unique(np.linspace(first_x, last_x, point_count).round())
    values = np.array(
        [_smooth_scores(positions, scores, x, smoothing_window) for positions, scores in series]
    )

    # Each row of `weights` computes the mean of one bootstrap resample of the runs.
    run_count = len(values)
    weights = np.zeros((RESAMPLE_COUNT, run_count))
    resample_indices = np.arange(RESAMPLE_COUNT)[:, None]
    np.add.at(weights, (resample_indices, draw_bootstrap_indices(run_count)), 1 / run_count)
    low, high = np.quantile(values.T @ weights.T, INTERVAL_QUANTILES, axis=1)
    return LearningCurve(x, values.mean(axis=0), low, high, run_count)


def _extract_series(
    episodes: NDArray[np.void], metric: Metric, axis: Axis
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Return the position on `axis` at which each learning episode ends, and its `metric`."""
    is_learning = episodes["phase"] == "learn"
    end_positions = episodes["total_steps"][is_learning]
    if axis == "episodes":
        end_positions = np.arange(1, len(end_positions) + 1)
    elif axis == "learning_steps":
        exploration_steps = np.cumsum(episodes["steps"] * (episodes["phase"] == "explore"))
        end_positions = end_positions - exploration_steps[is_learning]
    return end_positions, episodes[metric][is_learning].astype(float)


def _smooth_scores(
    end_positions: NDArray[np.int64],
    scores: NDArray[np.float64],
    x: NDArray[np.float64],
    smoothing_window: int,
) -> NDArray[np.float64]:
    """Return one run's mean score in the window of episodes that ends at each `x`.

    A window reaches back to the previous `x`, or `smoothing_window` episodes if that is further.
    """
    stop = np.searchsorted(end_positions, x, side="right")
    start = np.maximum(0, np.minimum(np.r_[stop[0], stop[:-1]], stop - smoothing_window))
    has_ended = stop == len(end_positions)
    start[has_ended] = start[has_ended.argmax()]
    prefix_sums = np.r_[0, scores.cumsum()]
    return (prefix_sums[stop] - prefix_sums[start]) / (stop - start)
