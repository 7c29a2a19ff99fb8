"""The text of a run's summary."""

import absrl
from absrl.record.summary_formatting import format_summary_lines


def test_summary_explains_route_shorter_than_optimal():
    summary = absrl.run(absrl.parse_maze("S..#\n.F..\n#..G\n"), "sweeping").summary
    shorter = summary.model_copy(update={"greedy_steps": 305, "optimal_steps": 321})

    assert format_summary_lines(shorter)[2] == (
        "The greedy route takes 305 steps; the one with the best discounted return, 321."
    )
