"""The exact distance of two rows: the one computation that every search ends with.

It is direct, in float64 and in a fixed order, so it is the same on every CPU and for dense and
sparse rows. Feature j goes to lane j % LANES; the lanes are added by halving; features past the
last full set of lanes follow one by one. Narrow rows are therefore summed left to right.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from fastclf.kernels.jit import by_type, inlined, kernel, subroutine
from fastclf.kernels.tiles import add_gap, add_product, add_squared_gap, keep_largest_gap
from fastclf.kernels.vectors import F64, I64, Emitter, Value, emitted, larger, like, smaller

LANES = 16
# A sum outside this range may have lost terms to underflow or overflow.
SMALLEST_SUM, LARGEST_SUM = 1e-290, 1e300
_LARGEST_MULTIPLIED_POWER = 16
_WIDEST_BYTE_SUM = 1 << 15  # 255 ** 2 times this fits 31 bits


class Metric(NamedTuple):
    """A distance, and how it relates to the norm that filters work in.

    Each kind is a subclass, so Numba compiles only the distance that is used.
    """

    p: float
    stretch: float  # bounds the filter's norm over this one, with room for rounding
    floor: float  # bounds the absolute rounding error of a distance
    per_square: float  # the distance is this times the squared norm; 0 if it is the norm itself


class Euclidean(Metric): ...


class SquaredEuclidean(Metric): ...


class Cosine(Metric):
    """Filters see it as half the squared Euclidean distance of rows of length 1."""


class Manhattan(Metric): ...


class Chebyshev(Metric): ...


class Minkowski(Metric): ...


@inlined
def reach(metric: Metric, distance: float) -> float:
    """The largest distance in the filter's norm of a row at most `distance` away."""
    distance += metric.floor
    if metric.per_square:
        distance = math.sqrt(distance / metric.per_square)
    return distance * metric.stretch


@inlined
def sum_within(metric: Metric, squared: bool, distance: float) -> float:
    """As `reach`, for filters that compare sums and take no root."""
    far = reach(metric, distance)
    return far * far + 1e-300 if squared else far


@inlined
def plus_gap(norm: float, total: float, gap: float) -> float:
    """One step of a sum in the norm 1, 2 or inf, for a gap that is not negative."""
    return total + gap * gap if norm == 2 else total + gap if norm == 1 else larger(total, gap)


@inlined
def add_lanes(norm: float, sums: np.ndarray, count: int) -> None:
    """Join sums[:LANES, :count] into sums[0], by halving."""
    half = LANES // 2
    while half:
        for lane in range(half):
            low, high = sums[lane], sums[lane + half]
            for i in range(count):
                low[i] = larger(low[i], high[i]) if norm > 2 else low[i] + high[i]
        half //= 2


def _summed(update: Callable[..., Value], largest: bool = False) -> Any:
    """A function of two 1-D arrays, and any more of `update`'s arguments, that sums over them."""

    def total(emit: Emitter, kinds: Any, a: Value, b: Value, *more: Value) -> Value:
        def read(kind: types.Array, array: Value, j: Value, lanes: int) -> Value:
            element = emit.context.get_data_type(kind.dtype)
            stored = ir.VectorType(element, lanes) if lanes > 1 else element
            value = emit.load(emit.address(kind, array), j, stored)
            widen = emit.ir.uitofp if kind.dtype == types.uint8 else emit.ir.fpext
            return widen(value, like(value, F64))

        def over(start: Value, stop: Value, lanes: int, initial: Value) -> Value:
            def step(j: Value, sums: list[Value]) -> list[Value]:
                pair = read(kinds[0], a, j, lanes), read(kinds[1], b, j, lanes)
                return [update(emit, sums[0], *pair, *more)]

            return emit.fold(start, stop, lanes, [initial], step)[0]

        length = emit.length(kinds[0], a)
        whole = emit.ir.and_(length, I64(-LANES))
        lanes = over(I64(0), whole, LANES, ir.VectorType(F64, LANES)(None))
        return over(whole, length, 1, emit.halve(lanes, emit.larger if largest else emit.ir.fadd))

    return emitted(types.float64)(total)


def _add_power(emit: Emitter, sums: Value, a: Value, b: Value, halves: Value) -> Value:
    """Add |a - b| ** (halves / 2) by multiplying, which vectorises where pow does not."""
    build = emit.ir
    gap = emit.math("fabs", build.fsub(a, b))
    one = emit.splat(F64(1), LANES) if isinstance(gap.type, ir.VectorType) else F64(1)
    odd = build.and_(halves, I64(1))
    power = emit.fold(I64(0), odd, 1, [one], lambda _, __: [emit.math("sqrt", gap)])
    power = emit.fold(odd, halves, 2, power, lambda _, so_far: [build.fmul(so_far[0], gap)])
    return build.fadd(sums, power[0])


_products = _summed(add_product)
_squared_float_gaps = _summed(add_squared_gap)
_gaps = _summed(add_gap)
_largest_gap = _summed(keep_largest_gap, largest=True)
_powers = _summed(_add_power)


def _squared_gaps(a: np.ndarray, b: np.ndarray) -> Any:
    """Those of bytes are whole numbers, whose sum is the same in any order."""


