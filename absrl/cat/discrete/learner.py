"""CAT+RL on a grid, from top to bottom: explore, value the fringe, fit a tree, try it, repeat."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from absrl.abstractions.policy import LEAF, TreePolicy
from absrl.cat import tree_fitting
from absrl.cat.discrete.aggregated_mdp import AggregatedMdp
from absrl.cat.discrete.exploration import (
    ANY_ACTION,
    KNOWN_PSEUDO_COUNT,
    run_exploration,
    set_target_actions,
)
from absrl.cat.discrete.value_estimator import ValueEstimator, count_key_bits
from absrl.cat.events import CandidateEvaluation
from absrl.cat.learner import TreeLearner
from absrl.cat.replay_buffer import rollout_greedy
from absrl.cat.settings import CatSettings
from absrl.cat.tree_fitting import TrainingSet
from absrl.core.session import Session
from absrl.record.schema import Arrays
from absrl.worlds.base import TaskInfo

MAX_VARIABLE_COUNT, MAX_KEY_BITS = 16, 52
EXPLORATION_GROWTH_RATE = 0.25  # Each stretch of exploring is this share of the run so far.
MIN_EXPLORATION_STEPS = 20
MAX_VERIFICATION_ROUNDS = 6  # Rounds of errands before a tree is fitted.
FIT_COUNT = 8
NON_GREEDY_PENALTY = 0.05  # steps
UNIFORM_VISIT_FRACTION = (
    0.02  # Under slip, the share of visits that is taken to fall evenly on all places.
)
MIN_PREDICTED_GAIN = 0.05  # The gain foretold, as a share of the price of all leaves.
MIN_DISCOVERY_FRACTION = 0.01  # A stretch that adds this share to the places has not seen them all.
EXHAUSTED_PSEUDO_COUNT = (
    6.0  # Under slip, the staleness of the freshest action at which exploring is done.
)
MIN_STEPS_BEFORE_EXHAUSTED = 2000  # And the steps before that is believed.
# Regrets, as shares of an episode.
TARGET_REGRET = 0.022  # Leaves get cheaper while the best tree loses more.
MIN_IMPROVEMENT = 0.06
FAILURE_REGRET = 0.3


class RoundResult(NamedTuple):
    is_failing: bool
    """Whether the champion still often fails, or there is no way to the goal."""
    was_mispredicted: bool = False
    """Whether a trial went worse than the fringe foretold, so that another is soon due."""


def supports_task(task: TaskInfo) -> bool:
    is_small = len(task.variables) <= MAX_VARIABLE_COUNT and task.is_discrete
    return is_small and int(count_key_bits(task).sum()) <= MAX_KEY_BITS


class DiscreteLearner(TreeLearner):
    def __init__(self, session: Session, settings: CatSettings) -> None:
        super().__init__(session, settings)
        self.value_estimator = ValueEstimator(session.task, settings.gamma, self.replay_buffer)
        self.value_estimator.is_proven_relevant |= self.checkpoint_arrays.get("proven", False)
        self.value_estimator.is_proven_relevant[
            self.current_tree.variable[self.current_tree.variable != LEAF]
        ] = True
        self._has_reward = bool(
            self.checkpoint_arrays.get("has_reward", not session.task.has_success)
        )
        self._may_have_moved = self._has_reward and session.inherited is not None
        self._leaf_penalty_scale = 1.0  # On the price of a leaf, in a world that needs many.
        self._improved_at = 0

    @property
    def peak_abstract_state_count(self) -> int:
        return max(self.value_estimator.peak_cell_count, self.abstract_state_count)

    def knowledge(self) -> Arrays:
        known = {
            "proven": self.value_estimator.is_proven_relevant,
            "has_reward": np.array(self._has_reward),
        }
        return super().knowledge() | known

    def learn(self) -> None:
        session, stretch = (
            self.session,
            0 if len(self.replay_buffer.transitions) else MIN_EXPLORATION_STEPS,
        )
        round_ = RoundResult(is_failing=True)
        while not session.is_finished:
            places, end = self.value_estimator.projected_state_count, session.step_count + stretch
            if not round_.is_failing:
                self._run_exploration(stretch // 2, self.value_estimator.find_risky_actions())
            is_exhausted = self._run_exploration(end - session.step_count)
            if session.is_finished:
                break
            is_discovering = (
                self.value_estimator.projected_state_count > (1 + MIN_DISCOVERY_FRACTION) * places
            )
            round_ = self._improve_tree()
            last_step = max(self._improved_at + self.settings.patience, 2 * self._improved_at)
            stretch = max(MIN_EXPLORATION_STEPS, int(EXPLORATION_GROWTH_RATE * session.step_count))
            if (
                is_exhausted or session.learning_episode_count
            ) and session.step_count > 10 * last_step:
                break
            is_all_known = (
                is_exhausted and self.value_estimator.is_deterministic and session.inherited is None
            )
            if is_all_known and not session.learning_episode_count:
                break  # No route beats wandering, and no further step can show one.
            if round_.was_mispredicted:
                stretch //= 4
            elif not round_.is_failing:
                if is_exhausted or (session.step_count >= last_step and not is_discovering):
                    break
                stretch = min(stretch, max(last_step - session.step_count, stretch // 3))

    def build_training_set(self) -> TrainingSet | None:
        if not (self._has_reward and len(self.replay_buffer.transitions)):
            return None
        return self._make_training_set() if self.value_estimator.fit_values().has_path else None

    def _make_training_set(self) -> TrainingSet:
        critic, fringe = self.value_estimator, self.value_estimator.aggregated_mdp
        visits = fringe.visits * fringe.can_reach_reward
        if not self.session.task.deterministic:
            visits += (
                UNIFORM_VISIT_FRACTION * fringe.episode_length * fringe.size / fringe.size.sum()
            )
        price = self.settings.leaf_price * self._leaf_penalty_scale * fringe.episode_length
        return TrainingSet(
            critic.cell_centers, fringe.loss, visits, fringe.q, critic.is_relevant, price
        )

    def _run_exploration(self, steps: int, target_actions: NDArray[np.intp] | None = None) -> bool:
        """Until the steps are taken or the first success. Returns whether nothing new is left."""
        session, critic, last = self.session, self.value_estimator, self.session.step_count + steps
        set_target_actions(critic.explorer, target_actions)
        arguments = run_exploration, self.replay_buffer, critic.counts, critic.explorer
        if self._has_reward:
            session.play(*arguments, learner=self, phase="explore", steps=steps)
        while not self._has_reward and session.step_count < last:
            left = last - session.step_count
            session.play(*arguments, learner=self, phase="explore", steps=left, episodes=1)
            self._has_reward = bool(session.episodes["success"][-1:].any())
            if session.is_finished or session.step_count == last - left:
                break
        freshest = critic.explorer.state[0]["freshest"]
        if critic.is_deterministic:
            return freshest >= KNOWN_PSEUDO_COUNT
        # Chance rewards take many more tries than chance moves.
        is_sampled = (
            session.task.has_success
            and len(self.replay_buffer.transitions) >= MIN_STEPS_BEFORE_EXHAUSTED
        )
        return is_sampled and freshest >= EXHAUSTED_PSEUDO_COUNT

    def _improve_tree(self) -> RoundResult:
        """Fit a challenger, try it, and adopt it if it is still better than the champion."""
        session, critic = self.session, self.value_estimator
        if not self._has_reward:
            critic.refresh_counts()
        if not (self._has_reward and self._verify_path()):
            return RoundResult(is_failing=True)
        examples, length = self._make_training_set(), critic.aggregated_mdp.episode_length
        price = examples.leaf_penalty
        candidate_tree, examples = self._fit_candidate(examples)
        foretold, held = (
            self._compute_regret(candidate_tree),
            self._compute_regret(self.current_tree),
        )
        gain = (
            held
            - foretold
            + price * (self.abstract_state_count - tree_fitting.count_leaves(candidate_tree))
        )
        if gain <= MIN_PREDICTED_GAIN * price * self.abstract_state_count:
            if session.learning_episode_count:
                return RoundResult(self._is_failing(held))
            candidate_tree = self.current_tree  # It was inherited, and has yet to be tried here.
        if (
            held < MIN_IMPROVEMENT * length + foretold
        ):  # A good champion gives way only to a sure thing.
            self._run_exploration(
                int(EXPLORATION_GROWTH_RATE * session.step_count / 2), critic.find_risky_actions()
            )
        episodes = self._evaluate_candidate(candidate_tree)
        if session.is_finished or not self._fit_values().has_path:
            return RoundResult(is_failing=True, was_mispredicted=True)
        regret, held = self._compute_regret(candidate_tree), self._compute_regret(self.current_tree)
        if (
            regret + price * tree_fitting.count_leaves(candidate_tree)
            < held + price * self.abstract_state_count
        ):
            if held - regret > MIN_IMPROVEMENT * length:
                self._improved_at = session.step_count
            before = held if self.tree.edits else None
            trial = CandidateEvaluation(
                price=examples.leaf_penalty, episodes=episodes, loss=regret, loss_before=before
            )
            self.accept_candidate(candidate_tree, examples, trial)
        if session.is_recording:
            session.record(critic.make_fringe_event())
        return RoundResult(
            self._is_failing(min(regret, held)), regret > foretold + MIN_IMPROVEMENT * length / 2
        )

    def _is_failing(self, regret: float) -> bool:
        """A tree that may not grow is not waited for, once there is a route from every start."""
        fringe = self.value_estimator.aggregated_mdp
        if not self.settings.refine or self.settings.max_leaves is not None:
            regret = fringe.dead_end_step_count
        return regret > FAILURE_REGRET * fringe.episode_length

    def _verify_path(self) -> bool:
        """Try the steps on which the best route rests unseen. Returns whether there is a route."""
        session, critic = self.session, self.value_estimator
        fringe = critic.fit_values()
        for check in range(MAX_VERIFICATION_ROUNDS):
            target_actions = critic.find_stochastic_actions()
            if target_actions.max() >= 0:
                session.truncate_episode()
            else:
                target_actions = critic.find_uncertain_actions()
                # A survey costs more than a few last guesses can.
                target_actions[:] = (
                    target_actions if np.count_nonzero(target_actions >= 0) > 3 * check else -1
                )
            if target_actions.max() < 0 or session.is_finished:
                break
            self._run_exploration(
                int(20 * fringe.episode_length) + session.task.max_steps, target_actions
            )
            fringe = self._fit_values()
        return fringe.has_path and not session.is_finished

    def _fit_values(self) -> AggregatedMdp:
        """If the inherited goal is gone, every place is looked at again, first with these items."""
        critic, fringe = self.value_estimator, self.value_estimator.fit_values()
        if not (
            self._may_have_moved
            and fringe.dead_end_step_count > FAILURE_REGRET * fringe.episode_length
        ):
            return fringe
        self._may_have_moved = self._has_reward = False
        for is_due in (critic.match_last_inventory(), np.ones(critic.projected_state_count, bool)):
            if not self._has_reward:
                self._run_exploration(
                    4 * critic.projected_state_count, np.where(is_due, ANY_ACTION, -1)
                )
        self._has_reward = True  # Whatever was found, the other rewards still stand.
        return critic.fit_values()

    def _fit_candidate(self, training_set: TrainingSet) -> tuple[TreePolicy, TrainingSet]:
        """The best of a few trees, each with more weight on where the last one went (DAgger)."""
        fringe, rng, price = (
            self.value_estimator.aggregated_mdp,
            self.session.get_rng("fit"),
            training_set.leaf_penalty,
        )
        least, tried = fringe.dead_end_step_count, []
        strays = np.arange(training_set.loss.shape[1]) != fringe.greedy_actions[:, None]
        # A good champion is seldom much improved on.
        is_good = (
            self._compute_regret(self.current_tree)
            < least + MIN_IMPROVEMENT * fringe.episode_length
        )
        for number in range(FIT_COUNT // 2 if is_good else FIT_COUNT):
            earlier = None if number % 2 else self.current_tree
            tree = self.propose_candidate(training_set, earlier, rng if number else None)
            actions = tree_fitting.predict_actions(tree, self.value_estimator.features)
            regret, visits = fringe.compute_regret(actions)
            tried.append((regret, tree, training_set, actions, visits))
            by_cell = np.bincount(fringe.cell, visits, len(fringe.size))
            more = np.minimum(by_cell, 4 * training_set.visits + 0.5) - training_set.visits
            training_set = replace(
                training_set,
                visits=training_set.visits + np.where(more > 0, 0.6, 0.15) * more,
            )
            if regret > least + fringe.episode_length:
                # It goes round in a circle. Hold it closer to the one route that is weighted.
                pull = strays * fringe.can_reach_reward[:, None] * NON_GREEDY_PENALTY
                training_set = replace(
                    training_set,
                    loss=training_set.loss + pull,
                    leaf_penalty=training_set.leaf_penalty / 2,
                )
        regret, tree, training_set, actions, visits = min(
            tried, key=lambda attempt: attempt[0] + price * tree_fitting.count_leaves(attempt[1])
        )
        self.value_estimator.set_tree_occupancy(actions, visits)
        avoidable = max(regret - least, tree_fitting.NUMERIC_EPSILON)
        factor = np.clip(TARGET_REGRET * fringe.episode_length / avoidable, 0.5, 1.3)
        self._leaf_penalty_scale = float(np.clip(self._leaf_penalty_scale * factor, 0.1, 1))
        return tree, training_set

    def _evaluate_candidate(self, tree: TreePolicy) -> int:
        """Play trial episodes, and count them. They bring a tree's faults into the memory."""
        session, fringe = self.session, self.value_estimator.aggregated_mdp
        has_one_start = np.count_nonzero(fringe.starts) == 1
        planned = (
            1 if has_one_start and self.value_estimator.is_deterministic else self.settings.trials
        )
        cap = int((2 * fringe.episode_length + 20) * (1 if has_one_start else 2))
        session.truncate_episode()
        for count in range(1, planned + 1):
            session.play(
                rollout_greedy, self.replay_buffer, tree, learner=self, episodes=1, cap=cap
            )
            session.truncate_episode()
            if has_one_start and session.task.has_success and not session.episodes["success"][-1]:
                return count
        return planned

    def _compute_regret(self, tree: TreePolicy) -> float:
        return self.value_estimator.aggregated_mdp.compute_regret(
            tree_fitting.predict_actions(tree, self.value_estimator.features)
        )[0]
