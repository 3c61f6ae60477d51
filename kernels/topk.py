"""Keeping each query's nearest rows. Order is by distance, then by row."""

from typing import NamedTuple

import numpy as np

from fastclf.kernels.jit import inlined, kernel, subroutine
from fastclf.kernels.ordering import about_the_kth, heap_sort, insert, is_after, try_to_sort
from fastclf.kernels.vectors import smaller

NO_ROW = np.iinfo(np.int64).max
TRAY = 32
ABSENT = -1  # the group of a row that is nobody's neighbour


class Best(NamedTuple):
    """The answers so far. A row is wanted if it comes before its query's (farthest, last row).

    With room for just k, rows are kept in order. With more, they are appended, and thinned out
    when they fill it. In a radius search, all are counted, but they are whole only if they do not.
    """

    distances: np.ndarray  # (query, room)
    rows: np.ndarray  # (query, room)
    counts: np.ndarray  # (query,)
    farthest: np.ndarray  # (query,) starts as the radius, or inf
    last_rows: np.ndarray  # (query,) starts as NO_ROW
    k: int  # 0 in a radius search
    tray: tuple[np.ndarray, np.ndarray]  # TRAY distances and rows, on their way in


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


@subroutine
def tighten(best: Best, query: int) -> None:
    """Drop most of the appended rows that cannot be among the k nearest, and want fewer."""
    count, k, room = best.counts[query], best.k, best.rows.shape[1]
    if not 0 < k <= count or k == room:
        return
    distances, rows = best.distances[query], best.rows[query]
    farthest, last_row, kept = about_the_kth(distances[:count], k), NO_ROW, 0
    for slot in range(count):
        distances[np.uint64(kept)], rows[np.uint64(kept)] = distances[slot], rows[slot]
        kept += distances[slot] <= farthest
    if 2 * kept > k + room - TRAY:  # ties, which only the rows' order settles
        heap_sort(distances[:kept], rows[:kept])
        farthest, last_row, kept = distances[k - 1], rows[k - 1], k
    best.counts[query] = kept
    if is_after(best.farthest[query], best.last_rows[query], farthest, last_row):
        best.farthest[query], best.last_rows[query] = farthest, last_row


@inlined
def _count_below(values: np.ndarray, size: int, limit: float) -> int:
    count = 0
    for i in range(size):
        count += values[i] < limit
    return count


@inlined
def offer_tray(best: Best, query: int, size: int) -> None:
    """Record those of the tray's first rows that are wanted."""
    own, k, (offered, offered_rows) = np.uint64(query), best.k, best.tray
    distances, rows, count = best.distances[own], best.rows[own], best.counts[own]
    farthest, last_row, room = best.farthest[own], best.last_rows[own], len(rows)
    if k == room:
        for i in range(size):
            if is_after(farthest, last_row, offered[i], offered_rows[i]):
                insert(distances, rows, smaller(count, k - 1), offered[i], offered_rows[i])
                count = smaller(count + 1, k)
                if count == k:
                    farthest, last_row = distances[-1], rows[-1]
        best.farthest[own], best.last_rows[own] = farthest, last_row
    elif count + size <= room and _count_below(offered, size, farthest) == size:
        kept, kept_rows = distances[count:], rows[count:]
        for i in range(size):
            kept[i], kept_rows[i] = offered[i], offered_rows[i]
        count += size
    else:
        for i in range(size):
            slot, distance, row = np.uint64(smaller(count, room - 1)), offered[i], offered_rows[i]
            distances[slot], rows[slot] = distance, row
            count += is_after(farthest, last_row, distance, row)
    best.counts[own] = count
    if k < room < count + TRAY and k:
        tighten(best, query)


@inlined
def offer(best: Best, query: int, distance: float, row: int) -> None:
    best.tray[0][0], best.tray[1][0] = distance, row
    offer_tray(best, query, 1)


@inlined
def offer_run(best: Best, groups: Groups, query: int, first: int, size: int) -> None:
    """As `offer_tray`, for distances of the rows from `first` on, which may be hidden."""
    offered, offered_rows = best.tray
    for i in range(size):
        offered_rows[i] = first + i
    for i in range(size * (len(groups.of_row) > 0)):
        offered[i] = np.nan if is_hidden(groups, query, first + i) else offered[i]
    offer_tray(best, query, size)


@kernel
def sort_best(best: Best, by_distance: bool, spare: tuple[np.ndarray, ...]) -> None:
    """Put each query's rows nearest first, or in their own order.

    `spare` is distances, rows and tallies, as `try_to_sort` needs for a query's room.
    """
    for query in range(len(best.rows)):
        tighten(best, query)
        size = best.counts[query]
        distances, rows = best.distances[query][:size], best.rows[query][:size]
        if by_distance and try_to_sort((distances, rows), (spare[0], spare[1]), spare[2]):
            continue
        in_order = True
        for slot in range(1, size):
            in_order &= rows[slot - 1] < rows[slot]
        if not in_order and not try_to_sort((rows, distances), (spare[1], spare[0]), spare[2]):
            heap_sort(rows, distances)
        # Equal distances no longer crowd their bucket, because dealing keeps their order.
        if by_distance and not try_to_sort((distances, rows), (spare[0], spare[1]), spare[2]):
            heap_sort(distances, rows)


@kernel
def gather_found(best: Best, distances: np.ndarray, rows: np.ndarray) -> None:
    """Join the queries' lists. With a k, each is cut to it, or filled with (inf, NO_ROW)."""
    start = 0
    for query in range(len(best.rows)):
        size = best.k or best.counts[query]
        count = smaller(size, best.counts[query])
        found_distances, found_rows = best.distances[query], best.rows[query]
        own_distances, own_rows = distances[start:], rows[start:]
        for slot in range(count):
            own_distances[slot], own_rows[slot] = found_distances[slot], found_rows[slot]
        for slot in range(count, size):
            own_distances[slot], own_rows[slot] = np.inf, NO_ROW
        start += size


@kernel
def offer_table(table: np.ndarray, first_row: int, groups: Groups, best: Best) -> None:
    """Offer table[query, j] as the distance of row first_row + j."""
    for query in range(len(table)):
        for first in range(0, table.shape[1], TRAY):
            part, farthest, wanted = table[query][first : first + TRAY], best.farthest[query], 0
            for i in range(len(part)):
                best.tray[0][i] = part[i]
                wanted += part[i] <= farthest
            if wanted:
                offer_run(best, groups, query, first_row + first, len(part))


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
