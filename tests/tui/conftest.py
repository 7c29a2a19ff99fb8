"""Fixtures that provide recorded runs for the app's tests."""

import functools

import pytest

import absrl
from tests.tui.scripted_run import MAZE_TEXT, write_scripted_run


@pytest.fixture(scope="session")
def run_directory(tmp_path_factory):
    """A finished scripted run of the `topology` method."""
    return write_scripted_run(tmp_path_factory.mktemp("topology"))


@pytest.fixture(scope="session")
def uniform_run_directory(tmp_path_factory):
    """A finished scripted run of the `uniform` method, which takes more steps."""
    directory = tmp_path_factory.mktemp("uniform")
    return write_scripted_run(directory, method="uniform", initial_epsilon=0.9)


@pytest.fixture(scope="session")
def make_real_run(tmp_path_factory):
    """A cached function that trains `method`, by default on `MAZE_TEXT`, and returns the path."""
    maze_path = tmp_path_factory.mktemp("real") / "rooms.txt"
    maze_path.write_text(MAZE_TEXT)

    @functools.cache
    def make_run(method, world=str(maze_path), **settings):
        directory = tmp_path_factory.mktemp("run") / "run"
        absrl.run(world, method=method, out=directory, **settings)
        return directory

    return make_run
