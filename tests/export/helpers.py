"""A small tree policy, and results that hold only the names of a world."""

import numpy as np

from absrl.abstractions.policy import LEAF, TreePolicy
from absrl.training.result import PartialResult
from absrl.worlds.base import Variable, WorldSpec

TREE = TreePolicy(
    variable=np.array([0, 1, 1, LEAF, LEAF, LEAF, LEAF]),
    cut=np.array([0, 2, 1, 0, 0, 0, 0.0]),
    below=np.array([1, 3, 5, 0, 0, 0, 0]),
    above=np.array([2, 4, 6, 0, 0, 0, 0]),
    q=np.array([[0, 0], [0, 0], [0, 0], [1, 0], [-np.inf, 0], [0, 1], [1, 0]]),
)

UNSAFE_NAME = "\"\"\"'''\nraise SystemExit\\\r\x1b[2J\0{0}"


def make_result(variables, actions):
    return PartialResult(None, WorldSpec("w", "", variables, actions, 1, 1.0, True), None, {}, None)


def make_result_with_name(name):
    """Return a result for `TREE` whose variables and actions are all named after `name`."""
    variables = (Variable(name, -1, 1, integer=False), Variable(name, 0, 2))
    return make_result(variables, (name, name * 2))
