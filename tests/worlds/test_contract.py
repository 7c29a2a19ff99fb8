"""Invariants of every world, on which learners and the app rely."""

from typing import NamedTuple

import numpy as np
import pytest

from absrl.worlds.base import SUCCESS, TERMINATED, TRUNCATED
from absrl.worlds.registry import BUILT_IN, list_bundled_mazes, open_world

GYM_IDS = [
    "CliffWalkingSlippery-v1",
    "FrozenLake8x8-v1",
    "Taxi-v4",
    "MountainCar-v0",
    "CartPole-v1",
]
WORLD_NAMES = [*list_bundled_mazes(), *BUILT_IN, *(f"gym:{env_id}" for env_id in GYM_IDS)]
VALID_OUTCOME_FLAGS = (0, TERMINATED, TRUNCATED, TERMINATED | SUCCESS, TRUNCATED | SUCCESS)


class Transition(NamedTuple):
    state: int
    action: int
    next_state: int
    reward: float
    outcome_flags: int
    next_features: list[float]


@pytest.fixture(scope="module", params=WORLD_NAMES)
def world(request):
    return open_world(request.param)


def sample_transitions(world, seed, step_count=400):
    """Return the transitions of a uniformly random policy over valid actions."""
    spec, dynamics, rng = world.view, world.dynamics, np.random.default_rng(seed)
    state, transitions = dynamics.reset(rng), []
    for _ in range(step_count):
        actions = [action for action in range(len(spec.actions)) if dynamics.is_open(state, action)]
        action = actions[rng.integers(len(actions))]
        next_state, reward, outcome_flags = dynamics.step(state, action, rng)
        features = [dynamics.observe(next_state, index) for index in range(len(spec.variables))]
        transitions.append(Transition(state, action, next_state, reward, outcome_flags, features))
        state = dynamics.reset(rng) if outcome_flags else next_state
    return transitions


def test_dynamics_are_determined_by_seed(world):
    expected = sample_transitions(world, seed=1)

    assert sample_transitions(world, seed=2) != expected
    assert sample_transitions(world, seed=1) == expected


def test_transitions_conform_to_spec(world):
    spec = world.view
    for transition in sample_transitions(world, seed=3):
        assert np.isfinite(transition.reward)
        assert transition.outcome_flags in VALID_OUTCOME_FLAGS
        for value, variable in zip(transition.next_features, spec.variables, strict=True):
            assert variable.low <= value <= variable.high
        if spec.state_count is None:
            assert transition.next_state == 0
        else:
            assert spec.coordinates[transition.next_state].tolist() == transition.next_features


def test_spec_is_consistent(world):
    spec = world.view

    assert spec.compiled == isinstance(world.dynamics, tuple)
    assert spec.max_steps > 0
    assert 0 < spec.discount <= 1
    assert len({variable.name for variable in spec.variables}) == len(spec.variables)
    if spec.state_count is not None:
        assert len(set(map(bytes, spec.coordinates))) == spec.state_count
    if spec.maze is not None:
        sizes = [(variable.name, variable.high + 1) for variable in spec.variables[:2]]
        assert sizes == list(zip(("row", "col"), spec.maze.cells.shape, strict=True))
        assert spec.actions[:4] == ("up", "right", "down", "left")


def test_transition_table_exists_only_for_grid(world):
    assert (world.table is None) == (world.view.maze is None)


def test_transition_table_matches_step(world):
    mdp = world.table
    if mdp is None:
        pytest.skip("The world has no transition table.")

    assert np.allclose(mdp.probability.sum(axis=2), 1)
    assert world.view.deterministic == (mdp.probability.max(axis=2).min() == 1)
    assert world.dynamics.reset(np.random.default_rng(0)) in mdp.start_states
    for state, action, next_state, reward, outcome_flags, _ in sample_transitions(world, seed=4):
        is_possible = mdp.probability[state % len(mdp.probability), action] > 0
        outcomes = mdp.outcome_index[action][is_possible]
        possible_results = zip(
            mdp.next_state[state, outcomes],
            mdp.reward[state, outcomes],
            mdp.outcome_flags[state, outcomes],
            strict=True,
        )
        assert (next_state, reward, int(outcome_flags) & ~TRUNCATED) in possible_results
        assert mdp.action_mask[next_state].any() == (not outcome_flags & TERMINATED)
