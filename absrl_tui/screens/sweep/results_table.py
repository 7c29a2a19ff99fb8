"""A sweep's results table, fitted to the available width, with a plot of confidence intervals."""

import math
from collections import Counter
from dataclasses import dataclass

from rich.cells import cell_len, set_cell_size
from rich.text import Text
from textual.widgets import DataTable

from absrl.errors import escape_control_characters
from absrl.experiments.statistics import MedianEstimate
from absrl.experiments.storage.reader import SweepReader
from absrl.experiments.tables import (
    LEFT_ALIGNED_HEADINGS,
    SOLVE_HEADINGS,
    build_group_labels,
    format_si_number,
    format_statistics_cells,
)
from absrl_tui.rendering.cell_buffer import CellBuffer, Span
from absrl_tui.rendering.theme import Theme

REQUIRED_HEADINGS = ("method", "solved", "steps to solve", "return")
PREFERRED_HEADINGS = ("× optimal", "abstract")
"""The optional columns that are dropped last."""
MAX_COLUMN_WIDTH = 34
MIN_NAME_WIDTH = 10  # Fits "TOPOLOGY+…".
COLUMN_GAP = 2
MIN_PLOT_WIDTH = 14
MAX_UNTITLED_PLOT_WIDTH = 40
PLOT_MARGIN_FACTOR = 1.1
TABLE_CHROME_WIDTH = 3  # The border and the scroll bar.


@dataclass(frozen=True)
class GroupEntry:
    """A group as listed in one part of the sweep."""

    part_index: int
    group_index: int
    world_index: int
    label: str
    series_index: int
    """The index among the part's groups on the same world, which are charted together."""


def format_progress(sweep: SweepReader) -> str:
    """Format the counts of finished, planned and failed runs."""
    failures = f", {len(sweep.failures):,} failed" if sweep.failures else ""
    return f"{len(sweep.summaries):,} of {len(sweep.runs):,} runs done{failures}"


def list_group_entries(sweep: SweepReader) -> list[GroupEntry]:
    """List the rows of the results table, for each `[[part]]` of the sweep file in turn.

    A row is a group: the runs that share a world, a method and settings, and differ in seed.
    """
    entries = []
    for part_index, part in enumerate(sweep.manifest.parts):
        series_counts: Counter[int] = Counter()
        for group_index, label in build_group_labels(sweep, part).items():
            world_index = sweep.manifest.groups[group_index].world
            series_index = series_counts[world_index]
            entries.append(GroupEntry(part_index, group_index, world_index, label, series_index))
            series_counts[world_index] += 1
    return entries


