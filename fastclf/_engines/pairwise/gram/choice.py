"""Picking the form and the precision in which Gram values are computed."""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastclf._core.rows import as_bytes, sample_rows
from fastclf._core.sparse import moved
from fastclf._core.workers import Workers
from fastclf._engines.pairwise.choice import dense_if_faster
from fastclf._engines.pairwise.gram.base import Function, Gram
from fastclf._engines.pairwise.gram.dense import DenseGram, exact_tile_dtype, moments
from fastclf._engines.pairwise.gram.others import SparseGram
from fastclf._engines.pairwise.postings import lines_of
from fastclf.kernels.codes import UNIT_ROUNDOFF
from fastclf.kernels.lines import add_rows, dot_rows

# Typical errors of an RBF value: from a float32 exponential, and from float32 sums as well.
SHAPING_NOISE, SUMMING_NOISE = 0.5 * UNIT_ROUNDOFF, 1.5 * UNIT_ROUNDOFF
_LEAST_ROUGH_ROWS = 400
# Below this gamma * squared distance, float32 rounds a whole neighbourhood the same way.
_FLATTEST_ROUGH = 1e-2
_FAR = 100  # spreads from the origin, beyond which products lose digits that matter


def densest_form(rows: Any) -> Any:
    """Sparse rows as an array, where the tiles are faster and that takes little more memory."""
    if not sp.issparse(rows):
        return rows
    return dense_if_faster(rows, 0.003 if as_bytes(rows.data) is not None else 0.012)


def overall_variance(rows: Any, workers: Workers) -> float:
    """The variance of all cells."""
    cells = rows.shape[0] * rows.shape[1]
    with np.errstate(all="ignore"):
        if sp.issparse(rows):
            mean = rows.data.sum(dtype=np.float64) / cells
            stored = np.square(rows.data - np.float64(mean)).sum()
            return float((stored + (cells - rows.nnz) * mean * mean) / cells)
        sample = sample_rows(rows, 8)
        origin = float(sample.flat[np.abs(sample - sample.mean(dtype=np.float64)).argmin()])
        sums, squares = moments(rows, origin, workers)
        return float(squares.sum() / cells - (sums.sum() / cells) ** 2)


def _middle(sample: np.ndarray) -> np.ndarray:
    return np.sort(sample, axis=0)[len(sample) // 2].astype(np.float64)


def far_centre(rows: Any) -> np.ndarray | None:
    """A point amid rows that lie far from the origin, or None. It is 0 in sparse columns."""
    if rows.dtype == np.uint8:
        return None
    sample, filled = sample_rows(rows, 15), slice(None)
    if sp.issparse(rows):
        features, counts = np.unique(sample.indices, return_counts=True)
        filled = features[2 * counts > sample.shape[0]]
        sample = sample[:, filled].toarray()
    middle = _middle(sample)
    with np.errstate(over="ignore"):
        spread = np.abs(sample - middle).max(axis=1, initial=0)
        if not np.abs(middle).max(initial=0) > _FAR * _middle(spread):
            return None
    centre = np.zeros(rows.shape[1])
    centre[filled] = middle
    return centre


def exact_gram(rows: Any, function: Function, workers: Workers) -> Gram:
    if sp.issparse(rows):
        return SparseGram(rows, function)
    return DenseGram(rows, function, exact_tile_dtype(rows), workers)


def suits_float32(rows: Any, function: Function) -> bool:
    if function.name != "rbf" or rows.shape[0] < _LEAST_ROUGH_ROWS:
        return False
    if not 1e-20 < function.gamma < 1e20:
        return False
    sample = sample_rows(rows, 10).astype(np.float64)
    with np.errstate(over="ignore"):
        gaps = ((sample[1:] - sample[:-1]) ** 2).sum(axis=1)
    return bool(function.gamma * _middle(gaps) >= _FLATTEST_ROUGH)


def _rough_gram(rows: Any, function: Function, workers: Workers) -> Gram:
    gram: Gram
    if sp.issparse(rows):
        gram = SparseGram(rows, function, np.float32)
        gram.noise = SHAPING_NOISE
        return gram
    noise = SHAPING_NOISE if rows.dtype == np.uint8 else SUMMING_NOISE
    if rows.dtype == np.float64:
        centre, given, rows = _middle(sample_rows(rows, 15)), rows, np.empty(rows.shape, np.float32)

        def narrow(span: slice) -> float:
            with np.errstate(over="ignore"):
                np.subtract(given[span], centre, out=rows[span], casting="same_kind")
            return max(float(rows[span].max()), -float(rows[span].min()))

        farthest = max(workers.map_rows(narrow, len(rows), given[0].nbytes, passes=2))
        noise += 0.25 * UNIT_ROUNDOFF * farthest * math.sqrt(function.gamma)
    tile_dtype = exact_tile_dtype(rows) if rows.dtype == np.uint8 else np.float32
    gram = DenseGram(rows, function, tile_dtype, workers, np.float32)
    gram.noise = noise
    return gram


class _LinearGram(Gram):
    """Products, whose weighed sums go through one vector in the space of the rows."""

    def __init__(self, rows: Any, inner: Gram) -> None:
        super().__init__(inner.formula, inner.terms, inner.seconds)
        self._inner, self.columns_at_once = inner, inner.columns_at_once
        self.times_seconds = inner.seconds / 2
        self._table = lines_of(rows) if sp.issparse(rows) else rows
        self._width, self._row_bytes = rows.shape[1], rows.data.nbytes // len(inner)

    def _pack(self, members: np.ndarray) -> Any:
        return self._inner._pack(members)

    def fill(self, *arguments: Any) -> None:
        self._inner.fill(*arguments)

    def weigh(self, *arguments: Any) -> None:
        self._inner.weigh(*arguments)

    def times(
        self, members: np.ndarray, centres: np.ndarray, coef: np.ndarray, workers: Workers
    ) -> np.ndarray:
        vector, out = np.zeros(self._width), np.empty(len(members))
        add_rows(self._table, centres, coef, vector)
        workers.map_rows(
            lambda span: dot_rows(self._table, members[span], vector, out[span]),
            len(members),
            self._row_bytes,
        )
        return out


def training_gram(
    rows: Any, function: Function, workers: Workers
) -> tuple[Gram, np.ndarray | None]:
    """The fastest Gram of `densest_form` rows, and the origin that a linear one has moved to.

    With coefficients that sum to 0, moving the origin changes only the intercept.
    """
    is_linear = function.name == "linear"
    may_cancel = is_linear or (function.of_gaps and sp.issparse(rows))
    centre = far_centre(rows) if may_cancel else None
    rows = moved(rows, centre)
    gram = exact_gram(rows, function, workers)
    if is_linear:
        return (_LinearGram(rows, gram) if rows.shape[1] <= rows.size else gram), centre
    if (
        suits_float32(rows, function)
        and (rough := _rough_gram(rows, function, workers)).noise < 1e-5
    ):
        rough.exact, gram = gram, rough
    return gram, None
