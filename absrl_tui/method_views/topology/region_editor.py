"""The editor for painting, splitting and merging regions, with a preview of the resulting AMDP."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple, override

import numpy as np
from numpy.typing import NDArray

from absrl.abstractions.region_colors import assign_region_colors
from absrl.abstractions.region_file import format_regions
from absrl.topology.events import SolvedAmdpEvent
from absrl.worlds.maze import Position
from absrl_tui.keymap import cycle_choice
from absrl_tui.method_views.editing.abstraction_editor import AbstractionEditor, open_editor
from absrl_tui.method_views.editing.actions import REGION_ACTIONS
from absrl_tui.method_views.editing.callback_panel import CallbackPanel
from absrl_tui.method_views.topology import overlays, published_stages, region_edits
from absrl_tui.method_views.topology.amdp_graph import (
    AmdpGraph,
    Backup,
    get_amdp_gamma,
    get_amdp_graph,
)
from absrl_tui.method_views.topology.backup_panel import BackupPanel
from absrl_tui.method_views.topology.graph_rendering import render_graph
from absrl_tui.method_views.topology.potential_diagnostics import (
    MISLEADING_OPACITY,
    evaluate_misled_states,
)
from absrl_tui.rendering.cell_buffer import BOLD, CellBuffer, Span
from absrl_tui.rendering.layer import Layer
from absrl_tui.rendering.text import format_decimal, pluralize, render_paragraph
from absrl_tui.screens.playback.screen import PlaybackScreen
from absrl_tui.view_state.method_presenter import Overlay
from absrl_tui.view_state.state import ViewState
from absrl_tui.widgets.maze_widget import MazeWidget

# The initial brush radius grows by one for this many cells of the maze's longer side.
CELLS_PER_BRUSH_RADIUS = 30
PREVIEW_PANEL_HEIGHT = 18
MAX_PREVIEW_WIDTH = 44
REGION_OPACITY = 0.6

# The undo history stores a full label array for every draft.
MAX_STATE_COUNT = 500_000
MAX_BRUSH_RADIUS = 12
OVERLAY_NAMES = ("Regions", "AMDP value", "Misleading cells")


class RegionDraft(NamedTuple):
    """A partition being edited: the region label and the color of each state."""

    labels: region_edits.Labels
    colors: NDArray[np.int8]


class AmdpPreview(NamedTuple):
    """The solved AMDP of a partition, and its misled states if the exact solution is known."""

    graph: AmdpGraph
    misled_mask: NDArray[np.bool_] | None

    def format_state_value(self, state: int | None) -> str:
        """Format the final value of the region of `state`, or a dash if it has no region."""
        region = -1 if state is None else self.graph.regions[state]
        return "–" if region < 0 else format_decimal(round(float(self.graph.values[-1, region]), 1))


class RegionMazeWidget(MazeWidget):
    """A maze widget that shows the editor's draft and forwards cursor and mouse input to it."""

    def __init__(self, editor: RegionEditor) -> None:
        super().__init__(0)
        self._editor = editor

    @override
    def resolve_layer(self, view_state: ViewState) -> tuple[Overlay, Layer | None]:
        return Overlay(
            self._editor.overlay_name, lambda snapshot: None, ""
        ), self._editor.build_draft_layer()

    @override
    def handle_arrow_key(self, view_state: ViewState, dx: int, dy: int) -> bool:
        super().handle_arrow_key(view_state, dx, dy)
        self._editor.extend_stroke()
        return True

    @override
    def handle_click(self, view_state: ViewState, x: int, y: int) -> None:
        super().handle_click(view_state, x, y)
        if self.find_cell(x, y):
            self._editor.handle_mouse_press()

    @override
    def handle_drag(self, view_state: ViewState, x: int, y: int, dx: int, dy: int) -> None:
        view_state.cursor_cell = self.find_cell(x, y) or view_state.cursor_cell
        self._editor.extend_stroke()

    @override
    def handle_release(self, view_state: ViewState) -> None:
        self._editor.end_stroke()


