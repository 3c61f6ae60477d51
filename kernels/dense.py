"""Small dense linear algebra, for callers that must not wake BLAS's threads."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from fastclf.kernels.cpu import PATH
from fastclf.kernels.jit import kernel
from fastclf.kernels.vectors import F32, I64, Emitter, Value, emitted

ROW_MULTIPLE = 4 * PATH.bits // 32


@emitted(types.float32)
def _add_then_dot(
    emit: Emitter, kinds: Any, row: Value, factor: Value, added: Value, other: Value
) -> Value:
    """row += factor * added, and the new row's dot product with `other`, in one pass."""
    vector, factors = ir.VectorType(F32, ROW_MULTIPLE), emit.splat(factor, ROW_MULTIPLE)
    row_at, added_at, other_at = (emit.address(kinds[0], array) for array in (row, added, other))

    def step(j: Value, sums: list[Value]) -> list[Value]:
        old = emit.load(row_at, j, vector)
        new = emit.math("fmuladd", factors, emit.load(added_at, j, vector), old)
        emit.store(row_at, j, new)
        return [emit.math("fmuladd", new, emit.load(other_at, j, vector), sums[0])]

    sums = emit.fold(I64(0), emit.length(kinds[0], row), ROW_MULTIPLE, [vector(None)], step)
    return emit.halve(sums[0], emit.ir.fadd)


@kernel
def orthonormalise(rows: np.ndarray) -> None:
    """Modified Gram-Schmidt, in place, on float32 rows whose length is a ROW_MULTIPLE.

    A row that adds nothing becomes 0.
    """
    for i in range(len(rows)):
        row, product, before = rows[i], np.float32(0), 0.0
        for earlier in range(i + 1):
            before += float(product * product)
            product = _add_then_dot(row, -product, rows[earlier - 1], rows[earlier])
        factor = np.float32(1 / math.sqrt(product) if product > 1e-10 * before else 0)
        for j in range(len(row)):
            row[j] *= factor
