"""The state of a CAT+RL run at the playhead: its tree, the current edit and the leaf values."""

import functools
from typing import override

import numpy as np
from numpy.typing import NDArray

from absrl.cat.events import LeavesEvent, RefinementEvent
from absrl.cat.history import History, LeafValues, Merge, RefinementRound, Split
from absrl.cat.tree import MERGE, Tree
from absrl_tui.method_views.cat.refinement_frames import (
    FramePhase,
    RefinementFrame,
    get_refinement_frames,
)
from absrl_tui.method_views.cat.styled_tree import (
    StyledTree,
    assign_node_colors,
    find_surviving_ancestor,
)
from absrl_tui.playback.run_snapshot import RunSnapshot
from absrl_tui.rendering.glyphs import encode_action_glyphs, encode_greedy_glyphs
from absrl_tui.view_state.state import ViewState


class TreeSnapshot(StyledTree):
    """The tree at one playhead. It depends only on the record, not on the playback history."""

    def __init__(self, snapshot: RunSnapshot, history: History) -> None:
        self._snapshot, self.history = snapshot, history
        self.round_count = min(snapshot.count_events(RefinementEvent), len(history.rounds))
        self.round: RefinementRound | None = (
            history.rounds[self.round_count - 1] if self.round_count else None
        )
        """The round being played, or else the latest one."""
        self.frame: RefinementFrame | None = None
        """The frame being played, or None between rounds."""
        self.edit: Split | Merge | None = None
        """The edit being played, or None between rounds and in the phase ROUND_START."""
        edit_count = self.round.edit_indices.stop if self.round else 0
        keyframe = snapshot.keyframe
        is_round_readable = self.round_count == snapshot.count_events(RefinementEvent)
        if (
            self.round
            and keyframe
            and is_round_readable
            and snapshot.get_frame_index(RefinementEvent) >= 0
        ):
            frames = get_refinement_frames(snapshot.reader, keyframe.event)
            self.frame = frames[keyframe.frame_index]
            edit_index = self.round.edit_indices.start + self.frame.edit_index
            edit_count = edit_index + (self.phase == FramePhase.APPLIED)
            self.edit = None if self.phase == FramePhase.ROUND_START else history.edit(edit_index)
        super().__init__(snapshot.run, history.tree.as_of(edit_count))

    @property
    def phase(self) -> FramePhase | None:
        """The phase of the frame being played, or None between rounds."""
        return None if self.frame is None else self.frame.phase

    @property
    def round_number(self) -> int:
        """The 1-based number of the latest round, not counting the initial splits at step 0."""
        return self.round_count and self.round_count - self.history.rounds[0].is_initial

    @functools.cached_property
    def expanded_tree(self) -> Tree:
        """The tree in which the current edit's node has children: after a split, before a merge."""
        assert self.edit is not None
        return self.history.tree.as_of(self.edit.edit_index + isinstance(self.edit, Split))

    @functools.cached_property
    def active_nodes(self) -> list[int]:
        """The nodes that the current edit affects, or at the start of a round, all of its edits."""
        if self.round is None or self.frame is None or self.round.is_initial:
            return []
        if self.edit is not None:
            subtree = [self.edit.node, *self.tree.get_descendants(self.edit.node)]
            return [node for node in subtree if self.tree.is_leaf(node)]
        edited_nodes = self._read_round_edits()["node"].tolist()
        return list(
            dict.fromkeys(
                find_surviving_ancestor(self.tree, node, self.history.tree) for node in edited_nodes
            )
        )

    def _read_round_edits(self) -> NDArray[np.void]:
        """Read the edit table of the latest round."""
        event = self._snapshot.read_latest_event(RefinementEvent)
        assert event is not None
        return event.splits

    @property
    def unstable_rank(self) -> int:
        """The 0-based rank of the unstable leaf that contains the current edit's node."""
        assert self.round is not None and self.edit is not None
        path = self.tree.get_path(self.edit.node)
        return next(
            (rank for rank, leaf in enumerate(self.round.unstable_leaves) if leaf.node in path), 0
        )

    def count_merges(self) -> int:
        """Count the merges in the latest round."""
        return int((self._read_round_edits()["variable"] == MERGE).sum())

    @functools.cached_property
    @override
    def colors(self) -> NDArray[np.intp]:
        colors_by_round = self.run.get_or_compute(
            "leaf colors", None, lambda: [np.zeros(1, np.intp)]
        )
        for refinement_round in self.history.rounds[len(colors_by_round) - 1 : self.round_count]:
            colors_by_round.append(
                assign_node_colors(
                    colors_by_round[-1], self.history.tree.as_of(refinement_round.edit_indices.stop)
                )
            )
        if self.frame is None:
            return colors_by_round[self.round_count]
        # During a round, the nodes of earlier rounds keep their previous colors.
        previous_colors = colors_by_round[self.round_count - 1]
        return np.concatenate(
            [previous_colors, colors_by_round[self.round_count][len(previous_colors) :]]
        )

    @functools.cached_property
    def values(self) -> LeafValues:
        """The latest recorded values of each node.

        During a round with a candidate evaluation, edited nodes have the candidate tree's values.
        """
        snapshot, refinement_round = self._snapshot, self.round
        event_header = snapshot.find_latest_header(LeavesEvent)
        if refinement_round and refinement_round.candidate_evaluation and self.frame:
            edit_indices = refinement_round.edit_indices
            old_tree = self.history.tree.as_of(edit_indices.start)
            new_tree = self.history.tree.as_of(edit_indices.stop)
            old_values = self.history.get_leaf_values_at(refinement_round.step - 1, self.tree)
            new_values = self.history.get_leaf_values_at(refinement_round.step, new_tree)
            applied_count = self.tree.edits - edit_indices.start
            is_new = np.arange(len(self.tree)) >= len(old_tree)
            is_new[self._read_round_edits()["node"][:applied_count]] = True
            for column, new_column in zip(old_values, new_values, strict=True):
                column[is_new] = new_column[: len(self.tree)][is_new]
            return old_values
        values = self.history.get_leaf_values_at(
            event_header.step if event_header else -1, self.tree
        )
        slices = snapshot.run.slices
        if (
            slices is not None
            and snapshot.world_spec.rules == "flags"
            and not (refinement_round and refinement_round.candidate_evaluation)
        ):
            # These rules mask moves into walls, so a leaf has no learned value for a move that is
            # blocked in all its states.
            for action, next_states in enumerate(slices.neighbors.T):
                valid_state_counts = np.bincount(
                    self.state_leaves, next_states >= 0, len(self.tree)
                )
                values.q[valid_state_counts == 0, action] = -np.inf
        return values

    @functools.cached_property
    def node_values(self) -> NDArray[np.float32]:
        """The maximum Q-value of each node, or NaN if it has none."""
        max_q = self.values.q.max(axis=1)
        return np.where(np.isfinite(max_q), max_q, np.nan)

    @functools.cached_property
    def _learned_actions(self) -> NDArray[np.intp]:
        """The action with the highest Q-value for each node, or -1 if all valid actions tie."""
        q = self.values.q
        is_tied = ((q == q.max(axis=1, keepdims=True)) | ~np.isfinite(q)).all(axis=1)
        return np.where(is_tied & (np.isfinite(q).sum(axis=1) != 1), -1, q.argmax(axis=1))

    @functools.cached_property
    def greedy_actions(self) -> NDArray[np.intp]:
        """The greedy action of each node, or -1 if no action is better than another."""
        actions = self._learned_actions.copy()
        if self.round and self.round.candidate_evaluation and self.frame:
            # A leaf that this round splits later has no values, but its edit records its best
            # action.
            edits = self._read_round_edits()[self._read_round_edits()["node"] < len(actions)]
            pending_edits = edits[actions[edits["node"]] < 0]
            actions[pending_edits["node"]] = pending_edits["action"]
        return actions

    @functools.cached_property
    @override
    def glyphs(self) -> NDArray[np.int32]:
        world_spec, has_values = self.run.world_spec, self._learned_actions >= 0
        greedy_glyphs = encode_greedy_glyphs(
            world_spec, np.where(has_values[:, None], self.values.q, 0)
        )
        return np.where(
            has_values, greedy_glyphs, encode_action_glyphs(world_spec, self.greedy_actions)
        )

    @functools.cached_property
    def dispersion(self) -> NDArray[np.float32]:
        """The TD error dispersion of each node, as the latest round measured it.

        That measurement is stored in the first LeavesEvent after the round, which can be ahead of
        the playhead.
        """
        reader, snapshot = self._snapshot.reader, self._snapshot
        round_headers = reader.get_event_headers(RefinementEvent)[
            max(self.round_count - 1, 0) : self.round_count + 1
        ]
        next_headers = reader.get_event_headers(LeavesEvent)[snapshot.count_events(LeavesEvent) :][
            :1
        ]
        latest_header = snapshot.find_latest_header(LeavesEvent)
        is_stale = self.round and latest_header and latest_header.index < round_headers[0].index
        is_superseded = (
            len(round_headers) > 1
            and next_headers
            and round_headers[1].index < next_headers[0].index
        )
        if (
            not (self.round and is_stale and next_headers)
            or is_superseded
            or self.round.candidate_evaluation
        ):
            return self.values.dispersion
        refined_tree = self.history.tree.as_of(self.round.edit_indices.stop)
        dispersions = self.history.get_leaf_values_at(next_headers[0].step, refined_tree).dispersion
        nodes = refined_tree.nodes[: len(self.tree)]
        return dispersions[np.where(nodes["children"], nodes["first_child"], np.arange(len(nodes)))]


