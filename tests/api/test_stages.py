"""TOPOLOGY's stages, called separately."""

import numpy as np
import pytest

import absrl


def test_chained_stages_reproduce_run():
    world = absrl.load("four_rooms")
    expected = absrl.run(world, seed=5)

    experience = absrl.explore(world, seed=5)
    vectors = absrl.embed(world, experience, seed=5)
    partition = absrl.cluster(world, experience, vectors, seed=5)
    abstraction = absrl.solve(world, experience, partition)
    result = absrl.learn(world, abstraction.potential, seed=5)

    assert np.array_equal(abstraction.potential, expected.potential)
    expected_episodes = expected.episodes[expected.episodes["phase"] == "learn"]
    assert np.array_equal(result.episodes["steps"], expected_episodes["steps"])


@pytest.mark.parametrize("gamma", [0, -1, 2, float("nan")])
def test_optimal_values_rejects_invalid_gamma(gamma):
    with pytest.raises(absrl.InputError, match="gamma"):
        absrl.optimal_values("four_rooms", gamma)


def test_embed_rejects_experience_from_other_world():
    with pytest.raises(absrl.InputError, match="not from traps"):
        absrl.embed("traps", absrl.explore("four_rooms"))
