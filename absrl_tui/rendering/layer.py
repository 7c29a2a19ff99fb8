"""Per-state data to render over a world, with its color scale and legend."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from absrl.abstractions import layer
from absrl.abstractions.slices import Slice
from absrl_tui.rendering.cell_buffer import CellBuffer, Span, measure_width
from absrl_tui.rendering.projection import MazeProjection
from absrl_tui.rendering.text import format_compact, format_decimal
from absrl_tui.rendering.theme import ColormapName, Theme, pack_rgb

type ValueRange = tuple[float, ...]
"""The values at the ends of a colormap, as (low, high) or (low, breakpoint, high)."""

# Glyphs that replace colors on a terminal without color.
VALUE_GLYPHS = ".,:-=*%&"
CATEGORY_GLYPHS = "o/x~+\\=:^v"
COLOR_FALLBACK_GLYPHS = {"route": "*", "accent": "o", "flag": "!", "agent": "+", "success": "x"}
"""The glyph of a path or a warning, by `Theme` color name, if the theme `uses_full_cells`."""

COLORMAP_POSITIONS = {2: (0, 1), 3: (0, 0.3, 1)}
"""The positions along the colormap of the entries of a `ValueRange`, by its length."""
RANGE_SAMPLE_SIZE = 4096  # The approximate number of states from which a range is estimated.
MAX_COLORBAR_WIDTH = 16


@dataclass(frozen=True, eq=False)
class Layer(layer.Layer):
    """An overlay whose arrays have one row for each state. Only visible rows are read.

    Color comes from at most one of `values`, `categories` and `rgb_colors`. The color of a path is
    the name of a `Theme` field.
    """

    colormap: ColormapName = "value"
    value_limits: tuple[float, ...] | None = None
    """The values at the ends of the colormap. If None, each slice is scaled to its own range."""
    log_scale: bool = False
    rgb_colors: NDArray[np.uint8] | None = None
    """Shape (state_count, 3). A row of zeros leaves the state uncolored."""
    opacity: float = 1.0
    """A value below 1 fades the colors, so that what is drawn over them is more visible."""
    highlight_mask: NDArray[np.bool_] | None = None
    """If given, the states outside it are dimmed."""
    warning_mask: NDArray[np.bool_] | None = None
    """The states to draw in the theme's `flag` color."""
    glyphs: NDArray[Any] | None = None
    """A code point such as a policy arrow, or 0 for none. Drawn where the zoom leaves space."""
    show_values: bool = True
    """Whether to print `values` in cells that are large enough."""
    legend_entries: tuple[tuple[str, str], ...] = ()
    """Pairs of a `Theme` color name (or "" for no swatch) and its meaning."""
    focus_state: int | None = None
    """A state whose slice is displayed while the agent is not moving."""
    render_decorations: Callable[[CellBuffer, MazeProjection, Slice, Theme], None] | None = None
    """A callback that draws over the colors, and under the markers and the agent."""

    @property
    def is_colored(self) -> bool:
        return any(source is not None for source in (self.values, self.categories, self.rgb_colors))

    @property
    def state_count(self) -> int:
        """The number of states that the arrays cover, which excludes states discovered later."""
        arrays = (self.values, self.categories, self.rgb_colors, self.glyphs)
        return min((len(array) for array in arrays if array is not None), default=sys.maxsize)

    def compute_value_range(self, states: NDArray[np.intp]) -> ValueRange | None:
        """Return `value_limits`, or else a range of the values of `states` that ignores outliers.

        The result is None if there is no finite value.
        """
        if self.value_limits is not None or self.values is None:
            return self.value_limits
        sample = self.values[states[:: len(states) // RANGE_SAMPLE_SIZE | 1]]
        sample = np.sort(sample[np.isfinite(sample)])
        if not (size := len(sample)):
            return None
        # Trim the extremes: a few terminal states with value 0 among values in the thousands would
        # compress all the others into one color.
        low, high = float(sample[size // 100]), float(sample[-1 - size // 500])
        lower_tertile, median = float(sample[size // 3]), float(sample[size // 2])
        if self.colormap == "signed":
            radius = max(median - low, high - median)
            return median - radius, median + radius
        upper_quantile = sample[-1 - size // 40]
        if 0 < 10 * (upper_quantile - low) < high - low:  # A few values are far above the rest.
            high = float(upper_quantile)
        # Many values far below the rest, as in a field of traps, share the colormap's dark end.
        knee = high - 1.5 * (high - lower_tertile)
        return (low, knee, high) if 0 < 10 * (high - knee) < high - low else (low, high)

    def compute_colors(
        self, states: NDArray[Any], value_range: ValueRange | None, theme: Theme
    ) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """Return the color of each of `states`, and its glyph code for terminals without color.

        An uncolored state has the color -1 and a space as its glyph.
        """
        if self.values is not None and value_range is not None:
            values, knots = self.values[states].astype(np.float64), np.array(value_range)
            if self.log_scale:
                values, knots = np.log1p(np.maximum(values, 0)), np.log1p(knots)
            positions = np.interp(values, knots, COLORMAP_POSITIONS[len(knots)])
            has_color = np.isfinite(values)
            positions = np.clip(np.where(has_color, positions, 0), 0, 1 - 1e-9)
            colors = _sample_palette(theme.get_colormap(self.colormap), positions)
            glyphs = _sample_palette(_encode_glyphs(VALUE_GLYPHS), positions)
        elif self.categories is not None:
            categories = self.categories[states].astype(np.intp)
            has_color = categories >= 0
            colors = np.array(theme.region_colors, np.int32)[categories % len(theme.region_colors)]
            glyphs = _encode_glyphs(CATEGORY_GLYPHS)[categories % len(CATEGORY_GLYPHS)]
        elif self.rgb_colors is not None:
            channels = self.rgb_colors[states]
            has_color = channels.any(axis=-1)
            octants = (channels >> 7) @ np.array([4, 2, 1])
            if theme.supports_blending:
                # Reduce the contrast, and quantize so that adjacent pixels often share a color.
                colors = pack_rgb((channels >> 4) * 12 + 48)
            else:
                colors = np.array(theme.region_colors, np.int32)[octants]
            glyphs = _encode_glyphs(CATEGORY_GLYPHS)[octants]
        else:
            has_color = colors = glyphs = np.zeros(states.shape, np.int32)
        return np.where(has_color, colors, -1), np.where(has_color, glyphs, ord(" "))

    def build_legend(
        self,
        value_range: ValueRange | None,
        theme: Theme,
        available_width: int,
        is_tiled: bool = False,
    ) -> list[Span]:
        """Return the colorbar and `legend_entries`, compacted and then truncated if too wide.

        `is_tiled` means that several slices are displayed, each with its own value range.
        """
        for padding in (" ", ""):
            entries = [self._build_colorbar(value_range, theme, available_width, is_tiled, padding)]
            for color_name, meaning in self.legend_entries:
                glyph = COLOR_FALLBACK_GLYPHS.get(color_name, " ") if theme.uses_full_cells else "■"
                swatch = [Span(padding + glyph, getattr(theme, color_name))] if color_name else []
                entries.append([*swatch, Span(f"{padding}{meaning} ", theme.muted)])
            if sum(map(measure_width, entries)) <= available_width:
                break
        return join_fitting_entries(entries, available_width)

    def _build_colorbar(
        self,
        value_range: ValueRange | None,
        theme: Theme,
        available_width: int,
        is_tiled: bool,
        padding: str,
    ) -> list[Span]:
        """Return a labeled colorbar, or no spans if the layer has no values or is faded."""
        if self.values is None or value_range is None or self.opacity != 1:
            return []
        labeled_values = value_range if padding else (value_range[0], value_range[-1])
        labels = [format_value_label(value, value_range) for value in labeled_values]
        if is_tiled and self.value_limits is None:  # Each tile has a different range.
            labels = ["low", "high, in each"]
        if theme.color_depth == "none":
            glyphs = VALUE_GLYPHS if padding else VALUE_GLYPHS[1::2]
            spans = [Span(glyph, theme.foreground) for glyph in glyphs]
        else:
            bar_width = min(max(available_width // 6, 4 + len(padding)), MAX_COLORBAR_WIDTH)
            positions = np.linspace(0, 0.999, bar_width)
            colors = _sample_palette(theme.get_colormap(self.colormap), positions)
            spans = [Span(" ", 0, background=color) for color in colors.tolist()]
        indices = [round(position * len(spans)) for position in COLORMAP_POSITIONS[len(labels)]]
        for index, label in reversed(list(zip(indices, labels, strict=True))):
            spans.insert(index, Span(f"{padding}{label}{' ' if index else padding}", theme.muted))
        return spans


def format_value_label(value: float, value_range: ValueRange) -> str:
    """Format `value` with enough digits to distinguish the values within `value_range`."""
    if value_range[-1] - value_range[0] < 0.2 * abs(value_range[-1]):
        return format_decimal(round(value) if abs(value) > 100 else value)
    return format_compact(value)


def build_legend_entries(legend: Sequence[tuple[str, str]], theme: Theme) -> list[list[Span]]:
    """Convert each (glyph, meaning) pair of `legend` into the spans of one legend entry."""
    return [
        [Span(f" {glyph}", theme.foreground), Span(f" {meaning} ", theme.muted)]
        for glyph, meaning in legend
    ]


def join_fitting_entries(
    entries: Sequence[Sequence[Span]], available_width: int, min_entry_count: int = 1
) -> list[Span]:
    """Concatenate the leading `entries` that fit completely, and at least `min_entry_count`."""
    spans: list[Span] = []
    for index, entry in enumerate(entries):
        # One extra column is allowed, because the last entry's trailing space can be removed.
        if index >= min_entry_count and measure_width([*spans, *entry]) > available_width + 1:
            break
        spans += entry
    if spans and measure_width(spans) > available_width:
        spans[-1] = spans[-1]._replace(text=spans[-1].text.rstrip())
    return spans


def _encode_glyphs(glyphs: str) -> NDArray[np.int32]:
    return np.array([ord(glyph) for glyph in glyphs], np.int32)


def _sample_palette(
    palette: NDArray[np.int32], positions: NDArray[np.float64]
) -> NDArray[np.int32]:
    """Return the entry of `palette` at each of `positions`, which are fractions in [0, 1)."""
    return palette[(positions * len(palette)).astype(np.intp)]
