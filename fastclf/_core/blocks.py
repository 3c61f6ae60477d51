"""Feeding rows to kernels that make one pass, and check the values themselves as they go.

Such a kernel is bound by memory, so it takes the common types as they are stored: a pass to
check or convert them would cost as much as the work.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, NoReturn

import numpy as np
import scipy.sparse as sp

from fastclf._core.rows import Rows, storage_dtype
from fastclf._core.workers import Workers, spans
from fastclf.kernels.class_sums import has_duplicates
from fastclf.kernels.transposition import transpose

ALL = slice(None)
UNWEIGHTED = np.empty(0)
_NATIVE = {np.dtype(kind) for kind in (np.uint8, np.int32, np.int64, np.float32, np.float64)}
_SMALL_CELLS = 1 << 12
_STRIPE_CELLS = 1 << 18
_STRIPES_BYTES = 1 << 28
_SECONDS_PER_CELL = 4e-10


def _native_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype in _NATIVE else storage_dtype(dtype)


def _read_only(values: np.ndarray) -> np.ndarray:
    """Numba compiles again for a read-only array, so all are passed as such."""
    values = (values if values.flags.aligned else values.copy()).view()
    values.setflags(write=False)
    return values


def block(source: np.ndarray, span: slice = ALL) -> np.ndarray:
    """Rows of a dense array, C-ordered and of a type that kernels take. Not always a copy."""
    part, dtype = source[span], _native_dtype(source.dtype)
    by_column = source.flags.f_contiguous and source.flags.aligned and not part.flags.c_contiguous
    if by_column and part.size > _SMALL_CELLS and dtype == part.dtype:
        part = np.empty(part.shape, dtype)
        transpose(_read_only(source.T), span.start or 0, part)
    return _read_only(np.ascontiguousarray(part, dtype))


class Sparse(NamedTuple):
    """A checked CSR matrix in the one form that kernels take. Its indices may be unsorted."""

    parts: tuple[np.ndarray, np.ndarray, np.ndarray]
    shape: tuple[int, int]

    @classmethod
    def of(cls, matrix: Any, distinct: bool) -> Sparse:
        """If `distinct`, a cell that is stored twice is summed first."""
        starts = np.ascontiguousarray(matrix.indptr, np.int64)
        columns = _read_only(np.ascontiguousarray(matrix.indices, np.int32))
        if distinct and has_duplicates(starts, columns, np.zeros(matrix.shape[1], np.int32)):
            matrix = matrix.copy()
            matrix.sum_duplicates()
            return cls.of(matrix, False)
        values = np.ascontiguousarray(matrix.data, _native_dtype(matrix.dtype))
        return cls((_read_only(starts), columns, _read_only(values)), matrix.shape)

    @property
    def size(self) -> int:
        return int(self.parts[0][-1] - self.parts[0][0])

    def rows(self, span: slice) -> Sparse:
        starts = self.parts[0][span.start : span.stop + 1]
        return Sparse((starts, *self.parts[1:]), (len(starts) - 1, self.shape[1]))

    def to_scipy(self) -> Any:
        starts, columns, values = self.parts
        used = slice(starts[0], starts[-1])
        return sp.csr_array((values[used], columns[used], starts - starts[0]), shape=self.shape)


def parts_of(rows: Rows, distinct: bool = False) -> Iterator[tuple[slice, Any]]:
    """The input as arrays or `Sparse`: whole, or in batches if it has to be converted."""
    if rows.is_sparse:
        yield slice(0, len(rows)), Sparse.of(rows.source, distinct)
    elif isinstance(rows.source, np.ndarray):
        yield slice(0, len(rows)), rows.source
    else:
        for span, batch in rows.batches(len(rows)):
            yield span, batch.source


def refuse_values(values: Any, is_bad: Callable[[Any], Any], problem: str, names: Any) -> NoReturn:
    """Raise for the first bad cell of an array or `Sparse` that is known to hold one."""
    if isinstance(values, Sparse):
        matrix = values.to_scipy()
        at = np.argmax(is_bad(matrix.data))
        column, value = matrix.indices[at], matrix.data[at]
    else:
        row, column = np.unravel_index(np.argmax(is_bad(values)), values.shape)
        value = values[row, column]
    raise ValueError(f"{problem}: column {column_name(names, column)} holds {value}.")


def refuse_infinity(values: Any, names: Any) -> NoReturn:
    refuse_values(values, np.isinf, "Input X contains infinity", names)


def column_name(names: Any, column: Any) -> str:
    """A column as messages show it. `names` may be None."""
    return str(column) if names is None else repr(names[column])


class Labelled(NamedTuple):
    """The classes and weights of some rows."""

    labels: np.ndarray  # int32, in range(classes)
    weights: np.ndarray  # UNWEIGHTED for 1
    classes: int

    def take(self, rows: Any) -> Labelled:
        weights = self.weights[rows] if len(self.weights) else UNWEIGHTED
        return Labelled(self.labels[rows], weights, self.classes)

    def totals(self) -> np.ndarray:
        weights = self.weights if len(self.weights) else None
        return np.bincount(self.labels, weights, self.classes).astype(np.float64, copy=False)

    def members(self) -> list[np.ndarray]:
        """The rows of each class."""
        narrow = self.labels.astype(np.min_scalar_type(self.classes))  # for a radix sort
        order = np.argsort(narrow, kind="stable")
        ends = np.bincount(self.labels, minlength=self.classes).cumsum().tolist()
        return [order[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def cleared(state: np.ndarray) -> np.ndarray:
    """Zeros for a thread to add to.

    A page of np.zeros that is read before it is written faults twice, and stops the other cores.
    """
    state.fill(0)
    return state


def accumulate(
    source: np.ndarray,
    known: Labelled,
    shape: tuple[int, ...],
    add: Callable[[np.ndarray, Labelled, np.ndarray], Any],
    workers: Workers,
) -> list[np.ndarray]:
    """Run add(rows, their classes, state) over a dense array, and return a state for each stripe.

    States start as zeros of `shape`. The stripes depend on the shapes alone, so that sums round
    alike on any number of threads.
    """
    state_cells = max(1, int(np.prod(shape)))
    most = min(source.size // max(_STRIPE_CELLS, 64 * state_cells), 64)
    stripes = 1 << max(1, min(most, _STRIPES_BYTES // (8 * state_cells))).bit_length() - 1
    row_bytes = max(1, source.shape[1] * source.itemsize)
    step = max(1, (1 << 19) // row_bytes, min(64 * known.classes, (1 << 24) // row_bytes))

    def run(stripe: slice) -> np.ndarray:
        state = cleared(np.empty(shape))
        for start in range(stripe.start, stripe.stop, step):
            if workers.stop[0]:
                break
            span = slice(start, min(start + step, stripe.stop))
            add(block(source, span), known.take(span), state)
            workers.advance(span.stop - start)
        return state

    pieces = spans(len(source), -(-len(source) // stripes))
    return workers.map(run, pieces, source.size * _SECONDS_PER_CELL * (stripes > 1))


def total_of(states: list[np.ndarray]) -> np.ndarray:
    for state in states[1:]:
        states[0] += state
    return states[0]


def spread(values: np.ndarray, axis: int, places: np.ndarray, classes: int) -> np.ndarray:
    """`values` with entry c of an axis at places[c] of `classes`, and 0 elsewhere."""
    if values.shape[axis] == classes:
        return values
    out = np.zeros((*values.shape[:axis], classes, *values.shape[axis + 1 :]))
    out[(slice(None),) * axis + (places,)] = values
    return out
