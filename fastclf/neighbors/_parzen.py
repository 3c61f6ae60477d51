"""Bayes' rule on kernel density estimates."""

import math
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from fastclf._core.estimator import Estimator, fits
from fastclf._core.parameters import NONE, POSITIVE, Rule, integer, list_of, number, one_of
from fastclf._core.rows import Rows, query_rows, sample_rows, training_rows
from fastclf._core.state import ANY_KIND, CheckedState
from fastclf._core.targets import check_labels, check_weights, encode_labels
from fastclf._core.workers import Workers
from fastclf._engines.pairwise.choice import build_index, dense_if_faster
from fastclf._engines.pairwise.metrics import Measure, squares_vanish
from fastclf._engines.pairwise.requests import Index
from fastclf._engines.pairwise.search import Search
from fastclf._engines.pairwise.windows import Windows
from fastclf.kernels.votes import EXPONENTIAL, GAUSSIAN, WINDOWS

_HELD_OUT_ROWS = 1000
_CANDIDATES = 16
_LEAST_SHARE = np.finfo(np.float64).tiny
_BATCH_CELLS = 1 << 21
_EUCLIDEAN = Measure("euclidean", {})


class ParzenClassifier(ClassifierMixin, CheckedState):
    """Estimates each class's density with a window on every row, and applies Bayes' rule.

    A query that no window reaches gets the priors.

    Parameters
    ----------
    bandwidth : float, "cv", list of float or "knn"
        The window's width. "cv" tries widths suited to the data, and a list tries its own: the
        best leave-one-out accuracy on up to 1,000 rows wins, then the least squared error of the
        probabilities. With "knn", it is each query's distance to its k-th nearest row.
    kernel : "gaussian", "exponential", "tophat", "epanechnikov" or "linear"
        The window's shape, as in scikit-learn's `KernelDensity`.
    n_neighbors : int or None
        The k of "knn". None is the square root of the number of rows.
    priors : list of float or None
        In the order of `classes_`. None is the classes' shares of the training weight.
    n_jobs, verbose
        As in `KNeighborsClassifier`.

    Attributes
    ----------
    classes_, class_prior_ : arrays
    bandwidth_ : float, or None with "knn"
    n_neighbors_ : int with "knn", else None
    cv_results_ : dict or None
        The widths tried ("param_bandwidth") and their accuracies ("mean_test_score").
    n_features_in_, feature_names_in_
    """

    _rules: ClassVar[dict[str, Rule]] = {
        **Estimator._rules,
        "bandwidth": POSITIVE | one_of("cv", "knn") | list_of(POSITIVE),
        "kernel": one_of(*WINDOWS),
        "n_neighbors": integer(1) | NONE,
        "priors": list_of(number(0)) | NONE,
    }
    _derived: tuple[Windows, Index | None]

    def __init__(
        self,
        bandwidth: Any = "cv",
        *,
        kernel: str = "gaussian",
        n_neighbors: int | None = None,
        priors: Any = None,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.n_neighbors = n_neighbors
        self.priors = priors
        self.n_jobs = n_jobs
        self.verbose = verbose

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Keep a copy of the rows. A weight multiplies a row's window; weight 0 removes the row."""
        rows = training_rows(self, X)
        y, weights = check_labels(y, rows), check_weights(sample_weight, rows)
        weights = np.ones(len(y)) if weights is None else weights / weights.max()
        self.classes_, labels = encode_labels(y, weights)
        order = np.argsort(labels, kind="stable")
        order = order[weights[order] > 0]
        self._fit_X, self._y = rows.copy(self._workers())[order], labels[order]
        self._sample_weight, self._window = weights[order], WINDOWS.index(self.kernel)
        self._class_weight = np.bincount(self._y, self._sample_weight)
        self.class_prior_ = self._checked_priors()
        self.bandwidth_: float | None = None
        self.cv_results_: dict[str, np.ndarray] | None = None
        self.n_neighbors_ = self._checked_k() if np.array_equal(self.bandwidth, "knn") else None
        self._derived = self._derive()
        if POSITIVE.allows(self.bandwidth):
            self.bandwidth_ = float(self.bandwidth)
        elif self.n_neighbors_ is None:
            self._choose_bandwidth()
        is_narrow = self.bandwidth_ is None or self.bandwidth_ < 1e-140
        if self._window == GAUSSIAN and is_narrow and squares_vanish(self._fit_X):
            raise ValueError("X is too small: its squares vanish. Scale it up.")
        return self

    def _checked_priors(self) -> np.ndarray:
        if self.priors is None:
            return self._class_weight / self._class_weight.sum()
        priors = np.array(self.priors, np.float64)
        if len(priors) != len(self.classes_) or not np.isclose(priors.sum(), 1):
            raise ValueError(f"priors must be {len(self.classes_)} numbers that sum to 1.")
        return priors

    def _checked_k(self) -> int:
        k = self.n_neighbors or round(math.sqrt(len(self._y)))
        if k > len(self._y):
            raise ValueError(f"n_neighbors = {k} is more than n_samples = {len(self._y)}.")
        return int(k)

    def _check_loaded(self) -> None:
        self._expect("classes_", None, kinds=ANY_KIND)
        self._expect_indices("_y", n_classes := len(self.classes_), None)
        steps = np.diff(self._y, prepend=-1)
        self._require(np.isin(steps, (0, 1)).all() and steps.sum() == n_classes, "_y")
        self._expect_rows("_fit_X", count := len(self._y))
        self._expect_weights("_sample_weight", count)
        self._expect_weights("_class_weight", n_classes)
        self._expect_weights("class_prior_", n_classes)
        self._require(integer(0).allows(self._window) and self._window < len(WINDOWS), "_window")
        if (k := self.n_neighbors_) is None:
            self._require(POSITIVE.allows(self.bandwidth_), "bandwidth_")
        else:
            self._require(integer(1).allows(k) and k <= count, "n_neighbors_")

    def _derive(self) -> tuple[Windows, Index | None]:
        rows = self._fit_X
        rows = dense_if_faster(rows, 0.02) if sp.issparse(rows) else rows
        index = build_index(rows, _EUCLIDEAN, self._workers()) if self.n_neighbors_ else None
        return Windows(rows, self._y, self._sample_weight, self._window), index

    def _candidates(self, held_out: Any, workers: Workers) -> np.ndarray:
        """Widths from below the gap between neighbours to the spread of the data."""
        index = build_index(self._derived[0].rows, _EUCLIDEAN, workers)
        probes = Rows(sample_rows(held_out, 64), checked=True)
        near = Search(index, probes, workers).all_nearest(min(8, len(self._y)))[0]
        index = build_index(probes.read(), _EUCLIDEAN, workers)
        spread = Search(index, probes, workers).all_nearest(len(probes))[0]
        if not spread.any():
            return np.ones(1)
        widest = np.median(spread[spread > 0])
        gap = min(np.quantile(near[near > 0], 0.25), widest) if near.any() else widest / 4
        if self._window > EXPONENTIAL:
            return np.geomspace(gap, 2 * widest, _CANDIDATES)
        return np.geomspace(gap / (64 if self._window == EXPONENTIAL else 16), widest, _CANDIDATES)

    def _choose_bandwidth(self) -> None:
        windows, workers = self._derived[0], self._workers()
        own = sample_rows(np.arange(len(self._y)), _HELD_OUT_ROWS)
        widths = self.bandwidth
        if isinstance(widths, str):
            widths = self._candidates(windows.rows[own], Workers(self.n_jobs))
        widths = np.array(widths, np.float64)
        right, error = np.zeros((2, len(widths)))
        size = max(1, _BATCH_CELLS // (len(widths) * len(self.classes_)))
        batches = Rows(windows.rows[own], checked=True).batches(size) if len(own) > 1 else []
        with workers.progress(len(own), "choosing a bandwidth", " rows"):
            for span, batch in batches:
                rows = own[span]
                bandwidths = np.broadcast_to(widths[:, None], (len(widths), len(rows)))
                shares = np.exp(self._posterior(windows.log_sums(batch, bandwidths, workers, rows)))
                truth, weights = self._y[rows], self._sample_weight[rows]
                right += ((shares.argmax(axis=2) == truth) * weights).sum(axis=1)
                shares[:, np.arange(len(rows)), truth] -= 1
                error += (np.square(shares).sum(axis=2) * weights).sum(axis=1)
        accuracy = right / self._sample_weight[own].sum()
        self.cv_results_ = {"param_bandwidth": widths, "mean_test_score": accuracy}
        self.bandwidth_ = float(widths[np.lexsort((error, -accuracy))[0]])

    def _posterior(self, log_sums: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            joint = log_sums + np.log(self.class_prior_ / self._class_weight)
            joint[joint.max(axis=-1) == -np.inf] = np.log(self.class_prior_)
        joint -= joint.max(axis=-1, keepdims=True)
        return np.asarray(joint - np.log(np.exp(joint).sum(axis=-1, keepdims=True)))

    def _each_batch(self, X: Any, winners_only: bool) -> np.ndarray:
        queries, workers = query_rows(self, X), self._workers()
        (windows, index), n_classes = self._derived, len(self.classes_)
        count = len(queries)
        out = np.empty(count, np.intp) if winners_only else np.empty((count, n_classes))
        with workers.progress(count, "classifying", " rows"):
            for span, batch in queries.batches(max(1, _BATCH_CELLS // (n_classes + 4))):
                bandwidths = np.full((1, len(batch)), self.bandwidth_ or 0.0)
                if index and self.n_neighbors_:
                    search = Search(index, batch, Workers(self.n_jobs))
                    for found in search.nearest(self.n_neighbors_):
                        bandwidths[0, found.span] = found.distances[:, -1]
                logs = self._posterior(windows.log_sums(batch, bandwidths, workers)[0])
                out[span] = np.exp(logs).argmax(axis=1) if winners_only else logs
        return out

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The log posterior of each class, which stays finite far from the data."""
        return self._each_batch(X, winners_only=False)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The posterior of each class. One too small for float64 is rounded up, not to 0."""
        logs = self.predict_log_proba(X)
        possible = logs > -np.inf
        return np.maximum(np.exp(logs, out=logs), _LEAST_SHARE, out=logs, where=possible)

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row."""
        winners = self._each_batch(X, winners_only=True)
        return self.classes_[winners]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
