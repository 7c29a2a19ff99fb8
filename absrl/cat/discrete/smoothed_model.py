"""What each action does at each place, as far as the remembered steps tell.

A few steps at one place are a poor sample under slip. So the chances of an action's displacements
are pooled over all places, and a place's own steps say which of them are open there.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array
from scipy.special import gammaln

from absrl.cat.discrete.transition_counts import TERMINAL_KEY_OFFSET, TransitionCounts
from absrl.cat.replay_buffer import get_action_bit

MAX_DISPLACEMENT_COUNT = 8
MIN_POOLED_FRACTION = 0.02  # A displacement is pooled if it was seen at this share of the places.
MIN_MOVE_FRACTION = 0.1  # An action that moves the agent less often is not taken for a move.
OPEN_SIDE_STAY_PROBABILITY = (
    0.3  # About how often a step toward an open side stays where it is, under slip.
)
POOL_SAMPLE_SIZE = 8000  # edges
POOL_WEIGHTS = np.array([0.3, 1, 3, 10, 30, 100])


@dataclass(frozen=True, eq=False)
class SmoothedModel:
    """Rows are place × actions + action. What a row lacks of 1 is the chance of an ending."""

    probabilities: csr_array  # [row, place]
    reward: NDArray[np.float64]  # [place, action]
    blocked_probability: NDArray[
        np.float64
    ]  # [place, action]: the chance that a guessed step is barred
    leak_probability: NDArray[
        np.float64
    ]  # [place, action]: the chance of slipping through a supposed wall


def build_smoothed_model(
    counts: TransitionCounts,
    position_keys: NDArray[np.int64],
    step_reward: float,
    is_deterministic: bool,
) -> SmoothedModel:
    """`spot` is the part of each place's key that moves change, without what is being carried."""
    places, edges = (
        counts.projected_states[: counts.counters[0]["places"]],
        counts.edges[: counts.counters[0]["edges"]],
    )
    tries = counts.visit_counts[: len(places)].astype(np.float64)
    (count, actions), is_terminal = tries.shape, places["is_terminal"]
    source, target, action = edges["source"], edges["target"], edges["action"]
    row = source * actions + action
    share, stays = edges["count"] / tries.ravel()[row], source == target

    def sum_by_row(values: NDArray[Any]) -> NDArray[Any]:
        return np.bincount(row, values, tries.size).reshape(tries.shape)

    position = np.where(is_terminal, places["key"] - TERMINAL_KEY_OFFSET, places["key"])
    changes, kind = _find_common_displacements(position_keys[target] - position_keys[source], count)
    is_pooled = kind >= 0
    made = np.zeros((actions, len(changes)))
    np.add.at(made, (action[is_pooled], kind[is_pooled]), edges["count"][is_pooled])
    is_move = np.bincount(action, share * is_pooled, actions) > MIN_MOVE_FRACTION * (tries > 0).sum(
        axis=0
    )
    pool = made * is_move[:, None] / np.maximum(made.sum(axis=1, keepdims=True), 1)

    # A displacement never seen here is open unless it takes the blame for a step that stayed.
    seen = np.zeros((count, len(changes)), bool)
    seen[source[is_pooled], kind[is_pooled]] = True
    blame = sum_by_row(edges["count"] * stays) / np.maximum(~seen @ pool.T, 1e-9) @ pool
    arrival, is_met = _find_keys(position, position[:, None] + changes)
    arrival[source[is_pooled], kind[is_pooled]] = target[is_pooled]
    is_open = seen | (is_met & (blame < 0.5))
    pool = made / np.maximum(tries.T @ is_open, 1)  # Walls bias the plain shares.
    pool *= is_move[:, None] / np.maximum(pool.sum(axis=1, keepdims=True), 1e-9)
    passes = is_open @ pool.T

    is_shared = (is_pooled | stays) & is_move[action]
    weight = 0.0
    if not is_deterministic and len(changes):
        expected = np.where(stays, 1 - passes[source, action], pool[action, kind])
        weight = _estimate_pool_weight(
            edges["count"][is_shared], expected[is_shared], row[is_shared]
        )
    borrowed = weight / (weight + tries.ravel()[row])
    own = share * np.where(is_shared, 1 - borrowed, 1)
    # An action that is not on offer counts as staying, so that no tree comes to rely on it.
    is_offered = (
        places["action_mask"][:, None] & [get_action_bit(number) for number in range(actions)] != 0
    )
    own *= is_offered.ravel()[row]
    unowned = np.maximum(1 - sum_by_row(own), 0)
    pooled = unowned * is_offered
    rest = unowned - pooled * passes

    each = edges["reward"] / edges["count"]
    is_plain = is_pooled & (
        position[target] - position[source] == position_keys[target] - position_keys[source]
    )
    paid = _compute_mean_rewards(target[is_plain], edges[is_plain], count, step_reward)[arrival]
    paid[source[is_pooled], kind[is_pooled]] = each[is_pooled]
    # The median, since a bump on a trap costs the trap again. Its own steps tell of that.
    fines = (each[stays & (action == number)] for number in range(actions))
    for_staying = [np.median(fine) if len(fine) else step_reward for fine in fines]
    reward = sum_by_row(own * each) + pooled * (is_open * paid @ pool.T)
    reward += rest * np.where(is_offered, for_staying, step_reward)

    by, to = np.nonzero(pool)
    at, which = np.nonzero(is_open[:, to])
    by, to = by[which], to[which]
    rows = np.concatenate([row, at * actions + by, np.arange(tries.size)])
    columns = np.concatenate([target, arrival[at, to], np.arange(tries.size) // actions])
    chance = np.concatenate([own, pooled[at, by] * pool[by, to], rest.ravel()])
    kept = (chance > 1e-9) & ~is_terminal[columns]
    matrix = coo_array((chance[kept], (rows[kept], columns[kept])), shape=(tries.size, count))
    barred = np.count_nonzero(blame >= 0.5)
    doubt = pooled * ((is_open & ~seen) @ pool.T) * max(barred / (barred + seen.sum() + 1), 0.05)
    slips = 1 - pool.max(axis=1, initial=0)
    leak = (
        (~is_open * OPEN_SIDE_STAY_PROBABILITY**blame)
        @ (pool == pool.max(axis=1, initial=1e-9)[:, None]).T
        * slips
        * is_offered
        * (tries < 4)
    )
    return SmoothedModel(matrix.tocsr(), reward, doubt, leak * (not is_deterministic))


def _find_common_displacements(
    change: NDArray[np.int64], state_count: int
) -> tuple[NDArray[np.int64], NDArray[np.intp]]:
    """The commonest changes of key, and for each edge which of them it makes, or -1."""
    changes, which, counts = np.unique(change, return_inverse=True, return_counts=True)
    counts[changes == 0] = 0
    common = np.argsort(-counts, kind="stable")[:MAX_DISPLACEMENT_COUNT]
    common = common[counts[common] >= max(MIN_POOLED_FRACTION * state_count, 3)]
    number = np.full(len(changes), -1)
    number[common] = np.arange(len(common))
    return changes[common], number[which]


def _find_keys(
    keys: NDArray[np.int64], query_keys: NDArray[np.int64]
) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """The last place with each wanted key, and whether there is one."""
    order = np.argsort(keys, kind="stable")
    found = order[keys[order].searchsorted(query_keys, side="right") - 1]
    return found, keys[found] == query_keys


def _estimate_pool_weight(
    counts: NDArray[np.float64], expected: NDArray[np.float64], row: NDArray[np.int32]
) -> float:
    """How many of a place's own steps the pool is worth: the likeliest Dirichlet prior.

    It is high where an action does the same everywhere, and low on ice or in wind.
    """
    is_sampled = row // 64 % (1 + len(row) // POOL_SAMPLE_SIZE) == 0
    counts, expected, row = counts[is_sampled], expected[is_sampled], row[is_sampled]
    totals, weights = np.bincount(row, counts), POOL_WEIGHTS[:, None]
    tells = totals[row] > 1
    totals, prior = totals[totals > 1], weights * np.maximum(expected[tells], 0.05)
    likelihood = (gammaln(counts[tells] + prior) - gammaln(prior)).sum(axis=1)
    likelihood += (gammaln(weights) - gammaln(totals + weights)).sum(axis=1)
    return float(POOL_WEIGHTS[::-1][likelihood[::-1].argmax()])


def _compute_mean_rewards(
    group: NDArray[np.int32], edges: NDArray[np.void], groups: int, default: float
) -> NDArray[np.float64]:
    """The mean reward of each group of edges."""
    counts, sums = (np.bincount(group, edges[name], groups) for name in ("count", "reward"))
    return np.divide(sums, counts, np.full(groups, default), where=counts > 0)
