"""Class densities with independent columns. A column of variance 0 is left out, as is NaN."""

import math
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import gammaln

from fastclf._core.blocks import Sparse, block, parts_of, refuse_infinity
from fastclf._core.rows import Rows
from fastclf._core.workers import Workers
from fastclf._engines.linear.products import (
    Linear,
    packed,
    piece_of,
    row_seconds,
    tile_room,
    unpadded,
)
from fastclf._engines.scoring import Job, Scorer
from fastclf.kernels import class_sums as sums
from fastclf.kernels.class_scores import BLOCK, normal_deviances

_AS_STORED = sums.RAW, 0.0
_FAR = 300  # standard deviations between a mean and 0


class DiagonalNormals:
    """Log joints of a `piece_of` rows, (row, class)."""

    def __init__(self, means: np.ndarray, variances: np.ndarray) -> None:
        used = variances > 0
        variances = np.where(used, variances, 1)
        self.shape = means.shape
        self._model = packed(
            means, used / np.sqrt(variances), used * np.log(2 * math.pi * variances)
        )
        self._model[0, : len(means), : means.shape[1]] *= used
        self._norms = np.add.reduceat(self._model[2].T, np.arange(0, means.shape[1], BLOCK)).copy()

    def __call__(self, rows: Any, names: Any, log_prior: np.ndarray) -> np.ndarray:
        if isinstance(rows, Sparse):
            return self._expanded(rows, names) + log_prior
        staged, out = tile_room(len(rows), self._model)
        found = normal_deviances(rows, _AS_STORED, self._model, self._norms, staged, out)
        if found & sums.HAS_INFINITY:
            refuse_infinity(rows, names)
        return unpadded(out, len(rows), -0.5, log_prior)

    @property
    def planes(self) -> np.ndarray:
        """The mean, 1 / deviation and log(2 pi variance) of each (class, column)."""
        return self._model[:, : self.shape[0], : self.shape[1]]

    @cached_property
    def _expanded(self) -> _Expanded:
        return _Expanded(*self.planes)

    def terms(self, row: np.ndarray) -> np.ndarray:
        """(column, class) for one row."""
        means, scales, norms = self.planes
        return np.where(row == row, -0.5 * (((row - means) * scales) ** 2 + norms), 0).T


class _Expanded:
    """The same densities as a polynomial in x, which skips the zeros of sparse rows.

    That would cancel the digits of a column whose mean is far from 0, so those are read densely.
    Such a column is stored in nearly all rows of some class, so they are few.
    """

    def __init__(self, means: np.ndarray, scales: np.ndarray, norms: np.ndarray) -> None:
        is_far = (np.abs(means) * scales > _FAR).any(axis=0)
        self._far = np.flatnonzero(is_far)
        if len(self._far):
            self._dense = DiagonalNormals(means[:, is_far], scales[:, is_far] ** -2.0)
        precisions = np.where(is_far, 0, scales * scales)
        at_zero = np.where(is_far, 0, -0.5 * (means * precisions * means + norms))
        self._slopes = Linear((means * precisions).T, at_zero.sum(axis=1))
        self._curves = Linear(-0.5 * precisions.T)
        self._gaps = Linear(at_zero.T)

    def __call__(self, rows: Sparse, names: Any) -> np.ndarray:
        scores, found = self._slopes(rows, (sums.VALUE, 0.0))
        if found & sums.HAS_INFINITY:
            refuse_infinity(rows, names)
        scores += self._curves(rows, (sums.SQUARE, 0.0))[0]
        if found & sums.HAS_NAN:
            scores -= self._gaps(rows, (sums.MISSING, 0.0))[0]
        if len(self._far):
            far = block(rows.to_scipy()[:, self._far].toarray())
            scores += self._dense(far, None, np.zeros(scores.shape[1]))
        return scores


class DiagonalStudents:
    """As `DiagonalNormals`, for dense rows and Student's t with squared scales `spreads`."""

    def __init__(self, means: np.ndarray, spreads: np.ndarray, freedom: np.ndarray) -> None:
        used = spreads > 0
        widths = np.where(used, spreads, 1) * freedom
        self.shape = means.shape
        self._means, self._scales = means, used / np.sqrt(widths)
        self._powers = -(freedom + 1) / 2
        norms = gammaln(-self._powers) - gammaln(freedom / 2) - np.log(math.pi * widths) / 2
        self._norms = used * norms

    def _tails(self, rows: np.ndarray, label: Any) -> np.ndarray:
        z = rows - self._means[label]
        z *= self._scales[label]
        with np.errstate(over="ignore"):
            z *= z
        return np.log1p(z, out=z)

    def __call__(self, rows: np.ndarray, names: Any, log_prior: np.ndarray) -> np.ndarray:
        if np.isinf(rows).any():
            refuse_infinity(rows, names)
        gaps = rows != rows
        has_gaps = gaps.any()
        scores = np.empty((len(rows), self.shape[0]))
        scores[:] = np.einsum("ij,cj->ic", ~gaps, self._norms) if has_gaps else self._norms.sum(1)
        for label, powers in enumerate(self._powers):
            tails = self._tails(rows, label)
            if has_gaps:
                tails[gaps] = 0
            scores[:, label] += np.einsum("ij,j->i", tails, powers)
        return scores + log_prior

    def terms(self, row: np.ndarray) -> np.ndarray:
        return np.where(row == row, self._norms + self._powers * self._tails(row, ...), 0).T


class DiagonalScorer(Scorer):
    def __init__(
        self, densities: DiagonalNormals | DiagonalStudents, log_prior: np.ndarray, names: Any
    ) -> None:
        self.width, self.log_prior, self.names = densities.shape[1], log_prior, names
        self._densities = densities

    def jobs(self, source: Rows, workers: Workers, relative: bool) -> Iterator[Job]:
        slowness = 2 if isinstance(self._densities, DiagonalNormals) else 40
        for _, part in parts_of(source, distinct=True):
            seconds = slowness * row_seconds(part, len(self.log_prior))
            yield Job(part.shape[0], seconds, partial(self._score, part))

    def _score(self, part: Any, span: slice) -> np.ndarray:
        return self._densities(piece_of(part, span), self.names, self.log_prior)

    def evidence(self, source: Rows) -> tuple[np.ndarray, np.ndarray]:
        row = source.read()
        return self.log_prior, self._densities.terms(
            (row.toarray() if source.is_sparse else row)[0]
        )
