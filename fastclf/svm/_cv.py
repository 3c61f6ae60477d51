"""Choosing an SVM's kernel, C and gamma by cross-validation."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv

from fastclf._core.class_weights import WeighedLabels, balanced
from fastclf._core.estimator import fits
from fastclf._core.parameters import CALLABLE, NONE, SPLITS, Rule, instance, list_of
from fastclf._core.plotting import axes
from fastclf._core.rows import training_rows
from fastclf._core.selection import search_results
from fastclf._core.targets import check_labels
from fastclf._core.workers import Workers, spans
from fastclf._engines.dual.paths import Fold, Paths
from fastclf._engines.dual.problems import DEFAULT_CACHE_SIZE
from fastclf._engines.pairwise.gram.base import Function
from fastclf._engines.pairwise.gram.shared import SharedSums
from fastclf.svm._base import COST, GAMMA, NAMED_KERNELS
from fastclf.svm._classifier import SVC
from fastclf.svm._heat_map import draw_scores
from fastclf.svm._training import Training
from fastclf.svm._voting import class_scores, winners

_GAMMA_STEPS = (0.1, 0.3, 1, 3, 10)  # times what "scale" stands for
_PATH_CELLS = 1 << 24  # coefficients of the folds that are solved together


class SVCCV(SVC):
    """An `SVC` that picks its kernel, C and gamma as `GridSearchCV` would, then fits all rows.

    Distances are computed once, all folds and values of C share each gamma's Gram values, and
    each C starts from the solution of the one before.

    Parameters
    ----------
    Cs : list of float
    gammas : list of float, "scale" or "auto", or None
        None is 0.1, 0.3, 1, 3 and 10 times what "scale" stands for on all rows.
    kernels : list of "linear", "rbf", "poly" or "sigmoid"
        Candidates go by kernel, then C, then gamma. Of equally good ones, the first wins.
    cv : int, a splitter or a list of splits
        An int means that many stratified folds.
    scoring : str, callable or None
        As in scikit-learn; None is accuracy. A scorer may use `predict` and `decision_function`.
    probability : bool
        Whether the final model has probabilities. The search itself goes by votes and margins.
    degree, coef0, shrinking, tol, cache_size, class_weight, verbose, max_iter, \
decision_function_shape, break_ties, random_state, n_jobs
        As in `SVC`.

    Attributes
    ----------
    best_params_ : dict
        The "kernel" and "C" of the model, and its "gamma" unless it is linear.
    best_score_, best_index_, n_splits_
    cv_results_ : dict
        `GridSearchCV`'s, without its timings.

    It also has the attributes of `SVC`.
    """

    _rules: ClassVar[dict[str, Rule]] = {
        **{name: rule for name, rule in SVC._rules.items() if name not in ("C", "kernel", "gamma")},
        "Cs": list_of(COST),
        "gammas": list_of(GAMMA) | NONE,
        "kernels": list_of(NAMED_KERNELS),
        "cv": SPLITS,
        "scoring": instance("a scorer's name", str) | CALLABLE | NONE,
    }

    def __init__(
        self,
        Cs: Sequence[float] = (0.1, 1.0, 10.0, 100.0),
        gammas: Sequence[Any] | None = None,
        kernels: Sequence[str] = ("linear", "rbf"),
        cv: Any = 5,
        *,
        scoring: Any = None,
        degree: int = 3,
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
        self.Cs = Cs
        self.gammas = gammas
        self.kernels = kernels
        self.cv = cv
        self.scoring = scoring
        self.degree = degree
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

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Weights count in fits and in scores. `groups` goes to the splitter."""
        rows = training_rows(self, X)
        y = check_labels(y, rows)
        labels = self._labels(y, sample_weight, rows)
        training = Training(rows, X, None, labels.kept, self._workers())
        splits = check_cv(self.cv, y, classifier=True).split(rows.source, y, groups)
        candidates = self._candidates(training)
        scores = _Search(self, training, labels, splits).scores(candidates)
        self.cv_results_ = search_results(candidates, scores)
        means = self.cv_results_["mean_test_score"]
        if np.isnan(means).all():
            raise ValueError("Every candidate has a score of NaN. Check `scoring` and `cv`.")
        self.best_index_, self.n_splits_ = int(np.nanargmax(means)), scores.shape[1]
        self.best_params_ = best = candidates[self.best_index_]
        self.best_score_ = float(means[self.best_index_])
        function = self._function(training, best["kernel"], best.get("gamma"))
        self._fit(training, labels, function, best["C"])
        return self

    def _candidates(self, training: Training) -> list[dict[str, Any]]:
        gammas = self.gammas
        if gammas is None:
            scale = training.gamma("scale")
            gammas = [scale * step for step in _GAMMA_STEPS]
        return [
            {"C": C, **shape, "kernel": str(kernel)}
            for kernel in self.kernels
            for C in self.Cs
            for shape in ([{}] if kernel == "linear" else [{"gamma": gamma} for gamma in gammas])
        ]

    def plot(self, ax: Any = None) -> Any:
        """Draw the mean scores as a heat map, with the best one marked, and return the axes."""
        self._check_fitted()
        name = "score" if callable(self.scoring) else self.scoring or "accuracy"
        return draw_scores(axes(ax), self.cv_results_, self.best_index_, f"cross-validated {name}")


