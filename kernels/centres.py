"""The nearest of a few centres, for k-means.

Float32 products rank the centres. Where their rounding leaves doubt, float64 distances decide,
so the answer is that of the direct formula, with ties to the lower centre. A row whose bounds
show that its centre is still the nearest is skipped (Hamerly, 2010). Wide rows among many centres
keep a bound for each centre, and meet only those that may be nearer (Elkan, 2003).
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from fastclf.kernels.cpu import PATH
from fastclf.kernels.jit import any_order_kernel, by_type, inlined, kernel, subroutine
from fastclf.kernels.lines import Table, entries, entry, plus_product, vector_dot
from fastclf.kernels.lookups import add_lookups
from fastclf.kernels.matmul import stage_rows, times
from fastclf.kernels.vectors import F32, F64, I32, I64, Emitter, Value, emitted, larger, smaller

_LANES = PATH.bits // 32
ROUNDED_UP, _ROUNDED_DOWN = 1 + 2.0**-20, 1 - 2.0**-20  # for the rounding of bounds
DOUBT = 64  # an estimate of a squared distance must be this many times its error
_TILE_GAIN = 3  # how much faster a tile makes a product than a row alone


class Points(NamedTuple):
    """Products see a row as (row - origin) * scale; `lengths` are its length there.

    A length is negative until the row is first scored.
    """

    rows: Any
    origin: np.ndarray
    scales: np.ndarray  # the same for each column
    lengths: np.ndarray
    rounding: float  # bounds a squared distance's error, over the squared sum of two lengths


class Centres(NamedTuple):
    """`table` has a column for each: -2 times the centre as products see it, then its square."""

    places: np.ndarray
    squares: np.ndarray  # from `split_squares`; empty if the rows are dense
    table: np.ndarray
    longest: float
    turned: np.ndarray  # table.T, where rows have a bound for each centre


class Room(NamedTuple):
    """One thread's. `staged` has a 1 after the features."""

    members: np.ndarray
    staged: np.ndarray
    scores: np.ndarray
    sums: np.ndarray


class Bounds(NamedTuple):
    """For each row: its centre, at least its distance to that, and at most that to any other.

    If `each` has rows, it takes the place of `lower`: at most the distance to each centre, as
    products see it.
    """

    labels: np.ndarray
    upper: np.ndarray
    lower: np.ndarray
    each: np.ndarray


@inlined
def _split_square(value: float, grid: float) -> tuple[float, float]:
    """A coarse part, whose sums up to `grid` are exact in any order, and the rest."""
    coarse = (value * value + grid) - grid
    return coarse, value * value - coarse


@kernel
def split_squares(places: np.ndarray, out: np.ndarray) -> None:
    """out[c] = a grid, and the sums of the coarse and fine parts of the centre's squares.

    A sparse row takes off the squares of its own columns, and a large one must cost no digits.
    """
    for c in range(len(places)):
        place, coarse, fine = places[c], 0.0, 0.0
        grid = 2 * vector_dot(place, place)
        for j in range(len(place)):
            high, low = _split_square(place[j], grid)
            coarse, fine = plus_product(coarse, high, 1.0), plus_product(fine, low, 1.0)
        out[c, 0], out[c, 1], out[c, 2] = grid, coarse, fine


def squared_gap(rows: Table, i: int, centres: Centres, c: int) -> Any:
    """The direct squared distance."""


@by_type(squared_gap)
def _squared_gap_for(rows: Any, *_: Any) -> Callable[..., float]:
    def dense(rows: Table, i: int, centres: Centres, c: int) -> float:
        values, place, total = rows[i], centres.places[c], 0.0
        for j in range(len(values)):
            total = plus_product(total, values[j] - place[j], values[j] - place[j])
        return total

    def sparse(rows: Table, i: int, centres: Centres, c: int) -> float:
        (start, stop), own, squares = entries(rows, i), 0.0, centres.squares[c]
        grid, coarse, fine = squares[0], squares[1], squares[2]
        for at in range(start, stop):
            j, value = entry(rows, i, at)
            place = centres.places[c, j]
            high, low = _split_square(place, grid)
            own, coarse, fine = own + (value - place) * (value - place), coarse - high, fine - low
        rest = coarse + fine
        return own + (rest if rest > 1e-30 * grid else 0.0) if grid < np.inf else np.inf

    return dense if isinstance(rows, types.Array) else sparse


def _score(points: Points, members: np.ndarray, centres: Centres, room: Room) -> None:
    """Squared distances as products see them, less the rows' own squares."""


