"""The editor for splitting and merging leaves, with the learner's evidence for each edit."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, override

import numpy as np
from numpy.typing import NDArray

from absrl.cat.tree import ROOT
from absrl.cat.tree_file import format_tree
from absrl_tui.method_views.cat import split_charts
from absrl_tui.method_views.cat.formatting import describe_box, format_leaf_count, format_step_count
from absrl_tui.method_views.cat.sections import Section, build_text_section, render_sections
from absrl_tui.method_views.cat.selection import (
    compute_box_center,
    get_cursor_point,
    set_cursor_point,
)
from absrl_tui.method_views.cat.split_selector import (
    SELECTOR_SECTION_INDEX,
    EditedTree,
    SplitSelector,
    create_world_widget,
)
from absrl_tui.method_views.cat.styled_tree import StyledTree
from absrl_tui.method_views.cat.tree_panel import MIN_TREE_HEIGHT, TreePanel
from absrl_tui.method_views.cat.tree_snapshot import get_tree_snapshot, has_tree, is_split_only
from absrl_tui.method_views.editing.abstraction_editor import AbstractionEditor, open_editor
from absrl_tui.method_views.editing.actions import SPLIT_ACTIONS, TREE_ACTIONS
from absrl_tui.method_views.editing.callback_panel import CallbackPanel
from absrl_tui.rendering.cell_buffer import CellBuffer, Span
from absrl_tui.rendering.text import format_compact, select_fitting_text
from absrl_tui.rendering.theme import Theme
from absrl_tui.screens.playback.screen import PlaybackScreen

EVIDENCE_PANEL_HEIGHT = 13
# Columns of a comparison row that the pointer, the shortest bar and the percentage take.
BAR_ROW_MARGIN = 12


class SplitEvidence(NamedTuple):
    """The learner's evidence on one leaf, with the fields of `absrl.api.previews.SplitPreview`.

    `candidates` has four arrays for each variable: the observed values, a threshold in each gap
    between them, and the fraction of the loss and the steps per episode that a split there saves.
    """

    candidates: Sequence[tuple[NDArray[Any], ...]]
    relevant: NDArray[np.bool_]
    leaf_penalty: float
    merge_loss: float

    def get_split_gains(self, variable: int, thresholds: Any) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the fraction of the loss and the steps per episode saved at each of `thresholds`.

        Both are 0 for a threshold outside the observed values of `variable`.
        """
        values, _, loss_fractions, saved_steps = self.candidates[variable]
        gap_indices = np.searchsorted(values, thresholds)
        return np.pad(loss_fractions, 1)[gap_indices], np.pad(saved_steps, 1)[gap_indices]

    @property
    def best_split(self) -> tuple[int, float] | None:
        """The variable and threshold that the learner would choose, or None if no split helps."""
        best_by_variable = [
            (self.candidates[index][2].max(initial=0), index)
            for index in np.flatnonzero(self.relevant).tolist()
        ]
        best_fraction, variable = max(best_by_variable, default=(0, 0))
        _, thresholds, loss_fractions, _ = self.candidates[variable]
        return (
            (int(variable), float(thresholds[loss_fractions.argmax()]))
            if best_fraction > 0
            else None
        )


