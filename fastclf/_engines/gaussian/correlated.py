"""Class densities with a full covariance, of their own or shared: normal, or Student's t."""

import math
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln

from fastclf._core.blocks import block, parts_of, refuse_infinity
from fastclf._core.rows import Rows
from fastclf._core.workers import Workers
from fastclf._engines.gaussian.covariance import Covariance
from fastclf._engines.linear.products import Linear, row_seconds
from fastclf._engines.scoring import Job, Scorer
from fastclf.kernels import class_sums as sums
from fastclf.kernels.class_scores import STRIP

_LEAST_ROWS = 8 * STRIP  # so that a call for each class costs little beside its work
_BLAS_ROWS = 512
_BLAS_CELLS = 1 << 21


class Tails(NamedTuple):
    """For each class, Student's degrees of freedom and its scale over the covariance."""

    freedom: np.ndarray
    inflation: np.ndarray


def _log_densities(distances: np.ndarray, log_dets: Any, known: Any, tails: Tails | None) -> Any:
    """From squared distances (row, class) over `known` columns."""
    if tails is None:
        return -0.5 * (distances + (log_dets + known * math.log(2 * math.pi)))
    power, width = (tails.freedom + known) / 2, tails.freedom * tails.inflation
    norms = (
        gammaln(power)
        - gammaln(tails.freedom / 2)
        - (log_dets + known * np.log(math.pi * width)) / 2
    )
    return norms - power * np.log1p(distances / width)


class CorrelatedScorer(Scorer):
    """`covariances` has one for each class, or one for all. It covers the columns `used`."""

    def __init__(
        self,
        means: np.ndarray,
        used: np.ndarray,
        covariances: list[Covariance],
        tails: Tails | None,
        log_prior: np.ndarray,
    ) -> None:
        self.width, self.log_prior = len(used), log_prior
        self.used, self.covariances, self._tails = used, covariances, tails
        self._means = np.ascontiguousarray(means[:, used])
        self._log_dets = np.array([covariance.log_det for covariance in covariances])
        self._shared = 0 < len(covariances) < len(means)

    @cached_property
    def _plane(self) -> tuple[np.ndarray, Linear, Linear]:
        """With a shared covariance, distances from the class means differ by a linear function.

        Returns the centre, that function, and the same with the log prior added.
        """
        weights = np.exp(self.log_prior)
        centre = np.zeros(self.width)
        centre[self.used] = weights @ self._means / weights.sum()
        gaps = self._means - centre[self.used]
        slopes = np.zeros((self.width, len(gaps)))
        slopes[self.used] = self.covariances[0].solve(gaps).T
        bias = np.vecdot(slopes[self.used].T, gaps) / -2
        planes = Linear(slopes, bias, centre), Linear(slopes, bias + self.log_prior, centre)
        return centre[self.used], *planes

    def jobs(self, source: Rows, workers: Workers, relative: bool) -> Iterator[Job]:
        linear = relative and self._shared and self._tails is None
        uses_blas = not linear and any(covariance.uses_blas for covariance in self.covariances)
        rows = min(_BLAS_ROWS, 1 + _BLAS_CELLS // self.width) if uses_blas else _LEAST_ROWS
        seconds = 0 if linear else sum(covariance.row_seconds for covariance in self.covariances)
        if self._shared:
            _ = self._plane  # its BLAS calls are slow inside workers
        for _, part in parts_of(source):
            score = partial(self._linear if linear else self._score, part)
            cost = seconds + row_seconds(part, len(self.log_prior))
            yield Job(len(part), cost, score, 8 if linear else rows, uses_blas)

    def _linear(self, part: np.ndarray, span: slice) -> np.ndarray:
        rows = block(part, span)
        scores, found = self._plane[2](rows, (sums.RAW, 0.0))
        if found & (sums.HAS_NAN | sums.HAS_INFINITY):
            at = np.flatnonzero(~np.isfinite(rows).all(axis=1))
            scores[at] = self._score(rows[at], slice(None))
        return scores

    def _score(self, part: np.ndarray, span: slice) -> np.ndarray:
        rows = block(part, span)
        has_gaps = rows.dtype.kind == "f" and not np.isfinite(rows).all()
        if has_gaps and np.isinf(rows).any():
            refuse_infinity(rows, self.names)
        if not self.covariances:  # every column is constant
            return self.log_prior[None].repeat(len(rows), axis=0)
        whole = self._means.shape[1] == self.width
        values = block(
            (rows if whole else rows.compress(self.used, axis=1)).astype(float, copy=False)
        )
        with np.errstate(over="ignore", invalid="ignore"):
            distances = self._distances(np.nan_to_num(rows) if has_gaps else rows, values)
            scores = _log_densities(distances, self._log_dets, values.shape[1], self._tails)
            if has_gaps:
                at = np.flatnonzero(np.isnan(values).any(axis=1))
                scores[at] = self._marginal(values[at])
        return np.add(scores, self.log_prior, order="C")

    def _distances(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        if not self._shared:
            pairs = zip(self.covariances, self._means, strict=True)
            return np.array([covariance.distances(values, mean) for covariance, mean in pairs]).T
        centre, plane, _ = self._plane
        linear = plane(block(rows), (sums.RAW, 0.0))[0]
        return np.maximum(self.covariances[0].distances(values, centre)[:, None] - 2 * linear, 0)

    def _marginal(self, values: np.ndarray) -> np.ndarray:
        results = [
            self.covariances[0 if self._shared else label].marginal(values, mean)
            for label, mean in enumerate(self._means)
        ]
        distances, log_dets = np.transpose(results, (1, 2, 0))
        known = np.count_nonzero(values == values, axis=1)[:, None]
        return _log_densities(distances, log_dets, known, self._tails)
