from dataclasses import replace

import numpy as np
import pytest

from absrl.cat.continuous.fitted_q_iteration import FittedQIteration
from absrl.cat.continuous.hyperparameters import DEFAULT_HYPERPARAMETERS
from absrl.cat.replay_buffer import create_replay_buffer
from absrl.worlds.base import TaskInfo, Variable


@pytest.mark.parametrize("discount", [DEFAULT_HYPERPARAMETERS.model_free_discount, 0.5])
def test_fit_values_discounts_chain_by_model_free_discount(discount):
    task = TaskInfo("chain", "gym", (Variable("position", 0, 3),), ("forward",), 9, 0.99, True)
    buffer = create_replay_buffer(task, 8)
    buffer.size[0] = 3
    buffer.features[..., 0] = [[0, 1], [1, 2], [2, 3]]
    buffer.transitions["reward"][2] = buffer.transitions["terminal"][2] = 1
    hyperparameters = replace(DEFAULT_HYPERPARAMETERS, model_free_discount=discount)
    estimator = FittedQIteration(task, 0.99, np.random.default_rng(0), hyperparameters)

    problem, q = estimator.fit_values(buffer)

    values = q[problem.features[:, 0].argsort()][:3, 0]
    assert values == pytest.approx(discount ** np.array([2, 1, 0]), abs=0.01)
