"""Counts of pairs of columns in each class, and what SPODE, AODE and TAN make of them."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from fastclf._core.blocks import Labelled, block, cleared
from fastclf._core.sparse import for_kernels
from fastclf._core.workers import Workers, spans
from fastclf._engines.tables.layout import Budget, LogTables, count, naive_layout
from fastclf.kernels import counts as kernels
from fastclf.kernels.counts import Layout

_WORDS_PER_INCREMENT = 3  # of 64 rows, whose shared bits are counted while one cell is raised
_MAX_BITS_BYTES = 1 << 28
_STEP_CELLS = 1 << 26

# bits[slot, word], the first word of each class, and the rows of each (slot, class)
_Marked = tuple[np.ndarray, np.ndarray, np.ndarray]


class PairCounter:
    """Counts one column against the others.

    With few categories and no weights, each category becomes a set of rows in bits, sorted by
    class, and a count is the size of an intersection: 64 rows or more in one instruction.
    """

    def __init__(self, codes: np.ndarray, known: Labelled, sizes: np.ndarray) -> None:
        self._codes, self._known, self.layout = codes, known, naive_layout(sizes)
        slots = int(self.layout.starts[-1])
        words = len(codes) // 64 + 8 * known.classes
        by_bits = sizes.sum() * slots * words / _WORDS_PER_INCREMENT
        by_rows = len(sizes) * codes.size
        self._bits: _Marked | None = None
        self._in_bits = (
            by_bits < by_rows and not len(known.weights) and 8 * slots * words < _MAX_BITS_BYTES
        )
        self._seconds = 6e-10 * (by_bits if self._in_bits else by_rows)

    def _marked(self, workers: Workers) -> _Marked | None:
        """None unless bits are the faster way."""
        if self._in_bits and self._bits is None:
            self._bits = self._mark(workers)
        return self._bits

    def singles(self, workers: Workers) -> np.ndarray:
        """The weight of each (slot, class)."""
        if (marked := self._marked(workers)) is None:
            return count(self._codes, self._known, self.layout, workers)
        return marked[2].copy()

    def _mark(self, workers: Workers) -> _Marked:
        members = self._known.members()
        words = np.cumsum([0, *(-(-len(rows) // 64) for rows in members)])
        order = np.full(64 * words[-1], -1)
        for rows, word in zip(members, words, strict=False):
            order[64 * word : 64 * word + len(rows)] = rows
        bits = np.empty((words[-1], self.layout.starts[-1]), np.int64)

        def mark(span: slice) -> None:
            rows = order[64 * span.start : 64 * span.stop]
            kernels.mark_rows(self._codes, rows, self.layout, cleared(bits[span]))

        workers.map_rows(mark, len(bits), 64 * 8 * self._codes.shape[1])
        sizes = np.bitwise_count((bits := block(bits.T)).view(np.uint64))
        totals = [sizes[:, start:end].sum(axis=1) for start, end in pairwise(words)]
        return bits, words, np.stack(totals, axis=1, dtype=np.float64)

    def map(
        self, use: Callable[[int, np.ndarray], Any], later_only: bool, workers: Workers
    ) -> list[Any]:
        """use(column, counts) for each column, against all others or only the later ones.

        counts is (the column's value, slot of another column, class).
        """
        marked = self._marked(workers)
        (sizes, starts, _), known = self.layout, self._known

        def run(parent: int) -> Any:
            first = parent + 1 if later_only else 0
            slots = starts[-1] - (starts[first] if later_only else sizes[parent] + 1)
            counts = cleared(np.empty((sizes[parent], slots, known.classes)))
            if marked is not None:
                own = starts[parent], starts[parent + 1]
                kernels.count_shared_bits(marked, own, starts[first], counts)
            for span in [] if marked else spans(len(self._codes), _STEP_CELLS // len(sizes) + 1):
                if not workers.stop[0]:
                    part, columns = known.take(span), (parent, first)
                    kernels.count_pairs(self._codes[span], *part[:2], self.layout, columns, counts)
            workers.advance()
            return use(parent, counts)

        with workers.progress(len(sizes), "fit", "columns"):
            return workers.map(run, range(len(sizes)), self._seconds + 3e-5 * len(sizes))


def information(pairs: PairCounter, budget: Budget, workers: Workers) -> np.ndarray:
    """The mutual information of each pair of columns, given the class."""
    sizes, starts, _ = pairs.layout
    budget.check(int((sizes * (starts[-1] - starts[1:])).max()), sizes)
    budget._replace(classes=2).check(len(sizes) ** 2, sizes)  # the result, and its half
    upper = np.zeros((len(sizes), len(sizes)))

    def use(column: int, counts: np.ndarray) -> None:
        kernels.conditional_information(counts, sizes[column + 1 :], upper[column, column + 1 :])

    pairs.map(use, True, workers)
    return upper + upper.T


def spanning_tree(weights: np.ndarray, nodes: np.ndarray, root: int) -> list[list[int]]:
    """Each column's parent in the heaviest tree over `nodes`; other columns have none.

    Prim's algorithm. Weights that differ only by rounding are ties, which go to the first column.
    """
    weights = weights.round(12)
    parents: list[list[int]] = [[] for _ in weights]
    waiting = np.zeros(len(weights), bool)
    waiting[nodes] = True
    best, nearest, joined = np.full(len(weights), -np.inf), np.zeros(len(weights), int), root
    waiting[root] = False
    for _ in range(waiting.sum()):
        closer = waiting & (weights[joined] > best)
        best[closer], nearest[closer] = weights[joined, closer], joined
        joined = int(best.argmax())
        parents[joined], waiting[joined], best[joined] = [int(nearest[joined])], False, -np.inf
    return parents


def _other_slots(layout: Layout) -> np.ndarray:
    return layout.starts[-1] - layout.sizes - 1


def parent_logs(pairs: PairCounter, alpha: float, budget: Budget, workers: Workers) -> np.ndarray:
    """For each column in turn, log P(slot of another column | its value, class), flat."""
    sizes = pairs.layout.sizes
    ends = np.cumsum(sizes * _other_slots(pairs.layout))
    budget.check(int(ends[-1]), sizes)
    logs = np.empty((ends[-1], budget.classes))

    def use(parent: int, counts: np.ndarray) -> None:
        flat = counts.reshape(-1, budget.classes)
        others = np.concatenate([sizes[:parent], sizes[parent + 1 :]])
        out = logs[ends[parent] - len(flat) : ends[parent]]
        kernels.log_conditionals(flat, others, float(alpha), out)

    pairs.map(use, False, workers)
    return logs


class ParentScores:
    """Scores rows of codes under each column as the parent."""

    def __init__(
        self, naive: LogTables, log_prior: np.ndarray, usable: Any, logs: np.ndarray
    ) -> None:
        """`usable` says which slots may be parents, and `logs` come from `parent_logs`."""
        sizes, starts, _ = self.layout = naive.layout
        heads = naive.logs + log_prior
        lengths = np.repeat(_other_slots(self.layout), sizes + 1)
        lengths[starts[1:] - 1] = 0
        if logs.shape != (lengths.sum(), heads.shape[1]):
            raise ValueError("The model's tables do not match its categories.")
        self._beginnings = np.where(usable, lengths.cumsum() - lengths, -1)
        self._beginnings[starts[1:] - 1] = -1
        self._heads, self._logs = (for_kernels(a, np.float64) for a in (heads, logs))
        self.row_seconds = len(sizes) ** 2 * (4e-10 + 1e-10 * logs.shape[1])

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        """(row, parent, class): log joints, or -inf where the value cannot be a parent."""
        out = np.empty((*codes.shape, self._logs.shape[1]))
        cells = np.empty((2, codes.shape[1]), np.int64)
        tables = self._heads, self._beginnings, self._logs
        kernels.score_parents(codes, self.layout, tables, cells, out)
        return out

    def slots(self, codes: np.ndarray) -> np.ndarray:
        return self.layout.starts[:-1] + np.minimum(codes, self.layout.sizes)

    def parents(self, codes: np.ndarray) -> np.ndarray:
        """Which cells can be parents."""
        return self._beginnings[self.slots(codes)] >= 0

    def terms(self, codes: np.ndarray, parent: int) -> np.ndarray:
        """(column, class): the terms of one row's log joint under one parent."""
        slots = self.slots(codes)
        after = np.arange(len(slots)) > parent
        cells = self._beginnings[slots[parent]] + slots - after * (self.layout.sizes[parent] + 1)
        children = self._logs[np.delete(cells, parent)]
        return np.insert(children, parent, self._heads[slots[parent]], axis=0)
