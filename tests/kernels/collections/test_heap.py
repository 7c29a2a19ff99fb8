from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from absrl.core.buffers import grow_fields
from absrl.kernels.collections.heap import create_heap, increase_priority, is_empty, pop_max


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 99)), max_size=30))
def test_heap_pops_states_by_summed_priority(increments):
    heap, priorities = grow_fields(create_heap(), 11), Counter()
    for state, increment in increments:
        increase_priority(heap, state, float(increment))
        priorities[state] += increment

    popped_priorities = [priorities[pop_max(heap)] for _ in priorities]

    assert popped_priorities == sorted(priorities.values(), reverse=True)
    assert is_empty(heap)
