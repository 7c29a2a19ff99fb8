"""A low-resolution rendering of one episode, which the app displays."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Video:
    """Sampled frames of one episode. The field names are part of the record format."""

    frames: NDArray[np.uint8]  # [frame, row, col, rgb]
    symbols: NDArray[np.uint8]  # [frame, row, col], ASCII codes of grid cells; empty for pixels
    points: NDArray[np.float32]  # [frame, variable], the state features
    steps: NDArray[np.int32]  # [frame], the step index within the episode
    actions: NDArray[np.int32]  # [frame], the action taken next; -1 in the final state
