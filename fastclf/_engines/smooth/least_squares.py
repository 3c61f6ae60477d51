"""Ridge regression on targets of -1 and +1, by the primal or the dual, whichever is smaller."""

from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from fastclf._core.workers import Workers, spans
from fastclf._engines.linear.products import NARROW, narrow_squares
from fastclf._engines.smooth.design import DenseDesign
from fastclf._engines.smooth.dual_ridge import DenseDual, SparseDual
from fastclf._engines.smooth.linear import LinearFit, LinearObjective, Penalty, fit_linear
from fastclf._engines.smooth.squares import (
    BLOCK_CELLS,
    WIDE,
    add_squares,
    cholesky,
    fill_byte_products,
)
from fastclf.kernels.losses import Loss
from fastclf.kernels.matmul import stage_rows

_DENSIFIED_CELLS = 1 << 20
_LARGEST_FACTORED = 12_000  # rows and columns; the matrix then takes 1.2 GB
_LEAST_BLOCK = 1024
# One step has at most that error if 1 / condition is above this, and means are within so many
# standard deviations of 0.
_ONE_STEP_ERROR, _WELL_CONDITIONED, _NEAR_ORIGIN = 1e-8, 1e-4, 30
_WORST_CONDITION = 1e6  # beyond it, the columns need the scaling that the primal gives them


class _Primal(LinearObjective):
    """Newton's step from the whole Hessian. Later steps, in float64, mend its rounding."""

    is_preconditioned = True

    def __init__(self, design: DenseDesign, rows: np.ndarray, workers: Workers) -> None:
        super().__init__(design, workers)
        weights = design.loss.weights
        is_exact = rows.dtype == np.uint8 and design.width >= WIDE and not np.ptp(weights)
        hessian = self._of_bytes(rows) if is_exact else self._of_blocks(rows)
        self._factor = cholesky(hessian, design.ridge[:-1])

    def _of_bytes(self, rows: np.ndarray) -> np.ndarray:
        design, (count, width) = self._design, rows.shape
        sums = np.empty((width, width))
        fill_byte_products(np.ascontiguousarray(rows.T), sums, self._workers)
        sums /= count
        sums -= design.centre[:, None] * design.centre
        sums *= design.scale
        sums *= design.scale[:, None]
        return sums.T

    def _of_blocks(self, rows: np.ndarray) -> np.ndarray:
        design, (count, width) = self._design, rows.shape
        weights, is_even = design.loss.weights, not np.ptp(design.loss.weights)
        scale = design.scale / np.sqrt(count if is_even else 1)

        def stage(span: slice, block: np.ndarray) -> None:
            stage_rows(rows, np.arange(span.start, span.stop), design.centre, scale, block)
            if not is_even:
                block *= np.sqrt(weights[span, None])

        if width <= NARROW:
            return narrow_squares(stage, count, width, self._workers)
        dtype = np.float32 if rows.dtype == np.float32 and width >= WIDE else np.float64
        total, size = np.zeros((width, width), dtype, "F"), max(_LEAST_BLOCK, BLOCK_CELLS // width)
        room: Any = np.empty((min(size, count), width), dtype)
        for span in spans(count, size):
            stage(span, block := room[: span.stop - span.start])
            add_squares(block, total)
        return total

    def _needs_one_step(self, tol: float) -> bool:
        design, factor = self._design, self._factor[0]
        is_near = np.abs(design.centre * design.scale).max() < _NEAR_ORIGIN
        if not (factor.dtype == np.float64 and is_near and tol >= _ONE_STEP_ERROR):
            return False
        return bool(scipy.linalg.lapack.dpocon(factor, len(factor))[0] > _WELL_CONDITIONED)

    def solve(self, start: np.ndarray, goal: tuple[float, int]) -> LinearFit:
        if not self._needs_one_step(goal[0]):
            return super().solve(start, goal)
        self.evaluate(start, gradient := np.empty(start.size))
        return LinearFit(*self._model(start.ravel() - self.precondition(gradient)), 1, True)

    def precondition(self, vector: np.ndarray) -> np.ndarray:
        table, factor = vector.reshape(self._design.shape).copy(), self._factor
        sizes = np.abs(table).max() or 1  # keeps small values within float32's range
        scaled = (table[:-1] / sizes).astype(factor[0].dtype)
        table[:-1] = sizes * scipy.linalg.cho_solve(factor, scaled, check_finite=False)
        table[-1] /= self._design.spreads[-1] or 1  # centred columns are orthogonal to the constant
        return table.reshape(-1)


def _mean_square(rows: Any) -> float:
    """Of a sparse row's length."""
    with np.errstate(over="ignore"):
        return float(np.square(rows.data, dtype=float).sum() / rows.shape[0])


def fit_least_squares(
    rows: Any,
    loss: Loss,
    ridge: float,
    has_intercept: bool,
    goal: tuple[float, int],
    workers: Workers,
) -> LinearFit:
    """As `fit_linear`. What is too large to factor and has no better way is left to that."""
    count, width = rows.shape
    if sp.issparse(rows) and count * width <= _DENSIFIED_CELLS:
        rows = rows.toarray()
    if sp.issparse(rows) and count < width and ridge * _WORST_CONDITION > _mean_square(rows):
        return SparseDual(rows, loss, has_intercept, workers).solve(ridge, goal)
    if sp.issparse(rows) or min(count, width) > _LARGEST_FACTORED:
        return fit_linear(rows, loss, Penalty(ridge, 0), has_intercept, goal, None, workers)
    if count < width:
        with workers.progress(1, "fitting", "step"):
            return DenseDual(rows, loss, has_intercept, workers).solve(ridge)
    design = DenseDesign(rows, loss, has_intercept, 1.0, ridge, workers)
    return _Primal(design, rows, workers).solve(np.zeros(design.shape), goal)
