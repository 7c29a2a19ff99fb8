"""The tuning constants of TOPOLOGY and UNIFORM that are not user settings.

Constants that only kernels read are compiled in, and are defined beside those kernels.
"""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class TopologyHyperparameters:
    """The tuning constants of the stages, in the order of the pipeline."""

    # Exploration
    min_batch_steps: int = 64
    """The steps in the first batch of frontier exploration."""
    batch_growth_divisor: int = 5
    """A batch has one more step for each this many steps that the explorer has taken."""
    exhausted_starts_per_subspace: int = 4
    """Exploration ends after this many consecutive starts with no frontier, per start subspace."""
    max_attempts: int = 24
    """While no success is known, the attempts of each action are doubled until they reach this."""
    min_probe_fraction: float = 0.01
    """In a stochastic world with a known success, exploration ends at this fraction of probes.

    A probe is a step that tests its action, as opposed to one on the path to such a step.
    """
    min_probe_check_steps: int = 1000
    """That test applies only to batches of at least this many steps."""
    timeout_steps_per_action: int = 50
    """The exploration timeout, for each action of each visited state."""
    min_timeout_steps: int = 200_000
    """The lower bound on the exploration timeout."""

    # The factored model
    projected_change_count: int = 3
    """A variable that changes this often in one episode belongs to the projected state."""
    stochastic_attempts_to_refute: int = 8
    """In a stochastic world, the attempts of an action after which a missing effect is refuted."""
    min_factoring_steps: int = 1000
    """The steps before which too many kinds of subspace change do not disable the factoring."""

    # The transition graph
    step_reward_quantile: float = 0.8
    """The typical step reward is this quantile of the rewards of repeatable transitions."""
    outlier_reward_factor: float = 10.0
    """A reward is an outlier if it differs from the typical one by this multiple of its size."""
    min_strong_component_size: int = 8
    """A smaller strongly connected component is treated as a gap in the exploration."""

    # Clustering
    max_region_size: int = 50
    """The default number of states in a region, in a large world."""
    min_region_size: int = 6
    """The default number of states in a region, in a tiny world."""
    target_region_count: int = 98
    """Between those limits, the default size gives about this many regions."""
    branching_factor: int = 6
    """Hierarchical k-means divides a group into at most this many clusters at a time."""
    split_iterations: int = 5
    """The Lloyd iterations for each such division."""
    max_split_sample_size: int = 2000
    """A larger group is divided by the centers that are fitted to a sample of it."""
    kmeans_max_iterations: int = 300
    """The limit on the Lloyd iterations of flat k-means."""
    kmeans_trial_iterations: int = 6
    """The Lloyd iterations after which the starts of flat k-means are compared."""
    kmeans_seeding_points_per_cluster: int = 24
    """k-means++ chooses its centers from a sample of this many points for each cluster."""

    # Region merging
    reward_change_weight: float = 1e-6
    """The link weight of an edge at a change of reward. That of a smooth edge is 1."""
    one_way_weight: float = 1e-12
    """The link weight of an irreversible edge."""
    fragment_fraction: float = 0.2
    """A component below this fraction of the mean region size is a fragment."""
    small_component_factor: int = 4
    """The first merging pass handles components up to this multiple of the fragment size."""

    # The abstract MDP
    trap_penalty_factor: int = 10
    """The penalty J of Algorithm 2, as a multiple of the number of abstract states."""
    duration_tie_weight: float = 1e-6
    """The cost of one step when options with the same ends are ranked by reward."""
    center_landmark_count: int = 4
    """The center of a component is the state closest to this many mutually distant states."""
    min_optimism_discount: float = 0.5
    """The lower bound on gamma ** optimism, by which a region's value is divided."""

    # Repair
    immediate_repair_count: int = 12
    """This many repairs run without delay. Each takes time, so later ones are spaced out."""
    repair_growth_divisor: int = 4
    """A later repair waits until the step count has grown by itself divided by this."""
    max_new_state_fraction: float = 0.02
    """Up to this fraction of new states joins existing regions. More cause a new clustering."""


HYPERPARAMETERS = TopologyHyperparameters()
