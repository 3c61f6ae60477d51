"""Rows as 8-bit codes, with a bound on what rounding lost.

A row v is coded as step * (code - CODE_ZERO), each row with its own step. Its slack bounds the
Euclidean distance from v to that, so the true distance of two rows differs from the distance of
their codes by at most the sum of their slacks.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from fastclf.kernels.cpu import PATH
from fastclf.kernels.distances import LARGEST_SUM, SMALLEST_SUM
from fastclf.kernels.jit import any_order_kernel, by_type, kernel
from fastclf.kernels.tiles import COARSE_BLOCK, CODE_ZERO, Source
from fastclf.kernels.vectors import (
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    Emitter,
    Value,
    emitted,
    larger,
    smaller,
)

STEP, SQUARES, SLACK = range(3)
UNIT_ROUNDOFF = 2.0**-24  # of float32
# Rows outside this range are not coded, so that no float32 in a filter overflows or underflows.
SMALLEST_CODED, LARGEST_CODED = 2.0**-40, 2.0**40
# By Cauchy-Schwarz, sums fit 16 bits if no half of a block is longer than 181. Rounding its 128
# values adds at most 5.7.
_LONGEST_COARSE_HALF = 175
# Sums fit 32 bits up to a length of 46,340. On 2 ** 18 values, rounding may add 1.5% to this.
_LONGEST_WORDS, _LARGEST_WORD = 45_000, 32_000
WIDEST_SUM = 1 << 16  # 128 * 128 times this fits 32 bits
AT_ONCE = 4  # rows of `code_products`


class Coded(NamedTuple):
    codes: np.ndarray  # (row, feature) uint8, or int16 words, which stand for themselves
    facts: np.ndarray  # (row, [STEP, SQUARES of the coded row, SLACK]) float64


def _add_code_products(emit: Emitter, sums: list[Value], a: Value, b: Value) -> list[Value]:
    """Two vectors of sums, whose difference gains the products of two vectors of codes."""
    build, count = emit.ir, a.type.count
    if "x86" in PATH.byte_dot:  # unsigned times signed bytes
        zeros = emit.splat(I8(CODE_ZERO), count)
        signed = build.xor(b, zeros)
        pairs = zip(sums, (a, zeros), strict=True)
        return [emit.call(PATH.byte_dot, old.type, old, left, signed) for old, left in pairs]
    products = []
    for half in (range(count // 2), range(count // 2, count)):
        words = (build.zext(emit.pick(v, half), ir.VectorType(I16, len(half))) for v in (a, b))
        zeros = emit.splat(I16(CODE_ZERO), len(half))
        products.append(emit.word_dot(*(build.sub(v, zeros) for v in words)))
    return [build.add(sums[0], products[0]), build.sub(sums[1], products[1])]


@emitted(types.int64)
def code_product(emit: Emitter, kinds: Any, a: Value, b: Value, coming: Value) -> Value:
    """The exact dot product of two rows of codes, while the row `coming` is fetched."""
    build, lanes = emit.ir, PATH.bits // 8
    length, vector = emit.length(kinds[0], a), ir.VectorType(I8, lanes)
    rows = emit.address(kinds[0], a), emit.address(kinds[1], b)
    zeros = ir.VectorType(I32, lanes // 4)(None)

    def vectors_step(j: Value, sums: list[Value]) -> list[Value]:
        updated = []
        for chain in range(len(sums) // 2):
            at = build.add(j, I64(chain * lanes))
            if chain * lanes % 64 == 0:
                emit.prefetch(emit.address(kinds[2], coming), at)
            pair = (emit.load(row, at, vector) for row in rows)
            updated += _add_code_products(emit, sums[2 * chain : 2 * chain + 2], *pair)
        return updated

    def add_up(total: list[Value], sums: list[Value]) -> list[Value]:
        return [build.add(total[0], build.sext(emit.halve(build.sub(*sums), build.add), I64))]

    def block_step(start: Value, total: list[Value]) -> list[Value]:
        stop = emit.math("smin", build.add(start, I64(WIDEST_SUM)), whole)
        chained = build.and_(stop, I64(-2 * lanes))
        sums = emit.fold(start, chained, 2 * lanes, [zeros] * 4, vectors_step)
        sums = [build.add(sums[0], sums[2]), build.add(sums[1], sums[3])]
        return add_up(total, emit.fold(chained, stop, lanes, sums, vectors_step))

    whole = build.and_(length, I64(-lanes))
    total = emit.fold(I64(0), whole, WIDEST_SUM, [I64(0)], block_step)

    def last_vector_step(_: Value, total: list[Value]) -> list[Value]:
        """The rows' last vector, with the codes that are already summed set to zero."""
        start = build.sub(length, I64(lanes))
        summed = emit.splat(build.trunc(build.sub(whole, start), I8), lanes)
        is_new = build.icmp_signed(">=", vector(list(range(lanes))), summed)
        left, right = (emit.load(row, start, vector) for row in rows)
        right = build.select(is_new, right, emit.splat(I8(CODE_ZERO), lanes))
        return add_up(total, _add_code_products(emit, [zeros] * 2, left, right))

    def scalar_step(j: Value, total: list[Value]) -> list[Value]:
        pair = (build.sub(build.zext(emit.load(row, j, I8), I64), I64(CODE_ZERO)) for row in rows)
        return [build.add(total[0], build.mul(*pair))]

    short = build.icmp_signed("==", whole, I64(0))
    total = emit.fold(build.select(short, length, whole), length, lanes, total, last_vector_step)
    return emit.fold(I64(0), build.select(short, length, I64(0)), 1, total, scalar_step)[0]


