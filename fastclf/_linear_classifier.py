"""The bases of classifiers that end in a linear layer."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClassifierMixin

from fastclf._core.rows import Rows, query_rows
from fastclf._core.sparse import checked_csr, public_csr
from fastclf._core.state import CheckedState
from fastclf._core.workers import Workers
from fastclf._engines.linear.scores import is_worth_tiles, linear_scores, tiled_answers
from fastclf._engines.scoring import decide

Finish = Callable[[np.ndarray], np.ndarray]
_BATCH_BYTES = 1 << 26
_FEW_ROWS = 256
_LARGEST_SINGLE_SUM = 1e4  # rounding its terms then moves a score by under 0.001


class ScoringClassifier(ClassifierMixin, CheckedState):
    """Has a score for each class, or one for the second of two classes."""

    intercept_: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _scores(self, batch: Rows, workers: Workers) -> np.ndarray:
        """Without the intercept."""
        raise NotImplementedError

    def _answers(self, batch: Rows, finish: Finish, workers: Workers) -> list[np.ndarray]:
        """For consecutive parts of a batch."""
        return [finish(np.ascontiguousarray(self._scores(batch, workers) + self.intercept_, float))]

    def _answer(self, X: Any, finish: Finish) -> np.ndarray:
        """`finish` turns each batch of (row, output) scores into answers."""
        rows, workers, answers = query_rows(self, X), self._workers(), []
        size = max(1, _BATCH_BYTES // (rows.row_bytes + 8 * len(self.classes_)))

        with workers.progress(len(rows), "predicting", "row"):
            for _, batch in rows.batches(size):
                answers += self._answers(batch, finish, workers)
                workers.advance(len(batch))
        return answers[0] if len(answers) == 1 else np.concatenate(answers)

    def decision_function(self, X: Any) -> np.ndarray:
        """A score for each class, or for the second of two."""
        return self._answer(X, lambda scores: scores[:, 0] if scores.shape[1] == 1 else scores)

    def predict(self, X: Any) -> np.ndarray:
        """The class with the highest score."""

        def choose(scores: np.ndarray) -> np.ndarray:
            if scores.shape[1] == 1:
                return (scores[:, 0] > 0).view(np.uint8)
            if len(scores) < _FEW_ROWS:
                return scores.argmax(1)
            decide(scores, np.zeros(scores.shape[1]), best := np.empty(len(scores), np.int32))
            return best

        codes = self._answer(X, choose)
        return self.classes_.take(codes)


class LinearClassifier(ScoringClassifier):
    """`coef_` has a row for each class, or one row for the second of two classes.

    Both `coef_` and `intercept_` are read at each call, so users may change them.
    """

    coef_: Any

    @property
    def _weights(self) -> Any:
        return self.coef_ if sp.issparse(self.coef_) else np.atleast_2d(self.coef_)

    def _derive(self) -> None:
        shape, n_classes = np.shape(self._weights), len(self.classes_)
        outputs = (1, 2) if n_classes == 2 else (n_classes,)
        fits = len(shape) == 2 and shape[0] in outputs and shape[1] == self.n_features_in_
        if not fits or np.shape(self.intercept_) not in ((), (1,), shape[:1]):
            raise ValueError(
                f"coef_ of shape {shape} and intercept_ of shape {np.shape(self.intercept_)} do "
                f"not fit {n_classes} classes and {self.n_features_in_} features."
            )
        if sp.issparse(self.coef_):
            checked_csr(self.coef_, "coef_")

    def _scores(self, batch: Rows, workers: Workers) -> np.ndarray:
        return linear_scores(batch.read_unsorted(), self._weights, workers)

    def _answers(self, batch: Rows, finish: Finish, workers: Workers) -> list[np.ndarray]:
        """Many dense rows are checked, scored and decided on in one pass."""
        if batch.is_sparse or sp.issparse(self.coef_) or not is_worth_tiles(batch.source):
            return super()._answers(batch, finish, workers)
        self._derive()
        return tiled_answers(batch, self._weights, self.intercept_, finish, workers)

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
