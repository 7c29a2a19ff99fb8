"""The screen on which the user guesses the next split before playback shows it."""

from typing import override

from absrl.cat.history import Split
from absrl_tui.method_views.cat import split_charts
from absrl_tui.method_views.cat.evidence_panel import build_variable_scores_section
from absrl_tui.method_views.cat.formatting import describe_box, format_condition
from absrl_tui.method_views.cat.overlays import (
    add_outlines,
    build_identity_layer,
    prepare_leaf_layer,
)
from absrl_tui.method_views.cat.refinement_frames import FramePhase, find_phase_playheads
from absrl_tui.method_views.cat.sections import Section, build_text_section, render_sections
from absrl_tui.method_views.cat.selection import (
    compute_box_center,
    find_intersecting_slice,
    get_cursor_point,
    set_cursor_point,
)
from absrl_tui.method_views.cat.split_selector import (
    SELECTOR_SECTION_INDEX,
    EditedTree,
    SplitSelector,
    create_world_widget,
)
from absrl_tui.method_views.cat.tree_snapshot import find_cat_snapshot, get_tree_snapshot
from absrl_tui.method_views.editing.actions import (
    BACK_ACTIONS,
    GUESS_ACTIONS,
    NAVIGATION_ACTIONS,
    SPLIT_ACTIONS,
)
from absrl_tui.method_views.editing.callback_panel import CallbackPanel
from absrl_tui.method_views.editing.paused_screen import PausedScreen
from absrl_tui.rendering.cell_buffer import CellBuffer, Span
from absrl_tui.rendering.layer import Layer
from absrl_tui.screens.playback.screen import PlaybackScreen

PANEL_HEIGHT = 8

# On a continuous variable, a guess within this fraction of the box's width is correct.
THRESHOLD_TOLERANCE = 0.1


