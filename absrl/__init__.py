"""See and study how reinforcement learning agents learn state abstractions.

The names below are the public API, which docs/api.md describes. Each is imported on first use.
"""

lazy from absrl.api.runs import load, run
lazy from absrl.api.stages import cluster, embed, explore, learn, optimal_values, solve
lazy from absrl.errors import InputError
lazy from absrl.experiments.api import sweep
lazy from absrl.topology.stages import Abstraction
lazy from absrl.topology.transition_graph import Experience
lazy from absrl.training.result import Result, open_run
lazy from absrl.worlds.base import World
lazy from absrl.worlds.grid.generator import generate_maze
lazy from absrl.worlds.map_formats.reader import parse_maze

__all__ = [
    "Abstraction",
    "Experience",
    "InputError",
    "Result",
    "World",
    "cluster",
    "embed",
    "explore",
    "generate_maze",
    "learn",
    "load",
    "open_run",
    "optimal_values",
    "parse_maze",
    "run",
    "solve",
    "sweep",
]
