"""Classifying by least squares."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastclf._core.class_weights import CLASS_WEIGHT, weigh_labels, weigh_tags
from fastclf._core.estimator import Estimator, fits
from fastclf._core.parameters import BOOLEAN, NONE, SEED, Rule, integer, list_of, number, one_of
from fastclf._core.rows import training_rows
from fastclf._core.targets import check_labels, check_weights, indicators
from fastclf._core.workers import Workers
from fastclf._engines.smooth.least_squares import fit_least_squares
from fastclf._engines.smooth.linear import LinearFit, Penalty, fit_linear
from fastclf._linear_classifier import LinearClassifier
from fastclf.kernels.losses import SQUARED, Loss

_SOLVERS = "auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"
_MOST_ITERATIONS = 15_000


class RidgeClassifier(LinearClassifier):
    """Least squares on targets of +1 for a class and -1 for the rest, with an L2 penalty.

    Parameters
    ----------
    alpha : float, or one for each row of `coef_`
        The weight of the squared weights, against the summed squared errors.
    fit_intercept : bool
    copy_X, solver, random_state
        Have no effect: X is never changed, and the solver follows from the data.
    max_iter : int or None
    tol : float
        Where the solution is iterated, as in `LogisticRegression`.
    class_weight : dict, "balanced" or None
        Multiplies the sample weights. A class of weight 0 is left out.
    positive : bool
        Whether no weight may be negative. The intercept may.
    n_jobs : int or None
        The most threads of its own to use. None means all cores. BLAS keeps its own setting.
    verbose : bool
        Whether to show a progress bar.

    Attributes
    ----------
    coef_ : array of (classes, features), or (features,) for two classes
    intercept_ : array, or 0.0 without `fit_intercept`
    classes_ : array of (classes,)
        Where y was a 0/1 matrix of several labels, its column numbers.
    n_iter_ : array of (1,)
    """

    _rules: ClassVar[dict[str, Rule]] = {
        **Estimator._rules,
        "alpha": number(0) | list_of(number(0)),
        "fit_intercept": BOOLEAN,
        "copy_X": BOOLEAN,
        "max_iter": NONE | integer(1),
        "tol": number(0),
        "class_weight": CLASS_WEIGHT,
        "solver": one_of(*_SOLVERS),
        "positive": BOOLEAN,
        "random_state": SEED,
    }

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        class_weight: Any = None,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.class_weight = class_weight
        self.solver = solver
        self.positive = positive
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _solve(self, rows: Any, loss: Loss, ridge: float, workers: Workers) -> LinearFit:
        has_intercept = bool(self.fit_intercept)
        goal = float(self.tol), int(self.max_iter or _MOST_ITERATIONS)
        if self.positive:
            penalty = Penalty(ridge, 0, is_positive=True)
            return fit_linear(rows, loss, penalty, has_intercept, goal, None, workers)
        return fit_least_squares(rows, loss, ridge, has_intercept, goal, workers)

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """y holds a label for each row, or a row of 0 and 1 for several labels."""
        given, workers = training_rows(self, X), self._workers()
        y, weights = check_labels(y, given, multi_output=True), check_weights(sample_weight, given)
        self._is_multilabel = y.ndim == 2
        if self._is_multilabel:
            labels = weigh_tags(y, weights, self.class_weight)
            targets = labels.codes
        else:
            labels = weigh_labels(y, weights, self.class_weight, balance_rows=True)
            targets = indicators(labels.codes, len(labels.classes))
        alphas, outputs = np.ravel(self.alpha), targets.shape[1]
        if len(alphas) not in (1, outputs):
            raise ValueError(f"alpha has {len(alphas)} values, but y has {outputs} targets.")
        rows, (shares, total), found = labels.rows_of(given, workers), labels.shares(), []
        for alpha, own in zip(alphas, np.hsplit(targets, len(alphas)), strict=True):
            loss = Loss(SQUARED, own.shape[1], np.ascontiguousarray(own), shares)
            found.append(self._solve(rows, loss, min(float(alpha) / total, 1e300), workers))
        coef, self.classes_ = np.vstack([fit.coef for fit in found]), labels.classes
        self.coef_ = coef[0] if outputs == 1 else coef
        self.intercept_ = np.hstack([fit.intercept for fit in found]) if self.fit_intercept else 0.0
        self._match_precision(given)
        self.n_iter_ = np.array([max(1, *(fit.iterations for fit in found))], np.int32)
        if not all(fit.converged for fit in found):
            warnings.warn(
                f"RidgeClassifier failed to converge after {self.n_iter_[0]} iterations. "
                "Raise max_iter or alpha.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The class with the highest score; for several labels, 1 where the score is positive."""
        self._check_fitted()
        if self._is_multilabel:
            return self._answer(X, lambda scores: (scores > 0).astype(np.intp))
        return super().predict(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
