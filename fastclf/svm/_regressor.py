"""Support vector regression."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin

from fastclf._core.estimator import fits
from fastclf._core.parameters import Rule, number
from fastclf._core.targets import check_numeric_y
from fastclf._engines.dual.problems import DEFAULT_CACHE_SIZE, single
from fastclf._engines.dual.solver import TICKS, Part, Solver
from fastclf._engines.pairwise.gram.expansion import Mixture
from fastclf.svm._base import Found, KernelMachine
from fastclf.svm._training import Training, checked_input, checked_weights


class SVR(RegressorMixin, KernelMachine):
    """Support vector regression, with errors up to `epsilon` free of cost.

    Parameters
    ----------
    epsilon : float
        Half the width of the tube around the targets.
    kernel, degree, gamma, coef0, tol, C, shrinking, cache_size, verbose, max_iter, n_jobs
        As in `SVC`.

    Attributes
    ----------
    support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_, fit_status_, shape_fit_
        As in `SVC`, for one problem.
    n_iter_ : int
    """

    _rules: ClassVar[dict[str, Rule]] = {**KernelMachine._rules, "epsilon": number(0)}

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: Any = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = DEFAULT_CACHE_SIZE,
        verbose: int = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.C = C
        self.epsilon = epsilon
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A row's weight multiplies its C."""
        rows, workers = checked_input(self, X, self.kernel), self._workers()
        y, weights = check_numeric_y(y, rows), checked_weights(sample_weight, rows)
        weights = np.ones(len(y)) if weights is None else weights
        training = Training(rows, X, self.kernel, np.flatnonzero(weights), workers)
        self._fit(training, y[training.kept], self.C * weights[training.kept])
        return self

    def _fit(self, training: Training, y: np.ndarray, costs: np.ndarray) -> None:
        function, settings = self._function(training, self.kernel, self.gamma), self._settings()
        gram, centre = training.gram(function, settings.memory)
        solver = Solver(gram, settings, training.workers, [Part(training.members)])
        level = y[len(y) // 2]  # the intercept absorbs it, and the residuals keep their digits
        with training.workers.progress(TICKS, "fitting", "tick"):
            solution = solver.solve(single(y - level, -costs, costs, self.epsilon))
        support = np.flatnonzero(solution.coef)
        self._n_support, self.n_iter_ = np.array([len(support)], np.int32), int(solution.steps[0])
        found = Found(support, solution.coef[None, support], solution.intercepts + level, centre)
        self._keep(training, function, found)
        self._report(solver.worst_gap, self.n_iter_)

    def _mixture(self) -> Mixture:
        self._expect("_n_support", 1, kinds="i")
        starts = np.append(0, self._n_support)
        return Mixture(self._dual_coef_, starts, np.zeros((1, 1), np.int32), 1)

    def predict(self, X: Any) -> np.ndarray:
        return self._answer(X, lambda outputs, _: outputs[:, 0])
