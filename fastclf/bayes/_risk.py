"""Decisions of least expected loss."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.utils import get_tags

from fastclf._core.estimator import Estimator, fits
from fastclf._core.parameters import Rule
from fastclf._core.state import ANY_KIND, CheckedState
from fastclf._core.targets import encode_labels
from fastclf._engines.tables.table import headers_of, library_of

_CLASSIFIER = Rule(
    "a classifier with predict_proba",
    lambda value: (
        not isinstance(value, type) and hasattr(value, "fit") and hasattr(value, "predict_proba")
    ),
)
_COSTS = Rule(
    "keyed by label, as nested dicts costs[true][predicted] or a frame with a row for each true "
    "label (a bare matrix could be transposed unnoticed)",
    lambda value: (
        library_of(value) is not None
        or (isinstance(value, Mapping) and all(isinstance(row, Mapping) for row in value.values()))
    ),
)


def _frame_rows(frame: Any, classes: list[Any]) -> list[tuple[Any, dict[Any, Any]]]:
    """The true labels are a pandas frame's index, or another frame's first column."""
    headers, library = headers_of(frame), library_of(frame)
    spelled = {str(label): label for label in classes}  # headers are often text
    if library == "pandas":
        truths, rows = frame.index.tolist(), frame.to_numpy(object).tolist()
    elif headers[0] in spelled:
        raise ValueError(
            "The first column of `costs` must hold the true labels, but is named like the "
            f"decision {headers[0]!r}."
        )
    else:
        records = frame.to_pylist() if library == "pyarrow" else frame.to_dicts()
        truths, headers = [record[headers[0]] for record in records], headers[1:]
        rows = [[record[header] for header in headers] for record in records]
    headers = [spelled.get(header, header) for header in headers]
    for labels in (truths, headers):
        if repeated := [label for label in labels if labels.count(label) > 1]:
            raise ValueError(f"`costs` has the label {repeated[0]!r} twice.")
    return [
        (truth, dict(zip(headers, row, strict=True)))
        for truth, row in zip(truths, rows, strict=True)
    ]


def cost_matrix(costs: Any, classes: list[Any]) -> np.ndarray:
    """(true, predicted). An entry that is not given is 0 if the two agree, and otherwise 1."""
    positions, matrix = {label: at for at, label in enumerate(classes)}, 1 - np.eye(len(classes))
    for truth, row in costs.items() if isinstance(costs, Mapping) else _frame_rows(costs, classes):
        for label in (truth, *row):
            if label not in positions:
                raise ValueError(
                    f"`costs` has the unknown label {label!r}. The classes are {classes}."
                )
        for decision, cost in row.items():
            if not (isinstance(cost, Real) and math.isfinite(cost)):
                raise ValueError(
                    f"costs[{truth!r}][{decision!r}] must be a finite number, not {cost!r}."
                )
            matrix[positions[truth], positions[decision]] = cost
    return matrix


class MinimumRiskClassifier(ClassifierMixin, MetaEstimatorMixin, CheckedState):
    """Decides for the class of least expected loss under another classifier's probabilities.

    Parameters
    ----------
    estimator : classifier with `predict_proba`
        A clone of it is fitted. Wrap a fitted one in `sklearn.frozen.FrozenEstimator`.
    costs : nested dicts, or a data frame
        costs[true][predicted], keyed by label. A frame has a row for each true label, named by
        its index (pandas) or its first column (polars, Arrow), and a column for each decision.
        An entry that is not given is 0 for a right decision and 1 for a wrong one.
    n_jobs, verbose
        If set, they replace the estimator's own, where it has them.

    Attributes
    ----------
    estimator_ : the fitted classifier
    classes_ : array of (class,)
    costs_ : array of (true class, predicted class)
    n_features_in_, feature_names_in_
    """

    _rules: ClassVar[dict[str, Rule]] = Estimator._rules | {
        "estimator": _CLASSIFIER,
        "costs": _COSTS,
    }

    def __init__(
        self, estimator: Any, costs: Any, *, n_jobs: int | None = None, verbose: int = False
    ) -> None:
        self.estimator = estimator
        self.costs = costs
        self.n_jobs = n_jobs
        self.verbose = verbose

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any) -> Self:
        """Fit the estimator, with any further arguments, and match the costs to its classes."""
        estimator = clone(self.estimator)
        own = estimator.get_params(deep=False)
        for name in Estimator._rules:
            if name in own and (value := getattr(self, name)):
                estimator.set_params(**{name: value})
        if sample_weight is not None:
            fit_params["sample_weight"] = sample_weight
        if len(self.costs) and not hasattr(estimator, "classes_") and np.ndim(y) == 1 and len(y):
            # A misspelt label should not wait for a long fit.
            cost_matrix(self.costs, encode_labels(np.asarray(y))[0].tolist())
        self.estimator_ = estimator.fit(X, y, **fit_params)
        if not (
            isinstance(self.estimator_.classes_, np.ndarray) and self.estimator_.classes_.ndim == 1
        ):
            raise ValueError("MinimumRiskClassifier needs a y with one label a row.")
        self.classes_ = self.estimator_.classes_
        self.costs_ = cost_matrix(self.costs, self.classes_.tolist())
        for name in ("n_features_in_", "feature_names_in_"):  # a text pipeline has neither
            self.__dict__.pop(name, None)
            if hasattr(self.estimator_, name):
                setattr(self, name, getattr(self.estimator_, name))
        return self

    def _derive(self) -> None:
        self._expect("classes_", None, kinds=ANY_KIND)
        self._expect("costs_", len(self.classes_), len(self.classes_))

    def __sklearn_is_fitted__(self) -> bool:
        return "costs_" in vars(self)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The estimator's probabilities, which the costs do not change."""
        self._check_fitted()
        return self.estimator_.predict_proba(X)

    def predict_risk(self, X: Any) -> np.ndarray:
        """The expected loss of each decision, with a column for each of `classes_`."""
        return self.predict_proba(X) @ self.costs_

    def predict(self, X: Any) -> np.ndarray:
        """The class of least risk. A tie goes to the lowest label."""
        best = self.predict_risk(X).argmin(axis=1)
        return self.classes_.take(best)

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags = inner.input_tags
        if inner.classifier_tags is not None:
            tags.classifier_tags.poor_score = inner.classifier_tags.poor_score
            tags.classifier_tags.multi_class = inner.classifier_tags.multi_class
        return tags
