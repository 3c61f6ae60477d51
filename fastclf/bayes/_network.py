"""What the models over discrete columns with parents share."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from fastclf._core.blocks import Labelled
from fastclf._core.estimator import fits
from fastclf._core.parameters import BOOLEAN, POSITIVE, Rule, integer, one_of
from fastclf._core.workers import Workers
from fastclf._engines.scoring import logarithm
from fastclf._engines.tables import layout
from fastclf._engines.tables.bins import Discretiser, Sample
from fastclf._engines.tables.layout import Budget, LogTables
from fastclf._engines.tables.pairs import PairCounter
from fastclf._engines.tables.scorers import NetworkScorer
from fastclf._engines.tables.table import position_of
from fastclf.bayes._drawing import draw_structure
from fastclf.kernels.counts import Layout
from fastclf.naive_bayes._base import TableClassifier
from fastclf.naive_bayes._explain import Explaining
from fastclf.naive_bayes._parameters import COLUMNS, NOT_NEGATIVE, categorical_columns, class_prior

Parents = list[list[int]]


@dataclass
class Training:
    """The training rows: as they were read, and as codes."""

    sample: Sample
    codes: np.ndarray
    sizes: np.ndarray
    known: Labelled

    @cached_property
    def pairs(self) -> PairCounter:
        return PairCounter(self.codes, self.known, self.sizes)

    def varying(self) -> np.ndarray:
        """The columns that are not constant. No other is ever chosen as a parent."""
        return np.flatnonzero(self.sizes > 1)


class Network(Explaining, TableClassifier):
    """Each column depends on the class and on its parents among the columns."""

    _rules: ClassVar[dict[str, Rule]] = TableClassifier._rules | {
        "alpha": NOT_NEGATIVE,
        "smooth_prior": BOOLEAN,
        "n_bins": one_of("auto") | integer(2),
        "categorical": COLUMNS,
        "numeric": COLUMNS,
        "max_table_mb": POSITIVE,
    }

    def __init__(
        self,
        alpha: float,
        smooth_prior: bool,
        n_bins: int | str,
        categorical: Any,
        numeric: Any,
        max_table_mb: float,
        n_jobs: int | None,
        verbose: int,
    ) -> None:
        self.alpha = alpha
        self.smooth_prior = smooth_prior
        self.n_bins = n_bins
        self.categorical = categorical
        self.numeric = numeric
        self.max_table_mb = max_table_mb
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _fit_structure(self, training: Training, workers: Workers) -> Parents:
        raise NotImplementedError

    def _position(self, column: Any, parameter: str) -> int:
        return position_of(column, self._names, self.n_features_in_, parameter)

    def _name(self, column: int) -> Any:
        return int(column) if self._names is None else self._names[column]

    def _budget(self) -> Budget:
        advice = " Otherwise lower `n_bins`, use fewer columns or parents, or raise `max_table_mb`."
        return Budget(len(self.classes_), self._names, self.max_table_mb * 2**20, advice)

    def _log_prior(self, counts: np.ndarray) -> np.ndarray:
        return logarithm(class_prior(counts, None, self.alpha * self.smooth_prior))

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the categories, bins, structure and tables. A row of weight w counts as w rows."""
        table, workers = self._training_input(X), self._workers()
        self.classes_, known = self._label(table, y, sample_weight)
        self.class_count_ = known.totals()
        self.class_log_prior_ = self._log_prior(self.class_count_)
        sample = Sample.of(table, categorical_columns(self, table), workers)
        discretiser, codes = sample.discretise(known, self.n_bins, workers)
        self.is_categorical_, self.categories_ = discretiser.is_categorical, discretiser.categories
        self.bin_edges_ = discretiser.cuts
        training = Training(sample, codes, discretiser.sizes, known)
        parents = self._fit_structure(training, workers)
        edges = [(child, parent) for child, family in enumerate(parents) for parent in family]
        self._edges = np.array(edges, np.int64).reshape(-1, 2)
        tables = self._tables(training, parents, workers)
        self._logs = tables.logs
        self._derived = self._scorer(discretiser, tables)
        return self

    def _tables(self, training: Training, parents: Parents, workers: Workers) -> LogTables:
        places = layout.network_layout(training.sizes, parents, self._budget())
        counts = self._count(training, places, workers)
        return LogTables(places, layout.network_logs(counts, places, parents, self.alpha))

    def _count(self, training: Training, places: Layout, workers: Workers) -> np.ndarray:
        with workers.progress(len(training.codes), "fit", "rows"):
            return layout.count(training.codes, training.known, places, workers)

    def _parents(self) -> Parents:
        self._check_fitted()
        parents: Parents = [[] for _ in self.categories_]
        for child, parent in self._edges.tolist():
            parents[child].append(parent)
        return parents

    def _scorer(self, discretiser: Discretiser, tables: LogTables) -> NetworkScorer:
        return NetworkScorer(discretiser, tables, self.class_log_prior_)

    def _derive(self) -> NetworkScorer:
        classes, width = self._fitted_shape()
        self._expect("class_log_prior_", classes)
        self._expect("is_categorical_", width, kinds="b")
        self._expect_columns("categories_", "bifO")
        self._expect_columns("bin_edges_", "f")
        self._expect_indices("_edges", width, None, 2)
        self._expect("_logs", None, classes)
        discretiser = Discretiser(self.is_categorical_, self.categories_, self.bin_edges_)
        unlimited = Budget(len(self.classes_), self._names, 2**62)
        places = layout.network_layout(discretiser.sizes, self._parents(), unlimited)
        return self._scorer(discretiser, LogTables(places, self._logs))

    def _shown_parents(self) -> Parents:
        return self._parents()

    @property
    def parents_(self) -> dict[Any, list[Any]]:
        """Each column's parents besides the class, by name or else by position."""
        families = enumerate(self._shown_parents())
        return {self._name(j): [*map(self._name, family)] for j, family in families}

    @property
    def feature_log_prob_(self) -> list[np.ndarray]:
        """For each column, log P(value | class, parents) as (class, parents' values..., value).

        A parent has one more value at the end, for when it is not known.
        """
        parents, scorer = self._parents(), self._derived
        assert isinstance(scorer, NetworkScorer)
        tables = layout.tables_of(self._logs, scorer.tables.layout, parents)
        return [np.moveaxis(table, -1, 0)[..., :-1] for table in tables]

    def plot(self, ax: Any = None) -> Any:
        """Draw the structure, with an arrow from each parent, and return the matplotlib axes."""
        ax = draw_structure(self._shown_parents(), self._names, ax)
        ax.set_title(type(self).__name__)
        return ax
