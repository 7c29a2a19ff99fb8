"""The base class of CAT+RL+'s learners, which maintains the tree and records its edits."""

from collections.abc import Iterator
from typing import override

import numpy as np
from numpy.typing import NDArray

from absrl.abstractions.policy import LEAF, TreePolicy
from absrl.cat import tree_fitting
from absrl.cat.events import (
    HISTOGRAM_BIN_COUNT,
    NO_ACTION,
    UNSTABLE_LEAF_DTYPE,
    CandidateEvaluation,
    FinalTreeEvent,
    LeavesEvent,
    RefinementEvent,
    make_edit_table,
)
from absrl.cat.replay_buffer import create_replay_buffer
from absrl.cat.settings import CatSettings
from absrl.cat.tree import MERGE, ROOT, Tree
from absrl.cat.tree_file import parse_tree
from absrl.cat.tree_fitting import NUMERIC_EPSILON, TrainingSet
from absrl.core.learner import Learner
from absrl.core.session import Session
from absrl.record.schema import Arrays, Event

SCORE_DESCRIPTION = "steps an episode saved"
SUCCESS_WINDOW_EPISODES = 20
# Histograms end at this loss quantile, since a few outliers would put all the rest in one bin.
HISTOGRAM_QUANTILE = 0.98


class TreeLearner(Learner):
    """A learner that repeatedly fits a candidate tree, evaluates it, and may accept it.

    Attributes:
        current_tree: The greedy policy, which is the last accepted candidate.
        tree: The same partition with its edit log. Its node indices differ from `current_tree`'s.
        checkpoint_arrays: The arrays of the run that this one continues, if any.
        is_integer: Whether each variable takes only integer values.
    """

    def __init__(self, session: Session, settings: CatSettings) -> None:
        task, action_count = session.task, len(session.task.actions)
        self.session = session
        self.settings = settings
        self.checkpoint_arrays = session.inherited.arrays if session.inherited else {}
        self.replay_buffer = create_replay_buffer(task, settings.memory, self.checkpoint_arrays)
        self.is_integer = np.array([variable.integer for variable in task.variables])
        self.tree = Tree(task.variables)
        self.current_tree = tree_fitting.make_single_leaf_tree(action_count)
        self._leaves_event = self._make_leaves_event(np.zeros(1, np.int32), None)
        self._node_q = np.zeros((1, action_count))
        if session.abstraction is not None:
            user_tree = parse_tree(session.abstraction, task.variables)
            self.accept_candidate(user_tree.as_policy(np.zeros((len(user_tree), action_count))))
        elif set(TreePolicy._fields) <= set(self.checkpoint_arrays):
            self.accept_candidate(
                TreePolicy._make(self.checkpoint_arrays[name] for name in TreePolicy._fields)
            )

    def learn(self) -> None:
        """Train until the policy stops improving or the session is finished."""
        raise NotImplementedError

    def build_training_set(self) -> TrainingSet | None:
        """Update the value estimates and convert them to a training set for `propose_candidate`.

        Returns None while the replay buffer holds nothing to learn from.
        """
        raise NotImplementedError

    @property
    @override
    def abstract_state_count(self) -> int:
        return tree_fitting.count_leaves(self.current_tree)

    @override
    def policy(self) -> TreePolicy:
        return self.current_tree

    @override
    def knowledge(self) -> Arrays:
        return self.replay_buffer.as_arrays() | self.current_tree._asdict()

    @override
    def snapshot(self) -> Iterator[Event]:
        yield self._leaves_event

    def propose_candidate(
        self,
        training_set: TrainingSet,
        previous_tree: TreePolicy | None,
        rng: np.random.Generator | None,
    ) -> TreePolicy:
        """Fit a tree with `fit_tree`. If `settings.refine` is off, only refit the leaf actions."""
        if not self.settings.refine:
            return tree_fitting.fit_leaf_actions(self.current_tree, training_set)
        return tree_fitting.fit_tree(
            training_set, self.is_integer, previous_tree, rng, self.settings.max_leaves
        )

    def accept_candidate(
        self,
        candidate: TreePolicy,
        training_set: TrainingSet | None = None,
        evaluation: CandidateEvaluation | None = None,
    ) -> None:
        """Make `candidate` the current tree, and record the edits that lead to it.

        `training_set` is what the candidate was fitted to, or None for the initial tree.
        """
        session = self.session
        edits, node_indices = self._edit_tree_to_match(
            candidate, training_set if session.is_recording else None
        )
        self.current_tree = candidate
        self._node_q = np.zeros((len(self.tree), candidate.q.shape[1]))
        self._node_q[node_indices] = candidate.q
        self._leaves_event = self._make_leaves_event(node_indices, training_set)
        if edits:
            successes = session.episodes["success"][session.episodes["phase"] != "explore"]
            successes = successes[-SUCCESS_WINDOW_EPISODES:]
            event = RefinementEvent(
                initial=training_set is None,
                episode=len(session.episodes),
                success=float(successes.mean()) if len(successes) else 0.0,
                measure=SCORE_DESCRIPTION,
                splits=np.concatenate(edits),
                unstable=np.zeros(0, UNSTABLE_LEAF_DTYPE),
                trial=evaluation,
            )
            session.record(event)
        session.record(self._leaves_event)

    def record_final_tree(self) -> None:
        self.session.record(FinalTreeEvent(splits=self.tree.get_edit_table(), q=self._node_q))

    def _edit_tree_to_match(
        self, candidate: TreePolicy, training_set: TrainingSet | None
    ) -> tuple[list[NDArray[np.void]], NDArray[np.int32]]:
        """Merge and split the nodes of `self.tree`, top down, until it matches `candidate`.

        Returns:
            A one-row edit table for each edit, with statistics if `training_set` is given, and
            the index in `self.tree` of each node of `candidate`.
        """
        tree = self.tree
        edits = []
        node_indices = np.zeros(len(candidate.q), np.int32)
        queue = [(ROOT, ROOT)]
        for node, candidate_node in queue:
            node_indices[candidate_node] = node
            variable = int(candidate.variable[candidate_node])
            threshold = float(candidate.cut[candidate_node])
            children = tree.get_children(node)
            if children and not (
                tree.nodes["variable"][node] == variable
                and tree.high[children[0], variable] == threshold
            ):
                edits.append(self._make_edit(node, MERGE, np.nan, self.current_tree, training_set))
                tree.merge_subtree(node)
            if variable != LEAF:
                if tree.is_leaf(node):
                    edits.append(
                        self._make_edit(node, variable, threshold, candidate, training_set)
                    )
                    tree.split_leaf(node, variable, [threshold])
                candidate_children = (
                    candidate.below[candidate_node],
                    candidate.above[candidate_node],
                )
                queue += zip(tree.get_children(node), candidate_children, strict=True)
        return edits, node_indices

    def _make_edit(
        self,
        node: int,
        variable: int,
        threshold: float,
        policy: TreePolicy,
        training_set: TrainingSet | None,
    ) -> NDArray[np.void]:
        """Create a one-row edit table, with statistics of `policy` if `training_set` is given."""
        edit = make_edit_table(1, len(self.tree.variables))
        edit["node"], edit["variable"], edit["cuts"] = node, variable, threshold
        edit["action"], edit["variable_scores"] = NO_ACTION, np.nan
        if training_set is not None:
            self._fill_edit_statistics(edit[0], policy, training_set)
        return edit

    def _fill_edit_statistics(
        self, edit: np.void, policy: TreePolicy, training_set: TrainingSet
    ) -> None:
        """Score `edit` by the loss that `policy` saves in its node over the best single action.

        For a split, also fill in the variable scores and the histogram of TD errors.
        """
        low, high = self.tree.low[edit["node"]], self.tree.high[edit["node"]]
        is_inside = (low <= training_set.features) & (training_set.features < high)
        rows = np.flatnonzero(is_inside.all(axis=1))
        if len(rows) == 0:
            return
        features = training_set.features[rows]
        loss, visits = training_set.loss[rows], training_set.visits[rows]
        edit["action"] = best_action = (visits @ loss).argmin()
        action_loss = loss[:, best_action]
        policy_loss = loss[np.arange(len(rows)), tree_fitting.predict_actions(policy, features)]
        edit["score"] = visits @ (action_loss - policy_loss)
        if edit["variable"] == MERGE:
            return

        for variable in np.flatnonzero(training_set.is_relevant).tolist():
            _, gains = tree_fitting.score_thresholds(
                training_set, rows, variable, self.is_integer[variable]
            )
            edit["variable_scores"][variable] = max(gains.max(), 0) if len(gains) else np.nan

        min_td_error = -(np.quantile(action_loss, HISTOGRAM_QUANTILE) or action_loss.max() or 1)
        edit["td_range"] = min_td_error, 0
        children = (features[:, edit["variable"]] >= edit["cuts"][0]).astype(int)
        bins = ((1 + action_loss / min_td_error) * HISTOGRAM_BIN_COUNT).astype(int)
        np.add.at(edit["histogram"], (children, bins.clip(0, HISTOGRAM_BIN_COUNT - 1)), 1)

    def _make_leaves_event(
        self, node_indices: NDArray[np.int32], training_set: TrainingSet | None
    ) -> LeavesEvent:
        """Summarize each leaf's action values, TD-error dispersion and visits per episode.

        `node_indices` is the index in `self.tree` of each node of `self.current_tree`.
        """
        policy, node_count = self.current_tree, len(self.current_tree.q)
        # Each sum is by node, and weighted by visits.
        visits, value_sums, squared_loss_sums, loss_sums = np.zeros((4, node_count))
        value_per_loss = 1.0
        if training_set is not None:
            sample_leaves = tree_fitting.find_leaves(policy, training_set.features)
            actions = policy.q.argmax(axis=1)[sample_leaves]
            loss = training_set.loss[np.arange(len(actions)), actions]
            visits, value_sums, squared_loss_sums, loss_sums = (
                np.bincount(sample_leaves, training_set.visits * column, node_count).astype(float)
                for column in (1, training_set.q.max(axis=1), loss**2, loss)
            )
            value_range = np.ptp(training_set.q, axis=1) @ training_set.visits
            loss_range = float(training_set.loss.max(axis=1) @ training_set.visits)
            value_per_loss = float(value_range / max(loss_range, NUMERIC_EPSILON))

        # Add the policy's advantages to each leaf's value, so that the displayed greedy action
        # is the one that the policy takes.
        advantages = (policy.q - policy.q.max(axis=1, keepdims=True)) * value_per_loss
        weights = np.maximum(visits, NUMERIC_EPSILON)
        q = (value_sums[:, None] + advantages) / np.where(visits > 0, weights, 1)[:, None]
        dispersion = np.sqrt(
            np.maximum(squared_loss_sums / weights - (loss_sums / weights) ** 2, 0)
        )
        leaves = np.flatnonzero(policy.variable == LEAF)
        return LeavesEvent(
            epsilon=0.0,
            exploring=False,
            node=node_indices[leaves],
            q=q[leaves].astype(np.float32),
            dispersion=dispersion[leaves].astype(np.float32),
            visits=visits[leaves].astype(np.float32),
        )
