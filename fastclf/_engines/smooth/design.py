"""Training rows as a linear model's optimiser sees them: centred, scaled, and with a constant.

The optimiser's table has a row for each column and a last one for the constant.
"""

import math
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastclf._core.blocks import Labelled
from fastclf._core.buffers import Spares, aligned_zeros, in_vectors, round_up, staging_room
from fastclf._core.rows import Rows, refuse_overflow
from fastclf._core.sparse import commonest_first, moved
from fastclf._core.workers import Workers, spans
from fastclf._engines.gaussian.moments import moments_of
from fastclf._engines.linear.products import SECONDS_PER_PRODUCT
from fastclf._engines.pairwise.postings import lines_of
from fastclf.kernels.cpu import TILE_ROWS
from fastclf.kernels.lookups import sparse_times
from fastclf.kernels.losses import Block, Loss, dense_pass, to_slopes
from fastclf.kernels.matmul import DOT_ROWS, stage_rows
from fastclf.kernels.quasi_newton import add_ridge

_SECONDS_PER_SCORE = 5e-9
_STRIPE_SECONDS = 4e-4
_STRIPES_BYTES = 1 << 26
_NARROW_BLOCK_CELLS = 1 << 11
_WIDEST_BLOCK_CELLS = 1 << 20
_LEAST_TURNED = 24  # columns


