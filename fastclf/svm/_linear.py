"""The linear support vector classifier, for many rows or many features."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastclf._core.class_weights import CLASS_WEIGHT, WeighedLabels, weigh_labels
from fastclf._core.estimator import Estimator, fits
from fastclf._core.parameters import BOOLEAN, POSITIVE, SEED, Rule, integer, one_of
from fastclf._core.rows import training_rows
from fastclf._core.targets import check_labels, check_weights
from fastclf._core.workers import Workers
from fastclf._engines.linear.hinge import Fit, JointSolver, LassoSolver, Options, RidgeSolver
from fastclf._linear_classifier import LinearClassifier

_SECONDS_PER_CELL = 5e-9  # for a typical solve


class LinearSVC(LinearClassifier):
    """A linear support vector classifier that solves its classes in parallel.

    It minimises scikit-learn's objective: the penalty, plus C times the summed loss. The
    intercept is the weight of a constant feature, and so is penalised too.

    Parameters
    ----------
    penalty : "l2" or "l1"
    loss : "squared_hinge" or "hinge"
        The hinge goes with "l2" only.
    dual : "auto" or bool
        Has no effect: the solver follows from the data.
    tol : float
        When to stop; smaller is more exact.
    C : float
        The weight of the loss.
    multi_class : "ovr" or "crammer_singer"
        One problem for each class, or one for all, which always has the hinge and "l2".
    fit_intercept : bool
    intercept_scaling : float
        The constant feature's value. A larger one penalises the intercept less.
    class_weight : dict, "balanced" or None
        Multiplies C for a class's rows in its own problem. A class of weight 0 is left out.
    verbose : bool
        Whether to show a progress bar.
    random_state : int, RandomState or None
        Shuffles the order of coordinate descent. None is a fixed order.
    max_iter : int
        The most passes and Newton steps for each class.
    n_jobs : int or None
        The most threads to use. None means all cores.

    Attributes
    ----------
    coef_ : array of (classes, features), or (1, features) for two classes
    intercept_ : array, or 0.0 without `fit_intercept`
    classes_ : array of (classes,)
    n_iter_ : int
        The most that any class took.
    """

    _rules: ClassVar[dict[str, Rule]] = {
        **Estimator._rules,
        "penalty": one_of("l1", "l2"),
        "loss": one_of("hinge", "squared_hinge"),
        "dual": one_of("auto") | BOOLEAN,
        "tol": POSITIVE,
        "C": POSITIVE,
        "multi_class": one_of("ovr", "crammer_singer"),
        "fit_intercept": BOOLEAN,
        "intercept_scaling": POSITIVE,
        "class_weight": CLASS_WEIGHT,
        "random_state": SEED,
        "max_iter": integer(0),
    }

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: Any = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.dual = dual
        self.tol = tol
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A row's weight multiplies its C. A row of weight 0 is the same as an absent one."""
        if self.penalty == "l1" and (self.loss == "hinge" or self.multi_class != "ovr"):
            raise ValueError(
                f"Unsupported set of arguments: penalty='l1' with loss={self.loss!r} and "
                f"multi_class={self.multi_class!r}, whatever dual={self.dual} says. The L1 "
                "penalty needs loss='squared_hinge' and multi_class='ovr'."
            )
        given, workers = training_rows(self, X), self._workers()
        y, weights = check_labels(y, given), check_weights(sample_weight, given)
        labels = weigh_labels(y, weights, self.class_weight)
        rows = labels.rows_of(given, workers)
        solve = self._against_the_rest if self.multi_class == "ovr" else self._jointly
        self._keep(solve(rows, labels, workers))
        self.classes_ = labels.classes
        return self

    def _options(self) -> Options:
        seed = self.random_state
        seed = seed.randint(2**31 - 1) if isinstance(seed, np.random.RandomState) else seed or 0
        bias = float(self.intercept_scaling) if self.fit_intercept else 0.0
        return Options(bias, float(self.tol), int(min(self.max_iter, 2**40)), int(seed))

    def _seconds(self, rows: Any, problems: int) -> float:
        """A typical fit's time, or more where a hard one would leave Ctrl-C unheard."""
        cells = rows.size + 8 * rows.shape[0]
        return cells * problems * _SECONDS_PER_CELL * max(1, min(self.max_iter, 10**9) / 1000)

    def _against_the_rest(self, rows: Any, labels: WeighedLabels, workers: Workers) -> list[Fit]:
        solver: LassoSolver | RidgeSolver
        if self.penalty == "l1":
            solver = LassoSolver(rows, self._options(), workers)
        else:
            solver = RidgeSolver(rows, self.loss == "squared_hinge", self._options(), workers)
        n_classes, own = len(labels.classes), self.C * labels.weights
        others = own / labels.class_weights[labels.codes] if n_classes > 2 else own

        def solve(code: int) -> Fit:
            is_own = labels.codes == code
            found = solver.solve(2.0 * is_own - 1, np.where(is_own, own, others))
            workers.advance()
            return found

        codes = range(n_classes == 2, n_classes)
        with workers.progress(len(codes), "fitting", "class"):
            return workers.map(solve, codes, self._seconds(rows, len(codes)))

    def _jointly(self, rows: Any, labels: WeighedLabels, workers: Workers) -> list[Fit]:
        solver, n_classes = JointSolver(rows, self._options(), workers), len(labels.classes)
        with workers.progress(1, "fitting", "problem"):
            (found,) = workers.map(
                lambda costs: solver.solve(labels.codes, costs, n_classes),
                [self.C * labels.weights],
                100 * self._seconds(rows, n_classes),
            )
            workers.advance()
        weights = np.diff(found.weights, axis=0) if n_classes == 2 else found.weights
        return [found._replace(weights=row) for row in weights]

    def _keep(self, found: list[Fit]) -> None:
        self.coef_ = np.array([fit.weights[:-1] for fit in found])
        constants = np.array([fit.weights[-1] for fit in found])
        if not (np.isfinite(self.coef_).all() and np.isfinite(constants).all()):
            raise ValueError("The weights overflow. Scale X, as StandardScaler does, or lower C.")
        self.intercept_ = self.intercept_scaling * constants if self.fit_intercept else 0.0
        self.n_iter_ = max(fit.iterations for fit in found)
        if not all(fit.converged for fit in found):
            warnings.warn(
                f"LinearSVC failed to converge in max_iter={self.max_iter} iterations. The likely "
                "cause is a lack of scaling (try StandardScaler) or a very large C.",
                ConvergenceWarning,
                stacklevel=4,
            )
