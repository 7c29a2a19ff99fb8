"""Potential-based reward shaping, shared by the learners, the app and the Gymnasium wrapper."""


def compute_shaping_reward(
    gamma: float, potential: float, next_potential: float, terminated: bool
) -> float:
    """Compute γφ(s′) − φ(s), which is equation 3 of Xue, Kudenko and Khosla.

    If `terminated`, `next_potential` counts as 0, which preserves the optimal policy.
    """
    return (0.0 if terminated else gamma * next_potential) - potential
