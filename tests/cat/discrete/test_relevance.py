import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from absrl.cat.discrete.relevance import E_VALUE_THRESHOLD, compute_e_values


@given(st.integers(0, 10**6))
def test_e_value_exceeds_threshold_only_for_relevant_variable(seed):
    rng = np.random.default_rng(seed)
    scaled_features = rng.integers(4, size=(400, 2)) / 4
    state_actions = rng.integers(10, size=400).astype(np.int32)
    targets = rng.normal(size=400) + 100 * (state_actions == 3) * (scaled_features[:, 0] < 0.5)

    relevant, irrelevant = compute_e_values(state_actions, targets, scaled_features)

    assert irrelevant < E_VALUE_THRESHOLD < relevant
