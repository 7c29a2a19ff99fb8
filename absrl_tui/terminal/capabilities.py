"""Detection of the terminal's capabilities from environment variables and the locale."""

import codecs
import locale
import os
import re

from rich.console import Console

from absrl_tui.rendering.theme import ColorDepth

DEPTHS_BY_COLOR_SYSTEM: dict[str | None, ColorDepth] = {"truecolor": "true", "256": "256"}

# Values of TERM that imply true color. SSH forwards TERM, but usually not COLORTERM.
TRUE_COLOR_TERM = re.compile(
    r"(xterm-)?(alacritty|foot|ghostty|kitty|wezterm|contour|rio)\b|.*-direct"
)


def detect_color_depth() -> ColorDepth:
    """Return the terminal's color depth, and set COLORTERM if TERM implies true color.

    Call this before creating the app, because Textual also reads COLORTERM.
    """
    if not os.environ.get("COLORTERM") and TRUE_COLOR_TERM.match(os.environ.get("TERM", "")):
        os.environ["COLORTERM"] = "truecolor"
    if os.environ.get("NO_COLOR"):
        return "none"
    return DEPTHS_BY_COLOR_SYSTEM.get(Console(force_terminal=True).color_system, "16")


def needs_ascii_fallback() -> bool:
    """Return whether the terminal lacks UTF-8 or, like the Linux console, braille glyphs."""
    is_utf8 = codecs.lookup(locale.getencoding()).name == "utf-8"
    return not is_utf8 or os.environ.get("TERM") in ("linux", "vt100", "vt220")


def is_ssh_session() -> bool:
    return "SSH_CONNECTION" in os.environ
