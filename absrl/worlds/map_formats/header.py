"""The parser of the lines above a grid: `key: value` settings, a title and a declared size."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from absrl.errors import InputError
from absrl.worlds.grid.rules import RULES
from absrl.worlds.map_formats.detection import NATIVE_FORMAT, SYMBOL_CHARACTERS
from absrl.worlds.map_formats.legend import MAX_QUOTED_LENGTH, OTHER, Legend, parse_legend
from absrl.worlds.map_formats.literals import LITERAL_START_PATTERN
from absrl.worlds.maze import (
    HEADER_METHODS,
    MAX_ABS_REWARD,
    MAX_EPISODE_STEPS,
    MAX_STATES,
    Position,
)
from absrl.worlds.maze_errors import make_file_error

REWARD_SUFFIX = "_reward"
MAX_KEY_LENGTH = 1000  # A line with more characters before its first colon is a grid row.
MAX_PREAMBLE_LINES = 1000

KEY_PATTERN = re.compile(r"[^\W\d][\w -]*")
SIZE_LINE_PATTERN = re.compile(r"([1-9][0-9]{0,8})[ \t]*[ \t,;x][ \t]*([0-9]{1,9})[,;]*")
TWO_CELL_ROW_PATTERN = re.compile(r"(-?[0-9][\w.+]*|[SGF])[ \t,;]+(-?[0-9][\w.+]*|[SGF])[,;]*")
MATRIX_CELL_PATTERN = re.compile(r"[SGF]|[0-9](\.0*)?|true|false", re.IGNORECASE)
SCENARIO_LINE_PATTERN = re.compile(
    r"\d+\s+(\S+\.map)\s+\d+\s+\d+\s+(\d+)\s+(\d+)\s+(\d+)\s+(\d+)\s+[\d.]+"
)
PYTHON_PREAMBLE_PATTERN = re.compile(r"#.*|(import|from) .*")
MOVING_AI_LINE_PATTERN = re.compile(r"type\s+\w+|map|(height|width)\s+([0-9]{1,9})", re.IGNORECASE)


def _make_number_parser(
    number_type: Callable[[str], float], low: float, high: float
) -> Callable[[str], float]:
    """Return a parser of `number_type` that raises `ValueError` outside `low` to `high`."""

    def parse_number(text: str) -> float:
        value = number_type(text.replace("−", "-"))
        if not low <= value <= high:
            raise ValueError(text)
        return value

    return parse_number


def _parse_rules(text: str) -> str:
    if text.lower() not in RULES:
        raise ValueError(text)
    return text.lower()


def _parse_method(text: str) -> str:
    if text.lower() not in HEADER_METHODS:
        raise ValueError(text)
    return text.lower()


def _parse_position(text: str) -> Position:
    row, col = text.strip(" ()").replace(",", " ").split()
    return int(row), int(col)


def _parse_positions(text: str) -> list[Position]:
    return [_parse_position(part) for part in dict.fromkeys(text.split(";"))]


# For each key, a parser that raises ValueError, and a description of the valid values.
HEADER_KEYS: dict[str, tuple[Callable[[str], Any], str]] = {
    "title": (str, "any text"),
    "rules": (_parse_rules, f"one of {', '.join(RULES)}"),
    "method": (_parse_method, f"one of {', '.join(HEADER_METHODS)}"),
    "legend": (str, "SYMBOL=MEANING, with commas between several"),
    "scale": (_make_number_parser(int, 1, MAX_STATES), "a small whole number, 1 or more"),
    "slip": (_make_number_parser(float, 0, 1), "a number from 0 to 1, such as 0.2"),
    "max_steps": (
        _make_number_parser(int, 1, MAX_EPISODE_STEPS),
        f"a whole number from 1 to {MAX_EPISODE_STEPS}",
    ),
    "distractor": (_make_number_parser(int, 1, MAX_STATES), "how many values it has, such as 8"),
    "noise": (_make_number_parser(int, 1, MAX_STATES), "how many values it has, such as 4"),
    "start": (_parse_position, "ROW,COL"),
    "goal": (_parse_positions, "ROW,COL, or several with semicolons between them"),
}
HEADER_KEYS |= {
    name + REWARD_SUFFIX: (
        _make_number_parser(float, -MAX_ABS_REWARD, MAX_ABS_REWARD),
        "a number from -1e12 to 1e12, such as -1 or 2.5",
    )
    for rules in RULES.values()
    for name in rules.rewards
}


@dataclass
class Header:
    """The parsed lines above a grid."""

    source: str
    legend: Legend = field(default_factory=dict)
    """The meanings from the options and the `legend:` lines. The options take precedence."""
    values: dict[str, Any] = field(default_factory=dict)
    """The value of each key that is set, with `height` and `width` if the file declares them."""
    line_numbers: dict[str, int] = field(default_factory=dict)
    """The number of the line that set each key."""
    is_moving_ai: bool = False
    line_count: int = 0
    """The number of lines before the grid."""

    @property
    def rules(self) -> str:
        """The name of the rules, as a key of `RULES`."""
        return self.values.get("rules", "flags")

    def make_error(self, key: str, message: str) -> InputError:
        """Return an error that is located at the line that set `key`."""
        return make_file_error(self.source, message, self.line_numbers[key])

    def collect_rewards(self) -> dict[str, float]:
        """Return the rewards that the header sets, by name without `REWARD_SUFFIX`.

        Raises:
            InputError: If the rules have no reward of some name.
        """
        default_rewards = RULES[self.rules].rewards
        rewards = {}
        for key, value in self.values.items():
            if not key.endswith(REWARD_SUFFIX):
                continue
            name = key.removesuffix(REWARD_SUFFIX)
            if name not in default_rewards:
                valid_keys = ", ".join(name + REWARD_SUFFIX for name in default_rewards)
                message = f"the {self.rules} rules have no {key}. They have {valid_keys}."
                raise self.make_error(key, message)
            rewards[name] = value
        return rewards

    def check_size(self, row_count: int, column_count: int) -> None:
        """Raise `InputError` if the header declares a size that differs from the grid's."""
        for key, actual, unit in (
            ("height", row_count, "rows"),
            ("width", column_count, "columns"),
        ):
            if self.values.get(key, actual) != actual:
                raise self.make_error(
                    key,
                    f"this declares {self.values[key]} {unit}, but the grid has {actual}. "
                    "Correct the number or restore the grid.",
                )

    def add_value(self, key: str, value: object, line_number: int) -> None:
        """Set `key` to `value`, or raise `InputError` if it is already set."""
        if key in self.values:
            message = (
                f"{key} was already given on line {self.line_numbers[key]}. Delete one of the two."
            )
            raise make_file_error(self.source, message, line_number)
        self.values[key], self.line_numbers[key] = value, line_number


