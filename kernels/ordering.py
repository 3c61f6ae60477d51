"""Selecting and sorting in short arrays. Pairs are ordered by their key, then by their other."""

from typing import Any

import numpy as np

from fastclf.kernels.jit import inlined, subroutine
from fastclf.kernels.vectors import larger, smaller

_FEWEST_DEALT = 16
_MOST_SHIFTS = 12  # for each pair; a heap sort is faster than more


@subroutine
def about_the_kth(values: np.ndarray, k: int) -> float:
    """A value that at least k values reach, and seldom many more; the largest if there are fewer.

    NaN does not count. It bisects, because counting vectorises and partitioning does not.
    """
    low, high = values.dtype.type(np.inf), values.dtype.type(-np.inf)
    for i in range(len(values)):
        low, high = smaller(values[i], low), larger(values[i], high)
    low = larger(low, values.dtype.type(0))
    for _ in range(24 * (len(values) > k)):
        middle, count = (low + high) * np.float32(0.5), np.int32(0)
        for i in range(len(values)):
            count = np.int32(count + (values[i] <= middle))
        low, high = (middle, high) if count < k else (low, smaller(middle, high))
        if k <= count <= k + k // 32:
            break
    return np.float64(high)


@inlined
def is_after(key: Any, other: Any, rival_key: Any, rival_other: Any) -> Any:
    return (key > rival_key) | ((key == rival_key) & (other > rival_other))


@inlined
def insert(keys: np.ndarray, others: np.ndarray, size: int, key: Any, other: Any) -> int:
    """Add a pair to the first `size`, which are in order. Returns how many moved."""
    at, one = np.uint64(size), np.uint64(1)
    while at and is_after(keys[at - one], others[at - one], key, other):
        keys[at], others[at], at = keys[at - one], others[at - one], at - one
    keys[at], others[at] = key, other
    return size - int(np.int64(at))


@inlined
def _sift_down(
    keys: np.ndarray, others: np.ndarray, slot: int, size: int, key: Any, other: Any
) -> None:
    while 2 * slot + 1 < size:
        child = 2 * slot + 1
        if child + 1 < size:
            child += is_after(keys[child + 1], others[child + 1], keys[child], others[child])
        if not is_after(keys[child], others[child], key, other):
            break
        keys[slot], others[slot] = keys[child], others[child]
        slot = child
    keys[slot], others[slot] = key, other


@subroutine
def heap_sort(keys: np.ndarray, others: np.ndarray) -> None:
    for slot in range(len(keys) // 2 - 1, -1, -1):
        _sift_down(keys, others, slot, len(keys), keys[slot], others[slot])
    for last in range(len(keys) - 1, 0, -1):
        key, other = keys[last], others[last]
        keys[last], others[last] = keys[0], others[0]
        _sift_down(keys, others, np.int64(0), last, key, other)


@subroutine
def try_to_sort(pairs: Any, spare: Any, tallies: np.ndarray) -> bool:
    """Deal (keys, others) into as many even buckets, then mend the order. False if they crowd.

    `spare` is like `pairs`. It and the two rows of `tallies` are scratch, and at least as long.
    """
    (keys, others), (dealt, dealt_others) = pairs, spare
    size, shifts, starts, ranks = len(keys), 0, tallies[0], tallies[1]
    if size < _FEWEST_DEALT:
        for slot in range(1, size):
            insert(keys, others, slot, keys[slot], others[slot])
        return True
    low = high = keys[0]
    for slot in range(size):
        low, high, starts[slot] = smaller(keys[slot], low), larger(keys[slot], high), 0
    scale, total = (size - 1) / (high - low) if high > low else 1.0, 0
    if not (0 < scale < np.inf and abs(low) < np.inf):
        return False
    for slot in range(size):
        own = np.uint64(np.int64((keys[slot] - low) * scale))
        ranks[slot] = starts[own]
        starts[own] += 1
    for bucket in range(size):
        starts[bucket], total = total, total + starts[bucket]
    for slot in range(size):
        place = np.uint64(starts[np.uint64(np.int64((keys[slot] - low) * scale))] + ranks[slot])
        dealt[place], dealt_others[place] = keys[slot], others[slot]
    for slot in range(size):
        keys[slot], others[slot] = dealt[slot], dealt_others[slot]
        if shifts <= _MOST_SHIFTS * size:
            shifts += insert(keys, others, slot, dealt[slot], dealt_others[slot])
    return shifts <= _MOST_SHIFTS * size
