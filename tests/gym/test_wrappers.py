import gymnasium
import numpy as np
import pytest

import absrl
from absrl.errors import InputError
from absrl.gym import AbstractObservation, ShapingReward, WorldEnv

UP, RIGHT, DOWN, LEFT = range(4)


@pytest.fixture(scope="module")
def rooms_result():
    return absrl.run("four_rooms", "topology", episodes=20)


@pytest.fixture(scope="module")
def cart_pole_result():
    return absrl.run("gym:CartPole-v1", "cat", episodes=60)


def test_shaping_reward_changes_return_only_by_start_potential(rooms_result):
    env = ShapingReward(WorldEnv("four_rooms"), rooms_result, gamma=0.9)
    start, _ = env.reset()
    actions = [DOWN, *[RIGHT] * 7, *[DOWN] * 7, RIGHT]
    _, rewards, terminations, _, infos = zip(*map(env.step, actions), strict=True)
    shaping = np.array([info["shaping"] for info in infos])
    assert terminations[-1] and np.ptp(rooms_result.potential) > 0
    assert rewards - shaping == pytest.approx([-1] * len(actions))
    assert np.polyval(shaping[::-1], 0.9) == pytest.approx(-rooms_result.potential[start])


def test_abstract_observation_returns_region_when_stacked_on_shaping_reward(rooms_result):
    env = AbstractObservation(ShapingReward(WorldEnv("four_rooms"), rooms_result), rooms_result)
    assert env.reset()[0] == rooms_result.partition[env.unwrapped.world.table.start_states[0]]
    observations = {env.observation(state) for state in range(rooms_result.view.state_count)}
    assert observations == set(range(env.observation_space.n))


def test_abstract_observation_returns_leaf_index_when_run_has_tree(cart_pole_result):
    result = cart_pole_result
    env = AbstractObservation(gymnasium.make("CartPole-v1"), result)
    assert env.observation_space.n == result.tree.leaf_count > 1
    for leaf_index, leaf in enumerate(result.tree.leaves()):
        assert env.observation(np.mean(result.tree.get_bounds(leaf), axis=1)) == leaf_index


def test_shaping_reward_rejects_run_without_potential(cart_pole_result):
    with pytest.raises(InputError, match="no potential"):
        ShapingReward(gymnasium.make("CartPole-v1"), cart_pole_result)


def test_shaping_reward_rejects_run_with_other_variables(rooms_result):
    for env in (WorldEnv("water"), gymnasium.make("Taxi-v4")):
        with pytest.raises(InputError, match="does not fit"):
            ShapingReward(env, rooms_result)


def test_wrappers_match_states_by_features_when_indices_differ(tmp_path):
    original_path, edited_path = tmp_path / "before.txt", tmp_path / "after.txt"
    original_path.write_text("rules: wumpus\nslip: 0\nS.#....\n.......\n..#...G")
    edited_path.write_text("rules: wumpus\nslip: 0\nS......\n..#....\n..#...G")
    result = absrl.run(original_path, "topology", episodes=20)
    state_by_cell = {tuple(cell): row for row, cell in enumerate(result.view.coordinates.tolist())}
    env = AbstractObservation(WorldEnv(edited_path), result)
    for state, cell in enumerate(env.unwrapped.world.view.coordinates.tolist()):
        region = -1 if cell == [0, 2] else result.partition[state_by_cell[tuple(cell)]]
        assert env.observation(state) == region % env.observation_space.n
    assert env.observation_space.n == result.partition.max() + 2

    shaping_env = ShapingReward(WorldEnv(edited_path), result, gamma=1)
    shaping_env.reset()
    shaping = sum(shaping_env.step(RIGHT)[4]["shaping"] for _ in range(3))
    assert shaping == pytest.approx(
        result.potential[state_by_cell[0, 3]] - result.potential[state_by_cell[0, 0]]
    )
