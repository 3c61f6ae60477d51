"""Comparing a strip's sums with the queries' limits, in vectors and without branches.

A pair's key is sum * (query's FACTOR) * (row's FACTOR) + both OFFSETs. The pair passes unless its
key exceeds the square of the sum of their REACHes, so NaN passes.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from fastclf.kernels.vectors import F32, I32, I64, Emitter, Value, emitted

SIEVE_LANES = 32
CHUNK = 64  # a multiple of every panel's width
OFFSET, FACTOR, REACH = range(3)
_VECTOR = ir.VectorType(F32, SIEVE_LANES)


class Sums(NamedTuple):
    """All float32. Queries are taken CHUNK at a time, so that their cells stay in the L1 cache."""

    cells: np.ndarray  # (row of the strip, query of the chunk)
    of_query: np.ndarray  # ([OFFSET, FACTOR, REACH], query padded to whole chunks)
    of_row: np.ndarray  # (row of the strip, [OFFSET, FACTOR, REACH])


class Seeds(NamedTuple):
    """Rows are dealt in turn into piles, and each query keeps its most promising row of each."""

    keys: np.ndarray  # (pile, padded query) float32; starts as inf
    rows: np.ndarray  # int32


def _over_pairs(
    emit: Emitter, kind: Any, sums: Value, origin: Value, count: Value, visit: Callable[..., Value]
) -> Value:
    """Fold `visit(state, row, first query, keys less the row's offset, offset, reaches)`."""
    build = emit.ir
    cells, of_query, of_row = (build.extract_value(sums, field) for field in range(3))
    cells_at, rows_at = emit.address(kind[0], cells), emit.address(kind[2], of_row)

    def queries_step(column: Value, state: list[Value]) -> list[Value]:
        first = build.add(origin, column)
        own = [emit.load(emit.address(kind[1], of_query, I64(i)), first, _VECTOR) for i in range(3)]

        def row_step(row: Value, state: list[Value]) -> list[Value]:
            at = build.gep(rows_at, [build.mul(row, I64(3))])
            other = [emit.splat(emit.load(at, i, F32), SIEVE_LANES) for i in range(3)]
            scaled = emit.load(cells_at, build.add(build.mul(row, I64(CHUNK)), column), _VECTOR)
            keys = emit.math("fmuladd", build.fmul(scaled, own[FACTOR]), other[FACTOR], own[OFFSET])
            reaches = build.fadd(own[REACH], other[REACH])
            return [visit(state[0], row, first, keys, other[OFFSET], reaches)]

        return emit.fold(I64(0), count, 1, state, row_step)

    return emit.fold(I64(0), I64(CHUNK), SIEVE_LANES, [I64(0)], queries_step)[0]


@emitted(types.int64)
def sift(emit: Emitter, kinds: Any, sums: Value, origin: Value, count: Value, hits: Value) -> Value:
    """List what passes in the chunk from query `origin`, and return the list's length.

    A hit is an int64: a bit for each of SIEVE_LANES queries, then 8 bits for the row of the strip,
    then the first of those queries.
    """
    build, hits_at = emit.ir, emit.address(kinds[3], hits)

    def visit(found: Value, row: Value, first: Value, *vectors: Value) -> Value:
        keys, offset, reaches = vectors
        allowed = emit.math("fmuladd", reaches, reaches, build.fneg(offset))
        mask = build.zext(build.bitcast(build.fcmp_unordered("<=", keys, allowed), I32), I64)
        place = build.add(build.shl(first, I64(40)), build.shl(row, I64(32)))
        emit.store(hits_at, found, build.or_(place, mask))
        return build.add(found, build.zext(build.icmp_signed("!=", mask, I64(0)), I64))

    return _over_pairs(emit, kinds[0], sums, origin, count, visit)


@emitted(types.void)
def deal(
    emit: Emitter, kinds: Any, sums: Value, origin: Value, count: Value, cards: Value, seeds: Value
) -> None:
    """Offer each row of the strip to a pile; `cards` has its pile and its number."""
    build = emit.ir

    def visit(state: Value, row: Value, first: Value, *vectors: Value) -> Value:
        pile, number = (emit.load(emit.address(kinds[3], cards, row), i, I64) for i in (0, 1))
        keys_at, rows_at = (
            emit.address(kinds[4][field], build.extract_value(seeds, field), pile)
            for field in (0, 1)
        )
        keys, old = build.fadd(*vectors[:2]), emit.load(keys_at, first, _VECTOR)
        lower = build.fcmp_ordered("<", keys, old)
        rows = emit.splat(build.trunc(number, I32), SIEVE_LANES)
        emit.store(keys_at, first, build.select(lower, keys, old))
        emit.store(rows_at, first, build.select(lower, rows, emit.load(rows_at, first, rows.type)))
        return state

    _over_pairs(emit, kinds[0], sums, origin, count, visit)
