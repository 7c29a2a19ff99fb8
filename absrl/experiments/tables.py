"""The tables of a sweep's report, with a row for each group, as aligned text and as CSV rows."""

import math
import sys
import textwrap
from collections.abc import Callable, Iterator

from absrl.errors import escape_control_characters
from absrl.experiments.csv_format import Row
from absrl.experiments.schema import WARM_START_KEYS, ReportPart, RunGroup, TableKind
from absrl.experiments.statistics import GroupStatistics, MedianEstimate
from absrl.experiments.storage.reader import SweepReader
from absrl.experiments.table_layout import Column, format_columns
from absrl.experiments.totals import FINAL_EPISODE_COUNT, compute_total_rows

STATISTICS_HEADINGS = (
    "solved",
    "steps to solve",
    "without exploration",
    "seconds",
    "× optimal",
    "abstract",
    "return",
    "steps to succeed",
)
SOLVE_HEADINGS = ("world", "method", *STATISTICS_HEADINGS)
LEFT_ALIGNED_HEADINGS = {*SOLVE_HEADINGS} - {"solved", "seconds", "× optimal", "abstract"}
MEDIAN_NOTE = "Medians over seeds [95% bootstrap interval]."
COLUMN_NOTES = {
    "steps to solve": "Unsolved and failed runs count as ∞. seconds: the method's own, to solve.",
    "× optimal": "× optimal: the final greedy policy's steps over the optimal policy's. The "
    "optimum is of discounted return, so a route can be shorter.",
    "abstract": "abstract: abstract states at the end (and at their peak).",
    "return": "return: the final greedy policy's mean return.",
    "steps to succeed": "steps to succeed: until 90 of 100 learning episodes first succeed.",
}
RATIO_NOTE = "ratio: the column to its left, over the first method's with the same settings."
TABLE_NOTES: dict[TableKind, tuple[str, ...]] = {
    "solve": (MEDIAN_NOTE,),
    "totals": (
        "learning, total: mean steps of a whole run, without and with exploration.",
        f"flags, final return: the mean over each run's last {FINAL_EPISODE_COUNT} episodes.",
        RATIO_NOTE,
    ),
    "time": ("explore to learn, sum: median seconds of a whole run, by stage.", RATIO_NOTE),
}
LEGACY_CRITERION_NOTE = (
    "These verdicts are as absrl 0.1.0 stored them, by its earlier rule, which mostly judged "
    "episodes taken while learning."
)
STAGE_ORDER = ("explore", "embed", "cluster", "solve", "learn")
MAX_LISTED_FAILURES = 10
MAX_NOTE_WIDTH = 80


def format_si_number(number: float) -> str:
    """Format `number` with three significant digits and an SI prefix: 950, 12.3k, 1.75M."""
    if math.isinf(number):
        return "∞" if number > 0 else "-∞"
    rounded = float(f"{number:.3g}")
    for factor, prefix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(rounded) >= factor:
            return f"{rounded / factor:g}{prefix}"
    return f"{rounded:g}"


def _format_estimate(estimate: MedianEstimate) -> str:
    """Return `median [low, high]`, or only the median for a single value or an infinite `low`."""
    median = format_si_number(estimate.median)
    if len(estimate.values) == 1 or math.isinf(estimate.low):
        return median
    return f"{median} [{format_si_number(estimate.low)}, {format_si_number(estimate.high)}]"


def build_group_labels(sweep: SweepReader, part: ReportPart) -> dict[int, str]:
    """Return by group index a label of the method and the settings that differ within `part`."""
    groups = {index: sweep.manifest.groups[index] for index in part.groups}
    distinct_values: dict[tuple[str, str], set[str]] = {}
    for group in groups.values():
        for key, value in group.varied.items():
            distinct_values.setdefault((group.method, key), set()).add(repr(value))
    label_keys = {key for (_, key), values in distinct_values.items() if len(values) > 1}
    label_keys |= {*WARM_START_KEYS}
    return {index: group.format_label(label_keys) for index, group in groups.items()}


def has_paper_cat_group(sweep: SweepReader, part: ReportPart) -> bool:
    """Return whether `part` contains CAT+RL as published, and so also shows its paper's metric."""
    groups = (sweep.manifest.groups[index] for index in part.groups)
    return not sweep.is_legacy_format and any(
        (group.method, group.preset) == ("cat", "paper") for group in groups
    )


