"""Filter, then refine.

`scan` runs a tile over the training rows and lists, for each query, the rows whose proven lower
bound is within the query's limit. `review` measures listed rows more closely, most promising
first, which lowers the limit and strikes most of the others unmeasured. A row leaves a list
only when it has been measured exactly or its lower bound exceeds the limit.

Bounds and limits are in the filter's norm, times the source's scale.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastclf.kernels.codes import (
    AT_ONCE,
    SLACK,
    SQUARES,
    STEP,
    WIDEST_SUM,
    Coded,
    code_product,
    code_products,
)
from fastclf.kernels.distances import Metric, distance, reach
from fastclf.kernels.jit import inlined, kernel, subroutine
from fastclf.kernels.lines import prefetch
from fastclf.kernels.ordering import about_the_kth
from fastclf.kernels.sieve import CHUNK, FACTOR, OFFSET, REACH, Seeds, Sums, deal, sift
from fastclf.kernels.tiles import STRIP_ROWS, Panels, Source, stage, sum_staged
from fastclf.kernels.topk import TRAY, Best, Groups, is_hidden, offer_tray, tighten
from fastclf.kernels.vectors import larger, lowest_bit, smaller

OVERHEAD = 256  # what an exact measurement costs besides reading the row, in bytes read
ABANDONED = -np.inf  # the limit of a query that has spent its budget
_LINES_AHEAD = 8  # cache lines of a row are prefetched; the hardware follows on from there
_TRAY_BYTES = 8192  # are read between two looks at the limit
_LARGEST_BOUND = 1e18  # its square fits float32; a limit above it lets every row through
_ROUND_DOWN = 1 - 2.0**-22  # a bound times this is still a bound as a float32


class Lists(NamedTuple):
    bounds: np.ndarray  # (query, entry) float32
    rows: np.ndarray  # (query, entry) int32; ~row once its codes have been compared
    counts: np.ndarray
    limits: np.ndarray


class Sieve(NamedTuple):
    """How a tile's sums become lower bounds.

    With row facts, sums are products of codes. Without, they are the distance itself, or its
    square, and only the queries have slack; their STEP is 1 and their SQUARES 0.
    """

    query_facts: np.ndarray
    row_facts: np.ndarray
    squared: bool
    rounding: float  # relative error of a sum, or of the squares that it is subtracted from
    compares_codes: bool = False  # the very ones that `review` would


class Scratch(NamedTuple):
    strip: np.ndarray
    sums: Sums
    hits: np.ndarray
    cards: np.ndarray


@kernel
def scan(
    panels: Panels,
    source: Source,
    sieve: Sieve,
    strips: np.ndarray,
    groups: Groups,
    lists: Lists,
    seeds: Seeds,
    scratch: Scratch,
    stop: np.ndarray,
) -> int:
    """Scan the strips that start at the given rows until a list is full; return how many.

    If `seeds` has piles, it is filled instead of the lists.
    """
    cells, lanes, of_row = scratch.sums
    limits, counts, hits = lists.limits, lists.counts, scratch.hits
    shrink, grow = 1 - sieve.rounding, 1 + sieve.rounding
    full, pile = lists.rows.shape[1] - STRIP_ROWS, 0
    for query in range(lanes.shape[1]):
        offset, factor, far = np.inf, 0.0, 0.0
        if query < len(limits) and limits[query] != ABANDONED:
            facts = sieve.query_facts[query]
            offset, factor = facts[SQUARES] * shrink, facts[STEP]
            far = (limits[query] + facts[SLACK]) * grow
            far = np.inf if far > _LARGEST_BOUND else far if sieve.squared else math.sqrt(far)
        lanes[OFFSET, query], lanes[FACTOR, query], lanes[REACH, query] = offset, factor, far
    for done in range(len(strips)):
        first = strips[done]
        count = smaller(STRIP_ROWS, len(source.rows) - first)
        stage(panels, source, first, count, scratch.strip)
        for i in range(count):
            offset, factor, far = 0.0, 1.0, 0.0
            if len(sieve.row_facts):
                facts = sieve.row_facts[first + i]
                offset, factor, far = facts[SQUARES] * shrink, -2 * facts[STEP], facts[SLACK] * grow
            of_row[i, OFFSET], of_row[i, FACTOR], of_row[i, REACH] = offset, factor, far
            pile = pile + 1 if pile + 1 < len(seeds.keys) else 0
            scratch.cards[i, 0], scratch.cards[i, 1] = pile, first + i
        longest = 0
        for origin in range(0, len(limits), CHUNK):
            sum_staged(panels, origin, scratch.strip, count, cells)
            if len(seeds.keys):
                deal(scratch.sums, origin, count, scratch.cards, seeds)
                continue
            for hit in hits[: sift(scratch.sums, origin, count, hits)]:
                mask, i = hit & 0xFFFFFFFF, hit >> 32 & 0xFF
                while mask:
                    query, row = (hit >> 40) + lowest_bit(mask), first + i
                    mask &= mask - 1
                    if query >= len(limits) or is_hidden(groups, query, row):
                        continue
                    key = np.float64(cells[i, query & (CHUNK - 1)]) * of_row[i, FACTOR]
                    key = key * lanes[FACTOR, query] + lanes[OFFSET, query] + of_row[i, OFFSET]
                    bound = math.sqrt(key) if sieve.squared else key
                    # NaN, from a key below 0 or from infinities, proves nothing.
                    bound = smaller(bound, _LARGEST_BOUND) * shrink if bound > 0 else 0.0
                    bound -= of_row[i, REACH] + sieve.query_facts[query, SLACK]
                    if bound <= limits[query] != ABANDONED:
                        entry = np.uint64(counts[query])
                        lists.bounds[query, entry] = bound * _ROUND_DOWN
                        lists.rows[query, entry] = ~row if sieve.compares_codes else row
                        counts[query] += 1
                        longest = larger(longest, counts[query])
        if longest >= full or stop[0]:
            return done + 1
    return len(strips)


@inlined
def _coded_distance(a: np.ndarray, b: np.ndarray, product: float) -> tuple[float, float, float]:
    """From two rows' facts: the squared distance of their codes, its error, and their slack."""
    squares = a[SQUARES] + b[SQUARES]
    return squares - 2 * a[STEP] * b[STEP] * product, squares * 2.0**-48, a[SLACK] + b[SLACK]


