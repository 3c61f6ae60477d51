"""The Gaussian Gram values of many rows with a few centres, as a matrix."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from fastclf._core.workers import Workers
from fastclf._engines.pairwise.gram.base import Function
from fastclf._engines.pairwise.gram.dense import DenseGram
from fastclf._engines.pairwise.gram.others import SparseGram


def gaussian_units(rows: Any, centres: np.ndarray, gamma: float, workers: Workers) -> np.ndarray:
    function, count = Function("rbf", gamma), rows.shape[0]
    down, across = (
        SparseGram(sp.csr_array(side), function)
        if sp.issparse(rows)
        else DenseGram(side, function, np.float64, workers)
        for side in (rows, centres)
    )
    pieces, out = across.columns(np.arange(len(centres))), np.empty((count, len(centres)))

    def fill(span: slice) -> None:
        for at, piece in enumerate(pieces):
            down.fill(
                np.arange(span.start, span.stop), piece, out[span], at * across.columns_at_once
            )

    workers.map(fill, down.row_tasks(count, len(centres), workers), out.size * down.seconds)
    return out
