"""Naive Bayes on numbers."""

from typing import Any, ClassVar

import numpy as np

from fastclf._core.blocks import Labelled, spread
from fastclf._core.parameters import NONE, Rule, integer
from fastclf._core.rows import Rows
from fastclf._core.workers import Workers
from fastclf._engines.gaussian.diagonal import DiagonalNormals, DiagonalScorer
from fastclf._engines.gaussian.moments import merged, moments_of, normal_parameters
from fastclf._engines.scoring import logarithm
from fastclf.naive_bayes._base import Additive
from fastclf.naive_bayes._explain import Explaining
from fastclf.naive_bayes._parameters import NOT_NEGATIVE, NUMBERS, class_prior, summing_to_one


class GaussianNB(Explaining, Additive[np.ndarray]):
    """Naive Bayes with a normal density for each column in each class, on dense or sparse rows.

    NaN and constant columns are left out. A column's unit never changes an answer.

    Parameters
    ----------
    priors : array
        The prior, in the order of `classes_`. By default, the classes' shares of the rows.
    var_smoothing : float
        This share of a column's own variance is added to its variance in each class.
    ddof : int
        Variances divide by the number of values minus this: 0 is maximum likelihood.
    n_jobs : int or None
        The most threads to use. None is all cores.
    verbose : bool
        Whether to show a progress bar.

    Attributes
    ----------
    classes_, class_count_, class_prior_ : arrays of (class,)
    theta_, var_ : arrays of (class, column)
        Means and variances. A constant column has variance 0.
    epsilon_ : array of (column,)
        What smoothing added to the variances.
    n_features_in_, feature_names_in_
    """

    _rules: ClassVar[dict[str, Rule]] = Additive._rules | {
        "priors": NONE | NUMBERS,
        "var_smoothing": NOT_NEGATIVE,
        "ddof": integer(0),
    }

    def __init__(
        self,
        *,
        priors: Any = None,
        var_smoothing: float = 1e-9,
        ddof: int = 0,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing
        self.ddof = ddof
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _gather(self, source: Rows, known: Labelled, workers: Workers, more: bool) -> np.ndarray:
        return moments_of(source, known, self._names, workers)

    def _statistics(self, places: np.ndarray, classes: int) -> np.ndarray:
        return spread(self._moments, 1, places, classes)

    def _plus(self, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        return merged(ours, theirs)

    def _estimate(self, statistics: np.ndarray, workers: Workers) -> None:
        self.class_prior_ = summing_to_one(class_prior(self.class_count_, self.priors))
        self._moments: np.ndarray = statistics
        parameters = normal_parameters(statistics, self.ddof, self.var_smoothing, self._names)
        self.theta_, self.var_, self.epsilon_ = parameters

    def _derive(self) -> DiagonalScorer:
        shape = self._fitted_shape()
        self._expect("class_prior_", shape[0])
        self._expect("_moments", 3, *shape)
        self._expect("theta_", *shape)
        self._expect("var_", *shape)
        normals = DiagonalNormals(self.theta_, self.var_)
        return DiagonalScorer(normals, logarithm(self.class_prior_), self._names)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
