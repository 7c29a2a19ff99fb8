"""Overlays and inspector fields of the fringe, the fine cells that the tree is fitted to."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from absrl.cat.events import FringeEvent
from absrl.worlds.base import TERMINATED
from absrl_tui.method_views.tabular import inspector_fields
from absrl_tui.playback.run_snapshot import RunSnapshot
from absrl_tui.rendering.layer import Layer
from absrl_tui.rendering.plane.point_layer import PointLayer
from absrl_tui.rendering.text import format_decimal, pluralize
from absrl_tui.view_state.method_presenter import InspectorField, Overlay

VISIT_COUNT_LIMITS = (1, 30)


def find_containing_boxes(
    low: NDArray[Any], high: NDArray[Any], points: NDArray[Any]
) -> NDArray[np.int32]:
    """Find the index of the box that contains each point, or -1.

    Args:
        low: Inclusive lower bounds of the boxes, shape (box_count, variable_count).
        high: Exclusive upper bounds, with the same shape.
        points: Shape (point_count, variable_count). They must lie on a grid, such as a maze's,
            because a lookup table is built over their distinct coordinates.
    """
    values, value_indices = zip(
        *(np.unique(column, return_inverse=True) for column in points.T), strict=True
    )
    start_indices, stop_indices = (
        np.stack([np.searchsorted(*pair) for pair in zip(values, bounds.T, strict=True)], axis=1)
        for bounds in (low, high)
    )
    # The lookup grid needs no axis for a variable that is constant or that no box splits.
    nonempty_boxes = np.flatnonzero((start_indices < stop_indices).all(axis=1))
    axes = np.flatnonzero(
        (stop_indices - start_indices < [*map(len, values)])[nonempty_boxes].any(axis=0)
    ).tolist() or [0]
    grid = np.full([len(values[axis]) for axis in axes], -1, np.int32)
    for box, starts, stops in zip(
        nonempty_boxes,
        *(indices[nonempty_boxes][:, axes].tolist() for indices in (start_indices, stop_indices)),
        strict=True,
    ):
        grid[tuple(map(slice, starts, stops, strict=True))] = box
    return grid[tuple(value_indices[axis] for axis in axes)]


def build_fringe_layer(snapshot: RunSnapshot) -> Layer | None:
    """Build a layer with the value of each cell of the latest fringe."""
    # Look up by step: the fringe recorded just after a round is the one that evaluated its tree.
    event_header = snapshot.reader.find_latest_header(FringeEvent, snapshot.step)
    if (event := snapshot.reader.read_event(FringeEvent, event_header)) is None:
        return None

    def build_layer() -> Layer:
        find_cells = partial(find_containing_boxes, event.low, event.high)
        legend_entries = (("", pluralize(len(event.value), "cell")),)
        if (slices := snapshot.run.slices) is None:
            value_range = Layer(event.value).compute_value_range(np.arange(len(event.value)))
            return PointLayer(
                event.value,
                value_limits=value_range and (value_range[0], value_range[-1]),
                find_rows=find_cells,
                legend_entries=legend_entries,
            )
        cells = find_cells(slices.coordinates)
        return Layer(np.append(event.value, np.nan)[cells], legend_entries=legend_entries)

    return snapshot.run.get_or_compute("fringe", event_header, build_layer)


def build_step_fields(snapshot: RunSnapshot) -> list[InspectorField]:
    """Build the inspector fields of the last step, including its TD error under the fringe.

    The fringe is the fine partition whose cells hold the Q-values that the tree is fitted to. It
    is not updated on each step, but between rounds, from the whole replay buffer.
    """
    fields = inspector_fields.build_step_fields(snapshot)
    event_header = snapshot.reader.find_latest_header(FringeEvent, snapshot.step - 1)
    if (
        event_header is None
        or (event := snapshot.reader.read_event(FringeEvent, event_header)) is None
    ):
        return fields
    cells = [
        np.flatnonzero(((event.low <= point) & (point < event.high)).all(axis=1))[:1]
        for point in snapshot.trajectory_features[-2:]
    ]
    values = [float(value) for cell in cells for value in event.value[cell]]
    if snapshot.trajectory["outcome"][-1] & TERMINATED and len(cells[0]):
        values = [values[0], 0.0]
    if len(values) < 2:
        return [*fields, ("TD error", "none yet: the fringe has not met this step")]
    reward = float(snapshot.trajectory["reward"][-1])
    gamma = snapshot.reader.header.settings["gamma"]
    current_value, next_value = values
    current_text, next_text = (
        f"({format_decimal(value)})" if value < 0 else format_decimal(value) for value in values
    )
    expression = f"{format_decimal(reward)} + {gamma:g}\xa0×\xa0{next_text} −\xa0{current_text}"
    td_error = reward + gamma * next_value - current_value
    return [
        *fields,
        ("TD error", f"{expression} =\xa0{format_decimal(td_error, signed=True)}"),
        ("values", f"the fringe's, at step\xa0{event_header.step:,}"),
    ]


def build_visit_layer(snapshot: RunSnapshot) -> Layer | None:
    """Build a heat map of the recorded state visits, or return None if the world has no maze."""

    def build_layer() -> Layer:
        visited_states = snapshot.run.read_visited_states(0, snapshot.step)
        counts = np.bincount(visited_states, minlength=snapshot.run.state_count)
        values = np.where(counts > 0, counts, np.nan)
        return Layer(
            values,
            colormap="heat",
            value_limits=VISIT_COUNT_LIMITS,
            log_scale=True,
            show_values=False,
        )

    return (
        snapshot.run.get_or_compute("cat visits", snapshot.step, build_layer)
        if snapshot.run.slices
        else None
    )


VISITS = Overlay("Visits", build_visit_layer, "How often the recorded steps entered each state.")
FRINGE = Overlay(
    "Fringe",
    build_fringe_layer,
    "The fine cells that hold the agent's values. The tree is fitted to these.",
)
