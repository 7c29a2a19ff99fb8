"""The count model and prioritized sweeping on it, against independently computed values."""

import numpy as np
import pytest

from absrl.core.buffers import grow_fields
from absrl.kernels.collections.heap import increase_priority, is_empty
from absrl.tabular.count_model import (
    INVALID_ACTION,
    SCALARS_DTYPE,
    TERMINAL_STATE,
    TRANSITION_DTYPE,
    CountModel,
    compute_q_values,
    create_value_table,
    process_queue,
    recompute_values,
    record_transition,
    update_value,
)

STATE_COUNT, ACTION_COUNT = 8, 3
ALL_STATES = np.arange(STATE_COUNT, dtype=np.int32)
VALUE_BOUND = 100.0


def create_model(gamma=0.5, optimism=()):
    model = CountModel(
        visit_counts=np.zeros((STATE_COUNT, ACTION_COUNT), np.float32),
        first_outgoing=np.zeros((STATE_COUNT, ACTION_COUNT), np.int32),
        first_incoming=np.zeros(STATE_COUNT, np.int32),
        value_bounds=np.full(STATE_COUNT, VALUE_BOUND),
        transitions=np.zeros(1000, TRANSITION_DTYPE),
        scalars=np.zeros(1, SCALARS_DTYPE),
        optimism=np.array(optimism, np.float64),
        gamma=gamma,
    )
    model.scalars["prior_count"] = 1.0
    return model


def create_table(is_optimistic=False, tolerance=0.0):
    table = create_value_table(ACTION_COUNT, is_optimistic, tolerance)
    table = grow_fields(table, STATE_COUNT, "values", "greedy_actions")
    return table._replace(priority_queue=grow_fields(table.priority_queue, STATE_COUNT + 1))


def record_samples(model, samples, is_deterministic=False):
    """Record (state, action, next_state, reward) tuples. Return which were contradictions."""
    return [bool(record_transition(model, *sample, is_deterministic)) for sample in samples]


def get_queued_priorities(table):
    queue = table.priority_queue
    slots = range(1, queue.states[0] + 1)
    return {int(queue.states[slot]): float(queue.priorities[slot]) for slot in slots}


