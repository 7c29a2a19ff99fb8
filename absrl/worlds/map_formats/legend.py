"""Legends, which map a file's symbols to cell types: `--legend X=wall,2=start,other=floor`."""

import re
import shlex
from collections.abc import Iterable
from contextlib import suppress

from absrl.errors import InputError, escape_control_characters
from absrl.worlds.maze import SYMBOLS

type Legend = dict[str, int]
"""A mapping from each normalized symbol of a file to a key of `SYMBOLS`."""

BLANK = " "
OTHER = "other"  # The legend key that matches every symbol without an entry.
SYMBOL_CODES_BY_NAME = {symbol.name: code for code, symbol in SYMBOLS.items()}
SYMBOL_ALIASES = {
    "": BLANK,
    "blank": BLANK,
    "space": BLANK,
    "true": "1",
    "false": "0",
    OTHER: OTHER,
}
ENTRY_PATTERN = re.compile(r"(.[^=,]*)=\s*([^\s,]+)\s*(?:,|$)")
FLOAT_PATTERN = re.compile(r"[-+]?\d+[.,]\d*(e[-+]?\d+)?|\d+e[-+]\d+", re.IGNORECASE)
MAX_QUOTED_LENGTH = 40  # The characters of an invalid value that an error message repeats.


def normalize_symbol(value: object) -> str:
    """Return the canonical text of a cell value, so that 1, 1.0, 1e+00 and True are equal."""
    text = str(value).strip().replace("\N{VARIATION SELECTOR-16}", "")
    if FLOAT_PATTERN.fullmatch(text):
        with suppress(ValueError):
            return f"{float(text.replace(',', '.')) + 0.0:.15g}"  # Adding 0.0 turns −0 into 0.
    return SYMBOL_ALIASES.get(text.lower(), text)


def parse_legend(texts: Iterable[str]) -> Legend:
    """Merge `texts`, each a comma-separated list of SYMBOL=MEANING, into one legend.

    Raises:
        InputError: If an entry is malformed, a meaning is unknown or a symbol has two meanings.
    """
    legend: Legend = {}
    for text in texts:
        if unparsed := ENTRY_PATTERN.sub("", text).strip():
            message = (
                f"'{unparsed[:MAX_QUOTED_LENGTH]}' is not SYMBOL=MEANING. Write a legend as "
                "X=wall,2=start."
            )
            raise InputError(escape_control_characters(message))
        for raw_symbol, meaning in ENTRY_PATTERN.findall(text):
            symbol, code = normalize_symbol(raw_symbol), SYMBOL_CODES_BY_NAME.get(meaning.lower())
            if code is None:
                choices = ", ".join(SYMBOL_CODES_BY_NAME)
                message = f"cannot mean '{meaning[:MAX_QUOTED_LENGTH]}'. Choose from {choices}."
            elif legend.setdefault(symbol, code) != code:
                message = "is given two meanings. Keep one."
            else:
                continue
            raise InputError(
                escape_control_characters(f"in the legend, {format_symbol(symbol)} {message}")
            )
    return legend


def format_symbol(symbol: str) -> str:
    """Return `symbol` as it is typed in a legend, truncated to `MAX_QUOTED_LENGTH`."""
    return "blank" if symbol == BLANK else symbol[:MAX_QUOTED_LENGTH]


def format_legend_template(symbols: Iterable[str]) -> str:
    """Return a shell-quoted `--legend` option with the placeholder `?` for each of `symbols`."""
    return "--legend " + shlex.quote(",".join(f"{format_symbol(symbol)}=?" for symbol in symbols))
