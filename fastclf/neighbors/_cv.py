"""Choosing k by cross-validation, with one search for all values of k."""

import warnings
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import get_scorer
from sklearn.model_selection import LeaveOneOut, check_cv

from fastclf._core.estimator import fits
from fastclf._core.parameters import (
    CALLABLE,
    NONE,
    SPLITS,
    Rule,
    instance,
    integer,
    list_of,
    one_of,
)
from fastclf._core.plotting import axes
from fastclf._core.selection import search_results
from fastclf._core.targets import check_labels, check_weights
from fastclf._engines.pairwise.search import Search
from fastclf.neighbors._voting import KNeighborsClassifier, vote


class _Found(NamedTuple):
    """The nearest training rows of some held-out rows, and the model that they belong to."""

    model: KNeighborsClassifier
    distances: np.ndarray
    rows: np.ndarray

    def votes(self, k: int, with_shares: bool) -> list[Any]:
        """The predicted labels, or the probabilities, of each output."""
        rows = self.rows[:, :k]
        weights, answers = self.model._weigh(self.distances[:, :k], rows), []
        for classes, codes in self.model._outputs():
            winners, shares = vote(codes[rows], weights, len(classes), with_shares)
            answers.append(shares if with_shares else classes[winners])
        return answers


class _Answers(ClassifierMixin, BaseEstimator):
    """Stands in for a fitted model before a scorer, which can ask about the test rows only."""

    def __init__(self, found: _Found, k: int, asked: Any) -> None:
        self.found, self.k, self.asked = found, k, asked
        self.classes_ = found.model.classes_

    def _votes(self, X: Any, with_shares: bool) -> list[Any]:
        if X is not self.asked:
            raise ValueError("A scorer of KNeighborsClassifierCV must predict the X it is given.")
        return self.found.votes(self.k, with_shares)

    def predict(self, X: Any) -> np.ndarray:
        labels = self._votes(X, False)
        return np.column_stack(labels) if self.found.model.outputs_2d_ else labels[0]

    def predict_proba(self, X: Any) -> Any:
        shares = self._votes(X, True)
        return shares if self.found.model.outputs_2d_ else shares[0]


def _folds(splits: list[tuple[np.ndarray, np.ndarray]], count: int) -> np.ndarray | None:
    """Each row's fold, if every split trains, in order, on all rows outside its own fold."""
    folds = np.full(count, -1, np.int32)
    for fold, (_, test) in enumerate(splits):
        folds[test] = fold
    whole = sum(len(test) for _, test in splits) == count and folds.min() >= 0
    rests = (np.flatnonzero(folds != fold) for fold in range(len(splits)))
    matches = (np.array_equal(train, rest) for (train, _), rest in zip(splits, rests, strict=True))
    return folds if whole and all(matches) else None


