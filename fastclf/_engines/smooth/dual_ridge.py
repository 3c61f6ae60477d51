"""Ridge regression with fewer rows than columns: the weights are a sum of shares of the rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.linalg

from fastclf._core.rows import refuse_overflow
from fastclf._core.sparse import commonest_first
from fastclf._core.workers import Workers, spans
from fastclf._engines.smooth.design import SparseProducts
from fastclf._engines.smooth.linear import LinearFit
from fastclf._engines.smooth.squares import (
    BLOCK_CELLS,
    WIDE,
    add_squares,
    cholesky,
    fill_byte_products,
)
from fastclf.kernels.losses import Loss

_REFINED, _MOST_REFINEMENTS = 2e-6, 3  # a residual of a few float32 roundings
_LEAST_PIVOT = 1e-10  # of a row's own square; below it, the products have too few digits left


class DenseDual:
    """Through the rows' products. SciPy's BLAS makes them: NumPy's has other threads."""

    def __init__(self, rows: np.ndarray, loss: Loss, has_intercept: bool, workers: Workers) -> None:
        self._rows, self._has_intercept, self._workers = rows, has_intercept, workers
        self._weights, targets = loss.weights, 2.0 * loss.targets - 1
        self._roots = np.sqrt(self._weights)[:, None]
        self._parts = spans(rows.shape[1], max(256, BLOCK_CELLS // len(rows)))
        self._centre = np.einsum("i,ij->j", self._weights, rows) * has_intercept
        self._level = np.einsum("i,ic", self._weights, targets) * has_intercept
        self._right = self._roots * (targets - self._level)

    def _centred(self, dtype: Any) -> Iterator[np.ndarray]:
        for span in self._parts:
            part = np.empty((len(self._rows), span.stop - span.start), dtype)
            yield np.subtract(self._rows[:, span], self._centre[span], out=part, casting="unsafe")

    def _products(self, dtype: Any) -> np.ndarray:
        """Of the centred and weighted rows, in the upper triangle."""
        count, roots = len(self._rows), self._roots.astype(dtype)
        products = np.zeros((count, count), dtype, "F")
        with np.errstate(over="ignore", invalid="ignore"):
            if self._rows.dtype == np.uint8 and count >= WIDE:
                fill_byte_products(self._rows, products.T, self._workers)
                means = np.einsum("i,ij->j", self._weights, products) * self._has_intercept
                products -= means
                products -= means[:, None] - np.einsum("i,i", self._weights, means)
            else:
                for part in self._centred(dtype):
                    add_squares(part, products, by_row=True)
            products *= roots
            products *= roots.T
        # Centring leaves one direction without variance. The targets have no part in it.
        add_square = scipy.linalg.get_blas_funcs("syr", [products])
        spread = self._has_intercept * products.diagonal().max()
        add_square(spread, roots[:, 0], a=products, overwrite_a=True)
        return products

    def _model(self, shares: np.ndarray, outputs: np.ndarray | None = None) -> LinearFit:
        """Also adds its scores, less their level, to Fortran-ordered `outputs`."""
        multiply, coefs = scipy.linalg.blas.dgemm, []
        for part in self._centred(np.float64):
            coefs.append(multiply(1.0, part.T, self._roots * shares))
            if outputs is not None:
                multiply(1.0, part.T, coefs[-1], 1.0, outputs, trans_a=True, overwrite_c=True)
        return self._with_intercept(np.ascontiguousarray(np.vstack(coefs).T))

    def _with_intercept(self, coef: np.ndarray) -> LinearFit:
        return LinearFit(coef, self._level - np.einsum("cj,j", coef, self._centre), 0, True)

    def _by_refining(self, ridge: float) -> LinearFit | None:
        """A float32 factor, whose answer float64 residuals mend. None if they do not vanish."""
        products = self._products(np.float32)
        if not 1e-20 < (size := products.diagonal().max()) + ridge < 1e20 or size < 1e-20:
            return None
        factor, shares, residual = cholesky(products, ridge), 0 * self._right, self._right
        for _ in range(_MOST_REFINEMENTS):
            step = scipy.linalg.cho_solve(factor, residual.astype(np.float32), check_finite=False)
            shares += step
            model = self._model(shares, outputs := np.zeros(shares.shape, order="F"))
            residual = self._right - self._roots * outputs - ridge * shares
            if np.square(residual).sum() <= _REFINED**2 * np.square(self._right).sum():
                return model
        return None

    def _by_singular_values(self, ridge: float) -> LinearFit:
        """From a QR factor of the rows, which keeps the digits that their products lose."""
        count = len(self._rows)
        triangle, extend = np.zeros((count, count), order="F"), scipy.linalg.lapack.dtpqrt
        for part in self._centred(np.float64):
            part *= self._roots
            triangle = extend(0, min(count, 32), triangle, part.T, overwrite_a=True)[0]
        _, values, axes = scipy.linalg.svd(triangle, overwrite_a=True, check_finite=False)
        # Directions that rounding hides, in the factor or in the rows themselves, get no share.
        kept = values > 1e-14 * values[0] + 1e-15 * scipy.linalg.norm(self._centre)
        axes, bends = axes[kept], np.square(values[kept, None]) + ridge
        residual, coef = self._right.copy(), np.zeros((len(self._level), self._rows.shape[1]))
        # The shares cancel in a large column's weight, so the weights are mended, not the shares.
        for _ in range(_MOST_REFINEMENTS):
            step, outputs = axes.T @ (axes @ residual / bends), np.zeros(residual.shape, order="F")
            coef += self._model(step, outputs).coef
            residual -= self._roots * outputs + ridge * step
        return self._with_intercept(coef)

    def solve(self, ridge: float) -> LinearFit:
        is_single = self._rows.dtype == np.float32 and len(self._rows) >= 2 * WIDE
        if is_single and (model := self._by_refining(ridge)):
            return model
        products = self._products(np.float64)
        refuse_overflow(products.trace())
        factor = cholesky(products, ridge)
        if (factor[0].diagonal() ** 2 > _LEAST_PIVOT * products.diagonal()).all():
            return self._model(scipy.linalg.cho_solve(factor, self._right, check_finite=False))
        del products, factor
        return self._by_singular_values(ridge)


class SparseDual:
    """Conjugate gradients on the rows' products, for all outputs at once."""

    def __init__(self, rows: Any, loss: Loss, has_intercept: bool, workers: Workers) -> None:
        self._loss, self._has_intercept, self._workers = loss, has_intercept, workers
        self._width = rows.shape[1]
        rows, self._columns = commonest_first(rows)
        self._both = SparseProducts(rows, loss.outputs, workers)
        self._table = np.empty((rows.shape[1], loss.outputs))

    def _level(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(np.einsum("i,ic", self._loss.weights, values) * self._has_intercept)

    def _outputs(self, shares: np.ndarray) -> np.ndarray:
        """Of the weights that these shares of the rows make. `_table` gets those."""
        self._both.backward(shares * self._loss.weights[:, None], self._table)
        self._both.forward(self._table, outputs := np.empty(shares.shape))
        return outputs

    def solve(self, ridge: float, goal: tuple[float, int]) -> LinearFit:
        def dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
            return np.asarray(np.einsum("i,ic", self._loss.weights, a * b))

        targets = 2.0 * self._loss.targets - 1
        residual = targets - self._level(targets)
        shares, direction = np.zeros(targets.shape), residual.copy()
        squares = dots(residual, residual)
        enough, steps = max(goal[0], 1e-14) ** 2 * squares, 0
        with self._workers.progress(None, "fitting", "step"):
            while (going := squares > enough).any() and steps < goal[1]:
                change = self._outputs(direction)
                change += ridge * direction - self._level(change)
                step = np.divide(
                    squares, dots(direction, change), np.zeros(len(going)), where=going
                )
                shares += step * direction
                residual -= step * change
                before, squares, steps = squares, dots(residual, residual), steps + 1
                direction *= np.divide(squares, before, np.zeros(len(going)), where=going)
                direction += residual
                self._workers.advance()
        intercept = self._level(targets - self._outputs(shares))
        coef = np.zeros((len(going), self._width))
        coef[:, self._columns] = self._table.T
        return LinearFit(coef, intercept, steps, bool((squares <= enough).all()))
