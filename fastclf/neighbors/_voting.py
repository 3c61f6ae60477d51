"""Predicting from the k nearest training rows."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from fastclf._core.estimator import fits
from fastclf._core.parameters import CALLABLE, NONE, Rule, one_of
from fastclf._core.rows import Rows
from fastclf._core.targets import check_labels, check_numeric_y, check_weights, encode_labels
from fastclf._core.workers import spans
from fastclf._engines.pairwise.search import Search
from fastclf.kernels.topk import ABSENT
from fastclf.kernels.votes import count_votes
from fastclf.neighbors._base import Neighbors

_EQUAL_WEIGHTS = np.empty((0, 0))
_GATHERED_VALUES = 1 << 20


def _weights_by_distance(distances: np.ndarray, rule: Any) -> np.ndarray:
    """Where a query has infinite weights, as at distance 0, only those count."""
    if callable(rule):
        weights = np.array(rule(distances.copy()), np.float64, order="C")
        if weights.shape != distances.shape or not (weights >= 0).all():
            raise ValueError(
                "The weights function must return an array shaped like the distances, with no "
                "negative value or NaN."
            )
    else:
        with np.errstate(divide="ignore", over="ignore"):
            weights = 1 / distances
        if distances[:, 0].min() <= 0:  # given ones may be -0.0, or rounded to below 0
            weights[distances <= 0] = np.inf
    if weights.max() > 1e290:
        infinite = np.isinf(weights)
        np.copyto(weights, infinite, where=infinite.any(axis=1, keepdims=True))
        weights *= np.where(weights.max(axis=1, keepdims=True) > 1e290, 2.0**-100, 1)
    return weights


class Voting(Neighbors):
    _rules: ClassVar[dict[str, Rule]] = {
        **Neighbors._rules,
        "weights": one_of("uniform", "distance") | CALLABLE | NONE,
    }

    def __init__(
        self,
        n_neighbors: Any = 5,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _keep_weights(self, sample_weight: Any, rows: Rows) -> None:
        self._sample_weight, self._presence = check_weights(sample_weight, rows), None
        if (weights := self._sample_weight) is not None:
            # By a power of two, so that ties stay ties while sums cannot overflow.
            np.ldexp(weights, -math.frexp(weights.max())[1], out=weights)
            if not weights.all():
                self._presence = np.where(weights == 0, ABSENT, 0).astype(np.int32)

    def _check_loaded(self) -> None:
        super()._check_loaded()
        self._expect_weights("_sample_weight", self.n_samples_fit_, optional=True)

    def _weigh(self, distances: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The weight of each neighbour; empty if all are equal."""
        if self.weights in ("uniform", None):
            return _EQUAL_WEIGHTS if self._sample_weight is None else self._sample_weight[rows]
        self._check_parameters("weights")
        weights = _weights_by_distance(distances, self.weights)
        if self._sample_weight is not None:
            weights *= self._sample_weight[rows]
        if not weights.all() and not weights.any(axis=1).all():
            raise ValueError(
                "All neighbors of some sample is getting zero weights. Please modify 'weights' to "
                "avoid this case if you are using a user-defined function."
            )
        return weights

    def _ballots(self, search: Search) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Batches of queries, with their neighbours' rows and weights."""
        for span, distances, rows in search.nearest(self._checked_k(None, search)):
            yield span, rows, self._weigh(distances, rows)


