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

from fastclf.kernels.jit import inlined, kernel, subroutine
from fastclf.kernels.tiles import add_gap, add_product, add_squared_gap, keep_largest_gap
from fastclf.kernels.vectors import F64, I64, Emitter, Value, emitted, like

EUCLIDEAN, SQUARED, COSINE, MANHATTAN, CHEBYSHEV, MINKOWSKI = range(6)
LANES = 16
# A sum outside this range may have lost terms to underflow or overflow.
SMALLEST_SUM, LARGEST_SUM = 1e-290, 1e300
_LARGEST_MULTIPLIED_POWER = 16


class Metric(NamedTuple):
    """A distance, and how far a filter must look so as not to miss a row within it."""

    kind: int
    p: float
    stretch: float  # bounds the filter's norm over this one, with room for rounding
    floor: float  # bounds the absolute rounding error of a distance


@inlined
def reach(metric: Metric, distance: float) -> float:
    """The largest distance in the filter's norm of a row at most `distance` away.

    Filters see the cosine as the Euclidean distance of rows of length 1.
    """
    distance += metric.floor
    if metric.kind == COSINE:
        distance = math.sqrt(2 * distance)
    elif metric.kind == SQUARED:
        distance = math.sqrt(distance)
    return distance * metric.stretch


@inlined
def distance_within(metric: Metric, filtered: float) -> float:
    """The largest distance of a row at most `filtered` away in the filter's norm."""
    if metric.kind == COSINE:
        return filtered * filtered / 2 + metric.floor
    return (filtered * filtered if metric.kind == SQUARED else filtered) + metric.floor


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
_squared_gaps = _summed(add_squared_gap)
_gaps = _summed(add_gap)
_largest_gap = _summed(keep_largest_gap, largest=True)
_powers = _summed(_add_power)


@inlined
def cosine_distance(product: float, squares: float) -> float:
    """From the rows' dot product and the product of their squared lengths."""
    return min(max(1.0 - product / math.sqrt(squares), 0.0), 2.0)


@subroutine
def _rescaled_cosine(a: np.ndarray, b: np.ndarray) -> float:
    a_unit = b_unit = product = a_squares = b_squares = 0.0
    for j in range(len(a)):
        a_unit, b_unit = max(a_unit, abs(np.float64(a[j]))), max(b_unit, abs(np.float64(b[j])))
    if a_unit == 0 or b_unit == 0:
        return 1.0
    for j in range(len(a)):
        u, v = a[j] / a_unit, b[j] / b_unit
        product, a_squares, b_squares = product + u * v, a_squares + u * u, b_squares + v * v
    return cosine_distance(product, a_squares * b_squares)


@subroutine
def _powers_in_units(a: np.ndarray, b: np.ndarray, p: float, unit: float) -> float:
    total = 0.0
    for j in range(len(a)):
        total += (abs(np.float64(a[j]) - np.float64(b[j])) / unit) ** p
    return total


@subroutine
def distance(metric: Metric, a: np.ndarray, b: np.ndarray) -> float:
    """The distance of two contiguous rows of equal length: uint8, float32 or float64."""
    kind, p = metric.kind, metric.p
    if kind == MANHATTAN:
        return _gaps(a, b)
    if kind == COSINE:
        a_squares, b_squares = _products(a, a), _products(b, b)
        if min(a_squares, b_squares) > 1e-140 and max(a_squares, b_squares) < 1e140:
            return cosine_distance(_products(a, b), a_squares * b_squares)
        return _rescaled_cosine(a, b)
    if kind != CHEBYSHEV:
        if kind != MINKOWSKI:
            total = _squared_gaps(a, b)
        elif p <= _LARGEST_MULTIPLIED_POWER and 2 * p == int(2 * p):
            total = _powers(a, b, int(2 * p))
        else:
            total = _powers_in_units(a, b, p, 1.0)
        if kind == SQUARED:
            return total
        if SMALLEST_SUM < total < LARGEST_SUM:
            return math.sqrt(total) if kind == EUCLIDEAN else total ** (1 / p)
    largest = _largest_gap(a, b)
    if kind == CHEBYSHEV or largest == 0 or largest == np.inf:
        return largest
    return largest * _powers_in_units(a, b, p, largest) ** (1 / p)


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
