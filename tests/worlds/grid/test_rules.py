"""The transitions of each grid task, against hand-computed steps."""

import numpy as np
import pytest

from absrl.worlds.base import SUCCESS, TERMINATED
from absrl.worlds.grid.world import create_grid_world
from absrl.worlds.map_formats.reader import parse_maze

ACTION_LETTERS = "urdlPD"  # Up, right, down, left, pick up and drop off.
SUCCEEDED = TERMINATED | SUCCESS
TWO_FLAG_MAZE = "FS.G\n#F##"
HAZARD_MAZE = "STG\nH##"
LINE_ART_MAZE = "+--+--+\n|S |G |\n+  +  +\n|     |\n+--+--+"
TAXI_MAZE = "rules: taxi\nslip: 0\nDSD"
DOOR_MAZE = "KSLFG"


def build_world(text):
    return create_grid_world(parse_maze(text))


def find_state(world, *features):
    return world.view.coordinates.tolist().index(list(features))


def run_actions(world, letters, state=None):
    """Take the actions in `letters`. Return the rewards, final features and final outcome flags."""
    rng = np.random.default_rng(0)
    state = world.dynamics.reset(rng) if state is None else state
    rewards, outcome_flags = [], 0
    for letter in letters:
        assert not outcome_flags
        state, reward, outcome_flags = world.dynamics.step(state, ACTION_LETTERS.index(letter), rng)
        rewards.append(reward)
    return rewards, world.view.coordinates[state].tolist(), outcome_flags


def test_flag_is_rewarded_once():
    assert run_actions(build_world(TWO_FLAG_MAZE), "lrlr") == (
        [10_000, -1, -1, -1],
        [0, 1, 1, 0],
        0,
    )


def test_goal_is_success_only_with_all_flags():
    world = build_world(TWO_FLAG_MAZE)

    assert run_actions(world, "lrrr") == ([10_000, -1, -1, -1], [0, 3, 1, 0], TERMINATED)
    assert run_actions(world, "lrdurr") == (
        [10_000, -1, 10_000, -1, -1, 0],
        [0, 3, 1, 1],
        SUCCEEDED,
    )


def test_trap_penalizes_each_entry():
    assert run_actions(build_world(HAZARD_MAZE), "rlr") == ([-1000, -1, -1000], [0, 1], 0)


def test_pit_terminates_episode():
    assert run_actions(build_world(HAZARD_MAZE), "d") == ([-1000], [1, 0], TERMINATED)


@pytest.mark.parametrize(
    ("position", "expected_mask"),
    [
        pytest.param((0, 0), [False, False, True, False], id="between_walls"),
        pytest.param((0, 1), [False] * 4, id="terminal"),
    ],
)
def test_flags_rules_allow_only_unblocked_moves(position, expected_mask):
    world = build_world(LINE_ART_MAZE)
    state = find_state(world, *position)

    assert [world.dynamics.is_open(state, action) for action in range(4)] == expected_mask


def test_mdp_omits_unreachable_states():
    # Without the flag: the start and the goal. With it: those two and the flag's cell.
    assert build_world("FSG.#.").view.state_count == 5


def test_header_rewards_override_defaults():
    assert run_actions(build_world("step_reward: -2\ngoal_reward: 7\nS.G"), "rr")[0] == [-2, 7]


def test_wumpus_rules_reward_bumps_goal_and_pit():
    world = build_world("rules: wumpus\nslip: 0\nS.G\n#H.")

    assert run_actions(world, "udrr") == ([-2, -2, -1, 500], [0, 2], SUCCEEDED)
    assert run_actions(world, "rd") == ([-1, -1000], [1, 1], TERMINATED)


def test_slip_moves_sideways_but_never_backward():
    world, rng = build_world("rules: wumpus\n...\n.S.\n..G"), np.random.default_rng(0)
    start, up = world.dynamics.reset(rng), ACTION_LETTERS.index("u")

    next_states = [world.dynamics.step(start, up, rng)[0] for _ in range(5000)]

    frequencies = np.bincount(next_states, minlength=9) / len(next_states)
    assert frequencies == pytest.approx([0, 0.8, 0, 0.1, 0, 0.1, 0, 0, 0], abs=0.02)
    assert not world.view.deterministic


