import pytest

from absrl.abstractions.slice_labels import abbreviate_slice, format_slice_label
from absrl.abstractions.slices import Slices
from absrl.worlds.grid.world import create_grid_world
from absrl.worlds.map_formats.reader import parse_maze

TAXI_MAZE = "rules: taxi\nD.D\n..D"


def make_slices(maze_text):
    return Slices(create_grid_world(parse_maze(maze_text)).view)


@pytest.mark.parametrize(
    ("available_width", "expected"),
    [
        (40, "passenger at depot 1, going to depot 3"),
        (30, "passenger depot 1 → depot 3"),
        (20, "depot 1 → depot 3"),
        (5, "1 → 3"),
        (3, "1→3"),
    ],
)
def test_taxi_slice_label_shortens_to_available_width(available_width, expected):
    variables = make_slices(TAXI_MAZE).variables

    assert format_slice_label(variables, (0, 2), available_width) == expected


def test_taxi_slice_label_names_taxi_when_passenger_is_aboard():
    variables = make_slices(TAXI_MAZE).variables

    assert format_slice_label(variables, (3, 0), 40) == "passenger in taxi, going to depot 1"
    assert abbreviate_slice(variables, (3, 0)) == "t→1"


def test_slice_abbreviations_are_unique_with_equal_width():
    slices = make_slices("rules: taxi\n" + "D." * 11)

    abbreviations = {abbreviate_slice(slices.variables, values) for values in slices.all_slices}

    assert len(abbreviations) == len(slices.all_slices)
    assert set(map(len, abbreviations)) == {5}
