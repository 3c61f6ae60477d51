"""A guess at a linear model's inverse Hessian, from rows sampled by their curvature."""

import numpy as np

from fastclf._core.buffers import aligned_zeros, in_vectors
from fastclf._core.workers import Workers
from fastclf._engines.linear.products import lower_squares, product
from fastclf._engines.smooth.design import Design
from fastclf.kernels.cholesky import factorise, solve_factored
from fastclf.kernels.losses import draw_by_bend
from fastclf.kernels.matmul import FLIPPED

_RIDGE = 1e-10  # against a diagonal of about 1
# Shares of the diagonal. A sample underrates the directions that it barely covers, and rounding
# in the gradient must not be blown up along those that no row covers.
_SAMPLING_NOISE, _NO_ROWS_NOISE, _ROUNDING_NOISE = 0.03, 1e-2, 1e-10


def _hessian(rows: np.ndarray, diagonal: np.ndarray, workers: Workers) -> np.ndarray:
    hessian = lower_squares(rows, len(diagonal), workers)
    hessian.flat[:: len(diagonal) + 1] += diagonal
    return hessian


def weighted_sample(
    design: Design, outputs: tuple[int, int], size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `size` rows Z, and a diagonal to add to Z.T @ Z, for the Hessian of some outputs."""
    side, bends, members = design.shape[0], np.empty(design.count), np.empty(size, np.int64)
    count, total = draw_by_bend(design.loss, design.slopes, outputs, bends, members)
    noise = _SAMPLING_NOISE * side / size if size < design.count else 0.0
    least = _NO_ROWS_NOISE if count < side else _ROUNDING_NOISE * side**2
    rows = design.sample(members[:count])
    rows *= np.sqrt(bends[:count, None])
    return rows, design.ridge + _RIDGE + max(noise, least) * total * design.spreads


def _solve_columns(factor: np.ndarray, table: np.ndarray) -> np.ndarray:
    vectors = np.array(table.T, order="C")
    solve_factored(factor, vectors)
    return vectors.T


class ByColumns:
    """Factors the Hessian itself. Each `solve` is in place, on a (variable, output) table."""

    def __init__(self, rows: np.ndarray, diagonal: np.ndarray, workers: Workers) -> None:
        self._factor = _hessian(rows, diagonal, workers)
        factorise(self._factor, _RIDGE, self._factor)

    def solve(self, table: np.ndarray) -> None:
        table[:] = _solve_columns(self._factor, table)


class ByRows:
    """For fewer rows than columns: factors the rows' products, by Woodbury's identity."""

    def __init__(self, rows: np.ndarray, diagonal: np.ndarray, workers: Workers) -> None:
        count, side = len(rows), len(diagonal)
        self._rows, self._roots, self._workers = rows, np.sqrt(diagonal)[:, None], workers
        rows[:, :side] /= self._roots.T
        columns = aligned_zeros((side, in_vectors(count, float)))
        columns[:, :count] = rows[:, :side].T
        self._factor = lower_squares(columns, count, workers)
        factorise(self._factor, 1.0, self._factor)

    def solve(self, table: np.ndarray) -> None:
        side, outputs = table.shape
        scaled = aligned_zeros((side, in_vectors(outputs, float)))
        scaled[:, :outputs] = table / self._roots
        by_row = product(self._rows, len(self._rows), scaled, 0, self._workers)
        by_row[:, :outputs] = _solve_columns(self._factor, by_row[:, :outputs])
        scaled -= product(self._rows, side, by_row, FLIPPED, self._workers)
        table[:] = scaled[:, :outputs] / self._roots


class ByFreeColumns:
    """For an L1 penalty, which holds most variables at 0: factors the Hessian of the others."""

    def __init__(self, rows: np.ndarray, diagonal: np.ndarray, workers: Workers) -> None:
        self._hessian = _hessian(rows, diagonal, workers)
        self._free, self._damping = np.empty(0, np.intp), -1.0

    def restrict(self, free: np.ndarray, damping: float) -> None:
        """Solve for the `free` variables only, with about `damping` more on the diagonal."""
        chosen, is_near = np.flatnonzero(free), damping / 4 <= self._damping <= damping * 4
        if not (is_near and np.array_equal(chosen, self._free)):
            self._free, self._damping = chosen, damping
            self._factor = self._hessian[np.ix_(chosen, chosen)]
            factorise(self._factor, _RIDGE + damping, self._factor)

    def solve(self, table: np.ndarray) -> None:
        table[self._free] = _solve_columns(self._factor, table[self._free])
