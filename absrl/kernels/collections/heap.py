"""An indexed binary max-heap of states, stored in arrays that persist between kernel calls."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from absrl.kernels.jit import inlined

NOT_QUEUED = 0


class Heap(NamedTuple):
    """A priority queue whose root is slot 1. Each array needs `state_count + 1` rows."""

    states: NDArray[np.int32]  # [slot]. Slot 0 holds the number of queued states.
    priorities: NDArray[np.float64]  # [slot]
    slots: NDArray[np.int32]  # [state], or NOT_QUEUED


def create_heap() -> Heap:
    """Create an empty heap with no capacity. Grow its arrays before inserting a state."""
    return Heap(np.zeros(1, np.int32), np.zeros(1), np.zeros(1, np.int32))


@inlined
def is_empty(heap: Heap) -> bool:
    return heap.states[0] == 0


@inlined
def increase_priority(heap: Heap, state: int, increment: float) -> None:
    """Add the nonnegative `increment` to the priority of `state`, inserting it if necessary."""
    slot, priority = heap.slots[state], increment
    if slot == NOT_QUEUED:
        heap.states[0] += 1
        slot = heap.states[0]
    else:
        priority += heap.priorities[slot]
    while slot > 1 and heap.priorities[slot >> 1] < priority:
        _write_slot(heap, slot, heap.states[slot >> 1], heap.priorities[slot >> 1])
        slot >>= 1
    _write_slot(heap, slot, state, priority)


@inlined
def pop_max(heap: Heap) -> int:
    """Remove and return the state with the highest priority. The heap must not be empty."""
    root_state, size = heap.states[1], heap.states[0] - 1
    heap.states[0] = size
    last_state, priority, slot = heap.states[size + 1], heap.priorities[size + 1], 1
    while 2 * slot <= size:
        child = 2 * slot
        if child < size and heap.priorities[child + 1] > heap.priorities[child]:
            child += 1
        if heap.priorities[child] <= priority:
            break
        _write_slot(heap, slot, heap.states[child], heap.priorities[child])
        slot = child
    _write_slot(heap, slot, last_state, priority)
    heap.slots[root_state] = NOT_QUEUED
    return root_state


@inlined
def _write_slot(heap: Heap, slot: int, state: int, priority: float) -> None:
    heap.states[slot], heap.priorities[slot], heap.slots[state] = state, priority, slot
