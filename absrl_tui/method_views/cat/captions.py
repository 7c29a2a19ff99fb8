"""Captions of a CAT+RL run. Played in order, they introduce the method to a new user."""

import numpy as np

from absrl.cat.events import FinalTreeEvent, FringeEvent, RefinementEvent
from absrl.cat.history import Merge, RefinementRound, Split
from absrl.methods import format_method_label
from absrl_tui.method_views.cat.formatting import (
    format_condition,
    format_leaf_count,
    format_step_count,
    get_parent_split_variable,
)
from absrl_tui.method_views.cat.refinement_frames import FramePhase, RefinementFrame
from absrl_tui.method_views.cat.tree_snapshot import (
    TreeSnapshot,
    compute_leaf_penalty,
    get_tree_snapshot,
    has_tree,
    is_split_only,
)
from absrl_tui.method_views.tabular.view import format_closing_caption
from absrl_tui.playback.run_snapshot import RunSnapshot
from absrl_tui.rendering.text import format_compact, pluralize, select_fitting_text

MAX_CONDITIONS_LENGTH = 28

# Fits one row of 80 columns. A second row would shift the panels between key presses.
MAX_LINE_WIDTH = 78
MIN_INFORMATIVE_SCORE = 0.02
# Captions between the rounds of a split-only run, by round number.
SPLIT_ONLY_CAPTIONS = (
    "The agent sees only which box it is in, and repeats a move until that changes.",
    "Learning goes on. A new box starts with the values of the one it was cut from.",
    "An arrow is a box's best action. Where one arrow cannot serve, errors scatter.",
    "Learn, doubt, blame, split: detail gathers where the surprises are.",
)


def format_caption(snapshot: RunSnapshot) -> str:
    """Format the caption for the playhead's position."""
    if not has_tree(snapshot):
        return format_closing_caption(snapshot)
    tree_snapshot = get_tree_snapshot(snapshot)
    state_count = snapshot.world_spec.state_count
    corruption_error = tree_snapshot.history.corruption_error
    if corruption_error and tree_snapshot.round_count < snapshot.count_events(RefinementEvent):
        return f"{corruption_error} The tree is shown as it stood before."
    if tree_snapshot.round and tree_snapshot.frame:
        return _format_round(tree_snapshot, tree_snapshot.round, tree_snapshot.frame)
    if snapshot.get_frame_index(FinalTreeEvent) >= 0:
        return _format_final_tree(snapshot, tree_snapshot)
    if snapshot.is_replaying_final_steps and not snapshot.is_at_last_position:
        return "The last steps again, slowly: the learned policy at work."
    if snapshot.stage == "done":
        return format_closing_caption(snapshot)
    if snapshot.step == 0 and not tree_snapshot.round_count:
        states_text = f"all {state_count:,} states" if state_count else "every state"
        header = snapshot.reader.header
        label = format_method_label(header.method, header.preset)
        return f"{label} starts with {states_text} in one box: a single abstract state."
    if (step := snapshot.solved_step) is not None:
        leaves_text = format_leaf_count(tree_snapshot.history.get_tree_at(step).leaf_count)
        activity = _describe_activity_after_solving(snapshot)
        solved = f"Solved at step {step:,}"
        return select_fitting_text(
            MAX_LINE_WIDTH, f"{solved}, with {leaves_text}. {activity}", f"{solved}. {activity}"
        )
    return _format_learning(snapshot, tree_snapshot)


def _format_learning(snapshot: RunSnapshot, tree_snapshot: TreeSnapshot) -> str:
    """Format the caption between refinement rounds, before the world is solved."""
    phases = snapshot.reader.episodes["phase"][snapshot.episode - 1 : snapshot.episode]
    if is_split_only(snapshot):
        if "evaluate" in phases:
            return "Evaluation: the policy is held still while its TD errors are logged."
        return SPLIT_ONLY_CAPTIONS[min(tree_snapshot.round_number, len(SPLIT_ONLY_CAPTIONS) - 1)]
    if not tree_snapshot.round_number and not tree_snapshot.round_count:
        return "It explores, and remembers its steps. No tree is grown until it has values."
    if not snapshot.reader.header.settings.get("refine", True):
        return "The tree is frozen: only its leaves' actions are learned."
    if irrelevant_text := _describe_irrelevant_variables(snapshot):
        return select_fitting_text(
            MAX_LINE_WIDTH, f"It explores and tries new trees. {irrelevant_text}", irrelevant_text
        )
    return "It explores, improves its values, and tries out new trees."


def _describe_irrelevant_variables(snapshot: RunSnapshot) -> str:
    """Name the variables that the latest fringe marks irrelevant, or return "" for none."""
    fringe = snapshot.read_latest_event(FringeEvent)
    irrelevant_variables = [] if fringe is None else np.flatnonzero(~fringe.relevant).tolist()
    names = [snapshot.world_spec.variables[variable].name for variable in irrelevant_variables]
    return f"It has seen no sign that {_join_alternatives(names)} matters." if names else ""


