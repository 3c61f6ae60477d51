"""The steps of soft clustering on a block of rows: scores, shares, and weighted sums.

A staged row is the row less a centre, then a 1, then the squares or only their sum. Scores and
sums are products with it. Where those would cancel, direct formulas take over.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from fastclf.kernels.class_scores import LANES, whitened_squares
from fastclf.kernels.cpu import TILE_ROWS
from fastclf.kernels.exponential import exp_all, raise_all
from fastclf.kernels.jit import any_order_kernel, inlined, kernel
from fastclf.kernels.matmul import ADDING, FLIPPED, multiply, times
from fastclf.kernels.vectors import F64, I64, Emitter, Value, as_matrix, emitted, larger, smaller

_CANCELLING = 1e-5  # of a row's squared length
BAND = 4 * TILE_ROWS


class Densities(NamedTuple):
    """Normal densities, each times its weight. Means are measured from the staged rows' centre."""

    table: np.ndarray  # (staged column, padded component), or no rows if all are direct
    direct: np.ndarray  # the components that the table does not serve
    means: np.ndarray
    log_norms: np.ndarray
    planes: np.ndarray  # of `normal_deviances`, for direct components of diagonal covariance
    panels: np.ndarray  # of `whitened_squares`, for each component or one for all
    zeros: np.ndarray  # a cell for each column


@any_order_kernel
def stage(rows: np.ndarray, centre: np.ndarray, with_squares: bool, out: np.ndarray) -> None:
    width = len(centre)
    for i in range(len(rows)):
        values, staged = rows[i], out[i]
        for j in range(width):
            staged[j] = values[j] - centre[j]
        if with_squares:
            squares = staged[width + 1 :]
            for j in range(width):
                squares[j] = staged[j] * staged[j]
        else:
            square = 0.0
            for j in range(width):
                square += staged[j] * staged[j]
            staged[width + 1] = square


@inlined
def _whitened(
    staged: np.ndarray, mean: np.ndarray, panels: np.ndarray, room: tuple[np.ndarray, np.ndarray]
) -> None:
    for i in range(len(room[1])):
        room[1][i] = 0.0
    whitened_squares(staged, mean, panels, room[0], room[1])


@kernel
def log_joints(
    staged: np.ndarray, model: Densities, room: tuple[np.ndarray, np.ndarray], out: np.ndarray
) -> None:
    """`room` is the `staged` and the `out` of `whitened_squares`. Padding gets -inf.

    The components in `planes` are left to the caller.
    """
    sums = room[1]
    if len(model.table):
        times(staged, model.table, out)
    if len(model.table) and len(model.panels):  # the square that a shared covariance leaves
        _whitened(staged, model.zeros, model.panels[0], room)
        for i in range(len(out)):
            for c in range(out.shape[1]):
                out[i, c] -= sums[i] / 2
    for c in model.direct[: len(model.direct) if len(model.panels) else 0]:
        _whitened(staged, model.means[c], model.panels[c % len(model.panels)], room)
        for i in range(len(out)):
            out[i, c] = model.log_norms[c] - sums[i] / 2
    for c in range(len(model.means), out.shape[1]):
        for i in range(len(out)):
            out[i, c] = -np.inf


def _along_row(combine: str, step: Callable[..., Value]) -> Any:
    """A function f(row, other row, a, b) for rows of whole vectors, which LLVM finds too short.

    step(emit, load, store, a, b) handles a vector, and what it returns is combined.
    """

    def along(emit: Emitter, kinds: Any, row: Value, other: Value, a: Value, b: Value) -> Value:
        rows, vector = (
            [emit.address(kinds[0], row), emit.address(kinds[1], other)],
            ir.VectorType(F64, LANES),
        )
        join, start = {
            "sum": (emit.ir.fadd, 0.0),
            "max": (emit.larger, -math.inf),
        }[combine]

        def visit(at: Value, known: list[Value]) -> list[Value]:
            def store(side: int, value: Value) -> Value:
                emit.store(rows[side], at, value)
                return value

            numbers = emit.splat(a, LANES), emit.splat(b, LANES)
            return [
                join(
                    step(emit, lambda side: emit.load(rows[side], at, vector), store, *numbers),
                    known[0],
                )
            ]

        return emit.halve(
            emit.fold(I64(0), emit.length(kinds[0], row), LANES, [vector(start)], visit)[0], join
        )

    return emitted(types.float64)(along)


def _update(emit: Emitter, load: Any, store: Any, factor: Value, _: Value) -> Value:
    old, new = load(1), emit.ir.fmul(load(0), factor)
    return emit.math("fabs", emit.ir.fsub(store(1, new), old))


def _ratio(emit: Emitter, load: Any, store: Any, least: Value, square: Value) -> Value:
    gap = emit.ir.fadd(load(0), square)
    ratio = emit.ir.select(
        emit.ir.fcmp_ordered(">", gap, least), emit.ir.fdiv(least, gap), gap.type(1)
    )
    return store(1, store(0, ratio))


# Each names what it does to the first row, given the other row and the numbers a and b.
_most_times_a = _along_row("max", lambda emit, load, store, a, b: emit.ir.fmul(load(0), a))
_sum = _along_row("sum", lambda emit, load, store, a, b: load(0))
_times_a_plus_b = _along_row(
    "sum", lambda emit, load, store, a, b: store(0, emit.math("fmuladd", load(0), a, b))
)
_times_other_times_a = _along_row(
    "sum", lambda emit, load, store, a, b: store(0, emit.ir.fmul(emit.ir.fmul(load(0), load(1)), a))
)
_times_a_into_other = _along_row("max", _update)  # returns the largest change
_a_over_itself_plus_b = _along_row("sum", _ratio)  # at most 1, and into both


