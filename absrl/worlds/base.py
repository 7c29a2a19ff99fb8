"""The interface of a world: dynamics for learners, a spec for display and an MDP for evaluation."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from absrl.worlds.codec import Codec
from absrl.worlds.maze import Maze
from absrl.worlds.options import WorldOptions
from absrl.worlds.tabular_mdp import TabularMdp
from absrl.worlds.video import Video

# The outcome flags of a step. With no flag set, the episode continues.
TERMINATED = 1
TRUNCATED = 2
SUCCESS = 4

# Solvers cap the discount, so that values stay finite for policies that never terminate.
MAX_DISCOUNT = 0.9999

NOT_FOUND = -1


class Dynamics(Protocol):
    """The transition function of a world.

    A NamedTuple that implements these methods is compiled into kernels.

    A state is a row index into `WorldSpec.coordinates`. A world whose states are not enumerated
    stores its current state internally, always reports the state index 0, and is read through
    `observe`.

    A Python implementation may add two methods, which avoid one call per variable and per action:
    `point(state)` returns the values of all variables, and `open_actions(state)` returns the
    action mask, or always None if every action is always valid.
    """

    def reset(self, rng: np.random.Generator) -> int:
        """Start an episode and return its initial state."""

    def step(self, state: int, action: int, rng: np.random.Generator) -> tuple[int, float, int]:
        """Take `action` in `state`, and return the next state, reward and outcome flags."""

    def observe(self, state: int, variable: int) -> float:
        """Return the value in `state` of the state variable with index `variable`."""

    def is_open(self, state: int, action: int) -> bool:
        """Return whether `action` is valid in `state`."""


@dataclass(frozen=True)
class Variable:
    """A state variable with the inclusive range `low` to `high`."""

    name: str
    low: float
    high: float
    integer: bool = True
    labels: tuple[str, ...] = ()
    """The display name of each value of an integer variable, starting at `low`."""


@dataclass(frozen=True)
class Mark:
    """A symbol drawn on a cell only while a variable has a value, such as an uncollected flag."""

    row: int
    col: int
    symbol: str
    variable: int
    """An index into `WorldSpec.variables`."""
    value: int


@dataclass(frozen=True)
class Body:
    """A disc drawn in a continuous world."""

    name: str
    colour: str
    radius: float
    x: tuple[int, ...]
    """The indices of the variables whose sum is the x coordinate of the center."""
    y: tuple[int, ...]
    """The indices of the variables whose sum is the y coordinate of the center."""


@dataclass(frozen=True, eq=False)
class TaskInfo:
    """The information about a world that a learner receives before its first step."""

    name: str
    rules: str
    variables: tuple[Variable, ...]
    actions: tuple[str, ...]
    max_steps: int
    """The number of steps after which an episode is truncated."""
    discount: float
    """The discount factor of the task, which learners use as their default."""
    deterministic: bool
    """Whether the state and action determine a transition. The initial state may still vary."""
    max_return: float = 0.0
    """An upper bound on the return, from the declared rewards alone, for optimistic values."""
    success: str = ""
    """The text of the success rule, in worlds where the user can choose one."""
    compiled: bool = True
    """Whether the dynamics are compiled into kernels, as opposed to called in Python."""
    has_success: bool = True
    """False if no rule defines success, so that the return is the only objective."""

    @property
    def is_discrete(self) -> bool:
        """Whether every variable is an integer."""
        return all(variable.integer for variable in self.variables)

    @property
    def is_grid(self) -> bool:
        """Whether the first two variables are a row and a column."""
        return [variable.name for variable in self.variables[:2]] == ["row", "col"]


@dataclass(frozen=True, eq=False)
class WorldSpec(TaskInfo):
    """The serializable description of a world.

    A run stores it, so that the run can be displayed without loading the world. The field names
    of this class, and of the dataclasses in it, are therefore part of the record format.
    """

    restartable: bool = False
    """Whether `Dynamics.step` accepts any state, so that an episode can start in any state."""
    coordinates: NDArray[np.int32] | None = None
    """The features of each state, shape (state_count, variable_count). None if not enumerated."""
    maze: Maze | None = None
    """The grid, if the world has one. The first two variables are then the row and the column."""
    marks: tuple[Mark, ...] = ()
    bodies: tuple[Body, ...] = ()
    description: str = ""
    """A few sentences that describe the task and its rewards."""
    notes: tuple[str, ...] = ()
    """Warnings about how the world was interpreted, which are shown to the user once."""
    threshold: float | None = None
    """The mean return that counts as solved, if the world declares one."""
    codec: Codec | None = None
    """The conversion of a Gymnasium environment's native observations and actions."""

    @property
    def state_count(self) -> int | None:
        """The number of states, or None if they are not enumerated."""
        return None if self.coordinates is None else len(self.coordinates)

    def extract_features(self, observation: Any) -> NDArray[Any]:
        """Return the values of the state variables in `observation`.

        Without a codec, `observation` is a row index into `coordinates` or a feature vector.

        Raises:
            ValueError: If there is no codec and `observation` is neither of those.
        """
        if self.codec is not None:
            return self.codec.decode_observation(observation)
        values = np.asarray(observation)
        if self.coordinates is not None and values.ndim == 0 and values.dtype.kind in "iu":
            if 0 <= values < len(self.coordinates):
                return self.coordinates[values]
        elif values.shape == (len(self.variables),) and values.dtype.kind in "iuf":
            return values
        raise ValueError(f"{self.name} has no such observation: {observation!r}")

    def to_task_info(self) -> TaskInfo:
        """Return a copy with only the fields that a learner may read."""
        return TaskInfo(**{field.name: getattr(self, field.name) for field in fields(TaskInfo)})


