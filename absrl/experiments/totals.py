"""The cost and final performance of whole runs, which is how the TOPOLOGY paper compares methods.

These are meaningful when every run has the same number of episodes. `GroupStatistics`
measures the cost until a run is solved instead.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from absrl.experiments.csv_format import Row
from absrl.experiments.schema import ReportPart, RunGroup
from absrl.experiments.statistics import INTERVAL_QUANTILES, draw_bootstrap_indices
from absrl.experiments.storage.reader import SweepReader

FINAL_EPISODE_COUNT = 10
"""The number of last learning episodes over which final flags and return are averaged."""


@dataclass(frozen=True)
class Totals:
    """One group's finished runs. Each array has one value for each run."""

    learning_steps: NDArray[np.float64]
    total_steps: NDArray[np.float64]
    final_flags: NDArray[np.float64]
    final_return: NDArray[np.float64]
    stage_seconds: dict[str, float]
    """The median over runs, for each stage."""

    @property
    def seconds(self) -> float:
        return sum(self.stage_seconds.values())


def compute_total_rows(sweep: SweepReader, part: ReportPart) -> dict[int, Row]:
    """Return a row for each group of `part` that has a finished run, by group index.

    A ratio divides a group's value by that of its reference group: the first one in `part` with
    the same world and varied settings. The reference group's own ratios are None.
    """
    rows: dict[int, Row] = {}
    references: dict[str, int] = {}
    totals = {index: _collect_totals(sweep, index) for index in part.groups}
    for index, group_totals in totals.items():
        reference_index = references.setdefault(
            _get_comparison_key(sweep.manifest.groups[index]), index
        )
        if group_totals is not None:
            reference = None if reference_index == index else totals[reference_index]
            rows[index] = _build_row(group_totals, reference)
    return rows


def _get_comparison_key(group: RunGroup) -> str:
    """Return a key that is equal for groups that differ only in method and preset."""
    varied = sorted((key, value) for key, value in group.varied.items() if key != "preset")
    return repr((group.world, varied))


def _collect_totals(sweep: SweepReader, group_index: int) -> Totals | None:
    """Return the totals of the group's runs that completed a learning episode, if any did."""
    run_totals = []
    for run_index in sweep.list_finished_runs(group_index):
        summary, episodes = sweep.summaries[run_index], sweep.read_episodes(run_index)
        complete = episodes[: len(episodes) - summary.cut_off]
        final = complete[complete["phase"] == "learn"][-FINAL_EPISODE_COUNT:]
        if len(final):
            steps = summary.steps_total - summary.steps_explore, summary.steps_total
            run_totals.append((*steps, final["flags"].mean(), final["return"].mean()))
    statistics = sweep.compute_statistics(group_index)
    if not run_totals or statistics is None:
        return None
    learning_steps, total_steps, final_flags, final_return = np.array(run_totals, float).T
    return Totals(learning_steps, total_steps, final_flags, final_return, statistics.stage_seconds)


def _build_row(totals: Totals, reference: Totals | None) -> Row:
    """Return the means of `totals` and their ratios to `reference`, with bootstrap intervals."""
    row: Row = {"runs": len(totals.total_steps)}
    for name in ("learning_steps", "total_steps", "final_flags", "final_return"):
        values = getattr(totals, name)
        row |= _build_interval_cells(f"{name}_", "mean", values.mean(), _resample_means(values, 0))
    for name in ("learning_steps", "total_steps"):
        if reference is None:
            row |= dict.fromkeys(f"{name}_ratio{suffix}" for suffix in ("", "_low", "_high"))
            continue
        values, divisors = getattr(totals, name), getattr(reference, name)
        ratios = _resample_means(values, 0) / _resample_means(divisors, 1)
        row |= _build_interval_cells(f"{name}_ratio_", "", values.mean() / divisors.mean(), ratios)
    has_ratio = reference is not None and reference.seconds > 0
    row["seconds"] = totals.seconds
    row["seconds_ratio"] = totals.seconds / reference.seconds if reference and has_ratio else None
    return row | {f"seconds_{stage}": value for stage, value in totals.stage_seconds.items()}


def _resample_means(values: NDArray[np.float64], shift: int) -> NDArray[np.float64]:
    """Return bootstrap means. Results for different `shift` values use independent draws."""
    return np.roll(values[draw_bootstrap_indices(len(values))].mean(axis=1), shift)


def _build_interval_cells(
    prefix: str, estimate_name: str, estimate: float, bootstrap: NDArray[np.float64]
) -> Row:
    """Return `estimate` and the bounds of its interval, under keys that start with `prefix`."""
    low, high = np.quantile(bootstrap, INTERVAL_QUANTILES).tolist()
    estimate_key = (prefix + estimate_name).removesuffix("_")
    return {estimate_key: float(estimate), f"{prefix}low": low, f"{prefix}high": high}
