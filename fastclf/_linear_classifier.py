"""The bases of classifiers that end in a linear layer."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClassifierMixin

from fastclf._core.rows import Rows, query_rows
from fastclf._core.sparse import checked_csr, public_csr
from fastclf._core.state import CheckedState
from fastclf._core.workers import Workers
from fastclf._engines.linear.scores import Finish, linear_answers, linear_scores
from fastclf._engines.scoring import decide

_FEW_ROWS = 256
_MODEL = {"classes_", "coef_", "intercept_"}
_LARGEST_SINGLE_SUM = 1e4  # rounding its terms then moves a score by under 0.001


class ScoringClassifier(ClassifierMixin, CheckedState):
    """Has a score for each class, or one for the second of two classes."""

    intercept_: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _answer_batch(self, batch: Rows, finish: Finish, workers: Workers) -> np.ndarray:
        raise NotImplementedError

    def _answer(self, X: Any, finish: Finish) -> np.ndarray:
        """`finish` turns (row, output) scores into answers."""
        rows, workers = query_rows(self, X), self._workers()
        return rows.answer(
            lambda batch: self._answer_batch(batch, finish, workers),
            8 * len(self.classes_),
            workers,
        )

    def decision_function(self, X: Any) -> np.ndarray:
        """A score for each class, or for the second of two."""
        return self._answer(X, lambda scores: scores[:, 0] if scores.shape[1] == 1 else scores)

    def predict(self, X: Any) -> np.ndarray:
        """The class with the highest score."""

        def choose(scores: np.ndarray) -> np.ndarray:
            best: np.ndarray
            if scores.shape[1] == 1:
                best = scores[:, 0] > 0
            elif len(scores) < _FEW_ROWS:
                best = scores.argmax(1)
            else:
                decide(scores, np.zeros(scores.shape[1]), best := np.empty(len(scores), np.int32))
            return np.asarray(self.classes_).take(best)

        return self._answer(X, choose)


class LinearClassifier(ScoringClassifier):
    """`coef_` has a row for each class, or one row for the second of two classes.

    Both `coef_` and `intercept_` are read at each call, so users may change them.
    """

    coef_: Any

    def __setattr__(self, name: str, value: Any) -> None:
        """A model may be built by hand, without a fit. Its weights then tell its width."""
        super().__setattr__(name, value)
        if name in _MODEL and not self.__sklearn_is_fitted__() and vars(self).keys() >= _MODEL:
            self.n_features_in_ = np.shape(self.coef_)[-1]

    @property
    def _weights(self) -> Any:
        return self.coef_ if sp.issparse(self.coef_) else np.atleast_2d(self.coef_)

    def _checked_layer(self) -> tuple[Any, np.ndarray]:
        """(output, feature) weights, and one intercept for each output or for all."""
        weights, bias, n_classes = self._weights, np.asarray(self.intercept_), len(self.classes_)
        shape, outputs = weights.shape, (1, 2) if n_classes == 2 else (n_classes,)
        fits = len(shape) == 2 and shape[0] in outputs and shape[1] == self.n_features_in_
        if not fits or bias.shape not in ((), (1,), shape[:1], (1, shape[0])):
            raise ValueError(
                f"coef_ of shape {shape} and intercept_ of shape {bias.shape} do "
                f"not fit {n_classes} classes and {self.n_features_in_} features."
            )
        if weights.dtype.kind not in "biufO" or bias.dtype.kind not in "biuf":
            types = f"{weights.dtype} and {bias.dtype}"
            raise ValueError(f"coef_ and intercept_ must hold real numbers, not {types}.")
        return weights, bias

    def _derive(self) -> None:
        self._checked_layer()
        if sp.issparse(self.coef_):
            checked_csr(self.coef_, "coef_")

    def _answer_batch(self, batch: Rows, finish: Finish, workers: Workers) -> np.ndarray:
        return linear_answers(batch, *self._checked_layer(), finish, workers)

    def _match_precision(self, given: Rows) -> None:
        """Float32 rows give float32 weights, as in scikit-learn, unless that would move scores."""
        if not given.holds_singles:
            return
        sizes, some = np.abs(self._weights), abs(next(given.batches(8))[1].read())
        reach = linear_scores(some, sizes, self._workers()).max() + np.abs(self.intercept_).max()
        if reach < _LARGEST_SINGLE_SUM and sizes.max() < 1e30:
            self.coef_, self.intercept_ = self.coef_.astype(np.float32), np.float32(self.intercept_)

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix, which saves memory after an L1 penalty."""
        self._check_fitted()
        coef = sp.csr_array(self._weights)
        self.coef_ = public_csr(coef.data, coef.indices, coef.indptr, coef.shape[1])
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array again."""
        self._check_fitted()
        if sp.issparse(self.coef_):
            self.coef_ = self.coef_.toarray()
        return self
