"""rows @ coef.T, for weights that users may change between calls."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastclf._core.blocks import Sparse
from fastclf._core.rows import Rows
from fastclf._core.sparse import csr_parts, for_kernels
from fastclf._core.workers import Workers, spans
from fastclf._engines.linear.products import Linear, piece_of, row_seconds
from fastclf.kernels.class_sums import UNCHECKED
from fastclf.kernels.lines import dot_rows
from fastclf.kernels.postings import Lines

_LEAST_TILED = 48  # rows; fewer do not pay for packing the weights
_LEAST_TILED_CELLS = 1 << 14
_PIECE_CELLS = 1 << 17
# Sparse rows take all outputs at once if each weight is used often enough to pay for turning them.
_LEAST_OUTPUTS, _LEAST_USES = 3, 4

Finish = Callable[[np.ndarray], np.ndarray]


def table_of(rows: Any) -> Any:
    """Dense rows as they are, sparse ones as `Lines` of float32 or float64."""
    if not sp.issparse(rows):
        return rows
    return Lines(*csr_parts(rows, np.float64 if rows.dtype == np.float64 else np.float32))


def linear_scores(rows: Any, coef: Any, workers: Workers) -> np.ndarray:
    """Of rows in the kernels' form."""
    return linear_answers(Rows(rows, checked=True), coef, 0, lambda scores: scores, workers)


def linear_answers(
    batch: Rows, coef: Any, bias: Any, finish: Finish, workers: Workers
) -> np.ndarray:
    """finish(rows @ coef.T + bias), where `coef` is (output, feature), dense or sparse."""
    count, width = batch.shape
    if coef.ndim != 2 or coef.shape[1] != width:
        raise ValueError(f"coef_ has shape {coef.shape}, but X has {width} features.")
    if sp.issparse(coef):
        scores = batch.read_unsorted().astype(np.float64, copy=False) @ coef.T
        scores = scores.toarray() if sp.issparse(scores) else scores
    elif batch.is_sparse:
        rows = batch.read_unsorted()
        if len(coef) >= _LEAST_OUTPUTS and rows.nnz >= _LEAST_USES * width:
            return _by_tiles(batch, Sparse.of(rows, False), Linear(coef.T, bias), finish, workers)
        scores = _by_dots(rows, for_kernels(coef, np.float64), workers)
    elif count < _LEAST_TILED or count * width <= _LEAST_TILED_CELLS:
        scores = batch.read() @ for_kernels(coef, np.float64).T
    else:
        return _by_tiles(batch, batch.source, Linear(coef.T, bias), finish, workers)
    return finish(np.add(scores, bias, order="C", dtype=np.float64))


def _by_tiles(
    batch: Rows, rows: Any, linear: Linear, finish: Finish, workers: Workers
) -> np.ndarray:
    """Each piece of the batch's rows is scored, checked and decided on while it is in cache."""
    count, classes = len(batch), linear.table.shape[1]
    like = finish(np.zeros((1, classes)))
    out = np.empty((count, *like.shape[1:]), like.dtype)

    def answer(span: slice) -> None:
        scores, _ = linear(piece_of(rows, span), (UNCHECKED, 0.0))
        if not np.isfinite(scores[:, 0]).all():  # a bad value spoils every score of its row
            batch.read(span)
        out[span] = finish(scores)

    seconds = count * row_seconds(rows, classes)
    size = max(_LEAST_TILED, _PIECE_CELLS // (min(rows.size // count, 1024) + classes))
    workers.map(answer, spans(count, size), seconds * (size < count))
    return out


def _by_dots(rows: Any, coef: np.ndarray, workers: Workers) -> np.ndarray:
    """Sparse rows, an output at a time, whose weights stay in cache."""
    count, table = rows.shape[0], table_of(rows)
    out, members = np.empty((len(coef), count)), np.arange(count)
    pieces = spans(count, -(-count // 8) if len(coef) < 8 and rows.nnz > 1 << 18 else count)

    def dot(task: tuple[int, slice]) -> None:
        c, span = task
        dot_rows(table, members[span], coef[c], out[c, span])

    tasks = [(c, span) for c in range(len(coef)) for span in pieces]
    workers.map(dot, tasks, 5e-10 * rows.nnz * len(coef))
    return out.T
