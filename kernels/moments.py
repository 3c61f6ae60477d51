"""Weighted moments of each column in each class, in one pass that skips NaN.

`moments` is (3, class, column): the weight of the known values, their mean, and their weighted
squared deviations from it. Every update adds terms that are not negative, so a large offset
costs no digits and a constant column keeps exactly 0.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from fastclf.kernels.cpu import PATH
from fastclf.kernels.jit import inlined, kernel
from fastclf.kernels.vectors import F32, F64, I64, Emitter, Value, emitted, like

GROUP = 8  # rows of one class that share one load, division and store of its moments


def _as_float64(emit: Emitter, values: Value, kind: types.Array) -> Value:
    wide = like(values, F64)
    if isinstance(kind.dtype, types.Integer):
        return (emit.ir.sitofp if kind.dtype.signed else emit.ir.uitofp)(values, wide)
    return emit.ir.fpext(values, wide) if values.type.element == F32 else values


def _updated(
    emit: Emitter, state: list[Value], values: list[Value], weights: list[Value]
) -> list[Value]:
    """Weight, mean and squares after a group of values."""
    build, (before, mean, squares) = emit.ir, state
    zero = before.type(None)
    known = [build.fcmp_ordered("ord", value, value) for value in values]
    first = zero
    for value, is_known in zip(values, known, strict=True):
        first = build.select(is_known, value, first)
    centre = build.select(build.fcmp_ordered(">", before, zero), mean, first)
    gaps = [
        build.select(k, build.fsub(v, centre), zero) for v, k in zip(values, known, strict=True)
    ]
    weights = [build.select(k, w, zero) for w, k in zip(weights, known, strict=True)]
    added, pull = zero, zero
    for gap, weight in zip(gaps, weights, strict=True):
        added, pull = build.fadd(added, weight), emit.math("fmuladd", weight, gap, pull)
    after = build.fadd(before, added)
    step = build.select(build.fcmp_ordered(">", after, zero), build.fdiv(pull, after), zero)
    spread = build.fmul(build.fmul(before, step), step)
    for gap, weight in zip(gaps, weights, strict=True):
        rest = build.fsub(gap, step)
        spread = emit.math("fmuladd", build.fmul(weight, rest), rest, spread)
    return [after, build.fadd(centre, step), build.fadd(squares, spread)]


@emitted(types.void)
def _add_group(
    emit: Emitter, kinds: Any, rows: Value, members: Value, shares: Value, moments: Value, at: Value
) -> None:
    """Add rows[members[at]], with the weights shares[at], to the moments of class `at`."""
    build, element = emit.ir, emit.context.get_data_type(kinds[0].dtype)
    members_at, shares_at = emit.address(kinds[1], members, at), emit.address(kinds[2], shares, at)
    starts = [emit.address(kinds[0], rows, emit.load(members_at, r, I64)) for r in range(GROUP)]
    weights = [emit.load(shares_at, r, F64) for r in range(GROUP)]
    planes = [emit.address(kinds[3], moments, I64(plane), at) for plane in range(3)]

    def sweep(start: Value, stop: Value, lanes: int) -> None:
        def step(column: Value, _: list[Value]) -> list[Value]:
            values = [emit.load(row, column, ir.VectorType(element, lanes)) for row in starts]
            state = _updated(
                emit,
                [emit.load(plane, column, ir.VectorType(F64, lanes)) for plane in planes],
                [_as_float64(emit, value, kinds[0]) for value in values],
                [emit.splat(weight, lanes) for weight in weights],
            )
            for plane, value in zip(planes, state, strict=True):
                emit.store(plane, column, value)
            return []

        emit.fold(start, stop, lanes, [], step)

    width = build.extract_value(emit.array(kinds[0], rows).shape, 1)
    whole = build.and_(width, I64(-PATH.bits // 64))
    sweep(I64(0), whole, PATH.bits // 64)
    sweep(whole, width, 1)


@kernel
def add_rows(
    rows: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    waiting: tuple[np.ndarray, np.ndarray, np.ndarray],
    moments: np.ndarray,
) -> None:
    """Add dense rows. `weights` may be empty for 1.

    `waiting` is room for each class's next group: its size (int64, all 0), its rows (int64) and
    their weights.
    """
    sizes, members, shares = waiting
    for step in range(len(rows) + len(sizes)):
        if step < len(rows):
            label, weight = labels[step], weights[step] if len(weights) else 1.0
            members[label, sizes[label]], shares[label, sizes[label]] = step, weight
            sizes[label] += weight > 0
            if sizes[label] < GROUP:
                continue
        else:
            label = step - len(rows)
            if sizes[label] == 0:
                continue
            for spare in range(sizes[label], GROUP):
                members[label, spare], shares[label, spare] = members[label, 0], 0.0
        _add_group(rows, members, shares, moments, np.int64(label))
        sizes[label] = 0


@inlined
def _absorb(moments: np.ndarray, c: int, j: int, weight: float, mean: float, spread: float) -> None:
    before = moments[0, c, j]
    share = weight / (before + weight) if weight > 0 else 0.0
    gap = mean - moments[1, c, j]
    moments[0, c, j] = before + weight
    moments[1, c, j] += gap * share
    moments[2, c, j] += spread + (gap * share) * (gap * before)


@kernel
def merge_moments(moments: np.ndarray, other: np.ndarray) -> None:
    """Add the moments of other rows."""
    for c in range(moments.shape[1]):
        for j in range(moments.shape[2]):
            _absorb(moments, c, j, other[0, c, j], other[1, c, j], other[2, c, j])


@kernel
def pool_moments(moments: np.ndarray, pooled: np.ndarray) -> None:
    """Add all classes to the single class of `pooled`."""
    for c in range(moments.shape[1]):
        for j in range(moments.shape[2]):
            _absorb(pooled, 0, j, moments[0, c, j], moments[1, c, j], moments[2, c, j])


@kernel
def sparse_moments(
    matrix: tuple[np.ndarray, np.ndarray, np.ndarray],
    members: np.ndarray,
    weights: np.ndarray,
    label: int,
    stored: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Fill a class's moments from its rows of a CSR matrix. They and `stored` start at 0."""
    starts, columns, values = matrix
    total = 0.0
    for i in members:
        weight = weights[i] if len(weights) else 1.0
        total += weight
        for at in range(starts[i], starts[i + 1]):
            j, value = columns[at], np.float64(values[at])
            stored[j] += weight
            if value == value:
                _absorb(moments, label, j, weight, value, 0.0)
    for j in range(len(stored)):
        _absorb(moments, label, j, total - stored[j], 0.0, 0.0)
