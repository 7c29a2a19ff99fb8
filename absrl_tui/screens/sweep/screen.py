"""The sweep screen: live progress, results, mean learning curves, and access to each run."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, override

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.content import Content

from absrl.errors import InputError
from absrl.experiments.learning_curves import LearningCurve
from absrl.experiments.schema import SweepRun
from absrl.experiments.storage.reader import SweepReader
from absrl.experiments.tables import (
    COLUMN_NOTES,
    LEGACY_CRITERION_NOTE,
    MEDIAN_NOTE,
    describe_failed_run,
)
from absrl.record.reader import RunReader, is_run_directory
from absrl.record.summary_formatting import format_outcome
from absrl_tui.keymap import cycle_choice
from absrl_tui.rendering.cell_buffer import BOLD, CellBuffer, Rect, Span
from absrl_tui.rendering.text import format_compact, pluralize, render_paragraph, render_placeholder
from absrl_tui.rendering.theme import Theme
from absrl_tui.screens.actions import SWEEP_ACTIONS
from absrl_tui.screens.common.base_screen import BackgroundTask, BaseScreen, ClickableCanvas
from absrl_tui.screens.common.dialogs import confirm_module_imports, make_error_handler
from absrl_tui.screens.sweep.chart import OPTION_VALUES, SweepChart
from absrl_tui.screens.sweep.results_table import (
    GroupEntry,
    ResultsTable,
    SweepResults,
    format_progress,
    list_group_entries,
)
from absrl_tui.widgets.decorations import draw_titled_border, pad_horizontally
from absrl_tui.widgets.item_list import MUTED_STYLE, ItemList, build_content

POLL_INTERVAL_SECONDS = 1.0
MAX_CURVE_COUNT = 6
SUBTITLE_STYLE = f"not bold {MUTED_STYLE}"


class SweepData(NamedTuple):
    """The result of reading the sweep for one chart specification."""

    results: SweepResults
    curves: dict[GroupEntry, LearningCurve]


class SweepScreen(BaseScreen):
    """Shows a results table, above a chart and the runs of the selected group.

    While `chart.seed_index` is set, it instead shows the stored results of individual runs.
    """

    ACTIONS = SWEEP_ACTIONS
    DEFAULT_CSS = """
    SweepScreen #runs { width: 27; }
    SweepScreen.-wide #runs { width: 34; }
    SweepScreen #progress { height: 1; }
    SweepScreen #stored { display: none; }
    SweepScreen.stored #stored { display: block; height: 7; }
    SweepScreen.table ResultsTable { height: 1fr; max-height: 100%; }
    SweepScreen.-tiny #runs, SweepScreen.curves #runs, SweepScreen.stored #runs,
    SweepScreen.curves ResultsTable, SweepScreen.stored ResultsTable,
    SweepScreen.table #lower { display: none; }
    """

    def __init__(self, sweep: SweepReader) -> None:
        super().__init__()
        self.sweep = sweep
        self.entries = list_group_entries(sweep)
        self.table = ResultsTable()
        self.seed_list = ItemList[int]("Runs", self._format_run_row, self.open_selected_run)
        has_success_criterion = not sweep.summaries or any(
            summary.solved is not None for summary in sweep.summaries.values()
        )
        self.chart = SweepChart("steps" if has_success_criterion else "return")
        self.maximized_section: str | None = None
        self._chart_canvas = ClickableCanvas(self._render_chart, "curves")
        self._data_task = BackgroundTask(self, self._read_sweep)

    @override
    def compose_body(self) -> ComposeResult:
        yield Vertical(
            self.table,
            ClickableCanvas(self._render_stored_results, "stored"),
            Horizontal(self._chart_canvas, self.seed_list, id="lower"),
            ClickableCanvas(self._render_progress_bar, "progress"),
        )

    @property
    def selected_entry(self) -> GroupEntry:
        return self.entries[self.table.cursor_row]

    @property
    def charted_entries(self) -> tuple[GroupEntry, ...]:
        """The selected entry's page of up to `MAX_CURVE_COUNT` entries of its part and world."""

        def get_page_key(entry: GroupEntry) -> tuple[int, int, int]:
            return entry.part_index, entry.world_index, entry.series_index // MAX_CURVE_COUNT

        selected_key = get_page_key(self.selected_entry)
        return tuple(entry for entry in self.entries if get_page_key(entry) == selected_key)

    @override
    def on_mount(self) -> None:
        self.seed_list.set_items(range(self.sweep.manifest.seeds))
        if self.base_app.frame_seconds:
            self.set_interval(POLL_INTERVAL_SECONDS, self.poll_sweep)

    @override
    def on_screen_resume(self) -> None:
        self.base_app.displayed_directories = [self.sweep.directory]

    def on_data_table_row_highlighted(self) -> None:
        self.redraw_screen()

    def poll_sweep(self) -> None:
        """Reread the sweep unless it finished without failures. A stopped sweep can be resumed."""
        if self.is_active and (self.sweep.status != "finished" or self.sweep.failures):
            self._data_task.request_result(self.chart, force=True)

    @override
    def redraw_screen(self) -> None:
        if self.chart.seed_index is None:
            self.chart = self.chart._replace(entries=self.charted_entries)
        self._data_task.request_result(self.chart)
        if self._data_task.result:
            self.table.show_results(self._data_task.result.results, self.base_app.render_theme)
        layout_class = self.maximized_section if self.chart.seed_index is None else "stored"
        for name in ("curves", "table", "stored"):
            self.set_class(name == layout_class, name)
        parts, entry = self.sweep.manifest.parts, self.selected_entry
        part = parts[entry.part_index]
        subtitle = f" · {part.title or part.name}" if len(parts) > 1 else ""
        self.table.border_title = build_content("Standings", (subtitle, SUBTITLE_STYLE))
        self.seed_list.border_title = build_content("Runs", (f" · {entry.label}", SUBTITLE_STYLE))
        super().redraw_screen()

    def _read_sweep(self, chart: SweepChart) -> SweepData:
        """Read new runs and compute the curves. Statistics are reused if no run was added."""
        has_changed, previous_data = self.sweep.poll_runs(), self._data_task.result
        results = (
            previous_data.results if previous_data and not has_changed else SweepResults(self.sweep)
        )
        return SweepData(results, chart.compute_curves(self.sweep))

    def move_selection(self, row_delta: int) -> None:
        if self.chart.seed_index is None:
            row = min(max(self.table.cursor_row + row_delta, 0), len(self.entries) - 1)
            self.table.move_cursor(row=row)

    def move_seed_selection(self, direction: int) -> None:
        self.seed_list.move_highlight(direction)
        if self.chart.seed_index is not None:
            self.chart = self.chart._replace(seed_index=self.seed_list.current_item)

    def cycle_chart_option(self, name: str) -> None:
        """Set the `SweepChart` field `name` to its next value, skipping flags if there are none."""
        has_flags = self.sweep.get_world(self.selected_entry.group_index).flags > 0
        current_value = getattr(self.chart, name)
        values = [
            value
            for value in OPTION_VALUES[name]
            if value != "flags" or has_flags or value == current_value
        ]
        change: dict[str, Any] = {name: cycle_choice(values, current_value, 1)}
        self.chart = self.chart._replace(**change)
        if name == "smoothing":
            self.show_status(f"Chart smoothing: {self.chart.smoothing}.")

    def cycle_maximized(self) -> None:
        """Maximize the chart, then the table, then neither."""
        self.maximized_section = cycle_choice([None, "curves", "table"], self.maximized_section, 1)

    def restore_layout_or_close(self) -> None:
        """Return to the default layout, or close the screen if that is already shown."""
        if self.maximized_section is None and self.chart.seed_index is None:
            self.close_screen()
        self.maximized_section = None
        self.chart = self.chart._replace(seed_index=None)

    def _get_run(self, entry: GroupEntry, seed_index: int) -> SweepRun:
        return self.sweep.runs[entry.group_index * self.sweep.manifest.seeds + seed_index]

    def open_selected_run(self) -> None:
        self._open_runs([self.selected_entry])

    def open_charted_runs(self) -> None:
        self._open_runs(self.charted_entries)

    def _open_runs(self, entries: Sequence[GroupEntry]) -> None:
        """Rerun the selected seed of each entry with a full record, or reopen an earlier rerun.

        If another version of absrl made the sweep, a rerun would differ, so the stored results are
        shown instead.
        """
        seed_index = self.seed_list.current_item
        if not self.sweep.is_reproducible:
            self.chart = self.chart._replace(entries=tuple(entries), seed_index=seed_index)
            return
        runs, on_error = (
            [self._get_run(entry, seed_index) for entry in entries],
            make_error_handler(self),
        )
        try:
            requests = [self.sweep.build_run_request(run, allow_import=True) for run in runs]
        except InputError as error:
            on_error(str(error))
            return
        app = self.base_app
        directories = {
            repr(process.request): process.run_directory
            for process in app.run_processes
            if is_run_directory(process.run_directory)
        }
        if all(repr(request) in directories for request in requests):
            app.open_runs([RunReader(directories[repr(request)]) for request in requests])
        else:
            confirm_module_imports(self, requests, partial(app.launch_runs, requests, on_error))

    @override
    def build_header(self, theme: Theme) -> tuple[list[Span], list[Span]]:
        manifest = self.sweep.manifest
        title = manifest.title or manifest.name
        world_count = len(manifest.worlds)
        worlds = manifest.worlds[0].name if world_count == 1 else pluralize(world_count, "world")
        details = f" · {worlds}" if worlds != title else ""
        details += f" · {pluralize(manifest.seeds, 'seed')}"
        status = {
            "running": Span("▶ running", theme.success, BOLD),
            "finished": Span("✓ finished", theme.success),
            "stopped": Span("■ stopped", theme.error, BOLD),
        }[self.sweep.status]
        return [Span(title, theme.foreground, BOLD), Span(details, theme.muted)], [status]

    @override
    def build_caption(self, theme: Theme) -> Span:
        sweep, run = self.sweep, self._get_run(self.selected_entry, self.seed_list.current_item)
        if self.chart.seed_index is not None:
            return Span(
                f"Another version of absrl ({sweep.manifest.version}) made this run. "
                "It cannot be computed again exactly, so this is what was stored.",
                theme.accent,
            )
        if run.index in sweep.failures:
            return Span(describe_failed_run(sweep, run.index), theme.error)
        if sweep.corruption_error:
            return Span(f"{sweep.corruption_error} {sweep.recovery_hint}", theme.error)
        if sweep.is_legacy_format:
            return Span(LEGACY_CRITERION_NOTE, theme.accent)
        if sweep.status == "stopped":
            return Span("The sweep was stopped. Give its command again to finish it.", theme.error)
        summary = sweep.summaries.get(run.index)
        if summary and summary.solved is None:
            return Span(f"{MEDIAN_NOTE} {COLUMN_NOTES['return']}", theme.foreground)
        return Span(f"{MEDIAN_NOTE} Unsolved or failed counts as ∞.", theme.foreground)

    def _render_chart(self, buffer: CellBuffer, theme: Theme) -> None:
        chart, data = self._data_task.key, self._data_task.result
        if chart is None or data is None:
            render_placeholder(buffer.draw_border(theme.faint), "Reading…", theme.muted)
        else:
            chart.render_curves(buffer, theme, self.sweep, data.curves)
        bounds = Rect(0, 0, buffer.width, buffer.height)
        self._chart_canvas.click_handlers[bounds] = partial(self.cycle_chart_option, "metric")

    def _render_stored_results(self, buffer: CellBuffer, theme: Theme) -> None:
        runs = [self._get_run(entry, self.seed_list.current_item) for entry in self.chart.entries]
        content = pad_horizontally(
            draw_titled_border(buffer, theme, "As stored", f"seed {runs[0].seed}")
        )
        y = 0
        for entry, run in zip(self.chart.entries, runs, strict=True):
            summary = self.sweep.summaries.get(run.index)
            text = f"{entry.label}: {format_outcome(summary) if summary else 'It has no result.'}"
            y = render_paragraph(content, 0, y, text, theme.get_series_color(entry.series_index))

    def _format_run_row(self, seed_index: int) -> Content:
        run = self._get_run(self.selected_entry, seed_index)
        summary = self.sweep.summaries.get(run.index)
        if run.index in self.sweep.failures:
            status = ("✗ failed", "$error")
        elif not summary:
            status = ("waiting", MUTED_STYLE)
        elif summary.solved is None:
            status = (f"return {format_compact(summary.greedy_return or 0)}", "")
        elif summary.solved and summary.steps_to_solve is not None:
            status = (f"✓ {format_compact(summary.steps_to_solve):>5}", "$success")
        else:
            status = ("unsolved", "$error")
        return build_content(f"seed {run.seed:<3} ", status)

    def _render_progress_bar(self, buffer: CellBuffer, theme: Theme) -> None:
        sweep = self.sweep
        label_x = buffer.write_right_aligned(
            0, Span(format_progress(sweep), theme.foreground), margin=1
        )
        bar_width = max(label_x - 3, 0)
        finished_width = bar_width * len(sweep.summaries) // len(sweep.runs)
        failed_width = -(-bar_width * len(sweep.failures) // len(sweep.runs))  # Rounds up.
        buffer.write_spans(
            1,
            0,
            Span("━" * finished_width, theme.accent),
            Span("━" * failed_width, theme.error),
            Span("─" * (bar_width - finished_width - failed_width), theme.faint),
        )