class Design:
    """`curvature` is a typical second derivative of the loss, and `ridge` the L2 penalty's.

    The weights of the loss sum to 1.
    """

    seconds: float  # about what one evaluation takes

    def __init__(
        self,
        rows: Any,
        loss: Loss,
        has_intercept: bool,
        curvature: float,
        ridge: float,
        workers: Workers,
    ) -> None:
        self.loss, self._workers, (self.count, self.width) = loss, workers, rows.shape
        self._constant = has_intercept / np.sqrt(curvature)
        self._members = np.arange(self.count)
        self.slopes = np.empty((self.count, loss.outputs))  # of each row, at the last evaluation
        rows, self._columns = self._used(rows)
        known = Labelled(np.zeros(self.count, np.int32), loss.weights, 1)
        total, mean, squares = moments_of(Rows(rows, checked=True), known, None, workers)[:, 0]
        self.centre = mean * self._centred(rows) * has_intercept
        with np.errstate(over="ignore"):
            spread = squares / total + np.square(mean - self.centre)
        refuse_overflow(spread.max())
        bends = curvature * spread + ridge
        self.scale = np.divide(1, np.sqrt(bends), out=np.zeros(len(bends)), where=bends > 1e-300)
        self.scale[spread == 0] = 0
        self.spreads = np.append(spread * self.scale**2, self._constant**2)
        self.ridge = np.append(ridge * self.scale**2, 0)
        self.shape = len(self.ridge), loss.outputs
        self._prepare(rows)

    def _used(self, rows: Any) -> tuple[Any, Any]:
        """The columns that take part, and their places among all."""
        return rows, slice(None)

    def _centred(self, rows: Any) -> Any:
        return True

    def _prepare(self, rows: Any) -> None:
        raise NotImplementedError

    def evaluate(self, table: np.ndarray, gradient: np.ndarray) -> float:
        """The loss plus the L2 penalty. Also writes the gradient and `slopes`."""
        raise NotImplementedError

    def sample(self, members: np.ndarray) -> np.ndarray:
        """Some rows as the optimiser sees them, padded with columns of 0."""
        raise NotImplementedError

    def table_of(self, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
        table, coef = np.zeros(self.shape), coef.T[self._columns]
        np.divide(coef, self.scale[:, None], out=table[:-1], where=self.scale[:, None] > 0)
        if self._constant:
            table[-1] = (intercept + np.einsum("j,jc", self.centre, coef)) / self._constant
        return table

    def model_of(self, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(output, feature) weights, and intercepts."""
        coef, used = np.zeros((self.loss.outputs, self.width)), table[:-1] * self.scale[:, None]
        coef[:, self._columns] = used.T
        return coef, table[-1] * self._constant - np.einsum("j,jc", self.centre, used)


class DenseDesign(Design):
    """Rows stay in their own type, and are staged a block at a time."""

    def _prepare(self, rows: np.ndarray) -> None:
        self._rows = rows
        self.compute_in(np.float64)

    def compute_in(self, dtype: Any) -> None:
        """Set the type of a block's products. Losses are always summed in float64."""
        side, outputs = self.shape
        self.centre = self.centre.astype(dtype).astype(float)  # so that staging can use that type
        self._frame = self.centre.astype(dtype), self.scale.astype(dtype)
        # Few outputs leave most of a vector idle. Then lanes run along the rows instead.
        self._is_turned = side > _LEAST_TURNED and (
            outputs + round_up(outputs, TILE_ROWS) < 1.8 * in_vectors(outputs, dtype)
            or outputs <= 2
        )
        down, across = (outputs, side) if self._is_turned else (side, outputs)
        self._table = aligned_zeros((down, in_vectors(across, dtype)), dtype)
        per_row = (self._table.nbytes / 4 + 8 * side) * SECONDS_PER_PRODUCT
        self.seconds = self.count * (per_row + (outputs + 4) * _SECONDS_PER_SCORE)
        # The stripes depend on the shapes alone, so that sums round alike on any number of threads.
        most = min(self.seconds / _STRIPE_SECONDS, 32, _STRIPES_BYTES / self._table.nbytes)
        stripes = 1 << max(1, int(most)).bit_length() - 1
        self._stripes = spans(self.count, -(-self.count // stripes))
        self._gradients = aligned_zeros((len(self._stripes), *self._table.shape), dtype)
        at_once = min(max(_NARROW_BLOCK_CELLS // side, 48), max(1, _WIDEST_BLOCK_CELLS // side))
        self._at_once = round_up(min(at_once, self.count), math.lcm(TILE_ROWS, DOT_ROWS))
        self._blocks = Spares[Block]()

    def _new_block(self) -> Block:
        dtype = self._table.dtype
        scores = aligned_zeros((self._at_once, in_vectors(self.loss.outputs, dtype)), dtype)
        staged = self._room(self._at_once, dtype)
        return Block(staged, scores, np.empty(scores.size), self._is_turned)

    def _room(self, count: int, dtype: Any) -> np.ndarray:
        staged = staging_room(count, self.shape[0], dtype)
        staged[:, self.width] = self._constant
        return staged

    def _cells(self, padded: np.ndarray) -> np.ndarray:
        """The part of a kernel's table that is the optimiser's."""
        return (padded.T if self._is_turned else padded)[: self.shape[0], : self.shape[1]]

    def _pass(self, stripe: int) -> float:
        block = self._blocks.take(self._new_block)
        members, frame = self._members[self._stripes[stripe]], self._frame
        out, stop = (self.slopes, self._gradients[stripe]), self._workers.stop
        total = dense_pass(self._rows, members, frame, self.loss, self._table, block, out, stop)
        self._blocks.give(block)
        return float(total)

    def evaluate(self, table: np.ndarray, gradient: np.ndarray) -> float:
        self._cells(self._table)[:] = table
        total = sum(self._workers.map(self._pass, range(len(self._stripes)), self.seconds))
        gradient[:] = self._cells(np.add.reduce(self._gradients, dtype=float))
        return total + float(add_ridge(self.ridge, table, gradient))

    def sample(self, members: np.ndarray) -> np.ndarray:
        staged = self._room(len(members), float)
        stage_rows(self._rows, members, self.centre, self.scale, staged)
        return staged


class SparseProducts:
    """Products of CSR rows, and of their transpose, with tables of so many columns.

    `then` gets each finished span of the result while it is in cache. Its sum is returned.
    """

    def __init__(self, rows: Any, outputs: int, workers: Workers) -> None:
        self._workers, self.seconds = workers, rows.nnz * (2e-9 + 4e-10 * outputs)
        pieces = max(1, min(int(self.seconds / _STRIPE_SECONDS), 16 + int(self.seconds * 50)))
        self._sides = [
            (lines, _even_spans(lines.starts, pieces))
            for lines in map(lines_of, (rows, rows.T.tocsr()))
        ]

    def _times(self, side: int, table: np.ndarray, out: np.ndarray, then: Any) -> float:
        lines, pieces = self._sides[side]

        def run(span: slice) -> float:
            sparse_times(lines, span.start, table, table.reshape(-1), out[span])
            return then(span) if then else 0.0

        return sum(self._workers.map(run, pieces, self.seconds))

    @property
    def columns(self) -> Any:
        return self._sides[1][0]

    def forward(self, table: np.ndarray, out: np.ndarray, then: Any = None) -> float:
        return self._times(0, table, out, then)

    def backward(self, table: np.ndarray, out: np.ndarray, then: Any = None) -> float:
        return self._times(1, table, out, then)


class SparseDesign(Design):
    """A scaled copy by rows gives the scores, and one by columns the gradient."""

    def _used(self, rows: Any) -> tuple[Any, np.ndarray]:
        return commonest_first(rows)

    def _centred(self, rows: Any) -> np.ndarray:
        """Columns that are mostly filled, which centring makes little fuller."""
        return np.asarray(2 * np.bincount(rows.indices, minlength=rows.shape[1]) > self.count)

    def _prepare(self, rows: Any) -> None:
        rows = moved(rows, self.centre if self.centre.any() else None)
        ends, side = rows.indptr[1:], self.shape[0]
        values = np.insert(rows.data * self.scale.take(rows.indices), ends, self._constant)
        parts = (
            values,
            np.insert(rows.indices, ends, side - 1),
            rows.indptr + np.arange(self.count + 1),
        )
        self._rows = sp.csr_array(parts, (self.count, side))
        self._both = SparseProducts(self._rows, self.loss.outputs, self._workers)
        self.columns = self._both.columns
        self.seconds = self._both.seconds + self.slopes.size * _SECONDS_PER_SCORE

    def evaluate(self, table: np.ndarray, gradient: np.ndarray) -> float:
        def loss(span: slice) -> float:
            scores = self.slopes[span]
            return float(to_slopes(self.loss, self._members[span], scores, np.empty(scores.size)))

        def penalty(span: slice) -> float:
            return float(add_ridge(self.ridge[span], table[span], gradient[span]))

        total = self._both.forward(table, self.slopes, loss)
        return total + self._both.backward(self.slopes, gradient, penalty)

    def sample(self, members: np.ndarray) -> np.ndarray:
        staged = staging_room(len(members), self.shape[0], float)
        staged[:, : self.shape[0]] = self._rows[members].toarray()
        return staged


def _even_spans(starts: np.ndarray, pieces: int) -> list[slice]:
    """Spans of sparse lines that take about equally long."""
    work = starts + 8 * np.arange(len(starts))
    cuts = np.unique(np.searchsorted(work, np.linspace(0, work[-1], pieces + 1))).tolist()
    return [slice(*ends) for ends in pairwise(cuts)]


def design_for(rows: Any) -> type[Design]:
    return SparseDesign if sp.issparse(rows) else DenseDesign
