"""Distances from the start, and the rejection of mazes whose task cannot be completed."""

import pytest

from absrl.errors import InputError
from absrl.worlds.grid.reachability import compute_start_distances
from absrl.worlds.grid.world import create_grid_world
from absrl.worlds.map_formats.reader import parse_maze


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("...", "no start.*--start.*--goal"),
        ("S..", "no goal.*--goal"),
        ("S#G", "goal at 0,2 cannot be reached"),
        ("SHG.", "goal at 0,2 cannot be reached"),
        ("SG.F", "flag at 0,3 cannot be reached"),
        ("scale: 3\nSG#F", "flag at 0,3 cannot be reached"),
        ("SGC", "coffee at 0,2 is not supported by the flags rules"),
        ("rules: office\nSCG", "no mail"),
        ("rules: taxi\nSD", "needs 2 depots"),
        ("SLKG", "a door whose key is out of reach"),
        ("noise: 2000\nS.G", "noise=2000.*Give them fewer values"),
        ("S." + "F" * 30 + "G", "limit of 10 million states"),
    ],
)
def test_create_grid_world_rejects_infeasible_task(text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        create_grid_world(parse_maze(text))


@pytest.mark.parametrize(
    ("text", "expected_distances"),
    [
        ("KSL.G.", [1, 0, 3, 4, 5, -1]),
        (".SLKG", [1, 0, -1, -1, -1]),
        ("SH.C", [0, 1, -1, -1]),
        ("..G", [-1, -1, -1]),
        ("rules: taxi\n.D#D", [1, 0, -1, -1]),
    ],
)
def test_compute_start_distances_accepts_any_maze(text, expected_distances):
    assert compute_start_distances(parse_maze(text)).tolist() == [expected_distances]
