"""The nearest centre where features and centres are too few to fill a vector: a lane is a row.

Such a pass is cheaper than keeping bounds. As in `centres`, float64 distances settle any doubt.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from fastclf.kernels.centres import Centres, Points, squared_gap
from fastclf.kernels.cpu import PATH
from fastclf.kernels.jit import kernel
from fastclf.kernels.vectors import F32, I32, I64, Emitter, Value, emitted, smaller

LANES = 2 * PATH.bits // 32


@kernel
def lay_across(points: Points, first: int, out: np.ndarray) -> None:
    """out[tile, j, lane] is a row's feature j as products see it, and then its squared length."""
    rows, scale = points.rows, points.scales[0]
    for tile in range(len(out)):
        top = (first + tile) * LANES
        for lane in range(smaller(LANES, len(rows) - top)):
            row, length = rows[np.uint64(top + lane)], points.lengths[np.uint64(top + lane)]
            for j in range(len(row)):
                out[tile, j, lane] = (row[j] - points.origin[j]) * scale
            out[tile, out.shape[1] - 1, lane] = length * length


@emitted(types.boolean)
def _label_tile(
    emit: Emitter,
    kinds: Any,
    tile: Value,
    table: Value,
    count: Value,
    base: Value,
    rate: Value,
    out: Value,
) -> Value:
    """Each row's centre, or -1 if its lead is within base + rate * its square. Is any -1?"""
    build, floats, labels = emit.ir, ir.VectorType(F32, LANES), ir.VectorType(I32, LANES)
    width = build.sub(emit.length(kinds[0], tile), I64(1))

    def feature(j: Value) -> Value:
        return emit.load(emit.address(kinds[0], tile, j), 0, floats)

    def lowest(a: Value, b: Value) -> Value:
        return build.select(build.fcmp_ordered("<", a, b), a, b)

    def meet(c: Value, known: list[Value]) -> list[Value]:
        def factor(j: Value) -> Value:
            return emit.splat(emit.load(emit.address(kinds[1], table, j, c), 0, F32), LANES)

        def add(j: Value, sums: list[Value]) -> list[Value]:
            return [emit.math("fmuladd", feature(j), factor(j), sums[0])]

        (score,), (first, second, label) = emit.fold(I64(0), width, 1, [factor(width)], add), known
        label = build.select(
            build.fcmp_ordered("<", score, first), emit.splat(build.trunc(c, I32), LANES), label
        )
        return [lowest(score, first), lowest(emit.larger(first, score), second), label]

    first, second, label = emit.fold(I64(0), count, 1, [floats(math.inf)] * 2 + [labels(0)], meet)
    doubt = emit.math("fmuladd", feature(width), emit.splat(rate, LANES), emit.splat(base, LANES))
    is_sure = build.fcmp_ordered(">", build.fsub(second, first), doubt)
    emit.store(emit.address(kinds[5], out), 0, build.select(is_sure, label, labels(-1)))
    return build.not_(emit.halve(is_sure, build.and_))


@kernel
def assign_across(
    points: Points, tiles: np.ndarray, first: int, centres: Centres, labels: np.ndarray
) -> None:
    """Label the rows of `tiles`, which start at tile `first`. `labels` has room for whole tiles."""
    # Twice the error, whose (length + longest) ** 2 is at most twice the sum of their squares.
    rate, count = np.float32(4.001 * points.rounding), len(centres.places)
    base = np.float32(rate * centres.longest**2 + 1e-30 if centres.longest < 1e18 else np.inf)
    for tile in range(len(tiles)):
        top = (first + tile) * LANES
        if _label_tile(tiles[tile], centres.table, count, base, rate, labels[top:]):
            for i in range(top, smaller(top + LANES, len(points.lengths))):
                nearest = np.inf
                for c in range(count if labels[i] < 0 else 0):
                    gap = squared_gap(points.rows, i, centres, c)
                    if gap < nearest or not c:
                        labels[i], nearest = c, gap
