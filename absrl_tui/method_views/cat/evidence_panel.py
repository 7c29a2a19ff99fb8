"""The side panel with the recorded evidence for each split and merge."""

from functools import partial
from typing import override

import numpy as np

from absrl.cat.events import FinalTreeEvent
from absrl.cat.history import Merge, RefinementRound, Split
from absrl.methods import format_method_label
from absrl_tui.method_views.cat import split_charts
from absrl_tui.method_views.cat.formatting import (
    describe_box,
    fit_box_description,
    fit_split_side,
    format_leaf_count,
    format_step_count,
)
from absrl_tui.method_views.cat.refinement_frames import FramePhase
from absrl_tui.method_views.cat.sections import Section, build_text_section, render_sections
from absrl_tui.method_views.cat.tree_snapshot import (
    TreeSnapshot,
    compute_leaf_penalty,
    find_cat_snapshot,
    get_tree_snapshot,
    is_split_only,
)
from absrl_tui.rendering.cell_buffer import CellBuffer, Span
from absrl_tui.rendering.text import format_compact, pluralize
from absrl_tui.rendering.theme import Theme
from absrl_tui.view_state.state import ViewState
from absrl_tui.widgets.panel import Panel

IDLE_HEIGHT = 12
ROUND_HEIGHT = 17
SPLIT_HEIGHT = 24
RESERVED_HEIGHT = 10
MAX_HISTOGRAM_HEIGHT = 7
MIN_WIDTH_FOR_RANKING_BARS = 50
# Columns of a ranking row that the pointer, the rank and the score take.
RANKING_ROW_MARGIN = 12
MAX_RANKING_ROWS = 12
MAX_RANKING_ROWS_DURING_SPLIT = 3
METHOD_STEPS = (
    ("Explore", "Remember every step, and learn values finer than the tree's."),
    ("Doubt", "A leaf takes one action everywhere. Its TD errors show where that loses."),
    ("Split", "Cut a leaf if that saves enough, and merge cuts that do not."),
    ("Try", "Keep the new tree only if it does well in trial episodes."),
)
SPLIT_ONLY_METHOD_STEPS = (
    ("Learn", "Q-learning on boxes of states. All of a box shares one value for each action."),
    ("Doubt", "A TD error is the surprise of one update. Where they scatter, a box is too coarse."),
    ("Blame", "Find the variable that best sorts the good surprises from the bad."),
    ("Split", "Cut that box alone along that variable, and learn on."),
)


