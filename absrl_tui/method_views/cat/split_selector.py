"""Interactive selection of a split, shared by the tree editor and the guess screen."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, override

import numpy as np
from numpy.typing import NDArray

from absrl.cat.tree import Tree
from absrl_tui.keymap import cycle_choice
from absrl_tui.method_views.cat import split_charts
from absrl_tui.method_views.cat.overlays import (
    add_outlines,
    build_identity_layer,
    prepare_leaf_layer,
)
from absrl_tui.method_views.cat.sections import Section
from absrl_tui.method_views.cat.styled_tree import StyledTree, assign_node_colors
from absrl_tui.method_views.cat.world_widgets import CatMazeWidget, CatPlaneWidget
from absrl_tui.method_views.editing.callback_panel import CallbackPanel
from absrl_tui.playback.run_snapshot import RunSnapshot
from absrl_tui.rendering.cell_buffer import Rect
from absrl_tui.rendering.layer import Layer
from absrl_tui.rendering.theme import Theme
from absrl_tui.view_state.method_presenter import Overlay
from absrl_tui.view_state.state import ViewState
from absrl_tui.widgets.world_widget import WorldWidget

# A continuous threshold stays at least the leaf's width divided by this from either bound.
THRESHOLD_MARGIN_DIVISOR = 1000
# The position of the selector's section in its panel, after the leaf's description.
SELECTOR_SECTION_INDEX = 1

# The number of key presses that move a threshold across a continuous variable.
THRESHOLD_STEP_COUNT = 32


class EditedTree(StyledTree):
    """A copy of a tree with one edit by the user. The new leaves have no action glyph.

    `apply_edit` modifies the copy in place, and `node` is the node that it splits or merges.
    """

    def __init__(
        self, original: StyledTree, apply_edit: Callable[[Tree], object], node: int
    ) -> None:
        super().__init__(original.run, original.tree.copy())
        apply_edit(self.tree)
        self.colors = assign_node_colors(original.colors[: len(original.tree)], self.tree)
        self.glyphs = np.zeros(len(self.tree), np.int32)
        self.glyphs[: len(original.tree)], self.glyphs[node] = original.glyphs, 0


class SplitSelector:
    """The variable and threshold at which the user would split one leaf.

    The threshold follows the cursor. A threshold that is set directly stays until the cursor moves.
    """

    def __init__(self, styled_tree: StyledTree, leaf: int) -> None:
        self.styled_tree = styled_tree
        self.leaf = leaf
        self.variable = 0
        self.threshold = 0.0
        self._tracked_cursor: object = None

    @property
    def splittable_variables(self) -> list[int]:
        """The indices of the variables on which the leaf has more than one value."""
        tree = self.styled_tree.tree
        widths = tree.high[self.leaf] - tree.low[self.leaf]
        return np.flatnonzero(widths > [variable.integer for variable in tree.variables]).tolist()

    @property
    def variable_range(self) -> tuple[float, float]:
        """The leaf's lower and upper bounds on the selected variable."""
        tree, index = self.styled_tree.tree, (self.leaf, self.variable)
        return float(tree.low[index]), float(tree.high[index])

    def track_cursor(self, styled_tree: StyledTree, leaf: int, point: tuple[float, ...]) -> None:
        """Select `leaf`, and move the threshold to the cursor's `point` if the cursor has moved."""
        self.styled_tree, self.leaf = styled_tree, leaf
        if self.variable not in self.splittable_variables:
            self.variable = [*self.splittable_variables, 0][0]
        if self._tracked_cursor != (
            cursor_key := (styled_tree, leaf, self.variable, point[self.variable])
        ):
            self._tracked_cursor = cursor_key
            self.set_threshold(point[self.variable])

    def select_split(self, variable: int, threshold: float, point: tuple[float, ...]) -> None:
        """Select `variable` and `threshold`. They stay until the cursor leaves `point`."""
        self.variable = variable
        self.track_cursor(self.styled_tree, self.leaf, point)
        self.set_threshold(threshold)

    def select_next_variable(self, direction: int) -> None:
        """Cycle forward (`direction` 1) or backward (-1) through the splittable variables."""
        self.variable = cycle_choice(self.splittable_variables or [0], self.variable, direction)

    def move_threshold(self, direction: int) -> None:
        """Move the threshold one step up (`direction` 1) or down (-1)."""
        low, high = self.variable_range
        self.set_threshold(
            self.threshold
            + direction * (1 if self._is_integer else (high - low) / THRESHOLD_STEP_COUNT)
        )

    def set_threshold(self, threshold: float) -> None:
        """Set the threshold, rounded on an integer variable and clamped to the leaf's interior."""
        low, high = self.variable_range
        margin = 1 if self._is_integer else (high - low) / THRESHOLD_MARGIN_DIVISOR
        self.threshold = min(
            max(round(threshold) if self._is_integer else threshold, low + margin), high - margin
        )

    @property
    def _is_integer(self) -> bool:
        return self.styled_tree.tree.variables[self.variable].integer

    def build_split_tree(self) -> EditedTree | None:
        """Build the tree with the selected split, or return None if the leaf is a single state."""
        return (
            _build_edited_tree(self.styled_tree, self.leaf, self.variable, self.threshold)
            if self.splittable_variables
            else None
        )

    def build_layer(self) -> Layer:
        """Build a layer that outlines the leaf and dims its part above the threshold."""
        styled_tree, split_tree = self.styled_tree, self.build_split_tree()
        layer = add_outlines(
            prepare_leaf_layer(build_identity_layer(styled_tree), styled_tree),
            styled_tree,
            [self.leaf],
        )
        if split_tree is None:
            return layer
        highlight_mask: NDArray[Any] = np.arange(len(split_tree.tree)) != len(split_tree.tree) - 1
        if styled_tree.run.slices is not None:
            return replace(layer, highlight_mask=highlight_mask[split_tree.state_leaves])
        original_nodes = [*range(len(styled_tree.tree)), self.leaf, self.leaf]
        unsplit_layer = replace(
            build_identity_layer(styled_tree), categories=styled_tree.colors[original_nodes]
        )
        layer = add_outlines(prepare_leaf_layer(unsplit_layer, split_tree), split_tree, [self.leaf])
        box = styled_tree.tree.low[self.leaf], styled_tree.tree.high[self.leaf]
        return replace(
            layer, highlight_mask=highlight_mask, focus_variable=self.variable, focus_box=box
        )

    def build_section(self, theme: Theme) -> Section | None:
        """Build the panel section with the selected split, or return None if there is none."""
        if (split_tree := self.build_split_tree()) is None:
            return None
        name = split_tree.tree.variables[self.variable].name
        render_split_bar = functools.partial(
            split_charts.render_split_bar,
            tree=split_tree.tree,
            node=self.leaf,
            node_colors=split_tree.colors,
            theme=theme,
        )
        return Section(
            [f"Your cut, on ‹ {name} ›", f"‹ {name} ›"],
            render_split_bar,
            min_height=2,
            max_height=2,
            drop_order=0,
            is_current=True,
        )

    def add_buttons(self, panel: CallbackPanel, section_rect: Rect) -> None:
        """Make the section's title cycle the variable, and its bar set the threshold.

        `section_rect` is the body of the section, relative to the padded content of `panel`.
        """
        low, high = self.variable_range
        bar_rect = section_rect._replace(x=2, y=section_rect.y + 1)
        title_rect = bar_rect._replace(y=bar_rect.y - 1, height=1)

        def move_to_column(x: int) -> None:
            self.set_threshold(low + (high - low) * (x + 0.5) / bar_rect.width)

        panel.buttons.append((title_rect, lambda x: self.select_next_variable(1)))
        panel.sliders.append((bar_rect, move_to_column))


@functools.lru_cache(maxsize=4)
def _build_edited_tree(
    styled_tree: StyledTree, leaf: int, variable: int, threshold: float
) -> EditedTree:
    """Build a copy of the tree in which `leaf` is split. The result is cached across frames."""
    return EditedTree(styled_tree, lambda tree: tree.split_leaf(leaf, variable, [threshold]), leaf)


def create_world_widget(
    snapshot: RunSnapshot, title: str, build_layer: Callable[[], Layer]
) -> WorldWidget:
    """Create a widget that shows the result of `build_layer`. A drag moves its cursor."""

    base_class = CatPlaneWidget if snapshot.run.slices is None else CatMazeWidget

    class CustomLayerWidget(base_class):  # type: ignore[misc, valid-type]
        @override
        def resolve_layer(self, view_state: ViewState) -> tuple[Overlay, Layer | None]:
            return Overlay(title, lambda snapshot: None, ""), build_layer()

        @override
        def handle_drag(self, view_state: ViewState, x: int, y: int, dx: int, dy: int) -> None:
            self.handle_click(view_state, x, y)

    return CustomLayerWidget(0)
