import numpy as np
import pytest

from absrl.tabular.learner import STEP
from absrl.topology.transition_graph import Experience


@pytest.fixture
def experience():
    """The episodes 0 → 1 → 2 and 4 → 3, without edges."""
    steps = [(0, 1, -1, 0, 0, True), (1, 2, -1, 0, 2, False), (4, 3, -1, 0, 2, True)]
    return Experience(np.zeros((5, 1)), 0, None, np.array(steps, STEP), np.arange(5))


def test_tracks_list_states_of_each_episode(experience):
    assert [track.tolist() for track in experience.tracks()] == [[0, 1, 2], [4, 3]]


def test_visits_count_resets_and_steps(experience):
    assert experience.visits.tolist() == [1] * 5