@by_type(_score, inline=False)
def _score_for(points: Any, *_: Any) -> Callable[..., None]:
    def dense(points: Points, members: np.ndarray, centres: Centres, room: Room) -> None:
        stage_rows(points.rows, members, points.origin, points.scales, room.staged)
        times(room.staged, centres.table, room.scores[: len(members)])
        for k in range(len(members)):
            if points.lengths[members[k]] < 0:
                staged = room.staged[k][: len(points.origin)]
                points.lengths[members[k]] = math.sqrt(_one_score(staged, staged))

    def sparse(points: Points, members: np.ndarray, centres: Centres, room: Room) -> None:
        (starts, indices, values), sums, last = points.rows, room.sums, len(centres.table) - 1
        for k in range(len(members)):
            start, stop = starts[members[k]], starts[members[k] + 1]
            for c in range(len(sums)):
                sums[c] = 0.0
            add_lookups(centres.table, indices[start:stop], values[start:stop], sums)
            for c in range(len(sums)):
                room.scores[k, c] = sums[c] * points.scales[0] + centres.table[last, c]
            if points.lengths[members[k]] < 0:
                own = values[start:stop]
                points.lengths[members[k]] = math.sqrt(vector_dot(own, own)) * points.scales[0]

    return dense if isinstance(points[0], types.Array) else sparse


@emitted(types.Tuple((types.int64, types.float64, types.float64)))
def _lowest_two(emit: Emitter, kinds: Any, scores: Value, offset: Value, mask: Value) -> Value:
    """The position of the lowest of scores + offset, and the lowest two, less their `mask` bits.

    Floats that are not negative sort as integers, whose low bits can carry the position.
    """
    build, floats, keys = emit.ir, ir.VectorType(F32, _LANES), ir.VectorType(I32, _LANES)
    at, mask = emit.address(kinds[0], scores), build.trunc(mask, I32)
    offsets, high = emit.splat(build.fptrunc(offset, F32), _LANES), build.not_(mask)

    def step(first: Value, lowest: list[Value]) -> list[Value]:
        bits = build.bitcast(build.fadd(emit.load(at, first, floats), offsets), keys)
        places = build.add(emit.splat(build.trunc(first, I32), _LANES), keys([*range(_LANES)]))
        key = build.or_(
            build.and_(emit.math("smax", bits, keys(0)), emit.splat(high, _LANES)), places
        )
        second = emit.math("smin", lowest[1], emit.math("smax", lowest[0], key))
        return [emit.math("smin", lowest[0], key), second]

    def least(vector: Value) -> Value:
        return emit.halve(vector, lambda a, b: emit.math("smin", a, b))

    firsts, seconds = emit.fold(
        I64(0), emit.length(kinds[0], scores), _LANES, [keys(2**31 - 1)] * 2, step
    )
    best = least(firsts)
    is_best = build.icmp_signed("==", firsts, emit.splat(best, _LANES))
    found = best, least(build.select(is_best, seconds, firsts))
    values = [build.fpext(build.bitcast(build.and_(key, high), F32), F64) for key in found]
    position = build.zext(build.and_(best, mask), I64)
    return emit.context.make_tuple(
        build, types.Tuple((types.int64, types.float64, types.float64)), [position, *values]
    )


@emitted(types.int64)
def _power_of_two(emit: Emitter, _kinds: Any, count: Value) -> Value:
    """The least that reaches a count above 1."""
    zeros = emit.ir.ctlz(emit.ir.sub(count, I64(1)), ir.IntType(1)(1))
    return emit.ir.shl(I64(1), emit.ir.sub(I64(64), zeros))


@inlined
def _error(points: Points, i: int, centres: Centres) -> float:
    reach = points.lengths[i] + centres.longest
    return points.rounding * reach * reach + 1e-30 if reach < 1e18 else np.inf


@inlined
def _choose(points: Points, i: int, scores: np.ndarray, centres: Centres, out: Bounds) -> None:
    """Label a row by its scores. Those of centres that cannot be the nearest may be infinite."""
    unit, mask = 1 / points.scales[0], _power_of_two(len(scores))
    square, error = points.lengths[i] * points.lengths[i], _error(points, i, centres)
    label, best, second = _lowest_two(scores, square, mask - 1)
    best *= 1 + mask * 2.0**-22
    limit = best + 2 * error
    if second > limit and mask < 1 << 20:
        upper, lower = math.sqrt(best + error) * unit, math.sqrt(second - error) * unit
    else:
        label, nearest = 0, np.inf
        for c in range(len(centres.places)):
            if not scores[c] + square > limit or mask >= 1 << 20:
                gap = squared_gap(points.rows, i, centres, c)
                label, nearest = (c, gap) if gap < nearest else (label, nearest)
        upper, lower = math.sqrt(nearest), 0.0
    out.labels[i], out.upper[i], out.lower[i] = label, upper * ROUNDED_UP, lower * _ROUNDED_DOWN


@inlined
def _least_distance(score: float, square: float, error: float) -> float:
    return math.sqrt(larger(score + square - error, 0.0)) * _ROUNDED_DOWN


@subroutine
def _place(points: Points, members: np.ndarray, centres: Centres, room: Room, out: Bounds) -> None:
    _score(points, members, centres, room)
    for k in range(len(members)):
        _choose(points, members[k], room.scores[k], centres, out)
    for k in range(len(members) if len(out.each) else 0):
        i, scores = members[k], room.scores[k]
        each, square, error = out.each[i], points.lengths[i] ** 2, _error(points, i, centres)
        for c in range(len(each)):
            each[c] = _least_distance(scores[c], square, error)