@dataclass(frozen=True, eq=False)
class World:
    """A loaded world: its description, its dynamics and, if known, its exact model."""

    view: WorldSpec
    dynamics: Dynamics
    table: TabularMdp | None = None
    """The exact model, if it is known. Only evaluation and display may read it."""
    source: tuple[str, WorldOptions] | None = None
    """The arguments with which `open_world` loads this world again, if it can."""
    create_dynamics: Callable[[], Dynamics] | None = None
    """Creates an independent instance for evaluation, where a deep copy is not sufficient."""
    render_video: Callable[[Callable[[NDArray[Any]], int], int], Video | None] | None = None
    """`render_video(policy, seed)` renders one episode. `policy` maps features to an action."""


class FeatureIndex:
    """A lookup from an integer feature vector to its row in an array of such vectors."""

    def __init__(self, features: NDArray[Any]) -> None:
        """Index `features`, which has shape (row_count, variable_count)."""
        self._features = features
        hashes = self._hash_rows(features)
        self._rows_by_hash = np.argsort(hashes).astype(np.int32)
        self._sorted_hashes = hashes[self._rows_by_hash]

    def find_rows(self, features: NDArray[Any]) -> NDArray[np.int32]:
        """Return, for each row of `features`, the equal indexed row or `NOT_FOUND`."""
        if len(self._sorted_hashes) == 0:
            return np.full(len(features), NOT_FOUND, np.int32)
        positions = self._sorted_hashes.searchsorted(self._hash_rows(features))
        rows = self._rows_by_hash.take(positions, mode="clip")
        return np.where((self._features[rows] == features).all(axis=1), rows, np.int32(NOT_FOUND))

    @staticmethod
    def _hash_rows(features: NDArray[Any]) -> NDArray[np.int64]:
        """Hash each row to 64 bits, because integers sort many times faster than rows."""
        weights = np.random.default_rng(0).integers(2**63, size=features.shape[1])
        return np.einsum("ij,j->i", features, weights, dtype=np.int64, casting="unsafe")
