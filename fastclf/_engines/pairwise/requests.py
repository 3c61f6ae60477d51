"""A block of queries on its way through an index, and what an index must do with it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.rows import Rows
from fastclf._core.workers import Workers
from fastclf.kernels.topk import NO_ROW, TRAY, Best, Groups

LARGEST_LATE_BYTES = 64 << 20  # that a search may add to the model
_MOST_IN_ORDER = 20  # for a larger k, appending and thinning out is faster than inserting


class Request(NamedTuple):
    queries: Any  # as `Rows.read` gives them
    groups: Groups
    best: Best
    workers: Workers
    skipped: set[Any]  # filters that will not pay, by a forecast or as other blocks have shown
    expected: float  # rows that a query finds: k, or a guess for a radius
    share: slice = slice(None)  # the training rows to search; it starts and ends with a strip

    @property
    def k(self) -> int:
        """How many rows are wanted; 0 in a radius search."""
        return self.best.k

    @property
    def wanted(self) -> int:
        """The most rows that a query is expected to find."""
        return self.k or int(self.best.rows.shape[1])

    def redo(self, chosen: np.ndarray, answer: Callable[[Request], Any]) -> None:
        """Answer the chosen queries afresh."""
        groups = self.groups
        if len(groups.of_row):
            groups = Groups(groups.of_query[chosen], groups.of_row)
        best = new_best(len(chosen), self.wanted, None if self.k else self.best.farthest[chosen])
        answer(self._replace(queries=self.queries[chosen], groups=groups, best=best))
        for name in ("distances", "rows", "counts", "farthest", "last_rows"):
            getattr(self.best, name)[chosen] = getattr(best, name)


def new_best(count: int, wanted: int, radii: np.ndarray | None = None) -> Best:
    """For the `wanted` nearest rows, or with room for fewer than that within the radii."""
    k = wanted if radii is None else 0
    shape = count, 3 * k // 2 + 2 * TRAY if k > _MOST_IN_ORDER else wanted
    best = Best(
        np.empty(shape),
        np.empty(shape, np.int64),
        np.empty(count, np.int64),
        np.empty(count),
        np.empty(count, np.int64),
        k,
        (np.empty(TRAY), np.empty(TRAY, np.int64)),
    )
    forget(best, np.inf if radii is None else radii)
    return best


def forget(best: Best, farthest: Any = np.inf) -> None:
    best.counts.fill(0)
    best.farthest[:] = farthest
    best.last_rows.fill(NO_ROW)


class Index:
    """Training rows, ready to be searched by several threads at once."""

    count: int
    seconds_per_query: float  # a guess, for deciding on threads
    block_rows: int = 256  # the most queries that one request should hold
    block_multiple: int = 1  # fewer queries than this take as long as this many
    can_share: bool = False  # whether `answer` honours `Request.share`
    # What to tell a user whose query has too few distances, or an infinite one.
    if_missing = "Lower n_neighbors, or supply more distances."
    if_infinite = "The distance to a neighbor overflows float64. Scale the features down."

    def block_rows_for(self, k: int) -> int:
        return self.block_rows

    def narrowed(self, k: int, n_queries: int, groups: Groups, workers: Workers) -> Index:
        """An index of fewer rows, if there is one that finds the same k nearest."""
        return self

    def prepare(self, n_queries: int, k: int, radius: float, workers: Workers) -> set[Any]:
        """Build whatever pays off for a search of this size. Returns the filters that will not.

        If k is 0, `radius` is a typical one.
        """
        return set()

    def answer(self, request: Request) -> None:
        """Offer `request.best` every row that may belong in it."""
        raise NotImplementedError

    def bytes_per_query(self, queries: Rows) -> int:
        """The working memory that one more query in a request takes."""
        return 24 * queries.shape[1]
