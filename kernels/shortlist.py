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
from llvmlite import ir
from numba import types

from fastclf.kernels.codes import SLACK, SQUARES, STEP, Coded, code_product
from fastclf.kernels.distances import Metric, distance, reach
from fastclf.kernels.jit import kernel
from fastclf.kernels.tiles import STRIP_ROWS, Panels, Source, sum_strip
from fastclf.kernels.topk import Best, Groups, farthest_wanted, is_hidden, offer, replace_largest
from fastclf.kernels.vectors import F32, I32, I64, Emitter, Value, emitted, larger, lowest_bit, smaller

SIEVE_LANES = 32
OVERHEAD = 256  # what an exact measurement costs besides reading the row, in bytes read
ABANDONED = -np.inf  # the limit of a query that has spent its budget
_LARGEST_BOUND = 1e18  # its square fits float32; a limit above it lets every row through
_ROUND_DOWN = 1 - 2.0**-22  # a bound times this is still a bound as a float32
_OFFSET, _FACTOR, _REACH = range(3)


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


class Scratch(NamedTuple):
    strip: np.ndarray
    sums: np.ndarray  # (STRIP_ROWS, queries rounded up to panels and SIEVE_LANES) float32
    lanes: np.ndarray  # ([_OFFSET, _FACTOR, _REACH], as many queries) float32


class Seeds(NamedTuple):
    """Rows are dealt in turn into piles, and each query keeps its most promising row of each."""

    keys: np.ndarray  # (pile, as many queries as `Scratch.sums`) float32; starts as inf
    rows: np.ndarray  # int32


@emitted(types.int64)
def _passing(
    emit: Emitter,
    kinds: Any,
    sums: Value,
    lanes: Value,
    first: Value,
    factor: Value,
    squares: Value,
    slack: Value,
) -> Value:
    """A bit for each of SIEVE_LANES queries from `first`, clear if the row is out of reach."""
    build, vector = emit.ir, ir.VectorType(F32, SIEVE_LANES)
    offsets, factors, reaches = (
        emit.load(emit.address(kinds[1], lanes, I64(field)), first, vector)
        for field in (_OFFSET, _FACTOR, _REACH)
    )
    scaled = build.fmul(emit.load(emit.address(kinds[0], sums), first, vector), factors)
    key = emit.math("fmuladd", scaled, emit.splat(factor, SIEVE_LANES), offsets)
    reaches = build.fadd(reaches, emit.splat(slack, SIEVE_LANES))
    allowed = emit.math("fmuladd", reaches, reaches, emit.splat(build.fneg(squares), SIEVE_LANES))
    passing = build.fcmp_unordered("<=", key, allowed)
    return build.zext(build.bitcast(passing, ir.IntType(SIEVE_LANES)), I64)


