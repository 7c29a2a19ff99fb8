"""ASCII replacements for the characters that the app and Textual draw."""

import functools
import unicodedata

CHARACTERS_BY_FALLBACK = {
    "-": "─┄╌–—−▁▔╶╴╸╺",
    "=": "━═‖",
    "|": "│┃║▏▎▊▕╎┊",
    "+": "╭╮╰╯┌┐└┘├┤┬┴┼┿┏┓┗┛╔╗╚╝",
    "#": "█▀▄■▌▐▓▇▆▅▃▂",
    ":": "░▒",
    ">": "▶▸→»›≥",
    "<": "◀◂←«‹≤",
    "^": "↑▲▴",
    "v": "↓▼▾✓",
    '"': "“”",
    "x": "×✗",
    ".": "·…•",
    "O": "●◆",
    "o": "○◇",
    "*": "∞↔↕",
    "/": "↗↙",
    "\\": "↘↖",
    "(": "↺",
    ")": "↻",
    "'": "′",
}
_FALLBACKS = {
    character: fallback
    for fallback, characters in CHARACTERS_BY_FALLBACK.items()
    for character in characters
}
_FALLBACKS |= dict(zip("αβγδεθλρφωΦΘ", "abgdetlrfoFT", strict=True))


@functools.lru_cache(maxsize=1024)
def to_ascii(character: str) -> str:
    """Return the ASCII replacement of `character`, its unaccented form, or else "?"."""
    base = unicodedata.normalize("NFKD", character)[:1]
    return _FALLBACKS.get(character) or (base if base and base.isascii() else "?")