def read_header(lines: list[str], source: str, legend: Legend) -> Header:
    """Parse the start of `lines`, up to the first grid row. `legend` is that of the options."""
    header = Header(source, legend, line_count=_count_python_preamble_lines(lines))
    nonblank_lines = _iter_nonblank_lines(lines, header.line_count)
    next_line = next(nonblank_lines, None)
    free_text_title = None
    while next_line is not None:
        line_number, text = next_line
        next_line = next(nonblank_lines, None)
        key, colon, value = text.partition(":")
        if len(key) > MAX_KEY_LENGTH or LITERAL_START_PATTERN.match(text):
            break
        if (match := SCENARIO_LINE_PATTERN.fullmatch(text)) is not None:
            map_name, start_col, start_row, goal_col, goal_row = match.groups()
            message = (
                "this is a Moving AI scenario, which lists tasks on a map. Open the map itself: "
                f"{map_name} --start {start_row},{start_col} --goal {goal_row},{goal_col}"
            )
            raise make_file_error(source, message, line_number)
        if colon and KEY_PATTERN.fullmatch(key):
            _add_setting(header, normalize_key(key), value.strip(), line_number)
        elif (match := MOVING_AI_LINE_PATTERN.fullmatch(text)) is not None:
            if match[1]:
                header.is_moving_ai = True
                header.add_value(match[1].lower(), int(match[2]), line_number)
        elif (
            (match := SIZE_LINE_PATTERN.fullmatch(text))
            and next_line
            and not TWO_CELL_ROW_PATTERN.fullmatch(next_line[1])
        ):
            header.add_value("height", int(match[1]), line_number)
            header.add_value("width", int(match[2]), line_number)
        elif (bare_key := _find_key_without_colon(text)) is not None:
            message = f"a setting needs a colon. Write '{bare_key}: VALUE'."
            raise make_file_error(source, message, line_number)
        elif _is_free_text(text, next_line[1] if next_line else "", header.legend):
            if free_text_title is not None:
                message = "only one line of free text may stand above the grid. Delete this one."
                raise make_file_error(source, message, line_number)
            free_text_title = text.strip('#/;," \t')
        else:
            break
        # The blank lines after a header line also belong to the header.
        header.line_count = next_line[0] - 1 if next_line else line_number
    if free_text_title is not None:
        header.values.setdefault("title", free_text_title)
    return header


