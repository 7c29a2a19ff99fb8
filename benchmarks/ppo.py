"""Measure the CPU time to solve CartPole and Acrobot, for CAT+RL and for the PPO in examples/.

Usage: python -m benchmarks.ppo [--seeds N] [cat] [ppo]

PPO needs `pip install stable-baselines3`. Imports, compilation and evaluation are not timed.
"""

import argparse
import math
import statistics
import time

from threadpoolctl import threadpool_limits

import absrl
from absrl.training.config import make_run_config
from absrl.training.warm_start import train_checkpoint
lazy from examples.ppo import learn

FIRST_SEED = 1000
# RL Baselines3 Zoo's settings. Its parallel environments' steps are taken in one environment, and
# its decaying schedules are replaced by constants.
ZOO_SETTINGS = {
    "gym:CartPole-v1": {
        "n_steps": 256,
        "batch_size": 256,
        "n_epochs": 20,
        "learning_rate": 1e-3,
        "discount": 0.98,
        "gae_lambda": 0.8,
        "normalize": False,
    },
    "gym:Acrobot-v1": {"n_steps": 4096, "n_epochs": 4, "gae_lambda": 0.94},
}
PPO_STEP_LIMITS = {"gym:CartPole-v1": 25_600, "gym:Acrobot-v1": 65_536}
UNSOLVED = (math.inf, math.inf)


def measure_cat(world_name: str, seed: int) -> tuple[float, float]:
    """Return the steps and CPU seconds that CAT+RL takes to solve a world, or UNSOLVED.

    One run finds the step count, and a second run is timed up to that step.
    """
    if (step_count := absrl.run(world_name, "cat", seed=seed).summary.steps_to_solve) is None:
        return UNSOLVED
    world = absrl.load(world_name)
    config = make_run_config(world.view, "cat", seed=seed)
    start_time = time.process_time()
    train_checkpoint(world, config, step_count)
    return step_count, time.process_time() - start_time


def measure_ppo(world_name: str, seed: int) -> tuple[float, float]:
    """Return the steps and CPU seconds that PPO takes to solve a world, or UNSOLVED."""
    settings = ZOO_SETTINGS[world_name]
    update_seconds = []

    def learn_with_timing(env, seed):
        start_time = time.process_time()
        for policy in learn(env, seed, **settings):
            update_seconds.append(time.process_time() - start_time)
            yield policy
            start_time = time.process_time()

    # The first update triggers PyTorch's deferred imports, so one is made before timing.
    absrl.run("wumpus_4", learn, n_steps=64, step_limit=65)
    step_limit = PPO_STEP_LIMITS[world_name] + 1
    summary = absrl.run(world_name, learn_with_timing, seed=seed, step_limit=step_limit).summary
    if (step_count := summary.steps_to_solve) is None:
        return UNSOLVED
    return step_count, sum(update_seconds[: step_count // settings["n_steps"]])


def main() -> None:
    benchmarks = {"cat": measure_cat, "ppo": measure_ppo}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=list(benchmarks))
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    seeds = range(FIRST_SEED, FIRST_SEED + arguments.seeds)
    for world_name in ZOO_SETTINGS:
        for method in arguments.methods:
            with threadpool_limits(1):
                results = [benchmarks[method](world_name, seed) for seed in seeds]
            median_steps, median_seconds = map(statistics.median, zip(*results, strict=True))
            details = ", ".join(f"{steps:,} in {seconds:.2f} s" for steps, seconds in results)
            print(
                f"{world_name} {method}: median {median_steps:,} steps, {median_seconds:.2f} s "
                f"({details})",
                flush=True,
            )


if __name__ == "__main__":
    main()