@any_order_kernel
def _one_score(staged: np.ndarray, centre: np.ndarray) -> float:
    """In runs as long as those of `times`, so that its bound on rounding holds."""
    total = np.float32(0)
    for first in range(0, len(centre), 512):
        values, part, own = staged[first:], centre[first : first + 512], np.float32(0)
        for j in range(len(part)):
            own += values[j] * part[j]
        total += own
    return total  # type: ignore[return-value]


@kernel
def assign_by_each(
    points: Points,
    span: tuple[int, int],
    centres: Centres,
    moves: np.ndarray,
    room: Room,
    bounds: Bounds,
) -> None:
    """As `assign`, for dense rows with a bound for each centre.

    `moves` are the centres' drifts as products see them, in float32 and rounded up.
    """
    members, scale, count = room.members, points.scales[0], 0
    for i in range(span[0], span[1]):
        each, label, rivals = bounds.each[i], bounds.labels[i], 0
        bounds.upper[i] += moves[label] / scale
        reach, error = np.float32(bounds.upper[i] * scale * ROUNDED_UP), _error(points, i, centres)
        for c in range(len(each)):
            each[c] = (each[c] - moves[c]) * np.float32(_ROUNDED_DOWN)
            rivals += np.int32(not each[c] > reach)  # type: ignore[assignment]
        if rivals == 1:  # its own centre
            continue
        members[count] = i
        if rivals * _TILE_GAIN > len(each) or error == np.inf:
            count += 1
            if count == len(members):
                _place(points, members, centres, room, bounds)
                count = 0
            continue
        staged, scores, square = room.staged[0], room.scores[0], points.lengths[i] ** 2
        stage_rows(
            points.rows, members[count : count + 1], points.origin, points.scales, room.staged
        )
        for c in range(len(scores)):
            scores[c] = np.inf
        scores[label] = _one_score(staged, centres.turned[label])
        reach = np.float32(math.sqrt(scores[label] + square + error) * ROUNDED_UP)
        for c in range(len(each)):
            if not each[c] > reach or c == label:
                scores[c] = scores[c] if c == label else _one_score(staged, centres.turned[c])
                each[c] = _least_distance(scores[c], square, error)
        _choose(points, i, scores, centres, bounds)
    if count:
        _place(points, members[:count], centres, room, bounds)


@kernel
def assign(
    points: Points,
    span: tuple[int, int],
    centres: Centres,
    drifts: np.ndarray,
    room: Room,
    bounds: Bounds,
) -> None:
    """Bring the bounds of some rows up to date.

    drifts[c] is how far centre c has moved, and the farthest that any other has.
    """
    (labels, upper, lower, _), members, count = bounds, room.members, 0
    for i in range(np.uint64(span[0]), np.uint64(span[1])):
        label = np.uint32(labels[i])
        upper[i] += drifts[label, 0]
        lower[i] -= drifts[label, 1]
        members[count] = i
        count += not upper[i] < lower[i]
        if count == len(members):
            _place(points, members, centres, room, bounds)
            count = 0
    if count:
        _place(points, members[:count], centres, room, bounds)


@kernel
def estimate(
    points: Points, span: tuple[int, int], centres: Centres, room: Room, out: np.ndarray
) -> None:
    """out[c, row] = the squared distance, as products see it; NaN if in doubt."""
    members = room.members
    for top in range(span[0], span[1], len(members)):
        count = smaller(len(members), span[1] - top)
        for k in range(count):
            members[k] = top + k
        _score(points, members[:count], centres, room)
        for k in range(count):
            square, doubt = points.lengths[top + k] ** 2, DOUBT * _error(points, top + k, centres)
            for c in range(len(centres.places)):
                gap = room.scores[k, c] + square
                out[c, top + k] = gap if gap > doubt else np.nan


@kernel
def own_gaps(
    rows: Table, first: int, centres: Centres, labels: np.ndarray, out: np.ndarray
) -> None:
    """The squared distances of the rows from `first` on to their own centres."""
    for k in range(len(out)):
        out[k] = squared_gap(rows, first + k, centres, labels[first + k])


@kernel
def fill_table(places: np.ndarray, origin: np.ndarray, scale: float, table: np.ndarray) -> float:
    """Fill in that part of `Centres`, and return `longest`."""
    longest, width = 0.0, len(origin)
    for first in range(0, width, 256):
        for c in range(len(places)):
            for j in range(first, smaller(first + 256, width)):
                table[j, c] = -2 * scale * (places[c, j] - origin[j])
    for c in range(len(places)):
        place, square = places[c], 0.0
        for j in range(width):
            gap = scale * (place[j] - origin[j])
            square = plus_product(square, gap, gap)
        table[width, c], longest = square, larger(square, longest)
    for c in range(len(places), table.shape[1]):
        table[width, c] = np.inf
    return math.sqrt(longest)
