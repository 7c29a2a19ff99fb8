"""Success rules for Gymnasium environments. A rule's text is parsed, and never run as code."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from absrl.errors import InputError, escape_control_characters

RULE_SYNTAX = "terminated, truncated, payoff, reward>=X, reward>X, return>=X, return>X or info:KEY"
COMPARISON_PATTERN = re.compile(r"(reward|return)>(=?)([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)")


@dataclass(frozen=True)
class EpisodeEnd:
    """The last step of an episode, from which a rule decides success."""

    terminated: bool
    """False if the episode was truncated."""
    reward: float
    previous_reward: float = 0.0
    episode_return: float = 0.0
    info: Mapping[str, Any] = field(default_factory=dict)
    env: Any = None
    """The unwrapped environment, in its final state."""


@dataclass(frozen=True)
class SuccessRule:
    """A predicate on the end of an episode, and its display text."""

    text: str
    is_satisfied: Callable[[EpisodeEnd], bool]
    is_markov: bool = False
    """Whether the terminating transition alone decides, so that an MDP can store the result."""


def parse_success(text: str) -> SuccessRule:
    """Parse a value of `--success`, which has one of the forms in `RULE_SYNTAX`.

    Case and whitespace are ignored, except in the KEY of `info:KEY`.
    """
    normalized = "".join(text.lower().split())
    if normalized == "terminated":
        return SuccessRule(normalized, lambda end: end.terminated, is_markov=True)
    if normalized == "truncated":
        return SuccessRule(normalized, lambda end: not end.terminated)
    if normalized == "payoff":
        return SuccessRule(normalized, _is_payoff)
    if normalized.startswith("info:") and (key := text.partition(":")[2].strip()):
        return SuccessRule(f"info:{key}", lambda end: bool(end.info.get(key, False)))
    if match := COMPARISON_PATTERN.fullmatch(normalized):
        quantity, equals_sign, number = match.groups()
        minimum = float(number) if equals_sign else math.nextafter(float(number), math.inf)
        if quantity == "return":
            return SuccessRule(normalized, lambda end: end.episode_return >= minimum)
        return SuccessRule(
            normalized, lambda end: end.terminated and end.reward >= minimum, is_markov=True
        )
    raise InputError(
        escape_control_characters(f"--success cannot be '{text}'. Give {RULE_SYNTAX}.")
    )


INFO_SUCCESS_RULE = parse_success("info:is_success")
TERMINATION_RULE = parse_success("terminated")


def _is_payoff(end: EpisodeEnd) -> bool:
    """Return whether the episode terminated with rewards that are typical of reaching a goal.

    The last reward is either nonnegative and above the previous one, or repeats a negative one.
    Neither is true of a hole in a lake or of a pole that falls.
    """
    is_goal_reward = end.reward >= 0 and end.reward > end.previous_reward
    return end.terminated and (is_goal_reward or end.previous_reward == end.reward < 0)
