"""Products of one stored row with a float64 vector, for dense and sparse rows alike.

A table is a C-ordered 2-D array of uint8, float32 or float64, or the `Lines` of a CSR matrix.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from fastclf.kernels.jit import by_type, inlined, kernel
from fastclf.kernels.vectors import Emitter, Value, emitted

Table = Any


@emitted(types.float64)
def plus_product(emit: Emitter, _kinds: Any, total: Value, a: Value, b: Value) -> Value:
    """total + a * b of float64s, in a sum that may be reordered so that it vectorises."""
    flags = ["reassoc", "contract", "nsz"]
    return emit.ir.fadd(total, emit.ir.fmul(a, b, flags=flags), flags=flags)


def entries(table: Table, i: int) -> Any:
    """The first entry of row i and the one past its last, as uint64."""


@by_type(entries)
def _entries_for(table: Any, *_: Any) -> Callable[..., Any]:
    if isinstance(table, types.Array):
        return lambda table, i: (np.uint64(0), np.uint64(table.shape[1]))
    return lambda table, i: (np.uint64(table.starts[i]), np.uint64(table.starts[i + 1]))


def entry(table: Table, i: int, at: int) -> Any:
    """The column and the float64 value of one of row i's entries."""


@by_type(entry)
def _entry_for(table: Any, *_: Any) -> Callable[..., Any]:
    if isinstance(table, types.Array):
        return lambda table, i, at: (at, np.float64(table[i, at]))
    return lambda table, i, at: (np.uint32(table.indices[at]), np.float64(table.values[at]))


@emitted(types.void)
def prefetch(emit: Emitter, kinds: Any, array: Value, at: Value) -> None:
    emit.prefetch(emit.address(kinds[0], array), at)


def prefetch_row(table: Table, i: int) -> None:
    """Ask for the start of a sparse row. The hardware follows on from there."""


@by_type(prefetch_row)
def _prefetch_row_for(table: Any, *_: Any) -> Callable[..., None]:
    def sparse(table: Table, i: int) -> None:
        start = table.starts[i]
        for at in range(0, 64, 16):
            prefetch(table.values, start + at)
            prefetch(table.values, start + at + 8)
            prefetch(table.indices, start + at)

    return (lambda table, i: None) if isinstance(table, types.Array) else sparse


def prefetch_start(table: Table, i: int) -> None:
    """Ask for the start of a dense row, or for where a sparse one is."""


@by_type(prefetch_start)
def _prefetch_start_for(table: Any, *_: Any) -> Callable[..., None]:
    if isinstance(table, types.Array):
        return lambda table, i: prefetch(table, i * table.shape[1])
    return lambda table, i: prefetch(table.starts, i)


def row_dot(table: Table, i: int, vector: np.ndarray) -> Any:
    """table[i] @ vector."""


@by_type(row_dot)
def _row_dot_for(table: Any, *_: Any) -> Callable[..., float]:
    def dense(table: Table, i: int, vector: np.ndarray) -> float:
        values, total = table[i], 0.0
        for j in range(len(values)):
            total = plus_product(total, np.float64(values[j]), vector[j])
        return total

    def sparse(table: Table, i: int, vector: np.ndarray) -> float:
        # Scalar loads in four chains: vector gathers are slower on most CPUs.
        values, indices = table.values, table.indices
        at, stop = np.uint64(table.starts[i]), np.uint64(table.starts[i + 1])
        one, two, three, four = np.uint64(1), np.uint64(2), np.uint64(3), np.uint64(4)
        a = b = c = d = 0.0
        while at + four <= stop:
            a += values[at] * vector[np.uint32(indices[at])]
            b += values[at + one] * vector[np.uint32(indices[at + one])]
            c += values[at + two] * vector[np.uint32(indices[at + two])]
            d += values[at + three] * vector[np.uint32(indices[at + three])]
            at += four
        while at < stop:
            a += values[at] * vector[np.uint32(indices[at])]
            at += one
        return (a + b) + (c + d)

    return dense if isinstance(table, types.Array) else sparse


@inlined
def four_dots(table: Table, i: int, vectors: np.ndarray) -> tuple[float, float, float, float]:
    """vectors[:4] @ table[i], which reads the row once."""
    (start, stop), a, b, c, d = entries(table, i), 0.0, 0.0, 0.0, 0.0
    for at in range(start, stop):
        column, value = entry(table, i, at)
        a = plus_product(a, value, vectors[0, column])
        b = plus_product(b, value, vectors[1, column])
        c = plus_product(c, value, vectors[2, column])
        d = plus_product(d, value, vectors[3, column])
    return a, b, c, d


@inlined
def add_row(table: Table, i: int, factor: float, vector: np.ndarray) -> None:
    """vector += factor * table[i]."""
    start, stop = entries(table, i)
    for at in range(start, stop):
        column, value = entry(table, i, at)
        vector[column] += factor * value


@inlined
def vector_dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for j in range(len(a)):
        total = plus_product(total, a[j], b[j])
    return total


@kernel
def squared_lengths(table: Table, zeros: np.ndarray, out: np.ndarray) -> None:
    """A sparse row may name a column twice. `zeros` has a cell for each column, and stays 0."""
    for i in range(len(out)):
        add_row(table, i, 1.0, zeros)
        out[i] = row_dot(table, i, zeros)
        start, stop = entries(table, i)
        for at in range(start, stop):
            zeros[entry(table, i, at)[0]] = 0.0


@kernel
def dot_rows(table: Table, members: np.ndarray, vector: np.ndarray, out: np.ndarray) -> None:
    """out = table[members] @ vector."""
    for k in range(len(members)):
        out[k] = row_dot(table, members[k], vector)


@kernel
def add_rows(table: Table, members: np.ndarray, factors: np.ndarray, vector: np.ndarray) -> None:
    """vector += factors @ table[members]."""
    for k in range(len(members)):
        add_row(table, members[k], factors[k], vector)
