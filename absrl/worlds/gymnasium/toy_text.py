"""Metadata of Gymnasium's toy-text environments, most of which have a transition table `P`.

Each `describe_*` function takes the unwrapped environment and its episode step limit.
`P[state][action]` is a list of branches (probability, next state, reward, terminated).
"""

import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from absrl.worlds.base import SUCCESS, TERMINATED, Mark, Variable
from absrl.worlds.grid.rules import (
    MOVES,
    POSITION_VARIABLE_COUNT,
    TAXI_ACTIONS,
    create_taxi_variables,
)
from absrl.worlds.gymnasium.metadata import EnvMetadata, create_grid_maze, create_grid_variables
from absrl.worlds.gymnasium.observation_space import enumerate_states
from absrl.worlds.gymnasium.success import TERMINATION_RULE, EpisodeEnd, SuccessRule
from absrl.worlds.maze import DEPOT, FLOOR, GOAL, PIT, TRAP
from absrl.worlds.tabular_mdp import TabularMdp

PROBABILITY_TOLERANCE = 1e-12

# The final cell decides, because a reward schedule may pay as much for a hole as for the goal.
GOAL_CELL_RULE = SuccessRule(
    "reaching the goal", lambda end: end.env.desc.flat[end.env.s] == b"G", is_markov=True
)


def describe_frozen_lake(env: Any, max_steps: int) -> EnvMetadata:
    starts = [(row, col) for row, col in np.argwhere(env.desc == b"S").tolist()]
    cells = np.select([env.desc == b"H", env.desc == b"G"], [PIT, GOAL], FLOOR)
    maze = create_grid_maze(cells, starts[0] if len(starts) == 1 else None, "Frozen Lake")
    results = {
        branch[2:] for row in env.P.values() for branches in row.values() for branch in branches
    }
    max_final_reward = max([0, *(reward for reward, terminated in results if terminated)])
    max_step_reward = max([0, *(reward for reward, terminated in results if not terminated)])
    metadata = EnvMetadata(
        success_rule=GOAL_CELL_RULE,
        actions=MOVES,
        action_order=(3, 2, 1, 0),
        variables=create_grid_variables(*maze.cells.shape),
        max_return=max_final_reward + max_step_reward * max_steps,
        maze=maze,
        task_description="Cross the frozen lake to the goal, without falling in a hole.",
    )
    return _attach_mdp_builder(metadata, env)


def describe_cliff_walking(env: Any, max_steps: int) -> EnvMetadata:
    cells = np.full(env.shape, FLOOR)
    cells[-1, 1:], cells[-1, -1] = TRAP, GOAL
    maze = create_grid_maze(cells, (len(cells) - 1, 0), "Cliff Walking")
    metadata = EnvMetadata(
        success_rule=TERMINATION_RULE,
        actions=MOVES,
        variables=create_grid_variables(*maze.cells.shape),
        max_return=0,
        maze=maze,
        task_description="Walk along the cliff to the goal.",
        reward_description="A step costs 1; stepping off costs 100 and leads back to the start.",
    )
    return _attach_mdp_builder(metadata, env)


def describe_taxi(env: Any, max_steps: int) -> EnvMetadata:
    maze = create_grid_maze(np.full((5, 5), FLOOR), None, "Taxi", "taxi")
    maze.wall_right[:, :-1] = env.desc[1:-1, 2:-1:2] == b"|"
    for depot_position in env.locs:
        maze.cells[depot_position] = DEPOT
    metadata = EnvMetadata(
        success_rule=TERMINATION_RULE,
        actions=TAXI_ACTIONS,
        action_order=(1, 2, 0, 3, 4, 5),
        variables=(
            *create_grid_variables(*maze.cells.shape),
            *create_taxi_variables(("red", "green", "yellow", "blue")),
        ),
        max_return=20,
        task_description="Pick up the passenger, and drop them at their destination.",
        reward_description=(
            "A step costs 1, a wrong pickup or dropoff 10, and the delivery pays 20."
        ),
        maze=maze,
        marks=tuple(
            Mark(row, col, symbol, variable, depot)
            for variable, symbol in enumerate("PG", start=POSITION_VARIABLE_COUNT)
            for depot, (row, col) in enumerate(env.locs)
        ),
    )
    # `P` does not model a passenger who changes the destination.
    return metadata if env.fickle_passenger else _attach_mdp_builder(metadata, env)


