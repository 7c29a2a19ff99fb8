"""Parsing of sweep files."""

import pytest

from absrl.errors import InputError
from absrl.experiments.plan import plan_sweep
from absrl.experiments.spec import read_spec


@pytest.mark.usefixtures("maze_path")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_read_spec_accepts_any_encoding_and_key_spelling(tmp_path, encoding):
    path = tmp_path / "custom.toml"
    text = """
        Seeds = 3
        first-seed = 100
        Worlds = [{ world = "rooms.txt", start = [3, 0] }]
        methods = "Q"
        settings = { Epsilon-Start = 0.5, q.alpha = 0.5 }
        [[part]]
        name = "plain"
        [[part]]
        vary = { alpha = [0.25, 0.5] }
    """
    path.write_text(text, encoding=encoding, newline="\r\n")

    plan = plan_sweep(read_spec(path))

    manifest = plan.manifest
    assert [run.seed for run in manifest.list_group_runs(1)] == [100, 101, 102]
    assert [group.format_label() for group in manifest.groups] == ["q alpha=0.5", "q alpha=0.25"]
    assert [(part.name, part.groups) for part in manifest.parts] == [
        ("plain", (0,)),
        ("part2", (1, 0)),
    ]
    assert "\nS......." in plan.maze_texts[0]


@pytest.mark.usefixtures("maze_path")
def test_key_prefix_applies_to_listed_method_name(tmp_path):
    (path := tmp_path / "both.toml").write_text(
        'worlds = ["rooms.txt"]\nmethods = ["topology", "Topology-Paper"]\n'
        "[settings]\ntopology.omega = 2\n[vary]\nTopology-Paper.regions = [2, 3]\n"
    )

    groups = plan_sweep(read_spec(path)).manifest.groups

    assert [(group.preset, group.chosen) for group in groups] == [
        ("default", {"omega": 2}),
        ("paper", {"regions": 2}),
        ("paper", {"regions": 3}),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("world = 'basic'", "unknown key 'world'. Did you mean worlds"),
        ("alpha = 0.5", r"go in \[settings\]"),
        ("seeds = 0", "seeds is 0"),
        ("seeds = [1, 2]", "seeds is"),
        ("figures = ['pie']", "'pie'"),
        ("[settings]\nalpha = [1, 2]", r"go in \[vary\]"),
        ("[vary]\nalpha = []", "vary.alpha"),
        ("settings.alpha = 1\nvary.alpha = [1]", "both set and varied"),
        ("seeds = = 2", "line 1"),
    ],
)
def test_read_spec_error_names_file_and_cause(tmp_path, text, message):
    (path := tmp_path / "bad.toml").write_text(text)

    with pytest.raises(InputError, match=f"bad.toml: .*{message}"):
        read_spec(path)
