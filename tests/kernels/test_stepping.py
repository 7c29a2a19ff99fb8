"""A kernel's interface to compiled dynamics and to dynamics in Python."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
from numba.core.errors import TypingError

from absrl.kernels.jit import kernel
from absrl.kernels.stepping import give_up, has_room, start_at, start_if_needed, take_step
from absrl.worlds.base import SUCCESS, TERMINATED
from tests.helpers import make_maze_env, make_training_context

UP, RIGHT, DOWN, LEFT = range(4)
TRUNCATE = -1
STEP_REWARD = 1.0


@kernel
def execute_actions(env, rng, actions, next_states):
    index = 0
    while has_room(env) and index < len(actions):
        start_if_needed(env, rng)
        if actions[index] == TRUNCATE:
            give_up(env)
        else:
            next_states[index] = take_step(env, rng, actions[index])[0]
        index += 1


def play_actions(world, actions, **limits):
    """Return the session, and the learner state after each action; -1 if no step was taken."""
    session, _ = make_training_context(world, "sweeping")
    next_states = np.full(len(actions), -1)
    session.play(execute_actions, np.array(actions), next_states, **limits)
    return session, next_states.tolist()


def test_take_step_indexes_states_in_order_of_first_visit():
    session, states = play_actions(make_maze_env("..S.G"), [LEFT, LEFT, TRUNCATE, RIGHT, LEFT])

    assert states == [1, 2, -1, 3, 0]
    assert session.state_features[:, 1].tolist() == [2, 1, 0, 3]
    assert session.action_masks[:, LEFT].tolist() == [True, True, False, True]


def test_give_up_truncates_episode():
    session, _ = play_actions(make_maze_env("..S.G"), [LEFT, LEFT, TRUNCATE, RIGHT, LEFT])

    assert session.episodes[["steps", "truncated"]].tolist() == [(2, 1)]


def test_has_room_stops_kernel_before_capacity_is_exceeded():
    session, states = play_actions(make_maze_env("S......G"), [RIGHT] * 6, capacity=4)

    assert states == [1, 2, -1, -1, -1, -1]
    assert session.visited_state_count == 3


def test_env_handle_hides_contents_from_kernel():
    session, _ = make_training_context(make_maze_env("S.G"), "sweeping")

    with pytest.raises(TypingError, match="Unknown attribute '_contents'"):
        session.play(kernel(lambda env, rng: env._contents.dynamics.next_state))


def test_start_at_raises_when_states_are_not_enumerated():
    session, _ = make_training_context(make_maze_env("S.G"), "sweeping")

    with pytest.raises(PermissionError):
        session.play(kernel(lambda env, rng: start_at(env, 0)))


class CorridorDynamics(NamedTuple):
    """A user's dynamics that numba could compile. No cached kernel may contain their code."""

    def reset(self, rng):
        return 0

    def step(self, state, action, rng):
        if action == UP:
            raise ZeroDivisionError("from the dynamics")
        return state + 1, STEP_REWARD, (TERMINATED | SUCCESS) * (state == 1)

    def observe(self, state, variable):
        return state * variable

    def is_open(self, state, action):
        return True


@pytest.fixture
def corridor_world():
    return replace(make_maze_env("S.G"), dynamics=CorridorDynamics(), table=None)


def test_user_dynamics_are_not_compiled_into_kernel(corridor_world, monkeypatch):
    first_session, _ = play_actions(corridor_world, [RIGHT] * 2)
    monkeypatch.setitem(globals(), "STEP_REWARD", 4.0)
    second_session, _ = play_actions(corridor_world, [RIGHT] * 2)

    assert first_session.episodes["return"].tolist() == [2]
    assert second_session.episodes["return"].tolist() == [8]


def test_exception_from_user_dynamics_propagates_through_kernel(corridor_world):
    with pytest.raises(ZeroDivisionError, match="from the dynamics"):
        play_actions(corridor_world, [RIGHT, UP])
