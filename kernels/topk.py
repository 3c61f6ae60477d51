"""Keeping each query's nearest rows. Order is by distance, then by row."""

from typing import NamedTuple

import numpy as np

from fastclf.kernels.jit import inlined, kernel, subroutine
from fastclf.kernels.vectors import larger, smaller

NO_ROW = np.iinfo(np.int64).max
ABSENT = -1  # the group of a row that is nobody's neighbour
_FEWEST_DEALT, _MOST_CROWDING = 24, 16


class Best(NamedTuple):
    """The answers so far.

    Without radii, each query has a max-heap of its k nearest, which starts as (inf, NO_ROW).
    With radii, rows within the query's radius are appended while there is room, and all counted.
    """

    distances: np.ndarray  # (query, k)
    rows: np.ndarray  # (query, k)
    counts: np.ndarray  # (query,) rows offered and wanted; starts as 0
    radii: np.ndarray  # (query,) or empty


class Groups(NamedTuple):
    """A query does not see the rows of its own group, such as itself or its fold."""

    of_query: np.ndarray
    of_row: np.ndarray  # empty if every query sees every row


@inlined
def is_hidden(groups: Groups, query: int, row: int) -> bool:
    if len(groups.of_row) == 0:
        return False
    group = groups.of_row[row]
    return group == ABSENT or group == groups.of_query[query]


@inlined
def farthest_wanted(best: Best, query: int) -> float:
    return best.radii[query] if len(best.radii) else best.distances[query, 0]


@inlined
def _is_after(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return (distance > other_distance) | ((distance == other_distance) & (row > other_row))


@inlined
def _sift_down(
    distances: np.ndarray, rows: np.ndarray, slot: int, size: int, distance: float, row: int
) -> None:
    while 2 * slot + 1 < size:
        child = 2 * slot + 1
        if child + 1 < size:
            child += _is_after(distances[child + 1], rows[child + 1], distances[child], rows[child])
        if not _is_after(distances[child], rows[child], distance, row):
            break
        distances[slot], rows[slot] = distances[child], rows[child]
        slot = child
    distances[slot], rows[slot] = distance, row


@inlined
def offer(best: Best, query: int, distance: float, row: int) -> bool:
    """Record a row if it is wanted, and say whether it was."""
    distances, rows = best.distances[query], best.rows[query]
    if len(best.radii):
        if distance > best.radii[query]:
            return False
        count = best.counts[query]
        if count < len(rows):
            distances[count], rows[count] = distance, row
        best.counts[query] = count + 1
    elif _is_after(distances[0], rows[0], distance, row):
        # A heap fills from its end, as in Floyd's method: few rows then sink far.
        best.counts[query] += 1
        slot = larger(len(rows) - best.counts[query], 0)
        _sift_down(distances, rows, slot, len(rows), distance, row)
    else:
        return False
    return True


@inlined
def replace_largest(heap: np.ndarray, value: float) -> None:
    """Put a value in place of the top of a max-heap."""
    slot = 0
    while 2 * slot + 1 < len(heap):
        child = 2 * slot + 1
        if child + 1 < len(heap):
            child += heap[child + 1] > heap[child]
        if heap[child] <= value:
            break
        heap[slot] = heap[child]
        slot = child
    heap[slot] = value


@subroutine
def _sort_by_buckets(distances: np.ndarray, rows: np.ndarray, spare: Best) -> bool:
    """Deal the rows into as many even buckets, then mend the order. False if they crowd."""
    size, low, high, ends = len(rows), np.inf, 0.0, spare.counts
    for slot in range(size):
        low, high, ends[slot] = smaller(distances[slot], low), larger(distances[slot], high), 0
    scale, crowding, total = (size - 1) / (high - low), 0, 0
    if not (0 < scale < np.inf and low >= 0):
        return False
    for slot in range(size):
        bucket = np.uint64((distances[slot] - low) * scale)
        crowding, ends[bucket] = crowding + ends[bucket], ends[bucket] + 1
    if crowding > _MOST_CROWDING * size:
        return False
    for at in range(size):
        ends[at], total = total, total + ends[at]
    dealt, dealt_rows = spare.distances[0], spare.rows[0]
    for slot in range(size):
        bucket = np.uint64((distances[slot] - low) * scale)
        place = np.uint64(ends[bucket])
        dealt[place], dealt_rows[place], ends[bucket] = distances[slot], rows[slot], place + 1
    for slot in range(size):
        distance, row, at = dealt[slot], dealt_rows[slot], slot
        while at and _is_after(distances[at - 1], rows[at - 1], distance, row):
            distances[at], rows[at], at = distances[at - 1], rows[at - 1], at - 1
        distances[at], rows[at] = distance, row
    return True


@kernel
def sort_best(best: Best, spare: Best) -> None:
    """Put each query's rows in order, nearest first. `spare` has a query's room in each array."""
    for query in range(len(best.rows)):
        distances, rows = best.distances[query], best.rows[query]
        size = len(rows)
        if len(best.radii):
            size = smaller(size, best.counts[query])
        if size >= _FEWEST_DEALT and _sort_by_buckets(distances[:size], rows[:size], spare):
            continue
        if len(best.radii):
            for slot in range(size // 2 - 1, -1, -1):
                _sift_down(distances, rows, slot, size, distances[slot], rows[slot])
        for last in range(size - 1, 0, -1):
            distance, row = distances[last], rows[last]
            distances[last], rows[last] = distances[0], rows[0]
            _sift_down(distances, rows, np.int64(0), last, distance, row)


@kernel
def gather_found(best: Best, distances: np.ndarray, rows: np.ndarray) -> bool:
    """Join the queries' lists of a radius search, and say whether each is in the rows' order."""
    start, in_order = 0, True
    for query in range(len(best.rows)):
        count = best.counts[query]
        found_distances, found_rows = best.distances[query], best.rows[query]
        own_distances, own_rows = distances[start:], rows[start:]
        for slot in range(count):
            own_distances[slot], own_rows[slot] = found_distances[slot], found_rows[slot]
        for slot in range(count - 1):
            in_order &= found_rows[slot] < found_rows[slot + 1]
        start += count
    return in_order


@kernel
def offer_table(table: np.ndarray, first_row: int, groups: Groups, best: Best) -> None:
    """Offer table[query, j] as the distance of row first_row + j."""
    for query in range(len(table)):
        distances, farthest = table[query], farthest_wanted(best, query)
        for j in range(len(distances)):
            if distances[j] <= farthest and not is_hidden(groups, query, first_row + j):
                offer(best, query, np.float64(distances[j]), first_row + j)
                farthest = farthest_wanted(best, query)


@kernel
def offer_graph(
    starts: np.ndarray, rows: np.ndarray, distances: np.ndarray, groups: Groups, best: Best
) -> None:
    """Offer the stored entries of a CSR matrix of distances."""
    for query in range(len(starts) - 1):
        for entry in range(starts[query], starts[query + 1]):
            row = np.int64(rows[entry])
            if not is_hidden(groups, query, row):
                offer(best, query, distances[entry], row)
