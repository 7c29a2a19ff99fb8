"""One layout of a MiniGrid environment, fully observed as position, heading and inventory."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any, cast, override

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from absrl.errors import InputError, escape_control_characters
from absrl.worlds.base import SUCCESS, TERMINATED, Mark, Variable
from absrl.worlds.gymnasium.introspection import Env
from absrl.worlds.gymnasium.metadata import EnvMetadata, create_grid_maze, create_grid_variables
from absrl.worlds.gymnasium.minigrid import (
    DOOR_STATES,
    DOOR_SYMBOLS,
    HEADINGS,
    OBJECT_SYMBOLS,
    OBJECT_TYPES,
    describe_minigrid,
)
from absrl.worlds.gymnasium.success import EpisodeEnd, SuccessRule
from absrl.worlds.maze import FLOOR, GOAL, PIT, WALL, Maze
from absrl.worlds.tabular_mdp import TabularMdp

type StateFeatures = tuple[int, ...]

MAX_TABULATED_STATES = 50_000
TIME_COST = 0.9  # MiniGrid pays 1 − 0.9 × steps / max_steps for a completed mission.
# The location of an object that is carried or inside a box. Any other is 1 + a flat cell index.
NOT_ON_GRID = 0
SYMBOL_BY_OBJECT_TYPE = {"wall": WALL, "goal": GOAL, "lava": PIT}


class FixedLayout(gymnasium.Env[Any, Any]):
    """A copy of a MiniGrid environment that uses the layout of `seed` in every episode.

    An observation is the row, the column, the heading, the carried object, the state of each door
    and the location of each object.

    MiniGrid subtracts the time cost from the final reward. Here it is subtracted at each step, so
    that the reward is Markov and a completed mission has the same return.
    """

    def __init__(self, env: Env, seed: int = 0) -> None:
        if not hasattr(env.unwrapped, "gen_obs_grid"):
            raise InputError(
                "only a MiniGrid environment has layouts to fix, and this is a "
                f"{type(env.unwrapped).__name__}."
            )
        self.minigrid = cast(Any, copy.deepcopy(env.unwrapped))
        # MiniGrid's observation is unused, and computing it takes most of the time of a step.
        self.minigrid.gen_obs = dict
        self.name = f"{self.minigrid.spec.id if self.minigrid.spec else 'MiniGrid'}@{seed}"
        self._layout_seed = seed
        self.reset()
        self._max_episode_steps = self.minigrid.max_steps
        self.variables = self._create_variables()
        self.observation_space = spaces.MultiDiscrete(
            [int(variable.high) + 1 for variable in self.variables]
        )
        self.action_space = self.minigrid.action_space

    @override
    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.minigrid.reset(seed=self._layout_seed)
        self.minigrid.np_random = self.np_random  # Moving obstacles differ between episodes.
        entities = [entity for entity in self.minigrid.grid.grid if entity is not None]
        entities += [entity.contains for entity in entities if entity.contains is not None]
        self._doors = [entity for entity in entities if entity.type == "door"]
        self._objects = [entity for entity in entities if entity.can_pickup()]
        return np.array(self._encode_state()), {}

    @override
    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        _, reward, terminated, truncated, info = self.minigrid.step(action)
        reward = (1 if reward > 0 else reward) - TIME_COST / self._max_episode_steps
        return np.array(self._encode_state()), reward, terminated, truncated, info

    def build_metadata(self, max_steps: int) -> EnvMetadata:
        """Return the layout's metadata, with a maze and an MDP if its states can be enumerated."""
        mission = escape_control_characters(self.minigrid.mission)
        metadata = replace(
            describe_minigrid(self.minigrid, max_steps),
            variables=self.variables,
            task_description=f"The mission is to {mission}.",
        )
        scratch_env = copy.deepcopy(self)
        if (enumeration := scratch_env._enumerate_transitions()) is None:
            return metadata
        coordinates, transitions = enumeration
        scratch_env.reset()
        return replace(
            metadata,
            is_deterministic=True,
            maze=scratch_env._build_maze(coordinates),
            marks=scratch_env._build_marks(coordinates),
            coordinates=coordinates,
            build_mdp=partial(_build_mdp, coordinates, transitions),
        )

    def _encode_state(self) -> StateFeatures:
        """Return the values of `variables` in the current state."""
        env, cells = self.minigrid, self.minigrid.grid.grid
        col, row = env.agent_pos
        carried = self._objects.index(env.carrying) + 1 if env.carrying else 0
        door_states = (door.encode()[2] for door in self._doors)
        locations = (
            cells.index(entity) + 1 if entity in cells else NOT_ON_GRID for entity in self._objects
        )
        return int(row), int(col), int(env.agent_dir), carried, *door_states, *locations

    def _restore_state(self, features: StateFeatures, static_cells: list[Any]) -> None:
        """Invert `_encode_state`. `static_cells` is MiniGrid's cell list without the objects."""
        env = self.minigrid
        row, col, env.agent_dir, carried, *entity_values = features
        env.agent_pos, env.step_count, env.grid.grid = (col, row), 0, static_cells.copy()
        env.carrying = self._objects[carried - 1] if carried else None
        for door, door_state in zip(self._doors, entity_values, strict=False):
            door.is_open = DOOR_STATES[door_state] == "open"
            door.is_locked = DOOR_STATES[door_state] == "locked"
        for entity, location in zip(self._objects, entity_values[len(self._doors) :], strict=True):
            if location != NOT_ON_GRID:
                env.grid.grid[location - 1] = entity
                entity.cur_pos = divmod(location - 1, env.width)[::-1]

    def _enumerate_transitions(self) -> tuple[NDArray[np.int32], NDArray[np.float64]] | None:
        """Enumerate the reachable states by breadth-first search, which changes the current state.

        Returns:
            The features of each state, and an array [state, action, (next state, reward,
            terminated)] that is NaN in terminal states. None if there may be too many states, or
            if a transition may depend on more than the features.
        """
        env, module = self.minigrid, type(self.minigrid).__module__
        self.reset()
        static_cells = [None if cell in self._objects else cell for cell in env.grid.grid]
        placement_count = static_cells.count(None) ** len(self._objects)
        is_stock_env = module.startswith("minigrid.envs.") and "babyai" not in module
        if not is_stock_env or hasattr(env, "obstacles") or placement_count > MAX_TABULATED_STATES:
            return None
        state_features = [self._encode_state()]
        state_by_features, results = {state_features[0]: 0}, []
        enqueued_states, queue = {0}, [0]
        for state in queue:
            for action in range(env.action_space.n):
                self._restore_state(state_features[state], static_cells)
                observation, reward, terminated, _, _ = self.step(action)
                next_features = tuple(observation.tolist())
                next_state = state_by_features.setdefault(next_features, len(state_features))
                if next_state == len(state_features):
                    state_features.append(next_features)
                if not terminated and next_state not in enqueued_states:
                    enqueued_states.add(next_state)
                    queue.append(next_state)
                results.append((next_state, reward, terminated))
            if len(state_features) > MAX_TABULATED_STATES:
                return None
        transitions = np.full((len(state_features), env.action_space.n, 3), np.nan)
        transitions[queue] = np.reshape(results, (len(queue), -1, 3))
        return np.array(state_features, np.int32), transitions

    def _create_variables(self) -> tuple[Variable, ...]:
        """Create the variables of an observation. Entities with equal names are numbered."""
        env = self.minigrid
        base_names = [f"{entity.color} {entity.type}" for entity in (*self._doors, *self._objects)]
        names = [
            f"{name} {base_names[: index + 1].count(name)}" if base_names.count(name) > 1 else name
            for index, name in enumerate(base_names)
        ]
        door_names, object_names = names[: len(self._doors)], names[len(self._doors) :]
        cell_labels = (f"at {row},{col}" for row, col in np.ndindex(env.height, env.width))
        location_labels = ("off the floor", *cell_labels)
        names_and_labels = [
            ("heading", HEADINGS),
            ("carrying", ("nothing", *object_names)),
            *((name, DOOR_STATES) for name in door_names),
            *((name, location_labels) for name in object_names),
        ]
        return (
            *create_grid_variables(env.height, env.width),
            *(
                Variable(name, 0, len(labels) - 1, labels=labels)
                for name, labels in names_and_labels
            ),
        )

    def _build_maze(self, coordinates: NDArray[np.int32]) -> Maze:
        """Build the maze that displays the layout, given the features of each reachable state."""
        env = self.minigrid
        symbols = [
            SYMBOL_BY_OBJECT_TYPE.get(cell.type, FLOOR) if cell else WALL for cell in env.grid.grid
        ]
        cells = np.array(symbols).reshape(env.height, env.width)
        # An empty cell becomes floor only if it is reachable, so the outside of rooms stays wall.
        reachable = tuple(coordinates[:, :2].T)
        cells[reachable] = np.where(cells[reachable] == WALL, FLOOR, cells[reachable])
        return create_grid_maze(cells, tuple(coordinates[0, :2].tolist()), self.name)

    def _build_marks(self, coordinates: NDArray[np.int32]) -> tuple[Mark, ...]:
        """Build a mark for each door state and each object location in `coordinates`.

        A mark is a symbol that is drawn on a cell while a state variable has a given value.
        """
        env, marks = self.minigrid, []
        first_variable = len(self.variables) - len(self._doors) - len(self._objects)
        for variable, entity in enumerate((*self._doors, *self._objects), first_variable):
            for value in np.unique(coordinates[:, variable]).tolist():
                if entity.type == "door":
                    cell, symbol = env.grid.grid.index(entity), DOOR_SYMBOLS[value]
                else:
                    cell, symbol = value - 1, OBJECT_SYMBOLS[OBJECT_TYPES.index(entity.type)]
                if cell >= 0:
                    row, col = divmod(cell, env.width)
                    marks.append(Mark(row, col, chr(symbol), variable, value))
        return tuple(marks)


def _build_mdp(
    coordinates: NDArray[np.int32], transitions: NDArray[np.float64], success_rule: SuccessRule
) -> TabularMdp:
    """Build a deterministic MDP from the result of `FixedLayout._enumerate_transitions`."""
    action_mask = ~np.isnan(transitions[..., 0])
    next_state, reward, terminated = np.moveaxis(np.nan_to_num(transitions), -1, 0)
    terminates, action_count = terminated > 0, action_mask.shape[1]
    outcome_flags = np.zeros(terminates.shape, np.uint8)
    outcome_flags[terminates] = [
        TERMINATED | SUCCESS * success_rule.is_satisfied(EpisodeEnd(True, final_reward))
        for final_reward in reward[terminates]
    ]
    return TabularMdp(
        next_state=next_state.astype(np.int32, order="C"),
        reward=reward.copy(),
        outcome_flags=outcome_flags,
        outcome_index=np.arange(action_count, dtype=np.int32)[:, None],
        probability=np.ones((1, action_count, 1)),
        action_mask=action_mask,
        start_states=np.zeros(1, np.int32),
        coordinates=coordinates,
    )
