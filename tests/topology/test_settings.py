import pytest

import absrl
from tests.helpers import make_maze_env


def test_continuous_world_is_rejected_with_alternative_method():
    with pytest.raises(absrl.InputError, match=r"continuous.*--method cat"):
        absrl.run("water", "topology")


def test_travel_below_minimum_is_rejected():
    with pytest.raises(absrl.InputError, match="travel"):
        absrl.run(make_maze_env("S.G"), travel=1e-300)


def test_map_explorer_is_rejected_for_topology():
    with pytest.raises(absrl.InputError, match="explorer=map"):
        absrl.run(make_maze_env("S.G"), "topology", explorer="map")


def test_exploration_above_step_limit_is_rejected():
    with pytest.raises(absrl.InputError, match="explore_length = 1,000,000 × 1,000 exceeds"):
        absrl.run(make_maze_env("S.G"), explore_episodes=10**6, explore_length=1000)
