"""Complete runs of TOPOLOGY+ and UNIFORM+, and of their learners without an abstraction."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given

import absrl
from absrl.core.stopping import MAX_LEARNING_EPISODES
from absrl.worlds.maze import TRAP
from tests.helpers import generate_small_mazes, make_maze_env

MAZE_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "mazes"
ROOMS = "scale: 2\nS...#...F\n.........\n....#....\n##.####.#\n....#....\n.........\nF...#...G"


@pytest.mark.parametrize("name", ["low_connectivity", "spiral"])
def test_topology_solves_bundled_maze_with_few_abstract_states(name):
    summary = absrl.run(name, "topology").summary

    assert summary.solved and summary.greedy_steps <= 1.1 * summary.optimal_steps
    assert summary.abstract_states <= summary.states / 50
    assert summary.steps_explore < summary.steps_to_solve <= summary.steps_total
    assert len(summary.greedy_path) == summary.greedy_steps + 1


@given(generate_small_mazes())
def test_topology_solves_random_maze(world):
    assert absrl.run(world).summary.solved


@pytest.mark.parametrize("method", ["topology", "uniform", "q", "sweeping"])
@pytest.mark.parametrize("name", ["four_rooms", "wumpus_4", "keys", "taxi_5"])
def test_method_solves_each_rule_set(name, method):
    assert absrl.run(name, method).summary.solved


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("method", ["topology", "uniform", "q"])
def test_method_solves_two_cell_maze(method, preset):
    summary = absrl.run(make_maze_env("SG"), method, preset=preset).summary

    assert (summary.solved, summary.greedy_path) == (True, [(0, 0), (0, 1)])


@pytest.mark.parametrize("method", ["topology", "uniform", "sweeping"])
def test_method_solves_stochastic_maze_with_traps_and_pits(method):
    world = make_maze_env("slip: 0.3\nS....#..F\n.T.T...H.\n.....#...\n.H#T.#.T.\n........G")

    assert all(absrl.run(world, method, seed=seed).summary.solved for seed in range(2))


@pytest.mark.parametrize("name", ["solved_0pct_wumpus", "solved_3x_flags"])
def test_topology_solves_stochastic_maze_with_misleading_greedy_path(name):
    assert absrl.run(MAZE_DIRECTORY / f"{name}.txt", "topology").summary.solved


def test_topology_solves_maze_when_most_moves_collect_flag():
    assert absrl.run(make_maze_env("rules: flags\nSF.F\n.FF.\n.F..\nF..G")).summary.solved


def test_topology_solves_empty_room_soon_after_exploration():
    summary = absrl.run(make_maze_env("scale: 16\nS...\n....\n....\n...G")).summary

    assert summary.solved and summary.steps_to_solve < 1.25 * summary.steps_explore
    assert summary.steps_total < summary.steps_to_solve + 50_000


def test_recording_does_not_change_run(tmp_path):
    expected = absrl.run("four_rooms", seed=3)

    actual = absrl.run("four_rooms", seed=3, out=tmp_path)

    assert np.array_equal(actual.episodes, expected.episodes)
    assert np.array_equal(actual.potential, expected.potential)
    assert actual.summary.steps_to_solve == expected.summary.steps_to_solve


def test_seed_changes_run():
    first, second = (absrl.run("four_rooms", seed=seed) for seed in (3, 4))

    assert not np.array_equal(first.episodes, second.episodes)


def test_episodes_cover_all_steps_when_step_limit_is_reached():
    result = absrl.run("four_rooms", step_limit=333)

    assert result.episodes["steps"].sum() == result.summary.steps_total == 333
    assert np.array_equal(result.episodes["total_steps"], result.episodes["steps"].cumsum())
    assert not result.summary.solved and result.summary.steps_to_solve is None


def test_learner_converges_before_episode_limit_when_success_is_rare():
    summary = absrl.run(make_maze_env("slip: 0.3\nHHHHH\nS...G\nHHHHH")).summary

    assert summary.episodes < MAX_LEARNING_EPISODES / 4


@pytest.mark.parametrize("learner", ["sweeping", "q"])
@pytest.mark.parametrize("method", ["topology", "uniform"])
def test_learned_start_value_is_optimal_value_minus_potential(method, learner):
    world = make_maze_env("goal_reward: 500\nS......F......G")
    start_state = world.table.start_states[0]

    result = absrl.run(world, method, learner=learner)

    arrays, potential = result.arrays["q"], result.potential[start_state]
    shaped_value = arrays["q"][arrays["state"] == start_state].max()
    assert potential > 0
    assert shaped_value + potential == pytest.approx(absrl.optimal_values(world)[start_state])


def test_region_count_is_bounded_when_traps_are_scattered():
    world = absrl.load(absrl.generate_maze("open", 60, 60, seed=1, flags=1, traps=400))

    summary = absrl.run(world).summary

    assert summary.states >= 5000 and summary.abstract_states <= summary.states / 50
    assert summary.solved


def test_traps_form_separate_regions_with_lower_potential():
    result = absrl.run("traps")

    rows, columns = result.view.coordinates.T
    is_trap = result.view.maze.cells[rows, columns] == TRAP
    trap_regions = set(result.partition[is_trap])
    assert not trap_regions & set(result.partition[~is_trap])
    amdp = result.arrays["amdp"]
    exits = [
        (source, target)
        for source, target in zip(amdp["source"], amdp["target"], strict=True)
        if source in trap_regions and target not in {-1, *trap_regions}
    ]
    assert exits
    assert all(amdp["potential"][source] < amdp["potential"][target] for source, target in exits)
    assert result.summary.solved
    assert all(result.view.maze.cells[cell] != TRAP for cell in result.summary.greedy_path)


def test_distractor_adds_few_exploration_steps():
    maze = absrl.parse_maze(ROOMS)

    summary = absrl.run(replace(maze, distractor=4)).summary

    assert summary.solved and summary.steps_explore < 1.5 * absrl.run(maze).summary.steps_explore


@pytest.mark.parametrize("method", ["topology", "uniform", "sweeping", "q"])
@pytest.mark.parametrize(
    "edited_text",
    [ROOMS, ROOMS.replace("##.####.#", "##.######"), ROOMS.replace("...G", "G...")],
    ids=["unchanged", "door_closed", "goal_moved"],
)
def test_warm_start_solves_edited_maze(method, edited_text):
    previous = absrl.run(make_maze_env(ROOMS), method)

    summary = absrl.run(make_maze_env(edited_text), start_from=previous).summary

    assert summary.solved and summary.steps_inherited == previous.summary.steps_total
    if method == "topology" or edited_text == ROOMS:
        from_scratch = absrl.run(make_maze_env(edited_text), method).summary
        assert summary.steps_to_solve < from_scratch.steps_to_solve


def test_warm_start_resumes_unfinished_exploration():
    world = make_maze_env(ROOMS)
    previous = absrl.run(world, step_limit=200)

    summary = absrl.run(world, start_from=previous).summary

    assert previous.summary.steps_explore == previous.summary.steps_total
    assert summary.solved and summary.steps_explore < absrl.run(world).summary.steps_explore
