"""TOPOLOGY and UNIFORM under the paper preset."""

import json

import numpy as np
import pytest

import absrl
from tests.helpers import find_state, make_maze_env

ROOMS = "scale: 2\nS..#...\n...#.F.\n.......\n...#...\n.#####.\n......G"
ROOMS_DOOR_MOVED = "scale: 2\nS......\n...#.F.\n...#...\n...#...\n.#####.\n......G"
SHORT_EXPLORATION = {"explore_episodes": 300}


def get_learning_episodes(result):
    return result.episodes[result.episodes["phase"] == "learn"][["steps", "return", "success"]]


@pytest.fixture(scope="module")
def stored_run(tmp_path_factory):
    run_directory = tmp_path_factory.mktemp("published")
    return absrl.run(make_maze_env(ROOMS), "topology-paper", out=run_directory, **SHORT_EXPLORATION)


def test_topology_solves_low_connectivity_at_full_scale():
    summary = absrl.run("low_connectivity").summary

    assert (summary.method, summary.preset, summary.solved) == ("topology", "paper", True)
    assert summary.abstract_states == 16 * 2**3
    assert 0.99 * 30_000 * 150 < summary.steps_explore <= 30_000 * 150


def test_run_continues_after_min_episodes(stored_run):
    fixed = absrl.run(make_maze_env(ROOMS), "topology-paper", episodes=500, **SHORT_EXPLORATION)

    episodes = get_learning_episodes(stored_run)
    assert episodes[:500].tolist() == get_learning_episodes(fixed).tolist()
    assert 600 <= len(episodes) < 2000
    assert stored_run.summary.solved


def test_steps_to_solve_is_resolved_in_learning_steps():
    summary = absrl.run(make_maze_env("S.G"), "topology-paper").summary

    assert summary.steps_explore > 5000
    assert summary.steps_to_solve - summary.steps_explore < 100


def test_continuation_solves_more_runs_than_500_episodes():
    def count_solved(**settings):
        runs = (absrl.run("traps", "topology-paper", seed=seed, **settings) for seed in range(3))
        return sum(result.summary.solved for result in runs)

    assert count_solved() > count_solved(episodes=500)


def test_continuation_is_bounded_when_no_episode_succeeds():
    result = absrl.run(make_maze_env("max_steps: 2\nS...G"), "uniform-paper")

    assert not result.episodes["success"].any()
    assert len(result.episodes) == 500 + 5000


def test_uniform_reads_the_map_without_steps():
    world = make_maze_env("S..#G\n...#.\n.....")

    result = absrl.run(world, "uniform-paper", regions=100, episodes=1)

    assert result.summary.steps_explore == 0
    assert "explore" not in result.header.stages
    # With one cell in each tile, V is the discounted count of moves around the wall.
    values = {cell: -(1 - 0.99**moves) / 0.01 for cell, moves in [((0, 0), 8), ((0, 2), 6)]}
    actual = result.potential[find_state(world, 0, 2)] - result.potential[find_state(world, 0, 0)]
    assert actual == pytest.approx(300 * (values[0, 2] - values[0, 0]), rel=1e-5)


def test_uniform_potential_ignores_traps():
    with_traps, without_traps = (
        absrl.run(make_maze_env(text), "uniform-paper", episodes=1).potential
        for text in ("scale: 2\nS.T.\n..T.\n...G", "scale: 2\nS...\n....\n...G")
    )

    assert with_traps.tolist() == without_traps.tolist()


def test_stage_functions_reproduce_run(stored_run):
    world, settings = make_maze_env(ROOMS), {"preset": "paper", **SHORT_EXPLORATION}
    experience = absrl.explore(world, **settings)
    vectors = absrl.embed(world, experience, **settings)
    partition = absrl.cluster(world, experience, vectors, **settings)
    potential = absrl.solve(world, experience, partition, **settings).potential

    result = absrl.learn(world, potential, **settings)

    assert result.header.settings["terminal_potential"]
    assert get_learning_episodes(result).tolist() == get_learning_episodes(stored_run).tolist()


def test_custom_embedding_runs_under_paper_preset():
    result = absrl.run(
        make_maze_env(ROOMS),
        preset="paper",
        embed_with=lambda experience: experience.points + 1.0,
        episodes=1,
        **SHORT_EXPLORATION,
    )

    assert (result.header.given, result.summary.abstract_states) == (("embed_with",), 2 * 16)


def test_warm_start_keeps_graph_and_values_when_maze_is_unchanged(stored_run):
    result = absrl.run(make_maze_env(ROOMS), start_from=stored_run.run_directory, seed=1)

    assert result.summary.steps_explore == 0
    assert result.potential.tolist() == stored_run.potential.tolist()
    assert result.summary.solved and result.summary.steps_to_solve < 100
    assert len(result.episodes) < 500


def test_warm_start_explores_again_when_maze_is_edited(stored_run):
    world = make_maze_env(ROOMS_DOOR_MOVED)

    result = absrl.run(world, start_from=stored_run.run_directory)

    assert result.summary.steps_explore > 0
    assert result.summary.steps_inherited == 0
    assert result.partition[find_state(world, 0, 6, 0)] >= 0
    assert result.summary.solved


def test_warm_start_restarts_epsilon_schedule_when_regions_are_edited(stored_run, tmp_path):
    points = make_maze_env(ROOMS).view.coordinates
    labels = points[:, 0] // 2 * 100 + points[:, 1] // 2 * 2 + points[:, 2]
    regions = [points[labels == label].tolist() for label in np.unique(labels)]
    variables = [variable.name for variable in stored_run.view.variables]
    path = tmp_path / "regions.json"
    path.write_text(json.dumps({"variables": variables, "regions": regions}))

    result = absrl.run(make_maze_env(ROOMS), start_from=stored_run.run_directory, abstraction=path)

    assert result.summary.steps_explore == 0
    assert len(result.episodes) >= 600
    assert result.summary.solved
