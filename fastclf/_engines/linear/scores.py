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
from fastclf.kernels.class_sums import HAS_INFINITY, HAS_NAN, RAW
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
    width = rows.shape[1]
    if coef.ndim != 2 or coef.shape[1] != width:
        raise ValueError(f"coef_ has shape {coef.shape}, but X has {width} features.")
    if sp.issparse(coef):
        product = rows.astype(np.float64, copy=False) @ coef.T
        return np.ascontiguousarray(product.toarray() if sp.issparse(product) else product)
    coef = for_kernels(coef, np.float64)
    if sp.issparse(rows) or (len(coef) <= _MOST_DOTTED and rows.size > _LEAST_DOTTED_CELLS):
        return _by_dots(rows, coef, workers)
    if not is_worth_tiles(rows):
        return np.asarray(rows @ coef.T)
    return np.concatenate(
        tiled_answers(Rows(rows, checked=True), coef, 0, lambda scores: scores, workers)
    )


def is_worth_tiles(rows: np.ndarray) -> bool:
    return rows.size > _LEAST_DOTTED_CELLS and len(rows) >= _LEAST_TILED


def tiled_answers(
    batch: Rows,
    coef: np.ndarray,
    bias: Any,
    finish: Callable[[np.ndarray], np.ndarray],
    workers: Workers,
) -> list[np.ndarray]:
    """finish(scores) for consecutive pieces of dense rows, each while it is in cache."""
    rows, linear = batch.source, Linear(coef.T, bias)

    def answer(span: slice) -> np.ndarray:
        scores, found = linear(block(rows, span), (RAW, 0.0))
        if found & (HAS_NAN | HAS_INFINITY):
            batch.read(span)  # which names the fault
        return finish(scores)

    seconds = len(rows) * row_seconds(rows, len(coef))
    size = max(_LEAST_TILED, _PIECE_CELLS // (rows.shape[1] + len(coef)))
    return workers.map(answer, spans(len(rows), size), seconds * (size < len(rows)))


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
