import shutil

import pytest

import absrl
from tests.helpers import make_maze_env


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory):
    """The result of a short recorded run. Tests must not modify its directory."""
    world = make_maze_env("title: [b]two[/b] rooms\nS..#..\n.F...T\n...#.G")
    return absrl.run(world, episodes=40, out=tmp_path_factory.mktemp("run"))


@pytest.fixture
def run_copy(finished_run, tmp_path):
    """A modifiable copy of the directory of `finished_run`."""
    return shutil.copytree(finished_run.run_directory, tmp_path / "copy")
