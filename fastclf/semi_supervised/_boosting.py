"""SemiBoost."""

import math
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MetaEstimatorMixin, clone, is_classifier

from fastclf._core.estimator import fits
from fastclf._core.parameters import NONE, Rule, integer, number
from fastclf._core.rows import query_rows
from fastclf.semi_supervised._base import Partial, SemiSupervised
from fastclf.svm import SVC

_LARGEST_ODDS = 1e12


def _ballots(codes: np.ndarray, classes: int) -> np.ndarray:
    """1 for the chosen class. The others share -1."""
    return np.where(codes[:, None] == np.arange(classes), 1, -1 / (classes - 1))


class SemiBoost(MetaEstimatorMixin, SemiSupervised):
    """Boosts any classifier with unlabelled rows (Mallapragada, Jin, Jain and Liu, 2009).

    Each round labels the rows whose neighbours pull hardest against the ensemble so far, fits the
    estimator on those and the labelled rows, and weighs it by how well it follows the pulls. With
    more than two classes, each class has a pull and a score of the paper's form.

    Parameters
    ----------
    estimator : classifier or None
        None is `SVC()`.
    n_estimators : int
        The most rounds. They end sooner if one gains nothing.
    sample_share : float
        The share of the unlabelled rows that a round labels.
    n_neighbors : int
        The edges of each row in the graph of similarities.
    unlabelled : label
        What y holds for a row without a label. None stands for None and NaN.
    random_state : int, RandomState or None
        Given to an estimator that has none.
    n_jobs : int or None
        The most threads to use. None means all cores.
    verbose : bool
        Whether to show progress bars.

    Attributes
    ----------
    classes_ : array of (classes,)
    transduction_ : array of (rows,)
        The given labels, and the predictions for the other training rows.
    estimators_, estimator_weights_
        Their classes are positions in `classes_`. If no round gains, there is one estimator, of
        the labelled rows alone.
    """

    _rules: ClassVar[dict[str, Rule]] = {
        **SemiSupervised._rules,
        "estimator": Rule(
            "a classifier",
            lambda v: hasattr(v, "get_params") and not isinstance(v, type) and is_classifier(v),
        )
        | NONE,
        "n_estimators": integer(1),
        "sample_share": number(0, 1, "(]"),
        "n_neighbors": integer(1),
    }
    estimators_: list[Any]
    estimator_weights_: np.ndarray

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 20,
        sample_share: float = 0.1,
        n_neighbors: int = 10,
        unlabelled: Any = -1,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.sample_share = sample_share
        self.n_neighbors = n_neighbors
        self.unlabelled = unlabelled
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _learner(self, partial: Partial, guessed: np.ndarray, guesses: np.ndarray) -> Any:
        learner = SVC() if self.estimator is None else clone(self.estimator)
        own = learner.get_params(deep=False)
        learner.set_params(
            **{n: getattr(self, n) for n in ("n_jobs", "random_state") if own.get(n, 0) is None}
        )
        members = np.append(partial.labelled, guessed)
        return learner.fit(
            partial.rows[members], np.append(partial.codes[partial.labelled], guesses)
        )

    def _boost(self, partial: Partial) -> np.ndarray:
        """Returns the unlabelled rows' scores."""
        rest, classes, workers = partial.unlabelled, len(self.classes_), self._workers()
        graph, queries = self._graph(partial.rows, self.n_neighbors)[rest], partial.rows[rest]
        anchors = graph @ (partial.codes[:, None] == np.arange(classes)).astype(float)
        links = graph[:, rest] * (len(partial.labelled) / len(rest) / 2)
        scores, per_round = np.zeros((len(rest), classes)), math.ceil(self.sample_share * len(rest))
        with workers.progress(self.n_estimators, "boosting", "round"):
            for _ in range(self.n_estimators):
                growth = np.exp(np.clip(scores, -150, 150))
                pulls = anchors / (growth * growth) + (links @ growth) / growth
                lead = np.diff(np.partition(pulls, -2, axis=1)[:, -2:])[:, 0]
                chosen = np.argsort(-lead, kind="stable")[:per_round]
                chosen = chosen[lead[chosen] > 1e-9 * pulls[chosen].sum(axis=1)]
                learner = self._learner(partial, rest[chosen], pulls[chosen].argmax(axis=1))
                ballots = _ballots(learner.predict(queries), classes)
                right, wrong = (classes - 1) * pulls[ballots > 0].sum(), pulls[ballots < 0].sum()
                if not right > wrong * (1 + 1e-9):
                    break
                weight = math.log(right / max(wrong, right / _LARGEST_ODDS)) / 4
                self.estimators_.append(learner)
                self.estimator_weights_ = np.append(self.estimator_weights_, weight)
                scores += weight * ballots
                workers.advance()
        return scores

    @fits
    def fit(self, X: Any, y: Any) -> Self:
        """y holds `unlabelled` for each row that has no label."""
        partial, self.estimators_, self.estimator_weights_ = self._partial(X, y), [], np.empty(0)
        rest = guesses = partial.unlabelled
        if len(rest):
            guesses = self._boost(partial).argmax(axis=1)
        if not self.estimators_:
            self.estimators_ = [self._learner(partial, rest[:0], rest[:0])]
            self.estimator_weights_ = np.ones(1)
            guesses = self.estimators_[0].predict(partial.rows[rest]) if len(rest) else rest
        self._transduce(partial, guesses)
        return self

    def _check_loaded(self) -> None:
        super()._check_loaded()
        self._require(isinstance(self.estimators_, list) and self.estimators_, "estimators_")
        self._expect("estimator_weights_", len(self.estimators_))
        for learner in self.estimators_:
            self._check_inner(learner, "estimators_")

    def _scores(self, X: Any) -> np.ndarray:
        rows, workers = query_rows(self, X).unnamed(), self._workers()
        scores = np.zeros((rows.shape[0], len(self.classes_)))
        with workers.progress(len(self.estimators_), "predicting", "round"):
            for learner, weight in zip(self.estimators_, self.estimator_weights_, strict=True):
                scores += weight * _ballots(learner.predict(rows), len(self.classes_))
                workers.advance()
        return scores

    def decision_function(self, X: Any) -> np.ndarray:
        """The weighted votes for each class, or for the second of two."""
        scores = self._scores(X)
        return scores[:, 1] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        codes = self._scores(X).argmax(axis=1)
        return self.classes_[codes]
