"""Formatting of a run's `Summary` as text, for the command and the app."""

from absrl.methods import format_method_label
from absrl.record.format import Summary

UNSOLVABLE_TASK_MESSAGE = (
    "Even the optimal policy does not complete this task: it does not pay, or does not fit the "
    "step cap. Raise gamma, the reward or the cap (in a maze's header: goal_reward, max_steps)."
)
NEGLIGIBLE_SUCCESS_RATE = 0.005  # Anything lower would be shown as 0%.


def format_outcome(summary: Summary) -> str:
    """Return a sentence that states whether the run solved its task, and after how many steps."""
    if summary.solved is None:
        mean_return = _format_number(summary.greedy_return)
        return f"Mean return {mean_return} after {summary.steps_total:,} steps."
    rule = ", by the earlier rule" if summary.judged_by == "earlier" else ""
    if not summary.solved:
        return f"Not solved in {summary.steps_total:,} steps{rule}."
    return f"Solved after {summary.steps_to_solve:,} steps{rule}."


def format_comparison(summary: Summary) -> str:
    """Compare the final greedy policy with its criterion, and its trap steps if they fail it."""
    greedy_traps, optimal_traps = summary.greedy_traps or 0, summary.optimal_traps or 0
    if (
        summary.solved
        or not summary.greedy_success
        or round(greedy_traps, 2) <= round(optimal_traps, 2)
    ):
        return _format_criterion_comparison(summary)
    traps = (
        f"Steps on traps: {_format_number(round(greedy_traps, 2))}, against "
        f"{_format_number(round(optimal_traps, 2))}."
    )
    return f"{_format_criterion_comparison(summary)} {traps}"


def _format_number(value: float | None) -> str:
    """Format `value` with four significant digits, or as an integer from 1,000 up."""
    return f"{value:,.0f}" if abs(value or 0) >= 1000 else f"{value:.4g}"


def _format_criterion_comparison(summary: Summary) -> str:
    """Compare the final greedy policy with the optimum or threshold that `judged_by` names."""
    greedy, optimal = summary.greedy_steps, summary.optimal_steps
    if summary.judged_by == "none":
        optimal_return = summary.optimal_return
        suffix = (
            ""
            if optimal_return is None
            else f" The optimal policy's is {_format_number(optimal_return)}."
        )
        return f"This task has no notion of success, so there is no verdict.{suffix}"
    if summary.judged_by == "threshold":
        return (
            f"The greedy policy's mean return is {_format_number(summary.greedy_return)}; the "
            f"threshold is {_format_number(summary.required_return)}."
        )
    if summary.judged_by == "success":
        return (
            f"The greedy policy succeeds {summary.greedy_success:.0%} of the time, with a mean "
            f"return of {_format_number(summary.greedy_return)}; solved is "
            f"{summary.required_rate:.0%}."
        )
    if summary.optimal_success is None or summary.greedy_success is None:
        return f"{summary.success_rate or 0:.0%} of the last episodes succeeded."
    if optimal is None or summary.optimal_success == 0:
        return UNSOLVABLE_TASK_MESSAGE
    if greedy is None:
        return f"The greedy policy does not complete the task; the optimum is {optimal:,} steps."
    if summary.greedy_success < NEGLIGIBLE_SUCCESS_RATE:
        return f"The greedy policy all but never finishes; the optimum is {optimal:,.1f} steps."
    if isinstance(greedy, int) and isinstance(optimal, int) and summary.greedy_success == 1:
        steps = "step" if greedy == 1 else "steps"
        if greedy < optimal:  # The optimal policy maximizes discounted return, not route length.
            return (
                f"The greedy route takes {greedy:,} {steps}; the one with the best discounted "
                f"return, {optimal:,}."
            )
        return (
            f"The greedy route takes {greedy:,} {steps}, {greedy / optimal:.2f}× the optimal "
            f"{optimal:,}."
        )
    return (
        f"The greedy policy succeeds {summary.greedy_success:.0%} of the time in {greedy:,.1f} "
        f"steps on average; the optimal one {summary.optimal_success:.0%} in {optimal:,.1f}."
    )


def format_run_title(world: str, method: str, preset: str, seed: int) -> str:
    return f"{world} · {format_method_label(method, preset)} · seed {seed}"


def format_summary_lines(summary: Summary) -> list[str]:
    """Return five lines: the title, outcome, comparison, counts and seconds by stage."""
    counts = [f"{summary.states:,} states"] if summary.states else []
    if summary.abstract_states:
        plural = "s" * (summary.abstract_states > 1)
        counts.append(f"{summary.abstract_states:,} abstract state{plural}")
    exploring = f" ({summary.steps_explore:,} exploring)" if summary.steps_explore else ""
    counts += [f"{summary.episodes:,} episodes", f"{summary.steps_total:,} steps{exploring}"]
    if summary.steps_inherited:
        counts.append(f"{summary.steps_inherited:,} more inherited")
    stages = ", ".join(f"{stage} {seconds:.2f}" for stage, seconds in summary.seconds.items())
    return [
        format_run_title(summary.world, summary.method, summary.preset, summary.seed),
        format_outcome(summary),
        format_comparison(summary),
        " · ".join(counts),
        f"{sum(summary.seconds.values()):.1f} s: {stages}",
    ]
