"""Weighed sums of Gram values between queries and a fixed set of rows, the centres."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from fastclf._core.buffers import round_up
from fastclf._core.rows import as_bytes
from fastclf._core.sparse import moved
from fastclf._core.workers import Workers, spans
from fastclf._engines.linear.scores import linear_scores
from fastclf._engines.pairwise.gram.base import Columns, Function, Gram
from fastclf._engines.pairwise.gram.choice import (
    SUMMING_NOISE,
    densest_form,
    far_centre,
    suits_float32,
)
from fastclf._engines.pairwise.gram.dense import DenseGram, SpareStrips, exact_tile_dtype
from fastclf._engines.pairwise.gram.others import SparseGram
from fastclf.kernels.gram import OUTPUT_LANES, Weights

_FLOAT32_ERROR = 1e-4  # of an output, with room to spare
_LEAST_FLOAT32_WIDTH = 64
_LEAST_PRODUCT_WIDTH, _NEAR_ORIGIN = 24, 64
_DENSIFIED_CELLS = 1 << 21
_FEW_QUERIES = 8  # whose scratch is small, and slower to make than to use

Pieces = list[tuple[Columns, Weights]]


def exposure(squares: Any, magnitudes: Any) -> Any:
    """A generous multiple of one value's typical error, for a weighed sum of values.

    It takes the weights' sums of squares and of magnitudes. Errors are mostly independent,
    but equal values share theirs.
    """
    return np.maximum(8 * np.sqrt(squares), magnitudes / 8)


class Mixture(NamedTuple):
    """Centre j of segment s adds coef[c, j] times its Gram value to output slots[s, c]."""

    coef: np.ndarray
    starts: np.ndarray
    slots: np.ndarray
    outputs: int

    @classmethod
    def dense(cls, coef: np.ndarray) -> Mixture:
        """Every centre adds to every output: `coef` is (output, centre)."""
        outputs, count = coef.shape
        return cls(coef, np.array([0, count]), np.arange(outputs, dtype=np.int32)[None], outputs)

    def weights(self, span: slice) -> Weights:
        """The part for the centres in `span`."""
        count = len(self.coef)
        coef = np.zeros((span.stop - span.start, round_up(count, OUTPUT_LANES) if count > 1 else 1))
        coef[:, :count] = self.coef[:, span].T
        starts = np.minimum(np.maximum(self.starts, span.start), span.stop) - span.start
        used = np.flatnonzero(starts[1:] > starts[:-1])
        return Weights(coef, np.append(starts[used], len(coef)), self.slots[used])

    def pieces(self, gram: Gram, centres: np.ndarray, workers: Workers) -> Pieces:
        def prepare(span: slice) -> tuple[Columns, Weights]:
            return gram.columns(centres[span])[0], self.weights(span)

        parts = spans(len(centres), gram.columns_at_once)
        return workers.map(prepare, parts, len(centres) * gram.seconds * 150)

    def apply(
        self, gram: Gram, members: np.ndarray, centres: np.ndarray, workers: Workers
    ) -> np.ndarray:
        """The outputs for some of a Gram's rows, with others as the centres."""
        out = np.zeros((len(members), self.outputs))
        gram.add_weighed(members, self.pieces(gram, centres, workers), out, workers)
        return out

    def matrix(self) -> Any:
        """As a sparse (output, centre) matrix."""
        c, j = np.nonzero(self.coef)
        slots = self.slots[np.searchsorted(self.starts, j, "right") - 1, c]
        return sp.csr_array((self.coef[c, j], (slots, j)), shape=(self.outputs, self.coef.shape[1]))


