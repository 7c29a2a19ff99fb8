import pytest

from tests.experiments.helpers import write_maze


@pytest.fixture
def maze_path(tmp_path):
    return write_maze(tmp_path)