class EvidencePanel(Panel):
    """Explains the current refinement round or edit, or the method before the first round."""

    name = "reasons"
    flex_grow = 0.5

    @override
    def get_min_height(self, view_state: ViewState) -> int:
        snapshot = find_cat_snapshot(view_state)
        if snapshot is None or snapshot.count_events(FinalTreeEvent):
            return 0
        tree_snapshot = get_tree_snapshot(snapshot)
        is_relevant = tree_snapshot.phase is not None or not (
            tree_snapshot.round_number or view_state.is_race
        )
        is_relevant &= not (view_state.is_race and view_state.player.is_playing)
        is_inspecting = (
            view_state.cursor_cell
            or view_state.cursor_point
            or not (tree_snapshot.phase is not None or view_state.player.is_playing)
        )
        self.drop_order = int(bool(is_inspecting) and snapshot.step > 0) if is_relevant else 5
        if not is_relevant:
            return 0 if view_state.is_race else IDLE_HEIGHT
        return SPLIT_HEIGHT if isinstance(tree_snapshot.edit, Split) else ROUND_HEIGHT

    @override
    def get_reserved_height(self, view_state: ViewState) -> int:
        snapshot = find_cat_snapshot(view_state)
        return RESERVED_HEIGHT * bool(snapshot and get_tree_snapshot(snapshot).phase is not None)

    @override
    def render(self, buffer: CellBuffer, view_state: ViewState) -> None:
        snapshot, theme = find_cat_snapshot(view_state), view_state.theme
        assert snapshot is not None
        tree_snapshot, width = get_tree_snapshot(snapshot), buffer.width - 4
        refinement_round = tree_snapshot.round
        edit = tree_snapshot.edit
        title = f"Round {tree_snapshot.round_number}"
        note = ""
        if refinement_round is None or refinement_round.is_initial:
            header = snapshot.reader.header
            title = f"How {format_method_label(header.method, header.preset)} works"
            method_steps = SPLIT_ONLY_METHOD_STEPS if is_split_only(snapshot) else METHOD_STEPS
            sections = [
                build_text_section(text, width, theme.muted, number, f"{number} {name}")
                for number, (name, text) in enumerate(method_steps, start=1)
            ]
        elif edit is None:
            sections = _build_round_sections(tree_snapshot, refinement_round, width, theme)
        else:
            kind = "split" if isinstance(edit, Split) else "merge"
            edit_number = edit.edit_index - refinement_round.edit_indices.start + 1
            note = f" · {kind} · {edit_number} of {len(refinement_round.edit_indices)}"
            sections = [
                build_text_section(
                    describe_box(tree_snapshot.tree, edit.node), width, theme.muted, 3
                )
            ]
            if isinstance(edit, Split):
                sections += _build_split_sections(
                    tree_snapshot, refinement_round, edit, width, theme
                )
            else:
                sections += _build_merge_sections(
                    tree_snapshot, refinement_round, edit, width, theme
                )
        content = self.draw_border(buffer, view_state, title, Span(note, theme.muted))
        render_sections(content.get_region(1, 0, width, content.height), sections, theme)


def _build_round_sections(
    tree_snapshot: TreeSnapshot, refinement_round: RefinementRound, width: int, theme: Theme
) -> list[Section]:
    """Build a round's overview: the old and new trees' losses, or the unstable leaves."""
    if (evaluation := refinement_round.candidate_evaluation) is None:
        changes = build_text_section(
            pluralize(len(refinement_round.edit_indices), "change"), width, theme.foreground, 0
        )
        ranking = _build_ranking_sections(tree_snapshot, refinement_round, -1, width, theme)
        return ranking or [changes]
    trees = [
        tree_snapshot.history.tree.as_of(edit_count)
        for edit_count in (refinement_round.edit_indices.start, refinement_round.edit_indices.stop)
    ]
    losses = [
        (tree, loss)
        for tree, loss in zip(trees, (evaluation.loss_before, evaluation.loss), strict=True)
        if loss is not None
    ]
    max_value = max(loss for _, loss in losses) or 1
    leaf_counts = [format_leaf_count(tree.leaf_count) for tree, _ in losses]
    labels = (
        leaf_counts
        if len(leaf_counts) == 1
        else [f"old, {leaf_counts[0]}", f"new, {leaf_counts[1]}"]
    )
    bars = [
        (name, loss / max_value, format_compact(loss))
        for name, (_, loss) in zip(labels, losses, strict=True)
    ]
    render_chart = partial(
        split_charts.render_bars, bars=bars, selected_index=len(bars) - 1, theme=theme
    )
    merge_count = tree_snapshot.count_merges()
    split_count = len(refinement_round.edit_indices) - merge_count
    edits_text = f"{pluralize(split_count, 'split')} and {pluralize(merge_count, 'merge')}"
    titles = [
        f"Steps lost an episode, after {pluralize(evaluation.episodes, 'trial')}",
        "Steps lost an episode",
    ]
    penalty_text = f"A leaf must save {format_step_count(evaluation.price)} an episode."
    return [
        build_text_section(
            f"{edits_text} make a tree of {leaf_counts[-1]}.", width, theme.foreground, 1
        ),
        Section(
            titles,
            render_chart,
            min_height=len(bars),
            max_height=len(bars),
            drop_order=0,
            is_current=tree_snapshot.phase == FramePhase.ROUND_START,
        ),
        build_text_section(penalty_text, width, theme.muted, 2),
    ]


