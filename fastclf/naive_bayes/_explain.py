"""Splitting one row's log odds among its columns."""

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastclf._engines import scoring
from fastclf.naive_bayes._base import BayesClassifier


class Explanation(NamedTuple):
    """log(P(label | row) / P(against | row)) = log_odds = prior + sum(shares.values())."""

    label: Any
    against: Any
    log_odds: float
    prior: float
    shares: dict[Any, float]  # by column name, or by position if there are no names

    def __str__(self) -> str:
        strongest = sorted(self.shares.items(), key=lambda item: -abs(item[1]))
        lines = [f"{share:+9.3f}  {name}" for name, share in [*strongest, ("(prior)", self.prior)]]
        return "\n".join([f"{self.log_odds:+9.3f}  {self.label} against {self.against}", *lines])


def _odds(scores: np.ndarray, label: int, against: int) -> np.ndarray:
    """What rules out both classes favours neither."""
    ours, theirs = scores[..., label], scores[..., against]
    return np.subtract(ours, theirs, out=np.zeros(ours.shape), where=ours != theirs)


class Explaining(BayesClassifier):
    """A model whose log joint is a sum of one term a column."""

    def explain(self, row: Any, label: Any = None, against: Any = None) -> Explanation:
        """Each column's share of the log odds of `label` against another class.

        `row` is a list, a dict, a pandas Series or a table of one row. By default `label` is the
        prediction, and `against` the most probable other class. A missing or unseen value has a
        share of 0, as have all columns of a row that every class finds impossible.
        """
        source, scorer = self._one_row(row), self._derived
        classes = self.classes_.tolist()
        if len(classes) < 2:
            raise ValueError("Log odds need two classes, but the model has one.")
        joint = np.empty(len(classes))
        scorer.answer(source, scoring.joint, joint[None], self._workers())
        prior, terms = scorer.evidence(source)
        if not (joint > -np.inf).any():
            joint, terms = prior, np.zeros_like(terms)
        first, second = _contest(classes, joint, label, against)
        names = range(len(terms)) if self._names is None else self._names
        shares = dict(zip(names, _odds(terms, first, second).tolist(), strict=True))
        log_odds, prior_odds = (float(_odds(scores, first, second)) for scores in (joint, prior))
        return Explanation(classes[first], classes[second], log_odds, prior_odds, shares)

    def _one_row(self, row: Any) -> Any:
        self._check_fitted()
        if (pandas := sys.modules.get("pandas")) and isinstance(row, pandas.Series):
            row = row.tolist() if self._names is None else row.to_dict()
        if isinstance(row, Mapping):
            names = [*range(self.n_features_in_)] if self._names is None else self._names.tolist()
            if unknown := row.keys() - set(names):
                raise ValueError(f"The row has unknown columns: {sorted(unknown, key=str)}.")
            row = [row.get(name, np.nan) for name in names]
        dimensions = len(row.shape) if hasattr(row, "shape") else np.array(row, object).ndim
        if dimensions == 1:
            return self._unnamed_input(row.reshape(1, -1) if hasattr(row, "ndim") else [list(row)])
        source = self._query_input(row)
        if len(source) != 1:
            raise ValueError(f"explain takes one row, but got {len(source)}.")
        return source


def _contest(classes: list[Any], joint: np.ndarray, label: Any, against: Any) -> tuple[int, int]:
    for name in (label, against):
        if name is not None and name not in classes:
            raise ValueError(f"Unknown label {name!r}. The classes are {classes}.")
    if label is not None and label == against:
        raise ValueError(f"`label` and `against` are both {label!r}.")
    ranked = (c for c in np.argsort(-joint, kind="stable") if classes[c] not in (label, against))
    first, second = (
        next(ranked) if name is None else classes.index(name) for name in (label, against)
    )
    return int(first), int(second)
