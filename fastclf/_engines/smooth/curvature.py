"""A guess at a linear model's inverse Hessian, from rows sampled by their curvature."""

import numpy as np

from fastclf._core.buffers import aligned_zeros, in_vectors
from fastclf._core.workers import Workers, spans
from fastclf._engines.linear.products import SECONDS_PER_PRODUCT, product
from fastclf._engines.smooth.design import Design
from fastclf.kernels.cholesky import factorise, solve_factored
from fastclf.kernels.losses import draw_by_bend
from fastclf.kernels.matmul import FLIPPED, multiply

_BAND = 48
_RIDGE = 1e-10  # against a diagonal of about 1
# Shares of the diagonal. A sample underrates the directions that it barely covers, and rounding
# in the gradient must not be blown up along those that no row covers.
_SAMPLING_NOISE, _NO_ROWS_NOISE, _ROUNDING_NOISE = 0.03, 1e-2, 1e-10


def _squares(rows: np.ndarray, side: int, workers: Workers) -> np.ndarray:
    """The lower triangle of rows.T @ rows."""
    out = np.empty((side, side))

    def fill(band: slice) -> None:
        part = aligned_zeros((band.stop - band.start, in_vectors(band.stop, float)))
        multiply(rows, band.start, rows, part, FLIPPED)
        out[band, : band.stop] = part[:, : band.stop]

    workers.map(fill, spans(side, _BAND)[::-1], len(rows) * side * side * SECONDS_PER_PRODUCT / 2)
    return out


class Curvature:
    """Z.T @ Z plus a diagonal, for up to `size` rows Z that stand for all in some outputs."""

    def __init__(
        self,
        design: Design,
        outputs: tuple[int, int],
        size: int,
        can_be_wide: bool,
        workers: Workers,
    ) -> None:
        self._side, self._workers = design.shape[0], workers
        bends, members = np.empty(design.count), np.empty(size, np.int64)
        count, total = draw_by_bend(design.loss, design.slopes, outputs, bends, members)
        self._diagonal, members = design.ridge + _RIDGE, members[:count]
        noise = _SAMPLING_NOISE * self._side / size if size < design.count else 0.0
        least = _NO_ROWS_NOISE if count < self._side else _ROUNDING_NOISE * self._side**2
        self._diagonal += max(noise, least) * total * design.spreads
        self._rows = design.sample(members)
        self._rows *= np.sqrt(bends[:count, None])
        self.is_wide = count < self._side and can_be_wide
        if self.is_wide:  # by Woodbury's identity, which solves for the rows
            self._rows[:, : self._side] /= np.sqrt(self._diagonal)
            columns = aligned_zeros((self._side, in_vectors(len(members), float)))
            columns[:, : len(members)] = self._rows[:, : self._side].T
            self._factor = _squares(columns, len(members), workers)
            factorise(self._factor, 1.0, self._factor)
        else:
            self._hessian = _squares(self._rows, self._side, workers)
            self._hessian.flat[:: self._side + 1] += self._diagonal
            self._free: np.ndarray | slice | None = None
            del self._rows

    def restrict(self, free: np.ndarray | None) -> None:
        """Solve for these variables only, or for all. Wide rows take only None."""
        if self.is_wide:
            return
        chosen = slice(None) if free is None else np.flatnonzero(free)
        if self._free is None or (free is not None and not np.array_equal(chosen, self._free)):  # type: ignore[arg-type]
            self._free, self._factor = chosen, np.array(self._hessian[chosen][:, chosen], order="C")
            factorise(self._factor, _RIDGE, self._factor)

    def solve(self, table: np.ndarray) -> None:
        """In place, for each column of a (variable, output) table."""
        if not self.is_wide:
            vectors = np.array(table[self._free].T, order="C")
            solve_factored(self._factor, vectors)
            table[self._free] = vectors.T
            return
        outputs, roots = table.shape[1], np.sqrt(self._diagonal)[:, None]
        scaled = aligned_zeros((self._side, in_vectors(outputs, float)))
        scaled[:, :outputs] = table / roots
        by_row = product(self._rows, len(self._rows), scaled, 0, self._workers)
        vectors = np.array(by_row[:, :outputs].T, order="C")
        solve_factored(self._factor, vectors)
        by_row[:, :outputs] = vectors.T
        scaled -= product(self._rows, self._side, by_row, FLIPPED, self._workers)
        table[:] = scaled[:, :outputs] / roots
