"""The main loop of Algorithm 2: learn, and while the success rate is low, evaluate and refine."""

from collections.abc import Iterator
from dataclasses import replace
from typing import override

import numpy as np
from numpy.typing import NDArray

from absrl.abstractions.policy import TreePolicy
from absrl.cat.events import UNSTABLE_LEAF_DTYPE, FinalTreeEvent, LeavesEvent, RefinementEvent
from absrl.cat.paper import refinement, split_statistics
from absrl.cat.paper.hyperparameters import DEFAULT_HYPERPARAMETERS, PaperHyperparameters
from absrl.cat.paper.q_learning import PROGRESS_DTYPE, SAMPLE_DTYPE, AgentState, run_q_learning
from absrl.cat.paper.refinement import TdErrorLog
from absrl.cat.paper.settings import PaperSettings
from absrl.cat.tree import ROOT, Tree
from absrl.cat.tree_file import format_tree, parse_tree
from absrl.core.learner import Learner
from absrl.core.session import Session
from absrl.core.stopping import has_converged
from absrl.record.schema import Arrays, Event

RECORDED_UNSPLIT_LEAF_COUNT = 8  # A recorded ranking continues this far past the split leaves.


def run_paper(session: Session, settings: PaperSettings) -> Learner:
    """Run Algorithm 2 until the session is finished, and return the learner."""
    with session.stage("learn"):
        learner = PaperLearner(session, settings)
        while not session.is_finished:
            success_rate = learner.run_learning_phase()
            if learner.needs_refinement(success_rate):
                log = learner.run_evaluation_phase()
                if not session.is_finished:
                    learner.refine_tree(log, success_rate)
        session.record(FinalTreeEvent(splits=learner.tree.get_edit_table(), q=learner.agent.tree.q))
    return learner


