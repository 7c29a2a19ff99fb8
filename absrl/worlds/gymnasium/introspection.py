"""Inspection of an environment's wrappers, overridden methods and time limits."""

from collections.abc import Iterator
from enum import Flag, auto
from typing import Any

import gymnasium
from gymnasium import wrappers

type Env = gymnasium.Env[Any, Any]


class EnvChanges(Flag):
    """The aspects in which an environment may differ from the definition of its class."""

    NONE = 0
    START_STATES = auto()
    OBSERVATIONS = auto()
    ACTIONS = auto()
    REWARDS = auto()
    TERMINATION = auto()
    ALL = START_STATES | OBSERVATIONS | ACTIONS | REWARDS | TERMINATION


# A run counts steps, orders its calls and validates results itself, so these only cost time.
REDUNDANT_WRAPPERS = (wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker)
# The effect of a `step` or `reset` method, by the class that defines it.
CHANGES_BY_WRAPPER: dict[type, EnvChanges] = {
    **dict.fromkeys(
        (
            *REDUNDANT_WRAPPERS,
            gymnasium.Wrapper,
            wrappers.RecordEpisodeStatistics,
            wrappers.RecordVideo,
            wrappers.RenderCollection,
            wrappers.HumanRendering,
        ),
        EnvChanges.NONE,
    ),
    **dict.fromkeys(
        (
            gymnasium.ObservationWrapper,
            wrappers.DelayObservation,
            wrappers.FrameStackObservation,
            wrappers.TimeAwareObservation,
        ),
        EnvChanges.OBSERVATIONS,
    ),
    gymnasium.ActionWrapper: EnvChanges.ACTIONS,
    gymnasium.RewardWrapper: EnvChanges.REWARDS,
    wrappers.NormalizeReward: EnvChanges.REWARDS,
}
# The effect of each method if a class that `CHANGES_BY_WRAPPER` lacks defines it.
DEFAULT_CHANGES_BY_METHOD = {"step": EnvChanges.ALL, "reset": EnvChanges.START_STATES}
IGNORED_OVERRIDES = {"render", "close"}


def iter_wrapper_chain(env: Env) -> Iterator[Env]:
    """Yield `env` and then each environment inside it, ending with the unwrapped one."""
    yield env
    if isinstance(env, gymnasium.Wrapper):
        yield from iter_wrapper_chain(env.env)


def detect_wrapper_changes(env: Env) -> EnvChanges:
    """Return the aspects that the wrappers of `env` may change."""
    changes = EnvChanges.NONE
    for wrapper in list(iter_wrapper_chain(env))[:-1]:
        namespaces = (wrapper, *type(wrapper).__mro__)
        for method, default_changes in DEFAULT_CHANGES_BY_METHOD.items():
            owner: Any = next(namespace for namespace in namespaces if method in vars(namespace))
            changes |= CHANGES_BY_WRAPPER.get(owner, default_changes)
        if wrapper.observation_space != wrapper.unwrapped.observation_space:
            changes |= EnvChanges.OBSERVATIONS
        if wrapper.action_space != wrapper.unwrapped.action_space:
            changes |= EnvChanges.ACTIONS
    return changes


def detect_override_changes(env: Env, base_class: type) -> EnvChanges:
    """Return the aspects that `env` may change by overriding methods of `base_class`.

    An override may be defined in a subclass or set on the instance.
    """
    mro = type(env).__mro__
    overridden_methods = {
        name
        for namespace in (env, *mro[: mro.index(base_class)])
        for name in vars(namespace)
        if not name.startswith("__") and callable(getattr(base_class, name, None))
    } - IGNORED_OVERRIDES
    if overridden_methods - {"reset"}:
        return EnvChanges.ALL
    return EnvChanges.START_STATES if overridden_methods else EnvChanges.NONE


def get_time_limit(env: Env) -> int | None:
    """Return the smallest episode step limit in the wrapper chain of `env`, or None.

    The limits are read from the wrappers, because a manually wrapped environment has no spec.
    """
    limits = (vars(layer).get("_max_episode_steps") for layer in iter_wrapper_chain(env))
    return min((int(limit) for limit in limits if limit is not None), default=None)


def strip_redundant_wrappers(env: Env) -> Env:
    """Return `env` without its outermost wrappers that are in `REDUNDANT_WRAPPERS`."""
    return next(layer for layer in iter_wrapper_chain(env) if type(layer) not in REDUNDANT_WRAPPERS)