@by_type(_squared_gaps)
def _squared_gaps_for(a: Any, b: Any) -> Callable[..., Any]:
    def of_bytes(a: np.ndarray, b: np.ndarray) -> float:
        total = 0.0
        for first in range(0, len(a), _WIDEST_BYTE_SUM):
            left, right, own = a[first : first + _WIDEST_BYTE_SUM], b[first:], np.int32(0)
            for j in range(len(left)):
                gap = np.int32(left[j]) - np.int32(right[j])
                own = np.int32(own + np.int32(gap * gap))
            total += float(own)
        return total

    return of_bytes if a.dtype == b.dtype == types.uint8 else lambda a, b: _squared_float_gaps(a, b)


@inlined
def cosine_distance(product: float, squares: float) -> float:
    """From the rows' dot product and the product of their squared lengths."""
    return smaller(larger(1.0 - product / math.sqrt(squares), 0.0), 2.0)


@inlined
def _by_lane(step: int, length: int) -> int:
    """Features lane after lane: an order that the gaps of sparse rows do not change."""
    depth = length // LANES
    return step % depth * LANES + step // depth if step < depth * LANES else step


@subroutine
def _rescaled_cosine(a: np.ndarray, b: np.ndarray) -> float:
    a_unit = b_unit = product = a_squares = b_squares = 0.0
    for j in range(len(a)):
        a_unit = larger(a_unit, abs(np.float64(a[j])))
        b_unit = larger(b_unit, abs(np.float64(b[j])))
    if a_unit == 0 or b_unit == 0:
        return 1.0
    for step in range(len(a)):
        j = _by_lane(step, len(a))
        u, v = a[j] / a_unit, b[j] / b_unit
        product, a_squares, b_squares = product + u * v, a_squares + u * u, b_squares + v * v
    return cosine_distance(product, a_squares * b_squares)


@subroutine
def _rescaled_norm(a: np.ndarray, b: np.ndarray, p: float) -> float:
    """Slow, but no power overflows or vanishes."""
    unit, total = _largest_gap(a, b), 0.0
    if not 0 < unit < np.inf:
        return unit
    for step in range(len(a)):
        j = _by_lane(step, len(a))
        total += (abs(np.float64(a[j]) - np.float64(b[j])) / unit) ** p
    return unit * total ** (1 / p)


def _euclidean(metric: Metric, a: np.ndarray, b: np.ndarray) -> float:
    found: float = from_sum(metric, _squared_gaps(a, b))
    return _rescaled_norm(a, b, 2.0) if math.isnan(found) else found


def _cosine(metric: Metric, a: np.ndarray, b: np.ndarray) -> float:
    a_squares, b_squares = _products(a, a), _products(b, b)
    if smaller(a_squares, b_squares) > 1e-140 and larger(a_squares, b_squares) < 1e140:
        return cosine_distance(_products(a, b), a_squares * b_squares)
    return _rescaled_cosine(a, b)


def _minkowski(metric: Metric, a: np.ndarray, b: np.ndarray) -> float:
    p, total = metric.p, 0.0
    if p <= _LARGEST_MULTIPLIED_POWER and 2 * p == np.int64(2 * p):
        total = _powers(a, b, np.int64(2 * p))
    else:
        for step in range(len(a)):
            j = _by_lane(step, len(a))
            total += abs(np.float64(a[j]) - np.float64(b[j])) ** p
    return total ** (1 / p) if SMALLEST_SUM < total < LARGEST_SUM else _rescaled_norm(a, b, p)


def distance(metric: Metric, a: np.ndarray, b: np.ndarray) -> Any:
    """The distance of two contiguous rows of equal length: uint8, float32 or float64."""


@by_type(distance)
def _distance_for(metric: Any, a: Any, b: Any) -> Any:
    return {
        Euclidean: _euclidean,
        SquaredEuclidean: lambda metric, a, b: _squared_gaps(a, b),
        Cosine: _cosine,
        Manhattan: lambda metric, a, b: _gaps(a, b),
        Chebyshev: lambda metric, a, b: _largest_gap(a, b),
        Minkowski: _minkowski,
    }[metric.instance_class]


def from_sum(metric: Metric, total: float) -> Any:
    """The distance, from a sum in the filter's norm and in the order above; NaN if unknown."""


@by_type(from_sum)
def _from_sum_for(metric: Any, total: Any) -> Any:
    if metric.instance_class is Euclidean:
        return lambda metric, total: (
            math.sqrt(total) if SMALLEST_SUM < total < LARGEST_SUM else np.nan
        )
    is_the_sum = metric.instance_class in (SquaredEuclidean, Manhattan, Chebyshev)
    return lambda metric, total: total if is_the_sum else np.nan


@kernel
def fill_distances(
    metric: Metric, queries: np.ndarray, rows: np.ndarray, out: np.ndarray, stop: np.ndarray
) -> None:
    """Replace each NaN in `out` by the distance of its query and row."""
    for row in range(len(rows)):
        if stop[0]:
            return
        for query in range(len(queries)):
            if math.isnan(out[query, row]):
                out[query, row] = distance(metric, queries[query], rows[row])