def get_tree_snapshot(snapshot: RunSnapshot) -> TreeSnapshot:
    """Return the tree at the playhead of `snapshot`. The result is cached on the run."""
    run = snapshot.run
    history = run.get_or_compute("cat history", None, lambda: History(run.reader))
    history.read_new_rounds()
    version = (
        snapshot.count_events(RefinementEvent),
        snapshot.get_frame_index(RefinementEvent),
        snapshot.count_events(LeavesEvent),
        len(run.reader.events),
    )
    return run.get_or_compute("cat snapshot", version, lambda: TreeSnapshot(snapshot, history))


def compute_leaf_penalty(refinement_round: RefinementRound, merge: Merge) -> float:
    """Compute the penalty of the leaves that `merge` removes, in steps per episode."""
    penalty_per_leaf = (
        refinement_round.candidate_evaluation.price if refinement_round.candidate_evaluation else 0
    )
    return (merge.leaf_count - 1) * penalty_per_leaf


def has_tree(snapshot: RunSnapshot) -> bool:
    """Return whether the run is a CAT+RL run with a readable world specification."""
    return snapshot.reader.header.method == "cat" and snapshot.reader.view is not None


def is_split_only(snapshot: RunSnapshot) -> bool:
    """Return whether the run learns on its leaves and never merges (paper preset, format 1)."""
    return snapshot.reader.header.format == 1 or snapshot.reader.header.preset == "paper"


def find_cat_snapshot(view_state: ViewState) -> RunSnapshot | None:
    """Find the run whose tree the side panels show: the focused one, else the first with one."""
    return next(filter(has_tree, (view_state.focused_snapshot, *view_state.snapshots)), None)
