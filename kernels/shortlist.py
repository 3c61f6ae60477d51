"""Filter, then refine.

`scan` runs a tile over the training rows and lists, for each query, the rows whose proven lower
bound is within the query's limit. `review` measures listed rows more closely, most promising
first, which lowers the limit and strikes most of the others unmeasured. A row leaves a list
only when it has been measured exactly or its lower bound exceeds the limit.

Bounds and limits are in the filter's norm, times the source's scale.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from fastclf.kernels.codes import SLACK, SQUARES, STEP, Coded, code_product
from fastclf.kernels.distances import Metric, distance, distance_within, reach
from fastclf.kernels.jit import by_type, inlined, kernel
from fastclf.kernels.tiles import STRIP_ROWS, Panels, Source, sum_strip
from fastclf.kernels.topk import Best, Groups, farthest_wanted, is_hidden, keep_smallest, offer
from fastclf.kernels.vectors import F32, I64, Emitter, Value, emitted, lowest_bit, prefetch

SIEVE_LANES = 32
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
    square, and only the queries have slack.
    """

    query_facts: np.ndarray
    row_facts: np.ndarray
    squared: bool
    rounding: float  # relative error of a sum, or of the squares that it is subtracted from


class Scratch(NamedTuple):
    strip: np.ndarray
    sums: np.ndarray  # (STRIP_ROWS, queries rounded up to panels and SIEVE_LANES) float32
    lanes: np.ndarray  # ([_OFFSET, _FACTOR, _REACH], as many queries) float32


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


@inlined
def _set_lanes(sieve: Sieve, limits: np.ndarray, lanes: np.ndarray) -> None:
    coded = len(sieve.row_facts) > 0
    for query in range(lanes.shape[1]):
        offset, factor, far = np.inf, 0.0, 0.0
        if query < len(limits) and limits[query] != ABANDONED:
            facts = sieve.query_facts[query]
            offset = facts[SQUARES] * (1 - sieve.rounding) if coded else 0.0
            factor = facts[STEP] if coded else 1.0
            far = (limits[query] + facts[SLACK]) * (1 + sieve.rounding)
            if far > _LARGEST_BOUND:
                far = np.inf
            elif not sieve.squared:
                far = math.sqrt(far)
        lanes[_OFFSET, query], lanes[_FACTOR, query], lanes[_REACH, query] = offset, factor, far


@kernel
def scan(
    panels: Panels,
    source: Source,
    sieve: Sieve,
    strips: np.ndarray,
    groups: Groups,
    lists: Lists,
    scratch: Scratch,
    stop: np.ndarray,
) -> int:
    """Scan the strips that start at the given rows until a list is full; return how many."""
    lanes, limits, counts = scratch.lanes, lists.limits, lists.counts
    shrink, full = 1 - sieve.rounding, lists.rows.shape[1] - STRIP_ROWS
    _set_lanes(sieve, limits, lanes)
    for done in range(len(strips)):
        first = strips[done]
        count = min(STRIP_ROWS, len(source.rows) - first)
        sum_strip(panels, source, first, count, scratch.strip, scratch.sums)
        longest = 0
        for row in range(first, first + count):
            factor, squares, slack = 1.0, 0.0, 0.0
            if len(sieve.row_facts):
                facts = sieve.row_facts[row]
                factor, squares, slack = -2 * facts[STEP], facts[SQUARES] * shrink, facts[SLACK]
            sums = scratch.sums[row - first]
            singles = np.float32(factor), np.float32(squares), np.float32(slack / shrink)
            for lane in range(0, len(limits), SIEVE_LANES):
                mask = _passing(sums, lanes, lane, singles[0], singles[1], singles[2])
                while mask:
                    query = np.uint64(lane + lowest_bit(mask))
                    mask &= mask - 1
                    if query >= len(limits) or is_hidden(groups, query, row):
                        continue
                    key = factor * sums[query] * lanes[_FACTOR, query]
                    key += lanes[_OFFSET, query] + squares
                    bound = math.sqrt(key) if sieve.squared else key
                    # NaN, from a key below 0 or from infinities, proves nothing.
                    bound = min(bound, _LARGEST_BOUND) * shrink if bound > 0 else 0.0
                    bound -= slack + sieve.query_facts[query, SLACK]
                    if bound <= limits[query] != ABANDONED:
                        entry = np.uint64(counts[query])
                        lists.bounds[query, entry] = bound * _ROUND_DOWN
                        lists.rows[query, entry] = row
                        counts[query] += 1
                        longest = max(longest, counts[query])
        if longest >= full or stop[0]:
            return done + 1
    return len(strips)


class ExactJudge(NamedTuple):
    """Measures the distance itself, and offers the row to the answer."""

    queries: np.ndarray
    rows: np.ndarray
    best: Best


