from dataclasses import replace
from typing import override

import gymnasium
import numpy as np
import pytest

import absrl
from absrl.cat import method
from absrl.cat.tree import Tree
from absrl.cat.tree_file import format_tree
from absrl.worlds.base import FeatureIndex

RING = "rules: wumpus\nslip: 0\n\nS....\n.###.\n.###.\n.....\n....G\n"


@pytest.fixture
def learners(monkeypatch):
    """The list of the learners that runs create during the test."""
    created_learners = []
    create_learner = method.create_learner

    def create_and_store_learner(session, settings):
        created_learners.append(create_learner(session, settings))
        return created_learners[-1]

    monkeypatch.setattr(method, "create_learner", create_and_store_learner)
    return created_learners


def get_split_variable_names(result):
    variables = result.view.variables
    return {variables[index].name for index in result.tree_policy.variable if index >= 0}


def test_learner_solves_small_grid_optimally_with_few_leaves():
    summary = absrl.run("wumpus_4", "cat").summary
    assert summary.solved and summary.greedy_steps == 6 and summary.abstract_states <= 5


def test_learner_stops_when_exploration_is_exhausted_without_rewarding_path():
    summary = absrl.run(absrl.parse_maze("SG\n"), "cat").summary
    assert summary.solved and summary.steps_total < 100


def test_values_on_greedy_path_approximate_optimal_values_when_stochastic(learners):
    world = absrl.load(absrl.generate_maze("rooms", 11, 11, rules="wumpus", seed=1))
    assert absrl.run(world, "cat").summary.solved
    estimator = learners[0].value_estimator
    mdp = estimator.fit_values()
    rows = FeatureIndex(world.view.coordinates).find_rows(estimator.features.astype(int))
    is_on_path = (mdp.visits[mdp.cell] > 0.2) & (mdp.state_weights > 0)
    expected = absrl.optimal_values(world)[rows[is_on_path]]
    assert is_on_path.sum() > 5
    assert mdp.value[mdp.cell[is_on_path]] == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("extra_variable", [{"distractor": 2}, {"distractor": 32}, {"noise": 3}])
def test_learner_does_not_split_irrelevant_variable(extra_variable):
    maze = absrl.generate_maze("rooms", 11, 11, rules="office", seed=2)
    result = absrl.run(replace(maze, **extra_variable), "cat")
    assert result.summary.solved and not get_split_variable_names(result) & set(extra_variable)


def test_learner_finds_goal_when_traps_are_off_optimal_path():
    maze = absrl.generate_maze("corridors", 15, 26, rules="wumpus", seed=1000, traps=12)
    assert absrl.run(maze, "cat", step_limit=30_000).summary.solved


def test_learner_splits_relevant_variable_that_is_constant_within_episodes():
    result = absrl.run("taxi_5", "cat")
    assert result.summary.solved and "destination" in get_split_variable_names(result)


@pytest.mark.parametrize(
    ("edited_maze", "expected_step_count"),
    [
        (RING.replace("S....", "S.#.."), 8),
        (RING.replace("S....\n.###.", "S....\n####."), 8),
        (RING.replace("....G", "G...."), 4),
    ],
)
def test_warm_start_discards_stale_transitions(edited_maze, expected_step_count):
    first_result = absrl.run(absrl.parse_maze(RING), "cat")
    summary = absrl.run(absrl.parse_maze(edited_maze), "cat", start_from=first_result).summary
    assert summary.solved and summary.greedy_steps == expected_step_count


def test_learner_fits_only_leaf_actions_when_refine_is_false(tmp_path):
    world = absrl.load(absrl.parse_maze("rules: wumpus\nslip: 0\n\nS...\n###.\n###G\n"))
    tree = Tree(world.view.variables)
    tree.split_leaf(tree.split_leaf(0, 1, [3])[0], 1, [1])
    (path := tmp_path / "tree.json").write_text(format_tree(tree))
    result = absrl.run(world, "cat", abstraction=path, refine=False)
    assert result.summary.solved and result.tree.leaf_count == 3


def test_learning_continues_when_replay_buffer_is_full(learners):
    maze = absrl.generate_maze("rooms", 11, 11, rules="wumpus", seed=1)
    summary = absrl.run(maze, "cat", memory=4096, patience=5000).summary
    assert (
        summary.solved and len(learners[0].replay_buffer.transitions) <= 4096 < summary.steps_total
    )


def test_run_respects_leaf_and_episode_limits():
    result = absrl.run("four_rooms", "cat", max_leaves=3, episodes=30, patience=500)
    assert result.summary.abstract_states <= 3
    assert np.count_nonzero(result.episodes["phase"] == "learn") == 30


class ParityBandit(gymnasium.Env):
    """A one-step task in which the action equal to the context's parity nearly always succeeds."""

    observation_space, action_space = gymnasium.spaces.Discrete(3), gymnasium.spaces.Discrete(2)

    @override
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.context = int(self.np_random.integers(3))
        return self.context, {}

    @override
    def step(self, action):
        is_success = bool(self.np_random.random() < (0.98 if action == self.context % 2 else 0.5))
        return self.context, float(is_success), True, False, {"is_success": is_success}


def test_learner_splits_on_context_in_bandit():
    result = absrl.run(ParityBandit(), "cat", patience=3000)
    assert [result.act(context) for context in range(3)] == [0, 1, 0]
