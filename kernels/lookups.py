"""Adding up chosen rows of a table with one column a class, in registers."""

from itertools import pairwise
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from fastclf.kernels.jit import kernel
from fastclf.kernels.lines import row_dot
from fastclf.kernels.postings import Lines
from fastclf.kernels.vectors import F64, I64, Emitter, Value, emitted

_WIDTHS = (1, 2, 4, 8, 12, 16)
_AHEAD = 6  # long rows of a large table are asked for this many cells early


@emitted(types.void)
def add_lookups(
    emit: Emitter, kinds: Any, table: Value, cells: Value, factors: Value, out: Value
) -> None:
    """out += sum(factors[k] * table[cells[k]]); `factors` may be None for 1.

    A run of classes is covered by two vectors that may overlap, so nothing needs padding.
    """
    build = emit.ir
    classes, count = emit.length(kinds[3], out), emit.length(kinds[1], cells)
    table_at, out_at = emit.address(kinds[0], table), emit.address(kinds[3], out)
    cells_at, cell_type = emit.address(kinds[1], cells), emit.context.get_data_type(kinds[1].dtype)

    def cover(first: Value, size: Value, lanes: int) -> None:
        vector, chains = ir.VectorType(F64, lanes), 4 if lanes <= 4 else 1
        ends = first, build.add(first, build.sub(size, I64(lanes)))

        def add(k: Value, sums: list[Value]) -> list[Value]:
            cell = build.sext(emit.load(cells_at, k, cell_type), I64)
            row = build.gep(table_at, [build.mul(cell, classes)])
            if lanes >= 8:
                coming = emit.math("smin", build.add(k, I64(_AHEAD)), build.sub(count, I64(1)))
                coming = build.mul(build.sext(emit.load(cells_at, coming, cell_type), I64), classes)
                for line in range(0, 2 * lanes, 8):
                    emit.prefetch(table_at, build.add(coming, build.add(first, I64(line))))
            pairs = zip([emit.load(row, end, vector) for end in ends], sums, strict=True)
            if kinds[2] == types.none:
                return [build.fadd(term, total) for term, total in pairs]
            factor = emit.splat(emit.load(emit.address(kinds[2], factors), k, F64), lanes)
            return [emit.math("fmuladd", factor, term, total) for term, total in pairs]

        def add_several(k: Value, sums: list[Value]) -> list[Value]:
            steps = [add(build.add(k, I64(n)), sums[2 * n : 2 * n + 2]) for n in range(chains)]
            return [total for step in steps for total in step]

        whole, sums = I64(0), [emit.load(out_at, end, vector) for end in ends]
        if chains > 1:
            whole = build.and_(count, I64(-chains))
            parts = emit.fold(I64(0), whole, chains, [vector(None)] * 2 * chains, add_several)
            for n, part in enumerate(parts):
                sums[n % 2] = build.fadd(sums[n % 2], part)
        for end, total in zip(ends, emit.fold(whole, count, 1, sums, add), strict=True):
            emit.store(out_at, end, total)

    run = I64(2 * _WIDTHS[-1])
    with cgutils.for_range_slice(build, I64(0), classes, run) as (first, _):
        size = emit.math("smin", build.sub(classes, first), run)
        for narrower, lanes in pairwise((0, *_WIDTHS)):
            above = build.icmp_signed(">", size, I64(2 * narrower))
            with build.if_then(build.and_(above, build.icmp_signed("<=", size, I64(2 * lanes)))):
                cover(first, size, lanes)


@kernel
def sparse_times(
    lines: Lines, first: int, table: np.ndarray, flat: np.ndarray, out: np.ndarray
) -> None:
    """out = lines[first : first + len(out)] @ table. `flat` is the table's cells."""
    for k in range(len(out)):
        start, stop = lines.starts[first + k], lines.starts[first + k + 1]
        if out.shape[1] == 1:
            out[k, 0] = row_dot(lines, first + k, flat)
            continue
        for c in range(out.shape[1]):
            out[k, c] = 0.0
        add_lookups(table, lines.indices[start:stop], lines.values[start:stop], out[k])