class SweepResults:
    """A snapshot of each group's statistics. Create it in a thread: a large sweep is slow."""

    def __init__(self, sweep: SweepReader) -> None:
        self._statistics = {
            entry: sweep.compute_statistics(entry.group_index)
            for entry in list_group_entries(sweep)
        }
        rows = [
            (
                sweep.get_world(entry.group_index).name,
                entry.label,
                *format_statistics_cells(statistics),
            )
            for entry, statistics in self._statistics.items()
        ]
        self._columns = {
            heading: list(map(escape_control_characters, cells))
            for heading, *cells in zip(SOLVE_HEADINGS, *rows, strict=True)
            if any(cells)
        }
        self._required_headings = set(REQUIRED_HEADINGS)
        if len(sweep.manifest.worlds) > 1:
            self._required_headings.add("world")
        estimates = [
            statistics.steps
            for statistics in self._statistics.values()
            if statistics and statistics.has_success_criterion
        ]
        values = [
            value
            for estimate in estimates
            for value in (estimate.low, estimate.median, estimate.high)
            if 0 < value < math.inf
        ]
        self._plot_range = (
            (min(values) / PLOT_MARGIN_FACTOR, max(values) * PLOT_MARGIN_FACTOR) if values else None
        )

    def _fit_column_widths(self, max_width: int) -> dict[str, int]:
        """Return widths by heading, dropping optional columns and then narrowing name columns."""
        widths = {
            heading: min(max(map(cell_len, [heading, *cells])), MAX_COLUMN_WIDTH)
            for heading, cells in self._columns.items()
        }
        optional_headings = [
            heading for heading in widths if heading not in self._required_headings
        ]
        optional_headings.sort(key=lambda heading: heading not in PREFERRED_HEADINGS)
        while sum(widths.values()) + COLUMN_GAP * len(widths) > max_width:
            name_headings = {"world", "method"} & widths.keys()
            widest_heading = max(name_headings, key=lambda heading: (widths[heading], heading))
            if optional_headings:
                del widths[optional_headings.pop()]
            elif widths[widest_heading] > MIN_NAME_WIDTH:
                widths[widest_heading] -= 1
            else:
                break
        return widths

    def build_rows(self, max_width: int, theme: Theme) -> list[list[Span]]:
        """Build the heading row and one row for each entry. Cells are padded to their columns."""
        widths = self._fit_column_widths(max_width)
        rows = [
            [
                Span(_fit_cell(heading, heading, width), theme.muted)
                for heading, width in widths.items()
            ]
        ]
        plot_width = max_width - sum(widths.values()) - COLUMN_GAP * (len(widths) + 1)
        has_plot = self._plot_range is not None and plot_width >= MIN_PLOT_WIDTH
        if has_plot:
            low, high = map(format_si_number, self._plot_range or ())
            title = "steps to solve · log" if plot_width > MAX_UNTITLED_PLOT_WIDTH else ""
            rows[0].append(
                Span(low + title.center(plot_width - len(low + high)) + high, theme.muted)
            )
        for index, (entry, statistics) in enumerate(self._statistics.items()):
            colors = {
                "method": theme.get_series_color(entry.series_index),
                "world": theme.muted if entry.series_index else theme.foreground,
            }
            if statistics:
                has_unsolved = statistics.solved_count < statistics.run_count
                colors["solved"] = theme.error if has_unsolved else theme.success
            row = [
                Span(
                    _fit_cell(self._columns[heading][index], heading, width),
                    colors.get(heading, theme.foreground),
                )
                for heading, width in widths.items()
            ]
            if has_plot:
                interval = ""
                if statistics and statistics.has_success_criterion:
                    interval = self._format_interval(statistics.steps, plot_width)
                row.append(Span(interval.ljust(plot_width), colors["method"]))
            rows.append(row)
        return rows

    def _format_interval(self, estimate: MedianEstimate, width: int) -> str:
        """Draw a median and its confidence interval as text, on a log axis of `width` columns."""
        low, high = self._plot_range or (1, 2)
        start_x, median_x, end_x = (
            round(min(math.log(max(value, low) / low) / math.log(high / low), 1) * (width - 1))
            for value in (estimate.low, estimate.median, estimate.high)
        )
        marker = "●" if math.isfinite(estimate.median) else "»"
        return " " * start_x + "━" * (median_x - start_x) + marker + "━" * (end_x - median_x)

    def render_table(self, buffer: CellBuffer, theme: Theme) -> None:
        for y, row in enumerate(self.build_rows(buffer.width, theme)[: buffer.height]):
            buffer.write_spans(0, y, *(cell._replace(text=f" {cell.text} ") for cell in row))


def _fit_cell(text: str, heading: str, width: int) -> str:
    """Truncate or pad `text` to `width`, with the alignment of the column `heading`."""
    if cell_len(text) > width:
        return set_cell_size(text, width - 1) + "…"
    return set_cell_size(text, width) if heading in LEFT_ALIGNED_HEADINGS else text.rjust(width)


class ResultsTable(DataTable[Text], can_focus=False):
    """Displays `SweepResults` with a row cursor."""

    DEFAULT_CSS = """
    ResultsTable {
        max-height: 45%; overflow-x: hidden;
        & > .datatable--header { background: $background; text-style: none; }
        & > .datatable--cursor { background: $primary 25%; text-style: bold; }
    }
    """

    def __init__(self) -> None:
        super().__init__(cursor_type="row", cursor_foreground_priority="renderable")
        self._displayed_key: tuple[SweepResults, int, Theme] | None = None

    def show_results(self, results: SweepResults, theme: Theme) -> None:
        """Rebuild the rows if the results, width or theme changed, keeping cursor and scroll."""
        width = self.screen.size.width - TABLE_CHROME_WIDTH
        if self._displayed_key == (results, width, theme):
            return
        self._displayed_key = (results, width, theme)
        cursor_row, scroll_y = self.cursor_row, self.scroll_y
        headings, *rows = (
            [Text(cell.text, f"#{cell.foreground:06x}") for cell in row]
            for row in results.build_rows(width, theme)
        )
        self.clear(columns=True)
        self.add_columns(*headings)
        self.add_rows(rows)
        self.scroll_y = self.scroll_target_y = scroll_y
        self.move_cursor(row=cursor_row)
