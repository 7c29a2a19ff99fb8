"""The events that any run may contain. Each method declares its other events in its package."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, NamedTuple, override

import numpy as np
from numpy.typing import NDArray

from absrl.abstractions.policy import LEAF
from absrl.record.schema import Array, Event

StateArray = Annotated[NDArray[np.int32], Array("i", "row", holds_states=True)]
PathArray = Annotated[NDArray[np.int32] | None, Array("i", "route", holds_states=True)]
ActionArray = Annotated[NDArray[np.int32] | None, Array("i", "state", fill=-1)]


class StageEvent(Event):
    """The start of the stage `name`."""

    kind: ClassVar[str] = "stage"
    name: str


class CompileEvent(Event):
    """The start of a kernel's compilation if `active`, and otherwise its end."""

    kind: ClassVar[str] = "compile"
    active: bool


class StageProgressEvent(Event):
    """The completed fraction of a long stage that takes no steps."""

    kind: ClassVar[str] = "progress"
    fraction: float


class TdUpdate(NamedTuple):
    """The terms of one TD update: target = reward + shaping + discount × next_value."""

    reward: float
    """The reward of the step, or the total over a temporally extended action."""
    shaping: float
    discount: float
    """γ, or γ to the power of an extended action's steps; 0 where the episode terminated."""
    next_value: float
    target: float
    before: float
    """The Q-value before the update."""
    after: float
    """The Q-value after the update."""

    @property
    def td_error(self) -> float:
        return self.target - self.before


class TrajectoryEvent(Event):
    """Consecutive states, each with the transition into it. Action -1 marks a reset."""

    kind: ClassVar[str] = "trail"
    first_step: int
    """The step count at the first row."""
    state: StateArray
    action: Annotated[NDArray[np.int32], Array("i", "row")]
    reward: Annotated[NDArray[np.float32], Array("f", "row")]
    outcome: Annotated[NDArray[np.uint8], Array("u", "row")]
    point: Annotated[NDArray[np.float32] | None, Array("f", "row variable")] = None
    """The features of each row's state, if the world does not enumerate its states."""
    update: Annotated[NDArray[np.float32] | None, Array("f", "row 7")] = None

    def get_update(self, row: int) -> TdUpdate | None:
        """Return the TD update after the transition into `row`, or None if none is stored."""
        if self.update is None or np.isnan(self.update[row, 0]):
            return None
        return TdUpdate(*self.update[row].tolist())


class ClockEvent(Event):
    """Advances the run's step count when no trajectory is stored."""

    kind: ClassVar[str] = "clock"


class VisitedStatesEvent(Event):
    """The features of newly visited states, in order, in a discrete world with no enumeration."""

    kind: ClassVar[str] = "met"
    points: Annotated[NDArray[np.int32], Array("i", "row variable")]


class ExactSolutionEvent(Event):
    """The optimal values, policy and path, in a world with a transition table."""

    kind: ClassVar[str] = "exact"
    optimal_success: float
    optimal_steps: int | float | None = None
    optimal_return: int | float | None = None
    value: Annotated[NDArray[np.float32], Array("f", "state")]
    policy: ActionArray
    route: PathArray


class EvaluationEvent(Event):
    """An evaluation of the greedy policy. One that equals its predecessor is not recorded."""

    kind: ClassVar[str] = "score"
    greedy_success: float | None = None
    greedy_steps: int | float | None = None
    greedy_return: int | float | None = None
    good: bool | None = None
    """Whether the policy met the criterion. None if there is no criterion, and in format 1."""
    good_since: int | None = None
    """The step from which it has passed every evaluation."""


class PartitionEvent(Event):
    """Each state's abstract state, or -1."""

    kind: ClassVar[str] = "partition"
    how: str
    abstract_state: Annotated[NDArray[np.int32], Array("i", "state", fill=-1)]


class QValuesEvent(Event):
    """A tabular learner's Q-values, in the states where it has taken an action."""

    kind: ClassVar[str] = "q"
    initial: float
    """The Q-value in all other states."""
    epsilon: float
    state: StateArray
    q: Annotated[NDArray[np.float32], Array("f", "row action")]
    visits: Annotated[NDArray[Any], Array("iuf", "row")]


class GreedyActionsEvent(Event):
    """A custom learner's greedy action in each visited state; -1 in the other states."""

    kind: ClassVar[str] = "policy"
    policy: Annotated[NDArray[np.int32], Array("i", "state", fill=-1)]


class VideoEvent(Event):
    """An episode of the greedy policy, as the fields of `worlds.video.Video`."""

    kind: ClassVar[str] = "film"
    frames: Annotated[NDArray[np.uint8], Array("u", "frame height width 3")]
    symbols: Annotated[NDArray[np.uint8], Array("u", "grid rows cols")]
    points: Annotated[NDArray[np.float32], Array("f", "sample variable")]
    steps: Annotated[NDArray[np.int32], Array("i", "sample")]
    actions: Annotated[NDArray[np.int32], Array("i", "sample")]


class GreedyTreeEvent(Event):
    """The final policy, if it is a tree, as the fields of `TreePolicy`."""

    kind: ClassVar[str] = "greedy_tree"
    variable: Annotated[NDArray[np.int32], Array("i", "node")]
    cut: Annotated[NDArray[np.float64], Array("f", "node")]
    below: Annotated[NDArray[np.int32], Array("i", "node")]
    above: Annotated[NDArray[np.int32], Array("i", "node")]
    q: Annotated[NDArray[np.float64], Array("f", "node action")]

    @override
    def validate_arrays(self, sizes: Mapping[str, int]) -> None:
        is_internal = self.variable != LEAF
        children = np.concatenate([self.below[is_internal], self.above[is_internal]])
        # With one parent at most for each node and none for the root, there is no reachable cycle.
        has_one_parent = len(np.unique(children)) == len(children)
        if not (
            len(is_internal)
            and has_one_parent
            and np.all((children > 0) & (children < len(is_internal)))
        ):
            raise ValueError("below and above do not form a tree rooted at node 0")
        variable_count = sizes.get("variable", 0)
        if not all(LEAF <= variable < variable_count for variable in self.variable):
            raise ValueError(f"variable does not match the {variable_count} variables")


class FinalPolicyEvent(Event):
    """The run's last event: the greedy action in each state, and the resulting path."""

    kind: ClassVar[str] = "result"
    policy: ActionArray = None
    route: PathArray = None

    @override
    def validate_arrays(self, sizes: Mapping[str, int]) -> None:
        if self.policy is not None and self.policy.max(initial=-1) >= sizes.get("action", 2**31):
            raise ValueError(f"policy has the action {self.policy.max()}, which the world lacks")


class ErrorEvent(Event):
    """The exception or interrupt that ended the run."""

    kind: ClassVar[str] = "error"
    message: str
