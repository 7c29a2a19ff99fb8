"""The events that CAT+RL writes to a run's record. Their field names are the stored format."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, override

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from absrl.record.schema import Array, Event

HISTOGRAM_BIN_COUNT = 16
NO_ACTION = -1
"""The `action` of an edit that has no TD-error statistics."""
UNSTABLE_LEAF_DTYPE = np.dtype([("node", np.int32), ("score", np.float32), ("samples", np.int32)])


def make_edit_table(
    edit_count: int, variable_count: int, max_child_count: int = 2
) -> NDArray[np.void]:
    """Create a zeroed table for `RefinementEvent.splits`, with one row per split or merge.

    `history.Split` and `history.Merge` describe the columns.
    """
    fields = [
        ("node", np.int32, ()),
        ("variable", np.int32, ()),
        ("cuts", np.float64, (max_child_count - 1,)),
        ("score", np.float32, ()),
        ("action", np.int32, ()),
        ("variable_scores", np.float32, (variable_count,)),
        ("td_range", np.float64, (2,)),
        ("histogram", np.int32, (max_child_count, HISTOGRAM_BIN_COUNT)),
    ]
    return np.zeros(edit_count, np.dtype(fields))


class CandidateEvaluation(BaseModel, frozen=True, defer_build=True):
    """The measurements on which a candidate tree was accepted. Losses are in steps per episode."""

    price: float
    """The leaf penalty: the steps per episode that each leaf must save."""
    episodes: int
    """The number of evaluation episodes."""
    loss: float
    """The candidate's loss against the estimated action values, in its evaluation episodes."""
    loss_before: float | None = None
    """The loss of the tree that it replaced, or None for the first tree."""


class RefinementEvent(Event):
    """The splits and merges of one refinement round. See `history.RefinementRound`."""

    kind: ClassVar[str] = "round"
    initial: bool
    episode: int
    success: float
    measure: str
    splits: Annotated[NDArray[np.void], Array("V", "split")]
    unstable: Annotated[NDArray[np.void], Array("V", "rank")]
    trial: CandidateEvaluation | None = None

    @override
    def validate_arrays(self, sizes: Mapping[str, int]) -> None:
        expected = make_edit_table(0, sizes.get("variable", 1)).dtype.names or ()
        actual = self.splits.dtype.names or ()
        if set(actual) != set(expected):
            raise ValueError(f"splits has the columns {actual}, expected {expected}")
        actual = self.unstable.dtype.names or ()
        if len(actual) != len(UNSTABLE_LEAF_DTYPE.descr):
            raise ValueError(
                f"unstable has the columns {actual}, expected {UNSTABLE_LEAF_DTYPE.names}"
            )


class LeavesEvent(Event):
    """A snapshot of each leaf's action values, TD-error standard deviation and visits."""

    kind: ClassVar[str] = "leaves"
    epsilon: float
    exploring: bool
    node: Annotated[NDArray[np.int32], Array("i", "leaf")]
    q: Annotated[NDArray[np.float32], Array("f", "leaf action")]
    dispersion: Annotated[NDArray[np.float32], Array("f", "leaf")]
    visits: Annotated[NDArray[np.float32], Array("f", "leaf")]


class FringeEvent(Event):
    """The bounds and values of the fringe: the finer cells to whose values the tree is fitted."""

    kind: ClassVar[str] = "fringe"
    low: Annotated[NDArray[np.float32], Array("f", "cell variable")]
    high: Annotated[NDArray[np.float32], Array("f", "cell variable")]
    value: Annotated[NDArray[np.float32], Array("f", "cell")]
    relevant: Annotated[NDArray[np.bool_], Array("b", "variable")]
    """Whether the tree may split on each variable."""


class FinalTreeEvent(Event):
    """The edit table and action values of the tree at the end of a run."""

    kind: ClassVar[str] = "tree"
    splits: Annotated[NDArray[np.void], Array("V", "split")]
    q: Annotated[NDArray[np.float64], Array("f", "node action")]