class Expansion:
    """The centres are packed on first use, for each precision that queries call for.

    For the linear function, each output's coefficients must sum to 0.
    """

    def __init__(self, centres: Any, function: Function, mixture: Mixture) -> None:
        self._given, self._function, self.mixture = centres, function, mixture
        self._pieces: dict[Any, Pieces] = {}
        self._strips: SpareStrips = {}

    @cached_property
    def _frame(self) -> tuple[Any, np.ndarray | None]:
        """The centres as they are used, and the origin that queries must move to."""
        centres = densest_form(self._given)
        if self._function.name == "linear":
            return moved(centres, far_centre(centres)), None
        may_cancel = self._function.of_gaps and sp.issparse(centres)
        origin = far_centre(centres) if may_cancel else None
        return moved(centres, origin), origin

    @cached_property
    def hyperplanes(self) -> Any:
        """The linear function's weights, (output, feature)."""
        if not self._given.shape[0]:
            return np.zeros((self.mixture.outputs, self._given.shape[1]))
        centres, matrix = self._frame[0], self.mixture.matrix()
        if sp.issparse(centres):
            return matrix @ centres
        parts = spans(len(centres), max(1, _DENSIFIED_CELLS // centres.shape[1]))
        if len(parts) == 1:
            return matrix @ centres
        return sum(matrix[:, part] @ centres[part] for part in parts)

    @cached_property
    def _allows_float32(self) -> bool:
        centres = self._frame[0]
        if centres.dtype != np.float32 or centres.shape[1] < _LEAST_FLOAT32_WIDTH:
            return False
        sizes = abs(self.mixture.matrix())
        error = SUMMING_NOISE * exposure((sizes * sizes).sum(axis=1), sizes.sum(axis=1)).max()
        return bool(error <= _FLOAT32_ERROR) and suits_float32(centres, self._function)

    @cached_property
    def _is_near_origin(self) -> bool:
        """Then products lose only a few digits of an RBF value: a far query's is 0 anyway."""
        centres = self._frame[0]
        if centres.shape[1] < _LEAST_PRODUCT_WIDTH:
            return False
        with np.errstate(over="ignore"):
            longest = np.einsum("ij,ij->i", centres, centres, dtype=np.float64).max()
            return bool(self._function.gamma * longest < _NEAR_ORIGIN)

    @cached_property
    def _holds_flags(self) -> bool:
        return exact_tile_dtype(self._frame[0]) == np.bool_

    def _maker(self, queries: Any, workers: Workers) -> tuple[Any, Callable[[Any], Gram]]:
        """How to make Grams of these queries and of the centres, and a key for that way."""
        centres = self._frame[0]
        if sp.issparse(centres):
            return "sparse", lambda rows: SparseGram(sp.csr_array(rows), self._function)
        dtype = np.dtype(np.float64)
        if queries.dtype == centres.dtype and (queries.dtype == np.uint8 or self._allows_float32):
            dtype = queries.dtype
            if self._holds_flags:
                dtype = exact_tile_dtype(queries)
        strips = self._strips if len(queries) <= _FEW_QUERIES else None
        by_products = dtype == np.float64 and self._is_near_origin
        return dtype, lambda rows: DenseGram(
            rows, self._function, dtype, workers, strips=strips, by_products=by_products
        )

    def evaluate(self, queries: Any, workers: Workers) -> np.ndarray:
        """(query, output) sums, for rows in the kernels' form."""
        count, width = queries.shape
        if not self._given.shape[0]:
            return np.zeros((count, self.mixture.outputs))
        centres, origin = self._frame
        if self._function.name == "linear" and self.mixture.outputs <= centres.shape[0]:
            return linear_scores(queries, self.hyperplanes, workers)
        if sp.issparse(queries) and not sp.issparse(centres):
            parts = spans(count, max(1, _DENSIFIED_CELLS // width))
            return np.vstack([self.evaluate(queries[part].toarray(), workers) for part in parts])
        if centres.dtype == np.uint8 and (narrow := as_bytes(queries)) is not None:
            queries = narrow
        key, make = self._maker(queries, workers)
        if key not in self._pieces:
            everyone = np.arange(centres.shape[0])
            self._pieces[key] = self.mixture.pieces(make(centres), everyone, workers)
        out = np.zeros((count, self.mixture.outputs))
        make(moved(queries, origin)).add_weighed(np.arange(count), self._pieces[key], out, workers)
        return out
