"""The index of sparse rows."""

import math
from typing import Any

import numpy as np

from fastclf._core.rows import Rows
from fastclf._core.workers import spans
from fastclf._engines.pairwise.exhaustive import AllSparseRows
from fastclf._engines.pairwise.metrics import Measure
from fastclf._engines.pairwise.postings import Postings, pairs_of, sized_rows
from fastclf._engines.pairwise.requests import Index, Request
from fastclf.kernels.postings import Sizes, offer_overlaps

_TABLE_CELLS = 1 << 16


class SparseIndex(Index):
    def __init__(self, rows: Any, measure: Measure) -> None:
        self.count, self._width = rows.shape
        self._measure, self._rows = measure, sized_rows(rows, measure)
        self._postings = Postings(self._rows.seen, self._width)
        # The roundings of a size and of an overlap are both at most one for each entry.
        self._row_sizes = self._rows.sizes * (1 - (self._rows.longest + 8) * 2.0**-50)
        if measure.norm == math.inf:  # no bound is known, so every row is measured
            self._row_sizes.fill(np.nan)
        self._all_rows = AllSparseRows(self._rows.given, self._width, measure)
        self.block_rows = 128
        self.seconds_per_query = self.count * 2e-9 + rows.nnz * 1e-10

    def bytes_per_query(self, queries: Rows) -> int:
        return 6 * queries.row_bytes if queries.is_sparse else 48 * queries.shape[1]

    def _is_crowded(self, request: Request, own: np.ndarray, overlaps: np.ndarray) -> bool:
        """A guess, from a sample of the first query's bounds, for a radius search."""
        radius, step = request.best.farthest[0], self.count // 256 + 1
        with np.errstate(all="ignore"):
            bounds = own[0] + self._row_sizes[::step] - 2 * overlaps[0, ::step]
            limit = radius * radius if self._measure.name == "euclidean" else radius
        return self._all_rows.pays(step * int(np.count_nonzero(~(bounds > limit))))

    def answer(self, request: Request) -> None:
        measure, stop = self._measure, request.workers.stop
        queries = sized_rows(request.queries, measure)
        pairs = pairs_of(queries, self._rows, measure, self._width)
        if self._all_rows.pays(request.expected):
            self._all_rows.answer(request, pairs)
            return
        own = queries.sizes * (1 - (queries.longest + self._rows.longest + 8) * 2.0**-50)
        kind = measure.norm == 2, measure.name == "cosine"
        sizes = Sizes(own, self._row_sizes, *kind, np.empty(self.count))
        renumbered = self._postings.renumbered(queries.seen)
        for span in spans(len(own), max(1, _TABLE_CELLS // self.count)):
            if stop[0]:
                return
            overlaps = self._postings.overlaps(renumbered, span, gaps=measure.norm == 1)
            if not span.start and not request.k and self._is_crowded(request, own, overlaps):
                self._all_rows.answer(request, pairs)
                return
            offer_overlaps(pairs, sizes, span.start, overlaps, request.groups, request.best, stop)
