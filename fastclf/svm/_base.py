"""What the kernel machines share: parameters, support vectors and their weighed sums."""

import warnings
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

from fastclf._core.estimator import Estimator
from fastclf._core.parameters import BOOLEAN, CALLABLE, POSITIVE, Rule, integer, number, one_of
from fastclf._core.rows import MAX_LENGTH, Rows, query_rows
from fastclf._core.sparse import checked_csr, public_csr
from fastclf._core.state import CheckedState
from fastclf._core.workers import Workers
from fastclf._engines.dual.pairs import MOST_CLASSES
from fastclf._engines.dual.problems import MEGABYTE, Settings
from fastclf._engines.pairwise.gram.base import Function
from fastclf._engines.pairwise.gram.expansion import Expansion, Mixture
from fastclf._engines.pairwise.gram.others import StoredGram, call_gram
from fastclf.svm._training import (
    AS_GIVEN,
    Items,
    Training,
    as_items,
    callable_items,
    refuse_sparse_gram,
)

NAMED_KERNELS = one_of("linear", "poly", "rbf", "sigmoid")
GAMMA = one_of("scale", "auto") | number(0)
COST = number(0, ends="(]")
DEGREE = integer(0, 2**31 - 1)
COEF0 = number(ends="()")
_BYTES_PER_MARGIN = 32  # with the copies that voting and coupling make


def _public_sparse(matrix: Any) -> Any:
    matrix = sp.csr_array(matrix, dtype=np.float64, copy=True)
    matrix.sort_indices()
    return public_csr(matrix.data, matrix.indices, matrix.indptr, matrix.shape[1])


class Found(NamedTuple):
    """A solved model, with LIBSVM's signs."""

    support: np.ndarray  # positions among the training rows
    coef: np.ndarray
    intercepts: np.ndarray
    centre: np.ndarray | None  # the origin for which the intercepts hold