@emitted(types.void)
def _keep_lower(
    emit: Emitter,
    kinds: Any,
    sums: Value,
    lanes: Value,
    factor: Value,
    squares: Value,
    row: Value,
    keys: Value,
    rows: Value,
) -> None:
    """Put the row on top of the pile of each query for which it is more promising."""
    build, vector = emit.ir, ir.VectorType(F32, SIEVE_LANES)
    keys_at, rows_at = emit.address(kinds[5], keys), emit.address(kinds[6], rows)
    factor, squares = emit.splat(factor, SIEVE_LANES), emit.splat(squares, SIEVE_LANES)
    row = emit.splat(build.trunc(row, I32), SIEVE_LANES)

    def step(first: Value, _: list[Value]) -> list[Value]:
        factors = emit.load(emit.address(kinds[1], lanes, I64(_FACTOR)), first, vector)
        scaled = build.fmul(emit.load(emit.address(kinds[0], sums), first, vector), factors)
        key, old = emit.math("fmuladd", scaled, factor, squares), emit.load(keys_at, first, vector)
        lower = build.fcmp_ordered("<", key, old)
        emit.store(keys_at, first, build.select(lower, key, old))
        emit.store(rows_at, first, build.select(lower, row, emit.load(rows_at, first, row.type)))
        return []

    emit.fold(I64(0), emit.length(kinds[5], keys), SIEVE_LANES, [], step)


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
    lanes, limits, counts = scratch.lanes, lists.limits, lists.counts
    shrink, grow = 1 - sieve.rounding, 1 + sieve.rounding
    full = lists.rows.shape[1] - STRIP_ROWS
    coded, pile = len(sieve.row_facts) > 0, 0
    for query in range(lanes.shape[1]):
        offset, factor, far = np.inf, 0.0, 0.0
        if query < len(limits) and limits[query] != ABANDONED:
            facts = sieve.query_facts[query]
            offset, factor = facts[SQUARES] * shrink, facts[STEP]
            far = (limits[query] + facts[SLACK]) * grow
            far = np.inf if far > _LARGEST_BOUND else far if sieve.squared else math.sqrt(far)
        lanes[_OFFSET, query], lanes[_FACTOR, query], lanes[_REACH, query] = offset, factor, far
    for done in range(len(strips)):
        first = strips[done]
        count = smaller(STRIP_ROWS, len(source.rows) - first)
        sum_strip(panels, source, first, count, scratch.strip, scratch.sums)
        longest = 0
        for row in range(first, first + count):
            factor, squares, slack = 1.0, 0.0, 0.0
            if coded:
                facts = sieve.row_facts[row]
                factor, squares, slack = -2 * facts[STEP], facts[SQUARES] * shrink, facts[SLACK]
            sums = scratch.sums[row - first]
            singles = np.float32(factor), np.float32(squares), np.float32(slack * grow)
            if len(seeds.keys):
                pile = pile + 1 if pile + 1 < len(seeds.keys) else 0
                _keep_lower(sums, lanes, singles[0], singles[1], row, seeds.keys[pile], seeds.rows[pile])
                continue
            for lane in range(0, len(limits), SIEVE_LANES):
                mask = _passing(sums, lanes, lane, singles[0], singles[1], singles[2])
                while mask:
                    query = lane + lowest_bit(mask)
                    mask &= mask - 1
                    if query >= len(limits) or is_hidden(groups, query, row):
                        continue
                    key = factor * sums[query] * lanes[_FACTOR, query]
                    key += lanes[_OFFSET, query] + squares
                    bound = math.sqrt(key) if sieve.squared else key
                    # NaN, from a key below 0 or from infinities, proves nothing.
                    bound = smaller(bound, _LARGEST_BOUND) * shrink if bound > 0 else 0.0
                    bound -= slack + sieve.query_facts[query, SLACK]
                    if bound <= limits[query] != ABANDONED:
                        entry = np.uint64(counts[query])
                        lists.bounds[query, entry] = bound * _ROUND_DOWN
                        lists.rows[query, entry] = row
                        counts[query] += 1
                        longest = larger(longest, counts[query])
        if longest >= full or stop[0]:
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
    # (query + 1, k) heaps: each query's least upper bounds, then scratch. k is 0 with radii.
    heaps: np.ndarray
    picks: np.ndarray  # (entry + 1,) scratch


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
    metric, scale, (codes, facts) = judges.metric, judges.scale, judges.coded_rows
    picks, lowest, width = ledger.picks, ledger.heaps[-1], judges.rows.shape[1]
    first_stage = 0 if len(codes) else 2
    for query in range(len(lists.counts)):
        bounds, rows, uppers = lists.bounds[query], lists.rows[query], ledger.heaps[query]
        count, limit, budget = lists.counts[query], lists.limits[query], ledger.budgets[query]
        for stage in range(first_stage, smaller(first_stage + passes, 4)):
            if count <= longer_than:
                break
            exactly, cutoff, picked = stage >= 2, limit, 0
            if stage & 1 == 0 and 0 < len(lowest) < count:
                for slot in range(len(lowest)):
                    lowest[slot] = np.inf
                for entry in range(count):
                    if (bounds[entry] < lowest[0]) & (exactly | (rows[entry] >= 0)):
                        replace_largest(lowest, np.float64(bounds[entry]))
                cutoff = lowest[0]
            for entry in range(count):
                picks[np.uint64(picked)] = entry
                picked += (bounds[entry] <= cutoff) & (exactly | (rows[entry] >= 0))
            for pick in range(picked):
                entry = picks[pick]
                if bounds[entry] > limit:
                    continue
                budget -= width * judges.rows.itemsize + OVERHEAD if exactly else width
                if budget < 0 or stop[0]:
                    limit, count = ABANDONED, 0
                    break
                row = larger(np.int64(rows[entry]), ~np.int64(rows[entry]))
                farthest = np.inf
                if exactly:
                    found = distance(metric, judges.queries[query], judges.rows[row])
                    offer(best, query, found, row)
                    bounds[entry], farthest = np.nan, farthest_wanted(best, query)
                else:
                    coming = np.int64(rows[picks[np.uint64(smaller(pick + 1, picked - 1))]])
                    product = code_product(
                        judges.coded_queries.codes[query], codes[row], codes[coming]
                    )
                    a, b = judges.coded_queries.facts[query], facts[row]
                    squares, slack = a[SQUARES] + b[SQUARES], a[SLACK] + b[SLACK]
                    key, error = squares - 2 * a[STEP] * b[STEP] * product, squares * 2.0**-48
                    bounds[entry] = (math.sqrt(larger(key - error, 0.0)) - slack) * _ROUND_DOWN
                    rows[entry] = ~row
                    upper = (math.sqrt(key + error) + slack) / scale
                    if metric.per_square:
                        upper *= upper * metric.per_square
                    if len(uppers) and upper < uppers[0]:
                        replace_largest(uppers, upper + metric.floor)
                        farthest = uppers[0]
                limit = smaller(reach(metric, farthest) * scale, limit)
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