def _find_key_without_colon(text: str) -> str | None:
    """Return the key that the line starts with. A title may start with the word "method"."""
    word, *remainder = re.split(r"\W+", text.lower(), maxsplit=1)
    if word == "method" and "".join(remainder) not in HEADER_METHODS:
        return None
    return word if word in HEADER_KEYS else None


def normalize_key(raw_key: str) -> str:
    """Convert a key to snake case, such as "Max Steps" to "max_steps"."""
    return re.sub("[ -]+", "_", raw_key.strip().lower())


def _count_python_preamble_lines(lines: list[str]) -> int:
    """Count the comment and import lines before a Python list. Return 0 if no list follows."""
    for line_number, text in _iter_nonblank_lines(lines[:MAX_PREAMBLE_LINES], 0):
        if not PYTHON_PREAMBLE_PATTERN.fullmatch(text):
            return line_number - 1 if LITERAL_START_PATTERN.match(text) else 0
    return 0


def _iter_nonblank_lines(lines: list[str], start_index: int) -> Iterator[tuple[int, str]]:
    """Yield the 1-based number and the stripped text of each line that is not only delimiters."""
    for line_number, line in enumerate(lines[start_index:], start_index + 1):
        if line.strip(" \t,;"):
            yield line_number, line.strip()


def _is_free_text(text: str, next_text: str, legend: Legend) -> bool:
    """Return whether the line `text`, which precedes `next_text`, is a title and not a grid row.

    An ambiguous line counts as a row, so that a mistyped row is reported and not silently dropped.
    """
    tokens = set(re.split(r"[\s,;]+", text))
    if set(text.upper()) <= NATIVE_FORMAT.legend.keys() or tokens <= {*legend, ""}:
        return False
    shared_symbols = set(text) & set(next_text) & {*"#.%-@", *legend}
    may_be_other_symbols = OTHER in legend and not re.search("[a-z]{3}", text)
    resembles_next_row = len(text) == len(next_text) and (shared_symbols or may_be_other_symbols)
    if set(text) <= {*legend, " "} or resembles_next_row or _is_like_matrix_row(text, next_text):
        return False
    # A title has two distinct letters that are not map symbols, and is at least a third letters.
    letters = [character for character in text if character.isalpha()]
    content_length = len(text) - sum(text.count(delimiter) for delimiter in " \t,;")
    return len(set(letters) - SYMBOL_CHARACTERS) >= 2 and 3 * len(letters) >= content_length


def _is_like_matrix_row(text: str, next_text: str) -> bool:
    """Return whether `text` has as many fields as `next_text`, at least half of them cells."""
    for delimiter in ",;\t ":
        fields = [field.strip(" \"'") for field in text.split(delimiter)]
        cell_count = sum(MATRIX_CELL_PATTERN.fullmatch(field) is not None for field in fields)
        if len(fields) == next_text.count(delimiter) + 1 and cell_count >= max(2, len(fields) / 2):
            return True
    return False


def _add_setting(header: Header, key: str, text: str, line_number: int) -> None:
    """Parse `text` as the value of `key`, and store it in `header`."""
    if key not in HEADER_KEYS:
        message = f"unknown key '{key}'. The keys are {', '.join(HEADER_KEYS)}."
        raise make_file_error(header.source, message, line_number)
    if key == "legend":
        try:
            header.legend = parse_legend([text]) | header.legend
        except InputError as error:
            raise make_file_error(header.source, str(error), line_number) from None
        return
    parse_value, valid_values = HEADER_KEYS[key]
    try:
        value = parse_value(text)
    except ValueError:
        message = f"{key} cannot be '{text[:MAX_QUOTED_LENGTH]}'. Give {valid_values}."
        raise make_file_error(header.source, message, line_number) from None
    header.add_value(key, value, line_number)
