"""Matrix products of small, unpacked operands, for loops that cannot call threaded BLAS.

Lanes run along the rows of the right operand and of the result. The left one's values are
broadcast, so it may as well be read transposed. A cell's sum has one order, whatever the shapes.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from fastclf.kernels.cpu import PATH, TILE_ROWS
from fastclf.kernels.jit import inlined, kernel
from fastclf.kernels.vectors import I64, Emitter, Value, emitted, smaller

VECTOR_BYTES = PATH.bits // 8
FLIPPED, ADDING = 1, 2
DOT_ROWS, _DOT_DEPTH = 4, 1024
_PANEL_BYTES = 16 << 10  # of the right operand, which should stay in the L1 cache


@emitted(types.void)
def _multiply(
    emit: Emitter, kinds: Any, a: Value, first: Value, b: Value, out: Value, mode: Value
) -> None:
    build, element = emit.ir, emit.context.get_data_type(kinds[3].dtype)
    lanes = PATH.bits // kinds[3].dtype.bitwidth
    vector, depth = ir.VectorType(element, lanes), emit.length(kinds[2], b)
    count, width = (build.extract_value(emit.array(kinds[3], out).shape, axis) for axis in (0, 1))
    flipped, adding = (
        build.icmp_signed("!=", build.and_(mode, I64(flag)), I64(0)) for flag in (FLIPPED, ADDING)
    )
    pitch = build.extract_value(emit.array(kinds[0], a).shape, 1)
    down, along = build.select(flipped, I64(1), pitch), build.select(flipped, pitch, I64(1))

    def tile(top: Value, left: Value, start: Value, stop: Value, vectors: int) -> list[Value]:
        # Rows past the end repeat the last one.
        last = build.sub(count, I64(1))
        rows = [emit.math("smin", build.add(top, I64(r)), last) for r in range(TILE_ROWS)]
        origin = emit.address(kinds[0], a)
        lines = [build.gep(origin, [build.mul(build.add(first, row), down)]) for row in rows]
        cells = [
            (emit.address(kinds[3], out, row, left), v * lanes)
            for row in rows
            for v in range(vectors)
        ]

        def step(k: Value, sums: list[Value]) -> list[Value]:
            at, before = emit.address(kinds[2], b, k, left), iter(sums)
            parts = [emit.load(at, v * lanes, vector) for v in range(vectors)]
            values = (emit.load(line, build.mul(k, along), element) for line in lines)
            return [
                emit.math("fmuladd", factor, part, next(before))
                for factor in (emit.splat(value, lanes) for value in values)
                for part in parts
            ]

        totals = emit.fold(start, stop, 1, [vector(None)] * len(cells), step)
        with build.if_else(build.or_(adding, build.icmp_signed(">", start, I64(0)))) as branches:
            with branches[0]:
                sums = [
                    build.fadd(emit.load(*at, vector), t)
                    for at, t in zip(cells, totals, strict=True)
                ]
                for at, total in zip(cells, sums, strict=True):
                    emit.store(*at, total)
            with branches[1]:
                for at, total in zip(cells, totals, strict=True):
                    emit.store(*at, total)
        return []

    block = _PANEL_BYTES // (2 * VECTOR_BYTES)

    def over_block(start: Value, _: Any) -> list[Value]:
        stop, done, vectors = (
            emit.math("smin", build.add(start, I64(block)), depth),
            I64(0),
            PATH.tile_vectors,
        )
        while vectors:

            def over_panel(left: Value, _: Any, vectors: int = vectors) -> list[Value]:
                return emit.fold(
                    I64(0),
                    count,
                    TILE_ROWS,
                    [],
                    lambda top, _: tile(top, left, start, stop, vectors),
                )

            whole = build.and_(width, I64(-vectors * lanes))
            emit.fold(done, whole, vectors * lanes, [], over_panel)
            done, vectors = whole, vectors // 2
        return []

    emit.fold(I64(0), depth, block, [], over_block)


@kernel
def multiply(a: np.ndarray, first: int, b: np.ndarray, out: np.ndarray, mode: int) -> None:
    """out = A[first : first + len(out), : len(b)] @ b[:, : out.shape[1]], where A is `a`.

    With FLIPPED in `mode`, A is a.T; with ADDING, the product is added. All are of one float
    type, `b` has a row at least, and a row of `out` is whole vectors.
    """
    _multiply(a, first, b, out, mode)


@emitted(types.void)
def _add_dots(emit: Emitter, kinds: Any, a: Value, b: Value, span: Value, out: Value) -> None:
    build, element = emit.ir, emit.context.get_data_type(kinds[3].dtype)
    vector = ir.VectorType(element, PATH.bits // kinds[3].dtype.bitwidth)
    top, start, stop = (build.extract_value(span, field) for field in range(3))
    rows = [build.add(top, I64(r)) for r in range(DOT_ROWS)]

    def tile(first: Value, lines: int) -> list[Value]:
        columns = [build.add(first, I64(c)) for c in range(lines)]

        def step(j: Value, sums: list[Value]) -> list[Value]:
            parts = [emit.load(emit.address(kinds[1], b, c), j, vector) for c in columns]
            values, before = (
                (emit.load(emit.address(kinds[0], a, r), j, vector) for r in rows),
                iter(sums),
            )
            return [emit.math("fmuladd", x, part, next(before)) for x in values for part in parts]

        cells = [emit.address(kinds[3], out, r, c) for r in rows for c in columns]
        totals = emit.fold(start, stop, vector.count, [vector(None)] * len(cells), step)
        for at, total in zip(cells, totals, strict=True):
            emit.store(at, 0, build.fadd(emit.load(at, 0, element), emit.halve(total, build.fadd)))
        return []

    done, count = I64(0), emit.length(kinds[1], b)
    for lines in range(PATH.tile_vectors + 1, 0, -1):
        whole = build.sub(count, build.srem(build.sub(count, done), I64(lines)))
        emit.fold(done, whole, lines, [], lambda first, _, lines=lines: tile(first, lines))  # type: ignore[misc]
        done = whole


@kernel
def dots(a: np.ndarray, count: int, b: np.ndarray, out: np.ndarray) -> None:
    """out[:count, : len(b)] = a[:count, : b.shape[1]] @ b.T, with lanes along the rows of both.

    For a `b` of too few rows to fill vectors. Those are whole vectors long, and `a` and `out`
    have `count` rounded up to DOT_ROWS.
    """
    for top in range(0, count, DOT_ROWS):
        for row in range(top, top + DOT_ROWS):
            for c in range(len(b)):
                out[row, c] = 0
        for start in range(0, b.shape[1], _DOT_DEPTH):
            _add_dots(a, b, (top, start, smaller(start + _DOT_DEPTH, b.shape[1])), out)


@inlined
def times(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    multiply(a, np.int64(0), b, out, np.int64(0))


@inlined
def flipped_times(a: np.ndarray, first: int, b: np.ndarray, out: np.ndarray, adding: bool) -> None:
    multiply(a, np.int64(first), b, out, np.int64(FLIPPED + ADDING * adding))


@kernel
def stage_rows(
    rows: np.ndarray, members: np.ndarray, centre: np.ndarray, scale: np.ndarray, out: np.ndarray
) -> None:
    """out[k, :width] = (rows[members[k]] - centre) * scale, or the rows as they are if `centre`
    is empty. Further columns are left alone."""
    for k in range(len(members)):
        values, staged = rows[members[k]], out[k]
        if len(centre):
            for j in range(len(values)):
                staged[j] = (values[j] - centre[j]) * scale[j]
        else:
            for j in range(len(values)):
                staged[j] = values[j]