def _build_ranking_sections(
    tree_snapshot: TreeSnapshot,
    refinement_round: RefinementRound,
    selected_rank: int,
    width: int,
    theme: Theme,
) -> list[Section]:
    """Build a section that ranks the unstable leaves, or none if the round has no ranking.

    The row `selected_rank` is highlighted. With -1, none is.
    """
    unstable_leaves = refinement_round.unstable_leaves
    tree = tree_snapshot.history.tree.as_of(refinement_round.edit_indices.start)

    def render_rows(area: CellBuffer) -> None:
        bar_width = area.width // 6 if area.width >= MIN_WIDTH_FOR_RANKING_BARS else 0
        first_rank = max(
            min(selected_rank - (area.height - 1) // 2, len(unstable_leaves) - area.height), 0
        )
        for y, (node, leaf_score, _) in enumerate(
            unstable_leaves[first_rank : first_rank + area.height]
        ):
            description = fit_box_description(
                area.width - bar_width - RANKING_ROW_MARGIN, tree, node
            )
            label = f"{first_rank + y + 1}. {description}"
            line = area.get_region(0, y, area.width, 1)
            fraction = leaf_score / (unstable_leaves[0].score or 1)
            split_charts.render_bar(
                line,
                label,
                fraction,
                format_compact(leaf_score),
                first_rank + y == selected_rank,
                bar_width,
                theme,
            )

    measure_section = build_text_section(
        f"Score: {refinement_round.measure}.", width, theme.muted, 0
    )

    def render_section(area: CellBuffer) -> None:
        render_rows(area.get_region(0, 0, area.width, area.height - measure_section.min_height))
        measure_section.render(
            area.get_region(
                0, area.height - measure_section.min_height, area.width, measure_section.min_height
            )
        )

    if not unstable_leaves:
        return []
    has_selection = selected_rank >= 0
    max_row_count = MAX_RANKING_ROWS_DURING_SPLIT if has_selection else MAX_RANKING_ROWS
    section = Section(
        ["Unstable leaves"],
        render_section,
        min_height=1 + measure_section.min_height,
        max_height=min(len(unstable_leaves), max_row_count) + measure_section.min_height,
        drop_order=4 if has_selection else 0,
        is_current=not has_selection,
    )
    return [section]


def _build_split_sections(
    tree_snapshot: TreeSnapshot,
    refinement_round: RefinementRound,
    split: Split,
    width: int,
    theme: Theme,
) -> list[Section]:
    """Build the evidence for a split: its rank, TD errors, variable scores and threshold."""
    tree = tree_snapshot.expanded_tree
    action = tree_snapshot.run.world_spec.actions[split.action]
    # Hide the split in this phase, because the user may want to guess it.
    is_hidden = tree_snapshot.phase == FramePhase.TD_ERRORS
    histograms = [("whole box", split.histogram.sum(axis=0), theme.muted)] * is_hidden or [
        (
            fit_split_side(width // 3, tree, child),
            counts,
            theme.region_colors[tree_snapshot.colors[child]],
        )
        for child, counts in zip(split.children, split.histogram, strict=True)
    ]
    title = f"TD errors of “{action}” alone"
    samples = pluralize(int(split.histogram.sum()), "sample")
    errors_section = Section(
        [f"{title}, {samples}", title, f"Errors of “{action}”"],
        partial(
            split_charts.render_histograms,
            histograms=histograms,
            bin_edges=split.bin_edges,
            theme=theme,
        ),
        min_height=len(histograms) + 1,
        max_height=MAX_HISTOGRAM_HEIGHT,
        drop_order=0 if is_hidden else 2,
        is_current=is_hidden,
    )
    sections = [
        *_build_ranking_sections(
            tree_snapshot, refinement_round, tree_snapshot.unstable_rank, width, theme
        ),
        errors_section,
    ]
    if is_hidden:
        return sections
    sections += [
        build_variable_scores_section(tree_snapshot, split, theme),
        _build_split_bar_section(tree_snapshot, split.node, theme)._replace(
            drop_order=0 if tree_snapshot.phase == FramePhase.APPLIED else 3
        ),
    ]
    if refinement_round.candidate_evaluation:
        penalty_text = (
            f"A leaf must save {format_compact(refinement_round.candidate_evaluation.price)}."
        )
        saved_steps = format_step_count(split.score)
        saving_text = f"With those below it, it saves {saved_steps} an episode. {penalty_text}"
        if split.score < refinement_round.candidate_evaluation.price:
            saving_text = (
                "It does not pay by the TD errors, but its tree as a whole was judged better."
            )
        sections.append(build_text_section(saving_text, width, theme.muted, 4))
    return sections


def build_variable_scores_section(
    tree_snapshot: TreeSnapshot, split: Split, theme: Theme
) -> Section:
    """Build a bar chart of each variable's score, with the split variable first."""
    scores, variables = split.variable_scores, tree_snapshot.tree.variables
    order = np.lexsort((-np.nan_to_num(scores, nan=-1), np.arange(len(scores)) != split.variable))
    bars = [
        (
            variables[variable].name,
            scores[variable],
            "no cut" if np.isnan(scores[variable]) else f"{scores[variable]:.0%}",
        )
        for variable in order
    ]
    titles = ["Variance explained, over all actions", "Explained, over all actions"]
    if tree_snapshot.round and not tree_snapshot.round.unstable_leaves:
        titles = ["Loss that each variable's best cut removes", "Loss removed, by variable"]
    render_chart = partial(split_charts.render_bars, bars=bars, selected_index=0, theme=theme)
    return Section(
        titles,
        render_chart,
        min_height=min(len(bars), 2),
        max_height=len(bars),
        drop_order=1,
        is_current=tree_snapshot.phase == FramePhase.EVIDENCE,
    )


def _build_split_bar_section(tree_snapshot: TreeSnapshot, node: int, theme: Theme) -> Section:
    """Build a section with the split of `node` that the current edit applies or removes."""
    tree = tree_snapshot.expanded_tree
    name = tree.variables[tree.nodes["variable"][node]].name
    suffix = ", undone" * isinstance(tree_snapshot.edit, Merge)
    render_chart = partial(
        split_charts.render_split_bar,
        tree=tree,
        node=node,
        node_colors=tree_snapshot.colors,
        theme=theme,
    )
    return Section(
        [f"The cut on {name}{suffix}", f"{name}{suffix}"],
        render_chart,
        min_height=2,
        max_height=2,
        drop_order=2,
        is_current=tree_snapshot.phase == FramePhase.APPLIED,
    )


def _build_merge_sections(
    tree_snapshot: TreeSnapshot,
    refinement_round: RefinementRound,
    merge: Merge,
    width: int,
    theme: Theme,
) -> list[Section]:
    """Build the evidence for a merge: the steps that its leaves save, against their penalty."""
    leaf_penalty = compute_leaf_penalty(refinement_round, merge)
    max_value = max(merge.score, leaf_penalty, 1e-9)
    bars = [
        ("saved", merge.score / max_value, format_compact(merge.score)),
        ("price", leaf_penalty / max_value, format_compact(leaf_penalty)),
    ]
    titles = [f"Steps an episode, for {merge.leaf_count:,} leaves", "Steps an episode"]
    render_chart = partial(
        split_charts.render_bars,
        bars=bars,
        selected_index=int(leaf_penalty >= merge.score),
        theme=theme,
    )
    action = tree_snapshot.run.world_spec.actions[merge.action]
    reason = f"“{action}” serves them all."
    if merge.is_split_again:
        reason = "They make way for a better cut."
    elif merge.score > leaf_penalty:
        reason = "They paid, but the new tree as a whole was judged better."
    return [
        Section(
            titles,
            render_chart,
            min_height=2,
            max_height=2,
            drop_order=0,
            is_current=tree_snapshot.phase == FramePhase.EVIDENCE,
        ),
        build_text_section(reason, width, theme.foreground, 1),
        _build_split_bar_section(tree_snapshot, merge.node, theme),
    ]
