"""The nearest centre where features and centres are few: a lane is a row.

Such a pass is cheaper than keeping bounds. As in `centres`, float64 distances settle any doubt.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from fastclf.kernels.centres import DOUBT, Centres, Points, squared_gap
from fastclf.kernels.cpu import PATH
from fastclf.kernels.jit import inlined, kernel
from fastclf.kernels.transposition import SIDE, turn_square
from fastclf.kernels.vectors import F32, F64, I32, I64, Emitter, Value, as_matrix, emitted, smaller

LANES = 2 * PATH.bits // 32
AT_ONCE = 4  # centres; a table has whole vectors of them
_FLOATS = ir.VectorType(F32, LANES)


def _line(emit: Emitter, kind: Any, tile: Value, j: Value) -> Value:
    return emit.load(emit.address(kind, tile, j), 0, _FLOATS)


def _all(emit: Emitter, flags: Value) -> Value:
    return emit.ir.icmp_signed(
        "==", emit.ir.bitcast(flags, ir.IntType(LANES)), ir.IntType(LANES)(-1)
    )


def _width(emit: Emitter, kind: Any, tile: Value) -> Value:
    return emit.ir.sub(emit.length(kind, tile), I64(1))


@emitted(types.boolean)
def _fill_tile(emit: Emitter, kinds: Any, turned: Value, tile: Value) -> Value:
    """Copy the features, and add their squares' sum. Is that finite for every row?"""
    width = _width(emit, kinds[1], tile)

    def step(j: Value, squares: list[Value]) -> list[Value]:
        emit.store(emit.address(kinds[1], tile, j), 0, line := _line(emit, kinds[0], turned, j))
        return [emit.math("fmuladd", line, line, squares[0])]

    (squares,) = emit.fold(I64(0), width, 1, [_FLOATS(None)], step)
    emit.store(emit.address(kinds[1], tile, width), 0, squares)
    return _all(emit, emit.ir.fcmp_ordered("<", squares, _FLOATS(math.inf)))


@kernel
def lay_across(
    cells: np.ndarray, frame: tuple[np.ndarray, float], scratch: np.ndarray, out: np.ndarray
) -> bool:
    """out[tile, j, lane] is a row's feature j as products see it, and then its squared length.

    `cells` are flat rows, and `frame` is LANES origins and the scale. `scratch` is zeros, two rows
    of LANES * (width + SIDE). Returns whether all lengths are finite.
    """
    (origins, scale), staged, width = frame, scratch[0], out.shape[1] - 1
    rows, turned = as_matrix(staged, 0, LANES, width), as_matrix(scratch[1], 0, width + SIDE, LANES)
    is_finite = True
    for tile in range(len(out)):
        values = cells[tile * len(origins) : (tile + 1) * len(origins)]
        for at in range(len(values)):
            staged[at] = (values[at] - origins[at]) * scale
        for j in range(0, width, SIDE):
            for lane in range(0, LANES, SIDE):
                turn_square(rows, j, turned, j, lane)
        is_finite &= _fill_tile(turned, out[tile])
    return is_finite


def _scores(emit: Emitter, kinds: Any, tile: Value, table: Value, first: Value) -> list[Value]:
    """The rows' squared distances to AT_ONCE centres, less their own squares."""
    width = _width(emit, kinds[0], tile)

    def factors(j: Value) -> list[Value]:
        at = emit.address(kinds[1], table, j, first)
        return [emit.splat(emit.load(at, c, F32), LANES) for c in range(AT_ONCE)]

    def step(j: Value, sums: list[Value]) -> list[Value]:
        line = _line(emit, kinds[0], tile, j)
        return [emit.math("fmuladd", line, *pair) for pair in zip(factors(j), sums, strict=True)]

    return emit.fold(I64(0), width, 1, factors(width), step)


def _doubts(emit: Emitter, kinds: Any, tile: Value, error: Value) -> tuple[Value, Value]:
    """The rows' squares, and base + rate * those."""
    squares = _line(emit, kinds[0], tile, _width(emit, kinds[0], tile))
    base, rate = (emit.splat(emit.ir.extract_value(error, i), LANES) for i in (0, 1))
    return squares, emit.math("fmuladd", squares, rate, base)


