"""The distances from sparse rows to dense centres."""

from typing import Any

import numpy as np

from fastclf._core.rows import refuse_overflow
from fastclf._core.workers import Workers, spans
from fastclf._engines.linear.scores import linear_scores
from fastclf._engines.pairwise.centres.cloud import dense_rows
from fastclf._engines.pairwise.postings import line_sums

_BLOCK_CELLS = 1 << 16


def sparse_distances(rows: Any, places: np.ndarray, workers: Workers) -> np.ndarray:
    """By products, unless those cancel."""
    with np.errstate(over="ignore"):
        of_rows = line_sums(rows.indptr, np.square(rows.data, dtype=float))
        sizes = of_rows[:, None] + np.einsum("ij,ij->i", places, places)
    refuse_overflow(sizes.max(), 1e300)
    gaps = sizes - 2 * linear_scores(rows, places, workers)
    near, centres = np.nonzero(gaps < 1e-4 * sizes)
    for span in spans(len(near), max(1, _BLOCK_CELLS // rows.shape[1])):
        direct = dense_rows(rows, near[span]) - places[centres[span]]
        gaps[near[span], centres[span]] = np.einsum("ij,ij->i", direct, direct)
    return np.sqrt(gaps, out=gaps)
