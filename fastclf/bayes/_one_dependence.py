"""Models in which one column, the super-parent, is the parent of all the others."""

from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.model_selection import check_cv

from fastclf._core.blocks import Labelled
from fastclf._core.parameters import NONE, SPLITS, Rule
from fastclf._core.selection import search_results
from fastclf._core.workers import Workers
from fastclf._engines.tables.bins import Discretiser
from fastclf._engines.tables.layout import LogTables
from fastclf._engines.tables.pairs import ParentScores, parent_logs
from fastclf._engines.tables.scorers import AveragedScorer, parent_accuracies
from fastclf.bayes._network import Network, Parents, Training
from fastclf.kernels.counts import Layout
from fastclf.naive_bayes._parameters import COLUMN, NOT_NEGATIVE


class SPODE(Network):
    """A super-parent one-dependence estimator: one column is the parent of all the others.

    A row whose super-parent is missing or unseen gets naive Bayes's answer. Parameters and
    attributes are as in `BayesNetClassifier`, but for:

    Parameters
    ----------
    super_parent : column name or position
        By default, the column with the best accuracy under cross-validation; the first if tied.
    cv : int, splitter or iterable of splits
        As in `GridSearchCV`. A number of folds is lowered if no class has that many rows.

    Attributes
    ----------
    super_parent_ : column name, or position if there are no names
    cv_results_ : dict
        Each candidate's scores, as in `GridSearchCV`; None if there was nothing to choose.
    """

    _rules: ClassVar[dict[str, Rule]] = Network._rules | {
        "super_parent": NONE | COLUMN,
        "cv": SPLITS,
    }

    def __init__(
        self,
        super_parent: Any = None,
        *,
        cv: Any = 5,
        alpha: float = 1.0,
        smooth_prior: bool = False,
        n_bins: int | str = "auto",
        categorical: Any = None,
        numeric: Any = None,
        max_table_mb: float = 1024,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        super().__init__(
            alpha, smooth_prior, n_bins, categorical, numeric, max_table_mb, n_jobs, verbose
        )
        self.super_parent = super_parent
        self.cv = cv

    def _fit_structure(self, training: Training, workers: Workers) -> Parents:
        self.cv_results_: dict[str, Any] | None = None
        if self.super_parent is None:
            chosen = self._choose(training, workers)
        else:
            chosen = self._position(self.super_parent, "super_parent")
        self.super_parent_ = self._name(chosen)
        return [[] if j == chosen else [chosen] for j in range(len(training.sizes))]

    def _splits(self, labels: np.ndarray) -> list[Any]:
        cv = 5 if self.cv is None else self.cv
        if isinstance(cv, Integral) and (cv := min(int(cv), int(np.bincount(labels).max()))) < 2:
            return []
        return list(check_cv(cv, labels, classifier=True).split(labels[:, None], labels))

    def _choose(self, training: Training, workers: Workers) -> int:
        candidates = training.varying()
        if len(candidates) < 2 or not (splits := self._splits(training.known.labels)):
            return int(candidates[0]) if len(candidates) else 0
        with workers.progress(len(splits), "choose", "folds"):
            scores = []
            for train, test in splits:
                scores.append(self._accuracies(training, train, test)[candidates])
                workers.advance()
        names = [{"super_parent": self._name(column)} for column in candidates]
        self.cv_results_ = search_results(names, np.transpose(scores))
        return int(candidates[self.cv_results_["rank_test_score"].argmin()])

    def _accuracies(self, training: Training, train: Any, test: Any) -> np.ndarray:
        """Of each column as the super-parent. Categories and bins come from `train` alone."""
        sample, known, workers = training.sample, training.known, Workers(self.n_jobs)
        train, test = (np.arange(len(known.labels))[rows] for rows in (train, test))
        weights = np.bincount(
            train, known.weights[train] if len(known.weights) else None, len(known.labels)
        )
        if not weights.any() or not known.take(test).totals().any():
            raise ValueError("A fold of `cv` has no rows with weight to train or to test on.")
        fold = Labelled(known.labels, weights.astype(np.float64), known.classes)
        discretiser, codes = sample.discretise(fold, self.n_bins, workers)
        part = Training(sample, codes.take(train, axis=0), discretiser.sizes, known.take(train))
        logs = parent_logs(part.pairs, self.alpha, self._budget(), workers)
        naive = self._tables(part, [[] for _ in part.sizes], workers)
        log_prior = self._log_prior(part.known.totals())
        by_parent = ParentScores(naive, log_prior, True, logs)
        scorer = AveragedScorer(discretiser, naive, log_prior, by_parent)
        return parent_accuracies(scorer, codes.take(test, axis=0), known.take(test), workers)


class AODE(Network):
    """Averaged one-dependence estimators (Webb, Boughton and Wang, 2005).

    A row's joint probability is the mean of that under each column as the super-parent. A column
    takes no turn if it is constant, or if the row's value is missing, unseen or too rare; with no
    column left, the answer is naive Bayes's. Parameters and attributes are as in
    `BayesNetClassifier`, but for:

    Parameters
    ----------
    min_frequency : float
        The least number of training rows with a value for it to be a super-parent.

    Attributes
    ----------
    super_parents_ : list
        The columns that have such a value.
    parents_ : dict
        For each column, the super-parents that it has in turn.
    feature_log_prob_ : list of arrays of (class, value)
        The tables of the columns in their turn as the super-parent.
    """

    _rules: ClassVar[dict[str, Rule]] = Network._rules | {"min_frequency": NOT_NEGATIVE}

    def __init__(
        self,
        *,
        min_frequency: float = 0,
        alpha: float = 1.0,
        smooth_prior: bool = False,
        n_bins: int | str = "auto",
        categorical: Any = None,
        numeric: Any = None,
        max_table_mb: float = 1024,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        super().__init__(
            alpha, smooth_prior, n_bins, categorical, numeric, max_table_mb, n_jobs, verbose
        )
        self.min_frequency = min_frequency

    def _fit_structure(self, training: Training, workers: Workers) -> Parents:
        pairs = training.pairs
        self._pair_logs = parent_logs(pairs, self.alpha, self._budget(), workers)
        sizes, starts, _ = pairs.layout
        self._usable = np.repeat(sizes > 1, sizes + 1)
        self._usable[starts[1:] - 1] = False
        if self.min_frequency:
            self._usable &= pairs.singles(workers).sum(axis=1) >= self.min_frequency
        self._super_parents = np.flatnonzero(np.logical_or.reduceat(self._usable, starts[:-1]))
        return [[] for _ in sizes]

    def _count(self, training: Training, places: Layout, workers: Workers) -> np.ndarray:
        return training.pairs.singles(workers)

    def _scorer(self, discretiser: Discretiser, tables: LogTables) -> AveragedScorer:
        self._require(not len(tables.layout.edges), "_edges")
        self._expect("_usable", len(tables.logs), kinds="b")
        self._expect("_pair_logs", None, len(self.classes_))
        self._expect_indices("_super_parents", self.n_features_in_, None)
        scores = ParentScores(tables, self.class_log_prior_, self._usable, self._pair_logs)
        return AveragedScorer(discretiser, tables, self.class_log_prior_, scores)

    def _shown_parents(self) -> Parents:
        columns = range(len(self._parents()))
        return [[int(p) for p in self._super_parents if p != j] for j in columns]

    @property
    def super_parents_(self) -> list[Any]:
        self._check_fitted()
        return [*map(self._name, self._super_parents.tolist())]
