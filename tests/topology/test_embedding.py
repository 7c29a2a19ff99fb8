import numpy as np
import pytest

import absrl
from tests.helpers import find_state, make_maze_env


@pytest.mark.parametrize("embedding", ["diffusion", "skipgram"])
def test_vectors_are_closer_along_corridor_than_across_wall(embedding):
    world = make_maze_env("S" + "." * 29 + "\n" + "#" * 29 + ".\nG" + "." * 29)
    experience = absrl.explore(world, explorer="sarsa", explore_episodes=60)

    vectors = absrl.embed(world, experience, embedding=embedding, window=8)

    origin, along, across = (vectors[find_state(world, *cell)] for cell in ((0, 5), (0, 7), (2, 5)))
    assert np.linalg.norm(origin - along) < np.linalg.norm(origin - across)