@kernel
def to_shares(scores: np.ndarray, flat: np.ndarray, logs: np.ndarray) -> float:
    """Replace each row by its softmax. `logs` gets the log of its sum; their total is returned."""
    for i in range(len(scores)):
        logs[i] = top = _most_times_a(scores[i], scores[i], 1.0, 0.0)
        _times_a_plus_b(scores[i], scores[i], 1.0, -top)
    exp_all(flat)
    total = 0.0
    for i in range(len(scores)):
        own = _sum(scores[i], scores[i], 0.0, 0.0)
        _times_a_plus_b(scores[i], scores[i], 1 / own, 0.0)
        logs[i] += math.log(own)
        total += logs[i]
    return total


@kernel
def add_direct(
    staged: np.ndarray,
    shares: np.ndarray,
    direct: np.ndarray,
    origins: np.ndarray,
    negligible: float,
    room: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add the weighted moments about origins[c] to out[k], for each c = direct[k].

    With z = (row - origin, 1), out[k] gets the lower triangle of z z', or if it has no more rows
    than z is long, z and its squares. Each BAND of the triangle's rows is packed at the start of
    its place. `room` is two blocks as wide as `out`, and as long as `staged`.
    """
    width, gaps, weighed = origins.shape[1], room[0], room[1]
    for k in range(len(direct)):
        c, total, count = direct[k], out[k], 0
        origin = origins[c]
        for i in range(len(staged)):
            share, row = shares[i, c], staged[i]
            if not share > negligible:
                continue
            if len(total) <= width + 1:
                sums, squares = total[0], total[1]
                for j in range(width):
                    gap = row[j] - origin[j]
                    sums[j] += share * gap
                    squares[j] += share * gap * gap
                sums[width] += share
                continue
            own, scaled = gaps[count], weighed[count]
            for j in range(width):
                own[j] = row[j] - origin[j]
                scaled[j] = share * own[j]
            own[width], scaled[width], count = 1.0, share, count + 1
        for top in range(0, width + 1 if count else 0, BAND):
            rows, columns = smaller(BAND, width + 1 - top), smaller(top + BAND, out.shape[2])
            band = as_matrix(total[top], 0, rows, columns)
            multiply(weighed, top, gaps[:count], band, np.int64(FLIPPED + ADDING))


@kernel
def fuzzy_block(
    staged: np.ndarray,
    model: tuple[np.ndarray, np.ndarray, float],
    room: tuple[np.ndarray, np.ndarray, np.ndarray],
    memberships: np.ndarray,
    sums: np.ndarray,
) -> tuple[float, float]:
    """Update the memberships, and add staged.T @ memberships ** m to `sums` unless that is empty.

    `model` is the centres, their `fuzzy_table`, and m. `room` is the scores, flat scratch of their
    size, and two cells for each row. Returns the objective, and the largest change of a membership.
    """
    (centres, table, m), (ratios, spare, nearest), total, change = model, room, 0.0, 0.0
    powers, width = as_matrix(spare, 0, len(ratios), ratios.shape[1]), centres.shape[1]
    times(staged, table, ratios)
    for i in range(len(staged)):
        row, own = staged[i], ratios[i]
        square, least = row[width + 1], -_most_times_a(own, own, -1.0, 0.0)
        if least + square < _CANCELLING * square:
            for c in range(len(centres)):
                own[c] += square
                if own[c] < _CANCELLING * square:
                    own[c] = 0.0
                    for j in range(width):
                        own[c] += (row[j] - centres[c, j]) ** 2
            square, least = 0.0, -_most_times_a(own, own, -1.0, 0.0)
        nearest[i] = least + square
        _a_over_itself_plus_b(own, powers[i], least + square, square)
    if m != 2:
        raise_all(spare[: ratios.size], 1 / (m - 1))
    for i in range(len(staged)):
        nearest[len(staged) + i] = inverse = 1 / _sum(powers[i], powers[i], 0.0, 0.0)
        change = larger(_times_a_into_other(powers[i], memberships[i], inverse, 0.0), change)
    factors = nearest[len(staged) : 2 * len(staged)]
    if m != 2:
        raise_all(factors, m - 1)
    for i in range(len(staged)):  # a membership ** (m - 1) is its ratio times this factor
        _times_other_times_a(ratios[i], memberships[i], factors[i], 0.0)
        total += nearest[i] * factors[i]
    if len(sums):
        multiply(staged, np.int64(0), ratios, sums, np.int64(FLIPPED + ADDING))
    return total, change


@kernel
def fuzzy_table(sums: np.ndarray, centres: np.ndarray, table: np.ndarray) -> None:
    """Move each centre that has any weight in `sums` to its mean, and make their table.

    Staged rows times that are the squared distances, less the rows' own squares.
    """
    count, width = centres.shape
    for c in range(count):
        centre, square, weight = centres[c], 0.0, sums[width, c]
        for j in range(width):
            centre[j] = sums[j, c] / weight if weight > 0 else centre[j]
            table[j, c], square = -2 * centre[j], square + centre[j] * centre[j]
        table[width, c] = square
    for c in range(count, table.shape[1]):
        table[width, c] = np.inf
