"""The transductive support vector machine."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state

from fastclf._core.estimator import fits
from fastclf._core.parameters import NONE, Rule, integer, number
from fastclf._core.rows import query_rows
from fastclf._core.targets import indicators
from fastclf._engines.dual.solver import Solver
from fastclf._engines.dual.switching import transduce
from fastclf._engines.pairwise.gram.base import Function
from fastclf._engines.pairwise.gram.choice import densest_form, training_gram
from fastclf.semi_supervised._machines import SemiSupervisedMachine
from fastclf.svm import SVC


class TransductiveSVC(SemiSupervisedMachine):
    """An SVM whose margin also keeps clear of unlabelled rows (Joachims, 1999).

    It guesses their labels in the proportions of the labelled rows, and swaps pairs of guesses
    while that lowers the objective, as their cost rises step by step. With more than two classes,
    each does so against the rest, and a row takes the class of highest output. The model is an
    `SVC` on the given labels and the guesses.

    Parameters
    ----------
    C, C_unlabelled : float
        The cost of a labelled row's hinge loss, and of a guessed one's. 0 leaves those out.
    n_switches : int or None
        The most pairs to swap before solving again. The paper has 1; None is all that gain.
    kernel : "rbf", "linear" or "poly"
    degree, gamma, coef0, tol
        As in `SVC`.
    max_unlabelled : int
        Of more unlabelled rows, a random sample of this size takes part.
    unlabelled : label
        What y holds for a row without a label. None stands for None and NaN.
    random_state : int, RandomState or None
        Seeds that sample.
    n_jobs : int or None
        The most threads to use. None means all cores.
    verbose : bool
        Whether to show progress bars.

    Attributes
    ----------
    classes_ : array of (classes,)
    transduction_ : array of (rows,)
        The given labels, the guesses, and the predictions for rows outside the sample.
    estimator_ : SVC
        Its classes are positions in `classes_`.
    """

    _rules: ClassVar[dict[str, Rule]] = {
        **SemiSupervisedMachine._rules,
        "C_unlabelled": number(0),
        "n_switches": integer(1) | NONE,
        "max_unlabelled": integer(1),
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        C_unlabelled: float = 1.0,
        n_switches: int | None = None,
        kernel: str = "rbf",
        degree: int = 3,
        gamma: Any = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        max_unlabelled: int = 10_000,
        unlabelled: Any = -1,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.C = C
        self.C_unlabelled = C_unlabelled
        self.n_switches = n_switches
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.max_unlabelled = max_unlabelled
        self.unlabelled = unlabelled
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _guesses(self, rows: Any, codes: np.ndarray, function: Function, inner: SVC) -> np.ndarray:
        """For the rows after the labelled ones."""
        workers, known = self._workers(), 2.0 * indicators(codes, len(self.classes_)).T - 1
        solver = Solver(
            training_gram(densest_form(rows), function, workers)[0], inner._settings(), workers
        )
        with workers.progress(None, "switching", "tick"):
            costs = float(self.C), float(self.C_unlabelled)
            signs, outputs = transduce(solver, known, costs, self.n_switches or rows.shape[0])
        return np.asarray(outputs.argmax(axis=0) if len(known) > 1 else signs[0] > 0, np.intp)

    @fits
    def fit(self, X: Any, y: Any) -> Self:
        """y holds `unlabelled` for each row that has no label."""
        partial = self._partial(X, y)
        function, codes = self._function(partial, self.gamma), partial.codes.copy()
        sample = partial.unlabelled[: len(codes) * bool(self.C_unlabelled)]
        if len(sample) > self.max_unlabelled:
            sample = np.sort(
                check_random_state(self.random_state).choice(sample, self.max_unlabelled, False)
            )
        members, inner = np.append(partial.labelled, sample), self._svc(function, self.C)
        rows = partial.rows[members]
        if len(sample):
            codes[sample] = self._guesses(rows, codes[partial.labelled], function, inner)
        weights = np.where(partial.codes[members] < 0, self.C_unlabelled / self.C, 1)
        self.estimator_ = inner.set_params(verbose=self.verbose).fit(rows, codes[members], weights)
        if len(rest := np.flatnonzero(codes < 0)):
            codes[rest] = inner.predict(partial.rows[rest])
        self._transduce(partial, codes[partial.unlabelled])
        return self

    def _check_loaded(self) -> None:
        super()._check_loaded()
        self._check_inner(self.estimator_, "estimator_")

    def decision_function(self, X: Any) -> np.ndarray:
        """As `SVC`'s: a score for each class, or for the second of two."""
        rows = query_rows(self, X).unnamed()
        return self.estimator_.decision_function(rows)

    def predict(self, X: Any) -> np.ndarray:
        rows = query_rows(self, X).unnamed()
        return self.classes_[self.estimator_.predict(rows)]
