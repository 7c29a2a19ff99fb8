"""Heat maps of the abstractions from a sweep's first seed."""

from collections.abc import Iterator

from absrl.abstractions.layer import Layer
from absrl.errors import InputError
from absrl.plotting.figure_data import FigureData, Series
from absrl.plotting.slice_grid import (
    RANK_COLORING_NOTE,
    build_layer_rows,
    create_panel_grid,
    describe_hazard_markers,
    draw_all_slices,
)
from absrl.plotting.slice_layout import SliceLayout, make_slice_layout
from absrl.plotting.slice_panel import draw_layer, make_route_layer
from absrl.plotting.style import FigureOutput, truncate_label
from absrl.record.format import Arrays
from absrl.worlds.registry import open_world

MAX_HEADING_LENGTH = 70

type SeriesMaps = list[tuple[Series, Arrays]]


def draw_value_maps(data: FigureData) -> Iterator[FigureOutput]:
    """Draw each maze's initial slice with visits, exact values and each abstraction's values."""
    for world_name, layout, series_maps in _iter_maze_maps(data):
        # Each array is taken from the first series that has it.
        shared_maps: Arrays = {
            name: array for _, maps in reversed(series_maps) for name, array in maps.items()
        }
        optimal_route = shared_maps.get("optimal_route")
        (world_slice,) = layout.find_route_slices(optimal_route, 1)
        layers = {}
        if "visits" in shared_maps:
            layers["Visits in exploration"] = Layer(shared_maps["visits"])
        exact_layer = make_route_layer(shared_maps["exact_value"], None, optimal_route)
        layers["Exact value, and the optimal route"] = exact_layer
        for series, maps in series_maps:
            if "abstract_value" in maps:
                heading = f"{series.label}: {_get_value_name(series)}, and the greedy route"
                heading += _format_failure_suffix(data, series)
                layers[heading] = _make_abstraction_layer(maps)

        subject_parts = (world_name, layout.format_title(world_slice), _format_seed(data))
        subject = ", ".join(filter(None, subject_parts))
        note = f"{subject}. {RANK_COLORING_NOTE} {describe_hazard_markers(layout)}"
        figure, panels = create_panel_grid(
            layout, len(layers), data.title or world_name, note, max_column_count=2
        )
        rows = []
        for axes, (heading, layer) in zip(panels, layers.items(), strict=True):
            axes.set_title(truncate_label(heading, MAX_HEADING_LENGTH), fontsize=8)
            draw_layer(axes, layout, world_slice, layer)
            rows += build_layer_rows(layout, [world_slice], heading, layer)
        yield FigureOutput(figure, rows, world_name)


def draw_subspace_maps(data: FigureData) -> Iterator[FigureOutput]:
    """Draw a figure for each maze and series, with the abstraction's values in every slice."""
    for world_name, layout, series_maps in _iter_maze_maps(data):
        for series, maps in series_maps:
            if "abstract_value" in maps:
                layer = _make_abstraction_layer(maps)
                title_parts = [
                    world_name,
                    series.label,
                    _get_value_name(series),
                    _format_seed(data),
                ]
                title = " · ".join([data.title, *title_parts] if data.title else title_parts)
                suffix = _format_failure_suffix(data, series)
                figure = draw_all_slices(layout, title, layer, route_suffix=suffix)
                rows = build_layer_rows(layout, layout.visible_slices, series.name, layer)
                yield FigureOutput(figure, rows, f"{world_name}-{series.name}")


def _format_failure_suffix(data: FigureData, series: Series) -> str:
    """Return a remark if the drawn run's greedy policy never succeeds, or an empty string."""
    first_run = data.sweep.manifest.list_group_runs(series.group_index)[0]
    summary = data.sweep.summaries.get(first_run.index)
    return " (incomplete)" if summary and summary.greedy_success == 0 else ""


def _make_abstraction_layer(maps: Arrays) -> Layer:
    return make_route_layer(maps["abstract_value"], maps["abstract_state"], maps.get("route"))


def _iter_maze_maps(data: FigureData) -> Iterator[tuple[str, SliceLayout, SeriesMaps]]:
    """Yield the name, the layout and the stored maps of each maze that has maps.

    Other worlds are skipped, because opening them imports code and a report executes none.
    """
    sweep = data.sweep
    for world, world_series in data.worlds:
        series_maps = [
            (series, maps)
            for series in world_series
            if (maps := sweep.read_maps(series.group_index))
        ]
        if world.source is not None or not series_maps:
            continue
        world_spec = open_world(str(sweep.get_maze_path(world_series[0].group_index))).view
        for _, maps in series_maps:
            if (state_count := len(maps.get("exact_value", ()))) != world_spec.state_count:
                raise InputError(
                    f"the stored maps of {world.name} have {state_count} states, but its maze has "
                    f"{world_spec.state_count}. Run the sweep again in a new directory."
                )
        _, first_maps = series_maps[0]
        if layout := make_slice_layout(world_spec, first_maps.get("optimal_route")):
            yield world.name, layout, series_maps


def _get_value_name(series: Series) -> str:
    """Return the term for the method's abstract values. One that solves an AMDP has potentials."""
    return "potential" if "solve" in series.statistics.stage_seconds else "leaf value"


def _format_seed(data: FigureData) -> str:
    return f"seed {data.sweep.manifest.first_seed}"
