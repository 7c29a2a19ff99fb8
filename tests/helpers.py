"""Factories of small worlds and sessions that tests share."""

import numpy as np
from hypothesis import strategies as st

import absrl
from absrl.training.config import make_run_config
from absrl.training.trainer import Trainer


def make_maze_env(text):
    """Return the `World` of the maze file content `text`."""
    return absrl.load(absrl.parse_maze(text))


def find_state(world, *coordinates):
    """Return the world state whose variables equal `coordinates`."""
    return int(np.flatnonzero((world.view.coordinates == coordinates).all(axis=1))[0])


def make_training_context(world, method, seed=0, **settings):
    """Return an unrecorded `Session` for `method`, and its resolved settings."""
    config = make_run_config(world.view, method, seed=seed, settings=settings)
    return Trainer(world, config).session, config.settings


@st.composite
def generate_small_mazes(draw, rules="flags"):
    """Draw a generated world of 9 to 15 rows and columns."""
    row_count, column_count = draw(st.integers(9, 15)), draw(st.integers(9, 15))
    kind = draw(st.sampled_from(["rooms", "corridors", "open"]))
    options = {}
    if rules == "flags":
        options["flags"] = draw(st.integers(0, 2))
        if kind == "open":
            options |= {"traps": draw(st.integers(0, 5)), "pits": draw(st.integers(0, 2))}
    seed = draw(st.integers(0, 10**6))
    maze = absrl.generate_maze(kind, row_count, column_count, seed=seed, rules=rules, **options)
    return absrl.load(maze)
