"""What the k-nearest-neighbour estimators share: the training rows and their search."""

import warnings
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from sklearn.neighbors import BallTree, KDTree
from sklearn.utils import Tags

from fastclf._core.estimator import Estimator
from fastclf._core.parameters import NONE, Rule, instance, integer, one_of
from fastclf._core.rows import Rows, query_rows, training_rows
from fastclf._core.sparse import public_csr
from fastclf._core.state import CheckedState
from fastclf._engines.pairwise.choice import build_index
from fastclf._engines.pairwise.given import check_distances
from fastclf._engines.pairwise.metrics import METRIC, POWER, Measure, resolve
from fastclf._engines.pairwise.requests import Index
from fastclf._engines.pairwise.search import EVERY_ROW, Search
from fastclf.kernels.topk import ABSENT, Groups


def wants_distances(mode: str) -> bool:
    if mode not in ("connectivity", "distance"):
        raise ValueError(
            f'Unsupported mode, must be one of "connectivity", or "distance" but got "{mode}" '
            "instead"
        )
    return mode == "distance"


def _check_graph_format(X: Any) -> None:
    if sp.issparse(X) and X.format not in ("csr", "csc", "coo", "lil"):
        raise TypeError(
            f"Sparse matrix in {X.format!r} format is not supported due to its handling of "
            "explicit zeros. Pass precomputed distances as CSR."
        )


class Neighbors(CheckedState):
    _rules: ClassVar[dict[str, Rule]] = {
        **Estimator._rules,
        "n_neighbors": integer(1) | NONE,
        "algorithm": one_of("auto", "ball_tree", "kd_tree", "brute"),
        "leaf_size": integer(1),
        "metric": METRIC,
        "p": POWER | NONE,
        "metric_params": instance("a dict", dict) | NONE,
    }
    n_neighbors: Any
    algorithm: str
    _fit_X: Any
    metric: Any
    p: float | None
    metric_params: dict[str, Any] | None
    _derived: Index
    # The rows that can be neighbours, as 0 or ABSENT; None for all of them.
    _presence: np.ndarray | None = None

    def _training_rows(self, X: Any) -> Rows:
        params = self.metric_params or {}
        if "p" in params and self.p not in (None, params["p"]):
            message = "Parameter p is found in metric_params, so the one from __init__ is ignored."
            warnings.warn(message, SyntaxWarning, stacklevel=4)
        measure = resolve(self.metric, params, self.p)
        self.effective_metric_, self.effective_metric_params_ = measure
        self._check_hint(measure)
        if isinstance(X, Neighbors | KDTree | BallTree):
            X = X._fit_X if isinstance(X, Neighbors) else np.asarray(X.data)
        rows = training_rows(self, X, allow_nan=measure.name == "nan_euclidean")
        if rows.is_sparse and measure.is_foreign and isinstance(measure.name, str):
            raise ValueError(
                f"Metric {self.metric!r} not valid for sparse input. Pass X.toarray() instead."
            )
        if measure.name == "precomputed":
            _check_graph_format(X)
            if len(rows) != rows.shape[1]:
                raise ValueError(
                    f"Precomputed matrix must be square. Input is a {len(rows)}x{rows.shape[1]} "
                    "matrix."
                )
        return rows

    def _check_hint(self, measure: Measure) -> None:
        """Refuse a tree that cannot exist."""
        if self.algorithm.endswith("tree") and measure.name == "minkowski" and measure.p < 1:
            raise ValueError(
                f'algorithm="{self.algorithm}" does not support 0 < p < 1 for the Minkowski metric.'
                ' To resolve this problem either set p >= 1 or algorithm="brute".'
            )
        if self.algorithm == "kd_tree" and measure.is_foreign and isinstance(measure.name, str):
            raise ValueError(
                f'algorithm="kd_tree" is not valid for metric={self.metric!r} with these '
                'parameters. Use algorithm="auto".'
            )

    def _keep(self, rows: Rows) -> None:
        self._fit_X, self.n_samples_fit_ = rows.copy(self._workers()), len(rows)
        if self.effective_metric_ == "precomputed":
            check_distances(self._fit_X)

    def _check_loaded(self) -> None:
        metric, params = self.effective_metric_, self.effective_metric_params_
        self._require(METRIC.allows(metric), "effective_metric_")
        self._require(resolve(metric, params).name == metric, "effective_metric_params_")
        self._expect_rows("_fit_X", self.n_samples_fit_, allow_nan=metric == "nan_euclidean")
        is_square = self.n_samples_fit_ == self.n_features_in_
        self._require(is_square or metric != "precomputed", "_fit_X")
        self._expect("_presence", self.n_samples_fit_, kinds="i", optional=True)

    def _derive(self) -> Index:
        measure = Measure(self.effective_metric_, self.effective_metric_params_)
        return build_index(self._fit_X, measure, self._workers())

    def _search(self, X: Any, folds: np.ndarray | None = None) -> Search:
        """Without X, the queries are the training rows, and none sees its fold or itself."""
        self._check_fitted()
        groups = EVERY_ROW
        if X is None:
            queries = Rows(self._fit_X, checked=True)
            folds = np.arange(len(queries), dtype=np.int32) if folds is None else folds
            groups = Groups(folds, folds if self._presence is None else folds | self._presence)
        else:
            if self.effective_metric_ == "precomputed":
                _check_graph_format(X)
            queries = query_rows(self, X, allow_nan=self.effective_metric_ == "nan_euclidean")
            if self._presence is not None:
                groups = groups._replace(of_row=self._presence.copy())
        return Search(self._derived, queries, self._workers(), groups)

    def _default_k(self) -> Any:
        return self.n_neighbors

    def _present_count(self) -> int:
        absent = 0 if self._presence is None else np.count_nonzero(self._presence == ABSENT)
        return self._derived.count - int(absent)

    def _checked_k(self, k: Any, search: Search) -> int:
        k = self._default_k() if k is None else k
        if not isinstance(k, Integral):
            raise TypeError(f"n_neighbors does not take {type(k)} value, enter integer value")
        if (k := int(k)) <= 0:
            raise ValueError(f"Expected n_neighbors > 0. Got {k}")
        count, leaves_one_out = self._present_count(), len(search.groups.of_query) > 0
        if k > count - leaves_one_out:
            raise ValueError(
                f"Expected n_neighbors {'<' if leaves_one_out else '<='} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {count}, n_samples = {len(search.queries)}"
                + ". Rows of weight 0 do not count."
                * (count < self.n_samples_fit_)
            )
        return int(k)

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The distances and indices of each row's nearest training rows, nearest first.

        Equal distances go to the lower row. Without X, each training row is a query and is not
        its own neighbour.
        """
        search = self._search(X)
        found = search.all_nearest(self._checked_k(n_neighbors, search), return_distance)
        return found if return_distance else found[1]

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """`kneighbors` as a CSR matrix of ones ("connectivity") or of distances ("distance")."""
        search, with_distances = self._search(X), wants_distances(mode)
        k = self._checked_k(n_neighbors, search)
        distances, rows = search.all_nearest(k, with_distances)
        data = distances.ravel() if with_distances else np.ones(rows.size)
        return public_csr(data, rows.ravel(), np.arange(0, rows.size + 1, k), self.n_samples_fit_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags
