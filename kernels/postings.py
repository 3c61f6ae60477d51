"""Sparse rows against sparse rows, through an inverted index.

A sum over the gaps of two rows is the sum of their sizes less their overlap, and only features
that both have add to the overlap. That subtraction can cancel, so it only filters: what passes
is measured by `distance`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastclf.kernels.distances import LANES, Metric, distance, reach
from fastclf.kernels.jit import inlined, kernel, subroutine
from fastclf.kernels.topk import Best, Groups, farthest_wanted, is_hidden, offer, replace_largest
from fastclf.kernels.vectors import larger, smaller


class Lines(NamedTuple):
    """The parts of a CSR or CSC matrix, with sorted indices."""

    starts: np.ndarray  # int64
    indices: np.ndarray  # int32
    values: np.ndarray  # float64


class Common(NamedTuple):
    """Features that many rows have, as dense columns: those are added in vectors."""

    column_of: np.ndarray  # (feature,) int32; -1 for the others
    columns: np.ndarray  # (column, row)


@inlined
def _shared_part(a: float, b: float) -> float:
    return smaller(larger(math.copysign(1.0, a) * b, 0.0), abs(a))


@kernel
def sum_overlaps(
    postings: Lines, common: Common, queries: Lines, first: int, gaps: bool, out: np.ndarray
) -> None:
    """out[i, row] = sum(a * b) over the features that query first + i shares with the row.

    With `gaps`, the term is (|a| + |b| - |a - b|) / 2. Where nothing is shared, it stays -0.0.
    """
    for i in range(len(out)):
        sums = out[i]
        for row in range(len(sums)):
            sums[row] = -0.0
        for entry in range(queries.starts[first + i], queries.starts[first + i + 1]):
            a, feature = queries.values[entry], queries.indices[entry]
            start, stop = postings.starts[feature], postings.starts[feature + 1]
            rows, values = postings.indices[start:stop], postings.values[start:stop]
            if common.column_of[feature] >= 0:
                values = common.columns[common.column_of[feature]]
                for row in range(len(sums)):
                    term = _shared_part(a, values[row]) if gaps else a * values[row]
                    sums[row] += term if values[row] != 0 else -0.0
            elif gaps:
                for j in range(len(rows)):
                    sums[np.uint32(rows[j])] += _shared_part(a, values[j])
            else:
                for j in range(len(rows)):
                    sums[np.uint32(rows[j])] += a * values[j]


class Pairs(NamedTuple):
    """What measuring a sparse query against a sparse row takes."""

    metric: Metric
    queries: Lines
    rows: Lines
    width: int
    dense: np.ndarray  # (2, room for LANES times the longest pair's entries) zeros
    slots: np.ndarray  # (LANES,) scratch


@inlined
def _next_slot(slots: np.ndarray, feature: int, whole: int, length: int) -> tuple[Any, int]:
    """Where a feature goes, and the length in use after that."""
    if feature >= whole:
        return np.uint64(length), length + 1
    slot = slots[feature & (LANES - 1)]
    slots[feature & (LANES - 1)] = slot + LANES
    return np.uint64(slot), larger(length, (slot & -LANES) + LANES)


@subroutine
def _measure(pairs: Pairs, query: int, row: int) -> float:
    """Close the gaps between entries, keeping each in its lane, so the sum is the dense one."""
    queries, rows, slots = pairs.queries, pairs.rows, pairs.slots
    a, b, whole = pairs.dense[0], pairs.dense[1], pairs.width & -LANES
    i, i_stop = queries.starts[query], queries.starts[query + 1]
    j, j_stop = rows.starts[row], rows.starts[row + 1]
    for lane in range(LANES):
        slots[lane] = lane
    length = 0
    while i < i_stop and j < j_stop:  # without a branch on which comes first, which is a toss-up
        own, other = np.int64(queries.indices[np.uint64(i)]), np.int64(rows.indices[np.uint64(j)])
        slot, length = _next_slot(slots, smaller(own, other), whole, length)
        a[slot] = queries.values[np.uint64(i)] * (own <= other)
        b[slot] = rows.values[np.uint64(j)] * (other <= own)
        i, j = i + (own <= other), j + (other <= own)
    for at in range(i, i_stop):
        slot, length = _next_slot(slots, np.int64(queries.indices[at]), whole, length)
        a[slot] = queries.values[at]
    for at in range(j, j_stop):
        slot, length = _next_slot(slots, np.int64(rows.indices[at]), whole, length)
        b[slot] = rows.values[at]
    found = distance(pairs.metric, a[:length], b[:length])
    for slot in range(length):
        a[slot] = b[slot] = 0.0
    return found


@kernel
def fill_sparse_distances(pairs: Pairs, first: int, out: np.ndarray, stop: np.ndarray) -> None:
    """Replace each NaN in out[i, row] by the distance of query first + i and the row."""
    for i in range(len(out)):
        for row in range(out.shape[1]):
            if math.isnan(out[i, row]) and not stop[0]:
                out[i, row] = _measure(pairs, first + i, row)


class Sizes(NamedTuple):
    """The rows' sums of squares or magnitudes, less room for rounding. NaN passes the filter."""

    of_query: np.ndarray
    of_row: np.ndarray
    squared: bool
    unit_rows: bool  # the cosine, which is exactly 1 without an overlap
    lowest: np.ndarray  # (k,) scratch; empty with radii


@inlined
def _limit(metric: Metric, sizes: Sizes, best: Best, query: int) -> float:
    far = reach(metric, farthest_wanted(best, query))
    return far * far + 1e-300 if sizes.squared else far


@kernel
def offer_overlaps(
    pairs: Pairs,
    sizes: Sizes,
    first: int,
    overlaps: np.ndarray,
    groups: Groups,
    best: Best,
    stop: np.ndarray,
) -> None:
    """Measure the rows with the k lowest bounds, then all that are still within reach."""
    lowest = sizes.lowest
    for query in range(first, first + len(overlaps)):
        shared, own = overlaps[query - first], sizes.of_query[query]
        cutoff = np.inf
        if len(lowest):
            for slot in range(len(lowest)):
                lowest[slot] = np.inf
            for row in range(len(shared)):
                bound = own + sizes.of_row[row] - 2 * shared[row]
                if bound < cutoff and not is_hidden(groups, query, row):
                    replace_largest(lowest, bound)
                    cutoff = lowest[0]
        limit = _limit(pairs.metric, sizes, best, query)
        for is_late in (False, True):
            highest = limit if is_late else smaller(limit, cutoff)
            for row in range(len(shared)):
                bound = own + sizes.of_row[row] - 2 * shared[row]
                if bound > highest or (bound > cutoff) != is_late or is_hidden(groups, query, row):
                    continue
                if stop[0]:
                    return
                apart = sizes.unit_rows and shared[row] == 0 > math.copysign(1.0, shared[row])
                if offer(best, query, 1.0 if apart else _measure(pairs, query, row), row):
                    limit = _limit(pairs.metric, sizes, best, query)
                    highest = smaller(highest, limit)
