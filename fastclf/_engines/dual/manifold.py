"""The Gram values that a graph penalty makes of a kernel (Belkin, Niyogi and Sindhwani, 2006).

Adding f' L f to the squared norm of f gives a space with the kernel K (I + L K)^-1. An SVM in
that space needs those values only for its labelled rows.
"""

from typing import Any

import numpy as np
import scipy.linalg

from fastclf._core.rows import refuse_overflow
from fastclf._core.workers import Workers, spans
from fastclf._engines.pairwise.gram.base import Function
from fastclf._engines.pairwise.gram.units import gram_matrix

WEIGHTS = 1e6, 1e4, 1e2, 1.0, 1e-2
_RIDGE = 0.1
_BLOCK_CELLS, _CHUNK_CELLS = 1 << 24, 1 << 22
_LEAST_EIGENVALUE = 1e-11  # of the largest
_LARGEST_EXACT = 1e13  # weight times Gram value; beyond it, rounding hides the I in I + L K


class Space:
    """The spaces of one kernel and one graph, for any weight of the penalty."""

    def gram(self, weight: float, some: slice) -> np.ndarray:
        """The new Gram values of some of the labelled rows."""
        raise NotImplementedError

    def problem(self, weight: float) -> tuple[np.ndarray, Function]:
        """The labelled rows as an SVM takes them, and its kernel."""
        raise NotImplementedError

    def lifted(self, weight: float, support: np.ndarray, coef: Any) -> np.ndarray:
        """That SVM's coefficients as those of the basis, under the first kernel."""
        raise NotImplementedError


class ExactSpace(Space):
    """The basis is all rows."""

    def __init__(
        self, rows: Any, labelled: np.ndarray, penalty: Any, function: Function, workers: Workers
    ) -> None:
        gram = gram_matrix(rows, rows, function, workers)
        self._bends, self._own = penalty @ gram, gram[labelled]
        refuse_overflow(np.abs(self._bends).max())
        self._lifts: dict[float, np.ndarray] = {}
        self._chosen = np.zeros(self._own.T.shape, order="F")
        self._chosen[labelled, np.arange(len(labelled))] = 1

    def _lift(self, weight: float) -> np.ndarray:
        if weight not in self._lifts:
            system = weight * self._bends
            system.flat[:: len(system) + 1] += 1
            factors = scipy.linalg.lu_factor(system.T, overwrite_a=True, check_finite=False)
            self._lifts[weight] = scipy.linalg.lu_solve(
                factors, self._chosen, 1, check_finite=False
            )
        return self._lifts[weight]

    def gram(self, weight: float, some: slice) -> np.ndarray:
        values = scipy.linalg.blas.dgemm(1.0, self._own[some], self._lift(weight)[:, some])
        return np.ascontiguousarray(values + values.T) / 2

    def problem(self, weight: float) -> tuple[np.ndarray, Function]:
        return self.gram(weight, slice(None)), Function("precomputed")

    def lifted(self, weight: float, support: np.ndarray, coef: Any) -> np.ndarray:
        return np.asarray(coef @ self._lift(weight)[:, support].T)


def suits_exact_space(rows: Any, function: Function, weight: float) -> bool:
    """If not, a `LandmarkSpace` on all rows is the same space, in axes that rounding spares."""
    if function.name == "rbf":
        return True
    with np.errstate(over="ignore"):
        products = function.gamma * (rows.astype(np.float64) ** 2).sum(axis=1).max()
        return bool(weight * (products + function.coef0) ** function.degree < _LARGEST_EXACT)


class LandmarkSpace(Space):
    """Expansions on `basis` alone, under the penalty of all rows, made a block at a time.

    Its axes are orthonormal under the kernel, and orthogonal under the penalty.
    """

    def __init__(
        self,
        rows: Any,
        labelled: np.ndarray,
        basis: Any,
        penalty: Any,
        function: Function,
        workers: Workers,
    ) -> None:
        count, size = rows.shape[0], basis.shape[0]
        bends, chunks = np.zeros((size, size)), spans(count, max(1, _CHUNK_CELLS // size))
        blocks = spans(size, max(16, _BLOCK_CELLS // count))
        with workers.progress(len(blocks) * len(chunks), "smoothing", "block"):
            for block in blocks:
                pulls = penalty @ gram_matrix(rows, basis[block], function, workers)
                rest = basis[block.start :]
                for chunk in chunks:
                    values = gram_matrix(rows[chunk], rest, function, workers)
                    bends[block.start :, block] += values.T @ pulls[chunk]
                    workers.advance()
                del pulls
        refuse_overflow(np.abs(bends).max())
        sizes, axes = np.linalg.eigh(gram_matrix(basis, basis, function, workers))
        kept = sizes > _LEAST_EIGENVALUE * sizes[-1]
        axes = axes[:, kept] / np.sqrt(sizes[kept]) if kept.any() else np.zeros((size, 1))
        own, turn = np.linalg.eigh(axes.T @ (np.tril(bends) + np.tril(bends, -1).T) @ axes)
        # Each part of a split graph has an axis that bends by rounding alone. At a bend of 0, it
        # would dwarf the others by more than the SVM's Gram values can hold.
        rounding = len(own) * np.finfo(float).eps * np.abs(own).max()
        self._bends, self._axes = np.maximum(own, rounding), axes @ turn
        self._places = gram_matrix(rows[labelled], basis, function, workers) @ self._axes

    def _features(self, weight: float, some: Any) -> np.ndarray:
        return np.asarray(self._places[some] / np.sqrt(1 + weight * self._bends))

    def gram(self, weight: float, some: slice) -> np.ndarray:
        return np.asarray((features := self._features(weight, some)) @ features.T)

    def problem(self, weight: float) -> tuple[np.ndarray, Function]:
        return self._features(weight, slice(None)), Function("linear")

    def lifted(self, weight: float, support: np.ndarray, coef: Any) -> np.ndarray:
        return np.asarray(
            (coef @ self._places[support]) / (1 + weight * self._bends) @ self._axes.T
        )


def margin_scale(gram: np.ndarray, codes: np.ndarray) -> float:
    """The median squared distance from a row to the nearest of another class; 1 if that is 0."""
    gaps = gram.diagonal()[:, None] + gram.diagonal() - 2 * gram
    scale = float(np.median(np.where(codes[:, None] == codes, np.inf, gaps).min(axis=1)))
    return scale if 1e-13 * np.abs(gram).max() < scale < np.inf else 1.0


def _left_out_errors(gram: np.ndarray, codes: np.ndarray) -> int:
    """Of ridge regression on the classes, whose leave-one-out answers have a closed form."""
    scale, targets = margin_scale(gram, codes), codes[:, None] == np.arange(codes.max() + 1)
    centred = gram - gram.mean(axis=0) - gram.mean(axis=1)[:, None] + gram.mean()
    inverse = scipy.linalg.inv(centred / scale + 1 + _RIDGE * np.eye(len(gram)), check_finite=False)
    outputs = targets - np.einsum("ij,jc->ic", inverse, targets) / inverse.diagonal()[:, None]
    return int(np.count_nonzero(outputs.argmax(axis=1) != codes))


def chosen_weight(space: Space, codes: np.ndarray, some: slice) -> float:
    """The highest that leaving one label out finds within a standard error of the best."""
    errors = np.array(
        [_left_out_errors(space.gram(weight, some), codes[some]) for weight in WEIGHTS]
    )
    return WEIGHTS[int(np.argmax(errors <= errors.min() + max(2, np.sqrt(errors.min()))))]
