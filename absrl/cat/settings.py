"""The settings of `--method cat`."""

from typing import override

from pydantic import Field

from absrl.cat.paper.settings import PaperSettings
from absrl.settings import Preset, Settings


class CatSettings(Settings):
    """CAT+RL+'s settings. The defaults are the same for every world."""

    leaf_price: float = Field(
        0.002, gt=0, le=1, description="The share of an episode's steps that a leaf has to save."
    )
    max_leaves: int | None = Field(None, ge=1, description="The tree never has more leaves.")
    refine: bool = Field(
        True, description="Split and merge. If not, only the leaves' actions are learned."
    )
    trials: int = Field(4, ge=1, le=10**4, description="Episodes in which a new tree is tried.")
    patience: int = Field(
        40_000,
        ge=1,
        le=10**15,
        description="Stop this many steps after the last improvement, or as many as it took.",
    )
    memory: int = Field(2**21, ge=1024, le=2**24, description="The most steps remembered.")

    @classmethod
    @override
    def get_preset_class(cls, preset: Preset) -> type[Settings]:
        return PaperSettings if preset == "paper" else cls