class CodeJudge(NamedTuple):
    """Bounds the distance from both sides by full-width codes. k upper bounds give a limit."""

    queries: np.ndarray
    rows: np.ndarray
    query_facts: np.ndarray
    row_facts: np.ndarray
    uppers: np.ndarray  # (query, k) heaps; k is 0 in a radius search


def code_judge(queries: Coded, rows: Coded, k: int) -> CodeJudge:
    uppers = np.full((len(queries.codes), k), np.inf)
    return CodeJudge(queries.codes, rows.codes, queries.facts, rows.facts, uppers)


def _measure(judge: Any, metric: Metric, scale: float, query: int, row: int) -> Any:
    """Return the row's new lower bound (NaN once it is settled) and the farthest wanted."""


def _wants(judge: Any, entry: int) -> Any:
    """Whether the judge has anything to add about this entry of `Lists.rows`."""


@by_type(_wants)
def _wants_for(judge: Any, entry: Any) -> Callable[..., bool]:
    if judge.instance_class is ExactJudge:
        return lambda judge, entry: True
    return lambda judge, entry: entry >= 0


@by_type(_measure)
def _measure_for(judge: Any, metric: Any, scale: Any, query: Any, row: Any) -> Callable[..., Any]:
    def exactly(judge: ExactJudge, metric: Metric, scale: float, query: int, row: int) -> Any:
        offer(judge.best, query, distance(metric, judge.queries[query], judge.rows[row]), row)
        return np.nan, farthest_wanted(judge.best, query)

    def by_codes(judge: CodeJudge, metric: Metric, scale: float, query: int, row: int) -> Any:
        a, b = judge.query_facts[query], judge.row_facts[row]
        product = a[STEP] * b[STEP] * code_product(judge.queries[query], judge.rows[row])
        squares, slack = a[SQUARES] + b[SQUARES], a[SLACK] + b[SLACK]
        key, rounding = squares - 2 * product, squares * 2.0**-48
        lower, uppers = math.sqrt(max(key - rounding, 0.0)) - slack, judge.uppers[query]
        if len(uppers) == 0:
            return lower, np.inf
        keep_smallest(uppers, math.sqrt(key + rounding) + slack)
        return lower, distance_within(metric, uppers[0] / scale)

    return exactly if judge.instance_class is ExactJudge else by_codes


class Review(NamedTuple):
    metric: Metric
    scale: float
    budgets: np.ndarray  # (query,) measurements left before the query is abandoned
    heap: np.ndarray  # (k,) scratch; empty in a radius search
    picks: np.ndarray  # (entry,) scratch


@kernel
def review(judge: Any, task: Review, lists: Lists, longer_than: int, stop: np.ndarray) -> int:
    """Measure entries until no list is longer than given, or has anything left to measure.

    Returns the length of the longest list.
    """
    heap, picks, longest = task.heap, task.picks, 0
    line = 64 // judge.rows.itemsize
    for query in range(len(lists.counts)):
        bounds, rows = lists.bounds[query], lists.rows[query]
        count, limit = lists.counts[query], lists.limits[query]
        for promising_only in (True, False):
            if count <= longer_than or stop[0]:
                break
            cutoff = limit
            if promising_only and 0 < len(heap) < count:
                for slot in range(len(heap)):
                    heap[slot] = np.inf
                for entry in range(count):
                    if _wants(judge, rows[entry]):
                        keep_smallest(heap, np.float64(bounds[entry]))
                cutoff = heap[0]
            picked = 0
            for entry in range(count):
                picks[np.uint64(picked)] = entry
                picked += _wants(judge, rows[entry]) & (bounds[entry] <= cutoff)
            for pick in range(picked):
                entry = picks[pick]
                if bounds[entry] > limit:
                    continue
                task.budgets[query] -= 1
                if task.budgets[query] < 0 or stop[0]:
                    limit, count = ABANDONED, 0
                    break
                coming = rows[picks[min(pick + 1, picked - 1)]]
                for column in range(0, min(judge.rows.shape[1], 16 * line), line):
                    prefetch(judge.rows, np.int64(max(coming, ~coming)), column)
                row = np.int64(max(rows[entry], ~rows[entry]))
                bound, farthest = _measure(judge, task.metric, task.scale, query, row)
                bounds[entry], rows[entry] = bound * _ROUND_DOWN, ~row
                limit = min(limit, reach(task.metric, farthest) * task.scale)
            kept = 0
            for entry in range(count):
                bounds[np.uint64(kept)], rows[np.uint64(kept)] = bounds[entry], rows[entry]
                kept += bounds[entry] <= limit
            count = kept
        lists.counts[query], lists.limits[query] = count, limit
        longest = max(longest, count)
    return longest


@kernel
def set_limits(metric: Metric, scale: float, radii: np.ndarray, limits: np.ndarray) -> None:
    for query in range(len(radii)):
        limits[query] = reach(metric, radii[query]) * scale
