"""Construction of a `World` from a maze and its rules."""

from pathlib import Path

from absrl.worlds.base import SUCCESS, Variable, World, WorldSpec
from absrl.worlds.grid.description import describe_task
from absrl.worlds.grid.mdp_builder import add_irrelevant_variable, build_mdp
from absrl.worlds.grid.reachability import build_cell_graph
from absrl.worlds.grid.reward_calibration import calibrate_rewards
from absrl.worlds.grid.rules import RULES
from absrl.worlds.maze import Maze


def create_grid_world(maze: Maze) -> World:
    """Create the world of `maze`, with rewards calibrated so that completing it is optimal.

    Raises:
        InputError: If the task of `maze` cannot be completed, or has too many states.
    """
    rules, graph = RULES[maze.rules], build_cell_graph(maze)
    rewards = rules.rewards | maze.rewards
    slip = rules.slip if maze.slip is None else maze.slip
    task = rules.build_task(graph, rewards)
    mdp = build_mdp(maze, graph, task, slip)

    calibration = calibrate_rewards(maze, mdp, rewards["goal"])
    max_return = task.max_return
    if calibration.goal_reward != rewards["goal"]:
        max_return += calibration.goal_reward - rewards["goal"]
        rewards["goal"] = calibration.goal_reward
        mdp.reward[mdp.outcome_flags & SUCCESS > 0] = calibration.goal_reward

    row_count, column_count = maze.cells.shape
    variables = [Variable("row", 0, row_count - 1), Variable("col", 0, column_count - 1)]
    variables += task.variables
    for name, value_count in (("distractor", maze.distractor), ("noise", maze.noise)):
        if value_count:
            mdp = add_irrelevant_variable(mdp, value_count, resample=name == "noise")
            variables.append(Variable(name, 0, value_count - 1))

    spec = WorldSpec(
        name=Path(maze.source).stem,
        rules=maze.rules,
        description=describe_task(maze, graph, task.objective, rewards, slip),
        variables=tuple(variables),
        actions=task.actions,
        max_steps=calibration.max_steps,
        discount=calibration.discount,
        deterministic=mdp.outcome_index.shape[1] == 1,
        max_return=max_return,
        restartable=True,
        coordinates=mdp.coordinates,
        maze=maze,
        marks=task.marks,
        notes=maze.notes,
    )
    return World(spec, dynamics=mdp, table=mdp)
