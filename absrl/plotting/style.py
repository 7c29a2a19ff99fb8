"""The Matplotlib style that all figures share, and helpers to create, label and save a figure."""

import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib import style, ticker
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from absrl.errors import escape_control_characters
from absrl.experiments.csv_format import Row
from absrl.experiments.tables import format_si_number

# Okabe and Ito's palette, which is distinguishable with color vision deficiency.
BLUE, RED, GREEN, PINK = "#0072B2", "#D55E00", "#009E73", "#CC79A7"
ORANGE, SKY, GRAY, BLACK = "#E69F00", "#56B4E9", "#7F7F7F", "#000000"
PALETTE = (BLUE, RED, GREEN, PINK, ORANGE, SKY, GRAY, BLACK)
# From Paul Tol's muted scheme, for the published methods.
INDIGO, OLIVE, WINE = "#332288", "#999933", "#882255"

RC_PARAMS: dict[Any, Any] = {
    "text.parse_math": False,  # A name that contains dollar signs is plain text.
    "font.size": 8,
    "axes.titlesize": 9,
    "figure.titlesize": 10,
    "figure.titleweight": "bold",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": "#E8E8E8",
    "grid.linewidth": 0.6,
    "lines.linewidth": 1.3,
    "hatch.linewidth": 0.5,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "savefig.dpi": 200,
    "pdf.fonttype": 42,  # TrueType, because publishers reject Type 3 fonts.
    "svg.hashsalt": "absrl",
}
METADATA_BY_FORMAT = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
"""Omits the date from a file, so that saving a figure is reproducible."""

MIN_FIGURE_WIDTH = 4.6
TITLE_CHARACTERS_PER_INCH, TITLE_LINE_HEIGHT = 11, 0.2
NOTE_CHARACTERS_PER_INCH, NOTE_LINE_HEIGHT = 18, 0.12
NARROW_RANGE_FRACTION = 0.05
"""An axis whose range is below this fraction of its magnitude needs over three digits a tick."""


@dataclass(frozen=True)
class FigureOutput:
    """A figure, and the CSV rows of the numbers that it shows."""

    figure: Figure
    rows: Sequence[Row]
    name: str = ""
    """The file name suffix that distinguishes it from other figures of its kind."""


@contextmanager
def use_figure_style() -> Iterator[None]:
    """Apply `RC_PARAMS` on top of Matplotlib's defaults.

    The user's configuration is ignored, because its `text.usetex` would pass names to TeX.
    """
    with style.context(["default", RC_PARAMS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # It is drawn as a box.
        yield


def create_figure(width: float, height: float, title: str, note: str = "") -> Figure:
    """Create a figure with `note` at the bottom. Sizes are in inches; wrapped text adds height."""
    width = max(width, MIN_FIGURE_WIDTH)
    title = textwrap.fill(
        escape_control_characters(title), int(TITLE_CHARACTERS_PER_INCH * width), max_lines=2
    )
    note = textwrap.fill(escape_control_characters(note), int(NOTE_CHARACTERS_PER_INCH * width))
    height = height + TITLE_LINE_HEIGHT * title.count("\n") + NOTE_LINE_HEIGHT * note.count("\n")
    figure = Figure(figsize=(width, height))
    figure.suptitle(title)
    if note:
        figure.supxlabel(note, fontsize=7, color="#555555")
    return figure


def truncate_label(label: str, max_length: int = 40) -> str:
    """Escape the control characters in `label`, and shorten it with an ellipsis if necessary."""
    label = escape_control_characters(label)
    return label if len(label) <= max_length else label[: max_length - 1] + "…"


def make_legend_handles(colors_by_label: dict[str, Any]) -> list[Line2D]:
    return [
        Line2D([], [], color=color, label=truncate_label(label))
        for label, color in colors_by_label.items()
    ]


def set_number_ticks(axis: Axis) -> None:
    """Give `axis` ticks such as 20k and 1M. Its limits must already be final."""
    low, high = sorted(axis.get_view_interval())
    if axis.get_scale() == "log":
        # The fewer decades the axis spans, the more ticks each decade gets.
        mantissas = (1,) if high > 150 * low else (1, 3) if high > 8 * low else (1, 2, 3, 5, 7)
        is_wide = high > 2.5 * low
        axis.set_major_locator(
            ticker.LogLocator(subs=mantissas) if is_wide else ticker.MaxNLocator(4)
        )
        axis.set_minor_formatter(ticker.NullFormatter())
    is_narrow = high - low < NARROW_RANGE_FRACTION * max(abs(low), abs(high))
    format_value = "{:,.6g}".format if is_narrow else format_si_number
    # Adding 0 converts -0.0 to 0.0.
    axis.set_major_formatter(lambda value, _: format_value(round(value, 9) + 0).replace("-", "−"))


def save_figure(figure: Figure, path_stem: Path, formats: Sequence[str]) -> None:
    """Write `figure` once for each format, which is also the suffix added to `path_stem`."""
    for suffix in formats:
        path = remove_if_exists(path_stem.with_suffix(f".{suffix}"))
        figure.savefig(path, metadata=METADATA_BY_FORMAT[suffix])
        figure.set_layout_engine("none")  # The layout is slow, and the other formats reuse it.


def remove_if_exists(path: Path) -> Path:
    """Delete `path` and return it, so that writing to it cannot follow a link elsewhere."""
    path.unlink(missing_ok=True)
    return path
