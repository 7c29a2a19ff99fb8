"""A layer for a state space that cannot be enumerated."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from absrl_tui.rendering.box_renderer import BoxRenderer
from absrl_tui.rendering.cell_buffer import CellBuffer
from absrl_tui.rendering.layer import Layer
from absrl_tui.rendering.theme import Theme

type OutlineCallback = Callable[[CellBuffer, BoxRenderer, NDArray[np.bool_], Theme], None]


@dataclass(frozen=True, eq=False)
class PointLayer(Layer):
    """A layer whose array rows can stand for regions of the state space, such as tree leaves."""

    find_rows: Callable[[NDArray[Any]], NDArray[Any]] | None = None
    """Maps points to rows of the layer's arrays. If None, the rows are states."""
    render_outlines: OutlineCallback | None = None
    """Decorates the boxes that those rows form, given a mask of the cells it may overwrite."""
    focus_box: tuple[NDArray[Any], NDArray[Any]] | None = None
    """The low and the high corner of a box that the displayed plane should intersect."""
    focus_variable: int | None = None
    """The index of a variable that should be one of the axes."""
