"""The tuning constants of the continuous learner."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ContinuousHyperparameters:
    """Values that change what `ContinuousLearner` learns, and that are not user settings.

    Constants that only kernels read are compiled in, and are defined in the kernels' modules.
    """

    # Rounds and early stopping
    min_round_steps: int = 600
    """The minimum length of a round of candidate evaluation and exploration."""
    round_growth_rate: float = 0.12
    """A round's length, as a fraction of all steps plus the steps since the last improvement."""
    evaluation_fraction: float = 0.35
    """The fraction of a round's steps that is budgeted for evaluating the candidate."""
    min_relative_improvement: float = 0.08
    """The gain that postpones early stopping, as a fraction of the candidate's mean return."""
    failure_timeout_factor: int = 10
    """The factor on `settings.patience` while the tree fails in at least half of its episodes."""

    # Exploration
    epsilon: float = 0.02
    """The probability of starting to repeat a random action."""
    min_initial_steps: int = 300
    """With fewer transitions than this before the first fit, as many random steps are added."""
    signal_window_steps: int = 20_000
    """The number of recent transitions that are searched for a reward signal."""
    random_episode_period: int = 3
    """Until there is a reward signal, one episode in this many is entirely random."""
    max_episodes_per_batch: int = 100
    """The most exploration episodes between two checks of the step budget."""
    max_buffer_fill_fraction: float = 0.9
    """Above this, transitions are deleted with a probability that grows linearly with age."""

    # Fitted Q-iteration
    tree_count: int = 10
    """The number of trees in the forest."""
    replaced_tree_count: int = 4
    """The number of oldest trees that each round replaces."""
    iteration_count: int = 16
    """The Bellman iterations per round."""
    random_action_probability: float = 0.3
    """The ε of the ε-greedy policy whose values are estimated.

    The small tree will make mistakes. With ε > 0, values decrease gradually toward a failure,
    whereas optimal values would be constant until the last step.
    """
    max_modeled_variable_count: int = 32
    """With more variables, a linear dynamics model is too slow and too inaccurate to be used."""
    model_free_discount: float = 0.9
    """The maximum γ without a dynamics model.

    Aliased states then propagate value in cycles. A short horizon keeps the action gaps larger
    than that error.
    """
    action_effect_scale: float = 2.0
    """The factor on the modeled effects of other actions, so that they cross small leaves."""
    max_state_action_weight: int = 4
    """The maximum regression weight of a state-action pair, however often it recurs."""
    min_split_rows_discrete: int = 2
    """The rows that a node needs to be split. Discrete states recur, so each may have a leaf."""
    min_split_rows_continuous: int = 8
    """The rows that a node needs to be split, if any variable is continuous."""
    modeled_rows_per_variable: int = 2500
    """With a dynamics model, the transitions sampled per round and variable."""
    min_modeled_row_limit: int = 10_000
    """With a dynamics model, the lower bound on that sample size."""
    max_feature_value_count: int = 10_000_000
    """Without a dynamics model, the limit on a round's transitions times variables."""
    max_target_count: int = 400_000
    """The limit on a round's transitions times actions."""
    min_row_limit: int = 1000
    """The lower bound on a round's sample size, which overrides the limits above."""
    rows_per_terminal_row: int = 10
    """One of the latest terminal transitions is added for each this many sampled rows."""
    old_transition_weight: float = 0.2
    """With a dynamics model, the visit weight of the older half of the replay buffer."""
    visit_pseudo_count: float = 0.1
    """Without a dynamics model, the count added to each state's recent visits."""

    # Dynamics and termination models
    model_tree_count: int = 2
    """The number of trees with linear models in their leaves."""
    rows_per_coefficient: int = 8
    """The rows that a node needs to be split, per regression coefficient."""
    slope_ridge_penalty: float = 0.01
    """The penalty that shrinks a leaf's variable coefficients toward the global fit."""
    action_ridge_penalty: float = 1.0
    """The penalty that shrinks a leaf's action coefficients toward the global fit."""
    intercept_ridge_penalty: float = 1e-6
    """The penalty on a leaf's intercept, which only keeps the system nonsingular."""
    global_penalty_divisor: int = 1000
    """The global fit uses the three penalties divided by this."""
    max_outlier_terminal_fraction: float = 0.5
    """While terminal transitions are rarer than this, their rewards are left out of the fit."""
    max_terminal_sample_count: int = 2000
    """The number of latest terminal transitions to which the termination model is fitted."""
    max_nonterminal_sample_count: int = 5000
    """The limit on its evenly spaced nonterminal transitions."""
    termination_leaf_penalty: float = 0.5
    """The misclassifications that each leaf of the termination model must prevent."""
    max_model_error: float = 0.25
    """The relative error of either model from which local search is skipped."""

    # The training set
    max_sample_count: int = 20_000
    """The limit on the samples to which a candidate is fitted."""
    typical_loss_quantile: float = 0.7
    """The loss quantile that counts as one step. Larger losses are mostly estimation error."""
    self_loop_loss: float = 2.0
    """The loss of a poor action that leaves the state unchanged, which a tree repeats forever."""
    return_window_episodes: int = 20
    """The number of recent episodes whose mean return scales the leaf penalty."""
    return_penalty_scale: float = 0.1
    """The leaf penalty, as a multiple of `settings.leaf_price` times the absolute mean return."""
    min_penalty_scale: float = 0.5
    """Its lower bound, as a multiple of `settings.leaf_price` times a single leaf's loss.

    It is below 1 because splits of a continuous space must be finer.
    """
    min_penalty_scale_with_model: float = 0.27
    """The same bound with a dynamics model, which can prune the surplus splits."""
    max_penalty_scale: float = 10
    """Its upper bound, in the same unit."""

    # Local search in the models
    pruning_penalty_factors: tuple[int, ...] = (1, 5, 25)
    """The multiples of the leaf penalty at which the candidate is pruned for a starting point."""
    rollout_start_count: int = 32
    """The number of start states from which each tree is simulated."""
    max_rollout_steps: int = 1000
    """The limit on the length of a simulated episode."""
    search_budget_steps: int = 300_000
    """The simulated steps per search."""
    mutation_cost_steps: int = 500
    """The running time of one mutation, in simulated steps."""
    change_action_cutoff: float = 0.1
    """A uniform draw below this changes a leaf's action."""
    split_leaf_cutoff: float = 0.3
    """A larger draw up to this splits a leaf."""
    move_threshold_cutoff: float = 0.7
    """A larger draw below this moves a threshold. Any other removes a split."""
    max_threshold_step: float = 0.25
    """The largest standard deviation of a threshold's move, as a fraction of the range."""
    threshold_step_decades: float = 1.5
    """The standard deviation is log-uniform over this many decades below that."""
    min_squared_gain_ratio: float = 2
    """A mutation must have (Σ gain)² above this times Σ gain², unless it removes leaves."""

    # Candidate evaluation
    truncation_length_factor: int = 4
    """A tree's episode is truncated at this times the forest's median steps to success."""
    truncation_margin_steps: int = 20
    """The steps added to that limit."""
    significant_gain_errors: float = 2
    """The standard errors by which a gain is significant."""
    significant_loss_errors: float = 1.5
    """The standard errors by which a worse candidate is rejected early."""
    min_episodes_to_accept: int = 3
    """The episodes before a significant gain ends the evaluation."""
    min_budget_fraction_to_reject: float = 0.125
    """The budget spent before early rejection. One failure in a short episode is weak evidence."""
    leading_budget_factor: int = 2
    """The factor on the step budget while the candidate has the higher mean return."""
    searched_tolerance_errors: float = 1.0
    """The standard errors by which a candidate from local search may be worse, and be accepted."""
    fitted_tolerance_errors: float = 0.5
    """The same for any other candidate, once it has `min_episodes_for_tolerance` episodes."""
    min_episodes_for_tolerance: int = 20
    """The evaluation episodes from which `fitted_tolerance_errors` applies."""


DEFAULT_HYPERPARAMETERS = ContinuousHyperparameters()
