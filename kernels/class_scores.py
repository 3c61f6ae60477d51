"""Scores of dense rows for each class, in float64 register tiles.

Classes are few and rows may be long, so vector lanes run along a row. A strip of rows is staged
once, a block of columns at a time, and meets every class while it is in cache. For short rows,
and for triangular matrices, lanes run across a panel of outputs instead.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from fastclf.kernels.class_sums import HAS_NAN, Reading, read_values
from fastclf.kernels.cpu import PATH
from fastclf.kernels.jit import inlined, kernel
from fastclf.kernels.vectors import F64, I64, Emitter, Value, emitted, smaller

LANES = PATH.bits // 64
ROWS, CLASSES = 8 if PATH.bits == 512 else 4, 2  # of a tile
BLOCK = 256  # columns
PANEL = 2 * LANES
STRIP = 6 * ROWS
_VECTOR = ir.VectorType(F64, LANES)


def _tile(planes: int, term: Callable[..., Value]) -> Any:
    """A function that sums `term` over staged[:, :width] for CLASSES classes from `label`."""

    def tile(
        emit: Emitter,
        kinds: Any,
        staged: Value,
        width: Value,
        model: Value,
        label: Value,
        first: Value,
        sums: Value,
    ) -> None:
        build = emit.ir
        rows = [emit.address(kinds[0], staged, I64(r)) for r in range(ROWS)]
        labels = [build.add(label, I64(c)) for c in range(CLASSES)]
        starts = [
            [emit.address(kinds[2], model, I64(plane), c, first) for plane in range(planes)]
            for c in labels
        ]

        def step(column: Value, totals: list[Value]) -> list[Value]:
            known = [[emit.load(at, column, _VECTOR) for at in start] for start in starts]
            values, before = [emit.load(row, column, _VECTOR) for row in rows], iter(totals)
            return [term(emit, next(before), x, *numbers) for x in values for numbers in known]

        totals = iter(emit.fold(I64(0), width, LANES, [_VECTOR(None)] * ROWS * CLASSES, step))
        for r in range(ROWS):
            for c in labels:
                cell = emit.address(kinds[5], sums, I64(r), c)
                total = emit.halve(next(totals), build.fadd)
                emit.store(cell, 0, build.fadd(emit.load(cell, 0, F64), total))

    return emitted(types.void)(tile)


def _product(emit: Emitter, total: Value, x: Value, weight: Value) -> Value:
    return emit.math("fmuladd", x, weight, total)


def _square(emit: Emitter, total: Value, x: Value, mean: Value, scale: Value) -> Value:
    z = emit.ir.fmul(emit.ir.fsub(x, mean), scale)
    return emit.math("fmuladd", z, z, total)


def _known_square(
    emit: Emitter, total: Value, x: Value, mean: Value, scale: Value, norm: Value
) -> Value:
    added = emit.ir.fadd(total, _square(emit, norm, x, mean, scale))
    return emit.ir.select(emit.ir.fcmp_ordered("ord", x, x), added, total)


_products, _squares = _tile(1, _product), _tile(2, _square)
_known_squares = _tile(3, _known_square)


@inlined
def _stage(rows: np.ndarray, first: int, width: int, reading: Reading, staged: np.ndarray) -> int:
    found = 0
    for r in range(len(rows)):
        found |= read_values(rows[r, first : first + width], reading, staged[r])
    if rows.shape[1] > BLOCK > width:  # the last vector would hold some of the block before
        for r in range(ROWS):
            for j in range(width, smaller(width + LANES, BLOCK)):
                staged[r, j] = 0.0
    return found


@kernel
def linear_scores(
    rows: np.ndarray,
    reading: Reading,
    model: np.ndarray,
    centre: np.ndarray,
    staged: np.ndarray,
    out: np.ndarray,
) -> int:
    """out += (rows - centre) @ model[0].T, returning the flags of `class_sums`.

    `model` is padded with 0 to whole tiles and vectors, and `out` to whole tiles. `staged` is
    (ROWS, BLOCK) and all 0. `centre` may be empty.
    """
    found = 0
    for top in range(0, len(rows), ROWS):
        for first in range(0, rows.shape[1], BLOCK):
            width = smaller(BLOCK, rows.shape[1] - first)
            found |= _stage(rows[top : top + ROWS], first, width, reading, staged)
            part = centre[first : first + width]
            for r in range(ROWS if len(part) else 0):
                for j in range(len(part)):
                    staged[r, j] -= part[j]
            for label in range(0, model.shape[1], CLASSES):
                _products(staged, width, model, label, first, out[top:])
    return found


@kernel
def normal_deviances(
    rows: np.ndarray,
    reading: Reading,
    model: np.ndarray,
    norms: np.ndarray,
    staged: np.ndarray,
    out: np.ndarray,
) -> int:
    """out += sum(((x - mean) * scale) ** 2 + norm) over the columns where x is not NaN.

    `model` is (mean, scale, norm), and norms[block, class] sums its last plane. The rest is as
    in `linear_scores`.
    """
    found = 0
    for top in range(0, len(rows), ROWS):
        sums = out[top:]
        for first in range(0, rows.shape[1], BLOCK):
            width = smaller(BLOCK, rows.shape[1] - first)
            flags = _stage(rows[top : top + ROWS], first, width, reading, staged)
            found |= flags
            if flags & HAS_NAN:
                for label in range(0, model.shape[1], CLASSES):
                    _known_squares(staged, width, model, label, first, sums)
            else:
                for label in range(0, model.shape[1], CLASSES):
                    _squares(staged, width, model, label, first, sums)
                for r in range(ROWS):
                    for label in range(model.shape[1]):
                        sums[r, label] += norms[first // BLOCK, label]
    return found


@kernel
def unpad(padded: np.ndarray, factor: float, bias: np.ndarray, out: np.ndarray) -> None:
    """out[:] = factor * padded + bias. NumPy is slow on rows this short."""
    for i in range(len(out)):
        for c in range(len(bias)):
            out[i, c] = factor * padded[i, c] + bias[c]


def _panel_totals(
    emit: Emitter, rows: list[Value], panel: Value, depth: Value, initial: list[Value]
) -> list[Value]:
    """initial + row[:depth] @ panel[:depth] for each row, as len(initial) vectors each."""
    width = len(initial) * LANES

    def step(k: Value, totals: list[Value]) -> list[Value]:
        at, before = emit.ir.gep(panel, [emit.ir.mul(k, I64(width))]), iter(totals)
        parts = [emit.load(at, first, _VECTOR) for first in range(0, width, LANES)]
        values = [emit.splat(emit.load(row, k, F64), LANES) for row in rows]
        return [_product(emit, next(before), x, part) for x in values for part in parts]

    return emit.fold(I64(0), depth, 1, initial * ROWS, step)


def _panel_tile(vectors: int) -> Any:
    """A function that scores ROWS flat rows on a panel, whose last line is the bias."""

    def tile(
        emit: Emitter, kinds: Any, staged: Value, panel: Value, out: Value, classes: Value
    ) -> None:
        build = emit.ir
        depth = build.sub(emit.length(kinds[1], panel), I64(1))
        first, bias = emit.address(kinds[0], staged), emit.address(kinds[1], panel, depth)
        rows = [build.gep(first, [build.mul(depth, I64(r))]) for r in range(ROWS)]
        initial = [emit.load(bias, v * LANES, _VECTOR) for v in range(vectors)]
        totals = _panel_totals(emit, rows, emit.address(kinds[1], panel), depth, initial)
        for k, total in enumerate(totals):
            at = emit.address(kinds[2], out, build.mul(classes, I64(k // vectors)))
            emit.store(at, k % vectors * LANES, total)

    return emitted(types.void)(tile)


_one_vector, _two_vectors, _three_vectors = map(_panel_tile, (1, 2, 3))


@kernel
def panel_scores(
    cells: np.ndarray,
    reading: Reading,
    panels: np.ndarray,
    classes: int,
    centre: np.ndarray,
    staged: np.ndarray,
    out: np.ndarray,
) -> int:
    """As `linear_scores`, for short rows. `cells` and `out` are flat; `out` is overwritten.

    panels[p] is (columns + 1 for the bias, 1 to 3 vectors of classes). `staged` and `centre`,
    unless empty, are STRIP rows long. `out` has room for whole tiles and one more panel.
    """
    found, width, lanes = 0, panels.shape[1] - 1, panels.shape[2]
    for top in range(0, len(cells) // width, STRIP):
        strip = cells[top * width : (top + STRIP) * width]
        found |= read_values(strip, reading, staged)
        for k in range(smaller(len(centre), len(strip))):
            staged[k] -= centre[k]
        # A row's last panel spills into the next row, which a later store puts right.
        for p in range(len(panels) - 1, -1, -1):
            for r in range(0, len(strip) // width, ROWS):
                tile = out[(top + r) * classes + p * lanes :]
                if lanes == LANES:
                    _one_vector(staged[r * width :], panels[p], tile, classes)
                elif lanes == 2 * LANES:
                    _two_vectors(staged[r * width :], panels[p], tile, classes)
                else:
                    _three_vectors(staged[r * width :], panels[p], tile, classes)
    return found


@emitted(types.void)
def _add_panel_squares(
    emit: Emitter, kinds: Any, staged: Value, panel: Value, depth: Value, sums: Value
) -> None:
    """sums[:ROWS] += the squared length of staged[:ROWS, :depth] @ panel[:depth]."""
    build = emit.ir
    rows = [emit.address(kinds[0], staged, I64(r)) for r in range(ROWS)]
    totals = _panel_totals(emit, rows, emit.address(kinds[1], panel), depth, [_VECTOR(None)] * 2)
    at = emit.address(kinds[3], sums)
    for r, (a, b) in enumerate(zip(totals[::2], totals[1::2], strict=True)):
        total = emit.halve(_product(emit, build.fmul(a, a), b, b), build.fadd)
        emit.store(at, r, build.fadd(emit.load(at, r, F64), total))


@kernel
def whitened_squares(
    rows: np.ndarray, mean: np.ndarray, panels: np.ndarray, staged: np.ndarray, out: np.ndarray
) -> None:
    """out += the squared length of (row - mean) @ U, for an upper triangular U.

    panels[p] is U[:, p * PANEL:][:, :PANEL], padded with 0. `staged` is (STRIP, columns), and
    `out` is padded to whole tiles.
    """
    for top in range(0, len(rows), STRIP):
        count = smaller(STRIP, len(rows) - top)
        for r in range(count):
            row, gaps = rows[top + r], staged[r]
            for j in range(len(mean)):
                gaps[j] = row[j] - mean[j]
        for p in range(len(panels)):
            depth = smaller((p + 1) * PANEL, len(mean))
            for r in range(0, count, ROWS):
                _add_panel_squares(staged[r:], panels[p], depth, out[top + r :])