def format_table_lines(sweep: SweepReader, max_width: int = sys.maxsize) -> Iterator[str]:
    """Yield the lines of the text report: a title, each part's tables, notes and warnings."""
    manifest = sweep.manifest
    seed_count_text = f"{manifest.seeds} seed{'s' * (manifest.seeds > 1)}"
    yield escape_control_characters(f"{manifest.title or manifest.name} · {seed_count_text}")
    notes: list[str] = []
    for part in manifest.parts:
        yield ""
        if part.title or part.name:
            yield escape_control_characters(part.title or part.name)
        labels = build_group_labels(sweep, part)
        world_names = (sweep.get_world(group_index).name for group_index in labels)
        world_column = ("world", *map(escape_control_characters, world_names))
        method_column = ("method", *map(escape_control_characters, labels.values()))
        for table_index, kind in enumerate(part.tables):
            if table_index:
                yield ""
            columns = COLUMN_BUILDERS[kind](sweep, part)
            yield from format_columns(
                [world_column, method_column, *columns], LEFT_ALIGNED_HEADINGS, max_width
            )
            visible_headings = {heading for heading, *cells in columns if any(cells)}
            notes += TABLE_NOTES[kind]
            notes += (note for heading, note in COLUMN_NOTES.items() if heading in visible_headings)
    yield ""
    for note in dict.fromkeys(notes):
        yield from textwrap.wrap(note, min(max_width, MAX_NOTE_WIDTH), subsequent_indent="  ")
    yield from map(escape_control_characters, _iter_warnings(sweep))


def _build_solve_columns(sweep: SweepReader, part: ReportPart) -> list[Column]:
    uses_paper_metric = has_paper_cat_group(sweep, part)
    rows = [
        format_statistics_cells(sweep.compute_statistics(group_index), uses_paper_metric)
        for group_index in part.groups
    ]
    return list(zip(STATISTICS_HEADINGS, *rows, strict=True))


def _build_totals_columns(sweep: SweepReader, part: ReportPart) -> list[Column]:
    rows = _list_total_rows(sweep, part)
    has_flags = any(sweep.get_world(group_index).flags for group_index in part.groups)
    return [
        _format_column("learning", rows, "learning_steps_mean", format_si_number),
        _format_column("ratio", rows, "learning_steps_ratio", "{:.2f}".format),
        _format_column("total", rows, "total_steps_mean", format_si_number),
        _format_column("ratio", rows, "total_steps_ratio", "{:.2f}".format),
        _format_column("flags", rows, "final_flags_mean", "{:.2f}".format)
        if has_flags
        else _format_column("final return", rows, "final_return_mean", format_si_number),
    ]


def _build_time_columns(sweep: SweepReader, part: ReportPart) -> list[Column]:
    rows = _list_total_rows(sweep, part)
    keys = {stage: f"seconds_{stage}" for stage in STAGE_ORDER}
    keys |= {"sum": "seconds", "ratio": "seconds_ratio"}
    return [_format_column(heading, rows, key, "{:.2f}".format) for heading, key in keys.items()]


COLUMN_BUILDERS: dict[TableKind, Callable[[SweepReader, ReportPart], list[Column]]] = {
    "solve": _build_solve_columns,
    "totals": _build_totals_columns,
    "time": _build_time_columns,
}


def _list_total_rows(sweep: SweepReader, part: ReportPart) -> list[Row]:
    """Return a row of totals for each group of `part`. It is empty without a finished run."""
    rows = compute_total_rows(sweep, part)
    return [rows.get(group_index, {}) for group_index in part.groups]


def _format_column(
    heading: str, rows: list[Row], key: str, format_value: Callable[[float], str]
) -> Column:
    return heading, *("" if row.get(key) is None else format_value(row[key]) for row in rows)


def build_totals_csv_rows(sweep: SweepReader) -> list[Row]:
    """Return the numbers of the `totals` and `time` tables, for the parts that list either."""
    rows = []
    for part in sweep.manifest.parts:
        if {"totals", "time"} & {*part.tables}:
            labels = build_group_labels(sweep, part)
            for index, row in compute_total_rows(sweep, part).items():
                group, world = sweep.manifest.groups[index], sweep.get_world(index)
                identity = {"part": part.name, "world": world.name}
                identity["series"] = group.format_series_name(labels[index])
                rows.append(identity | _build_method_cells(group, labels[index]) | row)
    return rows


def build_table_csv_rows(sweep: SweepReader) -> list[Row]:
    """Return the rows of table.csv: one for each part and group in which a run has ended."""
    legacy_cells = {"verdict": "earlier rule"} if sweep.is_legacy_format else {}
    return [
        {"part": part.name} | build_statistics_row(sweep, index, label, statistics) | legacy_cells
        for part in sweep.manifest.parts
        for index, label in build_group_labels(sweep, part).items()
        if (statistics := sweep.compute_statistics(index))
    ]