@emitted(types.boolean)
def _label_tile(
    emit: Emitter, kinds: Any, tile: Value, table: Value, count: Value, error: Value, out: Value
) -> Value:
    """Each row's centre, or -1 if its lead is in doubt. Is any -1?"""
    build, labels = emit.ir, ir.VectorType(I32, LANES)

    def lowest(a: Value, b: Value) -> Value:
        return build.select(build.fcmp_ordered("<", a, b), a, b)

    def meet(start: Value, known: list[Value]) -> list[Value]:
        first, second, label = known
        for c, score in enumerate(_scores(emit, kinds, tile, table, start)):
            own = emit.splat(build.add(build.trunc(start, I32), I32(c)), LANES)
            label = build.select(build.fcmp_ordered("<", score, first), own, label)
            first, second = lowest(score, first), lowest(emit.larger(first, score), second)
        return [first, second, label]

    nothing = [_FLOATS(math.inf), _FLOATS(math.inf), labels(0)]
    first, second, label = emit.fold(I64(0), count, AT_ONCE, nothing, meet)
    lead, doubt = build.fsub(second, first), _doubts(emit, kinds, tile, error)[1]
    is_sure = build.fcmp_ordered(">", lead, doubt)
    emit.store(emit.address(kinds[4], out), 0, build.select(is_sure, label, labels(-1)))
    return build.not_(_all(emit, is_sure))


@emitted(types.void)
def _estimate_tile(
    emit: Emitter, kinds: Any, tile: Value, table: Value, corner: Value, error: Value, out: Value
) -> None:
    """Fill AT_ONCE rows and LANES columns of `out`, from its (centre, row) `corner`."""
    first, top = (emit.ir.extract_value(corner, i) for i in (0, 1))
    build, (squares, doubt) = emit.ir, _doubts(emit, kinds, tile, error)
    for c, score in enumerate(_scores(emit, kinds, tile, table, first)):
        gaps = build.fadd(score, squares)
        gaps = build.select(build.fcmp_ordered(">", gaps, doubt), gaps, _FLOATS(math.nan))
        at = emit.address(kinds[4], out, build.add(first, I64(c)), top)
        emit.store(at, 0, build.fpext(gaps, ir.VectorType(F64, LANES)))


@inlined
def _error(points: Points, centres: Centres, times: float) -> tuple[Any, Any]:
    """As base + rate * square: (length + longest) ** 2 is at most twice their squares' sum."""
    rate = 2.001 * times * points.rounding
    base = rate * centres.longest**2 + 1e-30 if centres.longest < 1e18 else np.inf
    return np.float32(base), np.float32(rate)


@kernel
def assign_across(
    points: Points, tiles: np.ndarray, first: int, centres: Centres, labels: np.ndarray
) -> None:
    """Label the rows of `tiles`, which start at row `first`. `labels` has room for whole tiles."""
    error, count = _error(points, centres, 2.0), len(centres.places)
    for tile in range(len(tiles)):
        top = first + tile * LANES
        if _label_tile(tiles[tile], centres.table, count, error, labels[top:]):
            for i in range(top, smaller(top + LANES, len(points.rows))):
                nearest = np.inf
                for c in range(count if labels[i] < 0 else 0):
                    gap = squared_gap(points.rows, i, centres, c)
                    if gap < nearest or not c:
                        labels[i], nearest = c, gap


@kernel
def estimate_across(
    points: Points, span: tuple[int, int], centres: Centres, tiles: np.ndarray, out: np.ndarray
) -> None:
    """As `estimate`. `out` has room for whole tiles, and for whole sets of centres."""
    error = _error(points, centres, DOUBT)
    for tile in range(len(tiles)):
        for c in range(0, len(centres.places), AT_ONCE):
            _estimate_tile(tiles[tile], centres.table, (c, span[0] + tile * LANES), error, out)
