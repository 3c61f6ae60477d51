"""Sums of rows by class, and scores of sparse rows, which check the values as they read them.

A `reading` is (mode, threshold). Kernels return what they met, as a sum of the flags below.
"""

import numpy as np

from fastclf.kernels.jit import inlined, kernel
from fastclf.kernels.lookups import add_lookups
from fastclf.kernels.vectors import smaller

# A value is read as itself, as its square, as whether it is above the threshold (NaN gives 0 in
# these three), as whether it is NaN, or as it is. UNCHECKED is RAW that reports nothing.
VALUE, SQUARE, ABOVE, MISSING, RAW, UNCHECKED = range(6)
HAS_NAN, HAS_INFINITY, HAS_NEGATIVE = 1, 2, 4

Reading = tuple[int, float]
Sparse = tuple[np.ndarray, np.ndarray, np.ndarray]


@inlined
def _flags(value: float) -> int:
    return (value != value) | (abs(value) == np.inf) << 1 | (value < 0) << 2


@inlined
def _read(value: float, mode: int, threshold: float) -> float:
    if mode == ABOVE:
        return np.float64(value > threshold)
    if mode == MISSING:
        return np.float64(value != value)
    known = value if (value == value) | (mode == RAW) else 0.0
    return smaller(known * known, 1e308) if mode == SQUARE else known


@inlined
def read_values(values: np.ndarray, reading: Reading, out: np.ndarray) -> int:
    found = 0
    if reading[0] == UNCHECKED:
        for j in range(len(values)):
            out[j] = values[j]
        return found
    for j in range(len(values)):
        value = np.float64(values[j])
        found |= _flags(value)
        out[j] = _read(value, reading[0], reading[1])
    return found


@kernel
def sum_dense(
    rows: np.ndarray, labels: np.ndarray, weights: np.ndarray, reading: Reading, sums: np.ndarray
) -> int:
    """sums[label] += weight * row. `weights` may be empty for 1."""
    found = 0
    for i in range(len(rows)):
        row, total, weight = rows[i], sums[labels[i]], weights[i] if len(weights) else 1.0
        for j in range(len(row)):
            value = np.float64(row[j])
            found |= _flags(value)
            total[j] += weight * _read(value, reading[0], reading[1])
    return found


@kernel
def sum_sparse(
    matrix: Sparse,
    members: np.ndarray,
    weights: np.ndarray,
    reading: Reading,
    staged: np.ndarray,
    total: np.ndarray,
) -> int:
    """total += weight * row, for the rows `members` of a CSR matrix."""
    starts, columns, values = matrix
    found = 0
    for i in members:
        weight = weights[i] if len(weights) else 1.0
        for first in range(starts[i], starts[i + 1], len(staged)):
            last = smaller(first + len(staged), starts[i + 1])
            found |= read_values(values[first:last], reading, staged)
            part = columns[first:last]
            for k in range(len(part)):
                total[np.uint32(part[k])] += weight * staged[k]
    return found


@kernel
def score_sparse(
    matrix: Sparse,
    reading: Reading,
    table: np.ndarray,
    bias: np.ndarray,
    staged: np.ndarray,
    out: np.ndarray,
) -> int:
    """out[:] = matrix @ table + bias."""
    starts, columns, values = matrix
    found = 0
    for i in range(len(out)):
        for c in range(len(bias)):
            out[i, c] = bias[c]
        for first in range(starts[i], starts[i + 1], len(staged)):
            last = smaller(first + len(staged), starts[i + 1])
            found |= read_values(values[first:last], reading, staged)
            add_lookups(table, columns[first:last], staged, out[i])
    return found


@kernel
def has_duplicates(starts: np.ndarray, columns: np.ndarray, last_row: np.ndarray) -> bool:
    """Whether a row stores a column twice. `last_row` has a 0 for each column."""
    repeats = 0
    for i in range(1, len(starts)):
        part = columns[starts[i - 1] : starts[i]]
        for k in range(len(part)):
            repeats += last_row[np.uint32(part[k])] == i
            last_row[np.uint32(part[k])] = i
    return repeats > 0
