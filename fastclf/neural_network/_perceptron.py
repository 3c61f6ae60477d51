"""The multilayer perceptron."""

import math
import warnings
from collections.abc import Callable
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit, log_expit
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from fastclf._core.estimator import Estimator, fits
from fastclf._core.parameters import BOOLEAN, POSITIVE, SEED, Rule, integer, list_of, number, one_of
from fastclf._core.rows import Rows, query_rows, storage_dtype, training_rows
from fastclf._core.state import ANY_KIND, CheckedState
from fastclf._core.targets import (
    check_labels,
    check_tags,
    check_weights,
    codes_among,
    declared_classes,
    encode_labels,
)
from fastclf._core.workers import Workers
from fastclf._engines.scoring import posteriors
from fastclf._engines.smooth.network import Layers, Trainer, fit_whole, outputs_of
from fastclf.kernels.losses import SIGMOID, SOFTMAX, Loss
from fastclf.kernels.network import ACTIVATIONS
from fastclf.neural_network._training import Course, refuse_divergence

_MOST_WEIGHTS = 10**9
_LEAST_TILED = 500  # rows; fewer do not pay for packing the weights
_ACTIVATE: dict[str, Callable[[np.ndarray], Any]] = {
    "relu": lambda values: np.maximum(values, 0, out=values),
    "identity": lambda values: values,
    "tanh": lambda values: np.tanh(values, out=values),
    "logistic": lambda values: expit(values, out=values),
}


