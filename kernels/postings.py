"""Sparse rows against sparse rows, through an inverted index.

A sum over the gaps of two rows is the sum of their sizes less their overlap, and only features
that both have add to the overlap. That subtraction can cancel, so it only filters: what passes
is measured by `distance`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastclf.kernels.distances import LANES, Metric, distance, from_sum, plus_gap, sum_within
from fastclf.kernels.jit import inlined, kernel, subroutine
from fastclf.kernels.ordering import about_the_kth
from fastclf.kernels.topk import Best, Groups, is_hidden, offer, tighten
from fastclf.kernels.vectors import larger, smaller

_FEWEST_CROWDED, _ALL_ROWS_GAIN = 64, 8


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
    """Replace each NaN in out[i, row] by the distance of query first + i and the row."""
    for i in range(len(out)):
        for row in range(out.shape[1]):
            if math.isnan(out[i, row]) and not stop[0]:
                out[i, row] = _measure(pairs, first + i, row)


class Columns(NamedTuple):
    """What measuring a query against all rows at once takes."""

    postings: Lines  # with a line for each feature
    norm: float
    sums: np.ndarray  # (LANES + 1, row) scratch; no rows where this way is closed
    query: np.ndarray  # (feature,) zeros


@inlined
def _add_feature(columns: Columns, feature: int, sums: np.ndarray) -> None:
    (starts, indices, values), own, norm = columns.postings, columns.query[feature], columns.norm
    span, theirs = slice(starts[feature], starts[feature + 1]), columns.sums[LANES]
    rows, stored = indices[span], values[span]
    if own == 0:
        for j in range(len(rows)):
            sums[np.uint32(rows[j])] = plus_gap(norm, sums[np.uint32(rows[j])], abs(stored[j]))
        return
    for j in range(len(rows)):
        theirs[np.uint32(rows[j])] = stored[j]
    for row in range(len(sums)):
        sums[row], theirs[row] = plus_gap(norm, sums[row], abs(own - theirs[row])), 0.0


@subroutine
def _sum_all_gaps(columns: Columns, queries: Lines, query: int) -> None:
    """Fill columns.sums[0], in the order of `distance`."""
    sums, whole = columns.sums, len(columns.query) & -LANES
    for at in range(queries.starts[query], queries.starts[query + 1]):
        columns.query[queries.indices[at]] = queries.values[at]
    for lane in range(LANES, -1, -1):
        for row in range(sums.shape[1]):
            sums[lane, row] = 0.0
        for feature in range(lane, whole * (lane < LANES), LANES):
            _add_feature(columns, feature, sums[lane])
    half = LANES // 2
    while half:
        for lane in range(half):
            low, high = sums[lane], sums[lane + half]
            for row in range(len(low)):
                low[row] = plus_gap(larger(columns.norm - 1, 1.0), low[row], high[row])
        half //= 2
    for feature in range(whole, len(columns.query)):
        _add_feature(columns, feature, sums[0])
    for at in range(queries.starts[query], queries.starts[query + 1]):
        columns.query[queries.indices[at]] = 0.0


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
    columns: Columns,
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
        has_all = False
        for is_late in (False, True):
            tighten(best, query)
            measured = 0
            highest = np.inf if is_late else cutoff
            highest = smaller(
                sum_within(pairs.metric, sizes.squared, best.farthest[query]), highest
            )
            for row in range(len(shared)):
                bound = own + sizes.of_row[row] - 2 * shared[row]
                if bound > highest or (bound > cutoff) != is_late or is_hidden(groups, query, row):
                    continue
                if stop[0]:
                    return
                apart = sizes.unit_rows and shared[row] == 0 > math.copysign(1.0, shared[row])
                measured += 1
                # At this rate, would the rest cost more one by one than all do at once?
                is_crowded = measured * (len(shared) - row) * _ALL_ROWS_GAIN > len(shared) * row
                if not has_all and measured > _FEWEST_CROWDED and is_crowded and columns.sums.size:
                    _sum_all_gaps(columns, pairs.queries, query)
                    has_all = True
                found = from_sum(pairs.metric, columns.sums[0, row]) if has_all else np.nan
                if math.isnan(found):
                    found = 1.0 if apart else _measure(pairs, query, row)
                offer(best, query, found, row)
                limit = sum_within(pairs.metric, sizes.squared, best.farthest[query])
                highest = smaller(highest, limit)
