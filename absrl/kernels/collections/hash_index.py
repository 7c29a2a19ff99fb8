"""A hash table with linear probing that assigns consecutive ids to int64 keys, for kernels."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from absrl.kernels.jit import inlined, kernel

HASH_MULTIPLIER = 0x5851F42D4C957F2D
MIN_CAPACITY = 1024
EMPTY_SLOT = 0


class HashIndex(NamedTuple):
    """A mapping from keys to ids, which count from 0 in insertion order."""

    keys: NDArray[np.int64]  # [id], with spare capacity
    slots: NDArray[np.int32]  # An id plus one, or EMPTY_SLOT. The length is a power of two.
    size: NDArray[np.int64]  # Shape (1,): the number of keys.

    def ensure_capacity(self, key_count: int) -> HashIndex:
        """Return an index that can hold `key_count` keys: this one, or a rehashed replacement.

        An index whose `slots` were omitted from a checkpoint is rehashed too.
        """
        if key_count <= len(self.keys) <= len(self.slots):
            return self
        keys = self.keys
        if len(keys) < key_count:
            keys = np.zeros(max(2 * key_count, MIN_CAPACITY), np.int64)
            keys[: len(self.keys)] = self.keys
        slot_count = 2 ** (len(keys) * 3 // 2).bit_length()  # The load factor stays below 2/3.
        index = HashIndex(keys, np.zeros(slot_count, np.int32), self.size)
        _fill_slots(index)
        return index


def create_hash_index() -> HashIndex:
    """Create an empty index with no capacity. Call `ensure_capacity` before inserting a key."""
    return HashIndex(np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(1, np.int64))


@inlined
def get_or_insert(index: HashIndex, key: int) -> int:
    """Return the id of `key`. A new key gets the next id, and `index` must have capacity for it."""
    slot = _find_slot(index, key)
    if index.slots[slot] == EMPTY_SLOT:
        index.keys[index.size[0]] = key
        index.size[0] += 1
        index.slots[slot] = index.size[0]
    return int(index.slots[slot]) - 1


@inlined
def _find_slot(index: HashIndex, key: int) -> int:
    """Return the slot that holds `key`, or else the empty slot where it belongs."""
    hash_value, slot_mask = int(np.multiply(key, HASH_MULTIPLIER)), len(index.slots) - 1
    slot = (hash_value ^ hash_value >> 32) & slot_mask
    while index.slots[slot] != EMPTY_SLOT and index.keys[index.slots[slot] - 1] != key:
        slot = (slot + 1) & slot_mask
    return slot


@kernel
def _fill_slots(index: HashIndex) -> None:
    """Rehash all keys of `index` into its slots, which must be empty."""
    for key_id in range(index.size[0]):
        index.slots[_find_slot(index, index.keys[key_id])] = key_id + 1