class RegionEditor(AbstractionEditor[RegionDraft]):
    """Edits a partition, and compares the draft's AMDP with that of the learned partition."""

    ABSTRACTION_NAME = "regions"
    HANDLER_FACTORY = "absrl.api.previews:make_amdp_previewer"

    def __init__(self, screen: PlaybackScreen) -> None:
        snapshot = screen.view_state.focused_snapshot
        graph = get_amdp_graph(snapshot)
        partition_layer = overlays.build_partition_layer(snapshot)
        slices = snapshot.run.slices
        assert graph and partition_layer and slices and partition_layer.categories is not None
        side_panels = [
            CallbackPanel("amdp", self._render_preview_panel, PREVIEW_PANEL_HEIGHT),
            BackupPanel(self._compute_cursor_backup),
        ]
        side_panels[1].drop_order = 1
        learned_draft = RegionDraft(graph.regions, partition_layer.categories)
        super().__init__(screen, REGION_ACTIONS, RegionMazeWidget(self), side_panels, learned_draft)
        self.slices, self.overlay_name = slices, OVERLAY_NAMES[0]
        self.learned_preview = self.draft_preview = self._build_preview(graph)
        self.brush_radius = max(slices.maze.cells.shape) // CELLS_PER_BRUSH_RADIUS
        self._previewed_labels = self._latest_query = self.learned_draft.labels
        self._brush_region: int | None = None
        """The region being painted, or None while the brush is lifted."""
        self._last_painted_cell: Position | None = None
        """The cell at which the current brush stroke ends."""
        self._draft_before_stroke = self.draft
        self._merge_source_state: int | None = None
        """A state of the first region of a pending merge."""
        if self.view_state.cursor_cell is None:
            first_state = slices.get_states(self.view_state.get_visible_slice(snapshot))[0]
            self.view_state.cursor_cell = slices.maze.start or tuple(
                slices.coordinates[first_state, :2].tolist()
            )

    @property
    def is_solving(self) -> bool:
        """Whether the preview of the current draft is still being computed."""
        return self._previewed_labels is not self.draft.labels and not self.error_message

    @property
    @override
    def can_refine(self) -> bool:
        header = self.snapshot.reader.header
        return not (
            published_stages.uses_sarsa(header) or published_stages.uses_map_explorer(header)
        )

    @override
    def serialize_draft(self, draft: RegionDraft) -> str:
        return format_regions(
            self.snapshot.world_spec.variables, self.slices.coordinates, draft.labels
        )

    @override
    def get_race_start_step(self) -> int:
        """Return the step before learning, so that neither run inherits the other's values."""
        return self.snapshot.reader.get_event_headers(SolvedAmdpEvent)[0].step

    @override
    def handle_draft_change(self) -> None:
        if self.draft is self.learned_draft:
            self.draft_preview = self.learned_preview
            self._previewed_labels = self.draft.labels
        self._latest_query = region_edits.renumber_regions(self.draft.labels)
        # Query even the learned draft, so that the subprocess is initialized before the first edit.
        self.submit_query(self._latest_query)

    @override
    def handle_response(self, query: region_edits.Labels, response: SolvedAmdpEvent) -> None:
        if self.draft is not self.learned_draft:
            self.draft_preview = self._build_preview(
                AmdpGraph(response, query, get_amdp_gamma(self.snapshot))
            )
            self._previewed_labels = (
                self.draft.labels if query is self._latest_query else self._previewed_labels
            )

    def _build_preview(self, graph: AmdpGraph) -> AmdpPreview:
        return AmdpPreview(
            graph, evaluate_misled_states(self.snapshot, graph.potential[graph.regions])
        )

    def _compute_cursor_backup(self, view_state: ViewState) -> Backup | None:
        """Compute the final backup of the region at the cursor, in the draft's AMDP."""
        graph, state = self.draft_preview.graph, self._get_cursor_state()
        return None if state is None else graph.compute_backup(-1, int(graph.regions[state]))

    def _get_cursor_state(self) -> int | None:
        """Return the state at the cursor, or None if there is none or it was not explored."""
        state = self.view_state.get_inspected_state(self.snapshot)
        return state if state is not None and self.draft.labels[state] >= 0 else None

    def _require_cursor_state(self) -> int | None:
        """Return the explored state at the cursor, or show a status message and return None."""
        if (state := self._get_cursor_state()) is None:
            self.show_status("There is no region under the cursor.")
        return state

    def _apply_labels(self, labels: region_edits.Labels, amend_last: bool = False) -> bool:
        """Push a draft with `labels` and return True, or return False if they are unchanged."""
        if is_changed := not np.array_equal(labels, self.draft.labels):
            self.push_draft(
                RegionDraft(labels, assign_region_colors(self.slices, labels, self.draft.colors)),
                amend_last,
            )
        return is_changed

    def toggle_brush(self) -> None:
        """Complete a pending merge, or start or stop painting with the region at the cursor."""
        if self._merge_source_state is not None:
            self.merge_region()
        elif self._brush_region is not None:
            self._brush_region = None
        elif (state := self._require_cursor_state()) is not None:
            self._start_stroke(int(self.draft.labels[state]))

    def start_new_region(self) -> None:
        """Start painting a new region at the cursor."""
        if self._require_cursor_state() is not None:
            self._start_stroke(int(self.draft.labels.max()) + 1)
            self.extend_stroke()

    def _start_stroke(self, region: int) -> None:
        """Start a brush stroke that paints `region`, and cancel any pending merge."""
        self._brush_region = region
        self._last_painted_cell = self.view_state.cursor_cell
        self._draft_before_stroke = self.draft
        self._merge_source_state = None

    def extend_stroke(self) -> None:
        """Paint a line from the end of the current stroke to the cursor, if a stroke is active."""
        start, end = self._last_painted_cell, self.view_state.cursor_cell
        if self._brush_region is None or start is None or end is None:
            return
        cells = np.linspace(start, end, np.abs(np.subtract(start, end)).max() + 1).round()
        states = self.slices.get_state_grid(self.view_state.get_visible_slice(self.snapshot))[
            tuple(cells.astype(int).T)
        ]
        self._last_painted_cell = end
        if stroke_states := states[states >= 0].tolist():
            labels = region_edits.paint_region(
                self.draft.labels, self.slices, stroke_states, self.brush_radius, self._brush_region
            )
            self._apply_labels(labels, amend_last=self.draft is not self._draft_before_stroke)

    def split_region(self, axis: int) -> None:
        """Split the region at the cursor at its row (`axis` 0) or column (`axis` 1)."""
        self._brush_region = self._merge_source_state = None
        if (state := self._require_cursor_state()) is None:
            return
        if not self._apply_labels(
            region_edits.split_region(self.draft.labels, self.slices.coordinates, state, axis)
        ):
            self.show_status(f"This region lies in one {('row', 'column')[axis]}.")

    def merge_region(self) -> None:
        """Mark the region at the cursor for merging, or merge it with the marked region."""
        self._brush_region, labels = None, self.draft.labels
        if (state := self._require_cursor_state()) is None:
            return
        source_state, self._merge_source_state = (
            self._merge_source_state,
            state if self._merge_source_state is None else None,
        )
        if source_state is not None and not self._apply_labels(
            region_edits.merge_regions(labels, labels[source_state], labels[state])
        ):
            self.show_status("That is the same region.")

    def resize_brush(self, direction: int) -> None:
        """Change the brush radius by `direction` cells."""
        self.brush_radius = min(max(self.brush_radius + direction, 0), MAX_BRUSH_RADIUS)
        self.show_status(f"The brush is {pluralize(2 * self.brush_radius + 1, 'cell')} wide.")

    def cycle_overlay(self) -> None:
        """Switch to the next of OVERLAY_NAMES."""
        self.overlay_name = cycle_choice(OVERLAY_NAMES, self.overlay_name, 1)

    @override
    def move_in_history(self, direction: int) -> None:
        self._brush_region = self._merge_source_state = None
        super().move_in_history(direction)

    @override
    def handle_back(self) -> None:
        """Cancel the active stroke or merge, or close the editor if there is none."""
        if self._brush_region is None and self._merge_source_state is None:
            super().handle_back()
        self._brush_region = self._merge_source_state = None

    def handle_mouse_press(self) -> None:
        """Start a stroke with the region at the mouse, or move the active stroke there."""
        if self._brush_region is not None:
            self._last_painted_cell = self.view_state.cursor_cell
        elif self._get_cursor_state() is not None:
            self.toggle_brush()

    def end_stroke(self) -> None:
        self._brush_region = None

    @override
    def build_caption(self) -> Span:
        text = (
            "Drag a region over its neighbours, or press space and move. The learner's own solver "
            "values each change."
        )
        if self._brush_region is not None:
            text = "Painting: move the cursor or drag. [ and ] size the brush, and space lifts it."
        if self._merge_source_state is not None:
            text = "Merging: go to another region and press m, or click it."
        return Span(text, self.view_state.theme.foreground)

    def build_draft_layer(self) -> Layer:
        """Build the layer of the selected overlay for the current draft."""
        draft, (graph, misled_mask) = self.draft, self.draft_preview
        selected_region = (
            None
            if self._merge_source_state is None
            else int(graph.regions[self._merge_source_state])
        )
        layer = Layer(
            regions=draft.labels,
            render_decorations=partial(render_graph, graph, -1, selected_region, self.slices),
        )
        if self.overlay_name == "Regions":
            legend_entries = (("", pluralize(graph.region_count, "region")),)
            return replace(
                layer,
                categories=draft.colors,
                opacity=REGION_OPACITY,
                legend_entries=legend_entries,
            )
        layer = replace(layer, values=graph.get_state_values(-1), show_values=False)
        if self.overlay_name == "AMDP value" or misled_mask is None:
            return layer
        return replace(
            layer,
            opacity=MISLEADING_OPACITY,
            warning_mask=misled_mask,
            legend_entries=(("flag", "misled"),),
        )

    def _render_preview_panel(self, panel: CallbackPanel, buffer: CellBuffer) -> None:
        """Render a table that compares the learned AMDP with the draft's, and the key help."""
        theme = self.view_state.theme
        start_state = overlays.get_start_state(self.snapshot)
        cursor_state = self._get_cursor_state()
        note = Span(" · solving…" * self.is_solving, theme.muted)
        content = panel.draw_border(buffer, self.view_state, "The AMDP", note)
        content = content.get_region(
            1, 0, min(content.width - 2, MAX_PREVIEW_WIDTH), content.height
        )
        previews = self.learned_preview, self.draft_preview
        table = [
            ("", "learned", "yours"),
            ("regions", *(f"{preview.graph.region_count:,}" for preview in previews)),
            ("V start", *(preview.format_state_value(start_state) for preview in previews)),
            ("V here", *(preview.format_state_value(cursor_state) for preview in previews)),
            (
                "misled",
                *(
                    "–" if preview.misled_mask is None else f"{preview.misled_mask.sum():,}"
                    for preview in previews
                ),
            ),
        ]
        max_value_width = max(len(cell) for row in table for cell in row[1:])
        column_width = max_value_width + (
            2 if content.width >= 2 * max_value_width + len("V start ") + 2 else 1
        )
        for y, (label, learned_text, draft_text) in enumerate(table):
            is_changed = y and learned_text != draft_text
            is_tight = len(label) + len(learned_text) + column_width >= content.width
            content.write_spans(
                0, y, Span(label.removeprefix("V ") if is_tight else label, theme.muted)
            )
            content.write_right_aligned(
                y, Span(learned_text, theme.foreground if y else theme.muted), margin=column_width
            )
            if not (y and self.error_message and self.draft is not self.learned_draft):
                content.write_right_aligned(
                    y, Span(draft_text, theme.accent, BOLD * bool(is_changed))
                )
        y = len(table) + 1
        if self.error_message:
            render_paragraph(
                content, 0, y, f"Your regions cannot be valued: {self.error_message}", theme.error
            )
            return
        for text in (
            "A cell is misled where every optimal route must next step down in value.",
            "o shows values, then misled cells. u undoes. S saves."
            + " F freezes refinement." * self.can_refine,
            "r races yours against the learned, from the start of learning.",
        ):
            y = render_paragraph(content, 0, y, text, theme.muted) + 1


def open_region_editor(screen: PlaybackScreen) -> None:
    """Open the region editor on the focused run, or show why its regions cannot be edited."""
    snapshot = screen.view_state.focused_snapshot
    if snapshot.run.slices is None or snapshot.world_spec.maze is None:
        screen.show_status("Regions can be edited only on a grid.")
    elif len(snapshot.run.slices.coordinates) > MAX_STATE_COUNT:
        screen.show_status(f"Regions can be edited in worlds of up to {MAX_STATE_COUNT:,} states.")
    elif get_amdp_graph(snapshot) is None or overlays.build_partition_layer(snapshot) is None:
        screen.show_status("There are no regions to edit before the solve stage.")
    else:
        open_editor(screen, RegionEditor)