class TreeEditor(AbstractionEditor[StyledTree]):
    """Edits a tree at the cursor, and previews the loss that each split or merge changes."""

    ABSTRACTION_NAME = "tree"
    HANDLER_FACTORY = "absrl.api.previews:make_split_previewer"

    def __init__(self, screen: PlaybackScreen) -> None:
        snapshot, self._tree_panel = screen.view_state.focused_snapshot, TreePanel()
        world_widget = create_world_widget(
            snapshot, "Leaves", lambda: self.update_selector().build_layer()
        )
        side_panels = [
            CallbackPanel("cut", self._render_evidence_panel, EVIDENCE_PANEL_HEIGHT),
            CallbackPanel("tree", self._render_tree_panel, MIN_TREE_HEIGHT),
        ]
        super().__init__(
            screen,
            [*TREE_ACTIONS, *SPLIT_ACTIONS],
            world_widget,
            side_panels,
            get_tree_snapshot(snapshot),
        )
        self._selector = SplitSelector(self.learned_draft, ROOT)
        self._latest_query: object = None
        self._latest_response: tuple[object, SplitEvidence] | None = None
        if get_cursor_point(self.view_state, self.snapshot) is None:
            points = self.snapshot.trajectory_features
            point = points[-1] if len(points) else compute_box_center(self.learned_draft.tree, ROOT)
            set_cursor_point(self.view_state, self.snapshot, point)

    def _get_cursor_point(self) -> tuple[float, ...]:
        point = get_cursor_point(self.view_state, self.snapshot)
        assert point is not None
        return point

    def update_selector(self) -> SplitSelector:
        """Return the selector, after moving it to the cursor and requesting its leaf's evidence."""
        tree, point = self.draft.tree, self._get_cursor_point()
        self._selector.track_cursor(self.draft, leaf := tree.find_leaf(point), point)
        if self._latest_query != (tree, leaf):
            self._latest_query = tree, leaf
            self.submit_query(self._latest_query)
        return self._selector

    @property
    def split_evidence(self) -> SplitEvidence | None:
        """The evidence on the selected leaf, or None until the subprocess has responded."""
        return (
            self._latest_response[1]
            if self._latest_response and self._latest_response[0] == self._latest_query
            else None
        )

    @override
    def handle_draft_change(self) -> None:
        self._latest_query = None

    @override
    def handle_response(self, query: object, response: Any) -> None:
        self._latest_response = query, SplitEvidence(*response)

    @override
    def serialize_draft(self, draft: StyledTree) -> str:
        return format_tree(draft.tree)

    def select_next_variable(self, direction: int) -> None:
        """Cycle the split variable forward (`direction` 1) or backward (-1)."""
        self.update_selector().select_next_variable(direction)

    def move_threshold(self, direction: int) -> None:
        """Move the split threshold one step up (`direction` 1) or down (-1)."""
        self.update_selector().move_threshold(direction)

    def select_best_split(self) -> None:
        """Move the selector to the split that the learner would choose."""
        selector = self.update_selector()
        if self.split_evidence and (best_split := self.split_evidence.best_split):
            selector.select_split(best_split[0], best_split[1], self._get_cursor_point())
        else:
            self.show_status("The learner has no cut to offer here.")

    def split_leaf(self) -> None:
        """Apply the selected split to the leaf at the cursor."""
        if split_tree := self.update_selector().build_split_tree():
            self.push_draft(split_tree)
        else:
            self.show_status("This leaf is a single state.")

    def merge_leaf(self) -> None:
        """Merge the whole subtree of the parent of the leaf at the cursor into one leaf."""
        if (parent := self.draft.tree.get_parent(self.update_selector().leaf)) is None:
            self.show_status("The tree has only this leaf.")
            return
        self.show_status(f"Merged {format_leaf_count(self.draft.subtree_leaf_counts[parent])}.")
        self.push_draft(EditedTree(self.draft, lambda tree: tree.merge_subtree(parent), parent))

    @override
    def build_caption(self) -> Span:
        text = (
            "The cut follows the cursor, with its far side shaded; b goes to the learner's best. "
            "u undoes, r races the learned tree, F freezes yours, and S saves it."
        )
        return Span(text, self.view_state.theme.foreground)

    def _render_tree_panel(self, panel: CallbackPanel, buffer: CellBuffer) -> None:
        self._tree_panel.render_at_leaf(
            buffer, self.view_state, self.draft, self.update_selector().leaf
        )

    def _render_evidence_panel(self, panel: CallbackPanel, buffer: CellBuffer) -> None:
        """Render the leaf at the cursor, the selected split and the learner's evidence."""
        theme, selector = self.view_state.theme, self.update_selector()
        content = panel.draw_border(buffer, self.view_state, "The leaf at the cursor")
        content = content.get_region(1, 0, content.width - 2, content.height)
        unsplittable_section = build_text_section(
            "A single state cannot be cut.", content.width, theme.foreground, 0
        )
        sections = [
            build_text_section(
                describe_box(self.draft.tree, selector.leaf), content.width, theme.muted, 4
            ),
            selector.build_section(theme) or unsplittable_section,
        ]
        if self.split_evidence is not None:
            sections += _build_evidence_sections(
                selector, self.split_evidence, content.width, theme
            )
        elif self.error_message:
            sections.append(
                build_text_section(
                    f"No evidence: {self.error_message}", content.width, theme.error, 1
                )
            )
        else:
            sections.append(
                build_text_section("Weighing the evidence…", content.width, theme.muted, 1)
            )
        section_rects = render_sections(content, sections, theme)
        if selector.splittable_variables and SELECTOR_SECTION_INDEX in section_rects:
            selector.add_buttons(panel, section_rects[SELECTOR_SECTION_INDEX])


