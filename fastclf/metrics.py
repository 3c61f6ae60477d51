"""Distances between all pairs of rows."""

from typing import Any

import numpy as np
import scipy.sparse as sp
import sklearn.metrics

from fastclf._core.parameters import N_JOBS
from fastclf._core.rows import Rows, as_rows
from fastclf._core.workers import Workers
from fastclf._engines.pairwise.matrix import distance_matrix
from fastclf._engines.pairwise.metrics import resolve

__all__ = ["pairwise_distances"]


def _has_gaps(X: Any) -> bool:
    source = Rows(as_rows(X).source, checked=True).read()
    return not np.isfinite(source.data if sp.issparse(source) else source).all()


def pairwise_distances(
    X: Any,
    Y: Any = None,
    metric: Any = "euclidean",
    *,
    n_jobs: int | None = None,
    ensure_all_finite: bool | str = True,
    **parameters: Any,
) -> np.ndarray:
    """The distance from each row of X to each row of Y, or of X, in float64.

    Euclidean (also squared), Manhattan, Chebyshev, Minkowski (with `p`) and cosine distances are
    compiled, and large offsets cost them no digits. Any other metric, and any NaN or infinity that
    `ensure_all_finite` allows, is passed to `sklearn.metrics.pairwise_distances`.
    """
    N_JOBS.check(n_jobs, "n_jobs", "pairwise_distances")
    squared = metric in ("euclidean", "l2") and parameters.pop("squared", False)
    metric = "sqeuclidean" if squared else metric
    measure = resolve(metric, parameters)
    unchecked = [part for part in (X, Y) if part is not None and ensure_all_finite is not True]
    if not measure.is_compiled or any(map(_has_gaps, unchecked)):
        options = {"n_jobs": n_jobs, "ensure_all_finite": ensure_all_finite, **parameters}
        return sklearn.metrics.pairwise_distances(X, Y, metric, **options)
    down = as_rows(X)
    across = down if Y is None or Y is X else as_rows(Y, "Y")
    if down.shape[1] != across.shape[1]:
        raise ValueError(
            f"Incompatible dimension for X and Y matrices: X.shape[1] == {down.shape[1]} while "
            f"Y.shape[1] == {across.shape[1]}. Both need one row a sample."
        )
    return distance_matrix(down, across, measure, Workers(n_jobs))
