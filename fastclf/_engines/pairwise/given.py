"""Indexes over distances that come from elsewhere: precomputed, or by another library's metric."""

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.metrics import DistanceMetric, pairwise_distances
from sklearn.neighbors import VALID_METRICS

from fastclf._core.rows import Rows
from fastclf._core.sparse import csr_parts, for_kernels
from fastclf._core.workers import spans
from fastclf._engines.pairwise.metrics import Measure
from fastclf._engines.pairwise.requests import Index, Request
from fastclf.kernels.topk import offer_graph, offer_table


def check_distances(matrix: Any) -> None:
    values = matrix.data if sp.issparse(matrix) else matrix
    if values.size and values.min() < 0:
        raise ValueError("Negative values in data passed to precomputed distance matrix.")


class PrecomputedIndex(Index):
    """A query is its distances to the rows. In a sparse one, only stored entries count."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.block_rows = max(64, (1 << 18) // count)
        self.seconds_per_query = count * 1e-9

    def bytes_per_query(self, queries: Rows) -> int:
        return 2 * queries.row_bytes

    def answer(self, request: Request) -> None:
        check_distances(request.queries)
        if sp.issparse(request.queries):
            offer_graph(*csr_parts(request.queries, np.float64), request.groups, request.best)
        else:
            offer_table(request.queries, 0, request.groups, request.best)


class ForeignIndex(Index):
    """Measures every pair with scikit-learn's or SciPy's metric, or the user's function."""

    if_missing = "The metric gave NaN for the others."
    if_infinite = "The metric gave an infinite distance to a neighbor. Lower n_neighbors."

    def __init__(self, rows: Any, measure: Measure) -> None:
        self._rows, (self.count, width) = rows, rows.shape
        name, params = measure
        self._takes_sparse, self._dtype = callable(name), bool if name == "yule" else np.float64
        if name == "seuclidean" and "V" not in params:
            raise ValueError("metric='seuclidean' needs metric_params={'V': the variances}.")
        if name in VALID_METRICS["ball_tree"]:
            name = DistanceMetric.get_metric(name, **params)
        is_object = hasattr(name, "pairwise")
        options = {"metric": name, "ensure_all_finite": False, **params}
        self._table = name.pairwise if is_object else partial(pairwise_distances, **options)
        if self._takes_sparse:
            # Python functions hold the GIL, and the calling thread hears Ctrl-C between them.
            self.seconds_per_query, width = 0.0, 1 if sp.issparse(rows) else width
        else:
            self.seconds_per_query = self.count * (width + 8) * 2e-9
        self._piece_rows = max(1, min(1 << 13, (1 << 19) // width))
        self.block_rows = 64

    def _plain(self, rows: Any) -> Any:
        if sp.issparse(rows) and not self._takes_sparse:
            rows = rows.toarray()
        return rows.astype(self._dtype, copy=False)

    def answer(self, request: Request) -> None:
        queries = self._plain(request.queries)
        for span in spans(self.count, self._piece_rows):
            if request.workers.stop[0]:
                return
            table = for_kernels(self._table(queries, self._plain(self._rows[span])), np.float64)
            offer_table(table, span.start, request.groups, request.best)
