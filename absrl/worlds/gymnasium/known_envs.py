"""The lookup of metadata by environment class, with allowance for subclasses and wrappers."""

from collections.abc import Callable
from typing import Any

from absrl.worlds.gymnasium import control_envs, toy_text
from absrl.worlds.gymnasium.fixed_layout import FixedLayout
from absrl.worlds.gymnasium.introspection import (
    Env,
    detect_override_changes,
    detect_wrapper_changes,
)
from absrl.worlds.gymnasium.metadata import EnvMetadata
from absrl.worlds.gymnasium.minigrid import describe_minigrid

# The keys are (top-level package, class name), so that no environment has to be imported.
METADATA_FACTORIES: dict[tuple[str, str], Callable[[Any, int], EnvMetadata]] = {
    ("gymnasium", "FrozenLakeEnv"): toy_text.describe_frozen_lake,
    ("gymnasium", "CliffWalkingEnv"): toy_text.describe_cliff_walking,
    ("gymnasium", "TaxiEnv"): toy_text.describe_taxi,
    ("gymnasium", "BlackjackEnv"): toy_text.describe_blackjack,
    ("gymnasium", "MountainCarEnv"): control_envs.describe_mountain_car,
    ("gymnasium", "Continuous_MountainCarEnv"): control_envs.describe_continuous_mountain_car,
    ("gymnasium", "CartPoleEnv"): control_envs.describe_cart_pole,
    ("gymnasium", "AcrobotEnv"): control_envs.describe_acrobot,
    ("gymnasium", "PendulumEnv"): control_envs.describe_pendulum,
    ("gymnasium", "LunarLander"): control_envs.describe_lunar_lander,
    ("minigrid", "MiniGridEnv"): describe_minigrid,
    ("absrl", "FixedLayout"): FixedLayout.build_metadata,
}


def lookup_metadata(env: Env, max_steps: int) -> EnvMetadata:
    """Return the metadata of the nearest known base class of `env`, or empty metadata.

    Fields that a wrapper or an overridden method may have made incorrect are discarded.
    """
    base_env = env.unwrapped
    for base_class in type(base_env).__mro__:
        package = base_class.__module__.partition(".")[0]
        if factory := METADATA_FACTORIES.get((package, base_class.__name__)):
            changes = detect_wrapper_changes(env)
            if factory is not describe_minigrid:  # Every MiniGrid task is a subclass by design.
                changes |= detect_override_changes(base_env, base_class)
            return factory(base_env, max_steps).discard_invalidated(changes)
    return EnvMetadata()
