"""Method names, display labels, the maze header key `method:`, and installed methods."""

import pytest

import absrl
from absrl import methods
from absrl.errors import InputError
from absrl.methods import BUILT_IN_NAMES, format_method_label, format_method_name, resolve_method
from absrl.worlds.map_formats.reader import parse_maze
from absrl.worlds.maze import HEADER_METHODS
from tests.helpers import make_maze_env


@pytest.mark.parametrize(
    ("method", "preset", "expected_name", "expected_label"),
    [
        ("topology", "paper", "topology-paper", "TOPOLOGY"),
        ("topology", "default", "topology", "TOPOLOGY+"),
        ("uniform", "paper", "uniform-paper", "UNIFORM"),
        ("uniform", "default", "uniform", "UNIFORM+"),
        ("cat", "paper", "cat-paper", "CAT+RL"),
        ("cat", "default", "cat", "CAT+RL+"),
        ("q", "paper", "q", "q (paper)"),
        ("q", "default", "q", "q"),
        ("mine:Learn", "default", "mine:Learn", "mine:Learn"),
    ],
)
def test_format_method_distinguishes_presets(method, preset, expected_name, expected_label):
    assert format_method_name(method, preset) == expected_name
    assert format_method_label(method, preset) == expected_label


@pytest.mark.parametrize(
    ("header", "method", "preset", "expected"),
    [
        ("", None, None, ("topology", "default")),
        ("", None, "paper", ("topology", "paper")),
        ("", "Uniform-PAPER", None, ("uniform", "paper")),
        ("", "cat-paper", "paper", ("cat", "paper")),
        ("method: uniform-paper", None, None, ("uniform", "paper")),
        ("method: uniform-paper", None, "default", ("topology", "default")),
        ("method: uniform-paper", None, "paper", ("topology", "paper")),
        ("method: uniform-paper", "uniform", None, ("uniform", "default")),
    ],
)
def test_resolve_method_reads_header_only_without_options(header, method, preset, expected):
    maze = parse_maze(f"rules: flags\n{header}\n\nS.G\n")

    assert resolve_method(method, preset, maze) == expected
    assert resolve_method(*expected, maze) == expected


@pytest.mark.parametrize(
    ("method", "preset", "message"),
    [
        ("topology-paper", "default", "topology-paper implies preset paper.*TOPOLOGY\\+"),
        ("q-paper", None, "no method 'q-paper'.*topology-paper"),
        ("q", "best", "no preset 'best'"),
    ],
)
def test_resolve_method_rejects_invalid_pair(method, preset, message):
    with pytest.raises(InputError, match=message):
        resolve_method(method, preset, None)


def test_header_methods_equal_built_in_names():
    assert HEADER_METHODS == BUILT_IN_NAMES


def test_entry_point_registers_method_when_another_is_broken(tmp_path, monkeypatch):
    metadata_directory = tmp_path / "plugin-1.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    (metadata_directory / "entry_points.txt").write_text(
        "[absrl.methods]\nplain = plugin:PLAIN\nbroken = missing:METHOD\n"
    )
    (tmp_path / "plugin.py").write_text("from absrl.methods import METHODS\nPLAIN = METHODS['q']\n")
    monkeypatch.syspath_prepend(tmp_path)
    load_uncached = methods._load_installed_methods.__wrapped__
    monkeypatch.setattr(methods, "_load_installed_methods", load_uncached)

    with pytest.warns(UserWarning, match="broken is skipped"):
        summary = absrl.run(make_maze_env("S.G"), "plain").summary

    assert (summary.method, summary.solved) == ("plain", True)
