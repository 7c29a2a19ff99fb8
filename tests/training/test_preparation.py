"""Which method and preset a run gets, from its arguments, its maze and a previous run."""

import pytest

import absrl
from absrl.errors import InputError
from absrl.record.summary_formatting import format_summary_lines
from absrl.training.preparation import prepare_run
from absrl.training.request import RunRequest

GRID = "S..#\n.F..\n#..G\n"
SHORT_RUN = {"episodes": 3, "explore_episodes": 20}


@pytest.fixture
def maze_path(tmp_path):
    (path := tmp_path / "maze.txt").write_text(f"method: uniform-paper\n{GRID}")
    return str(path)


def get_method_and_preset(config):
    return config.method, config.preset


def test_run_uses_and_stores_header_method(maze_path, tmp_path):
    absrl.run(maze_path, out=tmp_path / "run", **SHORT_RUN)

    stored = absrl.open_run(tmp_path / "run")
    assert (
        get_method_and_preset(stored.header)
        == get_method_and_preset(stored.summary)
        == ("uniform", "paper")
    )
    assert stored.view.maze.method == "uniform-paper"
    assert format_summary_lines(stored.summary)[0] == "maze · UNIFORM · seed 0"


def test_run_with_hook_ignores_header_method(maze_path):
    result = absrl.run(maze_path, embed_with=lambda experience: experience.points, episodes=3)

    assert get_method_and_preset(result.header) == ("topology", "default")


def test_prepare_with_named_hook_ignores_header_method(maze_path):
    request = RunRequest(maze_path, settings={"partition_with": "builtins:len"})

    assert get_method_and_preset(prepare_run(request).config) == ("topology", "default")


@pytest.mark.parametrize(
    ("previous_method", "method", "expected_preset"),
    [
        ("uniform", None, "default"),
        ("uniform-paper", None, "paper"),
        ("uniform-paper", "uniform", "paper"),
        ("uniform-paper", "Uniform-Paper", "paper"),
    ],
)
def test_prepare_keeps_previous_method(maze_path, previous_method, method, expected_preset):
    previous = absrl.run(maze_path, previous_method, regions=2, **SHORT_RUN)

    config = prepare_run(RunRequest(maze_path, method=method), previous_result=previous).config

    assert get_method_and_preset(config) == ("uniform", expected_preset)
    assert config.settings.regions == 2


@pytest.mark.parametrize(
    ("previous_method", "arguments"),
    [("uniform", {"method": "uniform-paper"}), ("uniform-paper", {"preset": "default"})],
)
def test_run_rejects_other_preset_than_previous_run(maze_path, previous_method, arguments):
    previous = absrl.run(maze_path, previous_method, **SHORT_RUN)

    with pytest.raises(InputError, match="preset"):
        absrl.run(maze_path, start_from=previous, **arguments)


def test_prepare_trains_on_first_world_with_header_method(maze_path, tmp_path):
    (first := tmp_path / "first.txt").write_text(f"method: q\n{GRID}")

    prepared = prepare_run(RunRequest(maze_path, start_from=str(first), settings=SHORT_RUN))

    assert get_method_and_preset(prepared.warm_start.checkpoint) == ("uniform", "paper")
