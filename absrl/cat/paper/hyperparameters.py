"""The tuning constants of the paper's learner."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class PaperHyperparameters:
    """Values that change what `PaperLearner` learns, and that are not user settings."""

    initial_epsilon: float = 1.0
    """The exploration rate of the first episode."""
    max_td_error_count: int = 2**17
    """The number of latest TD errors of an evaluation phase that refinement uses."""
    dispersion_cluster_count: int = 3
    """The k of the k-means on log dispersion. The leaves of the top cluster are unstable."""
    max_split_variable_count: int = 4
    """The most variables along which an unstable leaf is bisected.

    Bisecting n variables creates 2ⁿ leaves. The paper's grid worlds have at most four.
    """
    max_initial_variable_count: int = 12
    """The most variables along which the root is bisected, to form the initial tree."""
    target_success_rate: float = 0.9
    """The paper's measure of a solved task. Reaching it in a phase allows early stopping."""
    plateau_timeout_episodes: int = 20_000
    """The learning episodes after which early stopping is allowed in any case."""


DEFAULT_HYPERPARAMETERS = PaperHyperparameters()
