"""The weight, mean and squared deviations of each column in each class: (3, class, column).

Moments of different rows merge into those of all, so chunks, threads and machines need no
second pass. NaN is left out.
"""

import warnings
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.blocks import (
    Labelled,
    Sparse,
    accumulate,
    cleared,
    column_name,
    parts_of,
    refuse_infinity,
)
from fastclf._core.rows import Rows
from fastclf._core.sparse import for_kernels
from fastclf._core.workers import Workers
from fastclf.kernels import moments as kernels

LEAST_SMOOTHING = 1e-30


def _dense_moments(source: np.ndarray, known: Labelled, workers: Workers) -> np.ndarray:
    def add(rows: np.ndarray, part: Labelled, moments: np.ndarray) -> None:
        groups = known.classes, kernels.GROUP
        waiting = np.zeros(known.classes, np.int64), np.empty(groups, np.int64), np.empty(groups)
        kernels.add_rows(rows, part.labels, part.weights, waiting, moments)

    moments, *others = accumulate(source, known, (3, known.classes, source.shape[1]), add, workers)
    for other in others:
        kernels.merge_moments(moments, other)
    return moments


def _sparse_moments(source: Sparse, known: Labelled, workers: Workers) -> np.ndarray:
    moments, members = np.empty((3, known.classes, source.shape[1])), known.members()

    def fill(label: int) -> None:
        stored = cleared(np.empty(source.shape[1]))
        cleared(moments[:, label])
        kernels.sparse_moments(source.parts, members[label], known.weights, label, stored, moments)
        workers.advance(len(members[label]))

    workers.map(fill, range(known.classes), source.size * 5e-9 + moments.size * 1e-9)
    return moments


def class_moments(source: Any, known: Labelled, names: Any, workers: Workers) -> np.ndarray:
    """Of a dense array, or of a `Sparse` matrix with distinct cells."""
    is_sparse = isinstance(source, Sparse)
    moments = (_sparse_moments if is_sparse else _dense_moments)(source, known, workers)
    if not np.isfinite(moments).all():
        if np.isinf(source.parts[2] if is_sparse else source).any():
            refuse_infinity(source, names)
        _refuse_overflow(moments, names)
    return moments


def moments_of(rows: Rows, known: Labelled, names: Any, workers: Workers) -> np.ndarray:
    parts = parts_of(rows, distinct=True)
    return reduce(
        merged, (class_moments(part, known.take(at), names, workers) for at, part in parts)
    )


def _refuse_overflow(moments: np.ndarray, names: Any) -> None:
    column = column_name(names, np.isfinite(moments).all(axis=(0, 1)).argmin())
    raise ValueError(f"The values of column {column} are too large to square: rescale them.")


def merged(moments: np.ndarray, other: np.ndarray) -> np.ndarray:
    if moments.shape != other.shape or len(moments) != 3:
        raise ValueError(f"Moments of shape {moments.shape} and {other.shape} cannot be merged.")
    total = np.array(moments, np.float64, order="C")
    kernels.merge_moments(total, for_kernels(other, np.float64))
    return total


class Summary(NamedTuple):
    """What class densities take from all classes together, for each column."""

    mean: np.ndarray
    variance: np.ndarray  # exactly 0 for a constant column
    means: np.ndarray  # (class, column); the overall mean where a class has no value

    @classmethod
    def of(cls, moments: np.ndarray, names: Any) -> Summary:
        pooled = np.zeros((3, 1, moments.shape[2]))
        kernels.pool_moments(for_kernels(moments, np.float64), pooled)
        if not np.isfinite(pooled).all():
            _refuse_overflow(pooled, names)
        weight, mean, squares = pooled[:, 0]
        variance = squares / np.where(weight > 0, weight, 1)
        variance[variance < 1e-290] = 0  # its reciprocal would overflow, once smoothed
        means = np.where(moments[0] > 0, moments[1], mean)
        if (lost := (variance == 0) & (means != mean).any(axis=0)).any():
            warnings.warn(
                f"The values of column {column_name(names, lost.argmax())} differ too little to "
                "square, so it is left out: rescale them.",
                stacklevel=2,
            )
        return cls(mean, variance, means)

    def floor(self, smoothing: float, least: float = LEAST_SMOOTHING) -> np.ndarray:
        """What is added to each column's variances. It scales with the column's unit."""
        floor = max(smoothing, least) * self.variance
        return np.where(self.variance > 0, np.maximum(floor, 1e-305), 0)


def freedom(weights: np.ndarray, ddof: Any) -> np.ndarray:
    """What squares are divided by: weights - ddof, or the weights if that is not positive."""
    weights = np.where(weights > ddof, weights - ddof, weights) if np.any(ddof) else weights
    return np.where(weights > 0, weights, 1)


def normal_parameters(
    moments: np.ndarray, ddof: int, smoothing: float, names: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Means and variances of (class, column), and the floor that is in the variances.

    A class that has no value in a column takes the mean and variance of all classes.
    """
    summary = Summary.of(moments, names)
    variances = np.where(moments[0] > 0, moments[2] / freedom(moments[0], ddof), summary.variance)
    floor = summary.floor(smoothing)
    return summary.means, (variances + floor) * (floor > 0), floor
