"""The settings of UNIFORM and TOPOLOGY, stage by stage."""

from importlib.util import find_spec
from typing import Any, Literal, Self, override

from pydantic import BaseModel, Field, model_validator

from absrl.settings import HookName
from absrl.tabular.settings import QLambdaSettings, SweepingSettings
from absrl.worlds.base import TaskInfo, WorldSpec

MAX_EXPLORATION_STEPS = 200_000_000
MAX_REACH = 8


class ExploreSettings(BaseModel, defer_build=True):
    """The settings that the result of the explore stage depends on."""

    explorer: Literal["nearest", "sarsa", "map"] = Field(
        "nearest",
        description="nearest walks from resets to untried moves; sarsa is Algorithm 1, and "
        "restarts at states of its choosing; map, for UNIFORM, reads the map and takes no step.",
    )
    share: bool = Field(
        True, description="Guess that a move does the same in every subspace, until it does not."
    )
    tries: int = Field(3, ge=1, le=60, description="Tries of each move to explore, under chance.")
    explore_episodes: int = Field(5000, ge=1, description="Algorithm 1: its episodes.")
    explore_length: int = Field(150, ge=1, le=10**7, description="Algorithm 1: steps in one (M).")
    explore_alpha: float = Field(0.1, gt=0, le=1, description="Algorithm 1: the step size.")
    explore_gamma: float = Field(0.999, ge=0, le=1, description="Algorithm 1: the discount.")
    explore_epsilon: float = Field(
        0.01, ge=0, le=1, description="Algorithm 1: the chance of a random move."
    )
    beta: float = Field(
        10.0, ge=0, le=1e9, description="Algorithm 1: the penalty for each earlier visit (β)."
    )
    theta: float = Field(
        1.0, ge=0, le=1e9, description="Algorithm 1: the penalty for a change of reward (θ)."
    )
    rho: float = Field(0.5, ge=0, le=1, description="Algorithm 1: its mean reward's memory (ρ).")


class EmbedSettings(BaseModel, defer_build=True):
    """The further settings that the result of the embed stage depends on."""

    embedding: Literal["diffusion", "skipgram", "gensim"] = Field(
        "diffusion",
        description="diffusion averages noise over neighbors; skipgram optimizes equation 5; "
        "gensim does so with that library.",
    )
    dimensions: int = Field(12, ge=3, le=1024, description="Numbers for each state.")
    rounds: int = Field(40, ge=1, le=10**5, description="Rounds of diffusion.")
    window: int = Field(75, ge=1, le=10_000, description="Skip-gram's context window.")
    downsample: float = Field(0.5, ge=0, lt=1, description="The share of steps skip-gram drops.")
    epochs: int = Field(5, ge=1, le=1000, description="Skip-gram's passes over the episodes.")
    negatives: int = Field(5, ge=1, le=100, description="Skip-gram's negative samples.")
    embed_with: HookName = Field(None, description="MODULE:FUNCTION of your own embedding.")


