"""The groups of one report part, arranged for drawing as labeled series on each world."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from matplotlib.figure import Figure

from absrl.experiments.csv_format import Row
from absrl.experiments.schema import ReportPart, WorldEntry
from absrl.experiments.statistics import GroupStatistics
from absrl.experiments.storage.reader import SweepReader
from absrl.experiments.tables import build_group_labels, build_statistics_row, has_paper_cat_group
from absrl.methods import METHODS, PAPER_METHODS, format_method_label
from absrl.plotting.style import INDIGO, OLIVE, PALETTE, WINE, create_figure

WORLDS_PER_PAGE = 4
STEPS_TO_SUCCEED_LABEL = "Steps until 90 of 100 succeed"
METHOD_COLORS = {
    format_method_label(method, preset): color
    for preset, methods, colors in (
        ("default", METHODS, PALETTE),
        ("paper", PAPER_METHODS.values(), (INDIGO, OLIVE, WINE)),
    )
    for method, color in zip(methods, colors, strict=False)
}


@dataclass(frozen=True)
class Series:
    """One group of runs, with the names under which figures show it."""

    group_index: int
    method: str
    """The method's label, which also identifies the preset."""
    label: str
    """`method`, followed by the settings that differ within the part."""
    name: str
    """`label` with the method as it is typed, for CSV columns and file names."""
    statistics: GroupStatistics


@dataclass(frozen=True)
class FigureData:
    """The input of a figure: some worlds of one report part, each with its series."""

    sweep: SweepReader
    title: str
    worlds: list[tuple[WorldEntry, list[Series]]]
    uses_paper_metric: bool
    """Whether to show the steps to succeed, which is the CAT+RL paper's metric."""

    @property
    def series(self) -> list[Series]:
        """The series of all worlds."""
        return [series for _, world_series in self.worlds for series in world_series]

    @property
    def has_exploration_stage(self) -> bool:
        return any("explore" in series.statistics.stage_seconds for series in self.series)

    @property
    def seed_count_text(self) -> str:
        """The number of runs in each series, such as `10 seeds` or `3 to 10 seeds`."""
        counts = [series.statistics.run_count for series in self.series]
        prefix = "" if min(counts) == max(counts) else f"{min(counts)} to "
        return f"{prefix}{max(counts)} seed{'s' * (max(counts) > 1)}"

    def assign_series_colors(self) -> dict[str, Any]:
        """Map labels to colors. A method's first series has its color, and the rest unused ones."""
        methods_by_label = {series.label: series.method for series in self.series}
        method_colors = self.assign_method_colors()
        unused_colors = [color for color in PALETTE if color not in method_colors.values()]
        color_cycle = itertools.cycle(unused_colors or PALETTE)
        return {
            label: method_colors.pop(method, None) or next(color_cycle)
            for label, method in methods_by_label.items()
        }

    def assign_method_colors(self) -> dict[str, str]:
        """Map methods to colors. A built-in method has the same color in every figure."""
        methods = list(dict.fromkeys(series.method for series in self.series))
        fixed_colors = {name: color for name, color in METHOD_COLORS.items() if name in methods}
        unused_colors = [color for color in reversed(PALETTE) if color not in fixed_colors.values()]
        color_cycle = itertools.cycle(unused_colors or PALETTE)
        return {method: fixed_colors.get(method) or next(color_cycle) for method in methods}

    def create_figure(self, width: float, height: float, title: str, note: str) -> Figure:
        """Create a figure that adds the part's title to `title`, and the sweep's to `note`."""
        if self.sweep.is_legacy_format:
            note += " Verdicts are by the earlier rule of absrl 0.1.0."
        if sweep_title := self.sweep.manifest.title:
            note = f"{sweep_title}. {note}"
        return create_figure(width, height, " · ".join(filter(None, (title, self.title))), note)

    def build_csv_rows(self) -> list[Row]:
        """Return a row of statistics for each series."""
        return [
            build_statistics_row(self.sweep, series.group_index, series.label, series.statistics)
            for series in self.series
        ]

    def filter_worlds(self, predicate: Callable[[GroupStatistics], object]) -> FigureData:
        """Return a copy with only the worlds on which every series satisfies `predicate`."""
        worlds = [
            (world, world_series)
            for world, world_series in self.worlds
            if all(predicate(series.statistics) for series in world_series)
        ]
        return replace(self, worlds=worlds)

    def split_into_pages(self) -> Iterator[FigureData]:
        """Yield pages of WORLDS_PER_PAGE worlds. A single remaining world joins the last page."""
        starts = range(0, max(len(self.worlds) - 1, bool(self.worlds)), WORLDS_PER_PAGE)
        for start, stop in itertools.pairwise([*starts, len(self.worlds)]):
            yield replace(self, worlds=self.worlds[start:stop])


def collect_figure_data(sweep: SweepReader, part: ReportPart) -> FigureData:
    """Collect a series for each group of `part` in which a run has ended."""
    series_by_world: dict[int, list[Series]] = {}
    for group_index, label in build_group_labels(sweep, part).items():
        group = sweep.manifest.groups[group_index]
        if (statistics := sweep.compute_statistics(group_index)) is not None:
            method = format_method_label(group.method, group.preset)
            series = Series(group_index, method, label, group.format_series_name(label), statistics)
            series_by_world.setdefault(group.world, []).append(series)
    worlds = [(sweep.manifest.worlds[index], series) for index, series in series_by_world.items()]
    return FigureData(sweep, part.title, worlds, has_paper_cat_group(sweep, part))
