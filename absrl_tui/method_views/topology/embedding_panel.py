"""The side panel with a scatter plot of the state embedding."""

from typing import override

import numpy as np

from absrl.topology.events import EmbeddingEvent
from absrl_tui.method_views.topology.overlays import EMBEDDING, PARTITION
from absrl_tui.rendering.cell_buffer import BOLD, FOREGROUND, GLYPH, CellBuffer, Span
from absrl_tui.rendering.chart import BRAILLE_BASE, BRAILLE_DOT_BITS
from absrl_tui.view_state.state import ViewState
from absrl_tui.widgets.panel import Panel

MIN_PANEL_HEIGHT = 10
MAX_DOT_COUNT = 1500
# A higher density would fill the panel and hide the clusters.
MAX_DOTS_PER_CELL = 1.5


class EmbeddingPanel(Panel):
    """Plots one braille dot for each state, in the color that the state has in the maze.

    The x and y axes are the red and green channels of the recorded embedding colors.
    """

    name = "scatter"
    drop_order = 2
    flex_grow = 3.0

    @override
    def get_min_height(self, view_state: ViewState) -> int:
        snapshot = view_state.focused_snapshot
        is_relevant_stage = snapshot.stage in ("embed", "cluster") and not view_state.is_race
        is_selected = view_state.overlay_name == EMBEDDING.name
        self.drop_order = 1 if is_selected else 2
        return (
            MIN_PANEL_HEIGHT
            if (is_relevant_stage or is_selected) and snapshot.read_latest_event(EmbeddingEvent)
            else 0
        )

    @override
    def render(self, buffer: CellBuffer, view_state: ViewState) -> None:
        snapshot = view_state.focused_snapshot
        theme = view_state.theme
        slices = view_state.focused_snapshot.run.slices
        embedding_layer = EMBEDDING.build_layer(snapshot)
        assert embedding_layer is not None and embedding_layer.rgb_colors is not None
        layer = (
            PARTITION.build_layer(snapshot) if view_state.overlay_name != EMBEDDING.name else None
        )
        note = " · by region" if layer else " · a dot a state"
        layer, channels = layer or embedding_layer, embedding_layer.rgb_colors
        content = self.draw_border(buffer, view_state, "Vectors", Span(note, theme.muted))
        content = content.get_region(1, 0, content.width - 2, content.height)
        states = (
            slices.get_states(view_state.get_visible_slice(snapshot))
            if slices
            else np.arange(len(channels))
        )
        max_dot_count = int(min(MAX_DOTS_PER_CELL * content.width * content.height, MAX_DOT_COUNT))
        states = states[:: len(states) // max(max_dot_count, 1) | 1]
        states = states[channels[states].any(axis=1)]
        if not len(states) or not content.cells.size:
            return
        low = channels[states, :2].min(axis=0)
        extent = np.ptp(channels[states, :2], axis=0) + 1.0
        dot_grid_size = np.array([2 * content.width, 4 * content.height])

        def project_to_dots(state_indices: np.ndarray) -> np.ndarray:
            """Return the x and y dot coordinates of states, with shape (2, len(state_indices))."""
            fractions = (channels[state_indices, :2].astype(float) - low + 0.5) / extent
            return np.clip(fractions * dot_grid_size, 0, dot_grid_size - 1).astype(int).T

        x, y = project_to_dots(states)
        dot_bits = np.zeros((content.height, content.width), np.int32)
        np.bitwise_or.at(dot_bits, (y // 4, x // 2), BRAILLE_DOT_BITS[y % 4, x % 2])
        colors, fallback_glyphs = layer.compute_colors(states, None, theme)
        cells = content.cells
        cells[y // 4, x // 2, GLYPH] = (
            fallback_glyphs if theme.uses_full_cells else BRAILLE_BASE + dot_bits[y // 4, x // 2]
        )
        cells[y // 4, x // 2, FOREGROUND] = np.where(colors < 0, theme.muted, colors)
        state = None if view_state.cursor_cell is None else view_state.get_inspected_state(snapshot)
        if state is not None and channels[state].any():
            (x,), (y,) = project_to_dots(np.array([state]))
            content.write_spans(x // 2, y // 4, Span("◆", theme.foreground, BOLD))
