"""The exported module policy.py."""

import ast
import runpy
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from click.testing import CliRunner

import absrl
from absrl.cli.export import export
from absrl.export.policy_module import generate_policy_source
from absrl.gym.env import WorldEnv
from tests.export.helpers import TREE, UNSAFE_NAME, make_result_with_name
from tests.regression.archives import extract_released_runs

FORMAT_1_RUN = extract_released_runs(1) / "cat-water"


def export_policy(run_directory, output_directory):
    """Run `absrl export --only=policy`, and return the generated function `act`."""
    arguments = [str(run_directory), "--only=policy", "--out", str(output_directory)]
    outcome = CliRunner().invoke(export, arguments)
    assert outcome.exit_code == 0, outcome.exception
    return runpy.run_path(str(output_directory / "policy.py"))["act"]


def sample_observations(world, step_count=150):
    """Return the observations of a random walk, which includes states that a run never visited."""
    is_gymnasium = world.startswith("gym:")
    env = gymnasium.make(world.removeprefix("gym:")) if is_gymnasium else WorldEnv(world)
    env.action_space.seed(0)
    observations = [env.reset(seed=0)[0]]
    for _ in range(step_count):
        observation, _, terminated, truncated, _ = env.step(env.action_space.sample())
        observations.append(env.reset()[0] if terminated or truncated else observation)
    return observations


def sample_features(result):
    low, high = np.array([(variable.low, variable.high) for variable in result.view.variables]).T
    return np.random.default_rng(0).uniform(low, high, (200, len(low)))


def list_node_types(source):
    return [type(node) for node in ast.walk(ast.parse(source))]


@pytest.mark.parametrize(
    ("world", "method"),
    [
        *(("four_rooms", method) for method in ("topology", "uniform", "cat", "q", "sweeping")),
        ("four_rooms", "examples.q_learning:learn"),
        ("gym:Blackjack-v1", "q"),
        ("gym:MiniGrid-Empty-Random-5x5-v0", "sweeping"),
        ("gym:Pendulum-v1", "cat"),
        ("water", "cat"),
    ],
)
def test_exported_policy_matches_result_act(world, method, tmp_path):
    step_limit = 1500 if world.startswith("gym:") else 6000
    result = absrl.run(world, method, step_limit=step_limit, out=tmp_path / "run")
    observations = sample_observations(world)

    act = export_policy(tmp_path / "run", tmp_path / "out")

    np.testing.assert_equal(list(map(act, observations)), list(map(result.act, observations)))


def test_exported_policy_matches_result_act_when_run_has_format_1(tmp_path):
    result = absrl.open_run(FORMAT_1_RUN)
    features = sample_features(result)
    expected = list(map(result.act, features))

    act = export_policy(FORMAT_1_RUN, tmp_path)

    assert list(map(act, features)) == expected
    assert len(set(expected)) > 1


def test_exported_policy_runs_without_absrl(tmp_path):
    result = absrl.open_run(FORMAT_1_RUN)
    observation = sample_features(result)[0]
    export_policy(FORMAT_1_RUN, tmp_path)
    code = "import sys; sys.modules['absrl'] = None; import policy; "
    code += f"print(policy.act({observation.tolist()}))"

    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path)

    assert int(output) == result.act(observation)


def test_policy_source_stores_names_as_data():
    plain_source = generate_policy_source("", make_result_with_name("a"), TREE)

    source = generate_policy_source(UNSAFE_NAME, make_result_with_name(UNSAFE_NAME), TREE)

    assert list_node_types(source) == list_node_types(plain_source)
    exec(source, namespace := {})
    assert namespace["ACTION_NAMES"] == [UNSAFE_NAME, UNSAFE_NAME * 2]
    assert namespace["act"]([-1, 2]) == 1
