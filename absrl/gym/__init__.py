"""absrl's worlds as Gymnasium environments, and wrappers that apply a run's abstraction.

Importing this package registers `absrl/NAME-v0` for each bundled world, and `absrl/World-v0`,
which takes any other world as `world=`.
"""

import gymnasium
from gymnasium.envs.registration import WrapperSpec

from absrl.gym.env import WORLD_TIME_LIMIT_SENTINEL, WorldEnv
from absrl.gym.wrappers import AbstractObservation, ShapingReward
from absrl.worlds.gymnasium.fixed_layout import FixedLayout
from absrl.worlds.registry import BUILT_IN, list_bundled_mazes

__all__ = ["AbstractObservation", "FixedLayout", "ShapingReward", "WorldEnv"]


def _register_env(name: str, **arguments: str) -> None:
    """Register `absrl/NAME-v0` as a `WorldEnv` with the keyword `arguments`."""
    gymnasium.register(
        f"absrl/{name}-v0",
        "absrl.gym.env:WorldEnv",
        max_episode_steps=WORLD_TIME_LIMIT_SENTINEL,
        additional_wrappers=(WrapperSpec("TimeLimit", "absrl.gym.env:apply_world_time_limit", {}),),
        kwargs={"capped": False, **arguments},
    )


_register_env("World")
for _name in (*list_bundled_mazes(), *BUILT_IN):
    _register_env(_name, world=_name)
