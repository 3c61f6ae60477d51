"""Naive Bayes on categories, and on tables that mix them with numbers."""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from fastclf._core.blocks import Labelled, column_name, spread
from fastclf._core.parameters import BOOLEAN, NONE, Rule, integer
from fastclf._core.workers import Workers
from fastclf._engines.gaussian.diagonal import DiagonalNormals
from fastclf._engines.gaussian.moments import class_moments, merged, normal_parameters
from fastclf._engines.scoring import logarithm
from fastclf._engines.tables.codes import find_codes, sizes_of
from fastclf._engines.tables.frequencies import Frequencies, flattened, per_column
from fastclf._engines.tables.layout import Budget, LogTables, naive_layout
from fastclf._engines.tables.scorers import NaiveScorer
from fastclf._engines.tables.table import Table
from fastclf.naive_bayes._base import Additive, TableClassifier
from fastclf.naive_bayes._discrete import Discrete
from fastclf.naive_bayes._explain import Explaining
from fastclf.naive_bayes._parameters import (
    COLUMNS,
    NOT_NEGATIVE,
    NUMBERS,
    categorical_columns,
    class_prior,
)


class Counting(TableClassifier):
    """Has a table of (class, category) for each column."""

    categories_: list[np.ndarray]
    category_count_: list[np.ndarray]
    feature_log_prob_: list[np.ndarray]

    def _budget(self) -> Budget:
        return Budget(len(self.classes_), self._names)

    def _count(
        self, table: Table, columns: np.ndarray, known: Labelled, workers: Workers
    ) -> Frequencies:
        """The other columns get no categories."""
        budget = self._budget()._replace(names=table.names_of(columns))
        found = Frequencies.of(find_codes(table, columns, workers), known, budget, workers).seen()
        return found.among(columns, table.shape[1])

    def _frequencies(self, places: np.ndarray, classes: int) -> Frequencies:
        counts = flattened(self.category_count_, len(self.classes_))
        return Frequencies(self.categories_, spread(counts, 1, places, classes)).seen()

    def _keep(self, frequencies: Frequencies, alpha: float) -> LogTables:
        tables = frequencies.log_tables(alpha)
        self.categories_ = frequencies.categories
        self.category_count_ = per_column(frequencies.counts, tables.layout)
        self.feature_log_prob_ = per_column(tables.logs, tables.layout)
        return tables

    def _check_tables(self) -> tuple[int, int]:
        classes, width = self._fitted_shape()
        self._expect("class_log_prior_", classes)
        self._expect_columns("categories_", "bifO")
        shapes = [(classes, len(values)) for values in self.categories_]
        self._expect_each("category_count_", shapes)
        self._expect_each("feature_log_prob_", shapes)
        return classes, width

    def _log_tables(self, columns: Any) -> tuple[list[np.ndarray], LogTables]:
        categories = [self.categories_[j] for j in columns]
        logs = flattened([self.feature_log_prob_[j] for j in columns], len(self.classes_))
        return categories, LogTables(naive_layout(sizes_of(categories)), logs)


