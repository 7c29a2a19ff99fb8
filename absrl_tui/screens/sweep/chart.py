"""The learning curve chart of the sweep screen."""

from collections.abc import Sequence
from typing import NamedTuple

from absrl.experiments.learning_curves import (
    AXIS_LABELS,
    METRIC_LABELS,
    Axis,
    LearningCurve,
    Metric,
    compute_mean_curve,
)
from absrl.experiments.storage.reader import SweepReader
from absrl_tui.rendering.cell_buffer import CellBuffer, Span, measure_width
from absrl_tui.rendering.chart import SERIES_GLYPHS, Chart, Series, render_chart
from absrl_tui.rendering.text import abbreviate_label, render_placeholder
from absrl_tui.rendering.theme import Theme
from absrl_tui.screens.sweep.results_table import GroupEntry
from absrl_tui.widgets.decorations import draw_titled_border

MIN_LEGEND_LABEL_WIDTH = 10  # Clipping the last entries is better than making all unreadable.
MAX_WIDTH_WITHOUT_BAND_NOTE = 70
SMOOTHING_LEVELS = {"light": (10, 80), "heavy": (100, 30), "off": (1, 400)}
"""For each level, the minimum number of episodes per point and the number of points per curve."""
OPTION_VALUES: dict[str, Sequence[str]] = {
    "metric": list(METRIC_LABELS),
    "axis": list(AXIS_LABELS),
    "smoothing": list(SMOOTHING_LEVELS),
    "scales": ("log steps", "linear", "log x"),
}
"""The values of each `SweepChart` field that the user can cycle through."""
X_LABELS = {"episodes": "episodes", "learning_steps": "learning steps", "total_steps": "steps"}


class SweepChart(NamedTuple):
    """The immutable specification of a chart: its groups and its display options."""

    metric: Metric = "steps"
    axis: Axis = "total_steps"
    smoothing: str = "light"
    scales: str = "log steps"
    entries: tuple[GroupEntry, ...] = ()
    seed_index: int | None = None
    """If set, each group's run with this seed index is charted instead of the group's mean."""

    def compute_curves(self, sweep: SweepReader) -> dict[GroupEntry, LearningCurve]:
        """Compute the curve of each entry that has a finished run."""
        return {
            entry: curve
            for entry in self.entries
            if (curve := self._compute_curve(sweep, entry.group_index))
        }

    def _compute_curve(self, sweep: SweepReader, group_index: int) -> LearningCurve | None:
        window, point_count = SMOOTHING_LEVELS[self.smoothing]
        log_spacing = self.scales == "log x"
        if self.seed_index is None:
            return sweep.compute_curve(
                group_index,
                self.metric,
                self.axis,
                point_count=point_count,
                smoothing_window=window,
                log_spacing=log_spacing,
            )
        run_index = sweep.manifest.list_group_runs(group_index)[self.seed_index].index
        runs = [sweep.read_episodes(run_index)] if run_index in sweep.summaries else []
        return compute_mean_curve(
            runs,
            self.metric,
            self.axis,
            point_count=point_count,
            smoothing_window=window,
            log_spacing=log_spacing,
        )

    def render_curves(
        self,
        buffer: CellBuffer,
        theme: Theme,
        sweep: SweepReader,
        curves: dict[GroupEntry, LearningCurve],
    ) -> None:
        """Render the result of `compute_curves`, with a border and a legend."""
        log_x, log_y = self.scales == "log x", self.scales != "linear" and self.metric == "steps"
        subtitles = []
        if len(sweep.manifest.worlds) > 1:
            subtitles.append(sweep.get_world(self.entries[0].group_index).name)
        if log_y:
            subtitles.append("log")
        if log_x:
            subtitles.append("log x")
        if buffer.width > MAX_WIDTH_WITHOUT_BAND_NOTE and self.seed_index is None:
            subtitles.append("mean, 95% band")
        interior = draw_titled_border(
            buffer, theme, METRIC_LABELS[self.metric], " · ".join(subtitles)
        )
        if not curves:
            render_placeholder(interior, "None of these runs has finished yet.", theme.muted)
            return
        all_series = [
            Series(
                curve.x,
                curve.mean,
                theme.get_series_color(entry.series_index),
                (curve.low, curve.high),
            )
            for entry, curve in curves.items()
        ]
        first_run_index = sweep.list_finished_runs(next(iter(curves)).group_index)[0]
        optimum = getattr(sweep.summaries[first_run_index], f"optimal_{self.metric}", None)
        chart = Chart(
            all_series,
            X_LABELS[self.axis],
            reference_line=None if optimum is None else (optimum, "optimal"),
            y_limits=(0, 1) if self.metric == "success" else None,
            log_x=log_x,
            log_y=log_y,
        )
        render_chart(interior, chart, theme)

        labels = [entry.label for entry in curves]
        label_width = max(interior.width // len(labels) - 4, MIN_LEGEND_LABEL_WIDTH)
        legend = []
        for index, (label, series) in enumerate(zip(labels, all_series, strict=True)):
            glyph = SERIES_GLYPHS[index] if theme.uses_full_cells else "━"
            legend.append(
                Span(f" {glyph} {abbreviate_label(label_width, label, labels)} ", series.color)
            )
        optimum_entry = Span(" ┄ optimal ", theme.foreground)
        if optimum is not None and measure_width([*legend, optimum_entry]) <= interior.width:
            legend.append(optimum_entry)
        buffer.get_region(1, buffer.height - 1, interior.width, 1).write_spans(0, 0, *legend)