class KNeighborsClassifierCV(KNeighborsClassifier):
    """A `KNeighborsClassifier` that picks its own k, as `GridSearchCV` would.

    Parameters
    ----------
    n_neighbors : list of int
        The values to try. Of equally good ones, the first wins.
    cv : int, "loo", a splitter or a list of splits
        An int means that many stratified folds; "loo" leaves one row out at a time.
    scoring : str, callable or None
        As in scikit-learn. None is accuracy.
    weights, algorithm, leaf_size, p, metric, metric_params, n_jobs, verbose
        As in `KNeighborsClassifier`.

    Attributes
    ----------
    n_neighbors_ : int
        The best k, which predictions use.
    best_score_, best_index_, best_params_, n_splits_
    cv_results_ : dict
        `GridSearchCV`'s, without its timings.
    """

    _rules: ClassVar[dict[str, Rule]] = {
        **KNeighborsClassifier._rules,
        "n_neighbors": list_of(integer(1)) | integer(1),
        "cv": SPLITS | one_of("loo"),
        "scoring": instance("a scorer's name", str) | CALLABLE | NONE,
    }

    def __init__(
        self,
        n_neighbors: Sequence[int] = tuple(range(1, 11)),
        *,
        cv: Any = 5,
        scoring: Any = None,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        super().__init__(
            n_neighbors,
            weights=weights,
            algorithm=algorithm,
            leaf_size=leaf_size,
            p=p,
            metric=metric,
            metric_params=metric_params,
            n_jobs=n_jobs,
            verbose=verbose,
        )
        self.cv = cv
        self.scoring = scoring

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Score each k and keep all rows. Weights count in votes and in scores.

        `groups` goes to the splitter.
        """
        rows = self._training_rows(X)
        y = check_labels(y, rows, multi_output=True)
        self._fit_labelled(rows, y, sample_weight)
        self._derived = self._derive()
        ks = [int(k) for k in np.atleast_1d(self.n_neighbors)]
        scores = _Trial(self, ks, y, check_weights(sample_weight, rows)).scores(groups)
        self.cv_results_ = search_results([{"n_neighbors": k} for k in ks], scores)
        means = self.cv_results_["mean_test_score"]
        if np.isnan(means).any():
            failed = [k for k, mean in zip(ks, means, strict=True) if np.isnan(mean)]
            message = (
                f"n_neighbors={failed} got no score on n_samples={len(rows)}: a split has too few "
                "training rows, no test row of weight above 0, or a score of NaN."
            )
            if np.isnan(means).all():
                raise ValueError(message)
            warnings.warn(message, FitFailedWarning, stacklevel=3)
        self.best_index_, self.n_splits_ = int(np.nanargmax(means)), scores.shape[1]
        self.n_neighbors_, self.best_score_ = ks[self.best_index_], float(means[self.best_index_])
        self.best_params_ = {"n_neighbors": self.n_neighbors_}
        return self

    def _default_k(self) -> int:
        return self.n_neighbors_

    def plot(self, ax: Any = None) -> Any:
        """Draw the mean score against k, with its standard error, and return the axes."""
        self._check_fitted()
        results, ax = self.cv_results_, axes(ax)
        order = np.argsort(results["param_n_neighbors"])
        ks, means = results["param_n_neighbors"][order], results["mean_test_score"][order]
        errors = results["std_test_score"][order] / np.sqrt(max(1, self.n_splits_ - 1))
        ax.errorbar(ks, means, errors, marker="o", capsize=3, label="mean and standard error")
        best = f"best: k = {self.n_neighbors_}"
        ax.plot(self.n_neighbors_, self.best_score_, "*", markersize=16, zorder=3, label=best)
        score = "score" if callable(self.scoring) else self.scoring or "accuracy"
        ax.set(xlabel="neighbours (k)", ylabel=f"cross-validated {score}")
        ax.xaxis.get_major_locator().set_params(integer=True)
        ax.legend()
        return ax


class _Trial(NamedTuple):
    """The values of k to score on a model that holds all rows."""

    model: KNeighborsClassifierCV
    ks: list[int]
    y: np.ndarray
    weights: np.ndarray | None

    def scores(self, groups: Any) -> np.ndarray:
        """scores[k, split]."""
        model, count = self.model, len(self.y)
        splitter = check_cv(
            LeaveOneOut() if isinstance(model.cv, str) else model.cv, self.y, classifier=True
        )
        if isinstance(splitter, LeaveOneOut):  # listing its splits would take n² memory
            return self._by_folds(np.arange(count, dtype=np.int32))
        every = np.arange(count)
        splits = [(every[a], every[b]) for a, b in splitter.split(model._fit_X, self.y, groups)]
        if not splits or not all(len(train) and len(test) for train, test in splits):
            raise ValueError("cv must give at least one split, each with training and test rows.")
        folds = _folds(splits, count)
        if folds is not None and self._fewest_outside(folds) >= max(self.ks):
            return self._by_folds(folds)
        return np.column_stack([self._by_refitting(*split) for split in splits])

    def _fewest_outside(self, folds: np.ndarray) -> int:
        present = folds if self.weights is None else folds[self.weights > 0]
        return len(present) - int(np.bincount(present).max())

    def _find(self, model: KNeighborsClassifier, search: Search, available: int) -> _Found:
        most = max((k for k in self.ks if k <= available), default=0)
        if not most:
            return _Found(model, *np.empty((2, len(search.queries), 0)))
        return _Found(model, *search.all_nearest(most))

    def _by_folds(self, folds: np.ndarray) -> np.ndarray:
        model = self.model
        found = self._find(model, model._search(None, folds), self._fewest_outside(folds))
        return self._score(found, np.arange(len(folds)), folds)

    def _by_refitting(self, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        params: dict[str, Any] = {**self.model.get_params(deep=False), "n_neighbors": None}
        del params["cv"], params["scoring"]
        X, weights = self.model._fit_X, None if self.weights is None else self.weights[train]
        if self.model.effective_metric_ == "precomputed":
            X = X[:, train]
        model = KNeighborsClassifier(**params).fit(X[train], self.y[train], weights)
        found = self._find(model, model._search(X[test]), model._present_count())
        return self._score(found, test, np.zeros(len(test), np.intp))

    def _score(self, found: _Found, tested: np.ndarray, folds: np.ndarray) -> np.ndarray:
        scores = np.full((len(self.ks), folds.max() + 1), np.nan)
        usable = [(at, k) for at, k in enumerate(self.ks) if k <= found.rows.shape[1]]
        if self.model.scoring in (None, "accuracy"):
            weights = np.ones(len(tested)) if self.weights is None else self.weights[tested]
            truth = self.y[tested].reshape(len(tested), -1)
            for at, k in usable:
                right = (np.column_stack(found.votes(k, False)) == truth).all(axis=1)
                with np.errstate(invalid="ignore"):
                    scores[at] = np.bincount(folds, weights * right) / np.bincount(folds, weights)
            return scores
        scorer = get_scorer(self.model.scoring)
        by_fold = np.split(np.argsort(folds, kind="stable"), np.cumsum(np.bincount(folds))[:-1])
        for fold, members in enumerate(by_fold):
            test = tested[members]
            own = _Found(found.model, found.distances[members], found.rows[members])
            X = self.model._fit_X[test]
            extra = {} if self.weights is None else {"sample_weight": self.weights[test]}
            for at, k in usable:
                scores[at, fold] = scorer(_Answers(own, k, X), X, self.y[test], **extra)
        return scores