class CategoricalNB(Discrete, Counting, Additive[Frequencies]):
    """Naive Bayes in which every column is categories: codes, text or any other values.

    A column of integers from 0 up has scikit-learn's table, with an entry for every code up to
    the highest. In any other column, each distinct value is a category. A missing value is left
    out, and a value outside the table is no evidence.

    Parameters are those of `MultinomialNB`, with a single `alpha`, and:

    Parameters
    ----------
    min_categories : int, or an array with one for each column
        The least number of entries in the table of a column of codes.

    Attributes
    ----------
    classes_, class_count_, class_log_prior_ : arrays of (class,)
    categories_ : list of arrays
        Each column's categories, sorted.
    n_categories_ : array of (column,)
    category_count_, feature_log_prob_ : lists of arrays of (class, category)
    n_features_in_, feature_names_in_
    """

    _rules: ClassVar[dict[str, Rule]] = Discrete._rules | {
        "alpha": NOT_NEGATIVE,
        "min_categories": NONE | integer(1) | NUMBERS,
    }

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        min_categories: Any = None,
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
        self.min_categories = min_categories

    def _gather(self, source: Table, known: Labelled, workers: Workers, more: bool) -> Frequencies:
        return self._count(source, np.arange(source.shape[1]), known, workers)

    def _statistics(self, places: np.ndarray, classes: int) -> Frequencies:
        return self._frequencies(places, classes)

    def _plus(self, ours: Frequencies, theirs: Frequencies) -> Frequencies:
        return ours.plus(theirs, self._budget())

    def _least_sizes(self) -> list[int]:
        least = np.array(0 if self.min_categories is None else self.min_categories)
        width = self.n_features_in_
        if least.dtype.kind not in "iu":
            raise ValueError(
                f"'min_categories' should have integral type. Got {least.dtype} instead."
            )
        if least.shape not in ((), (1,), (width,)):
            raise ValueError(
                f"'min_categories' should have shape ({width},) when an array-like is provided. "
                f"Got {least.shape} instead."
            )
        return np.full(width, least).tolist()

    def _estimate(self, statistics: Frequencies, workers: Workers) -> None:
        alpha = self._check_alpha()
        self._estimate_prior(alpha)
        tables = self._keep(statistics.as_codes(self._least_sizes(), self._budget()), alpha)
        self.n_categories_ = tables.layout.sizes.copy()
        self._derived = NaiveScorer(self.categories_, tables, self.class_log_prior_)

    def _derive(self) -> NaiveScorer:
        _, width = self._check_tables()
        return NaiveScorer(*self._log_tables(range(width)), self.class_log_prior_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        return tags


class Mixed(NamedTuple):
    """Both cover all columns, and are empty for those of the other kind."""

    frequencies: Frequencies
    moments: np.ndarray

    def kinds(self) -> np.ndarray:
        """1 for categories, -1 for numbers, and 0 for a column that has had no value yet."""
        has_categories = sizes_of(self.frequencies.categories) > 0
        return has_categories.astype(np.int8) - self.moments[0].any(axis=0)


class NaiveBayes(Explaining, Counting, Additive[Mixed]):
    """Naive Bayes on a table as it is: pandas, polars, Arrow, an array or lists.

    Numbers and times are normal in each class. Text, bool and categorical columns are
    categories. A missing value is left out, and an unseen category is no evidence.

    Parameters
    ----------
    alpha : float
        Added to the count of every category. 0 is maximum likelihood, 1 is Laplace's rule.
    smooth_prior : bool
        Whether alpha is added to the classes' sizes too.
    class_prior : array
        The prior, in the order of `classes_`. By default, the classes' shares of the rows.
    categorical, numeric : list of column names or positions, or "all"
        Columns to take as categories, or as numbers, whatever their type.
    var_smoothing, ddof
        As in `GaussianNB`.
    n_jobs : int or None
        The most threads to use. None is all cores.
    verbose : bool
        Whether to show a progress bar.

    Attributes
    ----------
    classes_, class_count_, class_log_prior_ : arrays of (class,)
    is_categorical_ : array of (column,)
    categories_, category_count_, feature_log_prob_ : lists with an array for each column
        As in `CategoricalNB`, for the categories that were seen; empty for numeric columns.
    theta_, var_ : arrays of (class, column)
        Means and variances; 0 for categorical columns.
    n_features_in_, feature_names_in_
    """

    _rules: ClassVar[dict[str, Rule]] = Additive._rules | {
        "alpha": NOT_NEGATIVE,
        "smooth_prior": BOOLEAN,
        "class_prior": NONE | NUMBERS,
        "categorical": COLUMNS,
        "numeric": COLUMNS,
        "var_smoothing": NOT_NEGATIVE,
        "ddof": integer(0),
    }

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        smooth_prior: bool = False,
        class_prior: Any = None,
        categorical: Any = None,
        numeric: Any = None,
        var_smoothing: float = 1e-9,
        ddof: int = 0,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.alpha = alpha
        self.smooth_prior = smooth_prior
        self.class_prior = class_prior
        self.categorical = categorical
        self.numeric = numeric
        self.var_smoothing = var_smoothing
        self.ddof = ddof
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _gather(self, source: Table, known: Labelled, workers: Workers, more: bool) -> Mixed:
        settled = None
        if more:
            settled = np.sign(sizes_of(self.categories_)).astype(np.int8) - ~self.is_categorical_
        is_categorical = categorical_columns(self, source, settled)
        numeric = np.flatnonzero(~is_categorical)
        moments = np.zeros((3, known.classes, source.shape[1]))
        if len(numeric):
            numbers, names = source.numbers(numeric), source.names_of(numeric)
            moments[:, :, numeric] = class_moments(numbers, known, names, workers)
        counter = Workers(self.n_jobs) if len(numeric) else workers  # one pass moves the bar
        return Mixed(self._count(source, np.flatnonzero(is_categorical), known, counter), moments)

    def _statistics(self, places: np.ndarray, classes: int) -> Mixed:
        return Mixed(self._frequencies(places, classes), spread(self._moments, 1, places, classes))

    def _plus(self, ours: Mixed, theirs: Mixed) -> Mixed:
        if (clash := ours.kinds() * theirs.kinds() < 0).any():
            raise ValueError(
                f"Column {column_name(self._names, clash.argmax())} is numbers in one model and "
                "categories in another. List it in `categorical` or `numeric`."
            )
        frequencies = ours.frequencies.plus(theirs.frequencies, self._budget())
        return Mixed(frequencies, merged(ours.moments, theirs.moments))

    def _estimate(self, statistics: Mixed, workers: Workers) -> None:
        prior = class_prior(self.class_count_, self.class_prior, self.alpha * self.smooth_prior)
        self.class_log_prior_ = logarithm(prior)
        self._keep(statistics.frequencies, self.alpha)
        self._moments: np.ndarray = statistics.moments
        self.is_categorical_: np.ndarray = statistics.kinds() >= 0
        parameters = normal_parameters(self._moments, self.ddof, self.var_smoothing, self._names)
        self.theta_, self.var_, _ = parameters
        self._derived = self._scorer()

    def _derive(self) -> NaiveScorer:
        shape = self._check_tables()
        self._expect("is_categorical_", shape[1], kinds="b")
        self._expect("_moments", 3, *shape)
        self._expect("theta_", *shape)
        self._expect("var_", *shape)
        return self._scorer()

    def _scorer(self) -> NaiveScorer:
        numeric, normals = np.flatnonzero(~self.is_categorical_), None
        if len(numeric):
            normals = numeric, DiagonalNormals(self.theta_[:, numeric], self.var_[:, numeric])
        tables = self._log_tables(np.flatnonzero(self.is_categorical_))
        return NaiveScorer(*tables, self.class_log_prior_, normals)
