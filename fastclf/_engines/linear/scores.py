"""rows @ coef.T, for weights that users may change between calls."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from fastclf._core.blocks import block
from fastclf._core.sparse import csr_parts, for_kernels
from fastclf._core.workers import Workers, spans
from fastclf._engines.linear.products import Linear, row_seconds
from fastclf.kernels.class_sums import RAW
from fastclf.kernels.lines import dot_rows
from fastclf.kernels.postings import Lines

_MOST_DOTTED = 3  # outputs of dense rows; for more, tiles are faster
_LEAST_TILED = 48  # rows; fewer do not pay for packing the weights
_LEAST_DOTTED_CELLS = 1 << 14
_PIECE_CELLS = 1 << 17


def table_of(rows: Any) -> Any:
    """Dense rows as they are, sparse ones as `Lines` of float32 or float64."""
    if not sp.issparse(rows):
        return rows
    return Lines(*csr_parts(rows, np.float64 if rows.dtype == np.float64 else np.float32))


def linear_scores(rows: Any, coef: Any, workers: Workers) -> np.ndarray:
    """`coef` is (output, feature), dense or sparse."""
    count, width = rows.shape
    if coef.ndim != 2 or coef.shape[1] != width:
        raise ValueError(f"coef_ has shape {coef.shape}, but X has {width} features.")
    if sp.issparse(coef):
        product = rows.astype(np.float64, copy=False) @ coef.T
        return np.ascontiguousarray(product.toarray() if sp.issparse(product) else product)
    coef = for_kernels(coef, np.float64)
    if sp.issparse(rows) or (len(coef) <= _MOST_DOTTED and rows.size > _LEAST_DOTTED_CELLS):
        return _by_dots(rows, coef, workers)
    if rows.size <= _LEAST_DOTTED_CELLS or count < _LEAST_TILED:
        return np.asarray(rows @ coef.T)
    linear, out = Linear(coef.T), np.empty((count, len(coef)))

    def score(span: slice) -> None:
        out[span] = linear(block(rows, span), (RAW, 0.0))[0]

    pieces = spans(count, max(_LEAST_TILED, _PIECE_CELLS // width))
    workers.map(score, pieces, count * row_seconds(rows, len(coef)))
    return out


def _by_dots(rows: Any, coef: np.ndarray, workers: Workers) -> np.ndarray:
    count, table = rows.shape[0], table_of(rows)
    out, members = np.empty((len(coef), count)), np.arange(count)
    if sp.issparse(rows):  # an output at a time, whose weights stay in cache
        pieces = spans(count, -(-count // 8) if len(coef) < 8 and rows.nnz > 1 << 18 else count)
        tasks, seconds = [(c, span) for c in range(len(coef)) for span in pieces], 5e-10 * rows.nnz
    else:
        pieces = spans(count, max(1, _PIECE_CELLS // rows.shape[1]))
        tasks, seconds = [(c, span) for span in pieces for c in range(len(coef))], 2e-10 * rows.size

    def dot(task: tuple[int, slice]) -> None:
        c, span = task
        dot_rows(table, members[span], coef[c], out[c, span])

    workers.map(dot, tasks, seconds * len(coef))
    return np.ascontiguousarray(out.T)