class KernelMachine(CheckedState):
    """`_dual_coef_` has LIBSVM's signs. The kernel's parameters are copied at fit."""

    _rules: ClassVar[dict[str, Rule]] = {
        **Estimator._rules,
        "C": COST,
        "kernel": NAMED_KERNELS | one_of("precomputed") | CALLABLE,
        "degree": DEGREE,
        "gamma": GAMMA,
        "coef0": COEF0,
        "shrinking": BOOLEAN,
        "tol": POSITIVE,
        "cache_size": POSITIVE,
        "max_iter": integer(-1),
    }
    kernel: Any
    degree: int
    coef0: float
    shrinking: bool
    tol: float
    cache_size: float
    max_iter: int
    intercept_: np.ndarray
    _n_support: np.ndarray
    _sign = 1  # of the public coefficients and outputs, against LIBSVM's

    def __sklearn_is_fitted__(self) -> bool:
        return "support_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = getattr(self, "kernel", None) == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags

    def _settings(self) -> Settings:
        memory = int(min(self.cache_size, 2**30) * MEGABYTE)
        return Settings(float(self.tol), int(self.max_iter), bool(self.shrinking), memory)

    def _function(self, training: Training, kernel: Any, gamma: Any) -> Function:
        name = "callable" if callable(kernel) else kernel
        gamma = training.gamma(gamma) if name in ("rbf", "poly", "sigmoid") else 0.0
        return Function(name, gamma, float(self.coef0), int(self.degree))

    def _keep(self, training: Training, function: Function, found: Found) -> None:
        """`_n_support` must be set."""
        support, self._dual_coef_, intercepts, centre = found
        self._kernel, self._gamma, self._coef0, self._degree = function
        self.support_ = training.kept[support].astype(np.int32)
        self.shape_fit_ = training.shape if training.shape[1] else training.shape[:1]
        is_given = function.name == "precomputed"
        self._support_rows = np.empty((0, 0)) if is_given else training.copy_rows(support)
        self.intercept_ = self._sign * intercepts + 0.0
        self._derived = self._derive()
        if centre is not None:
            self.intercept_ -= self._sign * (self._derived.hyperplanes @ centre)

    def _report(self, worst_gap: float, most_steps: int) -> None:
        """Warn if a gap, as a share of `tol`, is still above 1."""
        self.fit_status_ = int(worst_gap > 1)
        if worst_gap <= 1:
            return
        if most_steps == self.max_iter:
            message = (
                f"Solver terminated early (max_iter={self.max_iter}).  Consider pre-processing "
                "your data with StandardScaler or MinMaxScaler."
            )
        else:
            message = (
                f"The solver stopped with a KKT gap of about {worst_gap * self.tol:.2g}, above "
                f"tol={self.tol:g}. The likely cause is a lack of scaling: large or unlike "
                "columns (try StandardScaler), or a very large C on classes that overlap."
            )
        warnings.warn(message, ConvergenceWarning, stacklevel=5)

    def _mixture(self) -> Mixture:
        raise NotImplementedError

    def _check_loaded(self) -> None:
        self._expect("_n_support", None, kinds="i")
        counts, total = self._n_support, sum(self._n_support.tolist())
        self._require(0 < len(counts) <= MOST_CLASSES and counts.min() >= 0, "_n_support")
        self._expect("_dual_coef_", max(1, len(counts) - 1), total)
        is_given = self._kernel == "precomputed"
        self._expect_indices("support_", self.n_features_in_ if is_given else MAX_LENGTH, total)
        self._expect("intercept_", self._mixture().outputs)
        self._require(number(0).allows(self._gamma), "_gamma")
        self._require(COEF0.allows(self._coef0), "_coef0")
        self._require(DEGREE.allows(self._degree), "_degree")
        if self._kernel not in ("precomputed", "callable"):
            self._require(NAMED_KERNELS.allows(self._kernel), "_kernel")
            shape = getattr(self._support_rows, "shape", ())
            self._require(shape == (total, self.n_features_in_), "_support_rows")

    def _derive(self) -> Expansion:
        function = Function(self._kernel, self._gamma, self._coef0, self._degree)
        rows = self._support_rows
        if self._kernel not in ("precomputed", "callable"):
            rows = Rows(checked_csr(rows) if sp.issparse(rows) else rows, checked=True).read()
        return Expansion(rows, function, self._mixture())

    def _queries(self, X: Any) -> Rows:
        self._check_fitted()
        if self._kernel != "callable":
            return query_rows(self, X)
        self._require(callable(self.kernel), "kernel")
        rows = query_rows(self, X) if hasattr(self, "n_features_in_") else as_items(X)
        return Items(callable_items(rows, X), len(rows))

    def _sums_of_given(self, values: np.ndarray, columns: np.ndarray, workers: Workers) -> Any:
        self._require(((columns >= 0) & (columns < values.shape[1])).all(), "support_")
        gram, members = StoredGram(values, AS_GIVEN), np.arange(len(values))
        return self._derived.mixture.apply(gram, members, columns.astype(np.int64), workers)

    def _sums(self, batch: Rows, workers: Workers) -> Any:
        if self._kernel == "precomputed":
            refuse_sparse_gram(batch)
            return self._sums_of_given(batch.read(), np.asarray(self.support_), workers)
        if self._kernel != "callable":
            return self._derived.evaluate(batch.read(), workers)
        count, values = len(self.support_), np.empty((len(batch), 0))
        if count:
            values = call_gram(self.kernel, batch.source, self._support_rows)
        return self._sums_of_given(values, np.arange(count), workers)

    def _answer(self, X: Any, finish: Callable[[np.ndarray, Workers], np.ndarray]) -> np.ndarray:
        """`finish` turns each batch of margins, with LIBSVM's signs, into answers."""
        rows, workers = self._queries(X), self._workers()

        def answer(batch: Rows) -> np.ndarray:
            margins = self._sums(batch, workers)
            margins += self._sign * self.intercept_
            if not np.isfinite(margins).all():
                raise ValueError(
                    "The kernel overflows on X. Scale it as the training rows were scaled."
                )
            return finish(margins, workers)

        called = len(self.support_) if self._kernel == "callable" else 0
        return rows.answer(answer, _BYTES_PER_MARGIN * len(self.intercept_) + 4 * called, workers)

    @property
    def _is_sparse(self) -> bool:
        return self._kernel != "callable" and sp.issparse(self._support_rows)

    @property
    def support_vectors_(self) -> Any:
        """In float64. The model keeps them in the type that they came in."""
        self._check_fitted()
        if self._is_sparse:
            return _public_sparse(self._support_rows)
        return np.empty((0, 0)) if self._kernel == "callable" else self._support_rows.astype(float)

    @property
    def dual_coef_(self) -> Any:
        self._check_fitted()
        coef = self._sign * self._dual_coef_
        return _public_sparse(coef) if self._is_sparse else coef

    @property
    def n_support_(self) -> np.ndarray:
        self._check_fitted()
        return self._n_support.copy()

    @property
    def coef_(self) -> Any:
        self._check_fitted()
        if self._kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        coef = self._sign * self._derived.hyperplanes
        if self._is_sparse:
            return _public_sparse(coef)
        coef.flags.writeable = False
        return coef
