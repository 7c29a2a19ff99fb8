"""The tuning constants of the tabular learners that are not user settings."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class TabularHyperparameters:
    """The batch sizes and the convergence check that both tabular learners share."""

    min_batch_steps: int = 200
    """The steps in the first batch. Callbacks and convergence checks run between batches."""
    batch_growth_divisor: int = 25
    """A batch has one more step for each this many steps that the learner has taken."""

    deterministic_check_episodes: int = 3
    """The episodes between convergence checks in a deterministic world with one start state."""
    check_episodes_per_start: int = 10
    """The episodes added to that interval for each further start state."""
    max_extra_start_count: int = 20
    """The maximum number of further start states that lengthen the interval."""
    stochastic_check_episodes: int = 30
    """The minimum number of episodes between convergence checks in a stochastic world."""
    check_growth_divisor: int = 5
    """In a stochastic world, the interval is at least the episode count divided by this."""

    timeout_state_padding: int = 100
    """The success timeout, in steps, is the number of visited states plus this."""
    stochastic_timeout_factor: int = 20
    """The factor on the success timeout in a stochastic world."""

    max_model_changes_per_episode: float = 0.1
    """In a stochastic world, learning is stable only up to this rate of model changes."""
    max_undersampled_fraction: float = 0.03
    """It also needs a lower fraction of undersampled steps than this, unless it has stalled."""
    truncation_divisor: int = 10
    """In a stochastic world, episodes are failing if more than one in this many is truncated."""
    deterministic_reset_limit: int = 3
    """The maximum number of optimism resets in a deterministic world."""
    stochastic_reset_limit: int = 6
    """The maximum number of optimism resets in a stochastic world."""


@dataclass(frozen=True, kw_only=True)
class QLambdaHyperparameters(TabularHyperparameters):
    """The tuning constants of Q(λ)."""

    min_trace: float = 0.01
    """An eligibility trace is dropped when it decays below this."""
    min_visit_count: int = 200
    """With a constant step size, an action is undersampled below this many visits."""
    min_step_size_decay: int = 30
    """With a decaying step size, it is undersampled until that has fallen by about this factor."""

    trial_episode_count: int = 20
    """The learning episodes, and then the greedy episodes, of one round of greedy trials."""
    max_trial_rounds: int = 200
    """The maximum number of rounds of greedy trials."""
    trial_length_factor: int = 3
    """A greedy episode is truncated at this multiple of the round's longest learning episode."""

    plateau_check_episodes: int = 100
    """The episodes between convergence checks when the setting `min_episodes` is set."""
    max_extra_episodes: int = 5000
    """The maximum number of episodes after `min_episodes`."""

    initial_optimism_divisor: int = 100
    """The first optimism reset raises initial values to the return bound divided by this."""
    optimism_growth_factor: int = 10
    """Each further reset multiplies them by this, up to the return bound."""


@dataclass(frozen=True, kw_only=True)
class SweepingHyperparameters(TabularHyperparameters):
    """The tuning constants of optimistic prioritized sweeping."""

    min_visit_count: int = 10
    """An action is undersampled below this many visits."""
    optimistic_visit_count: int = 100
    """In a stochastic world, an action has no optimism bonus from this many visits on."""
    max_inherited_visit_count: int = 20
    """A checkpoint's counts are scaled down to this, so that a changed world can outweigh them."""

    deterministic_tolerance: float = 1e-6
    """The smallest value change that is propagated in a deterministic world, in steps."""
    optimistic_tolerance: float = 0.05
    """The same for the optimistic values in a stochastic world."""
    greedy_tolerance: float = 0.1
    """The same for the values of the greedy policy in a stochastic world."""
    deterministic_backups_per_state: int = 8
    """More backups than this since the queue was last empty indicate a cycle of falling values."""
    stochastic_backups_per_state: int = 4
    """The backups allowed in a stochastic world each time that the greedy policy is requested."""

    min_improvement: float = 0.04
    """The smallest change in the start value that counts, as a fraction of the episode length."""
    stall_timeout_steps: int = 38_000
    """Learning has stalled after at least this many steps without such a change."""
    stall_timeout_factor: float = 1.6
    """The step count must also have grown by this factor since the last change."""
    max_stall_start_count: int = 64
    """In a deterministic world with more start states than this, stalls are not detected."""

    min_prior_doublings: int = 2
    """In a stochastic world, the prior weight doubles at least this often before learning ends."""
    min_stochastic_steps: int = 25_000
    """The minimum number of learning steps in a stochastic world."""
