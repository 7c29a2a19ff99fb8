"""The limits on what a session reveals to a method."""

import pytest

import absrl
from absrl.methods import METHODS
from tests.helpers import make_maze_env, make_training_context


def test_listing_raises_when_settings_are_default():
    session, _ = make_training_context(make_maze_env("S.G"), "sweeping")

    with pytest.raises(PermissionError):
        session.listing()


def test_task_omits_state_enumeration():
    world = make_maze_env("S.G")
    session, _ = make_training_context(world, "sweeping")

    assert hasattr(world.view, "coordinates")
    assert not hasattr(session.task, "coordinates")


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("world_name", ["four_rooms", "taxi_5"])
def test_default_settings_need_no_state_enumeration(world_name, method):
    _, settings = make_training_context(absrl.load(world_name), method)

    assert not settings.needs_state_enumeration
