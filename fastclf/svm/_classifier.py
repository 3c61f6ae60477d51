"""Support vector classification, one class against one."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from fastclf._core.class_weights import CLASS_WEIGHT, WeighedLabels, weigh_labels
from fastclf._core.estimator import fits
from fastclf._core.parameters import BOOLEAN, SEED, UNSET, Rule, one_of
from fastclf._core.rows import Rows
from fastclf._core.state import ANY_KIND
from fastclf._core.targets import check_labels
from fastclf._core.workers import Workers
from fastclf._engines.dual.calibration import calibrate, deal_folds
from fastclf._engines.dual.pairs import MOST_CLASSES, Duels, Tournament, pair_mixture
from fastclf._engines.dual.problems import DEFAULT_CACHE_SIZE
from fastclf._engines.dual.solver import Solver
from fastclf._engines.pairwise.gram.base import Function
from fastclf._engines.pairwise.gram.expansion import Mixture
from fastclf.svm._base import Found, KernelMachine
from fastclf.svm._training import Training, checked_input, checked_weights
from fastclf.svm._voting import class_scores, probabilities, winners

_SMALLEST_ODDS = 1e-14  # log odds below this round to a probability of exactly one half


def _has_probabilities(model: SVC) -> bool:
    if not model._calibrates:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class SVC(ClassifierMixin, KernelMachine):
    """A support vector classifier with scikit-learn's parameters, solved by SMO on all cores.

    Parameters
    ----------
    C : float
        The cost of a margin violation. Infinity asks for a hard margin.
    kernel : "linear", "poly", "rbf", "sigmoid", "precomputed" or a callable
        A callable takes two sets of samples and returns their Gram matrix.
    degree, gamma, coef0
        The kernel's parameters. gamma="scale" is 1 / (features * variance of all cells) over
        the rows of weight above 0, and "auto" is 1 / features.
    shrinking : bool
        Whether to set aside, for a while, rows that are far from the margin.
    probability : bool
        Whether to fit Platt's sigmoids. `predict` then returns the most probable class.
    tol : float
        The largest violation of the optimality conditions that the model may have.
    cache_size : float
        The most megabytes of Gram values to hold. Only what a fit needs is used.
    class_weight : dict, "balanced" or None
        Multiplies C for each class. A class of weight 0 is left out.
    max_iter : int
        The most SMO steps for each pair of classes. With -1, a fit that makes no headway still
        ends, with a warning.
    decision_function_shape : "ovr" or "ovo"
        A score for each class, or the margin of each pair.
    break_ties : bool
        Whether margins, and not the classes' order, decide a tied vote.
    random_state : int, RandomState or None
        Deals the folds that `probability` uses.
    n_jobs : int or None
        The most threads to use. None means all cores.
    verbose : bool
        Whether to show a progress bar.

    Attributes
    ----------
    classes_, class_weight_ : arrays of (classes,)
    support_ : array of (support vectors,)
        Their rows in X, by class.
    support_vectors_, n_support_
    dual_coef_ : array of (classes - 1, support vectors)
    intercept_, n_iter_ : arrays of (pairs,)
    coef_ : array of (pairs, features)
        For the linear kernel only.
    probA_, probB_ : arrays of (pairs,)
        The sigmoids, or empty.
    fit_status_ : int
        1 if the fit did not converge, else 0.
    shape_fit_ : tuple
    """

    _rules: ClassVar[dict[str, Rule]] = {
        **KernelMachine._rules,
        "probability": BOOLEAN | UNSET,
        "class_weight": CLASS_WEIGHT,
        "decision_function_shape": one_of("ovr", "ovo"),
        "break_ties": BOOLEAN,
        "random_state": SEED,
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: Any = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = DEFAULT_CACHE_SIZE,
        class_weight: Any = None,
        verbose: int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.n_jobs = n_jobs

    @property
    def _calibrates(self) -> bool:
        return bool(self.probability) and self.probability != "deprecated"

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A row's weight multiplies its C. A row of weight 0 is the same as an absent one."""
        rows = checked_input(self, X, self.kernel)
        labels = self._labels(check_labels(y, rows), sample_weight, rows)
        training = Training(rows, X, self.kernel, labels.kept, self._workers())
        self._fit(training, labels, self._function(training, self.kernel, self.gamma), self.C)
        return self

    def _labels(self, y: np.ndarray, sample_weight: Any, rows: Rows) -> WeighedLabels:
        labels = weigh_labels(y, checked_weights(sample_weight, rows, y), self.class_weight, True)
        if len(labels.classes) > MOST_CLASSES:
            raise ValueError(
                f"y has {len(labels.classes):,} classes, but one-vs-one takes at most "
                f"{MOST_CLASSES:,}. Use LinearSVC, or SVR if y is a quantity."
            )
        self.classes_, self.class_weight_ = labels.classes, labels.class_weights
        return labels

    def _fit(self, training: Training, labels: WeighedLabels, function: Function, C: float) -> None:
        settings, counts = self._settings(), np.bincount(labels.codes)
        gram, centre = training.gram(function, settings.memory)
        order = np.argsort(labels.codes.astype(np.int16), kind="stable")
        tournament = Tournament(gram, training.members[order], counts, settings)
        weights, folds = np.zeros(len(gram)), np.zeros(len(gram), np.int8)
        weights[training.members] = labels.weights
        costs = np.where(weights > 0, C, 0) * weights
        if self._calibrates:
            folds[training.members[order]] = deal_folds(
                counts, check_random_state(self.random_state)
            )
        coef, pairs = np.zeros((len(counts) - 1, len(gram))), len(counts) * (len(counts) - 1) // 2
        intercepts, steps = np.empty(pairs), np.empty(pairs, np.int64)
        sigmoids = np.empty((2, pairs if self._calibrates else 0))

        def solve(solver: Solver, duels: Duels) -> None:
            problems = duels.problems(costs)
            solution = solver.solve(problems)
            coef[duels.rivals, duels.members] = solution.coef
            intercepts[duels.pairs], steps[duels.pairs] = solution.intercepts, solution.steps
            if self._calibrates:
                own = folds[duels.members], weights[duels.members] / weights.max()
                sigmoids[:, duels.pairs] = calibrate(solver, problems, solution, *own)

        with training.workers.progress(tournament.ticks(1 + self._calibrates), "fitting", "tick"):
            tournament.play(solve, training.workers)
        support = order[np.logical_or.reduce(coef != 0)[training.members[order]]]
        self._n_support = np.bincount(labels.codes[support], minlength=len(counts)).astype(np.int32)
        self.n_iter_ = np.minimum(steps, 2**31 - 1).astype(np.int32)
        self.probA_, self.probB_ = sigmoids
        found = Found(support, coef[:, training.members[support]], intercepts, centre)
        self._keep(training, function, found)
        self._report(tournament.worst_gap, int(steps.max()))

    @property
    def _sign(self) -> int:  # type: ignore[override]
        return -1 if len(self._n_support) == 2 else 1

    def _mixture(self) -> Mixture:
        self._require(len(self._n_support) > 1, "_n_support")
        self._expect("classes_", len(self._n_support), kinds=ANY_KIND)
        mixture = pair_mixture(self._dual_coef_, self._n_support)
        for name in ("probA_", "probB_"):
            self._expect(name, mixture.outputs if np.size(self.probA_) else 0)
        return mixture

    def _odds(self, margins: np.ndarray) -> np.ndarray:
        """Each pair's log odds for its higher class."""
        margins *= self.probA_
        margins += self.probB_
        margins[np.abs(margins) < _SMALLEST_ODDS] = 0
        return margins

    def _log_probabilities(self, margins: np.ndarray, workers: Workers) -> np.ndarray:
        odds, n_classes = self._odds(margins), len(self._n_support)
        if n_classes == 2:
            return -np.logaddexp(0, odds * (1, -1))
        # Rounded, so that classes tie here exactly when they tie as probabilities.
        return np.round(np.log(probabilities(odds, n_classes, workers)), 14)

    def _is_calibrated(self) -> bool:
        self._check_fitted()
        return self._calibrates and len(self.probA_) > 0

    def _scores(self, margins: np.ndarray, workers: Workers) -> np.ndarray:
        if not self._is_calibrated():
            return class_scores(margins, len(self._n_support), workers)
        if len(self._n_support) == 2:
            return self._odds(margins)[:, 0]
        return self._log_probabilities(margins, workers)

    def decision_function(self, X: Any) -> np.ndarray:
        """A score for each class, or for the second of two; with "ovo", each pair's margin.

        With `probability`, scores are log probabilities, or for two classes the log odds.
        """
        self._check_parameters("decision_function_shape")
        if self.decision_function_shape == "ovr":
            return self._answer(X, self._scores)
        margins = self._answer(X, lambda margins, _: margins)
        return -margins[:, 0] if margins.shape[1] == 1 else margins

    def predict(self, X: Any) -> np.ndarray:
        """The class with the most votes, or with `probability` the most probable."""
        by_scores, n_classes = self._is_calibrated(), len(self._n_support)
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        by_scores |= self.break_ties and n_classes > 2

        def choose(margins: np.ndarray, workers: Workers) -> np.ndarray:
            if not by_scores:
                return winners(margins, n_classes, workers)
            scores = self._scores(margins, workers)
            return scores.argmax(axis=1) if n_classes > 2 else (scores > 0).astype(np.intp)

        return self.classes_[self._answer(X, choose)]

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> np.ndarray:
        if not self._is_calibrated():
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        return self._answer(X, self._log_probabilities)

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        return np.exp(self.predict_log_proba(X))
