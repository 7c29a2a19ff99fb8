"""Water World: steer a ball to touch the drifting green ball and avoid the red one."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from absrl.worlds.base import SUCCESS, TERMINATED, Body, Variable, World, WorldSpec

ARENA_SIZE = 300.0
RADIUS = 20.0
BALL_SPEED = 30.0
THRUST = 30.0  # The change of the agent's velocity in one step.
MAX_AGENT_SPEED = 90.0  # Along each axis.
TIME_STEP = 0.1
TERMINAL_REWARD = 1000.0  # Positive for the green ball, and negative for the red one.
STEP_REWARD = -1.0
# The initial distances between centers exceed these.
MIN_AGENT_DISTANCE = 4 * RADIUS
MIN_BALL_DISTANCE = 2 * RADIUS

# The rows and the columns of `WaterDynamics.balls`.
BALL_COUNT = 3
AGENT, GREEN, RED = range(BALL_COUNT)
COMPONENT_COUNT = 4
X, Y, VX, VY = range(COMPONENT_COUNT)

ACTIONS = ("up", "right", "down", "left")
UP, RIGHT, DOWN, LEFT = range(len(ACTIONS))


class WaterDynamics(NamedTuple):
    """The `Dynamics` of Water World. The state is stored in `balls`, and its index is always 0."""

    balls: NDArray[np.float64]  # [(agent, green, red), (x, y, vx, vy)]

    def reset(self, rng: np.random.Generator) -> int:
        """Place the balls by rejection sampling, with the agent at rest."""
        balls = self.balls
        ball = AGENT
        while ball <= RED:
            for axis in (X, Y):
                balls[ball, axis] = 2 * RADIUS + (ARENA_SIZE - 2 * RADIUS) * rng.random()
            speed = 0.0 if ball == AGENT else BALL_SPEED
            angle = 2 * math.pi * rng.random()
            balls[ball, VX], balls[ball, VY] = speed * math.cos(angle), speed * math.sin(angle)
            is_separated = True
            for placed_ball in range(ball):
                dx = balls[ball, X] - balls[placed_ball, X]
                dy = balls[ball, Y] - balls[placed_ball, Y]
                min_distance = MIN_AGENT_DISTANCE if placed_ball == AGENT else MIN_BALL_DISTANCE
                is_separated &= dx * dx + dy * dy > min_distance**2
            if is_separated:
                ball += 1
        return 0

    def step(self, state: int, action: int, rng: np.random.Generator) -> tuple[int, float, int]:
        """Accelerate the agent, move all balls with reflection at walls, and detect collisions."""
        balls = self.balls
        component = VX if action % 2 else VY
        velocity = balls[AGENT, component] + (THRUST if RIGHT <= action <= DOWN else -THRUST)
        balls[AGENT, component] = min(max(velocity, -MAX_AGENT_SPEED), MAX_AGENT_SPEED)
        for ball in range(len(balls)):
            for axis in (X, Y):
                position = balls[ball, axis] + TIME_STEP * balls[ball, VX + axis]
                balls[ball, axis] = min(max(position, RADIUS), ARENA_SIZE - RADIUS)
                if balls[ball, axis] != position:
                    balls[ball, VX + axis] *= -1
        for ball in (RED, GREEN):
            dx, dy = balls[ball, X] - balls[AGENT, X], balls[ball, Y] - balls[AGENT, Y]
            if dx * dx + dy * dy <= (2 * RADIUS) ** 2:
                if ball == RED:
                    return 0, -TERMINAL_REWARD, TERMINATED
                return 0, TERMINAL_REWARD, TERMINATED | SUCCESS
        return 0, STEP_REWARD, 0

    def observe(self, state: int, variable: int) -> float:
        """Return one component of the agent, or of another ball relative to the agent."""
        ball, component = variable // COMPONENT_COUNT, variable % COMPONENT_COUNT
        agent_value = self.balls[AGENT, component]
        return agent_value if ball == AGENT else self.balls[ball, component] - agent_value

    def is_open(self, state: int, action: int) -> bool:
        """Return True, because every action is always valid."""
        return True


def create_water_world() -> World:
    """Create Water World.

    The agent observes its position and velocity, and those of each ball relative to its own.
    """
    variables = [Variable(name, 0, ARENA_SIZE, integer=False) for name in ("x", "y")]
    variables += [
        Variable(name, -MAX_AGENT_SPEED, MAX_AGENT_SPEED, integer=False) for name in ("vx", "vy")
    ]
    bodies = [Body("agent", "blue", RADIUS, (X,), (Y,))]
    max_relative_speed = MAX_AGENT_SPEED + BALL_SPEED
    relative_bounds = {
        "dx": ARENA_SIZE,
        "dy": ARENA_SIZE,
        "dvx": max_relative_speed,
        "dvy": max_relative_speed,
    }
    for color in ("green", "red"):
        offset = len(variables)
        bodies.append(Body(color, color, RADIUS, (X, offset + X), (Y, offset + Y)))
        for name, bound in relative_bounds.items():
            variables.append(Variable(f"{color} {name}", -bound, bound, integer=False))
    spec = WorldSpec(
        name="water",
        rules="water",
        variables=tuple(variables),
        actions=ACTIONS,
        max_steps=100,
        discount=0.95,
        deterministic=True,
        max_return=TERMINAL_REWARD,
        bodies=tuple(bodies),
        description="Steer the blue ball to touch the green one, and keep clear of the red. A step "
        f"costs 1, green pays {TERMINAL_REWARD:,.0f}, and red costs as much.",
    )
    return World(spec, _create_dynamics(), create_dynamics=_create_dynamics)


def _create_dynamics() -> WaterDynamics:
    return WaterDynamics(np.zeros((BALL_COUNT, COMPONENT_COUNT)))
