"""The tables of a network in one array: where each lies, counting into them, and their logs."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.blocks import Labelled, accumulate, block, column_name, total_of
from fastclf._core.sparse import for_kernels
from fastclf._core.workers import Workers
from fastclf.kernels.counts import Layout, count_cells, log_conditionals, score_cells

MAX_TABLE_BYTES = 1 << 30
NO_EDGES = np.empty((0, 3), np.int64)


class Budget(NamedTuple):
    """How large the tables of counts may be, and how to say so."""

    classes: int
    names: Any
    limit: float = MAX_TABLE_BYTES
    advice: str = ""

    def check(self, cells: int, sizes: np.ndarray, suspects: Any = None) -> None:
        needed = 8 * cells * self.classes
        if needed > self.limit:
            column = int(sizes.argmax()) if suspects is None else max(suspects, key=sizes.item)
            raise ValueError(
                f"The tables would take {needed // 2**20:,} MiB of memory, above the limit of "
                f"{self.limit / 2**20:,g} MiB. Column {column_name(self.names, column)} has "
                f"{sizes[column]:,} categories: drop it if it is an id.{self.advice}"
            )


def naive_layout(sizes: np.ndarray) -> Layout:
    """Each column depends on the class alone."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes + 1, out=starts[1:])
    return Layout(sizes, starts, NO_EDGES)


def network_layout(sizes: np.ndarray, parents: list[list[int]], budget: Budget) -> Layout:
    """Column j's table is (its parents' slots..., its own slots, class)."""
    slots = (sizes + 1).tolist()
    cells = [math.prod(slots[k] for k in (*family, j)) for j, family in enumerate(parents)]
    largest = cells.index(max(cells))
    budget.check(sum(cells), sizes, [largest, *parents[largest]])
    edges = []
    for child, family in enumerate(parents):
        stride = slots[child]
        for parent in reversed(family):
            edges.append((child, parent, stride))
            stride *= slots[parent]
    return Layout(sizes, np.cumsum([0, *cells]), np.array(edges, np.int64).reshape(-1, 3))


def count(codes: np.ndarray, known: Labelled, layout: Layout, workers: Workers) -> np.ndarray:
    """The weight of each (cell, class)."""

    def add(rows: np.ndarray, part: Labelled, counts: np.ndarray) -> None:
        cells = np.empty(len(layout.sizes), np.int64)
        count_cells(rows, part.labels, part.weights, layout, cells, counts)

    return total_of(accumulate(codes, known, (layout.starts[-1], known.classes), add, workers))


def conditionals(counts: np.ndarray, runs: np.ndarray, alpha: float) -> np.ndarray:
    """Log frequencies of (cell, class), whose cells are distributions over runs[k] values."""
    logs = np.empty(counts.shape)
    log_conditionals(counts, runs, float(alpha), logs)
    return logs


def tables_of(flat: np.ndarray, layout: Layout, parents: list[list[int]]) -> list[np.ndarray]:
    """Views of each column's table."""
    slots, starts = (layout.sizes + 1).tolist(), layout.starts.tolist()
    return [
        flat[starts[j] : starts[j + 1]].reshape(*[slots[k] for k in family], slots[j], -1)
        for j, family in enumerate(parents)
    ]


def network_logs(
    counts: np.ndarray, layout: Layout, parents: list[list[int]], alpha: float
) -> np.ndarray:
    """Log tables in which a parent's slot for "not known" conditions on the others alone."""
    counts = counts.copy()
    for table in tables_of(counts, layout, parents):
        for axis in range(table.ndim - 2):
            table[(slice(None),) * axis + (-1,)] = table.sum(axis)
    runs = np.repeat(layout.sizes, np.diff(layout.starts) // (layout.sizes + 1))
    return conditionals(counts, runs, alpha)


class LogTables:
    """Adds up the logs that rows of codes pick."""

    def __init__(self, layout: Layout, logs: np.ndarray) -> None:
        if logs.ndim != 2 or len(logs) != layout.starts[-1]:
            raise ValueError("The model's tables do not match its categories.")
        self.layout = layout
        self.logs = for_kernels(logs, np.float64)
        steps = len(layout.sizes) + len(layout.edges)
        self.row_seconds = steps * (6e-10 + 1e-10 * logs.shape[1])

    def add(self, codes: np.ndarray, span: slice, scores: np.ndarray) -> np.ndarray:
        if (codes.shape[1], scores.shape[1]) != (len(self.layout.sizes), self.logs.shape[1]):
            raise ValueError("The model's tables do not match its columns and classes.")
        cells = np.empty(codes.shape[1], np.int64)
        score_cells(block(codes, span), self.layout, self.logs, cells, scores)
        return scores

    def terms(self, codes: np.ndarray) -> np.ndarray:
        """(column, class) for one row of codes."""
        sizes, starts, edges = self.layout
        slots = np.minimum(codes, sizes)
        cells = starts[:-1] + slots
        np.add.at(cells, edges[:, 0], edges[:, 2] * slots[edges[:, 1]])
        return self.logs[cells]