class ShapingSettings(ExploreSettings, QLambdaSettings, SweepingSettings):
    """The settings that UNIFORM and TOPOLOGY share: all except those of the partitioning."""

    regions: int | None = Field(
        None, ge=1, le=10**7, description="Regions a subspace (k); none goes by `region_size`."
    )
    region_size: int | None = Field(
        None,
        ge=1,
        description="States for each region, at least, on average; none is 50, or fewer in a "
        "world of under 5,000.",
    )
    connected: bool = Field(
        True, description="Split regions at walls, traps and one-way steps; merge the scraps."
    )
    refine: bool = Field(
        True, description="Regroup states when a step contradicts the graph; false keeps regions."
    )
    amdp: Literal["observed", "unit"] = Field(
        "observed", description="observed uses rewards and travel times; unit is Algorithm 2's."
    )
    reach: int = Field(
        3, ge=1, le=MAX_REACH, description="How many crossings an observed AMDP's action may make."
    )
    optimism: float = Field(
        8.0, ge=0, le=1000, description="The potential is a region's value this many steps on."
    )
    travel: float = Field(
        1.0, ge=0.01, le=100, description="Scales observed travel times; less is more hopeful."
    )
    amdp_gamma: float = Field(0.99, gt=0, lt=1, description="The unit AMDP's discount.")
    omega: float = Field(1.0, ge=0, le=1e9, description="The potential's weight (ω).")
    learner: Literal["sweeping", "q"] = Field(
        "sweeping", description="Who is paid the potential: prioritized sweeping, or Q(λ)."
    )

    @property
    @override
    def needs_state_enumeration(self) -> bool:
        return self.explorer != "nearest"

    @property
    @override
    def skipped_stages(self) -> tuple[str, ...]:
        return ("explore",) if self.explorer == "map" else ()

    @model_validator(mode="after")
    def _validate_exploration_steps(self) -> Self:
        if self.explore_episodes * self.explore_length > MAX_EXPLORATION_STEPS:
            raise ValueError(
                f"explore_episodes × explore_length = {self.explore_episodes:,} × "
                f"{self.explore_length:,} exceeds the limit of {MAX_EXPLORATION_STEPS:,} steps. "
                "Lower one of them"
            )
        return self

    @classmethod
    @override
    def derive_defaults(cls, view: TaskInfo) -> dict[str, Any]:
        # A potential is far less optimistic than the return bound, so its bonus decays more slowly.
        return super().derive_defaults(view) | {"initial_q": 0.0, "optimism_kept": 0.2}

    @classmethod
    @override
    def get_paper_overrides(cls, view: WorldSpec) -> dict[str, Any]:
        return super().get_paper_overrides(view) | {
            "episodes": None,
            "min_episodes": 500,
            "step_limit": 300_000_000 if view.compiled else 10_000_000,
            "explorer": "sarsa" if view.state_count else "nearest",
            "share": False,
            "explore_episodes": 30_000 if len(view.variables) > 2 else 5_000,
            "regions": 16,
            "connected": False,
            "amdp": "unit",
            "omega": 300.0,
            "learner": "q",
        }


class UniformSettings(ShapingSettings):
    """The settings of UNIFORM."""

    round_tiles_up: bool = Field(
        False, description="Round the tile size up and crop the last tiles; false divides evenly."
    )

    @classmethod
    @override
    def find_incompatibility(cls, view: TaskInfo) -> str | None:
        if not view.is_grid:
            return "it cuts a grid into tiles, and this world has no grid. Use --method cat."
        return None

    @classmethod
    @override
    def derive_defaults(cls, view: TaskInfo) -> dict[str, Any]:
        return super().derive_defaults(view) | {"connected": False}

    @classmethod
    @override
    def get_paper_overrides(cls, view: WorldSpec) -> dict[str, Any]:
        # Only mazes are restartable, and every maze has a map.
        explorer = {"explorer": "map"} if view.restartable else {}
        return super().get_paper_overrides(view) | {"round_tiles_up": True} | explorer


class TopologySettings(EmbedSettings, ShapingSettings):
    """The settings of TOPOLOGY."""

    partition_with: HookName = Field(None, description="MODULE:FUNCTION of your own partition.")
    kmeans_starts: int = Field(
        1, ge=1, le=1000, description="Runs of k-means to keep the best of, if connected is false."
    )

    @model_validator(mode="after")
    def _validate_explorer(self) -> Self:
        if self.explorer == "map":
            raise ValueError("explorer=map yields no episodes to embed. Use nearest or sarsa")
        return self

    @model_validator(mode="after")
    def _validate_gensim_installed(self) -> Self:
        if self.embedding == "gensim" and self.embed_with is None and find_spec("gensim") is None:
            raise ValueError(
                "embedding=gensim needs the gensim package, which is not installed. "
                "embedding=skipgram optimizes the same objective without it"
            )
        return self

    @classmethod
    @override
    def get_paper_overrides(cls, view: WorldSpec) -> dict[str, Any]:
        return super().get_paper_overrides(view) | {
            "embedding": "skipgram",
            "dimensions": 128,
            "kmeans_starts": 10,
        }
