"""The dynamics of Water World, against hand-computed steps."""

import numpy as np
import pytest

from absrl.worlds.base import SUCCESS, TERMINATED
from absrl.worlds.water_world import create_water_world

UP, RIGHT, DOWN, LEFT = range(4)
DISTANT_BALL = (40, 260, 0, 0)
ADJACENT_BALL = (192, 150, 0, 0)


def make_dynamics(agent, green=DISTANT_BALL, red=DISTANT_BALL):
    """Return dynamics in the state in which each ball has the given (x, y, vx, vy)."""
    dynamics = create_water_world().dynamics
    dynamics.balls[:] = agent, green, red
    return dynamics


@pytest.mark.parametrize(
    ("action", "expected_agent"),
    [
        (UP, [159, 147, 90, -30]),
        (RIGHT, [159, 150, 90, 0]),
        (DOWN, [159, 153, 90, 30]),
        (LEFT, [156, 150, 60, 0]),
    ],
)
def test_step_changes_one_velocity_component_up_to_limit(action, expected_agent):
    dynamics = make_dynamics((150, 150, 90, 0))

    assert dynamics.step(0, action, None) == (0, -1, 0)
    assert dynamics.balls[0].tolist() == expected_agent


def test_step_reflects_ball_at_wall():
    dynamics = make_dynamics((278, 150, 60, 0))

    dynamics.step(0, RIGHT, None)

    assert dynamics.balls[0].tolist() == [280, 150, -90, 0]


@pytest.mark.parametrize(
    ("color", "action", "expected"),
    [
        ("green", RIGHT, (0, 1000, TERMINATED | SUCCESS)),
        ("red", RIGHT, (0, -1000, TERMINATED)),
        ("green", LEFT, (0, -1, 0)),
    ],
)
def test_step_terminates_only_on_collision(color, action, expected):
    dynamics = make_dynamics((150, 150, 0, 0), **{color: ADJACENT_BALL})

    assert dynamics.step(0, action, None) == expected


def test_reset_samples_separated_balls_with_fixed_speeds():
    dynamics, rng = create_water_world().dynamics, np.random.default_rng(0)
    for _ in range(50):
        dynamics.reset(rng)
        positions, velocities = dynamics.balls[:, :2], dynamics.balls[:, 2:]

        assert np.hypot(*(positions[1:] - positions[0]).T).min() > 80
        assert np.hypot(*(positions[1] - positions[2])) >= 40
        assert np.hypot(*velocities.T) == pytest.approx([0, 30, 30])


def test_bodies_reconstruct_ball_positions_from_features():
    world, rng = create_water_world(), np.random.default_rng(0)
    for _ in range(50):
        world.dynamics.reset(rng)
        features = np.array([world.dynamics.observe(0, variable) for variable in range(12)])
        positions = [
            [features[list(body.x)].sum(), features[list(body.y)].sum()]
            for body in world.view.bodies
        ]

        assert np.array(positions) == pytest.approx(world.dynamics.balls[:, :2])