@pytest.mark.parametrize("is_optimistic", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_recompute_values_matches_dense_value_iteration(seed, is_optimistic):
    rng, gamma, sample_count = np.random.default_rng(seed), 0.9, 4
    shape = STATE_COUNT, ACTION_COUNT, sample_count
    next_states = rng.integers(TERMINAL_STATE, STATE_COUNT, shape)
    rewards = np.where(next_states == TERMINAL_STATE, rng.integers(1, 20, shape), -1.0)
    is_tried = np.ones(shape[:2], bool)
    is_tried[0, 0] = False
    expected = np.zeros(STATE_COUNT + 1)  # The last entry is the terminal state.
    for _ in range(500):
        q_values = (rewards + gamma * expected[next_states]).mean(axis=2)
        q_values[~is_tried] = VALUE_BOUND if is_optimistic else -np.inf
        expected[:-1] = q_values.max(axis=1)
    model, table = create_model(gamma), create_table(is_optimistic)
    indices = [index for index in np.ndindex(shape) if is_tried[index[:2]]]
    record_samples(model, [(*index[:2], next_states[index], rewards[index]) for index in indices])

    recompute_values(model, table, ALL_STATES)

    assert table.values[:STATE_COUNT] == pytest.approx(expected[:-1], rel=1e-6)
    greedy_q_values = q_values[ALL_STATES, table.greedy_actions[:STATE_COUNT]]
    assert greedy_q_values == pytest.approx(expected[:-1], rel=1e-6)


@pytest.mark.parametrize(("is_optimistic", "untried"), [(True, VALUE_BOUND), (False, -np.inf)])
def test_q_values_distinguish_tried_untried_and_invalid_actions(is_optimistic, untried):
    model, table = create_model(), create_table(is_optimistic)
    record_samples(model, [(0, 0, TERMINAL_STATE, 7.0)])
    model.visit_counts[0, 2] = INVALID_ACTION

    compute_q_values(model, table, 0)

    assert table.q_values.tolist() == [7, untried, -np.inf]


def test_optimistic_q_value_adds_prior_and_bonus_when_stochastic():
    model, table = create_model(optimism=[1, 0.5, 0.25]), create_table(is_optimistic=True)
    table.values[1] = 10
    record_samples(model, [(0, 0, 1, -1.0), (0, 0, TERMINAL_STATE, -10.0)])

    compute_q_values(model, table, 0)

    # The targets are -1 + 0.5 * 10 = 4 and -10, and the prior repeats the better one.
    posterior_mean = (4 - 10 + 4) / 3
    expected = posterior_mean + 0.25 * (VALUE_BOUND - posterior_mean)
    assert table.q_values[0] == pytest.approx(expected)


def test_greedy_q_value_counts_one_extra_self_loop_when_stochastic():
    model, table = create_model(optimism=[1]), create_table()
    table.values[1] = 10
    record_samples(model, [(0, 0, 1, -1.0)] * 3)

    actual = compute_q_values(model, table, 0)

    # The solution of q = (3 * (-1 + 0.5 * 10) + (-1 + 0.5 * q)) / 4.
    assert actual == pytest.approx(11 / 3.5)


def test_state_without_tried_actions_has_nonterminating_value():
    model = create_model(gamma=0.9)
    record_samples(model, [(0, 0, 1, -2.0), (1, 0, 2, -50.0), (2, 0, 3, -2.0)])

    assert compute_q_values(model, create_table(), 3) == pytest.approx(-2 / (1 - 0.9))


@pytest.mark.parametrize(
    ("last_sample", "expected_q_value"),
    [
        pytest.param((0, 0, TERMINAL_STATE, -1.0), -1, id="other_next_state"),
        pytest.param((0, 0, 1, -3.0), -3 + 0.5 * 10, id="other_reward"),
    ],
)
def test_contradiction_replaces_counts_when_deterministic(last_sample, expected_q_value):
    model, table = create_model(), create_table()
    table.values[1] = 10

    contradictions = record_samples(model, [(0, 0, 1, -1.0)] * 2 + [last_sample], True)

    assert contradictions == [False, False, True]
    assert model.visit_counts[0, 0] == 1
    assert compute_q_values(model, table, 0) == expected_q_value


def test_update_value_queues_predecessors_by_change_times_probability():
    model, table = create_model(), create_table()
    record_samples(model, [(0, 0, 2, 0.0), *[(1, 0, 2, 0.0)] * 3, (1, 0, 3, 0.0)])
    record_samples(model, [(2, 0, TERMINAL_STATE, 8.0)])

    update_value(model, table, 2)

    assert table.values[2] == 8
    assert get_queued_priorities(table) == {0: 8, 1: 8 * 3 / 4}


def test_update_value_queues_only_greedy_predecessors_when_value_decreases():
    model, table = create_model(), create_table()
    record_samples(model, [(0, 0, 2, 0.0), (1, 1, 2, 0.0), (2, 0, TERMINAL_STATE, 8.0)])
    table.values[2], table.greedy_actions[:] = 10, 0

    update_value(model, table, 2)

    assert get_queued_priorities(table) == {0: 2}


@pytest.mark.parametrize(("tolerance", "expected"), [(0.2, 8), (0.3, 7)])
def test_update_value_discards_change_within_tolerance(tolerance, expected):
    # One step costs (1 - 0.5) * 8 = 4, so a change of 1 is a quarter of a step.
    model, table = create_model(), create_table(tolerance=tolerance)
    record_samples(model, [(0, 0, TERMINAL_STATE, 8.0)])
    table.values[0] = 7

    update_value(model, table, 0)

    assert table.values[0] == expected


def test_process_queue_propagates_reward_one_state_per_backup():
    model, table = create_model(), create_table()
    record_samples(model, [(0, 0, 1, 0.0), (1, 0, 2, 0.0), (2, 0, TERMINAL_STATE, 8.0)])
    increase_priority(table.priority_queue, 2, 1.0)

    assert process_queue(model, table, 2) == 2
    assert table.values[:3].tolist() == [0, 4, 8]
    assert process_queue(model, table, 10) == 1
    assert table.values[:3].tolist() == [2, 4, 8]
    assert is_empty(table.priority_queue)