class PaperLearner(Learner):
    """CAT+RL as published. `tree` and `agent.tree` have the same node indices."""

    def __init__(
        self,
        session: Session,
        settings: PaperSettings,
        hyperparameters: PaperHyperparameters = DEFAULT_HYPERPARAMETERS,
    ) -> None:
        self.session = session
        self.settings = settings
        self.hyperparameters = hyperparameters
        variable_count, action_count = len(session.task.variables), len(session.task.actions)
        checkpoint_arrays = session.inherited.arrays if session.inherited else {}
        self.tree, q = self._load_initial_tree(checkpoint_arrays)

        ground_row_count = 0
        if settings.new_leaves == "ground" and (state_count := session.listing().view.state_count):
            ground_row_count = session.visited_state_count + state_count
        self.agent = AgentState(
            tree=self.tree.as_policy(q),
            ground_q=np.zeros((ground_row_count, action_count)),
            update_counts=np.zeros(len(self.tree), np.int64),
            progress=np.zeros(1, PROGRESS_DTYPE),
            features=np.zeros(variable_count),
            start_features=np.zeros(variable_count),
            samples=np.zeros(hyperparameters.max_td_error_count, SAMPLE_DTYPE),
            sample_features=np.zeros((hyperparameters.max_td_error_count, variable_count)),
            gamma=float(settings.gamma),
            alpha=float(settings.alpha),
            min_epsilon=float(settings.epsilon),
            epsilon_decay=float(settings.epsilon_decay),
        )
        self.agent.progress["epsilon"] = checkpoint_arrays.get(
            "epsilon", hyperparameters.initial_epsilon
        )
        if ground_row_count and "ground_q" in checkpoint_arrays:
            stored_ground_q = checkpoint_arrays["ground_q"]
            self.agent.ground_q[: len(stored_ground_q)] = stored_ground_q

        self._best_success_rate = 0.0
        self._td_error_std = np.zeros(len(self.tree), np.float32)
        if self.tree.edits:
            splits = split_statistics.make_split_table(self.tree)
            self._record_round(splits, np.zeros(0, UNSTABLE_LEAF_DTYPE), success_rate=None)
        session.record(next(self.snapshot()))

    def run_learning_phase(self) -> float:
        """Learn for `settings.phase_episodes` episodes, and return their success rate."""
        session, episode_count = self.session, self.settings.phase_episodes
        self.agent.progress["is_learning"] = True
        first_episode = len(session.episodes)
        session.play(run_q_learning, self.agent, learner=self, episodes=episode_count)
        success_rate = float(session.episodes["success"][first_episode:].sum() / episode_count)
        self._best_success_rate = max(self._best_success_rate, success_rate)
        return success_rate

    def needs_refinement(self, success_rate: float) -> bool:
        """Test the condition of line 11.

        It is False until some reward has been received, since every TD error would be 0.
        """
        is_failing = success_rate < self.settings.success_threshold
        return is_failing and self.settings.most_splits > 0 and bool(self.agent.tree.q.any())

    def run_evaluation_phase(self) -> TdErrorLog:
        """Play the same ε-greedy policy without learning, and return its TD errors (line 12)."""
        agent, episode_count = self.agent, self.settings.evaluation_episodes
        agent.progress["is_learning"] = False
        agent.progress["sample_count"] = 0
        self.session.play(
            run_q_learning, agent, learner=self, phase="evaluate", episodes=episode_count
        )
        samples = agent.samples[: agent.progress[0]["sample_count"]]
        start_features = agent.sample_features[: len(samples)]
        return TdErrorLog(samples["leaf"], samples["action"], samples["td_error"], start_features)

    def refine_tree(self, log: TdErrorLog, success_rate: float) -> None:
        """Bisect the leaves whose TD errors are most dispersed (lines 13 to 17).

        `success_rate` is that of the last learning phase, and is only recorded.
        """
        tree, hyperparameters = self.tree, self.hyperparameters
        action_count = len(self.session.task.actions)
        first_edit_index, first_new_node = tree.edits, len(tree)
        dispersion = log.compute_dispersion(len(tree), action_count)
        sample_counts = np.bincount(log.leaf, minlength=len(tree))
        variances = dispersion.sum(axis=1) / np.maximum(sample_counts, 1)
        self._td_error_std = np.sqrt(variances, dtype=np.float32)
        scores = dispersion.max(axis=1)
        ranked_leaves, unstable_count = refinement.rank_unstable_leaves(
            tree, scores, hyperparameters.dispersion_cluster_count
        )
        unstable_leaves = ranked_leaves[: min(unstable_count, self.settings.most_splits)].tolist()
        if not unstable_leaves:
            return

        bisections = []
        for leaf in unstable_leaves:
            leaf_log = log.select_rows(log.leaf == leaf)
            fractions = refinement.compute_explained_fractions(
                leaf_log, refinement.compute_midpoints(tree, leaf), action_count
            )
            variables = refinement.select_unstable_variables(
                fractions, hyperparameters.max_split_variable_count
            )
            first_row = tree.edits - first_edit_index
            refinement.bisect_leaf(tree, leaf, variables)
            rows = slice(first_row, tree.edits - first_edit_index)
            bisections.append((rows, leaf, leaf_log, fractions))
        self._initialize_new_leaves(first_new_node)

        if self.session.is_recording:
            splits = split_statistics.make_split_table(tree, first_edit_index)
            for rows, leaf, leaf_log, fractions in bisections:
                split_statistics.fill_split_statistics(
                    splits[rows], tree, leaf_log, dispersion[leaf], fractions
                )
            recorded_leaves = ranked_leaves[: len(unstable_leaves) + RECORDED_UNSPLIT_LEAF_COUNT]
            ranking = split_statistics.make_ranking_table(recorded_leaves, scores, log)
            self._record_round(splits, ranking, success_rate)

    def _initialize_new_leaves(self, first_new_node: int) -> None:
        """Extend the agent's arrays to the new nodes, with values per `settings.new_leaves`."""
        tree, agent = self.tree, self.agent
        ancestors = np.arange(len(tree))  # For a new node, the former leaf that contains it.
        for node in range(first_new_node, len(tree)):
            ancestors[node] = ancestors[tree.nodes["parent"][node]]
        q = agent.tree.q[ancestors]
        self._td_error_std = self._td_error_std[ancestors]
        if self.settings.new_leaves == "zero":
            q[first_new_node:] = 0
        elif len(agent.ground_q):
            # Average over each new leaf's visited states. A leaf with none retains its parent's.
            state_leaves = tree.find_leaves(self.session.state_features)
            states = np.flatnonzero(state_leaves >= first_new_node)
            leaves = state_leaves[states]
            state_counts = np.bincount(leaves, minlength=len(tree))
            q[state_counts > 0] = 0
            np.add.at(q, leaves, agent.ground_q[states] / state_counts[leaves, None])
        update_counts = np.pad(agent.update_counts, (0, len(tree) - first_new_node))
        self.agent = agent._replace(tree=tree.as_policy(q), update_counts=update_counts)

    def _load_initial_tree(self, checkpoint_arrays: Arrays) -> tuple[Tree, NDArray[np.float64]]:
        """Return the user's tree, else the checkpoint's, else Θ_init, and its action values.

        Each node takes the checkpoint's values at its center, or 0 if there is no checkpoint.
        """
        task, tree_text = self.session.task, self.session.abstraction
        if not checkpoint_arrays:
            if tree_text:
                tree = parse_tree(tree_text, task.variables)
            else:
                max_variable_count = self.hyperparameters.max_initial_variable_count
                tree = refinement.build_initial_tree(task.variables, max_variable_count)
            return tree, np.zeros((len(tree), len(task.actions)))

        stored_bounds = zip(task.variables, checkpoint_arrays["box"].tolist(), strict=True)
        stored_tree = Tree(
            [replace(variable, low=low, high=high) for variable, (low, high) in stored_bounds]
        )
        stored_tree.apply_edits(checkpoint_arrays["splits"])
        tree = parse_tree(tree_text or format_tree(stored_tree), task.variables)
        centers = (tree.low[: len(tree)] + tree.high[: len(tree)]) / 2
        return tree, checkpoint_arrays["q"][stored_tree.find_leaves(centers)]

    def _record_round(
        self, splits: NDArray[np.void], ranking: NDArray[np.void], success_rate: float | None
    ) -> None:
        """Record a refinement round. `success_rate` is None for the initial tree."""
        self.session.record(
            RefinementEvent(
                initial=success_rate is None,
                episode=len(self.session.episodes),
                success=success_rate or 0.0,
                measure=split_statistics.SCORE_DESCRIPTION,
                splits=splits,
                unstable=ranking,
            )
        )

    @property
    @override
    def abstract_state_count(self) -> int:
        return self.tree.edits + 1  # Every edit is a binary split.

    @override
    def policy(self) -> TreePolicy:
        return self.agent.tree

    @override
    def has_converged(self, episodes: NDArray[np.void]) -> bool:
        """Apply the generic criterion, but only after the target success rate or a long timeout.

        The learning curve has long plateaus, on which the generic criterion alone would stop.
        """
        task = self.session.task
        may_stop = (
            self._best_success_rate >= self.hyperparameters.target_success_rate
            or len(episodes) >= self.hyperparameters.plateau_timeout_episodes
            or not task.has_success
        )
        return may_stop and has_converged(episodes, task)

    @override
    def snapshot(self) -> Iterator[Event]:
        leaves = self.tree.leaves()
        yield LeavesEvent(
            node=leaves.astype(np.int32),
            q=self.agent.tree.q[leaves].astype(np.float32),
            dispersion=self._td_error_std[leaves],
            visits=self.agent.update_counts[leaves].astype(np.float32),
            epsilon=self.agent.progress[0]["epsilon"],
            exploring=False,
        )

    @override
    def knowledge(self) -> Arrays:
        return {
            "box": np.array(self.tree.get_bounds(ROOT)),
            "splits": self.tree.get_edit_table(),
            "q": self.agent.tree.q,
            "ground_q": self.agent.ground_q[: self.session.visited_state_count],
            "epsilon": self.agent.progress["epsilon"],
        }
