"""CAT+RL as published, checked against hand-computed updates and in whole runs."""

import numpy as np
import pytest

import absrl
from absrl.cat.history import History
from absrl.cat.paper.learner import PaperLearner
from absrl.cat.paper.q_learning import run_q_learning
from absrl.cat.paper.refinement import TdErrorLog
from absrl.record.reader import RunReader
from absrl.training.config import make_run_config
from absrl.training.trainer import Trainer
from tests.helpers import make_maze_env

RIGHT = 1
CORRIDOR = "rules: wumpus\nslip: 0\nS......G"
ROOMS = "rules: wumpus\nslip: 0\nmax_steps: 30\nS.#...\n..#.#.\n....#.\n..#.#G"


def make_learner(maze_text, **settings):
    world = make_maze_env(maze_text)
    config = make_run_config(world.view, "cat", "paper", settings=settings)
    return PaperLearner(Trainer(world, config).session, config.settings)


def make_corridor_learner(**settings):
    """Create a greedy learner whose leaves, columns 0-3 and 4-7, have Q(RIGHT) = 10 and 20."""
    learner = make_learner(CORRIDOR, alpha=0.5, gamma=0.9, epsilon=0, **settings)
    learner.agent.progress["epsilon"] = 0
    learner.agent.tree.q[1:, RIGHT] = 10, 20
    return learner


def test_extended_action_is_one_update_with_one_discount():
    learner = make_corridor_learner(phase_episodes=1)
    assert learner.run_learning_phase() == 1
    # Four steps to the second leaf: −4 + 0.9 × 20 = 14. Then −1 − 1 + 500 = 498.
    assert learner.agent.tree.q[1:, RIGHT].tolist() == [12, 259]


def test_extended_action_ends_when_state_is_unchanged():
    learner = make_corridor_learner()
    learner.agent.tree.q[1, 0], learner.agent.progress["is_learning"] = 12, True
    learner.session.play(run_q_learning, learner.agent, steps=1)
    assert learner.agent.tree.q[1, 0] == pytest.approx(12 + 0.5 * (-2 + 0.9 * 12 - 12))


def test_evaluation_phase_logs_td_errors_without_learning():
    learner = make_corridor_learner(evaluation_episodes=1)
    log = learner.run_evaluation_phase()
    assert (log.leaf.tolist(), log.td_error.tolist()) == ([1, 2], [4, 478])
    assert log.start_features.tolist() == [[0, 0], [0, 4]]
    assert (learner.agent.tree.q[1:, RIGHT].tolist(), learner.session.step_count) == ([10, 20], 7)


@pytest.mark.parametrize(
    ("new_leaves", "expected_values"),
    [("parent", [259, 259]), ("zero", [0, 0]), ("ground", [-0.5, 125])],
)
def test_new_leaves_setting_selects_initial_values(new_leaves, expected_values):
    learner = make_corridor_learner(phase_episodes=1, new_leaves=new_leaves)
    learner.run_learning_phase()
    start_features = np.array([[0, 4], [0, 6]], float)
    learner.refine_tree(
        TdErrorLog(np.array([2, 2]), np.array([1, 1]), np.array([0.0, 9]), start_features), 0
    )
    assert [learner.tree.describe(leaf) for leaf in (3, 4)] == ["col 4–5", "col 6–7"]
    assert learner.agent.tree.q[3:, RIGHT].tolist() == expected_values


def test_tree_is_not_refined_before_first_reward():
    learner = make_learner("rules: office\nmax_steps: 3\nS....CMG")
    assert not learner.needs_refinement(learner.run_learning_phase())
    learner.refine_tree(learner.run_evaluation_phase(), 0)
    assert learner.abstract_state_count == 8


@pytest.fixture(scope="module")
def recorded_run(tmp_path_factory):
    """The result of a run on ROOMS, and its directory."""
    run_directory = tmp_path_factory.mktemp("run")
    result = absrl.run(make_maze_env(ROOMS), method="cat", preset="paper", out=run_directory)
    return result, run_directory


def test_run_learns_successful_policy(recorded_run):
    result, _ = recorded_run

    assert result.summary.steps_to_succeed
    assert result.summary.greedy_success == 1


def test_run_records_split_statistics(recorded_run):
    result, run_directory = recorded_run

    history = History(RunReader(run_directory))

    assert history.tree.leaf_count == result.summary.abstract_states > 4
    split = history.edit(history.rounds[1].edit_indices.start)
    assert split.score == history.rounds[1].unstable_leaves[0].score
    assert split.histogram.sum() > 1


def test_warm_start_restores_tree_and_values(recorded_run):
    result, _ = recorded_run

    continued = absrl.run(make_maze_env(ROOMS), start_from=result, episodes=5, most_splits=0)

    assert continued.summary.abstract_states == result.summary.abstract_states
    assert continued.summary.greedy_success == 1
