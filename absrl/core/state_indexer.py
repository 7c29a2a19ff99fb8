"""The mapping between learner states, indexed in order of first visit, and world states."""

import hashlib
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from absrl.errors import InputError
from absrl.kernels.python_env import StateIndexFunction, make_state_key
from absrl.kernels.stepping import INHERITED, MAX_ROWS_PER_STEP, UNVISITED, VisitedStates
from absrl.record.schema import Event
from absrl.worlds.base import FeatureIndex, World, WorldSpec

INITIAL_CAPACITY = 1024


class StateIndexer:
    """Owns the `VisitedStates` arrays that kernels fill, and translates between the two indices.

    States are tracked if the world enumerates them, or if the method is tabular. Its length is
    the number of learner states.
    """

    def __init__(self, spec: WorldSpec, cursor: np.void, is_tabular: bool) -> None:
        self._spec = spec
        self._cursor = cursor
        self.states_by_key: dict[bytes, int] | None = (
            {} if is_tabular and spec.state_count is None else None
        )
        """World states by `make_state_key`, if states are tracked but not enumerated."""
        cursor["tracks_states"] = is_tabular or spec.state_count is not None
        # Zeroed pages use no memory until they are written, so spare rows are free.
        capacity = (spec.state_count or INITIAL_CAPACITY) + MAX_ROWS_PER_STEP
        feature_dtype = np.int32 if spec.is_discrete else np.float64
        self.visited = VisitedStates(
            learner_states=np.full(spec.state_count or capacity, UNVISITED, np.int32),
            world_states=np.zeros(capacity, np.int32),
            features=np.zeros((capacity, len(spec.variables)), feature_dtype),
            action_masks=np.zeros((capacity, len(spec.actions)), bool),
        )

    def __len__(self) -> int:
        return int(self._cursor["visited_count"])

    @property
    def insert_function(self) -> StateIndexFunction | None:
        """A function that looks a key up in `states_by_key`, and inserts it if it is new."""
        states = self.states_by_key
        return None if states is None else lambda key: states.setdefault(key, len(states))

    @property
    def lookup_function(self) -> StateIndexFunction | None:
        """A read-only `insert_function`, which maps every new key to the first unused index."""
        states = self.states_by_key
        return None if states is None else lambda key: states.get(key, len(states))

    @cached_property
    def _enumeration_index(self) -> FeatureIndex:
        assert self._spec.coordinates is not None
        return FeatureIndex(self._spec.coordinates)

    def find_world_states(self, features: NDArray[Any]) -> NDArray[np.int32]:
        """Return the world state for each row of `features`, or -1 if none is known."""
        if self._spec.coordinates is not None:
            return self._enumeration_index.find_rows(features)
        return FeatureIndex(self.visited.features[: len(self)]).find_rows(features)

    def copy_states(self) -> tuple[NDArray[Any], NDArray[np.bool_], bool]:
        """Return the arguments of `restore_states`, for a run that reuses this run's stage."""
        features = self.visited.features[: len(self)]
        action_masks = self.visited.action_masks[: len(self)]
        return features.copy(), action_masks.copy(), self._cursor["can_restart"]

    def restore_states(
        self, features: NDArray[Any], action_masks: NDArray[np.bool_], can_restart: bool
    ) -> None:
        """Load the result of another indexer's `copy_states`."""
        self.load_inherited_states(features, action_masks)
        self._cursor["can_restart"] = can_restart

    def ensure_capacity(self, state_count: int) -> None:
        """Replace `visited` with larger arrays if it cannot hold `state_count` states."""
        if state_count <= len(self.visited.features):
            return
        capacity = 2 * state_count
        learner_states, *old_arrays = self.visited
        if self.states_by_key is not None:
            padding = (0, capacity - len(learner_states))
            learner_states = np.pad(learner_states, padding, constant_values=UNVISITED)
        new_arrays = [np.zeros((capacity, *old.shape[1:]), old.dtype) for old in old_arrays]
        for new, old in zip(new_arrays, old_arrays, strict=True):
            new[: len(self)] = old[: len(self)]
        self.visited = VisitedStates(learner_states, *new_arrays)

    def load_inherited_states(
        self, features: NDArray[Any], action_masks: NDArray[np.bool_]
    ) -> None:
        """Load a previous run's states with their indices, unless states are not tracked.

        A state that this world lacks gets the world state -1.
        """
        count = len(features)
        self.ensure_capacity(count + (self._spec.state_count or 0) + MAX_ROWS_PER_STEP)
        if self._spec.coordinates is not None:
            world_states = self.find_world_states(features)
        elif self.states_by_key is not None:
            world_states = np.arange(count, dtype=np.int32)
            keys = map(make_state_key, features)
            self.states_by_key.update((key, state) for state, key in enumerate(keys))
        else:
            return
        self._cursor["visited_count"] = count
        visited, exists = self.visited, world_states >= 0
        visited.features[:count] = features
        visited.action_masks[:count] = action_masks
        visited.world_states[:count] = world_states
        visited.learner_states[world_states[exists]] = INHERITED - np.flatnonzero(exists)

    def scatter_to_world_states(
        self, values: NDArray[Any], fill: float, world_states: NDArray[np.int32] | None = None
    ) -> NDArray[Any]:
        """Return `values` indexed by world state, with `fill` for the states that it lacks.

        Args:
            values: Indexed by learner state, or in the order of `world_states` if that is given.
            fill: The value of the remaining states.
            world_states: The world state of each row of `values`. Rows with -1 are dropped.
        """
        if world_states is None:
            world_states = self.visited.world_states[: min(len(self), len(values))]
        shape = (self._spec.state_count or len(self), *values.shape[1:])
        scattered, exists = np.full(shape, fill, values.dtype), world_states >= 0
        scattered[world_states[exists]] = values[: len(world_states)][exists]
        return scattered

    def translate_event(self, event: Event, features: NDArray[Any] | None) -> Event:
        """Return a copy of `event` whose arrays use world states, both as values and as indices.

        The event's states are rows of `features`, or learner states if that is None.
        """
        row_states = None if features is None else self.find_world_states(features)
        translated: dict[str, NDArray[Any]] = {}
        for name, declaration, array in event.iter_arrays():
            if declaration.holds_states:
                world_states = self.visited.world_states if row_states is None else row_states
                translated[name] = np.where(array < 0, np.int32(-1), world_states[array])
            if declaration.axes.split()[0] == "state":
                translated[name] = self.scatter_to_world_states(
                    translated.get(name, array), declaration.fill, row_states
                )
        return event.model_copy(update=translated)


