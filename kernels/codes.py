"""Rows as 8-bit codes, with a bound on what rounding lost.

A row v is coded as step * (code - CODE_ZERO), each row with its own step. Its slack bounds the
Euclidean distance from v to that, so the true distance of two rows differs from the distance of
their codes by at most the sum of their slacks.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from fastclf.kernels.cpu import PATH
from fastclf.kernels.distances import LARGEST_SUM, SMALLEST_SUM
from fastclf.kernels.jit import any_order_kernel, inlined, kernel
from fastclf.kernels.tiles import CODE_ZERO, Source
from fastclf.kernels.vectors import F32, I8, I16, I32, I64, Emitter, Value, emitted

STEP, SQUARES, SLACK = range(3)
UNIT_ROUNDOFF = 2.0**-24  # of float32
# Rows outside this range are not coded, so that no float32 in a filter overflows or underflows.
SMALLEST_CODED, LARGEST_CODED = 2.0**-40, 2.0**40
_SUMMED_AT_ONCE = 1 << 16  # 128 * 128 times this fits 32 bits


class Coded(NamedTuple):
    codes: np.ndarray  # (row, feature) uint8
    facts: np.ndarray  # (row, [STEP, SQUARES of the coded row, SLACK]) float64


@emitted(types.int64)
def _code_product(
    emit: Emitter, kinds: Any, a: Value, b: Value, start: Value, stop: Value
) -> Value:
    build, lanes = emit.ir, PATH.bits // 16

    def read(kind: types.Array, codes: Value, j: Value, count: int) -> Value:
        loaded = emit.load(emit.address(kind, codes), j, ir.VectorType(I8, count))
        words = build.zext(loaded, ir.VectorType(I16, count))
        return build.sub(words, emit.splat(I16(CODE_ZERO), count))

    def vector_step(j: Value, sums: list[Value]) -> list[Value]:
        products = emit.word_dot(read(kinds[0], a, j, lanes), read(kinds[1], b, j, lanes))
        return [build.add(sums[0], products)]

    def scalar_step(j: Value, total: list[Value]) -> list[Value]:
        product = build.mul(read(kinds[0], a, j, 1), read(kinds[1], b, j, 1))
        return [build.add(total[0], build.sext(build.extract_element(product, I32(0)), I32))]

    whole = build.add(start, build.and_(build.sub(stop, start), I64(-lanes)))
    sums = emit.fold(start, whole, lanes, [ir.VectorType(I32, lanes // 2)(None)], vector_step)
    total = emit.fold(whole, stop, 1, [emit.halve(sums[0], build.add)], scalar_step)
    return build.sext(total[0], I64)


@inlined
def code_product(a: np.ndarray, b: np.ndarray) -> int:
    """The exact dot product of two rows of codes."""
    total = 0
    for start in range(0, len(a), _SUMMED_AT_ONCE):
        total += _code_product(a, b, start, min(start + _SUMMED_AT_ONCE, len(a)))
    return total


@emitted(types.float32)
def _larger_magnitude(emit: Emitter, _kinds: Any, largest: Value, value: Value) -> Value:
    """Compares bit patterns: that vectorises, and NaN counts as the largest of all."""
    magnitude = emit.ir.and_(emit.ir.bitcast(value, I32), I32(0x7FFFFFFF))
    return emit.ir.bitcast(emit.math("smax", emit.ir.bitcast(largest, I32), magnitude), F32)


@emitted(types.float32)
def _framed(
    emit: Emitter, _kinds: Any, value: Value, gain: Value, centre: Value, scale: Value
) -> Value:
    """(value * gain - centre) * scale, in this order whatever the kernel's fastmath flags."""
    build = emit.ir
    gap = build.fsub(build.fmul(value, gain, flags=["nsz"]), centre, flags=["nsz"])
    return build.fptrunc(build.fmul(gap, scale, flags=["nsz"]), F32)


@any_order_kernel
def encode(source: Source, first: int, out: Coded, scratch: np.ndarray) -> None:
    """Code the source's rows from `first` on. `scratch` is one float32 row."""
    width, centre, scale = len(scratch), source.centre, source.scale
    for i in range(len(out.codes)):
        values, codes, facts = source.rows[first + i], out.codes[i], out.facts[i]
        gain = source.gains[first + i] if len(source.gains) else 1.0
        largest = np.float32(0)
        for j in range(width):
            value = _framed(np.float64(values[j]), gain, centre[j], scale)
            scratch[j] = value
            largest = _larger_magnitude(largest, value)
        if not SMALLEST_CODED <= largest <= LARGEST_CODED:
            for j in range(width):
                codes[j] = CODE_ZERO
            facts[STEP] = facts[SQUARES] = 0.0
            too_small = largest < SMALLEST_CODED
            facts[SLACK] = 2 * SMALLEST_CODED * math.sqrt(width) if too_small else np.inf
            continue
        per_step, lost = np.float32(127) / largest, np.float32(0)
        for j in range(width):
            in_steps = scratch[j] * per_step
            code = np.rint(in_steps)
            lost += (in_steps - code) * (in_steps - code)
            codes[j] = np.int32(code) + CODE_ZERO
        step, squares = 1 / np.float64(per_step), code_product(codes, codes)
        # `lost` carries a rounding for each term; `in_steps` carries two, of its own size.
        slack = math.sqrt(lost * math.exp((width + 4) * UNIT_ROUNDOFF))
        slack += 4 * UNIT_ROUNDOFF * (math.sqrt(squares) + slack)
        facts[STEP], facts[SQUARES], facts[SLACK] = step, step * step * squares, step * slack


@kernel
def describe_bytes(out: Coded) -> None:
    """Fill in the facts of byte rows that serve as their own codes."""
    for i in range(len(out.codes)):
        out.facts[i, STEP], out.facts[i, SLACK] = 1.0, 0.0
        out.facts[i, SQUARES] = code_product(out.codes[i], out.codes[i])


@any_order_kernel
def inverse_lengths(rows: np.ndarray, out: np.ndarray) -> None:
    """1 / length of each row, or NaN where its squares leave float64's safe range.

    NaN passes every filter, so those rows are always measured.
    """
    for i in range(len(rows)):
        values, squares = rows[i], 0.0
        for j in range(len(values)):
            squares += np.float64(values[j]) * np.float64(values[j])
        out[i] = 1 / math.sqrt(squares) if SMALLEST_SUM < squares < LARGEST_SUM else np.nan
