"""The result of a run as arrays and plain objects, whether just computed or read from disk."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from absrl.abstractions.policy import TreePolicy, find_leaf
from absrl.cat.tree import Tree
from absrl.errors import InputError, escape_control_characters
from absrl.record.checkpoint import Checkpoint
from absrl.record.events import (
    FinalPolicyEvent,
    GreedyTreeEvent,
    PartitionEvent,
    VisitedStatesEvent,
)
from absrl.record.format import RunHeader, Summary
from absrl.record.reader import RunReader
from absrl.record.schema import Arrays
from absrl.worlds.base import FeatureIndex, WorldSpec


@dataclass(frozen=True, eq=False)
class PartialResult:
    """The latest abstraction and policy of a run that need not be finished.

    Arrays over states follow the rows of `coordinates`. A property that does not apply is None.
    """

    header: RunHeader
    view: WorldSpec = field(repr=False)
    episodes: NDArray[np.void] = field(repr=False)
    """A structured array with the columns of episodes.csv."""
    arrays: dict[str, Arrays] = field(repr=False)
    """The arrays of the last event of each kind."""
    run_directory: Path | None

    @property
    def coordinates(self) -> NDArray[np.int32] | None:
        """The variables of each state that the world enumerates, or else of each visited state."""
        if self.view.coordinates is not None:
            return self.view.coordinates
        return self._get_array(VisitedStatesEvent.kind, "points")

    @cached_property
    def partition(self) -> NDArray[np.int32] | None:
        """The abstract state of each state; -1 for a state that has none."""
        partition = self._get_array(PartitionEvent.kind, "abstract_state")
        if partition is None and self.tree is not None and self.coordinates is not None:
            return self.tree.get_leaf_indices(self.tree.find_leaves(self.coordinates))
        return partition

    @property
    def potential(self) -> NDArray[np.float64] | None:
        """The shaping potential of each state."""
        abstract_potential = self._get_array("amdp", "potential")
        return None if abstract_potential is None else abstract_potential[self.partition]

    @property
    def policy(self) -> NDArray[np.int32] | None:
        """The greedy action in each state; -1 where no action is valid."""
        return self._get_array(FinalPolicyEvent.kind, "policy")

    @cached_property
    def tree_policy(self) -> TreePolicy | None:
        """The final policy, if it is a tree."""
        arrays = self.arrays.get(GreedyTreeEvent.kind)
        return TreePolicy._make(arrays[name] for name in TreePolicy._fields) if arrays else None

    @cached_property
    def tree(self) -> Tree | None:
        """CAT+RL's tree. `partition` indexes its leaves in the order of `tree.leaves()`."""
        if (splits := self._get_array("tree", "splits")) is None:
            return None
        tree = Tree(self.view.variables)
        tree.apply_edits(splits)
        return tree

    def _get_array(self, kind: str, name: str) -> NDArray[Any] | None:
        """Return the array `name` of the last event of `kind`, if there is one."""
        return self.arrays.get(kind, {}).get(name)


@dataclass(frozen=True, eq=False)
class Result(PartialResult):
    """The result of a finished run."""

    summary: Summary
    checkpoint: Checkpoint | None = field(default=None, repr=False)
    """The final checkpoint, for `start_from`. `open_run` leaves it in the run directory."""
    policy_function: Callable[[Any], Any] | None = field(default=None, repr=False)
    """The last policy that a custom learner yielded. It is never stored."""

    def act(self, observation: Any) -> Any:
        """Return the greedy action for `observation`, both in the environment's own spaces.

        A table policy takes the first action in a state that it does not contain.
        """
        # In a maze, the function accepts only state indices, and `policy` tabulates all of it.
        is_tabulated = self.view.codec is None and self.policy is not None
        if self.policy_function is not None and not is_tabulated:
            return self.policy_function(observation)
        try:
            features = self.view.extract_features(observation)
        except ValueError, TypeError, LookupError:
            raise InputError(
                escape_control_characters(
                    f"{observation!r:.80} is no observation of {self.view.name}."
                )
            ) from None
        action = self._select_action_index(features)
        return action if self.view.codec is None else self.view.codec.encode_action(action)

    @cached_property
    def _state_index(self) -> FeatureIndex | None:
        """The lookup from features to rows of `policy`; None if there is no such table."""
        features = self.coordinates
        return None if features is None or self.policy is None else FeatureIndex(features)

    def _select_action_index(self, features: NDArray[Any]) -> int:
        """Return the greedy action from the table, or else the tree, for a state's `features`."""
        state = -1 if self._state_index is None else self._state_index.find_rows(features[None])[0]
        if state >= 0 and self.policy is not None:
            return max(int(self.policy[state]), 0)
        if (tree := self.tree_policy) is not None:
            return int(tree.q[find_leaf(tree, features)].argmax())
        if self.tree is not None:  # Format 1 has no greedy_tree event.
            return int(self.arrays["tree"]["q"][self.tree.find_leaf(features)].argmax())
        if self._state_index is None:
            raise InputError(
                f"{self.header.method} yielded a Python function, which a run directory does not "
                "hold. Use the result that absrl.run returns, or have it save its own model."
            )
        return 0


def read_latest_arrays(reader: RunReader) -> dict[str, Arrays]:
    """Return the arrays of the last event of each kind, except "world" and "trail".

    The events that `Result.act` uses are validated, and a failure sets `reader.corruption_error`.
    """
    latest_headers = {
        header.kind: header for header in reader.events if header.kind not in ("world", "trail")
    }
    arrays = {kind: reader.read_arrays(header) for kind, header in latest_headers.items()}
    for event_type in (PartitionEvent, GreedyTreeEvent, FinalPolicyEvent):
        reader.read_latest_event(event_type)
    if reader.get_event_headers(VisitedStatesEvent) and reader.coordinates is not None:
        arrays[VisitedStatesEvent.kind] = {"points": reader.coordinates}
    return arrays


def open_run(folder: str | Path) -> Result:
    """Read a finished run from its directory. Raise InputError if it is unfinished or corrupt."""
    run_directory = Path(folder)
    reader = RunReader(run_directory)
    arrays = read_latest_arrays(reader)
    if reader.error_message or reader.summary is None or reader.view is None:
        raise InputError(f"{folder}: {reader.error_message or 'the run has not finished yet.'}")
    return Result(
        reader.header, reader.view, reader.episodes, arrays, run_directory, reader.summary
    )