class Transitions(NamedTuple):
    """Parallel arrays with one entry for each transition. States are learner states."""

    state: NDArray[np.int32]
    action: NDArray[np.intp]
    next_state: NDArray[np.int32]
    reward: NDArray[np.float64]
    outcome: NDArray[np.uint8]
    is_start: NDArray[np.bool_]
    """Whether `state` is a start state."""


class StateEnumeration:
    """Access to all of a world's states, for methods as published and for arrays from users.

    A world state is a row of `view.coordinates`.
    """

    def __init__(self, world: World, state_indexer: StateIndexer, cursor: np.void) -> None:
        self.view = world.view
        self._table = world.table
        self._state_indexer = state_indexer
        self._cursor = cursor

    @property
    def world_states(self) -> NDArray[np.int32]:
        """The world state of each learner state; -1 for an inherited one that the world lacks."""
        return self._state_indexer.visited.world_states[: len(self._state_indexer)]

    def scatter_to_world_states(self, values: NDArray[Any], fill: float = 0) -> NDArray[Any]:
        """Reindex `values` from learner states to world states, with `fill` for unvisited ones."""
        return self._state_indexer.scatter_to_world_states(values, fill)

    def find_world_states(self, features: NDArray[Any]) -> NDArray[np.int32]:
        """Return the world state for each row of `features`, or -1 if there is none."""
        return self._state_indexer.find_world_states(features)

    def index_all_states(self) -> None:
        """Assign a learner state to every unvisited world state in order, and allow `start_at`.

        Inherited states get this world's action masks, and no valid action if it lacks them.
        """
        if self.view.coordinates is None:
            return
        visited, previous_count = self._state_indexer.visited, len(self._state_indexer)
        unvisited = np.flatnonzero(visited.learner_states == UNVISITED)
        state_count = previous_count + len(unvisited)
        visited.world_states[previous_count:state_count] = unvisited
        visited.features[previous_count:state_count] = self.view.coordinates[unvisited]
        self._cursor["visited_count"] = state_count
        self._cursor["can_restart"] = self.view.restartable

        existing = np.flatnonzero(self.world_states >= 0)
        visited.learner_states[self.world_states[existing]] = existing
        visited.action_masks[:state_count] = False
        visited.action_masks[existing] = (
            True if self._table is None else self._table.action_mask[self.world_states[existing]]
        )

    def list_transitions(self) -> Transitions:
        """Index all states, and list every transition of nonzero probability in the world's table.

        Transitions from start states come first.

        Raises:
            InputError: The world has no transition table.
        """
        if (table := self._table) is None:
            raise InputError(f"{self.view.name} has no transition table to read as a map.")
        self.index_all_states()
        is_start = np.isin(np.arange(len(table.next_state)), table.start_states)
        state, action, branch = np.nonzero(table.action_mask[:, :, None] & (table.probability > 0))
        order = np.argsort(~is_start[state], kind="stable")
        outcome_index = table.outcome_index[action, branch][order]
        state, action = state[order], action[order]
        learner_states = self._state_indexer.visited.learner_states
        return Transitions(
            state=learner_states[state],
            action=action,
            next_state=learner_states[table.next_state[state, outcome_index]],
            reward=table.reward[state, outcome_index],
            outcome=table.outcome_flags[state, outcome_index],
            is_start=is_start[state],
        )

    def compute_table_digest(self) -> str:
        """Hash the world's transition table, to detect an edit. Empty if there is no table."""
        if self._table is None:
            return ""
        digest = hashlib.sha256()
        for array in self._table:
            digest.update(np.ascontiguousarray(array))
        return digest.hexdigest()
