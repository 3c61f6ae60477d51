"""Products of one stored row with a float64 vector, for dense and sparse rows alike.

A table is a C-ordered 2-D array of uint8, float32 or float64, or the `Lines` of a CSR matrix.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from fastclf.kernels.jit import by_type, kernel
from fastclf.kernels.vectors import Emitter, Value, emitted

Table = Any


@emitted(types.float64)
def plus_product(emit: Emitter, _kinds: Any, total: Value, a: Value, b: Value) -> Value:
    """total + a * b of float64s, in a sum that may be reordered so that it vectorises."""
    flags = ["reassoc", "contract", "nsz"]
    return emit.ir.fadd(total, emit.ir.fmul(a, b, flags=flags), flags=flags)


def row_values(table: Table, i: int) -> Any:
    """The stored values of row i."""


def row_columns(table: Table, i: int) -> Any:
    """What `column_at` takes for row i."""


def column_at(columns: Any, j: int) -> Any:
    """The column of a row's j-th stored value."""


@by_type(row_values)
def _row_values_for(table: Any, *_: Any) -> Callable[..., Any]:
    if isinstance(table, types.Array):
        return lambda table, i: table[i]
    return lambda table, i: table.values[table.starts[i] : table.starts[i + 1]]


@by_type(row_columns)
def _row_columns_for(table: Any, *_: Any) -> Callable[..., Any]:
    if isinstance(table, types.Array):
        return lambda table, i: 0
    return lambda table, i: table.indices[table.starts[i] :]


@by_type(column_at)
def _column_at_for(columns: Any, *_: Any) -> Callable[..., Any]:
    if isinstance(columns, types.Array):
        return lambda columns, j: np.uint32(columns[j])
    return lambda columns, j: j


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


def add_row(table: Table, i: int, factor: float, vector: np.ndarray) -> None:
    """vector += factor * table[i]."""


@by_type(add_row)
def _add_row_for(*_: Any) -> Callable[..., None]:
    def body(table: Table, i: int, factor: float, vector: np.ndarray) -> None:
        values, columns = row_values(table, i), row_columns(table, i)
        for j in range(len(values)):
            vector[column_at(columns, j)] += factor * values[j]

    return body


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