@emitted(types.void)
def code_products(
    emit: Emitter, kinds: Any, padded: Value, codes: Value, first: Value, out: Value
) -> None:
    """out[i] = the exact dot product of `padded` with row first + i of `codes`, for AT_ONCE rows.

    `padded` is a row of at most WIDEST_SUM codes, filled to whole vectors with CODE_ZERO. As many
    bytes are read from the start of each row.
    """
    build, lanes = emit.ir, PATH.bits // 8
    vector, zeros = ir.VectorType(I8, lanes), ir.VectorType(I32, lanes // 4)(None)
    rows = [emit.address(kinds[1], codes, build.add(first, I64(i))) for i in range(AT_ONCE)]

    def step(j: Value, sums: list[Value]) -> list[Value]:
        own, updated = emit.load(emit.address(kinds[0], padded), j, vector), []
        for i, row in enumerate(rows):
            pair = emit.load(row, j, vector), own
            updated += _add_code_products(emit, sums[2 * i : 2 * i + 2], *pair)
        return updated

    sums = emit.fold(I64(0), emit.length(kinds[0], padded), lanes, [zeros] * 2 * AT_ONCE, step)
    for i in range(AT_ONCE):
        total = emit.halve(build.sub(*sums[2 * i : 2 * i + 2]), build.add)
        emit.store(emit.address(kinds[3], out), i, build.sitofp(total, F64))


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


def _code_squares(codes: np.ndarray) -> Any:
    """The exact sum of the squares of what a row's codes stand for."""


@by_type(_code_squares)
def _code_squares_for(codes: Any) -> Callable[..., Any]:
    def of_words(codes: np.ndarray) -> Any:
        total = np.int32(0)
        for j in range(len(codes)):
            total = np.int32(total + np.int32(codes[j] * codes[j]))
        return total

    is_bytes = codes.dtype == types.uint8
    return (lambda codes: code_product(codes, codes, codes)) if is_bytes else of_words


@any_order_kernel
def encode(source: Source, first: int, out: Coded, room: np.ndarray, coarse: bool) -> None:
    """Code the source's rows from `first` on. `room` is three float32 rows.

    Coarse codes suit `CoarseCodeProducts`, and those of int16 suit `WordProducts`.
    """
    scratch, narrow_centre, centre, scale = room[0], room[1], source.centre, source.scale
    width, narrow_scale = len(scratch), np.float32(scale)
    # Where float32 holds the rows, centre and scale, it gives the same one rounding, faster.
    is_narrow = source.rows.itemsize < 8 and not len(source.gains) and 1e-18 < scale < 1e18
    for j in range(width * is_narrow):
        narrow_centre[j] = centre[j]
        is_narrow &= narrow_centre[j] == centre[j]
    in_first_half = room[2]
    for j in range(width):
        in_first_half[j] = j & 2 == 0
    is_words = out.codes.itemsize == 2
    is_whole = source.rows.itemsize == 1 and not len(source.gains) and not is_words
    zero = np.int32(0 if is_words else CODE_ZERO)
    for i in range(len(out.codes)):
        values, codes, facts = source.rows[first + i], out.codes[i], out.facts[i]
        gain = source.gains[first + i] if len(source.gains) else 1.0
        largest = np.float32(0)
        for j in range(width):
            if is_narrow:
                value = _framed(
                    np.float32(values[j]), np.float32(1), narrow_centre[j], narrow_scale
                )
            else:
                value = _framed(np.float64(values[j]), gain, centre[j], scale)
            scratch[j] = value
            largest = _larger_magnitude(largest, value)
        if not SMALLEST_CODED <= largest <= LARGEST_CODED:
            for j in range(width):
                codes[j] = zero
            facts[STEP] = facts[SQUARES] = 0.0
            too_small = largest < SMALLEST_CODED
            facts[SLACK] = 2 * SMALLEST_CODED * math.sqrt(width) if too_small else np.inf
            continue
        per_step = np.float32(_LARGEST_WORD if is_words else 63 if coarse else 127) / largest
        lost, run = np.float32(0), width if is_words else COARSE_BLOCK
        for start in range(0, width * (coarse or is_words), run):
            block = scratch[start : start + run]
            both = first_half = np.float32(0)
            for j in range(len(block)):
                square = block[j] * block[j]
                both += square
                first_half += square * in_first_half[j]
            longest = math.sqrt(both if is_words else larger(first_half, both - first_half))
            allowed = _LONGEST_WORDS if is_words else _LONGEST_COARSE_HALF
            per_step = smaller(per_step, np.float32(allowed) / longest)
        if is_whole and per_step * scale >= 1:
            per_step = np.float32(1 / scale)  # small whole numbers then lose nothing
        for j in range(width):
            in_steps = scratch[j] * per_step
            code = np.rint(in_steps)
            lost += (in_steps - code) * (in_steps - code)
            codes[j] = np.int32(code) + zero
        step, squares = 1 / np.float64(per_step), _code_squares(codes)
        # `lost` carries a rounding for each term; `in_steps` carries two, of its own size.
        slack = math.sqrt(lost * math.exp((width + 4) * UNIT_ROUNDOFF))
        slack += 4 * UNIT_ROUNDOFF * (math.sqrt(squares) + slack)
        facts[STEP], facts[SQUARES], facts[SLACK] = step, step * step * squares, step * slack


@any_order_kernel
def encode_on_grid(source: Source, first: int, out: Coded) -> None:
    """Code rows in steps of 1, clipped, which brings no two of them farther apart.

    The slack is in the 1-norm, and from the clipped row. Only that fact is filled in.
    """
    centre, scale = source.centre, source.scale
    for i in range(len(out.codes)):
        values, codes, lost = source.rows[first + i], out.codes[i], np.float32(0)
        for j in range(len(codes)):
            value = _framed(np.float64(values[j]), 1.0, centre[j], scale)
            value = smaller(larger(value, np.float32(-127)), np.float32(127))
            code = np.rint(value)
            lost += abs(value - code)
            codes[j] = np.int32(code) + CODE_ZERO
        rounding = (len(codes) + 4) * UNIT_ROUNDOFF
        out.facts[i, SLACK] = lost * math.exp(rounding) + 2 * CODE_ZERO * rounding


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
