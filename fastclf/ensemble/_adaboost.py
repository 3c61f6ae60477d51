"""AdaBoost and LogitBoost."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import log_softmax
from sklearn.base import ClassifierMixin, MetaEstimatorMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags, check_random_state, get_tags

from fastclf._core import plotting
from fastclf._core.estimator import Estimator, fits
from fastclf._core.parameters import NONE, POSITIVE, SEED, Rule, integer, number, one_of
from fastclf._core.rows import MAX_LENGTH, Rows, query_rows, training_rows
from fastclf._core.state import ANY_KIND, CheckedState
from fastclf._core.targets import check_labels, check_weights, encode_labels
from fastclf._core.workers import Workers
from fastclf._engines.splits import rules
from fastclf._engines.splits.stagewise import ExponentialLoss, LogLoss, Standings
from fastclf._engines.splits.voting import Voters
from fastclf._engines.tables.table import query_table, training_table
from fastclf.ensemble import _learners
from fastclf.tree import DecisionTreeClassifier, _settings

_MOST_ROUNDS = 10_000_000
_WEIGHTS = 1e-290, 1e290  # within which sums and ratios of the learners' weights stay finite

Finish = Callable[[np.ndarray], np.ndarray]  # turns scores[row, class] into a result


class AdaBoostClassifier(ClassifierMixin, MetaEstimatorMixin, CheckedState):
    """A weighted vote of weak learners, each fitted to the mistakes of those before it.

    By default this is SAMME on scikit-learn's stumps. Fitting ends early at a perfect learner, at
    one that is no better than chance, or at `target_error`.

    Parameters
    ----------
    estimator : classifier, default=None
        The weak learner; None means a stump. A scikit-learn or fastclf tree runs on fastclf's
        split search. Any other classifier that takes `sample_weight` is boosted as it is.
    n_estimators : int, default=50
        The most rounds, up to 10,000,000.
    learning_rate : float, default=1.0
        Multiplies each learner's weight, which is kept within 1e-290..1e290.
    loss : {"exponential", "log"}, default="exponential"
        "log" fits the same model under logistic loss (LogitBoost), which wrong labels sway less.
    criterion : {"gini", "entropy", "log_loss", "error"}, default=None
        Replaces the tree's criterion, which is Gini for the default stump. "error" gives the
        textbook's stump of least weighted error.
    target_error : float, default=None
        Stop once the model's training error is at most this.
    random_state : int or RandomState, default=None
        Seeds the learners. The default stump needs no seed.
    n_jobs : int, default=None
        Threads for fastclf's trees; None means all that are allowed.
    verbose : bool, default=False
        Show progress.

    Attributes
    ----------
    estimator_ : classifier
        The unfitted learner.
    estimators_ : list of classifiers
    estimator_weights_ : ndarray of shape (n_estimators,)
        Twice the textbook's alpha; 0 for rounds that did not run.
    estimator_errors_ : ndarray of shape (n_estimators,)
        Each learner's weighted error; 1 for rounds that did not run.
    train_errors_ : ndarray of shape (len(estimators_),)
        The whole model's training error after each round, by `sample_weight`.
    classes_ : ndarray
    n_classes_, n_features_in_ : int
    feature_names_in_ : ndarray, if X had column names
    feature_importances_ : ndarray of shape (n_features,)
    """

    _rules: ClassVar[dict[str, Rule]] = Estimator._rules | {
        "estimator": NONE | Rule("a classifier instance", _learners.is_learner),
        "n_estimators": integer(1, _MOST_ROUNDS),
        "learning_rate": POSITIVE,
        "loss": one_of("exponential", "log"),
        "criterion": NONE | _settings.CRITERION,
        "target_error": NONE | number(0, 1, "[]"),
        "random_state": SEED,
    }
    _passes_tables = False  # whether the learners were fitted on X as it came, not as an array

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        loss: str = "exponential",
        criterion: str | None = None,
        target_error: float | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.loss = loss
        self.criterion = criterion
        self.target_error = target_error
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Boost. A row of weight 0 is the same as an absent one."""
        tree = _learners.as_own_tree(self.estimator)
        self._passes_tables = hasattr(self.estimator, "_takes_tables")
        if tree is not None:
            rows = training_rows(self, X, allow_nan=True)
            tree.criterion = self.criterion or tree.criterion
        elif self.criterion is None:
            rows = self._for_others(X, reset=True)
        else:
            raise ValueError(f"criterion is for trees, not for {type(self.estimator).__name__}.")
        y, weights = check_labels(y, rows), check_weights(sample_weight, rows)
        self.classes_, labels = encode_labels(y, weights)
        self.n_classes_ = len(self.classes_)
        self.estimator_ = self.estimator if tree is None else tree
        weights = np.ones(len(y)) if weights is None else _settings.in_range(weights, None)[0]
        standings = Standings(labels, self.n_classes_, weights)
        workers = self._workers()
        with workers.progress(self.n_estimators, "fit", "round"):
            if tree is None:
                learner: Any = _learners.OtherLearner(self.estimator, rows.source, self.classes_)
            else:
                learner, standings = self._tree_learner(rows, y, standings, workers)
            self._boost(learner, standings, workers)
        self._sharpness = 1.0
        if self.estimator_errors_[0] == 0 and self.n_classes_ > 1:
            # A perfect learner's weight is infinite, and 1 only stands in for it. The posterior
            # takes the weight for Laplace's estimate of its error, 1 / (rows + 2).
            self._sharpness = math.log((np.count_nonzero(weights) + 1) * (self.n_classes_ - 1))
        return self

    def _for_others(self, X: Any, reset: bool) -> Any:
        """X for learners that are not trees, which get its `source`."""
        if self._passes_tables:  # an array would lose the columns' names and types
            return training_table(self, X) if reset else query_table(self, X)
        return Rows(_learners.plain_input(self, X, reset))

    def _tree_learner(
        self, rows: Rows, y: np.ndarray, standings: Standings, workers: Workers
    ) -> tuple[_learners.TreeLearner, Standings]:
        """The learner, and the standings of the rows that it keeps."""
        tree, count = self.estimator_, self.n_classes_
        limits = _settings.limits_of(tree, rows.shape, [count])
        present: Any = slice(None)
        if not standings.weights.all():  # leave them out once, not in each round
            present = np.flatnonzero(standings.weights)
            rows = Rows(rows.read()[present], allow_nan=True)
            standings = Standings(standings.labels[present], count, standings.weights[present])
        per_row = count if self.loss == "log" and count > 2 else 1
        learner = _learners.TreeLearner(tree, rows, self.classes_, limits, workers, per_row)
        if tree.class_weight is not None:
            learner.weigh_classes(_settings.class_factors(tree.class_weight, y)[present])
        return learner, standings

    def _boost(self, learner: Any, standings: Standings, workers: Workers) -> None:
        loss: ExponentialLoss | LogLoss
        if self.loss == "log":
            loss = LogLoss(standings, soft=isinstance(learner, _learners.TreeLearner))
        else:
            loss = ExponentialLoss(standings)
        seeds = check_random_state(self.random_state).randint(MAX_LENGTH, size=self.n_estimators)
        self.estimators_: list[Any] = []
        self.estimator_weights_ = np.zeros(self.n_estimators)
        self.estimator_errors_ = np.ones(self.n_estimators)
        train_errors = []
        for turn, seed in enumerate(seeds):
            if (targets := loss.targets()) is None:
                break
            model, votes = learner.fit(*targets, int(seed))
            error, step = loss.judge(votes)
            if step == 0:
                break
            weight = min(max(float(self.learning_rate) * step, _WEIGHTS[0]), _WEIGHTS[1])
            weight = 1.0 if step == math.inf else weight
            self.estimators_.append(model)
            self.estimator_weights_[turn], self.estimator_errors_[turn] = weight, error
            train_errors.append(standings.add(votes, weight))
            workers.advance()
            is_enough = self.target_error is not None and train_errors[-1] <= self.target_error
            if is_enough or step == math.inf:
                break
            loss.accept(votes, weight)
        if not self.estimators_:
            raise ValueError(
                "The first learner is no better or worse than random, so there is nothing to "
                "boost. Check that the columns of X are not constant, or use a stronger "
                "estimator, such as DecisionTreeClassifier(max_depth=2)."
            )
        self.train_errors_ = np.array(train_errors)

    def _check_loaded(self) -> None:
        self._expect("classes_", self.n_classes_, kinds=ANY_KIND)
        self._require(isinstance(self.n_classes_, int) and self.n_classes_, "n_classes_")
        self._require(isinstance(self.estimators_, list), "estimators_")
        self._require(all(hasattr(own, "predict") for own in self.estimators_), "estimators_")
        self._expect("train_errors_", None)
        self._expect("estimator_errors_", None)
        self._expect_weights("estimator_weights_", len(self.estimator_errors_))
        self._require(POSITIVE.allows(self._sharpness), "_sharpness")

    def _derive(self) -> Voters | None:
        if not 0 < len(self.estimators_) <= len(self.estimator_weights_):
            raise ValueError("The model needs at least one learner, and a weight for each.")
        if any(type(model) is not DecisionTreeClassifier for model in self.estimators_):
            return None
        counts = {model._tree.values.shape[1] for model in self.estimators_}
        if counts | {self.n_classes_} != {len(self.classes_)}:
            raise ValueError("The model's classes do not match its trees.")
        return Voters([model._tree for model in self.estimators_], self.n_features_in_)

    def _stages(self, X: Any) -> Iterator[tuple[np.ndarray, float]]:
        """After each round: the scores, which the next round changes in place, and their sum."""
        self._check_fitted()
        if self._derived is None:
            rows = self._for_others(X, reset=False)
        else:
            rows = query_rows(self, X, allow_nan=True)
        scores, total = np.zeros((len(rows), self.n_classes_)), 0.0
        starts, workers = np.arange(len(rows)) * self.n_classes_, Workers(self.n_jobs)
        for model, weight in zip(self.estimators_, self.estimator_weights_, strict=False):
            if self._derived is None:
                votes = _learners.votes_of(model, rows.source, self.classes_)
            else:
                votes = model._derived.apply(rows, workers, votes=True)
            scores.ravel()[starts + votes] += weight
            total += weight
            yield scores, total

    def _final(self, X: Any, finish: Finish) -> np.ndarray:
        self._check_fitted()
        if self._derived is None:
            return finish(deque(self._stages(X), maxlen=1)[0][0])
        rows = query_rows(self, X, allow_nan=True)
        return self._derived.tally(rows, self.estimator_weights_, self._workers(), finish)

    def _labels(self, scores: np.ndarray) -> np.ndarray:
        if self.n_classes_ == 2:
            return self.classes_.take(scores[:, 1] > scores[:, 0])
        return self.classes_.take(scores.argmax(axis=1))

    def _decisions(self, scores: np.ndarray, total: float) -> np.ndarray:
        if self.n_classes_ == 2:
            return (scores[:, 1] - scores[:, 0]) * 2 / total
        if self.n_classes_ == 1:
            return np.zeros_like(scores)
        return (scores / total * self.n_classes_ - 1) / (self.n_classes_ - 1)

    def _posterior(self, scores: np.ndarray) -> np.ndarray:
        shares = np.multiply(scores.T, self._sharpness, order="C")  # NumPy is slow on short rows
        shares -= shares.max(axis=0)
        np.exp(shares, out=shares)
        # Summed class by class, so that a row gets the same bits alone as in a batch.
        return np.ascontiguousarray((shares / sum(shares)).T)

    def predict(self, X: Any) -> np.ndarray:
        """The class with the heaviest vote; of equals, the lowest."""
        return self._final(X, self._labels)

    def decision_function(self, X: Any) -> np.ndarray:
        """The mean vote: a learner gives its class 1 and each other class -1 / (classes - 1).

        For two classes, the second's mean minus the first's.
        """
        self._check_fitted()
        total = self.estimator_weights_[: len(self.estimators_)].cumsum()[-1]
        return self._final(X, lambda scores: self._decisions(scores, total))

    def predict_proba(self, X: Any) -> np.ndarray:
        """The additive model's posterior: the softmax of the weight that votes for each class."""
        return self._final(X, self._posterior)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`, which stays finite where that rounds to 0."""
        return self._final(X, lambda scores: log_softmax(scores * self._sharpness, axis=1))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """`predict` after each round."""
        return (self._labels(scores) for scores, _ in self._stages(X))

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """`decision_function` after each round."""
        return (self._decisions(scores, total) for scores, total in self._stages(X))

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """`predict_proba` after each round."""
        return (self._posterior(scores) for scores, _ in self._stages(X))

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Accuracy after each round."""
        truth = None
        for predicted in self.staged_predict(X):
            if truth is None:  # scikit-learn's checks take longer than a round, so they run once
                accuracy_score(y, predicted, sample_weight=sample_weight)
                truth = np.asarray(y).ravel()
            yield float(np.average(predicted == truth, weights=sample_weight))

    @property
    def feature_importances_(self) -> np.ndarray:
        self._check_fitted()
        weights = self.estimator_weights_ / self.estimator_weights_.sum()
        try:
            pairs = zip(self.estimators_, weights, strict=False)
            return sum(
                (weight * model.feature_importances_ for model, weight in pairs), np.zeros(1)
            )
        except AttributeError as error:
            raise AttributeError(
                f"{type(self.estimator_).__name__} has no feature_importances_ to combine."
            ) from error

    def rules(
        self, feature_names: Any = None, digits: int | None = None, missing: bool = False
    ) -> str:
        """Boosted trees as text: in each round, the rule that a row meets adds to a class's score.

        The highest score wins. The arguments are those of `DecisionTreeClassifier.rules`.
        """
        self._check_fitted()
        if self._derived is None:
            raise ValueError(f"Only trees have rules, not {type(self.estimator_).__name__}.")
        words, lines = rules.wording(self, feature_names, digits, missing), []
        for turn, model in enumerate(self.estimators_):
            labels = self.classes_.take(model._tree.values.argmax(axis=1))
            weight = words.number(float(self.estimator_weights_[turn]))
            lines.append(f"Round {turn + 1}")
            lines += [
                f"  {premise} THEN {labels[leaf]} += {weight}"
                for leaf, premise in rules.premises(model._tree, words)
            ]
        return "\n".join(lines)

    def plot(self, X: Any = None, y: Any = None, ax: Any = None) -> Any:
        """Draw error against rounds: in training, and on X and y if given. Returns the axes."""
        self._check_fitted()
        if (X is None) != (y is None):
            raise ValueError("Give both X and y, or neither.")
        curves = {"training": self.train_errors_}
        if X is not None:
            curves["test"] = 1 - np.fromiter(self.staged_score(X, y), float)
        ax, count = plotting.axes(ax), len(self.estimators_)
        rounds, marker = range(1, count + 1), "." if count <= 50 else None
        for label, errors in curves.items():
            ax.plot(rounds, errors, marker=marker, label=label)
        ax.set(xlabel="rounds", ylabel="error")
        ax.set_ylim(bottom=-0.02 * ax.get_ylim()[1])  # the axis would hide an error of 0
        ax.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
        ax.legend()
        return ax

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        if hasattr(self.estimator, "__sklearn_tags__"):
            inner = get_tags(self.estimator).input_tags
            tags.input_tags.sparse, tags.input_tags.allow_nan = inner.sparse, inner.allow_nan
        return tags
