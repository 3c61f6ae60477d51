"""rows @ coef.T, for weights that users may change between calls."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastclf._core.blocks import block
from fastclf._core.rows import Rows
from fastclf._core.sparse import csr_parts, for_kernels
from fastclf._core.workers import Workers, spans
from fastclf._engines.linear.products import Linear, row_seconds
from fastclf.kernels.class_sums import UNCHECKED
from fastclf.kernels.lines import dot_rows
from fastclf.kernels.postings import Lines

_LEAST_TILED = 48  # rows; fewer do not pay for packing the weights
_LEAST_TILED_CELLS = 1 << 14
_PIECE_CELLS = 1 << 17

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
        scores = _by_dots(batch.read_unsorted(), for_kernels(coef, np.float64), workers)
    elif count < _LEAST_TILED or count * width <= _LEAST_TILED_CELLS:
        scores = batch.read() @ for_kernels(coef, np.float64).T
    else:
        return _by_tiles(batch, Linear(coef.T, bias), finish, workers)
    return finish(np.add(scores, bias, order="C", dtype=np.float64))


def _by_tiles(batch: Rows, linear: Linear, finish: Finish, workers: Workers) -> np.ndarray:
    """Each piece of dense rows is scored, checked and decided on while it is in cache."""
    rows, (width, classes) = batch.source, linear.table.shape
    like = finish(np.zeros((1, classes)))
    out = np.empty((len(rows), *like.shape[1:]), like.dtype)

    def answer(span: slice) -> None:
        scores, _ = linear(block(rows, span), (UNCHECKED, 0.0))
        if not np.isfinite(scores[:, 0]).all():  # a bad value spoils every score of its row
            batch.read(span)
        out[span] = finish(scores)

    seconds = len(rows) * row_seconds(rows, classes)
    size = max(_LEAST_TILED, _PIECE_CELLS // (min(width, 1024) + classes))
    workers.map(answer, spans(len(rows), size), seconds * (size < len(rows)))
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
