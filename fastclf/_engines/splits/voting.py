"""Taking rows down fitted trees on all cores, reading only the columns that they ask about."""

import itertools
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from fastclf._core.rows import MAX_LENGTH, Rows
from fastclf._core.sparse import csr_parts, for_kernels
from fastclf._core.workers import Workers, spans
from fastclf._engines.splits.columns import infinity_error, is_readable
from fastclf._engines.splits.trees import LEAF, Tree
from fastclf.kernels.forest import Forest

_NARROW = 64  # up to this width, checking whole rows costs little
_SECONDS_PER_STEP = 2e-9
_STEPS_PER_TASK = 1 << 19

Piece = Callable[[Forest, Any, slice], bool]  # fills a span of the output; False at an infinity


class Voters:
    """Trees over the same columns and classes. Their arrays are checked here, before any use."""

    def __init__(self, trees: Sequence[Tree], width: int) -> None:
        self._trees, self._width = trees, width
        self._forest = self._packed(_joined(trees), width)
        self.depth = self._forest.depth

    def _packed(self, joined: Tree, width: int) -> Forest:
        starts = [0, *itertools.accumulate(len(tree.values) for tree in self._trees)]
        return Forest(joined.links, joined.measures[0], joined.values, starts, width)

    @cached_property
    def _narrowed(self) -> tuple[np.ndarray, Forest]:
        """The columns in use, and the trees for a table of only those."""
        joined = _joined(self._trees)
        links = joined.links.copy()
        is_leaf = links[0] == LEAF
        links[2, is_leaf] = links[2, ~is_leaf].max(initial=0)  # any column that is in use anyway
        used, links[2] = np.unique(links[2], return_inverse=True)
        return used, self._packed(joined._replace(links=links), len(used))

    def apply(self, rows: Rows, workers: Workers, votes: bool = False) -> np.ndarray:
        """Each row's leaf in the first tree, or the class which that leaf votes for."""
        out = np.empty(len(rows), np.int64)
        self._run(rows, workers, lambda forest, part, span: forest.apply(part, out[span], votes))
        return out

    def tally(
        self,
        rows: Rows,
        weights: np.ndarray,
        workers: Workers,
        finish: Callable[[np.ndarray], np.ndarray],
    ) -> np.ndarray:
        """finish(scores) piece by piece, where scores[row, class] sums the voters' weights."""
        weights = for_kernels(weights, np.float64)
        results = {}

        def piece(forest: Forest, part: Any, span: slice) -> bool:
            scores = np.zeros((span.stop - span.start, forest.n_classes))
            is_finite = forest.tally(part, weights, scores)
            results[span.start] = finish(scores)
            return is_finite

        self._run(rows, workers, piece)
        if len(results) == 1:
            return results[0]
        return np.concatenate([results[start] for start in sorted(results)])

    def _run(self, rows: Rows, workers: Workers, piece: Piece) -> None:
        if rows.shape[1] != self._width:
            raise ValueError(f"X has {rows.shape[1]} features, but the trees need {self._width}.")
        forest, source = self._forest, rows.source
        with workers.progress(len(rows), "predict", "row"):
            if isinstance(source, np.ndarray):
                self._run_batch(rows, 0, forest, workers, piece)
                return
            if not rows.is_sparse and self._width > _NARROW:  # a large data frame
                used, forest = self._narrowed
                rows = Rows(getattr(source, "iloc", source)[:, used], allow_nan=True)
            for span, batch in rows.batches(MAX_LENGTH):
                self._run_batch(batch, span.start, forest, workers, piece)

    def _run_batch(
        self, rows: Rows, offset: int, forest: Forest, workers: Workers, piece: Piece
    ) -> None:
        read, forest = self._reader(rows, forest)
        steps = (self.depth + forest.n_classes + 8) * (4 if rows.is_sparse else 1)

        def run(span: slice) -> None:
            if not piece(forest, read(span), slice(offset + span.start, offset + span.stop)):
                raise infinity_error()
            workers.advance(span.stop - span.start)

        pieces = spans(len(rows), max(128, _STEPS_PER_TASK // steps))
        workers.map(run, pieces, len(rows) * steps * _SECONDS_PER_STEP)

    def _reader(self, rows: Rows, forest: Forest) -> tuple[Callable[[slice], Any], Forest]:
        """A function from a span to its rows in the kernel's form, and the trees for that form."""
        source = rows.source
        if rows.is_sparse:
            starts, indices, data = csr_parts(rows.read())
            return lambda span: (starts[span.start :], indices, data), forest
        if rows.shape[1] <= _NARROW:
            return rows.read, forest
        if is_readable(source):
            return source.__getitem__, forest
        if forest is not self._forest:
            return rows.read, forest
        used, forest = self._narrowed
        return lambda span: Rows(source[span].take(used, axis=1), allow_nan=True).read(), forest


def _joined(trees: Sequence[Tree]) -> Tree:
    if len(trees) == 1:
        links, measures, values = trees[0]
    else:
        links = np.concatenate([tree.links for tree in trees], axis=1)
        measures = np.concatenate([tree.measures for tree in trees], axis=1)
        values = np.concatenate([tree.values for tree in trees])
    return Tree(
        np.ascontiguousarray(links, np.int64),
        np.ascontiguousarray(measures, np.float64),
        np.ascontiguousarray(values, np.float64),
    )