def _build_evidence_sections(
    selector: SplitSelector, evidence: SplitEvidence, width: int, theme: Theme
) -> list[Section]:
    """Build sections that compare the selected split with the best one, and evaluate a merge."""
    tree, sections = selector.styled_tree.tree, []

    def render_gain_profile(area: CellBuffer) -> None:
        """Render the loss that a split would remove at each column of the split bar above."""
        low, high = selector.variable_range
        thresholds = low + (high - low) * (np.arange(area.width) + 0.5) / area.width
        thresholds = thresholds.round() if tree.variables[selector.variable].integer else thresholds
        is_selected = (
            np.abs(thresholds - selector.threshold) <= np.abs(thresholds - selector.threshold).min()
        )
        colors = np.where(is_selected, theme.accent, theme.muted)
        split_charts.render_columns(
            area, evidence.get_split_gains(selector.variable, thresholds)[0], colors
        )

    if selector.splittable_variables:
        splits = {"yours": (selector.variable, selector.threshold)}
        if best_split := evidence.best_split:
            name = f"best: {tree.variables[best_split[0]].name}"
            full_name = f"{name} < {format_compact(best_split[1])}"
            splits[select_fitting_text(width - BAR_ROW_MARGIN, full_name, name)] = best_split
        gains = {label: evidence.get_split_gains(*split) for label, split in splits.items()}
        bars = [
            (label, float(fraction), f"{fraction:.0%}") for label, (fraction, _) in gains.items()
        ]
        render_bars = partial(split_charts.render_bars, bars=bars, selected_index=0, theme=theme)
        saved_steps = format_step_count(float(gains["yours"][1]))
        leaf_penalty = format_compact(evidence.leaf_penalty)
        saving_text = f"Yours saves {saved_steps} an episode; a leaf must save {leaf_penalty}."
        sections += [
            Section([], render_gain_profile, min_height=1, max_height=5, drop_order=3),
            Section(
                ["Share of the leaf's loss removed", "Loss removed"],
                render_bars,
                min_height=len(bars),
                max_height=len(bars),
                drop_order=1,
            ),
            build_text_section(saving_text, width, theme.foreground, 2),
        ]
    if (parent := tree.get_parent(selector.leaf)) is not None:
        leaf_count = selector.styled_tree.subtree_leaf_counts[parent]
        merge_text = f"Merging {leaf_count:,} leaves loses {format_compact(evidence.merge_loss)}."
        sections.append(build_text_section(merge_text, width, theme.foreground, 2))
    return sections


def open_tree_editor(screen: PlaybackScreen) -> None:
    """Open the tree editor on the focused run, or show why its tree cannot be edited."""
    snapshot = screen.view_state.focused_snapshot
    if not has_tree(snapshot):
        screen.show_status("This run has no tree.")
    elif is_split_only(snapshot):
        screen.show_status("A tree of published CAT+RL, or of an earlier absrl, cannot be edited.")
    else:
        open_editor(screen, TreeEditor)
