"""The panel that lists the values of the latest transition and of the inspected state."""

import textwrap
from typing import override

from absrl_tui.rendering.cell_buffer import CellBuffer, Span
from absrl_tui.rendering.plane.projection import format_variable_value
from absrl_tui.view_state.method_presenter import InspectorField
from absrl_tui.view_state.state import ViewState
from absrl_tui.widgets.panel import BORDER_SIZE, Panel
from absrl_tui.widgets.world_widget import TITLE_MARGIN

LABEL_WIDTH = 10
MIN_VALUE_WIDTH = 8
MIN_WIDTH_FOR_HANGING_INDENT = 34
MAX_LINES_PER_FIELD = 5  # A MiniGrid observation has 148 variables.
PLAYBACK_HEIGHT = 12  # A height that depended on the text would resize the charts on every frame.
INSPECTING_DROP_ORDER, PLAYBACK_DROP_ORDER = 0, 6
NO_BREAK_SPACE = "\xa0"


class Inspector(Panel):
    """Shows the fields of the state at the cursor, or without a cursor of the agent's state."""

    name = "inspector"
    flex_grow = 0.0

    @override
    def get_min_height(self, view_state: ViewState) -> int:
        snapshot, player = view_state.focused_snapshot, view_state.player
        if snapshot.reader.view is None:
            return 0
        is_inspecting = (
            bool(view_state.cursor_cell or view_state.cursor_point) or not player.is_playing
        )
        self.drop_order = INSPECTING_DROP_ORDER if is_inspecting else PLAYBACK_DROP_ORDER
        is_stationary = snapshot.keyframe or player.is_at_start
        if not is_inspecting and (
            is_stationary or view_state.is_fast_playback or snapshot.stage != "learn"
        ):
            return 0
        line_count = len(self._wrap_fields(view_state, self.width - BORDER_SIZE))
        if not line_count:
            return 0
        return line_count + BORDER_SIZE if is_inspecting else PLAYBACK_HEIGHT

    @override
    def render(self, buffer: CellBuffer, view_state: ViewState) -> None:
        theme, snapshot = view_state.theme, view_state.focused_snapshot
        state, location = view_state.get_inspected_state(snapshot), ""
        if view_state.cursor_cell is not None:
            location = "cell {},{}".format(*view_state.cursor_cell)
        elif state is not None and snapshot.run.slices is not None:
            location = "at {},{}".format(*snapshot.run.slices.coordinates[state, :2].tolist())
        suffixes = [Span(f" · {location}", theme.muted)] if location else []
        title = "Inspector"
        if view_state.is_race:
            title = view_state.fit_run_label(buffer.width - TITLE_MARGIN, snapshot)
        interior = self.draw_border(buffer, view_state, title, *suffixes)
        for y, (label, value) in enumerate(self._wrap_fields(view_state, interior.width)):
            interior.write_spans(1, y, Span(label, theme.muted), Span(value, theme.foreground))

    def _collect_fields(self, view_state: ViewState) -> list[InspectorField]:
        """Return the fields of the latest transition, then those of the inspected state."""
        snapshot = view_state.focused_snapshot
        presenter, state = (
            view_state.get_presenter(snapshot),
            view_state.get_inspected_state(snapshot),
        )
        is_agent_visible, has_cursor = snapshot.is_agent_visible, view_state.cursor_cell is not None
        fields = []
        if is_agent_visible and snapshot.trajectory and snapshot.trajectory["action"][-1] >= 0:
            fields += presenter.build_step_fields(snapshot)
        point = None if snapshot.run.slices else view_state.get_inspected_point(snapshot)
        if point is not None and (view_state.cursor_point is not None or is_agent_visible):
            state_fields = [] if state is None else presenter.build_state_fields(snapshot, state)
            fields += state_fields or presenter.build_point_fields(snapshot, point)
            assignments = (
                f"{variable.name} {format_variable_value(variable, value)}"
                for variable, value in zip(snapshot.world_spec.variables, point, strict=True)
            )
            text = ", ".join(assignment.replace(" ", NO_BREAK_SPACE) for assignment in assignments)
            fields.append(("point", text))
        elif state is not None and (has_cursor or is_agent_visible):
            fields += presenter.build_state_fields(snapshot, state)
        elif not has_cursor and is_agent_visible and snapshot.step:
            fields.append(("agent", "not recorded here: long runs keep only some of their steps"))
        elif has_cursor:
            fields.append(("state", "none: a wall, or out of reach in this subspace"))
        return fields

    def _wrap_fields(self, view_state: ViewState, width: int) -> list[tuple[str, str]]:
        """Wrap the fields to `width`, as (label, text) rows. Continuation rows have no label."""
        indent = LABEL_WIDTH if width >= MIN_WIDTH_FOR_HANGING_INDENT else 2
        wrapper = textwrap.TextWrapper(
            max(width - 1, LABEL_WIDTH + MIN_VALUE_WIDTH),
            initial_indent=" " * LABEL_WIDTH,
            subsequent_indent=" " * indent,
            max_lines=MAX_LINES_PER_FIELD,
            placeholder=" …",
        )
        rows = []
        for label, value in self._collect_fields(view_state):
            for index, wrapped_line in enumerate(wrapper.wrap(value)):
                line = wrapped_line.replace(NO_BREAK_SPACE, " ")
                rows.append(("", line) if index else (label.ljust(LABEL_WIDTH), line[LABEL_WIDTH:]))
        return rows
