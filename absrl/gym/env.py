"""The Gymnasium environment that `gymnasium.make` builds for a world."""

import sys
from os import PathLike
from typing import Any

from gymnasium.wrappers import TimeLimit

from absrl.api.runs import load
from absrl.errors import InputError
from absrl.worlds.base import World
from absrl.worlds.gymnasium.env import DynamicsEnv
from absrl.worlds.gymnasium.introspection import Env

# Registered as `max_episode_steps`, because a world's own limit is known only after loading it.
WORLD_TIME_LIMIT_SENTINEL = sys.maxsize


class WorldEnv(DynamicsEnv):
    """A world, given by name, path or object, as a Gymnasium environment.

    Args:
        render_mode: Must be None.
        capped: Whether to truncate episodes at the world's `max_steps`. `gymnasium.make` passes
            False, and adds a `TimeLimit` instead.
        load_options: The keywords of `absrl.load`, such as `start=(0, 3)` and `goal=(31, 31)`.
    """

    def __init__(
        self,
        world: str | PathLike[str] | World,
        render_mode: str | None = None,
        capped: bool = True,
        **load_options: Any,
    ) -> None:
        if render_mode is not None:
            raise InputError(
                f"render_mode={render_mode!r} is not supported: absrl's environments do not "
                "render. Watch a world with absrl-tui."
            )
        super().__init__(load(world, **load_options), capped)


def apply_world_time_limit(env: Env) -> Env:
    """Replace the sentinel `TimeLimit` by the world's own limit. A caller's limit is retained.

    `gymnasium.make` applies this as its last wrapper.
    """
    if isinstance(env, TimeLimit) and env._max_episode_steps == WORLD_TIME_LIMIT_SENTINEL:
        return TimeLimit(env.env, int(env.get_wrapper_attr("world").view.max_steps))
    return env
