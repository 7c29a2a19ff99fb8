"""The resolution of world names."""

import pytest

from absrl.worlds.registry import list_bundled_mazes, open_world


@pytest.mark.parametrize("name", list_bundled_mazes())
def test_open_world_omits_install_directory_from_bundled_source(name):
    world = open_world(name)

    assert (world.source[0], world.view.maze.source) == (name, f"{name}.txt")