def describe_blackjack(env: Any, max_steps: int) -> EnvMetadata:
    variables = (
        Variable("player's sum", 0, 31),
        Variable("dealer's card", 0, 10),
        Variable("usable ace", 0, 1, labels=("no", "yes")),
    )
    return EnvMetadata(
        actions=("stick", "hit"),
        variables=variables,
        max_return=1.5 if env.natural and not env.sab else 1,
        task_description="Draw cards to come nearer to 21 than the dealer, without passing it.",
        reward_description="A win pays 1, and a loss costs 1.",
    )


def _attach_mdp_builder(metadata: EnvMetadata, env: Any) -> EnvMetadata:
    """Return `metadata` with `coordinates` and `build_mdp` set from `env.P`.

    A `TabularMdp` samples its start states uniformly, so neither is set if `env` does not.
    """
    start_probabilities = np.asarray(env.initial_state_distrib)
    if np.ptp(start_probabilities[start_probabilities > 0]) > PROBABILITY_TOLERANCE:
        return metadata
    coordinates = enumerate_states(metadata.variables, max_state_count=len(env.P))
    metadata = replace(metadata, coordinates=coordinates)
    if coordinates is None:
        return metadata
    return replace(metadata, build_mdp=partial(_build_mdp, env, metadata))


def _build_mdp(env: Any, metadata: EnvMetadata, success_rule: SuccessRule) -> TabularMdp:
    """Convert `env.P` to an MDP with one outcome for each branch of each action.

    Branches are sorted by decreasing probability, and padded with branches of probability 0.
    """
    assert metadata.coordinates is not None
    state_count = len(metadata.coordinates)
    native_actions = metadata.action_order or range(len(metadata.actions))
    branch_lists = [
        [
            sorted(
                (branch for branch in env.P[state][action] if branch[0]),
                key=lambda branch: -branch[0],
            )
            for action in native_actions
        ]
        for state in range(state_count)
    ]
    branch_count = max(len(branches) for row in branch_lists for branches in row)
    padded_lists = [
        [branches + [(0, *branches[0][1:])] * (branch_count - len(branches)) for branches in row]
        for row in branch_lists
    ]
    columns = np.moveaxis(np.array(padded_lists, float), -1, 0).reshape(4, state_count, -1)
    probability, next_state, reward, terminated = columns
    next_state, terminates = next_state.astype(np.int32, order="C"), terminated > 0

    outcome_flags, final_env = np.zeros(terminates.shape, np.uint8), copy.copy(env)
    for state, outcome in np.argwhere(terminates):
        final_env.s = next_state[state, outcome]
        episode_end = EpisodeEnd(True, reward[state, outcome], env=final_env)
        is_success = success_rule.is_satisfied(episode_end)
        outcome_flags[state, outcome] = TERMINATED | SUCCESS * is_success
    is_nonterminal = np.ones(state_count, bool)
    is_nonterminal[next_state[terminates]] = False
    outcome_count = len(native_actions) * branch_count
    return TabularMdp(
        next_state=next_state,
        reward=reward.copy(),
        outcome_flags=outcome_flags,
        outcome_index=np.arange(outcome_count, dtype=np.int32).reshape(-1, branch_count),
        probability=probability.reshape(state_count, -1, branch_count).copy(),
        action_mask=np.repeat(is_nonterminal[:, None], len(native_actions), axis=1),
        start_states=np.flatnonzero(env.initial_state_distrib).astype(np.int32),
        coordinates=metadata.coordinates,
    )
