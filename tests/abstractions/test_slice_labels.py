import absrl
from absrl.abstractions.slice_labels import format_slice_label
from absrl.abstractions.slices import Slices


def test_format_slice_label_lists_flag_values():
    slices = Slices(absrl.load(absrl.parse_maze("S.#\n.F.\n..G")).view)

    labels = [format_slice_label(slices.variables, values, 20) for values in slices.all_slices]

    assert labels == ["flags 0", "flags 1"]
