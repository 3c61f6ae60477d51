"""Ridge regression on targets of -1 and +1, by the primal or the dual, whichever is smaller."""

from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from fastclf._core.workers import Workers, spans
from fastclf._engines.pairwise.gram.base import Function
from fastclf._engines.pairwise.gram.choice import exact_gram
from fastclf._engines.smooth.design import DenseDesign
from fastclf._engines.smooth.linear import LinearFit, LinearObjective, Penalty, fit_linear
from fastclf.kernels.losses import Loss
from fastclf.kernels.matmul import stage_rows

_DENSIFIED_CELLS = 1 << 20
_LARGEST_FACTORED = 12_000  # rows and columns; the matrix then takes 1.2 GB
_BLOCK_CELLS = 1 << 17
_LEAST_BLOCK = 1024
_WIDE = 256  # columns, from which the products take longer than the passes


def _add_squares(block: np.ndarray, total: np.ndarray) -> None:
    """Add block.T @ block to the upper triangle of a Fortran-ordered matrix."""
    scipy.linalg.get_blas_funcs("syrk", [total])(1.0, block.T, 1.0, total, overwrite_c=True)


def _factor(matrix: np.ndarray, diagonal: Any) -> tuple[np.ndarray, bool]:
    """Cholesky's factor of the upper triangle plus a diagonal, raised as far as rounding needs."""
    own, shift = matrix.diagonal() + diagonal, 0.0
    own = np.where(own > 0, own, 1)
    while True:
        trial = matrix.copy("F")
        np.fill_diagonal(trial, own * (1 + shift))
        try:
            factor = scipy.linalg.cho_factor(trial, overwrite_a=True, check_finite=False)
            if (
                np.square(factor[0].diagonal() / np.sqrt(own)).min()
                > 8 * np.finfo(matrix.dtype).eps
            ):
                return factor
        except np.linalg.LinAlgError:
            pass
        shift = max(10 * shift, 64 * float(np.finfo(matrix.dtype).eps))


class _Primal(LinearObjective):
    """Newton's step from the whole Hessian. Later steps, in float64, mend its rounding."""

    is_preconditioned = True

    def __init__(self, design: DenseDesign, rows: np.ndarray, workers: Workers) -> None:
        super().__init__(design, workers)
        weights = design.loss.weights
        is_exact = rows.dtype == np.uint8 and design.width >= _WIDE and not np.ptp(weights)
        hessian = self._of_bytes(rows) if is_exact else self._of_blocks(rows)
        self._factor = _factor(hessian, design.ridge[:-1])

    def _of_bytes(self, rows: np.ndarray) -> np.ndarray:
        design, (count, width) = self._design, rows.shape
        gram = exact_gram(np.ascontiguousarray(rows.T), Function("linear"), self._workers)
        gram.fill_square(sums := np.empty((width, width)), 0, np.arange(width), self._workers)
        sums /= count
        sums -= design.centre[:, None] * design.centre
        sums *= design.scale
        sums *= design.scale[:, None]
        return sums.T

    def _of_blocks(self, rows: np.ndarray) -> np.ndarray:
        design, (count, width) = self._design, rows.shape
        dtype = np.float32 if rows.dtype == np.float32 and width >= _WIDE else np.float64
        total, weights = np.zeros((width, width), dtype, "F"), design.loss.weights
        size, is_even = max(_LEAST_BLOCK, _BLOCK_CELLS // width), not np.ptp(weights)
        scale = design.scale / np.sqrt(count if is_even else 1)
        room = np.empty((min(size, count), width), dtype)
        for span in spans(count, size):
            block = room[: span.stop - span.start]
            stage_rows(rows, np.arange(span.start, span.stop), design.centre, scale, block)
            if not is_even:
                block *= np.sqrt(weights[span, None])
            _add_squares(block, total)
        return total

    def precondition(self, vector: np.ndarray) -> np.ndarray:
        table, factor = vector.reshape(self._design.shape).copy(), self._factor
        sizes = np.abs(table).max() or 1  # keeps small values within float32's range
        scaled = (table[:-1] / sizes).astype(factor[0].dtype)
        table[:-1] = sizes * scipy.linalg.cho_solve(factor, scaled, check_finite=False)
        table[-1] /= self._design.spreads[-1] or 1  # centred columns are orthogonal to the constant
        return table.reshape(-1)


def _dual(rows: np.ndarray, loss: Loss, ridge: float, has_intercept: bool) -> LinearFit:
    (count, width), weights, targets = rows.shape, loss.weights, 2.0 * loss.targets - 1
    roots, parts = np.sqrt(weights)[:, None], spans(width, max(_LEAST_BLOCK, _BLOCK_CELLS // count))
    centre, level = np.zeros(width), weights @ targets * has_intercept

    def block(span: slice) -> np.ndarray:
        values = rows[:, span].astype(np.float64)
        centre[span] = weights @ values * has_intercept
        values -= centre[span]
        values *= roots
        return values

    products = np.zeros((count, count), order="F")
    with np.errstate(over="ignore", invalid="ignore"):
        for span in parts:
            _add_squares(np.ascontiguousarray(block(span).T), products)
    if not np.isfinite(products).all():
        raise ValueError("X is too large: its squares overflow. Scale it down.")
    # Centring leaves one direction without variance. The targets have no part in it.
    products += has_intercept * products.trace() * roots * roots.T
    shares = scipy.linalg.cho_solve(_factor(products, ridge), roots * (targets - level))
    coef = np.hstack([shares.T @ block(span) for span in parts])
    return LinearFit(coef, level - coef @ centre, 0, True)


def fit_least_squares(
    rows: Any,
    loss: Loss,
    ridge: float,
    has_intercept: bool,
    goal: tuple[float, int],
    workers: Workers,
) -> LinearFit:
    """As `fit_linear`. Large sparse rows, and dense ones past a limit, are left to that."""
    count, width = rows.shape
    if sp.issparse(rows) and count * width <= _DENSIFIED_CELLS:
        rows = rows.toarray()
    if sp.issparse(rows) or min(count, width) > _LARGEST_FACTORED:
        return fit_linear(rows, loss, Penalty(ridge, 0), has_intercept, goal, None, workers)
    if count < width:
        with workers.progress(1, "fitting", "step"):
            return _dual(rows, loss, ridge, has_intercept)
    design = DenseDesign(rows, loss, has_intercept, 1.0, ridge, workers)
    return _Primal(design, rows, workers).solve(np.zeros(design.shape), goal)
