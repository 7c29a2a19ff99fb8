"""Step counting, settings and evaluation of a user's generator function."""

import copy
from contextlib import suppress

import gymnasium
import numpy as np
import pytest

import absrl
from absrl.record.events import GreedyActionsEvent
from absrl.record.reader import RunReader
from tests.helpers import make_maze_env

UP, RIGHT, DOWN, LEFT = range(4)


def play_fixed_action(env, seed, action=RIGHT, rounds=20, Shape=(1, 2), label=None):
    """Run `rounds` episodes of `action`. `Shape` and `label` exist to test setting types."""
    for _ in range(rounds):
        env.reset()
        env.reset()  # A reset with no step must not count as an episode.
        while not any(env.step(action)[2:4]):
            pass
        yield lambda observation: action


def test_run_counts_steps_of_custom_learner():
    summary = absrl.run(make_maze_env("S...G"), play_fixed_action).summary

    assert (summary.steps_total, summary.episodes) == (80, 20)


def test_run_evaluates_yielded_policy():
    summary = absrl.run(make_maze_env("S...G"), play_fixed_action).summary

    assert summary.solved and summary.greedy_steps == 4
    assert summary.steps_to_solve == 12  # The first yield at or after step 10.


def test_run_stores_yielded_policy_as_table(tmp_path):
    result = absrl.run(make_maze_env("S...G"), play_fixed_action, out=tmp_path)

    assert result.header.given == ("method",)
    assert result.act(0) == absrl.open_run(tmp_path).act(0) == RIGHT
    event = RunReader(tmp_path).read_latest_event(GreedyActionsEvent)
    assert event.policy.tolist() == [RIGHT] * 5


def test_evaluation_does_not_mask_invalid_action():
    summary = absrl.run(make_maze_env("max_steps: 9\nS...G"), play_fixed_action, action=UP).summary

    assert summary.solved is False
    assert summary.greedy_success == 0


def test_settings_take_types_of_keyword_defaults():
    settings = {"rounds": "1e1", "shape": "(3, 4)", "label": "plain"}

    header = absrl.run(make_maze_env("S.G"), f"{__name__}:play_fixed_action", **settings).header

    assert header.chosen == {"rounds": 10, "Shape": (3, 4), "label": "plain"}


def test_unknown_setting_suggests_similar_keyword():
    with pytest.raises(absrl.InputError, match="Did you mean rounds"):
        absrl.run(make_maze_env("S.G"), play_fixed_action, round=3)


def test_step_limit_ends_episode_when_learner_suppresses_exceptions():
    def ignore_exceptions(env, seed):
        yield lambda observation: LEFT
        env.reset()
        while True:
            with suppress(Exception):
                env.step(LEFT)

    summary = absrl.run(make_maze_env("S.G"), ignore_exceptions, step_limit=300).summary

    assert (summary.steps_total, summary.episodes, summary.cut_off) == (300, 1, True)


def test_custom_learner_uses_spaces_of_gymnasium_env():
    def yield_balancing_policy(env, seed):
        assert env.observation_space.shape == (4,)
        yield lambda observation: int(observation[2] + observation[3] > 0)

    env = gymnasium.make("CartPole-v1", max_episode_steps=20)

    result = absrl.run(env, yield_balancing_policy)

    assert (result.summary.greedy_return, result.summary.steps_total) == (20, 0)
    assert result.act(np.array([0, 0, 0.1, 0])) == 1


def yield_nothing(env, seed):
    yield from ()


def yield_integer(env, seed):
    yield 3


def yield_out_of_range_policy(env, seed):
    yield lambda observation: 9


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (yield_nothing, "yielded no policy"),
        (yield_integer, "yielded a int"),
        (yield_out_of_range_policy, "returned 9"),
        (lambda env, seed: None, "not a generator"),
        (lambda env: None, r"must take \(env, seed\)"),
        ("no_such_module:learn", "cannot be imported"),
    ],
)
def test_run_rejects_malformed_custom_learner(method, message):
    with pytest.raises(absrl.InputError, match=message):
        absrl.run(make_maze_env("S.G"), method)


@pytest.mark.parametrize("copy_env", [copy.copy, copy.deepcopy])
def test_env_copy_extracts_features(copy_env):
    def use_env_copy(env, seed):
        env_copy = copy_env(env)
        yield lambda observation: RIGHT if env_copy.point(observation)[1] < 2 else LEFT

    assert absrl.run(make_maze_env("S.G"), use_env_copy).summary.solved


@pytest.mark.parametrize("copy_env", [copy.copy, copy.deepcopy])
def test_env_copy_rejects_reset(copy_env):
    with pytest.raises(absrl.InputError, match="a copy of env"):
        absrl.run(make_maze_env("S.G"), lambda env, seed: play_fixed_action(copy_env(env), seed))


def test_act_uses_tabulated_policy_when_world_is_maze():
    def yield_lookup_policy(env, seed):
        yield [RIGHT, LEFT, UP].__getitem__

    result = absrl.run(make_maze_env("rules: wumpus\n\nS.G"), yield_lookup_policy)

    assert [result.act(1), result.act((0, 0)), result.act((0, 1))] == [LEFT, RIGHT, LEFT]
    with pytest.raises(absrl.InputError, match="no observation"):
        result.act(-1)
