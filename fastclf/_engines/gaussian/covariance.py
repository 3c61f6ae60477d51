"""Covariance matrices, factored to give squared Mahalanobis distances and log determinants."""

from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from fastclf._core.blocks import block
from fastclf._core.buffers import aligned_zeros, round_up
from fastclf._core.workers import spans
from fastclf.kernels.class_scores import PANEL, ROWS, STRIP, whitened_squares

_BATCH_CELLS = 1 << 21
_SERIAL_WIDTH = 48


def _invert_lower(matrix: np.ndarray) -> None:
    """In place, by halves.

    SciPy and NumPy each have a BLAS whose idle threads spin, so calls that alternate between
    them take ten times as long. SciPy's gets only blocks too small for threads.
    """
    if len(matrix) <= _SERIAL_WIDTH:
        matrix[:] = lapack.dtrtri(matrix, lower=True)[0]
        return
    half = len(matrix) // 2
    _invert_lower(upper := matrix[:half, :half])
    _invert_lower(lower := matrix[half:, half:])
    matrix[half:, :half] = -(lower @ matrix[half:, :half] @ upper)


def inverse_root(matrix: np.ndarray) -> np.ndarray:
    """The upper triangular U for which U @ U.T is the inverse of `matrix`."""
    try:
        root = np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise ValueError(
            "A covariance matrix is singular to within rounding. Raise `var_smoothing` or "
            "`shrinkage`."
        ) from None
    _invert_lower(root)
    return root.T


