"""The settings of `--method cat --preset paper`."""

from typing import Any, Literal, override

from pydantic import Field

from absrl.settings import Settings
from absrl.worlds.base import TaskInfo


class PaperSettings(Settings):
    """The user settings of CAT+RL as published. See also `PaperHyperparameters`."""

    alpha: float = Field(0.05, gt=0, le=1, description="The step size.")
    epsilon: float = Field(0.05, ge=0, le=1, description="The least that ε falls to, from 1.")
    epsilon_decay: float = Field(gt=0, le=1, description="ε's factor for each learning episode.")
    phase_episodes: int = Field(100, ge=1, le=10**6, description="Episodes of a learning phase.")
    evaluation_episodes: int = Field(
        ge=1, le=10**6, description="n_eval: episodes of an evaluation phase."
    )
    success_threshold: float = Field(
        0.8, ge=0, le=1, description="Refine while a learning phase succeeds less often than this."
    )
    most_splits: int = Field(
        10, ge=0, le=10**4, description="The most leaves that a round refines; 0 freezes the tree."
    )
    new_leaves: Literal["parent", "ground", "zero"] = Field(
        "parent",
        description="Where a new leaf's values come from. ground is a flat Q-table kept alongside.",
    )

    @classmethod
    @override
    def derive_defaults(cls, task: TaskInfo) -> dict[str, Any]:
        # The authors tune γ and ε's decay for each world. These values work on all their worlds.
        return super().derive_defaults(task) | {
            "gamma": max(task.discount, 0.999),
            "epsilon_decay": 0.999 if task.is_discrete else 0.9975,
            "evaluation_episodes": 30 if task.is_discrete else 10,
        }
