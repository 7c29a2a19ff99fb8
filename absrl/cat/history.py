"""The history of a CAT+RL run, read from its record: the tree, its edits and its leaf values."""

import bisect
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from absrl.cat.events import CandidateEvaluation, LeavesEvent, RefinementEvent
from absrl.cat.tree import MERGE, Tree
from absrl.record.reader import RunReader
from absrl.worlds.base import Variable


class UnstableLeaf(NamedTuple):
    """A leaf in the paper learner's ranking, scored by the dispersion of its TD errors."""

    node: int
    score: float
    sample_count: int


@dataclass(frozen=True)
class RefinementRound:
    """The splits and merges that transformed one tree into the next."""

    index: int
    step: int
    episode: int
    edit_indices: range
    """The indices of its splits and merges."""
    is_initial: bool
    """Whether it built the initial tree, before any step and so without TD errors."""
    success_rate: float
    """The success rate of the preceding episodes."""
    measure: str
    """A description of what the scores measure, for display."""
    unstable_leaves: tuple[UnstableLeaf, ...]
    """The top of the ranking, including some leaves that were not split. Paper preset only."""
    candidate_evaluation: CandidateEvaluation | None
    """The new tree's result in its evaluation episodes. None under the paper preset."""


@dataclass(frozen=True, eq=False)
class Split:
    """A split and the statistics that selected it. `tree.as_of(edit_index)` precedes it."""

    edit_index: int
    round_index: int
    node: int
    variable: int
    thresholds: tuple[float, ...]
    children: range
    score: float
    """In a round with a candidate evaluation, the steps per episode that the subtree saves."""
    action: int
    """The action whose TD errors are described below, or -1 in the initial round."""
    variable_scores: NDArray[np.float32]
    """The fraction of TD-error variance that each variable explains; NaN if it has no split."""
    histogram: NDArray[np.int32]
    """Counts of the action's TD errors, shape (child_count, bin_count)."""
    bin_edges: NDArray[np.float64]


@dataclass(frozen=True)
class Merge:
    """A merge of a subtree into one leaf. `tree.as_of(edit_index)` precedes it."""

    edit_index: int
    round_index: int
    node: int
    leaf_count: int
    """The number of leaves that were merged."""
    score: float
    """The steps per episode that they saved, against `leaf_count - 1` times the leaf penalty."""
    action: int
    """The best single action for the whole node."""
    is_split_again: bool
    """Whether the next edit splits the same node differently."""


class LeafValues(NamedTuple):
    """Leaf statistics from a snapshot, indexed by node.

    A node created after the snapshot has its ancestor's values. An inner node has NaN.
    """

    q: NDArray[np.float32]
    dispersion: NDArray[np.float32]
    """The standard deviation of the TD errors."""
    visits: NDArray[np.float32]


