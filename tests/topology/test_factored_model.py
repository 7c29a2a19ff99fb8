"""The factored model on scripted episodes, against graphs that are written out explicitly.

A state is (x, key): a cell of a corridor, and which key is held, with 0 for none.
"""

from types import SimpleNamespace

import numpy as np
import pytest

from absrl.tabular.learner import STEP
from absrl.topology.factored_model import FactoredModel, compute_subspace_masks
from absrl.topology.hyperparameters import HYPERPARAMETERS
from absrl.worlds.base import SUCCESS, TERMINATED, Variable

LEFT, RIGHT = range(2)
CELL_COUNT, KEY_COUNT = 5, 3
VARIABLES = (Variable("x", 0, CELL_COUNT - 1), Variable("key", 0, KEY_COUNT - 1))
FEATURES = np.array([(x, key) for x in range(CELL_COUNT) for key in range(KEY_COUNT)], np.int32)
ACTION_MASKS = np.ones((len(FEATURES), 2), bool)
NO_STEPS = np.zeros(0, STEP)


def create_task(deterministic=True):
    return SimpleNamespace(
        variables=VARIABLES, actions=("left", "right"), deterministic=deterministic
    )


def create_episode(*states, key_reward=-1, ends_in_success=False):
    """Create the STEP records of a path. A step that keeps x is a blocked move to the right."""
    steps = np.zeros(len(states) - 1, STEP)
    x, key = np.array(states).T
    rows = KEY_COUNT * x + key
    steps["source"], steps["target"] = rows[:-1], rows[1:]
    steps["action"] = np.where(np.diff(x) < 0, LEFT, RIGHT)
    steps["reward"] = np.where(np.diff(key) > 0, key_reward, -1)
    steps["is_first"][0] = True
    steps["outcome"][-1] = TERMINATED | SUCCESS if ends_in_success else 0
    return steps


def create_model(*episodes, deterministic=True, subspace_masks=(0, 0b11)):
    model = FactoredModel(create_task(deterministic), np.array(subspace_masks, np.int64))
    for episode in episodes:
        model.update_model(FEATURES, ACTION_MASKS, episode)
    return model


def get_edges(model):
    """Return whether each edge is only predicted, by its pair of (x, key) states."""
    experience = model.build_experience(FEATURES, NO_STEPS)
    states, edges = list(map(tuple, experience.points.tolist())), experience.edges
    return {
        (states[source], states[target]): bool(is_guess)
        for source, target, is_guess in zip(edges.source, edges.target, edges.is_guess, strict=True)
    }


def restore_model(model):
    restored = FactoredModel(create_task())
    restored.load_checkpoint(model.export_checkpoint())
    return restored


# The key is in cell 0. This episode explores cells 1 and 2 without it, and then takes it.
KEY_EPISODE = create_episode((1, 0), (2, 0), (1, 0), (0, 1), (1, 1))


def test_subspace_masks_select_variables_that_rarely_change():
    masks = compute_subspace_masks(create_task(), FEATURES, KEY_EPISODE)

    assert masks.tolist() == [0, 0b11]


def test_subspace_masks_count_changes_within_each_episode():
    steps = np.concatenate([create_episode((1, 0), (2, 0), (1, 0))] * 3)

    masks = compute_subspace_masks(create_task(), FEATURES, steps)

    assert masks.tolist() == [0b00111, 0b11000]


def test_model_predicts_observed_moves_in_other_subspace():
    assert get_edges(create_model(KEY_EPISODE)) == {
        ((1, 0), (2, 0)): False,
        ((2, 0), (1, 0)): False,
        ((1, 0), (0, 1)): False,
        ((0, 1), (1, 1)): False,
        # Taking the key requires key = 0, so nothing is predicted from (1, 1) to cell 0.
        ((1, 1), (2, 1)): True,
        ((2, 1), (1, 1)): True,
    }


def test_model_predicts_nothing_without_subspace_masks():
    edges = get_edges(create_model(KEY_EPISODE, subspace_masks=(0, 0)))

    assert list(edges.values()) == [False] * 4


def test_model_predicts_subspace_change_from_other_neighbor():
    takes_key = create_episode((1, 0), (2, 1), (3, 1), (2, 1))
    starts_beyond_key = create_episode((4, 0), (3, 0))

    edges = get_edges(create_model(takes_key, starts_beyond_key))

    assert [edge for edge in edges if edge[0] == (3, 0)] == [((3, 0), (2, 1))]


