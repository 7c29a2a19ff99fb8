import csv
import json
import signal
import subprocess
import sys
import time

import pytest

from absrl.cli.main import main
from absrl.record.reader import RunReader, is_run_directory
from absrl.training.request import RunRequest
from absrl.worlds.options import WorldOptions


@pytest.fixture
def run_cli(monkeypatch, capsys, tmp_path):
    """A function that runs `absrl` in `tmp_path`, and returns its status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run_main(*arguments):
        monkeypatch.setattr(sys, "argv", ["absrl", *arguments])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code or 0, *capsys.readouterr()

    return run_main


def test_run_prints_summary_that_matches_run_directory(run_cli, tmp_path):
    (tmp_path / "m.txt").write_text("S.F\n.#.\n..G\n")
    status, output, _ = run_cli("run", "m.txt", "--episodes", "20", "--json")
    (run_directory,) = (tmp_path / "runs").iterdir()
    summary = json.loads(output)
    assert status == 0 and run_directory.name.startswith("m-topology-")
    assert summary == json.loads((run_directory / "summary.json").read_text())
    assert summary["greedy_path"] == [[0, 0], [0, 1], [0, 2], [1, 2], [2, 2]]
    assert (summary["optimal_steps"], summary["optimal_return"]) == (4, 9998)
    assert {"load", "learn"} <= set(summary["seconds"])
    rows = list(csv.DictReader((run_directory / "episodes.csv").read_text().splitlines()))
    assert [row["phase"] for row in rows].count("learn") == 20
    assert int(rows[-1]["total_steps"]) == summary["steps_total"]
    assert (rows[-1]["return"], rows[-1]["flags"]) == ("9998", "1")


def test_run_reports_unsolved_task(run_cli):
    status, output, _ = run_cli("run", "traps", "--method", "q", "--episodes", "1")
    assert status == 0 and "Not solved" in output


def test_info_prints_size_and_optimum_as_json(run_cli, tmp_path):
    (tmp_path / "m.txt").write_text("scale: 2\nS.\n#G\n")
    fields = json.loads(run_cli("info", "m.txt", "--json")[1])
    expected = {"rows": 4, "cols": 4, "states": 12, "optimal_steps": 4, "optimal_return": -3}
    assert fields | expected == fields


def test_options_override_config_file(run_cli, tmp_path):
    config = 'Method = "Q"\r\nseed = 5\r\nepisodes = 3\r\nalpha = 0.25\r\ngamma = 0.5\r\n'
    (tmp_path / "c.toml").write_text(config, encoding="utf-8-sig")
    run_cli("run", "four_rooms", "--config", "c.toml", "--set", "gamma=0.75", "--out", "o")
    header = RunReader(tmp_path / "o").header
    assert (header.method, header.seed) == ("q", 5)
    assert header.chosen == {"episodes": 3, "alpha": 0.25, "gamma": 0.75}


def test_request_round_trips_through_cli_arguments(run_cli, tmp_path):
    (tmp_path / "-m.txt").write_text("....\n....\n")
    options = WorldOptions(start=(0, 0), goals=((1, 3),), flags=((0, 2),))
    request = RunRequest("-m.txt", options, "uniform", "paper", 2, {"episodes": 2, "regions": None})
    arguments = ["--out", "o", "--set", "explore_episodes=9", *request.to_cli_arguments()]
    assert run_cli("run", *arguments)[0] == 0
    header = RunReader(tmp_path / "o").header
    assert (header.options, header.preset, header.settings["regions"]) == (options, "paper", None)


@pytest.mark.parametrize(
    ("maze_text", "arguments", "expected_message"),
    [
        (None, [], "no such file"),
        ("", [], "no grid"),
        ("S..\n..\n..G\n", [], "line 2"),
        ("S.?G\n", [], "?"),
        ("colour: red\nSG\n", [], "colour"),
        ("..G\n", [], "--start"),
        ("S..\n", [], "--goal"),
        ("S#G\n", [], "cannot be reached"),
        ("S.G.F\n", [], "flag at 0,4"),
        ("S." + "F" * 30 + "G\n", [], "10 million states"),
        ("SG\n", ["--set", "alpha=2"], "alpha=2"),
        ("SG\n", ["--set", "alpha=nan"], "alpha=nan"),
        ("SG\n", ["--set", "alhpa=1"], "Did you mean alpha"),
        ("SG\n", ["--set", "alpha"], "KEY=VALUE"),
        ("SG\n", ["--episodes", "0"], "episodes=0"),
        ("SG\n", ["--method", "dqn"], "topology"),
        ("SG\n", ["--method", "cat-paper", "--preset", "default"], "contradicts preset default"),
        ("method: os:system\nSG\n", [], "line 1: method cannot be 'os:system'"),
        ("SG\n", ["--wall", "0"], "--wall is for a matrix of 0s and 1s. It is read as absrl."),
        ("SG\n", ["--success", "terminated"], "--success is for a gym: world"),
        ("SG\n", ["--method", "q", "--method", "cat"], "absrl sweep"),
        ("SG\n", ["--config", "none.toml"], "none.toml"),
        ("SG\n", ["--out", "."], "in use"),
        ("SG\n", ["--out", "m.txt"], "in use"),
        ("SG\n", ["--out", "m.txt/run"], "cannot write"),
    ],
)
def test_run_prints_one_line_and_exits_2_when_input_is_invalid(
    run_cli, tmp_path, maze_text, arguments, expected_message
):
    if maze_text is not None:
        (tmp_path / "m.txt").write_text(maze_text)
    status, output, error = run_cli("run", "m.txt", *arguments)
    assert (status, output, error.count("\n")) == (2, "", 1)
    assert expected_message in error
    expected_files = [] if maze_text is None else [maze_text]
    assert [path.read_text() for path in tmp_path.iterdir()] == expected_files


@pytest.mark.parametrize("command", ["info", "sweep", "report", "export"])
@pytest.mark.parametrize("name", ["x" * 300, "~no such user/m.txt", "~no such user/m.toml"])
def test_command_exits_2_when_path_is_inaccessible(run_cli, command, name):
    status, _, error = run_cli(command, name)
    assert (status, error.count("\n")) == (2, 1) and name in error


def test_sweep_applies_world_option_only_to_worlds_that_support_it(run_cli, tmp_path):
    (tmp_path / "m.csv").write_text("S,1,G\n0,0,0\n")
    worlds = ["m.csv", "wumpus_4", "gym:FrozenLake-v1"]
    options = ["--wall=1", "--success=terminated"]
    sweep_options = ["--method=q", "--episodes=1", "--seeds=1", "--workers=1", "--out=o"]
    assert run_cli("sweep", *worlds, *options, *sweep_options)[0] == 0
    assert "S#G" in (tmp_path / "o/worlds/0/m.txt").read_text()
    lake_options = json.loads((tmp_path / "o/sweep.json").read_text())["worlds"][2]["options"]
    assert (lake_options["wall"], lake_options["success"]) == (None, "terminated")
    status, _, error = run_cli("sweep", *worlds[1:], *options)
    assert status == 2 and "--wall is for a matrix of 0s and 1s, and none of these" in error


def test_run_escapes_control_characters_in_file_name(run_cli, tmp_path):
    (tmp_path / "\x1b[2J.txt").write_text("SG\n")
    status, output, _ = run_cli("run", "\x1b[2J.txt", "--episodes", "1")
    assert status == 0 and "\x1b" not in output and "\\x1b[2J" in output


def test_settings_lists_default_and_paper_values(run_cli):
    (row,) = (line for line in run_cli("settings")[1].splitlines() if line.startswith("omega"))
    assert row.split()[1:3] == ["1.0", "300.0"]


def test_settings_names_column_of_paper_method(run_cli):
    title, _, *rows = run_cli("settings", "basic", "--method", "Topology-Paper")[1].splitlines()

    assert title == "topology-paper on 'basic': TOPOLOGY uses the paper column"
    assert ["omega", "1.0", "300.0"] in [row.split()[:3] for row in rows]


def test_info_shows_header_method(run_cli, tmp_path):
    (tmp_path / "m.txt").write_text("method: cat-paper\nS.G\n")

    assert ["method", "cat-paper"] in map(str.split, run_cli("info", "m.txt")[1].splitlines())


def test_run_accepts_paper_name_in_config_file(run_cli, tmp_path):
    (tmp_path / "c.toml").write_text('method = "CAT-Paper"\nepisodes = 2\n')

    status, output, _ = run_cli("run", "wumpus_4", "--config", "c.toml")

    (run_directory,) = (tmp_path / "runs").iterdir()
    assert (status, output.splitlines()[0]) == (0, "wumpus_4 · CAT+RL · seed 0")
    assert run_directory.name.startswith("wumpus_4-cat-paper-")


def test_run_suggests_method_option_for_method_given_as_world(run_cli):
    assert "give --method topology-paper." in run_cli("run", "topology-paper")[2]


def test_run_suggests_gym_prefix_when_world_is_environment(run_cli, tmp_path):
    (tmp_path / "tank.py").write_text("import gymnasium\nimport numpy as np\n")
    assert "give gym:tank:ID." in run_cli("run", "tank.py")[2]
    assert "give gym:CartPole-v1." in run_cli("run", "CartPole-v1")[2]


def learn_with_typed_settings(env, seed, policy="MlpPolicy", verbose=False):
    yield lambda observation: 0


def test_settings_lists_custom_method_values_in_set_syntax(run_cli):
    output = run_cli("settings", "wumpus_4", "--method", f"{__name__}:learn_with_typed_settings")[1]
    rows = [line.split()[:3] for line in output.splitlines()]
    assert ["policy", "MlpPolicy", "The"] in rows and ["verbose", "false", "The"] in rows


def test_run_names_preset_that_has_unknown_setting(run_cli):
    status, _, error = run_cli("run", "wumpus_4", "--set", "alpha=0.3")
    assert status == 2 and "cat has no setting 'alpha'. Only --preset paper has that." in error


def test_run_records_failure_when_terminated(tmp_path):
    arguments = ["run", "four_rooms", "--method", "q", "--episodes", "100000000", "--out", tmp_path]
    with subprocess.Popen(
        [sys.executable, "-m", "absrl", *arguments], stderr=subprocess.DEVNULL
    ) as process:
        while process.poll() is None and not (
            is_run_directory(tmp_path) and len(RunReader(tmp_path).episodes)
        ):
            time.sleep(0.05)
        process.terminate()
    record = RunReader(tmp_path)
    assert (process.returncode, record.status) == (130, "failed")
    assert "stopped" in record.error_message and len(record.episodes)