class History:
    """The refinement rounds of a finished or live run, whose record must contain its world.

    To follow a live run, call `read_new_rounds` after each `record.poll_files`.

    Attributes:
        tree: The tree after all rounds read so far.
        corruption_error: A message if a round is corrupt. The preceding rounds remain available.
    """

    def __init__(self, record: RunReader) -> None:
        if record.view is None:
            raise ValueError("record.view is None: the run has not stored its world yet")
        self.tree = Tree(record.view.variables)
        self.rounds: list[RefinementRound] = []
        self.corruption_error: str | None = None
        self._record = record
        self._action_count = len(record.view.actions)
        self._edit_tables: list[NDArray[np.void]] = []
        self.read_new_rounds()

    @property
    def variables(self) -> tuple[Variable, ...]:
        return self.tree.variables

    def read_new_rounds(self) -> bool:
        """Read the rounds appended since the last call, and return whether there were any."""
        previous_round_count = len(self.rounds)
        for header in self._record.get_event_headers(RefinementEvent)[previous_round_count:]:
            if self.corruption_error is not None:
                break
            event = self._record.read_event(RefinementEvent, header)
            if event is None or not self._try_append_round(header.step, event):
                self.corruption_error = f"Refinement round {len(self.rounds)} cannot be read."
        return len(self.rounds) > previous_round_count

    def count_edits_at(self, step: int) -> int:
        """Count the edits made up to and including environment step `step`."""
        round_count = bisect.bisect(self.rounds, step, key=lambda round_: round_.step)
        return self.rounds[round_count - 1].edit_indices.stop if round_count else 0

    def get_tree_at(self, step: int) -> Tree:
        """Return the read-only tree that was in use after environment step `step`."""
        return self.tree.as_of(self.count_edits_at(step))

    def find_round(self, edit_index: int) -> RefinementRound:
        """Find the round that contains an edit."""
        index = bisect.bisect(self.rounds, edit_index, key=lambda round_: round_.edit_indices.stop)
        return self.rounds[index]

    def edit(self, edit_index: int) -> Split | Merge:
        """Return the split or merge with index `edit_index`."""
        round_ = self.find_round(edit_index)
        offset = edit_index - round_.edit_indices.start
        row, *next_rows = self._edit_tables[round_.index][offset : offset + 2]
        if row["variable"] != MERGE:
            return self.get_split(edit_index)
        node = int(row["node"])
        previous_tree = self.tree.as_of(edit_index)
        return Merge(
            edit_index=edit_index,
            round_index=round_.index,
            node=node,
            leaf_count=sum(map(previous_tree.is_leaf, previous_tree.get_descendants(node))),
            score=float(row["score"]),
            action=int(row["action"]),
            is_split_again=any(next_row["node"] == node for next_row in next_rows),
        )

    def get_split(self, edit_index: int) -> Split:
        """Return the edit with index `edit_index`, which must be a split."""
        round_ = self.find_round(edit_index)
        row = self._edit_tables[round_.index][edit_index - round_.edit_indices.start]
        children = self.tree.as_of(edit_index + 1).get_children(row["node"])
        min_td_error, max_td_error = row["td_range"].tolist()
        return Split(
            edit_index=edit_index,
            round_index=round_.index,
            node=int(row["node"]),
            variable=int(row["variable"]),
            thresholds=tuple(row["cuts"][: len(children) - 1].tolist()),
            children=children,
            score=float(row["score"]),
            action=int(row["action"]),
            variable_scores=row["variable_scores"],
            histogram=row["histogram"][: len(children)],
            bin_edges=np.linspace(min_td_error, max_td_error, row["histogram"].shape[1] + 1),
        )

    def get_leaf_values_at(self, step: int, tree: Tree | None = None) -> LeafValues:
        """Map the latest snapshot up to `step` onto `tree`, by default the tree at that step."""
        tree = tree or self.get_tree_at(step)
        # The columns are the action values, then dispersion and visits.
        table = np.full((len(self.tree), self._action_count + 2), np.nan, np.float32)
        snapshot = self._record.read_latest_event(LeavesEvent, step)
        if snapshot and len(snapshot.node) and snapshot.node.max() < len(table):
            table[snapshot.node] = np.column_stack(
                [snapshot.q, snapshot.dispersion, snapshot.visits]
            )
            # Parents precede their children, so one pass propagates values to all newer nodes.
            for node in range(snapshot.node.max() + 1, len(tree)):
                table[node] = table[tree.nodes["parent"][node]]
        table = table[: len(tree)]
        return LeafValues(table[:, :-2], table[:, -2], table[:, -1])

    def _try_append_round(self, step: int, event: RefinementEvent) -> bool:
        """Apply the event's edits and append its round. Return False if an edit is invalid."""
        first_edit_index = self.tree.edits
        try:
            self.tree.apply_edits(event.splits)
        except ValueError:
            return False
        self._edit_tables.append(event.splits)
        self.rounds.append(
            RefinementRound(
                index=len(self.rounds),
                step=step,
                episode=event.episode,
                edit_indices=range(first_edit_index, self.tree.edits),
                is_initial=event.initial,
                success_rate=event.success,
                measure=event.measure,
                unstable_leaves=tuple(UnstableLeaf(*row) for row in event.unstable.tolist()),
                candidate_evaluation=event.trial,
            )
        )
        return True
