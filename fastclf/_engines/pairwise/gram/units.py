"""The Gram values of many rows with a few centres, as a matrix."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from fastclf._core.sparse import moved
from fastclf._core.workers import Workers
from fastclf._engines.pairwise.gram.base import Function
from fastclf._engines.pairwise.gram.choice import far_centre
from fastclf._engines.pairwise.gram.dense import DenseGram
from fastclf._engines.pairwise.gram.others import SparseGram


def gram_matrix(rows: Any, centres: Any, function: Function, workers: Workers) -> np.ndarray:
    """In float64. Sparse centres need sparse rows."""
    count, width = rows.shape[0], centres.shape[0]
    if function.of_gaps and sp.issparse(rows):  # their distances come from products, which cancel
        origin = far_centre(rows)
        rows, centres = moved(rows, origin), moved(centres, origin)
    down, across = (
        SparseGram(sp.csr_array(side), function)
        if sp.issparse(rows)
        else DenseGram(side, function, np.float64, workers)
        for side in (rows, centres)
    )
    pieces, out = across.columns(np.arange(width)), np.empty((count, width))

    def fill(span: slice) -> None:
        for at, piece in enumerate(pieces):
            down.fill(
                np.arange(span.start, span.stop), piece, out[span], at * across.columns_at_once
            )

    workers.map(fill, down.row_tasks(count, width, workers), out.size * down.seconds)
    return out
