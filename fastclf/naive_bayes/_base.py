"""What the Bayes classifiers share: predicting from log joints, and fitting from sums that add."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, clone

from fastclf._core.blocks import UNWEIGHTED, Labelled, spread
from fastclf._core.estimator import Estimator, fits
from fastclf._core.rows import as_rows, query_rows, training_rows
from fastclf._core.state import CheckedState
from fastclf._core.targets import (
    check_labels,
    check_weights,
    declared_classes,
    declared_places,
    encode_labels,
    places_among,
)
from fastclf._core.workers import Workers
from fastclf._engines import scoring
from fastclf._engines.tables.table import Table, query_table, training_table


class BayesClassifier(ClassifierMixin, CheckedState):
    """A row that every class finds impossible gets the prior as its posterior."""

    class_count_: np.ndarray
    _derived: scoring.Scorer

    @property
    def _names(self) -> Any:
        return vars(self).get("feature_names_in_")

    def _training_input(self, X: Any) -> Any:
        return training_rows(self, X, allow_nan=True)

    def _query_input(self, X: Any) -> Any:
        return query_rows(self, X, allow_nan=True)

    def _unnamed_input(self, X: Any) -> Any:
        return as_rows(X, allow_nan=True)

    def _label(self, source: Any, y: Any, sample_weight: Any) -> tuple[np.ndarray, Labelled]:
        weights = check_weights(sample_weight, source)
        classes, labels = encode_labels(check_labels(y, source), weights)
        if weights is not None and not np.isfinite(weights.sum()):
            raise ValueError("sample_weight is too large: its sum overflows.")
        return classes, Labelled(labels, UNWEIGHTED if weights is None else weights, len(classes))

    def _scores(self, X: Any, finish: scoring.Finish) -> np.ndarray:
        source = self._query_input(X)
        out = np.empty((len(source), len(self._derived.log_prior)))
        return self._derived.answer(source, finish, out, self._workers())

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row. A tie goes to the lowest label."""
        source = self._query_input(X)
        best = np.empty(len(source), np.int32)
        return self.classes_.take(
            self._derived.answer(source, scoring.decide, best, self._workers())
        )

    def predict_proba(self, X: Any) -> np.ndarray:
        """P(class | row), with a column for each of `classes_`."""
        return self._scores(X, scoring.posterior)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """log P(class | row), which stays finite where the probability rounds to 0."""
        return self._scores(X, scoring.log_posterior)

    def predict_joint_log_proba(self, X: Any) -> np.ndarray:
        """log P(row, class), over the row's known values."""
        return self._scores(X, scoring.joint)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class TableClassifier(BayesClassifier):
    """Takes text and categories as well as numbers."""

    _takes_tables = True  # so boosting hands it a frame or lists as they are

    def _training_input(self, X: Any) -> Table:
        return training_table(self, X)

    def _query_input(self, X: Any) -> Table:
        return query_table(self, X)

    def _unnamed_input(self, X: Any) -> Table:
        return Table(X, self._names)


class Additive[Statistics](BayesClassifier):
    """A model made from statistics that add up over rows, so chunks and merges equal one fit."""

    def _gather(self, source: Any, known: Labelled, workers: Workers, more: bool) -> Statistics:
        """The statistics of some rows. If `more`, they will be added to the fitted ones."""
        raise NotImplementedError

    def _statistics(self, places: np.ndarray, classes: int) -> Statistics:
        """The fitted statistics, with class c as places[c] of `classes`."""
        raise NotImplementedError

    def _plus(self, ours: Statistics, theirs: Statistics) -> Statistics:
        raise NotImplementedError

    def _estimate(self, statistics: Statistics, workers: Workers) -> None:
        """Set the fitted attributes. `classes_` and `class_count_` are set already."""
        raise NotImplementedError

    def _learn(self, source: Any, known: Labelled, more: bool) -> Self:
        workers = self._workers()
        with workers.progress(len(source), "fit", "rows"):
            statistics = self._gather(source, known, workers, more)
        if more:
            statistics = self._plus(
                self._statistics(np.arange(known.classes), known.classes), statistics
            )
        self.class_count_ = known.totals() + (self.class_count_ if more else 0)
        self._estimate(statistics, workers)
        return self

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from scratch. A row of weight w counts as w rows."""
        source = self._training_input(X)
        self.classes_, known = self._label(source, y, sample_weight)
        return self._learn(source, known, more=False)

    @fits
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows to the model. The first call must list all the `classes` that will come."""
        more = self.__sklearn_is_fitted__()
        self.classes_ = declared_classes(classes, self.classes_ if more else None)
        source = self._query_input(X) if more else self._training_input(X)
        seen, known = self._label(source, y, sample_weight)
        places = declared_places(seen, self.classes_)
        return self._learn(
            source, Labelled(places[known.labels], known.weights, len(self.classes_)), more
        )

    def merge(self, *others: Self) -> Self:
        """A new model, equal to one fitted on the rows of this and the other models together.

        They must have the same parameters and columns, but may have seen different classes.
        """
        models = [self, *others]
        for model in models:
            self._check_mergeable(model)
        return clone(self)._fit_merged(models)

    def _check_mergeable(self, other: Any) -> None:
        if type(other) is not type(self):
            raise TypeError(f"{type(self).__name__} cannot merge with {type(other).__name__}.")
        other._check_fitted()
        for name in sorted(self._rules.keys() - Estimator._rules.keys()):
            ours, theirs = getattr(self, name), getattr(other, name)
            if not np.array_equal(np.array(ours, object), np.array(theirs, object)):
                raise ValueError(f"The models differ in `{name}`: {ours!r} and {theirs!r}.")
        if self.n_features_in_ != other.n_features_in_ or not np.array_equal(
            self._names, other._names
        ):
            raise ValueError("The models were fitted on different columns.")

    @fits
    def _fit_merged(self, models: list[Self]) -> Self:
        self.n_features_in_ = models[0].n_features_in_
        if models[0]._names is not None:
            self.feature_names_in_ = models[0]._names.copy()
        labels = [model.classes_ for model in models]
        if len({part.dtype.kind in "biuf" for part in labels}) > 1:
            labels = [part.astype(object) for part in labels]  # NumPy would make numbers text
        self.classes_ = encode_labels(np.concatenate(labels))[0]
        classes, total = len(self.classes_), None
        self.class_count_ = np.zeros(classes)
        for model in models:
            places = places_among(model.classes_, self.classes_)
            self.class_count_ += spread(model.class_count_, 0, places, classes)
            statistics = model._statistics(places, classes)
            total = statistics if total is None else self._plus(total, statistics)
        assert total is not None
        self._estimate(total, self._workers())
        return self
