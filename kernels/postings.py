"""Sparse rows against sparse rows, through an inverted index.

A sum over the gaps of two rows is the sum of their sizes less their overlap, and only features
that both have add to the overlap. That subtraction can cancel, so it only filters: what passes
is measured by `distance`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastclf.kernels.distances import (
    LANES,
    Metric,
    add_lanes,
    distance,
    from_sum,
    plus_gap,
    sum_within,
)
from fastclf.kernels.jit import inlined, kernel, subroutine
from fastclf.kernels.lines import prefetch_row
from fastclf.kernels.ordering import about_the_kth
from fastclf.kernels.topk import Best, Groups, is_hidden, offer, tighten
from fastclf.kernels.vectors import kept_if, larger, lowest_bit, smaller

_AT_ONCE = 64  # rows, with a bit for each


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
    dense: np.ndarray  # ([query, row, unused], LANES times the longest pair's entries) zeros
    slots: np.ndarray  # (LANES,) scratch
    norm: float  # 0 unless the distance follows from a sum in this norm
    sums: np.ndarray  # (LANES, 1) scratch


@inlined
def _add_gap(pairs: Pairs, lane: int, gap: float) -> None:
    sums = pairs.sums[np.uint32(lane)]
    sums[0] = plus_gap(pairs.norm, sums[0], abs(gap))


@inlined
def _add_gaps(pairs: Pairs, own: tuple[Any, Any], other: tuple[Any, Any], mask: int) -> None:
    """Merge spans of a query's and a row's entries, adding each gap to lane (feature & mask)."""
    (_, features, values), (_, row_features, row_values) = pairs.queries, pairs.rows
    (i, i_stop), (j, j_stop) = own, other
    while i < i_stop and j < j_stop:  # without a branch on which comes first, which is a toss-up
        a, b = features[i], row_features[j]
        gap = kept_if(values[i], a <= b) - kept_if(row_values[j], b <= a)
        _add_gap(pairs, smaller(a, b) & mask, gap)
        i, j = i + np.uint64(a <= b), j + np.uint64(b <= a)
    for at in range(i, i_stop):
        _add_gap(pairs, features[at] & mask, values[at])
    for at in range(j, j_stop):
        _add_gap(pairs, row_features[at] & mask, row_values[at])


@inlined
def _split(lines: Lines, line: int, whole: int) -> tuple[Any, Any, Any]:
    """Where a line starts, where its features from `whole` on do, and where it stops."""
    start, stop = lines.starts[line], lines.starts[line + 1]
    middle = stop
    while middle > start and lines.indices[middle - 1] >= whole:
        middle -= 1
    return np.uint64(start), np.uint64(middle), np.uint64(stop)


@subroutine
def _measure(pairs: Pairs, query: int, row: int) -> float:
    if not pairs.norm:
        return _measure_densely(pairs, query, row)
    whole = pairs.width & -LANES
    own, other = _split(pairs.queries, query, whole), _split(pairs.rows, row, whole)
    for lane in range(LANES):
        pairs.sums[lane, 0] = 0.0
    _add_gaps(pairs, own[:2], other[:2], LANES - 1)
    add_lanes(pairs.norm, pairs.sums, 1)
    _add_gaps(pairs, own[1:], other[1:], 0)
    found: float = from_sum(pairs.metric, pairs.sums[0, 0])
    return _measure_densely(pairs, query, row) if math.isnan(found) else found


@inlined
def _next_slot(slots: np.ndarray, feature: int, whole: int, length: int) -> tuple[Any, int]:
    """Where a feature goes, and the length in use after that."""
    if feature >= whole:
        return np.uint64(length), length + 1
    slot = slots[feature & (LANES - 1)]
    slots[feature & (LANES - 1)] = slot + LANES
    return np.uint64(slot), larger(length, (slot & -LANES) + LANES)


@subroutine
def _measure_densely(pairs: Pairs, query: int, row: int) -> float:
    """Close the gaps between entries, keeping each in its lane, so the sum is the dense one."""
    queries, rows, slots = pairs.queries, pairs.rows, pairs.slots
    a, b, whole = pairs.dense[0], pairs.dense[1], pairs.width & -LANES
    i, i_stop = queries.starts[query], queries.starts[query + 1]
    j, j_stop = rows.starts[row], rows.starts[row + 1]
    for lane in range(LANES):
        slots[lane] = lane
    length = 0
    while i < i_stop and j < j_stop:
        own, other = np.int64(queries.indices[np.uint64(i)]), np.int64(rows.indices[np.uint64(j)])
        slot, length = _next_slot(slots, smaller(own, other), whole, length)
        a[slot], b[slot] = queries.values[np.uint64(i)], rows.values[np.uint64(j)]
        pairs.dense[np.uint64((own <= other) + (own == other)), slot] = 0.0  # the later one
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
    """Replace each NaN in out[query, j] by the distance of the query and row first + j."""
    for query in range(len(out)):
        for j in range(out.shape[1]):
            if math.isnan(out[query, j]) and not stop[0]:
                out[query, j] = _measure(pairs, query, first + j)


class Sizes(NamedTuple):
    """The rows' sums of squares or magnitudes, less room for rounding. NaN passes the filter."""

    of_query: np.ndarray
    of_row: np.ndarray
    squared: bool
    unit_rows: bool  # the cosine, which is exactly 1 without an overlap
    bounds: np.ndarray  # (row,) scratch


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
    bounds, piles = sizes.bounds, smaller(len(sizes.bounds), 256 + 8 * best.k)
    for query in range(first, first + len(overlaps)):
        shared, own, cutoff = overlaps[query - first], sizes.of_query[query], np.inf
        if best.k:  # The least of each pile are fewer to choose from, and nearly as low.
            for pile in range(piles):
                bounds[pile] = np.inf
            for start in range(0, len(shared), piles):
                of_row, part = sizes.of_row[start:], shared[start : start + piles]
                for i in range(len(part)):
                    bounds[i] = smaller(own + of_row[i] - 2 * part[i], bounds[i])
            cutoff = about_the_kth(bounds[:piles], best.k + len(groups.of_row[:1]))
        for is_late in (False, True):
            if is_late and not best.k:
                break
            tighten(best, query)
            highest = np.inf if is_late else cutoff
            highest = smaller(
                sum_within(pairs.metric, sizes.squared, best.farthest[query]), highest
            )
            for start in range(0, len(shared), _AT_ONCE):
                of_row, part, passing = sizes.of_row[start:], shared[start : start + _AT_ONCE], 0
                for i in range(len(part)):
                    bound = own + of_row[i] - 2 * part[i]
                    passing |= int((not bound > highest) & ((bound > cutoff) == is_late)) << i
                while passing and not stop[0]:
                    row, passing = start + lowest_bit(passing), passing & (passing - 1)
                    prefetch_row(pairs.rows, start + lowest_bit(passing) if passing else row)
                    if is_hidden(groups, query, row):
                        continue
                    apart = sizes.unit_rows and shared[row] == 0 > math.copysign(1.0, shared[row])
                    offer(best, query, 1.0 if apart else _measure(pairs, query, row), row)
                    limit = sum_within(pairs.metric, sizes.squared, best.farthest[query])
                    highest = smaller(highest, limit)
