"""The settings of the tabular learners."""

from typing import Any, override

from pydantic import Field

from absrl.settings import HookName, Settings
from absrl.worlds.base import MAX_DISCOUNT, TaskInfo, WorldSpec

STOCHASTIC_STEP_LIMIT_FACTOR = 10


class TabularSettings(Settings):
    """The settings of any method that needs discrete states."""

    @classmethod
    @override
    def find_incompatibility(cls, view: TaskInfo) -> str | None:
        if not view.is_discrete:
            return "it keeps a table over states, and these are continuous. Use --method cat."
        return None


class SweepingSettings(TabularSettings):
    """The settings of optimistic prioritized sweeping."""

    backups: int = Field(
        200, ge=1, le=10**9, description="Sweeping: the most states backed up before a step."
    )
    optimism_kept: float = Field(
        0.002,
        ge=0,
        lt=1,
        description="Sweeping, under chance: the share of a move's optimism that outlasts a try.",
    )


class QLambdaSettings(TabularSettings):
    """The settings of Watkins Q(λ)."""

    alpha: float = Field(gt=0, le=1, description="Q(λ): the step size.")
    alpha_halves: int | None = Field(
        ge=1, le=10**8, description="Q(λ): the tries of a move that halve its α; none keeps α."
    )
    trace_decay: float = Field(
        0.0,
        ge=0,
        le=0.999,
        description="Q(λ): λ; 0 is one-step Q-learning. More needs ε, or a poor route can stick.",
    )
    epsilon_start: float = Field(ge=0, le=1, description="Q(λ): the first chance of a random move.")
    epsilon_end: float = Field(ge=0, le=1, description="Q(λ): the chance that it falls to.")
    epsilon_episodes: int = Field(
        2000, ge=1, le=10**9, description="Q(λ): the episodes over which it falls, linearly."
    )
    initial_q: float | None = Field(
        None,
        ge=-1e12,
        le=1e12,
        description="Q(λ): the value of an untried move; none for what the return could come to.",
    )
    initial_noise: float = Field(
        0.0, ge=0, le=1e12, description="Q(λ): the width of uniform noise added to initial values."
    )
    terminal_potential: bool = Field(
        False,
        description="Q(λ): pay the potential at terminal states too. May change the best policy.",
    )
    min_episodes: int | None = Field(
        None,
        ge=1,
        le=10**8,
        description="Q(λ): learn for this many episodes, then until the greedy policy settles. "
        "Ignored when episodes is set.",
    )

    @classmethod
    @override
    def derive_defaults(cls, view: TaskInfo) -> dict[str, Any]:
        defaults = (
            cls.get_deterministic_defaults()
            if view.deterministic
            else cls.get_stochastic_defaults(view.discount)
        )
        return super().derive_defaults(view) | defaults

    @classmethod
    def get_deterministic_defaults(cls) -> dict[str, Any]:
        """Return the default step size and ε for a deterministic world."""
        return {
            "alpha": 1.0,
            "alpha_halves": None,
            "epsilon_start": 0.0,
            "epsilon_end": 0.0,
        }

    @classmethod
    def get_stochastic_defaults(cls, gamma: float) -> dict[str, Any]:
        """Return the default step size and ε for a stochastic world with the discount `gamma`."""
        return {
            "alpha": 0.5,
            # Optimistic values decay over about 1 / (1 - γ) visits, so α must not decay sooner.
            "alpha_halves": max(100, round(1 / (1 - min(gamma, MAX_DISCOUNT)))),
            "epsilon_start": 0.1,
            "epsilon_end": 0.1,
        }

    @classmethod
    @override
    def get_paper_overrides(cls, view: WorldSpec) -> dict[str, Any]:
        return {
            "episodes": 500,
            "gamma": 0.999,
            "alpha": 0.1,
            "alpha_halves": None,
            "trace_decay": 0.9,
            "epsilon_start": 1.0,
            "epsilon_end": 0.1,
            "epsilon_episodes": 450,
            "initial_q": 0.0,
            "initial_noise": 1.0,
            "terminal_potential": True,
        }


class QSettings(QLambdaSettings):
    """The settings of the method `q`: Q(λ) with optional state aggregation."""

    partition_with: HookName = Field(
        None, description="MODULE:FUNCTION of a partition, to learn on its regions."
    )

    @classmethod
    @override
    def derive_defaults(cls, view: TaskInfo) -> dict[str, Any]:
        values = super().derive_defaults(view)
        if view.compiled and not view.deterministic:
            # Q(λ) needs thousands of samples of each stochastic action.
            values["step_limit"] *= STOCHASTIC_STEP_LIMIT_FACTOR
        return values
