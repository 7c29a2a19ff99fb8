"""The error for an invalid maze file, and the check of a maze's size limit."""

from absrl.errors import InputError, escape_control_characters
from absrl.worlds.maze import MAX_STATES


def make_file_error(source: str, message: str, line_number: int | None = None) -> InputError:
    """Return an error whose `message` is prefixed with the file name and the line number."""
    location = source if line_number is None else f"{source}, line {line_number}"
    return InputError(escape_control_characters(f"{location}: {message}"))


def check_cell_limit(source: str, row_count: int, column_count: int, scale: int = 1) -> None:
    """Raise `InputError` if the grid is empty, or has over `MAX_STATES` cells after scaling."""
    cell_count = row_count * column_count
    if cell_count == 0:
        raise make_file_error(source, "there is no grid. Add rows such as S..G")
    if cell_count * scale**2 > MAX_STATES:
        hint = "Lower the scale." if cell_count <= MAX_STATES else "Use a smaller map."
        size = f"a grid of {row_count * scale:,} by {column_count * scale:,} cells"
        raise make_file_error(source, f"{size} is past the limit of 10 million states. {hint}")
