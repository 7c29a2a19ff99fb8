import numpy as np

from absrl.abstractions.state_values import compute_unshaped_values


def test_unshaped_values_add_potential_to_shaped_values():
    q = np.array([[1, 3], [-np.inf, -np.inf]])

    values, actions = compute_unshaped_values(
        state_count=3, states=np.array([2, 0]), q=q, potential=np.array([10, 20, 30])
    )

    np.testing.assert_equal(values, [np.nan, np.nan, 33])
    assert actions.tolist() == [-1, -1, 1]
