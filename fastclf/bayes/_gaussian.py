"""Bayes's rule with a multivariate normal density for each class."""

from typing import Any, ClassVar

import numpy as np

from fastclf._core.blocks import Labelled
from fastclf._core.parameters import NONE, POSITIVE, Rule, integer, number, one_of
from fastclf._core.rows import Rows
from fastclf._core.workers import Workers
from fastclf._engines.gaussian import estimation
from fastclf._engines.gaussian.correlated import CorrelatedScorer, Tails
from fastclf._engines.gaussian.diagonal import DiagonalNormals, DiagonalScorer, DiagonalStudents
from fastclf._engines.gaussian.estimation import Prior, Recipe
from fastclf._engines.gaussian.moments import Summary
from fastclf._engines.gaussian.scatter import Scatter
from fastclf._engines.gaussian.statistics import Statistics
from fastclf._engines.scoring import Scorer, logarithm
from fastclf.naive_bayes._base import Additive
from fastclf.naive_bayes._parameters import NOT_NEGATIVE, NUMBERS, class_prior, summing_to_one

_LEAST_SMOOTHING = 1e-12  # above the rounding of a matrix, so that it can be factored
_DEFAULTS_OF: dict[str, dict[str, Any]] = {
    "ml": {"ddof": 0, "shrinkage": "auto"},
    "bayes": {
        "mean_prior": None,
        "mean_strength": 0.01,
        "variance_prior": None,
        "variance_strength": None,
    },
}


