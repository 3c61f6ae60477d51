"""A training set in the form that its kernel function needs."""

import copy
import math
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastclf._core.rows import Rows, sample_rows, training_rows
from fastclf._core.targets import check_weights
from fastclf._core.workers import Workers, spans
from fastclf._engines.dual.solver import OVERFLOW
from fastclf._engines.pairwise.gram.base import Function, Gram
from fastclf._engines.pairwise.gram.choice import densest_form, overall_variance, training_gram
from fastclf._engines.pairwise.gram.others import CalledGram, StoredGram, call_gram, take_items

AS_GIVEN = Function("linear")


def is_table(X: Any) -> bool:
    """Whether the input of a callable kernel is numbers in rows, and not texts or graphs."""
    if sp.issparse(X):
        return True
    try:
        array = np.asarray(X)
    except ValueError:
        return False
    return array.ndim == 2 and array.dtype.kind in "biuf"


class Items(Rows):
    """The input of a callable kernel: samples of any kind, in `source`."""

    def __init__(self, samples: Any, count: int) -> None:
        super().__init__(np.empty((count, 0)))
        self.source = samples

    def batches(self, size: int) -> Iterator[tuple[slice, Rows]]:
        for span in spans(len(self), size):
            members = np.arange(span.start, span.stop)
            yield span, Items(take_items(self.source, members), len(members))


def as_items(X: Any) -> Items:
    if not (hasattr(X, "shape") or isinstance(X, list | tuple)) or getattr(X, "shape", 1) == ():
        raise ValueError(f"X must be an array or a list of samples, not {type(X).__name__}.")
    if not len(X):
        raise ValueError("Found array with 0 sample(s) while a minimum of 1 is required.")
    return Items(X, len(X))


def checked_input(estimator: Any, X: Any, kernel: Any) -> Rows:
    if callable(kernel) and not is_table(X):
        for name in ("n_features_in_", "feature_names_in_"):
            vars(estimator).pop(name, None)
        return as_items(X)
    rows = training_rows(estimator, X)
    if kernel == "precomputed":
        refuse_sparse_gram(rows)
        if rows.shape[0] != rows.shape[1]:
            raise ValueError(
                "Precomputed matrix must be a square matrix. "
                f"Input is a {rows.shape[0]}x{rows.shape[1]} matrix."
            )
    return rows


def checked_weights(sample_weight: Any, rows: Rows, y: np.ndarray | None = None) -> Any:
    """`check_weights`, but in LIBSVM's words where the weights leave nothing to learn from."""
    given = np.asarray(np.nan if sample_weight is None else sample_weight)
    if given.shape == (len(rows),) and given.dtype.kind in "biuf":
        if (given <= 0).all():
            raise ValueError("Invalid input - all samples have zero or negative weights.")
        if y is not None and (given <= 0).any() and len(set(y[~(given <= 0)])) == 1:
            raise ValueError(
                "Invalid input - all samples with positive weights belong to the same class."
            )
    return check_weights(sample_weight, rows)


def refuse_sparse_gram(rows: Rows) -> None:
    if rows.is_sparse:
        raise TypeError("Sparse precomputed kernels are not supported. Pass X.toarray().")


def callable_items(rows: Rows, X: Any) -> Any:
    """What a callable kernel gets: the caller's own kind of table, with checked values."""
    if rows.shape[1]:
        rows.read()
    if rows.is_sparse:
        return X.tocsr()
    return X if hasattr(X, "iloc") else rows.source


def _given_gram(matrix: np.ndarray) -> Gram:
    some = sample_rows(np.arange(len(matrix)), 32)
    cells = matrix[some[:, None], some].astype(np.float64) / 2
    if np.abs(cells - cells.T).max() > 1e-3 * np.abs(cells).max():
        message = "The Gram matrix is not symmetric, so the model may be meaningless."
        warnings.warn(message, UserWarning, stacklevel=6)
    return StoredGram(matrix, AS_GIVEN)


class Training:
    """The rows of weight above 0. `members` are their numbers in a Gram, `kept` in the input."""

    def __init__(self, rows: Rows, X: Any, kernel: Any, kept: np.ndarray, workers: Workers) -> None:
        self.kept, self.shape, self.workers = kept, rows.shape, workers
        self._callable = kernel if callable(kernel) else None
        self.members = np.arange(len(kept))
        if self._callable:
            self._given = callable_items(rows, X)
        else:
            self._given = rows.narrowest(workers)
        if kernel == "precomputed":
            self.members = kept
        elif len(kept) < len(rows):
            self._given = take_items(self._given, kept)
        self.rows = self._given if self._callable else densest_form(self._given)

    def gamma(self, asked: Any, members: np.ndarray | None = None) -> float:
        """The number that "scale" or "auto" stands for, on some of the rows or on all."""
        if not isinstance(asked, str):
            return float(asked)
        if asked == "auto":
            return 1 / self.shape[1]
        rows = self.rows if members is None else self.rows[members]
        variance = overall_variance(rows, self.workers)
        if not math.isfinite(variance):
            raise ValueError(OVERFLOW)
        return 1 / (self.shape[1] * variance) if variance > 1e-300 else 1.0

    def gram(self, function: Function, memory: int) -> tuple[Gram, np.ndarray | None]:
        """The Gram, and the origin that it has moved to, if any."""
        if function.name == "precomputed":
            return _given_gram(self.rows), None
        if self._callable is None:
            return training_gram(self.rows, function, self.workers)
        if 8 * len(self.kept) ** 2 <= memory // 2:
            return _given_gram(call_gram(self._callable, self.rows, self.rows)), None
        return CalledGram(self.rows, len(self.kept), self._callable), None

    def copy_rows(self, positions: np.ndarray) -> Any:
        given = self._given
        if isinstance(given, np.ndarray) and self._callable is None:
            out = np.empty((len(positions), given.shape[1]), given.dtype)
            self.workers.map_rows(
                lambda span: given.take(positions[span], 0, out[span], "clip"),
                len(out),
                given[0].nbytes,
            )
            return out
        rows = take_items(given, positions)
        return copy.deepcopy(rows) if isinstance(rows, list) else rows
