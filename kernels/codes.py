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
from fastclf.kernels.jit import any_order_kernel, kernel
from fastclf.kernels.tiles import COARSE_BLOCK, CODE_ZERO, Source
from fastclf.kernels.vectors import F32, I8, I16, I32, I64, Emitter, Value, emitted, larger, smaller

STEP, SQUARES, SLACK = range(3)
UNIT_ROUNDOFF = 2.0**-24  # of float32
# Rows outside this range are not coded, so that no float32 in a filter overflows or underflows.
SMALLEST_CODED, LARGEST_CODED = 2.0**-40, 2.0**40
# By Cauchy-Schwarz, sums fit 16 bits if no half of a block is longer than 181. Rounding its 128
# values adds at most 5.7.
_LONGEST_COARSE_HALF = 175
_SUMMED_AT_ONCE = 1 << 16  # 128 * 128 times this fits 32 bits


class Coded(NamedTuple):
    codes: np.ndarray  # (row, feature) uint8
    facts: np.ndarray  # (row, [STEP, SQUARES of the coded row, SLACK]) float64


@emitted(types.int64)
def code_product(emit: Emitter, kinds: Any, a: Value, b: Value, coming: Value) -> Value:
    """The exact dot product of two rows of codes, while the row `coming` is fetched."""
    build, lanes = emit.ir, PATH.bits // 16
    length = emit.length(kinds[0], a)
    whole = build.and_(length, I64(-2 * lanes))

    def read(side: int, j: Value, count: int) -> Value:
        loaded = emit.load(emit.address(kinds[side], (a, b)[side]), j, ir.VectorType(I8, count))
        words = build.zext(loaded, ir.VectorType(I16, count))
        return build.sub(words, emit.splat(I16(CODE_ZERO), count))

    def vector_step(j: Value, sums: list[Value]) -> list[Value]:
        emit.prefetch(emit.address(kinds[2], coming), j)
        for at in (j, build.add(j, I64(lanes))):
            sums = [build.add(sums[0], emit.word_dot(read(0, at, lanes), read(1, at, lanes)))]
        return sums

    def block_step(start: Value, total: list[Value]) -> list[Value]:
        stop = emit.math("smin", build.add(start, I64(_SUMMED_AT_ONCE)), whole)
        zeros = ir.VectorType(I32, lanes // 2)(None)
        sums = emit.fold(start, stop, 2 * lanes, [zeros], vector_step)
        return [build.add(total[0], build.sext(emit.halve(sums[0], build.add), I64))]

    def scalar_step(j: Value, total: list[Value]) -> list[Value]:
        product = build.extract_element(build.mul(read(0, j, 1), read(1, j, 1)), I32(0))
        return [build.add(total[0], build.sext(product, I64))]

    total = emit.fold(I64(0), whole, _SUMMED_AT_ONCE, [I64(0)], block_step)
    return emit.fold(whole, length, 1, total, scalar_step)[0]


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
def encode(source: Source, first: int, out: Coded, scratch: np.ndarray, coarse: bool) -> None:
    """Code the source's rows from `first` on. `scratch` is one float32 row.

    Coarse codes suit `CoarseCodeProducts`.
    """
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
        if coarse:
            per_step = np.float32(63) / largest
            for start in range(0, width, COARSE_BLOCK):
                block = scratch[start : start + COARSE_BLOCK]
                both = first_half = np.float32(0)
                for j in range(len(block)):
                    square = block[j] * block[j]
                    both += square
                    first_half += square if j & 2 == 0 else np.float32(0)
                longest = math.sqrt(larger(first_half, both - first_half))
                per_step = smaller(per_step, np.float32(_LONGEST_COARSE_HALF) / longest)
        for j in range(width):
            in_steps = scratch[j] * per_step
            code = np.rint(in_steps)
            lost += (in_steps - code) * (in_steps - code)
            codes[j] = np.int32(code) + CODE_ZERO
        step, squares = 1 / np.float64(per_step), code_product(codes, codes, codes)
        # `lost` carries a rounding for each term; `in_steps` carries two, of its own size.
        slack = math.sqrt(lost * math.exp((width + 4) * UNIT_ROUNDOFF))
        slack += 4 * UNIT_ROUNDOFF * (math.sqrt(squares) + slack)
        facts[STEP], facts[SQUARES], facts[SLACK] = step, step * step * squares, step * slack


@kernel
def describe_bytes(out: Coded) -> None:
    """Fill in the facts of byte rows that serve as their own codes."""
    for i in range(len(out.codes)):
        codes, coming = out.codes[i], out.codes[smaller(i + 1, len(out.codes) - 1)]
        out.facts[i, STEP], out.facts[i, SLACK] = 1.0, 0.0
        out.facts[i, SQUARES] = code_product(codes, codes, coming)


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