class GaussianBayes(Additive[Statistics]):
    """Bayes's rule with a normal density for each class, whose columns may be correlated.

    It works with more columns than rows. Constant columns are left out, a missing value is
    integrated out, and a column's unit never changes an answer.

    Parameters
    ----------
    covariance : "full", "shared" or "diagonal"
        A matrix for each class (quadratic boundaries), one for all (linear), or only variances.
    estimation : "ml" or "bayes"
        Maximum likelihood, or the posterior predictive density (Student's t) under a
        normal-inverse-Wishart prior.
    priors : array
        The prior, in the order of `classes_`. By default, the classes' shares of the rows.
    var_smoothing : float
        This share of a column's own variance, at least 1e-12, is added to the diagonal.
    ddof : int
        For "ml": each class's rows count this many fewer in a covariance.
    shrinkage : float or "auto"
        For "ml": the share of a covariance that is replaced by the columns' variances within
        the classes. "auto" is 0, unless some matrix has too few rows to be invertible: then it
        is columns / (columns + rows).
    mean_prior, variance_prior : float, or an array with one for each column
        For "bayes": the expected mean and variance of a class. By default, the mean of all rows
        and the variance within the classes.
    mean_strength, variance_strength : float
        For "bayes": how many rows each is worth. The variances are by default worth as many as
        there are columns, or 1 if the covariance is diagonal.
    n_jobs : int or None
        The most threads to use. None is all cores.
    verbose : bool
        Whether to show a progress bar.

    Attributes
    ----------
    classes_, class_count_, class_prior_ : arrays of (class,)
    means_ : array of (class, column)
    covariance_ : array of (class, column, column), (column, column) or (class, column)
        Built when it is asked for. With "bayes", this and `means_` are posterior means.
    shrinkage_ : array with one share for each covariance
    n_features_in_, feature_names_in_
    """

    _rules: ClassVar[dict[str, Rule]] = Additive._rules | {
        "covariance": one_of("full", "shared", "diagonal"),
        "estimation": one_of("ml", "bayes"),
        "priors": NONE | NUMBERS,
        "var_smoothing": NOT_NEGATIVE,
        "ddof": integer(0),
        "shrinkage": one_of("auto") | number(0, 1, "[]"),
        "mean_prior": NONE | number(ends="()") | NUMBERS,
        "mean_strength": POSITIVE,
        "variance_prior": NONE | POSITIVE | NUMBERS,
        "variance_strength": NONE | POSITIVE,
    }
    _products: np.ndarray | None
    _pairs: np.ndarray | None
    _labels: np.ndarray | None
    _weights: np.ndarray | None

    def __init__(
        self,
        covariance: str = "full",
        *,
        estimation: str = "ml",
        priors: Any = None,
        var_smoothing: float = 1e-9,
        ddof: int = 0,
        shrinkage: float | str = "auto",
        mean_prior: Any = None,
        mean_strength: float = 0.01,
        variance_prior: Any = None,
        variance_strength: float | None = None,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.covariance = covariance
        self.estimation = estimation
        self.priors = priors
        self.var_smoothing = var_smoothing
        self.ddof = ddof
        self.shrinkage = shrinkage
        self.mean_prior = mean_prior
        self.mean_strength = mean_strength
        self.variance_prior = variance_prior
        self.variance_strength = variance_strength
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _dense(self, rows: Rows) -> Rows:
        if rows.is_sparse:
            raise TypeError("GaussianBayes needs dense rows, but X is sparse. GaussianNB takes it.")
        return rows

    def _query_input(self, X: Any) -> Rows:
        return self._dense(super()._query_input(X))

    def _gather(self, source: Rows, known: Labelled, workers: Workers, more: bool) -> Statistics:
        other = "bayes" if self.estimation == "ml" else "ml"
        for name, default in _DEFAULTS_OF[other].items():
            if not np.array_equal(getattr(self, name), default):
                raise ValueError(f"`{name}` only applies with estimation={other!r}.")
        return Statistics.of(self.covariance, self._dense(source), known, self._names, workers)

    def _statistics(self, places: np.ndarray, classes: int) -> Statistics:
        return self._stored().spread(places, classes)

    def _plus(self, ours: Statistics, theirs: Statistics) -> Statistics:
        return ours.plus(theirs)

    def _store(self, statistics: Statistics) -> None:
        self._kind, self._moments, scatter, self._rows, known = statistics
        self._products, self._pairs = scatter or (None, None)
        self._labels, self._weights, _ = known or (None, None, None)

    def _stored(self) -> Statistics:
        scatter = known = None
        if self._products is not None:
            scatter = Scatter(self._products, self._pairs)
        if self._labels is not None and self._weights is not None:
            known = Labelled(self._labels, self._weights, len(self.classes_))
        return Statistics(self._kind, self._moments, scatter, self._rows, known)

    def _estimate(self, statistics: Statistics, workers: Workers) -> None:
        self._store(statistics)
        self.class_prior_ = summing_to_one(class_prior(self.class_count_, self.priors))
        summary, shared = Summary.of(self._moments, self._names), self._kind == "shared"
        rows = self.class_count_.sum(keepdims=True) if shared else self.class_count_
        self._tails: np.ndarray | None = None
        if self.estimation == "ml":
            self.shrinkage_ = self._shrinkage(rows, int(np.count_nonzero(summary.variance)))
            recipe = estimation.by_likelihood(
                self._moments, summary, shared, self.ddof, self.shrinkage_
            )
        else:
            recipe = self._by_posterior(summary, rows)
        floor = summary.floor(self.var_smoothing, _LEAST_SMOOTHING)
        self.means_, _, self._gains, self._extra = recipe
        self._base = (recipe.base + floor) * (floor > 0)

    def _shrinkage(self, rows: np.ndarray, width: int) -> np.ndarray:
        if self.shrinkage != "auto":
            return np.full(len(rows), float(self.shrinkage))
        means = np.count_nonzero(self.class_count_) if self._kind == "shared" else 1
        singular = self._kind != "diagonal" and ((rows > 0) & (rows - means < width)).any()
        return width / (width + rows) if singular and width else np.zeros(len(rows))

    def _by_posterior(self, summary: Summary, rows: np.ndarray) -> Recipe:
        is_diagonal = self._kind == "diagonal"
        strength = 1 if is_diagonal else max(1, int(np.count_nonzero(summary.variance)))
        prior = Prior(
            self._per_column("mean_prior", summary.mean),
            self.mean_strength,
            self._per_column("variance_prior", estimation.within_variance(self._moments, summary)),
            self.variance_strength or strength,
        )
        if self.variance_prior is not None and not (prior.variances > 0).all():
            raise ValueError("`variance_prior` must be positive.")
        self.shrinkage_ = prior.variance_strength / (prior.variance_strength + rows)
        counts = (self._moments[0],) * 2 if is_diagonal else (rows, self.class_count_)
        self._tails = estimation.predictive_tails(counts[0], counts[1], prior)
        rows = counts[0].reshape(len(rows), -1)
        return estimation.by_posterior(self._moments, rows, self._kind == "shared", prior)

    def _per_column(self, name: str, default: np.ndarray) -> np.ndarray:
        if (given := getattr(self, name)) is None:
            return default
        if np.shape(given) not in ((), default.shape) or not np.isfinite(given).all():
            raise ValueError(f"`{name}` must be a finite number, or {len(default)} of them.")
        return np.full(default.shape, given, np.float64)

    def _recipe(self) -> Recipe:
        return Recipe(self.means_, self._base, self._gains, self._extra)

    def _check_state(self) -> None:
        classes, width = self._fitted_shape()
        self._require(self._rules["covariance"].allows(self._kind), "_kind")
        groups = 1 if self._kind == "shared" else classes
        self._expect("class_prior_", classes)
        self._expect("_moments", 3, classes, width)
        self._expect("means_", classes, width)
        self._expect("_base", groups, width)
        self._require((self._base >= 0).all(), "_base")
        self._expect("_gains", groups, width)
        self._expect("_extra", groups, None, width)
        if self._kind == "diagonal":
            self._expect("_tails", 2, classes, width, optional=True)
            return
        self._expect("_tails", 2, classes, optional=True)
        if self._products is not None or self._rows is None:
            self._expect("_products", groups, width, width)
            self._expect("_pairs", 2, classes, width, width, optional=True)
            self._require(self._rows is None and self._labels is None, "_rows")
        else:
            self._expect("_rows", None, width)
            self._expect_indices("_labels", classes, len(self._rows))
            self._expect("_weights", len(self._rows) if np.size(vars(self)["_weights"]) else 0)

    def _derive(self) -> Scorer:
        self._check_state()
        recipe, log_prior = self._recipe(), logarithm(self.class_prior_)
        tails = None if self._tails is None else Tails(*self._tails)
        if self._kind != "diagonal":
            covariances = recipe.covariances(self._stored())
            scorer = CorrelatedScorer(self.means_, self._base[0] > 0, covariances, tails, log_prior)
            scorer.names = self._names
            return scorer
        variances = recipe.variances(self._moments[2])
        if tails is None:
            return DiagonalScorer(DiagonalNormals(self.means_, variances), log_prior, self._names)
        students = DiagonalStudents(self.means_, variances * tails.inflation, tails.freedom)
        return DiagonalScorer(students, log_prior, self._names)

    @property
    def covariance_(self) -> np.ndarray:
        self._check_fitted()
        if not isinstance(scorer := self._derived, CorrelatedScorer):
            return self._recipe().variances(self._moments[2])
        matrices = np.zeros((len(self._base), scorer.width, scorer.width))
        for matrix, covariance in zip(matrices, scorer.covariances, strict=False):
            matrix[np.ix_(scorer.used, scorer.used)] = covariance.matrix()
        return matrices[0] if self._kind == "shared" else matrices
