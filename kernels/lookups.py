"""Adding up chosen rows of a table with one column a class, in registers."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from fastclf.kernels.vectors import F64, I64, Emitter, Value, emitted

_WIDTHS = (1, 2, 4, 8, 16)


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
        for lanes in _WIDTHS:
            above = build.icmp_signed(">", size, I64(lanes if lanes > 1 else 0))
            with build.if_then(build.and_(above, build.icmp_signed("<=", size, I64(2 * lanes)))):
                cover(first, size, lanes)