@pytest.mark.parametrize(
    ("deterministic", "attempt_count"),
    [(True, 1), (False, HYPERPARAMETERS.stochastic_attempts_to_refute)],
)
def test_model_refutes_transition_when_door_is_locked(deterministic, attempt_count):
    # The door from cell 1 to cell 2 is first passed with the key.
    opens_door = create_episode((1, 0), (0, 1), (1, 1), (2, 1))
    model = create_model(opens_door, deterministic=deterministic)

    for _ in range(attempt_count):
        assert get_edges(model)[(1, 0), (2, 0)] is True
        assert model.statistics["refutation_count"] == 0
        model.update_model(FEATURES, ACTION_MASKS, create_episode((1, 0), (1, 0)))

    assert set(get_edges(model)) == {((1, 0), (0, 1)), ((0, 1), (1, 1)), ((1, 1), (2, 1))}
    assert model.statistics["refutation_count"] == 1


def test_refutation_applies_to_other_subspace_that_lacks_key():
    model = create_model(create_episode((1, 1), (2, 1)), create_episode((0, 2), (1, 2)))
    assert ((1, 2), (2, 2)) in get_edges(model)

    model.update_model(FEATURES, ACTION_MASKS, create_episode((1, 0), (1, 0)))

    assert set(get_edges(model)) == {((1, 1), (2, 1)), ((0, 2), (1, 2))}


def test_model_refutes_transition_when_action_is_invalid():
    model = create_model(create_episode((0, 1), (1, 1), (2, 1)))
    action_masks = ACTION_MASKS.copy()
    action_masks[KEY_COUNT * 1 + 0, RIGHT] = False

    model.update_model(FEATURES, action_masks, create_episode((1, 0), (0, 0)))

    assert ((1, 0), (2, 0)) not in get_edges(model)
    assert model.statistics["refutation_count"] == 1


@pytest.mark.parametrize(("key_reward", "is_predicted"), [(10, False), (-1, True)])
def test_model_predicts_success_without_key_only_when_key_is_unrewarded(key_reward, is_predicted):
    path = (1, 0), (0, 1), (1, 1), (2, 1)

    model = create_model(create_episode(*path, key_reward=key_reward, ends_in_success=True))

    assert (((1, 0), (2, 0)) in get_edges(model)) == is_predicted


def test_model_version_is_constant_when_step_is_predicted():
    model = create_model(KEY_EPISODE)
    version = int(model.statistics["model_version"])

    model.update_model(FEATURES, ACTION_MASKS, create_episode((1, 1), (2, 1)))

    assert model.statistics["model_version"] == version
    assert get_edges(model)[(1, 1), (2, 1)] is False


def test_edge_reward_is_sample_mean_when_stochastic():
    episodes = [create_episode((0, 0), (1, 0)) for _ in range(3)]
    for episode, reward in zip(episodes, (-1, -2, -6), strict=True):
        episode["reward"] = reward

    model = create_model(*episodes, deterministic=False)

    assert model.build_experience(FEATURES, NO_STEPS).edges.reward == pytest.approx([-3])


def test_checkpoint_restores_graph():
    model = create_model(KEY_EPISODE)

    assert get_edges(restore_model(model)) == get_edges(model)


def test_inherited_effect_is_removed_from_all_subspaces_when_refuted():
    model = restore_model(create_model(KEY_EPISODE))
    model.mark_effects_inherited()
    assert list(get_edges(model).values()) == [True] * 6

    model.update_model(FEATURES, ACTION_MASKS, create_episode((1, 0), (1, 0)))

    assert set(get_edges(model)) == {((1, 0), (0, 1)), ((0, 1), (1, 1))}


def test_pop_changed_states_returns_states_at_or_before_change_once():
    model = restore_model(create_model(create_episode(*[(x, 0) for x in range(CELL_COUNT)])))
    model.mark_effects_inherited()
    model.update_model(FEATURES, ACTION_MASKS, create_episode((2, 0), (2, 0)))
    experience = model.build_experience(FEATURES, NO_STEPS)

    changed_states = FEATURES[model.pop_changed_states(experience)]

    # The removed effect led from cell 2 to cell 3, and cell 1 leads to cell 2.
    assert changed_states.tolist() == [[1, 0], [2, 0], [3, 0]]
    assert len(model.pop_changed_states(experience)) == 0
