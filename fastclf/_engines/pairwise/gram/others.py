"""Gram values of sparse rows, of a stored matrix and of the user's own function."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastclf._core.rows import as_rows
from fastclf._core.sparse import for_kernels
from fastclf._engines.pairwise.gram.base import Function, Gram
from fastclf._engines.pairwise.postings import Postings, line_sums, lines_of
from fastclf.kernels.gram import pick_cells
from fastclf.kernels.postings import Lines


class SparseGram(Gram):
    """CSR rows, through an inverted index of the columns."""

    columns_at_once = 4096

    def __init__(self, rows: Any, function: Function, dtype: Any = np.float64) -> None:
        self.rows, self.dtype, self._lines = rows, np.dtype(dtype), lines_of(rows)
        terms = np.zeros(rows.shape[0])
        if function.of_gaps:
            with np.errstate(over="ignore"):
                terms = line_sums(self._lines.starts, np.square(self._lines.values))
        seconds = 1e-9 + 1e-10 * rows.nnz / rows.shape[0]
        super().__init__(function.formula(-2.0 if function.of_gaps else 1.0), terms, seconds)

    def _take(self, members: np.ndarray) -> Lines:
        starts, indices, values = self._lines
        lengths = starts[members + 1] - starts[members]
        ends = np.cumsum(lengths)
        entries = np.repeat(starts[members] - (ends - lengths), lengths) + np.arange(ends[-1])
        return Lines(np.append(0, ends), indices[entries], values[entries])

    def _pack(self, members: np.ndarray) -> Postings:
        return Postings(self._take(members), self.rows.shape[1])

    def _sums(self, members: np.ndarray, packed: Postings) -> np.ndarray:
        return packed.overlaps(packed.renumbered(self._take(members)), slice(0, len(members)))


class StoredGram(Gram):
    """A function of a matrix in memory: of Gram values themselves, products or squared gaps."""

    SECONDS = 8e-10

    def __init__(self, matrix: np.ndarray, function: Function, dtype: Any = np.float64) -> None:
        self._matrix, self.dtype = matrix, np.dtype(dtype)
        super().__init__(function.formula(), np.zeros(max(matrix.shape)), self.SECONDS)

    def _sums(self, members: np.ndarray, packed: np.ndarray) -> np.ndarray:
        sums = np.empty((len(members), len(packed)))
        pick_cells(self._matrix, members, packed, sums)
        return sums


def take_items(items: Any, members: np.ndarray) -> Any:
    """Some rows of whatever a callable Gram function takes."""
    if isinstance(items, list | tuple):
        return [items[member] for member in members]
    return getattr(items, "iloc", items)[members]


def call_gram(function: Callable[..., Any], down: Any, across: Any) -> np.ndarray:
    """The user's function on two sets of rows, with its answer checked."""
    expected = tuple(
        side.shape[0] if hasattr(side, "shape") else len(side) for side in (down, across)
    )
    values = function(down, across)
    values = values.toarray() if sp.issparse(values) else np.asarray(values)
    if values.shape != expected:
        raise ValueError(
            f"The kernel function returned shape {values.shape} for {expected[0]} and "
            f"{expected[1]} rows. It must return their Gram matrix, of shape {expected}."
        )
    return for_kernels(as_rows(values, "Gram matrix").read(), np.float64)


class CalledGram(Gram):
    """The user's function, called on blocks of rows."""

    def __init__(self, items: Any, count: int, function: Callable[..., Any]) -> None:
        self._items, self._function = items, function
        super().__init__(Function("linear").formula(), np.zeros(count), 2e-8)

    def _pack(self, members: np.ndarray) -> Any:
        return take_items(self._items, members)

    def _sums(self, members: np.ndarray, packed: Any) -> np.ndarray:
        return call_gram(self._function, take_items(self._items, members), packed)
