"""Update rules for kernels. Equation numbers refer to Sutton and Barto, second edition."""

from absrl.abstractions import shaping
from absrl.kernels.jit import inlined

MIN_RETURN_BOUND_DIVISOR = 1000

# The function is defined without numba, for the app. This lets kernels call it.
compute_shaping_reward = inlined(shaping.compute_shaping_reward)


@inlined
def compute_td_target(reward: float, discount: float, next_value: float) -> float:
    """Compute the target of equation 6.8, which is also one term of the sum in equation 8.1."""
    return reward + discount * next_value


@inlined
def move_toward_target(value: float, target: float, alpha: float) -> float:
    """Return `value` moved by the fraction `alpha` toward `target` (equation 2.4).

    In this form `alpha` = 1 returns exactly `target`, so rounding does not break ties.
    """
    return target - (1 - alpha) * (target - value)


@inlined
def compute_posterior_mean(
    sample_mean: float, sample_count: float, prior_mean: float, prior_count: float
) -> float:
    """Average `sample_mean` and `prior_mean`, each weighted by its count."""
    return sample_mean + prior_count / (sample_count + prior_count) * (prior_mean - sample_mean)


@inlined
def compute_step_size(alpha: float, halving_count: float, visit_count: float) -> float:
    """Compute a step size that starts at `alpha` and is halved after `halving_count` visits.

    It decays as 1 / `visit_count`, and so meets the convergence conditions of equation 2.7.
    """
    return alpha / (1 + visit_count / halving_count)


@inlined
def compute_remaining_return_bound(max_return: float, collected_reward: float) -> float:
    """Compute an upper bound on the return of the rest of an episode.

    The result is clamped to a small fraction of `max_return`, which may be an underestimate.
    """
    return max(max_return - collected_reward, max_return / MIN_RETURN_BOUND_DIVISOR)


@inlined
def update_majority_vote(candidate: float, margin: int, sample: float) -> tuple[float, int]:
    """Add `sample` to a Boyer-Moore majority vote, and return the new candidate and margin.

    Start with `margin` = 0. If more than half of the samples are equal, they are the candidate.
    """
    if margin == 0 or sample == candidate:
        return sample, margin + 1
    return candidate, margin - 1