class _Answers(ClassifierMixin, BaseEstimator):
    """Stands in for a fold's model before a scorer, which can ask about the test rows only."""

    def __init__(self, model: SVCCV, classes: np.ndarray, margins: np.ndarray, asked: Any) -> None:
        self.model, self.margins, self.asked = model, margins, asked
        self.classes, self.classes_ = classes, classes

    def _check(self, X: Any) -> tuple[np.ndarray, int, Workers]:
        if X is not self.asked:
            raise ValueError("A scorer of SVCCV must predict the X that it is given.")
        return self.margins, len(self.classes_), Workers(self.model.n_jobs)

    def decision_function(self, X: Any) -> np.ndarray:
        margins, n_classes, workers = self._check(X)
        if n_classes > 2 and self.model.decision_function_shape == "ovo":
            return margins
        return class_scores(margins, n_classes, workers)

    def predict(self, X: Any) -> np.ndarray:
        if self.model.break_ties and len(self.classes_) > 2:
            return self.classes_[class_scores(*self._check(X)).argmax(axis=1)]
        return self.classes_[winners(*self._check(X))]


class _Search:
    def __init__(
        self, model: SVCCV, training: Training, labels: WeighedLabels, splits: Any
    ) -> None:
        self._model, self._training, self._labels = model, training, labels
        self._sample_weights = labels.weights / labels.class_weights[labels.codes]
        self._position = np.full(training.shape[0], -1)
        self._position[labels.kept] = np.arange(len(labels.kept))
        self._splits = [(self._present(train), self._present(test)) for train, test in splits]
        if not self._splits or not all(
            len(test) and len(train) and np.ptp(labels.codes[train]) for train, test in self._splits
        ):
            raise ValueError(
                "cv must give at least one split, each with test rows and with training rows of "
                "more than one class. Rows of weight 0 do not count."
            )

    def _present(self, rows: Any) -> np.ndarray:
        positions = self._position[rows]
        return positions[positions >= 0]

    def _fold(self, split: int) -> Fold:
        (train, test), (classes, _, _, codes, weights) = self._splits[split], self._labels
        if isinstance(self._model.class_weight, str):
            weights = self._sample_weights * balanced(codes[train], len(classes))[codes]
        return Fold(weights * np.bincount(train, minlength=len(codes)), test)

    def _by_function(
        self, candidates: list[dict[str, Any]]
    ) -> dict[Function, dict[int, list[int]]]:
        """For each Gram function, the candidates that use it in each split."""
        model, training = self._model, self._training
        scales: dict[int, float] = {}
        uses: dict[Function, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        for at, candidate in enumerate(candidates):
            for split, (train, _) in enumerate(self._splits):
                if (gamma := candidate.get("gamma")) == "scale":
                    gamma = scales[split] = scales.get(split) or training.gamma(gamma, train)
                uses[model._function(training, candidate["kernel"], gamma)][split].append(at)
        return uses

    def scores(self, candidates: list[dict[str, Any]]) -> np.ndarray:
        """scores[candidate, split]."""
        model, workers, codes = self._model, self._training.workers, self._labels.codes
        scores, worst_gap = np.empty((len(candidates), len(self._splits))), 0.0
        Cs, settings = sorted({float(C) for C in model.Cs}), model._settings()
        shared = SharedSums(self._training.rows, settings.memory // 2, workers)
        at_once = max(1, _PATH_CELLS // (len(Cs) * len(codes) * len(self._labels.classes)))
        with workers.progress(scores.size, "searching", "fit"):
            for function, uses in self._by_function(candidates).items():
                gram, splits = shared.gram(function), list(uses)
                for span in spans(len(splits), at_once):
                    paths = Paths(gram, codes, Cs, [self._fold(split) for split in splits[span]])
                    left = settings._replace(memory=settings.memory - shared.memory)
                    worst_gap = max(worst_gap, paths.solve(left, workers))
                    for fold, split in enumerate(splits[span]):
                        found = self._score(split, paths.margins(fold, workers))
                        for at in uses[split]:
                            scores[at, split] = found[Cs.index(float(candidates[at]["C"]))]
                        workers.advance(len(uses[split]))
                del gram, paths
        if worst_gap > 1:
            message = (
                "Some fits of the search did not converge. The likely cause is a low max_iter, a "
                "lack of scaling (try StandardScaler) or a very large C."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return scores

    def _score(self, split: int, margins: np.ndarray) -> list[float]:
        """The score of each C, from margins[C, row, pair]."""
        (train, test), (classes, _, _, codes, _) = self._splits[split], self._labels
        truth, weights = classes[codes[test]], self._sample_weights[test]
        is_known = np.bincount(codes[train], minlength=len(classes)) > 0
        if not is_known.all():
            low, high = np.triu_indices(len(classes), 1)
            margins = np.ascontiguousarray(margins[..., is_known[low] & is_known[high]])
        by_accuracy = self._model.scoring in (None, "accuracy")
        X = None if by_accuracy else self._training.copy_rows(test)
        models = [_Answers(self._model, classes[is_known], own, X) for own in margins]
        if by_accuracy:
            return [weights[model.predict(X) == truth].sum() / weights.sum() for model in models]
        extra = {} if np.ptp(self._sample_weights) < 1e-12 else {"sample_weight": weights}
        try:
            return [get_scorer(self._model.scoring)(model, X, truth, **extra) for model in models]
        except AttributeError as error:
            if "predict_proba" not in str(error):
                raise
            raise ValueError(
                "SVCCV scores by `predict` or `decision_function`, but `scoring` needs "
                "probabilities. Use GridSearchCV on SVC(probability=True) for that."
            ) from error
