"""Short random rollouts on a copy of an environment, which validate it and detect its properties.

Learners receive nothing from them except the types of the variables.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from absrl.worlds.base import WorldSpec
from absrl.worlds.gymnasium.dynamics import GymDynamics

MIN_PROBE_STEPS = 200
MAX_PROBE_STEPS = 2000


@dataclass(frozen=True)
class ProbeResult:
    """The properties of an environment that random rollouts revealed."""

    reports_success: bool
    """Whether the info of some step had the key `is_success`."""
    is_reproducible: bool
    """Whether two rollouts with the same seed were equal."""
    is_binary: NDArray[np.bool_]
    """Whether each variable was only ever 0 or 1. All False if no such variable took both."""


def check_first_step(dynamics: GymDynamics, spec: WorldSpec) -> None:
    """Raise `InputError` if a part of the first two observations has the wrong size.

    `GymDynamics` does not check sizes, so a scalar would be broadcast to a whole array.
    """
    assert spec.codec is not None
    rng = np.random.default_rng(0)
    for advance in (lambda: dynamics.reset(rng), lambda: dynamics.step(0, 0, rng)):
        advance()
        for part in spec.codec.parts:
            value = dynamics.observation
            for key in part.path:
                value = value[key]
            if np.size(value) != part.size:
                raise dynamics.make_observation_error()


def probe_env(dynamics: GymDynamics, spec: WorldSpec) -> ProbeResult:
    """Detect the properties of an environment from two random rollouts with the same seed."""
    samples, reports_success = _run_random_episodes(dynamics, spec, MAX_PROBE_STEPS)
    repeated_samples, _ = _run_random_episodes(dynamics, spec, MIN_PROBE_STEPS)
    is_reproducible = np.array_equal(repeated_samples, samples[: len(repeated_samples)])
    features = samples[:, 1:]
    is_binary = np.isin(features, (0, 1)).all(axis=0)
    is_binary &= np.ptp(features[:, is_binary], axis=0).any()
    return ProbeResult(reports_success, is_reproducible, is_binary)


def _run_random_episodes(
    dynamics: GymDynamics, spec: WorldSpec, max_sample_count: int
) -> tuple[NDArray[np.float64], bool]:
    """Run seeded random episodes, for between `MIN_PROBE_STEPS` and `max_sample_count` samples.

    Returns:
        A row (reward, *features) for each reset and step, and whether any info had `is_success`.
    """
    rng, samples = np.random.default_rng(0), list[NDArray[np.float64]]()
    reports_success = False
    while len(samples) < MIN_PROBE_STEPS:
        state, outcome_flags = dynamics.reset(rng), 0
        samples.append(np.append(0.0, dynamics.point(state)))
        while not outcome_flags and len(samples) < max_sample_count:
            action = int(rng.integers(len(spec.actions)))
            state, reward, outcome_flags = dynamics.step(state, action, rng)
            samples.append(np.append(reward, dynamics.point(state)))
            reports_success |= "is_success" in (dynamics.info or ())
    return np.array(samples), reports_success