def build_statistics_row(
    sweep: SweepReader, group_index: int, label: str, statistics: GroupStatistics
) -> Row:
    """Return a group's CSV row. Without a success criterion, the costs to solve are None."""
    world, group = sweep.get_world(group_index), sweep.manifest.groups[group_index]
    has_criterion = statistics.has_success_criterion
    row: Row = {
        "world": world.name,
        "states": world.states,
        "flags": world.flags,
        "series": group.format_series_name(label),
        "runs": statistics.run_count,
        "solved": statistics.solved_count if has_criterion else None,
        "failed": statistics.failed_count,
    }
    estimates = {
        name: getattr(statistics, name) if has_criterion else None
        for name in ("steps", "learning_steps", "seconds", "steps_to_succeed")
    }
    estimates["return"] = statistics.final_return
    for name, estimate in estimates.items():
        for field in ("median", "low", "high"):
            row[f"{name}_{field}"] = getattr(estimate, field, None)
    for name in ("greedy_ratio", "abstract_states", "peak_abstract_states"):
        row[name] = getattr(statistics, name)
    return row | _build_method_cells(group, label)


def _build_method_cells(group: RunGroup, label: str) -> Row:
    return {"method": group.method, "preset": group.preset, "label": label}


def format_statistics_cells(
    statistics: GroupStatistics | None, uses_paper_metric: bool = False
) -> tuple[str, ...]:
    """Return a group's text for each of `STATISTICS_HEADINGS`, empty where it does not apply.

    Args:
        statistics: None for a group in which no run has ended.
        uses_paper_metric: Whether to fill `steps to succeed`, the CAT+RL paper's metric.
    """
    cells = {"solved": "0/0"}
    if statistics is not None:
        cells = _format_cells_by_heading(statistics, uses_paper_metric)
    return tuple(cells.get(heading, "") for heading in STATISTICS_HEADINGS)


def _format_cells_by_heading(
    statistics: GroupStatistics, uses_paper_metric: bool
) -> dict[str, str]:
    cells = {}
    if statistics.has_success_criterion:
        cells["solved"] = f"{statistics.solved_count}/{statistics.run_count}"
        cells["steps to solve"] = _format_estimate(statistics.steps)
        cells["seconds"] = format_si_number(round(float(f"{statistics.seconds.median:.2g}"), 4))
        if statistics.learning_steps.values != statistics.steps.values:
            cells["without exploration"] = _format_estimate(statistics.learning_steps)
        if uses_paper_metric:
            cells["steps to succeed"] = _format_estimate(statistics.steps_to_succeed)
    if (ratio := statistics.greedy_ratio) is not None:
        cells["× optimal"] = "∞" if math.isinf(ratio) else f"{ratio:.2f}"
    if statistics.final_return and statistics.is_ranked_by_return:
        cells["return"] = _format_estimate(statistics.final_return)
    if final_size := statistics.abstract_states:
        peak_size = statistics.peak_abstract_states or final_size
        peak_text = f" ({peak_size:,.0f})" if peak_size > final_size else ""
        cells["abstract"] = f"{final_size:,.0f}{peak_text}"
    return cells


def _iter_warnings(sweep: SweepReader) -> Iterator[str]:
    """Yield lines about a legacy format, and about missing, corrupt and failed runs."""
    if sweep.is_legacy_format:
        yield LEGACY_CRITERION_NOTE
    if missing_count := len(sweep.runs) - len(sweep.summaries) - len(sweep.failures):
        hint = "It is still running." if sweep.status == "running" else sweep.recovery_hint
        yield (
            f"The sweep is not finished: {missing_count:,} of {len(sweep.runs):,} runs are "
            f"missing. {hint}"
        )
    if sweep.corruption_error:
        yield f"{sweep.corruption_error} {sweep.recovery_hint}"
    for run_index in list(sweep.failures)[:MAX_LISTED_FAILURES]:
        yield describe_failed_run(sweep, run_index)
    if len(sweep.failures) > MAX_LISTED_FAILURES:
        yield f"{len(sweep.failures):,} runs failed in all: see the error column of results.csv."


def describe_failed_run(sweep: SweepReader, run_index: int) -> str:
    """Return one line with the run's index, world, method, seed and error message."""
    run = sweep.runs[run_index]
    world_name = sweep.get_world(run.group_index).name
    label = sweep.manifest.groups[run.group_index].format_label()
    reason = sweep.failures[run_index]
    return f"Run {run_index} ({world_name} · {label} · seed {run.seed}): {reason}"