def test_office_goal_terminates_only_with_both_items():
    world = build_world("rules: office\nslip: 0\nCSGM")

    assert run_actions(world, "lrr") == ([0, 0, 0], [0, 2, 1, 0], 0)
    assert run_actions(world, "lrrrl") == ([0, 0, 0, 0, 1000], [0, 2, 1, 1], SUCCEEDED)


def test_taxi_passenger_starts_away_from_destination():
    world = build_world(TAXI_MAZE)

    start_features = world.view.coordinates[world.table.start_states]

    assert start_features.tolist() == [[0, 1, 0, 1], [0, 1, 1, 0]]


@pytest.mark.parametrize(
    ("letters", "expected"),
    [
        ("PDrP", ([-100, -100, -1, -100], [0, 2, 0, 1], 0)),
        ("lPPD", ([-1, 0, -100, -100], [0, 0, 2, 1], 0)),
        ("lPrrD", ([-1, 0, -1, -1, 500], [0, 2, 1, 1], SUCCEEDED)),
    ],
)
def test_taxi_transfers_passenger_only_at_correct_depot(letters, expected):
    world = build_world(TAXI_MAZE)

    assert run_actions(world, letters, find_state(world, 0, 1, 0, 1)) == expected


def test_taxi_starts_in_any_cell_when_maze_has_no_start():
    assert len(build_world("rules: taxi\nD.D\n...").table.start_states) == 6 * 2


def test_taxi_passenger_actions_do_not_slip():
    mdp = build_world("rules: taxi\nD.D\n...").table

    assert mdp.outcome_index[4:].tolist() == [[4, 4, 4], [5, 5, 5]]


def test_two_cell_maze_is_solvable():
    assert run_actions(build_world("SG"), "r") == ([0], [0, 1], SUCCEEDED)


def test_locked_door_is_valid_move_without_effect():
    world = build_world(DOOR_MAZE)

    assert world.dynamics.is_open(find_state(world, 0, 1, 0, 0), ACTION_LETTERS.index("r"))
    assert run_actions(world, "rr") == ([-1, -1], [0, 1, 0, 0], 0)


def test_key_opens_door_without_reward():
    world = build_world(DOOR_MAZE)

    assert [variable.name for variable in world.view.variables][2:] == ["flag1", "key"]
    assert run_actions(world, "lrrrr") == ([-1, -1, -1, 10_000, 0], [0, 4, 1, 1], SUCCEEDED)


def test_key_is_not_required_for_success():
    assert run_actions(build_world("LKSG"), "r") == ([0], [0, 3, 0], SUCCEEDED)


@pytest.mark.parametrize(("key", "expected_change_rate"), [("distractor", 0), ("noise", 0.75)])
def test_irrelevant_variable_is_uniform_and_independent(key, expected_change_rate):
    world, rng = build_world(f"{key}: 4\nslip: 0.2\nS.F\n..G"), np.random.default_rng(0)
    assert world.view.state_count == 4 * build_world("S.F\n..G").view.state_count

    states = [world.dynamics.reset(rng) for _ in range(2000)]
    next_states = [world.dynamics.step(state, 1, rng)[0] for state in states]

    values = world.view.coordinates[states, -1]
    next_columns, next_values = world.view.coordinates[next_states][:, [1, -1]].T
    assert np.mean(values != next_values) == pytest.approx(expected_change_rate, abs=0.04)
    for value in range(4):
        assert np.mean(next_values == value) == pytest.approx(0.25, abs=0.04)
        assert next_columns[next_values == value].mean() == pytest.approx(0.8, abs=0.06)


def test_description_states_objective_rewards_and_slip():
    assert build_world("TS.FG").view.description == (
        "Take the flag, then reach the goal. Rewards: +10,000 for a flag, −1 for a step, −1,000 "
        "for a trap. Moves never slip."
    )
    assert build_world("rules: wumpus\nSG\nH.").view.description.endswith(
        "−2 for a bump into a wall, −1,000 for a pit. A pit ends the episode. 20% of moves slip "
        "sideways."
    )