@kernel
def scan_singly(
    queries: Coded,
    rows: Coded,
    strips: np.ndarray,
    groups: Groups,
    lists: Lists,
    sums: np.ndarray,
    stop: np.ndarray,
) -> int:
    """As `scan`, a query at a time. The queries' codes are padded as `code_products` needs."""
    (n_rows, width), padded_width = rows.codes.shape, queries.codes.shape[1]
    readable = n_rows - padded_width // width  # the padding of later rows would pass the end
    for done in range(len(strips)):
        first, longest = strips[done], 0
        count = smaller(STRIP_ROWS, n_rows - first)
        quick = larger(smaller(count, readable - first), 0) & -AT_ONCE
        quick *= padded_width <= WIDEST_SUM
        for query in range(len(lists.limits)):
            codes, limit, listed = queries.codes[query], lists.limits[query], lists.counts[query]
            for i in range(0, quick, AT_ONCE):
                code_products(codes, rows.codes, first + i, sums[i:])
            for i in range(quick, count):
                sums[i] = code_product(rows.codes[first + i], codes, codes)
            own, facts = queries.facts[query], rows.facts[first:]
            for i in range(count):
                key, error, slack = _coded_distance(own, facts[i], sums[i])
                far = limit + slack
                if key - 2 * error <= far * far and not is_hidden(groups, query, first + i):
                    bound = math.sqrt(larger(key - error, 0.0)) - slack
                    lists.bounds[query, listed] = bound * _ROUND_DOWN
                    lists.rows[query, listed] = ~(first + i)
                    listed += 1
            lists.counts[query], longest = listed, larger(longest, listed)
        if longest >= lists.rows.shape[1] - STRIP_ROWS or stop[0]:
            return done + 1
    return len(strips)


class Judges(NamedTuple):
    """What `review` measures with: full-width codes if there are any, then the rows themselves."""

    metric: Metric
    scale: float
    queries: np.ndarray
    rows: np.ndarray
    coded_queries: Coded
    coded_rows: Coded  # may be empty


class Ledger(NamedTuple):
    budgets: np.ndarray  # (query,) bytes of rows left to read before the query is abandoned
    uppers: Best  # the least upper bounds from codes
    picks: np.ndarray  # (entry + 1,) scratch
    query: np.ndarray  # (feature,) scratch: float64, unless both sides are bytes


@inlined
def _row_of(entry: int) -> int:
    return larger(np.int64(entry), ~np.int64(entry))


