"""MiniGrid environments as worlds, with the stock observation and with a fixed layout."""

import gymnasium
import numpy as np
import pytest

from absrl.evaluation import exact
from absrl.gym import FixedLayout
from absrl.worlds.base import SUCCESS, TERMINATED
from absrl.worlds.gymnasium.minigrid import COLORS, DOOR_STATES, OBJECT_TYPES
from absrl.worlds.gymnasium.world import create_gym_world
from absrl.worlds.registry import open_world

minigrid = pytest.importorskip("minigrid")

FORWARD = 2


def test_label_order_matches_minigrid_encoding():
    constants = minigrid.core.constants

    assert list(OBJECT_TYPES) == list(constants.OBJECT_TO_IDX)
    assert list(COLORS) == list(constants.COLOR_TO_IDX)
    assert list(DOOR_STATES) == list(constants.STATE_TO_IDX)


def test_stock_variables_are_named_relative_to_agent():
    world = open_world("gym:MiniGrid-Empty-5x5-v0")
    state = world.dynamics.reset(np.random.default_rng(0))

    values = zip(world.view.variables, world.dynamics.point(state), strict=True)
    labels = {variable.name: variable.labels[int(value)] for variable, value in values}

    assert (labels["direction"], labels["object 1 left"]) == ("right", "wall")
    assert labels["object 2 ahead 2 right"] == "goal"


def test_stock_spec_has_step_limit_return_bound_and_action_names():
    spec = open_world("gym:MiniGrid-Empty-5x5-v0").view

    assert (spec.max_steps, spec.max_return, spec.actions[FORWARD]) == (100, 1, "forward")


def test_video_has_symbol_of_each_cell():
    video = open_world("gym:MiniGrid-Empty-5x5-v0").render_video(lambda _: FORWARD, 0)

    assert [bytes(row) for row in video.symbols[1]] == [
        b"#####", b"# > #", b"#   #", b"#  G#", b"#####",
    ]  # fmt: skip


def test_observation_wrapper_keeps_success_rule_and_action_names():
    env = minigrid.wrappers.ImgObsWrapper(gymnasium.make("MiniGrid-Empty-5x5-v0"))

    spec = create_gym_world(env).view

    assert (spec.variables[0].name, spec.actions[FORWARD]) == ("x[0,0,0]", "forward")
    assert spec.has_success


@pytest.mark.parametrize("name", ["DoorKey-5x5", "MultiRoom-N2-S4", "LavaCrossingS9N1", "Unlock"])
def test_fixed_layout_optimal_return_matches_stock_env(name):
    world = open_world(f"gym:MiniGrid-{name}-v0@3")
    stock_env, rng = gymnasium.make(f"MiniGrid-{name}-v0"), np.random.default_rng(0)
    stock_env.reset(seed=3)
    policy = exact.solve_mdp(world.table, 0.99).q.argmax(axis=1)

    state, outcome_flags, layout_return, stock_return = world.dynamics.reset(rng), 0, 0, 0
    while not outcome_flags:
        stock_return += stock_env.step(policy[state])[1]
        expected = world.table.step(state, policy[state], rng)
        state, reward, outcome_flags = world.dynamics.step(state, policy[state], rng)
        assert (state, reward, outcome_flags) == expected
        assert world.view.coordinates[state, 1::-1].tolist() == list(stock_env.unwrapped.agent_pos)
        layout_return += reward

    assert outcome_flags == TERMINATED | SUCCESS
    assert layout_return == pytest.approx(stock_return)


def test_fixed_layout_has_variables_and_marks_for_door_and_key():
    spec = open_world("gym:MiniGrid-DoorKey-5x5-v0@0").view

    names = [variable.name for variable in spec.variables]
    assert names == ["row", "col", "heading", "carrying", "yellow door", "yellow key"]
    assert {mark.symbol for mark in spec.marks} == set("KLD/")


def test_fixed_layout_mdp_matches_step_when_key_is_moved():
    world, rng = open_world("gym:MiniGrid-DoorKey-5x5-v0@0"), np.random.default_rng(0)

    key_locations, outcome_flags = set(), TERMINATED
    for action in rng.integers(7, size=2000):
        if outcome_flags:
            state = world.dynamics.reset(rng)
        expected_state, *_ = world.table.step(state, action, rng)
        state, _, outcome_flags = world.dynamics.step(state, action, rng)
        assert state == expected_state
        key_locations.add(world.view.coordinates[state, -1])

    assert len(key_locations) > 3


def test_fixed_layout_has_no_mdp_when_obstacles_move():
    world = create_gym_world(FixedLayout(gymnasium.make("MiniGrid-Dynamic-Obstacles-5x5-v0")))

    assert (world.table, world.view.deterministic) == (None, False)
