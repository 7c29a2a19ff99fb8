"""Which variables may be cut: those that the agent steers, and those shown to matter."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaln

from absrl.cat.replay_buffer import SOURCE, SUCCESSOR, ReplayBuffer

MAX_CHANGE_FRACTION = (
    0.2  # Of the range. A value drawn afresh moves by a quarter or more, on average.
)
MIN_PREDICTABILITY = 0.75
RECENT_STEP_COUNT = 4000
TESTED_PAIR_COUNT = 8
BIN_COUNT = 8
E_VALUE_THRESHOLD = (
    300.0  # An e-value: a variable that does not matter gets this far once in 300 runs.
)


def compute_change_rates(replay_buffer: ReplayBuffer) -> NDArray[np.float64]:
    """How much a step changes each variable, on average."""
    change = np.abs(replay_buffer.features[:, SUCCESSOR] - replay_buffer.features[:, SOURCE])
    return np.einsum("ij->j", change).astype(np.float64) / len(change)


def find_varying_variables(replay_buffer: ReplayBuffer) -> NDArray[np.bool_]:
    return np.ptp(replay_buffer.features[-RECENT_STEP_COUNT:], axis=(0, 1)) > 0


def find_controlled_variables(
    replay_buffer: ReplayBuffer, widths: NDArray[np.float64]
) -> NDArray[np.bool_]:
    """The variables that steps change, a little at a time or in a way that can be foreseen.

    Where there are none, as in a bandit, all that vary.
    """
    change = compute_change_rates(replay_buffer)
    is_steered = (change > 0) & (change < MAX_CHANGE_FRACTION * widths)
    points, action = (
        replay_buffer.features[-RECENT_STEP_COUNT:],
        replay_buffer.transitions["action"][-RECENT_STEP_COUNT:],
    )
    for variable in np.flatnonzero((change > 0) & ~is_steered):
        columns = np.column_stack([action, points[:, :, variable]])
        alike = (np.unique(columns[:, :n], axis=0, return_counts=True)[1] for n in (2, 3))
        causes, effects = (counts @ (counts - 1) for counts in alike)
        is_steered[variable] = effects > MIN_PREDICTABILITY * causes
    return is_steered if is_steered.any() else find_varying_variables(replay_buffer)


def compute_e_values(
    pair: NDArray[np.int32], target: NDArray[np.float64], shares: NDArray[np.float64]
) -> NDArray[np.float64]:
    """By variable, an e-value against "steps from one place by one action ignore it".

    `shares[step, variable]` place each value in its range, from 0 to 1. The pairs whose TD errors
    scatter most are tested: does knowing the variable foretell the error's sign?
    """
    td_error = target - (np.bincount(pair, target) / np.maximum(np.bincount(pair), 1))[pair]
    suspects = np.argsort(-np.bincount(pair, td_error**2), kind="stable")[:TESTED_PAIR_COUNT]
    rows = np.flatnonzero(np.isin(pair, suspects))
    rank = (pair[rows, None] == suspects).argmax(axis=1)
    is_good = td_error[rows] > 1e-9 * np.abs(target[rows])
    counts = np.zeros((shares.shape[1], len(suspects), BIN_COUNT, 2))
    for table, share in zip(counts, shares[rows].T, strict=True):
        np.add.at(
            table, (rank, (share * BIN_COUNT).astype(int).clip(0, BIN_COUNT - 1), is_good * 1), 1
        )
    log_odds = _compute_log_likelihood(counts).sum(axis=2) - _compute_log_likelihood(
        counts.sum(axis=2)
    )
    # Betting half on each pair in turn lets several weak signs add up, and one strong one stand.
    return np.cumprod((1 + np.exp(np.minimum(log_odds, 50))) / 2, axis=1).mean(axis=1)


def _compute_log_likelihood(counts: NDArray[np.float64]) -> NDArray[np.float64]:
    """Of a sequence of two outcomes with an unknown bias, by Jeffreys' prior."""
    return betaln(counts[..., 0] + 0.5, counts[..., 1] + 0.5) - betaln(0.5, 0.5)