def panels_of(roots: np.ndarray) -> np.ndarray:
    """An upper triangular matrix, or a stack of them, as `whitened_squares` takes it."""
    width = roots.shape[-1]
    panels = aligned_zeros((*roots.shape[:-2], -(-width // PANEL), width, PANEL))
    for at, span in enumerate(spans(width, PANEL)):
        panels[..., at, : span.stop, : span.stop - span.start] = roots[..., : span.stop, span]
    return panels


class Covariance:
    log_det: float
    uses_blas: bool
    row_seconds: float

    def matrix(self) -> np.ndarray:
        raise NotImplementedError

    def distances(self, rows: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """The squared distance of each row of a float64 `block` from `mean`."""
        raise NotImplementedError

    def solve(self, gaps: np.ndarray) -> np.ndarray:
        """gaps @ the inverse."""
        raise NotImplementedError

    def _precision_blocks(self, columns: np.ndarray) -> np.ndarray:
        """For each row of `columns`, the inverse's rows and columns of those numbers."""
        raise NotImplementedError

    def _cells_for(self, missing: int) -> int:
        return missing * missing

    def marginal(self, rows: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Distances and log determinants over the known columns of rows that have NaN."""
        missing = np.isnan(rows)
        counts = missing.sum(axis=1)
        distances, log_dets = np.zeros(len(rows)), np.zeros(len(rows))
        for count in np.unique(counts[counts < rows.shape[1]]).tolist():
            alike = np.flatnonzero(counts == count)
            for span in spans(len(alike), max(1, _BATCH_CELLS // self._cells_for(count))):
                at = alike[span]
                columns = missing[at].nonzero()[1].reshape(len(at), count)
                gaps = np.where(missing[at], 0, rows[at] - mean)
                distances[at], log_dets[at] = self._without(gaps, columns)
        return distances, log_dets

    def _without(self, gaps: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # The marginal distance is the full one at the likeliest values of the missing columns.
        blocks = self._precision_blocks(columns)
        units = np.sqrt(np.einsum("ijj->ij", blocks))
        blocks /= units[:, :, None] * units[:, None, :]
        pulls = np.take_along_axis(self.solve(gaps), columns, axis=1) / units
        likeliest = -np.linalg.solve(blocks, pulls[:, :, None])[:, :, 0] / units
        np.put_along_axis(gaps, columns, likeliest, axis=1)
        log_dets = self.log_det + np.linalg.slogdet(blocks)[1] + 2 * np.log(units).sum(axis=1)
        return self.distances(block(gaps), np.zeros(gaps.shape[1])), log_dets


class Dense(Covariance):
    """Any positive definite matrix. Its triangular factor halves the work of a distance."""

    uses_blas = False

    def __init__(self, matrix: np.ndarray) -> None:
        width, self._root = len(matrix), inverse_root(matrix)
        self.log_det = -2 * float(np.log(self._root.diagonal()).sum())
        self.row_seconds = 1e-8 + width * (width + PANEL) * 1.2e-11

    def matrix(self) -> np.ndarray:
        root = lapack.dtrtri(self._root)[0]
        return root.T @ root

    @cached_property
    def _panels(self) -> np.ndarray:
        return panels_of(self._root)

    @cached_property
    def _precision(self) -> np.ndarray:
        return self._root @ self._root.T

    def distances(self, rows: np.ndarray, mean: np.ndarray) -> np.ndarray:
        out = np.zeros(round_up(len(rows), ROWS))
        whitened_squares(rows, mean, self._panels, np.zeros((min(STRIP, len(out)), len(mean))), out)
        return out[: len(rows)]

    def solve(self, gaps: np.ndarray) -> np.ndarray:
        return gaps @ self._root @ self._root.T

    def _precision_blocks(self, columns: np.ndarray) -> np.ndarray:
        return self._precision[columns[:, :, None], columns[:, None, :]]


class LowRank(Covariance):
    """diag(variances) + factor.T @ factor, for a factor with fewer rows than columns.

    By Woodbury's identity, so that nothing grows with the square of the columns.
    """

    uses_blas = True

    def __init__(self, variances: np.ndarray, factor: np.ndarray) -> None:
        self._variances, self._factor, self._scales = variances, factor, variances**-0.5
        scaled = factor * self._scales
        root = inverse_root(scaled @ scaled.T + np.eye(len(factor)))
        self._basis = root.T @ scaled
        self.log_det = float(np.log(variances).sum() - 2 * np.log(root.diagonal()).sum())
        self.row_seconds = len(variances) * (2e-9 + 2e-11 * len(factor))

    def matrix(self) -> np.ndarray:
        return np.diag(self._variances) + self._factor.T @ self._factor

    def distances(self, rows: np.ndarray, mean: np.ndarray) -> np.ndarray:
        scaled = (rows - mean) * self._scales
        along = scaled @ self._basis.T
        return np.maximum(np.vecdot(scaled, scaled) - np.vecdot(along, along), 0)

    def solve(self, gaps: np.ndarray) -> np.ndarray:
        scaled = gaps * self._scales
        return (scaled - scaled @ self._basis.T @ self._basis) * self._scales

    def _cells_for(self, missing: int) -> int:
        return missing * (missing + len(self._factor))

    def _precision_blocks(self, columns: np.ndarray) -> np.ndarray:
        parts, scales = self._basis.T[columns], self._scales[columns]
        blocks = np.eye(columns.shape[1]) - parts @ parts.mT
        return blocks * scales[:, :, None] * scales[:, None, :]

    def _without(self, gaps: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if columns.shape[1] <= max(64, len(self._factor)):
            return super()._without(gaps, columns)
        results = []
        for row, missing in zip(gaps, columns, strict=True):
            rest = LowRank(np.delete(self._variances, missing), np.delete(self._factor, missing, 1))
            results.append(
                (rest.distances(np.delete(row, missing)[None], 0 * rest._scales)[0], rest.log_det)
            )
        distances, log_dets = np.array(results).T
        return distances, log_dets


def from_factor(variances: np.ndarray, factor: np.ndarray) -> Covariance:
    """diag(variances) + factor.T @ factor, in the cheaper form."""
    if not len(factor):
        factor = np.zeros((1, len(variances)))
    if 2 * len(factor) < len(variances):
        return LowRank(variances, factor)
    return Dense(np.diag(variances) + factor.T @ factor)
