"""Linear classifiers that learn a row at a time."""

import math
import warnings
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from scipy.special import log_expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from fastclf._core.class_weights import CLASS_WEIGHT, listed_factors, weigh_labels
from fastclf._core.estimator import Estimator, fits
from fastclf._core.parameters import BOOLEAN, NONE, POSITIVE, SEED, Rule, integer, number, one_of
from fastclf._core.rows import Rows, query_rows, training_rows
from fastclf._core.selection import hold_out
from fastclf._core.targets import check_labels, check_weights, codes_among, declared_classes
from fastclf._engines.linear.stochastic import Lessons, Stopping, run_epochs
from fastclf._engines.scoring import logarithm, posteriors
from fastclf._linear_classifier import LinearClassifier
from fastclf.kernels import stochastic
from fastclf.kernels.stochastic import BIAS, BIAS_SUM, LOSSES, RATE, RATES, SCALE, Models, Recipe

_SPARSE_BIAS_GAIN = 0.01  # the intercept is in every row, so it would move far more than a weight
_SHARED_RULES = {
    **Estimator._rules,
    "penalty": one_of("l2", "l1", "elasticnet") | NONE,
    "alpha": number(0),
    "l1_ratio": number(0, 1, "[]") | NONE,
    "fit_intercept": BOOLEAN,
    "max_iter": integer(1),
    "tol": number(0) | NONE,
    "shuffle": BOOLEAN,
    "eta0": POSITIVE,
    "random_state": SEED,
    "early_stopping": BOOLEAN,
    "validation_fraction": number(0, 1, "()"),
    "n_iter_no_change": integer(1),
    "class_weight": CLASS_WEIGHT,
    "warm_start": BOOLEAN,
}


def _has_probabilities(model: SGDClassifier) -> bool:
    if model.loss not in ("log_loss", "squared_sigmoid", "modified_huber"):
        raise AttributeError(f"probability estimates are not available for loss={model.loss!r}")
    return True


