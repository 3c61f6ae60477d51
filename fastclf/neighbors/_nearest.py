"""Neighbour search without labels."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np

from fastclf._core.estimator import fits
from fastclf._core.parameters import NONE, Rule, number
from fastclf._core.sparse import public_csr
from fastclf._engines.pairwise.search import Within
from fastclf.neighbors._base import Neighbors, wants_distances


def _ragged(values: Sequence[np.ndarray], counts: Sequence[np.ndarray]) -> np.ndarray:
    """An array of each query's values, from those of runs of queries."""
    parts = (
        run[start:stop]
        for run, own in zip(values, counts, strict=True)
        for start, stop in pairwise([0, *own.cumsum().tolist()])
    )
    return np.fromiter(parts, object, sum(map(len, counts)))


class NearestNeighbors(Neighbors):
    """Exact search for the k nearest rows, or for all rows within a radius.

    Parameters
    ----------
    n_neighbors : int
        The default k.
    radius : float
        The default radius. A row at exactly this distance is within it.
    algorithm, leaf_size, metric, p, metric_params, n_jobs, verbose
        As in `KNeighborsClassifier`.

    Attributes
    ----------
    effective_metric_, effective_metric_params_, n_features_in_, feature_names_in_, n_samples_fit_
        As in `KNeighborsClassifier`.
    """

    _rules: ClassVar[dict[str, Rule]] = {**Neighbors._rules, "radius": number(0, ends="[]") | NONE}

    def __init__(
        self,
        *,
        n_neighbors: int | None = 5,
        radius: float | None = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.verbose = verbose

    @fits
    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep a copy of the rows of X, and index it. y is not used."""
        self._keep(self._training_rows(X))
        return self

    def _in_radius(self, X: Any, radius: Any, by_distance: bool) -> list[Within]:
        search = self._search(X)
        radii = np.asarray(self.radius if radius is None else radius, np.float64)
        if radii.shape not in ((), (len(search.queries),)) or not (radii >= 0).all():
            raise ValueError("radius must be a number of at least 0, or one for each query.")
        return search.in_radius(np.broadcast_to(radii, len(search.queries)), by_distance)

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """For each row, arrays of the distances and indices of the training rows in its radius.

        They are in the order of the training rows, or with `sort_results` nearest first.
        `radius` may be an array with an entry for each query.
        """
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        distances, rows, counts = zip(*self._in_radius(X, radius, sort_results), strict=True)
        indices = _ragged(rows, counts)
        return (_ragged(distances, counts), indices) if return_distance else indices

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """`radius_neighbors` as a CSR matrix of ones ("connectivity") or distances ("distance")."""
        with_distances = wants_distances(mode)
        distances, rows, counts = zip(*self._in_radius(X, radius, sort_results), strict=True)
        starts = np.concatenate([[0], *counts]).cumsum()
        data = np.concatenate(distances) if with_distances else np.ones(starts[-1])
        return public_csr(data, np.concatenate(rows), starts, self.n_samples_fit_)
