"""The continuous learner's loop: explore, estimate values, fit a candidate tree, evaluate it."""

from collections.abc import Callable
from typing import Any, override

import numpy as np
from numpy.typing import NDArray

from absrl.abstractions.policy import TreePolicy
from absrl.cat import tree_fitting
from absrl.cat.continuous.dynamics_model import TerminationModel, fit_termination_model
from absrl.cat.continuous.exploration import ACTION_REPEAT_DTYPE, run_exploration
from absrl.cat.continuous.fitted_q_iteration import FittedQIteration
from absrl.cat.continuous.hyperparameters import DEFAULT_HYPERPARAMETERS, ContinuousHyperparameters
from absrl.cat.continuous.local_search import ModelRollout, remove_redundant_splits
from absrl.cat.events import CandidateEvaluation
from absrl.cat.learner import TreeLearner
from absrl.cat.replay_buffer import SOURCE, SUCCESSOR, rollout_greedy
from absrl.cat.settings import CatSettings
from absrl.cat.tree import ROOT
from absrl.cat.tree_fitting import TrainingSet
from absrl.core.session import Session


class ContinuousLearner(TreeLearner):
    """CAT+RL+ with action values from fitted Q-iteration on a forest."""

    def __init__(
        self,
        session: Session,
        settings: CatSettings,
        hyperparameters: ContinuousHyperparameters = DEFAULT_HYPERPARAMETERS,
    ) -> None:
        super().__init__(session, settings)
        self.hyperparameters = hyperparameters
        self.value_estimator = FittedQIteration(
            session.task, settings.gamma, session.get_rng("fit"), hyperparameters
        )
        self._repeat_state = np.zeros(1, ACTION_REPEAT_DTYPE)
        self._action_value_scratch = np.zeros(len(session.task.actions))
        self._current_tree_episodes: list[np.void] = []
        self._mean_episode_steps = session.task.max_steps
        self._max_evaluation_episode_steps = session.task.max_steps
        self._last_improvement_step = 0
        self._peak_forest_leaf_count = 0

    @property
    @override
    def peak_abstract_state_count(self) -> int:
        return max(self._peak_forest_leaf_count, self.abstract_state_count)

    @override
    def learn(self) -> None:
        hyperparameters = self.hyperparameters
        self._explore_until_reward_signal()
        while not self._should_stop():
            weighted_steps = 2 * self.session.step_count - self._last_improvement_step
            round_steps = max(
                hyperparameters.min_round_steps, hyperparameters.round_growth_rate * weighted_steps
            )
            training_set = self.build_training_set()
            assert training_set is not None
            self._improve_tree(training_set, hyperparameters.evaluation_fraction * round_steps)
            if not self._should_stop():
                exploration_steps = (1 - hyperparameters.evaluation_fraction) * round_steps
                self._run_exploration(exploration_steps, hyperparameters.epsilon)

    @override
    def build_training_set(self) -> TrainingSet | None:
        if not len(self.replay_buffer.transitions):
            return None
        hyperparameters, estimator = self.hyperparameters, self.value_estimator
        problem, q = estimator.fit_values(self.replay_buffer)
        self._peak_forest_leaf_count = max(self._peak_forest_leaf_count, estimator.max_leaf_count)

        values = q.max(axis=1, keepdims=True)
        loss = (values - q).astype(np.float64)
        max_losses = loss.max(axis=1)
        typical_loss = (
            np.quantile(max_losses, hyperparameters.typical_loss_quantile) or max_losses.max() or 1
        )
        loss = np.minimum(loss / typical_loss, 1)  # A typical mistake counts as one step.
        if problem.self_loop_values is not None:
            loss[problem.self_loop_values < values - typical_loss] = hyperparameters.self_loop_loss

        rows = slice(None, None, 1 + len(loss) // hyperparameters.max_sample_count)
        loss, visit_weights = loss[rows], problem.visit_weights[rows]
        visits = visit_weights * self._mean_episode_steps / visit_weights.sum()
        features = np.ascontiguousarray(problem.features[rows])
        return TrainingSet(
            features=features,
            loss=loss,
            visits=visits,
            q=q[rows].astype(np.float64),
            is_relevant=np.ptp(features, axis=0) > 0,
            leaf_penalty=self._compute_leaf_penalty((visits @ loss).min(), typical_loss),
        )

    def _compute_leaf_penalty(self, single_leaf_loss: float, typical_loss: float) -> float:
        """Compute a leaf penalty in steps that is proportional to the recent mean return.

        If most actions are equally good, a penalty relative to the loss alone would let splits
        fit estimation noise.

        Args:
            single_leaf_loss: The loss of the best one-leaf tree, which bounds the penalty.
            typical_loss: The difference in value that counts as one step.
        """
        hyperparameters = self.hyperparameters
        returns = self.session.episodes["return"][-hyperparameters.return_window_episodes :]
        scaled_return = (
            hyperparameters.return_penalty_scale * abs(returns.sum()) / max(len(returns), 1)
        )
        min_scale = (
            hyperparameters.min_penalty_scale_with_model
            if self.value_estimator.has_model
            else hyperparameters.min_penalty_scale
        )
        return self.settings.leaf_price * np.clip(
            scaled_return / typical_loss,
            min_scale * single_leaf_loss,
            hyperparameters.max_penalty_scale * single_leaf_loss,
        )

    def _should_stop(self) -> bool:
        """Return whether the session is finished, or the tree has not improved for too long."""
        timeout_steps = self.settings.patience
        if not self._is_successful():
            timeout_steps *= self.hyperparameters.failure_timeout_factor
        timeout_steps = max(timeout_steps, self._last_improvement_step)
        elapsed_steps = self.session.step_count - self._last_improvement_step
        return self.session.is_finished or elapsed_steps >= timeout_steps

    def _is_successful(self) -> bool:
        """Return whether most of the current tree's episodes succeed, or success is undefined."""
        successes = [bool(episode["success"]) for episode in self._current_tree_episodes]
        return not self.session.task.has_success or 2 * sum(successes) > len(successes)

    def _explore_until_reward_signal(self) -> None:
        """Explore with a novelty reward until `_has_reward_signal`, and then reset the forest."""
        session, estimator, hyperparameters = (
            self.session,
            self.value_estimator,
            self.hyperparameters,
        )
        round_step_count = 0
        while not self._should_stop() and not self._has_reward_signal():
            if round_step_count and estimator.has_model:
                estimator.fit_values(self.replay_buffer, use_novelty_reward=True)
            round_step_count = 0
            last_step = session.step_count + max(
                hyperparameters.min_round_steps,
                hyperparameters.round_growth_rate * session.step_count,
            )
            while (
                session.step_count < last_step
                and not session.is_finished
                and not self._has_reward_signal()
            ):
                is_random = (
                    estimator.max_leaf_count <= 1
                    or len(session.episodes) % hyperparameters.random_episode_period == 0
                )
                epsilon = 1.0 if is_random else hyperparameters.epsilon
                episode = self._play_forest(estimator.as_arrays(), epsilon, phase="explore")
                round_step_count += episode["steps"]
        estimator.reset_forest()
        if len(self.replay_buffer.transitions) < hyperparameters.min_initial_steps:
            self._run_exploration(hyperparameters.min_initial_steps, epsilon=1.0)

    def _has_reward_signal(self) -> bool:
        """Return whether a recent transition is terminal, or an action's recent rewards differ."""
        transitions = self.replay_buffer.transitions[-self.hyperparameters.signal_window_steps :]
        last_rewards = np.zeros(len(self.session.task.actions), np.float32)
        last_rewards[transitions["action"]] = transitions["reward"]
        has_other_reward = transitions["reward"] != last_rewards[transitions["action"]]
        return bool((transitions["terminal"] | has_other_reward).any())

    def _run_exploration(self, step_budget: float, epsilon: float) -> None:
        """Play whole εz-greedy episodes for at least `step_budget` steps.

        It also updates the mean episode length, and the length limit for evaluating trees.
        """
        session, hyperparameters = self.session, self.hyperparameters
        first_episode = len(session.episodes)
        last_step = session.step_count + step_budget
        forest = self.value_estimator.as_arrays()
        while session.step_count < last_step and not session.is_finished:
            # Play half of the episodes that are expected to fit in the remaining steps.
            expected_count = int((last_step - session.step_count) / self._mean_episode_steps)
            episode_count = max(1, min(expected_count // 2, hyperparameters.max_episodes_per_batch))
            self._play_forest(forest, epsilon, episode_count=episode_count)
            self._mean_episode_steps = round(session.episodes["steps"][first_episode:].mean())

        # A tree that takes far longer to succeed than the forest is in a cycle.
        episodes = session.episodes[first_episode:]
        success_lengths = episodes["steps"][episodes["success"] > 0]
        if len(success_lengths):
            self._max_evaluation_episode_steps = int(
                hyperparameters.truncation_length_factor * np.median(success_lengths)
                + hyperparameters.truncation_margin_steps
            )
        else:
            self._max_evaluation_episode_steps = session.task.max_steps

    def _play_forest(
        self, forest: tuple[NDArray[Any], ...], epsilon: float, **options: Any
    ) -> np.void:
        """Play εz-greedily on `FittedQIteration.as_arrays()`, with `_play_episodes`' `options`."""
        return self._play_episodes(
            run_exploration,
            *forest,
            epsilon,
            self._repeat_state,
            self._action_value_scratch,
            **options,
        )

    def _play_tree(self, tree: TreePolicy) -> np.void:
        """Play one greedy evaluation episode, and return its row of `session.episodes`."""
        return self._play_episodes(rollout_greedy, tree, cap=self._max_evaluation_episode_steps)

    def _play_episodes(
        self, loop: Callable[..., None], *arguments: Any, episode_count: int = 1, **options: Any
    ) -> np.void:
        """Run the kernel `loop` with `Session.play`, and return the last episode's row.

        If the replay buffer is nearly full, about half of it is deleted first.
        """
        session, buffer = self.session, self.replay_buffer
        max_size = self.hyperparameters.max_buffer_fill_fraction * len(buffer.transition_storage)
        if len(buffer.transitions) > max_size:
            relative_ages = np.linspace(1, 0, len(buffer.transitions))
            draws = session.get_rng("fit").random(len(relative_ages))
            buffer.filter_transitions(draws > relative_ages)
        session.play(loop, buffer, *arguments, learner=self, episodes=episode_count, **options)
        session.truncate_episode()
        return session.episodes[-1].copy()

    def _improve_tree(self, training_set: TrainingSet, step_budget: float) -> None:
        """Propose a candidate, and accept it if it evaluates no worse than the current tree."""
        hyperparameters = self.hyperparameters
        candidate = self.propose_candidate(training_set, self.current_tree, None)
        searched_tree = None
        if self.settings.refine:
            searched_tree = self._optimize_in_model(candidate, training_set.leaf_penalty)
        candidate = searched_tree or candidate
        if candidate is self.current_tree:
            self._current_tree_episodes.append(self._play_tree(candidate))
            return
        episodes, gain, standard_error = self._evaluate_candidate(candidate, step_budget)
        if self.session.is_finished:
            return

        # The candidate was fitted to more data, so a loss within the noise is tolerated.
        tolerance = 0.0
        if searched_tree is not None:
            tolerance = hyperparameters.searched_tolerance_errors
        elif len(episodes) >= hyperparameters.min_episodes_for_tolerance and standard_error > 0:
            tolerance = hyperparameters.fitted_tolerance_errors
        is_tolerated = tolerance > 0 and gain >= -tolerance * standard_error
        is_simpler = gain == 0 and tree_fitting.count_leaves(candidate) < self.abstract_state_count
        if not (gain > 0 or (is_simpler and self._is_successful()) or is_tolerated):
            return

        min_improvement = max(
            hyperparameters.significant_gain_errors * standard_error,
            hyperparameters.min_relative_improvement * abs(_get_returns(episodes).mean()),
        )
        if gain > min_improvement:
            self._last_improvement_step = self.session.step_count
        previous_loss = _compute_tree_loss(self.current_tree, training_set)
        evaluation = CandidateEvaluation(
            price=training_set.leaf_penalty,
            episodes=len(episodes),
            loss=_compute_tree_loss(candidate, training_set),
            loss_before=previous_loss if self._current_tree_episodes else None,
        )
        self._current_tree_episodes = episodes
        self.accept_candidate(candidate, training_set, evaluation)

    def _optimize_in_model(self, candidate: TreePolicy, leaf_penalty: float) -> TreePolicy | None:
        """Run local search from the best of the current tree and some prunings of `candidate`.

        Returns None if there is no dynamics model, or if either model is too inaccurate.
        """
        hyperparameters, model_fit = self.hyperparameters, self.value_estimator.model_fit
        if model_fit is None or model_fit.error >= hyperparameters.max_model_error:
            return None
        termination = self._fit_termination_model()
        if termination.error >= hyperparameters.max_model_error:
            return None

        buffer, rng = self.replay_buffer, self.session.get_rng("fit")
        start_rows = rng.permutation(np.flatnonzero(buffer.transitions["first"]))
        start_rows = start_rows[: hyperparameters.rollout_start_count]
        start_features = buffer.feature_storage[start_rows if len(start_rows) else [0], SOURCE]
        rollout = ModelRollout(
            model_fit.model,
            termination,
            start_features,
            self.session.task.max_steps,
            hyperparameters,
        )
        pruned_trees = [
            tree_fitting.prune_tree(candidate, leaf_penalty * factor)
            for factor in hyperparameters.pruning_penalty_factors
        ]
        tree, return_penalty = rollout.select_best_tree(
            [self.current_tree, *pruned_trees], self.settings.leaf_price
        )
        tree = rollout.run_local_search(
            tree, return_penalty, self.settings.max_leaves or np.inf, rng
        )
        if tree is self.current_tree:
            return tree
        return remove_redundant_splits(
            tree, self.tree.low[ROOT], self.tree.high[ROOT], self.is_integer
        )

    def _fit_termination_model(self) -> TerminationModel:
        """Fit the termination model to a sample of the replay buffer."""
        hyperparameters, transitions = self.hyperparameters, self.replay_buffer.transitions
        terminal_rows = np.flatnonzero(transitions["terminal"])
        terminal_rows = terminal_rows[-hyperparameters.max_terminal_sample_count :]
        nonterminal_rows = (
            np.flatnonzero(~transitions["terminal"]) if len(terminal_rows) else np.arange(1)
        )
        stride = 1 + len(nonterminal_rows) // hyperparameters.max_nonterminal_sample_count
        # The transitions just before terminal ones locate the boundary, so all are included.
        preceding_rows = terminal_rows[~transitions["first"][terminal_rows]] - 1
        nonterminal_rows = np.union1d(nonterminal_rows[::stride], preceding_rows)
        next_features = self.replay_buffer.features[:, SUCCESSOR]
        return fit_termination_model(
            next_features[nonterminal_rows],
            next_features[terminal_rows],
            transitions["reward"][terminal_rows],
            hyperparameters,
        )

    def _evaluate_candidate(
        self, candidate: TreePolicy, step_budget: float
    ) -> tuple[list[np.void], float, float]:
        """Play `candidate` and the current tree until one is clearly better or the budget is spent.

        Returns:
            The candidate's episodes, its gain in mean return, and the gain's standard error. The
            gain over the initial one-leaf tree, which has never been evaluated, is infinite.
        """
        session, hyperparameters = self.session, self.hyperparameters
        first_step = session.step_count
        episodes: list[np.void] = []
        baseline_episodes = self._current_tree_episodes
        gain = standard_error = 0.0
        while not session.is_finished:
            episodes.append(self._play_tree(candidate))
            if not baseline_episodes and self.tree.edits == 0:
                return episodes, np.inf, 0.0
            needs_baseline_episode = len(baseline_episodes) <= len(episodes)
            if needs_baseline_episode or (len(episodes) == 1 and self._is_successful()):
                baseline_episodes.append(self._play_tree(self.current_tree))
            gain, standard_error = _compare_means(
                _get_returns(episodes), _get_returns(baseline_episodes)
            )

            step_count = session.step_count - first_step
            is_better = (
                len(episodes) >= hyperparameters.min_episodes_to_accept
                and gain > hyperparameters.significant_gain_errors * standard_error
            )
            is_worse = (
                gain < -hyperparameters.significant_loss_errors * standard_error
                and step_count > hyperparameters.min_budget_fraction_to_reject * step_budget
            )
            fails_identically = (
                self.value_estimator.model_fit is None
                and gain == standard_error == 0
                and not self._is_successful()
            )
            budget_factor = hyperparameters.leading_budget_factor if gain > 0 else 1
            is_budget_spent = (
                len(episodes) >= self.settings.trials and step_count > step_budget * budget_factor
            )
            if is_better or is_worse or fails_identically or is_budget_spent:
                break
        return episodes, gain, standard_error


def _get_returns(episodes: list[np.void]) -> NDArray[np.float64]:
    return np.array([episode["return"] for episode in episodes])


def _compare_means(
    sample: NDArray[np.float64], baseline: NDArray[np.float64]
) -> tuple[float, float]:
    """Return mean(sample) − mean(baseline), and its standard error from the pooled variance."""
    squared_deviations = sample.var() * len(sample) + baseline.var() * len(baseline)
    pooled_variance = squared_deviations / max(len(sample) + len(baseline) - 2, 1)
    standard_error = np.sqrt(pooled_variance * (1 / len(sample) + 1 / len(baseline)))
    return sample.mean() - baseline.mean(), standard_error


def _compute_tree_loss(tree: TreePolicy, training_set: TrainingSet) -> float:
    """Compute the visit-weighted loss of the tree's actions, in steps per episode."""
    actions = tree_fitting.predict_actions(tree, training_set.features)
    return float(training_set.visits @ training_set.loss[np.arange(len(actions)), actions])