class GuessScreen(PausedScreen):
    """Advances playback to the next split, takes the user's guess, and reveals the split."""

    def __init__(self, screen: PlaybackScreen) -> None:
        self._previous_playhead = screen.player.playhead
        self._was_playing = screen.player.is_playing
        screen.player.jump_to_nearest(
            find_phase_playheads(
                screen.view_state.focused_snapshot.run, FramePhase.EVIDENCE, include_merges=False
            ),
            1,
        )
        screen.view_state.update_snapshots()
        world_widget = create_world_widget(
            screen.view_state.focused_snapshot, "Leaves", self._build_layer
        )
        actions = [*GUESS_ACTIONS, *SPLIT_ACTIONS, *BACK_ACTIONS, *NAVIGATION_ACTIONS]
        super().__init__(
            screen,
            actions,
            world_widget,
            [CallbackPanel("guess", self._render_panel, PANEL_HEIGHT)],
        )
        self.tree_snapshot = tree_snapshot = get_tree_snapshot(self.snapshot)
        assert isinstance(tree_snapshot.edit, Split)
        self.split = tree_snapshot.edit
        self.selector = SplitSelector(tree_snapshot, tree_snapshot.edit.node)
        self.revealed_tree: EditedTree | None = None
        set_cursor_point(
            self.view_state, self.snapshot, compute_box_center(tree_snapshot.tree, self.split.node)
        )
        self.view_state.plane_axes = None
        if (slices := self.snapshot.run.slices) is not None:
            self.view_state.selected_slice = find_intersecting_slice(
                slices, tree_snapshot.tree, self.split.node, self.view_state.selected_slice
            )

    def _update_selector(self) -> SplitSelector:
        """Return the split selector, after moving it to the cursor unless the split is revealed."""
        point = get_cursor_point(self.view_state, self.snapshot)
        if point is not None and self.revealed_tree is None:
            self.selector.track_cursor(self.tree_snapshot, self.split.node, point)
        return self.selector

    def select_next_variable(self, direction: int) -> None:
        """Cycle the guessed variable forward (`direction` 1) or backward (-1)."""
        if self.revealed_tree is None:
            self._update_selector().select_next_variable(direction)

    def move_threshold(self, direction: int) -> None:
        """Move the guessed threshold one step up (`direction` 1) or down (-1)."""
        if self.revealed_tree is None:
            self._update_selector().move_threshold(direction)

    def submit_guess(self) -> None:
        """Reveal the learner's split, or close the screen if it is already revealed."""
        split = self.split
        if self.revealed_tree is not None:
            self.handle_back()
            return
        self._update_selector()
        self.revealed_tree = EditedTree(
            self.tree_snapshot,
            lambda tree: tree.split_leaf(split.node, split.variable, split.thresholds),
            split.node,
        )

    @override
    def handle_back(self) -> None:
        """Return to playback. If the split was not revealed, restore the previous playhead."""
        if self.revealed_tree is None:
            self.playback_screen.player.seek(self._previous_playhead)
        self.playback_screen.player.is_playing = self._was_playing
        self.close_screen()

    @override
    def format_status(self) -> str:
        return f"guess the next cut, in round {self.tree_snapshot.round_number}"

    @override
    def build_caption(self) -> Span:
        if self.revealed_tree is None:
            text = (
                "The outlined box has one action for all its states. Where would you cut it? "
                "Arrows or the mouse place the cut, and tab changes its variable."
            )
            return Span(text, self.view_state.theme.foreground)
        selector = self.selector
        split = self.split
        tree = self.revealed_tree.tree
        low, high = selector.variable_range
        distance = min(abs(threshold - selector.threshold) for threshold in split.thresholds)
        tolerance = (
            0 if tree.variables[split.variable].integer else THRESHOLD_TOLERANCE * (high - low)
        )
        feedback = "Right" if distance <= tolerance else "The right variable, at another place"
        feedback = feedback if selector.variable == split.variable else "Not this time"
        conditions = " and ".join(
            format_condition(tree, child) for child in tree.get_children(split.node)
        )
        color = (
            self.view_state.theme.success
            if feedback == "Right"
            else self.view_state.theme.foreground
        )
        return Span(f"{feedback}: the learner cuts it into {conditions}. Enter goes on.", color)

    def _build_layer(self) -> Layer:
        """Build the layer with the user's guess, or the learner's split once it is revealed."""
        if (revealed_tree := self.revealed_tree) is None:
            return self._update_selector().build_layer()
        children = list(revealed_tree.tree.get_children(self.split.node))
        return add_outlines(
            prepare_leaf_layer(build_identity_layer(revealed_tree), revealed_tree),
            revealed_tree,
            children,
        )

    def _render_panel(self, panel: CallbackPanel, buffer: CellBuffer) -> None:
        """Render the guess, and after it is submitted, the learner's split and variable scores."""
        theme = self.view_state.theme
        node = self.split.node
        revealed_tree = self.revealed_tree
        content = panel.draw_border(buffer, self.view_state, "Your guess")
        content = content.get_region(1, 0, content.width - 2, content.height)
        sections = [
            build_text_section(
                describe_box(self.tree_snapshot.tree, node), content.width, theme.muted, 2
            )
        ]
        sections += filter(None, [self._update_selector().build_section(theme)])
        if revealed_tree is not None:

            def render_split_bar(area: CellBuffer) -> None:
                split_charts.render_split_bar(
                    area, revealed_tree.tree, node, revealed_tree.colors, theme
                )

            title = f"The learner's, on {revealed_tree.tree.variables[self.split.variable].name}"
            sections += [
                Section([title], render_split_bar, min_height=2, max_height=2, drop_order=0),
                build_variable_scores_section(self.tree_snapshot, self.split, theme),
            ]
        section_rects = render_sections(content, sections, theme)
        if revealed_tree is None and SELECTOR_SECTION_INDEX in section_rects:
            self.selector.add_buttons(panel, section_rects[SELECTOR_SECTION_INDEX])


def open_guess_screen(screen: PlaybackScreen) -> None:
    """Open the guess screen for the next split, or show why no split can be guessed."""
    snapshot = screen.view_state.focused_snapshot
    if screen.view_state.is_race or snapshot is not find_cat_snapshot(screen.view_state):
        screen.show_status("A cut can be guessed only in a run that plays alone.")
    elif any(
        playhead > screen.player.playhead
        for playhead in find_phase_playheads(
            snapshot.run, FramePhase.EVIDENCE, include_merges=False
        )
    ):
        screen.app.push_screen(GuessScreen(screen))
    else:
        screen.show_status("There is no later split to guess.")
