"""A lookup table from a state's features to its region and its shaping potential."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from absrl.kernels.jit import inlined
from absrl.kernels.stepping import Env, observe

NO_REGION = -1


class PotentialFunction(NamedTuple):
    """A potential that is constant on each region.

    States are identified by a hash of their features, because the table may cover predicted states
    that have not been visited and so have no index yet.
    """

    hash_weights: NDArray[np.int64]  # [variable]. A key is the dot product with the features.
    keys: NDArray[np.int64]  # Sorted.
    regions: NDArray[np.int32]  # The region of each entry of `keys`.
    potentials: NDArray[np.float64]  # [region], with a last entry for NO_REGION

    def find_regions(self, state_features: NDArray[Any]) -> NDArray[np.int32]:
        """Return the region of each row of `state_features`, or NO_REGION."""
        if len(self.keys) == 0:
            return np.full(len(state_features), NO_REGION, np.int32)
        keys = _hash_features(state_features, self.hash_weights)
        rows = np.minimum(self.keys.searchsorted(keys), len(self.keys) - 1)
        return np.where(self.keys[rows] == keys, self.regions[rows], np.int32(NO_REGION))


def create_hash_weights(variable_count: int) -> NDArray[np.int64]:
    """Create the fixed random weights of a linear 64-bit hash of state features.

    Among ten million states, a collision occurs in about one of 100,000 worlds.
    """
    return np.random.default_rng(0).integers(2**63, size=variable_count)


def create_potential_function(
    state_features: NDArray[Any], regions: NDArray[np.integer], potentials: NDArray[np.float64]
) -> PotentialFunction:
    """Build the lookup table of a partition.

    Args:
        state_features: Shape (state_count, variable_count).
        regions: The region of each state. States with a negative region are omitted.
        potentials: The potential of each region, followed by that of states in no region.
    """
    hash_weights, has_region = create_hash_weights(state_features.shape[1]), regions >= 0
    keys = _hash_features(state_features, hash_weights)[has_region]
    order = np.argsort(keys)
    sorted_regions = regions[has_region][order].astype(np.int32)
    return PotentialFunction(hash_weights, keys[order], sorted_regions, potentials)


def create_zero_potential(variable_count: int) -> PotentialFunction:
    """Create a potential function that has no regions and is 0 in every state."""
    no_states = np.zeros((0, variable_count), np.int32)
    return create_potential_function(no_states, np.zeros(0, np.int32), np.zeros(1))


@inlined
def find_region(env: Env, potential_function: PotentialFunction, state: int) -> int:
    """Return the region of the visited `state`, or NO_REGION."""
    keys = potential_function.keys
    key = _hash_state(env, state, potential_function.hash_weights)
    row = np.searchsorted(keys, key)
    return potential_function.regions[row] if row < len(keys) and keys[row] == key else NO_REGION


def _hash_features(
    state_features: NDArray[Any], hash_weights: NDArray[np.int64]
) -> NDArray[np.int64]:
    return np.einsum("ij,j->i", state_features, hash_weights, dtype=np.int64, casting="unsafe")


@inlined
def _hash_state(env: Env, state: int, hash_weights: NDArray[np.int64]) -> int:
    """Compute the key of `_hash_features` for one visited state."""
    key = np.int64(0)
    for variable in range(len(hash_weights)):
        # Unlike the operators, these functions overflow without a warning when run uncompiled.
        key = np.add(key, np.multiply(int(observe(env, state, variable)), hash_weights[variable]))
    return int(key)
