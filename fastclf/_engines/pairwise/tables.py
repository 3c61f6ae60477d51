"""Tables of all distances from some rows to a fixed block of rows."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastclf._core.rows import as_bytes
from fastclf._core.workers import Workers
from fastclf._engines.pairwise.metrics import Measure
from fastclf._engines.pairwise.packing import as_stored, pack, padded_sums
from fastclf._engines.pairwise.postings import Postings, pairs_of, sized_rows
from fastclf.kernels import tiles
from fastclf.kernels.codes import SQUARES, Coded, describe_bytes
from fastclf.kernels.distances import LANES, SMALLEST_SUM, fill_distances
from fastclf.kernels.matrix import Expansion, finish_cosines, finish_norms, square_as_tiles
from fastclf.kernels.postings import fill_sparse_distances
from fastclf.kernels.tiles import CODE_ZERO, Panels

FEWEST_TILED = 4  # rows on either side
_WIDEST_TILED = 1 << 17
_LEAST_SPARSE_SHARE, _LEAST_SPARSE_COSINE = 1 / 16, 2.0**-10


def _code_squares(rows: np.ndarray) -> np.ndarray:
    coded = Coded(rows, np.empty((len(rows), 3)))
    describe_bytes(coded)
    return coded.facts[:, SQUARES].copy()


def _safe_squares(rows: np.ndarray) -> np.ndarray:
    """Sums of squares, or NaN where the product of two could leave float64's range."""
    square_as_tiles(rows, squares := np.zeros(len(rows) + 3))
    squares = squares[: len(rows)]
    return np.where((squares > 1e-140) & (squares < 1e140), squares, np.nan)


def _has_tiny_values(rows: np.ndarray) -> bool:
    return rows.dtype == np.float64 and bool(((np.abs(rows) < 1e-120) & (rows != 0)).any())


class DenseTable:
    """Direct float64 sums, or exact integer ones where both sides hold bytes."""

    def __init__(self, rows: np.ndarray, measure: Measure, workers: Workers) -> None:
        self._rows, self._measure, self._workers = rows, measure, workers
        self._metric = measure.for_kernels(rows.shape[1])
        self._bytes = as_bytes(rows) if as_bytes(rows[:1]) is not None else None

    @cached_property
    def _byte_panels(self) -> Panels:
        assert self._bytes is not None
        return pack(tiles.BYTE_TERMS[self._measure.norm], self._bytes)

    @cached_property
    def _float_panels(self) -> Panels:
        term = tiles.FLOAT_TERMS[self._measure.norm]
        if self._measure.name == "cosine":
            term = tiles.Products
        elif term is tiles.SquaredGaps and self._rows.shape[1] < LANES:
            term = tiles.PlainSquaredGaps
        return pack(term, self._rows, float_dtype=np.float64)

    @cached_property
    def _code_squares(self) -> np.ndarray:
        assert self._bytes is not None
        return _code_squares(self._bytes)

    @cached_property
    def _squares(self) -> np.ndarray:
        return _safe_squares(self._rows)

    def distances_from(self, others: Any) -> np.ndarray:
        """A row for each of `others`. It may have more rows and columns, which mean nothing."""
        others = others.toarray() if sp.issparse(others) else others
        (count, width), name = self._rows.shape, self._measure.name
        few = min(count, len(others)) < FEWEST_TILED
        if few or name == "minkowski" or width > _WIDEST_TILED:
            table, doubtful = np.full((len(others), count), np.nan), 1
        elif name == "cosine":
            table = self._products(others)
            doubtful = finish_cosines(table, _safe_squares(others), self._squares, 0.0)
        else:
            table, expansion = self._gap_sums(others)
            doubtful = finish_norms(table, expansion, name == "euclidean")
        if doubtful:
            fill_distances(self._metric, others, self._rows, table, self._workers.stop)
        return table

    def _byte_sums(self, others: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        if self._bytes is None or (narrow := as_bytes(others)) is None:
            return None
        return padded_sums(self._byte_panels, as_stored(narrow), slice(0, len(others))), narrow

    def _float_sums(self, others: np.ndarray) -> np.ndarray:
        return padded_sums(self._float_panels, as_stored(others), slice(0, len(others)))

    def _products(self, others: np.ndarray) -> np.ndarray:
        if not (exact := self._byte_sums(others)):
            return self._float_sums(others)
        table, narrow = exact
        cells = table[: len(others), : len(self._rows)]
        cells += CODE_ZERO * (narrow.sum(axis=1, dtype=np.uint32)[:, None] - self._zero_sum)
        cells += self._shifted_sums
        return table

    @property
    def _zero_sum(self) -> float:
        return float(CODE_ZERO * self._rows.shape[1])

    @cached_property
    def _shifted_sums(self) -> np.ndarray:
        return np.asarray(CODE_ZERO * self._rows.sum(axis=1, dtype=np.float64))

    @cached_property
    def _is_tiny(self) -> bool:
        return _has_tiny_values(self._rows)

    def _may_vanish(self, others: np.ndarray, table: np.ndarray) -> bool:
        """Whether a squared gap may have underflowed. If not, copies need no second look."""
        if self._is_tiny or others.dtype != np.float64:
            return self._is_tiny
        is_suspect = others.size < table.size or table[: len(others)].min() < SMALLEST_SUM
        return is_suspect and _has_tiny_values(others)

    def _gap_sums(self, others: np.ndarray) -> tuple[np.ndarray, Expansion]:
        plain = Expansion(np.zeros(len(others)), np.zeros(len(self._rows)), 1.0, 0.0, 0.0)
        squared = self._measure.norm == 2
        if not (exact := self._byte_sums(others)):
            table = self._float_sums(others)
            may_vanish = squared and self._may_vanish(others, table)
            return table, plain._replace(least_sum=SMALLEST_SUM * may_vanish)
        table, narrow = exact
        if squared:
            return table, Expansion(_code_squares(narrow), self._code_squares, -2.0, 0.0, 0.0)
        return table, plain


class SparseTable:
    """Sizes less overlaps; a pair for which that loses over four bits is measured directly."""

    def __init__(self, rows: Any, measure: Measure, workers: Workers) -> None:
        self._measure, self._workers, self._width = measure, workers, rows.shape[1]
        self._rows = sized_rows(rows, measure)
        self._postings = Postings(self._rows.seen, self._width)

    def distances_from(self, others: Any) -> np.ndarray:
        measure, across = self._measure, self._rows.sizes
        queries = sized_rows(others, measure)
        down = queries.sizes
        if measure.name == "minkowski" or measure.norm == math.inf:
            table, doubtful = np.full((len(down), len(across)), np.nan), 1
        else:
            renumbered = self._postings.renumbered(queries.seen)
            table = self._postings.overlaps(renumbered, slice(0, len(down)), measure.norm == 1)
            if measure.name == "cosine":
                doubtful = finish_cosines(table, down, across, _LEAST_SPARSE_COSINE)
            else:
                expansion = Expansion(down, across, -2.0, _LEAST_SPARSE_SHARE, SMALLEST_SUM)
                doubtful = finish_norms(table, expansion, measure.name == "euclidean")
        if doubtful:
            pairs = pairs_of(queries, self._rows, measure, self._width)
            fill_sparse_distances(pairs, 0, table, self._workers.stop)
        return table


def table_for(rows: Any, measure: Measure, workers: Workers) -> DenseTable | SparseTable:
    """`rows` are as `Rows.read` gives them, and the measure is compiled."""
    return (SparseTable if sp.issparse(rows) else DenseTable)(rows, measure, workers)