class SGDClassifier(LinearClassifier):
    """A linear model for each class against the rest, by stochastic gradient descent.

    Parameters
    ----------
    loss : str
        "hinge", "log_loss", "perceptron", any other of scikit-learn's, or "squared_sigmoid": half
        the squared error of a sigmoid's output against 0 and 1, the textbook's logistic unit.
    penalty : "l2", "l1", "elasticnet" or None
    alpha, l1_ratio : float
        The penalty's weight against the mean loss, and L1's share of it in the elastic net.
    fit_intercept : bool
    max_iter : int
        The most epochs of `fit`. `partial_fit` runs one.
    tol, n_iter_no_change
        A class is done when so many epochs in a row gain less than `tol`. None never stops early.
    shuffle, random_state
        Whether each epoch takes the rows in a new order, and its seed.
    epsilon : float
        The width of the "huber" and "epsilon_insensitive" losses.
    learning_rate : "optimal", "constant", "invscaling", "adaptive", "pa1" or "pa2"
        1 / (alpha * (t + t0)); `eta0`; eta0 / t**power_t; `eta0`, divided by 5 at each stall; or
        passive-aggressive steps, which `eta0` limits.
    early_stopping, validation_fraction
        Whether to watch the accuracy on held-out rows instead of the objective, and their share.
    class_weight : dict, "balanced" or None
    warm_start : bool
        Whether `fit` starts from the last weights.
    average : bool or int
        Whether the model is the mean of the weights over time, or from which step on.
    n_jobs : int or None
        The most threads to use, each on its own classes. None means all cores.
    verbose : bool
        Whether to show a progress bar.

    Attributes
    ----------
    coef_ : array of (classes, features), or (1, features) for two classes
    intercept_ : array with one for each row of `coef_`
    classes_ : array of (classes,)
    n_iter_ : int
        The most epochs that a class took.
    t_ : float
        The steps so far, plus 1.
    """

    _rules: ClassVar[dict[str, Rule]] = {
        **_SHARED_RULES,
        "loss": one_of(*LOSSES),
        "epsilon": number(0),
        "learning_rate": one_of(*RATES),
        "power_t": number(ends="()"),
        "average": BOOLEAN | integer(1),
    }
    t_: float
    _latest: Any

    def __init__(
        self,
        loss: str = "hinge",
        *,
        penalty: str | None = "l2",
        alpha: float = 1e-4,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        n_jobs: int | None = None,
        random_state: Any = None,
        learning_rate: str = "optimal",
        eta0: float = 0.01,
        power_t: float = 0.5,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: Any = None,
        warm_start: bool = False,
        average: int = False,
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.epsilon = epsilon
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.learning_rate = learning_rate
        self.eta0 = eta0
        self.power_t = power_t
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.average = average

    def _recipe(self, is_sparse: bool) -> Recipe:
        alpha, loss, shift = float(self.alpha), LOSSES.index(self.loss), 0.0
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be set when penalty is 'elasticnet'")
        if self.learning_rate in ("pa1", "pa2") and self.loss != "hinge":
            raise ValueError(f"Learning rate {self.learning_rate!r} only works with loss 'hinge'.")
        if self.learning_rate == "optimal":
            if not alpha:
                raise ValueError("alpha must be > 0 since learning_rate is 'optimal'.")
            shift = alpha**-0.75  # Bottou's first step, which suits weights of size alpha**-0.25
        ratio = {"l1": 1.0, "elasticnet": float(self.l1_ratio or 0)}.get(self.penalty or "", 0.0)
        strength = alpha if self.penalty else 0.0
        return Recipe(
            loss,
            RATES.index(self.learning_rate),
            float(self.epsilon),
            strength * (1 - ratio),
            strength * ratio,
            alpha,
            shift,
            float(self.power_t),
            bool(self.fit_intercept) * (_SPARSE_BIAS_GAIN if is_sparse else 1.0),
            float(self.average or math.inf),
        )

    def _begin(self, coef: Any, intercept: Any) -> None:
        """Start at these weights, or at 0."""
        outputs = len(self.classes_) if len(self.classes_) > 2 else 1
        self.coef_, self.intercept_ = np.zeros((outputs, self.n_features_in_)), np.zeros(outputs)
        for name, given, own in (
            ("coef", coef, self.coef_),
            ("intercept", intercept, self.intercept_),
        ):
            if given is not None:
                given = np.asarray(given.toarray() if sp.issparse(given) else given, float)
                if given.shape != own.shape and (outputs > 1 or given.size != own.size):
                    raise ValueError(
                        f"Provided {name}_init does not match dataset. It, or the {name}_ of a "
                        f"warm start, has shape {given.shape}, and X and y need {own.shape}."
                    )
                if not np.isfinite(given).all():
                    raise ValueError(f"{name}_init contains NaN or infinity.")
                own[...] = given.reshape(own.shape)
        self.t_, self._latest, self._averaged = 1.0, None, 0.0

    def _models(self, recipe: Recipe, class_weights: np.ndarray) -> Models:
        """A copy of the state. While averaging, `_latest` has the weights and intercepts."""
        coef = self.coef_.toarray() if sp.issparse(self.coef_) else np.asarray(self.coef_, float)
        (outputs, width), is_binary = coef.shape, len(self.classes_) == 2
        facts, costs = np.zeros((outputs, stochastic.OBJECTIVE + 1)), np.ones((outputs, 2))
        facts[:, SCALE], facts[:, RATE], facts[:, BIAS] = 1, self.eta0, self.intercept_
        sums = np.ascontiguousarray(coef[:, : width * bool(self.average)] * self._averaged)
        facts[:, BIAS_SUM] = self.intercept_ * self._averaged
        if self._latest is not None:
            coef, facts[:, BIAS] = self._latest[:, :-1], self._latest[:, -1]
        costs[:, 0], costs[:, 1] = class_weights[is_binary:], class_weights[0] if is_binary else 1
        paid = np.zeros((outputs, width * bool(recipe.lasso)))
        models = Models(np.array(coef, np.float64, order="C"), sums, paid, facts, costs)
        for c in range(outputs):
            stochastic.settle(models, c)
        return models

    def _learn(self, lessons: Lessons, class_weights: np.ndarray, until: Stopping) -> None:
        self._derive()  # users may have changed the weights
        recipe = self._recipe(sp.issparse(lessons.rows))
        models = self._models(recipe, class_weights)
        epochs, count = run_epochs(lessons, recipe, models, float(self.t_), until, self._workers())
        self.coef_, self.intercept_ = models.w, models.facts[:, BIAS].copy()
        self.n_iter_, self._latest = int(epochs.max()), None
        added = np.maximum(self.t_ + epochs * count - max(self.t_, recipe.average_from), 0)
        averaged = (self._averaged + added) * bool(self.average)
        self.t_, self._averaged = self.t_ + self.n_iter_ * count, float(averaged.max())
        if averaged.any():
            self._latest, at = np.column_stack([self.coef_, self.intercept_]), averaged > 0
            self.coef_[at] = models.sums[at] / averaged[at, None]
            self.intercept_[at] = models.facts[at, BIAS_SUM] / averaged[at]

    def _lessons(self, rows: Any, codes: np.ndarray, weights: Any, random: Any) -> Lessons:
        # scikit-learn shuffles by its second draw, so two classes get the same model here.
        seed = int([random.randint(low, 2**31 - 1) for low in (1, 0)][1]) if self.shuffle else None
        weights = np.ones(len(codes)) if weights is None else weights
        return Lessons(rows, codes.astype(np.int32), weights, seed)

    @fits
    def fit(
        self,
        X: Any,
        y: Any,
        coef_init: Any = None,
        intercept_init: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """A row's weight multiplies its steps. A row of weight 0 is the same as an absent one."""
        given, random = training_rows(self, X), check_random_state(self.random_state)
        y, weights = check_labels(y, given), check_weights(sample_weight, given)
        labels, held_out = weigh_labels(y, weights, self.class_weight, balance_rows=True), None
        if self.warm_start and hasattr(self, "coef_"):
            coef_init = self.coef_ if coef_init is None else coef_init
            intercept_init = self.intercept_ if intercept_init is None else intercept_init
        self.classes_ = labels.classes
        self._begin(coef_init, intercept_init)
        rows = labels.rows_of(given, self._workers())
        own = None if weights is None else weights[labels.kept]
        if self.early_stopping:  # by the labels themselves, which an error may name
            held_out = hold_out(y[labels.kept], self.validation_fraction, random)[1]
        tol = -math.inf if self.tol is None else float(self.tol)
        until = Stopping(int(self.max_iter), tol, self.n_iter_no_change, held_out)
        self._learn(self._lessons(rows, labels.codes, own, random), labels.class_weights, until)
        self._match_precision(given)
        if self.tol is not None and self.n_iter_ == self.max_iter:
            warnings.warn(
                "Maximum number of iteration reached before convergence. Consider increasing "
                "max_iter to improve the fit.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self

    @fits
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One epoch on more rows. The first call must list all the `classes` that will come."""
        if self.early_stopping:
            raise ValueError("early_stopping should be False with partial_fit")
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight 'balanced' is not supported for partial_fit. Pass a dict, such as "
                "from sklearn.utils.compute_class_weight on a sample of y."
            )
        more = self.__sklearn_is_fitted__()
        self.classes_ = declared_classes(classes, self.classes_ if more else None)
        given: Rows = (query_rows if more else training_rows)(self, X)
        if len(self.classes_) < 2:
            raise ValueError("The number of classes has to be greater than one; got 1 class.")
        if not more:
            self._begin(None, None)
        elif not hasattr(self, "_latest"):  # the weights were set by hand
            self._begin(self.coef_, self.intercept_)
        codes = codes_among(check_labels(y, given), self.classes_)
        rows, weights = given.read_unsorted(), check_weights(sample_weight, given)
        if weights is not None and not weights.all():
            rows, codes, weights = (values[weights > 0] for values in (rows, codes, weights))
        factors = np.ones(len(self.classes_))
        if self.class_weight is not None:
            factors = listed_factors(self.class_weight, self.classes_)
        lessons = self._lessons(rows, codes, weights, check_random_state(self.random_state))
        self._learn(lessons, factors, Stopping(1, -math.inf, 1, None))
        return self

    def _derive(self) -> None:
        super()._derive()
        outputs = len(self.classes_) if len(self.classes_) > 2 else 1
        self._require(np.shape(self.coef_) == (outputs, self.n_features_in_), "coef_")
        self._expect("_latest", outputs, self.n_features_in_ + 1, optional=True)

    def _shares(self, scores: np.ndarray, as_log: bool) -> np.ndarray:
        if self.loss != "modified_huber":
            return posteriors(scores if scores.shape[1] == 1 else log_expit(scores), as_log)
        scores = np.column_stack([-scores, scores]) if scores.shape[1] == 1 else scores
        return posteriors(logarithm(np.clip(scores, -1, 1) + 1), as_log)

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's probability against the rest, scaled to a sum of 1."""
        return self._answer(X, lambda scores: self._shares(scores, False))

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> np.ndarray:
        return self._answer(X, lambda scores: self._shares(scores, True))


class Perceptron(SGDClassifier):
    """Rosenblatt's rule: `SGDClassifier` with the perceptron loss and a constant rate `eta0`."""

    _rules: ClassVar[dict[str, Rule]] = _SHARED_RULES
    loss, learning_rate, epsilon, power_t, average = "perceptron", "constant", 0.0, 0.0, False

    def __init__(
        self,
        *,
        penalty: str | None = None,
        alpha: float = 1e-4,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        eta0: float = 1.0,
        n_jobs: int | None = None,
        random_state: Any = 0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: Any = None,
        warm_start: bool = False,
    ) -> None:
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.eta0 = eta0
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight
        self.warm_start = warm_start
