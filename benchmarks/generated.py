"""Count the generated mazes that a method solves, over every kind and rule set, half with slip.

Usage: python benchmarks/generated.py [METHOD [MAZES [FIRST_SEED]]] [KEY=VALUE ...]
"""

import sys

import numpy as np

import absrl

DEFAULT_MAZE_COUNT = 200
FIRST_SEED = 1000  # The defaults were tuned on seeds below 100.
KINDS = ("rooms", "corridors", "open")
RULES = ("flags", "wumpus", "office", "taxi")


def generate_random_maze(seed):
    """Generate a maze of random size. Consecutive seeds cycle through kinds, rules and slip."""
    rng = np.random.default_rng(seed)
    kind, rules = KINDS[seed % 3], RULES[seed // 3 % 4]
    row_count, column_count = rng.integers(9, 22 if rules == "taxi" else 42, 2).tolist()
    task = {"seed": seed, "rules": rules, "flags": int(rng.integers(5)) * (rules == "flags")}
    task["slip"] = float(rng.choice([0.1, 0.2, 0.3])) * (seed // 12 % 2)
    hazards = {"traps": int(rng.choice([0, 3, 12])), "pits": int(rng.choice([0, 4]))}
    try:
        return absrl.generate_maze(kind, row_count, column_count, **task, **hazards)
    except absrl.InputError:  # A small corridor maze may have no free cell for a hazard.
        return absrl.generate_maze(kind, row_count, column_count, **task)


def print_statistics(name, summaries):
    """Print how many runs were solved, at what cost, and how soon afterwards they stopped."""
    solved = [summary for summary in summaries if summary.solved]
    steps_per_state = np.median([summary.steps_to_solve / summary.states for summary in solved])
    length_ratio = np.median([summary.steps_total / summary.steps_to_solve for summary in solved])
    early_stop_count = sum(
        summary.steps_total <= max(3 * summary.steps_to_solve, summary.steps_to_solve + 50_000)
        for summary in solved
    )
    print(
        f"{name}: {len(solved)} of {len(summaries)} solved, in a median of {steps_per_state:.1f} "
        f"steps a state; runs go on for {length_ratio:.1f}× as long, and {early_stop_count} end "
        "within 3× or 50k more"
    )


def main():
    arguments = [argument for argument in sys.argv[1:] if "=" not in argument]
    settings = dict(argument.split("=") for argument in sys.argv[1:] if "=" in argument)
    method = arguments[0] if arguments else "topology"
    maze_count = int(arguments[1]) if arguments[1:] else DEFAULT_MAZE_COUNT
    first_seed = int(arguments[2]) if arguments[2:] else FIRST_SEED
    summaries_by_group = {"without slip": [], "with slip": []}
    for seed in range(first_seed, first_seed + maze_count):
        maze = generate_random_maze(seed)
        summary = absrl.run(maze, method, seed=seed, **settings).summary
        summaries_by_group["with slip" if maze.slip else "without slip"].append(summary)
        if not summary.solved:
            print(
                f"not solved: {summary.world}, {maze.rules}, slip {maze.slip}: "
                f"{summary.greedy_steps} steps for {summary.optimal_steps}, "
                f"success {summary.greedy_success} for {summary.optimal_success}"
            )
    for name, summaries in summaries_by_group.items():
        if summaries:
            print_statistics(name, summaries)


if __name__ == "__main__":
    main()
