"""The lines of a text file that hold its grid, with their line numbers."""

from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from absrl.errors import InputError
from absrl.worlds.maze_errors import check_cell_limit, make_file_error

type CodePoints = NDArray[np.unsignedinteger]

SPACE = ord(" ")


def encode_characters(text: str) -> CodePoints:
    """Return the code point of each character, as uint8 for ASCII text and otherwise as uint32."""
    if text.isascii():
        return np.frombuffer(text.encode(), np.uint8)
    return np.frombuffer(text.encode("utf-32-le", "replace"), np.uint32)


@dataclass
class TextRows:
    """The text of each row of a grid, and its 1-based line number in the file `source`."""

    source: str
    texts: list[str]
    line_numbers: NDArray[np.intp]

    def make_error(self, row: int, message: str) -> InputError:
        """Return an error that is located at the line of `texts[row]`."""
        return make_file_error(self.source, message, int(self.line_numbers[row]))

    def compute_lengths(self) -> NDArray[np.intp]:
        """Return the number of characters in each row."""
        return np.fromiter(map(len, self.texts), np.intp, len(self.texts))

    def select_rows(self, mask: NDArray[np.bool_]) -> TextRows:
        """Return the rows where `mask` is true, or raise `InputError` if there are none."""
        check_cell_limit(self.source, int(mask.any()), 1)
        if mask.all():
            return self
        texts = list(compress(self.texts, mask.tolist()))
        return TextRows(self.source, texts, self.line_numbers[mask])

    def to_code_array(self, width: int) -> CodePoints:
        """Return the code points of the rows, padded with spaces to shape (row_count, width)."""
        lengths, flat_codes = self.compute_lengths(), encode_characters("".join(self.texts))
        codes = np.full((len(lengths), width), SPACE, flat_codes.dtype)
        codes[np.arange(width) < lengths[:, None]] = flat_codes
        return codes
