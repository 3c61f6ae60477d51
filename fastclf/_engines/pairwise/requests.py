"""A block of queries on its way through an index, and what an index must do with it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.rows import Rows
from fastclf._core.workers import Workers
from fastclf.kernels.topk import NO_ROW, Best, Groups

NO_RADII = np.empty(0)


class Request(NamedTuple):
    queries: Any  # as `Rows.read` gives them
    groups: Groups
    best: Best
    workers: Workers
    failed: set[Any]  # filters that have not paid on other blocks of this search
    share: slice = slice(None)  # the part of the training rows to search, as start::step

    @property
    def k(self) -> int:
        """How many rows are wanted; 0 in a radius search."""
        return 0 if len(self.best.radii) else self.best.rows.shape[1]

    def redo(self, chosen: np.ndarray, answer: Callable[["Request"], Any]) -> None:
        """Answer the chosen queries afresh."""
        groups, radii = self.groups, self.best.radii
        if len(groups.of_row):
            groups = Groups(groups.of_query[chosen], groups.of_row)
        best = new_best(
            len(chosen), self.best.rows.shape[1], radii[chosen] if len(radii) else radii
        )
        answer(self._replace(queries=self.queries[chosen], groups=groups, best=best))
        for whole, part in zip(self.best[:3], best[:3], strict=True):
            whole[chosen] = part


def new_best(count: int, room: int, radii: np.ndarray = NO_RADII) -> Best:
    distances, rows = np.empty((count, room)), np.empty((count, room), np.int64)
    if not len(radii):
        distances.fill(np.inf)
        rows.fill(NO_ROW)
    return Best(distances, rows, np.zeros(count, np.int64), radii)


class Index:
    """Training rows, ready to be searched by several threads at once."""

    count: int
    seconds_per_query: float  # a guess, for deciding on threads
    block_rows: int = 256  # the most queries that one request should hold
    block_multiple: int = 1  # fewer queries than this take as long as this many
    can_share: bool = False  # whether `answer` honours `Request.share`

    def prepare(self, n_queries: int, k: int, workers: Workers) -> None:
        """Build whatever pays off for a search of this size."""

    def answer(self, request: Request) -> None:
        """Offer `request.best` every row that may belong in it."""
        raise NotImplementedError

    def bytes_per_query(self, queries: Rows) -> int:
        """The working memory that one more query in a request takes."""
        return 24 * queries.shape[1]
