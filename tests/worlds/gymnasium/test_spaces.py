"""The conversion of Gymnasium observation and action spaces to variables and action indices."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from absrl.errors import InputError
from absrl.worlds.gymnasium.env import DynamicsEnv
from absrl.worlds.gymnasium.world import create_gym_world
from tests.worlds.gymnasium.scripted_env import (
    BINARY_SPACE,
    ScriptedEnv,
    load_observation,
    run_episode,
)

LEAF_SPACES = st.sampled_from(
    [
        spaces.Discrete(3, start=-1),
        spaces.MultiBinary((2, 2)),
        spaces.MultiDiscrete([2, 3], start=[4, -2]),
        spaces.Box(-2, 2, (2, 1, 2)),
        spaces.Box(-2, 2, (), int),
    ]
)
NESTED_SPACES = st.recursive(
    LEAF_SPACES,
    lambda subspaces: (
        st.lists(subspaces, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.text(max_size=3), subspaces, min_size=1, max_size=3).map(spaces.Dict)
    ),
    max_leaves=4,
)


def get_variable_names(spec):
    return [variable.name for variable in spec.variables]


def flatten_numbers(value):
    if isinstance(value, dict | tuple):
        children = value.values() if isinstance(value, dict) else value
        return [number for child in children for number in flatten_numbers(child)]
    return np.ravel(value).tolist()


@settings(max_examples=15, derandomize=True, deadline=None)
@given(NESTED_SPACES)
def test_codec_and_generated_source_flatten_any_nested_space(space):
    space.seed(0)
    observation = space.sample()

    spec, features = load_observation(space, observation)
    namespace = {}
    exec(spec.codec.generate_source(), namespace)

    assert features == flatten_numbers(observation)
    assert namespace["read"](observation).tolist() == features
    assert namespace["write"](0) == -1


def test_variables_are_named_by_path_without_text_parts():
    agent_space = spaces.Dict(
        at=spaces.Box(0, 9, (2,), int), pair=spaces.Tuple([BINARY_SPACE, BINARY_SPACE])
    )
    space = spaces.Dict(agent=agent_space, board=spaces.MultiBinary((1, 2)), goal=spaces.Text(9))
    observation = {"agent": {"at": [7, 8], "pair": (0, 1)}, "board": [[1, 0]], "goal": "north"}

    spec, features = load_observation(space, observation)

    assert get_variable_names(spec) == [
        "agent.at[0]", "agent.at[1]", "agent.pair[0]", "agent.pair[1]", "board[0,0]", "board[0,1]",
    ]  # fmt: skip
    assert (spec.state_count, features) == (1600, [7, 8, 0, 1, 1, 0])
    assert "goal is text" in spec.notes[0]


@pytest.mark.parametrize(
    ("space", "observation", "expected"),
    [
        (spaces.Discrete(3, start=5), 6, (["state"], 3, [6])),
        (
            spaces.Tuple([spaces.Discrete(3, start=4), BINARY_SPACE]),
            (6, True),
            (["x0", "x1"], 6, [6, 1]),
        ),
    ],
)
def test_observation_keeps_its_value_when_space_has_offset(space, observation, expected):
    spec, features = load_observation(space, observation)

    assert (get_variable_names(spec), spec.state_count, features) == expected


def test_action_index_is_shifted_when_space_has_offset():
    env = ScriptedEnv()

    run_episode(create_gym_world(env), lambda *_: 0)

    assert env.received_actions == [-1]


def test_integer_space_is_discrete_when_too_large_to_enumerate():
    spec, features = load_observation(spaces.Box(0, np.inf, (3,), np.int64), np.array([1, 2, 999]))

    assert (spec.state_count, spec.is_discrete, features) == (None, True, [1, 2, 999])


def test_features_are_squashed_when_unbounded_and_otherwise_clipped():
    low = np.float32([-np.inf, 0, 0, 0])
    high = np.float32([np.inf, np.finfo(np.float32).max, 2, 2e9])

    spec, features = load_observation(spaces.Box(low, high), np.array([-3, np.inf, 2.5, 1.5e9]))

    ranges = [(variable.name, variable.low, variable.high) for variable in spec.variables]
    assert ranges == [("squashed x0", -1, 1), ("squashed x1", 0, 1), ("x2", 0, 2), ("x3", 0, 2e9)]
    assert features == [-0.75, 1, 2, 1.5e9]


@pytest.mark.parametrize(
    ("encode_state", "expected"),
    [
        pytest.param(lambda state: np.eye(16)[state], True, id="one_hot"),
        pytest.param(lambda state: np.eye(16)[state] / 2, False, id="fractions"),
        pytest.param(lambda state: np.zeros(16), False, id="constant"),
    ],
)
def test_unit_box_is_discrete_only_when_values_are_binary(encode_state, expected):
    env = gymnasium.wrappers.TransformObservation(
        gymnasium.make("FrozenLake-v1"), encode_state, spaces.Box(0, 1, (16,))
    )

    assert create_gym_world(env).view.is_discrete == expected


@pytest.mark.parametrize(
    ("space", "expected_actions"),
    [
        (spaces.MultiDiscrete([2, 2], start=[0, 5]), [[0, 5], [0, 6], [1, 5], [1, 6]]),
        (spaces.MultiBinary(2), [[0, 0], [0, 1], [1, 0], [1, 1]]),
        (spaces.Box(0, 3, (1, 1)), [[[0]], [[1.5]], [[3]]]),
        (spaces.Box(-np.inf, np.inf, (1,)), [[-1], [0], [1]]),
        (spaces.Box(0, 1, (1,), int), [[0], [1]]),
        (
            spaces.Box(-1, 1, (5,)),
            [[0] * 5, *(list(sign * row) for row in np.eye(5) for sign in (-1, 1))],
        ),
    ],
)
def test_action_indices_map_to_native_actions(space, expected_actions):
    env = ScriptedEnv(rewards=[0] * len(expected_actions))
    env.action_space = space
    world, action_indices = create_gym_world(env), iter(range(len(expected_actions)))

    run_episode(world, lambda *_: next(action_indices))

    assert len(world.view.actions) == len(expected_actions)
    assert [action.tolist() for action in env.received_actions] == expected_actions
    assert all(action in space for action in env.received_actions)


@pytest.mark.parametrize(
    ("space", "observation", "expected_message"),
    [
        (spaces.Dict(x=spaces.Sequence(BINARY_SPACE)), 0, "observation x is a Sequence"),
        (spaces.Box(0, 1, (84, 84)), 0, "more than 4,096 numbers"),
        (spaces.Text(3), "a", "hold no numbers"),
        (spaces.Dict(x=BINARY_SPACE), {"y": 0}, "is not in its observation_space"),
        (BINARY_SPACE, 2, "observation 2 is not in"),
        (BINARY_SPACE, None, "observation is None"),
        (spaces.Box(0, 1, (2,)), None, "observation is None"),
        (spaces.Box(0, 1, (2,)), 0.5, "is not in"),
        (spaces.Box(0, 1, (1,)), [np.nan], "is not in"),
    ],
)
def test_create_gym_world_rejects_invalid_observation(space, observation, expected_message):
    with pytest.raises(InputError, match=expected_message):
        create_gym_world(ScriptedEnv(space, observation))


def test_create_gym_world_rejects_huge_action_space_without_enumerating_it():
    env = ScriptedEnv()
    env.action_space = spaces.MultiDiscrete([10] * 30)

    with pytest.raises(InputError, match="more than 4,096 actions"):
        create_gym_world(env)


def test_build_observation_inverts_decode_observation():
    space = spaces.Dict(
        a=spaces.Tuple([BINARY_SPACE, spaces.MultiBinary((1, 2))]), note=spaces.Text(3)
    )
    nested_env = ScriptedEnv(space, {"a": (0, np.int8([[0, 1]])), "note": "hi"})
    for native_env in (nested_env, gymnasium.make("Taxi-v4"), gymnasium.make("Blackjack-v1")):
        env = DynamicsEnv(create_gym_world(native_env))
        spec = env.world.view
        for state in (0, 5, spec.state_count - 1):
            observation = env.build_observation(state)

            assert observation in native_env.observation_space
            assert (spec.codec.decode_observation(observation) == spec.coordinates[state]).all()