class MLPClassifier(ClassifierMixin, CheckedState):
    """Hidden layers and a softmax output, trained on cross-entropy.

    It draws the same random numbers as scikit-learn's, so with "adam" and "sgd" one seed gives
    the same model, up to rounding. float32 input trains in float32.

    Parameters
    ----------
    hidden_layer_sizes : int or tuple of ints
    activation : "relu", "identity", "tanh" or "logistic"
    solver : "adam", "sgd" or "lbfgs"
    alpha : float
        The weight of the L2 penalty, against a batch's summed loss.
    batch_size : int or "auto"
        "auto" is 200 rows.
    learning_rate : "constant", "invscaling" or "adaptive"
        For "sgd": `learning_rate_init`, that over t**power_t, or a fifth as much at each stall.
    learning_rate_init, power_t : float
    max_iter, max_fun : int
        The most epochs; for "lbfgs", the most steps are the lesser of the two.
    shuffle, random_state
        Whether each epoch takes the rows in a new order; the seed of that and of the weights.
    tol, n_iter_no_change
        Training stalls when more than so many epochs in a row gain less than `tol`.
    warm_start : bool
        Whether `fit` starts from the last weights.
    momentum, nesterovs_momentum
        For "sgd".
    early_stopping, validation_fraction
        Whether to watch the accuracy on held-out rows and keep the best weights; their share.
    beta_1, beta_2, epsilon : float
        For "adam".
    n_jobs : int or None
        The most threads to train on. None means all cores.
    verbose : bool
        Whether to show a progress bar.

    Attributes
    ----------
    coefs_, intercepts_ : lists with an array for each layer
    classes_ : array of (classes,)
    loss_, best_loss_, loss_curve_
        The training loss: the last, the lowest, and that of each epoch.
    validation_scores_, best_validation_score_
        With `early_stopping`; otherwise None.
    n_iter_, t_ : int
        The last call's epochs, and the rows seen in all.
    n_layers_, n_outputs_, out_activation_
    """

    _rules: ClassVar[dict[str, Rule]] = {
        **Estimator._rules,
        "hidden_layer_sizes": integer(1)
        | list_of(integer(1))
        | Rule("empty", lambda value: isinstance(value, list | tuple) and not value),
        "activation": one_of(*ACTIVATIONS),
        "solver": one_of("adam", "sgd", "lbfgs"),
        "alpha": number(0),
        "batch_size": one_of("auto") | integer(1),
        "learning_rate": one_of("constant", "invscaling", "adaptive"),
        "learning_rate_init": POSITIVE,
        "power_t": number(0),
        "max_iter": integer(1),
        "shuffle": BOOLEAN,
        "random_state": SEED,
        "tol": number(0),
        "warm_start": BOOLEAN,
        "momentum": number(0, 1, "[]"),
        "nesterovs_momentum": BOOLEAN,
        "early_stopping": BOOLEAN,
        "validation_fraction": number(0, 1),
        "beta_1": number(0, 1),
        "beta_2": number(0, 1),
        "epsilon": POSITIVE,
        "n_iter_no_change": integer(1) | Rule("infinity", lambda value: value == math.inf),
        "max_fun": integer(1),
    }
    coefs_: list[np.ndarray]
    intercepts_: list[np.ndarray]
    loss_curve_: list[float]
    validation_scores_: Any
    best_loss_: Any
    best_validation_score_: Any
    _moments: Any = None  # of the optimiser; a network that was built by hand has none

    def __init__(
        self,
        hidden_layer_sizes: Any = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 1e-4,
        batch_size: Any = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 1e-3,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Any = None,
        tol: float = 1e-4,
        verbose: int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: int = 10,
        max_fun: int = 15_000,
        n_jobs: int | None = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.solver = solver
        self.alpha = alpha
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.learning_rate_init = learning_rate_init
        self.power_t = power_t
        self.max_iter = max_iter
        self.shuffle = shuffle
        self.random_state = random_state
        self.tol = tol
        self.verbose = verbose
        self.warm_start = warm_start
        self.momentum = momentum
        self.nesterovs_momentum = nesterovs_momentum
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.beta_1 = beta_1
        self.beta_2 = beta_2
        self.epsilon = epsilon
        self.n_iter_no_change = n_iter_no_change
        self.max_fun = max_fun
        self.n_jobs = n_jobs

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """y holds a label for each row, or a row of 0 and 1 for several labels."""
        more = bool(self.warm_start) and self.__sklearn_is_fitted__()
        given = (query_rows if more else training_rows)(self, X)
        y, weights = check_labels(y, given, multi_output=True), check_weights(sample_weight, given)
        classes = np.arange(y.shape[1]) if y.ndim == 2 else encode_labels(y, weights)[0]
        if more and classes.tolist() != self.classes_.tolist():
            raise ValueError(
                "warm_start can only be used where `y` has the same classes as in the previous "
                f"call to fit. Previously got {self.classes_}, `y` has {classes}"
            )
        self.classes_, self._moments = classes, None
        if not self._train(given, y, weights, more, int(self.max_iter)):
            warnings.warn(
                f"Maximum iterations ({self.max_iter}) reached and the optimization hasn't "
                "converged yet.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self

    @available_if(lambda model: model.solver != "lbfgs")
    @fits
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """One epoch on more rows. The first call must list all the `classes` that will come."""
        if self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True.")
        more = self.__sklearn_is_fitted__()
        self.classes_ = declared_classes(classes, getattr(self, "classes_", None))
        given = (query_rows if more else training_rows)(self, X)
        y = check_labels(y, given, multi_output=True)
        self._train(given, y, check_weights(sample_weight, given), more, 1)
        return self

    def _begin(self, units: list[int], dtype: Any, random: Any) -> None:
        if sum(a * b for a, b in pairwise(units)) > _MOST_WEIGHTS:
            raise ValueError(f"Layers of {units} units have more than {_MOST_WEIGHTS:,} weights.")
        self.coefs_, self.intercepts_, gain = [], [], 2 if self.activation == "logistic" else 6
        for shape in pairwise(units):
            bound = math.sqrt(gain / sum(shape))  # Glorot and Bengio's
            self.coefs_.append(random.uniform(-bound, bound, shape).astype(dtype, copy=False))
            self.intercepts_.append(random.uniform(-bound, bound, shape[1]).astype(dtype))
        self.t_, self.loss_curve_, self._no_improvement_count, self._moments = 0, [], 0, None
        self.best_loss_ = self.best_validation_score_ = self.validation_scores_ = None

    def _loss(self, y: np.ndarray, weights: np.ndarray) -> Loss:
        count = len(self.classes_)
        if y.ndim == 2:
            if y.shape[1] != count:
                raise ValueError(f"y has {y.shape[1]} columns, but there are {count} classes.")
            return Loss(SIGMOID, count, check_tags(y), weights)
        codes = codes_among(y, self.classes_)[:, None]
        if count > 2:
            return Loss(SOFTMAX, count, codes, weights)
        return Loss(SIGMOID, 1, codes, weights)

    def _train(self, given: Rows, y: np.ndarray, weights: Any, more: bool, epochs: int) -> bool:
        """Returns whether training ended by itself."""
        workers, random = self._workers(), check_random_state(self.random_state)
        rows = given.read_unsorted() if given.is_sparse else given.narrowest(workers)
        weights = np.ones(len(y)) if weights is None else weights
        if not weights.all():
            rows, y, weights = (values[weights > 0] for values in (rows, y, weights))
        loss = self._loss(y, weights)
        units = [given.shape[1], *map(int, np.ravel(self.hidden_layer_sizes)), loss.outputs]
        shapes = [*pairwise(units)]
        if not more:
            self._begin(units, np.float32 if given.holds_singles else np.float64, random)
        elif [*map(np.shape, self.coefs_)] != shapes or self._is_multilabel != (y.ndim == 2):
            raise ValueError("hidden_layer_sizes and the shape of y must stay as they were.")
        self.n_layers_, self.n_outputs_ = len(units), loss.outputs
        self._activation = self.activation
        self.out_activation_ = "softmax" if loss.kind == SOFTMAX else "logistic"
        layers = Layers(self.coefs_, self.intercepts_)
        if self.solver == "lbfgs":
            goal = self.tol, min(epochs, self.max_fun)
            layers, found = fit_whole(
                rows, layers, self.activation, loss, self.alpha, goal, workers
            )
            refuse_divergence(found.value)
            self.coefs_, self.intercepts_ = layers
            self.loss_, self.n_iter_ = found.value, found.iterations
            return found.converged
        room = int(min(200 if self.batch_size == "auto" else self.batch_size, len(y)))
        trainer = Trainer(rows, units, self.activation, room, layers.dtype, workers)
        trainer.set_weights(trainer.packed(layers))
        return Course(self, trainer, loss, random).run(epochs, workers)

    def _check_loaded(self) -> None:
        self._require(self.n_layers_ == len(self.intercepts_) + 1, "n_layers_")
        self._expect("classes_", None, kinds=ANY_KIND)
        self._expect_each("intercepts_", [(None,)] * (self.n_layers_ - 1))
        units, count = [self.n_features_in_, *map(len, self.intercepts_)], len(self.classes_)
        self._expect_each("coefs_", [*pairwise(units)])
        self._require(units[-1] in ((1, count) if 0 < count <= 2 else (count,)), "classes_")
        self._require(self._activation in ACTIVATIONS, "_activation")

    def _scores(self, batch: Rows, workers: Workers) -> np.ndarray:
        layers = Layers(self.coefs_, self.intercepts_)
        if len(batch) >= _LEAST_TILED:
            self._check_loaded()  # users may have set the weights
            dtype = np.result_type(layers.dtype, storage_dtype(batch.source.dtype))
            rows = batch.read_unsorted() if batch.is_sparse else batch.narrowest(workers)
            return outputs_of(rows, layers, self._activation, dtype, workers)
        values = batch.read_unsorted()
        with np.errstate(over="ignore", invalid="ignore"):
            for at, (coef, bias) in enumerate(zip(*layers, strict=True)):
                values = (_ACTIVATE[self._activation](values) if at else values) @ coef + bias
        return np.asarray(values)

    def _answer(self, X: Any, finish: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        rows, workers = query_rows(self, X), self._workers()

        def answer(batch: Rows) -> np.ndarray:
            if not np.isfinite(scores := self._scores(batch, workers)).all():
                raise ValueError("The network overflows on X. Scale it as in training.")
            return finish(scores)

        return rows.answer(answer, 8 * len(self.intercepts_[-1]), workers)

    @property
    def _is_multilabel(self) -> bool:
        return self.out_activation_ == "logistic" and len(self.intercepts_[-1]) > 1

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class; for several labels, 1 for each that is more likely than not."""

        def choose(scores: np.ndarray) -> np.ndarray:
            if self._is_multilabel:
                return (scores > 0).astype(np.intp)
            codes = scores.argmax(axis=1) if scores.shape[1] > 1 else scores[:, 0] > 0
            return np.asarray(self.classes_.take(codes, mode="clip"))

        return self._answer(X, choose)

    def _shares(self, scores: np.ndarray, as_log: bool) -> np.ndarray:
        if self._is_multilabel:
            return np.asarray((log_expit if as_log else expit)(scores))
        if len(self.classes_) == 1:
            return np.full(scores.shape, float(not as_log), scores.dtype)
        return posteriors(scores, as_log).astype(scores.dtype, copy=False)

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._answer(X, lambda scores: self._shares(scores, False))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        return self._answer(X, lambda scores: self._shares(scores, True))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.classifier_tags.multi_label = True
        return tags
