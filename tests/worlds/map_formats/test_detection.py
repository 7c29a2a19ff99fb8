"""Format detection through `absrl info`, against hand-counted shortest paths."""

import json

import pytest
from click.testing import CliRunner

from absrl.cli.info import info


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("height 2\nwidth 3\nmap\n.T.\n...", "--start 0,0 --goal 0,2", ("movingai", 2, 3, 4)),
        ("S;1;F\n0;0;0", "--wall 1", ("matrix", 2, 3, 4)),
        ("S;1;F\n0;0;0", "--wall 0", ("matrix", 2, 3, 2)),
        ("SHG\nFFF", "", ("frozenlake", 2, 3, 4)),
        ("SHG\nFFF", "--format absrl", ("absrl", 2, 3, 4)),
        ("alg\n---", "", ("simple_rl", 2, 3, 4)),
        ("+--+--+\n|p |g |\n+  +  +\n|     |\n+--+--+", "", ("lineart", 2, 2, 3)),
        ("scale: 2\n.SG", "--flag 0,0", ("absrl", 2, 6, 6)),
    ],
)
def test_info_command_reports_format_size_and_optimal_steps(tmp_path, text, options, expected):
    path = tmp_path / "maze"
    path.write_text(text)

    report = json.loads(CliRunner().invoke(info, [str(path), *options.split(), "--json"]).output)

    assert (report["format"], report["rows"], report["cols"], report["optimal_steps"]) == expected