def _join_alternatives(names: list[str]) -> str:
    """Join up to two variable names with "or", or give the number of a longer list."""
    return " or ".join(names) if len(names) <= 2 else f"any of {len(names)} variables"


def _describe_activity_after_solving(snapshot: RunSnapshot) -> str:
    return (
        "Learning goes on."
        if is_split_only(snapshot)
        else _describe_irrelevant_variables(snapshot) or "It seeks a better tree."
    )


def _format_final_tree(snapshot: RunSnapshot, tree_snapshot: TreeSnapshot) -> str:
    """Format the caption of the final tree. Its second frame names an ignored integer variable."""
    unsplit_names = tree_snapshot.find_unsplit_variables()
    ignored_variables = [
        variable
        for variable in tree_snapshot.tree.variables
        if variable.name in unsplit_names and variable.integer
    ][-1:]
    if snapshot.get_frame_index(FinalTreeEvent) and ignored_variables:
        name = ignored_variables[0].name
        value_count = f"{ignored_variables[0].high - ignored_variables[0].low + 1:,.0f}"
        comparison = f"A flat learner must learn all {value_count} of its values."
        return select_fitting_text(
            MAX_LINE_WIDTH, f"The tree ignores {name}. {comparison}", f"The tree ignores {name}."
        )
    rules = pluralize(tree_snapshot.tree.leaf_count, "rule")
    return f"The final tree is the whole policy: {rules}, each a box with one action."


def _format_round(
    tree_snapshot: TreeSnapshot, refinement_round: RefinementRound, frame: RefinementFrame
) -> str:
    """Format the caption for one frame of a refinement round."""
    leaves_text = format_leaf_count(tree_snapshot.tree.leaf_count)
    header = tree_snapshot.run.reader.header
    if refinement_round.is_initial and (header.abstraction or header.started_from):
        origin = "that it was given" if header.abstraction else "of the run before"
        return f"It begins with the tree {origin}: {leaves_text}."
    if refinement_round.is_initial:
        unsplit_names = tree_snapshot.find_unsplit_variables()
        names = [
            variable.name
            for variable in tree_snapshot.tree.variables
            if variable.name not in unsplit_names
        ]
        name_list = " and ".join(names) if len(names) <= 2 else f"{len(names)} variables"
        return f"Before any step, it is cut on {name_list}: {leaves_text}."
    if isinstance(tree_snapshot.edit, Split):
        return _format_split(tree_snapshot, refinement_round, tree_snapshot.edit, frame)
    if isinstance(tree_snapshot.edit, Merge):
        return _format_merge(tree_snapshot, refinement_round, tree_snapshot.edit, frame)
    round_number = tree_snapshot.round_number
    edit_count = len(refinement_round.edit_indices)
    if refinement_round.unstable_leaves:
        if round_number == 1:
            return "A box is unstable if its TD errors, the agent's surprises, are scattered."
        return (
            f"Round {round_number} ranks {leaves_text}, and splits the {edit_count:,} "
            "most unstable."
        )
    if (
        (evaluation := refinement_round.candidate_evaluation) is None
        or evaluation.loss_before is None
        or tree_snapshot.tree.leaf_count == 1
    ):
        return "It has learned values. Now a tree is grown to fit them, one cut at a time."
    new_tree = tree_snapshot.history.tree.as_of(refinement_round.edit_indices.stop)
    new_leaves_text = format_leaf_count(new_tree.leaf_count)
    is_smaller = new_tree.leaf_count < tree_snapshot.tree.leaf_count
    if is_smaller and format_compact(evaluation.loss) == format_compact(evaluation.loss_before):
        return f"A new tree does as well as the old one, with only {new_leaves_text}."
    old_loss = format_compact(evaluation.loss_before)
    losses = f"{format_step_count(evaluation.loss)} an episode; the old one, {old_loss}"
    return select_fitting_text(
        MAX_LINE_WIDTH,
        f"A new tree passed its trial. Its {new_leaves_text} lose {losses}.",
        f"A new tree of {new_leaves_text} loses {losses}.",
    )


