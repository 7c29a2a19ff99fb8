"""Metadata of Gymnasium's control tasks: variable and action names, bounds and success rules.

Each `describe_*` function takes the unwrapped environment and its episode step limit.
"""

import math
from dataclasses import replace
from typing import Any

from absrl.worlds.base import Variable
from absrl.worlds.gymnasium.metadata import EnvMetadata
from absrl.worlds.gymnasium.success import TERMINATION_RULE, SuccessRule, parse_success


def _create_symmetric_variable(name: str, bound: float) -> Variable:
    """Create a continuous variable with the range `-bound` to `bound`."""
    return Variable(name, -bound, bound, integer=False)


def describe_mountain_car(env: Any, max_steps: int) -> EnvMetadata:
    position = Variable("position", env.min_position, env.max_position, integer=False)
    return EnvMetadata(
        success_rule=TERMINATION_RULE,
        actions=("push left", "coast", "push right"),
        variables=(position, _create_symmetric_variable("velocity", env.max_speed)),
        max_return=0,
        is_deterministic=True,
        task_description="Rock a weak car back and forth until it climbs to the flag.",
        reward_description="A step costs 1.",
    )


def describe_continuous_mountain_car(env: Any, max_steps: int) -> EnvMetadata:
    return replace(
        describe_mountain_car(env, max_steps),
        max_return=100,
        reward_description="A push costs 0.1, and the flag pays 100.",
    )


def describe_cart_pole(env: Any, max_steps: int) -> EnvMetadata:
    # The velocities are unbounded, but the pole falls before either is far beyond these bounds.
    variables = (
        _create_symmetric_variable("position", env.x_threshold),
        _create_symmetric_variable("velocity", 3.0),
        _create_symmetric_variable("angle", env.theta_threshold_radians),
        _create_symmetric_variable("angular velocity", 3.5),
    )
    return EnvMetadata(
        success_rule=parse_success("truncated"),
        actions=("push left", "push right"),
        variables=variables,
        max_return=0 if env._sutton_barto_reward else max_steps,
        is_deterministic=True,
        task_description=f"Push the cart to keep its pole upright for {max_steps:,} steps.",
        reward_description="A fall costs 1." if env._sutton_barto_reward else "Each step pays 1.",
    )


def describe_acrobot(env: Any, max_steps: int) -> EnvMetadata:
    variables = (
        *(
            _create_symmetric_variable(f"{function} angle{joint}", 1.0)
            for joint in (1, 2)
            for function in ("cos", "sin")
        ),
        _create_symmetric_variable("velocity1", 4 * math.pi),
        _create_symmetric_variable("velocity2", 9 * math.pi),
    )
    return EnvMetadata(
        success_rule=TERMINATION_RULE,
        actions=("torque −1", "no torque", "torque +1"),
        variables=variables,
        max_return=0,
        is_deterministic=not env.torque_noise_max,
        task_description="Twist the joint between two links until the tip swings above the line.",
        reward_description="A step costs 1.",
    )


def describe_pendulum(env: Any, max_steps: int) -> EnvMetadata:
    variables = (
        _create_symmetric_variable("cos angle", 1),
        _create_symmetric_variable("sin angle", 1),
        _create_symmetric_variable("velocity", env.max_speed),
    )
    return EnvMetadata(
        actions=(f"torque −{env.max_torque:g}", "no torque", f"torque +{env.max_torque:g}"),
        variables=variables,
        max_return=0,
        is_deterministic=True,
        task_description="Swing the pendulum up, and hold it there.",
        reward_description="A step costs more the further it is from upright and still.",
    )


def describe_lunar_lander(env: Any, max_steps: int) -> EnvMetadata:
    # The declared bounds are several times wider than any value that occurs before a crash.
    variables = (
        _create_symmetric_variable("x", 1.0),
        Variable("height", -0.5, 2.0, integer=False),
        _create_symmetric_variable("x velocity", 2.0),
        _create_symmetric_variable("y velocity", 2.0),
        _create_symmetric_variable("angle", math.pi / 2),
        _create_symmetric_variable("angular velocity", 2.0),
        *(Variable(f"{side} leg", 0, 1, labels=("up", "down")) for side in ("left", "right")),
    )
    actions = () if env.continuous else ("coast", "left engine", "main engine", "right engine")
    return EnvMetadata(
        success_rule=SuccessRule("coming to rest", lambda end: not end.env.lander.awake),
        actions=actions,
        variables=variables,
        max_return=400,  # 120 for landing, and the rest for the initial distance and speed.
        task_description="Fire the engines to land gently between the flags.",
        reward_description=(
            "Nearing the pad slowly pays, fuel costs, landing pays 100 and a crash costs 100."
        ),
    )
