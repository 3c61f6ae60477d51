"""Gram values from the sums of `tiles`, stored in a block or weighed while they are in cache."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from fastclf.kernels.cpu import PATH, TILE_ROWS
from fastclf.kernels.exponential import emit_exp, exp, in_chains
from fastclf.kernels.jit import any_order_kernel, kernel
from fastclf.kernels.tiles import Panels, sum_staged
from fastclf.kernels.transposition import SIDE, turn_square
from fastclf.kernels.vectors import F32, F64, I64, Emitter, Value, emitted, like, smaller

PLAIN, DECAY, POWER, TANH = range(4)
OUTPUT_LANES = PATH.bits // 64


class Formula(NamedTuple):
    """A Gram value is shape(gain * (factor * sum + down[i] + across[j]) + offset)."""

    shape: int
    degree: int
    gain: float
    offset: float
    factor: float
    by_sum: np.ndarray = np.empty(0)  # if not empty, the value for each sum, which is whole


class Weights(NamedTuple):
    """Column j of segment s adds coef[j, c] times its Gram value to output slots[s, c]."""

    coef: np.ndarray  # one column, or a multiple of OUTPUT_LANES
    starts: np.ndarray
    slots: np.ndarray


@emitted(types.void)
def _decay_row(
    emit: Emitter, kinds: Any, cells: Value, across: Value, numbers: Value, values: Value
) -> None:
    """The DECAY values of one row; `numbers` is (gain, factor, the row's term)."""
    build = emit.ir
    given, wanted = (emit.context.get_data_type(kinds[i].dtype) for i in (0, 3))
    gain, factor, own = (build.extract_value(numbers, field) for field in range(3))
    # Both parts have the gain's sign, or an infinite sum would give NaN.
    high = build.fptrunc(build.fmul(gain, F64(1 - 2.0**-22)), F32)
    low = build.fptrunc(build.fsub(gain, build.fpext(high, F64)), F32)

    def decay(j: Value, lanes: int) -> None:
        sums = emit.load(emit.address(kinds[0], cells), j, ir.VectorType(given, lanes))
        if given == wanted == F32:  # squared gaps, which need no terms
            rest = build.fmul(emit.splat(low, lanes), sums)
            power = emit.math("fmuladd", emit.splat(high, lanes), sums, rest)
        else:
            terms = emit.load(emit.address(kinds[1], across), j, like(sums, F64))
            sums = sums if given == F64 else build.fpext(sums, terms.type)
            terms = build.fadd(emit.splat(own, lanes), terms)
            total = emit.math("fmuladd", emit.splat(factor, lanes), sums, terms)
            power = build.fmul(emit.splat(gain, lanes), total)
            power = power if wanted == F64 else build.fptrunc(power, like(power, F32))
            power = build.select(
                build.fcmp_ordered(">", power, power.type(0)), power.type(0), power
            )
        emit.store(emit.address(kinds[3], values), j, emit_exp(emit, power))

    in_chains(emit, emit.length(kinds[1], across), kinds[3].dtype.bitwidth, decay)


@kernel
def shape_values(
    formula: Formula, sums: np.ndarray, down: np.ndarray, across: np.ndarray, out: Any, left: int
) -> None:
    """Fill out[i, left + j] from sums[i, j]. Float32 is for PLAIN and DECAY only."""
    shape, degree, gain, offset, factor, by_sum = formula
    count = len(across)
    for i in range(len(down)):
        cells, values, own = sums[i], out[i][left:], down[i]
        if len(by_sum):
            for j in range(count):
                values[j] = by_sum[np.uint32(np.int32(cells[j]))]
        elif shape == PLAIN:
            for j in range(count):
                values[j] = factor * cells[j] + (own + across[j])
        elif shape == DECAY:
            _decay_row(cells, across, (gain, factor, own), values)
        elif shape == TANH:
            for j in range(count):
                total = factor * cells[j] + (own + across[j])
                values[j] = 1 - 2 / (exp(2 * (gain * total + offset)) + 1)
        else:
            for j in range(count):
                values[j] = 1.0
            squarings = 0
            while degree >> squarings > 1:
                squarings += 1
            for bit in range(squarings, -1, -1):
                is_set = degree >> bit & 1
                for j in range(count):
                    base = gain * (factor * cells[j] + (own + across[j])) + offset
                    values[j] *= values[j] * (base if is_set else 1.0)


@emitted(types.void)
def _weigh_lanes(
    emit: Emitter, kinds: Any, values: Value, row: Value, coef: Value, span: Value, out: Value
) -> None:
    """out = values[row:, start:stop] @ coef[start:stop, lane:], for one tile of `out`."""
    build, vector = emit.ir, ir.VectorType(F64, OUTPUT_LANES)
    start, stop, lane = (build.extract_value(span, field) for field in range(3))
    element = emit.context.get_data_type(kinds[0].dtype)
    rows = [emit.address(kinds[0], values, build.add(row, I64(r))) for r in range(TILE_ROWS)]

    def one_column(j: Value, sums: list[Value]) -> list[Value]:
        weights = emit.load(emit.address(kinds[2], coef, j, lane), 0, vector)
        cells = [build.fpext(emit.load(at, j, element), F64) for at in rows]
        return [
            emit.math("fmuladd", emit.splat(cell, OUTPUT_LANES), weights, total)
            for cell, total in zip(cells, sums, strict=True)
        ]

    for r, total in enumerate(emit.fold(start, stop, 1, [vector(None)] * TILE_ROWS, one_column)):
        emit.store(emit.address(kinds[4], out, I64(r)), 0, total)


@any_order_kernel
def weigh_values(values: np.ndarray, weights: Weights, lanes: np.ndarray, out: np.ndarray) -> None:
    """Add the weighed values[i] to out[i].

    `values` has len(out) rows, rounded up to TILE_ROWS. `lanes` is (TILE_ROWS, OUTPUT_LANES).
    """
    coef, starts, slots = weights
    outputs = slots.shape[1]
    for segment in range(len(slots)):
        start, stop = starts[segment], starts[segment + 1]
        if coef.shape[1] == 1:
            part = coef[start:stop]
            for i in range(len(out)):
                cells, total = values[i][start:stop], 0.0
                for j in range(len(cells)):
                    total += cells[j] * part[j, 0]
                out[i, slots[segment, 0]] += total
            continue
        for lane in range(0, outputs, OUTPUT_LANES):
            for row in range(0, len(out), TILE_ROWS):
                _weigh_lanes(values, row, coef, (start, stop, lane), lanes)
                for c in range(smaller(OUTPUT_LANES, outputs - lane)):
                    slot = np.uint32(slots[segment, lane + c])
                    for r in range(smaller(TILE_ROWS, len(out) - row)):
                        out[row + r, slot] += lanes[r, c]


class Strip(NamedTuple):
    """One thread's room for a few rows, on their way from stored rows to Gram values."""

    staged: np.ndarray
    zero: Any  # is subtracted from staged values, and has their type
    terms: np.ndarray
    sums: np.ndarray
    values: np.ndarray
    lanes: np.ndarray


@kernel
def dense_values(
    panels: Panels,
    across: np.ndarray,
    formula: Formula,
    side: tuple[np.ndarray, np.ndarray, np.ndarray],
    strip: Strip,
    block: tuple[np.ndarray, int],
    weighed: tuple[Weights, np.ndarray],
) -> None:
    """Pair rows[members] with the packed rows; `side` is (rows, their terms, members).

    `block` is (out, first column). If that has no rows, `weighed` (weights, out) is used.
    """
    (rows, terms, members), (out, left), (weights, totals) = side, block, weighed
    at_once = len(strip.terms)
    for first in range(0, len(members), at_once):
        count = smaller(at_once, len(members) - first)
        for i in range(count):
            stored, staged = rows[members[first + i]], strip.staged[i]
            strip.terms[i] = terms[members[first + i]]
            for j in range(len(stored)):
                staged[j] = stored[j] - strip.zero
        sum_staged(panels, np.int64(0), strip.staged, count, strip.sums)
        values = out[first:] if len(out) else strip.values
        shape_values(formula, strip.sums, strip.terms[:count], across, values, left)
        if not len(out):
            weigh_values(values, weights, strip.lanes, totals[first : first + count])


@kernel
def mirror(block: np.ndarray, top: int, bottom: int, left: int, right: int) -> None:
    """Copy block[top:bottom, left:right] across the diagonal, which it must not touch."""
    last_row, last_column = bottom - (bottom - top) % SIDE, right - (right - left) % SIDE
    for band in range(top, last_row, 8 * SIDE):
        for column in range(left, last_column, SIDE):
            for row in range(band, smaller(band + 8 * SIDE, last_row), SIDE):
                turn_square(block, column, block, column, row)
    for row in range(top, bottom):
        for column in range(last_column if row < last_row else left, right):
            block[column, row] = block[row, column]


@kernel
def pick_cells(matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    """out[i, j] = matrix[rows[i], columns[j]]. With rising indices, `out` may be `matrix`."""
    for i in range(len(rows)):
        stored, picked = matrix[rows[i]], out[i]
        for j in range(len(columns)):
            picked[j] = stored[np.uint32(columns[j])]


@any_order_kernel
def row_moments(rows: np.ndarray, origin: float, sums: np.ndarray, squares: np.ndarray) -> None:
    """The sum of (value - origin) in each row, and of its square."""
    for i in range(len(rows)):
        values, total, squared = rows[i], 0.0, 0.0
        for j in range(len(values)):
            gap = values[j] - origin
            total += gap
            squared += gap * gap
        sums[i], squares[i] = total, squared