def _format_split(
    tree_snapshot: TreeSnapshot,
    refinement_round: RefinementRound,
    split: Split,
    frame: RefinementFrame,
) -> str:
    """Format the caption for one frame of a split.

    The first splits are explained in more detail.
    """
    tree, lesson_number = tree_snapshot.expanded_tree, frame.lesson_number
    name = tree.variables[split.variable].name
    action = tree_snapshot.run.world_spec.actions[split.action]
    score_text = f"{split.variable_scores[split.variable]:.0%}"
    effect = (
        f"explains {score_text} of the errors"
        if refinement_round.unstable_leaves
        else f"removes {score_text} of the loss"
    )
    conditions = [format_condition(tree, child) for child in split.children]
    parts_text = " and ".join(conditions)
    if len(parts_text) > MAX_CONDITIONS_LENGTH:
        parts_text = f"{len(conditions)} parts along {name}"
    if (
        refinement_round.unstable_leaves
        and refinement_round.unstable_leaves[tree_snapshot.unstable_rank].node != split.node
    ):
        return f"An unstable box is halved on every variable, and so on {name} too."
    if frame.phase == FramePhase.TD_ERRORS:
        low, high = map(format_compact, split.bin_edges[[0, -1]])
        errors_text = f"In this box, “{action}” has TD errors from {low} to {high}."
        key_hint = "C: guess the cut."
        return select_fitting_text(
            MAX_LINE_WIDTH,
            f"{errors_text} Press {key_hint.replace(':', ' to')}",
            f"{errors_text} {key_hint}",
            errors_text,
        )
    if frame.phase == FramePhase.EVIDENCE:
        score_sentence = (
            f"{'A' if refinement_round.unstable_leaves else 'The best'} cut on {name} {effect}."
        )
        if not split.variable_scores[split.variable] >= MIN_INFORMATIVE_SCORE:
            return select_fitting_text(
                MAX_LINE_WIDTH,
                f"This cut is of little use by itself. {score_sentence}",
                score_sentence,
            )
        return select_fitting_text(
            MAX_LINE_WIDTH, f"One action cannot serve it all. {score_sentence}", score_sentence
        )
    if lesson_number == 1:
        split_sentence = f"So it is cut into {parts_text}."
        return select_fitting_text(
            MAX_LINE_WIDTH, f"{split_sentence} The boxes are a tree's leaves.", split_sentence
        )
    conditioning_nodes = [
        node
        for node in tree.get_path(split.node)[1:]
        if get_parent_split_variable(tree, node) != split.variable
    ]
    if lesson_number and conditioning_nodes:
        condition = format_condition(tree, conditioning_nodes[-1])
        return select_fitting_text(
            MAX_LINE_WIDTH,
            f"This cut on {name} holds only for {condition}: the abstraction is conditional.",
            f"This cut on {name} is conditional: it holds only for {condition}.",
            f"This cut is conditional: only for {condition}.",
        )
    if lesson_number == 2 and tree.get_parent(split.node) is not None:
        return f"Only that box is cut, into {parts_text}. The rest stays coarse."
    position = _format_edit_position(tree_snapshot, refinement_round, frame)
    return f"{position}: a split into {parts_text}."


def _format_edit_position(
    tree_snapshot: TreeSnapshot, refinement_round: RefinementRound, frame: RefinementFrame
) -> str:
    """Format the round number, and the position of the frame's edit within the round."""
    edit_count = len(refinement_round.edit_indices)
    return f"Round {tree_snapshot.round_number}, change {frame.edit_index + 1} of {edit_count}"


def _format_merge(
    tree_snapshot: TreeSnapshot,
    refinement_round: RefinementRound,
    merge: Merge,
    frame: RefinementFrame,
) -> str:
    """Format the caption for one frame of a merge."""
    leaves_text = format_leaf_count(merge.leaf_count)
    if frame.phase == FramePhase.APPLIED:
        action = tree_snapshot.run.world_spec.actions[merge.action]
        outcome = "to be cut afresh" if merge.is_split_again else f"which takes “{action}”"
        if frame.lesson_number:
            return f"So {leaves_text} are merged into one, {outcome}."
        position = _format_edit_position(tree_snapshot, refinement_round, frame)
        return f"{position}: a merge of {leaves_text}, {outcome}."
    if merge.score < 0:
        loss_text = f"{leaves_text} lose {format_step_count(-merge.score)} more than one"
        return select_fitting_text(
            MAX_LINE_WIDTH,
            f"Where the agent now goes, these {loss_text} would.",
            f"Where it now goes, {loss_text}.",
        )
    saving_text = f"These {leaves_text} save {format_step_count(merge.score)} an episode"
    leaf_penalty = compute_leaf_penalty(refinement_round, merge)
    if merge.is_split_again or merge.score > leaf_penalty:
        return f"{saving_text}, but the new tree differs."
    return f"{saving_text}, against a price of {format_compact(leaf_penalty)}."


def format_closing_summary(snapshot: RunSnapshot) -> str:
    """Format the benefit of the abstraction: the leaf and state counts, and ignored variables."""
    if not has_tree(snapshot):
        return ""
    tree_snapshot = get_tree_snapshot(snapshot)
    state_count = snapshot.world_spec.state_count
    if state_count:
        states_text = f"{state_count:,} states"
    elif snapshot.reader.coordinates is not None:
        states_text = "every state"
    else:
        states_text = "a continuous space"
    leaf_count = tree_snapshot.tree.leaf_count
    unsplit_names = tree_snapshot.find_unsplit_variables()
    summary = (
        f"Its {format_leaf_count(leaf_count)} stand{'s' * (leaf_count == 1)} for {states_text}"
    )
    if not unsplit_names or leaf_count == 1:
        return f"{summary}."
    return f"{summary}, and none looks at {_join_alternatives(unsplit_names)}."
