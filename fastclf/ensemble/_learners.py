"""Fitting one weak learner after another to the same X, and asking them for their votes.

A learner's `fit(labels, weights, seed)` takes positions in `classes`, and returns a fitted
estimator with the position that it predicts for each training row.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter, validate_data

from fastclf._core.rows import MAX_LENGTH, Rows
from fastclf._core.sparse import checked_csr
from fastclf._core.workers import Workers
from fastclf._engines.splits.growth import LIGHTEST, Limits, TreeGrower
from fastclf._engines.splits.voting import Voters
from fastclf.tree import DecisionTreeClassifier, _settings

_SKLEARN_TREES = ("DecisionTreeClassifier", "ExtraTreeClassifier")


def is_learner(value: Any) -> bool:
    return hasattr(value, "fit") and hasattr(value, "predict") and not isinstance(value, type)


def as_own_tree(estimator: Any) -> DecisionTreeClassifier | None:
    """A new fastclf tree that is set like `estimator`, or a stump for None.

    None for any other classifier, for a subclass of a tree, which may fit in its own way, and for
    a tree that uses a parameter of a later scikit-learn.
    """
    if estimator is None:
        return DecisionTreeClassifier(max_depth=1)
    kind = type(estimator)
    if kind is DecisionTreeClassifier or (
        kind.__module__.startswith("sklearn.tree.") and kind.__name__ in _SKLEARN_TREES
    ):
        given, defaults = estimator.get_params(deep=False), kind().get_params(deep=False)
        newer = given.keys() - DecisionTreeClassifier._rules.keys()
        if not all(np.array_equal(given[name], defaults[name]) for name in newer):
            return None
        tree = DecisionTreeClassifier(**{name: given[name] for name in given.keys() - newer})
        tree._check_parameters()
        return tree
    return None


class TreeLearner:
    """Trees like `template`, all grown on columns that are prepared once.

    With `per_row` above 1, a row has that many labels and weights, and all rows must be present.
    """

    def __init__(
        self,
        template: DecisionTreeClassifier,
        rows: Rows,
        classes: np.ndarray,
        limits: Limits,
        workers: Workers,
        per_row: int = 1,
    ) -> None:
        self._template, self._rows, self._classes = template, rows, classes
        self._workers = workers
        self._grower = TreeGrower(rows, limits, workers, len(classes), per_row)
        self._factors: np.ndarray | None = None

    def weigh_classes(self, factors: np.ndarray) -> None:
        """Multiply each row's weights by its factor from now on."""
        self._factors = factors

    def fit(self, labels: np.ndarray, weights: np.ndarray, seed: int) -> tuple[Any, np.ndarray]:
        """Weights are at most about 1. The tree reports them as shares of their sum."""
        exponent, factors, total = 0, self._factors, weights.sum()
        if weights.ndim > 1:
            weights = np.maximum(weights, LIGHTEST)
            factors = None if factors is None else factors[:, None]
        may_lack_rows = factors is not None or weights.min() < LIGHTEST
        if may_lack_rows:
            weights, exponent = _settings.in_range(weights, factors)
        votes = np.empty(len(self._rows), np.int32)
        grown = self._grower.grow(labels, weights, seed, votes)
        grown.measures[2] /= total
        tree = object.__new__(DecisionTreeClassifier)  # `clone` takes longer than a small stump
        tree.__dict__ = {**vars(self._template), "random_state": seed}
        tree._adopt(grown, exponent, [self._classes], self._rows.shape[1])
        tree._derived = Voters([grown], tree.n_features_in_)
        if may_lack_rows or tree.ccp_alpha:  # `grow` voted for present rows, before pruning
            votes[:] = tree._derived.apply(self._rows, self._workers, votes=True)
        return tree, votes


class OtherLearner:
    """Clones of any classifier that takes weights."""

    def __init__(self, template: Any, X: Any, classes: np.ndarray) -> None:
        if not has_fit_parameter(template, "sample_weight"):
            raise ValueError(f"{type(template).__name__} doesn't support sample_weight.")
        self._template, self._X, self._classes = template, X, classes

    def fit(self, labels: np.ndarray, weights: np.ndarray, seed: int) -> tuple[Any, np.ndarray]:
        model = clone(self._template)
        seeds = sorted(
            name for name in model.get_params() if name.split("__")[-1] == "random_state"
        )
        model.set_params(**{name: (seed + i) % MAX_LENGTH for i, name in enumerate(seeds)})
        model.fit(self._X, self._classes.take(labels), sample_weight=weights / weights.sum())
        return model, votes_of(model, self._X, self._classes)


def plain_input(owner: Any, X: Any, reset: bool) -> Any:
    """X as an array of any type and depth, CSR or CSC, for a learner that checks it further."""
    if sp.issparse(X) and X.ndim == 2:
        checked_csr(X)
    options = {"accept_sparse": ["csr", "csc"], "allow_nd": True, "dtype": None}
    return validate_data(owner, X, reset=reset, ensure_all_finite="allow-nan", **options)


def votes_of(model: Any, X: Any, classes: np.ndarray) -> np.ndarray:
    """The positions in `classes` of a model's predictions."""
    predicted = np.asarray(model.predict(X)).ravel()
    votes = np.searchsorted(classes, predicted).astype(np.int32)
    if len(votes) != X.shape[0] or (classes.take(votes, mode="clip") != predicted).any():
        raise ValueError(
            f"{type(model).__name__} must predict one of the training classes for each row. "
            "Is it a classifier?"
        )
    return votes
