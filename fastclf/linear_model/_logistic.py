"""Logistic regression: a sigmoid for two classes, softmax for more."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.exceptions import ConvergenceWarning

from fastclf._core.callbacks import FitReport, hook_metadata
from fastclf._core.class_weights import CLASS_WEIGHT, weigh_labels
from fastclf._core.estimator import Estimator, fits
from fastclf._core.parameters import (
    BOOLEAN,
    NONE,
    POSITIVE,
    SEED,
    UNSET,
    Rule,
    integer,
    number,
    one_of,
)
from fastclf._core.rows import training_rows
from fastclf._core.targets import check_labels, check_weights
from fastclf._engines.scoring import posteriors
from fastclf._engines.smooth.linear import Penalty, fit_linear
from fastclf._linear_classifier import LinearClassifier
from fastclf.kernels.losses import SIGMOID, SOFTMAX, Loss

_L1_RATIOS = {"l1": 1.0, "l2": 0.0}
_NEWTON = "newton-cd", "newton-cd-gram", "newton-cg", "newton-cholesky"


class LogisticRegression(CallbackSupportMixin, LinearClassifier):
    """Minimises the summed cross-entropy, plus alpha times a penalty on the weights.

    Parameters
    ----------
    penalty : "l1", "l2", "elasticnet" or None
        scikit-learn's older way to choose the penalty. By default `l1_ratio` and `alpha` do.
    alpha : float
        The weight of the penalty. 0 means none.
    C : float
        1 / alpha, the older way to give it. Set one of the two.
    l1_ratio : float
        The penalty is l1_ratio * |w| + (1 - l1_ratio) * w**2 / 2, summed over the weights.
    dual, solver, random_state
        Hints: the method follows from the data, and needs no seed.
    tol : float
        The fit ends when a Newton step promises less than 10 * tol**2 of the objective.
    fit_intercept : bool
    intercept_scaling : float
        Changes nothing, because the intercept is never penalised.
    class_weight : dict, "balanced" or None
        Multiplies the sample weights. A class of weight 0 is left out.
    max_iter : int
    verbose : bool
        Whether to show a progress bar.
    warm_start : bool
        Whether to start from the last fit's weights.
    n_jobs : int or None
        The most threads to use. None means all cores.

    Attributes
    ----------
    coef_ : array of (classes, features), or (1, features) for two classes
    intercept_ : array with one for each row of `coef_`
    classes_ : array of (classes,)
    n_iter_ : array of (1,)
    """

    _rules: ClassVar[dict[str, Rule]] = {
        **Estimator._rules,
        "penalty": one_of("l1", "l2", "elasticnet") | NONE | UNSET,
        "alpha": number(0),
        "C": number(0, ends="(]") | UNSET,
        "l1_ratio": number(0, 1, "[]") | NONE,
        "dual": BOOLEAN | UNSET,
        "tol": number(0),
        "fit_intercept": BOOLEAN,
        "intercept_scaling": POSITIVE | UNSET,
        "class_weight": CLASS_WEIGHT,
        "random_state": SEED,
        "solver": one_of("auto", "lbfgs", "liblinear", *_NEWTON, "sag", "saga"),
        "max_iter": integer(0),
        "warm_start": BOOLEAN,
    }

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        alpha: float = 1.0,
        C: float | str = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "auto",
        max_iter: int = 2000,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.alpha = alpha
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def _strength(self) -> float:
        if self.C in ("deprecated", 1):
            return float(self.alpha)
        if self.alpha != 1:
            raise ValueError(
                "You must set either 'alpha' or the deprecated 'C', but not both. "
                f"Got alpha={self.alpha} and C={self.C}, which stands for 1 / alpha."
            )
        return 1 / float(self.C)

    def _penalty(self, total_weight: float) -> Penalty:
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be specified when penalty is elasticnet.")
        ratio = _L1_RATIOS.get(self.penalty or "", float(self.l1_ratio or 0))
        if self.penalty in _L1_RATIOS and self.l1_ratio not in (None, ratio):
            message = "l1_ratio parameter is only used when penalty is 'elasticnet'."
            if self.l1_ratio not in (0, 1):
                warnings.warn(f"{message} Got (penalty={self.penalty})", stacklevel=5)
            else:
                both = f"penalty={self.penalty} with l1_ratio={self.l1_ratio}"
                warnings.warn(f"Inconsistent values: {both}. The penalty holds.", stacklevel=5)
        strength = self._strength()
        if self.penalty is None and strength != 1:
            warnings.warn(
                "Setting penalty=None will ignore the C and l1_ratio parameters", stacklevel=5
            )
        strength = 0.0 if self.penalty is None else min(strength / total_weight, 1e300)
        return Penalty(strength * (1 - ratio), strength * ratio)

    def _start(self, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray] | None:
        if not self.warm_start or not hasattr(self, "coef_"):
            return None
        coef = self.coef_.toarray() if sp.issparse(self.coef_) else self._weights
        if coef.shape != shape:
            raise ValueError(
                f"warm_start needs the classes and features of the last fit: its coef_ has shape "
                f"{coef.shape}, and this one's would have {shape}."
            )
        return coef, np.asarray(getattr(self, "intercept_", 0.0), float)

    @fits
    @with_callbacks
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """A row's weight multiplies its loss. A row of weight 0 is the same as an absent one.

        With scikit-learn's metadata routing, `params` go to the callbacks that request them.
        """
        metadata = hook_metadata(self, sample_weight, params)
        given, workers = training_rows(self, X), self._workers()
        labels = weigh_labels(
            check_labels(y, given), check_weights(sample_weight, given), self.class_weight
        )
        rows = labels.rows_of(given, workers)
        weights, total = labels.shares()
        outputs = 1 if len(labels.classes) == 2 else len(labels.classes)
        targets = labels.codes.astype(np.int32)[:, None]
        loss = Loss(SIGMOID if outputs == 1 else SOFTMAX, outputs, targets, weights)
        start, goal = self._start((outputs, rows.shape[1])), (float(self.tol), int(self.max_iter))
        penalty, self.classes_ = self._penalty(total), labels.classes
        report = None
        if hasattr(self, "_skl_callbacks"):  # they get copies of the model, which must be whole
            self.coef_, self.intercept_ = np.zeros((outputs, rows.shape[1])), np.zeros(outputs)
            report = FitReport(self, X, y, metadata, goal[1])
        watcher: Any = report and (lambda w, b: report.reach({"coef_": w, "intercept_": b}))
        found = fit_linear(
            rows, loss, penalty, bool(self.fit_intercept), goal, start, workers, watcher
        )
        self.coef_, self.intercept_ = found.coef, found.intercept
        if self.solver != "liblinear":  # whose weights are float64 in scikit-learn too
            self._match_precision(given)
        self.n_iter_ = np.array([found.iterations], np.int32)
        if not found.converged:
            cure = "Raise max_iter" if found.iterations >= self.max_iter else "Raise tol"
            warnings.warn(
                f"lbfgs failed to converge after {found.iterations} iterations "
                f"(max_iter={self.max_iter}). {cure}, or raise alpha (lower C) if the classes can "
                "nearly be separated.",
                ConvergenceWarning,
                stacklevel=4,
            )
        if report:
            if not found.iterations:  # callbacks may count on one step, as in scikit-learn
                watcher(self.coef_, self.intercept_)
            report.finish()
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._answer(X, posteriors)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Finite also where a probability rounds to 0."""
        return self._answer(X, lambda scores: posteriors(scores, as_log=True))