@subroutine
def _measure_tray(
    metric: Metric, query: np.ndarray, rows: np.ndarray, tray: Any, size: int
) -> None:
    """A loop of its own, so that one row's sums overlap the last one's root."""
    for i in range(size):
        tray[0][i] = distance(metric, query, rows[np.uint64(tray[1][i])])


@inlined
def _compare_codes(judges: Judges, query: int, row: int, coming: int) -> tuple[float, float]:
    """A lower bound in the filter's terms, and an upper bound on the distance itself."""
    metric, own, (codes, facts) = judges.metric, judges.coded_queries, judges.coded_rows
    product = code_product(own.codes[query], codes[row], codes[coming])
    key, error, slack = _coded_distance(own.facts[query], facts[row], product)
    upper = (math.sqrt(key + error) + slack) / judges.scale
    upper *= upper * metric.per_square if metric.per_square else 1.0
    return (math.sqrt(larger(key - error, 0.0)) - slack) * _ROUND_DOWN, upper + metric.floor


@kernel
def review(
    judges: Judges,
    ledger: Ledger,
    lists: Lists,
    best: Best,
    longer_than: int,
    passes: int,
    stop: np.ndarray,
) -> None:
    """Measure entries until no list is longer than given.

    There are up to four passes: by codes, then exactly, each first on the k lowest bounds and
    then on all that is left. Codes bound a distance from both sides, so they lower limits too.
    """
    metric, scale, picks = judges.metric, judges.scale, ledger.picks
    width, itemsize = judges.rows.shape[1], judges.rows.itemsize
    per_line, lines_ahead = 64 // itemsize, smaller(width * itemsize // 64 + 1, _LINES_AHEAD)
    lines_ahead *= best.k > 0  # a radius search lists rows in their order
    first_turn = 0 if len(judges.coded_rows.codes) else 2
    for query in range(len(lists.counts)):
        bounds, rows, given = lists.bounds[query], lists.rows[query], judges.queries[query]
        count, limit, budget = lists.counts[query], lists.limits[query], ledger.budgets[query]
        for j in range(width * (count > longer_than and first_turn + passes > 2)):
            ledger.query[j] = given[j]
        for turn in range(first_turn, smaller(first_turn + passes, 4)):
            if count <= longer_than:
                break
            exactly, cutoff, picked, size = turn >= 2, limit, 0, 0
            kept_in = best if exactly else ledger.uppers
            cost = width * itemsize + OVERHEAD if exactly else width
            if turn & 1 == 0 and 0 < best.k < count:
                cutoff = about_the_kth(bounds[:count], best.k)
            for entry in range(count):
                picks[np.uint64(picked)] = entry
                picked += (bounds[entry] <= cutoff) & (exactly | (rows[entry] >= 0))
            for pick in range(picked):
                entry = picks[pick]
                if bounds[entry] <= limit:
                    row = _row_of(rows[entry])
                    if exactly:
                        for line in range(lines_ahead):
                            prefetch(judges.rows, row * width + line * per_line)
                        bounds[entry] = np.nan
                    else:
                        coming = _row_of(rows[picks[np.uint64(smaller(pick + 1, picked - 1))]])
                        bounds[entry], upper = _compare_codes(judges, query, row, coming)
                        rows[entry], kept_in.tray[0][np.uint64(size)] = ~row, upper
                    kept_in.tray[1][np.uint64(size)], size = row, size + 1
                if size == TRAY or size * cost > _TRAY_BYTES or pick == picked - 1:
                    budget -= size * cost
                    if budget < 0 or stop[0]:
                        limit, count = ABANDONED, 0
                        break
                    if exactly:
                        _measure_tray(metric, ledger.query, judges.rows, best.tray, size)
                    offer_tray(kept_in, query, size * (exactly or best.k > 0))
                    limit, size = smaller(reach(metric, kept_in.farthest[query]) * scale, limit), 0
            if not picked and turn < 2:
                continue
            tighten(kept_in, query)
            limit = smaller(reach(metric, kept_in.farthest[query]) * scale, limit)
            kept = 0
            for entry in range(count):
                bounds[np.uint64(kept)], rows[np.uint64(kept)] = bounds[entry], rows[entry]
                kept += bounds[entry] <= limit
            count = kept
        lists.counts[query], lists.limits[query], ledger.budgets[query] = count, limit, budget


@kernel
def set_limits(metric: Metric, scale: float, radii: np.ndarray, limits: np.ndarray) -> None:
    for query in range(len(radii)):
        limits[query] = reach(metric, radii[query]) * scale
