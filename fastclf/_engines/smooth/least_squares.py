"""Ridge regression on targets of -1 and +1, by the primal or the dual, whichever is smaller."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from fastclf._core.rows import refuse_overflow
from fastclf._core.sparse import commonest_first
from fastclf._core.workers import Workers, spans
from fastclf._engines.linear.products import NARROW, narrow_squares
from fastclf._engines.pairwise.gram.base import Function
from fastclf._engines.pairwise.gram.choice import exact_gram
from fastclf._engines.smooth.design import DenseDesign, SparseProducts
from fastclf._engines.smooth.linear import LinearFit, LinearObjective, Penalty, fit_linear
from fastclf.kernels.losses import Loss
from fastclf.kernels.matmul import stage_rows

_DENSIFIED_CELLS = 1 << 20
_LARGEST_FACTORED = 12_000  # rows and columns; the matrix then takes 1.2 GB
_BLOCK_CELLS = 1 << 17
_LEAST_BLOCK = 1024
_WORST_CONDITION = 1e6  # beyond it, the columns need the scaling that the primal gives them
_REFINED, _MOST_REFINEMENTS = 2e-6, 3  # a residual of a few float32 roundings
_WIDE = 256  # columns, from which the products take longer than the passes


def _add_squares(block: np.ndarray, total: np.ndarray, by_row: bool = False) -> None:
    """Add block.T @ block, or block @ block.T, to the upper triangle of a Fortran matrix."""
    syrk = scipy.linalg.get_blas_funcs("syrk", [total])
    syrk(1.0, block.T, 1.0, total, trans=by_row, overwrite_c=True)


def _fill_byte_products(rows: np.ndarray, out: np.ndarray, workers: Workers) -> None:
    """out[:] = rows @ rows.T, exactly."""
    exact_gram(rows, Function("linear"), workers).fill_square(out, 0, np.arange(len(rows)), workers)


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
        sums = np.empty((width, width))
        _fill_byte_products(np.ascontiguousarray(rows.T), sums, self._workers)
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
        dtype = np.float32 if rows.dtype == np.float32 and width >= _WIDE else np.float64
        total, size = np.zeros((width, width), dtype, "F"), max(_LEAST_BLOCK, _BLOCK_CELLS // width)
        room: Any = np.empty((min(size, count), width), dtype)
        for span in spans(count, size):
            stage(span, block := room[: span.stop - span.start])
            _add_squares(block, total)
        return total

    def precondition(self, vector: np.ndarray) -> np.ndarray:
        table, factor = vector.reshape(self._design.shape).copy(), self._factor
        sizes = np.abs(table).max() or 1  # keeps small values within float32's range
        scaled = (table[:-1] / sizes).astype(factor[0].dtype)
        table[:-1] = sizes * scipy.linalg.cho_solve(factor, scaled, check_finite=False)
        table[-1] /= self._design.spreads[-1] or 1  # centred columns are orthogonal to the constant
        return table.reshape(-1)


def _solve_semidefinite(matrix: np.ndarray, ridge: float, right: np.ndarray) -> np.ndarray:
    """With the upper triangle plus a ridge. Directions that rounding hides get no share."""
    factor, largest = _factor(matrix, ridge), matrix.diagonal().max()
    if factor[0].diagonal().min() ** 2 > 1e-10 * largest:
        return np.asarray(scipy.linalg.cho_solve(factor, right, check_finite=False))
    values, axes = scipy.linalg.eigh(matrix, lower=False)
    kept = values > len(values) * 1e-15 * values[-1]
    return np.asarray(axes[:, kept] / (values[kept] + ridge) @ (axes[:, kept].T @ right))


class _DenseDual:
    """Through the rows' products. SciPy's BLAS does it all: NumPy's has other threads."""

    def __init__(self, rows: np.ndarray, loss: Loss, has_intercept: bool, workers: Workers) -> None:
        self._rows, self._has_intercept, self._workers = rows, has_intercept, workers
        self._weights, targets = loss.weights, 2.0 * loss.targets - 1
        self._roots = np.sqrt(self._weights)[:, None]
        self._parts = spans(rows.shape[1], max(256, _BLOCK_CELLS // len(rows)))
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
            if self._rows.dtype == np.uint8 and count >= _WIDE:
                _fill_byte_products(self._rows, products.T, self._workers)
                means = np.einsum("i,ij->j", self._weights, products) * self._has_intercept
                products -= means
                products -= means[:, None] - np.einsum("i,i", self._weights, means)
            else:
                for part in self._centred(dtype):
                    _add_squares(part, products, by_row=True)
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
        coef = np.ascontiguousarray(np.vstack(coefs).T)
        return LinearFit(coef, self._level - np.einsum("cj,j", coef, self._centre), 0, True)

    def _by_refining(self, ridge: float) -> LinearFit | None:
        """A float32 factor, whose answer float64 residuals mend. None if they do not vanish."""
        products = self._products(np.float32)
        if not 1e-20 < (size := products.diagonal().max()) + ridge < 1e20 or size < 1e-20:
            return None
        factor, shares, residual = _factor(products, ridge), 0 * self._right, self._right
        for _ in range(_MOST_REFINEMENTS):
            step = scipy.linalg.cho_solve(factor, residual.astype(np.float32), check_finite=False)
            shares += step
            model = self._model(shares, outputs := np.zeros(shares.shape, order="F"))
            residual = self._right - self._roots * outputs - ridge * shares
            if np.square(residual).sum() <= _REFINED**2 * np.square(self._right).sum():
                return model
        return None

    def solve(self, ridge: float) -> LinearFit:
        is_single = self._rows.dtype == np.float32 and len(self._rows) >= 2 * _WIDE
        if is_single and (model := self._by_refining(ridge)):
            return model
        products = self._products(np.float64)
        refuse_overflow(products.trace())
        return self._model(_solve_semidefinite(products, ridge, self._right))


class _SparseDual:
    """Conjugate gradients on the rows' products, for all outputs at once."""

    def __init__(self, rows: Any, loss: Loss, has_intercept: bool, workers: Workers) -> None:
        self._loss, self._has_intercept, self._workers, self._width = (
            loss,
            has_intercept,
            workers,
            rows.shape[1],
        )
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
        shares, direction, squares = (
            np.zeros(targets.shape),
            residual.copy(),
            dots(residual, residual),
        )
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
        intercept, coef = (
            self._level(targets - self._outputs(shares)),
            np.zeros((len(going), self._width)),
        )
        coef[:, self._columns] = self._table.T
        return LinearFit(coef, intercept, steps, bool((squares <= enough).all()))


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
        return _SparseDual(rows, loss, has_intercept, workers).solve(ridge, goal)
    if sp.issparse(rows) or min(count, width) > _LARGEST_FACTORED:
        return fit_linear(rows, loss, Penalty(ridge, 0), has_intercept, goal, None, workers)
    if count < width:
        with workers.progress(1, "fitting", "step"):
            return _DenseDual(rows, loss, has_intercept, workers).solve(ridge)
    design = DenseDesign(rows, loss, has_intercept, 1.0, ridge, workers)
    return _Primal(design, rows, workers).solve(np.zeros(design.shape), goal)
