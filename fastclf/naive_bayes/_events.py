"""Naive Bayes on counts of events, such as words."""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from fastclf._core.blocks import Labelled, column_name, spread
from fastclf._core.parameters import BOOLEAN, NONE, Rule
from fastclf._core.rows import Rows
from fastclf._core.workers import Workers
from fastclf._engines.tables.events import (
    Events,
    EventScorer,
    class_sums,
    complement_weights,
    log_rates,
    log_shares,
)
from fastclf.naive_bayes._base import Additive
from fastclf.naive_bayes._discrete import Discrete
from fastclf.naive_bayes._parameters import NOT_NEGATIVE


class Sums(NamedTuple):
    """(class, column) each."""

    events: np.ndarray
    gaps: np.ndarray | None  # None if there are none, or if they do not matter


class EventModel(Discrete, Additive[Sums]):
    feature_count_: np.ndarray
    feature_log_prob_: np.ndarray
    _counts_gaps: ClassVar[bool] = False
    _threshold: float | None = None

    def _events(self) -> Events:
        return Events(type(self).__name__, self._names, self._threshold)

    def _gather(self, source: Rows, known: Labelled, workers: Workers, more: bool) -> Sums:
        return Sums(*class_sums(source, known, self._events(), self._counts_gaps, workers))

    def _statistics(self, places: np.ndarray, classes: int) -> Sums:
        gaps = None if self._gap_count is None else spread(self._gap_count, 0, places, classes)
        return Sums(spread(self.feature_count_, 0, places, classes), gaps)

    def _plus(self, ours: Sums, theirs: Sums) -> Sums:
        gaps = [part.gaps for part in (ours, theirs) if part.gaps is not None]
        return Sums(ours.events + theirs.events, np.sum(gaps, axis=0) if gaps else None)

    def _estimate(self, statistics: Sums, workers: Workers) -> None:
        alpha = self._check_alpha()
        self._estimate_prior(alpha)
        self.feature_count_ = np.ascontiguousarray(statistics.events)
        self._gap_count: np.ndarray | None = statistics.gaps
        self._smoothed = bool(np.all(alpha))
        self._estimate_logs(alpha, workers)

    def _estimate_logs(self, alpha: Any, workers: Workers) -> None:
        raise NotImplementedError

    def _derive(self) -> EventScorer:
        shape = self._fitted_shape()
        self._expect("class_log_prior_", shape[0])
        self._expect("feature_count_", *shape)
        self._expect("feature_log_prob_", *shape)
        self._expect("_gap_count", *shape, optional=True)
        return self._scorer(self.class_log_prior_)

    def _scorer(self, log_prior: np.ndarray, absent: np.ndarray | None = None) -> EventScorer:
        logs = self.feature_log_prob_.T, absent
        return EventScorer(logs, self._events(), log_prior, self._smoothed)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = not self._counts_gaps
        return tags


class MultinomialNB(EventModel):
    """Naive Bayes for counts, dense or sparse: each class draws a row's events from its own urn.

    NaN counts as no event. A negative count is refused.

    Parameters
    ----------
    alpha : float, or an array with one for each column
        Added to every count. 0 is maximum likelihood.
    force_alpha : bool
        If False, an alpha below 1e-10 is raised to that, with a warning.
    fit_prior : bool
        Whether the prior follows the classes' sizes or is uniform.
    class_prior : array
        The prior, in the order of `classes_`, instead of either.
    smooth_prior : bool
        Whether alpha is added to the classes' sizes too.
    n_jobs : int or None
        The most threads to use. None is all cores.
    verbose : bool
        Whether to show a progress bar.

    Attributes
    ----------
    classes_, class_count_, class_log_prior_ : arrays of (class,)
    feature_count_, feature_log_prob_ : arrays of (class, column)
    n_features_in_, feature_names_in_
    """

    def _estimate_logs(self, alpha: Any, workers: Workers) -> None:
        self.feature_log_prob_ = log_shares(self.feature_count_, alpha, workers).T


class ComplementNB(EventModel):
    """Naive Bayes for counts that scores a class by how badly the other classes fit a row.

    The prior takes no part, unless there is one class. Parameters and attributes are those of
    `MultinomialNB`, and:

    Parameters
    ----------
    norm : bool
        Whether each class's weights are scaled to add up to 1.

    Attributes
    ----------
    feature_all_ : array of (column,)
        The counts of all classes together.
    """

    _rules: ClassVar[dict[str, Rule]] = EventModel._rules | {"norm": BOOLEAN}

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        norm: bool = False,
        smooth_prior: bool = False,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        super().__init__(
            alpha=alpha,
            force_alpha=force_alpha,
            fit_prior=fit_prior,
            class_prior=class_prior,
            smooth_prior=smooth_prior,
            n_jobs=n_jobs,
            verbose=verbose,
        )
        self.norm = norm

    def _estimate_logs(self, alpha: Any, workers: Workers) -> None:
        self.feature_all_ = self.feature_count_.sum(axis=0)
        counts = self.feature_count_, self.feature_all_
        self.feature_log_prob_ = complement_weights(*counts, alpha, self.norm, workers).T

    def _scorer(self, log_prior: np.ndarray, absent: np.ndarray | None = None) -> EventScorer:
        return super()._scorer(log_prior if len(log_prior) == 1 else np.zeros(len(log_prior)))


class BernoulliNB(EventModel):
    """Naive Bayes for columns that are on or off, dense or sparse. NaN is neither.

    Parameters and attributes are those of `MultinomialNB`, and:

    Parameters
    ----------
    binarize : float or None
        A value above this is on. With None, the values must lie between 0 and 1 already.
    """

    _rules: ClassVar[dict[str, Rule]] = EventModel._rules | {"binarize": NONE | NOT_NEGATIVE}
    _counts_gaps = True

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: Any = None,
        smooth_prior: bool = False,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        super().__init__(
            alpha=alpha,
            force_alpha=force_alpha,
            fit_prior=fit_prior,
            class_prior=class_prior,
            smooth_prior=smooth_prior,
            n_jobs=n_jobs,
            verbose=verbose,
        )
        self.binarize = binarize

    def _gather(self, source: Rows, known: Labelled, workers: Workers, more: bool) -> Sums:
        self._threshold = None if self.binarize is None else float(self.binarize)
        return super()._gather(source, known, workers, more)

    def _estimate_logs(self, alpha: Any, workers: Workers) -> None:
        self._threshold = None if self.binarize is None else float(self.binarize)
        trials = self.class_count_[:, None] - (0 if self._gap_count is None else self._gap_count)
        if self.binarize is None:
            excess = (self.feature_count_ > trials + 1e-9 * self.class_count_[:, None]).any(axis=0)
            if excess.any():
                column = column_name(self._names, excess.argmax())
                raise ValueError(
                    f"With binarize=None, values must not pass 1, as in column {column}."
                )
        on, off = log_rates(self.feature_count_, trials, alpha, workers)
        self.feature_log_prob_, self._off_log_prob = on.T, off.T

    def _scorer(self, log_prior: np.ndarray, absent: np.ndarray | None = None) -> EventScorer:
        self._expect("_off_log_prob", *self.feature_log_prob_.shape)
        return super()._scorer(log_prior, self._off_log_prob.T)
