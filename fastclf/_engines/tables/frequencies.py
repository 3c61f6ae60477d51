"""How often each category of each column occurs in each class: all that naive Bayes needs."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastclf._core.blocks import Labelled
from fastclf._core.workers import Workers
from fastclf._engines.tables.codes import (
    NO_CATEGORIES,
    Coded,
    category_array,
    positions_of,
    sizes_of,
)
from fastclf._engines.tables.layout import Budget, LogTables, conditionals, count, naive_layout
from fastclf.kernels.counts import Layout

MAX_CODE = 1 << 20


def per_column(flat: np.ndarray, layout: Layout) -> list[np.ndarray]:
    """Views of (class, category) for each column."""
    starts, by_class = layout.starts.tolist(), flat.T
    none = by_class[:, :0]  # shared, because a wide table of numbers has thousands
    return [by_class[:, at : end - 1] if end > at + 1 else none for at, end in pairwise(starts)]


def flattened(tables: list[np.ndarray], classes: int) -> np.ndarray:
    """The inverse of `per_column`."""
    unknown = np.zeros((1, classes))
    parts = [part for table in tables for part in (table.T, unknown)]
    return np.ascontiguousarray(np.concatenate([unknown[:0], *parts]))


class Frequencies(NamedTuple):
    categories: list[np.ndarray]
    counts: np.ndarray  # (slot, class), in `layout`

    @property
    def layout(self) -> Layout:
        return naive_layout(sizes_of(self.categories))

    @classmethod
    def of(cls, coded: Coded, known: Labelled, budget: Budget, workers: Workers) -> Frequencies:
        layout = naive_layout(sizes_of(coded.categories))
        budget.check(int(layout.starts[-1]), layout.sizes)
        return cls(coded.categories, count(coded.codes, known, layout, workers))

    def seen(self) -> Frequencies:
        """Without the categories that have no weight."""
        starts = self.layout.starts
        kept = self.counts @ np.ones(self.counts.shape[1]) > 0
        kept[starts[1:] - 1] = True
        if kept.all():
            return self
        bounds = zip(self.categories, starts.tolist(), strict=False)
        categories = [values[kept[start : start + len(values)]] for values, start in bounds]
        return Frequencies(categories, self.counts[kept])

    def among(self, columns: np.ndarray, width: int) -> Frequencies:
        """As those columns of a wider table, whose others have no categories."""
        if len(columns) == width:
            return self
        placed = dict(zip(columns.tolist(), self.categories, strict=True))
        categories = [placed.get(j, NO_CATEGORIES) for j in range(width)]
        sizes = sizes_of(categories)
        counts = np.zeros((sizes.sum() + width, self.counts.shape[1]))
        is_placed = np.zeros(width, bool)
        is_placed[columns] = True
        counts[is_placed.repeat(sizes + 1)] = self.counts
        return Frequencies(categories, counts)

    def over(self, categories: list[np.ndarray], budget: Budget) -> Frequencies:
        """The same counts, with room for more categories."""
        layout = naive_layout(sizes_of(categories))
        if len(self.counts) == layout.starts[-1]:
            return Frequencies(categories, self.counts)
        budget.check(int(layout.starts[-1]), layout.sizes)
        slots = [
            np.append(_places(old, new), len(new)) + start
            for old, new, start in zip(self.categories, categories, layout.starts, strict=False)
        ]
        counts = np.zeros((layout.starts[-1], self.counts.shape[1]))
        counts[np.concatenate(slots)] = self.counts
        return Frequencies(categories, counts)

    def plus(self, other: Frequencies, budget: Budget) -> Frequencies:
        pairs = zip(self.categories, other.categories, strict=True)
        categories = [_union(ours, theirs) for ours, theirs in pairs]
        counts = self.over(categories, budget).counts + other.over(categories, budget).counts
        return Frequencies(categories, counts)

    def as_codes(self, least: list[int], budget: Budget) -> Frequencies:
        """Give a column of codes all of range(max(highest + 1, least)), as scikit-learn does."""
        sizes = [
            max(int(values[-1]) + 1 if len(values) else 0, size) if _are_codes(values) else -1
            for values, size in zip(self.categories, least, strict=True)
        ]
        budget.check(sum(sizes), np.array(sizes))
        codes = np.arange(max(sizes))
        pairs = zip(self.categories, sizes, strict=True)
        return self.over([codes[:size] if size >= 0 else values for values, size in pairs], budget)

    def log_tables(self, alpha: float) -> LogTables:
        layout = self.layout
        logs = conditionals(self.counts, layout.sizes, alpha)
        if alpha == 0:  # a code that no class has seen
            logs[~self.counts.any(axis=1)] = 0
        return LogTables(layout, logs)


def _are_codes(values: np.ndarray) -> bool:
    return not len(values) or (
        values.dtype.kind in "ib" and values[0] >= 0 and values[-1] < MAX_CODE
    )


def _places(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    if old.dtype == new.dtype and old.dtype.kind != "O":
        return new.searchsorted(old)
    return np.fromiter(map(positions_of(new).__getitem__, old.tolist()), np.intp, len(old))


def _union(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    listed, others = ours.tolist(), theirs.tolist()
    return ours if listed == others else category_array(listed + others)