def vote(
    labels: np.ndarray, weights: np.ndarray, n_classes: int, with_shares: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each query's winning class and, if asked for, each class's share of its vote."""
    shares = np.zeros((len(labels) * with_shares + 1, n_classes))
    winners = np.empty(len(labels), np.intp)
    count_votes(np.ascontiguousarray(labels), np.ascontiguousarray(weights), shares, winners)
    return winners, shares[:-1]


class KNeighborsClassifier(ClassifierMixin, Voting):
    """Classifies a row by the vote of its k nearest training rows, found exactly.

    Equal distances go to the lower training row, and a tied vote to the lowest label.

    Parameters
    ----------
    n_neighbors : int
        How many neighbours vote.
    weights : "uniform", "distance" or callable
        A vote counts 1, 1 / distance, or what the function returns for an array of distances.
    algorithm, leaf_size
        Accepted as hints. The index is chosen from the data, and never changes an answer.
    p : float
        The power of the Minkowski metric.
    metric : str or callable
        "minkowski", "euclidean", "sqeuclidean", "manhattan", "chebyshev" and "cosine" are
        compiled. "precomputed", scikit-learn's other metrics and functions of two rows work too.
    metric_params : dict
        More arguments for the metric.
    n_jobs : int or None
        The most threads to use. None is all cores.
    verbose : bool
        Whether to show a progress bar.

    Attributes
    ----------
    classes_ : array, or a list of arrays for several outputs
    outputs_2d_ : bool
    effective_metric_, effective_metric_params_
        The metric in its simplest spelling, such as "euclidean" for p=2.
    n_features_in_, feature_names_in_, n_samples_fit_
    """

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Keep a copy of the rows. A weight multiplies a row's vote; weight 0 removes the row."""
        rows = self._training_rows(X)
        self._fit_labelled(rows, check_labels(y, rows, multi_output=True), sample_weight)
        return self

    def _fit_labelled(self, rows: Rows, y: np.ndarray, sample_weight: Any) -> None:
        self._keep_weights(sample_weight, rows)
        self.outputs_2d_ = y.ndim == 2
        outputs = [encode_labels(column, self._sample_weight) for column in y.reshape(len(y), -1).T]
        classes, codes = zip(*outputs, strict=True)
        self.classes_ = list(classes) if self.outputs_2d_ else classes[0]
        self._y = np.column_stack(codes) if self.outputs_2d_ else codes[0]
        self._keep(rows)

    def _check_loaded(self) -> None:
        super()._check_loaded()
        outputs = [len(self.classes_)] if self.outputs_2d_ else []
        self._expect("_y", self.n_samples_fit_, *outputs, kinds="i")
        for classes, codes in self._outputs():
            self._require(isinstance(classes, np.ndarray) and classes.ndim == 1, "classes_")
            self._require(codes.min() >= 0 and codes.max() < len(classes), "_y")

    def _outputs(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The classes of each output, and each training row's position among them."""
        if self.outputs_2d_:
            return list(zip(self.classes_, self._y.T, strict=True))
        return [(self.classes_, self._y)]

    def predict(self, X: Any) -> np.ndarray:
        """The class of each row. X=None classifies each training row without itself."""
        search, outputs = self._search(X), self._outputs()
        labels = np.empty((len(search.queries), len(outputs)), outputs[0][0].dtype)
        for span, rows, weights in self._ballots(search):
            for output, (classes, codes) in enumerate(outputs):
                labels[span, output] = classes[vote(codes[rows], weights, len(classes), False)[0]]
        return labels if self.outputs_2d_ else labels[:, 0]

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote; for several outputs, a list of such arrays."""
        search, outputs = self._search(X), self._outputs()
        shares = [np.empty((len(search.queries), len(classes))) for classes, _ in outputs]
        for span, rows, weights in self._ballots(search):
            for out, (classes, codes) in zip(shares, outputs, strict=True):
                for part in spans(len(rows), max(1, _GATHERED_VALUES // len(classes))):
                    out[span][part] = vote(codes[rows[part]], weights[part], len(classes), True)[1]
        return shares if self.outputs_2d_ else shares[0]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class KNeighborsRegressor(RegressorMixin, Voting):
    """Predicts the weighted mean target of a row's k nearest training rows, found exactly.

    Its parameters, and its attributes other than the classes, are `KNeighborsClassifier`'s.
    """

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Keep a copy of the rows. A weight multiplies a row's share; weight 0 removes the row."""
        rows = self._training_rows(X)
        self._y = check_numeric_y(y, rows, multi_output=True)
        self._keep_weights(sample_weight, rows)
        self._keep(rows)
        return self

    def _check_loaded(self) -> None:
        super()._check_loaded()
        self._expect("_y", self.n_samples_fit_, *[None] * (np.ndim(self._y) == 2))

    def predict(self, X: Any) -> np.ndarray:
        """The target of each row. X=None predicts each training row without itself."""
        search = self._search(X)
        targets = self._y.reshape(len(self._y), -1)
        means = np.empty((len(search.queries), targets.shape[1]))
        for span, rows, weights in self._ballots(search):
            size = max(1, _GATHERED_VALUES // (rows.shape[1] * targets.shape[1]))
            for part in spans(len(rows), size):
                near = targets[rows[part]]
                if len(weights):
                    shares = weights[part] / weights[part].sum(axis=1, keepdims=True)
                    means[span][part] = np.einsum("qk,qkt->qt", shares, near)
                else:
                    means[span][part] = np.einsum("qkt->qt", near) / rows.shape[1]
        return means.reshape(len(means), *self._y.shape[1:])
