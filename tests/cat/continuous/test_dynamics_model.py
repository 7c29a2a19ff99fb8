import numpy as np
import pytest

from absrl.cat.continuous.dynamics_model import fit_dynamics_model
from absrl.cat.continuous.hyperparameters import DEFAULT_HYPERPARAMETERS
from tests.cat.continuous.transitions import sample_line_transitions


def test_dynamics_model_predicts_effect_of_action_not_taken():
    rng = np.random.default_rng(0)
    transitions, features, next_features = sample_line_transitions(rng)

    fit = fit_dynamics_model(transitions, features, next_features, 2, rng, DEFAULT_HYPERPARAMETERS)

    expected = 0.2 * (np.arange(2) - transitions["action"][:, None])
    assert fit.error < 1e-3
    assert fit.action_effects[..., 0] == pytest.approx(expected, abs=1e-3)
