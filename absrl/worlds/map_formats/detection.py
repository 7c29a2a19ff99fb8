"""The map formats that are detected automatically. Any other file needs `--legend`."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from string import digits

from absrl.worlds.map_formats.legend import BLANK, Legend, parse_legend
from absrl.worlds.maze import FLOOR, SYMBOLS, WALL

CORNER_CHARACTERS = "+o"  # The posts at which the walls of line art meet.
PNG = "png"


@dataclass(frozen=True)
class FormatFeatures:
    """The properties of a file from which its format is detected."""

    symbol_counts: Counter[str]
    """The number of occurrences of each symbol in the grid, without trailing spaces."""
    user_legend: Legend
    """The meanings that the user gave in options or in the header."""
    first_row: str = ""
    has_moving_ai_header: bool = False
    declares_size: bool = False
    declares_rules: bool = False

    def count_symbols(self, symbols: str) -> int:
        """Return the total number of occurrences of the characters in `symbols`."""
        return sum(self.symbol_counts[symbol] for symbol in symbols)

    def has_any(self, symbols: str) -> bool:
        """Return whether any character in `symbols` occurs in the grid."""
        return self.count_symbols(symbols) > 0

    def has_only(self, symbols: str, floor_symbol: str) -> bool:
        """Return whether every symbol of the grid is a character in `symbols`.

        If `floor_symbol` occurs in the grid, the symbols in `user_legend` are also accepted.
        """
        user_symbols = self.user_legend.keys() if self.has_any(floor_symbol) else ()
        return self.symbol_counts.keys() <= {*symbols, *user_symbols}


@dataclass(frozen=True)
class MapFormat:
    """A named default legend, and the predicate that detects the files that use it."""

    name: str
    matches: Callable[[FormatFeatures], bool]
    legend: Legend


def _is_line_art(features: FormatFeatures) -> bool:
    """Return whether the first row is a line of posts and dashes, such as `+---+---+`."""
    row = features.first_row.strip()
    return "-" in row and row[0] in CORNER_CHARACTERS and set(row) <= set(CORNER_CHARACTERS + "- ")


def is_matrix(features: FormatFeatures) -> bool:
    """Return whether digits are at least as frequent as common wall and floor characters.

    With a majority rule, one stray symbol is reported as unknown in either kind of file.
    """
    digit_count = features.count_symbols(digits)
    return digit_count > 0 and digit_count >= features.count_symbols("#.%X")


def _create_format(
    name: str, legend_text: str, matches: Callable[[FormatFeatures], bool]
) -> MapFormat:
    return MapFormat(name, matches, parse_legend([legend_text]))


NATIVE_FORMAT = MapFormat(
    "absrl", lambda _: True, {chr(code): code for code in SYMBOLS} | {"█": WALL, BLANK: FLOOR}
)
WALL_AND_FLOOR_LEGEND = "#=wall,█=wall,.=floor,blank=floor"

# The first format that matches a file reads it. A false match then fails on an unknown symbol.
MAP_FORMATS = {
    map_format.name: map_format
    for map_format in (
        _create_format(
            "movingai",
            "@=wall,O=wall,T=wall,W=wall,.=floor,G=floor,S=floor",
            lambda features: features.has_moving_ai_header,
        ),
        MapFormat("lineart", _is_line_art, NATIVE_FORMAT.legend | parse_legend(["p=start,g=goal"])),
        _create_format("matrix", "S=start,G=goal,F=goal", is_matrix),
        _create_format(
            "frozenlake",
            "S=start,F=floor,H=pit,G=goal",
            lambda features: (
                features.has_only("SFHG", floor_symbol="F")
                and features.has_any("F")
                and not features.declares_rules
            ),
        ),
        _create_format(
            "simple_rl",
            "w=wall,a=start,g=goal,l=trap,-=floor",
            lambda features: features.has_only("wagl-", floor_symbol="-"),
        ),
        _create_format(
            "mdp",
            "X=wall,.=floor,S=start,G=goal",
            lambda features: (
                features.declares_size and features.has_any("X") and not features.has_any("#")
            ),
        ),
        _create_format(  # Ghosts (G) and capsules (o) have no role in a maze.
            "pacman",
            "%=wall,blank=floor,P=start,.=goal,G=floor,o=floor",
            lambda features: features.has_any("%") and not features.has_any("#█S"),
        ),
        _create_format(
            "cs50",
            f"{WALL_AND_FLOOR_LEGEND},A=start,B=goal",
            lambda features: (
                features.count_symbols("A") == features.count_symbols("B") == 1
                and not features.has_any("SG")
            ),
        ),
        _create_format(
            "mazelib",
            f"{WALL_AND_FLOOR_LEGEND},S=start,E=goal",
            lambda features: (
                features.has_any("S") and features.has_any("E") and not features.has_any("G")
            ),
        ),
        NATIVE_FORMAT,
    )
}

FORMAT_NAMES = (*MAP_FORMATS, PNG)
# The characters that do not count as evidence that a line is a title and not a grid row.
SYMBOL_CHARACTERS = frozenset(CORNER_CHARACTERS).union(
    *(map_format.legend for map_format in MAP_FORMATS.values())
) - set("KL")


def choose_legend(
    features: FormatFeatures, format_name: str | None, wall_digit: int | None
) -> tuple[str, Legend]:
    """Return the name of the file's format, and its legend with the user's overrides applied.

    Args:
        format_name: The format that the user chose, or None to detect it.
        wall_digit: The digit that denotes a wall in a numeric matrix, if the user gave one.
    """
    format_name = format_name or next(
        name for name, map_format in MAP_FORMATS.items() if map_format.matches(features)
    )
    legend = dict(MAP_FORMATS[format_name].legend)
    if format_name == "pacman" and features.count_symbols(".") != 1:
        legend["."] = FLOOR
    if format_name == "matrix":
        if wall_digit in (0, 1):
            legend[str(wall_digit)] = WALL
        for digit, complement in ("01", "10"):
            if (legend | features.user_legend).get(digit) == WALL:
                legend.setdefault(complement, FLOOR)
        # If the grid has an explicit floor symbol, a blank cell is a missing value.
        if FLOOR not in map((legend | features.user_legend).get, features.symbol_counts):
            legend[BLANK] = FLOOR
    return format_name, legend | features.user_legend
