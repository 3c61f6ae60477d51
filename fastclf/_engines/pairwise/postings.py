"""Sparse rows as an inverted index: for each feature, the rows that have it."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from fastclf._core.sparse import csr_parts
from fastclf._engines.pairwise.metrics import Measure
from fastclf.kernels.distances import LANES, LARGEST_SUM, SMALLEST_SUM
from fastclf.kernels.postings import Common, Lines, Pairs, sum_overlaps

_COMMON_SHARE = 0.2  # of the rows


def lines_of(matrix: Any) -> Lines:
    """A canonical CSR matrix, or dense rows, in the kernels' form."""
    return Lines(*csr_parts(matrix if sp.issparse(matrix) else sp.csr_array(matrix), np.float64))


def line_sums(starts: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """The sum of each row's terms."""
    sums, filled = np.zeros(len(starts) - 1), starts[1:] > starts[:-1]
    sums[filled] = np.add.reduceat(terms[: starts[-1]], starts[:-1][filled])
    return sums


class Postings:
    """Memory follows the number of entries, however many features there are."""

    def __init__(self, rows: Lines, width: int) -> None:
        self.count, self._features = len(rows.starts) - 1, None
        if width > 2 * len(rows.indices) + (1 << 16):
            # The last feature, which no row has, stands for all the others that none has.
            self._features = np.append(np.unique(rows.indices), width)
            rows, width = self.renumbered(rows), len(self._features)
        by_row = sp.csr_array(tuple(reversed(rows)), shape=(self.count, width))
        by_feature = by_row.tocsc()
        self._lines = Lines(*csr_parts(by_feature))
        common = np.flatnonzero(np.diff(by_feature.indptr) > _COMMON_SHARE * self.count + 16)
        self._common = Common(np.full(width, -1, np.int32), by_feature[:, common].T.toarray("C"))
        self._common.column_of[common] = np.arange(len(common))

    def renumbered(self, queries: Lines) -> Lines:
        """Queries as `overlaps` takes them."""
        if self._features is None:
            return queries
        positions = np.searchsorted(self._features, queries.indices).astype(np.int32)
        positions[self._features[positions] != queries.indices] = len(self._features) - 1
        return queries._replace(indices=positions)

    def overlaps(self, queries: Lines, span: slice, gaps: bool = False) -> np.ndarray:
        """The dot products of the renumbered queries in `span` (down) with all rows (across)."""
        out = np.empty((span.stop - span.start, self.count))
        sum_overlaps(self._lines, self._common, queries, span.start, gaps, out)
        return out


class SizedRows(NamedTuple):
    """Sparse rows, and how a metric's filter sees them."""

    given: Lines
    seen: Lines  # for the cosine, at length 1
    sizes: np.ndarray  # sums of squares or magnitudes; NaN where those are not safe to use
    longest: int  # entries in a row


def sized_rows(matrix: Any, measure: Measure) -> SizedRows:
    seen = given = lines_of(matrix)
    lengths = np.diff(given.starts)
    with np.errstate(all="ignore"):
        terms = np.abs(given.values) if measure.norm == 1 else np.square(given.values)
        sizes = line_sums(given.starts, terms)
        sizes[sizes > LARGEST_SUM] = np.nan
        if measure.name == "cosine":
            sizes[sizes < SMALLEST_SUM] = np.nan
            seen = given._replace(values=given.values / np.repeat(np.sqrt(sizes), lengths))
            sizes /= sizes
    return SizedRows(given, seen, sizes, int(lengths.max()))


def pairs_of(queries: SizedRows, rows: SizedRows, measure: Measure, width: int) -> Pairs:
    """Each thread needs its own."""
    room = min(width, LANES * (queries.longest + rows.longest))
    norm = measure.norm if measure.is_sum else 0.0
    scratch = np.zeros((3, room)), np.empty(LANES, np.int64), norm, np.empty((LANES, 1))
    return Pairs(measure.for_kernels(width), queries.given, rows.given, width, *scratch)
