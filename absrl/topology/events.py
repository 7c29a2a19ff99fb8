"""The events that TOPOLOGY and UNIFORM add to a run's record. Their field names are stored."""

from typing import Annotated, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from absrl.record.schema import Array, Event


class VisitsEvent(Event):
    """The progress of exploration."""

    kind: ClassVar[str] = "visits"
    visits: Annotated[NDArray[np.int32], Array("i", "state")]
    """The number of times that exploration has entered each state."""
    tried: int | None = None
    """The number of tried pairs of a projected state and an action."""
    mended: int = 0
    """The number of predictions that a step has refuted."""
    guessed: Annotated[NDArray[np.bool_] | None, Array("b", "state")] = None
    """At the end of exploration, whether each state is only predicted from other subspaces."""
    borrowed: int | None = None
    """At the end of exploration, the number of edges that are only predicted."""


class EmbeddingEvent(Event):
    """The state vectors after `round` of `rounds` training rounds, projected to colors."""

    kind: ClassVar[str] = "embedding"
    round: int
    rounds: int
    colour: Annotated[NDArray[np.uint8], Array("u", "state 3")]
    """RGB. All channels are 0 for a state that has no vector."""


class SolvedAmdpEvent(Event):
    """The AMDP's edges, and frames of its value iteration.

    For a large AMDP, only self-loops, terminal edges and edges of adjacent regions are stored.
    """

    kind: ClassVar[str] = "amdp"
    source: Annotated[NDArray[np.int32], Array("i", "edge")]
    target: Annotated[NDArray[np.int32], Array("i", "edge")]
    """-1 where the edge ends the episode."""
    reward: Annotated[NDArray[np.float64], Array("f", "edge")]
    duration: Annotated[NDArray[Any], Array("fi", "edge")]
    values: Annotated[NDArray[np.float32], Array("f", "frame abstract_state")]
    """NaN where a state still has its initial value, except in the last frame."""
    before: Annotated[NDArray[np.float64] | None, Array("f", "frame abstract_state")] = None
    """The values one sweep before each frame."""
    gamma: float | None = None
    guessed: Annotated[NDArray[np.bool_] | None, Array("b", "edge")] = None
    """Whether one end of the edge is known only by prediction from other subspaces."""
    sweep: Annotated[NDArray[np.int32], Array("i", "frame")]
    """The number of sweeps that precede each frame."""
    potential: Annotated[NDArray[np.float64], Array("f", "abstract_state_or_none")]
    """The potential of each region, followed by that of states in no region."""
    route: Annotated[NDArray[np.int32], Array("i", "route")]
    """The abstract states on the greedy path from the start."""
