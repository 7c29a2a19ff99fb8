"""Writing of a sweep's report: its tables as CSV, and each figure with a CSV of its numbers."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from absrl.experiments.csv_format import Row, format_csv
from absrl.experiments.schema import FigureKind, sanitize_file_name
from absrl.experiments.storage.reader import SweepReader
from absrl.experiments.tables import build_table_csv_rows, build_totals_csv_rows
from absrl.plotting import cost_charts, heat_maps, learning_curves, scaling_charts
from absrl.plotting.figure_data import FigureData, collect_figure_data
from absrl.plotting.style import (
    PALETTE,
    FigureOutput,
    remove_if_exists,
    save_figure,
    use_figure_style,
)

TABLE_FILE = "table.csv"
TOTALS_FILE = "totals.csv"
MIN_SCALING_SIZE_COUNT = 3
"""The number of distinct world sizes from which the figure `scaling` is drawn by default."""

DRAW_FUNCTIONS: dict[FigureKind, Callable[[FigureData], Iterator[FigureOutput]]] = {
    "solve": cost_charts.draw_steps_to_solve,
    "return": cost_charts.draw_final_return,
    "curves": learning_curves.draw_learning_curves,
    "convergence": learning_curves.draw_convergence,
    "settings": learning_curves.draw_setting_effects,
    "sensitivity": learning_curves.draw_sensitivity,
    "time": cost_charts.draw_stage_times,
    "scaling": scaling_charts.draw_cost_by_state_count,
    "flags": scaling_charts.draw_cost_by_flag_count,
    "maps": heat_maps.draw_value_maps,
    "subspaces": heat_maps.draw_subspace_maps,
}


def write_report(
    sweep: SweepReader, output_directory: Path, formats: Sequence[str]
) -> Iterator[str]:
    """Write the tables and figures, and yield each figure's name after its files are written."""
    output_directory.mkdir(parents=True, exist_ok=True)
    _write_csv(output_directory / TABLE_FILE, build_table_csv_rows(sweep))
    if totals_rows := build_totals_csv_rows(sweep):
        _write_csv(output_directory / TOTALS_FILE, totals_rows)

    used_names: list[str] = []
    with use_figure_style():
        for part in sweep.manifest.parts:
            data = collect_figure_data(sweep, part)
            if not data.worlds:
                continue
            for kind in dict.fromkeys(part.figures or _select_default_figures(data)):
                for output in DRAW_FUNCTIONS[kind](data):
                    name_parts = filter(None, (part.name, kind, output.name))
                    name = "-".join(map(sanitize_file_name, name_parts))
                    used_names.append(name.lower())
                    if (use_count := used_names.count(name.lower())) > 1:
                        name += f"-{use_count}"
                    save_figure(output.figure, output_directory / name, formats)
                    _write_csv(output_directory / f"{name}.csv", output.rows)
                    yield name


def _write_csv(path: Path, rows: Sequence[Row]) -> None:
    remove_if_exists(path).write_text(format_csv(rows), encoding="utf-8")


def _select_default_figures(data: FigureData) -> list[FigureKind]:
    """Return the kinds of figure that suit a part which lists none."""
    labels = {series.label for series in data.series}
    methods = {series.method for series in data.series}
    kinds: list[FigureKind] = ["solve"]
    if any(series.statistics.is_ranked_by_return for series in data.series):
        kinds.append("return")
    if len(labels) <= len(PALETTE):
        kinds.append("curves")
    if len(labels) > len(methods):
        kinds.append("settings")
    kinds.append("time")
    if len({world.states for world, _ in data.worlds if world.states}) >= MIN_SCALING_SIZE_COUNT:
        kinds.append("scaling")
    return kinds
