"""Picking the index for a training set."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from fastclf._core.rows import as_bytes
from fastclf._core.sparse import for_kernels
from fastclf._core.workers import Workers
from fastclf._engines.pairwise.copies import ThinnedIndex, earlier_copies
from fastclf._engines.pairwise.dense import DenseIndex
from fastclf._engines.pairwise.given import ForeignIndex, PrecomputedIndex
from fastclf._engines.pairwise.metrics import Measure
from fastclf._engines.pairwise.requests import Index
from fastclf._engines.pairwise.sparse import SparseIndex
from fastclf._engines.pairwise.tree import TreeIndex, suits_tree

_MOST_GROWTH = 32  # dense bytes for each sparse entry
# The inverted index has no bound for the largest gap, so there tiles win whatever they cost.
_TILE_COSTS = {1: 0.02, 2: 0.003, np.inf: 0}


def dense_if_faster(rows: Any, cost_per_feature: float) -> Any:
    """Sparse rows as dense ones if tiles would beat an inverted index, and memory allows.

    Costs are in nanoseconds for a pair of rows.
    """
    count, width = rows.shape
    if count * width > _MOST_GROWTH * rows.nnz + (1 << 16):
        return rows
    shared_features = np.square(np.bincount(rows.indices) / count).sum()
    if width * cost_per_feature > 1.5 + 0.7 * shared_features:
        return rows
    if (narrow := as_bytes(rows.data)) is not None:
        return sp.csr_array((narrow, rows.indices, rows.indptr), shape=rows.shape).toarray()
    fits = count * width * rows.dtype.itemsize <= 2 * _MOST_GROWTH * rows.nnz + (1 << 19)
    return rows.toarray() if fits else rows


def build_index(rows: Any, measure: Measure, workers: Workers) -> Index:
    """`rows` are as `Rows.copy` gives them. The index keeps them and never changes them."""
    if measure.name == "precomputed":
        return PrecomputedIndex(rows.shape[0])
    if measure.is_foreign:
        return ForeignIndex(rows, measure)
    if sp.issparse(rows):
        rows = dense_if_faster(rows, _TILE_COSTS[measure.norm])
    if sp.issparse(rows):
        return SparseIndex(rows, measure)
    rows = for_kernels(rows)  # a loaded model's may be a read-only map
    if measure.name != "cosine" and suits_tree(*rows.shape):
        return TreeIndex(rows, measure, workers)
    if (copies := earlier_copies(rows)) is not None:
        return ThinnedIndex(rows, copies, measure, workers)
    return DenseIndex(rows, measure, workers)
