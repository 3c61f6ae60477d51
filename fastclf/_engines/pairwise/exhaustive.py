"""Searching without a filter: for small searches, and those that want much of the rows."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from fastclf._core.buffers import aligned_zeros, round_up
from fastclf._core.sparse import csr_parts
from fastclf._core.workers import spans
from fastclf._engines.pairwise.metrics import Measure
from fastclf._engines.pairwise.requests import LARGEST_LATE_BYTES, Request
from fastclf._engines.pairwise.tables import DenseTable
from fastclf.kernels.distances import LANES
from fastclf.kernels.exhaustive import BAND_ROWS, Band, measure_band, offer_rows
from fastclf.kernels.postings import Lines, Pairs, fill_sparse_distances
from fastclf.kernels.topk import TRAY, offer_table

_BAND_BYTES, _TABLE_CELLS = 128 << 10, 1 << 16
_LEAST_SPARSE_SHARE = 1 / 8


def query_room(queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For one query, in the type that it is measured in."""
    is_bytes = queries.dtype == rows.dtype == np.uint8
    return aligned_zeros(rows.shape[1:], np.uint8 if is_bytes else np.float64)


def measure_all(request: Request, rows: np.ndarray, measure: Measure) -> None:
    """Answer dense queries from dense rows."""
    queries, width, (top, end, _) = request.queries, rows.shape[1], request.share.indices(len(rows))
    rows, stop = rows[top:end], request.workers.stop
    if width < LANES and measure.is_sum and len(queries) * len(rows) > _TABLE_CELLS >> 2:
        # Rows this narrow are summed left to right, as a tile sums them.
        length = round_up(min(_TABLE_CELLS // len(queries) + 1, 1 << 12), 2 * TRAY)
        for span in spans(len(rows), length):
            if stop[0]:
                return
            table = DenseTable(rows[span], measure, request.workers).distances_from(queries)
            table = np.ascontiguousarray(table[: len(queries), : span.stop - span.start])
            offer_table(table, top + span.start, request.groups, request.best)
        return
    bands = top, max(1, min(_BAND_BYTES // rows[0].nbytes, 16 * TRAY))
    answers = request.groups, request.best, query_room(queries, rows), stop
    offer_rows(measure.for_kernels(width), queries, rows, bands, *answers)


class AllSparseRows:
    """Bands of the rows, which are laid out when a search first needs them."""

    def __init__(self, rows: Lines, width: int, measure: Measure) -> None:
        self._rows, self._width, self._norm = rows, width, measure.norm
        self._spans = spans(len(rows.starts) - 1, BAND_ROWS)
        self._bands: dict[int, Lines] = {}
        size = 12 * len(rows.values) + 8 * width * len(self._spans)
        self._is_open = measure.is_sum and size <= LARGEST_LATE_BYTES

    def pays(self, expected: float) -> bool:
        is_crowded = expected > _LEAST_SPARSE_SHARE * self._spans[-1].stop + 2 * TRAY
        return self._is_open and is_crowded

    def _by_lane(self, rows: Lines) -> Any:
        """A CSR matrix whose features go lane after lane."""
        depth, (steps, lanes) = self._width // LANES, np.divmod(rows.indices, LANES)
        features = np.where(steps < depth, lanes * depth + steps, rows.indices)
        shape = len(rows.starts) - 1, self._width
        return sp.csr_array((rows.values, features, rows.starts), shape=shape)

    def _laid_out(self) -> list[Lines]:
        """A band at a time, so that threads which come together keep one copy."""
        starts, indices, values = self._rows
        for at, span in enumerate(self._spans):
            if at not in self._bands:
                entries = slice(starts[span.start], starts[span.stop])
                own = starts[span.start : span.stop + 1] - entries.start
                band = self._by_lane(Lines(own, indices[entries], values[entries]))
                self._bands.setdefault(at, Lines(*csr_parts(band.tocsc())))
        return [self._bands[at] for at in range(len(self._spans))]

    def answer(self, request: Request, pairs: Pairs) -> None:
        queries = Lines(*csr_parts(self._by_lane(pairs.queries).sorted_indices()))
        sums, stop = aligned_zeros((LANES + 1, BAND_ROWS)), request.workers.stop
        for span, lines in zip(self._spans, self._laid_out(), strict=True):
            if stop[0]:
                return
            table = np.empty((len(queries.starts) - 1, span.stop - span.start))
            measure_band(pairs.metric, Band(lines, self._norm, sums), queries, table)
            fill_sparse_distances(pairs, span.start, table, stop)
            offer_table(table, span.start, request.groups, request.best)
