import numpy as np

import absrl
from tests.helpers import make_maze_env

UP, RIGHT, DOWN, LEFT = range(4)
OPEN_ROOM = "rules: wumpus\nslip: 0\nS....\n.....\n.....\n....G"


def test_states_of_region_share_greedy_action(tmp_path):
    world = make_maze_env(OPEN_ROOM)
    rows, columns = world.view.coordinates.T

    result = absrl.learn(world, partition=columns == 4, out=tmp_path)

    assert result.summary.solved and result.summary.abstract_states == 2
    assert set(result.policy[(rows == 0) & (columns < 4)]) == {RIGHT}
    assert np.array_equal(absrl.open_run(tmp_path).partition, columns == 4)


def test_partition_function_receives_explored_states():
    def partition_by_last_column(experience, vectors):
        return experience.points[:, 1] == 4

    result = absrl.run(make_maze_env(OPEN_ROOM), "q", partition_with=partition_by_last_column)

    assert result.summary.solved and result.summary.abstract_states == 2
    assert result.summary.steps_explore > 0
