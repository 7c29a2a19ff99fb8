import numpy as np
import pytest
from hypothesis import given

import absrl
from tests.helpers import generate_small_mazes, make_maze_env


def get_true_edges(world):
    """Return the (state, next state) pairs of the world's table, without self-loops."""
    states, actions = np.nonzero(world.table.action_mask)
    pairs = zip(states.tolist(), world.table.next_state[states, actions].tolist(), strict=True)
    return {(state, next_state) for state, next_state in pairs if state != next_state}


def get_predicted_edges(experience):
    return set(zip(experience.edges.source.tolist(), experience.edges.target.tolist(), strict=True))


def test_sampled_steps_match_transition_table():
    world = make_maze_env("S.F.\n.H#.\n...G")

    steps = absrl.explore(world).steps

    table = world.table
    assert np.array_equal(table.next_state[steps["source"], steps["action"]], steps["target"])
    assert table.action_mask[steps["source"], steps["action"]].all()
    assert set(steps["source"][steps["is_first"]]) == set(table.start_states)


def test_sarsa_explorer_finds_more_edges_than_random_walk():
    world = absrl.load("four_rooms")
    settings = {"explorer": "sarsa", "share": False, "explore_episodes": 6}

    sarsa = absrl.explore(world, explore_alpha=1, **settings)
    random_walk = absrl.explore(world, explore_epsilon=1, **settings)

    assert len(sarsa.edges.source) > 1.2 * len(random_walk.edges.source)


@given(generate_small_mazes())
def test_predicted_graph_equals_true_graph_of_flag_maze(world):
    assert get_predicted_edges(absrl.explore(world)) == get_true_edges(world)


def test_factoring_finds_same_graph_in_fewer_steps():
    world = absrl.load(absrl.generate_maze("rooms", 21, 21, seed=3, flags=4))

    factored, unfactored = absrl.explore(world), absrl.explore(world, share=False)

    assert get_predicted_edges(factored) == get_predicted_edges(unfactored)
    assert len(factored.steps) < len(unfactored.steps) / 8
    assert factored.edges.is_guess.mean() > 0.8 and not unfactored.edges.is_guess.any()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "text",
    [
        pytest.param("K...#....\n....#....\nS...L..FG", id="door_is_required"),
        pytest.param("S.L...G\nK.####.\n..####.\n..####.\nF......", id="key_is_a_detour"),
        pytest.param("SK#F..G\n..L....\n..####.\n..####.\n.......", id="door_is_a_shortcut"),
        pytest.param("S.L.F.G\n..####.\n..####.\n......K", id="key_is_behind_door"),
    ],
)
def test_greedy_path_is_optimal_when_door_needs_key(text, seed):
    summary = absrl.run(make_maze_env(f"scale: 2\n{text}"), seed=seed).summary

    assert summary.greedy_steps <= summary.optimal_steps


def test_explorer_refutes_transition_when_door_is_locked():
    world = make_maze_env("scale: 2\nS..L..G\n.#####.\n.#####.\n..K....")

    results = [absrl.run(world, seed=seed) for seed in range(6)]

    assert all(result.summary.solved for result in results)
    statistics = [result.checkpoint.arrays["factored_model.statistics"] for result in results]
    assert any(record["refutation_count"] for record in statistics)
