"""The index of rows with few features: a k-d tree."""

from functools import partial

import numpy as np
import scipy.sparse as sp

from fastclf._core.buffers import aligned_zeros
from fastclf._core.workers import Workers, spans
from fastclf._engines.pairwise.dense import DenseIndex
from fastclf._engines.pairwise.exhaustive import measure_all
from fastclf._engines.pairwise.filters import UNLIMITED
from fastclf._engines.pairwise.metrics import Measure
from fastclf._engines.pairwise.requests import Index, Request
from fastclf.kernels import kdtree
from fastclf.kernels.kdtree import LARGEST_SAMPLE, LEAF_LANES, Spare, Tree, Walk

_LEAF_ROWS = 32
_ALWAYS_PRUNES = 5  # features; with more, it depends on the data
_MAY_PRUNE = 15
_CROWDED_SHARE = 0.2  # of the rows; if more are wanted, measuring all is faster
_SORTED_FROM = 1 << 14  # rows; a smaller tree stays in cache whatever the order of the queries


def suits_tree(count: int, width: int) -> bool:
    return width <= _ALWAYS_PRUNES or (width <= _MAY_PRUNE and not 512 < count < 2 ** (width + 6))


def build_tree(rows: np.ndarray, workers: Workers) -> Tree:
    count, width = rows.shape
    levels = ((count - 1) // _LEAF_ROWS).bit_length()
    leaves, dtype = 1 << levels, np.promote_types(rows.dtype, np.float32)
    shape = width, count + LEAF_LANES
    tree = Tree(
        np.zeros(shape, dtype),
        np.empty(count, np.int32),
        np.empty((2 * leaves, 2), np.int64),
        np.empty(leaves, np.uint8),
        np.empty(leaves),
        np.empty((2 * leaves, 2, width), dtype),
    )
    spare = Spare(np.empty(shape, dtype), np.empty(count, np.int32), np.empty(count, np.uint32))
    first = spare if levels % 2 else tree

    def lay_out(span: slice) -> None:
        first.points[:, span], first.rows[span] = rows[span].T, np.arange(span.start, span.stop)

    workers.map_rows(lay_out, count, width * rows.itemsize, passes=3)
    tree.spans[1] = 0, count

    def split(depth: int, root: int) -> None:
        kdtree.split_nodes(tree, spare, root, depth, np.empty(LARGEST_SAMPLE), workers.stop)

    def finish(root: int) -> None:
        # Small subtrees are split to the end one by one, while they are in cache.
        split(levels - shared, root)
        if not workers.stop[0]:
            kdtree.fit_boxes(tree, root, levels - shared + 1)

    seconds_per_level = count * (width + 2) * 1e-9
    shared = max(0, levels - 10)
    for level in range(shared):
        workers.map(partial(split, 1), range(1 << level, 2 << level), seconds_per_level)
    workers.map(finish, range(1 << shared, 2 << shared), seconds_per_level * (levels - shared))
    kdtree.fit_boxes(tree, 1, shared)
    return tree


class TreeIndex(Index):
    """Where the tree may fail to prune, queries that it cannot narrow down go to tiles."""

    def __init__(self, rows: np.ndarray, measure: Measure, workers: Workers) -> None:
        self.count, width = rows.shape
        self._measure, self._metric = measure, measure.for_kernels(width)
        self._rows, self._tree = rows, build_tree(rows, workers)
        may_fail = width > _ALWAYS_PRUNES and self.count > 512
        self._tiles = DenseIndex(rows, measure, workers) if may_fail else None
        self.block_rows = 1 << (12 if may_fail else 15)
        self.seconds_per_query = min(self.count * 1e-8, 3e-7 * 2 ** (width / 2))

    def answer(self, request: Request) -> None:
        queries, tree = request.queries, self._tree
        queries = queries.toarray() if sp.issparse(queries) else queries
        if request.expected > _CROWDED_SHARE * self.count + _LEAF_ROWS:
            measure_all(request._replace(queries=queries), self._rows, self._measure)
            return
        order = np.arange(len(queries))
        wide = queries.astype(np.float64, copy=False)
        if self.count >= _SORTED_FROM and len(queries) > 256:
            kdtree.find_leaves(tree, wide, order)
            order = np.argsort(order)
        budget = self.count // 12 + 64 * request.wanted if self._tiles else UNLIMITED
        stack = np.empty(64, np.int64), np.empty(64)
        scratch = np.empty(wide.shape[1]), aligned_zeros((LEAF_LANES,))
        walk = Walk(self._metric, self._measure.norm, budget, *stack, *scratch)
        abandoned = np.ones(len(queries), bool)

        def search(chosen: np.ndarray) -> None:
            answers = request.groups, request.best, abandoned, request.workers.stop
            kdtree.search_tree(tree, walk, wide, chosen, *answers)

        if self._tiles is None:
            search(order)
            return
        probed = np.arange(len(order)) % 64 == 0
        search(order[probed])
        if abandoned[order[probed]].mean() < 0.5:
            search(order[~probed])
        rest = np.flatnonzero(abandoned)
        for span in spans(len(rest), self._tiles.block_rows):
            request._replace(queries=queries).redo(rest[span], self._tiles.answer)
