"""Sums of Parzen windows over each class's rows, in log space."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from fastclf._core.buffers import round_up
from fastclf._core.rows import Rows
from fastclf._core.workers import Workers, spans
from fastclf._engines.pairwise.metrics import Measure
from fastclf._engines.pairwise.tables import table_for
from fastclf.kernels.votes import EXPONENTIAL, GAUSSIAN, Densities, add_windows

_TABLE_CELLS = 1 << 16
_BLOCK_VALUES = 1 << 19


class Windows(NamedTuple):
    rows: Any  # as `Rows.copy` gives them, sorted by label
    labels: np.ndarray
    weights: np.ndarray  # above 0
    window: int

    def log_sums(
        self, queries: Rows, bandwidths: np.ndarray, workers: Workers, own: np.ndarray | None = None
    ) -> np.ndarray:
        """out[bandwidth, query, class], up to a constant for each bandwidth and query.

        `bandwidths[bandwidth, query]` may be 0. A query leaves out its `own` row.
        """
        count, width = self.rows.shape
        terms = self.rows.nnz / count if sp.issparse(self.rows) else width
        seconds = (len(queries) + 4) * count * (1e-9 * len(bandwidths) + terms * 2e-11)
        threads, most = workers.threads_for(seconds), max(1, _BLOCK_VALUES // int(terms + 1))
        size = min(most, 256, round_up(-(-len(queries) // threads), 64))
        out = np.empty((len(bandwidths), len(queries), self.labels[-1] + 1))

        def fill(block: slice) -> None:
            left_out = None if own is None else own[block]
            part = queries.read(block)
            out[:, block] = self._block(part, bandwidths[:, block], workers, left_out)
            workers.advance(block.stop - block.start)

        workers.map(fill, spans(len(queries), size), seconds)
        return out

    def _block(
        self, queries: Any, bandwidths: np.ndarray, workers: Workers, own: np.ndarray | None
    ) -> np.ndarray:
        is_gaussian, is_sparse = self.window == GAUSSIAN, sp.issparse(self.rows)
        if sp.issparse(queries) != is_sparse:
            queries = sp.csr_array(queries) if is_sparse else queries.toarray()
        (count, width), n_classes = queries.shape, self.labels[-1] + 1
        with np.errstate(divide="ignore", over="ignore"):
            rates = 0.5 / np.square(bandwidths) if is_gaussian else 1 / bandwidths
        rates = np.ascontiguousarray(rates.clip(5e-324, 1e308))
        sums, nearest = np.zeros((n_classes, *rates.shape)), np.full((n_classes, count), np.inf)
        densities = Densities(self.window, rates, sums, nearest, np.empty(count))
        table = table_for(
            queries, Measure("sqeuclidean" if is_gaussian else "euclidean", {}), workers
        )
        size = _TABLE_CELLS // count
        size = size if is_sparse else min(size, 4 * _BLOCK_VALUES // width + 1)
        for span in spans(len(self.labels), round_up(size, 48)):
            if workers.stop[0]:
                return np.zeros(())
            cells = table.distances_from(self.rows[span])
            if own is not None:
                inside = np.flatnonzero((own >= span.start) & (own < span.stop))
                cells[own[inside] - span.start, inside] = np.inf
            add_windows(cells, self.labels[span], self.weights[span], densities)
        closest = nearest.min(axis=0)
        if closest.max() == np.inf:
            raise ValueError("The distance to a row overflows float64. Scale the features down.")
        with np.errstate(divide="ignore", over="ignore"):
            logs = np.log(sums)
            if self.window <= EXPONENTIAL:
                logs -= (nearest - closest)[:, None] * rates
        return logs.transpose(1, 2, 0)
